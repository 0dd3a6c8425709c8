"""eventsourcing's own reading tests, on the recorder that users' projections get."""

from dataclasses import replace
from functools import reduce
from operator import or_
from uuid import uuid4

import msgspec
import pytest
from eventsourcing.persistence import IntegrityError, StoredEvent
from eventsourcing.tests import persistence

from heldout.ledger.chain import GENESIS_AND_RECOVERY_DIGESTS_TABLE, EventDecoderAndSignerLookup
from heldout.ledger.client_state import LocalCheckpointDatabase
from heldout.ledger.events import Entry, Event
from heldout.ledger.home import HOME_STORES_TABLE, Home
from heldout.ledger.keys import Ed25519SigningKey
from heldout.ledger.log import EventsToCommit, LedgerLogWriter
from heldout.ledger.recorder import ReadOnlyEventsourcingRecorder
from heldout.ledger.state import get_stream_version
from heldout.ledger.store import none_if_no_ledger
from heldout.stores.locations import open_ledger_store

KEY = Ed25519SigningKey(bytes(32))


class SampleEvent(Event, frozen=True):
    """One of the library's sample events, under a rule that admits anything."""

    originator: str
    payload: bytes
    home: Home

    @property
    def stream(self):
        return self.originator

    def require_actor_permission(self, step):
        pass

    def apply_event_to_state(self, step):
        step.state.put(HOME_STORES_TABLE, "now", self.home)
        step.state.put(GENESIS_AND_RECOVERY_DIGESTS_TABLE, "all", ())
        return "open"


EVENT_TYPES = {
    topic: msgspec.defstruct(topic, [], bases=(SampleEvent,), tag=topic, frozen=True)
    for topic in ("topic1", "topic2", "topic3", "topic4")
}
decode = msgspec.json.Decoder(Entry[reduce(or_, EVENT_TYPES.values())]).decode


class SigningRecorder(ReadOnlyEventsourcingRecorder):
    """Lets the library's tests write, as signed commits. Every read is the real recorder's.

    It bridges three differences. Here a stored event is a whole entry, a stream's versions start
    at 1, and an empty store is not a ledger.
    """

    def __init__(self, log):
        super().__init__(log)
        self.log, self.first_versions = log, {}

    def insert_events(self, stored_events, **kwargs):
        if not stored_events:
            return []
        view, versions = none_if_no_ledger(self.log.read_latest_ledger_snapshot), {}
        for event in stored_events:
            stream = event.originator_id
            first = self.first_versions.setdefault(stream, event.originator_version)
            versions.setdefault(stream, get_stream_version(view.state, stream) if view else 0)
            if event.originator_version != first + versions[stream]:
                raise IntegrityError
            versions[stream] += 1
        home = self.log.store.get_home_with_physical_id()
        events = [EVENT_TYPES[e.topic](e.originator_id, e.state, home) for e in stored_events]
        if not view:
            self.log.write_first_ledger_commit(KEY, EventsToCommit("writer", events))
            return list(range(1, len(events) + 1))
        commit = self.log.decide_and_append_commit(KEY, lambda _: EventsToCommit("writer", events))
        return [entry.position for entry in commit.entries]

    def select_events(self, *arguments, **options):
        found = self.unwrap(super().select_events, arguments, options)
        return [StoredEvent(e.originator_id, e.originator_version, e.topic, e.state) for e in found]

    def select_notifications(self, *arguments, **options):
        return self.unwrap(super().select_notifications, arguments, options)

    def max_notification_id(self):
        return none_if_no_ledger(super().max_notification_id)

    def unwrap(self, select, arguments, options):
        return [
            replace(
                row,
                state=decode(row.state).event.payload,
                originator_version=row.originator_version + self.first_versions[row.originator_id] - 1,
            )
            for row in none_if_no_ledger(lambda: select(*arguments, **options)) or []
        ]


@pytest.fixture
def recorder(anywhere):
    store = open_ledger_store(anywhere.url)
    store.create_store_if_missing()
    log = LedgerLogWriter(
        store, LocalCheckpointDatabase(None, "sample"), EventDecoderAndSignerLookup(decode, lambda *_: KEY.public)
    )
    yield SigningRecorder(log)
    log.close()


def library_tests(test_case, recorder):
    class Tests(test_case):
        def new_originator_id(self):
            return str(uuid4())

        def create_recorder(self):
            return recorder

    return Tests()


def test_streams_are_selected_as_the_library_expects(recorder):
    def insert_without_positions(events):
        SigningRecorder.insert_events(recorder, events)

    recorder.insert_events = insert_without_positions
    library_tests(persistence.AggregateRecorderTestCase, recorder).test_insert_and_select()


def test_notifications_are_selected_as_the_library_expects(recorder):
    library_tests(persistence.ApplicationRecorderTestCase, recorder).test_insert_select()


def test_subscriptions_work_as_the_library_expects(recorder):
    tests = library_tests(persistence.ApplicationRecorderTestCase, recorder)
    tests.optional_test_insert_subscribe()
