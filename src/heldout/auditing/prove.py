"""Making and checking receipts, which prove offline that events are in the ledger."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from heldout.auditing.receipts import ConsistencyProof, InclusionProof, Receipt, read_receipt
from heldout.client.connection import Connection
from heldout.custody.authority.actors import ACTORS
from heldout.custody.authority.founding import LedgerCreated
from heldout.custody.rulebook import RULEBOOK
from heldout.errors import BadInput, Untrusted
from heldout.files.key_files import parse_trust_pin
from heldout.ledger import merkle_proofs, signed_notes
from heldout.ledger.events import Entry, Event, get_provenance
from heldout.ledger.merkle import leaf_hash
from heldout.ledger.pins import Pin
from heldout.ledger.prover import MerkleProver
from heldout.ledger.reader import require_position
from heldout.ledger.signed_notes import Checkpoint
from heldout.paths import PathName
from heldout.projections.heads import Logged, make_log_row
from heldout.projections.results import Result
from heldout.projections.signers import TrustLevel, get_trust_level


class Proved(Result, frozen=True):
    """What a valid receipt proves: a signed checkpoint, and its events in order."""

    ledger: str
    size: int
    signer: str
    key: str
    trust: TrustLevel
    events: list[Logged]
    extends: int | None
    """The size of the earlier checkpoint that this one extends."""


def prove(
    ledger: Connection,
    positions: Sequence[int] = (),
    *,
    since: PathName | None = None,
    under: PathName | None = None,
) -> Receipt:
    """Return a receipt that proves that the events at `positions` are in the ledger.

    With the checkpoint file `since`, it also proves that the ledger extends that checkpoint.
    The proof is under the checkpoint file `under`, or else under the latest checkpoint.
    """
    if not positions and since is None:
        raise BadInput("usage", "There is nothing to prove.", "Give a position, or --since.")
    prover = ledger.log.get_prover()
    state = prover.view.state
    end = prover.view.checkpoint if under is None else _read_checkpoint_file(prover, under)
    old = None if since is None else _read_checkpoint_file(prover, since)
    if old and old.size > end.size:
        raise BadInput("usage", "--since is later than --under.", "Swap them.")
    for position in positions:
        require_position(position, end.size)
    grounds = get_provenance(state, end.size)
    key = state.get_existing(ACTORS, grounds.actor).find_signing_key(grounds.commit).key
    note = ledger.log.read_signed_checkpoint(end, grounds.actor, key)

    def prove_event(position: int) -> InclusionProof:
        body, path = prover.prove_inclusion(position, end)
        return InclusionProof(position, body.decode(), tuple(path))

    events = tuple(map(prove_event, sorted(set(positions))))
    extends = (
        ConsistencyProof(old.text().decode(), tuple(prover.prove_consistency(old, end)))
        if old
        else None
    )
    return Receipt(1, note.decode(), grounds.actor, key, prove_event(1), events, extends)


def check_receipt(path: PathName, *, trust: PathName | None = None) -> Proved:
    """Check a receipt with no ledger. It proves inclusion and order, and runs no rule."""
    # A receipt is seldom made for the checkpoint that HELDOUT_TRUST may hold.
    receipt, pin = read_receipt(Path(path)), parse_trust_pin(trust, "--trust") if trust else None
    text = signed_notes.verify_note(receipt.note.encode(), receipt.signer, receipt.key)
    end = signed_notes.parse_checkpoint(text or b"")
    if end is None or end.text() != text:
        raise _make_receipt_error(path, f"its checkpoint is not signed by {receipt.signer}")
    first, *entries = (
        _verify_included_event(path, row, end) for row in (receipt.first, *receipt.events)
    )
    created = first[0].event
    if first[1].hex() != end.ledger or not isinstance(created, LedgerCreated):
        raise _make_receipt_error(path, "its first event is not that of its ledger")
    old = None
    if receipt.extends:
        old = signed_notes.parse_checkpoint(receipt.extends.checkpoint.encode())
        if (
            not old
            or old.ledger != end.ledger
            or not _extends_checkpoint(old, end, receipt.extends)
        ):
            raise _make_receipt_error(path, "its checkpoint does not extend the earlier one")
    if pin:
        last = max((entry.position for entry, _ in entries), default=1)
        _require_pinned(pin, end, old if old and last <= old.size else None)
    events = [make_log_row(*row) for row in sorted(entries, key=lambda row: row[0].position)]
    extends = old.size if old else None
    return Proved(
        end.ledger, end.size, receipt.signer, receipt.key, get_trust_level(pin), events, extends
    )


def _read_checkpoint_file(prover: MerkleProver, file: PathName) -> Checkpoint:
    pin = parse_trust_pin(file, "--trust")
    if not pin.checkpoint:
        raise BadInput(
            "bad_trust", f"{file} is no checkpoint.", "Save `heldout checkpoint`'s note."
        )
    return prover.require_extends_pin(pin._replace(source=f"the checkpoint {file}"))


def _verify_included_event(
    path: PathName, row: InclusionProof, end: Checkpoint
) -> tuple[Entry[Event], bytes]:
    leaf = leaf_hash(row.body.encode())
    if not merkle_proofs.check_inclusion(leaf, row.position - 1, end.size, row.proof, end.root):
        raise _make_receipt_error(path, f"event {row.position} is not under its checkpoint")
    try:
        entry = RULEBOOK.decode(row.body.encode())
    except (msgspec.DecodeError, RecursionError):
        raise _make_receipt_error(
            path, f"event {row.position} is damaged, or needs a newer heldout"
        ) from None
    if entry.position != row.position:
        raise _make_receipt_error(path, f"event {row.position} claims another position")
    return entry, leaf


def _extends_checkpoint(old: Checkpoint, end: Checkpoint, extended: ConsistencyProof) -> bool:
    return merkle_proofs.check_consistency(old.size, old.root, end.size, end.root, extended.proof)


def _require_pinned(pin: Pin, end: Checkpoint, old: Checkpoint | None) -> None:
    """Refuse a receipt unless the trusted checkpoint covers its events.

    A ledger id is not enough: any key, even a retired one, can sign a tree with a real first event.
    """
    pin.check_commit(end.size, end, b"")
    if not pin.checkpoint or pin.checkpoint not in (end, old):
        raise Untrusted(
            "not_pinned",
            "Only the receipt's own checkpoint, or an earlier one that covers its events, pins it.",
            "Give a checkpoint to --trust, and ask for a receipt made with `--under` it.",
        )


def _make_receipt_error(path: PathName, cause: str) -> Untrusted:
    return Untrusted("bad_receipt", f"{path}: {cause}.", "Do not rely on it. Ask for a new one.")
