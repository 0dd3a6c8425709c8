"""The evidence format and its contracts: with no ledger, when sealing, and on replay."""

import gzip
import io
import json
import re
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

import heldout
from heldout.config.readers import list_builtin_contract_files
from heldout.evidence import Writer, mark, transition
from support import analysis, arms, samples
from support.analysis import PATH, asked, text
from support.cli import cli, ok, refused
from support.samples import write

ROOT = Path(__file__).parents[2]
EXAMPLES = sorted((ROOT / "examples" / "evidence").glob("*/*.jsonl"))


def faults(content, *options):
    ran = cli("evidence", "check", write("e.jsonl", content), "--json", *options)
    assert ran.code == bool(ran.json["faults"]), ran.err
    return [(fault["line"], fault["reason"]) for fault in ran.json["faults"]]


def edited(content, number, **changes):
    lines = [json.loads(line) for line in content.splitlines()]
    lines[number - 1] |= changes
    return "\n".join(map(json.dumps, lines))


def test_each_contract_has_an_example_of_each_outcome_that_fits_the_schema():
    assert {(file.parent.name, file.stem) for file in EXAMPLES} == {
        (name, outcome)
        for name in list_builtin_contract_files()
        for outcome in ("violated", "satisfied", "indeterminate")
    }
    schema = json.loads((ROOT / "ledger/schemas/evidence.json").read_text())
    for file in EXAMPLES:
        stages = dict(ok("evidence", "check", file)["funnel"]["stages"])
        expected = file.stem != "indeterminate", file.stem == "violated"
        assert (stages["outcomes"], stages["findings"]) == expected
        for line in file.read_text().splitlines():
            jsonschema.validate(json.loads(line), schema)


def test_the_core_names_neither_contract():
    source = "".join(file.read_text() for file in (ROOT / "src").rglob("*.py"))
    assert not re.search(r"taint[-_ ]flow|access[-_ ]control|sanitiz|tainted_|ownership", source, re.I)


GOOD = text(asked())
BARE = {"cwe": 89, "ecosystem": "python", "path": PATH, "line": 1}
STEP = transition("argument", PATH, 10, complete=True)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (text(asked(cwe=1)), [(2, "undeclared")]),
        (text(asked(ecosystem="cobol")), [(2, "undeclared"), (4, "nothing_read")]),
        (text(asked(objects=[mark("record", PATH, 1)])), [(2, "undeclared")]),
        (text(asked(fields={"operation": "x", "more": 1})), [(2, "undeclared")]),
        (text(asked(fields={})), [(2, "bad_field")]),
        (text(asked(fields={"operation": "x", "argument": True})), [(2, "bad_field")]),
        (text(asked("hunch")), [(3, "undeclared")]),
        (text(asked(recognized=False)), [(3, "not_determinate")]),
        (text(asked("untainted", transitions=[])), [(3, "not_determinate")]),
        (text(asked(transitions=[STEP | {"kind": "call", "complete": False}, STEP])), [(3, "not_determinate")]),
        (text(asked(parts=[mark("sink", PATH, 10)])), [(3, "unsupported")]),
        (text(asked("sanitized", constraints=[])), [(3, "unsupported")]),
        (edited(GOOD, 3, steps=[]), [(3, "bad_steps")]),
        (edited(GOOD, 3, steps=[2]), [(3, "bad_steps")]),
        (edited(GOOD, 3, reason="unresolved_call"), [(3, "bad_reason")]),
        (edited(text(asked("unknown")), 3, reason=None), [(3, "bad_reason")]),
        (edited(text(asked("unknown")), 3, reason="tired"), [(3, "undeclared")]),
        (edited(GOOD, 2, line=11), [(2, "undecided"), (3, "unbound")]),
        (edited(GOOD, 2, rung="model_entailed"), [(2, "bad_shape")]),
        (edited(GOOD, 1, contracts={"taint-flow": 2}), [(1, "wrong_contract")]),
        (text(asked(), asked()), [(2, "undecided"), (4, "packet_repeated")]),
        (text(asked(path="../x.py")), [(2, "bad_path")]),
        (GOOD.rpartition('{"type":"end"')[0], [(3, "bad_frame")]),
        (GOOD + GOOD.splitlines()[-1], [(4, "bad_frame")]),
        (GOOD[:-9], [(4, "bad_json")]),
        ("[" * 100_000, [(1, "bad_json")]),
        (" " * (1 << 20) + GOOD, [(1, "too_large")]),
        (text(size=0), [(2, "nothing_read")]),
        (text(unsupported=True), [(2, "nothing_read")]),
        (text(skipped=["constraints"]), [(2, "stage_skipped")]),
        (edited(text(asked(answers=["no"])), 3, failed=True), [(3, "call_failed")]),
        (edited(text(asked(answers=["no"])), 3, question="is_it_bad"), [(3, "undeclared"), (4, "answer_ignored")]),
        (text(asked("unknown", answers=["maybe"])), [(3, "undeclared")]),
        (text(asked(answers=["yes"])), [(4, "answer_ignored")]),
        (text(asked(answers=[None])), [(4, "answer_ignored")]),
        (text(asked("unknown", answers=["no"], transitions=[])), [(3, "asked_too_soon")]),
        (edited(text(asked(proof="base")), 4, there=analysis.FAILS), [(4, "not_differential")]),
        (edited(text(asked(proof="base")), 4, here={"test": "failed", "control": "failed"}), [(4, "not_differential")]),
        (text(asked(answers=["no", "no"])), [(4, "call_repeated")]),
        (GOOD.replace('"decision":', '"decision":"untainted","decision":'), [(3, "bad_shape")]),
        (text(unread=["secret/"]), [(2, "bad_path")]),
        (text(asked(path="\u0344" * 1500)), [(2, "bad_path")]),
        (json.dumps(json.loads(GOOD.splitlines()[0]), indent=1), [(1, "bad_json")]),
        (edited(text(), 2, bytes={"python": 1, "cobol": 1}), [(2, "undeclared")]),
        (text(lambda out: out.decide(out.packet("other", **BARE), "flows")), [(2, "undeclared")]),
        (text(size=0, unsupported=True), []),
        (text(asked(answers=[None, "no"]), asked("unknown", line=11, answers=[None])), []),
    ],
    ids=lambda value: "" if isinstance(value, str) else "+".join(reason for _, reason in value),
)
def test_each_fault_is_named_with_its_line(content, expected):
    assert faults(content) == expected


