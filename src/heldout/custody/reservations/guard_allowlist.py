"""The guard's allowlist: exact files, at exact paths, that may name reserved repositories."""

from heldout.custody.reservations.rosters import Roster, RosterEvent, listing, read_keys, read_rows
from heldout.errors import format_count
from heldout.ledger.encoding import Digest, Record, Text, digest, encode
from heldout.ledger.events import ReadArtifact, Step
from heldout.ledger.state import Table

EXCEPTIONS = Table("exception", int)


class Excepted(Record, frozen=True):
    path: str
    sha256: Digest
    repository: str
    """The repository's name, as the allowed file spells it."""

    def key(self, ledger: str) -> str:
        return digest(encode([ledger, "exception", self.path, self.sha256, self.repository]))


def digested(ledger: str, rows: list[Excepted]) -> bytes:
    return listing(row.key(ledger) for row in rows)


def except_files(step: Step, roster: Roster) -> None:
    for key in read_keys(step.read_artifact(roster.keys)):
        step.state.put(EXCEPTIONS, key, step.position)


class FilesExcepted(RosterEvent, frozen=True, tag="guard.excepted/1"):
    stream = "guard"

    reason: Text

    def apply(self, step: Step) -> str:
        except_files(step, self.roster)
        return "recorded"

    def describe(self) -> str:
        references = format_count(self.roster.rows, "reference")
        return f"let {references} stand in exact files ({self.reason})"

    def digests(self, ledger: str, read: ReadArtifact) -> dict[str, bytes]:
        return {self.roster.keys: digested(ledger, read_rows(read(self.roster.names), Excepted))}
