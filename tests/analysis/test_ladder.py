"""Rungs come from the plan. A language model lifts none, and only "satisfied" drops a claim."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import heldout
from heldout.evidence import transition
from support import analysis, arms, samples
from support.analysis import ASKING, ENGINE, EVIDENCE, PATH, REPLIES, asked, text
from support.cli import ok, refused
from support.samples import result, sarif, write

PLAIN = '[arms.b]\nversion = "1.0"\n'
RULES = 'deterministic = true\nentails = ["flow"]\ncorroborates = ["pattern"]\n'
BOTH = '[arms.both]\ncombine = "arbitrate"\nof = ["b"]\nengine = "a"\n'
SARIF_ENGINE = '[arms.a]\nversion = "1.0"\n' + RULES
ENTAILED = "[gates.rungs.model_entailed]\nrecall = { at_least = 0.3 }\n"


def rehearsed(plan, *arms):
    outputs = (f"--arm={arm}" for arm in arms)
    return ok("rehearse", plan, samples.case_table(each=6), *outputs, "--cases", "--findings")["arms"]


def at(case, **more):
    return result(f"secret/{case}.py", **more)


def test_a_rung_comes_from_the_plans_lists_and_never_from_the_report():
    boasting = at("v2", rule="other") | {"codeFlows": [{}], "properties": {"rung": "model_entailed"}}
    report = sarif("a.sarif", [at("v0", rule="flow"), at("v1", rule="pattern"), boasting])
    listed = ok("findings", report, "--plan", analysis.plan(SARIF_ENGINE))["findings"]
    assert [(row["rung"], row["ground"]) for row in listed] == [
        ("model_entailed", "entailing_rule"),
        ("model_corroborated", "corroborating_rule"),
        ("suspicion", "rule_unlisted"),
    ]
    assert {row["rung"] for row in ok("findings", report)["findings"]} == {"suspicion"}


def test_a_gate_on_a_rung_counts_only_the_findings_that_reach_it(team):
    combined = '[arms.all]\ncombine = "intersection"\nof = ["a", "b"]\n'
    alarms = "false_alarm_rate = { at_most = 0.5 }\n"
    plan = analysis.plan(SARIF_ENGINE + PLAIN + combined, alarms + ENTAILED, top='candidate = "a"')
    gates = team.reach("frozen").reviewed("plan", plan)["gates"]
    assert [(gate.get("rung"), gate["mistakes"]) for gate in gates] == [(None, 38), (None, 13), ("model_entailed", 22)]
    found = [at(f"v{n}", rule="flow" if n < 18 else "pattern") for n in range(30)]
    for arm in "ab":
        team.ok("seal", "p", arm, sarif("a.sarif", found))
    scopes = {name: arm["scopes"]["sqli/python"] for name, arm in analysis.scored(team).items()}
    assert {
        name: (own["decision"], *(rung["counts"]["TP"] for rung in own["rungs"].values()))
        for name, own in scopes.items()
    } == {"a": ("GO", 30, 18), "b": ("NO-GO", 0), "all": ("NO-GO", 0)}
    assert "model_entailed or above" in team.cli("score", "p").out
    opened = team.ok("open", "p", "a", "--yes")["findings"]
    assert {row["rung"] for rows in opened.values() for row in rows} == {"model_entailed", "model_corroborated"}


def test_an_arm_that_cannot_reach_a_rung_does_not_pass_its_gates_by_silence(team):
    quiet = "[gates.rungs.model_entailed]\nfalse_alarm_rate = { at_most = 0.2 }\n"
    proposed = team.reach("frozen").reviewed("plan", analysis.plan(SARIF_ENGINE + PLAIN, quiet))
    assert "b cannot reach model_entailed, and so will be NO-GO." in proposed["cautions"]
    for arm in "ab":
        team.ok("seal", "p", arm, sarif("a.sarif", [at(f"v{n}", rule="flow") for n in range(9)]))
    decisions = [arm["scopes"]["sqli/python"]["decision"] for arm in analysis.scored(team).values()]
    assert decisions == ["GO", "NO-GO"]


def test_precision_at_a_rung_counts_the_unmatched_findings_there():
    gate = "[gates.rungs.model_entailed]\nprecision = { at_least = 0.1, count_unmatched = true }\n"
    found = [at("v0", rule="flow"), at("nowhere", rule="flow"), at("elsewhere", rule="pattern")]
    arm = rehearsed(analysis.plan(SARIF_ENGINE, gate), f"a={sarif('a.sarif', found)}")["a"]
    rate = arm["scopes"]["sqli/python"]["rungs"]["model_entailed"]["metrics"]
    assert (rate["precision_with_unmatched"]["hits"], rate["precision_with_unmatched"]["of"]) == (1, 2)


def test_lists_that_miss_the_tools_rules_are_refused_before_the_spend(team):
    team.reach("frozen", each=39).reviewed("plan", analysis.plan(SARIF_ENGINE))
    team.refused("no_listed_rule", "seal", "p", "a", samples.report())
    tool = {"driver": {"name": "sample", "rules": [{"id": "rules.flow"}]}}
    report = sarif("a.sarif", [at("v0", rule="pattern")], tool=tool)
    assert "prefix" in team.refused("no_listed_rule", "seal", "p", "a", report)["message"]


def test_two_claims_of_one_flaw_answer_one_case_and_the_engines_own_keep_their_rungs():
    rows = "".join(f"v{n},vulnerable,{PATH},{10 + n},89,python\n" for n in range(3))
    cases = write("cases.csv", "id,label,path,line,cwe,ecosystem\n" + rows)
    engine = write("a.jsonl", text(asked(), asked(line=12, answers=["no"])))
    both = BOTH.replace('["b"]', '["a", "b"]') + "lines = 2\n[match]\nlines = 2\n"
    outputs = f"--arm=a={engine}", f"--arm=b={sarif('b.sarif', [result(PATH)])}"
    plan = analysis.plan(ENGINE + ASKING + PLAIN + both, REPLIES)
    arm = ok("rehearse", plan, cases, *outputs, "--cases")["arms"]["both"]
    assert [row.get("rung") for row in arm["cases"]] == ["model_entailed", "suspicion", None]


def test_a_plain_plans_score_has_no_ladder_and_its_findings_are_suspicions(team):
    arm = team.reach("spent").ok("score", "p", "--findings")["arms"]["a"]
    assert "analysis" not in arm and "rungs" not in arm["scopes"]["sqli/python"]
    assert [row["rung"] for row in arm["findings"]] == ["suspicion"] * 39


def test_arbitration_gives_each_claim_its_rung_and_its_reason():
    def on(case, *decision, **more):
        return asked(*decision, path=f"secret/{case}.py", **more)

    engine = text(
        on("v0"),
        on("v1", answers=["no"]),
        on("v2", "unknown"),
        *(on("v3", cwe=78), on("v3", line=11)),
        on("v4", "untainted"),
        on("s0", "sanitized", answers=["yes"]),
        *(on("s1", "untainted"), on("s1", "unknown", column=9)),
        on("s2", "untainted"),
        on("s3", "untainted", cwe=78),
        on("v5", "untainted"),
        unread=["secret/v5.py"],
    )
    two = at("s2") | {"properties": {"tags": ["CWE-89", "CWE-78"]}}
    claims = sarif("b.sarif", [*(at(f"v{n}") for n in range(6)), at("s0"), at("s1"), two, at("s3")])
    plan = analysis.plan(ENGINE + ASKING + PLAIN + BOTH, REPLIES)
    both = rehearsed(plan, f"a={write('a.jsonl', engine)}", f"b={claims}")["both"]
    assert {row["cases"][0]: (row["rung"], row["ground"]) for row in both["findings"]} == {
        "v0": ("model_entailed", "engine_entails"),
        "v1": ("suspicion", "engine_suspects"),
        "v2": ("suspicion", "engine_indeterminate"),
        "v3": ("suspicion", "engine_silent"),
        "v4": ("suspicion", "engine_satisfied"),
        "v5": ("suspicion", "no_engine"),
        "s0": ("suspicion", "engine_indeterminate"),
        "s1": ("suspicion", "engine_indeterminate"),
        "s2": ("suspicion", "engine_indeterminate"),
        "s3": ("suspicion", "engine_silent"),
    }
    assert [row["cases"] for row in both["findings"] if row["dropped"]] == [["v4"]]
    scope = both["scopes"]["sqli/python"]
    assert (scope["counts"]["TP"], scope["counts"]["FP"], both["analysis"]["dropped"]) == (5, 4, 1)
    assert scope["metrics"]["valid_reply_rate"]["of"] == 2

    write("p.toml", plan.read_text() + "lines = 1")
    both = rehearsed(plan, "a=a.jsonl", "b=b.sarif")["both"]
    assert [row["case"] for row in both["cases"] if row.get("rung") == "model_entailed"] == ["v0", "v3"]


def test_an_engine_lifts_a_claim_only_for_the_family_that_it_found():
    claim = at("v0") | {"properties": {"tags": ["CWE-89", "CWE-78"]}}
    outputs = (f"a={sarif('a.sarif', [at('v0', rule='flow', cwe=78)])}", f"b={sarif('b.sarif', [claim])}")
    both = rehearsed(analysis.plan(SARIF_ENGINE + PLAIN + BOTH), *outputs)["both"]
    assert [row["rung"] for row in both["cases"] if "rung" in row] == ["suspicion"]


def test_an_engines_failure_leaves_a_claim_standing_and_is_no_silence_at_its_rungs(team):
    settings = 'isolation = "none"\n'
    engine = arms.arm(
        "sys.exit(9) if 'sound' in text else report(1, rule='flow')", "a", settings + RULES + "budget_exit_codes = [9]"
    )
    arms.planned(team, engine, arms.arm(name="b", settings=settings), BOTH, top="tolerated_failures = 0.5")
    assert arms.run(team).code == 0
    scope = arms.scored(team)["both"]["scopes"]["sqli/python"]
    counts = [own["counts"] for own in (scope, scope["rungs"]["model_entailed"])]
    assert [(own["TP"], own["FP"]) for own in counts] == [(2, 0), (2, 2)]


def test_an_arm_in_arbitration_cannot_give_mere_verdicts(team):
    team.reach("frozen", each=39).reviewed("plan", analysis.plan(SARIF_ENGINE + PLAIN + BOTH))
    rows = "".join(f"{side}{n},yes\n" for side in "vs" for n in range(39))
    team.refused("findings_needed", "seal", "p", "b", write("b.csv", "case,flagged\n" + rows))


def test_too_many_invalid_replies_are_a_no_go_for_the_arm_that_asked(team):
    team.reviewed("freeze", "pop", analysis.pairs())
    team.reviewed("plan", analysis.plan(ENGINE + ASKING + ENGINE.replace("arms.a", "arms.b"), REPLIES))
    team.ok("seal", "p", "b", analysis.folder())
    team.ok("seal", "p", "a", analysis.folder(v1=text(asked(answers=[None, None, None, "no"]))))
    a, b = (arm["scopes"]["sqli/python"] for arm in analysis.scored(team).values())
    assert (a["decision"], a["gates"]["valid_reply_rate"]["passed"]) == ("NO-GO", False)
    assert b["decision"] == "GO" and "valid_reply_rate" not in b["metrics"]


def test_too_few_calls_for_the_gate_are_insufficient(team):
    team.reviewed("freeze", "pop", analysis.pairs())
    team.reviewed("plan", analysis.plan(ENGINE + ASKING, REPLIES.replace("0.2", "0.95")))
    team.refused("insufficient", "seal", "p", "a", analysis.folder(v1=text(asked(answers=["no"]))))


def test_a_language_models_files_are_the_arms(team):
    write("prompt.txt", "Is it safe?")
    asking = ASKING.replace("c" * 64, "prompt.txt")
    team.reviewed("freeze", "pop", analysis.pairs())
    arm = team.ok("plan", analysis.plan(ENGINE + asking, REPLIES))["action"]["terms"]["arms"]["a"]
    assert arm["files"] == [{"path": "prompt.txt", "digest": arm["language_models"]["m"]["prompt"]}]


@pytest.mark.parametrize(
    ("arms", "gates", "words"),
    [
        (ENGINE + ASKING, "", "gates.valid_reply_rate"),
        (ENGINE, REPLIES, "gates.valid_reply_rate"),
        (PLAIN + ASKING.replace("arms.a", "arms.b"), REPLIES, "arms.b.contracts"),
        (PLAIN + 'entails = ["flow"]', "", "only a deterministic arm"),
        (PLAIN + "deterministic = true", "", "lists its rules"),
        (EVIDENCE + RULES, "", "taint-flow/flows"),
        (EVIDENCE + PLAIN + BOTH, "", "arms.both.engine"),
        (EVIDENCE, "demonstrated_rate = { at_least = 0.1 }", "no arm has proofs"),
        (EVIDENCE, ENTAILED, "no arm is deterministic"),
        (ENGINE, ENTAILED.replace("model_entailed", "execution_confirmed"), "could be false"),
    ],
)
def test_a_plan_that_could_not_mean_what_it_says_is_refused(arms, gates, words):
    error = refused("bad_plan", "plan", analysis.plan(arms, gates), "--check", code=2)
    assert words in error["message"]


def test_the_sarif_of_a_score_reads_back_without_its_dropped_claims():
    engine = text(asked(path="secret/v0.py"), asked("untainted", path="secret/s0.py"))
    outputs = (f"--arm=a={write('a.jsonl', engine)}", f"--arm=b={sarif('b.sarif', [at('v0'), at('s0')])}")
    command = "rehearse", analysis.plan(ENGINE + PLAIN + BOTH), samples.case_table(), *outputs
    for _ in range(2):
        assert "findings" not in ok(*command, "--sarif=out.sarif")["arms"]["both"]
    refused("file_exists", *command, "--sarif=b.sarif")
    runs = json.loads(Path("out.sarif").read_text())["runs"]
    assert [[r["properties"]["rung"] for r in run["results"]] for run in runs] == [
        ["model_entailed"],
        ["suspicion", "suspicion"],
        ["suspicion", "model_entailed"],
    ]
    read = ok("findings", "out.sarif")
    assert (len(read["findings"]), read["dropped"], read["findings"][0]["cwes"]) == (4, 1, [89])


STEPS = st.lists(
    st.builds(
        transition,
        st.sampled_from(["argument", "call"]),
        st.just(PATH),
        st.just(1),
        complete=st.sampled_from([True, True, False]),
    ),
    max_size=3,
)
DECISIONS = st.sampled_from(["flows", "sanitized", "untainted", "unknown"])
ANSWERS = st.lists(st.sampled_from(["yes", "no", None]), min_size=1, max_size=2)


@given(STEPS, DECISIONS, ANSWERS)
def test_no_answer_stands_in_for_a_missing_transition(steps, decision, answers):
    file = write("e.jsonl", text(asked(decision, transitions=steps, answers=answers)))
    if heldout.check_evidence(file).valid:
        assert [step["complete"] for step in steps if step["kind"] == "argument"].count(True)
        assert all(s["complete"] for s in steps if s["kind"] == "argument" or decision != "unknown")


QUESTIONS = st.lists(
    st.tuples(
        st.sampled_from(["v0", "v1", "s0"]),
        st.sampled_from([("flows", ["no"]), ("flows", [None, "no"]), ("sanitized", ["yes"]), ("unknown", ["yes"])]),
        st.booleans(),
    ),
    max_size=5,
)


@given(QUESTIONS)
def test_no_answer_lifts_a_rung_or_drops_a_claim(questions):
    """Beside the same evidence, with each question that was asked left undecided."""
    plan = analysis.plan(ENGINE + ASKING + PLAIN + BOTH, REPLIES)
    claims = heldout.Output(sarif("b.sarif", [at("v0"), at("v1"), at("s0")]))

    def standing(is_heeded):
        written = [
            asked(
                decision if is_heeded or not is_asked else "unknown",
                path=f"secret/{case}.py",
                column=n,
                answers=answers * is_asked,
            )
            for n, (case, (decision, answers), is_asked) in enumerate(questions, 1)
        ]
        engine = write("a.jsonl", text(*written, asked("unknown", answers=[None])))
        outputs = {"a": heldout.Output(engine), "b": claims}
        done = heldout.rehearse(plan, heldout.Cases(samples.case_table(each=2)), outputs, findings=True)
        lifted = [(f.arm, f.path, f.rung) for a in done.arms.values() for f in a.findings if f.rung != "suspicion"]
        return lifted, [f.path for f in done.arms["both"].findings if f.dropped]

    assert standing(True) == standing(False)
