"""A failure that repeats is no dead end, and a baseline's failure never helps its candidate."""

import json
from pathlib import Path

import pytest
from msgspec.structs import replace

import heldout
from heldout.custody.runs.leases import SealedArmResultForInput
from heldout.running.lease_holder import hold_arm_run_lease
from support import arms, samples
from support.arms import arm, planned, run, scored
from support.cli import ok
from support.connections import get_connection

pytestmark = pytest.mark.usefixtures("sandbox")

BREAKS = 'if "defect 1" in text: sys.exit("it broke on " + text)\ndetect()'
BUDGET = "budget_exit_codes = [7]"
AMEND = "plan", "p.toml", "--amend", "--reason=one input fails"


def next_command(team):
    return team.ok("status")["next"][0]["command"]


def stuck(team, *own, **options):
    planned(team, *(own or [arm(BREAKS)]), **options)
    assert [run(team).code, run(team).code] == [1, 1]
    return team


def test_a_failure_is_tolerated_once_it_has_happened_twice(team):
    planned(team, arm(BREAKS), top="tolerated_failures = 0.25")
    assert (run(team).code, next_command(team)) == (1, "heldout run p --clones DIR")
    team.refused("run_not_completed", "admit", "p")
    again = run(team).json["arms"]["a"]
    assert (again["outcome"], again["ran"], next_command(team)) == ("completed", 1, "heldout admit p")
    a = scored(team)["a"]
    assert (a["failures"], a["aggregate"]["counts"]["FN"]) == ({"exit_code": 1}, 1)


def test_an_amendment_may_raise_the_tolerance_and_keeps_the_finished_results(team):
    assert next_command(stuck(team)) == "heldout plan PLAN.toml --amend --reason TEXT"
    assert "--amend" in team.refused("run_not_completed", "admit", "p")["advice"]
    arms.plan(arm(BREAKS), top="tolerated_failures = 0.25")
    team.refused("amend_instead", "plan", "p.toml")
    assert team.reviewed(*AMEND)["changes"] == ["tolerated_failures"]
    assert next_command(team) == "heldout admit p"
    assert scored(team)["a"]["aggregate"]["counts"] == {"TP": 1, "FN": 1, "FP": 0, "TN": 2, "unlocated": 0}
    team.ok("export", "p", "bundle.zip")
    assert ok("replay", "bundle.zip")["amendment"]["changes"] == ["tolerated_failures"]
    assert "The plan was amended" in team.cli("score", "p").out
    team.ok("report", "p", "--output=report.html")
    assert "The plan was amended" in Path("report.html").read_text()


NOTIFYING = """
detect()
log = json.loads(output.read_text())
note = {"level": "error", "descriptor": {"id": "no-cache"}}
log["runs"][0]["invocations"] = [{"toolExecutionNotifications": [note] * ("defect" in text)}]
output.write_text(json.dumps(log))"""


@pytest.mark.parametrize(
    ("code", "mending"),
    [
        ('detect()\nsys.exit("defect" in text)', "exit_codes = [0, 1]"),
        (NOTIFYING, 'accepted_notifications = ["no-cache"]'),
    ],
)
def test_an_amendment_may_mend_the_launch_or_accept_a_notification(team, code, mending):
    stuck(team, arm(code))
    arms.plan(arm(code, settings=mending))
    team.reviewed(*AMEND)
    assert run(team).json["arms"]["a"]["ran"] == 2
    a = scored(team)["a"]
    assert (a["aggregate"]["counts"]["TP"], a["failures"]) == (2, {})


@pytest.mark.parametrize(
    ("old", "new", "key"),
    [
        ("0.01", "0.001", "gates"),
        ('version = "1.0"', 'version = "1.1"', "arms.a.version"),
        ("[gates]", "[match]\nlines = 5\n[gates]", "match"),
        ("[arms.a]", '[arms.a]\nrules = { r = "sqli" }', "arms.a.rules"),
        ("[arms.a]", '[arms.a]\nisolation = "none"', "arms.a.isolation"),
        ("[arms.a]", '[arms.a]\nfiles = ["cases.csv"]', "arms.a.files"),
        ("[arms.b]", "[arms.b]\nexit_codes = [0, 1]", "arms.b.exit_codes"),
        ("[arms.b]", "[arms.b]", "nothing"),
    ],
)
def test_an_amendment_changes_no_build_gate_or_matching_and_no_other_arm(team, old, new, key):
    stuck(team, arm(BREAKS), arm(name="b"))
    Path("p.toml").write_text(Path("p.toml").read_text().replace(old, new, 1))
    assert key in team.refused("not_amendable", *AMEND)["message"]


