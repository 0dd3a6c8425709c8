"""The guard's allowlist: exact files, at exact paths, that may name reserved repositories."""

from heldout.custody.reservations.rosters import (
    Roster,
    RosterEvent,
    decode_keys,
    decode_rows,
    encode_sorted_lines,
)
from heldout.errors import format_count
from heldout.ledger.encoding import Digest, Record, Text, digest, encode
from heldout.ledger.events import ReadArtifact, Step
from heldout.ledger.state import Table

GUARD_ALLOWLIST = Table("exception", int)


class AllowedReference(Record, frozen=True):
    path: str
    sha256: Digest
    repository: str
    """The repository's name, as the allowed file spells it."""

    def compute_key(self, ledger: str) -> str:
        return digest(encode([ledger, "exception", self.path, self.sha256, self.repository]))


def encode_allowlist_keys(ledger: str, rows: list[AllowedReference]) -> bytes:
    return encode_sorted_lines(row.compute_key(ledger) for row in rows)


def add_to_allowlist(step: Step, roster: Roster) -> None:
    for key in decode_keys(step.read_artifact(roster.keys)):
        step.state.put(GUARD_ALLOWLIST, key, step.position)


class FilesExcepted(RosterEvent, frozen=True, tag="guard.excepted/1"):
    stream = "guard"

    reason: Text

    def apply(self, step: Step) -> str:
        add_to_allowlist(step, self.roster)
        return "recorded"

    def describe(self) -> str:
        references = format_count(self.roster.rows, "reference")
        return f"let {references} stand in exact files ({self.reason})"

    def compute_digest_lists(self, ledger: str, read: ReadArtifact) -> dict[str, bytes]:
        return {
            self.roster.keys: encode_allowlist_keys(
                ledger, decode_rows(read(self.roster.names), AllowedReference)
            )
        }
