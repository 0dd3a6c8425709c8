"""The benchmark's events on heldout: a proposal, its withdrawal and a lease's renewal, in turn."""

import secrets
from itertools import cycle, islice
from pathlib import Path

from msgspec.structs import replace

import heldout
from heldout.custody.authority.grants import RoleGranted
from heldout.custody.reviews.proposals import ProposalWithdrawn, make_proposal
from heldout.custody.runs.leases import BLIND_RUNS_TABLE, RunLeased, RunRenewed, make_lease_for_new_run_attempt
from support.connections import get_connection

STREAM, UNTIL = "run/p/a", "2030-01-01T00:00:00Z"
ACTION = RoleGranted(actor="reviewer", role="runner", reason="a sample")
PLAN = """name = "p"
population = "pop"
scopes = ["sqli/python"]
unit = "case"
[gates]
recall = { at_least = 0.1 }
[arms.a]
version = "1"
command = ["scan", "{input}", "{output}"]
"""


def write_inputs():
    for name in ("custodian", "reviewer"):
        heldout.keygen(name)
    rows = (f"c{n},sample/app,{'a' * 40},m{n}.py,89,python,vulnerable\n" for n in range(20))
    Path("cases.csv").write_text("id,repository,commit,path,cwe,ecosystem,label\n" + "".join(rows))
    Path("plan.toml").write_text(PLAN)


class Traffic:
    """A new ledger with a plan whose arm is being run."""

    def __init__(self, place):
        self.ledger = ledger = heldout.Ledger(place.url, "custodian")
        heldout.init(ledger, "custodian", reviewers={"reviewer": "reviewer.pub"})
        with heldout.Ledger(place.url, "reviewer") as reviewer:
            frozen = heldout.freeze(ledger, "pop", heldout.Cases("cases.csv"))
            heldout.approve(reviewer, frozen.proposal, conflicts="none")
            planned = heldout.plan(ledger, "plan.toml")
            heldout.approve(reviewer, planned.proposal, conflicts="none")
        self._named = "p", planned.action.terms.compute_plan_terms_digest(), "a"
        lease = make_lease_for_new_run_attempt(None, secrets.token_hex(12))
        get_connection(ledger).commit_ledger_events(lambda _: [RunLeased(*self._named, lease, UNTIL)])
        # From here on the client starts from its cache, as on any day but its first.
        ledger.close()
        self._kinds = cycle([self._propose, self._withdraw, self._renew])

    def append(self, count):
        self._commit(list(islice(self._kinds, count)))

    def load_and_renew(self):
        self._commit([self._renew])

    def size(self):
        return get_connection(self.ledger).view().checkpoint.size

    def close(self):
        self.ledger.close()

    def _commit(self, kinds):
        def decide(writing):
            self._make_next_arm_run_lease = writing.state.get_existing(BLIND_RUNS_TABLE, "p/a").make_renewed_run_lease()
            first = writing.view.checkpoint.size + 1
            return [kind(writing.state, position) for position, kind in enumerate(kinds, first)]

        get_connection(self.ledger).commit_ledger_events(decide)

    def _propose(self, state, position):
        self._proposal = make_proposal(ACTION, state, position)
        return self._proposal

    def _withdraw(self, state, position):
        return ProposalWithdrawn(self._proposal.proposal)

    def _renew(self, state, position):
        lease = self._make_next_arm_run_lease
        self._make_next_arm_run_lease = replace(lease, sequence=lease.sequence + 1, predecessor=position)
        return RunRenewed(*self._named, lease, UNTIL)
