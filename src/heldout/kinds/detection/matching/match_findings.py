"""Which cases an arm's findings answer.

One finding answers at most one case of a family. The matching is maximum, and takes vulnerable
cases first and then by rank. An augmenting path never unmatches a case, so the set of answered
cases depends on that order alone, and not on the order of the findings.
"""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Set
from typing import NamedTuple

from heldout.analysis.evidence_records import Finding
from heldout.custody.plans.arms import Arm
from heldout.custody.plans.terms import Match
from heldout.kinds.detection.case_labels import Case, Labels, Place, asked_by_input
from heldout.kinds.detection.families import Families
from heldout.kinds.detection.findings import Findings, Verdicts


class Answers(NamedTuple):
    flagged: set[str]
    """The ids of the answered cases."""
    unmatched: Mapping[str | None, Mapping[str | None, int]] | None
    """By scope and repository, its findings that answer no case. The scope None has them all.

    It is None for an arm that gave only verdicts.
    """
    alarms: dict[str, list[str]]
    """For each ordinary change, the scopes in which it raised an alarm."""
    failed: Set[str] = frozenset()
    """The cases on which the arm gave no answer."""
    late: Set[str] | None = None
    """Inputs. None for an arm that was not timed."""
    doubted: Set[str] = frozenset()
    """Those of `failed` that are there for a finding with a doubtful path."""
    before_failures: "Answers | None" = None

    @property
    def reported(self) -> "Answers":
        """What the findings alone come to, with no failure counted as a wrong answer."""
        return self.before_failures or self

    def count_unmatched(self, scope: str | None) -> int | None:
        return None if self.unmatched is None else sum(self.unmatched.get(scope, {}).values())

    def has_raised(self, case: str) -> bool:
        return case in self.flagged or bool(self.alarms.get(case))


def match(
    cases: tuple[Case, ...], observed: Findings, families: Families, rule: Match, arm: Arm
) -> Answers:
    by_input, scope_cwes = asked_by_input(cases), defaultdict[str, set[int]](set)
    ordinary = [case for case in cases if case.label == "ordinary"]
    for case in (case for own in by_input.values() for case in own):
        scope_cwes[case.scope] |= families.cwes_of(case.family).union(case.accepts)
    matcher = Matcher(families, rule, arm)
    flagged, unmatched = set[str](), defaultdict[str | None, Counter[str | None]](Counter)
    for input_id, own in by_input.items():
        findings = observed.inputs[input_id]
        answers = matcher.answers(own, findings)
        flagged.update(answers)
        used = set(answers.values())
        spare = Counter((f.rule, f.cwes) for at, f in enumerate(findings) if at not in used)
        unmatched[None][own[0].group] += spare.total()
        # An alarm counts against its family even where the input has no case of that family.
        ecosystems = {case.ecosystem for case in own}
        for scope in {case.scope for case in own} if rule.any_family else scope_cwes:
            family, _, ecosystem = scope.partition("/")
            if ecosystem in ecosystems:
                unmatched[scope][own[0].group] += sum(
                    count
                    for (name, cwes), count in spare.items()
                    if matcher.fits(name, cwes, family, scope_cwes[scope])
                )
    alarms = {c.id: matcher.alarms(c, observed.inputs[c.input], scope_cwes) for c in ordinary}
    return Answers(flagged, dict(unmatched), alarms)


def by_verdicts(labels: Labels, observed: Verdicts) -> Answers:
    """A verdict names no family, so a flagged ordinary change is an alarm in each."""
    flagged, scopes = {case for case, said in observed.flagged.items() if said}, labels.by_scope()
    alarms = {
        case.id: [s for s in scopes if s.endswith(f"/{case.ecosystem}") and case.id in flagged]
        for case in labels.ordinary()
    }
    return Answers(flagged, None, alarms)


