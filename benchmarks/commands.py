"""Times commands as processes and as API calls: `python benchmarks/commands.py [SCALE ...]`.

The inputs are generated: a usual size, and ten times that. Curation, runs, the guard and records
have benchmarks of their own.
"""

import json
import random
import sys
from collections.abc import Iterator
from pathlib import Path

from timing import LEDGERS, Step, approval, print_table, step, timed, two_ledgers

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import heldout
from heldout.evidence import Writer, mark, transition
from support.connections import get_connection

USUAL = {"events": 10_000, "cases": 5_000, "SARIF bytes": 20_000_000}
CWES = (22, 78, 79, 89, 94, 502, 601, 918)
PLAN = """name = "p"
population = "pop"
scopes = ["sqli/python", "xss/python"]
unit = "case"
[match]
lines = 3
[gates]
recall = { at_least = 0.001 }
false_alarm_rate = { at_most = 0.999 }
[arms.a]
version = "1"
"""
ANALYSED = PLAN.replace('"p"', '"q"').replace('"pop"', '"second"')
ANALYSED += """[arms.engine]
version = "1"
contracts = ["taint-flow"]
deterministic = true
entails = ["taint-flow/flows"]
[arms.both]
combine = "arbitrate"
of = ["a"]
engine = "engine"
[compare]
candidate = "both"
baseline = "a"
margin = 0.9
"""
WHY = {"reason": "sample"}


