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
from heldout.custody.reservations.name_lists import RepositoryNameListReader, RepositoryNameListRef
from heldout.custody.rulebook import CUSTODY_EVENT_RULEBOOK
from heldout.custody.storage.home_changes import HomeBound, may_actor_bind_home_store
from heldout.errors import BadInput, Refused, StoreFailed, mask_passwords
from heldout.ledger.chain import IDEMPOTENCY_KEYS_TABLE, VerifiedLedgerCommit, View
from heldout.ledger.client_state import (
    LocalCheckpointDatabase,
    find_state_folder_creation_error,
    get_default_client_state_folder,
)
from heldout.ledger.encoding import digest, encode
from heldout.ledger.events import Event, IdempotencyKeyAndFingerprint
from heldout.ledger.home import get_current_home_store
from heldout.ledger.keys import Ed25519SigningKey
from heldout.ledger.log import EventsToCommit, LedgerLogWriter, format_current_utc_time
from heldout.ledger.pins import TrustedLedgerCheckpoint
from heldout.ledger.store import LedgerStoreBackend, none_if_no_ledger
from heldout.paths import PathName
from heldout.stores.locations import is_remote_location, open_ledger_store

if TYPE_CHECKING:
    from boto3 import Session

PassphraseOrCallback = str | Callable[[], str] | None


class LedgerCommitResult(NamedTuple):
    """The stream and position of a commit's first event."""

    stream: str
    position: int
    repeated: bool
    """True if the commit was made by an earlier call with the same idempotency key."""
    admitted: VerifiedLedgerCommit | None = None

    @property
    def is_proposal_commit(self) -> bool:
        return self.stream.startswith("proposal/")


class Connection:
    """A ledger's log and the user's signing key, opened on first use. `Ledger` wraps this."""

    def __init__(
        self,
        location: PathName | None = None,
        key: PathName | None = None,
        passphrase: PassphraseOrCallback = None,
        *,
        session: "Session | None" = None,
    ) -> None:
        self.session = session
        chosen = location or os.environ.get("HELDOUT_LEDGER")
        self._given, self._is_chosen = os.fspath(chosen or _find_nearest_ledger()), bool(chosen)
        self.location = mask_passwords(self._given)
        self._key_file = key or os.environ.get("HELDOUT_KEY")
        self._passphrase = passphrase or os.environ.get("HELDOUT_PASSPHRASE")
        self._log: LedgerLogWriter | None = None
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
    def ledger_log(self) -> LedgerLogWriter:
        return self.open_ledger_log(None)

    def open_ledger_log(self, pin: TrustedLedgerCheckpoint | None) -> LedgerLogWriter:
        """Return the ledger's log, opening it on first use.

        With a pin, the log opens even for a user with no home folder to keep checkpoints in. Such
        a replay is as safe as on a clean machine, which has no checkpoints either.
        """
        with self._opening:
            if not self._log:
                store = open_ledger_store(self._given, self.session)
                self._no_folder_error = find_state_folder_creation_error() if pin else None
                folder = None if self._no_folder_error else get_default_client_state_folder()
                self._log = LedgerLogWriter(
                    store, LocalCheckpointDatabase(folder, _hash_ledger_rules_source_code()), CUSTODY_EVENT_RULEBOOK
                )
            return self._log

    def find_mirror_or_moved_refusal(self) -> Refused | None:
        """Return a refusal if the store last read is a mirror, or the ledger has moved from it."""
        return self._log.find_why_store_refuses_writes() if self._log else None

    def list_ledger_and_key_file_paths(self) -> list[Path]:
        """Return the absolute paths of the key file and, if it is local, the ledger's folder."""
        paths = None if is_remote_location(self._given) else self._given, self._key_file
        return [Path(path).absolute() for path in paths if path]

    def make_ledger_location_env_vars(self) -> dict[str, str]:
        """Return the environment variables that name this ledger. They may hold a password."""
        return {"HELDOUT_LEDGER": self._given}

    @cached_property
    def private_signing_key(self) -> Ed25519SigningKey:
        from heldout.files.key_files import read_private_key

        if not self._key_file:
            raise BadInput("no_key", "This needs your private key.", "Give --key FILE, or set HELDOUT_KEY.")
        passphrase = self._passphrase
        ask = passphrase if callable(passphrase) else lambda: passphrase
        return read_private_key(Path(self._key_file), ask)

    def view(self, at: int | None = None) -> View:
        """Return the ledger's current state, or its state after the first `at` events."""
        return (
            self.ledger_log.read_latest_ledger_snapshot()
            if at is None
            else self.ledger_log.read_snapshots_at_positions([at])[0]
        )

    def read_view_if_ledger_exists(self) -> View | None:
        """Return the latest view, or None if no ledger was named and none was found."""
        return self.view() if self._is_chosen else none_if_no_ledger(self.view)

    def begin_transaction_if_signer_valid(self, view: View | None = None) -> Transaction | None:
        """Begin a transaction, or return None if the user has no key that this ledger accepts."""
        view = view or self.view()
        try:
            return self.begin_ledger_transaction(view) if self._key_file else None
        except (BadInput, Refused):
            return None

    def make_repository_names_decrypter(self) -> RepositoryNameListReader:
        """Return a function that decrypts a list of repository names, if the user's key can."""
        get_reader = cache(self.begin_transaction_if_signer_valid)

        def open_names(listed: RepositoryNameListRef) -> bytes | None:
            reader = get_reader()
            return reader.read_repository_names_if_allowed(listed) if reader else None

        return cache(open_names)

    def replay_ledger_from_start(self, at: int | None = None, pin: TrustedLedgerCheckpoint | None = None) -> View:
        """Return the ledger's state by replaying its events, without using any cache."""
        log = self.open_ledger_log(pin)
        return (
            log.replay_and_verify_whole_log(pin).get_ledger_snapshot()
            if at is None
            else log.read_snapshots_at_positions([at], pin)[0]
        )

    def get_current_or_as_of_time(self, view: View, at: int | None) -> str:
        """Return the current time, or the time of `view` if a past position was asked for."""
        return format_current_utc_time() if at is None else view.last_commit_time

    def begin_ledger_transaction(self, view: View) -> Transaction:
        return Transaction(self.private_signing_key, view, self.confirm)

    def commit_ledger_events(
        self,
        decide: Callable[[Transaction], Sequence[Event]],
        idempotency_key: str | None = None,
        request: Callable[[], object] = lambda: None,
        *,
        read_back: bool = False,
        at_mirror: bool = False,
    ) -> LedgerCommitResult | None:
        """Append the events that `decide` returns. It is called again if another writer wins.

        `request` returns the operation's arguments, which tell a retry from a different request
        under the same idempotency key. Returns None if there was nothing to append.
        """
        if self._no_folder_error:
            raise self._no_folder_error
        keyed_request = None
        if idempotency_key:
            key = digest(os.fsencode(idempotency_key))
            keyed_request = IdempotencyKeyAndFingerprint(
                key, self.private_signing_key.compute_hmac_hex(encode((key, request())))
            )
        transaction: Transaction | None = None
        earlier: LedgerCommitResult | None = None
        is_binding = False

        def attempt(view: View) -> EventsToCommit | None:
            nonlocal earlier, transaction, is_binding
            transaction = Transaction(self.private_signing_key, view, self.confirm, transaction)
            earlier = _find_commit_by_idempotency_key(transaction, keyed_request) if keyed_request else None
            events = () if earlier else decide(transaction)
            is_binding = bool(events) and not at_mirror and _must_bind_home_store_first(transaction, events)
            if not events:
                return None
            if is_binding:
                return EventsToCommit(transaction.actor, [make_home_bound_event(self.ledger_log.store)])
            return EventsToCommit(transaction.actor, events, keyed_request, transaction.artifacts)

        append = partial(self.ledger_log.decide_and_append_commit, read_back=read_back, at_mirror=at_mirror)
        admitted = append(self.private_signing_key, attempt)
        if is_binding:
            admitted = append(self.private_signing_key, attempt)
        if admitted is None:
            return earlier
        return LedgerCommitResult(admitted.entries[0].stream, admitted.entries[0].position, False, admitted)


