"""The exact edges of the scorer, the gates, the verifier and some rules."""

from base64 import b64decode
from decimal import Decimal

import msgspec
import pytest

import heldout
from heldout.config.readers import read_plan_terms
from heldout.errors import Untrusted
from heldout.ledger import merkle, merkle_proofs, signed_notes
from heldout.ledger.keys import Ed25519SigningKey
from heldout.ledger.pinned_replay import verify_and_apply_commits
from heldout.ledger.pins import TrustedLedgerCheckpoint
from heldout.scoring.comparison import MetricComparisonResult, compare_candidate_with_baseline
from heldout.scoring.figures import PopulationHitMissTally
from heldout.scoring.kind_scoring import ArmHitMissTally
from heldout.scoring.observed import ArmCostWithUnit
from heldout.scoring.tallies import StratumHitMissTally
from heldout.statistics.intervals import newcombe_interval, round_to_six_places, wilson_interval
from support import forge, records, samples
from support.cli import ok
from support.connections import get_connection
from support.samples import result, sarif, write

HEADER = "id,label,path,line,cwe,ecosystem,slice\n"
RECALL = "recall = { at_least = 0.1 }"
ALARMS = "false_alarm_rate = { at_most = 0.9 }"
ARMS = '[arms.a]\nversion = "1.0"\n[arms.b]\nversion = "1.0"'
COMPARE = '[compare]\ncandidate = "a"\nbaseline = "b"\nmargin = 0.5\n'


def rehearsed(rows, plan="", header=HEADER, **arms):
    """An arm is its SARIF results, or its verdict table."""
    plan += "".join(f'\n[arms.{name}]\nversion = "1.0"\n' for name in arms if f"s.{name}]" not in plan)
    files = {
        name: write(f"{name}.csv", said) if isinstance(said, str) else sarif(f"{name}.sarif", said)
        for name, said in arms.items()
    }
    cases = write("cases.csv", header + "\n".join(rows))
    options = [f"--arm={name}={file}" for name, file in files.items()]
    return ok("rehearse", write("plan.toml", plan), cases, "--cases", *options)


def spent(team, plan):
    """The scopes of an arm that finds nothing, on the frozen population."""
    team.reviewed("plan", plan)
    team.ok("seal", "p", "a", sarif("a.sarif", []))
    team.reviewed("admit", "p")
    team.ok("spend", "p")
    return team.ok("score", "p")["arms"]["a"]["scopes"]


def outcomes(score):
    return {row["case"]: row.get("alarms", row["outcome"]) for row in score["arms"]["a"]["cases"]}


def test_the_ends_of_an_interval_are_exact_and_zero_has_no_sign():
    for of in range(1, 60):
        assert (wilson_interval(0, of, "0.95")[0], wilson_interval(of, of, "0.95")[1]) == (0, 1)
        assert newcombe_interval(0, of, 0, 0, "0.95")[1] == 1 == -newcombe_interval(0, 0, of, 0, "0.95")[0]
    assert str(round_to_six_places(Decimal("-1e-9"))) == "0.0"


def test_a_finding_with_no_line_is_not_near_the_first_line_and_one_on_it_is():
    rows = ["v,vulnerable,a.py,1,89,go", "w,vulnerable,b.py,1,89,go"]
    found = rehearsed(rows, "[match]\nlines = 5", a=[result("a.py", None), result("b.py", 1)])
    assert outcomes(found) == {"v": "FN", "w": "TP"}


def test_base_names_and_whole_paths_match_in_one_input():
    rows = ["v,vulnerable,**/a.*,,89,go", "w,vulnerable,b.py,,89,go", "x,vulnerable,**/run.*,,89,go"]
    found = rehearsed(rows, a=[result("src/a.py"), result("src/b.py"), result("bin/run")])
    assert outcomes(found) == {"v": "TP", "w": "FN", "x": "TP"}


def test_an_ordinary_change_raises_alarms_only_on_its_lines_and_in_its_ecosystem():
    scopes = [f"{n},vulnerable,{n}.py,1,{s}" for n, s in enumerate(["89,go", "79,go", "89,java"])]
    changes = ["o,ordinary,o.py,10,,go", "o,ordinary,**/x.*,10,,go", "q,ordinary,q.py,10,,go"]
    findings = [result("x.py"), result("o.py", cwe=22), result("q.py", 11)]
    found = rehearsed(scopes + changes, "[match]\nlines = 5", a=findings)
    assert (outcomes(found)["o"], outcomes(found)["q"]) == (["sqli/go"], [])
    mapped = '[arms.a]\nversion = "1.0"\nrules = { secret-rule = "xss" }'
    assert outcomes(rehearsed(scopes + changes, mapped, a=findings))["o"] == ["xss/go"]
    verdicts = "case,flagged\n0,0\n1,0\n2,0\no,1\nq,0\n"
    found = outcomes(rehearsed(scopes + changes, a=verdicts))
    assert (found["o"], found["q"]) == (["sqli/go", "xss/go"], [])


