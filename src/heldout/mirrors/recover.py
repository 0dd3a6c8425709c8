"""Recover a ledger whose store was damaged, restored from a backup, or lost."""

import os
import re
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from msgspec.structs import replace

from heldout.auditing.bundle import BundleReader
from heldout.client.connection import Connection, make_home_bound_event
from heldout.client.home_checks import require_copy_can_be_ledger_home
from heldout.client.lost_commits import (
    list_released_unspent_populations,
    refuse_if_retired_in_lost_history,
    summarize_lost_ledger_commits,
)
from heldout.client.proposing import (
    Proposed,
    Recorded,
    build_proposed_or_recorded_result,
    commit_proposal_to_ledger,
    redact_and_validate_free_text,
)
from heldout.client.transaction import Transaction
from heldout.custody.reservations.guard_allowlist import GUARD_ALLOWLIST_TABLE
from heldout.custody.reservations.identities import hash_repository_name, list_all_reservation_histories
from heldout.custody.reservations.influence import RepositoryInfluenceRow
from heldout.custody.reservations.links import RepositoryAliasPair
from heldout.custody.reservations.rosters import (
    HashedAndNamedRepositoryList,
    decode_repository_json_rows,
    decode_repository_names,
    decode_reservation_keys,
    encode_sorted_lines,
)
from heldout.custody.rulebook import CUSTODY_EVENT_RULEBOOK
from heldout.custody.storage.home_changes import HomeClaimed
from heldout.custody.storage.recovery import (
    LOST_ARTIFACTS_TABLE,
    LedgerRecovered,
    ResultConfirmed,
    get_latest_ledger_commit_loss,
)
from heldout.errors import HeadMoved, HeldoutError, Invalid, Refused, Untrusted, format_count, format_list
from heldout.files.key_files import read_trusted_ledger_pin
from heldout.ledger.chain import CommitChainVerifier, VerifiedLedgerCommit
from heldout.ledger.encoding import MAX_TEXT_FIELD_CHARS
from heldout.ledger.events import Event
from heldout.ledger.home import Home, get_current_home_store
from heldout.ledger.log import EventsToCommit, LedgerLogWriter
from heldout.ledger.pinned_replay import verify_and_apply_commits
from heldout.ledger.pins import TrustedLedgerCheckpoint
from heldout.ledger.salvage import SalvagedLedgerHistory
from heldout.ledger.store import LedgerStoreBackend, attach_event_index_fields
from heldout.paths import PathName
from heldout.projections.next_steps import SuggestedNextCommand, list_suggested_next_commands
from heldout.projections.results import Result
from heldout.stores.locations import is_remote_location, open_ledger_store


class Recovered(Result, frozen=True):
    found: str
    kept: int
    """The number of events that verified in the store itself, without any copy."""
    supplied: int
    commits_lost: bool
    lost_artifacts: list[str]
    effects: list[str]
    recorded: bool
    next: list[SuggestedNextCommand]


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
    why, log = redact_and_validate_free_text(reason, "--reason"), ledger.ledger_log
    given, met = read_trusted_ledger_pin(trust), log.client_state.find_ledger_seen_at_location(log.store.place)
    known = given.ledger if given else met.ledger if met else log.read_unverified_ledger_id()
    ends = [
        end for end in (log.client_state.find_latest_seen_checkpoint(known), given.checkpoint if given else None) if end
    ]
    with ExitStack() as stack, log.explain_missing_ledger():
        sources = [stack.enter_context(closing(_open_store_or_bundle(ledger, os.fspath(path)))) for path in copies]
        salvage = SalvagedLedgerHistory(CUSTODY_EVENT_RULEBOOK, log.store, sources, ends)
        chain = salvage.chain
        if not chain.tree.size and salvage.fault:
            raise salvage.fault
        verify_and_apply_commits(chain, [], [TrustedLedgerCheckpoint(known, None, "the ledger that belongs here")])
        repaired, lost = _find_damaged_artifacts(log.store, salvage)
        # A copy that adds to a sound store shows a restore, and only a checkpoint shows its end.
        unattested = not ends and not salvage.fault and salvage.added
        home = (
            None
            if log.is_ledger_home_store(get_current_home_store(chain.state))
            else _ensure_ledger_home_identity(log.store)
        )
        held = {address for source in salvage.sources for address in source.list_artifacts()}
        released = list_released_unspent_populations(chain.state, held.__contains__)
        doubts = restored, salvage.unreached, not salvage.is_whole, unattested, home, released
        commits_lost = any(doubts)
        found = _describe_store_damage(log, salvage, len(repaired) + len(lost), restored, released)
        transaction = ledger.begin_ledger_transaction(chain.get_ledger_snapshot())
        burnt = _store_burnt_repository_roster(ledger, transaction, salvage) if commits_lost else None
        event = LedgerRecovered(why, found[:MAX_TEXT_FIELD_CHARS], burnt, tuple(lost), home)
        transaction.require_rules_allow_event(event)
        effects = [
            effect.describe() for effect in transaction.make_rule_checking_step().preview_follow_up_events(event)
        ]
        supplied = chain.tree.size - salvage.kept
        preview = Recovered(found, salvage.kept, supplied, commits_lost, lost, effects, False, [])
        if not go_on(preview):
            return preview
        for address in (*repaired, *lost):
            log.store.quarantine_artifact(address)
        for data in repaired.values():
            log.store.put_artifact(data)
        decision = EventsToCommit(transaction.actor, [event], None, transaction.artifacts)
        save_loss = summarize_lost_ledger_commits(log, chain, chain.tree.size + 1)
        log.write_recovered_history(ledger.private_signing_key, salvage, decision)
        save_loss()
    return replace(preview, recorded=True, next=list_suggested_next_commands(ledger.view()))


