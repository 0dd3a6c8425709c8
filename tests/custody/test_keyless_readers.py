"""What a reader with no key sees depends on no label, and names no held-out repository."""

import json
import re
import shutil
import tempfile
import time
import zipfile
from itertools import count
from pathlib import Path

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from write_contract import SAMPLE

from heldout.kinds.balanced_draw import assign_groups_to_balanced_splits
from heldout.kinds.detection.cases import case_splitting
from support import forge, samples
from support.cli import cli, ok
from support.sample_ledger import write_key
from support.sizes import pick_size

READERS = ["log"], ["status"], ["census"], ["review"], ["verify"], ["role", "list"]
RANDOM = re.compile(r"[0-9a-f]{12,}|[A-Za-z0-9+/]{43,}=*")
LABELS = ["vulnerable", "safe"] * 12
# Shrinking a run of real commands takes minutes.
FEW = settings(max_examples=pick_size(2, 3), phases=[Phase.generate])


def public_texts(team):
    """Yield every command's output, and each artifact that is not encrypted."""
    at = "--ledger", team.ledger
    for command in READERS:
        yield from (cli(*command, *at, *form).out for form in ([], ["--json"]))
    ok("report", "--output=ledger.html", *at)
    yield Path("ledger.html").read_text()
    for address in dict.fromkeys(re.findall("[0-9a-f]{64}", cli("log", "--json", *at).out)):
        if (file := team.ledger / "artifacts" / address).exists():
            yield shown_artifact(file.read_bytes())


def shown_artifact(data):
    if data.startswith(b"age-encryption"):
        # age adds a stanza of random length to its header, which ends at this line.
        _, _, body = data.partition(b"\n--- ")
        return f"encrypted: {len(body)} bytes"
    if b" labels/" in data[:80] or b" observation/" in data[:80]:
        # A release is in the order of its random ids.
        content = json.loads(data.partition(b"\n")[2])
        rows = content.get("cases") or content.get("inputs", {}).values()
        return "\n".join(sorted(RANDOM.sub("id", json.dumps(row)) for row in rows))
    return data.decode("latin-1")


@pytest.fixture
def compare(team, new_client, monkeypatch):
    """Takes the same steps with one table twice, and with another once, in the same ledger.

    What differs between the tables must look random, and must differ between the first two runs.
    """
    monkeypatch.setattr(time, "time", lambda now=time.time(): now)  # noqa: B008
    empty, numbers = shutil.copytree(team.ledger, "empty"), count()

    def seen_with(steps, table):
        forge.restore_in_place(team, empty)
        new_client(f"client-{next(numbers)}")
        texts = []
        for _ in steps(samples.write("cases.csv", table)):
            texts += public_texts(team)
        return "\n".join(texts)

    def check(steps, table, make_other):
        first, again = seen_with(steps, table), seen_with(steps, table)
        second = seen_with(steps, make_other())
        assert RANDOM.sub("random", first) == RANDOM.sub("random", second)
        values = zip(*(RANDOM.findall(each) for each in (first, again, second)), strict=True)
        assert [own for own, repeated, others in values if own == repeated != others] == []

    return check


def case_table(labels):
    """As benchmarks do, it sorts by label, and lets the ids and the paths tell it."""
    rows = [
        f"{label}{n},sample/app{n % 4},{label * 3}/{n}.py,{n + 1},89,python,{label}" for n, label in enumerate(labels)
    ]
    return "\n".join(["id,repository,path,line,cwe,ecosystem,label", *sorted(rows)])


def record_table(labels):
    rows = sorted(f"{label}{n},{'word ' * n}end,{label}" for n, label in enumerate(labels))
    return "\n".join(["id,text,label", *rows])


def pilot_plan(population):
    text = samples.plan_file(population=population, recall="0").read_text()
    return samples.write("p.toml", text.replace("0.4", "1"))


def clean_reports(numbers=range(4)):
    folder = Path(tempfile.mkdtemp(dir="."))
    for number in numbers:
        samples.sarif(folder / f"sample__app{number}.sarif", [])
    return folder


