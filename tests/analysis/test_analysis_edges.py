"""Arbitration, proofs and sealed evidence, at the edges of their rules."""

import json
import zipfile

import pytest
from msgspec.structs import replace

import heldout
from heldout.analysis.evidence_records import Finding
from heldout.analysis.sealed_evidence import replace_question_packet
from heldout.config.readers import list_builtin_contract_files
from heldout.evidence import transition
from heldout.running.attempts import ArmAttemptResult
from support import analysis, arms, fixes, samples
from support.analysis import ASKING, ENGINE, EVIDENCE, FAILS, PASSES, PATH, REPLIES, asked, text
from support.cli import cli, ok, refused
from support.samples import result, sarif, write

RULES = 'deterministic = true\nentails = ["flow"]\ncorroborates = ["pattern"]\n'
SARIF_ENGINE = '[arms.a]\nversion = "1.0"\n' + RULES
PLAIN = '[arms.b]\nversion = "1.0"\n'
BOTH = '[arms.both]\ncombine = "arbitrate"\nof = ["b"]\nengine = "a"\n'
V0 = "secret/v0.py"


def rehearsed(plan, cases, **outputs):
    options = (f"--arm={arm}={output}" for arm, output in outputs.items())
    return ok("rehearse", plan, cases, *options, "--cases", "--findings")["arms"]


def arbitrated(engine, claims, more=""):
    plan = analysis.plan(SARIF_ENGINE + PLAIN + BOTH + more)
    outputs = {"a": sarif("a.sarif", engine), "b": sarif("b.sarif", claims)}
    return rehearsed(plan, samples.case_table(each=2), **outputs)["both"]


def reports(**results):
    """A folder of SARIF for `analysis.pairs`."""
    for case in ("v0", "v1", "v2", "f0", "f1", "f2"):
        sarif(f"b/{case}.sarif", results.get(case, []))
    return "b"


def grounds(arm):
    return {case: row["ground"] for row in arm["findings"] for case in row["cases"]}


def confirmed_lines(arm):
    return [row["line"] for row in arm["findings"] if row["rung"] == "execution_confirmed"]


def test_an_engine_that_cannot_read_an_input_is_absent_there_and_not_silent():
    engine = analysis.folder(v1=text(size=0, unsupported=True), v2=text())
    claims = reports(v1=[result(PATH)], v2=[result(PATH)])
    measured = rehearsed(analysis.plan(ENGINE + PLAIN + BOTH), analysis.pairs(), a=engine, b=claims)
    assert grounds(measured["both"]) == {"v1": "no_engine", "v2": "engine_silent"}


def test_so_is_an_engine_that_read_only_another_ecosystem():
    engine = analysis.folder(v1=text().replace('"python"', '"go"'))
    claims = reports(v1=[result(PATH)])
    measured = rehearsed(analysis.plan(ENGINE + PLAIN + BOTH), analysis.pairs(), a=engine, b=claims)
    assert grounds(measured["both"]) == {"v1": "no_engine"}


def test_so_is_an_engine_that_failed(team):
    settings = 'isolation = "none"\n'
    engine = arms.arm(
        "sys.exit(9) if 'defect' in text else report()", settings=settings + RULES + "budget_exit_codes = [9]"
    )
    claims = arms.arm("report(1)", "b", settings)
    arms.planned(team, engine, claims, BOTH, count=1, top="tolerated_failures = 0.5")
    assert arms.run(team).code == 0
    assert grounds(analysis.scored(team)["both"]) == {"v0": "no_engine", "s0": "engine_silent"}


def test_a_finding_with_no_line_is_near_no_claim():
    whole_file = result(V0, rule="flow")
    del whole_file["locations"][0]["physicalLocation"]["region"]
    [claim] = arbitrated([whole_file], [result(V0, line=1)], "lines = 5")["findings"]
    assert claim["ground"] == "engine_silent"


def test_a_family_that_the_engine_only_corroborates_is_not_entailed_with_another():
    engine = [result(V0, rule="flow", cwe=78), result(V0, rule="pattern")]
    both = arbitrated(engine, [result(V0) | {"properties": {"tags": ["CWE-89", "CWE-78"]}}])
    assert [row["ground"] for row in both["findings"]] == ["engine_entails"]
    assert both["scopes"]["sqli/python"]["rungs"]["model_entailed"]["counts"]["TP"] == 0


