"""What a SARIF run says went wrong: with single files, or with the whole scan.

Section numbers are those of the OASIS standard.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from heldout.files.repository_paths import leaves_repository
from heldout.kinds.detection.sarif import sarif_model as sarif
from heldout.kinds.detection.sarif.producers import Producer
from heldout.kinds.detection.sarif.sarif_paths import Paths
from heldout.kinds.detection.sarif.sarif_references import Descriptors

_SETTINGS_FILE = re.compile(r"(^|/)\.[^/]*$|\.(ya?ml|toml|json|ini|cfg|conf|xml)$")
_PLAIN_ID = re.compile(r"[\w ./-]{1,100}")


class Failure(NamedTuple):
    """Why a scan's silence means nothing."""

    cause: str
    may_be_accepted: bool = False
    """True for a notification, which a plan can list in `accepted_notifications`."""


class Problems:
    """Reads one run's invocations. `accepted` are the notifications that the plan accepts."""

    def __init__(
        self, run: sarif.Run, where: str, producer: Producer, paths: Paths, accepted: Sequence[str]
    ) -> None:
        self._producer, self._paths, self._accepted = producer, paths, accepted
        self._descriptors = Descriptors(run.tool.driver, run.tool.extensions, "notifications")
        self.unread: set[str] = set()
        """The files that it could not read, in whole or in part."""
        self.failures = [
            failure for call in run.invocations or () for failure in self._read(call, where)
        ]
        if run.external_property_file_references and run.external_property_file_references.results:
            self.failures.append(Failure(f"{where} keeps its results in another file"))
        # Section 3.14.23: a scan that found nothing has an empty list.
        if run.results is None:
            self.failures.append(Failure(f"{where} has no list of results"))

    def _read(self, call: sarif.Invocation, where: str) -> Iterator[Failure]:
        notes = [(note, False) for note in call.tool_execution_notifications or ()]
        notes += [(note, True) for note in call.tool_configuration_notifications or ()]
        is_explained = call.exit_code in self._producer.finished_exit_codes
        for note, is_of_settings in notes:
            name, level = self._identify(note, call)
            if level not in ("warning", "error"):
                continue
            files = self._files_of(note, name, level)
            # An error in the tool's own settings has a location too, and spoils the whole scan.
            if is_of_settings and any(map(_SETTINGS_FILE.search, files)):
                files = []
            self.unread.update(files)
            # Sections 3.20.21 and 3.20.22: an error means that the run failed.
            if level == "error":
                is_accepted = self._is_accepted(name, note)
                is_explained |= is_accepted or self._producer.fails_on_any_error
                if not (is_accepted or (files and not any(map(leaves_repository, files)))):
                    shown = f' "{name}"' if _PLAIN_ID.fullmatch(name) else ""
                    cause = f"{where} has an error notification{shown} about no file under its root"
                    yield Failure(cause, may_be_accepted=True)
        if call.execution_successful is False and not is_explained:
            yield Failure(f"{where} says that its execution failed")

    def _identify(self, note: sarif.Notification, call: sarif.Invocation) -> tuple[str, str]:
        """Return its id, and its level as section 3.58.6 defines it."""
        reference = note.descriptor or sarif.Reference()
        descriptor = self._descriptors.find(reference)
        name = reference.id or (descriptor.id if descriptor else "")
        settings = [
            row.configuration
            for row in call.notification_configuration_overrides or ()
            if (name and row.descriptor.id == name)
            or (descriptor and self._descriptors.find(row.descriptor) is descriptor)
        ]
        if descriptor and descriptor.default_configuration:
            settings.append(descriptor.default_configuration)
        return name, note.level or next((row.level for row in settings if row.level), "warning")

    def _files_of(self, note: sarif.Notification, name: str, level: str) -> list[str]:
        """Return the files that the notification says were not read."""
        places = (each.physical_location for each in note.locations or ())
        located = [self._paths.of(p.artifact_location) for p in places if p and p.artifact_location]
        files = [file for file in located if file and file != "."]
        named = self._producer.file_named_in(_text_of(note))
        is_known = any(re.search(pattern, name) for pattern in self._producer.file_warnings)
        if not (level == "error" or is_known or named):
            return []
        return files or ([self._paths.of_text(named)] if named else [])

    def _is_accepted(self, name: str, note: sarif.Notification) -> bool:
        return any(each == name or _text_of(note).startswith(each) for each in self._accepted)


def _text_of(note: sarif.Notification) -> str:
    return (note.message.text if note.message else None) or ""
