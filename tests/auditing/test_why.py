"""`why` against a generator that keeps its own answer key, and knows nothing of the rules' code."""

import random
import re
from collections import Counter
from dataclasses import dataclass, field
from hashlib import sha256

import pytest

import heldout
from heldout.client.proposing import commit_proposal_to_ledger
from heldout.custody.model import PLANS
from heldout.custody.runs.observations import list_observation_commitments
from support import samples
from support.connections import get_connection
from support.sizes import pick_size


@dataclass
class Grant:
    id: int
    actor: str
    role: str
    parent: "Grant | None" = None
    state: str = "active"
    resumed: int = 1

    def line(self):
        return [self, *(self.parent.line() if self.parent else [])]

    def grounds(self):
        return {at for grant in self.line() for at in (grant.id, grant.resumed)}

    def stands(self):
        return all(grant.state == "active" for grant in self.line())


@dataclass
class Fact:
    """What the generator knows of one position."""

    actor: str
    grant: Grant | None
    signed_under: list
    rests_on: set = field(default_factory=set)
    proposal: int | None = None
    approvals: list = field(default_factory=list)


class History:
    def __init__(self, team, seed):
        self.team, self.draw = team, random.Random(seed)
        founders = [("custodian", "custodian"), ("both", "custodian"), ("both", "reviewer")]
        founders += [("reviewer", "reviewer"), ("runner", "runner")]
        self.grants = [Grant(at, *row) for at, row in enumerate(founders, 2)]
        self.facts = {at: Fact("custodian", None, [], {1}) for at in range(1, 7)}
        self.stolen, self.results, self.ledgers = {}, {}, {}
        self.made = Counter()

    def ledger(self, actor):
        return self.ledgers.setdefault(actor, heldout.Ledger(self.team.ledger, self.team.key(actor)))

    def usable(self, *roles):
        """Each newcomer holds one grant, so which grant they act under is never in question."""
        fit = [g for g in self.grants if g.role in roles and g.stands() and g.actor not in self.stolen]
        return [grant for grant in fit if grant.actor != "both"]

    def record(self, fact):
        """Every event of the commit just made shares this fact, and rests on its first."""
        end = heldout.status(self.ledger("custodian")).position
        first = len(self.facts) + 1
        self.facts |= dict.fromkeys(range(first, end + 1), fact)
        return first

    def direct(self, grant, call, rests_on=()):
        call(self.ledger(grant.actor))
        return self.record(Fact(grant.actor, grant, [grant], {*grant.grounds(), *rests_on}))

    def reviewed(self, call, rests_on=(), about=None):
        """Returns the position of the approved event."""
        producer = self.draw.choice(self.usable("custodian"))
        barred = {grant.actor for grant in producer.line() + (about.line() if about else [])}
        fit = [g for g in self.usable("reviewer") if not barred & {p.actor for p in g.line()}]
        reviewer = self.draw.choice(fit or [self.grants[2]])
        proposed = call(self.ledger(producer.actor))
        asked = self.record(Fact(producer.actor, producer, [producer], producer.grounds()))
        self.facts[asked].proposal = asked
        heldout.approve(self.ledger(reviewer.actor), proposed.proposal, conflicts="none")
        at = asked + 1
        self.facts[at] = Fact(reviewer.actor, reviewer, [reviewer], reviewer.grounds(), asked, [at])
        on = {asked, at, *rests_on}
        return self.record(Fact(reviewer.actor, reviewer, [producer, reviewer], on, asked, [at]))

    def newcomer(self, role, until=None):
        name = f"actor{len(self.facts)}"
        return heldout.Holder(name, role, self.team.new_key(name), until=until)

    def grant(self):
        holder = self.newcomer(self.draw.choice(["custodian", "reviewer", "runner"]))
        at = self.reviewed(lambda ledger: heldout.grant(ledger, holder, reason="x"))
        self.grants.append(Grant(at, holder.name, holder.role))

    def delegate(self):
        parent = self.draw.choice(self.usable("custodian", "reviewer", "runner"))
        holder = self.newcomer(parent.role, f"{2990 - len(parent.line())}-01-01")
        at = self.direct(parent, lambda ledger: heldout.delegate(ledger, holder, reason="x"))
        self.grants.append(Grant(at, holder.name, holder.role, parent))

    def change(self):
        if not (fit := [g for g in self.grants[5:] if g.state in ("active", "suspended")]):
            return
        grant = self.draw.choice(fit)
        moves = {"active": (heldout.suspend, "suspended"), "suspended": (heldout.resume, "active")}
        call, state = self.draw.choice([moves[grant.state], (heldout.revoke, "revoked")])
        if grant.parent and call is heldout.revoke:
            if (actor := grant.parent.actor) in self.stolen or self.is_dead(grant.parent):
                return
            call(self.ledger(actor), grant.id, reason="x")
            self.record(Fact(actor, None, [], {grant.parent.id}))
        else:
            at = self.reviewed(lambda ledger: call(ledger, grant.id, reason="x"), about=grant)
            grant.resumed = at if state == "active" else grant.resumed
        grant.state = state

    def is_dead(self, grant):
        return grant.state == "void"

    def steal(self):
        if not (fit := [g for g in self.grants[5:] if g.actor not in self.stolen]):
            return
        victim = self.draw.choice(fit)
        start = self.draw.randint(victim.id + 1, len(self.facts) + 1)
        declare = heldout.declare_compromised
        if self.draw.random() < 0.3:
            start = len(self.facts) + 1
            declare(self.ledger(victim.actor), victim.actor, reason="x")
            self.record(Fact(victim.actor, None, [], {victim.id}))
        else:
            at = self.reviewed(lambda own: declare(own, victim.actor, start, reason="x"), about=victim)
            # The reviewer alone vouches for this, as the producer's key may be the one in doubt.
            fact = self.facts[at]
            fact.signed_under, fact.rests_on = fact.signed_under[1:], {at - 1}
        self.stolen[victim.actor] = start
        for grant in self.grants:
            thief = grant.parent and self.stolen.get(grant.parent.actor)
            if thief and grant.id >= thief:
                grant.state, self.stolen[grant.actor] = "void", grant.id

    def spend(self):
        name = f"pop{len(self.facts)}"
        cases = heldout.Cases(samples.case_table("c.csv", f"sample/{name}"))
        frozen = self.reviewed(lambda ledger: heldout.freeze(ledger, name, cases))
        # Each plan has a build of its own, or its many tries would end in NO-GO.
        build = f'files = {{ model = "{sha256(name.encode()).hexdigest()}" }}'
        terms = samples.plan_file(name, name, arm=build)
        plan = self.reviewed(lambda ledger: heldout.plan(ledger, terms), [frozen])
        output = heldout.Output(samples.report())
        runner = self.draw.choice(self.usable("runner", "custodian"))
        sealed = self.direct(runner, lambda ledger: heldout.seal(ledger, name, "a", output), [plan])

        # The commands refuse to go on from a doubt, and `why` must answer for a client that did.
        def admit(ledger):
            row = (state := get_connection(ledger).view().state).get_existing(PLANS, name)
            action = heldout.PlanAdmitted(name, row.digest, list_observation_commitments(state, row))
            return commit_proposal_to_ledger(get_connection(ledger), action, None)

        def spend(ledger):
            digest = get_connection(ledger).view().state.get_existing(PLANS, name).digest
            get_connection(ledger).commit_ledger_events(lambda _: [heldout.PopulationSpent(name, name, digest)])
            heldout.spend(ledger, name)

        admitted = self.reviewed(admit, [plan, sealed])
        spender = self.draw.choice(self.usable("custodian"))
        self.results[name] = 1 + self.direct(spender, spend, [admitted])

    def is_doubtful(self, position, seen):
        fact = self.facts[position]
        seen.add(position)
        own = position > 6 and position >= self.stolen.get(fact.actor, 10**9)
        return own or any(self.is_doubtful(at, seen) for at in fact.rests_on if at not in seen)


