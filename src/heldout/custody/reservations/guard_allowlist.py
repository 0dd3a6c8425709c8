"""The guard's allowlist: exact files, at exact paths, that may name reserved repositories."""

from heldout.custody.reservations.rosters import (
    HashedAndNamedRepositoryList,
    RepositoryListEvent,
    decode_repository_json_rows,
    decode_reservation_keys,
    encode_sorted_lines,
)
from heldout.errors import format_count
from heldout.ledger.encoding import Digest, Record, Text, digest, encode
from heldout.ledger.events import ArtifactReaderFunction, Step
from heldout.ledger.state import Table

GUARD_ALLOWLIST_TABLE = Table("exception", int)


class AllowedRepositoryMention(Record, frozen=True):
    path: str
    sha256: Digest
    repository: str
    """The repository's name, as the allowed file spells it."""

    def hash_allowlist_entry(self, ledger: str) -> str:
        return digest(encode([ledger, "exception", self.path, self.sha256, self.repository]))


def encode_allowlist_digests(ledger: str, rows: list[AllowedRepositoryMention]) -> bytes:
    return encode_sorted_lines(row.hash_allowlist_entry(ledger) for row in rows)


def add_to_guard_allowlist(step: Step, roster: HashedAndNamedRepositoryList) -> None:
    for key in decode_reservation_keys(step.read_artifact(roster.keys)):
        step.state.put(GUARD_ALLOWLIST_TABLE, key, step.position)


class FilesExcepted(RepositoryListEvent, frozen=True, tag="guard.excepted/1"):
    stream = "guard"

    reason: Text

    def apply_event_to_state(self, step: Step) -> str:
        add_to_guard_allowlist(step, self.roster)
        return "recorded"

    def describe(self) -> str:
        references = format_count(self.roster.rows, "reference")
        return f"let {references} stand in exact files ({self.reason})"

    def compute_hashed_name_artifacts(self, ledger: str, read: ArtifactReaderFunction) -> dict[str, bytes]:
        return {
            self.roster.keys: encode_allowlist_digests(
                ledger, decode_repository_json_rows(read(self.roster.names), AllowedRepositoryMention)
            )
        }