def accept_recovery(ledger: Connection) -> Accepted:
    """Accept a recorded recovery that lost commits which this client had already seen.

    At an intact home, this instead drops the history of a recovery drill at a mirror.
    """
    log = ledger.ledger_log
    chain, digests = log.create_empty_chain_verifier(), dict[int, str]()

    def note_digests(_: CommitChainVerifier, admitted: VerifiedLedgerCommit) -> None:
        for entry, leaf in zip(admitted.entries, admitted.leaves, strict=True):
            if entry.stream == "ledger":
                digests[entry.position] = leaf.hex()

    verify_and_apply_commits(chain, log.store.read_commits(0), [], note_digests)
    seen, loss = (
        log.client_state.find_latest_seen_checkpoint(chain.checkpoint.ledger),
        get_latest_ledger_commit_loss(chain.state),
    )
    try:
        log.replay_and_verify_whole_log()
    except Untrusted as error:
        if error.reason not in ("forked", "rolled_back") or not seen:
            raise
        with suppress(Untrusted):
            if (left := log.client_state.find_former_home_store(seen.ledger)) and log.try_revert_to_former_home_store(
                left, seen.ledger
            ):
                return Accepted(None, None, seen.size)
        # A recovery that this client had seen already explains nothing that went missing since.
        if loss and digests[loss.position] not in log.client_state.list_genesis_and_recovery_digests(seen.ledger):
            save_loss = summarize_lost_ledger_commits(log, chain, loss.position)
            log.replace_saved_ledger_history(chain)
            save_loss()
            return Accepted(loss.position, " and ".join(loss.people), seen.size)
        error.advice = "No recovery records that loss. A custodian must run `heldout store recover`."
        raise
    raise Refused("nothing_to_accept", "This client accepts the ledger already.", "Go on as usual.")


def confirm_result(ledger: Connection, population: str, *, reason: str, idempotency_key: str | None = None) -> Proposed:
    """Propose that a population's result from before a recovery is still valid."""
    action = ResultConfirmed(population, redact_and_validate_free_text(reason, "--reason"))
    refuse_if_retired_in_lost_history(ledger.ledger_log, ledger.view(), population)
    return commit_proposal_to_ledger(ledger, action, idempotency_key)


def claim_home(
    ledger: Connection, *, reason: str, copies: Sequence[PathName] = (), idempotency_key: str | None = None
) -> Proposed | Recorded:
    """Propose that this complete copy becomes the ledger's home, because the old home is gone.

    `copies` are ledgers or bundles with later commits, which are first added to this copy.
    A home of format version 1 that this client has used here is bound at once, with no review.
    """
    why, log = redact_and_validate_free_text(reason, "--reason"), ledger.ledger_log

    def decide(transaction: Transaction) -> list[Event]:
        if log.find_why_store_refuses_writes(transaction.state):
            claim = HomeClaimed(_ensure_ledger_home_identity(log.store), why)
            require_copy_can_be_ledger_home(log, transaction.view, claim)
            return [transaction.make_proposal_event(claim)]
        if get_current_home_store(transaction.state).physical:
            raise Refused("already_home", "This store is the home already.", "Go on as usual.")
        return [make_home_bound_event(log.store)]

    if copies:
        _catch_up_mirror_from_copies(ledger, copies)
    log.rebuild_state_without_cache()
    return build_proposed_or_recorded_result(
        ledger, ledger.commit_ledger_events(decide, idempotency_key, lambda: why, at_mirror=True)
    )


