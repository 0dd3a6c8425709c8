"""A population has one live plan and one spend, and its repositories are held out once."""

import pytest
from msgspec.structs import replace

import heldout
from heldout.custody.model import OBSERVATIONS_TABLE, PLANS, POPULATIONS, ObservationTotals
from heldout.kinds.detection.findings import DetectorFindingsByInput
from heldout.ledger.encoding import encode
from support import forge, samples
from support.cli import finish, start
from support.connections import get_connection


def spend_event(team):
    return heldout.PopulationSpent("pop", "p", team.ok("status")["plans"]["p"]["digest"])


def release_event(team, **changes):
    state = forge.view(team).state
    labels = state.get_existing(POPULATIONS, "pop").labels.commitment
    arms = {"a": state.get_existing(OBSERVATIONS_TABLE, "p/a").findings.commitment}
    return replace(heldout.PlanReleased("p", labels, arms, None), **changes)


def last_event(team, kind):
    with heldout.Ledger(team.ledger) as ledger:
        return heldout.log(ledger, type=kind)[-1].event


def test_a_population_is_spent_once(team):
    team.reach("spent")
    before = team.types()
    assert team.ok("spend", "p")["committed"] is False
    assert team.types() == before
    team.refused("population_spent", "plan", samples.plan_file("q"), code=1)
    team.refused("population_spent", "seal", "p", "a", samples.report())
    forge.breaks("population_spent", team, spend_event(team))


def test_of_16_processes_that_spend_at_once_one_commits_the_spend(team):
    team.reach("admitted")
    racers = [start("spend", "p", "--json", *team.options()) for _ in range(16)]
    results = [finish(racer) for racer in racers]
    assert [ran.code for ran in results] == [0] * 16, [ran.err for ran in results]
    assert sum(ran.json["committed"] for ran in results) == 1
    assert team.types()[-3:] == ["plan.admitted", "population.spent", "plan.released"]
    assert team.ok("verify")["results"] == 1


def test_a_spend_needs_an_admission(team):
    team.reach("sealed")
    team.refused("not_admitted", "spend", "p", code=1)
    team.refused("not_released", "score", "p", code=1)
    forge.breaks("not_admitted", team, spend_event(team))


def test_a_spend_names_the_exact_plan(team):
    team.reach("admitted")
    forge.breaks("plan_changed", team, replace(spend_event(team), plan_digest="0" * 64))


def test_nothing_is_released_before_the_spend(team):
    team.reach("admitted")
    forge.breaks("nothing_to_release", team, release_event(team))


def test_the_release_comes_in_a_later_commit_than_the_spend(team):
    team.reach("admitted")
    forge.breaks("nothing_to_release", team, spend_event(team), release_event(team))


def test_a_ledger_that_lost_an_artifact_of_the_plan_is_not_spent(team):
    team.reach("admitted")
    (team.ledger / "artifacts" / last_event(team, "observation.sealed").raw.artifact).unlink()
    team.refused("missing_artifact", "spend", "p")


def test_the_release_is_what_was_approved(team):
    team.reach("admitted")
    forge.forge(team, spend_event(team))
    forge.breaks("wrong_release", team, release_event(team, labels=forge.put(team, b"other")))


def test_a_spend_that_was_cut_short_is_finished_by_running_it_again(team):
    team.reach("admitted")
    forge.forge(team, spend_event(team))
    assert "heldout spend p" in team.refused("not_released", "score", "p")["advice"]
    assert team.ok("spend", "p", by="both")["committed"] is False
    assert team.ok("score", "p")["arms"]["a"]["aggregate"]["counts"]["TP"] == 38


@pytest.mark.parametrize(
    "spelling",
    [
        "sample/pop",
        "SAMPLE/Pop",
        "https://www.github.com/sample/pop.git/",
        "git@github.com:sample/pop.git",
        "ssh://git@github.com:22/sample/pop",
        "https://github.com/sample/pop/blob/main/a.py#L3",
    ],
)
def test_a_repository_is_held_out_once_under_any_spelling(team, spelling):
    team.reach("frozen")
    error = team.refused("already_reserved", "freeze", "b", samples.case_table("b.csv", spelling))
    assert error["repositories"] == {"sample/pop": "frozen in pop"}


