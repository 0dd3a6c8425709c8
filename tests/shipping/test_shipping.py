"""PROMOTE, HOLD and ROLLBACK, and the evidence that they rest on."""

import json
import os
import shutil
import sys
import time
from datetime import UTC, datetime, timedelta
from hashlib import sha256

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import heldout
from heldout.custody.plans.decisions import FailedReleaseCheck
from heldout.shipping import decide
from support import forge, records, samples
from support.cli import cli, ok, refused
from support.records import spent
from support.sizes import pick_size
from support.team import Team

CARD = "A sample model card."
POLICY = f"""
[criteria.tests]
about = "The regression tests pass"
junit = ["unit"]
valid_days = 36500
[criteria.card]
files = {{ model-card = "{sha256(CARD.encode()).hexdigest()}" }}
[criteria.sign-off]
approvals = 1
"""
REPORT = '<testsuite tests="1" timestamp="2026-01-01T00:00:00"><testcase name="a"/></testsuite>'


def item(criterion, name, text, **more):
    path = samples.write(f"evidence/{name}-{sha256(text.encode()).hexdigest()[:6]}", text)
    return {"criterion": criterion, "name": name, "path": str(path), "sha256": sha256(text.encode()).hexdigest()} | more


def request(*items, top=""):
    rows = ("[[evidence]]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in row.items()) for row in items)
    return f"--evidence={samples.write('request.toml', top + chr(10) + ''.join(rows))}"


def sound():
    return [item("tests", "unit", REPORT), item("card", "model-card", CARD)]


def sign_off(team, *options, criterion="sign-off", by="reviewer"):
    team.ok("evidence", "approve", "p", criterion, "--reason=read it", "--conflicts=none", *options, by=by)


def ready(team, policy=POLICY, **options):
    spent(team, **options).reviewed("evidence", "policy", samples.write("policy.toml", policy))
    sign_off(team)
    return team


def decided(team, *options):
    ran = team.cli("decide", "p", "--json", *options)
    assert (ran.code == 0) == (ran.json["decision"] == "PROMOTE")
    return ran.json["decision"], sorted({fault["reason"] for fault in ran.json["faults"]})


def unit(text=REPORT, **more):
    return lambda items: items.__setitem__(0, item("tests", "unit", text, **more))


OF_EVIDENCE = {
    "absent": ("evidence_missing", lambda items: items.pop()),
    "unreadable": ("evidence_missing", unit(path="nowhere")),
    "failing": ("evidence_failed", unit(REPORT.replace('"a"/>', '"a"><failure/></testcase>'))),
    "empty": ("evidence_failed", unit('<testsuite tests="9" timestamp="2026-01-01T00:00:00"/>')),
    "not a report": ("evidence_failed", unit("All tests passed.")),
    "misfiled": ("evidence_wrong_criterion", lambda items: items.append(item("card", "unit", REPORT + " "))),
    "for another": (
        "evidence_wrong_criterion",
        unit(REPORT.replace("<testcase", '<property name="heldout.criterion" value="card"/><testcase')),
    ),
    "twice": ("evidence_duplicate", lambda items: items.extend([item("tests", "unit", REPORT + "\n")] * 2)),
    "expired": ("evidence_expired", unit(expires="2026-01-02")),
    "old": ("evidence_expired", unit(REPORT.replace("2026", "1900"), made="2026-01-01")),
    "undated": ("evidence_undated", unit(REPORT.replace(' timestamp="2026-01-01T00:00:00"', ""))),
    "edited": ("evidence_digest_mismatch", unit(sha256="0" * 64)),
    "not the pinned one": (
        "evidence_digest_mismatch",
        lambda items: items.__setitem__(-1, item("card", "model-card", "Another.")),
    ),
}
OF_CUSTODY = {
    "refused": lambda team: sign_off(team, "--refuse", by="both"),
    "lapsed": lambda team: sign_off(team, "--until=2026-01-01"),
    "policy changed": lambda team: team.reviewed(
        "evidence", "policy", samples.write("new.toml", POLICY + "valid_days = 9")
    ),
    "retired": lambda team: team.approve(team.ok("population", "retire", "pop", "--reason=a test"), "both"),
    "contaminated": lambda team: team.approve(
        team.ok("influence", records.table("t.csv", 3), "--format=records"), "both"
    ),
    "unconfirmed": lambda team: team.ok("store", "recover", "--restored", "--yes", "--reason=a test"),
    "compromised": lambda team: team.approve(
        team.ok("key", "compromised", "reviewer", "--from=7", "--reason=a test"), "both"
    ),
}


def test_clean_evidence_and_a_candidate_that_is_no_worse_are_promoted(team):
    ready(team)
    before, pin = team.files(), f'policy = "{team.ok("evidence", "policy")["digest"]}"'
    keyless = "--ledger", team.ledger, "--trust", team.id
    checked = ok("decide", "p", "--check", request(*sound(), top=pin), *keyless)
    assert (checked["decision"], checked["position"], team.files()) == ("PROMOTE", None, before)
    assert decided(team, request(*sound()), "--upstream=promote") == ("PROMOTE", [])
    assert (team.state("decision/p"), team.ok("verify")["results"]) == ("PROMOTE", 1)


def test_each_defect_in_evidence_has_its_reason(team):
    ready(team)
    for name, (reason, spoil) in OF_EVIDENCE.items():
        spoil(items := sound())
        assert (name, decided(team, request(*items))) == (name, ("HOLD", [reason]))
    assert decided(team, request(*sound(), top=f'policy = "{"0" * 64}"')) == ("HOLD", ["wrong_policy"])
    team.refused("bad_request", "decide", "p", request(*sound(), top='criteria = ["card"]'), code=2)


@pytest.mark.parametrize(("time", "decision"), [("2030-05-01T11:59:59Z", "PROMOTE"), ("2030-05-01T12:00:00Z", "HOLD")])
def test_evidence_expires_at_the_very_instant(team, monkeypatch, time, decision):
    ready(team)
    monkeypatch.setattr(decide, "format_current_utc_time", lambda: time)
    unit(expires="2030-05-01T14:00:00+02:00")(items := sound())
    assert decided(team, request(*items), "--check")[0] == decision


@pytest.fixture
def template(tmp_path):
    team = ready(Team(tmp_path))
    return (team, team.ledger, shutil.copytree(team.ledger, tmp_path / "template"), iter(range(10**6)))


@settings(max_examples=pick_size(10, 60))
@given(
    evidence=st.lists(st.sampled_from(sorted(OF_EVIDENCE)), max_size=2, unique=True),
    custody=st.lists(st.sampled_from(sorted(OF_CUSTODY)), max_size=1),
    upstream=st.sampled_from([None, None, None, "PROMOTE", "HOLD", "ROLLBACK"]),
    check=st.booleans(),
)
@example(evidence=[], custody=[], upstream=None, check=False)
def test_no_defect_in_evidence_or_custody_reaches_promote(template, evidence, custody, upstream, check):
    team, home, copy, numbers = template
    team.ledger = home
    forge.restore_in_place(team, copy)
    os.environ["XDG_STATE_HOME"] = f"{home}-state-{next(numbers)}"
    items = sound()
    for name in evidence:
        OF_EVIDENCE[name][1](items)
    for name in custody:
        OF_CUSTODY[name](team)
    options = [request(*items), *[f"--upstream={upstream}"] * bool(upstream), *["--check"] * check]
    clean = "HOLD" if evidence or custody else "PROMOTE"
    assert decided(team, *options)[0] == (upstream if upstream in ("HOLD", "ROLLBACK") else clean)


@pytest.mark.parametrize("defect", OF_CUSTODY)
def test_each_defect_in_custody_alone_holds_it(team, defect):
    OF_CUSTODY[defect](ready(team))
    assert decided(team, request(*sound()))[0] == "HOLD"


def test_a_hold_lists_every_check_and_stops_authorize_until_a_promote(team):
    ready(team).refused("not_promoted", "authorize", "p", code=1)
    assert decided(team, "--version=3") == ("HOLD", ["evidence_missing", "wrong_version"])
    team.refused("decided_hold", "authorize", "p", "--arm=new", code=1)
    team.refused("not_candidate", "authorize", "p", "--arm=old", code=1)
    assert decided(team, request(*sound()), "--upstream=ROLLBACK") == ("ROLLBACK", [])
    team.refused("decided_rollback", "authorize", "p", "--arm=new", code=1)
    team.refused("bad_value", "decide", "p", "--upstream=", code=2)
    assert decided(team, request(*sound())) == ("ROLLBACK", [])
    decided(team, request(*sound()), "--upstream=PROMOTE")
    team.ok("authorize", "p", "--arm=new")
    team.ok("copy", "mirror")
    assert (
        cli("decide", "p", "--check", request(*sound()), "--ledger=mirror", "--json").json["faults"][0]["reason"]
        == "mirror"
    )


def test_a_candidate_that_passes_its_gates_and_is_worse_is_held(team):
    assert decided(spent(team, new=range(15))) == ("HOLD", ["not_non_inferior"])


@pytest.mark.parametrize("gates", ["", "recall = { at_least = 0.0 }\n"])
def test_a_silent_detector_is_held_though_it_is_right_on_most_cases(team, gates):
    """Only a pilot may have such gates."""
    rows = [f"v{n},vulnerable" for n in range(39)] + [f"s{n},safe" for n in range(3000)]
    options = "--repository=sample/app", "--family=sqli", "--ecosystem=python"
    team.reviewed("freeze", "pop", samples.write("c.csv", "\n".join(["id,label", *rows])), *options)
    gates += "false_alarm_rate = { at_most = 0.1 }"
    team.reviewed("plan", records.plan('scopes = ["sqli/python"]', gates, margin=0.03))
    assert decided(team) == ("HOLD", ["not_released"])
    for arm, flags in (("new", "none"), ("old", "v")):
        said = (f"{row.partition(',')[0]},{row.startswith(flags)}" for row in rows)
        team.ok("seal", "p", arm, samples.write("v.csv", "\n".join(["case,flagged", *said])))
    team.reviewed("admit", "p")
    team.ok("spend", "p")
    assert decided(team) == ("HOLD", ["not_non_inferior", "pilot"])


def judge(mode, code):
    script = samples.write("judge.py", f"import json, sys\nasked = json.load(sys.stdin)\n{code}")
    command = json.dumps([sys.executable, str(script)])
    return f'{POLICY}[judge]\nmode = "{mode}"\nseconds = 2\ncommand = {command}'


DOUBTS = 'print(json.dumps({"relevant": asked["name"] != "unit", "reason": "<b>[x](y)|\\x1b[2J"}))'


def test_a_shadow_judge_is_only_recorded_and_its_words_stay_text(team):
    ready(team, judge("shadow", DOUBTS))
    ran = team.cli("decide", "p", request(*sound()), "--markdown")
    assert (ran.code, ran.out.splitlines()[0]) == (0, r"## PROMOTE\: new 2 may ship")
    assert r"not relevant\: \<b\>\[x\]\(y\)\|\\x1b\[2J |" in ran.out
    assert "\x1b" not in team.cli("decide", "p", request(*sound())).out
    assert team.ok("log")["events"][-1]["event"]["evidence"][0]["opinion"]["relevant"] is False


def test_an_advisory_judge_opens_a_review_once(team):
    ready(team, judge("advisory", DOUBTS))
    assert decided(team, request(*sound()), "--check") == ("PROMOTE", [])
    for options in ([], [], ["--check"]):
        assert decided(team, request(*sound()), *options) == ("HOLD", ["evidence_under_review"])
    sign_off(team, criterion="tests")
    assert decided(team, request(*sound())) == ("PROMOTE", [])
    assert team.types().count("evidence.queried") == 1
    forge.breaks("not_to_be_queried", team, heldout.EvidenceQueried("p", "tests", sound()[0]["sha256"]))


@pytest.mark.parametrize("code", ["print('{\"relevant\": true}')", "print('yes')", "import time; time.sleep(99)"])
def test_a_judge_never_clears_a_defect(team, code):
    ready(team, judge("advisory", code))
    OF_EVIDENCE["failing"][1](items := sound())
    assert decided(team, request(*items)) == ("HOLD", ["evidence_failed"])


def test_whoever_proposed_a_plan_does_not_approve_its_evidence(team):
    team.reviewed("freeze", "pop", records.table(), "--format=records")
    team.reviewed("plan", records.plan(), by="both")
    team.reviewed("evidence", "policy", samples.write("policy.toml", POLICY))
    command = "evidence", "approve", "p", "--reason=mine", "--conflicts=none"
    team.refused("own_plan", *command, "sign-off", by="both")
    team.refused("no_such_criterion", *command, "other", by="reviewer")


@pytest.mark.parametrize(
    "fields", [{"upstream": "HOLD"}, {"faults": (FailedReleaseCheck("a", "b", "c"),)}, {"decision": "ROLLBACK"}]
)
def test_a_decision_follows_from_its_checks(team, fields):
    forge.breaks("wrong_decision", spent(team), heldout.PlanDecided(**{"plan": "p", "decision": "PROMOTE"} | fields))


def test_a_promote_names_its_evidence(team):
    digest = ready(team).ok("evidence", "policy")["digest"]
    forge.breaks("not_promotable", team, heldout.PlanDecided("p", "PROMOTE", policy=digest))


def test_verify_holds_a_promote_to_its_score(team):
    forge.forge(spent(team, new=range(15)), heldout.PlanDecided("p", "PROMOTE"))
    refused("decision_mismatch", "verify", *team.options(), code=1)


def test_a_plan_with_no_comparison_has_no_decision(team):
    team.reach("spent").refused("no_comparison", "decide", "p", code=2)


def test_no_client_lifts_an_upstream_verdict_by_leaving_it_out(team):
    decided(spent(team), "--upstream=ROLLBACK")
    forge.breaks("wrong_decision", team, heldout.PlanDecided("p", "PROMOTE"))


def test_a_refusal_outlasts_a_new_policy_and_an_earlier_promote(team):
    assert decided(ready(team), request(*sound())) == ("PROMOTE", [])
    sign_off(team, "--refuse", criterion="tests")
    team.refused("criterion_refused", "authorize", "p", "--arm=new", code=1)
    team.reviewed("evidence", "policy", samples.write("new.toml", POLICY.replace("36500", "36000")))
    sign_off(team)
    assert decided(team, request(*sound())) == ("HOLD", ["evidence_failed"])


def test_a_time_with_no_zone_is_in_utc_wherever_it_is_read(team, monkeypatch):
    past = f"{datetime.now(UTC) - timedelta(hours=1):%Y-%m-%dT%H:%M:%S}"
    evidence = request(item("tests", "unit", REPORT, expires=past), sound()[1])
    ready(team)
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "XXX8")
        time.tzset()
        verdict = decided(team, evidence)
    time.tzset()
    assert verdict == ("HOLD", ["evidence_expired"])


