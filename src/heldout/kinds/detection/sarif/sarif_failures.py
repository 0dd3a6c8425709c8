"""Reading what a SARIF run says went wrong, with single files or with the whole scan.

Section numbers are those of the OASIS standard.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from heldout.files.repository_paths import is_outside_repository
from heldout.kinds.detection.sarif.producers import SarifToolQuirks
from heldout.kinds.detection.sarif.sarif_model import (
    SarifDescriptorReference,
    SarifInvocation,
    SarifNotification,
    SarifRun,
)
from heldout.kinds.detection.sarif.sarif_paths import SarifPathResolver
from heldout.kinds.detection.sarif.sarif_references import SarifDescriptorIndex

_CONFIG_FILE_NAME_PATTERN = re.compile(r"(^|/)\.[^/]*$|\.(ya?ml|toml|json|ini|cfg|conf|xml)$")
_PRINTABLE_ID_PATTERN = re.compile(r"[\w ./-]{1,100}")


class ScanFailureReason(NamedTuple):
    """A reason why a scan failed, so that an absence of findings means nothing."""

    cause: str
    may_be_accepted: bool = False
    """Whether the failure is a notification that a plan can list in `accepted_notifications`."""


class ScanFailuresAndUnreadFiles:
    """The failures and unread files of one SARIF run, less the `accepted` notifications."""

    def __init__(
        self, run: SarifRun, where: str, quirks: SarifToolQuirks, paths: SarifPathResolver, accepted: tuple[str, ...]
    ) -> None:
        self._quirks, self._paths, self._accepted = quirks, paths, accepted
        self._descriptors = SarifDescriptorIndex(run.tool.driver, run.tool.extensions, "notifications")
        self.unread: set[str] = set()
        """The files that the tool could not read, in whole or in part."""
        self.failures = list[ScanFailureReason]()
        for invocation in run.invocations or ():
            self.failures += self._read_sarif_invocation_failures(invocation, where)
        if run.external_property_file_references and run.external_property_file_references.results:
            self.failures.append(ScanFailureReason(f"{where} keeps its results in another file"))
        # Section 3.14.23: a scan that found nothing has an empty list.
        if run.results is None:
            self.failures.append(ScanFailureReason(f"{where} has no list of results"))

    def _read_sarif_invocation_failures(self, invocation: SarifInvocation, where: str) -> Iterator[ScanFailureReason]:
        notes = [(note, False) for note in invocation.tool_execution_notifications or ()]
        notes += [(note, True) for note in invocation.tool_configuration_notifications or ()]
        is_explained = invocation.exit_code in self._quirks.finished_exit_codes
        for note, is_of_settings in notes:
            name, level = self._get_notification_id_and_level(note, invocation)
            if level not in ("warning", "error"):
                continue
            files = self._list_notification_unread_files(note, name, level)
            # An error in the tool's own settings has a location too, and spoils the whole scan.
            if is_of_settings and any(map(_CONFIG_FILE_NAME_PATTERN.search, files)):
                files = []
            self.unread.update(files)
            # Sections 3.20.21 and 3.20.22: an error means that the run failed.
            if level == "error":
                is_accepted = self._is_notification_accepted_by_plan(name, note)
                is_explained |= is_accepted or self._quirks.fails_on_any_error
                if not (is_accepted or (files and not any(map(is_outside_repository, files)))):
                    shown = f' "{name}"' if _PRINTABLE_ID_PATTERN.fullmatch(name) else ""
                    cause = f"{where} has an error notification{shown} about no file under its root"
                    yield ScanFailureReason(cause, may_be_accepted=True)
        if invocation.execution_successful is False and not is_explained:
            yield ScanFailureReason(f"{where} says that its execution failed")

    def _get_notification_id_and_level(self, note: SarifNotification, call: SarifInvocation) -> tuple[str, str]:
        """Return a notification's id, and its level as section 3.58.6 defines it."""
        reference = note.descriptor or SarifDescriptorReference()
        descriptor = self._descriptors.find_sarif_descriptor(reference)
        name = reference.id or (descriptor.id if descriptor else "")
        settings = [
            row.configuration
            for row in call.notification_configuration_overrides or ()
            if (name and row.descriptor.id == name)
            or (descriptor and self._descriptors.find_sarif_descriptor(row.descriptor) is descriptor)
        ]
        if descriptor and descriptor.default_configuration:
            settings.append(descriptor.default_configuration)
        return name, note.level or next((row.level for row in settings if row.level), "warning")

    def _list_notification_unread_files(self, note: SarifNotification, name: str, level: str) -> list[str]:
        places = (location.physical_location for location in note.locations or ())
        artifacts = (p.artifact_location for p in places if p and p.artifact_location)
        files = [f for f in map(self._paths.resolve_sarif_location_to_path, artifacts) if f and f != "."]
        named = self._quirks.extract_unread_path_from_message(_get_notification_text(note))
        is_known = any(re.search(pattern, name) for pattern in self._quirks.file_warnings)
        if not (level == "error" or is_known or named):
            return []
        return files or ([self._paths.make_unencoded_path_root_relative(named)] if named else [])

    def _is_notification_accepted_by_plan(self, name: str, note: SarifNotification) -> bool:
        return name in self._accepted or _get_notification_text(note).startswith(self._accepted)


def _get_notification_text(note: SarifNotification) -> str:
    return (note.message.text if note.message else None) or ""
