"""The home moves only on the record, and a bucket must pass a probe before a spend rests on it."""

from typing import Literal

from heldout.custody.authority import DirectEvent
from heldout.errors import Refused, some
from heldout.ledger.events import Step
from heldout.ledger.home import HOMES, Home, home_of
from heldout.ledger.records import Digest, Name, Record, Text
from heldout.ledger.state import State, Table

Outcome = Literal["passed", "failed", "untested"]

MUST_PASS = "conditional-create", "race", "read-after-write", "list-after-write", "fresh-client"
MUST_NOT_FAIL = "versions", "lifecycle"
"""A server may have neither, and then neither can harm the ledger."""

_PROBED = Table("probed", str)


class Check(Record, frozen=True):
    outcome: Outcome
    found: Text


def faults(checks: dict[str, Check]) -> list[str]:
    """The checks that keep a probe from passing. Any other is there for the reader."""
    outcomes = {name: check.outcome for name, check in checks.items()}
    return [
        *(name for name in MUST_PASS if outcomes.get(name) != "passed"),
        *(name for name in MUST_NOT_FAIL if outcomes.get(name, "failed") == "failed"),
    ]


def probed(state: State) -> str:
    """What the latest probe of the home found. Only a bucket needs one."""
    return "passed" if home_of(state).kind != "s3" else state.get(_PROBED, "home") or "untested"


def require_probe(state: State) -> None:
    if (outcome := probed(state)) != "passed":
        standing = "failed its latest probe" if outcome == "failed" else "has not been probed"
        raise Refused(
            "probe_needed",
            f"The ledger's home, {home_of(state).describe()}, {standing}.",
            "Run `heldout probe`. If the bucket cannot pass, leave it with `heldout copy --move`.",
        )


def settle(state: State, home: Home) -> None:
    state.put(HOMES, "before", home_of(state))
    state.put(HOMES, "now", home)
    state.put(_PROBED, "home", "untested")


class _OnStore(DirectEvent, frozen=True):
    recorded_by = ("custodian",)

    @property
    def stream(self) -> str:
        return "store"


class LedgerMoved(_OnStore, frozen=True, tag="ledger.moved/1"):
    """The last commit that the old home takes."""

    home: Home

    def apply(self, step: Step) -> str:
        if self.home.id == home_of(step.state).id:
            raise Refused("already_home", "That store is the home already.", "Give another.")
        settle(step.state, self.home)
        return "moved"

    def describe(self) -> str:
        return f"move the ledger to {self.home.describe()}"


class StoreProbed(_OnStore, frozen=True, tag="store.probed/1"):
    home: Digest
    checks: dict[Name, Check]

    def apply(self, step: Step) -> str:
        if self.home != home_of(step.state).id:
            raise Refused(
                "probed_elsewhere", "This probe is not of the ledger's home.", "Probe the home."
            )
        outcome: Outcome = "failed" if faults(self.checks) else "passed"
        step.state.put(_PROBED, "home", outcome)
        return outcome

    def describe(self) -> str:
        failed = faults(self.checks)
        return "record a probe of the home, which " + (
            f"failed: {some(failed)}" if failed else "passed"
        )