def write_inputs(scale: float) -> None:
    draw = random.Random(scale)
    files = [f"pkg{n % 97}/module{n}.py" for n in range(int(USUAL["cases"] * scale) // 5)]
    rows = [
        f"c{n},sample/app,{files[n // 5]},{n % 5 * 40 + 10},{draw.choice(CWES)},python,"
        f"{draw.choice(['vulnerable', 'safe'])}\n"
        for n in range(len(files) * 5)
    ]
    Path("cases.csv").write_text("id,repository,path,line,cwe,ecosystem,label\n" + "".join(rows))
    Path("second.csv").write_text(Path("cases.csv").read_text().replace("/app,", "/second,"))
    Path("plan.toml").write_text(PLAN)
    Path("analysed.toml").write_text(ANALYSED)
    write_evidence(files, draw)
    names = [f"sample/used{n}" for n in range(len(files))]
    used = "".join(f"{name},influenced,a sample\n" for name in names)
    Path("influence.csv").write_text("repository,disposition,reason\n" + used)
    links = "".join(f"{name},{name}-fork,a sample\n" for name in names)
    Path("links.csv").write_text("repository,same_as,reason\n" + links)
    rules = [{"id": f"r{cwe}", "properties": {"tags": [f"external/cwe/cwe-{cwe}"]}} for cwe in CWES]
    head = {"tool": {"driver": {"name": "sample", "version": "1", "rules": rules}}}
    with Path("a.sarif").open("w") as out:
        out.write('{"version": "2.1.0", "runs": [' + json.dumps(head)[:-1] + ', "results": [')
        separator = ""
        while out.tell() < USUAL["SARIF bytes"] * scale:
            snippet = {"text": draw.randbytes(60).hex() * 4}
            region = {"startLine": draw.randint(1, 200), "snippet": snippet}
            place = {"artifactLocation": {"uri": draw.choice(files)}, "region": region}
            result = {"ruleId": f"r{draw.choice(CWES)}", "locations": [{"physicalLocation": place}]}
            out.write(separator + json.dumps(result | {"message": {"text": "A finding. " * 20}}))
            separator = ","
        out.write("]}]}")


def other_cases(name: str) -> str:
    """In another repository and in other files, or they would be the same cases again."""
    return Path("cases.csv").read_text().replace("/app,", f"/{name},").replace(",pkg", f",{name}")


def write_evidence(files: list[str], draw: random.Random) -> None:
    """Two questions for each case."""
    with Path("e.jsonl").open("w") as file:
        out = Writer(file, "1", {"taint-flow": 1})
        for path, line in ((path, line) for path in files for line in range(10, 210, 20)):
            packet = out.packet(
                "taint-flow",
                cwe=draw.choice(CWES),
                ecosystem="python",
                path=path,
                line=line,
                fields={"operation": "run"},
                parts=[mark("source", path, 1), mark("sink", path, line)],
                transitions=[transition(k, path, line, complete=True) for k in ("call", "argument")],
                objects=[mark("tainted_value", path, 1)],
            )
            out.decide(packet, draw.choice(["flows", "untainted"]), steps=[0, 1])
        out.end({"python": 4000 * len(files)})


def lengthen(location: str, events: int) -> None:
    """A long past: proposals, each withdrawn, one event to a commit."""
    Path("past.csv").write_text("id,label,repository\na,safe,sample/past\n")
    Path("families.csv").write_text("family,cwe\nsqli,89\n")
    with heldout.Ledger(location) as ledger:
        first = heldout.freeze(ledger, "past", heldout.Cases("past.csv", families="families.csv"))
        for _ in range(events // 2):
            made = get_connection(ledger).commit_ledger_events(
                lambda writing: [writing.make_proposal_event(first.action)]
            )
            withdrawal = heldout.ProposalWithdrawn(made.stream.partition("/")[2])
            get_connection(ledger).commit_ledger_events(lambda _, event=withdrawal: [event])
        heldout.withdraw(ledger, first.proposal)


def main_path(location: str) -> Iterator[Step]:
    cases, output = heldout.Cases("cases.csv"), heldout.Output("a.sarif")
    yield step("findings a.sarif", lambda _: heldout.findings("a.sarif"))
    yield step(
        "rehearse plan.toml cases.csv --arm a=a.sarif",
        lambda ledger: heldout.rehearse("plan.toml", cases, {"a": output}, ledger=ledger),
    )
    yield step("size --expect 0.9 --at-least 0.88", lambda _: heldout.size(expect="0.9", at_least="0.88"))
    yield step("freeze pop cases.csv", heldout.freeze, "pop", cases)
    yield step("review", heldout.reviews)
    yield approval(location, "approve")
    yield step("plan plan.toml", heldout.plan, "plan.toml")
    yield approval(location)
    yield step("seal p a a.sarif", heldout.seal, "p", "a", output)
    yield step("admit p", heldout.admit, "p")
    yield approval(location)
    yield step("spend p", heldout.spend, "p")
    yield step("score p", heldout.score, "p")
    yield step("authorize p", heldout.authorize, "p")
    yield step("report p --output p.html", heldout.report, "p", "p.html")
    yield step("export p b.zip", heldout.export, "p", "b.zip")
    yield step("replay b.zip", lambda _: heldout.replay("b.zip"))


def reading(location: str) -> Iterator[Step]:
    yield step("verify", heldout.verify)
    yield step("checkpoint", heldout.checkpoint)
    yield step("log", heldout.log)
    yield step("diff 3 9", heldout.diff, 3, 9)
    yield step("why 9", heldout.why, 9)
    yield step("prove 9", heldout.prove, [9])
    yield step("status", heldout.status)
    yield step("head population/pop", heldout.head, "population/pop")
    yield step("role list", heldout.roles, name="role list")
    yield step(f"copy {location}-mirror", heldout.copy, f"{location}-mirror")


def with_evidence(location: str) -> Iterator[Step]:
    yield step("evidence check e.jsonl", lambda _: heldout.check_evidence("e.jsonl"), name="evidence check")
    second = heldout.Cases("second.csv", distinct_from=("pop",))
    command = "freeze second second.csv --distinct-from pop"
    yield step(command, heldout.freeze, "second", second, name=None)
    yield approval(location)
    yield step("plan analysed.toml", heldout.plan, "analysed.toml", name=None)
    yield approval(location)
    for arm, file, name in (("a", "a.sarif", None), ("engine", "e.jsonl", "seal, evidence")):
        yield step(f"seal q {arm} {file}", heldout.seal, "q", arm, heldout.Output(file), name=name)
    yield step("admit q", heldout.admit, "q", name="admit, evidence")
    yield approval(location)
    yield step("spend q", heldout.spend, "q", name=None)
    yield step("score q --findings", heldout.score, "q", findings=True, name="score, arbitrated")
    yield step("decide q", heldout.decide, "q")


def keeping_house(location: str) -> Iterator[Step]:
    yield step("influence influence.csv", heldout.influence, "influence.csv")
    yield approval(location)
    yield step("repository link links.csv", heldout.link, "links.csv", name="repository link")
    yield approval(location)
    yield step("census", heldout.census)
    heldout.keygen(key := f"{location}-second")
    holder = heldout.Holder("second", "custodian", f"{key}.pub")
    grant = f"role grant second custodian --public-key {key}.pub --reason sample"
    yield step(grant, heldout.grant, holder, name="role grant", **WHY)
    yield approval(location)
    yield step("key reseal", heldout.reseal, name="key reseal")
    yield step("open p a --yes", heldout.open_observation, "p", "a")
    table = f"{location}.csv"
    yield step(f"population export pop {table}", heldout.export_cases, "pop", table, name="population export")
    recover = "store recover --restored --reason sample --yes"
    yield step(recover, heldout.recover, restored=True, name="store recover", **WHY)


def reasoned(words: str, rest: str, function, *arguments, **options) -> Step:
    command = f"{words} {rest} --reason sample"
    return step(command, function, *arguments, name=words, **options, **WHY)


def waiting(location: str) -> str:
    with heldout.Ledger(location) as ledger:
        return heldout.status(ledger).proposals[0].proposal


def roles_and_keys(location: str) -> Iterator[Step]:
    for name in ("job", "next"):
        heldout.keygen(f"{location}-{name}")
    job, new = f"{location}-job.pub", f"{location}-next.pub"
    holder = heldout.Holder("job", "runner", job)
    yield reasoned("role delegate", f"job runner --public-key {job}", heldout.delegate, holder)
    with heldout.Ledger(location) as ledger:
        grant = heldout.head(ledger, "actor/job").position
    for verb in ("suspend", "resume"):
        yield reasoned(f"role {verb}", grant, getattr(heldout, verb), grant)
        yield approval(location)
    yield reasoned("role revoke", grant, heldout.revoke, grant)
    yield reasoned("key replace", f"job {new}", heldout.replace_key, "job", new)
    yield approval(location)
    yield reasoned("key compromised", "job", heldout.declare_compromised, "job")
    yield step(f"withdraw {waiting(location)}", heldout.withdraw, waiting(location))
    yield reasoned("role policy", "--conflicts record", heldout.set_policy, conflicts_disqualify=False)
    yield step(f"reject {waiting(location)} --key reviewer", heldout.reject, waiting(location))


def populations(location: str) -> Iterator[Step]:
    yield step("population show pop", heldout.population, "pop", name="population show")
    for verb in ("withdraw", "retire", "open"):
        table = Path(f"{verb}.csv")
        table.write_text(other_cases(verb))
        yield step(f"freeze {verb} {table}", heldout.freeze, verb, heldout.Cases(table), name=None)
        yield approval(location)
        function, is_reviewed = getattr(heldout, f"{verb}_population"), verb != "open"
        yield reasoned(f"population {verb}", verb + " --yes" * (not is_reviewed), function, verb)
        if is_reviewed:
            yield approval(location)


def after_recovery(location: str) -> Iterator[Step]:
    yield reasoned("population confirm", "pop", heldout.confirm_result, "pop")
    heldout.keygen(key := f"{location}-rotated")
    yield step(f"key rotate {key}", heldout.rotate_key, key, name="key rotate")
    yield step("store forget", heldout.forget, name="store forget")
    yield step("status", heldout.status, name="status, a new client")


def steps(location: str) -> Iterator[Step]:
    parts = main_path, reading, with_evidence, roles_and_keys, populations
    for part in (*parts, keeping_house, after_recovery):
        yield from part(location)


def measure(scale: float) -> dict[str, list[str]]:
    with two_ledgers():
        write_inputs(scale)
        for location in LEDGERS:
            lengthen(location, int(USUAL["events"] * scale))
        return dict(timed(steps))


if __name__ == "__main__":
    scales = [float(word) for word in sys.argv[1:]] or [1, 10]
    print_table([f"{scale:g}x" for scale in scales], [measure(scale) for scale in scales])
