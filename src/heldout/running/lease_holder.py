"""Take, renew and end the lease that lets one runner at a time run an arm."""

import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from msgspec.structs import replace

from heldout.client.connection import Connection
from heldout.client.transaction import Transaction
from heldout.custody.plans.terms import Terms
from heldout.custody.runs.leases import (
    BLIND_RUNS_TABLE,
    BlindRunLease,
    RunEnded,
    RunLeased,
    RunRenewed,
    compute_blind_run_end_reason,
    find_arm_result_for_input,
    is_repeated_failure_on_input,
    make_lease_for_new_run_attempt,
)
from heldout.custody.runs.outcomes import classify_run_end_reason
from heldout.errors import HeldoutError
from heldout.ledger.events import Event
from heldout.ledger.log import format_current_utc_time
from heldout.running import scratch_folders
from heldout.running.jobs import SealedArmJobResult

LEASE_RENEW_SECONDS, _LEASE_SECONDS = 60, 180


class ArmRunLeaseHolder:
    def __init__(self, ledger: Connection, terms: Terms, arm: str, owner: str) -> None:
        self._ledger, self._terms, self._owner = ledger, terms, owner
        self._run_id, self._subject = f"{terms.name}/{arm}", (terms.name, terms.compute_plan_terms_digest(), arm)
        self.renewed = 0.0

    def take_arm_run_lease(self, take_over: bool) -> None:
        # Only the owner seen here can be displaced, so two resuming runners get one winner.
        found = self._ledger.view().state.get(BLIND_RUNS_TABLE, self._run_id)
        holder = found.lease.owner if found and found.until else None
        is_free = bool(holder) and (take_over or scratch_folders.is_scratch_folder_abandoned(f"lease-{holder}"))

        def decide(transaction: Transaction) -> list[Event]:
            run = transaction.state.get(BLIND_RUNS_TABLE, self._run_id)
            by_force = bool(is_free and run and run.until and run.lease.owner == holder)
            lease = make_lease_for_new_run_attempt(run, self._owner)
            return [RunLeased(*self._subject, lease, format_current_utc_time(_LEASE_SECONDS), by_force)]

        self._commit_lease_events(decide, read_back=True)
        if holder:
            scratch_folders.remove_abandoned_scratch_folders(f"lease-{holder}")

    def renew_lease_and_save_results(self, finished: Sequence[SealedArmJobResult]) -> None:
        def decide(transaction: Transaction) -> list[Event]:
            transaction.artifacts.update({row.sealed.artifact: data for row, data, _ in finished})
            # After an interruption, some may be on record already.
            results = tuple(
                replace(row, repeated=is_repeated_failure_on_input(transaction.state, self._run_id, row))
                for row, *_ in finished
                if not (earlier := find_arm_result_for_input(transaction.state, self._run_id, row.token))
                or earlier.sealed != row.sealed
            )
            lease = self._make_next_arm_run_lease(transaction)
            return [RunRenewed(*self._subject, lease, format_current_utc_time(_LEASE_SECONDS), results)]

        self._commit_lease_events(decide)

    def record_arm_run_ended(self) -> None:
        def decide(transaction: Transaction) -> list[Event]:
            run = transaction.state.get_existing(BLIND_RUNS_TABLE, self._run_id)
            reason = compute_blind_run_end_reason(transaction.state, self._terms, run)
            return [
                RunEnded(
                    *self._subject, self._make_next_arm_run_lease(transaction), classify_run_end_reason(reason), reason
                )
            ]

        self._commit_lease_events(decide)

    def _make_next_arm_run_lease(self, transaction: Transaction) -> BlindRunLease:
        """Return the next lease in our name, which the rules refuse if another runner took over."""
        return replace(
            transaction.state.get_existing(BLIND_RUNS_TABLE, self._run_id).make_renewed_run_lease(), owner=self._owner
        )

    def _commit_lease_events(self, decide: Callable[[Transaction], list[Event]], *, read_back: bool = False) -> None:
        self._ledger.commit_ledger_events(decide, read_back=read_back)
        self.renewed = time.monotonic()


@contextmanager
def hold_arm_run_lease(ledger: Connection, terms: Terms, arm: str, *, take_over: bool) -> Iterator[ArmRunLeaseHolder]:
    """Hold the lease on an arm's run for the length of a `with` block."""
    # The folder's lock shows a later run on this machine whether the owner is still alive.
    owner = secrets.token_hex(12)
    with scratch_folders.hold_scratch_folder(f"lease-{owner}"):
        holder = ArmRunLeaseHolder(ledger, terms, arm, owner)
        holder.take_arm_run_lease(take_over)
        try:
            yield holder
        except BaseException:
            with suppress(HeldoutError):
                holder.record_arm_run_ended()
            raise
        holder.record_arm_run_ended()
