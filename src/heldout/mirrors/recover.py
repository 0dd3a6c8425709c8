"""Going on after a store was damaged or restored, on the record."""

import os
import re
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from heldout.auditing.bundle import Bundle
from heldout.client.connection import Connection, binding_of
from heldout.client.home_checks import require_claimable
from heldout.client.lost_commits import released_unspent, remember_loss, require_not_ended
from heldout.client.proposing import Proposed, Recorded, either, propose, stated_text
from heldout.client.transaction import Transaction
from heldout.custody.reservations.guard_allowlist import EXCEPTIONS
from heldout.custody.reservations.identities import all_identities, repository_key
from heldout.custody.reservations.influence import Influence
from heldout.custody.reservations.links import Link
from heldout.custody.reservations.rosters import Roster, listing, read_keys, read_names, read_rows
from heldout.custody.rulebook import RULEBOOK
from heldout.custody.storage.home_changes import HomeClaimed
from heldout.custody.storage.recovery import (
    LOST_ARTIFACTS,
    LedgerRecovered,
    ResultConfirmed,
    latest_loss,
)
from heldout.errors import (
    HeadMoved,
    HeldoutError,
    Invalid,
    Refused,
    Untrusted,
    format_count,
    format_list,
)
from heldout.files.key_files import read_pin
from heldout.ledger.chain import Admitted, Chain
from heldout.ledger.encoding import LONGEST_TEXT
from heldout.ledger.events import Event
from heldout.ledger.home import Home, home_of
from heldout.ledger.log import Decision, Log
from heldout.ledger.pinned_replay import follow
from heldout.ledger.pins import Pin
from heldout.ledger.salvage import Salvage
from heldout.ledger.store import Store, rows_of
from heldout.paths import PathName
from heldout.projections.next_steps import NextStep, next_steps
from heldout.projections.results import Result
from heldout.stores.locations import is_remote, store_at


class Recovered(Result, frozen=True):
    found: str
    kept: int
    """The events that the store could prove alone."""
    supplied: int
    commits_lost: bool
    lost_artifacts: list[str]
    effects: list[str]
    recorded: bool
    next: list[NextStep]


class Accepted(Result, frozen=True):
    recovery: int | None
    actor: str | None
    """Both are None where the client went back to the intact home, after a drill at a mirror."""
    forgotten: int
    """How many events this client had seen of the other history."""


def recover(
    ledger: Connection,
    *,
    reason: str,
    copies: Sequence[PathName] = (),
    restored: bool = False,
    trust: PathName | None = None,
    go_on: Callable[[Recovered], bool] = lambda _: True,
) -> Recovered:
    """Keep what verifies, add what `copies` (ledgers or bundles) can prove, and record it.

    `restored` says that the store is an old backup. `trust` is a checkpoint known to have existed.
    `go_on` sees what would be recorded, and can say no.
    """
    why, log = stated_text(reason, "--reason"), ledger.log
    given, met = read_pin(trust), log.memory.met(log.store.place)
    known = given.ledger if given else met.ledger if met else log.claimed_id()
    ends = [at for at in (log.memory.checkpoint(known), given.checkpoint if given else None) if at]
    with ExitStack() as stack, log.expecting_ledger():
        sources = [
            stack.enter_context(closing(_source(ledger, os.fspath(path)))) for path in copies
        ]
        salvage = Salvage(RULEBOOK, log.store, sources, ends)
        chain = salvage.chain
        if not chain.tree.size and salvage.fault:
            raise salvage.fault
        follow(chain, [], [Pin(known, None, "the ledger that belongs here")])
        repaired, lost = _artifacts(log.store, salvage)
        # A copy that adds to a sound store shows a restore, and only a checkpoint shows its end.
        unattested = not ends and not salvage.fault and salvage.added
        home = None if log.is_home(home_of(chain.state)) else _as_new_home(log.store)
        held = {address for source in salvage.sources for address in source.artifact_addresses()}
        released = released_unspent(chain.state, held.__contains__)
        doubts = restored, salvage.unreached, not salvage.is_whole, unattested, home, released
        commits_lost = any(doubts)
        found = _found(log, salvage, len(repaired) + len(lost), restored, released)
        transaction = ledger.begin(chain.view())
        burnt = _burnt(ledger, transaction, salvage) if commits_lost else None
        event = LedgerRecovered(why, found[:LONGEST_TEXT], burnt, tuple(lost), home)
        transaction.check(event)
        effects = [each.describe() for each in transaction.step().preview(event)]
        facts = found, salvage.kept, chain.tree.size - salvage.kept, commits_lost, lost, effects
        if not go_on(Recovered(*facts, False, [])):
            return Recovered(*facts, False, [])
        for address in (*repaired, *lost):
            log.store.quarantine_artifact(address)
        for data in repaired.values():
            log.store.put_artifact(data)
        decision = Decision(transaction.actor, [event], None, transaction.artifacts)
        keep = remember_loss(log, chain, chain.tree.size + 1)
        log.rewrite(ledger.key, salvage, decision)
        keep()
    return Recovered(*facts, True, next_steps(ledger.view()))


