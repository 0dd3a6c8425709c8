"""A proof is promoted only if its family, pair, input and place all bind to a vulnerable case."""

from collections import defaultdict
from collections.abc import Mapping, Set
from typing import NamedTuple

from heldout.analysis.checking import Declared
from heldout.analysis.ladder import Ranked
from heldout.analysis.records import Evidence, Finding, Proof
from heldout.custody.arms import Arm
from heldout.custody.terms import Match
from heldout.scoring.cases import Case, Labels, asked_by_input
from heldout.scoring.families import Families
from heldout.scoring.matching import Answers, Matcher, matched


class Promoted(NamedTuple):
    cases: Set[str] = frozenset()
    findings: Set[tuple[str, int]] = frozenset()
    """Each by its input, and its index there."""
    offered: int = 0
    """The findings with a test that fails on their own input."""
    doubted: Set[str] = frozenset()
    """Cases whose fix also has a proof against it, or was not read. The labels must not pick."""


def promoted(
    labels: Labels,
    families: Families,
    rule: Match,
    arm: Arm,
    evidence: Mapping[str, Evidence],
    ladder: Mapping[str, list[Ranked]],
    answers: Answers,
) -> Promoted:
    # Whatever the plan's matching lets pass, a proof is of one family.
    matcher = Matcher(families, Match(rule.lines, any_family=False), arm)
    by_id, claimed = {case.id: case for case in labels.cases}, _claimed(arm, evidence)
    fixes = {c.id: by_id[c.fix] for c in labels.cases if c.fix in by_id and c.label == "vulnerable"}
    doubted = {
        name
        for name, fix in fixes.items()
        if fix.id in answers.failed
        or any(matcher.is_of(site, fix) for site in claimed[fix.input, by_id[name].input])
    }
    passes = {key: [_passes_on(each, own) for each in ladder[key]] for key, own in evidence.items()}
    provable, proved, findings = answers.flagged & fixes.keys() - doubted, set(), set()
    for key, cases in asked_by_input([by_id[name] for name in provable]).items():
        near = matcher.candidates(cases, tuple(each.finding for each in ladder[key]))
        for at, name in _bound(cases, near, passes[key], fixes):
            proved.add(name)
            findings.add((key, at))
    offered = sum(bool(each) for own in passes.values() for each in own)
    return Promoted(proved, findings, offered, doubted)


def _bound(
    cases: list[Case], near: dict[str, list[int]], passes: list[set[str]], fixes: dict[str, Case]
) -> list[tuple[int, str]]:
    """A fix in the case's own input cannot be told from it by a test."""
    apart = [case for case in cases if fixes[case.id].input != case.input]
    proving = {c.id: [at for at in near[c.id] if fixes[c.id].input in passes[at]] for c in apart}
    return matched(apart, proving)


def _claimed(arm: Arm, evidence: Mapping[str, Evidence]) -> dict[tuple[str, str], list[Finding]]:
    """Every proof's question, by the input on which its test fails and one on which it passes."""
    claimed, declared = defaultdict(list), Declared.by(arm)
    for key, own in evidence.items():
        for question, proof in ((q, proof) for q in own.questions for proof in q.proofs):
            for other in _others(proof, own):
                sides = (key, other) if proof.here.test == "failed" else (other, key)
                claimed[sides].append(declared.finding(question))
    return claimed


def _passes_on(found: Ranked, evidence: Evidence) -> set[str]:
    """The inputs that pass a test which fails at this finding."""
    proofs = found.question.proofs if found.question else ()
    return {key for p in proofs if p.here.test == "failed" for key in _others(p, evidence)}


def _others(proof: Proof, evidence: Evidence) -> tuple[str, ...]:
    """A tree that is no input is named by the empty string."""
    return (evidence.others or {}).get(proof.other) or ("",)
