"""The stored format and the projections are as ledger/ and projections/ say."""

import json
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import jsonschema
import pytest
from write_contract import EVENTS, ROOT, SAMPLE, generated

from heldout.files.build_digests import digest_file_or_folder
from support import forge
from support.cli import cli, ok, refused
from support.sample_ledger import write_key, write_sample_ledger
from support.samples import write

TOPICS = {event.topic() for event in EVENTS}
OF_UPGRADES = {"home.bound"}
"""Only a ledger that began in an earlier format has these. See test_upgrades.py."""
RULE_FILES = [*ROOT.glob("src/heldout/custody/**/*.py"), *ROOT.glob("src/heldout/kinds/*/*_rules.py")]


@pytest.fixture
def sample(tmp_path):
    return shutil.copytree(SAMPLE, tmp_path / "sample")


def validator(name):
    return jsonschema.Draft202012Validator(json.loads((ROOT / name).read_text()))


def test_the_schemas_and_the_samples_projections_have_not_drifted(sample):
    folders = ROOT / "ledger" / "schemas", ROOT / "projections"
    kept = {p.relative_to(ROOT).as_posix(): p.read_bytes() for f in folders for p in f.rglob("*.json")}
    assert generated(sample) == kept, "If this is meant, run `python tests/write_contract.py`."


def test_format_version_1_is_frozen():
    assert digest_file_or_folder(SAMPLE) == "7fd508c2868130dd3bd12c46b105c969d9e12360a7b75515f0bf37afb8daa8aa"


def test_the_sample_verifies_and_so_does_all_that_was_exported_from_it(sample):
    kept = sample / "exported"
    trust = "--trust", kept / "checkpoint.txt"
    assert ok("verify", "--ledger", sample, *trust)["results"] == 5
    replayed = ok("replay", kept / "bundle.zip", "--cases", *trust)
    assert replayed == ok("score", "taint", "--cases", "--ledger", sample, *trust)
    ok("prove", "--check", kept / "receipt.json", *trust)
    tree = write("tree/notes.txt", "example.org/sample/app").parent
    assert cli("guard", tree, "--census", kept / "census.json", "--json").json["references"]


def test_a_new_sample_would_use_every_event_type(tmp_path, sandbox):
    write_sample_ledger(sample := tmp_path / "new")
    ok("verify", "--ledger", sample)
    assert {event["type"] for event in ok("log", "--ledger", sample)["events"]} == TOPICS - OF_UPGRADES


def test_the_sample_authorizes_again_once_its_copy_is_claimed(sample):
    for name in ("custodian-2", "reviewer"):
        write_key(name)
    custodian, reviewer = (("--ledger", sample, "--key", key) for key in ("custodian-2", "reviewer"))
    refused("home_unbound", "authorize", "main-1.0", *custodian)
    proposal = ok("store", "claim", "--reason=a test", *custodian)["proposal"]
    ok("approve", proposal, "--conflicts=none", *reviewer)
    refused("not_promoted", "authorize", "main-1.0", *custodian)
    ok("evidence", "policy", write("policy.toml", "[criteria.card]\napprovals = 1"), *custodian)
    ok("approve", ok("review", *reviewer)["proposals"][-1]["proposal"], "--conflicts=none", *reviewer)
    ok("evidence", "approve", "main-1.0", "card", "--reason=read", "--conflicts=none", *reviewer)
    ok("decide", "main-1.0", *custodian)
    [limit] = ok("authorize", "main-1.0", *custodian)["claim"]["holds_for"]
    assert limit.endswith("holds only for its 1 repository, and for no other.")


def test_the_samples_sealed_parts_still_open(sample):
    write_key("custodian-2")
    ok("population", "export", "year-2", "cases.csv", "--ledger", sample, "--key", "custodian-2")
    assert len(Path("cases.csv").read_text().splitlines()) == 3


def test_the_sample_and_its_projections_fit_their_schemas(sample):
    entry = validator("ledger/schemas/entry.json")
    for (body,) in forge.sql(SimpleNamespace(ledger=sample), "SELECT body FROM events"):
        entry.validate(json.loads(body))
    assert not entry.is_valid(json.loads(body) | {"more": 1})
    for file in (ROOT / "projections" / "v1").iterdir():
        validator(f"projections/schemas/{file.name}").validate(json.loads(file.read_bytes()))


def test_the_specification_has_every_event_type_and_every_rule():
    specification = (ROOT / "ledger" / "README.md").read_text()
    assert set(re.findall(r"^\| `([a-z]+\.[a-z_]+)`", specification, re.M)) == TOPICS
    source = "".join(path.read_text() for path in RULE_FILES)
    reasons = set(re.findall(r'(?:Refused|Invalid|Insufficient|HeadMoved)\(\s*"(\w+)"', source))
    assert len(reasons) > 30
    assert {reason for reason in reasons if f"`{reason}`" not in specification} == set()
