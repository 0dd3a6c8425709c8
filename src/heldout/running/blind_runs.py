"""Run a plan's arms with nobody seeing their output, or export the inputs to run elsewhere."""

import time
from collections import Counter, deque
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from heldout import progress
from heldout.client.connection import Connection
from heldout.client.manifest import Manifest, derive_path_key, make_opaque_id
from heldout.client.transaction import Transaction
from heldout.client.unsealing import unseal_manifest
from heldout.custody.authority.part_readers import SealedPart
from heldout.custody.model import (
    FILE_LISTS,
    POPULATIONS,
    Plan,
    Population,
    find_observation,
    get_or_refuse,
    require_arm,
    require_available,
    require_live_plan,
    require_unadmitted_plan,
)
from heldout.custody.plans.readiness import require_stages_passed
from heldout.custody.plans.terms import Terms
from heldout.custody.populations.kinds import DetectionKind, Kind
from heldout.custody.runs.discards import explain_unusable_output, list_discard_events
from heldout.custody.runs.leases import (
    RUNS,
    InputsHandedOut,
    RunLeased,
    find_input_result,
    has_work_left,
    summarize_run,
)
from heldout.custody.runs.outcomes import RunOutcome, RunReason, classify_reason, is_final_reason
from heldout.errors import BadInput, HeldoutError, Insufficient, Refused
from heldout.kinds.detection.cases.file_lists import (
    FileList,
    check_input_commits,
    list_input_files,
    seal_file_list,
)
from heldout.kinds.detection.families import FamilyTable
from heldout.kinds.detection.findings import Findings
from heldout.kinds.detection.output.detector_output import require_matchable_cases
from heldout.kinds.detection.output.evidence_intake import find_base_inputs
from heldout.kinds.detection.output.input_reports import get_sarif_settings
from heldout.kinds.kind_intake import ArmOutputContext, load_intake
from heldout.ledger.client_state import default_state_folder, find_state_folder_error
from heldout.ledger.events import Event
from heldout.ledger.state import State
from heldout.paths import PathName, find_home_folder
from heldout.projections.next_steps import NextStep, list_next_steps
from heldout.projections.results import Result
from heldout.running.attempts import ArmRunConfig
from heldout.running.input_folders import require_new_folder, write_input_files, write_input_trees
from heldout.running.jobs import InputJob, JobResult, run_and_seal_job
from heldout.running.lease_holder import LEASE_RENEW_SECONDS, Leaseholder, hold_run_lease
from heldout.running.samples import (
    require_right_families,
    require_samples_ran,
    run_on_samples,
    select_flaw_samples,
)
from heldout.running.workers import WorkerPool, connect_dask_cluster, start_thread_pool

_MAX_FAULTS_IN_A_ROW = 10
_JobFuture = Future[JobResult | None]


class ArmRun(Result, frozen=True):
    outcome: RunOutcome
    reason: RunReason
    attempts: int
    inputs: int
    ran: int
    """The number of inputs that this call ran."""
    outcomes: dict[RunOutcome, int]
    reasons: dict[RunReason, int]
    unread_inputs: int
    """The number of inputs run by this call in which the arm could not read some file."""


class RunResult(Result, frozen=True):
    plan: str
    completed: bool
    arms: dict[str, ArmRun]
    next: list[NextStep]


class HandedOut(Result, frozen=True):
    population: str
    folder: str
    records: bool
    inputs: int
    files: int
    next: list[NextStep]