def test_a_field_of_words_has_one_of_them():
    out = Writer(file := io.StringIO(), "1.0", {"access-control": 1})
    packet = out.packet("access-control", **BARE | {"cwe": 639}, recognized=False, fields={"action": "fly"})
    out.decide(packet, "open", reason="unrecognized_operation")
    out.end({"python": 1})
    assert faults(file.getvalue()) == [(2, "bad_field")]


def test_a_message_says_what_is_wrong_and_what_would_do():
    ran = cli("evidence", "check", write("e.jsonl", text(asked("hunch"), asked(line=11, transitions=[]))))
    assert "line 3: the decision hunch is not declared. These are: flows, sanitized" in ran.out
    assert "line 5: flows is violated, and must be indeterminate: the transition argument is missing" in ran.out


def test_a_plan_also_holds_it_to_a_version_its_models_and_its_proofs():
    content = edited(text(asked(answers=["no"], proof="base")), 1, version="2.0")
    assert faults(content) == []
    assert faults(content, "--plan", analysis.plan(analysis.EVIDENCE)) == [
        (1, "wrong_version"),
        (3, "undeclared_call"),
        (5, "undeclared_proof"),
    ]


@given(st.text(min_size=1).filter(str.strip), st.booleans(), st.sampled_from(["utf-8-sig", "utf-16"]))
def test_the_digest_is_of_the_value_however_the_file_is_spelt(words, escaped, encoding):
    values = map(json.loads, text(asked(fields={"operation": words})).split("\n")[:-1])
    lines = (json.dumps(dict(reversed(value.items())), ensure_ascii=escaped) for value in values)
    Path("e.jsonl.gz").write_bytes(gzip.compress("\r\n\r\n".join(lines).encode(encoding)))
    assert heldout.check_evidence("e.jsonl.gz").valid


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=4), inner, max_size=2),
    max_leaves=3,
)
RICH = text(asked(answers=["no"], proof="base"))


@given(st.data(), JSON)
def test_no_value_crashes_the_check_and_a_changed_packet_loses_its_decision(data, value):
    lines = [json.loads(line) for line in RICH.splitlines()]
    number = data.draw(st.integers(1, len(lines)))
    key = data.draw(st.sampled_from(sorted(lines[number - 1])))
    checked = heldout.check_evidence(write("e.jsonl", edited(RICH, number, **{key: value})))
    assert not (checked.valid and number == 2 and json.dumps(value) != json.dumps(lines[1][key]))


