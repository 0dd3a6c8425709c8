"""Trusted ledger ids and checkpoints, and the errors for a history that contradicts them."""

from typing import NamedTuple

from heldout.errors import Untrusted
from heldout.ledger.signed_notes import MerkleCheckpoint

_WRONG_LEDGER_ADVICE = "Use the ledger's current copy, and tell the custodians."
_FORKED_HISTORY_ADVICE = (
    "Use the ledger's current copy, and tell the custodians. After a recorded recovery, or a "
    "drill at a mirror, run `heldout store accept`, and give --trust a new checkpoint."
)


class TrustedLedgerCheckpoint(NamedTuple):
    """A trusted ledger id and optional checkpoint, obtained from somewhere other than the store."""

    ledger: str
    checkpoint: MerkleCheckpoint | None
    source: str
    advice: str = _WRONG_LEDGER_ADVICE
    words: frozenset[bytes] | None = None
    """The words of the pinned checkpoint's note, which must include the commit's signature."""
    may_lag: bool = False

    def check_commit_matches_pin(self, before: int, reached: MerkleCheckpoint, note: bytes) -> None:
        if reached.ledger != self.ledger:
            raise Untrusted(
                "wrong_ledger", f"This is ledger {reached.ledger}, but {self.source} is {self.ledger}.", self.advice
            )
        pinned = self.checkpoint
        if not pinned or not before < pinned.size <= reached.size:
            return
        if pinned != reached:
            raise make_forked_history_error(pinned.size, self.source)
        if self.words is not None and note.split()[-1] not in self.words:
            message = f"The signature on {self.source} is not the one in the ledger."
            raise Untrusted("bad_signature", message, "Get the checkpoint again.")

    def check_log_not_rolled_back(self, size: int) -> None:
        if self.checkpoint and size < self.checkpoint.size and not self.may_lag:
            raise Untrusted(
                "rolled_back",
                f"This history ends at event {size}, but {self.source} has "
                f"{self.checkpoint.size} events: it is an old copy, or it was rolled back.",
                "Use the ledger's current copy or a new export of it. If this is all that is left, "
                "a custodian can start with `heldout store recover --check`.",
            )


def make_forked_history_error(size: int, source: str) -> Untrusted:
    return Untrusted("forked", f"The first {size} events are not those of {source}.", _FORKED_HISTORY_ADVICE)