@pytest.mark.parametrize("has_flows", [False, True])
def test_nor_does_it_lose_its_own_rung_to_the_other(has_flows):
    files, tags = (V0, "secret/s0.py"), {"properties": {"tags": ["CWE-89", "CWE-78"]}}
    engine = [result(file, rule="pattern") for file in files]
    engine += [result(file, rule="flow", cwe=78) for file in files if has_flows]
    both = arbitrated(engine, [result(file) | tags for file in files])
    counts = both["scopes"]["sqli/python"]["rungs"]["model_corroborated"]["counts"]
    assert (counts["TP"], counts["FP"]) == (1, 1)


def test_a_proof_confirms_its_own_finding_and_claim_and_not_their_neighbours():
    engine = analysis.folder(v0=text(asked(proof="base"), asked(line=11)))
    claims = reports(v0=[result(PATH), result(PATH, 11)])
    plan = analysis.plan(ENGINE + PLAIN + BOTH + "[match]\nlines = 1")
    measured = rehearsed(plan, analysis.pairs(), a=engine, b=claims)
    assert [confirmed_lines(measured[arm]) for arm in ("a", "b", "both")] == [[10], [], [10]]
    assert [measured[arm]["analysis"]["proofs"] for arm in ("a", "b", "both")] == [1, 0, 1]


@pytest.mark.parametrize(("own", "other", "lines"), [("f0", "f1", [10]), ("f1", "f0", [])])
def test_two_proofs_on_one_input_each_keep_their_other_side(own, other, lines):
    engine = analysis.folder(v0=text(asked(proof=own), asked(line=50, proof=other)))
    assert confirmed_lines(rehearsed(analysis.plan(), analysis.pairs(), a=engine)["a"]) == lines


def test_a_test_that_passes_at_a_finding_is_no_proof_of_it():
    def backwards(out):
        proving = out.proof
        out.proof = lambda packet, test, _, __, other: proving(packet, test, PASSES, FAILS, other)
        asked(proof="base")(out)

    arm = rehearsed(analysis.plan(), analysis.pairs(), a=analysis.folder(v0=text(backwards)))["a"]
    assert (arm["analysis"]["proofs"], arm["analysis"]["promoted"]) == (0, 0)


def test_a_blind_run_is_scored_with_a_failed_input_and_a_proof_against_no_input(team):
    proof = text(asked(line=1, proof="base"))
    code = f"sys.exit(9) if 'sound' in text else output.write_text({proof!r})"
    settings = 'isolation = "none"\ncontracts = ["taint-flow"]\nproofs = true\n'
    arm = arms.arm(code, settings=settings + "budget_exit_codes = [9]")
    assert arms.run(arms.planned(team, arm, count=1, top="tolerated_failures = 0.5")).code == 0
    scored = analysis.scored(team)["a"]
    assert (scored["analysis"]["proofs"], scored["analysis"]["promoted"]) == (1, 0)
    assert [row["case"] for row in scored["cases"] if row.get("failed")] == ["s0"]


def test_a_runner_cannot_seal_a_finding_that_no_evidence_backs(team, monkeypatch):
    def said(attempt, *given, honest=ArmAttemptResult.to_sealable_input_result):
        invented = [Finding(PATH, 1, "taint-flow/flows", (89,))]
        return honest(attempt if attempt.evidence else attempt._replace(findings=invented), *given)

    code = f"sys.exit(9) if 'sound' in text else output.write_text({text()!r})"
    settings = 'isolation = "none"\ncontracts = ["taint-flow"]\nbudget_exit_codes = [9]'
    arms.planned(team, arms.arm(code, settings=settings), count=1, top="tolerated_failures = 0.5")
    monkeypatch.setattr(ArmAttemptResult, "to_sealable_input_result", said)
    assert arms.run(team).code == 0
    team.refused("evidence_missing", "admit", "p")


