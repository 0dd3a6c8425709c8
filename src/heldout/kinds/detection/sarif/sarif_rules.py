"""Finding a SARIF result's rule and CWEs, wherever its tool put them."""

import re
from collections.abc import Iterable

from msgspec.structs import replace

from heldout.kinds.detection.sarif.sarif_model import SarifDescriptorReference, SarifProperties, SarifResult, SarifRun
from heldout.kinds.detection.sarif.sarif_references import SarifDescriptorIndex

# "CWE-22" and "CWE-89: Improper..." (Semgrep), "external/cwe/cwe-079" (CodeQL, Bandit).
_CWE_IN_TEXT_PATTERN = re.compile(r"\bcwe[-_: ]{0,2}0*([1-9][0-9]{0,5})\b", re.IGNORECASE)
_BARE_CWE_NUMBER_PATTERN = re.compile("0*([1-9][0-9]{0,5})")


class SarifRuleResolver:
    def __init__(self, run: SarifRun) -> None:
        self.descriptors = SarifDescriptorIndex(run.tool.driver, run.tool.extensions, "rules")
        self._taxa = SarifDescriptorIndex(run.tool.driver, run.taxonomies, "taxa")
        self._cache: dict[object, tuple[str, tuple[int, ...]]] = {}

    def find_rule_and_cwes(self, result: SarifResult) -> tuple[str, tuple[int, ...]]:
        key = result.rule_id, result.rule_index, result.rule
        if key not in self._cache:
            self._cache[key] = self._look_up_sarif_rule_and_cwes(result)
        name, cwes = self._cache[key]
        if result.taxa or result.properties:
            in_taxa = self._find_cwes_in_taxa(result.taxa or ())
            cwes = tuple(sorted(in_taxa.union(_find_cwes_in_sarif_properties(result.properties), cwes)))
        return name, cwes

    def _look_up_sarif_rule_and_cwes(self, result: SarifResult) -> tuple[str, tuple[int, ...]]:
        reference = result.rule or SarifDescriptorReference()
        name, index = result.rule_id or reference.id or "", max(reference.index, result.rule_index)
        rule = self.descriptors.find_sarif_descriptor(replace(reference, id=name, index=index))
        if rule is None:
            return name, ()
        related = [row.target for row in rule.relationships or () if "disjoint" not in (row.kinds or ())]
        cwes = _find_cwes_in_sarif_properties(rule.properties) | self._find_cwes_in_taxa(related)
        return name or rule.id, tuple(sorted(cwes))

    def _find_cwes_in_taxa(self, references: Iterable[SarifDescriptorReference]) -> set[int]:
        cwes = set()
        for reference in references:
            named = reference.tool_component and reference.tool_component.name
            taxonomy = named or self._taxa.find_sarif_tool_component(reference).name
            taxon = None if reference.id else self._taxa.find_sarif_descriptor(reference)
            text = taxon.id if taxon else reference.id or ""
            cwes |= _parse_cwe_numbers(text, bare=taxonomy.upper() == "CWE")
        return cwes


def _find_cwes_in_sarif_properties(properties: SarifProperties | None) -> set[int]:
    if properties is None:
        return set()
    cwes = set()
    for value, bare in ((properties.tags, False), (properties.cwe, True), (properties.cwes, True)):
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, str | int):
                cwes |= _parse_cwe_numbers(str(item), bare)
    return cwes


def _parse_cwe_numbers(text: str, bare: bool) -> set[int]:
    number = _BARE_CWE_NUMBER_PATTERN.fullmatch(text) if bare else None
    return {int(number[1])} if number else {int(found) for found in _CWE_IN_TEXT_PATTERN.findall(text)}
