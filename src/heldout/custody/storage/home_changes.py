"""The events that move, bind, claim and probe the ledger's home store.

A bucket must pass a probe before a spend rests on it.
"""

from typing import Literal

from msgspec.structs import replace

from heldout.custody.authority.actors import ACTORS_TABLE, is_grant_active
from heldout.custody.base_events import DirectlyRecordedEvent, ReviewedEvent
from heldout.errors import Refused, format_list
from heldout.ledger.encoding import Digest, Name, Record, Text
from heldout.ledger.events import Event, Step
from heldout.ledger.home import (
    HOME_STORE_DEPARTURES_TABLE,
    HOME_STORES_TABLE,
    Home,
    HomeStoreDeparturePoint,
    find_departure_from_home_store,
    get_current_home_store,
)
from heldout.ledger.state import State, Table

StoreProbeCheckStatus = Literal["passed", "failed", "untested"]

REQUIRED_STORE_PROBE_CHECKS = ("conditional-create", "race", "read-after-write", "list-after-write", "fresh-client")
OPTIONAL_STORE_PROBE_CHECKS = "versions", "lifecycle"
"""The probe checks that may be untested but not failed, since a server may lack the feature."""

_STORE_PROBE_OUTCOME_TABLE = Table("probed", str)


class StoreProbeCheckResult(Record, frozen=True):
    outcome: StoreProbeCheckStatus
    found: Text


class MirrorPromotionToHome(Record, frozen=True):
    """A record that a mirror became the home on people's word, as the old home was not closed."""

    position: int
    attested_by: str
    reason: str

    def describe_mirror_promotion(self) -> str:
        return (
            f"At event {self.position} a copy became the ledger's home, on the word of "
            f"{self.attested_by} that the old one is gone and nothing is missing ({self.reason})."
        )


_MIRROR_PROMOTIONS_TABLE = Table("claim", MirrorPromotionToHome)


def list_failed_probe_checks(checks: dict[str, StoreProbeCheckResult]) -> list[str]:
    """Return the checks that keep a probe from passing. Other checks are only for information."""
    outcomes = {name: check.outcome for name, check in checks.items()}
    return [
        *(name for name in REQUIRED_STORE_PROBE_CHECKS if outcomes.get(name) != "passed"),
        *(name for name in OPTIONAL_STORE_PROBE_CHECKS if outcomes.get(name, "failed") == "failed"),
    ]


def get_store_probe_outcome(state: State) -> str:
    """Return the outcome of the home's latest probe. Only a bucket needs a probe to pass."""
    return (
        "passed"
        if get_current_home_store(state).kind != "s3"
        else state.get(_STORE_PROBE_OUTCOME_TABLE, "home") or "untested"
    )


def require_passed_store_probe(state: State) -> None:
    if (outcome := get_store_probe_outcome(state)) != "passed":
        problem = "failed its latest probe" if outcome == "failed" else "has not been probed"
        raise Refused(
            "probe_needed",
            f"The ledger's home, {get_current_home_store(state).describe_store_location()}, {problem}.",
            "Run `heldout probe`. If the bucket cannot pass, leave it with `heldout copy --move`.",
        )


def set_ledger_home_store(state: State, home: Home) -> None:
    state.put(HOME_STORES_TABLE, "before", get_current_home_store(state))
    state.put(HOME_STORES_TABLE, "now", home)
    state.put(_STORE_PROBE_OUTCOME_TABLE, "home", "untested")
    state.put(HOME_STORE_DEPARTURES_TABLE, "latest", ())


def make_home_store_departure(step: Step, *, is_claim: bool) -> HomeStoreDeparturePoint:
    """Return the record of a change of home that this commit begins, or an earlier claim began."""
    earlier = find_departure_from_home_store(step.state)
    start = earlier.start if earlier and earlier.is_claim else step.start
    return HomeStoreDeparturePoint(start, get_current_home_store(step.state), is_claim)


def list_mirror_promotions(state: State) -> list[MirrorPromotionToHome]:
    return sorted(state.get_all(_MIRROR_PROMOTIONS_TABLE).values(), key=lambda claim: claim.position)


class _HomeStoreEvent(DirectlyRecordedEvent, frozen=True):
    stream = "store"
    recorded_by = ("custodian",)


class LedgerMoved(_HomeStoreEvent, frozen=True, tag="ledger.moved/1"):
    """The move of the ledger to a new home, which is the last commit that the old home takes."""

    home: Home

    def apply_event_to_state(self, step: Step) -> str:
        _require_different_home_store(step.state, self.home)
        set_ledger_home_store(step.state, self.home)
        return "moved"

    def describe(self) -> str:
        return f"move the ledger to {self.home.describe_store_location()}"


class HomeBound(Event, frozen=True, tag="home.bound/1"):
    """The binding of a format version 1 home to the store that its signer has always used."""

    stream = "store"

    physical: Digest

    def require_actor_permission(self, step: Step) -> None:
        if not may_actor_bind_home_store(step.state, step.actor):
            raise Refused("role_missing", f"{step.actor} has no role.", "Ask a custodian.")

    def apply_event_to_state(self, step: Step) -> str:
        home = get_current_home_store(step.state)
        if home.physical:
            raise Refused("already_bound", "The home is bound already.", "Go on as usual.")
        step.state.put(HOME_STORES_TABLE, "now", replace(home, physical=self.physical))
        step.state.put(HOME_STORE_DEPARTURES_TABLE, "latest", ())
        return "bound"

    def describe(self) -> str:
        return "bind the home to this very store, so that every copy of it is a mirror"


def may_actor_bind_home_store(state: State, actor: str) -> bool:
    return any(is_grant_active(state, grant) for grant in state.get_existing(ACTORS_TABLE, actor).grants)


class HomeClaimed(ReviewedEvent, frozen=True, tag="home.claimed/1"):
    """The event that makes a mirror the home. It is proposed and reviewed at that mirror."""

    stream = "store"

    home: Home
    reason: Text

    def update_state_when_proposed(self, step: Step) -> None:
        step.state.put(HOME_STORE_DEPARTURES_TABLE, "latest", (make_home_store_departure(step, is_claim=True),))

    def apply_event_to_state(self, step: Step) -> str:
        _require_different_home_store(step.state, self.home)
        set_ledger_home_store(step.state, self.home)
        step.state.put(
            _MIRROR_PROMOTIONS_TABLE, str(step.position), MirrorPromotionToHome(step.position, step.actor, self.reason)
        )
        return "claimed"

    def describe(self) -> str:
        return (
            f"make this copy, {self.home.describe_store_location()}, the ledger's home, "
            f"which every later result will show ({self.reason})"
        )


def _require_different_home_store(state: State, home: Home) -> None:
    if home.is_same_home_store(get_current_home_store(state)):
        raise Refused("already_home", "That store is the home already.", "Give another.")


class StoreProbed(_HomeStoreEvent, frozen=True, tag="store.probed/1"):
    home: Digest
    checks: dict[Name, StoreProbeCheckResult]

    def apply_event_to_state(self, step: Step) -> str:
        if self.home != get_current_home_store(step.state).id:
            raise Refused("probed_elsewhere", "This probe is not of the ledger's home.", "Probe the home.")
        outcome: StoreProbeCheckStatus = "failed" if list_failed_probe_checks(self.checks) else "passed"
        step.state.put(_STORE_PROBE_OUTCOME_TABLE, "home", outcome)
        return outcome

    def describe(self) -> str:
        failed = list_failed_probe_checks(self.checks)
        outcome = f"failed: {format_list(failed)}" if failed else "passed"
        return f"record a probe of the home, which {outcome}"