def run(
    ledger: Connection,
    plan: str,
    *,
    clones: PathName,
    arms: Sequence[str] = (),
    files: PathName = ".",
    jobs: int | None = None,
    scheduler: str | None = None,
    take_over: bool = False,
    despite_samples: bool = False,
) -> RunResult:
    """Run the plan's arms on the held-out inputs, and seal each result unseen. Repeat to resume.

    Check `completed`. `arms` defaults to every arm with a command. `files` is the folder that the
    plan's paths are relative to. `scheduler` is a Dask cluster's address. `take_over` takes the
    lease of a runner that died on another machine. `despite_samples` runs an arm that fails on the
    samples, such as one that must build a project.
    """
    reader = ledger.begin_transaction(ledger.view())
    ledger.log.require_home(reader.state)
    live = require_live_plan(reader.state, plan)
    terms, population = live.terms, reader.state.get_existing(POPULATIONS, live.terms.population)
    reader.require_role(RunLeased.recorded_by, terms.population, "run arms")
    chosen, manifest = select_runnable_arms(terms, arms), unseal_manifest(reader, population)
    chosen = [arm for arm in chosen if arms or not _is_sealed_by_hand(reader.state, terms, arm)]
    if not any(explain_unusable_output(reader.state, live, arm) for arm in chosen):
        require_unadmitted_plan(reader.state, plan)
    due = [arm for arm in chosen if _needs_running(reader.state, live, arm)]
    settings = {
        arm: make_run_config(ledger, terms, arm, files, clones, population.kind)
        for arm in select_runnable_arms(terms, ())
    }
    ran: dict[str, list[bool]] = {arm: [] for arm in chosen}
    with connect_dask_cluster(scheduler, jobs) if scheduler else start_thread_pool(jobs) as workers:
        # The first lease fixes the plan for good, so every check comes before it.
        if due:
            require_stages_passed(reader.state, terms)
        for arm in due:
            reading = ArmOutputContext(manifest, population.kind, population.census, terms, arm)
            require_matchable_cases(Findings({}), reading)
            workers.prepare(settings[arm])
            _require_inputs_for_proofs(terms, arm, manifest)
        check_input_commits(manifest.inputs if due else (), Path(clones))
        for arm in settings if due and not population.seen else due:
            if arm in due or _can_arm_start(workers, settings[arm]):
                _try_on_samples(workers, settings[arm], terms, arm, population, despite_samples)
        for arm in due:
            ledger.commit(partial(_plan_rerun_events, plan, arm))
            with hold_run_lease(ledger, terms, arm, take_over=take_over) as holder:
                left = _list_pending_jobs(
                    ledger.begin_transaction(ledger.view()), terms, arm, manifest, settings[arm]
                )
                ran[arm] = _run_jobs(left, workers, holder, f"Running {arm}")
    view = ledger.view()
    runs = {
        arm: _summarize_run(view.state, terms, arm, len(manifest.inputs), ran[arm])
        for arm in chosen
    }
    completed = all(result.outcome == "completed" for result in runs.values())
    return RunResult(plan, completed, runs, list_next_steps(view, terms.population))


def hand_out(
    ledger: Connection, population: str, folder: PathName, *, clones: PathName | None = None
) -> HandedOut:
    """Write every input to a new folder, for detectors that run elsewhere. This locks the plan."""
    reader, target = ledger.begin_transaction(ledger.view()), Path(folder).absolute()
    row = get_or_refuse(reader.state, POPULATIONS, population)
    reader.require_role(InputsHandedOut.recorded_by, population, "hand out inputs")

    def decide(transaction: Transaction) -> list[Event]:
        if not (plan := require_available(transaction.state, population).plan):
            raise Refused(
                "no_plan",
                f"{population} has no approved plan, and no arm may see it before it has.",
                "Run `heldout plan PLAN.toml`, and have it approved.",
            )
        is_needed = not transaction.state.get(FILE_LISTS, population)
        sealed = seal_file_list(transaction, population, listed) if listed and is_needed else None
        return [
            InputsHandedOut(plan, require_unadmitted_plan(transaction.state, plan).digest, sealed)
        ]

    listed: FileList | None = None
    if not row.opened:
        reader.check_event(*decide(reader))
    manifest = unseal_manifest(reader, row)
    require_new_folder(target)
    if files := load_intake(row.kind).pack_inputs(reader.ledger, row, manifest):
        write = partial(write_input_files, files)
    elif clones is None:
        raise BadInput("usage", "This needs --clones DIR.", "Have each at DIR/owner/name.")
    else:
        listed = list_input_files(clones, manifest.inputs)
        write = partial(write_input_trees, manifest.inputs, Path(clones))
    if not row.opened:
        ledger.commit(decide, read_back=True)
    written = write(target)
    steps = list_next_steps(ledger.view(), population)
    return HandedOut(population, str(folder), bool(files), row.census.inputs, written, steps)


