"""Run arms with their output visible, on made-up samples or on development data."""

import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from threading import Event
from typing import get_args

from heldout import progress
from heldout.analysis.ladder import ranked
from heldout.client.connection import Connection
from heldout.client.manifest import Input, Manifest
from heldout.config.readers import PlanSource, find_base_folder, is_path, read_plan
from heldout.custody.model import PLANS, POPULATIONS, get_or_refuse
from heldout.custody.plans.arms import Arm, SizeClass, size_class
from heldout.custody.plans.terms import Terms
from heldout.custody.populations.kinds import Detection, Kind
from heldout.custody.runs.outcomes import TOLERABLE, Outcome, Reason, outcome_of
from heldout.errors import Invalid
from heldout.kinds.detection.cases.family_table import DEFAULT_TABLE, read_families
from heldout.kinds.detection.cases.file_lists import check_inputs
from heldout.kinds.detection.families import Families
from heldout.kinds.detection.findings import Findings, gathered
from heldout.kinds.detection.output.evidence_intake import bases_in
from heldout.paths import PathName
from heldout.projections.results import Result
from heldout.running.attempts import Attempt, Setting, attempt, from_clones, prepare
from heldout.running.blind_runs import commanded, setting_of
from heldout.running.samples import (
    ECOSYSTEMS,
    require_right_families,
    require_working,
    run_on_samples,
    samples_for,
)
from heldout.running.workers import local
from heldout.scoring.finding_details import RankedFinding

_SHOWN = 2000


class ArmTrial(Result, frozen=True):
    outcome: Outcome
    reason: Reason
    exit_code: int | None
    seconds: float
    findings: list[RankedFinding]
    fault: str | None
    """The error in the arm's report, if there was one."""
    stdout: str
    stderr: str
    """The last 2,000 characters of standard error. `stdout` is cut in the same way."""


class Trial(Result, frozen=True):
    passed: bool
    arms: dict[str, ArmTrial]


class ClassBudget(Result, frozen=True):
    runs: int
    seconds: float | None
    """The run time at the chosen percentile, or None if too many runs failed to know it."""


class ArmBudget(Result, frozen=True):
    on_time: dict[SizeClass, ClassBudget]
    longest: float
    memory_mb: int
    """The peak memory of any run, in megabytes."""
    not_completed: int


class Budgets(Result, frozen=True):
    percentile: float
    arms: dict[str, ArmBudget]


def check_run(
    ledger: Connection, plan: PlanSource, *, arms: Sequence[str] = (), files: PathName | None = None
) -> Trial:
    """Try each arm on made-up samples, and show what it says. Needs no key, and records nothing.

    `plan` is a plan's name, or a .toml file, dict or model that need not have been proposed.
    Check `passed`.
    """
    is_file = not is_path(plan) or Path(plan).suffix.lower() == ".toml"
    terms = (
        read_plan(plan) if is_file else get_or_refuse(ledger.view().state, PLANS, str(plan)).terms
    )
    home, tried = files or (find_base_folder(plan) if is_file else "."), {}
    families = Families(kind := _kind_of(ledger, terms))
    for arm in commanded(terms, arms):
        progress.report(f"Trying {arm}")
        prepare(setting := setting_of(ledger, terms, arm, home, None, kind))
        done = run_on_samples(setting, samples_for(terms, families))
        read = done.evidence.end.bytes if done.evidence else dict.fromkeys(ECOSYSTEMS, 1)
        if unread := [e for e in terms.ecosystems_of(arm) if e in ECOSYSTEMS and not read.get(e)]:
            done = done._replace(reason="bad_evidence", fault=f"It read no bytes of {unread[-1]}.")
        require_right_families(done.findings, terms, arm, families)
        found = [*map(RankedFinding.of, ranked(terms.arms[arm], done.findings, done.evidence))]
        tried[arm] = ArmTrial(
            outcome=outcome_of(done.reason),
            reason=done.reason,
            exit_code=done.exit_code,
            seconds=round(done.seconds, 3),
            findings=found,
            fault=done.fault,
            stdout=done.read_log("stdout")[-_SHOWN:],
            stderr=done.read_log("stderr")[-_SHOWN:],
        )
    return Trial(all(each.outcome == "completed" for each in tried.values()), tried)


