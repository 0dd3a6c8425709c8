"""Rotating, replacing and revoking keys, and encrypting sealed data for new keys."""

from pathlib import Path

from heldout.client.connection import Connection, Passphrase
from heldout.client.proposing import (
    Proposed,
    Recorded,
    clean_free_text,
    commit_proposal,
    describe_commit,
    describe_recorded_commit,
)
from heldout.client.transaction import Transaction
from heldout.custody.authority.actors import ACTORS
from heldout.custody.authority.key_changes import KeyCompromised, KeyReplaced, KeyRotated
from heldout.custody.model import get_or_refuse
from heldout.custody.storage.resealing import (
    PartsResealed,
    find_keys_with_copy,
    find_keys_without_copy,
    list_live_sealed_parts,
)
from heldout.files.key_files import read_public_key
from heldout.ledger.events import Event
from heldout.paths import PathName


def rotate_key(ledger: Connection, new_key: PathName, *, passphrase: Passphrase = None) -> Recorded:
    """Replace your key with the private key file `new_key`, which gets your sealed data."""
    # The private half, so that nobody locks themselves out with a key that they do not hold.
    public = Connection(key=new_key, passphrase=passphrase).key.public

    def decide(transaction: Transaction) -> list[Event]:
        event = KeyRotated(transaction.actor, public)
        return [event, *make_reseal_events(transaction.copy_with_events(event), transaction.actor)]

    return describe_recorded_commit(ledger, ledger.commit(decide))


def replace_key(
    ledger: Connection,
    actor: str,
    public_key: PathName,
    *,
    reason: str,
    idempotency_key: str | None = None,
) -> Proposed:
    """Propose a new key for an actor who lost theirs."""
    action = KeyReplaced(
        actor, read_public_key(Path(public_key)), clean_free_text(reason, "--reason")
    )
    return commit_proposal(ledger, action, idempotency_key)


def declare_compromised(
    ledger: Connection,
    actor: str,
    position: int | None = None,
    *,
    reason: str,
    replacement: PathName | None = None,
    only_that_key: bool = False,
    idempotency_key: str | None = None,
) -> Proposed | Recorded:
    """Declare that an actor's keys may have been stolen, from the event at `position` or from now.

    Ending your own key from now, with no `replacement`, is recorded at once. All else is proposed.
    `only_that_key` spares the keys that replaced the stolen key under review.
    """
    key = read_public_key(Path(replacement)) if replacement else None
    details = clean_free_text(reason, "--reason"), key, only_that_key

    def decide(transaction: Transaction) -> list[Event]:
        start = transaction.view.checkpoint.size + 1 if position is None else position
        event = KeyCompromised(actor, start, *details)
        at_once = transaction.actor == actor and position is None and not key
        return [event if at_once else transaction.propose(event)]

    commit = ledger.commit(decide, idempotency_key, lambda: ("stolen", actor, position, details))
    return describe_commit(ledger, commit)


def reseal(ledger: Connection, *, again_for: str | None = None) -> Recorded:
    """Encrypt the sealed data that you can read for the keys that are entitled to it and lack it.

    `again_for` names an actor whose recorded copies do not open, and who gets new ones.
    """
    return describe_recorded_commit(
        ledger, ledger.commit(lambda w: make_reseal_events(w, again_for, again=bool(again_for)))
    )


def make_reseal_events(
    transaction: Transaction, only: str | None, *, again: bool = False
) -> list[Event]:
    state, copies = transaction.state, []
    wanted = get_or_refuse(state, ACTORS, only).keys[-1].id if only else None
    for part, sealed in list_live_sealed_parts(state):
        # A grant that has yet to begin gets its parts when it has, by a later resealing.
        keys = (
            part.find_reader_keys(state, transaction.time)
            if again
            else find_keys_without_copy(state, part, sealed, transaction.time)
        )
        if only == transaction.actor and wanted not in find_keys_with_copy(state, sealed):
            keys |= part.find_keeper_keys(
                state, transaction.time
            )  # A rotation passes a spare copy on too.
        keys = {number: key for number, key in keys.items() if wanted in (None, number)}
        if keys and transaction.can_unseal(sealed, part):
            copies.append(transaction.reseal(transaction.unseal(sealed, part), keys))
    return [PartsResealed(tuple(copies))] if copies else []
