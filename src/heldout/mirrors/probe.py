"""Finding out whether a bucket can be a ledger's home."""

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
    """The checks that the protocol rests on, and that did not pass."""
    untested: list[str]
    checks: dict[str, Check]
    """Empty for a folder or a database, which need no probe."""
    position: int | None
    """Of its event. None where no ledger has its home here yet."""
    next: list[NextStep]


def probe(ledger: Connection) -> Probed:
    """Test the bucket. At a ledger's home this takes a custodian's key, and is recorded.

    Check `passed`: a failure is recorded too, and stops every spend until a probe passes.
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
