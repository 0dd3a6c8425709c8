"""A proof is promoted only if its family, pair, input and place all bind to a vulnerable case."""

from collections.abc import Mapping, Set
from typing import NamedTuple

from heldout.analysis.ladder import Ranked
from heldout.analysis.records import Evidence
from heldout.custody.arms import Arm
from heldout.custody.terms import Match
from heldout.scoring.cases import Case, Labels, asked_by_input
from heldout.scoring.families import Families
from heldout.scoring.matching import Matcher, maximum


class Promoted(NamedTuple):
    cases: Set[str]
    findings: Set[tuple[str, int]]
    """Each by its input, and its index there."""
    offered: int
    """The findings with a test that fails on their own input."""


def promoted(
    labels: Labels,
    families: Families,
    rule: Match,
    arm: Arm,
    evidence: Mapping[str, Evidence],
    ladder: Mapping[str, list[Ranked]],
    flagged: Set[str],
) -> Promoted:
    # Whatever the plan's matching lets pass, a proof is of one family.
    matcher, cases = (
        Matcher(families, Match(rule.lines, False), arm),
        {c.id: c for c in labels.cases},
    )
    passes = {key: [_passes_on(each, own) for each in ladder[key]] for key, own in evidence.items()}
    at_case: dict[str, list[int]] = {}
    for key, own in asked_by_input(labels.cases).items():
        if any(passes.get(key, ())):
            at_case |= matcher.candidates(own, tuple(each.finding for each in ladder[key]))

    def proofs(case: Case, other: Case) -> list[int]:
        return [at for at in at_case.get(case.id, ()) if other.input in passes[case.input][at]]

    proved, findings = set[str](), set[tuple[str, int]]()
    for key, own in asked_by_input(labels.cases).items():
        binding: dict[str, dict[str, list[int]]] = {}
        for case in (c for c in own if c.label == "vulnerable" and c.id in flagged):
            fix = cases.get(case.fix or "")
            # An arm that claims a proof both ways round has guessed, and the labels must not pick.
            if fix and fix.input != key and not proofs(fix, case):
                binding.setdefault(case.family, {})[case.id] = proofs(case, fix)
        for at, case_id in (pair for each in binding.values() for pair in maximum(each).items()):
            proved.add(case_id)
            findings.add((key, at))
    return Promoted(proved, findings, sum(any_ != set() for own in passes.values() for any_ in own))


def _passes_on(found: Ranked, evidence: Evidence) -> set[str]:
    """The inputs that pass a test which fails at this finding."""
    proofs = found.question.proofs if found.question else ()
    others = evidence.others or {}
    failing = (proof for proof in proofs if proof.here.test == "failed")
    return {key for proof in failing for key in others.get(proof.other) or [""]}
