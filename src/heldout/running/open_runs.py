"""Run arms with their output visible, on made-up samples or on development data."""

import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from threading import Event
from typing import get_args

from heldout import progress
from heldout.analysis.ladder import rank_findings
from heldout.client.connection import Connection
from heldout.client.manifest import Input, Manifest
from heldout.config.readers import PlanSource, find_base_folder, is_path, read_plan
from heldout.custody.model import PLANS, POPULATIONS, get_or_refuse
from heldout.custody.plans.arms import Arm, SizeClass, classify_input_size
from heldout.custody.plans.terms import Terms
from heldout.custody.populations.kinds import DetectionKind, Kind
from heldout.custody.runs.outcomes import TOLERABLE_OUTCOMES, RunOutcome, RunReason, classify_reason
from heldout.errors import Invalid
from heldout.kinds.detection.cases.family_table import DEFAULT_FAMILIES_PATH, read_families
from heldout.kinds.detection.cases.file_lists import check_input_commits
from heldout.kinds.detection.families import FamilyTable
from heldout.kinds.detection.findings import Findings, merge_input_results
from heldout.kinds.detection.output.evidence_intake import find_base_inputs
from heldout.paths import PathName
from heldout.projections.results import Result
from heldout.running.attempts import (
    ArmRunConfig,
    Attempt,
    make_input_writer,
    require_arm_can_start,
    run_arm_on_input,
)
from heldout.running.blind_runs import make_run_config, select_runnable_arms
from heldout.running.samples import (
    SAMPLE_ECOSYSTEMS,
    require_right_families,
    require_samples_ran,
    run_on_samples,
    select_flaw_samples,
)
from heldout.running.workers import start_thread_pool
from heldout.scoring.finding_details import RankedFinding

_MAX_LOG_CHARS = 2000


class ArmTrial(Result, frozen=True):
    outcome: RunOutcome
    reason: RunReason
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
    families = FamilyTable(kind := _load_family_table(ledger, terms))
    for arm in select_runnable_arms(terms, arms):
        progress.report(f"Trying {arm}")
        require_arm_can_start(setting := make_run_config(ledger, terms, arm, home, None, kind))
        done = run_on_samples(setting, select_flaw_samples(terms, families))
        read = done.evidence.end.bytes if done.evidence else dict.fromkeys(SAMPLE_ECOSYSTEMS, 1)
        if unread := [
            e
            for e in terms.list_contract_ecosystems(arm)
            if e in SAMPLE_ECOSYSTEMS and not read.get(e)
        ]:
            done = done._replace(reason="bad_evidence", fault=f"It read no bytes of {unread[-1]}.")
        require_right_families(done.findings, terms, arm, families)
        found = [
            *map(
                RankedFinding.from_ranked,
                rank_findings(terms.arms[arm], done.findings, done.evidence),
            )
        ]
        tried[arm] = ArmTrial(
            outcome=classify_reason(done.reason),
            reason=done.reason,
            exit_code=done.exit_code,
            seconds=round(done.seconds, 3),
            findings=found,
            fault=done.fault,
            stdout=done.read_log("stdout")[-_MAX_LOG_CHARS:],
            stderr=done.read_log("stderr")[-_MAX_LOG_CHARS:],
        )
    return Trial(all(each.outcome == "completed" for each in tried.values()), tried)


def check_amended_command(ledger: Connection, terms: Terms, arm: str, files: Path) -> None:
    """Refuse an arm's amended command if it fails on the samples. A plan gets one amendment."""
    kind = _load_family_table(ledger, terms)
    require_arm_can_start(setting := make_run_config(ledger, terms, arm, files, None, kind))
    require_samples_ran(
        run_on_samples(setting, select_flaw_samples(terms, FamilyTable(kind))), arm, lenient=False
    )


def _load_family_table(ledger: Connection, terms: Terms) -> DetectionKind:
    """Return the family table of the plan's population, or the default if it is not frozen yet."""
    view = ledger.view_if_ledger_exists()
    population = view and view.state.get(POPULATIONS, terms.population)
    if population and isinstance(population.kind, DetectionKind):
        return population.kind
    return read_families(DEFAULT_FAMILIES_PATH)


def run_on_development_set(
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
    home, names = find_base_folder(plan), manifest.make_input_display_names()
    settings = {
        arm: make_run_config(ledger, terms, arm, home, clones, kind)
        for arm in select_runnable_arms(terms, arms)
    }
    check_input_commits(manifest.inputs, Path(clones))
    done: dict[str, dict[str, Attempt]] = {arm: {} for arm in settings}
    with start_thread_pool(jobs) as workers:
        for arm, setting in settings.items():
            require_arm_can_start(setting)
            run_one = partial(_run_with_short_log, setting, Path(clones), workers.stop or Event())
            attempts = workers.executor.map(run_one, manifest.inputs)
            for source, finished in zip(manifest.inputs, attempts, strict=True):
                if classify_reason(finished.reason) not in ("completed", *TOLERABLE_OUTCOMES):
                    raise Invalid(
                        "run_not_completed",
                        f"{arm} failed on {names[source.id]}, as {finished.reason}.",
                        finished.fault or f"Its last words: {finished.read_log('stderr')!r}",
                    )
                done[arm][source.id] = finished
                progress.report(f"Running {arm}", len(done[arm]), len(manifest.inputs))
    return done


def combine_attempts(done: dict[str, Attempt], arm: Arm, manifest: Manifest) -> Findings:
    """Combine an arm's attempts into findings as a blind run does, but allow any overruns."""
    bases = find_base_inputs(manifest)
    return merge_input_results(
        [run.to_input_result(arm, key, bases[key]) for key, run in done.items()]
    )


def compute_time_budget(done: Sequence[Attempt], percentile: float) -> ArmBudget:
    """Compute the nearest-rank percentile of run time for each input size. Failures are slowest."""
    on_time = {}
    for name in get_args(SizeClass):
        in_class = [run for run in done if classify_input_size(run.size) == name]
        times = sorted(run.seconds if run.reason == "reported" else math.inf for run in in_class)
        if times:
            seconds = times[math.ceil(percentile * len(times) / 100) - 1]
            known = math.ceil(seconds * 1000) / 1000 if seconds < math.inf else None
            on_time[name] = ClassBudget(len(times), known)
    longest, memory = max(run.seconds for run in done), max(run.memory for run in done)
    failed = sum(run.reason != "reported" for run in done)
    return ArmBudget(on_time, round(longest, 3), math.ceil(memory / 2**20), failed)


def _run_with_short_log(setting: ArmRunConfig, clones: Path, stop: Event, source: Input) -> Attempt:
    done = run_arm_on_input(setting, make_input_writer(clones, source), stop)
    return done._replace(written={"stderr": done.written.get("stderr", b"")[-500:]})
