"""Test whether an S3 bucket can safely be a ledger's home."""

from heldout.client.connection import Connection
from heldout.custody.storage.home_changes import ProbeCheck, StoreProbed, list_failed_probe_checks
from heldout.ledger.encoding import MAX_TEXT_CHARS
from heldout.ledger.store import Store, none_if_no_ledger
from heldout.projections.next_steps import NextStep, list_next_steps
from heldout.projections.results import Result


class Probed(Result, frozen=True):
    location: str
    passed: bool
    faults: list[str]
    """The names of the required checks that did not pass."""
    untested: list[str]
    checks: dict[str, ProbeCheck]
    """The result of each check, by name. Empty for a folder or a database, which need no probe."""
    position: int | None
    """The position of the event that records the probe, or None if the bucket is not a home."""
    next: list[NextStep]


def probe(ledger: Connection) -> Probed:
    """Test whether the ledger's S3 bucket is safe to write to. Check `passed`.

    At a ledger's home this needs a custodian's key, and the result is recorded. A failure blocks
    every spend until a probe passes.
    """
    store, view = ledger.log.store, none_if_no_ledger(ledger.view)
    records = (
        view is not None
        and not ledger.find_not_home_refusal()
        and store.get_unbound_home().kind == "s3"
    )
    if view and records:
        ledger.begin_transaction(view).require_role(StoreProbed.recorded_by, None, "record a probe")
    checks, position = run_bucket_checks(store), None
    if records:
        committed = ledger.commit(lambda _: [StoreProbed(store.get_unbound_home().id, checks)])
        position = committed.position if committed else None
    failed = list_failed_probe_checks(checks) if checks else []
    untested = [name for name, check in checks.items() if check.outcome == "untested"]
    steps = list_next_steps(ledger.view()) if view and not ledger.find_not_home_refusal() else []
    return Probed(store.location, not failed, failed, untested, checks, position, steps)


def run_bucket_checks(store: Store) -> dict[str, ProbeCheck]:
    if not store.location.startswith("s3://"):
        return {}
    from heldout.stores.bucket_probe import probe_bucket

    found = probe_bucket(store)
    return {
        name: ProbeCheck(outcome, text[:MAX_TEXT_CHARS]) for name, (outcome, text) in found.items()
    }
