"""Beside an arm's figures: its findings by rung, its funnels, and the pairs that it confuses."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

from heldout.analysis.contract_checks import Declared
from heldout.analysis.coverage import Funnel, funnel_of
from heldout.analysis.evidence_records import Evidence, Question
from heldout.analysis.ladder import Ground
from heldout.custody.plans.terms import RUNGS, Rung, Terms
from heldout.custody.populations.kinds import Detection
from heldout.kinds.detection.case_labels import Case, Labels, asked_by_input, located_pairs
from heldout.kinds.detection.families import Families
from heldout.kinds.detection.matching.arm_answers import Answered, Claim
from heldout.kinds.detection.matching.match_findings import Matcher
from heldout.scoring.finding_details import Analysis, Gap, GapReason, ScoredFinding, Tier


class Explaining:
    """Of one arm. `evidence` is by input, and is None unless the arm has contracts."""

    def __init__(
        self,
        terms: Terms,
        kind: Detection,
        labels: Labels,
        arm: str,
        answered: Answered,
        evidence: dict[str, Evidence] | None,
    ) -> None:
        self._terms, self._labels, self._families = terms, labels, Families(kind)
        self._arm, self._answered, self._evidence = arm, answered, evidence
        self._declared = Declared.by(terms.build_of(arm))
        self._asked = dict(self._questions(arm)) if evidence else {}

    @cached_property
    def _by_input(self) -> dict[str, list[Case]]:
        return asked_by_input(self._labels.cases)

    def funnel(self, cases: Sequence[Case]) -> Funnel | None:
        """Of one scope, whose own cases come first, on the inputs that carry them."""
        if self._evidence is None:
            return None
        family, ecosystem, matcher = cases[0].family, cases[0].ecosystem, self._matcher(self._arm)
        cwes = self._families.cwes_of(family).union(*(case.accepts for case in cases))
        read = [own for key in sorted({c.input for c in cases}) if (own := self._evidence.get(key))]
        questions = [
            each
            for own in read
            for each in own.questions
            for site in [self._declared.finding(each)]
            if each.packet.ecosystem == ecosystem
            and matcher.fits(site.rule, site.cwes, family, cwes)
        ]
        size = sum(own.end.bytes.get(ecosystem, 0) for own in read)
        return funnel_of(size, questions, self._declared)

    def indeterminate(self, case: Case) -> str | None:
        """Why the arm could not decide a case that it did not flag."""
        reasons = (each.decision.reason for each in self._asked.get(case.id, ()))
        is_open = case.id not in self._answered.answers.flagged
        return min(filter(None, reasons), default=None) if is_open else None

    def findings(self) -> list[ScoredFinding] | None:
        """None for verdicts and for a vote, which have no findings of their own."""
        claims = self._answered.claims()
        listed = [
            _scored(claim, self._standing(claim, cases), key, sorted(case.name for case in cases))
            for key in sorted(claims)
            for claim, cases in self._placed(claims[key], self._by_input.get(key, []))
        ]
        return listed if claims else None

    def analysis(self) -> Analysis:
        standings = []
        for key, own in self._answered.claims().items():
            placed = self._placed([c for c in own if c.has_proof], self._by_input.get(key, []))
            standings += [self._standing(claim, cases) for claim, cases in placed]
            standings += [self._standing(claim, []) for claim in own if not claim.has_proof]
        kept = Counter(tier for tier in standings if tier[1] != "engine_satisfied")
        order = sorted(kept, key=lambda tier: (-RUNGS.index(tier[0]), tier[1]))
        proofs = self._answered.proofs
        facts = len(standings) - kept.total(), proofs.offered, len(proofs.cases), [*self._gaps()]
        return Analysis([Tier(*tier, kept[tier]) for tier in order], *facts)

    def _gaps(self) -> Iterator[Gap]:
        answers = self._answered.answers
        unlocated = self._labels.unlocated()
        dropped = self._dropped()
        for scope, cases in self._labels.by_scope().items():
            by_id = {case.id: case for case in cases}
            pairs = [(by_id[one], by_id[fix]) for one, fix in located_pairs(cases, unlocated)]
            for case, fix in sorted(pairs, key=lambda pair: pair[0].name):
                is_found, is_alarm = case.id in answers.flagged, fix.id in answers.flagged
                detail = self.indeterminate(case)
                reasons: dict[GapReason, object] = {
                    "failed": case.id in answers.failed or fix.id in answers.failed,
                    "flags_both": is_found,
                    "reversed": is_alarm,
                    "contradicted": case.id in dropped,
                    "indeterminate": detail,
                    "satisfied": any(map(self._is_satisfied, self._asked.get(case.id, ()))),
                    "no_question": self._evidence is not None and case.id not in self._asked,
                    "silent": True,
                }
                if is_alarm or not is_found:
                    reason = next(reason for reason, holds in reasons.items() if holds)
                    yield Gap(
                        scope,
                        case.name,
                        fix.name,
                        reason,
                        detail if reason == "indeterminate" else None,
                    )

    def _standing(self, claim: Claim, cases: list[Case]) -> tuple[Rung, Ground]:
        is_proved = claim.has_proof and any(c.id in self._answered.proofs.cases for c in cases)
        if is_proved and claim.ranked.reaches("suspicion"):
            return "execution_confirmed", "proof"
        return claim.ranked.rung, claim.ranked.ground

    def _is_satisfied(self, question: Question) -> bool:
        return self._declared.outcome(question) == "satisfied"

    def _dropped(self) -> set[str]:
        return {
            case.id
            for key, own in self._answered.claims().items()
            if (gone := [claim for claim in own if not claim.ranked.reaches("suspicion")])
            for _, cases in self._placed(gone, self._by_input.get(key, []))
            for case in cases
        }

    def _placed(self, claims: list[Claim], cases: list[Case]) -> Iterator[tuple[Claim, list[Case]]]:
        by_id = {case.id: case for case in cases}
        for arm in dict.fromkeys(claim.arm for claim in claims):
            own, at_claim = [claim for claim in claims if claim.arm == arm], defaultdict(list)
            findings = tuple(claim.ranked.finding for claim in own)
            for case, near in self._matcher(arm).candidates(cases, findings).items():
                for at in set(near):
                    at_claim[at].append(by_id[case])
            yield from ((claim, at_claim[at]) for at, claim in enumerate(own))

    def _questions(self, arm: str) -> Iterator[tuple[str, list[Question]]]:
        """Each case's id, with the questions at its place and of its family."""
        matcher = self._matcher(arm)
        for key, cases in self._by_input.items():
            if own := (self._evidence or {}).get(key):
                sites = tuple(map(self._declared.finding, own.questions))
                for case, near in matcher.candidates(cases, sites).items():
                    if near:
                        yield case, [own.questions[at] for at in near]

    def _matcher(self, arm: str) -> Matcher:
        return Matcher(self._families, self._terms.match, self._terms.arms[arm])


def _scored(
    claim: Claim, standing: tuple[Rung, Ground], key: str, cases: list[str]
) -> ScoredFinding:
    own, is_dropped = claim.ranked.finding, not claim.ranked.reaches("suspicion")
    return ScoredFinding(
        own.path, own.line, own.rule, own.cwes, *standing, claim.arm, key, cases, is_dropped
    )
