"""CWEs and the families that they belong to."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable

from heldout.analysis.evidence_records import Finding
from heldout.custody.plans.arms import Arm
from heldout.custody.populations.kinds import Detection

UNCLASSIFIED = "unclassified"
NO_FAMILY = "none"
"""A plan maps a rule to this to say that its findings are of no family."""
_OWN_FAMILY = re.compile("cwe-([1-9][0-9]{0,8})")


class Families:
    """A frozen family table. Families may overlap, and a CWE that it lacks is its own family."""

    def __init__(self, kind: Detection) -> None:
        self._cwes = {family.name: frozenset(family.cwes) for family in kind.families}
        self._order = {name: index for index, name in enumerate(self._cwes)}
        self._of_cwe = defaultdict(list)
        for name, cwes in self._cwes.items():
            for cwe in cwes:
                self._of_cwe[cwe].append(name)

    def cwes_of(self, family: str) -> frozenset[int]:
        if family in self._cwes:
            return self._cwes[family]
        own = _OWN_FAMILY.fullmatch(family)
        return frozenset([int(own[1])] if own else [])

    def of(self, cwes: Iterable[int]) -> list[str]:
        """The families of these CWEs: the table's in its order, and then the rest by number."""
        names = [name for cwe in sorted(cwes) for name in self._of_cwe.get(cwe, [f"cwe-{cwe}"])]
        return sorted(dict.fromkeys(names), key=lambda n: self._order.get(n, len(self._order)))

    def of_findings(self, arm: Arm) -> Callable[[Finding], frozenset[str]]:
        """Gives a finding's families: the one that the plan gives its rule, or its CWEs'."""
        mapped = {row.rule: [row.family] for row in arm.rules}
        return lambda finding: frozenset(mapped.get(finding.rule) or self.of(finding.cwes))