OWN = list_builtin_contract_files()["taint-flow"].read_text().replace('"taint-flow"', '"own"')


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("version = 1", 'version = 1\nsinks = ["x"]', "sinks: there is no such key"),
        ('argument = "required"', 'argument = "optional"', "none is required"),
        ('needs = ["argument"]', 'needs = ["jump"]', "residuals.guard_suffices.needs: jump"),
        ('parts = ["sink"] }', 'parts = ["drain"] }', "decisions.untainted"),
        ('{ type = "text" }', '{ type = "word" }', "fields.operation"),
        ('outcome = "violated"', 'outcome = "bad"', "decisions.flows.outcome"),
        ('"tainted_value"', '"A value"', "is not a word"),
        ("cwes = [", "cwes = [] #", "cwes: it is missing or empty"),
        ('outcome = "indeterminate"', 'outcome = "satisfied"', "an indeterminate one"),
    ],
)
def test_a_contract_of_ones_own_is_checked_too(old, new, words):
    assert faults(text(), "--contract", write("own.toml", OWN)) == []
    write("own.toml", OWN.replace(old, new))
    error = refused("bad_contract", "evidence", "check", "e.jsonl", "--contract=own.toml", code=2)
    assert words in error["message"]


def test_an_approved_contract_changes_only_with_its_version(team):
    arm = analysis.EVIDENCE.replace('"taint-flow"', '"own.toml"')
    write("own.toml", OWN)
    team.reviewed("freeze", "pop", analysis.pairs())
    shown = team.cli("plan", analysis.plan(arm)).out
    assert "Contract own, version 1" in shown and "guard_suffices" in shown
    team.approve(team.ok("review")["proposals"][0])
    write("own.toml", OWN.replace("cwes = [", "cwes = [1, "))
    team.refused("contract_changed", "plan", "p.toml")
    team.refused("contract_changed", "plan", "p.toml", "--check")
    write("own.toml", OWN.replace("cwes = [", "cwes = [1, ").replace("version = 1", "version = 2"))
    team.reviewed("plan", "p.toml")


def test_a_score_has_a_funnel_and_names_each_gap(team):
    team.reviewed("freeze", "pop", analysis.pairs(count=8))
    team.reviewed("plan", analysis.plan())
    inputs = {
        "f1": text(asked()),
        "v3": text(asked("sanitized", note="secret note")),
        "v4": text(asked(line=50), asked(cwe=78)),
        "v5": text(unread=["secret"]),
        "f6": text(asked()),
        "v7": text(asked()),
        "f7": text(size=0, unsupported=True),
    }
    team.ok("seal", "p", "a", analysis.folder(count=8, **inputs))
    arm = analysis.scored(team)["a"]
    assert arm["scopes"]["sqli/python"]["funnel"] == {
        "stages": [
            *(["bytes", 1500], ["questions", 14], ["recognized", 14], ["transitions", 27]),
            *(["objects", 14], ["constraints", 1], ["outcomes", 13], ["findings", 6]),
        ],
        "first_zero": None,
        "determinate_share": 0.928571,
        "indeterminate": {"unresolved_call": 1},
    }
    assert {gap["vulnerable"]: (gap["reason"], gap["detail"]) for gap in arm["analysis"]["gaps"]} == {
        "v1": ("flags_both", None),
        "v2": ("indeterminate", "unresolved_call"),
        "v3": ("satisfied", None),
        "v4": ("no_question", None),
        "v5": ("failed", None),
        "v6": ("reversed", None),
        "v7": ("failed", None),
    }
    assert {row["case"]: row["outcome"] for row in arm["cases"] if row.get("failed")} == {"v5": "FN", "f7": "FP"}
    released = b"".join(file.read_bytes() for file in (team.ledger / "artifacts").iterdir())
    assert b"taint-flow" in released and b"secret note" not in released and b"secret-operation" not in released
    team.ok("export", "p", "bundle.zip")
    assert ok("replay", "bundle.zip", "--cases", "--findings")["arms"]["a"] == arm


def test_the_first_stage_at_zero_is_named():
    unrecognized = text(asked("unknown", recognized=False))
    for content, stage in ((text(), "questions"), (unrecognized, "recognized")):
        assert ok("evidence", "check", write("e.jsonl", content))["funnel"]["first_zero"] == stage


