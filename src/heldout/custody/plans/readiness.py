"""No arm sees a population until every stage has passed, on exactly the planned files."""

from typing import Literal, NamedTuple

from msgspec.structs import replace

from heldout.custody.base_events import DirectEvent
from heldout.custody.plans.arms import ArmFile, Fraction
from heldout.custody.plans.gates import passes
from heldout.custody.plans.metrics import Metric
from heldout.custody.plans.terms import Confidence, Terms
from heldout.custody.populations.census import Scope, Unit
from heldout.errors import Refused, format_list
from heldout.ledger.encoding import Count, Digest, Name, Record, digest, encode
from heldout.ledger.events import Step
from heldout.ledger.state import State, Table
from heldout.statistics.clusters import Sample, independent_sample


class Basis(Record, frozen=True):
    """All that a stage's result holds for. Each prerequisite is in it, so staleness spreads."""

    files: tuple[ArmFile, ...]
    after: dict[Name, Digest]
    scopes: tuple[Scope, ...]
    gates: dict[Metric, Fraction]
    confidence: Confidence
    settings: Digest
    """Of the arm's version, command and declarations, and the plan's matching rule."""
    units: dict[Metric, Unit | Literal["default"]] | None = None
    """Of each gate. Under scoring version 1, every case counts as independent."""

    def digest(self) -> str:
        return digest(encode(self))


class Reached(Record, frozen=True):
    scope: Scope
    metric: Metric
    hits: Count
    of: Count
    unit: Unit | None = None
    units: tuple[tuple[Count, Count, Count], ...] = ()
    """Each size of unit and number of hits, with how many units have them."""
    alike: Count | None = None
    frame: tuple[Count, Count] | None = None
    """These two are as in `Sample`."""

    def passes(self, confidence: str, bound: str) -> bool:
        sample = independent_sample(self.hits, self.of)
        if self.unit:
            units = {(size, hits): count for size, hits, count in self.units if 0 <= hits <= size}
            units = {key: count for key, count in units.items() if key[0] and count}
            frame = self.frame if self.frame and 0 < self.frame[0] <= self.frame[1] else None
            sample = Sample(units, self.alike or 0, frame)
        is_sound = (sample.hits, sample.cases) == (self.hits, self.of) and sample.alike >= self.of
        return is_sound and passes(confidence, self.metric, bound, sample, self.unit or "case")


class Rehearsed(Record, frozen=True):
    position: int
    passed: bool


class Readiness(Record, frozen=True):
    arm: str
    stage: str
    state: Literal["passed", "failed", "stale", "missing"]
    position: int | None
    """Of the rehearsal that this goes by."""
    failures: int
    """How often it has failed on these very files, under any gates."""
    changed: tuple[str, ...]

    def describe(self) -> str:
        since = f" (changed: {format_list(self.changed)})" if self.changed else ""
        return f"the stage {self.stage} of {self.arm} is {self.state}{since}"


class _Latest(NamedTuple):
    position: int
    basis: Basis


_REHEARSED = Table("rehearsed", Rehearsed)
_FAILURES = Table("failures", int)
REHEARSED_CASES = Table("rehearsed cases", bool)
_LATEST = Table("stage", _Latest)


class StageRehearsed(DirectEvent, frozen=True, tag="stage.rehearsed/1"):
    recorded_by = ("custodian",)

    arm: Name
    stage: Name
    basis: Basis
    cases: Digest
    """Of the development cases."""
    reached: tuple[Reached, ...]

    @property
    def stream(self) -> str:
        return f"stage/{self.arm}/{self.stage}"

    def passed(self) -> bool:
        basis, rows = self.basis, {(r.scope, r.metric): r for r in self.reached if r.hits <= r.of}
        return bool(basis.scopes and basis.gates) and all(
            (row := rows.get((scope, metric))) and row.passes(basis.confidence, bound)
            for scope in basis.scopes
            for metric, bound in basis.gates.items()
        )

    def apply(self, step: Step) -> str:
        step.relies_on = require_prerequisites(step.state, self.arm, self.basis)
        of, passed = f"{self.arm}/{self.stage}", self.passed()
        step.state.put(_REHEARSED, f"{of}/{self.basis.digest()}", Rehearsed(step.position, passed))
        on_files = _on_files(self.arm, self.stage, self.basis)
        step.state.put(
            _FAILURES, on_files, (step.state.get(_FAILURES, on_files) or 0) + (not passed)
        )
        step.state.put(REHEARSED_CASES, self.cases, True)
        step.state.put(_LATEST, of, _Latest(step.position, self.basis))
        return "passed" if passed else "failed"

    def describe(self) -> str:
        ending = "passed" if self.passed() else "failed"
        return f"record that {self.arm} {ending} the stage {self.stage}"


