"""The events that move, bind, claim and probe the ledger's home store.

A bucket must pass a probe before a spend rests on it.
"""

from typing import Literal

from msgspec.structs import replace

from heldout.custody.authority.actors import ACTORS, is_grant_active
from heldout.custody.base_events import DirectEvent, ReviewedEvent
from heldout.errors import Refused, format_list
from heldout.ledger.encoding import Digest, Name, Record, Text
from heldout.ledger.events import Event, Step
from heldout.ledger.home import (
    HOME_DEPARTURES,
    HOMES,
    Home,
    HomeDeparture,
    find_home_departure,
    get_home,
)
from heldout.ledger.state import State, Table

ProbeCheckOutcome = Literal["passed", "failed", "untested"]

REQUIRED_PROBE_CHECKS = (
    "conditional-create",
    "race",
    "read-after-write",
    "list-after-write",
    "fresh-client",
)
OPTIONAL_PROBE_CHECKS = "versions", "lifecycle"
"""The probe checks that may be untested but not failed, since a server may lack the feature."""

_PROBE_OUTCOME = Table("probed", str)


class ProbeCheck(Record, frozen=True):
    outcome: ProbeCheckOutcome
    found: Text


class HomeClaim(Record, frozen=True):
    """A record that a mirror became the home on people's word, as the old home was not closed."""

    position: int
    attested_by: str
    reason: str

    def describe(self) -> str:
        return (
            f"At event {self.position} a copy became the ledger's home, on the word of "
            f"{self.attested_by} that the old one is gone and nothing is missing ({self.reason})."
        )


_HOME_CLAIMS = Table("claim", HomeClaim)


def list_failed_probe_checks(checks: dict[str, ProbeCheck]) -> list[str]:
    """Return the checks that keep a probe from passing. Other checks are only for information."""
    outcomes = {name: check.outcome for name, check in checks.items()}
    return [
        *(name for name in REQUIRED_PROBE_CHECKS if outcomes.get(name) != "passed"),
        *(name for name in OPTIONAL_PROBE_CHECKS if outcomes.get(name, "failed") == "failed"),
    ]


def get_probe_outcome(state: State) -> str:
    """Return the outcome of the home's latest probe. Only a bucket needs a probe to pass."""
    return (
        "passed"
        if get_home(state).kind != "s3"
        else state.get(_PROBE_OUTCOME, "home") or "untested"
    )


def require_passed_probe(state: State) -> None:
    if (outcome := get_probe_outcome(state)) != "passed":
        problem = "failed its latest probe" if outcome == "failed" else "has not been probed"
        raise Refused(
            "probe_needed",
            f"The ledger's home, {get_home(state).describe()}, {problem}.",
            "Run `heldout probe`. If the bucket cannot pass, leave it with `heldout copy --move`.",
        )


def set_new_home(state: State, home: Home) -> None:
    state.put(HOMES, "before", get_home(state))
    state.put(HOMES, "now", home)
    state.put(_PROBE_OUTCOME, "home", "untested")
    state.put(HOME_DEPARTURES, "latest", ())


def begin_detour(step: Step, *, is_claim: bool) -> HomeDeparture:
    """Return the record of a change of home that this commit begins, or an earlier claim began."""
    earlier = find_home_departure(step.state)
    start = earlier.start if earlier and earlier.is_claim else step.start
    return HomeDeparture(start, get_home(step.state), is_claim)


def list_home_claims(state: State) -> list[HomeClaim]:
    return sorted(state.get_all(_HOME_CLAIMS).values(), key=lambda claim: claim.position)


class _StoreEvent(DirectEvent, frozen=True):
    stream = "store"
    recorded_by = ("custodian",)


class LedgerMoved(_StoreEvent, frozen=True, tag="ledger.moved/1"):
    """The move of the ledger to a new home, which is the last commit that the old home takes."""

    home: Home

    def apply(self, step: Step) -> str:
        _require_different_home(step.state, self.home)
        set_new_home(step.state, self.home)
        return "moved"

    def describe(self) -> str:
        return f"move the ledger to {self.home.describe()}"


class HomeBound(Event, frozen=True, tag="home.bound/1"):
    """The binding of a format version 1 home to the store that its signer has always used."""

    stream = "store"

    physical: Digest

    def permit(self, step: Step) -> None:
        if not may_bind_home(step.state, step.actor):
            raise Refused("role_missing", f"{step.actor} has no role.", "Ask a custodian.")

    def apply(self, step: Step) -> str:
        home = get_home(step.state)
        if home.physical:
            raise Refused("already_bound", "The home is bound already.", "Go on as usual.")
        step.state.put(HOMES, "now", replace(home, physical=self.physical))
        step.state.put(HOME_DEPARTURES, "latest", ())
        return "bound"

    def describe(self) -> str:
        return "bind the home to this very store, so that every copy of it is a mirror"


def may_bind_home(state: State, actor: str) -> bool:
    return any(is_grant_active(state, grant) for grant in state.get_existing(ACTORS, actor).grants)


class HomeClaimed(ReviewedEvent, frozen=True, tag="home.claimed/1"):
    """The event that makes a mirror the home. It is proposed and reviewed at that mirror."""

    stream = "store"

    home: Home
    reason: Text

    def apply_on_proposal(self, step: Step) -> None:
        step.state.put(HOME_DEPARTURES, "latest", (begin_detour(step, is_claim=True),))

    def apply(self, step: Step) -> str:
        _require_different_home(step.state, self.home)
        set_new_home(step.state, self.home)
        step.state.put(
            _HOME_CLAIMS, str(step.position), HomeClaim(step.position, step.actor, self.reason)
        )
        return "claimed"

    def describe(self) -> str:
        return (
            f"make this copy, {self.home.describe()}, the ledger's home, "
            f"which every later result will show ({self.reason})"
        )


def _require_different_home(state: State, home: Home) -> None:
    if home.is_same(get_home(state)):
        raise Refused("already_home", "That store is the home already.", "Give another.")


class StoreProbed(_StoreEvent, frozen=True, tag="store.probed/1"):
    home: Digest
    checks: dict[Name, ProbeCheck]

    def apply(self, step: Step) -> str:
        if self.home != get_home(step.state).id:
            raise Refused(
                "probed_elsewhere", "This probe is not of the ledger's home.", "Probe the home."
            )
        outcome: ProbeCheckOutcome = "failed" if list_failed_probe_checks(self.checks) else "passed"
        step.state.put(_PROBE_OUTCOME, "home", outcome)
        return outcome

    def describe(self) -> str:
        failed = list_failed_probe_checks(self.checks)
        outcome = f"failed: {format_list(failed)}" if failed else "passed"
        return f"record a probe of the home, which {outcome}"