def test_an_amendment_must_leave_a_plan_that_makes_sense(team):
    stuck(team, gates="precision = { at_least = 0.1, count_unmatched = true }")
    with heldout.Ledger(team.ledger, team.key("custodian")) as ledger:
        terms = heldout.log(ledger, type="plan.registered")[0].event.terms
        action = heldout.PlanAmended(
            "p", terms.compute_plan_terms_digest(), replace(terms, tolerated_failures="1"), "x"
        )
        with pytest.raises(heldout.Refused, match="tolerated failure would hide"):
            get_connection(ledger).commit_ledger_events(lambda writing: [writing.make_proposal_event(action)])


def test_whoever_has_had_the_inputs_cannot_change_the_launch(team):
    stuck(team).ok("inputs", "pop", "out", "--clones=clones")
    arms.plan(arm())
    team.refused("not_amendable", *AMEND)
    arms.plan(arm(BREAKS), top="tolerated_failures = 0.25")
    team.ok(*AMEND)


def test_there_is_one_amendment_and_only_after_a_second_failure(team):
    planned(team, arm(BREAKS))
    run(team)
    arms.plan(arm(BREAKS), top="tolerated_failures = 0.1")
    team.refused("nothing_to_amend", *AMEND)
    run(team)
    team.reviewed(*AMEND)
    arms.plan(arm(BREAKS), top="tolerated_failures = 0.25")
    team.refused("already_amended", *AMEND)
    assert next_command(team) == "heldout open p a --failures"


def test_a_failure_outside_the_sandbox_allows_no_amendment(team):
    loose = arm(BREAKS, settings='isolation = "none"')
    assert next_command(stuck(team, loose)) == "heldout open p a --failures"
    arms.plan(loose, top="tolerated_failures = 0.25")
    team.refused("nothing_to_amend", *AMEND)


def test_no_amendment_comes_under_a_run_and_no_first_failure_passes_for_a_second(team):
    stuck(team)
    arms.plan(arm(BREAKS), top="tolerated_failures = 0.25")
    with heldout.Ledger(team.ledger, team.key("runner")) as ledger:
        terms = heldout.log(ledger, type="plan.registered")[0].event.terms
        last = heldout.log(ledger, type="run.renewed")[-1].event
        with hold_arm_run_lease(get_connection(ledger), terms, "a", take_over=False):
            team.refused("run_unfinished", *AMEND)
            leasing = heldout.log(ledger, type="run.leased")[-1]
            lease = leasing.event.lease
            lease = replace(lease, sequence=lease.sequence + 1, predecessor=leasing.position)
            first = SealedArmResultForInput("0" * 24, "exit_code", "0" * 64, last.results[0].sealed, True)
            with pytest.raises(heldout.Refused, match="had not failed"):
                get_connection(ledger).commit_ledger_events(lambda _: [replace(last, lease=lease, results=(first,))])


def test_an_arm_that_fails_everywhere_reaches_its_amendment_at_the_second_run(team):
    stuck(team, arm("sys.exit(3)"), count=15)
    assert "--amend" in next_command(team)


def test_a_custodian_sees_the_failures_once_the_population_is_opened(team):
    stuck(team)
    team.refused("not_confirmed", "open", "p", "a", "--failures")
    team.refused("role_missing", "open", "p", "a", "--failures", "--yes", by="runner")
    ledger = heldout.Ledger(team.ledger, team.key("custodian"))
    with ledger, pytest.raises(heldout.Refused, match="would tell of it"):
        heldout.failures(ledger, "p", "a")
    [failed] = team.ok("open", "p", "a", "--failures", "--yes", "--output=why")["failures"]
    assert (failed["reason"], team.state()) == ("exit_code", "opened")
    assert "it broke on # secret defect 1" in failed["stderr"]
    assert [path.read_text() for path in Path("why").glob("*.stderr")] == [failed["stderr"]]


