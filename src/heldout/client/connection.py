"""An open ledger, and the one way to write to it."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, cached_property, partial
from hashlib import sha256
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, NamedTuple, Self

from heldout.client.transaction import Transaction
from heldout.custody.reservations.name_lists import NameList, OpenNames
from heldout.custody.rulebook import RULEBOOK
from heldout.custody.storage.home_changes import HomeBound, may_bind
from heldout.errors import BadInput, Refused, StoreFailed, without_passwords
from heldout.ledger.chain import REQUESTS, Admitted, View
from heldout.ledger.client_state import ClientState, default_folder, missing_folder
from heldout.ledger.encoding import digest, encode
from heldout.ledger.events import Event, Request
from heldout.ledger.home import home_of
from heldout.ledger.keys import PrivateKey
from heldout.ledger.log import Decision, Log, now
from heldout.ledger.pins import Pin
from heldout.ledger.store import Store, unless_absent
from heldout.paths import PathName
from heldout.stores.locations import is_remote, store_at

if TYPE_CHECKING:
    from boto3 import Session

Passphrase = str | Callable[[], str] | None


class Committed(NamedTuple):
    """Where a commit's first event is."""

    stream: str
    position: int
    repeated: bool
    """True if an earlier call with the same idempotency key made it."""
    admitted: Admitted | None = None

    @property
    def is_proposal(self) -> bool:
        return self.stream.startswith("proposal/")


class Connection:
    """A ledger, and the key that signs for its user. Reading needs no key.

    `location` is a folder, or a postgresql:// or s3:// URL. It, `key` and `passphrase` default to
    HELDOUT_LEDGER (or the nearest .heldout, here or above), HELDOUT_KEY and HELDOUT_PASSPHRASE.
    `session` is a `boto3.Session` for every S3 access, in place of the default credentials.
    Nothing is opened until it is needed. Use it in a `with` block.
    """

    def __init__(
        self,
        location: PathName | None = None,
        key: PathName | None = None,
        passphrase: Passphrase = None,
        *,
        session: "Session | None" = None,
    ) -> None:
        self.session = session
        chosen = location or os.environ.get("HELDOUT_LEDGER")
        self._given, self._is_chosen = os.fspath(chosen or _nearest_ledger()), bool(chosen)
        self.location = without_passwords(self._given)
        self._key_file = key or os.environ.get("HELDOUT_KEY")
        self._passphrase = passphrase or os.environ.get("HELDOUT_PASSPHRASE")
        self._log: Log | None = None
        self._without_folder: StoreFailed | None = None
        """Why the open log keeps no checkpoints, if it keeps none."""
        self._opening = Lock()
        self.confirm: Callable[[list[str]], None] = lambda losses: None
        """In a solo ledger, this first hears what a step would end for good, and may raise."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        if self._log:
            self._log.close()
        self._log = self._without_folder = None

    @property
    def log(self) -> Log:
        return self.open_log(None)

    def open_log(self, pin: Pin | None) -> Log:
        """Return the log. For a replay with a pin, it opens even for a user with no home folder.

        That replay is as safe as on a clean machine, which has no checkpoints either.
        """
        with self._opening:
            if not self._log:
                store = store_at(self._given, self.session)
                self._without_folder = missing_folder() if pin else None
                folder = None if self._without_folder else default_folder()
                self._log = Log(store, ClientState(folder, _edition()), RULEBOOK)
            return self._log

    def not_home(self) -> Refused | None:
        """If what was last read came from a mirror, or from a home that the ledger has left."""
        return self._log.not_home() if self._log else None

    def local_paths(self) -> list[Path]:
        """Of the ledger and the key."""
        paths = None if is_remote(self._given) else self._given, self._key_file
        return [Path(path).absolute() for path in paths if path]

    def environment(self) -> dict[str, str]:
        """For another reader of the same ledger. It may hold a password."""
        return {"HELDOUT_LEDGER": self._given}

    @cached_property
    def key(self) -> PrivateKey:
        from heldout.files.key_files import read_private_key

        if not self._key_file:
            raise BadInput(
                "no_key", "This needs your private key.", "Give --key FILE, or set HELDOUT_KEY."
            )
        given = self._passphrase
        return read_private_key(Path(self._key_file), given if callable(given) else lambda: given)

    def view(self, at: int | None = None) -> View:
        return self.log.current() if at is None else self.log.at([at])[0]

    def view_if_any(self) -> View | None:
        """Return the latest view, or None if no ledger was named and none is to be found."""
        return self.view() if self._is_chosen else unless_absent(self.view)

    def key_holder(self, view: View | None = None) -> Transaction | None:
        """Return what this user's key can open, or None if they have no key of this ledger's."""
        view = view or self.view()
        try:
            return self.begin(view) if self._key_file else None
        except (BadInput, Refused):
            return None

    def name_opener(self) -> OpenNames:
        """Return what opens a list of repositories' names. It opens none without a key."""
        holder = cache(self.key_holder)

        def open_names(listed: NameList) -> bytes | None:
            reader = holder()
            return reader.names_if_readable(listed) if reader else None

        return cache(open_names)

    def replayed(self, at: int | None = None, pin: Pin | None = None) -> View:
        """Like `view`, but by the events alone."""
        log = self.open_log(pin)
        return log.replay(pin).view() if at is None else log.at([at], pin)[0]

    def time(self, view: View, at: int | None) -> str:
        """The clock's, unless an earlier position was asked for."""
        return now() if at is None else view.time

    def begin(self, view: View) -> Transaction:
        return Transaction(self.key, view, self.confirm)

    def commit(
        self,
        decide: Callable[[Transaction], Sequence[Event]],
        idempotency_key: str | None = None,
        request: Callable[[], object] = lambda: None,
        *,
        read_back: bool = False,
        at_mirror: bool = False,
    ) -> Committed | None:
        """Append what `decide` returns, if anything. It runs again after a lost race.

        `request` gives what was asked for, to tell a retry from another use of its key.
        """
        if self._without_folder:
            raise self._without_folder
        asked = None
        if idempotency_key:
            key = digest(os.fsencode(idempotency_key))
            asked = Request(key, self.key.fingerprint(encode((key, request()))))
        transaction: Transaction | None = None
        earlier: Committed | None = None
        is_binding = False

        def decision(view: View) -> Decision | None:
            nonlocal earlier, transaction, is_binding
            transaction = Transaction(self.key, view, self.confirm, transaction)
            earlier = _answered(transaction, asked) if asked else None
            events = () if earlier else decide(transaction)
            is_binding = bool(events) and not at_mirror and _must_bind(transaction, events)
            if is_binding:
                return Decision(transaction.actor, [binding_of(self.log.store)])
            return (
                Decision(transaction.actor, events, asked, transaction.artifacts)
                if events
                else None
            )

        append = partial(self.log.append, read_back=read_back, at_mirror=at_mirror)
        admitted = append(self.key, decision)
        if is_binding:
            admitted = append(self.key, decision)
        if admitted is None:
            return earlier
        return Committed(admitted.entries[0].stream, admitted.entries[0].position, False, admitted)


