"""Any sequence of commands, by anyone, keeps the invariants."""

import itertools
import os
import shutil
import tempfile
from collections import Counter
from pathlib import Path

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

import heldout
from heldout.ledger.state import STREAM_HEADS_TABLE
from support import samples
from support.cli import cli, refused
from support.connections import get_connection
from support.sizes import pick_size
from support.team import STAGES, Team

actors = st.sampled_from(["custodian", "custodian", "both", "reviewer", "runner"])
populations = st.sampled_from(["pop", "other"])
repositories = st.sampled_from(["pop", "other", "fork"])
plans = st.sampled_from(["p", "p", "q"])
arms = st.sampled_from(["a", "a", "b"])
keys = st.sampled_from([(), (), ("--idempotency-key=1",), ("--idempotency-key=2",)])
numbers = st.integers(0, 5)


class Custody(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp(dir=Path.cwd()))
        self.start_a_fresh_client()
        self.team = Team(self.folder)
        self.follower = heldout.Ledger(self.team.ledger)
        self.events, self.states = [], {}

    def teardown(self):
        self.follower.close()
        shutil.rmtree(self.folder)

    def run(self, *arguments, by="custodian"):
        before = self.team.ok("status")["position"]
        ran = self.team.cli(*arguments, "--json", by=by)
        if ran.code:
            assert ran.code in (1, 2, 3)
            assert self.team.ok("status")["position"] == before
        if arguments[0] != "open":
            assert not samples.tells(ran.out + ran.err)
        return ran

    @initialize(stage=st.sampled_from([None, *STAGES[:-1]]))
    def begin(self, stage):
        if stage:
            self.team.reach(stage)

    @rule(name=populations, repository=populations, by=actors, key=keys)
    def freeze(self, name, repository, by, key):
        self.run("freeze", name, samples.case_table("c.csv", f"sample/{repository}"), *key, by=by)

    @rule(name=plans, population=populations, two=st.booleans(), by=actors, key=keys)
    def plan(self, name, population, two, by, key):
        self.run("plan", samples.plan_file(name, population, "ab"[: 1 + two]), *key, by=by)

    @rule(plan=plans, arm=arms, found=st.sampled_from([0, 40]), by=actors, key=keys)
    def seal(self, plan, arm, found, by, key):
        self.run("seal", plan, arm, samples.report(found=found), *key, by=by)

    @rule(command=st.sampled_from(["admit", "spend"]), plan=plans, by=actors, key=keys)
    def admit_or_spend(self, command, plan, by, key):
        self.run(command, plan, *key, by=by)

    @rule(
        command=st.sampled_from([("approve", "--conflicts=none"), ("reject",), ("withdraw",)]),
        which=st.integers(0, 5),
        by=actors,
    )
    def close(self, command, which, by):
        made = [row["event"]["proposal"] for row in self.events if row["type"] == "proposal.made"]
        if made:
            self.run(*command, made[-1 - which % len(made)], by=by)

    @rule(which=st.integers(0, 3))
    def do_what_status_says(self, which):
        steps = self.team.ok("status")["next"]
        step = steps[which % len(steps)]
        words = step["command"].replace("FILE-OR-FOLDER", str(samples.report())).split()[1:]
        if words[0] == "review":
            words = ["approve", words[1], "--conflicts=none"]
        if words[0] not in ("freeze", "plan"):
            ran = self.run(*words, by=(step["who"] or ["runner"])[0])
            assert ran.code == 0, ran.err

    @rule(plan=plans, arm=arms, by=actors)
    def open(self, plan, arm, by):
        ran = self.run("open", plan, arm, "--yes", by=by)
        if samples.tells(ran.out):
            assert self.team.ok("log", "--type=population.opened", f"--stream=population/{ran.json['population']}")[
                "events"
            ]

    @rule(repository=repositories, disposition=st.sampled_from(["influenced", "enumerated_only"]))
    def influence(self, repository, disposition):
        self.team.influence(f"sample/{repository},{disposition},a reason")

    @rule(one=repositories, other=repositories, by=actors)
    def link(self, one, other, by):
        self.run("repository", "link", f"sample/{one}", f"sample/{other}", "--reason=fork", by=by)

    @rule(command=st.sampled_from(["withdraw", "open", "retire"]), name=populations, by=actors)
    def end(self, command, name, by):
        self.run("population", command, name, "--reason=a reason", by=by)

    @rule(repository=repositories)
    def replace(self, repository):
        self.run("freeze", "other", samples.case_table("c.csv", f"sample/{repository}"), "--replaces=pop")

    @rule(command=st.sampled_from(["suspend", "resume", "revoke"]), grant=st.sampled_from([3, 4, 6]), by=actors)
    def change_a_grant(self, command, grant, by):
        self.run("role", command, grant, "--reason=a reason", by=by)

    @rule(by=actors)
    def rotate(self, by):
        self.team.new_key(name := f"{by}-{len(self.events)}")
        self.team.ok("key", "rotate", self.team.key(name), by=by)
        self.team.key(name).replace(self.team.key(by))

    @rule(count=st.integers(1, 2), by=actors)
    def set_policy(self, count, by):
        self.run("role", "policy", f"--approvals=plan.admitted={count}", "--reason=a reason", by=by)

    @rule(by=actors)
    def recover(self, by):
        self.run("store", "recover", "--restored", "--yes", "--reason=a reason", by=by)

    @rule()
    def start_a_fresh_client(self):
        os.environ["XDG_STATE_HOME"] = tempfile.mkdtemp(dir=self.folder)

    @rule()
    def rename_the_store(self):
        self.follower.close()
        self.team.ledger = self.team.ledger.rename(f"{self.team.ledger}-renamed")
        self.follower = heldout.Ledger(self.team.ledger)

    @rule(command=st.sampled_from(["spend", "authorize"]), plan=plans)
    def try_a_copy(self, command, plan):
        copy = shutil.copytree(self.team.ledger, tempfile.mkdtemp(dir=self.folder), dirs_exist_ok=True)
        refused("mirror", command, plan, "--ledger", copy, "--key", self.team.key("both"))

    @rule(data=st.data())
    def audit(self, data):
        position = data.draw(st.integers(1, len(self.events)))
        assert self.team.ok("why", position)["chain"][0]["type"] == self.events[position - 1]["type"]
        self.team.ok("diff", position, len(self.events))
        self.team.ok("prove", position, "--output=receipt.json")
        assert cli("prove", "--check=receipt.json").code == 0

    @rule(plan=plans, arm=arms)
    def read(self, plan, arm):
        self.run("review")
        score, authorized = self.run("score", plan), self.run("authorize", plan, "--arm", arm)
        exported = self.run("export", plan, "bundle.zip")
        assert score.code == exported.code
        if not score.code:
            assert cli("replay", "bundle.zip", "--json").out == score.out
        if not authorized.code:
            assert score.json["arms"][arm]["scopes"]["sqli/python"]["decision"] == "GO"

    @invariant()
    def the_invariants_hold(self):
        events = self.team.ok("log")["events"]
        assert events[: len(self.events)] == self.events
        if len(events) > len(self.events):
            self.events = events
            self.team.ok("verify")
            self.heads_are_those_of_a_replay_from_nothing()
            self.what_is_reviewed_is_reviewed_by_someone_else()
            self.everything_happens_once()
            self.only_a_spend_makes_labels_readable()

    def heads_are_those_of_a_replay_from_nothing(self):
        end = len(self.events)
        assert [row["position"] for row in self.events] == list(range(1, end + 1))
        replayed = get_connection(self.follower).replay_ledger_from_start(at=end)
        assert self.team.ok("status") == self.team.ok("status", "--at", end)
        with heldout.Ledger(self.team.ledger) as cached:
            for stream, count in Counter(row["stream"] for row in self.events).items():
                head = heldout.head(cached, stream)
                assert head == heldout.head(self.follower, stream)
                assert head == replayed.state.get(STREAM_HEADS_TABLE, stream)
                assert head.version == count

    def what_is_reviewed_is_reviewed_by_someone_else(self):
        made = {r["event"]["proposal"]: r for r in self.events if r["type"] == "proposal.made"}
        reviewed = (
            "population.frozen",
            "plan.registered",
            "observation.replaced",
            "plan.admitted",
            "influence.recorded",
            "repositories.linked",
            "population.withdrawn",
            "population.retired",
        )
        for before, row in zip(self.events, self.events[1:], strict=False):
            if row["type"] in reviewed:
                proposal = made[before["event"]["proposal"]]
                assert before["type"] == "proposal.approved"
                assert before["actor"] in {"reviewer", "both"} - {proposal["actor"]}
                assert row["event"] == proposal["event"]["action"]

    def everything_happens_once(self):
        status = self.team.ok("status")
        for name, row in status["populations"].items():
            assert row["state"] != "available" or self.states.get(name, "available") == "available"
            self.states[name] = row["state"]
            own = [plan for plan in status["plans"].values() if plan["population"] == name]
            assert sum(plan["state"] in ("registered", "admitted", "released") for plan in own) <= 1
            types = [r["type"] for r in self.events if r["stream"] == f"population/{name}"]
            assert types.count("population.spent") <= 1
            if "population.seen" in types:
                assert "population.planned" not in types[types.index("population.seen") :]
            if "population.opened" in types:
                assert "population.spent" not in types[types.index("population.opened") :]
        for row in self.team.census().values():
            states = [status["populations"][name]["state"] for name in row["populations"]]
            if "available" in states:
                assert row["reserved"] and row["disposition"] != "influenced"
                assert states.count("available") == 1 and "spent" not in states

    def only_a_spend_makes_labels_readable(self):
        released = [row["event"] for row in self.events if row["type"] == "plan.released"]
        allowed = {a for row in released for a in (row["labels"], *row["observations"].values())}
        assert {p.name for p, data in self.team.files().items() if samples.tells(data)} <= allowed


