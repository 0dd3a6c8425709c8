"""Reviewed means someone else, with the role, on exact content, against unmoved heads."""

import shutil

import pytest
from msgspec.structs import replace

import heldout
from heldout.custody.authority.founding import FoundingActor
from support import forge, samples
from support.cli import cli, ok, refused
from support.connections import get_connection

SOME_HOME = heldout.Home("folder", "0" * 64)


def propose(team, by="custodian", name="pop"):
    return team.ok("freeze", name, samples.case_table(), by=by)


def test_a_proposal_changes_nothing_until_it_is_approved(team):
    proposed = propose(team)
    team.refused("no_such_stream", "head", "population/pop", code=2)
    team.refused("no_such_population", "plan", samples.plan_file())
    [waiting] = ok("review", "--ledger", team.ledger)["proposals"]
    assert waiting["effects"] == ["freeze pop: 80 cases in 1 scope, with private labels"]
    assert "sample/app" not in str(waiting)
    [waiting] = team.ok("review", by="reviewer")["proposals"]
    assert waiting["parts"][0]["repositories"] == ["sample/app"]
    team.approve(proposed)
    assert team.state() == "available"
    assert team.ok("review") == {"proposals": []}


def test_nobody_reviews_their_own_proposal(team):
    proposed = propose(team, by="both")
    assert proposed["next"][0]["who"] == ["reviewer"]
    team.refused("own_proposal", "approve", proposed["proposal"], "--conflicts=none", by="both")
    team.refused("own_proposal", "reject", proposed["proposal"], by="both", code=1)
    forge.breaks("own_proposal", team, *forge.approval(team, proposed), by="both")


def test_only_a_reviewer_approves(team):
    proposed = propose(team, by="both")
    for actor in ("custodian", "runner"):
        team.refused("role_missing", "approve", proposed["proposal"], "--conflicts=none", by=actor)
    forge.breaks("role_missing", team, *forge.approval(team, proposed), by="runner")


@pytest.mark.parametrize("actor", ["reviewer", "runner"])
def test_only_a_custodian_freezes_plans_admits_spends_and_opens(team, actor):
    team.reach("sealed")
    for command in [
        ("freeze", "other", samples.case_table(repository="sample/other")),
        ("plan", samples.plan_file("q")),
        ("admit", "p"),
        ("spend", "p"),
        ("open", "p", "a", "--yes"),
    ]:
        team.refused("role_missing", *command, by=actor, code=1)


def test_a_runner_seals_and_a_reviewer_does_not(team):
    team.reach("planned")
    team.refused("role_missing", "seal", "p", "a", samples.report(), by="reviewer")
    assert team.ok("seal", "p", "a", samples.report(), by="runner")["totals"]["findings"] == 39


def test_a_reviewer_states_their_conflicts(team):
    proposal = propose(team)["proposal"]
    team.refused("usage", "approve", proposal, by="reviewer", code=2)
    team.refused("bad_value", "approve", proposal, "--conflicts", " ", by="reviewer")
    team.ok("approve", proposal, "--conflicts", "I wrote two cases", by="reviewer")
    [approved] = team.ok("log", "--type", "proposal.approved")["events"]
    assert approved["event"]["conflicts"] == "I wrote two cases"


@pytest.mark.parametrize(
    ("command", "by", "state"), [("reject", "reviewer", "rejected"), ("withdraw", "custodian", "withdrawn")]
)
def test_a_closed_proposal_stays_closed_and_reserves_nothing(team, command, by, state):
    proposal = propose(team)["proposal"]
    assert team.ok(command, proposal, "--reason", "a typo", by=by)["state"] == state
    team.refused("proposal_closed", "approve", proposal, "--conflicts=none", by="reviewer")
    team.approve(propose(team))


def test_only_the_producer_withdraws(team):
    team.refused("not_producer", "withdraw", propose(team)["proposal"], by="both")


def test_a_proposal_goes_stale_when_a_head_that_it_names_moves(team):
    team.reach("frozen")
    first, second = (team.ok("plan", samples.plan_file(name)) for name in ("p", "q"))
    team.approve(first)
    assert team.ok("review", second["proposal"])["state"] == "stale"
    assert team.ok("status")["next"][-1]["command"] == f"heldout withdraw {second['proposal']}"
    team.refused("proposal_stale", "approve", second["proposal"], "--conflicts=none", by="reviewer", code=3)