def make_home_bound_event(store: LedgerStoreBackend) -> HomeBound:
    return HomeBound(store.get_home_with_physical_id().physical or "")


def _must_bind_home_store_first(transaction: Transaction, events: Sequence[Event]) -> bool:
    """Return whether a version 1 ledger must record its store's identity before these events."""
    if get_current_home_store(transaction.state).physical or isinstance(events[0], HomeBound):
        return False
    transaction.make_rule_checking_step().admit(events[0])
    return may_actor_bind_home_store(transaction.state, transaction.actor)


def _find_nearest_ledger() -> Path:
    """Look for .heldout in the current folder and each one above, as git looks for .git."""
    here = Path(".heldout")
    with suppress(OSError):
        if not here.exists():
            above = (folder / here for folder in Path.cwd().parents)
            return next(filter(Path.is_dir, above), here)
    return here


def _find_commit_by_idempotency_key(
    transaction: Transaction, request: IdempotencyKeyAndFingerprint
) -> LedgerCommitResult | None:
    earlier = transaction.state.get(IDEMPOTENCY_KEYS_TABLE, f"{transaction.actor}/{request.key}")
    if earlier and earlier.fingerprint != request.fingerprint:
        raise BadInput(
            "idempotency_key_reused",
            f"This idempotency key was used for another request, at event {earlier.position}.",
            "Use a new key for a new request.",
        )
    return LedgerCommitResult(earlier.stream, earlier.position, True) if earlier else None


@cache
def _hash_ledger_rules_source_code() -> str:
    """Return a digest of the rules' source. Cached state is valid only for that code."""
    package, hasher = Path(__file__).parent.parent, sha256()
    for pattern in ("ledger/*.py", "statistics/*.py", "custody/**/*.py", "kinds/*/*_rules.py"):
        for module in sorted(package.glob(pattern)):
            hasher.update(module.read_bytes())
    return hasher.hexdigest()