def test_a_blocking_slice_of_safe_cases_is_compared_on_its_alarms(team):
    rows = [f"v{n},vulnerable," for n in range(39)] + [f"s{n},safe,vip" for n in range(100)]
    options = "--repository=sample/app", "--family=sqli", "--ecosystem=python"
    cases = samples.write("c.csv", "\n".join(["id,label,slice", *rows]))
    team.reviewed("freeze", "pop", cases, *options)
    top = 'scopes = ["sqli/python"]\nblocking_slices = ["vip"]'
    team.reviewed("plan", records.plan(top, "recall = { at_least = 0.5 }", margin=0.1))
    for arm, flags in (("new", ""), ("old", "v")):
        said = (f"{row.partition(',')[0]},{row.startswith(flags)}" for row in rows)
        team.ok("seal", "p", arm, samples.write("v.csv", "\n".join(["case,flagged", *said])))
    team.reviewed("admit", "p")
    team.ok("spend", "p")
    assert decided(team) == ("HOLD", ["not_non_inferior", "pilot"])


def test_a_decision_says_what_its_figures_rest_on_and_what_waits(team):
    spent(team)
    retirement = team.ok("population", "retire", "pop", "--reason=old")["proposal"]
    assert team.cli("decide", "p", "--check", "--json").json["waiting"] == [retirement]
    assert decided(team, "--check") == ("HOLD", ["review_pending"])
    assert "200 (20 groups)" in team.cli("decide", "p", "--check", "--markdown").out.replace("\\", "")


def test_a_plan_says_what_the_margin_needs_of_a_blocking_slice(team):
    team.reviewed("freeze", "pop", records.table(), "--format=records")
    cautions = team.ok("plan", records.plan('blocking_slices = ["short"]'))["cautions"]
    assert "could not show the margin in slice short." in cautions[-1]
    narrow = records.plan('blocking_slices = ["short"]', margin=0.001)
    cautions = team.ok("plan", narrow, "--check")["cautions"]
    assert "could not show the margin in the whole set; " in cautions[-1]