@pytest.mark.exhaustive(keep="1")
@pytest.mark.parametrize("seed", range(4))
def test_why_agrees_with_the_answer_key_at_every_position(team, seed):
    history = History(team, seed)
    moves = [history.grant] * 4 + [history.delegate] * 4 + [history.change] * 4
    moves += [history.spend] * 2 + [history.steal]
    while len(history.facts) < pick_size(150, 400):
        history.draw.choice(moves)()
    reader, verdicts = history.ledger("custodian"), Counter()
    for position, fact in history.facts.items():
        why = heldout.why(reader, position)
        ended = {(g.state, g.id) for used in fact.signed_under for g in used.line() if g.state != "active"}
        doubtful = history.is_doubtful(position, set())
        problems = why.now.problems
        assert why.then.grant == (fact.grant and fact.grant.id), position
        assert (why.then.proposal, why.then.approvals) == (fact.proposal, fact.approvals), position
        assert {(p.reason, p.position) for p in problems if p.reason != "compromised"} == ended, position
        assert any(p.reason == "compromised" for p in problems) == doubtful, position
        assert why.now.good == (not ended and not doubtful)
        assert {g.id for used in fact.signed_under for g in used.line()} <= {k.position for k in why.chain}
        verdicts[bool(ended), doubtful] += 1
    assert verdicts[False, False] and verdicts[True, False] and any(key[1] for key in verdicts)
    for name, released in history.results.items():
        assert team.cli("authorize", name).code == history.is_doubtful(released, set())
    for ledger in history.ledgers.values():
        ledger.close()


def test_why_answers_for_an_earlier_now_too(team):
    grant = team.grant("new", "custodian")
    team.ok("freeze", "pop", samples.case_table(), by="new")
    position = team.position()
    team.reviewed("role", "revoke", grant, "--reason=left the team")
    assert team.ok("why", position, "--at", position)["now"]["good"]
    shown = team.cli("why", position).out
    assert f"Then: it was authorized, under grant {grant}." in shown
    assert f"new's grant {grant}, as custodian, is revoked" in shown
    assert re.search("make reviewer.* a reviewer .a first grant", shown)