def require_prerequisites(state: State, arm: str, basis: Basis) -> tuple[int, ...]:
    """The positions at which they passed."""
    rows = {name: state.get(_REHEARSED, f"{arm}/{name}/{at}") for name, at in basis.after.items()}
    if unmet := sorted(name for name, row in rows.items() if not (row and row.passed)):
        raise Refused(
            "prerequisite_unmet",
            f"{arm} must first pass {format_list(unmet)}, on its present files.",
            f"Rehearse with --stage {arm}/{unmet[0]}.",
        )
    return tuple(sorted(row.position for row in rows.values() if row))


def bases_of(terms: Terms, name: str) -> dict[str, Basis]:
    """By stage, each after its prerequisites."""
    arm, bases = terms.arms[name], dict[str, Basis]()
    # A version is the only pin on an installed tool.
    tool = arm.reported_version()
    declared = tool, arm.command, arm.rules, arm.contracts, arm.engine, arm.proofs, terms.match
    reading = arm.locations, arm.accepted_notifications
    for own in arm.stages_in_order():
        stage = (arm.stages or {})[own]
        stated = stage.gate_units or {}
        units: dict[Metric, Unit | Literal["default"]] = {
            metric: stated.get(metric) or terms.unit or "default" for metric in stage.gates
        }
        bases[own] = Basis(
            tuple(file for file in arm.identity() if file.path in stage.files),
            {earlier: bases[earlier].digest() for earlier in stage.after},
            terms.scopes,
            stage.gates,
            terms.confidence,
            digest(encode((declared, stage.reversal, *(reading if any(reading) else ())))),
            units if terms.scoring > 1 else None,
        )
    return bases


def readiness_of(state: State, terms: Terms) -> list[Readiness]:
    return [
        _readiness(state, arm, stage, basis)
        for arm in sorted(terms.arms)
        for stage, basis in bases_of(terms, arm).items()
    ]


def require_ready(state: State, terms: Terms) -> tuple[int, ...]:
    """The positions of the rehearsals that it rests on."""
    stages = readiness_of(state, terms)
    if unready := [stage for stage in stages if stage.state != "passed"]:
        raise Refused(
            "not_ready",
            f"{terms.name} is not ready: {format_list((s.describe() for s in unready), 4)}.",
            f"Run `heldout {rehearsal_for(unready[0])}`.",
        )
    return tuple(stage.position for stage in stages if stage.position)


def rehearsal_for(stage: Readiness) -> str:
    return f"rehearse PLAN.toml CASES --stage {stage.arm}/{stage.stage}"


def _readiness(state: State, arm: str, stage: str, basis: Basis) -> Readiness:
    failures = state.get(_FAILURES, _on_files(arm, stage, basis)) or 0
    if row := state.get(_REHEARSED, f"{arm}/{stage}/{basis.digest()}"):
        ending: Literal["passed", "failed"] = "passed" if row.passed else "failed"
        return Readiness(arm, stage, ending, row.position, failures, ())
    if not (latest := state.get(_LATEST, f"{arm}/{stage}")):
        return Readiness(arm, stage, "missing", None, 0, ())
    then = latest.basis
    changed = sorted({file.path for file in {*basis.files} ^ {*then.files}})
    stages = {name for name, _ in basis.after.items() ^ then.after.items()}
    changed += [f"the stage {name}" for name in sorted(stages)]
    changed += ["the plan's terms"] * (replace(then, files=basis.files, after=basis.after) != basis)
    return Readiness(arm, stage, "stale", latest.position, failures, tuple(changed))


def _on_files(arm: str, stage: str, basis: Basis) -> str:
    return f"{arm}/{stage}/{digest(encode(basis.files))}"
