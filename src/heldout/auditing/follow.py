"""The ledger as an eventsourcing application, for users' own projections."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from eventsourcing.application import Application
from eventsourcing.persistence import ApplicationRecorder, InfrastructureFactory, JSONTranscoder, Mapper, StoredEvent
from eventsourcing.utils import Environment

from heldout.client.connection import Connection
from heldout.custody.rulebook import CUSTODY_EVENT_RULEBOOK
from heldout.ledger.events import Entry, Event
from heldout.ledger.merkle import hash_merkle_leaf
from heldout.ledger.recorder import ReadOnlyEventsourcingRecorder
from heldout.operations.queries import make_ledger_event_filter
from heldout.projections.heads import Logged, make_event_log_row

if TYPE_CHECKING:
    from boto3 import Session


class _StoredEventToEntryMapper(Mapper[str]):
    def to_domain_event(self, stored_event: StoredEvent) -> Entry[Event]:
        return CUSTODY_EVENT_RULEBOOK.decode(stored_event.state)


class LedgerApplication(Application[str]):
    """The ledger as a read-only eventsourcing application, for your own projections.

    Give it to `ProjectionRunner`, with the ledger's location as HELDOUT_LEDGER in `env`.
    Each domain event is an `Entry`, and its topic is the event's type: "population.spent".
    """

    name = "heldout"
    log_section_size = 1000

    def __init__(self, env: Mapping[str, str] | None = None, *, session: "Session | None" = None) -> None:
        self._session = session
        super().__init__(env)

    def construct_factory(self, env: Environment) -> InfrastructureFactory:
        # The user's PERSISTENCE_MODULE is meant for their view, and must not reach the ledger.
        return InfrastructureFactory.construct(Environment())

    def construct_mapper(self) -> Mapper[str]:
        return _StoredEventToEntryMapper(JSONTranscoder())

    def construct_recorder(self) -> ApplicationRecorder:
        self._ledger = Connection(self.env.get("HELDOUT_LEDGER"), session=self._session)
        return ReadOnlyEventsourcingRecorder(self._ledger.ledger_log)

    def close(self) -> None:
        super().close()
        self._ledger.close()


def follow(
    ledger: Connection, *, stream: str | None = None, type: str | None = None, actor: str | None = None
) -> Iterator[Logged]:
    """Yield the ledger's events that match the filters, and then wait for each new event."""
    wanted = make_ledger_event_filter(stream, type, actor)
    with (
        LedgerApplication(ledger.make_ledger_location_env_vars(), session=ledger.session) as app,
        app.recorder.subscribe(topics=[type] if type else ()) as subscription,
    ):
        for notification in subscription:
            if wanted(entry := CUSTODY_EVENT_RULEBOOK.decode(notification.state)):
                yield make_event_log_row(entry, hash_merkle_leaf(notification.state))
