"""A SARIF result's rule and CWEs, wherever its producer put them."""

import re
from collections.abc import Iterable, Sequence
from typing import TypeVar

from heldout.formats import sarif_model as sarif

Item = TypeVar("Item")

# "CWE-22" and "CWE-89: Improper..." (Semgrep), "external/cwe/cwe-079" (CodeQL, Bandit).
_CWE = re.compile(r"\bcwe[-_: ]{0,2}0*([1-9][0-9]{0,5})\b", re.IGNORECASE)
_NUMBER = re.compile("0*([1-9][0-9]{0,5})")


class Rules:
    def __init__(self, run: sarif.Run) -> None:
        self._run = run
        self._components = (run.tool.driver, *(run.tool.extensions or ()))
        self._by_id = {
            rule.id: rule for part in reversed(self._components) for rule in part.rules or ()
        }
        self._known: dict[object, tuple[str, tuple[int, ...]]] = {}

    def names(self) -> set[str]:
        return set(self._by_id)

    def of(self, result: sarif.Result) -> tuple[str, tuple[int, ...]]:
        key = result.rule_id, result.rule_index, result.rule
        if key not in self._known:
            self._known[key] = self._of_rule(result)
        name, cwes = self._known[key]
        if result.taxa or result.properties:
            own = _in_properties(result.properties) | self._in_taxa(result.taxa or ())
            cwes = tuple(sorted(own.union(cwes)))
        return name, cwes

    def _of_rule(self, result: sarif.Result) -> tuple[str, tuple[int, ...]]:
        reference = result.rule or sarif.Reference()
        name = result.rule_id or reference.id or ""
        component = self._run.tool.driver
        if reference.tool_component:
            component = _component(reference.tool_component, self._run.tool.extensions) or component
        rule = at(component.rules, max(reference.index, result.rule_index))
        # Section 3.52.4 lets a result add one component to its rule's id. Producers that do not
        # know a rule's index write 0, so an index that contradicts the id gives way.
        if rule is None or (name and rule.id not in (name, name.rpartition("/")[0])):
            own = {rule.id: rule for rule in component.rules or ()} if result.rule else {}
            rule = (
                own.get(name) or self._by_id.get(name) or self._by_id.get(name.rpartition("/")[0])
            )
        if rule is None:
            return name, ()
        related = [
            row.target for row in rule.relationships or () if "disjoint" not in (row.kinds or ())
        ]
        return name or rule.id, tuple(
            sorted(_in_properties(rule.properties) | self._in_taxa(related))
        )

    def _in_taxa(self, references: Iterable[sarif.Reference]) -> set[int]:
        cwes = set()
        for reference in references:
            named = reference.tool_component or sarif.ComponentReference()
            taxonomy = _component(named, self._run.taxonomies) or sarif.Component()
            taxon = at(taxonomy.taxa, reference.index)
            text = reference.id or (taxon.id if taxon else "")
            cwes |= _numbers(text, bare=(named.name or taxonomy.name).upper() == "CWE")
        return cwes


def at(items: Sequence[Item] | None, index: int) -> Item | None:
    return items[index] if items and 0 <= index < len(items) else None


def _component(
    reference: sarif.ComponentReference, among: Sequence[sarif.Component] | None
) -> sarif.Component | None:
    matches = (
        part
        for part in among or ()
        if part.name == reference.name or (part.guid and part.guid == reference.guid)
    )
    return at(among, reference.index) or next(matches, None)


def _in_properties(properties: sarif.Properties | None) -> set[int]:
    if properties is None:
        return set()
    cwes = set()
    for value, bare in ((properties.tags, False), (properties.cwe, True), (properties.cwes, True)):
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, str | int):
                cwes |= _numbers(str(item), bare)
    return cwes


def _numbers(text: str, bare: bool) -> set[int]:
    number = _NUMBER.fullmatch(text) if bare else None
    return {int(number[1])} if number else {int(found) for found in _CWE.findall(text)}
