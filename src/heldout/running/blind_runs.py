"""Running a plan's arms with nobody seeing their output, and handing inputs to those who would."""

import time
from collections import Counter, deque
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import partial
from pathlib import Path
from typing import NamedTuple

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


class _Done(NamedTuple):
    """How many inputs one call ran, and how many of them had a file that the arm could not read."""

    inputs: int = 0
    with_unread: int = 0


class ArmRun(Result, frozen=True):
    outcome: Outcome
    reason: Reason
    attempts: int
    inputs: int
    ran: int
    """By this call."""
    outcomes: dict[Outcome, int]
    reasons: dict[Reason, int]
    unread_inputs: int
    """Of those that this call ran, the inputs in which the arm could not read some file."""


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
    """Run each arm that has a command, or those named, and seal every result. Safe to repeat.

    Check `completed`. `files` is the folder that the plan's paths are relative to. `scheduler` is a
    Dask cluster's address. `take_over` takes a lease whose owner is dead on another machine.
    `despite_samples` runs an arm that fails on the samples, such as one that must build a project.
    """
    reader = ledger.begin(ledger.view())
    ledger.log.require_home(reader.state)
    row = live_plan(reader.state, plan)
    terms, population = row.terms, reader.state.existing(POPULATIONS, row.terms.population)
    reader.require(RunLeased.recorded_by, terms.population, "run arms")
    chosen, manifest = commanded(terms, arms), manifest_of(reader, population)
    chosen = [arm for arm in chosen if arms or not _is_sealed_by_hand(reader.state, terms, arm)]
    if not any(why_unusable(reader.state, row, arm) for arm in chosen):
        unadmitted_plan(reader.state, plan)
    due = [arm for arm in chosen if _is_due(reader.state, row, arm)]
    settings = {
        arm: setting_of(ledger, terms, arm, files, clones, population.kind)
        for arm in commanded(terms, ())
    }
    ran = {arm: _Done() for arm in chosen}
    with cluster(scheduler, jobs) if scheduler else local(jobs) as workers:
        # The first lease fixes the plan for good, so all that can be found out beforehand is.
        if due:
            require_ready(reader.state, terms)
        for arm in due:
            require_answerable(
                Findings({}), Reading(manifest, population.kind, population.census, terms, arm)
            )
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
    shown = {arm: _shown(view.state, terms, arm, len(manifest.inputs), ran[arm]) for arm in chosen}
    completed = all(each.outcome == "completed" for each in shown.values())
    return RunResult(plan, completed, shown, next_steps(view, terms.population))


def hand_out(
    ledger: Connection, population: str, folder: PathName, *, clones: PathName | None = None
) -> HandedOut:
    """Write every input to a new folder, for detectors that run elsewhere. This fixes the plan."""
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
    """An arm that was not asked for may be meant for another machine."""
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
    """Refuse what a sample shows to be wrong with the plan, while the plan can still change."""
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
    of = f"{plan.terms.name}/{arm}"
    run = state.get(RUNS, of)
    if not run or run.until or why_unusable(state, plan, arm):
        return True
    return has_work_left(state, plan.terms, run) and not observation_of(state, of)


def _jobs(
    reader: Transaction, terms: Terms, arm: str, manifest: Manifest, setting: Setting
) -> list[Job]:
    """In keyed order: what has failed once, what was never tried, and what has failed twice."""
    of, key, jobs = f"{terms.name}/{arm}", bytes.fromhex(manifest.id_key), []
    readers = SealedPart("result", of, terms.population).readers(reader.state, reader.time)
    bases = bases_in(manifest) if setting.arm.proofs else {}
    for source in manifest.inputs:
        token = opaque_id(key, "token", of, source.id).removeprefix("token-")
        earlier = result_for(reader.state, of, token)
        if not (earlier and is_final(earlier.reason)):
            # A worker is told nothing that it does not need, such as the user's names.
            bare = replace(source, names=(), licence=None)
            hiding = path_key(key) if source.opaque else None
            own_bases = bases.get(source.id, ())
            job = Job(setting, of, bare, token, hiding, readers, own_bases, bool(earlier))
            turn = 1 if not earlier else 2 if earlier.repeated else 0
            jobs.append((turn, token, job))
    return [job for *_, job in sorted(jobs, key=lambda row: row[:2])]


def _work_through(jobs: list[Job], workers: Workers, holder: Leaseholder, title: str) -> _Done:
    """Each result is committed as it comes."""
    waiting, running, done, faults = deque(jobs), set[_Pending](), _Done(), 0
    ready: set[_Pending] = set()
    # A second failure is what tells that an input is at fault, so it never stops the run.
    retried = {job.token for job in jobs if job.has_failed}
    try:
        while running or (waiting and faults < _MOST_FAULTS_IN_A_ROW):
            progress.report(title, done.inputs, len(jobs))
            # One more than can run, so that no worker waits for a commit.
            room = workers.width() + 1 - len(running) if faults < _MOST_FAULTS_IN_A_ROW else 0
            for _ in range(min(room, len(waiting))):
                running.add(workers.executor.submit(work, waiting.popleft(), workers.stop))
            due = holder.renewed + RENEW_SECONDS - time.monotonic()
            ready, running = wait(running, max(due, 0), FIRST_COMPLETED)
            results = [_result(each) for each in ready]
            # Dask runs a finished job again if its worker dies while its future is still held.
            ready.clear()
            for ended in results:
                if ended and is_final(ended.result.reason):
                    faults = 0
                elif not (ended and ended.result.token in retried):
                    faults += 1
            if (finished := [*filter(None, results)]) or not results:
                holder.renew(finished)
                unread = sum(ended.has_unread for ended in finished)
                done = _Done(done.inputs + len(finished), done.with_unread + unread)
            if not results and not workers.width():
                break
    except KeyboardInterrupt:
        holder.renew([*filter(None, (_result(each) for each in ready | running if each.done()))])
        raise
    finally:
        for each in running:
            each.cancel()
    return done


def _result(future: _Pending) -> Finished | None:
    """A job whose worker was lost has none, and its input is left for the next attempt."""
    return None if future.cancelled() or future.exception() else future.result()


def _shown(state: State, terms: Terms, arm: str, inputs: int, ran: _Done) -> ArmRun:
    run = state.existing(RUNS, f"{terms.name}/{arm}")
    reasons = +Counter[Reason](run.counts | {"inputs_left": inputs - sum(run.counts.values())})
    outcomes = Counter(map(outcome_of, reasons.elements()))
    reason = standing_of(state, terms, run)
    facts = run.lease.attempt, inputs, ran.inputs, dict(outcomes), dict(reasons), ran.with_unread
    return ArmRun(outcome_of(reason), reason, *facts)
