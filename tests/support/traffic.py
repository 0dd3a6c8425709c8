"""Commits that are there only to be raced and counted."""

import itertools
import os
import time

import heldout
from heldout.custody.reviews.review_policy import PolicySet
from support.connections import get_connection


def chatter(ledger, text):
    """A proposal, which no number of others makes stale."""
    return get_connection(ledger).commit_ledger_events(
        lambda writing: [writing.make_proposal_event(PolicySet({}, True, text))]
    )


def grow(team, commits):
    with heldout.Ledger(team.ledger, team.key("custodian")) as ledger:
        return [chatter(ledger, f"commit {number}").position for number in range(commits)]


def write(environment, location, key, name, journal, last, writers):
    """Commits until the log reaches `last`, and notes each commit that is acknowledged.

    It makes no second commit until all the writers have made one, so that none has a head start.
    """
    os.environ.update(environment)
    with heldout.Ledger(location, key) as ledger, journal.open("ab", buffering=0) as notes:
        for number in itertools.count():
            position = chatter(ledger, text := f"{name} {number}").position
            notes.write(f"{position} {text}\n".encode())
            while not number and journal.read_bytes().count(b"\n") < writers:
                time.sleep(0.01)
            if position >= last:
                return
