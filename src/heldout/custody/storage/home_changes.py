"""The events that move, bind, claim and probe the ledger's home store.

A bucket must pass a probe before a spend rests on it.
"""

from typing import Literal

from msgspec.structs import replace

from heldout.custody.authority.actors import ACTORS, stands
from heldout.custody.base_events import DirectEvent, ReviewedEvent
from heldout.errors import Refused, format_list
from heldout.ledger.encoding import Digest, Name, Record, Text
from heldout.ledger.events import Event, Step
from heldout.ledger.home import DETOURS, HOMES, Detour, Home, detour_of, home_of
from heldout.ledger.state import State, Table

Outcome = Literal["passed", "failed", "untested"]

MUST_PASS = "conditional-create", "race", "read-after-write", "list-after-write", "fresh-client"
MUST_NOT_FAIL = "versions", "lifecycle"
"""The probe checks that may be untested but not failed, since a server may lack the feature."""

_PROBED = Table("probed", str)


class Check(Record, frozen=True):
    outcome: Outcome
    found: Text


class Claim(Record, frozen=True):
    """A record that a mirror became the home on people's word, as the old home was not closed."""

    position: int
    attested_by: str
    reason: str

    def describe(self) -> str:
        return (
            f"At event {self.position} a copy became the ledger's home, on the word of "
            f"{self.attested_by} that the old one is gone and nothing is missing ({self.reason})."
        )


_CLAIMS = Table("claim", Claim)


def faults(checks: dict[str, Check]) -> list[str]:
    """Return the checks that keep a probe from passing. Other checks are only for information."""
    outcomes = {name: check.outcome for name, check in checks.items()}
    return [
        *(name for name in MUST_PASS if outcomes.get(name) != "passed"),
        *(name for name in MUST_NOT_FAIL if outcomes.get(name, "failed") == "failed"),
    ]


def probed(state: State) -> str:
    """Return the outcome of the home's latest probe. Only a bucket needs a probe to pass."""
    return "passed" if home_of(state).kind != "s3" else state.get(_PROBED, "home") or "untested"


def require_probe(state: State) -> None:
    if (outcome := probed(state)) != "passed":
        problem = "failed its latest probe" if outcome == "failed" else "has not been probed"
        raise Refused(
            "probe_needed",
            f"The ledger's home, {home_of(state).describe()}, {problem}.",
            "Run `heldout probe`. If the bucket cannot pass, leave it with `heldout copy --move`.",
        )


def settle(state: State, home: Home) -> None:
    state.put(HOMES, "before", home_of(state))
    state.put(HOMES, "now", home)
    state.put(_PROBED, "home", "untested")
    state.put(DETOURS, "latest", ())


def begin_detour(step: Step, *, is_claim: bool) -> Detour:
    """Return the record of a change of home that this commit begins, or an earlier claim began."""
    earlier = detour_of(step.state)
    start = earlier.start if earlier and earlier.is_claim else step.start
    return Detour(start, home_of(step.state), is_claim)


def claims_in(state: State) -> list[Claim]:
    return sorted(state.all(_CLAIMS).values(), key=lambda claim: claim.position)


class _OnStore(DirectEvent, frozen=True):
    stream = "store"
    recorded_by = ("custodian",)


class LedgerMoved(_OnStore, frozen=True, tag="ledger.moved/1"):
    """The move of the ledger to a new home, which is the last commit that the old home takes."""

    home: Home

    def apply(self, step: Step) -> str:
        _require_other(step.state, self.home)
        settle(step.state, self.home)
        return "moved"

    def describe(self) -> str:
        return f"move the ledger to {self.home.describe()}"


class HomeBound(Event, frozen=True, tag="home.bound/1"):
    """The binding of a format version 1 home to the store that its signer has always used."""

    stream = "store"

    physical: Digest

    def permit(self, step: Step) -> None:
        if not may_bind(step.state, step.actor):
            raise Refused("role_missing", f"{step.actor} has no role.", "Ask a custodian.")

    def apply(self, step: Step) -> str:
        home = home_of(step.state)
        if home.physical:
            raise Refused("already_bound", "The home is bound already.", "Go on as usual.")
        step.state.put(HOMES, "now", replace(home, physical=self.physical))
        step.state.put(DETOURS, "latest", ())
        return "bound"

    def describe(self) -> str:
        return "bind the home to this very store, so that every copy of it is a mirror"


def may_bind(state: State, actor: str) -> bool:
    return any(stands(state, grant) for grant in state.existing(ACTORS, actor).grants)


class HomeClaimed(ReviewedEvent, frozen=True, tag="home.claimed/1"):
    """The event that makes a mirror the home. It is proposed and reviewed at that mirror."""

    stream = "store"

    home: Home
    reason: Text

    def when_proposed(self, step: Step) -> None:
        step.state.put(DETOURS, "latest", (begin_detour(step, is_claim=True),))

    def apply(self, step: Step) -> str:
        _require_other(step.state, self.home)
        settle(step.state, self.home)
        step.state.put(_CLAIMS, str(step.position), Claim(step.position, step.actor, self.reason))
        return "claimed"

    def describe(self) -> str:
        return (
            f"make this copy, {self.home.describe()}, the ledger's home, "
            f"which every later result will show ({self.reason})"
        )


def _require_other(state: State, home: Home) -> None:
    if home.is_same(home_of(state)):
        raise Refused("already_home", "That store is the home already.", "Give another.")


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
        outcome = f"failed: {format_list(failed)}" if failed else "passed"
        return f"record a probe of the home, which {outcome}"
