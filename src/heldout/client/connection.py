"""The connection to a ledger, through which every operation reads and commits."""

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
    """The stream and position of a commit's first event."""

    stream: str
    position: int
    repeated: bool
    """True if the commit was made by an earlier call with the same idempotency key."""
    admitted: Admitted | None = None

    @property
    def is_proposal(self) -> bool:
        return self.stream.startswith("proposal/")


class Connection:
    """A ledger's log and the user's signing key, opened on first use. `Ledger` wraps this."""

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
        self._no_folder_error: StoreFailed | None = None
        """The error that a write raises, if the log was opened with no folder for checkpoints."""
        self._opening = Lock()
        self.confirm: Callable[[list[str]], None] = lambda losses: None
        """Called in a solo ledger with what a commit would end for good. It raises to cancel."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        if self._log:
            self._log.close()
        self._log = self._no_folder_error = None

    @property
    def log(self) -> Log:
        return self.open_log(None)

    def open_log(self, pin: Pin | None) -> Log:
        """Return the ledger's log, opening it on first use.

        With a pin, the log opens even for a user with no home folder to keep checkpoints in. Such
        a replay is as safe as on a clean machine, which has no checkpoints either.
        """
        with self._opening:
            if not self._log:
                store = store_at(self._given, self.session)
                self._no_folder_error = missing_folder() if pin else None
                folder = None if self._no_folder_error else default_folder()
                self._log = Log(store, ClientState(folder, _edition()), RULEBOOK)
            return self._log

    def not_home(self) -> Refused | None:
        """Return a refusal if the store last read is a mirror, or the ledger has moved from it."""
        return self._log.not_home() if self._log else None

    def local_paths(self) -> list[Path]:
        """Return the absolute paths of the key file and, if it is local, the ledger's folder."""
        paths = None if is_remote(self._given) else self._given, self._key_file
        return [Path(path).absolute() for path in paths if path]

    def environment(self) -> dict[str, str]:
        """Return the environment variables that name this ledger. They may hold a password."""
        return {"HELDOUT_LEDGER": self._given}

    @cached_property
    def key(self) -> PrivateKey:
        from heldout.files.key_files import read_private_key

        if not self._key_file:
            raise BadInput(
                "no_key", "This needs your private key.", "Give --key FILE, or set HELDOUT_KEY."
            )
        passphrase = self._passphrase
        ask = passphrase if callable(passphrase) else lambda: passphrase
        return read_private_key(Path(self._key_file), ask)

    def view(self, at: int | None = None) -> View:
        """Return the ledger's current state, or its state after the first `at` events."""
        return self.log.current() if at is None else self.log.at([at])[0]

    def view_if_any(self) -> View | None:
        """Return the latest view, or None if no ledger was named and none was found."""
        return self.view() if self._is_chosen else unless_absent(self.view)

    def key_holder(self, view: View | None = None) -> Transaction | None:
        """Begin a transaction, or return None if the user has no key that this ledger accepts."""
        view = view or self.view()
        try:
            return self.begin(view) if self._key_file else None
        except (BadInput, Refused):
            return None

    def name_opener(self) -> OpenNames:
        """Return a function that decrypts a list of repository names, if the user's key can."""
        get_reader = cache(self.key_holder)

        def open_names(listed: NameList) -> bytes | None:
            reader = get_reader()
            return reader.names_if_readable(listed) if reader else None

        return cache(open_names)

    def replayed(self, at: int | None = None, pin: Pin | None = None) -> View:
        """Return the ledger's state by replaying its events, without using any cache."""
        log = self.open_log(pin)
        return log.replay(pin).view() if at is None else log.at([at], pin)[0]

    def time(self, view: View, at: int | None) -> str:
        """Return the current time, or the time of `view` if a past position was asked for."""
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
        """Append the events that `decide` returns. It is called again if another writer wins.

        `request` returns the operation's arguments, which tell a retry from a different request
        under the same idempotency key. Returns None if there was nothing to append.
        """
        if self._no_folder_error:
            raise self._no_folder_error
        keyed_request = None
        if idempotency_key:
            key = digest(os.fsencode(idempotency_key))
            keyed_request = Request(key, self.key.fingerprint(encode((key, request()))))
        transaction: Transaction | None = None
        earlier: Committed | None = None
        is_binding = False

        def attempt(view: View) -> Decision | None:
            nonlocal earlier, transaction, is_binding
            transaction = Transaction(self.key, view, self.confirm, transaction)
            earlier = _answered(transaction, keyed_request) if keyed_request else None
            events = () if earlier else decide(transaction)
            is_binding = bool(events) and not at_mirror and _must_bind(transaction, events)
            if not events:
                return None
            if is_binding:
                return Decision(transaction.actor, [binding_of(self.log.store)])
            return Decision(transaction.actor, events, keyed_request, transaction.artifacts)

        append = partial(self.log.append, read_back=read_back, at_mirror=at_mirror)
        admitted = append(self.key, attempt)
        if is_binding:
            admitted = append(self.key, attempt)
        if admitted is None:
            return earlier
        return Committed(admitted.entries[0].stream, admitted.entries[0].position, False, admitted)


def binding_of(store: Store) -> HomeBound:
    return HomeBound(store.bound_home().physical or "")


def _must_bind(transaction: Transaction, events: Sequence[Event]) -> bool:
    """Return whether a version 1 ledger must record its store's identity before these events."""
    if home_of(transaction.state).physical or isinstance(events[0], HomeBound):
        return False
    transaction.step().admit(events[0])
    return may_bind(transaction.state, transaction.actor)


def _nearest_ledger() -> Path:
    """Look for .heldout in the current folder and each one above, as git looks for .git."""
    here = Path(".heldout")
    with suppress(OSError):
        if not here.exists():
            above = (folder / here for folder in Path.cwd().parents)
            return next(filter(Path.is_dir, above), here)
    return here


def _answered(transaction: Transaction, request: Request) -> Committed | None:
    earlier = transaction.state.get(REQUESTS, f"{transaction.actor}/{request.key}")
    if earlier and earlier.fingerprint != request.fingerprint:
        raise BadInput(
            "idempotency_key_reused",
            f"This idempotency key was used for another request, at event {earlier.position}.",
            "Use a new key for a new request.",
        )
    return Committed(earlier.stream, earlier.position, True) if earlier else None


@cache
def _edition() -> str:
    """Return a digest of the rules' source. Cached state is valid only for that code."""
    package, hasher = Path(__file__).parent.parent, sha256()
    for pattern in ("ledger/*.py", "statistics/*.py", "custody/**/*.py", "kinds/*/*_rules.py"):
        for module in sorted(package.glob(pattern)):
            hasher.update(module.read_bytes())
    return hasher.hexdigest()