def test_two_waiting_freezes_cannot_both_take_a_repository(team):
    first, second = (team.ok("freeze", name, samples.case_table()) for name in "ab")
    team.approve(first)
    assert "had been frozen in a" in team.ok("review", second["proposal"])["obstacle"]
    team.refused("already_reserved", "approve", second["proposal"], "--conflicts=none", by="reviewer")


def test_reservation_keys_are_a_list_of_digests(team):
    _, action = forge.approval(team, team.ok("freeze", "pop", samples.case_table()))
    action = replace(action, keys=forge.put(team, b"sample/app\n"))
    forge.breaks("bad_keys", team, forge.proposal(team, action))


def test_cases_with_no_repository_cannot_come_back_under_another_name(team):
    frozen = team.reviewed("freeze", "a", samples.case_table(repository=""))
    assert "No repository is named, so none is reserved." in frozen["cautions"]
    team.refused("already_frozen", "freeze", "b", samples.case_table(repository="", each=30))
    team.ok("freeze", "waits", samples.write("c.csv", "id,label\nx,safe"))
    team.refused("already_frozen", "freeze", "again", "c.csv")
    team.refused("already_frozen", "freeze", "b", samples.case_table(repository="now/named"))


def test_a_frozen_population_never_changes(team):
    team.reach("frozen")
    team.refused("population_exists", "freeze", "pop", samples.case_table("b.csv", "sample/b"))


def test_a_plan_is_replaced_at_no_cost_until_an_arm_could_have_seen_the_population(team):
    team.reach("planned")
    team.refused("plan_unchanged", "plan", "p.toml")
    team.ok("seal", "p", "a", samples.report(), "--check")
    team.reviewed("plan", samples.plan_file("p", recall="0.7"))
    team.reviewed("plan", samples.plan_file("q"))
    assert (team.state(), team.state("plan/p")) == ("available", "replaced")
    team.refused("plan_replaced", "seal", "p", "a", samples.report())
    team.ok("seal", "q", "a", samples.report())


@pytest.mark.parametrize("name", ["p", "q"])
def test_a_new_plan_after_that_opens_the_population(team, name):
    team.reach("admitted")
    proposed = team.ok("plan", samples.plan_file(name, recall="0.1"))
    assert proposed["cautions"][0].startswith("Approving this opens pop")
    assert team.state() == "available"
    assert team.ok("status")["next"][0]["command"] == f"heldout review {proposed['proposal']}"
    assert any(effect.startswith("open pop") for effect in team.approve(proposed)["effects"])
    assert (team.state(), team.state("plan/p")) == ("opened", "void")
    team.refused("population_opened", "spend", name)
    team.refused("population_opened", "spend", "p")


def test_a_plan_proposed_before_a_seal_cannot_be_approved_after_it(team):
    team.reach("planned")
    proposal = team.ok("plan", samples.plan_file("q"))["proposal"]
    team.ok("seal", "p", "a", samples.report())
    team.refused("proposal_stale", "approve", proposal, "--conflicts=none", by="reviewer")


def test_a_plans_name_belongs_to_one_population(team):
    team.reach("planned").reach("frozen", "other")
    team.refused("plan_name_taken", "plan", samples.plan_file("p", "other"))


def test_opening_is_recorded_first_and_is_for_good(team):
    team.reach("planned")
    team.refused("nothing_sealed", "open", "p", "a", "--yes")
    team.ok("seal", "p", "a", samples.report(found=1, false_alarms=0))
    team.refused("no_such_arm", "open", "p", "b", "--yes")
    finding = {"path": "secret/v0.py", "line": 10, "rule": "secret-rule", "cwes": [89]}
    finding |= {"rung": "suspicion", "ground": "not_deterministic"}
    for _ in range(2):
        assert team.ok("open", "p", "a", "--yes")["findings"] == {"sample__pop": [finding]}
    assert team.types().count("population.opened") == 1
    team.refused("population_opened", "admit", "p")
    forge.breaks("population_opened", team, heldout.PopulationOpened("pop", 9, "again"))


