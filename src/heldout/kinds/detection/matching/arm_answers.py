"""Finding which cases each arm answers at each rung, including arms that combine others."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property
from typing import NamedTuple

from msgspec.structs import replace

from heldout.analysis.arbitration import ClaimedFindingRanker
from heldout.analysis.evidence_records import Finding
from heldout.analysis.ladder import FindingWithRung, assign_rungs_to_findings
from heldout.custody.plans.arms import CombinedArm
from heldout.custody.plans.terms import GATEABLE_RUNGS, Rung, Terms
from heldout.kinds.detection.case_labels import Labels
from heldout.kinds.detection.families import CweFamilyTable
from heldout.kinds.detection.findings import DetectorFindingsByInput, DetectorOutput, DetectorVerdictsByCase
from heldout.kinds.detection.matching.exploit_proofs import AcceptedExploitProofs, find_accepted_exploit_proofs
from heldout.kinds.detection.matching.failed_answers import count_arm_failures_as_wrong, find_cases_arm_left_unread
from heldout.kinds.detection.matching.match_findings import (
    DetectorCaseAnswers,
    FindingToCaseMatcher,
    convert_verdicts_to_case_answers,
)


class RankedFindingWithArm(NamedTuple):
    """A finding with the arm that made it and its rung, which a combined arm may have changed."""

    arm: str
    ranked: FindingWithRung
    has_proof: bool = False
    """Whether an accepted exploit proof backs the finding."""
    families: Mapping[Rung, frozenset[str]] = {}
    """For a rung that the finding reaches in only some of its families, those families."""


class ArmAnswersByRung(NamedTuple):
    by_rung: dict[Rung, DetectorCaseAnswers]
    """The answers given by the findings at each rung and above, before proofs are counted."""
    get_claims: Callable[[], dict[str, list[RankedFindingWithArm]]] = dict
    """A function that returns the arm's findings by input. Verdicts and votes have none."""
    proofs: AcceptedExploitProofs = AcceptedExploitProofs()
    replies: Sequence[bool] | None = None
    """Whether each reply of a language model was valid."""

    @property
    def lowest_rung_answers(self) -> DetectorCaseAnswers:
        return self.by_rung["suspicion"]


