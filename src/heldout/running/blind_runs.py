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
from heldout.client.manifest import Manifest, opaque_id, path_key
from heldout.client.transaction import Transaction
from heldout.client.unsealing import manifest_of
from heldout.custody.authority.part_readers import SealedPart
from heldout.custody.model import (
    FILE_LISTS,
    POPULATIONS,
    Plan,
    Population,
    available_population,
    get_or_refuse,
    live_plan,
    observation_of,
    require_arm,
    unadmitted_plan,
)
from heldout.custody.plans.readiness import require_ready
from heldout.custody.plans.terms import Terms
from heldout.custody.populations.kinds import Detection, Kind
from heldout.custody.runs.discards import steps_to_redo, why_unusable
from heldout.custody.runs.leases import (
    RUNS,
    InputsHandedOut,
    RunLeased,
    has_work_left,
    result_for,
    standing_of,
)
from heldout.custody.runs.outcomes import Outcome, Reason, is_final, outcome_of
from heldout.errors import BadInput, HeldoutError, Insufficient, Refused
from heldout.kinds.detection.cases.file_lists import (
    FileList,
    check_inputs,
    list_files_in,
    seal_file_list,
)
from heldout.kinds.detection.families import Families
from heldout.kinds.detection.findings import Findings
from heldout.kinds.detection.output.detector_output import require_answerable
from heldout.kinds.detection.output.evidence_intake import bases_in
from heldout.kinds.detection.output.input_reports import conventions_of
from heldout.kinds.kind_intake import Reading, load_intake
from heldout.ledger.client_state import default_folder, missing_folder
from heldout.ledger.events import Event
from heldout.ledger.state import State
from heldout.paths import PathName, home_folder
from heldout.projections.next_steps import NextStep, next_steps
from heldout.projections.results import Result
from heldout.running.attempts import Setting
from heldout.running.input_folders import require_new, write_files, write_inputs
from heldout.running.jobs import Finished, Job, work
from heldout.running.lease_holder import RENEW_SECONDS, Leaseholder, leased
from heldout.running.samples import (
    require_right_families,
    require_working,
    run_on_samples,
    samples_for,
)
from heldout.running.workers import Workers, cluster, local

_MOST_FAULTS_IN_A_ROW = 10
_Pending = Future[Finished | None]


class ArmRun(Result, frozen=True):
    outcome: Outcome
    reason: Reason
    attempts: int
    inputs: int
    ran: int
    """The number of inputs that this call ran."""
    outcomes: dict[Outcome, int]
    reasons: dict[Reason, int]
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
    reader = ledger.begin(ledger.view())
    ledger.log.require_home(reader.state)
    live = live_plan(reader.state, plan)
    terms, population = live.terms, reader.state.existing(POPULATIONS, live.terms.population)
    reader.require(RunLeased.recorded_by, terms.population, "run arms")
    chosen, manifest = commanded(terms, arms), manifest_of(reader, population)
    chosen = [arm for arm in chosen if arms or not _is_sealed_by_hand(reader.state, terms, arm)]
    if not any(why_unusable(reader.state, live, arm) for arm in chosen):
        unadmitted_plan(reader.state, plan)
    due = [arm for arm in chosen if _is_due(reader.state, live, arm)]
    settings = {
        arm: setting_of(ledger, terms, arm, files, clones, population.kind)
        for arm in commanded(terms, ())
    }
    ran: dict[str, list[bool]] = {arm: [] for arm in chosen}
    with cluster(scheduler, jobs) if scheduler else local(jobs) as workers:
        # The first lease fixes the plan for good, so every check comes before it.
        if due:
            require_ready(reader.state, terms)
        for arm in due:
            reading = Reading(manifest, population.kind, population.census, terms, arm)
            require_answerable(Findings({}), reading)
            workers.prepare(settings[arm])
            _require_provable(terms, arm, manifest)
        check_inputs(manifest.inputs if due else (), Path(clones))
        for arm in settings if due and not population.seen else due:
            if arm in due or _can_start(workers, settings[arm]):
                _try_on_samples(workers, settings[arm], terms, arm, population, despite_samples)
        for arm in due:
            ledger.commit(partial(_redoing, plan, arm))
            with leased(ledger, terms, arm, take_over=take_over) as holder:
                left = _jobs(ledger.begin(ledger.view()), terms, arm, manifest, settings[arm])
                ran[arm] = _work_through(left, workers, holder, f"Running {arm}")
    view = ledger.view()
    runs = {arm: _shown(view.state, terms, arm, len(manifest.inputs), ran[arm]) for arm in chosen}
    completed = all(result.outcome == "completed" for result in runs.values())
    return RunResult(plan, completed, runs, next_steps(view, terms.population))