def test_findings_on_no_case_are_counted_and_join_the_denominator():
    findings = [result("a.py"), result("b.py"), result("c.py")]
    plan = "gates.precision = { at_least = 0.5, count_unmatched = true }"
    arm = rehearsed(["v,vulnerable,a.py,10,89,go"], plan, a=findings)["arms"]["a"]
    rate = arm["scopes"]["sqli/go"]["metrics"]["precision_with_unmatched"]
    assert (rate["hits"], rate["of"], arm["aggregate"]["unmatched_findings"]) == (1, 3, 2)
    assert arm["aggregate"].keys().isdisjoint({"gates", "overfitting_gap", "classes", "slices"})


def test_a_development_figure_stands_only_beside_its_own_scope(team):
    table = samples.case_table().read_text() + "x,sample/app,x.py,1,1,79,python,vulnerable\n"
    team.reviewed("freeze", "pop", write("cases.csv", table))
    plan = samples.plan_file(arm="development = { recall = 0.9, precision = 0.9 }")
    scopes = spent(team, plan)
    assert scopes["sqli/python"]["overfitting_gap"] == {"recall": 0.9}
    assert "overfitting_gap" not in scopes["xss/python"]


def compared(rows, gates, scopes='["sqli/go"]', **arms):
    plan = f"scopes = {scopes}\n" * bool(scopes) + f"[gates]\n{gates}\n{COMPARE}"
    return rehearsed(rows, plan, **({"a": [], "b": []} | arms))["comparison"]


def test_the_advantage_is_the_difference_over_all_the_cases():
    rows = [f"v{n},vulnerable,{n}.py,10,89,go" for n in range(10)]
    ours, theirs = ([result(f"{n}.py") for n in own] for own in ([0, 1, 2, 3], [0, 4, 5]))
    [test] = compared(rows, RECALL, a=ours, b=theirs)["tests"]
    cells = [test[key] for key in ("both", "candidate_only", "baseline_only", "neither")]
    assert (cells, test["advantage"]) == ([1, 3, 2, 4], 0.1)
    assert msgspec.convert(test, MetricComparisonResult).compared_case_count == 10


def test_what_a_comparison_tests():
    def tested(*arguments, **options):
        tests = compared(*arguments, **options)["tests"]
        return [(test["scope"], test["slice"], test["metric"]) for test in tests]

    rows = ["v,vulnerable,a.py,10,89,go", "s,safe,b.py,10,89,go,quiet", "w,vulnerable,c.py,1,79,go"]
    recall, alarms = ("sqli/go", None, "recall"), ("sqli/go", None, "false_alarm_rate")
    in_slice = "sqli/go", "quiet", "false_alarm_rate"
    assert tested(rows, RECALL) == [recall, in_slice]
    assert tested(rows, ALARMS) == [alarms, recall, in_slice]
    assert tested(rows, RECALL, scopes="") == [recall, in_slice, ("xss/go", None, "recall")]


def test_with_nothing_to_test_a_candidate_is_not_shown_to_be_no_worse():
    comparison = compared(["s,safe,b.py,10,89,go"], RECALL)
    assert (comparison["tests"], comparison["non_inferior"]) == ([], False)


@pytest.mark.parametrize("given", ["a", "b"])
def test_a_rehearsal_of_one_arm_compares_nothing(given):
    plan = COMPARE + ARMS
    assert rehearsed(["v,vulnerable,a.py,10,89,go"], plan, **{given: []})["comparison"] is None


def test_a_gate_of_zero_or_one_is_met_by_a_bound_that_equals_it(team):
    team.reach("frozen", each=39)
    plan = samples.plan_file(recall="0").read_text().replace("0.4", "1")
    gates = team.ok("plan", write("p.toml", plan), "--check")["gates"]
    assert [(gate["mistakes"], gate["more_cases"]) for gate in gates] == [(39, 0), (39, 0)]


