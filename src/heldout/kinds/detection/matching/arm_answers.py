"""Finding which cases each arm answers at each rung, including arms that combine others."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property
from typing import NamedTuple

from msgspec.structs import replace

from heldout.analysis.arbitration import ClaimArbiter
from heldout.analysis.evidence_records import Finding
from heldout.analysis.ladder import FindingWithRung, rank_findings
from heldout.custody.plans.arms import CombinedArm
from heldout.custody.plans.terms import GATEABLE_RUNGS, Rung, Terms
from heldout.kinds.detection.case_labels import Labels
from heldout.kinds.detection.families import FamilyTable
from heldout.kinds.detection.findings import DetectorOutput, Findings, Verdicts
from heldout.kinds.detection.matching.exploit_proofs import PromotedProofs, promote_proofs
from heldout.kinds.detection.matching.failed_answers import find_failed_cases, penalize_failures
from heldout.kinds.detection.matching.match_findings import (
    CaseAnswers,
    FindingMatcher,
    make_verdict_answers,
)


class ArmFinding(NamedTuple):
    """A finding with the arm that made it and its rung, which a combined arm may have changed."""

    arm: str
    ranked: FindingWithRung
    has_proof: bool = False
    """Whether an accepted exploit proof backs the finding."""
    families: Mapping[Rung, frozenset[str]] = {}
    """For a rung that the finding reaches in only some of its families, those families."""


class ArmAnswers(NamedTuple):
    by_rung: dict[Rung, CaseAnswers]
    """The answers given by the findings at each rung and above, before proofs are counted."""
    get_claims: Callable[[], dict[str, list[ArmFinding]]] = dict
    """A function that returns the arm's findings by input. Verdicts and votes have none."""
    proofs: PromotedProofs = PromotedProofs()
    replies: Sequence[bool] | None = None
    """Whether each reply of a language model was valid."""

    @property
    def answers(self) -> CaseAnswers:
        return self.by_rung["suspicion"]


