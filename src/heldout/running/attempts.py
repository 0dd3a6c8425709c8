"""Run one detector on one input in the sandbox, and parse the report that it wrote."""

import os
import stat
from collections.abc import Callable, Collection, Mapping, Sequence, Set
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from threading import Event
from typing import NamedTuple, get_args

from heldout.analysis.contract_checks import Declared
from heldout.analysis.evidence_records import Evidence, Finding
from heldout.client.manifest import Input
from heldout.clones.clone_folder import clone_of
from heldout.clones.commit_files import Trees, tree_path
from heldout.custody.plans.arms import Arm, ArmFile, Command, SizeClass, size_class
from heldout.custody.runs.outcomes import Reason
from heldout.errors import BadInput, HeldoutError, Insufficient, Refused
from heldout.files.build_digests import digest_of, stamp_of
from heldout.files.file_io import LARGEST_DATA, as_text, file_errors
from heldout.files.spelling import quoted
from heldout.kinds.detection.findings import PathCheck, Ran, Said
from heldout.kinds.detection.output.evidence_intake import BASE, read_evidence, sealable
from heldout.kinds.detection.output.input_reports import normalized, normalized_paths
from heldout.kinds.detection.output.path_checks import fit_scan, require_fitting
from heldout.kinds.detection.sarif.sarif_reader import Conventions, Scan, read_sarif
from heldout.running import scratch_folders
from heldout.running.process_watcher import Watched, watch
from heldout.running.sandbox import REPORT, Sandbox

_LONGEST_LOG = 1 << 20
LayOut = Callable[[Path], Mapping[str, int]]
"""A function that writes the folders `base` and `input`, and returns each input file's size."""


class Setting(NamedTuple):
    """The configuration that a worker needs to run an arm. Its paths must exist on the worker."""

    arm: Arm
    home: Path
    clones: Path | None
    private: tuple[Path, ...]
    conventions: Conventions


class Attempt(NamedTuple):
    reason: Reason
    findings: Sequence[Finding] = ()
    size: int = 0
    seconds: float = 0
    memory: int = 0
    exit_code: int | None = None
    written: dict[str, bytes] = {}  # noqa: RUF012
    """The arm's report, standard output and standard error, by file name."""
    unread: Collection[str] = ()
    paths: PathCheck | None = None
    strays: Collection[str] = ()
    evidence: Evidence | None = None
    fault: str | None = None
    """The error in the arm's report. Only a run on public data may show this text."""
    is_plan_at_fault: bool = False
    """Whether the error would occur on any input, so that the plan or the tool must change."""

    def said(
        self,
        arm: Arm,
        input_id: str,
        bases: tuple[str, ...],
        salt: str = "",
        path_key: bytes | None = None,
    ) -> Said:
        """Convert the attempt to a result to seal. `bases` are the ids of the base inputs."""
        assert arm.command
        timing = round(self.seconds * 1000), self._is_late(arm.command)
        unread, strays = (normalized_paths(p, path_key) for p in (self.unread, self.strays))
        ran = Ran(salt, self.reason, *timing, unread, self.paths, strays)
        findings = normalized(self.findings, path_key)
        evidence = self.evidence and sealable(
            self.evidence, arm, input_id, path_key, lambda name: bases if name == BASE else ()
        )
        return Said(input_id, ran, findings, self.memory, self.size, evidence)

    def read_log(self, name: str) -> str:
        return self.written.get(name, b"").decode(errors="replace")

    def _is_late(self, command: Command) -> bool:
        """Return whether the run exceeded the time budget for inputs of its size."""
        # A size class with no budget takes the nearest smaller one's, or else a larger one's.
        classes, budgets = get_args(SizeClass), command.on_time or {}
        index = classes.index(size_class(self.size))
        nearest = (budgets[n] for n in (*classes[index::-1], *classes[index:]) if n in budgets)
        return self.seconds * 1000 > next(nearest, 2**53)


def prepare(setting: Setting) -> None:
    """Refuse an arm whose sandbox cannot start on this machine, before anything is recorded."""
    require_planned_files(setting.arm, setting.home)
    sandbox = _sandbox(setting)
    scratch_folders.sweep(scratch_folders.WORK)
    with file_errors(Path("the temporary folder")), scratch_folders.held() as folder:
        for side in ("input", "base"):
            (folder / side).mkdir()
        if watch(sandbox.launch(folder, ["true"]), folder, 60, 1 << 30, Event()).code:
            stderr = (folder / "stderr").read_text(errors="replace").strip()[:300]
            advice = "It needs user namespaces, which a container or AppArmor may forbid."
            raise BadInput("no_sandbox", f"The sandbox does not start: {stderr}", advice)


def require_planned_files(arm: Arm, home: Path) -> None:
    for file in arm.files:
        if not _is_as_planned(file, home, stamp_of(home / file.path)):
            raise Refused(
                "changed_files",
                f"{home / file.path} does not have the digest that the plan gives it.",
                "Restore it, or give the folder that holds the planned files as --files.",
            )


