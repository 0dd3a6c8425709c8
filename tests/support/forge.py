"""What a key holder with a client of their own can write: well-signed commits under no rule."""

import os
import shutil
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

import msgspec

import heldout
from heldout.custody.authority.actors import ACTORS_TABLE
from heldout.custody.reviews.approvals import ProposalApproved
from heldout.custody.reviews.proposals import PROPOSALS_TABLE, make_proposal
from heldout.ledger import merkle, signed_notes
from heldout.ledger.encoding import digest, encode
from heldout.ledger.encryption import encrypt_salted_plaintext, prefix_salt_and_subject
from heldout.ledger.events import Entry
from support.cli import refused
from support.connections import get_connection


def sql(team, statement, *values):
    with closing(sqlite3.connect(team.ledger / "ledger.sqlite3")) as connection, connection:
        return connection.execute(statement, values).fetchall()


def view(team):
    with heldout.Ledger(team.ledger) as ledger:
        return get_connection(ledger).replay_ledger_from_start()


def put(team, data):
    (team.ledger / "artifacts" / digest(data)).write_bytes(data)
    return digest(data)


def sealed(team, content, subject, to):
    key = view(team).state.get_existing(ACTORS_TABLE, to).keys[-1]
    part, ciphertext = encrypt_salted_plaintext(prefix_salt_and_subject(content, subject), {key.id: key.key})
    put(team, ciphertext)
    return part


def public_key(team, name):
    return get_connection(heldout.Ledger(key=team.key(name))).private_signing_key.public


def forge(team, *events, by="custodian", key=None, edit=None, **fields):
    """Append one commit. `fields` go into its last entry, and `edit` changes that entry's bytes."""
    rows = sql(team, "SELECT stream, body FROM events ORDER BY position")
    versions, bodies = Counter(stream for stream, _ in rows), [body for _, body in rows]
    for number, event in enumerate(events, 1):
        versions[event.stream] += 1
        last, place = number == len(events), (len(bodies) + 1, event.stream, versions[event.stream])
        entry = Entry(*place, by, "2027-01-01T00:00:00Z", last, event)
        body = encode(msgspec.structs.replace(entry, **fields) if last else entry)
        bodies.append(edit(body) if edit and last else body)
        sql(team, "INSERT INTO events VALUES (?, ?, ?, ?, ?)", *place, event.topic(), bodies[-1])
    leaves = [merkle.hash_merkle_leaf(body) for body in bodies]
    text = signed_notes.MerkleCheckpoint(
        leaves[0].hex(), len(leaves), merkle.EMPTY_MERKLE_TREE.with_leaves_appended(leaves).compute_merkle_root()
    ).format_checkpoint_text()
    note = signed_notes.sign_note(text, by, get_connection(heldout.Ledger(key=team.key(key or by))).private_signing_key)
    sql(team, "INSERT INTO commits VALUES (?, ?)", len(bodies), note)
    return len(bodies)


def proposal(team, action):
    now = view(team)
    return make_proposal(action, now.state, now.checkpoint.size + 1)


def approval(team, proposed):
    """The approval of a proposal, and the event that it brings about."""
    row = view(team).state.get_existing(PROPOSALS_TABLE, proposed["proposal"])
    return ProposalApproved(row.id, row.compute_proposed_event_digest(), "none"), row.action


def breaks(rule, team, *events, **options):
    """The commit is well signed, and `verify` refuses it for this rule and names its event."""
    end = forge(team, *events, **options)
    error = refused("broken_rule", "verify", *team.options(), code=1)
    assert error["rule"] == rule
    assert end - len(events) < error["position"] <= end
    assert f"Event {error['position']}:" in error["message"]


def restore_in_place(team, backup):
    """Put a folder's old content into its own files, as going back to a snapshot does."""
    overwrite(team.ledger, backup)


def overwrite(folder, saved):
    """Make a folder hold what another does. Each path that both have keeps its inode."""
    for path in sorted(Path(folder).rglob("*"), reverse=True):
        if not Path(saved, path.relative_to(folder)).exists():
            path.rmdir() if path.is_dir() else path.unlink()
        elif path.is_file() and not os.access(path, os.W_OK):
            path.unlink()
    shutil.copytree(saved, folder, dirs_exist_ok=True)