def hand_out(
    ledger: Connection, population: str, folder: PathName, *, clones: PathName | None = None
) -> HandedOut:
    """Write every input to a new folder, for detectors that run elsewhere. This locks the plan."""
    reader, target = ledger.begin(ledger.view()), Path(folder).absolute()
    row = get_or_refuse(reader.state, POPULATIONS, population)
    reader.require(InputsHandedOut.recorded_by, population, "hand out inputs")

    def decide(transaction: Transaction) -> list[Event]:
        if not (plan := available_population(transaction.state, population).plan):
            raise Refused(
                "no_plan",
                f"{population} has no approved plan, and no arm may see it before it has.",
                "Run `heldout plan PLAN.toml`, and have it approved.",
            )
        is_needed = not transaction.state.get(FILE_LISTS, population)
        sealed = seal_file_list(transaction, population, listed) if listed and is_needed else None
        return [InputsHandedOut(plan, unadmitted_plan(transaction.state, plan).digest, sealed)]

    listed: FileList | None = None
    if not row.opened:
        reader.check(*decide(reader))
    manifest = manifest_of(reader, row)
    require_new(target)
    if files := load_intake(row.kind).pack_inputs(reader.ledger, row, manifest):
        write = partial(write_files, files)
    elif clones is None:
        raise BadInput("usage", "This needs --clones DIR.", "Have each at DIR/owner/name.")
    else:
        listed = list_files_in(clones, manifest.inputs)
        write = partial(write_inputs, manifest.inputs, Path(clones))
    if not row.opened:
        ledger.commit(decide, read_back=True)
    written = write(target)
    steps = next_steps(ledger.view(), population)
    return HandedOut(population, str(folder), bool(files), row.census.inputs, written, steps)


def commanded(terms: Terms, arms: Sequence[str]) -> list[str]:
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


def setting_of(
    ledger: Connection,
    terms: Terms,
    arm: str,
    files: PathName,
    clones: PathName | None,
    kind: Kind | None,
) -> Setting:
    private = ledger.local_paths()
    if not missing_folder():
        private.append(default_folder())
    if home := home_folder():
        private += home / ".ssh", home / ".aws"
    folders = Path(files).resolve(), Path(clones).resolve() if clones else None
    return Setting(terms.arms[arm], *folders, tuple(private), conventions_of(terms, arm, kind))


def _require_provable(terms: Terms, arm: str, manifest: Manifest) -> None:
    needs_bases = terms.arms[arm].proofs and "demonstrated_rate" in terms.gates
    if needs_bases and not any(bases_in(manifest).values()):
        raise Insufficient(
            "insufficient",
            f"No input of {terms.population} is the base of another, so {arm} could prove nothing.",
            "Freeze each fix and its reversal as changes, or leave out demonstrated_rate.",
        )


def _can_start(workers: Workers, setting: Setting) -> bool:
    # An arm that was not asked for may be meant for another machine.
    try:
        workers.prepare(setting)
    except HeldoutError:
        return False
    return True


def _try_on_samples(
    workers: Workers,
    setting: Setting,
    terms: Terms,
    arm: str,
    population: Population,
    lenient: bool,
) -> None:
    """Run an arm on sample code, and refuse a faulty plan while the plan can still change."""
    if population.seen and not setting.arm.contracts:
        return
    assert isinstance(population.kind, Detection)
    progress.report(f"Trying {arm} on samples")
    families = Families(population.kind)
    samples = list(samples_for(terms, families))
    done = workers.executor.submit(run_on_samples, setting, samples, workers.stop).result()
    require_working(done, arm, lenient=lenient or bool(population.seen))
    if not population.seen:
        require_right_families(done.findings, terms, arm, families)


def _redoing(plan: str, arm: str, transaction: Transaction) -> list[Event]:
    return steps_to_redo(transaction.state, live_plan(transaction.state, plan), arm)