class Accidents(RuleBasedStateMachine):
    """One admitted plan, in stores that are copied, restored, renamed and lost, under any client.

    People are careless but honest: a reviewer attests that the home is gone only when it is, and
    from the client that read it last.
    """

    def __init__(self):
        super().__init__()
        self.folder, self.numbers = Path(tempfile.mkdtemp(dir=Path.cwd())), itertools.count()
        self.client, self.witness = self.new_path("client"), self.new_path("witness")
        os.environ["XDG_STATE_HOME"] = str(self.client)
        self.team = Team(self.folder).reach("admitted")
        self.home, self.stores, self.backups = self.team.ledger, [self.team.ledger], []
        self.spends, self.is_retired = 0, False
        self.back_up(0)

    def teardown(self):
        shutil.rmtree(self.folder)

    def new_path(self, kind):
        return self.folder / f"{kind}-{next(self.numbers)}"

    def run(self, store, *arguments, by="custodian", client=None):
        os.environ["XDG_STATE_HOME"] = str(client or self.client)
        ran = cli(*arguments, "--json", "--ledger", store, "--key", self.team.key(by))
        assert ran.code in (0, 1, 2, 3), ran.err
        return None if ran.code else ran.json

    def pick(self, which):
        return self.stores[which % len(self.stores)]

    def approve(self, store, proposed, client=None):
        words = "approve", proposed["proposal"], "--conflicts=none"
        return self.run(store, *words, by="reviewer", client=client)

    @rule(which=numbers, by_heldout=st.booleans())
    def copy(self, which, by_heldout):
        source, target = self.pick(which), self.new_path("copy")
        if not by_heldout:
            self.stores.append(shutil.copytree(source, target))
        elif self.run(source, "copy", target):
            self.stores.append(target)

    @rule(which=numbers)
    def back_up(self, which):
        self.backups.append(shutil.copytree(self.pick(which), self.new_path("backup")))

    @rule(which=numbers, backup=numbers)
    def restore(self, which, backup):
        shutil.rmtree(store := self.pick(which))
        shutil.copytree(self.backups[backup % len(self.backups)], store)
        self.home = None if store == self.home else self.home

    @rule(which=numbers)
    def rename(self, which):
        self.stores.remove(store := self.pick(which))
        self.stores.append(store.rename(self.new_path("renamed")))
        self.home = self.stores[-1] if store == self.home else self.home

    @rule()
    def start_a_fresh_client(self):
        self.client = self.new_path("client")

    @rule(which=numbers)
    def move(self, which):
        if self.run(store := self.pick(which), "copy", target := self.new_path("moved"), "--move"):
            self.stores.append(target)
            self.home = target if store == self.home else self.home

    @precondition(lambda self: not self.home)
    @rule(which=numbers)
    def claim(self, which):
        proposed = self.run(store := self.pick(which), "store", "claim", "--reason=it is gone")
        if proposed and self.approve(store, proposed, self.witness):
            self.home = store

    @rule(which=numbers)
    def recover(self, which):
        self.run(self.pick(which), "store", "recover", "--yes", "--reason=a drill")

    @rule(which=numbers)
    def spend(self, which):
        spent = self.run(self.pick(which), "spend", "p")
        self.spends += bool(spent and spent["committed"])

    @precondition(lambda self: self.home and self.spends)
    @rule()
    def retire(self):
        proposed = self.run(self.home, "population", "retire", "pop", "--reason=a bad label")
        self.is_retired |= bool(proposed and self.approve(self.home, proposed))

    @invariant()
    def there_is_one_spend_and_no_revived_go(self):
        if self.home:
            assert self.run(self.home, "status", client=self.witness)
        for store in self.stores:
            fresh = self.new_path("client")
            may_arm_be_authorized = store == self.home and self.spends and not self.is_retired
            authorized = self.run(store, "authorize", "p", "--trust", self.team.id, client=fresh)
            assert bool(authorized) == bool(may_arm_be_authorized)
            if store != self.home:
                spent = self.run(store, "spend", "p", client=fresh)
                assert not (spent and spent["committed"])
        assert self.spends <= 1


# Shrinking a run of real commands takes minutes.
TestCustody = Custody.TestCase
TestCustody.settings = settings(max_examples=pick_size(4, 25), stateful_step_count=25, phases=[Phase.generate])
TestAccidents = Accidents.TestCase
TestAccidents.settings = settings(max_examples=pick_size(4, 30), stateful_step_count=15, phases=[Phase.generate])
