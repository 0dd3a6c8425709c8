"""Looking up the vulnerability family of a CWE, and the CWEs of a family."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable

from heldout.analysis.evidence_records import Finding
from heldout.custody.plans.arms import Arm
from heldout.custody.populations.kinds import DetectionPopulationKind

UNCLASSIFIED_FAMILY_NAME = "unclassified"
NO_CWE_FAMILY_NAME = "none"
"""The family name by which a plan says that a rule's findings belong to no family."""
_SINGLE_CWE_FAMILY_PATTERN = re.compile("cwe-([1-9][0-9]{0,8})")


class CweFamilyTable:
    """A table of CWE families, which may overlap. An unlisted CWE is a family by itself."""

    def __init__(self, kind: DetectionPopulationKind) -> None:
        self._cwes = {family.name: frozenset(family.cwes) for family in kind.families}
        self._order = {name: index for index, name in enumerate(self._cwes)}
        self._by_cwe = defaultdict(list)
        for name, cwes in self._cwes.items():
            for cwe in cwes:
                self._by_cwe[cwe].append(name)

    def get_family_cwes(self, family: str) -> frozenset[int]:
        if family in self._cwes:
            return self._cwes[family]
        single = _SINGLE_CWE_FAMILY_PATTERN.fullmatch(family)
        return frozenset([int(single[1])] if single else [])

    def find_families_of_cwes(self, cwes: Iterable[int]) -> list[str]:
        """Return the families of some CWEs: in the table's order, then unlisted CWEs by number."""
        names = [name for cwe in sorted(cwes) for name in self._by_cwe.get(cwe, [f"cwe-{cwe}"])]
        return sorted(dict.fromkeys(names), key=lambda n: self._order.get(n, len(self._order)))

    def make_finding_family_lookup(self, arm: Arm) -> Callable[[Finding], frozenset[str]]:
        """Return a function that gives a finding's families, by its mapped rule or its CWEs."""
        mapped = {row.rule: [row.family] for row in arm.rules}
        return lambda finding: frozenset(mapped.get(finding.rule) or self.find_families_of_cwes(finding.cwes))
