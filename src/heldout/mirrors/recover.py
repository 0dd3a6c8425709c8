"""Recover a ledger whose store was damaged, restored from a backup, or lost."""

import os
import re
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from msgspec.structs import replace

from heldout.auditing.bundle import BundleReader
from heldout.client.connection import Connection, make_home_bound_event
from heldout.client.home_checks import require_valid_home_claim
from heldout.client.lost_commits import (
    list_released_without_spend,
    require_not_ended_in_lost_commits,
    summarize_lost_commits,
)
from heldout.client.proposing import (
    Proposed,
    Recorded,
    clean_free_text,
    commit_proposal,
    describe_commit,
)
from heldout.client.transaction import Transaction
from heldout.custody.reservations.guard_allowlist import GUARD_ALLOWLIST
from heldout.custody.reservations.identities import hash_repository_name, list_all_identities
from heldout.custody.reservations.influence import InfluenceRow
from heldout.custody.reservations.links import RepositoryLink
from heldout.custody.reservations.rosters import (
    Roster,
    decode_keys,
    decode_names,
    decode_rows,
    encode_sorted_lines,
)
from heldout.custody.rulebook import RULEBOOK
from heldout.custody.storage.home_changes import HomeClaimed
from heldout.custody.storage.recovery import (
    LOST_ARTIFACTS,
    LedgerRecovered,
    ResultConfirmed,
    get_latest_commit_loss,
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
from heldout.files.key_files import read_trust_pin
from heldout.ledger.chain import Chain, VerifiedCommit
from heldout.ledger.encoding import MAX_TEXT_CHARS
from heldout.ledger.events import Event
from heldout.ledger.home import Home, get_home
from heldout.ledger.log import CommitRequest, Log
from heldout.ledger.pinned_replay import replay_commits
from heldout.ledger.pins import Pin
from heldout.ledger.salvage import SalvagedHistory
from heldout.ledger.store import Store, index_commit
from heldout.paths import PathName
from heldout.projections.next_steps import NextStep, list_next_steps
from heldout.projections.results import Result
from heldout.stores.locations import is_remote_location, open_store


class Recovered(Result, frozen=True):
    found: str
    kept: int
    """The number of events that verified in the store itself, without any copy."""
    supplied: int
    commits_lost: bool
    lost_artifacts: list[str]
    effects: list[str]
    recorded: bool
    next: list[NextStep]


class Accepted(Result, frozen=True):
    recovery: int | None
    actor: str | None
    """Who recorded the recovery. None, like `recovery`, after a drill at a mirror."""
    forgotten: int
    """The number of events that this client had seen in the history that it gave up."""


def recover(
    ledger: Connection,
    *,
    reason: str,
    copies: Sequence[PathName] = (),
    restored: bool = False,
    trust: PathName | None = None,
    go_on: Callable[[Recovered], bool] = lambda _: True,
) -> Recovered:
    """Recover a damaged store: keep the commits that verify, add those in `copies`, and record it.

    `copies` are ledgers or bundles. `restored` says that the store is an old backup. `trust` is a
    checkpoint known to have existed. `go_on` gets a preview, and returns False to cancel.
    """
    why, log = clean_free_text(reason, "--reason"), ledger.log
    given, met = read_trust_pin(trust), log.client_state.find_location(log.store.place)
    known = given.ledger if given else met.ledger if met else log.read_unverified_id()
    ends = [
        end
        for end in (log.client_state.latest_checkpoint(known), given.checkpoint if given else None)
        if end
    ]
    with ExitStack() as stack, log.explain_missing_ledger():
        sources = [
            stack.enter_context(closing(_open_store_or_bundle(ledger, os.fspath(path))))
            for path in copies
        ]
        salvage = SalvagedHistory(RULEBOOK, log.store, sources, ends)
        chain = salvage.chain
        if not chain.tree.size and salvage.fault:
            raise salvage.fault
        replay_commits(chain, [], [Pin(known, None, "the ledger that belongs here")])
        repaired, lost = _find_damaged_artifacts(log.store, salvage)
        # A copy that adds to a sound store shows a restore, and only a checkpoint shows its end.
        unattested = not ends and not salvage.fault and salvage.added
        home = None if log.is_home(get_home(chain.state)) else _ensure_home_identity(log.store)
        held = {address for source in salvage.sources for address in source.list_artifacts()}
        released = list_released_without_spend(chain.state, held.__contains__)
        doubts = restored, salvage.unreached, not salvage.is_whole, unattested, home, released
        commits_lost = any(doubts)
        found = _describe_store_damage(log, salvage, len(repaired) + len(lost), restored, released)
        transaction = ledger.begin_transaction(chain.view())
        burnt = _store_burnt_roster(ledger, transaction, salvage) if commits_lost else None
        event = LedgerRecovered(why, found[:MAX_TEXT_CHARS], burnt, tuple(lost), home)
        transaction.check_event(event)
        effects = [
            effect.describe() for effect in transaction.make_rule_step().preview_consequences(event)
        ]
        supplied = chain.tree.size - salvage.kept
        preview = Recovered(found, salvage.kept, supplied, commits_lost, lost, effects, False, [])
        if not go_on(preview):
            return preview
        for address in (*repaired, *lost):
            log.store.quarantine_artifact(address)
        for data in repaired.values():
            log.store.put_artifact(data)
        decision = CommitRequest(transaction.actor, [event], None, transaction.artifacts)
        save_loss = summarize_lost_commits(log, chain, chain.tree.size + 1)
        log.write_recovery(ledger.key, salvage, decision)
        save_loss()
    return replace(preview, recorded=True, next=list_next_steps(ledger.view()))


def accept_recovery(ledger: Connection) -> Accepted:
    """Accept a recorded recovery that lost commits which this client had already seen.

    At an intact home, this instead drops the history of a recovery drill at a mirror.
    """
    log = ledger.log
    chain, digests = log.new_chain(), dict[int, str]()

    def note_digests(_: Chain, admitted: VerifiedCommit) -> None:
        for entry, leaf in zip(admitted.entries, admitted.leaves, strict=True):
            if entry.stream == "ledger":
                digests[entry.position] = leaf.hex()

    replay_commits(chain, log.store.read_commits(0), [], note_digests)
    seen, loss = (
        log.client_state.latest_checkpoint(chain.checkpoint.ledger),
        get_latest_commit_loss(chain.state),
    )
    try:
        log.replay()
    except Untrusted as error:
        if error.reason not in ("forked", "rolled_back") or not seen:
            raise
        with suppress(Untrusted):
            if (
                left := log.client_state.find_former_home(seen.ledger)
            ) and log.return_to_former_home(left, seen.ledger):
                return Accepted(None, None, seen.size)
        # A recovery that this client had seen already explains nothing that went missing since.
        if loss and digests[loss.position] not in log.client_state.list_epoch_digests(seen.ledger):
            save_loss = summarize_lost_commits(log, chain, loss.position)
            log.replace_history(chain)
            save_loss()
            return Accepted(loss.position, " and ".join(loss.people), seen.size)
        error.advice = (
            "No recovery records that loss. A custodian must run `heldout store recover`."
        )
        raise
    raise Refused("nothing_to_accept", "This client accepts the ledger already.", "Go on as usual.")


def confirm_result(
    ledger: Connection, population: str, *, reason: str, idempotency_key: str | None = None
) -> Proposed:
    """Propose that a population's result from before a recovery is still valid."""
    action = ResultConfirmed(population, clean_free_text(reason, "--reason"))
    require_not_ended_in_lost_commits(ledger.log, ledger.view(), population)
    return commit_proposal(ledger, action, idempotency_key)


def claim_home(
    ledger: Connection,
    *,
    reason: str,
    copies: Sequence[PathName] = (),
    idempotency_key: str | None = None,
) -> Proposed | Recorded:
    """Propose that this complete copy becomes the ledger's home, because the old home is gone.

    `copies` are ledgers or bundles with later commits, which are first added to this copy.
    A home of format version 1 that this client has used here is bound at once, with no review.
    """
    why, log = clean_free_text(reason, "--reason"), ledger.log

    def decide(transaction: Transaction) -> list[Event]:
        if log.find_write_refusal(transaction.state):
            claim = HomeClaimed(_ensure_home_identity(log.store), why)
            require_valid_home_claim(log, transaction.view, claim)
            return [transaction.propose(claim)]
        if get_home(transaction.state).physical:
            raise Refused("already_home", "This store is the home already.", "Go on as usual.")
        return [make_home_bound_event(log.store)]

    if copies:
        _add_later_commits(ledger, copies)
    log.stop_using_cache()
    return describe_commit(
        ledger, ledger.commit(decide, idempotency_key, lambda: why, at_mirror=True)
    )


def _add_later_commits(ledger: Connection, copies: Sequence[PathName]) -> None:
    """Bring a mirror up to date. A home that lacks commits is left for `recover`."""
    log = ledger.log
    with ExitStack() as stack, log.explain_missing_ledger():
        sources = [
            stack.enter_context(closing(_open_store_or_bundle(ledger, os.fspath(path))))
            for path in copies
        ]
        salvage = SalvagedHistory(RULEBOOK, log.store, sources, [])
        if salvage.fault:
            raise salvage.fault
        state = salvage.chain.state
        if salvage.added and not log.store.may_be_home(get_home(state)):
            held = {*log.store.list_artifacts(), *state.get_all(LOST_ARTIFACTS)}
            for address in sorted(salvage.named - held):
                log.store.put_artifact(salvage.read_artifact(address))
            if not log.store.append(salvage.kept, [index_commit(each) for each in salvage.added]):
                raise HeadMoved("store_moved", "The store changed meanwhile.", "Run it again.")


def _ensure_home_identity(store: Store) -> Home:
    """Return the store's identity as a home, first giving a bucket a new token if it has none."""
    with suppress(Refused):
        return store.get_bound_home()
    store.create_if_missing()
    return store.get_bound_home()


def _open_store_or_bundle(ledger: Connection, location: str) -> Store | BundleReader:
    is_store = is_remote_location(location) or Path(location).is_dir()
    return open_store(location, ledger.session) if is_store else BundleReader(Path(location))


def _find_damaged_artifacts(
    store: Store, salvage: SalvagedHistory
) -> tuple[dict[str, bytes], list[str]]:
    """Return the damaged or missing artifacts that a copy can replace, and the addresses lost."""
    repaired, lost = {}, []
    given_up = salvage.chain.state.get_all(LOST_ARTIFACTS)
    for address in sorted(salvage.named.union(store.list_artifacts()) - given_up.keys()):
        try:
            store.read_artifact(address)
        except Untrusted:
            try:
                repaired[address] = salvage.read_artifact(address)
            except Untrusted:
                lost.append(address)
    return repaired, lost


def _describe_store_damage(
    log: Log, salvage: SalvagedHistory, artifacts: int, restored: bool, released: list[str]
) -> str:
    state = salvage.chain.state
    faults = []
    if not log.is_home(home := get_home(state)):
        role = "was closed by a move" if log.is_previous_home(state) else "is a mirror"
        faults.append(
            f"This store {role}, and the home, {home.describe()}, may have later commits."
        )
    if released:
        faults.append(
            f"The labels of {format_list(released)} were released, and the spend is lost."
        )
    if salvage.fault:
        faults.append(salvage.fault.message)
    for checkpoint in salvage.unreached:
        faults.append(f"A checkpoint of {checkpoint.size} events is not in this history.")
    if salvage.added and not salvage.fault:
        faults.append("A copy has later commits.")
    if artifacts:
        faults.append(f"Damaged or missing: {format_count(artifacts, 'artifact')}.")
    if restored:
        faults.append("The store was restored from a backup.")
    if not faults:
        raise Refused(
            "nothing_to_recover",
            "The ledger verifies, and holds all that this client has seen of it.",
            "If it was restored from a backup, say so with --restored.",
        )
    return " ".join(faults)


def _store_burnt_roster(
    ledger: Connection, transaction: Transaction, salvage: SalvagedHistory
) -> Roster:
    """Store a list of the repositories that lost commits may have frozen, influenced or linked."""
    keys, names = set[str](), set[str]()
    for source in salvage.sources:
        for address in source.list_artifacts():
            with suppress(Untrusted):
                data = source.read_artifact(address)
                keys.update(_extract_repository_keys(data, is_lost=address not in salvage.named))
                if not data.startswith((b"age-encryption", b"[")):
                    names.update(decode_names(data))
    # This client may remember keys whose artifacts went with the commits.
    with suppress(HeldoutError):
        for root, identity in list_all_identities(
            ledger.log.read_cached_state(transaction.ledger)
        ).items():
            if identity.populations or identity.influenced_at or identity.burnt:
                keys.update([root, *identity.aliases])
    keys -= transaction.state.get_all(GUARD_ALLOWLIST).keys()
    known = [name for name in names if hash_repository_name(transaction.ledger, name) in keys]
    return Roster(
        transaction.add_artifact(encode_sorted_lines(keys)),
        transaction.add_artifact(encode_sorted_lines(known)),
        len(keys),
    )


def _extract_repository_keys(data: bytes, *, is_lost: bool) -> list[str]:
    with suppress(Invalid):
        return decode_keys(data)
    found = []
    if is_lost:
        with suppress(Invalid):
            rows = decode_rows(data, InfluenceRow)
            found = [row.repository for row in rows if row.disposition == "influenced"]
        with suppress(Invalid):
            found += [
                key
                for row in decode_rows(data, RepositoryLink)
                for key in (row.repository, row.same_as)
            ]
    # The lists with names have the same shape.
    return [key for key in found if re.fullmatch("[0-9a-f]{64}", key)]
