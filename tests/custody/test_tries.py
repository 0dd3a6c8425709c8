"""Every arm that could be authorized, and every try of a build, is paid for and shown."""

import hashlib
import time

import pytest

from support import records, samples
from support.cli import ok
from support.samples import write

SCOPE = "sqli/python"


def measure(team, name, found=38, **options):
    """Spend a new population, and return the proposal of its plan."""
    team.reach("frozen", name)
    proposed = team.reviewed("plan", samples.plan_file(name, name, **options))
    for arm in options.get("arms", "a"):
        team.ok("seal", name, arm, samples.report(found=found))
    team.reviewed("admit", name)
    team.ok("spend", name)
    return proposed


def confidence(team, name, text=None, **options):
    team.reach("frozen", name)
    terms = samples.plan_file(name, name, **options).read_text()
    proposed = team.reviewed("plan", write("next.toml", text(terms) if text else terms))
    [claim] = proposed["claims"].values()
    return claim["confidence"][SCOPE]


class TestArms:
    """31 of 40 shows 0.6 at confidence 0.95, and not at 0.9875."""

    def test_those_that_could_be_authorized_share_the_error_rate(self, team):
        measure(team, "p", 31, arms="abcd")
        scope = team.ok("score", "p")["arms"]["b"]["scopes"][SCOPE]
        assert (scope["decision"], scope["confidence"]) == ("NO-GO", "0.9875")
        assert "since 4 arms share the error rate" in team.cli("score", "p").out

    def test_a_named_candidate_pays_nothing_and_is_the_only_one_authorized(self, team):
        measure(team, "p", 31, arms="abcd", top='candidate = "b"')
        assert team.ok("authorize", "p")["arm"] == "b"
        team.refused("not_candidate", "authorize", "p", "--arm=a", code=1)

    def test_a_plan_that_they_make_insufficient_names_the_way_out(self, team):
        team.reach("frozen").ok("plan", samples.plan_file(recall="0.9"), "--check")
        error = team.refused("insufficient", "plan", samples.plan_file(arms="ab", recall="0.9"))
        assert "0.975" in error["message"] and "candidate =" in error["advice"]


class TestTries:
    def test_the_second_gets_a_fifth_and_each_later_one_half_of_the_last(self, team):
        levels = [confidence(team, f"p{n}") for n in range(4)]
        assert levels == ["0.95", "0.99", "0.995", "0.9975"]

    def test_a_second_try_is_judged_at_that_confidence(self, team):
        measure(team, "first", 20)
        measure(team, "second", 31)
        team.refused("no_go", "authorize", "second")

    def test_a_build_is_known_by_its_files_or_else_by_name_and_version(self, team):
        files = 'files = ["model.bin"]'
        write("model.bin", "one")
        measure(team, "first", arm=files)
        assert confidence(team, "renamed", arms="b", arm=files) == "0.99"
        write("model.bin", "two")
        assert confidence(team, "retrained", arm=files) == "0.95"
        assert confidence(team, "bumped", lambda text: text.replace("1.0", "2.0")) == "0.95"
        assert confidence(team, "bare") == "0.995"

    def test_one_that_was_looked_at_and_dropped_counts(self, team):
        team.reach("sealed").ok("open", "p", "a", "--yes")
        assert confidence(team, "next") == "0.99"

    def test_a_pilot_or_a_plan_that_no_arm_ran_under_does_not(self, team):
        team.reach("spent", each=39).reach("planned", "other", "q")
        team.reviewed("population", "withdraw", "other", "--reason=a typo")
        assert confidence(team, "next") == "0.95"

    def test_earlier_results_and_weaker_gates_are_shown_everywhere(self, team):
        measure(team, "first", 20)
        proposed = measure(team, "second", 20, recall="0.1")
        team.ok("export", "second", "bundle.zip")
        assert ok("replay", "bundle.zip") == team.ok("score", "second")
        team.reviewed("evidence", "policy", write("policy.toml", "[criteria.read]\napprovals = 1"))
        team.ok("evidence", "approve", "second", "read", "--reason=x", "--conflicts=none", by="reviewer")
        texts = [team.cli(command, "second").out for command in ("score", "decide", "authorize")]
        for text in (" ".join(proposed["cautions"]), *texts):
            assert "This build was measured before, in first, on first: NO-GO on sqli/python" in text
            assert "the gate on recall went from 0.6 to 0.1" in text
            assert "the confidence is 0.99, since this is try 2" in text

    def test_a_later_result_does_not_change_an_earlier_score(self, team):
        measure(team, "first")
        before = team.ok("score", "first")["arms"]
        measure(team, "second")
        assert team.ok("score", "first")["arms"] == before


