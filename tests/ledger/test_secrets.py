"""Secrets in free text are never signed or sealed, and a replay leaves text as it is."""

import hashlib
import io
import tomllib
import zipfile
from importlib.metadata import version
from pathlib import Path

import heldout
from heldout.custody.model import OBSERVATIONS_TABLE, POPULATIONS
from heldout.custody.populations.lifecycle import PopulationOpened
from heldout.custody.runs.leases import list_blind_run_results
from heldout.ledger.encryption import decrypt_and_check_commitment
from support import arms, forge, samples
from support.connections import get_connection

# Put together here, so that no scanner takes this file for a leak.
BODY = hashlib.sha256(b"a sample token").hexdigest()[:36]
TOKEN = "ghp" + "_" + BODY


def stored(team):
    return b"".join(team.files().values())


def raw_files(team, sealed, subject, lines):
    key = get_connection(heldout.Ledger(key=team.key("custodian"))).private_signing_key
    opening = decrypt_and_check_commitment(
        sealed, (team.ledger / "artifacts" / sealed.artifact).read_bytes(), key, subject
    )
    with zipfile.ZipFile(io.BytesIO(bytes(opening).split(b"\n", lines)[lines])) as archive:
        return b"".join(map(archive.read, archive.namelist())).decode()


def test_a_reason_loses_each_secret_whole_and_keeps_the_rest(team):
    key = team.key("runner").read_text()
    proposed = team.influence(f"sample/x,influenced,é found with {TOKEN} in 3f786850e387550fdab836ed7e6dc881de23001b")
    assert (
        proposed["dispositions"][0]["reason"] == "é found with [redacted] in 3f786850e387550fdab836ed7e6dc881de23001b"
    )
    team.ok("reject", proposed["proposal"], f"--reason=see {key} and postgres://me:{BODY}@db/x", by="reviewer")
    assert team.ok("log")["events"][-1]["event"]["reason"].split() == [
        "see",
        "[redacted]",
        "and",
        "postgres://me:[redacted]@db/x",
    ]
    assert BODY.encode() not in stored(team)


def test_a_raw_report_is_sealed_without_its_secrets(team):
    leaking = samples.result("secret/v0.py") | {"message": {"text": f"Hard-coded\n{TOKEN}"}}
    team.reach("planned").ok("seal", "p", "a", samples.sarif("a.sarif", [leaking]))
    raw = raw_files(team, forge.view(team).state.get_existing(OBSERVATIONS_TABLE, "p/a").raw, "raw/p/a", 1)
    assert "Hard-coded\\n[redacted]" in raw and BODY not in raw


def test_so_is_what_a_blind_arm_prints(team, monkeypatch):
    monkeypatch.setenv("SAMPLE_TOKEN", TOKEN)
    settings = 'isolation = "none"\npass_environment = ["SAMPLE_TOKEN"]'
    arms.planned(team, arms.arm("print('using', os.environ['SAMPLE_TOKEN']); detect()", settings=settings), count=1)
    assert arms.run(team).code == 0
    raw = raw_files(team, list_blind_run_results(forge.view(team).state, "p/a")[0].sealed, "result/p/a", 2)
    assert "using [redacted]" in raw and BODY not in raw


def test_a_plan_with_a_secret_is_refused_without_repeating_it(team):
    team.reach("frozen")
    for settings in (
        f'command = ["scan", "--token", "{TOKEN}", "{{input}}"]',
        f'command = ["scan", "{{input}}"]\nenvironment = {{ API_KEY = "{BODY}" }}',
    ):
        error = team.refused("bad_plan", "plan", samples.plan_file(arm=settings), code=2)
        assert "looks like a secret" in error["message"] and BODY not in error["message"]


def test_a_replay_never_redacts(team):
    predecessor = forge.view(team.reach("frozen")).state.get_existing(POPULATIONS, "pop").last_lifecycle_event_position
    forge.forge(team, PopulationOpened("pop", predecessor, TOKEN))
    team.ok("verify")
    assert team.ok("log")["events"][-1]["event"]["reason"] == TOKEN


def test_the_scanner_is_pinned_to_the_version_that_these_tests_ran_on():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert f"redact-secret=={version('redact-secret')}" in project["dependencies"]