def test_a_population_that_allows_no_mistake_is_just_sufficient(team):
    team.reach("frozen")
    gate = team.ok("plan", samples.plan_file(recall="0.91"), "--check")["gates"][0]
    assert (gate["metric"], gate["mistakes"], gate["more_cases"]) == ("recall", 0, 0)


def test_a_blocking_slice_has_no_gates_in_a_scope_that_is_not_claimed(team):
    header, *rows = samples.case_table().read_text().splitlines()
    rows += ["x,sample/app,x.py,1,1,79,python,vulnerable"]
    table = "\n".join([f"{header},slice", *(f"{row},hard" for row in rows)])
    team.reviewed("freeze", "pop", write("cases.csv", table))
    scopes = spent(team, samples.plan_file(top='blocking_slices = ["hard"]'))
    assert ["gates" in scope["slices"]["hard"] for scope in scopes.values()] == [True, False]


def test_a_class_is_compared_only_on_its_own_gates():
    plan = 'scopes = ["all"]\ngates.classes.spam.recall = { at_least = 0.1 }\n' + COMPARE
    plan = write("plan.toml", plan + ARMS)
    arms = [f"--arm={arm}={records.predictions(f'{arm}.csv')}" for arm in "ab"]
    score = ok("rehearse", plan, records.table(), "--format=records", *arms)
    tested = {(test["of_class"], test["metric"]) for test in score["comparison"]["tests"]}
    assert tested == {(None, "accuracy"), ("spam", "recall")}


@pytest.mark.parametrize("theirs", [None, ArmCostWithUnit("2", "seconds")])
def test_a_cost_is_not_lower_than_one_that_is_unknown_or_in_another_unit(theirs):
    plan = write("plan.toml", COMPARE + "lower_cost = true\n" + ARMS)
    terms, ours = read_plan_terms(plan, rehearsal=True), ArmCostWithUnit("1", "declared")
    arms = dict.fromkeys("ab", ArmHitMissTally(PopulationHitMissTally({}, StratumHitMissTally({}, {}), [])))
    for costs in ({"a": ours, "b": theirs}, {"a": theirs, "b": ours}):
        assert not compare_candidate_with_baseline(terms, arms, costs, None).lower_cost.passed


def test_each_false_alarm_that_precision_allows_joins_its_denominator(team):
    team.reach("frozen")
    gate = "precision = { at_least = 0.6, count_unmatched = false }\nrecall ="
    plan = samples.plan_file().read_text().replace("recall =", gate)
    gates = team.ok("plan", write("p.toml", plan), "--check")["gates"]
    [most] = [gate["mistakes"] for gate in gates if gate["metric"] == "precision"]
    assert wilson_interval(40, 40 + most, "0.95")[0] >= Decimal("0.6") > wilson_interval(40, 41 + most, "0.95")[0]


def test_what_a_population_lacks_counts_as_no_cases(team):
    team.reach("frozen")
    plan = samples.plan_file(recall="0.01", top='blocking_slices = ["absent"]').read_text()
    plan = plan.replace("recall =", "pair_accuracy = { at_least = 0.01 }\nrecall =")
    error = team.refused("insufficient", "plan", write("p.toml", plan))
    lacking = [gate for gate in error["gates"] if "slice" in gate or "pair" in gate["metric"]]
    assert {(gate["cases"], gate["mistakes"]) for gate in lacking} == {(0, None)}
    assert "slice absent needs 1 more case for recall" in error["message"]
    team.refused("insufficient", "plan", samples.plan_file(top="minimum = { per_slice = 1 }"))


def test_a_minimum_may_be_met_exactly(team):
    team.reviewed("freeze", "pop", records.table(), "--format=records")
    least = {"cases": 200, "per_class": 100, "per_slice": 50}
    for over in (None, *least):
        cells = ", ".join(f"{key} = {size + (key == over)}" for key, size in least.items())
        ran = team.cli("plan", records.plan(top=f"minimum = {{ {cells} }}", margin=0.2), "--check")
        assert (ran.code, "[insufficient]" in ran.err) == ((1, True) if over else (0, False))


def test_a_gated_class_that_is_absent_has_no_cases(team):
    team.reviewed("freeze", "pop", records.table(), "--format=records")
    plan = records.plan(gates="classes.eggs.recall = { at_least = 0.01 }")
    assert "Class eggs needs 1 more case for" in team.refused("insufficient", "plan", plan)["message"]