def from_clones(clones: Path, source: Input) -> LayOut:
    def lay_out(folder: Path) -> dict[str, int]:
        with clone_of(clones, source.repository or "") as clone:
            trees = Trees(clone)
            sum(1 for _ in trees.lay_out(source.base, folder / "base"))
            written = trees.lay_out(source.commit, folder / "input")
            return {tree_path(path): len(data) for path, data in written}

    return lay_out


def attempt(setting: Setting, lay_out: LayOut, stop: Event) -> Attempt:
    """Run an arm on one input. Return a failure without raising, as an error could leak data."""
    command = setting.arm.command
    assert command
    with scratch_folders.held() as folder:
        try:
            sizes = lay_out(folder)
        except HeldoutError as error:
            return Attempt(
                "unusable_tree" if isinstance(error, Insufficient) else "unreadable_clone"
            )
        try:
            require_planned_files(setting.arm, setting.home)
            launch = _sandbox(setting).launch(folder)
            watched = watch(launch, folder, command.seconds, command.memory_mb << 20, stop)
        except (HeldoutError, OSError) as error:
            is_changed = isinstance(error, Refused) and error.reason == "changed_files"
            return Attempt("changed_files" if is_changed else "cannot_start")
        is_printed = not any("{output}" in argument for argument in command.arguments)
        report = _read(folder / ("stdout" if is_printed else f"output/{REPORT}"), LARGEST_DATA + 1)
        logs = {name: _read(folder / name, _LONGEST_LOG) for name in ("stdout", "stderr")}
    return _judged(setting, watched, report, launch.input, sizes.keys())._replace(
        size=sum(sizes.values()),
        seconds=watched.seconds,
        memory=watched.memory,
        exit_code=watched.code,
        written={REPORT: report, **logs},
    )


def _judged(
    setting: Setting, watched: Watched, report: bytes, root: str, files: Set[str]
) -> Attempt:
    arm, name = setting.arm, Path("its output")
    assert arm.command
    if reason := _unreported(arm.command, watched, report):
        return Attempt(reason)
    try:
        text = as_text(report, name)
        if not arm.contracts:
            return _of_scan(arm, read_sarif(text, name, root, setting.conventions), files)
        evidence = read_evidence(text, name, arm).sound()
        require_fitting(evidence, files, str(name))
        findings = Declared.by(arm).findings(evidence)
        return Attempt("reported", findings, paths="checked", evidence=evidence)
    except HeldoutError as error:
        if error.reason == "wrong_paths":
            return Attempt("path_outside_input", fault=error.message)
        if error.reason in ("several_locations", "no_line"):
            return Attempt("bad_report", fault=str(error), is_plan_at_fault=True)
        if arm.contracts:
            return Attempt("bad_evidence", fault=error.message, is_plan_at_fault=True)
        return Attempt("bad_report", fault=error.message)


def _of_scan(arm: Arm, scan: Scan, files: Set[str]) -> Attempt:
    if renamed := scan.renamed_rules(arm.engine):
        return Attempt("bad_report", fault=renamed, is_plan_at_fault=True)
    if stated := scan.other_version(planned := arm.reported_version()):
        fault = f"Its report states the version {quoted(stated)}, and the plan {quoted(planned)}."
        return Attempt("wrong_version", fault=fault, is_plan_at_fault=True)
    if scan.failure:
        return Attempt("execution_failed", fault=f"In its report, {scan.failure.cause}.")
    if scan.outside:
        return Attempt("path_outside_input", fault=f"The path of {scan.outside} is outside it.")
    findings, unread, paths, strays = fit_scan(scan, files)
    return Attempt("reported", findings, unread=unread, paths=paths, strays=strays)


def _unreported(command: Command, watched: Watched, report: bytes) -> Reason | None:
    """Return the reason why a finished process left no usable report, or None if it left one."""
    if watched.overrun:
        return watched.overrun
    if watched.code in command.budget_exit_codes:
        return "arm_budget"
    if watched.code in command.insufficient_exit_codes:
        return "arm_declined"
    if watched.code not in command.exit_codes:
        # A shell and bubblewrap both add 128 to the number of a child's signal.
        return "exit_code" if 0 <= watched.code <= 128 else "signal"
    if not report.strip():
        return "no_report"
    return "disk_limit" if len(report) > LARGEST_DATA else None


def _read(file: Path, limit: int) -> bytes:
    """Read up to `limit` bytes of a regular file, or return no bytes for anything else."""
    # The arm may have left a link to one of our files, or a pipe that never ends.
    flags = os.O_NOFOLLOW | os.O_NONBLOCK
    with suppress(OSError), open(file, "rb", opener=lambda n, f: os.open(n, f | flags)) as opened:
        status = os.fstat(opened.fileno())
        if stat.S_ISREG(status.st_mode):
            return opened.read(min(limit, status.st_size))
    return b""


def _sandbox(setting: Setting) -> Sandbox:
    private = [*setting.private, scratch_folders.root(), *filter(None, [setting.clones])]
    return Sandbox(setting.arm, setting.home, private)


@lru_cache(maxsize=1024)
def _is_as_planned(file: ArmFile, home: Path, stamp: object) -> bool:
    return digest_of(home / file.path) == file.digest
