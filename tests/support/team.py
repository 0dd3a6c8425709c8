"""A ledger with its people, driven through the command line."""

from contextlib import closing
from pathlib import Path

from heldout.stores.locations import open_ledger_store
from support import samples
from support.cli import cli, ok, refused

STAGES = ("frozen", "planned", "sealed", "admitted", "spent")


class Team:
    """`custodian`, `reviewer` and `runner` hold one role each. `both` is custodian and reviewer."""

    def __init__(self, folder, place=None):
        self.folder = Path(folder)
        self.ledger = place.url if place else self.folder / "ledger"
        for name in ("custodian", "reviewer", "runner", "both"):
            ok("keygen", self.key(name))
        roles = [
            f"--{role}={name}={self.key(name)}.pub"
            for role, name in [
                ("reviewer", "reviewer"),
                ("runner", "runner"),
                ("reviewer", "both"),
                ("custodian", "both"),
            ]
        ]
        self.id = self.ok("init", "--as", "custodian", *roles)["ledger"]

    def key(self, name):
        return self.folder / "keys" / name

    def options(self, by="custodian"):
        return "--ledger", self.ledger, "--key", self.key(by)

    def cli(self, *arguments, by="custodian"):
        return cli(*arguments, *self.options(by))

    def ok(self, *arguments, by="custodian"):
        return ok(*arguments, *self.options(by))

    def refused(self, reason, *arguments, by="custodian", code=None):
        """A refusal must also leave the log as it was."""
        before = self.files()
        error = refused(reason, *arguments, *self.options(by), code=code)
        assert self.files() == before
        return error

    def files(self):
        if "://" in str(self.ledger):
            with closing(open_ledger_store(self.ledger)) as store:
                return store.read_last_position_and_checkpoint(), list(store.list_artifacts())
        return {path: path.read_bytes() for path in Path(self.ledger).rglob("*") if path.is_file()}

    def approve(self, proposed, by="reviewer"):
        return self.ok("approve", proposed["proposal"], "--conflicts", "none", by=by)

    def reviewed(self, *arguments, by="custodian"):
        proposed = self.ok(*arguments, by=by)
        self.approve(proposed)
        return proposed

    def reach(self, stage, population="pop", plan="p", each=40, **plan_options):
        """Take a new population along the main path, as far as `stage`."""
        steps = [
            lambda: self.reviewed("freeze", population, samples.case_table("cases.csv", f"sample/{population}", each)),
            lambda: self.reviewed("plan", samples.plan_file(plan, population, **plan_options)),
            lambda: [
                self.ok("seal", plan, arm, samples.report(found=min(38, each)))
                for arm in plan_options.get("arms", ["a"])
            ],
            lambda: self.reviewed("admit", plan),
            lambda: self.ok("spend", plan),
        ]
        for step in steps[: STAGES.index(stage) + 1]:
            step()
        return self

    def influence(self, *rows, header="repository,disposition,reason"):
        return self.ok("influence", samples.write("influence.csv", "\n".join([header, *rows])))

    def link(self, *names):
        return self.ok("repository", "link", *names, "--reason", "a fork")

    def new_key(self, name):
        return ok("keygen", self.key(name))["public_file"]

    def position(self):
        return self.ok("status")["position"]

    def grant(self, name, role, *options):
        """A reviewed grant, to a new actor unless the name has a key. Returns its id."""
        key = [] if self.key(name).exists() else ["--public-key", self.new_key(name)]
        self.reviewed("role", "grant", name, role, *key, "--reason=a test", *options)
        return self.position()

    def census(self, *options):
        return {row["repository"]: row for row in self.ok("census", *options)["repositories"]}

    def state(self, stream="population/pop"):
        return self.ok("head", stream)["state"]

    def types(self):
        return [event["type"] for event in self.ok("log")["events"]]