class ArmAnswerBuilder:
    def __init__(self, terms: Terms, families: CweFamilyTable, labels: Labels) -> None:
        self._terms, self._labels, self._families = terms, labels, families
        self._rungs: list[Rung] = ["suspicion", *(GATEABLE_RUNGS if terms.uses_evidence_rungs else ())]
        self.matchers = {n: FindingToCaseMatcher(families, terms.match, arm) for n, arm in terms.arms.items()}

    @cached_property
    def _ecosystems_by_input(self) -> dict[str, set[str]]:
        by_input = defaultdict(set)
        for case in self._labels.cases:
            by_input[case.input].add(case.ecosystem)
        return by_input

    def build_answers_for_all_arms(
        self, observed: Mapping[str, DetectorOutput], doubtful: Mapping[str, set[str]]
    ) -> dict[str, ArmAnswersByRung]:
        """Return the answers of each observed arm, and of combinations of observed arms.

        `doubtful` has, by arm, the cases at which it has a finding under a doubtful path.
        """
        arms = {}
        for name, output in observed.items():
            if isinstance(output, DetectorVerdictsByCase):
                silence = convert_verdicts_to_case_answers(self._labels, DetectorVerdictsByCase({}))
                arms[name] = ArmAnswersByRung(dict.fromkeys(self._rungs, silence))
                arms[name].by_rung["suspicion"] = convert_verdicts_to_case_answers(self._labels, output)
            else:
                arms[name] = self._build_answers_from_findings(name, output, doubtful.get(name, set()))
        for name, combination in (self._terms.combined or {}).items():
            if observed.keys() >= set(combination.list_component_arms()):
                parts = [arms[part] for part in combination.list_component_arms()]
                if combination.engine:
                    whole = self._build_engine_arbitrated_answers(combination, arms, observed[combination.engine])
                else:
                    whole = self._build_answers_by_arm_vote(parts, combination.at_least)
                arms[name] = _inherit_component_proofs_replies(whole, parts)
        return arms

    def _build_answers_from_findings(
        self, name: str, observed: DetectorFindingsByInput, doubtful: set[str]
    ) -> ArmAnswersByRung:
        arm, evidence = self._terms.arms[name], observed.evidence or {}
        labels, matcher = self._labels, self.matchers[name]

        @cache
        def rank_by_input() -> dict[str, list[FindingWithRung]]:
            return {k: assign_rungs_to_findings(arm, found, evidence.get(k)) for k, found in observed.inputs.items()}

        answers = matcher.match_findings_to_cases(labels.cases, observed.inputs)
        # A wrong path must not hide a false alarm.
        doubted = {
            case.id
            for case in (labels.cases if doubtful else ())
            if case.id in doubtful and case.label != "vulnerable" and not answers.has_flag_or_alarm_on_case(case.id)
        }
        failed = find_cases_arm_left_unread(labels, observed, answers.flagged) | doubted
        late, by_rung = observed.find_late_or_unreported_inputs(), {}
        for rung in self._rungs:
            if rung != "suspicion":
                findings = {
                    key: [row.finding for row in rows if row.is_finding_at_or_above_rung(rung)]
                    for key, rows in rank_by_input().items()
                }
                answers = matcher.match_findings_to_cases(labels.cases, findings)
            by_rung[rung] = count_arm_failures_as_wrong(answers, labels, failed, late, doubted)
        proofs, answers = AcceptedExploitProofs(), by_rung["suspicion"]
        if arm.proofs:
            proofs = find_accepted_exploit_proofs(labels, matcher, evidence, rank_by_input(), answers)

        @cache
        def get_claims() -> dict[str, list[RankedFindingWithArm]]:
            return {
                key: [RankedFindingWithArm(name, r, (key, i) in proofs.findings) for i, r in enumerate(rows)]
                for key, rows in rank_by_input().items()
            }

        calls = (call for e in evidence.values() for q in e.questions for call in q.calls)
        replies = [call.answer is not None for call in calls] if arm.language_models else None
        return ArmAnswersByRung(by_rung, get_claims, proofs, replies)

    def _build_answers_by_arm_vote(self, parts: list[ArmAnswersByRung], at_least: int) -> ArmAnswersByRung:
        votes = {rung: [part.by_rung[rung] for part in parts] for rung in self._rungs}
        return ArmAnswersByRung({rung: combine_arm_answers_by_vote(votes[rung], at_least) for rung in votes})

    def _build_engine_arbitrated_answers(
        self, combination: CombinedArm, arms: dict[str, ArmAnswersByRung], engine: DetectorOutput
    ) -> ArmAnswersByRung:
        """Return a combined arm's answers, after its engine has ruled on each arm's findings."""
        assert combination.engine and isinstance(engine, DetectorFindingsByInput)
        claims = {k: self._arbitrate_findings_with_engine(combination, arms, engine, k) for k in engine.inputs}
        union = combine_arm_answers_by_vote(
            [arms[part].lowest_rung_answers for part in combination.list_component_arms()], 1
        )
        late, doubted, by_rung = union.late, union.doubted, {}
        for rung in self._rungs:
            parts = []
            # Each arm's claims are matched by themselves, or one flaw would answer two cases.
            for part in combination.of:
                answers = self._match_rung_findings_to_cases(claims, part, rung)
                failed = set(arms[part].lowest_rung_answers.failed)
                # Where the engine failed a claim stands, but silence at a higher rung is no answer.
                if rung != "suspicion":
                    failed.update(arms[combination.engine].lowest_rung_answers.failed)
                parts.append(count_arm_failures_as_wrong(answers, self._labels, failed, late, doubted))
            by_rung[rung] = combine_arm_answers_by_vote(parts, 1)
        return ArmAnswersByRung(by_rung, lambda: claims)

    def _match_rung_findings_to_cases(
        self, claims: dict[str, list[RankedFindingWithArm]], arm: str, rung: Rung
    ) -> DetectorCaseAnswers:
        findings = {}
        for key, rows in claims.items():
            reaching = (claim for claim in rows if claim.arm == arm and claim.ranked.is_finding_at_or_above_rung(rung))
            findings[key] = [self._keep_cwes_reaching_rung(claim, rung) for claim in reaching]
        return self.matchers[arm].match_findings_to_cases(self._labels.cases, findings)

    def _arbitrate_findings_with_engine(
        self, combination: CombinedArm, arms: dict[str, ArmAnswersByRung], engine: DetectorFindingsByInput, key: str
    ) -> list[RankedFindingWithArm]:
        name = combination.engine or ""
        arbiter = ClaimedFindingRanker(
            self._terms.arms[name],
            engine.inputs[key] if engine.has_report_for_input(key) else None,
            (engine.evidence or {}).get(key),
            engine.get_files_arm_could_not_read(key),
            self._ecosystems_by_input[key],
            self._families.make_finding_family_lookup(self._terms.arms[name]),
        )
        engine_claims = arms[name].get_claims()[key]
        proved = {claim.ranked.finding for claim in engine_claims if claim.has_proof}
        # The engine's claims keep their rungs, or one that a language model decided could rise.
        claims = [*engine_claims] if name in combination.of else []
        for part in (part for part in combination.of if part != name):
            families_of = self._families.make_finding_family_lookup(self._terms.arms[part])
            for claim in arms[part].get_claims()[key]:
                finding = claim.ranked.finding
                ruling = arbiter.rank_claimed_finding(finding, families_of(finding), combination.lines or 0)
                has_proof = claim.has_proof or not proved.isdisjoint(ruling.by)
                claims.append(RankedFindingWithArm(part, ruling.claim, has_proof, ruling.families))
        return claims

    def _keep_cwes_reaching_rung(self, claim: RankedFindingWithArm, rung: Rung) -> Finding:
        """Return a claim's finding with only the CWEs whose families reach this rung."""
        finding = claim.ranked.finding
        if (families := claim.families.get(rung)) is None:
            return finding
        cwes = (cwe for cwe in finding.cwes if families.intersection(self._families.find_families_of_cwes([cwe])))
        return replace(finding, cwes=tuple(cwes))