def binding_of(store: Store) -> HomeBound:
    return HomeBound(store.bound_home().physical or "")


def _must_bind(transaction: Transaction, events: Sequence[Event]) -> bool:
    """A home of format version 1 is bound just before its next write, unless that is refused."""
    if home_of(transaction.state).physical or isinstance(events[0], HomeBound):
        return False
    transaction.step().admit(events[0])
    return may_bind(transaction.state, transaction.actor)


def _nearest_ledger() -> Path:
    """Look for .heldout here and in each folder above, as git looks for its own."""
    here = Path(".heldout")
    with suppress(OSError):
        if not here.exists():
            above = (folder / here for folder in Path.cwd().parents)
            return next((each for each in above if each.is_dir()), here)
    return here


def _answered(transaction: Transaction, asked: Request) -> Committed | None:
    earlier = transaction.state.get(REQUESTS, f"{transaction.actor}/{asked.key}")
    if earlier and earlier.fingerprint != asked.fingerprint:
        raise BadInput(
            "idempotency_key_reused",
            f"This idempotency key was used for another request, at event {earlier.position}.",
            "Use a new key for a new request.",
        )
    return Committed(earlier.stream, earlier.position, True) if earlier else None


@cache
def _edition() -> str:
    """Return a digest of the rules' source. Cached state is valid only for that code."""
    package, edition = Path(__file__).parent.parent, sha256()
    for pattern in ("ledger/*.py", "statistics/*.py", "custody/**/*.py", "kinds/*/*_rules.py"):
        for module in sorted(package.glob(pattern)):
            edition.update(module.read_bytes())
    return edition.hexdigest()