def _is_sealed_by_hand(state: State, terms: Terms, arm: str) -> bool:
    observation = observation_of(state, f"{terms.name}/{arm}")
    return bool(observation and not observation.results)


def _is_due(state: State, plan: Plan, arm: str) -> bool:
    run_id = f"{plan.terms.name}/{arm}"
    run = state.get(RUNS, run_id)
    if not run or run.until or why_unusable(state, plan, arm):
        return True
    return has_work_left(state, plan.terms, run) and not observation_of(state, run_id)


def _jobs(
    reader: Transaction, terms: Terms, arm: str, manifest: Manifest, setting: Setting
) -> list[Job]:
    """List the inputs left to run: those that failed once, then new ones, then repeat failures."""
    run_id, key, jobs = f"{terms.name}/{arm}", bytes.fromhex(manifest.id_key), []
    readers = SealedPart("result", run_id, terms.population).readers(reader.state, reader.time)
    bases = bases_in(manifest) if setting.arm.proofs else {}
    for source in manifest.inputs:
        token = opaque_id(key, "token", run_id, source.id).removeprefix("token-")
        earlier = result_for(reader.state, run_id, token)
        if not (earlier and is_final(earlier.reason)):
            # A worker is told nothing that it does not need, such as the user's names.
            unnamed = replace(source, names=(), licence=None)
            hiding_key = path_key(key) if source.opaque else None
            base_ids = bases.get(source.id, ())
            job = Job(setting, run_id, unnamed, token, hiding_key, readers, base_ids, bool(earlier))
            priority = 1 if not earlier else 2 if earlier.repeated else 0
            jobs.append((priority, token, job))
    return [job for *_, job in sorted(jobs, key=lambda row: row[:2])]


def _work_through(jobs: list[Job], workers: Workers, holder: Leaseholder, title: str) -> list[bool]:
    """Run the jobs, committing each result. Return whether each finished job had unread files."""
    waiting, running, has_unread, faults = deque(jobs), set[_Pending](), list[bool](), 0
    ready: set[_Pending] = set()
    # A second failure shows that the input is at fault, so it never stops the run.
    retried = {job.token for job in jobs if job.has_failed}
    try:
        while running or (waiting and faults < _MOST_FAULTS_IN_A_ROW):
            progress.report(title, len(has_unread), len(jobs))
            # One more than can run, so that no worker waits for a commit.
            room = workers.width() + 1 - len(running) if faults < _MOST_FAULTS_IN_A_ROW else 0
            for _ in range(min(room, len(waiting))):
                running.add(workers.executor.submit(work, waiting.popleft(), workers.stop))
            timeout = holder.renewed + RENEW_SECONDS - time.monotonic()
            ready, running = wait(running, max(timeout, 0), FIRST_COMPLETED)
            results = [_result(future) for future in ready]
            # Dask runs a finished job again if its worker dies while its future is still held.
            ready.clear()
            for ended in results:
                if ended and is_final(ended.result.reason):
                    faults = 0
                elif not (ended and ended.result.token in retried):
                    faults += 1
            if (finished := [*filter(None, results)]) or not results:
                holder.renew(finished)
                has_unread += (ended.has_unread for ended in finished)
            if not results and not workers.width():
                break
    except KeyboardInterrupt:
        holder.renew([*filter(None, (_result(f) for f in ready | running if f.done()))])
        raise
    finally:
        for future in running:
            future.cancel()
    return has_unread


def _result(future: _Pending) -> Finished | None:
    """Return a job's result, or None if its worker was lost and the input must be run again."""
    return None if future.cancelled() or future.exception() else future.result()


def _shown(state: State, terms: Terms, arm: str, inputs: int, has_unread: list[bool]) -> ArmRun:
    run = state.existing(RUNS, f"{terms.name}/{arm}")
    reasons = +Counter[Reason](run.counts | {"inputs_left": inputs - sum(run.counts.values())})
    outcomes = Counter(map(outcome_of, reasons.elements()))
    reason = standing_of(state, terms, run)
    return ArmRun(
        outcome=outcome_of(reason),
        reason=reason,
        attempts=run.lease.attempt,
        inputs=inputs,
        ran=len(has_unread),
        outcomes=dict(outcomes),
        reasons=dict(reasons),
        unread_inputs=sum(has_unread),
    )
