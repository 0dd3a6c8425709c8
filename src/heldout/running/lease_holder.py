"""Holding the lease on one arm's run."""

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
        self._of, self._named = f"{terms.name}/{arm}", (terms.name, terms.digest(), arm)
        self.renewed = 0.0

    def take(self, take_over: bool) -> None:
        """A takeover is of the owner that was found first, so two resumers get one winner."""
        found = self._ledger.view().state.get(RUNS, self._of)
        holder = found.lease.owner if found and found.until else None
        is_free = bool(holder) and (take_over or scratch_folders.is_abandoned(f"lease-{holder}"))

        def decide(transaction: Transaction) -> list[Event]:
            run = transaction.state.get(RUNS, self._of)
            by_force = bool(is_free and run and run.until and run.lease.owner == holder)
            lease = next_attempt(run, self._owner)
            return [RunLeased(*self._named, lease, now(_LEASE_SECONDS), by_force)]

        self._commit(decide, read_back=True)
        if holder:
            scratch_folders.sweep(f"lease-{holder}")

    def renew(self, finished: Sequence[Finished]) -> None:
        def decide(transaction: Transaction) -> list[Event]:
            transaction.artifacts.update({row.sealed.artifact: data for row, data, _ in finished})
            # After an interruption, some may be on record already.
            results = tuple(
                replace(row, repeated=is_repeat(transaction.state, self._of, row))
                for row, *_ in finished
                if not (earlier := result_for(transaction.state, self._of, row.token))
                or earlier.sealed != row.sealed
            )
            return [
                RunRenewed(*self._named, self._lease(transaction), now(_LEASE_SECONDS), results)
            ]

        self._commit(decide)

    def end(self) -> None:
        def decide(transaction: Transaction) -> list[Event]:
            reason = standing_of(
                transaction.state, self._terms, transaction.state.existing(RUNS, self._of)
            )
            return [RunEnded(*self._named, self._lease(transaction), outcome_of(reason), reason)]

        self._commit(decide)

    def _lease(self, transaction: Transaction) -> Lease:
        """With our own name on it, which the rule refuses if the run is no longer ours."""
        return replace(transaction.state.existing(RUNS, self._of).following(), owner=self._owner)

    def _commit(
        self, decide: Callable[[Transaction], list[Event]], *, read_back: bool = False
    ) -> None:
        self._ledger.commit(decide, read_back=read_back)
        self.renewed = time.monotonic()


@contextmanager
def leased(ledger: Connection, terms: Terms, arm: str, *, take_over: bool) -> Iterator[Leaseholder]:
    """The folder's lock shows a later run on this machine whether the owner is still alive."""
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
