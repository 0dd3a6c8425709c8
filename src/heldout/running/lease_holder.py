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
    RUNS,
    Lease,
    RunEnded,
    RunLeased,
    RunRenewed,
    is_repeat,
    next_attempt,
    result_for,
    standing_of,
)
from heldout.custody.runs.outcomes import outcome_of
from heldout.errors import HeldoutError
from heldout.ledger.events import Event
from heldout.ledger.log import now
from heldout.running import scratch_folders
from heldout.running.jobs import Finished

RENEW_SECONDS, _LEASE_SECONDS = 60, 180


class Leaseholder:
    def __init__(self, ledger: Connection, terms: Terms, arm: str, owner: str) -> None:
        self._ledger, self._terms, self._owner = ledger, terms, owner
        self._run_id, self._subject = f"{terms.name}/{arm}", (terms.name, terms.digest(), arm)
        self.renewed = 0.0

    def take(self, take_over: bool) -> None:
        # Only the owner seen here can be displaced, so two resuming runners get one winner.
        found = self._ledger.view().state.get(RUNS, self._run_id)
        holder = found.lease.owner if found and found.until else None
        is_free = bool(holder) and (take_over or scratch_folders.is_abandoned(f"lease-{holder}"))

        def decide(transaction: Transaction) -> list[Event]:
            run = transaction.state.get(RUNS, self._run_id)
            by_force = bool(is_free and run and run.until and run.lease.owner == holder)
            lease = next_attempt(run, self._owner)
            return [RunLeased(*self._subject, lease, now(_LEASE_SECONDS), by_force)]

        self._commit(decide, read_back=True)
        if holder:
            scratch_folders.sweep(f"lease-{holder}")

    def renew(self, finished: Sequence[Finished]) -> None:
        def decide(transaction: Transaction) -> list[Event]:
            transaction.artifacts.update({row.sealed.artifact: data for row, data, _ in finished})
            # After an interruption, some may be on record already.
            results = tuple(
                replace(row, repeated=is_repeat(transaction.state, self._run_id, row))
                for row, *_ in finished
                if not (earlier := result_for(transaction.state, self._run_id, row.token))
                or earlier.sealed != row.sealed
            )
            lease = self._lease(transaction)
            return [RunRenewed(*self._subject, lease, now(_LEASE_SECONDS), results)]

        self._commit(decide)

    def end(self) -> None:
        def decide(transaction: Transaction) -> list[Event]:
            run = transaction.state.existing(RUNS, self._run_id)
            reason = standing_of(transaction.state, self._terms, run)
            return [RunEnded(*self._subject, self._lease(transaction), outcome_of(reason), reason)]

        self._commit(decide)

    def _lease(self, transaction: Transaction) -> Lease:
        """Return the next lease in our name, which the rules refuse if another runner took over."""
        return replace(
            transaction.state.existing(RUNS, self._run_id).following(), owner=self._owner
        )

    def _commit(
        self, decide: Callable[[Transaction], list[Event]], *, read_back: bool = False
    ) -> None:
        self._ledger.commit(decide, read_back=read_back)
        self.renewed = time.monotonic()


@contextmanager
def leased(ledger: Connection, terms: Terms, arm: str, *, take_over: bool) -> Iterator[Leaseholder]:
    """Hold the lease on an arm's run for the length of a `with` block."""
    # The folder's lock shows a later run on this machine whether the owner is still alive.
    owner = secrets.token_hex(12)
    with scratch_folders.held(f"lease-{owner}"):
        holder = Leaseholder(ledger, terms, arm, owner)
        holder.take(take_over)
        try:
            yield holder
        except BaseException:
            with suppress(HeldoutError):
                holder.end()
            raise
        holder.end()
