"""Finding the rule, notification or taxon that a part of a SARIF report refers to.

Section 3.52 of the standard lets a reference name it by index, by GUID or by id.
"""

from collections import ChainMap
from collections.abc import Sequence
from typing import Literal, TypeVar

from heldout.kinds.detection.sarif.sarif_model import (
    SarifDescriptorReference,
    SarifReportingDescriptor,
    SarifToolComponent,
)

_SequenceItemT = TypeVar("_SequenceItemT")


class SarifDescriptorIndex:
    """The rules, notifications or taxa that a SARIF run's driver and `components` describe."""

    def __init__(
        self,
        driver: SarifToolComponent,
        components: Sequence[SarifToolComponent] | None,
        kind: Literal["rules", "notifications", "taxa"],
    ) -> None:
        self._driver, self._components, self._kind = driver, components or (), kind
        parts = driver, *self._components
        self._indexes = {
            id(p): _index_descriptors_by_id_and_guid(self._get_sarif_component_descriptors(p)) for p in parts
        }
        self._merged = dict(ChainMap(*self._indexes.values()))

    def list_sarif_descriptor_ids(self) -> set[str]:
        return {row.id for row in self._merged.values()}

    def find_sarif_tool_component(self, reference: SarifDescriptorReference) -> SarifToolComponent:
        wanted = reference.tool_component
        if not wanted:
            return self._driver
        named = (
            part
            for part in self._components
            if part.name == wanted.name or (part.guid and part.guid.lower() == (wanted.guid or "").lower())
        )
        return get_item_or_none(self._components, wanted.index) or next(named, self._driver)

    def find_sarif_descriptor(self, reference: SarifDescriptorReference) -> SarifReportingDescriptor | None:
        component, name = self.find_sarif_tool_component(reference), reference.id or ""
        # A reference may add one part to an id, as in "rule/detail" (section 3.52.4).
        ids = name, name.rpartition("/")[0]
        found = get_item_or_none(self._get_sarif_component_descriptors(component), reference.index)
        # Producers that do not know an index write 0, so one that contradicts the id gives way.
        if found and (not name or found.id in ids):
            return found
        names = [key for key in ((reference.guid or "").lower(), *ids) if key]
        known = self._indexes[id(component)], self._merged
        return next((index[key] for key in names for index in known if key in index), None)

    def _get_sarif_component_descriptors(self, component: SarifToolComponent) -> Sequence[SarifReportingDescriptor]:
        return getattr(component, self._kind) or ()


def get_item_or_none(items: Sequence[_SequenceItemT] | None, index: int) -> _SequenceItemT | None:
    return items[index] if items and 0 <= index < len(items) else None


def _index_descriptors_by_id_and_guid(rows: Sequence[SarifReportingDescriptor]) -> dict[str, SarifReportingDescriptor]:
    names = {old: row for row in rows for old in row.deprecated_ids or ()}
    for row in rows:
        names |= {guid.lower(): row for guid in (*(row.deprecated_guids or ()), row.guid) if guid}
    return names | {row.id: row for row in rows}