def try_relaunch(ledger: Connection, terms: Terms, arm: str, files: Path) -> None:
    """Refuse an arm's amended command if it fails on the samples. A plan gets one amendment."""
    kind = _kind_of(ledger, terms)
    prepare(setting := setting_of(ledger, terms, arm, files, None, kind))
    require_working(run_on_samples(setting, samples_for(terms, Families(kind))), arm, lenient=False)


def _kind_of(ledger: Connection, terms: Terms) -> Detection:
    """Return the family table of the plan's population, or the default if it is not frozen yet."""
    view = ledger.view_if_any()
    population = view and view.state.get(POPULATIONS, terms.population)
    if population and isinstance(population.kind, Detection):
        return population.kind
    return read_families(DEFAULT_TABLE)


def in_the_open(
    ledger: Connection,
    plan: PlanSource,
    terms: Terms,
    kind: Kind,
    manifest: Manifest,
    clones: PathName,
    jobs: int | None,
    arms: Sequence[str],
) -> dict[str, dict[str, Attempt]]:
    """Run each arm on each development input, and return the attempts by arm and input id."""
    home, names = find_base_folder(plan), manifest.shown_inputs()
    settings = {
        arm: setting_of(ledger, terms, arm, home, clones, kind) for arm in commanded(terms, arms)
    }
    check_inputs(manifest.inputs, Path(clones))
    done: dict[str, dict[str, Attempt]] = {arm: {} for arm in settings}
    with local(jobs) as workers:
        for arm, setting in settings.items():
            prepare(setting)
            run_one = partial(_briefly, setting, Path(clones), workers.stop or Event())
            attempts = workers.executor.map(run_one, manifest.inputs)
            for source, finished in zip(manifest.inputs, attempts, strict=True):
                if outcome_of(finished.reason) not in ("completed", *TOLERABLE):
                    raise Invalid(
                        "run_not_completed",
                        f"{arm} failed on {names[source.id]}, as {finished.reason}.",
                        finished.fault or f"Its last words: {finished.read_log('stderr')!r}",
                    )
                done[arm][source.id] = finished
                progress.report(f"Running {arm}", len(done[arm]), len(manifest.inputs))
    return done


def observed_in(done: dict[str, Attempt], arm: Arm, manifest: Manifest) -> Findings:
    """Combine an arm's attempts into findings as a blind run does, but allow any overruns."""
    bases = bases_in(manifest)
    return gathered([run.said(arm, key, bases[key]) for key, run in done.items()])


def budget_of(done: Sequence[Attempt], percentile: float) -> ArmBudget:
    """Compute the nearest-rank percentile of run time for each input size. Failures are slowest."""
    on_time = {}
    for name in get_args(SizeClass):
        in_class = [run for run in done if size_class(run.size) == name]
        times = sorted(run.seconds if run.reason == "reported" else math.inf for run in in_class)
        if times:
            seconds = times[math.ceil(percentile * len(times) / 100) - 1]
            known = math.ceil(seconds * 1000) / 1000 if seconds < math.inf else None
            on_time[name] = ClassBudget(len(times), known)
    longest, memory = max(run.seconds for run in done), max(run.memory for run in done)
    failed = sum(run.reason != "reported" for run in done)
    return ArmBudget(on_time, round(longest, 3), math.ceil(memory / 2**20), failed)


def _briefly(setting: Setting, clones: Path, stop: Event, source: Input) -> Attempt:
    done = attempt(setting, from_clones(clones, source), stop)
    return done._replace(written={"stderr": done.written.get("stderr", b"")[-500:]})