class AnswerBuilder:
    def __init__(self, terms: Terms, families: FamilyTable, labels: Labels) -> None:
        self._terms, self._labels, self._families = terms, labels, families
        self._rungs: list[Rung] = ["suspicion", *(GATEABLE_RUNGS if terms.has_ladder else ())]
        self.matchers = {
            n: FindingMatcher(families, terms.match, arm) for n, arm in terms.arms.items()
        }

    @cached_property
    def _ecosystems_by_input(self) -> dict[str, set[str]]:
        by_input = defaultdict(set)
        for case in self._labels.cases:
            by_input[case.input].add(case.ecosystem)
        return by_input

    def answer_all_arms(
        self, observed: Mapping[str, DetectorOutput], doubtful: Mapping[str, set[str]]
    ) -> dict[str, ArmAnswers]:
        """Return the answers of each observed arm, and of combinations of observed arms.

        `doubtful` has, by arm, the cases at which it has a finding under a doubtful path.
        """
        arms = {}
        for name, output in observed.items():
            if isinstance(output, Verdicts):
                silence = make_verdict_answers(self._labels, Verdicts({}))
                arms[name] = ArmAnswers(dict.fromkeys(self._rungs, silence))
                arms[name].by_rung["suspicion"] = make_verdict_answers(self._labels, output)
            else:
                arms[name] = self._answer_by_findings(name, output, doubtful.get(name, set()))
        for name, combination in (self._terms.combined or {}).items():
            if observed.keys() >= set(combination.list_component_arms()):
                parts = [arms[part] for part in combination.list_component_arms()]
                if combination.engine:
                    whole = self._answer_by_engine(combination, arms, observed[combination.engine])
                else:
                    whole = self._answer_by_vote(parts, combination.at_least)
                arms[name] = _inherit_proofs_and_replies(whole, parts)
        return arms

    def _answer_by_findings(self, name: str, observed: Findings, doubtful: set[str]) -> ArmAnswers:
        arm, evidence = self._terms.arms[name], observed.evidence or {}
        labels, matcher = self._labels, self.matchers[name]

        @cache
        def rank_by_input() -> dict[str, list[FindingWithRung]]:
            return {
                k: rank_findings(arm, found, evidence.get(k))
                for k, found in observed.inputs.items()
            }

        answers = matcher.match_cases(labels.cases, observed.inputs)
        # A wrong path must not hide a false alarm.
        doubted = {
            case.id
            for case in (labels.cases if doubtful else ())
            if case.id in doubtful
            and case.label != "vulnerable"
            and not answers.has_flag_or_alarm(case.id)
        }
        failed = find_failed_cases(labels, observed, answers.flagged) | doubted
        late, by_rung = observed.find_late_inputs(), {}
        for rung in self._rungs:
            if rung != "suspicion":
                findings = {
                    key: [row.finding for row in rows if row.reaches(rung)]
                    for key, rows in rank_by_input().items()
                }
                answers = matcher.match_cases(labels.cases, findings)
            by_rung[rung] = penalize_failures(answers, labels, failed, late, doubted)
        proofs, answers = PromotedProofs(), by_rung["suspicion"]
        if arm.proofs:
            proofs = promote_proofs(labels, matcher, evidence, rank_by_input(), answers)

        @cache
        def get_claims() -> dict[str, list[ArmFinding]]:
            return {
                key: [ArmFinding(name, r, (key, i) in proofs.findings) for i, r in enumerate(rows)]
                for key, rows in rank_by_input().items()
            }

        calls = (call for e in evidence.values() for q in e.questions for call in q.calls)
        replies = [call.answer is not None for call in calls] if arm.language_models else None
        return ArmAnswers(by_rung, get_claims, proofs, replies)

    def _answer_by_vote(self, parts: list[ArmAnswers], at_least: int) -> ArmAnswers:
        votes = {rung: [part.by_rung[rung] for part in parts] for rung in self._rungs}
        return ArmAnswers({rung: combine_answers(votes[rung], at_least) for rung in votes})

    def _answer_by_engine(
        self, combination: CombinedArm, arms: dict[str, ArmAnswers], engine: DetectorOutput
    ) -> ArmAnswers:
        """Return a combined arm's answers, after its engine has ruled on each arm's findings."""
        assert combination.engine and isinstance(engine, Findings)
        claims = {k: self._arbitrate_claims(combination, arms, engine, k) for k in engine.inputs}
        union = combine_answers(
            [arms[part].answers for part in combination.list_component_arms()], 1
        )
        late, doubted, by_rung = union.late, union.doubted, {}
        for rung in self._rungs:
            parts = []
            # Each arm's claims are matched by themselves, or one flaw would answer two cases.
            for part in combination.of:
                answers = self._match_claims(claims, part, rung)
                failed = set(arms[part].answers.failed)
                # Where the engine failed a claim stands, but silence at a higher rung is no answer.
                if rung != "suspicion":
                    failed.update(arms[combination.engine].answers.failed)
                parts.append(penalize_failures(answers, self._labels, failed, late, doubted))
            by_rung[rung] = combine_answers(parts, 1)
        return ArmAnswers(by_rung, lambda: claims)

    def _match_claims(
        self, claims: dict[str, list[ArmFinding]], arm: str, rung: Rung
    ) -> CaseAnswers:
        findings = {}
        for key, rows in claims.items():
            reaching = (claim for claim in rows if claim.arm == arm and claim.ranked.reaches(rung))
            findings[key] = [self._narrow_cwes(claim, rung) for claim in reaching]
        return self.matchers[arm].match_cases(self._labels.cases, findings)

    def _arbitrate_claims(
        self, combination: CombinedArm, arms: dict[str, ArmAnswers], engine: Findings, key: str
    ) -> list[ArmFinding]:
        name = combination.engine or ""
        arbiter = ClaimArbiter(
            self._terms.arms[name],
            engine.inputs[key] if engine.has_report(key) else None,
            (engine.evidence or {}).get(key),
            engine.get_unread_files(key),
            self._ecosystems_by_input[key],
            self._families.make_family_lookup(self._terms.arms[name]),
        )
        engine_claims = arms[name].get_claims()[key]
        proved = {claim.ranked.finding for claim in engine_claims if claim.has_proof}
        # The engine's claims keep their rungs, or one that a language model decided could rise.
        claims = [*engine_claims] if name in combination.of else []
        for part in (part for part in combination.of if part != name):
            families_of = self._families.make_family_lookup(self._terms.arms[part])
            for claim in arms[part].get_claims()[key]:
                finding = claim.ranked.finding
                ruling = arbiter.rank_claim(finding, families_of(finding), combination.lines or 0)
                has_proof = claim.has_proof or not proved.isdisjoint(ruling.by)
                claims.append(ArmFinding(part, ruling.claim, has_proof, ruling.families))
        return claims

    def _narrow_cwes(self, claim: ArmFinding, rung: Rung) -> Finding:
        """Return a claim's finding with only the CWEs whose families reach this rung."""
        finding = claim.ranked.finding
        if (families := claim.families.get(rung)) is None:
            return finding
        cwes = (
            cwe
            for cwe in finding.cwes
            if families.intersection(self._families.find_families([cwe]))
        )
        return replace(finding, cwes=tuple(cwes))


def _inherit_proofs_and_replies(whole: ArmAnswers, parts: list[ArmAnswers]) -> ArmAnswers:
    # A combined arm keeps its components' proofs of the cases that it flags, and has no others.
    cases = set[str]().union(*(part.proofs.cases for part in parts)) & whole.answers.flagged
    cases -= set[str]().union(*(part.proofs.doubted for part in parts))
    asked = [part.replies for part in parts if part.replies is not None]
    return whole._replace(
        proofs=PromotedProofs(cases, set(), sum(part.proofs.offered for part in parts)),
        replies=[reply for replies in asked for reply in replies] if asked else None,
    )


def combine_answers(parts: Sequence[CaseAnswers], at_least: int) -> CaseAnswers:
    """Flag each case that at least `at_least` of several arms flagged."""
    # A failure has already been given its worst answer, so it can only do harm.
    votes = Counter(case for part in parts for case in part.flagged)
    alarms = {}
    for case in parts[0].alarms:
        raised = Counter(scope for part in parts for scope in part.alarms[case])
        alarms[case] = sorted(scope for scope, count in raised.items() if count >= at_least)
    lates = [part.late for part in parts if part.late is not None]
    has_failures = any(part.before_failures for part in parts)
    return CaseAnswers(
        {case for case, count in votes.items() if count >= at_least},
        None,
        alarms,
        set[str]().union(*(part.failed for part in parts)),
        set[str]().union(*lates) if len(lates) == len(parts) else None,
        set[str]().union(*(part.doubted for part in parts)),
        combine_answers([part.reported for part in parts], at_least) if has_failures else None,
    )