def accept_recovery(ledger: Connection) -> Accepted:
    """Give up the history that this client saw, for one whose recovery admits to losing commits.

    At a home that is intact, give up the history of a recovery drill at a mirror.
    """
    log = ledger.log
    chain, digests = log.new_chain(), dict[int, str]()

    def note_digests(_: Chain, admitted: Admitted) -> None:
        own = zip(admitted.entries, admitted.leaves, strict=True)
        digests.update(
            {entry.position: leaf.hex() for entry, leaf in own if entry.stream == "ledger"}
        )

    follow(chain, log.store.commits(0), [], note_digests)
    seen, loss = log.memory.checkpoint(chain.checkpoint.ledger), latest_loss(chain.state)
    try:
        log.replay()
    except Untrusted as error:
        if error.reason not in ("forked", "rolled_back") or not seen:
            raise
        with suppress(Untrusted):
            if (left := log.memory.detour(seen.ledger)) and log.return_home(left, seen.ledger):
                return Accepted(None, None, seen.size)
        # A recovery that this client had seen already explains nothing that went missing since.
        if loss and digests[loss.position] not in log.memory.epochs(seen.ledger):
            keep = remember_loss(log, chain, loss.position)
            log.start_over(chain)
            keep()
            return Accepted(loss.position, " and ".join(loss.people), seen.size)
        error.advice = (
            "No recovery admits to that loss. A custodian must run `heldout store recover`."
        )
        raise
    raise Refused("nothing_to_accept", "This client accepts the ledger already.", "Go on as usual.")


def confirm_result(
    ledger: Connection, population: str, *, reason: str, idempotency_key: str | None = None
) -> Proposed:
    """Propose that a result from before a recovery still stands."""
    action = ResultConfirmed(population, stated_text(reason, "--reason"))
    require_not_ended(ledger.log, ledger.view(), population)
    return propose(ledger, action, idempotency_key)


def claim_home(
    ledger: Connection,
    *,
    reason: str,
    copies: Sequence[PathName] = (),
    idempotency_key: str | None = None,
) -> Proposed | Recorded:
    """Propose that this copy is the home, since the old one is gone and nothing is missing.

    `copies` are ledgers or bundles with later commits, which this copy is first given.
    A home of format version 1 that this client has used here is bound at once, with no review.
    """
    why, log = stated_text(reason, "--reason"), ledger.log

    def decide(transaction: Transaction) -> list[Event]:
        if log.not_home(transaction.state):
            claim = HomeClaimed(_as_new_home(log.store), why)
            require_claimable(log, transaction.view, claim)
            return [transaction.propose(claim)]
        if home_of(transaction.state).physical:
            raise Refused("already_home", "This store is the home already.", "Go on as usual.")
        return [binding_of(log.store)]

    if copies:
        _add_later_commits(ledger, copies)
    log.distrust_cache()
    return either(ledger, ledger.commit(decide, idempotency_key, lambda: why, at_mirror=True))