def test_a_proposal_names_the_heads_that_it_was_made_against(team):
    _, action = forge.approval(team, propose(team))
    forge.breaks("proposal_misplaced", team, replace(forge.proposal(team, action), heads={}))


def test_an_approval_covers_exact_content(team):
    approved, action = forge.approval(team, propose(team))
    forge.breaks("wrong_content", team, replace(approved, content="0" * 64), action, by="reviewer")


def test_what_follows_an_approval_is_what_was_approved(team):
    approved, action = forge.approval(team, propose(team))
    other = replace(action, visibility="public")
    forge.breaks("wrong_consequence", team, approved, other, by="reviewer")


def test_an_approval_cannot_stand_without_its_event(team):
    forge.forge(team, forge.approval(team, propose(team))[0], by="reviewer")
    assert "lacks the population.frozen" in team.refused("broken_rule", "verify")["message"]


def test_a_reviewed_event_cannot_stand_without_its_approval(team):
    forge.breaks("not_direct", team, forge.approval(team, propose(team))[1])


@pytest.mark.parametrize(
    "reason", ["census_contradicted", "commitment_mismatch", "keys_contradicted", "cannot_unseal", "unreadable_part"]
)
def test_approving_a_freeze_recomputes_what_the_reviewer_signs(team, reason):
    _, action = forge.approval(team, propose(team))
    junk = forge.sealed(team, b"junk", "labels/pop", "reviewer")
    lie = {
        "census_contradicted": {"census": replace(action.census, inputs=2)},
        "commitment_mismatch": {"labels": replace(action.labels, commitment="0" * 64)},
        "keys_contradicted": {"keys": forge.put(team, b"")},
        "cannot_unseal": {"labels": action.manifest},
        "unreadable_part": {"labels": junk},
    }[reason]
    lying = forge.proposal(team, replace(action, **lie))
    forge.forge(team, lying)
    team.refused(reason, "approve", lying.proposal, "--conflicts=none", by="reviewer", code=1)


@pytest.mark.parametrize(
    ("reason", "roles"),
    [
        ("no_reviewer", []),
        ("no_reviewer", ["--reviewer", "me=a.pub"]),
        ("key_shared", ["--reviewer", "other=a.pub"]),
        ("actor_exists", ["--reviewer", "other=b.pub", "--runner", "other=c.pub"]),
        ("key_unusable", ["--reviewer", "other=zero.pub"]),
        ("bad_key", ["--reviewer", "other=b"]),
    ],
)
def test_a_ledger_starts_with_a_second_person_who_has_their_own_key(tmp_path, reason, roles):
    for name in "abc":
        ok("keygen", name)
    samples.write("zero.pub", "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI" + "A" * 43)
    refused(reason, "init", "--as", "me", "--key", "a", *roles)
    assert not (tmp_path / ".heldout").exists()


def test_a_ledger_is_created_once(team):
    team.refused("ledger_exists", "init", "--as=x", f"--reviewer=y={team.key('runner')}.pub")
    forge.breaks("ledger_exists", team, heldout.LedgerCreated("0" * 64, (), SOME_HOME))


def test_the_founder_is_a_custodian(team):
    keys = {
        name: get_connection(heldout.Ledger(key=team.key(name))).private_signing_key.public
        for name in ("runner", "reviewer")
    }
    forge.sql(team, "DELETE FROM events")
    forge.sql(team, "DELETE FROM commits")
    shutil.rmtree(team.folder / "state")
    actors = tuple(FoundingActor(name, key, (name,)) for name, key in keys.items())
    forge.breaks("founder_not_custodian", team, heldout.LedgerCreated("0" * 64, actors, SOME_HOME), by="runner")


def test_a_stranger_cannot_write(team):
    ok("keygen", team.key("stranger"))
    team.refused("unknown_key", "freeze", "pop", samples.case_table(), by="stranger")
    assert cli("freeze", "pop", "cases.csv", "--ledger", team.ledger).code == 2