class TestComparisons:
    def test_authorize_applies_it_with_no_decision_recorded(self, team):
        records.spent(team, new=range(22), gates="accuracy = { at_least = 0.7 }")
        error = team.refused("not_non_inferior", "authorize", "p", code=1)
        assert "points worse than old. The plan allows 5." in error["message"]

    def test_gated_precision_is_compared(self, team):
        gates = "[gates.classes.spam]\nprecision = { at_least = 0.5 }\nrecall = { at_least = 0.5 }"
        records.spent(team, new=range(0, 60, 2), old=range(1, 61, 2), gates=gates, margin=0.15)
        tests = team.ok("score", "p")["comparison"]["tests"]
        [failed] = (test for test in tests if test["blocks"] and not test["passed"])
        assert (failed["metric"], failed["rates"]) == ("precision", [[100, 130], [70, 70]])
        team.refused("not_non_inferior", "authorize", "p")

    def test_a_baseline_that_seldom_answers_does_not_block_it(self, team):
        gates = "[gates.classes.spam]\nprecision = { at_least = 0.5 }"
        records.spent(team, old=range(7, 200, 2), gates=gates).ok("authorize", "p")

    def test_it_counts_units(self, team):
        records.spent(team, old=range(10), unit="group", margin=0.05)
        test = team.ok("score", "p")["comparison"]["tests"][0]
        assert (test["advantage"], test["passed"], test["units"]["count"]) == (0.05, False, 20)

    def test_two_poor_arms_that_agree_do_not_show_a_narrow_margin(self, team):
        wrong, gates = range(80), "accuracy = { at_least = 0.5 }"
        records.spent(team, wrong, wrong, gates=gates, margin=0.012)
        team.refused("not_non_inferior", "authorize", "p")

    def test_a_lead_that_no_arm_could_show_is_refused(self, team):
        team.reviewed("freeze", "pop", records.table(), "--format=records")
        terms = records.plan(compare="better_by = 0.9", unit="group")
        assert "always wrong" in team.refused("insufficient", "plan", terms)["message"]

    def test_a_lead_over_a_baseline_with_no_case_is_not_shown(self, team):
        gates = "[gates.classes.spam]\nprecision = { at_least = 0.5 }"
        records.spent(team, old=range(1, 200, 2), gates=gates, compare="better_by = 0.1")
        assert "has no case" in team.refused("not_better", "authorize", "p")["message"]

    def test_one_that_failed_is_shown_to_the_next_plan(self, team):
        records.spent(team, compare="better_by = 0.05")
        team.reviewed("freeze", "next", records.table(start=1000), "--format=records")
        terms = records.plan().read_text().replace('"p"', '"q"').replace('"pop"', '"next"')
        told = " ".join(team.ok("plan", write("q.toml", terms))["cautions"])
        assert "it failed its comparison" in told and "went from 0.05 to none" in told

    @pytest.mark.parametrize("claim", ["better_by = 0.05", "better_by = { accuracy = 0.05 }"])
    @pytest.mark.parametrize(("wrong", "reason"), [(12, "not_better"), (30, None)])
    def test_a_plan_can_claim_that_the_candidate_is_better(self, team, claim, wrong, reason):
        records.spent(team, old=range(wrong), compare=claim)
        assert team.cli("authorize", "p", "--json").json.get("error", {}).get("reason") == reason
        assert "better than old by 0.05 on accuracy" in team.cli("score", "p").out


