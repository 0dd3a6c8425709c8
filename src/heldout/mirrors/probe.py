"""Test whether an S3 bucket can safely be a ledger's home."""

from heldout.client.connection import Connection
from heldout.custody.storage.home_changes import StoreProbeCheckResult, StoreProbed, list_failed_probe_checks
from heldout.ledger.encoding import MAX_TEXT_FIELD_CHARS
from heldout.ledger.store import LedgerStoreBackend, none_if_no_ledger
from heldout.projections.next_steps import SuggestedNextCommand, list_suggested_next_commands
from heldout.projections.results import Result


class Probed(Result, frozen=True):
    location: str
    passed: bool
    faults: list[str]
    """The names of the required checks that did not pass."""
    untested: list[str]
    checks: dict[str, StoreProbeCheckResult]
    """The result of each check, by name. Empty for a folder or a database, which need no probe."""
    position: int | None
    """The position of the event that records the probe, or None if the bucket is not a home."""
    next: list[SuggestedNextCommand]


def probe(ledger: Connection) -> Probed:
    """Test whether the ledger's S3 bucket is safe to write to. Check `passed`.

    At a ledger's home this needs a custodian's key, and the result is recorded. A failure blocks
    every spend until a probe passes.
    """
    store, view = ledger.ledger_log.store, none_if_no_ledger(ledger.view)
    records = (
        view is not None
        and not ledger.find_mirror_or_moved_refusal()
        and store.get_home_without_physical_id().kind == "s3"
    )
    if view and records:
        ledger.begin_ledger_transaction(view).require_actor_role(StoreProbed.recorded_by, None, "record a probe")
    checks, position = run_bucket_safety_checks(store), None
    if records:
        committed = ledger.commit_ledger_events(
            lambda _: [StoreProbed(store.get_home_without_physical_id().id, checks)]
        )
        position = committed.position if committed else None
    failed = list_failed_probe_checks(checks) if checks else []
    untested = [name for name, check in checks.items() if check.outcome == "untested"]
    steps = list_suggested_next_commands(ledger.view()) if view and not ledger.find_mirror_or_moved_refusal() else []
    return Probed(store.location, not failed, failed, untested, checks, position, steps)


def run_bucket_safety_checks(store: LedgerStoreBackend) -> dict[str, StoreProbeCheckResult]:
    if not store.location.startswith("s3://"):
        return {}
    from heldout.stores.bucket_probe import probe_bucket_guarantees

    found = probe_bucket_guarantees(store)
    return {
        name: StoreProbeCheckResult(outcome, text[:MAX_TEXT_FIELD_CHARS]) for name, (outcome, text) in found.items()
    }
