"""The plan file: each key reaches the terms, and each error names file, key and cause."""

import hashlib

import pytest

from heldout.config.readers import read_plan_terms
from heldout.custody.plans.arms import Arm, ArmFileWithDigest, RuleToCweFamilyMapping
from heldout.custody.plans.terms import FindingToCaseMatchSettings, Terms
from support.cli import ok, refused
from support.samples import case_table, plan_file, report, write

DIGEST = hashlib.sha256(b"rules").hexdigest()
FULL = f"""
name = "p"
population = "pop"
scopes = ["XSS/TypeScript", "sqli/python"]
accept_public = true
confidence = 0.990

[match]
lines = 3
any_family = true

[gates]
recall = {{ at_least = 0.60 }}
false_alarm_rate = {{ at_most = 0.3 }}
precision = {{ at_least = 0.5, count_unmatched = true }}
pair_accuracy = {{ at_least = 0.25 }}

[arms.a]
version = "1.0"
tool_version = "9.1"
files = ["rules.yml"]
rules = {{ "py.eval" = "codeinj" }}

[arms.b]
version = "2"
files = {{ "model.bin" = "sha256:{DIGEST.upper()}" }}
"""


def full(old="", new=""):
    assert old in FULL
    write("plans/rules.yml", "rules")
    return write("plans/p.toml", FULL.replace(old, new, 1))


def test_every_key_reaches_the_terms():
    rules = (RuleToCweFamilyMapping("py.eval", "codeinj"),)
    assert read_plan_terms(full()) == Terms(
        name="p",
        population="pop",
        scopes=("sqli/python", "xss/javascript"),
        accept_public=True,
        confidence="0.99",
        match=FindingToCaseMatchSettings(3, any_family=True),
        gates={"recall": "0.6", "false_alarm_rate": "0.3", "precision_with_unmatched": "0.5", "pair_accuracy": "0.25"},
        arms={
            "a": Arm("1.0", (ArmFileWithDigest("rules.yml", DIGEST),), rules, "9.1"),
            "b": Arm("2", (ArmFileWithDigest("model.bin", DIGEST),)),
        },
        scoring=2,
    )


def test_defaults():
    terms = read_plan_terms(plan_file())
    assert (terms.accept_public, terms.confidence, terms.match) == (False, "0.95", FindingToCaseMatchSettings(0, False))


@pytest.mark.parametrize(
    ("old", "new", "same"),
    [
        ("0.60", "6e-1", True),
        ('"XSS/TypeScript", "sqli/python"', '"sqli/python", "xss/javascript"', True),
        ('["rules.yml"]', f'{{ "./rules.yml" = "{DIGEST}" }}', True),
        ("0.60", "0.61", False),
        ("count_unmatched = true", "count_unmatched = false", False),
    ],
)
def test_the_digest_follows_meaning_and_not_spelling(old, new, same):
    assert (
        read_plan_terms(full()).compute_plan_terms_digest()
        == read_plan_terms(full(old, new)).compute_plan_terms_digest()
    ) == same


def test_a_listed_folder_is_hashed_with_all_that_is_in_it():
    plan, digests = full("rules.yml", "pack"), []
    for name in ("a.yml", "__pycache__/a.pyc", "deep/b.yml"):
        write(f"plans/pack/{name}", "rule")
        digests.append(read_plan_terms(plan).compute_plan_terms_digest())
    assert digests[0] == digests[1] != digests[2]


@pytest.mark.parametrize(
    ("old", "new", "key", "cause"),
    [
        ('name = "p"', "", "name", "missing"),
        ('name = "p"', 'name = "my plan"', "name", "cannot name a plan"),
        ('"pop"', '"a/b"', "population", "cannot name a population"),
        ("scopes", "scope", "scope", 'Did you mean "scopes"?'),
        ('"sqli/python"', '"sqli"', "scopes", "is not a scope"),
        ('"sqli/python"', '"sqli/pip"', "scopes", 'Use "python"'),
        ('"sqli/python"', "89", "scopes", "text in quotes"),
        ("accept_public = true", 'accept_public = "no"', "accept_public", "true or false"),
        ("0.990", "95", "confidence", "from 0.5"),
        ("lines = 3", "lines = -1", "match.lines", "0 or more"),
        ("lines = 3", "lines = true", "match.lines", "whole number"),
        ("lines = 3", "accept_public = true", "match.accept_public", "no such key"),
        ("recall", "recal", "gates.recal", 'Did you mean "recall"?'),
        ("{ at_least = 0.60 }", "0.6", "gates.recall", "needs at_least"),
        ("at_most", "at_least", "gates.false_alarm_rate", "needs at_most"),
        ("0.60", "60", "gates.recall.at_least", "from 0 to 1"),
        ("0.60", "nan", "gates.recall.at_least", "from 0 to 1"),
        (", count_unmatched = true", "", "gates.precision", "count_unmatched"),
        ("arms.a", 'arms."a b"', "arms.a b", "cannot name an arm"),
        ('version = "1.0"', "version = 1.10", "arms.a.version", "text in quotes"),
        ('version = "1.0"', "", "arms.a.version", "missing"),
        ('"py.eval"', "py.eval", "arms.a.rules.py", "quotes around a rule"),
        ('"py.eval"', '""', "arms.a.rules", "empty"),
        ('"codeinj"', '"a/b"', "arms.a.rules.py.eval", "cannot name a family"),
        ("rules.yml", "gone.yml", "arms.a.files", "gone.yml"),
        ("rules.yml", "", "arms.a.files", "empty"),
        ("rules.yml", "a\\u0000", "arms.a.files", "control character"),
        ("sha256:", "md5:", "arms.b.files.model.bin", "not a SHA-256"),
    ],
)
def test_an_error_names_file_key_and_cause(team, old, new, key, cause):
    ran = team.cli("plan", full(old, new), "--json")
    error = ran.json["error"]
    assert ran.code == 2 and error["message"].startswith(f"plans/p.toml, {key}: ")
    assert cause in f"{error['message']} {error['advice']}"
    assert error["message"].count("p.toml") == 1


@pytest.mark.parametrize(("new", "cause"), [("lines = ", "line 9"), ("lines = 1e9999999999999999999", "number")])
def test_broken_toml_is_refused(new, cause):
    plan = full("lines = 3", new)
    message = refused("bad_toml", "rehearse", plan, "cases.csv", "--arm", "a=a", code=2)["message"]
    assert message.startswith("plans/p.toml") and cause in message


def test_a_rehearsal_needs_only_arms_and_hashes_no_file():
    plan = write("p.toml", '[arms.a]\nversion = "1.0"\nfiles = ["elsewhere.bin"]\n')
    score = ok("rehearse", plan, case_table(), "--arm", f"a={report()}")
    assert score["arms"]["a"]["aggregate"]["counts"]["TP"] == 38
