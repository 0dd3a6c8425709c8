"""Generating a key pair, creating a ledger, and forgetting which ledger a location held."""

import secrets
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from heldout.client.connection import Connection
from heldout.custody.authority.actors import Role
from heldout.custody.authority.founding import FoundingActor, LedgerCreated
from heldout.errors import BadInput
from heldout.files import spelling
from heldout.files.file_io import translate_os_errors
from heldout.files.key_files import read_public_key
from heldout.ledger import atomic_files
from heldout.ledger.events import Step
from heldout.ledger.home import Home
from heldout.ledger.keys import Ed25519SigningKey, SshPublicKeyString
from heldout.ledger.log import EventsToCommit, format_current_utc_time
from heldout.ledger.state import State
from heldout.paths import PathName
from heldout.projections.next_steps import SuggestedNextCommand, list_suggested_next_commands
from heldout.projections.results import Result


class KeyPair(Result, frozen=True):
    """The two files of a new key, and its public half as text."""

    private_file: str
    public_file: str
    public_key: str


class Founded(Result, frozen=True):
    """A new ledger's id, location and first actors."""

    ledger: str
    location: str
    actors: list[FoundingActor]
    replaces: str | None
    """The id of a different ledger that this client saw at this location before."""
    next: list[SuggestedNextCommand]


class Forgotten(Result, frozen=True):
    """A location, and the id of the ledger that this client no longer expects there."""

    location: str
    ledger: str | None


def keygen(path: PathName, *, passphrase: str | None = None) -> KeyPair:
    """Write a new OpenSSH Ed25519 key to `path` and `path`.pub. Never replaces a file."""
    private, public = Path(path), Path(f"{Path(path)}.pub")
    key = Ed25519SigningKey(secrets.token_bytes(32))
    with translate_os_errors(private):
        for file in (private, public):
            if file.exists() or file.is_symlink():
                raise BadInput("file_exists", f"{file} already exists.", "Give another name.")
        private.parent.mkdir(parents=True, exist_ok=True)
        try:
            with atomic_files.write_file_atomically(public) as out:
                out.write(f"{key.public}\n".encode())
            with atomic_files.write_file_atomically(private, 0o600) as out:
                out.write(key.to_openssh_private_key(passphrase))
        finally:
            # Half a pair would be of no use, and would stand in the way of another try.
            if not private.exists():
                public.unlink(missing_ok=True)
    return KeyPair(str(private), str(public), key.public)


def init(
    ledger: Connection,
    name: str,
    *,
    reviewers: Mapping[str, PathName] | None = None,
    custodians: Mapping[str, PathName] | None = None,
    runners: Mapping[str, PathName] | None = None,
    solo: bool = False,
) -> Founded:
    """Create the ledger, with its key's holder as the custodian `name`.

    The mappings go from an actor's name to their .pub file. One name may hold several roles.
    With `solo`, nothing ever waits for review, and no result authorizes.
    """
    roles: dict[tuple[str, SshPublicKeyString], set[Role]] = {(name, ledger.private_signing_key.public): {"custodian"}}
    others: dict[Role, Mapping[str, PathName] | None] = {
        "custodian": custodians,
        "reviewer": reviewers,
        "runner": runners,
    }
    for role, files in others.items():
        for actor, file in (files or {}).items():
            roles.setdefault((actor, read_public_key(Path(file))), set()).add(role)
    actors = [
        FoundingActor(spelling.require_valid_name(actor, "an actor"), key, tuple(sorted(held)))
        for (actor, key), held in roles.items()
    ]
    created = LedgerCreated(secrets.token_hex(32), tuple(actors), Home("folder", "0" * 64), solo)
    # Tried first, so that a refusal leaves no empty store behind.
    Step(State(), name, format_current_utc_time(), 0, lambda address: b"").preview_follow_up_events(created)
    log = ledger.ledger_log
    log.store.create_store_if_missing()
    created = replace(created, home=log.store.get_home_with_physical_id())
    replaces = log.write_first_ledger_commit(ledger.private_signing_key, EventsToCommit(name, [created]))
    view = log.read_latest_ledger_snapshot()
    return Founded(view.checkpoint.ledger, log.store.location, actors, replaces, list_suggested_next_commands(view))


def forget(ledger: Connection) -> Forgotten:
    """Forget which ledger was at this location, so that another is accepted. Checkpoints stay."""
    log = ledger.ledger_log
    return Forgotten(log.store.location, log.client_state.forget_ledger_at_location(log.store.place))