def _add_later_commits(ledger: Connection, copies: Sequence[PathName]) -> None:
    """Bring a mirror up to date. A home that lacks commits is left for `recover`."""
    log = ledger.log
    with ExitStack() as stack, log.expecting_ledger():
        sources = [
            stack.enter_context(closing(_source(ledger, os.fspath(path)))) for path in copies
        ]
        salvage = Salvage(RULEBOOK, log.store, sources, [])
        if salvage.fault:
            raise salvage.fault
        state = salvage.chain.state
        if salvage.added and not log.store.may_be(home_of(state)):
            held = {*log.store.artifact_addresses(), *state.all(LOST_ARTIFACTS)}
            for address in sorted(salvage.named - held):
                log.store.put_artifact(salvage.read_artifact(address))
            if not log.store.append(salvage.kept, [rows_of(each) for each in salvage.added]):
                raise HeadMoved("store_moved", "The store changed meanwhile.", "Run it again.")


def _as_new_home(store: Store) -> Home:
    """A bucket that has lost its token is given another."""
    with suppress(Refused):
        return store.bound_home()
    store.create()
    return store.bound_home()


def _source(ledger: Connection, location: str) -> Store | Bundle:
    is_store = is_remote(location) or Path(location).is_dir()
    return store_at(location, ledger.session) if is_store else Bundle(Path(location))


def _artifacts(store: Store, salvage: Salvage) -> tuple[dict[str, bytes], list[str]]:
    """Of the damaged and the missing ones, those that a copy has, and those that none has."""
    repaired, lost = {}, []
    given_up = salvage.chain.state.all(LOST_ARTIFACTS)
    for address in sorted(salvage.named.union(store.artifact_addresses()) - given_up.keys()):
        try:
            store.read_artifact(address)
        except Untrusted:
            try:
                repaired[address] = salvage.read_artifact(address)
            except Untrusted:
                lost.append(address)
    return repaired, lost


def _found(log: Log, salvage: Salvage, artifacts: int, restored: bool, released: list[str]) -> str:
    state = salvage.chain.state
    role = "was closed by a move" if log.has_left(state) else "is a mirror"
    faults = [
        f"This store {role}, and the home, {home_of(state).describe()}, may have later commits."
        * (not log.is_home(home_of(state))),
        f"The labels of {format_list(released)} were released, and the spend is lost."
        * bool(released),
        salvage.fault.message if salvage.fault else "",
        *(f"A checkpoint of {at.size} events is not in this history." for at in salvage.unreached),
        "A copy has later commits." * bool(salvage.added and not salvage.fault),
        f"Damaged or missing: {format_count(artifacts, 'artifact')}." * bool(artifacts),
        "The store was restored from a backup." * restored,
    ]
    if not any(faults):
        raise Refused(
            "nothing_to_recover",
            "The ledger verifies, and holds all that this client has seen of it.",
            "If it was restored from a backup, say so with --restored.",
        )
    return " ".join(fault for fault in faults if fault)


def _burnt(ledger: Connection, transaction: Transaction, salvage: Salvage) -> Roster:
    """The keys of every freeze that left a trace, and of any influence or link that was lost."""
    keys, names = set[str](), set[str]()
    for source in salvage.sources:
        for address in source.artifact_addresses():
            with suppress(Untrusted):
                data = source.read_artifact(address)
                keys.update(_keys_in(data, is_lost=address not in salvage.named))
                if not data.startswith((b"age-encryption", b"[")):
                    names.update(read_names(data))
    # This client may remember keys whose artifacts went with the commits.
    with suppress(HeldoutError):
        for root, identity in all_identities(ledger.log.remembered(transaction.ledger)).items():
            if identity.populations or identity.influenced_at or identity.burnt:
                keys.update([root, *identity.aliases])
    keys -= transaction.state.all(EXCEPTIONS).keys()
    known = [name for name in names if repository_key(transaction.ledger, name) in keys]
    return Roster(transaction.put(listing(keys)), transaction.put(listing(known)), len(keys))


def _keys_in(data: bytes, *, is_lost: bool) -> list[str]:
    with suppress(Invalid):
        return read_keys(data)
    found = []
    if is_lost:
        with suppress(Invalid):
            found = [
                row.repository
                for row in read_rows(data, Influence)
                if row.disposition == "influenced"
            ]
        with suppress(Invalid):
            found += [key for row in read_rows(data, Link) for key in (row.repository, row.same_as)]
    # The lists with names have the same shape.
    return [key for key in found if re.fullmatch("[0-9a-f]{64}", key)]