def test_admission_needs_every_arm(team):
    team.reach("planned", arms=("a", "b"))
    team.ok("seal", "p", "a", samples.report())
    assert [step["command"] for step in team.ok("status")["next"]] == ["heldout seal p b FILE-OR-FOLDER"]
    team.refused("missing_arm", "admit", "p", code=1)


def test_an_arm_cannot_borrow_anothers_sealed_observation(team):
    team.reach("planned", arms=("a", "b"))
    team.ok("seal", "p", "a", samples.report())
    forge.forge(team, replace(last_event(team, "observation.sealed"), arm="b"), by="runner")
    team.refused("wrong_subject", "admit", "p", code=1)
    assert team.cli("open", "p", "b", "--yes", "--json").json["error"]["reason"] == "wrong_subject"


def test_admission_binds_the_exact_observation(team):
    team.reach("sealed")
    action = heldout.PlanAdmitted("p", spend_event(team).plan_digest, {"a": "0" * 64})
    forge.breaks("wrong_observation", team, forge.proposal(team, action))


def test_replacing_an_observation_is_reviewed_and_every_score_shows_it(team):
    team.reach("sealed")
    admission = team.ok("admit", "p")["proposal"]
    team.reviewed("seal", "p", "a", samples.report(found=40), "--reason=wrong file", by="runner")
    team.refused("proposal_stale", "approve", admission, "--conflicts=none", by="reviewer")
    team.reviewed("admit", "p")
    team.refused("already_admitted", "seal", "p", "a", samples.report())
    team.ok("spend", "p")
    arm = team.ok("score", "p")["arms"]["a"]
    assert (arm["replacements"], arm["aggregate"]["counts"]["TP"]) == (1, 40)
    assert "replaced 1 time" in team.cli("score", "p").out


def test_sealing_the_same_output_again_is_no_replacement(team):
    before = team.reach("sealed").types()
    assert team.ok("seal", "p", "a", samples.report())["repeated"]
    assert team.types() == before


def test_an_observation_cannot_be_sealed_over_another(team):
    team.reach("sealed")
    forge.breaks("already_sealed", team, last_event(team, "observation.sealed"))


def test_a_replacement_needs_something_to_replace(team):
    team.reach("planned", arms=("a", "b"))
    team.ok("seal", "p", "a", samples.report())
    first = last_event(team, "observation.sealed")
    action = heldout.ObservationReplaced(
        "p", first.plan_digest, "b", first.findings, first.totals, first.raw, first.fingerprint
    )
    forge.breaks("nothing_to_replace", team, forge.proposal(team, action))


def seal_unchecked(team, observed, totals):
    """What a runner with a client of their own could seal."""
    sealed = forge.sealed(team, encode(observed), "observation/p/a", "custodian")
    digest = forge.view(team).state.get_existing(PLANS, "p").terms.compute_plan_terms_digest()
    event = heldout.ObservationSealed("p", digest, "a", sealed, totals, sealed, digest)
    forge.forge(team, event, heldout.PopulationSeen("pop"), by="runner")
    return heldout.PlanAdmitted("p", digest, {"a": sealed.commitment})


def test_an_unread_input_is_invalid_and_never_silence(team):
    team.reach("planned")
    admission = forge.proposal(
        team, seal_unchecked(team, DetectorFindingsByInput({}), ObservationTotals("findings", 1, 0))
    )
    team.refused("unread_input", "admit", "p", code=1)
    forge.forge(team, admission)
    team.approve({"proposal": admission.proposal})
    assert team.cli("spend", "p").code == 1
    for command in ("score", "authorize"):
        assert "NO-GO" not in team.refused("unread_input", command, "p", code=1)["message"]
    team.ok("verify")


def test_an_observations_totals_are_its_own(team):
    from heldout.client.unsealing import unseal_population_manifest

    team.reach("planned")
    with heldout.Ledger(team.ledger, team.key("runner")) as ledger:
        writing = get_connection(ledger).begin_ledger_transaction(get_connection(ledger).view())
        [only] = unseal_population_manifest(writing, writing.state.get_existing(POPULATIONS, "pop")).inputs
    seal_unchecked(team, DetectorFindingsByInput({only.id: ()}), ObservationTotals("findings", 1, 7))
    team.refused("totals_contradicted", "admit", "p")
