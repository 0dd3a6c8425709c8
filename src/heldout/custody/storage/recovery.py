"""The events that recover a damaged ledger, and that confirm a result afterwards.

Recovery must not undo a spend or revive a GO, so it assumes the worst of the lost commits.
"""

from msgspec.structs import replace

from heldout.custody.authority.actors import find_actor_and_delegators
from heldout.custody.base_events import DirectlyRecordedEvent, PopulationEvent, ReviewedEvent
from heldout.custody.model import POPULATIONS, Population, get_or_refuse
from heldout.custody.populations.lifecycle import PopulationOpened
from heldout.custody.reservations.identities import (
    RESERVATION_HISTORIES_TABLE,
    EventNamingRepoOrRecord,
    RepoOrRecordHistory,
    find_repo_or_record_history,
)
from heldout.custody.reservations.rosters import HashedAndNamedRepositoryList, decode_reservation_keys
from heldout.custody.storage.home_changes import make_home_store_departure, set_ledger_home_store
from heldout.errors import Refused, format_count
from heldout.ledger.encoding import Digest, Record, Text
from heldout.ledger.events import Step
from heldout.ledger.home import HOME_STORE_DEPARTURES_TABLE, Home
from heldout.ledger.state import State, Table


class LostLedgerCommitsNotice(Record, frozen=True):
    position: int
    people: tuple[str, ...]


_LEDGER_COMMIT_LOSS_TABLE = Table("loss", LostLedgerCommitsNotice)
LOST_ARTIFACTS_TABLE = Table("lost", int)


def get_latest_ledger_commit_loss(state: State) -> LostLedgerCommitsNotice | None:
    return state.get(_LEDGER_COMMIT_LOSS_TABLE, "latest")


def is_result_unconfirmed_after_recovery(state: State, population: Population) -> bool:
    """Return whether commits were lost after a population's spend and its last confirmation."""
    # A lost commit may have retired or contaminated the result.
    loss, spent = get_latest_ledger_commit_loss(state), population.spent_at
    return bool(loss and spent and max(spent, population.confirmed_at or 0) < loss.position)


class LedgerRecovered(DirectlyRecordedEvent, frozen=True, tag="ledger.recovered/1"):
    stream = "ledger"
    recorded_by = ("custodian",)

    reason: Text
    found: Text
    """A description of the damage that the recovery found."""
    burnt: HashedAndNamedRepositoryList | None = None
    """The reservation keys in surviving artifacts, which are barred if commits were lost."""
    lost_artifacts: tuple[Digest, ...] = ()
    home: Home | None = None
    """The mirror that is the home from now on."""

    def apply_event_to_state(self, step: Step) -> str:
        if self.home:
            if not self.burnt:
                raise Refused(
                    "mirror_may_lag",
                    "A mirror cannot show that it lacks no commit.",
                    "Record the recovery as one that lost commits.",
                )
            detour = make_home_store_departure(step, is_claim=False)
            set_ledger_home_store(step.state, self.home)
            step.state.put(HOME_STORE_DEPARTURES_TABLE, "latest", (detour,))
        for address in self.lost_artifacts:
            step.state.put(LOST_ARTIFACTS_TABLE, address, step.position)
        if self.burnt:
            people = tuple(sorted(find_actor_and_delegators(step.state, step.actor, step.grant)))
            step.state.put(_LEDGER_COMMIT_LOSS_TABLE, "latest", LostLedgerCommitsNotice(step.position, people))
            self._bar_cases_after_lost_commits(step, self.burnt)
        return "recovered"

    def _bar_cases_after_lost_commits(self, step: Step, burnt: HashedAndNamedRepositoryList) -> None:
        marks = (EventNamingRepoOrRecord(step.position, self.topic(), burnt.names),)
        for key in decode_reservation_keys(step.read_artifact(burnt.keys)):
            root, identity = find_repo_or_record_history(step.state, key)
            step.state.put(
                RESERVATION_HISTORIES_TABLE,
                root,
                identity.merge_reservation_history(RepoOrRecordHistory(burnt=True, marks=marks)),
            )
        for name, population in step.state.get_all(POPULATIONS).items():
            if population.state == "available":
                reason = "a commit that was lost may have spent it"
                step.queue_follow_up_event(PopulationOpened(name, population.last_lifecycle_event_position, reason))
            elif population.state == "withdrawn" and not population.used_at:
                # It may have lent its repositories to a population that was then spent.
                step.state.put(POPULATIONS, name, replace(population, used_at=step.position))

    def describe(self) -> str:
        burning = format_count(self.burnt.rows if self.burnt else 0, "reservation key")
        how = f"with commits lost, burning {burning}" if self.burnt else "with no commit lost"
        where = f" at a mirror, {self.home.describe_store_location()}, as its new home" if self.home else ""
        return f"recover the ledger{where}, {how} ({self.reason})"

    def list_referenced_artifacts(self) -> tuple[str, ...]:
        return (self.burnt.keys, self.burnt.names) if self.burnt else ()


class ResultConfirmed(PopulationEvent, ReviewedEvent, frozen=True, tag="population.confirmed/1"):
    reason: Text

    def list_streams_outdating_proposal(self) -> tuple[str, ...]:
        return self.stream, "ledger"

    def find_barred_reviewers(self, state: State) -> set[str]:
        loss = get_latest_ledger_commit_loss(state)
        return set(loss.people if loss else ())

    def apply_event_to_state(self, step: Step) -> str:
        population = get_or_refuse(step.state, POPULATIONS, self.population)
        if not is_result_unconfirmed_after_recovery(step.state, population):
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
