"""One owner to a run, and results that stay."""

import pytest
from msgspec.structs import replace

import heldout
from heldout.custody.runs.leases import BLIND_RUNS_TABLE, BlindRunLease, SealedArmResultForInput
from heldout.running import blind_runs, collect
from support import forge, samples
from support.arms import arm, planned, run

OWNER, LATER = "a" * 24, "2099-01-01T00:00:00Z"


def test_an_idle_lease_is_renewed(team, sandbox, monkeypatch):
    monkeypatch.setattr(blind_runs, "LEASE_RENEW_SECONDS", 0.2)
    run(planned(team, arm("time.sleep(1)\ndetect()"), count=1))
    renewals = team.ok("log", "--type=run.renewed")["events"]
    assert sum("results" not in each["event"] for each in renewals) >= 2


def named(team):
    return "p", team.ok("status")["plans"]["p"]["digest"], "a"


def leased(team, until=LATER):
    event = heldout.RunLeased(*named(team), BlindRunLease(1, 0, 1, OWNER), until)
    forge.forge(team, event, heldout.PopulationSeen("pop"))
    return forge.view(team).state.get_existing(BLIND_RUNS_TABLE, "p/a").make_renewed_run_lease()


def result(team, token, reason="reported"):
    return SealedArmResultForInput(token * 24, reason, "0" * 64, forge.sealed(team, b"", "result/p/a", "custodian"))


def test_a_lease_that_has_run_out_is_free(team, sandbox):
    leased(planned(team), until="2020-01-01T00:00:00Z")
    assert run(team).json["arms"]["a"]["attempts"] == 2


@pytest.mark.parametrize(
    ("rule", "change"),
    [
        ("lease_lost", {"owner": "b" * 24}),
        ("lease_lost", {"sequence": 3}),
        ("lease_lost", {"predecessor": 1}),
        ("lease_lost", {"attempt": 2}),
    ],
)
def test_a_renewal_names_the_lease_exactly(team, rule, change):
    lease = replace(leased(planned(team)), **change)
    forge.breaks(rule, team, heldout.RunRenewed(*named(team), lease, LATER))


def test_only_the_owners_actor_renews(team):
    lease = leased(planned(team))
    forge.breaks("lease_lost", team, heldout.RunRenewed(*named(team), lease, LATER), by="runner")


@pytest.mark.parametrize(("rule", "attempt"), [("run_leased", 2), ("lease_moved", 1)])
def test_a_live_lease_is_not_taken_quietly(team, rule, attempt):
    lease = replace(leased(planned(team)), attempt=attempt)
    forge.breaks(rule, team, heldout.RunLeased(*named(team), lease, LATER))


def test_a_final_outcome_is_never_sealed_again(team):
    lease = leased(planned(team))
    results = result(team, "1", "time_limit"), result(team, "1")
    forge.breaks("outcome_final", team, heldout.RunRenewed(*named(team), lease, LATER, results))


def test_a_run_has_no_more_results_than_inputs(team):
    lease = leased(planned(team))
    results = tuple(result(team, token) for token in "12345")
    forge.breaks("too_many_results", team, heldout.RunRenewed(*named(team), lease, LATER, results))


def test_a_run_ends_as_its_results_say(team):
    lease = leased(planned(team))
    forge.breaks("wrong_outcome", team, heldout.RunEnded(*named(team), lease, "completed", "reported"))


def test_a_finished_run_is_not_leased_again(team, sandbox):
    run(planned(team))
    lease = replace(forge.view(team).state.get_existing(BLIND_RUNS_TABLE, "p/a").make_renewed_run_lease(), attempt=2)
    forge.breaks("run_finished", team, heldout.RunLeased(*named(team), lease, LATER))


def test_a_plan_that_no_result_could_satisfy_is_refused(team):
    terms = heldout.plan(
        heldout.Ledger(team.reach("frozen").ledger, team.key("both")), samples.plan_file()
    ).action.terms
    event = forge.proposal(team, heldout.PlanRegistered(replace(terms, require_blind=True)))
    forge.breaks("contradictory_plan", team, event)


def test_whoever_collects_a_run_cannot_change_a_result(team, sandbox, monkeypatch):
    run(planned(team))
    merge = collect.merge_input_results_into_findings
    monkeypatch.setattr(
        collect, "merge_input_results_into_findings", lambda rows: merge([replace(r, findings=()) for r in rows])
    )
    team.refused("run_contradicted", "admit", "p")
    with monkeypatch.context() as patch:
        patch.setattr("heldout.operations.sealing._require_sealed_outputs_scorable", lambda *_: None)
        team.reviewed("admit", "p")
    assert team.cli("spend", "p").code == 1
    team.refused("run_contradicted", "score", "p")


def test_results_reach_a_key_that_came_after_them(team, sandbox):
    run(planned(team))
    team.new_key("new")
    team.ok("key", "rotate", team.key("new"))
    team.reviewed("admit", "p", by="new")
    team.ok("spend", "p", by="new")


def test_status_says_to_wait_for_a_run_whose_lease_holds(team):
    leased(planned(team))
    [step] = team.ok("status")["next"]
    assert step["command"] == "heldout status" and "is running a" in step["why"]


def test_status_says_to_run_again_once_the_lease_has_run_out(team):
    leased(planned(team), until="2020-01-01T00:00:00Z")
    assert team.ok("status")["next"][0]["command"] == "heldout run p --clones DIR"
