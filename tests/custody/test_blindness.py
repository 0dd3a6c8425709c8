"""While a population is available, nothing public depends on a label or a finding."""

import zipfile

import pyrage
import pytest

from support import samples
from support.team import Team


def readable(team):
    return [path for path, data in team.files().items() if samples.tells(data)]


def test_no_file_output_or_error_shows_a_label_or_a_finding(team):
    said = []

    def run(*arguments, by="custodian"):
        said.extend(team.cli(*arguments, by=by)[1:])
        for reader in (["status"], ["log"], ["review"], ["verify"], ["score", "p", "--cases"]):
            said.extend([*team.cli(*reader)[1:], *team.cli(*reader, "--json")[1:]])
        for waiting in team.ok("review")["proposals"]:
            run("approve", waiting["proposal"], "--conflicts=none", by="reviewer")

    run("freeze", "pop", samples.case_table())
    run("plan", samples.plan_file())
    run("seal", "p", "a", samples.sarif("bad.sarif", [samples.result("/secret/v0.py")]))
    run("seal", "p", "a", samples.report(), "--check")
    run("seal", "p", "a", samples.report())
    run("seal", "p", "a", samples.report(found=39))
    run("admit", "p")
    run("export", "p", "early.zip")
    assert team.state("plan/p") == "admitted"
    assert not [text for text in said if samples.tells(text) or '"v0"' in text]
    assert not readable(team)
    assert not samples.tells((team.folder / "state/heldout/client.sqlite3").read_bytes())
    team.ok("spend", "p")
    assert len(readable(team)) == 2


def test_sizes_and_the_census_are_the_same_whichever_cases_have_which_label(tmp_path):
    seen = []
    for vulnerable in ("short", "a-much-longer-name" * 20):
        team = Team(tmp_path / str(len(seen)))
        rows = [f"{vulnerable}{n},vulnerable,{vulnerable}{n}.py\ns{n},safe,s{n}.py" for n in range(9)]
        cases = samples.write("cases.csv", "id,label,path\n" + "\n".join(rows))
        frozen = team.ok("freeze", "pop", cases)
        labels = team.ledger / "artifacts" / frozen["action"]["labels"]["artifact"]
        # age adds a stanza of random length to its header, which ends at this line.
        seen.append((frozen["census"], len(labels.read_bytes().partition(b"\n--- ")[2])))
    assert seen[0] == seen[1]


def test_the_same_cases_never_give_the_same_ids_or_commitments(tmp_path):
    commitments, orders = set(), set()
    for name in "ab":
        team = Team(tmp_path / name).reach("spent")
        [frozen] = team.ok("log", "--type", "population.frozen")["events"]
        commitment = frozen["event"]["labels"]["commitment"]
        labels = (team.ledger / "artifacts" / commitment).read_text()
        commitments.add(commitment)
        orders.add(tuple(part[:4] for part in labels.split('"label":"')[1:]))
    assert len(commitments) == len(orders) == 2


@pytest.mark.parametrize(
    ("actor", "parts"),
    [("custodian", {"manifest", "labels", "findings", "raw"}), ("reviewer", {"labels"}), ("runner", {"manifest"})],
)
def test_each_role_can_decrypt_its_own_parts_and_no_others(team, actor, parts):
    team.reach("sealed")
    identity = pyrage.ssh.Identity.from_buffer(team.key(actor).read_bytes())
    opened = {}
    for event in team.ok("log")["events"]:
        for part in {"manifest", "labels", "findings", "raw"} & event["event"].keys():
            sealed = team.ledger / "artifacts" / event["event"][part]["artifact"]
            try:
                opened[part] = pyrage.decrypt(sealed.read_bytes(), [identity])
            except pyrage.DecryptError:
                continue
    assert opened.keys() == parts
    assert b"vulnerable" not in opened.get("manifest", b"")
    assert b"secret message" not in opened.get("findings", b"")


def test_a_bundle_holds_one_release_and_no_names_or_sealed_parts(team):
    team.reach("spent").reach("spent", "second", "q").reach("admitted", "third", "r")
    team.ok("export", "q", "bundle.zip")
    with zipfile.ZipFile("bundle.zip") as archive:
        members = [archive.read(name) for name in archive.namelist()]
    assert sum(samples.tells(data) for data in members) == 2
    assert not [data for data in members if b"sample/" in data or b"age-encryption" in data]