def test_a_combination_of_arms_that_ask_no_language_model_has_no_reply_rate():
    others = PLAIN + PLAIN.replace("arms.b", "arms.c") + '[arms.any]\ncombine = 1\nof = ["b", "c"]'
    plan, claims = analysis.plan(ENGINE + ASKING + others, REPLIES), reports(v0=[result(PATH)])
    scope = rehearsed(plan, analysis.pairs(), b=claims, c=claims)["any"]["scopes"]["sqli/python"]
    assert "valid_reply_rate" not in scope["metrics"]


def released(team):
    """The observation, as an auditor's bundle has it."""
    team.ok("export", "p", "bundle.zip")
    with zipfile.ZipFile("bundle.zip") as bundle:
        [data] = (data for data in map(bundle.read, bundle.namelist()) if b'"questions"' in data)
    return json.JSONDecoder().raw_decode(data[data.index(b"{") :].decode())[0]


def test_a_release_does_not_tell_the_order_in_which_evidence_was_written(team):
    questions, unread = [asked(line=line) for line in (100, 9, 10)], ["z.py", "a.py"]
    inputs = {"v0": text(*questions, size=7, unread=unread), "v1": text(*questions[::-1], size=7, unread=unread[::-1])}
    team.reviewed("freeze", "pop", analysis.pairs())
    team.reviewed("plan", analysis.plan())
    team.ok("seal", "p", "a", analysis.folder(**inputs))
    assert [row["line"] for row in analysis.scored(team)["a"]["findings"]] == [9, 10, 100] * 2
    observed = released(team)
    one, other = (own for own in observed["evidence"].values() if own["end"]["bytes"]["python"] == 7)
    assert (one["questions"], one["end"]) == (other["questions"], other["end"])
    assert [row["line"] for row in observed["inputs"][one["input"]]] == [9, 10, 100]


def test_sealing_blanks_the_text_fields_and_keeps_the_rest(team):
    inputs = {
        "v1": text(asked(fields={"operation": "secret", "argument": 2})),
        "v2": text(asked("unknown", recognized=False, fields={})),
    }
    team.reviewed("freeze", "pop", analysis.pairs())
    team.reviewed("plan", analysis.plan())
    team.ok("seal", "p", "a", analysis.folder(**inputs))
    analysis.scored(team)
    evidence = released(team)["evidence"].values()
    fields = [each["packet"].get("fields") for own in evidence for each in own["questions"]]
    assert {"operation": "", "argument": 2} in fields and None in fields
    assert sum("others" in own for own in evidence) == 1


def test_evidence_on_a_repository_held_by_opaque_reference_names_no_path(team):
    fixes.curated(team, [fixes.repository("sample/hidden", licence="GPL-3.0-only")])
    team.reviewed("plan", analysis.plan(EVIDENCE + "[match]\nlines = 3"))
    write("out/SAMPLE-0.prePatch.jsonl", text(asked(path="secret/db.py", line=6)))
    for name in team.refused("missing_input", "seal", "p", "a", "out")["missing"]:
        write(f"out/{name}.jsonl", text(unread=["secret/other.py"]))
    team.ok("seal", "p", "a", "out", "--clones=clones")
    assert analysis.scored(team)["a"]["aggregate"]["metrics"]["recall"]["hits"] == 1
    assert not samples.tells(json.dumps(released(team)))


def with_a_text_field(question):
    return replace_question_packet(question, replace(question.packet, fields={"operation": "words"}))


def with_a_note_on_its_call(question):
    return replace(question, calls=(replace(question.calls[0], note="words"),))


def with_a_name_in_its_proof(question):
    return replace(question, proofs=(replace(question.proofs[0], other="words"),))


@pytest.mark.parametrize("change", [with_a_text_field, with_a_note_on_its_call, with_a_name_in_its_proof])
def test_free_text_anywhere_in_sealed_evidence_bars_admission(team, change):
    def changed(observed):
        [(key, own)] = ((key, own) for key, own in observed.evidence.items() if own.others)
        own = replace(own, questions=(change(own.questions[0]),))
        return replace(observed, evidence=observed.evidence | {key: own})

    team.reviewed("freeze", "pop", analysis.pairs())
    team.reviewed("plan", analysis.plan(ENGINE + ASKING, REPLIES))
    output = analysis.folder(v0=text(asked(answers=["no"], proof="base")))
    analysis.seal_unchecked(team, output, changed)
    assert "free text" in team.refused("bad_evidence", "admit", "p")["message"]


