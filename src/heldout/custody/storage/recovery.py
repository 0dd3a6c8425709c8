"""The events that recover a damaged ledger, and that confirm a result afterwards.

Recovery must not undo a spend or revive a GO, so it assumes the worst of the lost commits.
"""

from msgspec.structs import replace

from heldout.custody.authority.actors import find_principals
from heldout.custody.base_events import DirectEvent, PopulationEvent, ReviewedEvent
from heldout.custody.model import POPULATIONS, Population, get_or_refuse
from heldout.custody.populations.lifecycle import PopulationOpened
from heldout.custody.reservations.identities import (
    IDENTITIES,
    Identity,
    IdentityMention,
    find_identity,
)
from heldout.custody.reservations.rosters import Roster, decode_keys
from heldout.custody.storage.home_changes import begin_detour, set_new_home
from heldout.errors import Refused, format_count
from heldout.ledger.encoding import Digest, Record, Text
from heldout.ledger.events import Step
from heldout.ledger.home import HOME_DEPARTURES, Home
from heldout.ledger.state import State, Table


class CommitLoss(Record, frozen=True):
    position: int
    people: tuple[str, ...]


_COMMIT_LOSS = Table("loss", CommitLoss)
LOST_ARTIFACTS = Table("lost", int)


def get_latest_commit_loss(state: State) -> CommitLoss | None:
    return state.get(_COMMIT_LOSS, "latest")


def is_result_unconfirmed(state: State, population: Population) -> bool:
    """Return whether commits were lost after a population's spend and its last confirmation."""
    # A lost commit may have retired or contaminated the result.
    loss, spent = get_latest_commit_loss(state), population.spent_at
    return bool(loss and spent and max(spent, population.confirmed_at or 0) < loss.position)


class LedgerRecovered(DirectEvent, frozen=True, tag="ledger.recovered/1"):
    stream = "ledger"
    recorded_by = ("custodian",)

    reason: Text
    found: Text
    """A description of the damage that the recovery found."""
    burnt: Roster | None = None
    """The reservation keys in surviving artifacts, which are barred if commits were lost."""
    lost_artifacts: tuple[Digest, ...] = ()
    home: Home | None = None
    """The mirror that is the home from now on."""

    def apply(self, step: Step) -> str:
        if self.home:
            if not self.burnt:
                raise Refused(
                    "mirror_may_lag",
                    "A mirror cannot show that it lacks no commit.",
                    "Record the recovery as one that lost commits.",
                )
            detour = begin_detour(step, is_claim=False)
            set_new_home(step.state, self.home)
            step.state.put(HOME_DEPARTURES, "latest", (detour,))
        for address in self.lost_artifacts:
            step.state.put(LOST_ARTIFACTS, address, step.position)
        if self.burnt:
            people = tuple(sorted(find_principals(step.state, step.actor, step.grant)))
            step.state.put(_COMMIT_LOSS, "latest", CommitLoss(step.position, people))
            self._burn_keys_and_populations(step, self.burnt)
        return "recovered"

    def _burn_keys_and_populations(self, step: Step, burnt: Roster) -> None:
        marks = (IdentityMention(step.position, self.topic(), burnt.names),)
        for key in decode_keys(step.read_artifact(burnt.keys)):
            root, identity = find_identity(step.state, key)
            step.state.put(IDENTITIES, root, identity.merge_with(Identity(burnt=True, marks=marks)))
        for name, population in step.state.get_all(POPULATIONS).items():
            if population.state == "available":
                reason = "a commit that was lost may have spent it"
                step.add_consequence(PopulationOpened(name, population.predecessor, reason))
            elif population.state == "withdrawn" and not population.used_at:
                # It may have lent its repositories to a population that was then spent.
                step.state.put(POPULATIONS, name, replace(population, used_at=step.position))

    def describe(self) -> str:
        burning = format_count(self.burnt.rows if self.burnt else 0, "reservation key")
        how = f"with commits lost, burning {burning}" if self.burnt else "with no commit lost"
        where = f" at a mirror, {self.home.describe()}, as its new home" if self.home else ""
        return f"recover the ledger{where}, {how} ({self.reason})"

    def artifacts(self) -> tuple[str, ...]:
        return (self.burnt.keys, self.burnt.names) if self.burnt else ()


class ResultConfirmed(PopulationEvent, ReviewedEvent, frozen=True, tag="population.confirmed/1"):
    reason: Text

    def list_base_streams(self) -> tuple[str, ...]:
        return self.stream, "ledger"

    def find_barred_reviewers(self, state: State) -> set[str]:
        loss = get_latest_commit_loss(state)
        return set(loss.people if loss else ())

    def apply(self, step: Step) -> str:
        population = get_or_refuse(step.state, POPULATIONS, self.population)
        if not is_result_unconfirmed(step.state, population):
            raise Refused(
                "nothing_to_confirm",
                f"No result on {self.population} waits for confirmation.",
                "Only a result from before a recovery needs to be confirmed.",
            )
        confirmed = replace(population, confirmed_at=step.position)
        step.state.put(POPULATIONS, self.population, confirmed)
        return population.state

    def describe(self) -> str:
        return f"confirm that the result on {self.population} still stands ({self.reason})"