def _inherit_component_proofs_replies(whole: ArmAnswersByRung, parts: list[ArmAnswersByRung]) -> ArmAnswersByRung:
    # A combined arm keeps its components' proofs of the cases that it flags, and has no others.
    cases = set[str]().union(*(part.proofs.cases for part in parts)) & whole.lowest_rung_answers.flagged
    cases -= set[str]().union(*(part.proofs.doubted for part in parts))
    asked = [part.replies for part in parts if part.replies is not None]
    return whole._replace(
        proofs=AcceptedExploitProofs(cases, set(), sum(part.proofs.offered for part in parts)),
        replies=[reply for replies in asked for reply in replies] if asked else None,
    )


def combine_arm_answers_by_vote(parts: Sequence[DetectorCaseAnswers], at_least: int) -> DetectorCaseAnswers:
    """Flag each case that at least `at_least` of several arms flagged."""
    # A failure has already been given its worst answer, so it can only do harm.
    votes = Counter(case for part in parts for case in part.flagged)
    alarms = {}
    for case in parts[0].alarms:
        raised = Counter(scope for part in parts for scope in part.alarms[case])
        alarms[case] = sorted(scope for scope, count in raised.items() if count >= at_least)
    lates = [part.late for part in parts if part.late is not None]
    has_failures = any(part.before_failures for part in parts)
    return DetectorCaseAnswers(
        {case for case, count in votes.items() if count >= at_least},
        None,
        alarms,
        set[str]().union(*(part.failed for part in parts)),
        set[str]().union(*lates) if len(lates) == len(parts) else None,
        set[str]().union(*(part.doubted for part in parts)),
        combine_arm_answers_by_vote([part.answers_before_failure_penalty for part in parts], at_least)
        if has_failures
        else None,
    )
