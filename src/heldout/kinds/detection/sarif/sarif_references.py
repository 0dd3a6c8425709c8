"""Finding the rule, notification or taxon that a part of a SARIF report refers to.

Section 3.52 of the standard lets a reference name it by index, by GUID or by id.
"""

from collections.abc import Sequence
from typing import Literal, TypeVar

from heldout.kinds.detection.sarif import sarif_model as sarif

Item = TypeVar("Item")


class Descriptors:
    """One run's descriptors of one kind. `components` are those that an index can point to."""

    def __init__(
        self,
        driver: sarif.Component,
        components: Sequence[sarif.Component] | None,
        kind: Literal["rules", "notifications", "taxa"],
    ) -> None:
        self._driver, self._components, self._kind = driver, components or (), kind
        self._own = {id(part): _by_name(self._of(part)) for part in (driver, *self._components)}
        self._any = {name: row for own in reversed(self._own.values()) for name, row in own.items()}

    def ids(self) -> set[str]:
        return {row.id for row in self._any.values()}

    def component_of(self, reference: sarif.Reference) -> sarif.Component:
        wanted = reference.tool_component
        if not wanted:
            return self._driver
        named = (
            part
            for part in self._components
            if part.name == wanted.name
            or (part.guid and part.guid.lower() == (wanted.guid or "").lower())
        )
        return at(self._components, wanted.index) or next(named, self._driver)

    def find(self, reference: sarif.Reference) -> sarif.Descriptor | None:
        component, name = self.component_of(reference), reference.id or ""
        # A reference may add one part to an id, as in "rule/detail" (section 3.52.4).
        ids = name, name.rpartition("/")[0]
        found = at(self._of(component), reference.index)
        # Producers that do not know an index write 0, so one that contradicts the id gives way.
        if found and (not name or found.id in ids):
            return found
        names = [key for key in ((reference.guid or "").lower(), *ids) if key]
        known = self._own[id(component)], self._any
        return next((own[key] for key in names for own in known if key in own), None)

    def _of(self, component: sarif.Component) -> Sequence[sarif.Descriptor]:
        return getattr(component, self._kind) or ()


def at(items: Sequence[Item] | None, index: int) -> Item | None:
    return items[index] if items and 0 <= index < len(items) else None


def _by_name(rows: Sequence[sarif.Descriptor]) -> dict[str, sarif.Descriptor]:
    names = {old: row for row in rows for old in row.deprecated_ids or ()}
    for row in rows:
        names |= {guid.lower(): row for guid in (*(row.deprecated_guids or ()), row.guid) if guid}
    return names | {row.id: row for row in rows}