def test_a_proof_cannot_climb_past_the_root_or_move_bytes_between_hashes():
    leaf, sibling = merkle.hash_merkle_leaf(b"a"), merkle.hash_merkle_leaf(b"b")
    assert not merkle_proofs.is_inclusion_proof_valid(leaf, 0, 1, [sibling], merkle.hash_merkle_node(sibling, leaf))
    assert not merkle_proofs.is_inclusion_proof_valid(leaf, 0, 2, [b"short"], merkle.hash_merkle_node(leaf, b"short"))


def test_a_note_has_one_spelling():
    key = Ed25519SigningKey(b"1" * 32)
    note = signed_notes.sign_note(b"text\n", "us", key)
    spare = note[:-3] + bytes([note[-3] + 1]) + b"=\n"
    assert b64decode(spare.split()[-1]) == b64decode(note.split()[-1])
    for other in (spare, note + b"more", signed_notes.sign_note(b"\n", "us", key)):
        assert signed_notes.verify_signed_note(other, "us", key.public) is None


def test_only_a_pin_that_may_lag_lets_a_history_end_early():
    pin = TrustedLedgerCheckpoint("a", signed_notes.MerkleCheckpoint("a", 5, b""), "a pin")
    pin.check_log_not_rolled_back(5)
    pin._replace(may_lag=True).check_log_not_rolled_back(4)
    with pytest.raises(Untrusted):
        pin.check_log_not_rolled_back(4)


def test_a_chain_that_was_verified_before_is_still_held_to_a_pin_at_its_end(team):
    with heldout.Ledger(team.ledger) as ledger:
        chain = get_connection(ledger).ledger_log.create_empty_chain_verifier()
        verify_and_apply_commits(chain, get_connection(ledger).ledger_log.store.read_commits(0), [])
    end = chain.checkpoint
    verify_and_apply_commits(chain, [], [TrustedLedgerCheckpoint(end.ledger, end, "a pin")])
    with pytest.raises(Untrusted, match="are not those of"):
        verify_and_apply_commits(
            chain, [], [TrustedLedgerCheckpoint(end.ledger, end._replace(root=bytes(32)), "a pin")]
        )


def test_a_plan_spends_only_its_own_population(team):
    team.reach("admitted").reach("frozen", "other")
    digest = team.ok("status")["plans"]["p"]["digest"]
    forge.breaks("not_admitted", team, heldout.PopulationSpent("other", "p", digest))


def test_a_plan_is_released_once(team):
    with heldout.Ledger(team.reach("spent").ledger) as ledger:
        released = heldout.log(ledger)[-1].event
    forge.breaks("nothing_to_release", team, released)


def test_a_plan_that_was_replaced_can_come_back_unchanged(team):
    team.reach("planned").reviewed("plan", samples.plan_file("q"))
    team.reviewed("plan", "p.toml")
    assert (team.state("plan/p"), team.state("plan/q")) == ("registered", "replaced")


def test_a_repository_stays_reserved_while_any_population_that_has_it_is_shut(team):
    team.reach("frozen").reach("frozen", "fork").ok("population", "open", "fork")
    assert not team.census()["sample/fork"]["reserved"]
    spent(team, samples.plan_file())
    team.approve(team.link("sample/pop", "sample/fork"))
    assert [row["reserved"] for row in team.census().values()] == [True]


@pytest.mark.parametrize(("conflicts", "state"), [("none", "approved"), ("I wrote it", "pending")])
def test_an_earlier_approval_with_a_conflict_stops_counting_under_a_new_policy(team, conflicts, state):
    team.reviewed("role", "policy", "--approvals=population.frozen=2", "--reason=care")
    proposed = team.ok("freeze", "pop", samples.case_table())
    team.ok("approve", proposed["proposal"], "--conflicts", conflicts, by="both")
    stricter = team.reviewed("role", "policy", "--conflicts=disqualify", "--reason=more care")
    team.approve(stricter, by="both")
    team.approve(proposed)
    assert team.state(f"proposal/{proposed['proposal']}") == state


def test_a_withdrawn_population_that_was_then_retired_lends_nothing(team):
    team.reach("frozen").reviewed("population", "withdraw", "pop", "--reason=wrong labels")
    team.reviewed("population", "retire", "pop", "--reason=of no use")
    team.refused("already_reserved", "freeze", "again", "cases.csv", code=1)


def test_a_lent_repository_is_reserved_only_by_its_borrower(team):
    team.reach("frozen").reviewed("population", "withdraw", "pop", "--reason=wrong labels")
    team.reviewed("freeze", "again", "cases.csv", "--replaces=pop")
    assert team.census()["sample/pop"]["reserved"]
    team.ok("population", "open", "again")
    assert not team.census()["sample/pop"]["reserved"]
