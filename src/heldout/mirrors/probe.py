"""Test whether an S3 bucket can safely be a ledger's home."""

from heldout.client.connection import Connection
from heldout.custody.storage.home_changes import Check, StoreProbed, faults
from heldout.ledger.encoding import LONGEST_TEXT
from heldout.ledger.store import Store, unless_absent
from heldout.projections.next_steps import NextStep, next_steps
from heldout.projections.results import Result


class Probed(Result, frozen=True):
    location: str
    passed: bool
    faults: list[str]
    """The names of the required checks that did not pass."""
    untested: list[str]
    checks: dict[str, Check]
    """The result of each check, by name. Empty for a folder or a database, which need no probe."""
    position: int | None
    """The position of the event that records the probe, or None if the bucket is not a home."""
    next: list[NextStep]


def probe(ledger: Connection) -> Probed:
    """Test whether the ledger's S3 bucket is safe to write to. Check `passed`.

    At a ledger's home this needs a custodian's key, and the result is recorded. A failure blocks
    every spend until a probe passes.
    """
    store, view = ledger.log.store, unless_absent(ledger.view)
    records = view is not None and not ledger.not_home() and store.as_home().kind == "s3"
    if view and records:
        ledger.begin(view).require(StoreProbed.recorded_by, None, "record a probe")
    checks, position = checks_at(store), None
    if records:
        committed = ledger.commit(lambda _: [StoreProbed(store.as_home().id, checks)])
        position = committed.position if committed else None
    failed = faults(checks) if checks else []
    untested = [name for name, check in checks.items() if check.outcome == "untested"]
    steps = next_steps(ledger.view()) if view and not ledger.not_home() else []
    return Probed(store.location, not failed, failed, untested, checks, position, steps)


def checks_at(store: Store) -> dict[str, Check]:
    if not store.location.startswith("s3://"):
        return {}
    from heldout.stores.bucket_probe import checks_of

    found = checks_of(store)
    return {name: Check(outcome, text[:LONGEST_TEXT]) for name, (outcome, text) in found.items()}
