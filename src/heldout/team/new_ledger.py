"""Generating a key pair, creating a ledger, and forgetting which ledger a location held."""

import secrets
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from heldout.client.connection import Connection
from heldout.custody.authority.actors import Role
from heldout.custody.authority.founding import Founder, LedgerCreated
from heldout.errors import BadInput
from heldout.files import spelling
from heldout.files.file_io import translate_os_errors
from heldout.files.key_files import read_public_key
from heldout.ledger import atomic_files
from heldout.ledger.events import Step
from heldout.ledger.home import Home
from heldout.ledger.keys import PrivateKey, PublicKey
from heldout.ledger.log import CommitRequest, utc_timestamp
from heldout.ledger.state import State
from heldout.paths import PathName
from heldout.projections.next_steps import NextStep, list_next_steps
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
    actors: list[Founder]
    replaces: str | None
    """The id of a different ledger that this client saw at this location before."""
    next: list[NextStep]


class Forgotten(Result, frozen=True):
    """A location, and the id of the ledger that this client no longer expects there."""

    location: str
    ledger: str | None


def keygen(path: PathName, *, passphrase: str | None = None) -> KeyPair:
    """Write a new OpenSSH Ed25519 key to `path` and `path`.pub. Never replaces a file."""
    private, public = Path(path), Path(f"{Path(path)}.pub")
    key = PrivateKey(secrets.token_bytes(32))
    with translate_os_errors(private):
        for file in (private, public):
            if file.exists() or file.is_symlink():
                raise BadInput("file_exists", f"{file} already exists.", "Give another name.")
        private.parent.mkdir(parents=True, exist_ok=True)
        try:
            with atomic_files.write_atomically(public) as out:
                out.write(f"{key.public}\n".encode())
            with atomic_files.write_atomically(private, 0o600) as out:
                out.write(key.to_openssh(passphrase))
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
    roles: dict[tuple[str, PublicKey], set[Role]] = {(name, ledger.key.public): {"custodian"}}
    others: dict[Role, Mapping[str, PathName] | None] = {
        "custodian": custodians,
        "reviewer": reviewers,
        "runner": runners,
    }
    for role, files in others.items():
        for actor, file in (files or {}).items():
            roles.setdefault((actor, read_public_key(Path(file))), set()).add(role)
    actors = [
        Founder(spelling.parse_name(actor, "an actor"), key, tuple(sorted(held)))
        for (actor, key), held in roles.items()
    ]
    created = LedgerCreated(secrets.token_hex(32), tuple(actors), Home("folder", "0" * 64), solo)
    # Tried first, so that a refusal leaves no empty store behind.
    Step(State(), name, utc_timestamp(), 0, lambda address: b"").preview_consequences(created)
    log = ledger.log
    log.store.create_if_missing()
    created = replace(created, home=log.store.get_bound_home())
    replaces = log.write_first_commit(ledger.key, CommitRequest(name, [created]))
    view = log.read_latest_view()
    return Founded(
        view.checkpoint.ledger, log.store.location, actors, replaces, list_next_steps(view)
    )


def forget(ledger: Connection) -> Forgotten:
    """Forget which ledger was at this location, so that another is accepted. Checkpoints stay."""
    log = ledger.log
    return Forgotten(log.store.location, log.client_state.forget_location(log.store.place))
