"""A SARIF result's rule and CWEs, wherever its producer put them."""

import re
from collections.abc import Iterable

from msgspec.structs import replace

from heldout.kinds.detection.sarif import sarif_model as sarif
from heldout.kinds.detection.sarif.sarif_references import Descriptors

# "CWE-22" and "CWE-89: Improper..." (Semgrep), "external/cwe/cwe-079" (CodeQL, Bandit).
_CWE = re.compile(r"\bcwe[-_: ]{0,2}0*([1-9][0-9]{0,5})\b", re.IGNORECASE)
_NUMBER = re.compile("0*([1-9][0-9]{0,5})")


class Rules:
    def __init__(self, run: sarif.Run) -> None:
        self._rules = Descriptors(run.tool.driver, run.tool.extensions, "rules")
        self._taxa = Descriptors(run.tool.driver, run.taxonomies, "taxa")
        self._known: dict[object, tuple[str, tuple[int, ...]]] = {}

    def names(self) -> set[str]:
        return self._rules.ids()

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
        name, index = result.rule_id or reference.id or "", max(reference.index, result.rule_index)
        rule = self._rules.find(replace(reference, id=name, index=index))
        if rule is None:
            return name, ()
        related = [
            row.target for row in rule.relationships or () if "disjoint" not in (row.kinds or ())
        ]
        cwes = _in_properties(rule.properties) | self._in_taxa(related)
        return name or rule.id, tuple(sorted(cwes))

    def _in_taxa(self, references: Iterable[sarif.Reference]) -> set[int]:
        cwes = set()
        for reference in references:
            named = reference.tool_component and reference.tool_component.name
            taxonomy = named or self._taxa.component_of(reference).name
            taxon = None if reference.id else self._taxa.find(reference)
            text = taxon.id if taxon else reference.id or ""
            cwes |= _numbers(text, bare=taxonomy.upper() == "CWE")
        return cwes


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