def test_seeing_the_failures_after_the_spend_records_nothing(team):
    code = 'if "defect 1" in text: sys.exit(output.write_text("half a rep") * 0)\ndetect()'
    planned(team, arm(code), top="tolerated_failures = 0.25")
    run(team), run(team), scored(team)
    team.ok("key", "rotate", team.new_key("next").removesuffix(".pub"))
    before = team.files()
    [failed] = team.ok("open", "p", "a", "--failures", by="next")["failures"]
    assert (failed["report"], failed["reason"]) == ("half a rep", "bad_report")
    assert "line 1" in failed["fault"] and team.files() == before


def test_open_needs_yes_where_there_is_no_terminal(team):
    team.reach("sealed").refused("not_confirmed", "open", "p", "a", code=1)
    team.refused("not_run", "open", "p", "a", "--failures", "--yes", code=2)
    assert team.ok("open", "p", "a", "--yes") == team.ok("open", "p", "a")


COMPARE = '[compare]\ncandidate = "new"\nbaseline = "BASELINE"\nmargin = 0.9\n'


@pytest.mark.parametrize("baseline", ["old", "both"])
def test_a_baselines_failure_counts_against_its_gates_and_never_helps_the_candidate(team, baseline):
    failing = arm('sys.exit(7) if " 0" in text else detect()', "old", "budget_exit_codes = [7]")
    both = '[arms.both]\ncombine = "intersection"\nof = ["new", "old"]\n'
    gates = "recall = { at_least = 0.01 }\nfalse_alarm_rate = { at_most = 0.99 }\n"
    gates += "on_time_rate = { at_least = 0.01 }"
    top = "tolerated_failures = 0.5\nrequire_blind = true\n" + COMPARE.replace("BASELINE", baseline)
    assert run(planned(team, arm(name="new"), failing, both, top=top, gates=gates)).code == 0
    assert scored(team)[baseline]["aggregate"]["counts"]["FN"] == 1
    comparison = team.ok("score", "p")["comparison"]
    assert [test["advantage"] for test in comparison["tests"]] == [0, 0, 0]
    assert comparison["baseline_doubts"] == 2


def test_time_that_a_baseline_lost_on_a_failure_does_not_make_the_candidate_cheaper(team):
    slow = 'if "sound 0" in text: time.sleep(2), sys.exit(7)\ndetect()'
    old = arm(slow, "old", "budget_exit_codes = [7]")
    top = "tolerated_failures = 0.5\n" + COMPARE.replace("BASELINE", "old") + "lower_cost = true"
    run(planned(team, arm(name="new"), old, top=top))
    whole = float(scored(team)["old"]["cost"]["amount"])
    compared = team.ok("score", "p")["comparison"]["lower_cost"]["baseline"]
    assert whole - float(compared["amount"]) >= 2


def test_a_sealed_report_is_blamed_for_the_cases_in_a_file_that_it_could_not_read(team):
    team.reach("planned", arms=("new", "old"), top=COMPARE.replace("BASELINE", "old"))
    log = json.loads(samples.report(found=30, false_alarms=0).read_text())
    places = [samples.result(f"secret/{name}.py")["locations"] for name in ("v35", "s3", "other")]
    notes = [{"level": "error", "locations": place} for place in places]
    log["runs"][0]["invocations"] = [{"toolConfigurationNotifications": notes}]
    for name in ("new", "old"):
        sealed = team.ok("seal", "p", name, samples.write("a.sarif", json.dumps(log)))
        assert sealed["unread_files"] == 3
    team.reviewed("admit", "p")
    team.ok("spend", "p")
    score = team.ok("score", "p")
    assert (score["arms"]["new"]["failed_cases"], score["arms"]["new"]["aggregate"]["counts"]["FP"]) == (2, 1)
    tests = score["comparison"]["tests"]
    assert [(test["baseline_only"], test["left_out"]) for test in tests] == [(0, 1), (0, 1)]


def test_localhost_resolves_in_the_sandbox():
    code = 'import socket\nassert socket.gethostbyname("localhost") == "127.0.0.1"\ndetect()'
    assert ok("run", arms.plan(arm(code)), "--check")["passed"]


@pytest.mark.parametrize("code", ["sys.exit('no rules.txt')", "pass", "time.sleep(9)"])
def test_an_arm_that_fails_on_the_samples_fixes_no_plan(team, code):
    before = planned(team, arm(code, settings="seconds = 2")).position()
    refusal = team.refused("run_not_completed", "run", "p", "--clones=clones")
    assert "--despite-samples" in refusal["advice"] and team.position() == before
    assert ("no rules.txt" in refusal["message"]) == ("rules" in code)


