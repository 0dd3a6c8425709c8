"""Identifying the ledger that a user trusts: the one they pinned, or one they have signed in."""

from contextlib import suppress

from heldout.client.connection import Connection
from heldout.errors import BadInput, Refused
from heldout.ledger.chain import CommitChainVerifier, VerifiedLedgerCommit
from heldout.ledger.pins import TrustedLedgerCheckpoint


class TrustedLedgerPinFinder:
    """Finds the trusted ledger: the pin that was given, or a ledger that the user's key signed in.

    Pass `visit` to a replay from the first event, and then call `find_trusted_ledger_pin`.
    """

    def __init__(self, ledger: Connection, given: TrustedLedgerCheckpoint | None) -> None:
        self._ledger, self._given = ledger, given
        self._id, self._signers = "", set[str]()

    def note_ledger_commit_signer(self, chain: CommitChainVerifier, admitted: VerifiedLedgerCommit) -> None:
        # Anyone can name a public key in a ledger of their own, so only a signature counts.
        self._id = admitted.checkpoint.ledger
        self._signers.add(chain.signers[admitted.entries[0].actor])

    def find_trusted_ledger_pin(self) -> TrustedLedgerCheckpoint | None:
        if not self._given:
            with suppress(BadInput):
                if self._ledger.private_signing_key.public in self._signers:
                    return TrustedLedgerCheckpoint(self._id, None, "the ledger that this key has signed in")
        return self._given


def make_unpinned_ledger_error() -> Refused:
    return Refused(
        "unpinned",
        "Nothing shows that this is the ledger that you mean, and anyone can make one with a GO.",
        "Give its id, as a custodian told it to you, in --trust or HELDOUT_TRUST. "
        "Or give a --key that has signed in it.",
    )