class TestEvidence:
    @pytest.fixture
    def promoted(self, team):
        policy = '[criteria.card]\nfiles = ["card"]\nvalid_days = 7'
        team.reach("spent").reviewed("evidence", "policy", write("policy.toml", policy))
        team.refused("not_promoted", "authorize", "p", code=1)
        digest = hashlib.sha256(write("card.md", "A sample card.").read_bytes()).hexdigest()
        made = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - 5 * 86400))
        item = f'criterion = "card"\nname = "card"\npath = "card.md"\nsha256 = "{digest}"\n'
        item += f"made = {made}"
        team.ok("decide", "p", "--evidence", write("request.toml", f"[[evidence]]\n{item}"))
        team.ok("authorize", "p")
        return team

    def test_a_promote_lapses_with_its_evidence(self, promoted, monkeypatch):
        later = time.time() + 3 * 86400
        monkeypatch.setattr(time, "time", lambda: later)
        promoted.refused("evidence_expired", "authorize", "p", code=1)

    def test_and_with_its_policy(self, promoted):
        promoted.reviewed("evidence", "policy", write("policy.toml", "[criteria.new]\napprovals = 1"))
        promoted.refused("not_promoted", "authorize", "p", code=1)

    def test_each_arm_and_scope_can_have_its_own(self, team):
        rows = samples.case_table().read_text().splitlines()
        rows += ("x" + row.replace(",89,", ",79,") for row in rows[1:])
        team.reviewed("freeze", "pop", write("cases.csv", "\n".join(rows)))
        terms = samples.plan_file(arms="ab").read_text().replace('["', '["xss/python", "')
        team.reviewed("plan", write("p.toml", terms))
        for arm in "ab":
            team.ok("seal", "p", arm, samples.report())
        team.reviewed("admit", "p")
        team.ok("spend", "p")
        team.reviewed("evidence", "policy", write("e.toml", "[criteria.read]\napprovals = 1"))
        team.ok("evidence", "approve", "p", "read", "--reason=x", "--conflicts=none", by="reviewer")
        assert team.cli("decide", "p", "--arm=a", "--json").json["decision"] == "HOLD"
        for command in ("decide", "authorize"):
            for arm in "ab":
                team.ok(command, "p", "--arm", arm, "--scope", SCOPE)
        team.refused("not_promoted", "authorize", "p", "--arm=a")
        team.refused("scope_not_claimed", "decide", "p", "--arm=a", "--scope=cmdi/python")
        team.ok("verify")


class TestConstantAnswers:
    @pytest.mark.parametrize(
        ("gates", "is_refused"),
        [
            ("accuracy = { at_least = 0.8 }", True),
            ("accuracy = { at_least = 0.92 }", False),
            ("accuracy = { at_least = 0.8 }\nrecall = { at_least = 0.5 }", False),
            ("[gates.classes.spam]\nrecall = { at_least = 0.5 }", True),
        ],
    )
    def test_gates_that_one_class_would_pass_are_refused(self, team, gates, is_refused):
        rows = [f"r{n},{'ham' if n % 10 else 'spam'},text {n}" for n in range(400)]
        table = write("r.csv", "\n".join(["id,label,text", *rows]))
        team.reviewed("freeze", "pop", table, "--format=records")
        said = team.cli("plan", records.plan(gates=gates), "--json").json
        assert said.get("error", {}).get("reason") == ("constant_passes" if is_refused else None)

    @pytest.mark.parametrize(("dropped", "answer"), [("recall", "nothing"), ("false", "everything")])
    def test_so_are_those_that_a_detector_passes_by_flagging_all_or_none(self, team, dropped, answer):
        lines = samples.plan_file().read_text().splitlines()
        terms = write("p.toml", "\n".join(line for line in lines if not line.startswith(dropped)))
        error = team.reach("frozen").refused("constant_passes", "plan", terms, code=1)
        assert f"flags {answer}" in error["message"]

    def test_where_no_other_gate_is_possible_each_result_says_so(self, team):
        rows = samples.case_table().read_text().splitlines()[:41]
        team.reviewed("freeze", "pop", write("cases.csv", "\n".join(rows)))
        terms = samples.plan_file().read_text().replace("false_alarm_rate", "#")
        team.reviewed("plan", write("p.toml", terms))
        team.ok("seal", "p", "a", samples.report(false_alarms=0))
        team.reviewed("admit", "p")
        team.ok("spend", "p")
        for command in ("score", "authorize"):
            assert "An arm that flags everything would pass" in team.cli(command, "p").out