@FEW
@given(st.permutations(LABELS))
def test_of_cases_before_the_spend(team, compare, labels):
    def steps(table):
        yield (proposed := team.ok("freeze", "pop", table))
        team.approve(proposed)
        team.reviewed("plan", pilot_plan("pop"))
        team.ok("seal", "p", "a", clean_reports())
        yield team.reviewed("admit", "p")

    compare(steps, case_table(LABELS[::-1]), lambda: case_table(labels))


@FEW
@given(st.permutations(LABELS))
def test_of_records_before_the_spend(team, compare, labels):
    def steps(table):
        yield team.reviewed("freeze", "pop", table, "--format=records", "--keep-column=text")

    compare(steps, record_table(LABELS[::-1]), lambda: record_table(labels))


@FEW
@given(st.lists(st.permutations(LABELS[:6]), min_size=4, max_size=4))
def test_of_one_part_after_another_is_spent(team, compare, monkeypatch, orders):
    def steps(table):
        proposed = team.reviewed("freeze", "year", table, "--parts=2")
        spent[:] = [int(name[-1]) for name in proposed["parts"][0]["repositories"]]
        team.reviewed("plan", pilot_plan("year-1"))
        team.ok("seal", "p", "a", clean_reports(spent))
        team.reviewed("admit", "p")
        yield team.ok("spend", "p")

    def other_table():
        """Only the part that was not spent has other labels."""
        return case_table([same[n] if n % 4 in spent else orders[n % 4][n // 4] for n in range(24)])

    # The draw is random, and the runs must agree on it.
    monkeypatch.setattr(
        case_splitting,
        "assign_groups_to_balanced_splits",
        lambda groups, count, _: assign_groups_to_balanced_splits(groups, count, b"fixed"),
    )
    same, spent = [LABELS[n // 4] for n in range(24)], []
    compare(steps, case_table(same), other_table)


class TestNames:
    @pytest.fixture
    def named(self, team):
        team.reach("spent", "hidden-one").reach("frozen", "later")
        team.reviewed("freeze", "third", samples.case_table("c.csv", "hidden-org/hidden-app"))
        team.approve(team.link("hidden-org/hidden-app", "hidden-fork/hidden-app"))
        team.ok("freeze", "fourth", samples.case_table("c.csv", "hidden-org/waiting"))
        return team

    def test_no_output_or_file_has_one(self, named):
        assert not [text for text in public_texts(named) if re.search("hidden-(org|fork)", text)]
        assert not [path for path, data in named.files().items() if b"hidden-org" in data]
        assert b"hidden-org" not in (named.folder / "state/heldout/client.sqlite3").read_bytes()
        named.ok("export", "p", "bundle.zip")
        with zipfile.ZipFile("bundle.zip") as bundle:
            assert not [name for name in bundle.namelist() if b"hidden-org" in bundle.read(name)]

    def test_a_reader_gets_counts_and_each_key_holder_the_names(self, named):
        census = ok("census", "--ledger", named.ledger)
        assert (census["repositories"], census["unnamed"]) == ([], {"reserved": 2, "spent": 1})
        for by in ("custodian", "reviewer", "runner"):
            assert "hidden-org/hidden-app" in named.cli("census", by=by).out

    def test_the_guard_works_with_no_key(self, named):
        tree = samples.write("tree/notes.md", "See hidden-fork/hidden-app.").parent
        assert cli("guard", tree, "--ledger", named.ledger).code == 1

    def test_those_of_format_version_1_are_printed_only_to_key_holders(self, team):
        team.ledger = Path(shutil.copytree(SAMPLE, "sample"))
        for command in (*READERS, ["census", "--json"], ["review", "--json"], ["why", 20]):
            assert "example.org/sample" not in cli(*command, "--ledger=sample").out
        write_key("custodian-2")
        assert "example.org/sample/app" in cli("census", "--ledger=sample", "--key=custodian-2").out


def test_a_runners_errors_have_none_of_the_users_own_ids(team):
    team.reviewed("freeze", "pop", samples.write("cases.csv", case_table(LABELS)))
    team.reviewed("plan", pilot_plan("pop"))
    verdicts = samples.write("v.csv", "case,flagged\nvulnerable0,yes\n")
    assert "safe1" in team.refused("missing_case", "seal", "p", "a", verdicts)["message"]
    told = str(team.refused("missing_case", "seal", "p", "a", verdicts, by="runner"))
    assert "safe" not in told and "vulnerable" not in told