def select_runnable_arms(terms: Terms, arms: Sequence[str]) -> list[str]:
    for arm in arms:
        require_arm(terms, arm)
    chosen = [arm for arm in dict.fromkeys(arms) or terms.arms if terms.arms[arm].command]
    if not chosen or len(chosen) < len(set(arms)):
        raise Refused(
            "not_to_be_run",
            f"{terms.name} gives no command for {'that arm' if arms else 'any arm'}.",
            "Run the detector yourself, and use `heldout seal`.",
        )
    return chosen


def make_run_config(
    ledger: Connection,
    terms: Terms,
    arm: str,
    files: PathName,
    clones: PathName | None,
    kind: Kind | None,
) -> ArmRunConfig:
    private = ledger.list_local_paths()
    if not find_state_folder_error():
        private.append(default_state_folder())
    if home := find_home_folder():
        private += home / ".ssh", home / ".aws"
    folders = Path(files).resolve(), Path(clones).resolve() if clones else None
    return ArmRunConfig(
        terms.arms[arm], *folders, tuple(private), get_sarif_settings(terms, arm, kind)
    )


def _require_inputs_for_proofs(terms: Terms, arm: str, manifest: Manifest) -> None:
    needs_bases = terms.arms[arm].proofs and "demonstrated_rate" in terms.gates
    if needs_bases and not any(find_base_inputs(manifest).values()):
        raise Insufficient(
            "insufficient",
            f"No input of {terms.population} is the base of another, so {arm} could prove nothing.",
            "Freeze each fix and its reversal as changes, or leave out demonstrated_rate.",
        )


def _can_arm_start(workers: WorkerPool, setting: ArmRunConfig) -> bool:
    # An arm that was not asked for may be meant for another machine.
    try:
        workers.prepare(setting)
    except HeldoutError:
        return False
    return True


def _try_on_samples(
    workers: WorkerPool,
    setting: ArmRunConfig,
    terms: Terms,
    arm: str,
    population: Population,
    lenient: bool,
) -> None:
    """Run an arm on sample code, and refuse a faulty plan while the plan can still change."""
    if population.seen and not setting.arm.contracts:
        return
    assert isinstance(population.kind, DetectionKind)
    progress.report(f"Trying {arm} on samples")
    families = FamilyTable(population.kind)
    samples = list(select_flaw_samples(terms, families))
    done = workers.executor.submit(run_on_samples, setting, samples, workers.stop).result()
    require_samples_ran(done, arm, lenient=lenient or bool(population.seen))
    if not population.seen:
        require_right_families(done.findings, terms, arm, families)


def _plan_rerun_events(plan: str, arm: str, transaction: Transaction) -> list[Event]:
    return list_discard_events(transaction.state, require_live_plan(transaction.state, plan), arm)


def _is_sealed_by_hand(state: State, terms: Terms, arm: str) -> bool:
    observation = find_observation(state, f"{terms.name}/{arm}")
    return bool(observation and not observation.results)


def _needs_running(state: State, plan: Plan, arm: str) -> bool:
    run_id = f"{plan.terms.name}/{arm}"
    run = state.get(RUNS, run_id)
    if not run or run.until or explain_unusable_output(state, plan, arm):
        return True
    return has_work_left(state, plan.terms, run) and not find_observation(state, run_id)