def checked(content, *options):
    return cli("evidence", "check", write("e.jsonl", content), *options)


def test_bytes_of_one_ecosystem_or_a_file_that_failed_show_that_it_looked():
    assert checked(text().replace('{"python":100}', '{"python":100,"go":0}')).code == 0
    assert checked(text(size=0, unread=[PATH])).code == 0


def test_a_wrong_unsupported_says_which_way_it_is_wrong():
    assert "it read no bytes" in checked(text(size=0)).out
    assert "it read bytes" in checked(text(unsupported=True)).out


def test_an_undeclared_residual_question_is_told_the_declared_ones():
    content = text(asked("unknown", answers=[None])).replace("guard_suffices", "hunch")
    assert "These are: guard_suffices" in checked(content).out


def test_a_funnels_reasons_are_in_the_order_of_their_names():
    first = text(asked("unknown"), asked("unknown", line=11)).rpartition("unresolved_call")
    funnel = heldout.check_evidence(write("e.jsonl", first[0] + "unjudged_guard" + first[2])).funnel
    assert list(funnel.indeterminate) == ["unjudged_guard", "unresolved_call"]


def faults(content, *options):
    return [fault["reason"] for fault in checked(content, *options, "--json").json["faults"]]


def test_an_undeclared_decision_after_a_call_is_one_fault():
    assert faults(text(asked("hunch", answers=["no"]))) == ["undeclared"]


@pytest.mark.parametrize(
    ("need", "kinds", "expected"),
    [
        ("optional", ["call", "argument"], []),
        ("if_present", ["call", "argument"], ["not_determinate"]),
        ("optional", ["argument", "call"], ["bad_steps"]),
    ],
)
def test_an_incomplete_transition_must_be_optional_and_no_step_of_a_finding(need, kinds, expected):
    contract = list_builtin_contract_files()["taint-flow"].read_text().replace('"taint-flow"', '"own"')
    write("own.toml", contract.replace('call = "if_present"', f'call = "{need}"'))

    def question(out):
        packet = out.packet
        out.packet = lambda _, **contents: packet("own", **contents)
        steps = [transition(kind, PATH, 2, complete=kind != "call") for kind in kinds]
        asked(transitions=steps)(out)

    assert faults(text(question).replace("taint-flow", "own"), "--contract=own.toml") == expected


LEAST = """name = "least"
version = 1
cwes = [89]
ecosystems = ["python"]
transitions = { argument = "required" }
decisions = { flows = { outcome = "violated" }, unknown = { outcome = "indeterminate" } }
reasons = { unresolved_call = "It could not follow a call." }
"""


def least(*answers):
    def question(out):
        steps = [transition("argument", PATH, 10, complete=True)]
        place = {"cwe": 89, "ecosystem": "python", "path": PATH, "line": 10}
        packet = out.packet("least", **place, transitions=steps)
        for answer in answers:
            out.call(packet, "guard_suffices", analysis.MODEL, answer)
        out.decide(packet, "flows", steps=[0])

    write("least.toml", LEAST)
    return text(question).replace("taint-flow", "least")


def test_the_least_that_a_contract_can_say_is_enough_for_a_score(team):
    output = write("a.jsonl", least())
    team.reviewed("freeze", "pop", samples.case_table(each=2))
    team.reviewed("plan", analysis.plan(EVIDENCE.replace("taint-flow", "least.toml")))
    team.ok("seal", "p", "a", output)
    assert [row["rule"] for row in analysis.scored(team)["a"]["findings"]] == ["least/flows"]


def test_a_contract_with_no_residual_question_allows_no_call():
    assert faults(least("no"), "--contract=least.toml") == ["undeclared", "answer_ignored"]


def test_a_contract_needs_a_reason_for_being_indeterminate():
    write("least.toml", LEAST.partition("reasons")[0])
    command = "evidence", "check", write("e.jsonl", text()), "--contract=least.toml"
    assert "and a reason" in refused("bad_contract", *command)["message"]
