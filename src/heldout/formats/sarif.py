"""SARIF 2.1.0, reduced to findings. Section numbers are those of the OASIS standard.

No message from here quotes a path, a line or a rule: each would be a finding.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from heldout.analysis.records import Finding
from heldout.custody.arms import Engine
from heldout.errors import BadInput, Invalid, some
from heldout.formats import sarif_model as sarif
from heldout.formats.files import parse_json
from heldout.formats.paths import leaves_repository
from heldout.formats.sarif_paths import Paths
from heldout.formats.sarif_rules import Rules


class Scan(NamedTuple):
    path: Path
    findings: list[Finding]
    versions: list[set[str]]
    """For each run that states any, the versions that it gives for its tool."""
    dropped: int
    """Results that are not findings: suppressed, absent, or of a kind other than `fail`."""
    failure: str | None
    outside: str | None
    """The place of the first result whose path is not inside the repository."""
    unread: list[str] | None
    """If all that failed is single files: those."""
    rules: set[str]
    """Those that it describes, whether or not they found anything."""

    def renamed_rules(self, engine: Engine | None) -> str | None:
        """By default Semgrep puts a rule's folder before its id, and the plan's lists then miss."""
        listed = {*engine.entails, *engine.corroborates} - self.rules if engine else set()
        renamed = [r for r in sorted(listed) if any(own.endswith(f".{r}") for own in self.rules)]
        return (
            f"The tool puts a prefix before the plan's rule {some(renamed)}." if renamed else None
        )

    def require_success(self) -> None:
        if self.failure:
            raise Invalid(
                "execution_failed",
                f"{self.path}: {self.failure}, so its silence means nothing.",
                "Mend what failed, and run the tool again.",
            )

    def other_version(self, planned: str) -> str | None:
        """One that the report states, if any of its runs is not of the planned version."""
        others = (
            min(stated)
            for stated in self.versions
            if planned.removeprefix("v") not in {version.removeprefix("v") for version in stated}
        )
        return next(others, None)

    def require_inside(self, root: str | None) -> None:
        if self.outside:
            cause = f"is outside --root {root}" if root else "is absolute, or leaves the repository"
            raise Invalid(
                "path_outside_root",
                f"{self.path}, {self.outside}: the path {cause}, and could match no case.",
                "Give the folder that was scanned as --root. `heldout findings` shows the paths.",
            )


def read_sarif(text: str, path: Path, root: str | None) -> Scan:
    log = parse_json(text, path, sarif.Log, "SARIF 2.1.0")
    if log.version != "2.1.0":
        raise BadInput(
            "bad_shape", f"{path}: this is not SARIF version 2.1.0.", "Have the tool write that."
        )
    findings, versions, dropped, outside = [], [], 0, None
    failure, unread = None if log.runs else "it has no run", list[str | None]()
    known = set[str]()
    for number, run in enumerate(log.runs or ()):
        failure = failure or _failure(run, f"runs[{number}]")
        if stated := {v for v in (run.tool.driver.version, run.tool.driver.semantic_version) if v}:
            versions.append(stated)
        rules, paths = Rules(run), Paths(run, root)
        unread += _unread(run, paths)
        known |= rules.names()
        for index, result in enumerate(run.results or ()):
            if not _is_finding(result):
                dropped += 1
                continue
            file, line = _place(result.locations, paths)
            if file and not outside and leaves_repository(file):
                outside = f"runs[{number}].results[{index}]"
            findings.append(Finding(file, line, *rules.of(result)))
    files = sorted({*filter(None, unread)}) if unread and all(unread) else None
    return Scan(path, findings, versions, dropped, failure, outside, files, known)


def _unread(run: sarif.Run, paths: Paths) -> Iterator[str | None]:
    """The file that each error is about, and None for a failure that is about no one file."""
    calls = run.invocations or ()
    notes = [note for call in calls for note in call.tool_execution_notifications or ()]
    others = tuple(replace(call, tool_execution_notifications=None) for call in calls)
    if _failure(replace(run, invocations=others), ""):
        yield None
    for note in (note for note in notes if note.level == "error"):
        file, _ = _place(note.locations, paths)
        yield None if not file or file == "." or leaves_repository(file) else file


def _failure(run: sarif.Run, where: str) -> str | None:
    for invocation in run.invocations or ():
        if invocation.execution_successful is False:
            return f"{where} says that its execution failed"
        notifications = (
            *(invocation.tool_execution_notifications or ()),
            *(invocation.tool_configuration_notifications or ()),
        )
        # Sections 3.20.21 and 3.20.22.
        if any(notification.level == "error" for notification in notifications):
            return f"{where}.invocations has a notification of level error, which is a failure"
    if run.external_property_file_references and run.external_property_file_references.results:
        return f"{where} keeps its results in another file"
    # Section 3.14.23: a scan that found nothing has an empty list.
    return f"{where} has no list of results" if run.results is None else None


def _is_finding(result: sarif.Result) -> bool:
    """What the tool would show its user as a problem."""
    suppressed = any(row.status in (None, "accepted") for row in result.suppressions or ())
    return result.kind in (None, "fail") and result.baseline_state != "absent" and not suppressed


def _place(
    locations: Sequence[sarif.Location] | None, paths: Paths
) -> tuple[str | None, int | None]:
    place = locations[0].physical_location if locations else None
    if not place or not place.artifact_location:
        return None, None
    line = place.region.start_line if place.region else None
    return paths.of(place.artifact_location), line if line and line > 0 else None