def _list_pending_jobs(
    reader: Transaction, terms: Terms, arm: str, manifest: Manifest, setting: ArmRunConfig
) -> list[InputJob]:
    """List the inputs left to run: those that failed once, then new ones, then repeat failures."""
    run_id, key, jobs = f"{terms.name}/{arm}", bytes.fromhex(manifest.id_key), []
    readers = SealedPart("result", run_id, terms.population).find_reader_keys(
        reader.state, reader.time
    )
    bases = find_base_inputs(manifest) if setting.arm.proofs else {}
    for source in manifest.inputs:
        token = make_opaque_id(key, "token", run_id, source.id).removeprefix("token-")
        earlier = find_input_result(reader.state, run_id, token)
        if not (earlier and is_final_reason(earlier.reason)):
            # A worker is told nothing that it does not need, such as the user's names.
            unnamed = replace(source, names=(), licence=None)
            hiding_key = derive_path_key(key) if source.opaque else None
            base_ids = bases.get(source.id, ())
            job = InputJob(
                setting, run_id, unnamed, token, hiding_key, readers, base_ids, bool(earlier)
            )
            priority = 1 if not earlier else 2 if earlier.repeated else 0
            jobs.append((priority, token, job))
    return [job for *_, job in sorted(jobs, key=lambda row: row[:2])]


def _run_jobs(
    jobs: list[InputJob], workers: WorkerPool, holder: Leaseholder, title: str
) -> list[bool]:
    """Run the jobs, committing each result. Return whether each finished job had unread files."""
    waiting, running, has_unread, faults = deque(jobs), set[_JobFuture](), list[bool](), 0
    ready: set[_JobFuture] = set()
    # A second failure shows that the input is at fault, so it never stops the run.
    retried = {job.token for job in jobs if job.has_failed}
    try:
        while running or (waiting and faults < _MAX_FAULTS_IN_A_ROW):
            progress.report(title, len(has_unread), len(jobs))
            # One more than can run, so that no worker waits for a commit.
            room = workers.width() + 1 - len(running) if faults < _MAX_FAULTS_IN_A_ROW else 0
            for _ in range(min(room, len(waiting))):
                running.add(
                    workers.executor.submit(run_and_seal_job, waiting.popleft(), workers.stop)
                )
            timeout = holder.renewed + LEASE_RENEW_SECONDS - time.monotonic()
            ready, running = wait(running, max(timeout, 0), FIRST_COMPLETED)
            results = [_get_job_result(future) for future in ready]
            # Dask runs a finished job again if its worker dies while its future is still held.
            ready.clear()
            for ended in results:
                if ended and is_final_reason(ended.result.reason):
                    faults = 0
                elif not (ended and ended.result.token in retried):
                    faults += 1
            if (finished := [*filter(None, results)]) or not results:
                holder.renew_lease(finished)
                has_unread += (ended.has_unread for ended in finished)
            if not results and not workers.width():
                break
    except KeyboardInterrupt:
        holder.renew_lease(
            [*filter(None, (_get_job_result(f) for f in ready | running if f.done()))]
        )
        raise
    finally:
        for future in running:
            future.cancel()
    return has_unread


def _get_job_result(future: _JobFuture) -> JobResult | None:
    """Return a job's result, or None if its worker was lost and the input must be run again."""
    return None if future.cancelled() or future.exception() else future.result()


def _summarize_run(
    state: State, terms: Terms, arm: str, inputs: int, has_unread: list[bool]
) -> ArmRun:
    run = state.get_existing(RUNS, f"{terms.name}/{arm}")
    reasons = +Counter[RunReason](run.counts | {"inputs_left": inputs - sum(run.counts.values())})
    outcomes = Counter(map(classify_reason, reasons.elements()))
    reason = summarize_run(state, terms, run)
    return ArmRun(
        outcome=classify_reason(reason),
        reason=reason,
        attempts=run.lease.attempt,
        inputs=inputs,
        ran=len(has_unread),
        outcomes=dict(outcomes),
        reasons=dict(reasons),
        unread_inputs=sum(has_unread),
    )