def test_what_seal_refuses_leaves_the_population_unseen(team):
    team.reviewed("freeze", "pop", analysis.pairs())
    asking = analysis.ENGINE + analysis.ASKING + '[arms.plain]\nversion = "1.0"'
    team.reviewed("plan", analysis.plan(asking, analysis.REPLIES))
    error = team.refused("bad_evidence", "seal", "p", "a", analysis.folder(v1=text(size=0)))
    assert "v1.jsonl, line 2" in error["message"]
    team.refused("no_call", "seal", "p", "a", analysis.folder())
    team.refused("unknown_input", "seal", "p", "a", analysis.folder(v0=text(asked(proof="nowhere"))))
    nothing = dict.fromkeys(("v0", "v1", "v2", "f0", "f1", "f2"), text(size=0, unsupported=True))
    team.refused("nothing_read", "seal", "p", "a", analysis.folder(**nothing))
    team.refused("undeclared_evidence", "seal", "p", "plain", "evidence")
    team.refused("bad_evidence", "seal", "p", "a", write("v0.jsonl", samples.report().read_text()))


def with_evidence(observed, change):
    return replace(observed, evidence=change(dict(observed.evidence)))


def first_flagged(observed):
    return next(key for key, own in observed.inputs.items() if own)


def undecided(observed):
    own = observed.evidence[key := first_flagged(observed)]
    question = replace(own.questions[0], decision=replace(own.questions[0].decision, steps=()))
    return with_evidence(observed, lambda all: all | {key: replace(own, questions=(question,))})


def with_a_note(observed):
    own = observed.evidence[key := first_flagged(observed)]
    question = replace(own.questions[0], decision=replace(own.questions[0].decision, note="x"))
    return with_evidence(observed, lambda all: all | {key: replace(own, questions=(question,))})


def invented(observed):
    quiet = next(key for key, own in observed.inputs.items() if not own)
    return replace(observed, inputs=observed.inputs | {quiet: observed.inputs[first_flagged(observed)]})


@pytest.mark.parametrize(
    ("reason", "change"),
    [
        ("evidence_missing", lambda observed: replace(observed, evidence=None)),
        ("bad_evidence", undecided),
        ("bad_evidence", with_a_note),
        ("evidence_contradicted", invented),
    ],
)
def test_a_client_that_skips_the_checks_is_caught_before_the_spend_and_on_replay(team, reason, change):
    team.reviewed("freeze", "pop", analysis.pairs())
    team.reviewed("plan", analysis.plan())
    analysis.seal_unchecked(team, analysis.folder(), change)
    assert not samples.tells(team.refused(reason, "admit", "p")["message"])
    analysis.spend_unchecked(team)
    team.refused(reason, "score", "p")


WRITING = 'isolation = "none"\ncontracts = ["taint-flow"]\n'


def test_in_a_blind_run_bad_evidence_is_the_instruments_fault_and_is_not_shown(team):
    code = f"output.write_text({text(asked('hunch'))!r} if text else {text()!r})"
    ran = arms.run(arms.planned(team, arms.arm(code, settings=WRITING), count=1))
    assert ran.json["arms"]["a"]["reasons"] == {"bad_evidence": 2}
    assert "hunch" not in ran.out + ran.err


def test_what_shows_on_the_harmless_sample_is_found_before_the_plan_is_fixed(team):
    code = f"output.write_text({text(asked('hunch'))!r})"
    arms.planned(team, arms.arm(code, settings=WRITING), count=1)
    assert "line 3: the decision hunch" in team.cli("run", "p", "--check").out
    team.refused("run_not_completed", "run", "p", "--clones=clones")
    code = f"output.write_text({text(size=0, unsupported=True)!r})"
    tried = team.cli("run", arms.plan(arms.arm(code, settings=WRITING)), "--check")
    assert tried.code == 1 and "no bytes of python" in tried.out


def test_a_claimed_scope_needs_a_contract_and_an_unknown_contract_is_asked_for(team):
    plan = analysis.plan(analysis.EVIDENCE.replace("taint-flow", "access-control"))
    assert "sqli/python" in team.reach("frozen").refused("bad_plan", "plan", plan)["message"]
    write("e.jsonl", GOOD.replace("taint-flow", "own"))
    assert "--contract" in refused("bad_contract", "evidence", "check", "e.jsonl")["advice"]
