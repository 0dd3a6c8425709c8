"""Making and checking receipts, which prove offline that events are in the ledger."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from heldout.auditing.receipts import MerkleConsistencyProof, MerkleInclusionProof, Receipt, read_proof_receipt_file
from heldout.client.connection import Connection
from heldout.custody.authority.actors import ACTORS_TABLE
from heldout.custody.authority.founding import LedgerCreated
from heldout.custody.rulebook import CUSTODY_EVENT_RULEBOOK
from heldout.errors import BadInput, Untrusted
from heldout.files.key_files import parse_trusted_ledger_pin
from heldout.ledger import merkle_proofs, signed_notes
from heldout.ledger.events import Entry, Event, get_event_provenance
from heldout.ledger.merkle import hash_merkle_leaf
from heldout.ledger.pins import TrustedLedgerCheckpoint
from heldout.ledger.prover import MerkleProver
from heldout.ledger.reader import require_position_within_log
from heldout.ledger.signed_notes import MerkleCheckpoint
from heldout.paths import PathName
from heldout.projections.heads import Logged, make_event_log_row
from heldout.projections.results import Result
from heldout.projections.signers import LedgerPinTrustLevel, get_ledger_pin_trust_level


class Proved(Result, frozen=True):
    """What a valid receipt proves: a signed checkpoint, and its events in order."""

    ledger: str
    size: int
    signer: str
    key: str
    trust: LedgerPinTrustLevel
    events: list[Logged]
    extends: int | None
    """The size of the earlier checkpoint that this one extends."""


def prove(
    ledger: Connection, positions: Sequence[int] = (), *, since: PathName | None = None, under: PathName | None = None
) -> Receipt:
    """Return a receipt that proves that the events at `positions` are in the ledger.

    With the checkpoint file `since`, it also proves that the ledger extends that checkpoint.
    The proof is under the checkpoint file `under`, or else under the latest checkpoint.
    """
    if not positions and since is None:
        raise BadInput("usage", "There is nothing to prove.", "Give a position, or --since.")
    prover = ledger.ledger_log.get_merkle_prover()
    state = prover.view.state
    end = prover.view.checkpoint if under is None else _read_checkpoint_file(prover, under)
    old = None if since is None else _read_checkpoint_file(prover, since)
    if old and old.size > end.size:
        raise BadInput("usage", "--since is later than --under.", "Swap them.")
    for position in positions:
        require_position_within_log(position, end.size)
    grounds = get_event_provenance(state, end.size)
    key = state.get_existing(ACTORS_TABLE, grounds.actor).find_signing_key(grounds.commit).key
    note = ledger.ledger_log.read_signed_checkpoint(end, grounds.actor, key)

    def prove_event(position: int) -> MerkleInclusionProof:
        body, path = prover.prove_event_inclusion(position, end)
        return MerkleInclusionProof(position, body.decode(), tuple(path))

    events = tuple(map(prove_event, sorted(set(positions))))
    extends = (
        MerkleConsistencyProof(
            old.format_checkpoint_text().decode(), tuple(prover.prove_checkpoint_consistency(old, end))
        )
        if old
        else None
    )
    return Receipt(1, note.decode(), grounds.actor, key, prove_event(1), events, extends)


def check_receipt(path: PathName, *, trust: PathName | None = None) -> Proved:
    """Check a receipt with no ledger. It proves inclusion and order, and runs no rule."""
    # A receipt is seldom made for the checkpoint that HELDOUT_TRUST may hold.
    receipt, pin = read_proof_receipt_file(Path(path)), parse_trusted_ledger_pin(trust, "--trust") if trust else None
    text = signed_notes.verify_signed_note(receipt.note.encode(), receipt.signer, receipt.key)
    end = signed_notes.parse_checkpoint(text or b"")
    if end is None or end.format_checkpoint_text() != text:
        raise _make_invalid_receipt_error(path, f"its checkpoint is not signed by {receipt.signer}")
    first, *entries = (_verify_event_inclusion_proof(path, row, end) for row in (receipt.first, *receipt.events))
    created = first[0].event
    if first[1].hex() != end.ledger or not isinstance(created, LedgerCreated):
        raise _make_invalid_receipt_error(path, "its first event is not that of its ledger")
    old = None
    if receipt.extends:
        old = signed_notes.parse_checkpoint(receipt.extends.checkpoint.encode())
        if not old or old.ledger != end.ledger or not _extends_checkpoint(old, end, receipt.extends):
            raise _make_invalid_receipt_error(path, "its checkpoint does not extend the earlier one")
    if pin:
        last = max((entry.position for entry, _ in entries), default=1)
        _require_receipt_matches_trust_pin(pin, end, old if old and last <= old.size else None)
    events = [make_event_log_row(*row) for row in sorted(entries, key=lambda row: row[0].position)]
    extends = old.size if old else None
    return Proved(end.ledger, end.size, receipt.signer, receipt.key, get_ledger_pin_trust_level(pin), events, extends)


def _read_checkpoint_file(prover: MerkleProver, file: PathName) -> MerkleCheckpoint:
    pin = parse_trusted_ledger_pin(file, "--trust")
    if not pin.checkpoint:
        raise BadInput("bad_trust", f"{file} is no checkpoint.", "Save `heldout checkpoint`'s note.")
    return prover.require_log_extends_checkpoint(pin._replace(source=f"the checkpoint {file}"))


def _verify_event_inclusion_proof(
    path: PathName, row: MerkleInclusionProof, end: MerkleCheckpoint
) -> tuple[Entry[Event], bytes]:
    leaf = hash_merkle_leaf(row.body.encode())
    if not merkle_proofs.is_inclusion_proof_valid(leaf, row.position - 1, end.size, row.proof, end.root):
        raise _make_invalid_receipt_error(path, f"event {row.position} is not under its checkpoint")
    try:
        entry = CUSTODY_EVENT_RULEBOOK.decode(row.body.encode())
    except (msgspec.DecodeError, RecursionError):
        raise _make_invalid_receipt_error(path, f"event {row.position} is damaged, or needs a newer heldout") from None
    if entry.position != row.position:
        raise _make_invalid_receipt_error(path, f"event {row.position} claims another position")
    return entry, leaf


def _extends_checkpoint(old: MerkleCheckpoint, end: MerkleCheckpoint, extended: MerkleConsistencyProof) -> bool:
    return merkle_proofs.is_consistency_proof_valid(old.size, old.root, end.size, end.root, extended.proof)


def _require_receipt_matches_trust_pin(
    pin: TrustedLedgerCheckpoint, end: MerkleCheckpoint, old: MerkleCheckpoint | None
) -> None:
    """Refuse a receipt unless the trusted checkpoint covers its events.

    A ledger id is not enough: any key, even a retired one, can sign a tree with a real first event.
    """
    pin.check_commit_matches_pin(end.size, end, b"")
    if not pin.checkpoint or pin.checkpoint not in (end, old):
        raise Untrusted(
            "not_pinned",
            "Only the receipt's own checkpoint, or an earlier one that covers its events, pins it.",
            "Give a checkpoint to --trust, and ask for a receipt made with `--under` it.",
        )


def _make_invalid_receipt_error(path: PathName, cause: str) -> Untrusted:
    return Untrusted("bad_receipt", f"{path}: {cause}.", "Do not rely on it. Ask for a new one.")
