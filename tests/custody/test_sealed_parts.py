"""A reviewed event declares every sealed value that it holds, or new keys could not read it."""

import msgspec

import heldout
from heldout.custody.base_events import ReviewedEvent
from heldout.custody.reviews.proposals import ProposalMade
from heldout.ledger.sealed_part import Sealed
from support.connections import get_connection
from support.sample_ledger import write_sample_ledger


def find_sealed_values(value):
    if isinstance(value, Sealed):
        return {value}
    if isinstance(value, msgspec.Struct):
        value = msgspec.structs.astuple(value)
    elif isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, tuple | list | set | frozenset):
        return set().union(*map(find_sealed_values, value))
    return set()


def test_every_sealed_value_of_an_event_is_declared_and_named_as_an_artifact(tmp_path, sandbox):
    write_sample_ledger(tmp_path / "sample")
    checked = set()
    with heldout.Ledger(tmp_path / "sample") as ledger:
        state = get_connection(ledger).view().state
        events = [row.event for row in heldout.log(ledger)]
        events += [event.action for event in events if isinstance(event, ProposalMade)]
        for event in events:
            held, topic = find_sealed_values(event), event.topic()
            assert {sealed.artifact for sealed in held} <= set(event.list_referenced_artifacts()), topic
            if isinstance(event, ReviewedEvent) and held:
                assert held == {sealed for _, sealed in event.list_event_sealed_parts(state)}, topic
                checked.add(topic)
    assert checked >= {"population.frozen", "population.disputed", "observation.replaced"}