def _catch_up_mirror_from_copies(ledger: Connection, copies: Sequence[PathName]) -> None:
    """Bring a mirror up to date. A home that lacks commits is left for `recover`."""
    log = ledger.ledger_log
    with ExitStack() as stack, log.explain_missing_ledger():
        sources = [stack.enter_context(closing(_open_store_or_bundle(ledger, os.fspath(path)))) for path in copies]
        salvage = SalvagedLedgerHistory(CUSTODY_EVENT_RULEBOOK, log.store, sources, [])
        if salvage.fault:
            raise salvage.fault
        state = salvage.chain.state
        if salvage.added and not log.store.may_be_ledger_home_store(get_current_home_store(state)):
            held = {*log.store.list_artifacts(), *state.get_all(LOST_ARTIFACTS_TABLE)}
            for address in sorted(salvage.named - held):
                log.store.put_artifact(salvage.read_artifact(address))
            if not log.store.try_append_commits(
                salvage.kept, [attach_event_index_fields(each) for each in salvage.added]
            ):
                raise HeadMoved("store_moved", "The store changed meanwhile.", "Run it again.")


def _ensure_ledger_home_identity(store: LedgerStoreBackend) -> Home:
    """Return the store's identity as a home, first giving a bucket a new token if it has none."""
    with suppress(Refused):
        return store.get_home_with_physical_id()
    store.create_store_if_missing()
    return store.get_home_with_physical_id()


def _open_store_or_bundle(ledger: Connection, location: str) -> LedgerStoreBackend | BundleReader:
    is_store = is_remote_location(location) or Path(location).is_dir()
    return open_ledger_store(location, ledger.session) if is_store else BundleReader(Path(location))


def _find_damaged_artifacts(
    store: LedgerStoreBackend, salvage: SalvagedLedgerHistory
) -> tuple[dict[str, bytes], list[str]]:
    """Return the damaged or missing artifacts that a copy can replace, and the addresses lost."""
    repaired, lost = {}, []
    given_up = salvage.chain.state.get_all(LOST_ARTIFACTS_TABLE)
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
    log: LedgerLogWriter, salvage: SalvagedLedgerHistory, artifacts: int, restored: bool, released: list[str]
) -> str:
    state = salvage.chain.state
    faults = []
    if not log.is_ledger_home_store(home := get_current_home_store(state)):
        role = "was closed by a move" if log.is_previous_home_store(state) else "is a mirror"
        faults.append(f"This store {role}, and the home, {home.describe_store_location()}, may have later commits.")
    if released:
        faults.append(f"The labels of {format_list(released)} were released, and the spend is lost.")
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


def _store_burnt_repository_roster(
    ledger: Connection, transaction: Transaction, salvage: SalvagedLedgerHistory
) -> HashedAndNamedRepositoryList:
    """Store a list of the repositories that lost commits may have frozen, influenced or linked."""
    keys, names = set[str](), set[str]()
    for source in salvage.sources:
        for address in source.list_artifacts():
            with suppress(Untrusted):
                data = source.read_artifact(address)
                keys.update(_extract_repository_hashes(data, is_lost=address not in salvage.named))
                if not data.startswith((b"age-encryption", b"[")):
                    names.update(decode_repository_names(data))
    # This client may remember keys whose artifacts went with the commits.
    with suppress(HeldoutError):
        for root, identity in list_all_reservation_histories(
            ledger.ledger_log.read_cached_ledger_state(transaction.ledger)
        ).items():
            if identity.populations or identity.influenced_at or identity.burnt:
                keys.update([root, *identity.aliases])
    keys -= transaction.state.get_all(GUARD_ALLOWLIST_TABLE).keys()
    known = [name for name in names if hash_repository_name(transaction.ledger, name) in keys]
    return HashedAndNamedRepositoryList(
        transaction.stage_artifact_for_commit(encode_sorted_lines(keys)),
        transaction.stage_artifact_for_commit(encode_sorted_lines(known)),
        len(keys),
    )


def _extract_repository_hashes(data: bytes, *, is_lost: bool) -> list[str]:
    with suppress(Invalid):
        return decode_reservation_keys(data)
    found = []
    if is_lost:
        with suppress(Invalid):
            rows = decode_repository_json_rows(data, RepositoryInfluenceRow)
            found = [row.repository for row in rows if row.disposition == "influenced"]
        with suppress(Invalid):
            found += [
                key
                for row in decode_repository_json_rows(data, RepositoryAliasPair)
                for key in (row.repository, row.same_as)
            ]
    # The lists with names have the same shape.
    return [key for key in found if re.fullmatch("[0-9a-f]{64}", key)]