class Matcher:
    def __init__(self, families: Families, rule: Match, arm: Arm) -> None:
        self._families, self._rule = families, rule
        self._family_of_rule = {row.rule: row.family for row in arm.rules}

    def fits(
        self, rule: str, cwes: tuple[int, ...], family: str, accepted: set[int] | frozenset[int]
    ) -> bool:
        if self._rule.any_family:
            return True
        if rule in self._family_of_rule:
            return self._family_of_rule[rule] == family
        return not accepted.isdisjoint(cwes)

    def accepted_by(self, case: Case) -> frozenset[int]:
        return frozenset(case.accepts) or self._families.cwes_of(case.family)

    def is_of(self, finding: Finding, case: Case) -> bool:
        return self.fits(finding.rule, finding.cwes, case.family, self.accepted_by(case))

    def alarms(
        self, change: Case, findings: tuple[Finding, ...], scope_cwes: dict[str, set[int]]
    ) -> list[str]:
        """Only in the very lines that it touched: the plan's leeway is for labelled places."""
        index = _Index(findings, any(place.any_folder for place in change.places))
        inside = {findings[at] for place in change.places for at in index.near(place, 0)}
        return [
            scope
            for scope, cwes in sorted(scope_cwes.items())
            if scope.endswith(f"/{change.ecosystem}")
            and any(self.fits(f.rule, f.cwes, scope.partition("/")[0], cwes) for f in inside)
        ]

    def candidates(self, cases: list[Case], findings: tuple[Finding, ...]) -> dict[str, list[int]]:
        """For each case of one input, the indexes of the findings that could answer it."""
        index = _Index(findings, any(place.any_folder for case in cases for place in case.places))
        return {
            case.id: [
                at
                for place in case.places
                for at in index.near(place, self._rule.lines)
                if self.fits(findings[at].rule, findings[at].cwes, case.family, accepted)
            ]
            for case in cases
            for accepted in [self.accepted_by(case)]
        }

    def reached(self, cases: list[Case], findings: tuple[Finding, ...]) -> set[str]:
        """Return the cases of one input that any of the findings could answer."""
        index = _Index(findings, False)
        return {
            case.id
            for case in cases
            for place in case.places
            if any(self.is_of(findings[at], case) for at in index.near(place, self._rule.lines))
        }

    def answers(self, cases: list[Case], findings: tuple[Finding, ...]) -> dict[str, int]:
        """For each answered case of one input, the index of its finding."""
        return {case: at for at, case in matched(cases, self.candidates(cases, findings))}


class _Index:
    """Findings by file, in the order of their lines. A finding with no line sorts first."""

    def __init__(self, findings: tuple[Finding, ...], by_base_name: bool) -> None:
        self._files: dict[tuple[str, bool], list[tuple[int, int]]] = defaultdict(list)
        for at, finding in enumerate(findings):
            if finding.path:
                spot = finding.line or 0, at
                self._files[finding.path, False].append(spot)
                if by_base_name:
                    name = finding.path.rpartition("/")[2]
                    self._files[name.rpartition(".")[0] or name, True].append(spot)
        for spots in self._files.values():
            spots.sort()

    def near(self, place: Place, lines: int) -> Iterator[int]:
        spots = self._files.get((place.path, place.any_folder), [])
        if place.line is not None:
            first, last = max(1, place.line - lines), (place.end_line or place.line) + lines
            spots = spots[bisect_left(spots, (first,)) : bisect_right(spots, (last + 1,))]
        return (at for _, at in spots)


def matched(cases: list[Case], candidates: dict[str, list[int]]) -> list[tuple[int, str]]:
    """Findings with their cases: a finding serves one case of each family at most."""
    families = defaultdict[str, dict[str, list[int]]](dict)
    for case in cases:
        families[case.family][case.id] = candidates[case.id]
    return [pair for family in families.values() for pair in maximum(family).items()]


def maximum(candidates: dict[str, list[int]]) -> dict[int, str]:
    """Each finding's case, after giving the cases one in turn by the shortest augmenting path."""
    holder: dict[int, str] = {}
    held: dict[str, int] = {}
    hopeless: set[int] = set()  # A failed search proves that these lead to no free finding, ever.
    for case in candidates:
        wanted_by: dict[int, str] = {}
        queue, free = [case], None
        for seeker in queue:
            fresh = [at for at in candidates[seeker] if at not in wanted_by and at not in hopeless]
            wanted_by.update(dict.fromkeys(fresh, seeker))
            free = next((at for at in fresh if at not in holder), None)
            if free is not None:
                break
            queue.extend(holder[at] for at in fresh)
        else:
            hopeless.update(wanted_by)
        while free is not None:
            seeker = wanted_by[free]
            holder[free], given_up = seeker, held.get(seeker)
            held[seeker], free = free, given_up
    return holder
