"""Which cases each arm answers, at each rung. Only a proof's promotion needs a label."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property
from typing import NamedTuple

from msgspec.structs import replace

from heldout.analysis.arbitration import Arbiter
from heldout.analysis.evidence_records import Finding
from heldout.analysis.ladder import Ranked, ranked
from heldout.custody.plans.arms import Arm, Combination
from heldout.custody.plans.terms import MODEL_RUNGS, Rung, Terms
from heldout.custody.populations.kinds import Detection
from heldout.kinds.detection.case_labels import Labels
from heldout.kinds.detection.families import Families
from heldout.kinds.detection.findings import Findings, Verdicts
from heldout.kinds.detection.matching.combined_answers import combined, failed_cases, with_failures
from heldout.kinds.detection.matching.exploit_proofs import Promoted, promoted
from heldout.kinds.detection.matching.match_findings import Answers, by_verdicts, match


class Claim(NamedTuple):
    """One finding of one plain arm, as it stands in this arm."""

    arm: str
    ranked: Ranked
    has_proof: bool = False
    """Whether a promoted proof is at it."""
    families: Mapping[Rung, frozenset[str]] = {}
    """Where a rung is for only some of its families."""


class Answered(NamedTuple):
    at: dict[Rung, Answers]
    """By the findings at each rung and above, before any promotion."""
    claims: Callable[[], dict[str, list[Claim]]]
    """By input. Verdicts and votes have none."""
    proofs: Promoted
    replies: Sequence[bool] | None = None
    """Whether each reply of a language model was valid."""

    @property
    def answers(self) -> Answers:
        return self.at["suspicion"]


class Answering:
    def __init__(self, terms: Terms, kind: Detection, labels: Labels) -> None:
        self._terms, self._labels, self._families = terms, labels, Families(kind)
        self._rungs: tuple[Rung, ...] = ("suspicion", *MODEL_RUNGS * terms.has_ladder)

    @cached_property
    def _ecosystems(self) -> dict[str, set[str]]:
        by_input = defaultdict(set)
        for case in self._labels.cases:
            by_input[case.input].add(case.ecosystem)
        return by_input

    def of_all(
        self, observed: Mapping[str, Findings | Verdicts], doubtful: Mapping[str, set[str]]
    ) -> dict[str, Answered]:
        """Each observed arm, and each combined arm whose components all are.

        `doubtful` has, by arm, the cases at which it has a finding under a doubtful path.
        """
        arms = {n: self._plain(n, own, doubtful.get(n, set())) for n, own in observed.items()}
        for name, combination in (self._terms.combined or {}).items():
            if observed.keys() >= set(combination.components()):
                parts = [arms[part] for part in combination.components()]
                whole = (
                    self._arbitrated(combination, arms, observed[combination.engine])
                    if combination.engine
                    else self._voted(parts, combination.at_least)
                )
                arms[name] = _keeping(whole, parts)
        return arms

    def _plain(self, name: str, observed: Findings | Verdicts, doubtful: set[str]) -> Answered:
        if isinstance(observed, Verdicts):
            nothing = by_verdicts(self._labels, Verdicts({}))
            said = {"suspicion": by_verdicts(self._labels, observed)}
            return Answered(
                {rung: said.get(rung, nothing) for rung in self._rungs}, dict, Promoted()
            )
        arm, evidence = self._terms.arms[name], observed.evidence or {}

        @cache
        def ladder() -> dict[str, list[Ranked]]:
            return {k: ranked(arm, own, evidence.get(k)) for k, own in observed.inputs.items()}

        found = self._match(observed.inputs, arm)
        failed = failed_cases(self._labels, observed, found.flagged)
        # A slip in a path must not hide a false alarm.
        doubted = {
            case.id
            for case in (self._labels.cases if doubtful else ())
            if case.id in doubtful and case.label != "vulnerable" and not found.has_raised(case.id)
        }
        at = {self._rungs[0]: found}
        for rung in self._rungs[1:]:
            own = {k: tuple(r.finding for r in rs if r.reaches(rung)) for k, rs in ladder().items()}
            at[rung] = self._match(own, arm)
        late = observed.late()
        at = {
            r: with_failures(a, self._labels, failed | doubted, late, doubted)
            for r, a in at.items()
        }
        proofs = Promoted()
        if arm.proofs:
            facts = self._labels, self._families, self._terms.match, arm
            proofs = promoted(*facts, evidence, ladder(), at["suspicion"])

        @cache
        def claims() -> dict[str, list[Claim]]:
            return {
                key: [Claim(name, r, (key, n) in proofs.findings) for n, r in enumerate(rs)]
                for key, rs in ladder().items()
            }

        calls = (c for own in evidence.values() for each in own.questions for c in each.calls)
        replies = [call.answer is not None for call in calls] if arm.language_models else None
        return Answered(at, claims, proofs, replies)

    def _voted(self, parts: list[Answered], at_least: int) -> Answered:
        at = {rung: combined([p.at[rung] for p in parts], at_least) for rung in self._rungs}
        return Answered(at, dict, Promoted())

    def _arbitrated(
        self, combination: Combination, arms: dict[str, Answered], engine: Findings | Verdicts
    ) -> Answered:
        assert combination.engine and isinstance(engine, Findings)
        name, at = combination.engine, {}
        claims = {key: self._ruled(combination, arms, engine, key) for key in engine.inputs}
        together = combined([arms[part].answers for part in combination.components()], 1)
        doubted, late = together.doubted, together.late
        for rung in self._rungs:
            # Each arm's claims are matched by themselves, or one flaw would answer two cases.
            parts = [self._standing(claims, part, rung) for part in combination.of]
            # Where the engine failed a claim stands, but silence at a higher rung is no answer.
            lacking = arms[name].answers.failed if rung != "suspicion" else frozenset()
            failures = ({*arms[part].answers.failed, *lacking} for part in combination.of)
            each = zip(parts, failures, strict=True)
            at[rung] = combined(
                [with_failures(a, self._labels, f, late, doubted) for a, f in each], 1
            )
        return Answered(at, lambda: claims, Promoted())

    def _standing(self, claims: dict[str, list[Claim]], arm: str, rung: Rung) -> Answers:
        findings = {
            key: tuple(
                self._narrowed(claim, rung)
                for claim in own
                if claim.arm == arm and claim.ranked.reaches(rung)
            )
            for key, own in claims.items()
        }
        return self._match(findings, self._terms.arms[arm])

    def _ruled(
        self, combination: Combination, arms: dict[str, Answered], engine: Findings, key: str
    ) -> list[Claim]:
        name = combination.engine or ""
        arbiter = Arbiter(
            self._terms.arms[name],
            engine.inputs[key] if engine.has_report(key) else None,
            (engine.evidence or {}).get(key),
            engine.unread(key),
            self._ecosystems[key],
            self._families.of_findings(self._terms.arms[name]),
        )
        own = arms[name].claims()[key]
        proved = {claim.ranked.finding for claim in own if claim.has_proof}
        # The engine's own keep their rungs, or one that a language model decided could rise.
        claims = own * (name in combination.of)
        for part in (part for part in combination.of if part != name):
            families_of = self._families.of_findings(self._terms.arms[part])
            for claim in arms[part].claims()[key]:
                finding = claim.ranked.finding
                ruled = arbiter.rule_on(finding, families_of(finding), combination.lines or 0)
                has_proof = claim.has_proof or not proved.isdisjoint(ruled.by)
                claims.append(Claim(part, ruled.claim, has_proof, ruled.families))
        return claims

    def _narrowed(self, claim: Claim, rung: Rung) -> Finding:
        finding, of = claim.ranked.finding, self._families.of
        if (families := claim.families.get(rung)) is None:
            return finding
        return replace(finding, cwes=tuple(c for c in finding.cwes if families & {*of([c])}))

    def _match(self, findings: dict[str, tuple[Finding, ...]], arm: Arm) -> Answers:
        return match(self._labels.cases, Findings(findings), self._families, self._terms.match, arm)


def _keeping(whole: Answered, parts: list[Answered]) -> Answered:
    """A combined arm keeps its components' proofs of the cases that it flags, and has no others."""
    cases = set[str]().union(*(part.proofs.cases for part in parts)) & whole.answers.flagged
    cases -= set[str]().union(*(part.proofs.doubted for part in parts))
    asked = [part.replies for part in parts if part.replies is not None]
    return whole._replace(
        proofs=Promoted(cases, set(), sum(part.proofs.offered for part in parts)),
        replies=[reply for replies in asked for reply in replies] if asked else None,
    )
