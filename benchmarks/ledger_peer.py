"""The benchmark's events on stock eventsourcing: aggregates, an application, its own recorders.

It neither signs nor hashes. Each aggregate keeps its own rules, and those that would need another
aggregate (roles, the live plan, a preview of the action) are left out, in the peer's favour.
"""

import secrets
from itertools import cycle, islice
from urllib.parse import urlsplit

from eventsourcing.application import Application
from eventsourcing.domain import Aggregate, event

ACTOR, UNTIL = "custodian", "2030-01-01T00:00:00Z"
ACTION = {"type": "role.granted/1", "actor": "reviewer", "role": "runner", "reason": "a sample"}


class Proposal(Aggregate):
    @event("Made")
    def __init__(self, actor, action, heads):
        self.producer, self.action, self.heads, self.state = actor, action, heads, "pending"

    @event("Withdrawn")
    def withdraw(self, actor):
        if self.state != "pending" or actor != self.producer:
            raise ValueError("only its producer withdraws a proposal, and only while it waits")
        self.state = "withdrawn"


class Run(Aggregate):
    @event("Leased")
    def __init__(self, actor, plan, plan_digest, arm, lease, until):
        self.actor, self.named = actor, [plan, plan_digest, arm]
        self.lease, self.until = lease, until

    def following(self):
        return self.lease | {"sequence": self.lease["sequence"] + 1, "predecessor": self.version}

    @event("Renewed")
    def renew(self, actor, plan, plan_digest, arm, lease, until):
        if (actor, lease["sequence"]) != (self.actor, self.lease["sequence"] + 1):
            raise ValueError("the lease was lost")
        self.lease, self.until = lease, until


class Peer(Application):
    """Both of its recorders wait for the disk by default, as ours do."""

    def __init__(self, place):
        super().__init__(_settings(place))
        lease = {"sequence": 1, "predecessor": 0, "attempt": 1, "owner": secrets.token_hex(12)}
        self.run = Run(ACTOR, "p", secrets.token_hex(32), "a", lease, UNTIL)
        self.save(self.run)
        self._kinds = cycle([self._propose, self._withdraw, self._renew])
        if place.kind == "folder":
            with self.factory.datastore.transaction(commit=False) as cursor:
                cursor.execute("PRAGMA synchronous")
                assert cursor.fetchone()[0] == 2, "this SQLite does not default to FULL"

    def append(self, count):
        """One commit. Its aggregates are at hand, and are not loaded."""
        changed = [next_event() for next_event in islice(self._kinds, count)]
        self.save(*{aggregate.id: aggregate for aggregate in changed}.values())

    def load_and_renew(self):
        self.run = self.repository.get(self.run.id)
        self.save(self._renew())

    def replay(self):
        """Every aggregate, in one pass over the log, which is faster than loading each."""
        aggregates, start = {}, 1
        while page := self.recorder.select_notifications(start, 1000):
            for notification in page:
                each = self.mapper.to_domain_event(notification)
                aggregates[each.originator_id] = each.mutate(aggregates.get(each.originator_id))
            start = page[-1].id + 1
        return aggregates

    def size(self):
        return self.recorder.max_notification_id()

    def _propose(self):
        self._proposal = Proposal(ACTOR, ACTION, {"actor/reviewer": 1})
        return self._proposal

    def _withdraw(self):
        self._proposal.withdraw(ACTOR)
        return self._proposal

    def _renew(self):
        self.run.renew(ACTOR, *self.run.named, self.run.following(), UNTIL)
        return self.run


class SnapshottingPeer(Peer):
    snapshotting_intervals = {Run: 100}  # noqa: RUF012


def _settings(place):
    if place.kind == "folder":
        return {"PERSISTENCE_MODULE": "eventsourcing.sqlite", "SQLITE_DBNAME": place.url}
    place.sql("CREATE SCHEMA {s}")
    url = urlsplit(place.server)
    return {
        "PERSISTENCE_MODULE": "eventsourcing.postgres",
        "POSTGRES_DBNAME": url.path[1:],
        "POSTGRES_HOST": url.hostname,
        "POSTGRES_PORT": str(url.port),
        "POSTGRES_USER": url.username,
        "POSTGRES_PASSWORD": url.password,
        "POSTGRES_SCHEMA": place.name,
    }