def test_a_typing_slip_does_not_use_up_the_amendment(team):
    stuck(team)
    arms.plan(arm("detetc()"))
    assert "detetc" in team.refused("run_not_completed", *AMEND)["message"]
    arms.plan(arm())
    team.reviewed(*AMEND)
    assert next_command(team) == "heldout run p --clones DIR"
    assert run(team).code == 0


def test_an_amendment_is_named_where_it_would_also_cover_an_overrun(team):
    code = 'if "sound 1" in text: sys.exit(7)\n' + BREAKS
    stuck(team, arm(code, settings="budget_exit_codes = [7]"))
    assert "--amend" in next_command(team)
    arms.plan(arm(code, settings="budget_exit_codes = [7]"), top="tolerated_failures = 0.5")
    team.reviewed(*AMEND)
    assert next_command(team) == "heldout admit p"


def test_an_amendment_lowers_no_tolerance_and_relaunches_no_arm_that_is_collected(team):
    planned(team, arm(BREAKS), top="tolerated_failures = 0.25")
    run(team), run(team)
    team.ok("reject", team.ok("admit", "p")["proposal"], by="reviewer")
    arms.plan(arm(BREAKS), top="tolerated_failures = 0.1")
    assert "tolerated_failures" in team.refused("not_amendable", *AMEND)["message"]
    arms.plan(arm(), top="tolerated_failures = 0.25")
    assert "arms.a.command" in team.refused("not_amendable", *AMEND)["message"]


def test_no_launch_is_amended_once_another_arm_has_run_outside_the_sandbox(team):
    loose = arm(name="b", settings='isolation = "none"')
    stuck(team, arm(BREAKS), loose)
    arms.plan(arm(), loose)
    team.refused("not_amendable", *AMEND)


def test_a_candidates_crash_does_not_make_it_cheaper(team):
    new = arm('if "sound 0" in text: sys.exit(7)\ndetect()', "new", "budget_exit_codes = [7]")
    old = arm('time.sleep(2 * ("sound 0" in text))\ndetect()', "old")
    top = "tolerated_failures = 0.5\n" + COMPARE.replace("BASELINE", "old") + "lower_cost = true"
    run(planned(team, new, old, top=top))
    whole = float(scored(team)["old"]["cost"]["amount"])
    compared = team.ok("score", "p")["comparison"]["lower_cost"]["baseline"]
    assert whole - float(compared["amount"]) >= 2


def test_losing_a_result_is_no_way_to_run_a_final_failure_again(team):
    run(planned(team, arm('sys.exit(7) if "sound 0" in text else detect()', "a", BUDGET)))
    renewals = team.ok("log", "--type=run.renewed")["events"]
    result = next(each for row in renewals for each in row["event"].get("results", ()))
    (team.ledger / "artifacts" / result["sealed"]["artifact"]).unlink()
    team.ok("store", "recover", "--reason=a file was deleted")
    assert run(team).json["arms"]["a"]["ran"] == 0
    assert next_command(team) == "heldout population open pop"


def test_a_report_that_read_nothing_is_sealed_only_knowingly(team):
    team.reach("planned")
    notes = [{"level": "error", "locations": samples.result("secret/v1.py")["locations"]}]
    report = samples.sarif("a.sarif", [], invocations=[{"toolExecutionNotifications": notes}])
    team.refused("nothing_read", "seal", "p", "a", report)
    team.ok("seal", "p", "a", report, "--yes")


def test_once_the_plan_is_fixed_no_advice_is_to_change_it(team):
    planned(team, '[arms.a]\nversion = "1.0"\n')
    twice = samples.result("secret/app.py")
    twice["locations"] += samples.result("secret/other.py")["locations"]
    for case in ("v0", "v1", "s0", "s1"):
        samples.sarif(f"out/{case}.sarif", [twice])
    assert "In the plan" in team.refused("several_locations", "seal", "p", "a", "out")["advice"]
    team.ok("inputs", "pop", "handed", "--clones=clones")
    assert "keep the plan" in team.refused("several_locations", "seal", "p", "a", "out")["advice"]
