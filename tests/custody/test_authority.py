"""Grants, delegations, policy and keys."""

import shutil

import pytest
from msgspec.structs import replace

import heldout
from support import forge, samples
from support.cli import cli, ok, refused

WHY = "--reason=a test"
CUSTODIAN, BOTH_CUSTODIAN, BOTH_REVIEWER, REVIEWER, RUNNER = range(2, 7)


@pytest.fixture
def clock(monkeypatch):
    def set_to(time):
        for module in ("ledger.log", "client.connection", "client.transaction", "team.role_operations"):
            monkeypatch.setattr(f"heldout.{module}.format_current_utc_time", lambda: time)

    return set_to


def freeze(name="pop"):
    return "freeze", name, samples.case_table(f"{name}.csv", f"sample/{name}")


def approval(proposed, conflicts="none"):
    return "approve", proposed["proposal"], "--conflicts", conflicts


def delegate(team, name, role, *options, by="custodian"):
    key = "--public-key", team.new_key(name)
    return team.ok("role", "delegate", name, role, *key, WHY, *options, by=by)["events"][0]["position"]


def test_a_grant_is_suspended_resumed_and_revoked_each_under_review(team):
    grant = team.grant("new", "custodian")
    for verb, works in (("suspend", False), ("resume", True), ("revoke", False)):
        proposed = team.ok("role", verb, grant, WHY)
        assert (team.cli(*freeze(), by="new").code == 0) != works
        team.approve(proposed)
        assert (team.cli(*freeze(), by="new").code == 0) == works
    team.refused("wrong_grant", "role", "resume", grant, WHY)
    team.refused("usage", "role", "revoke", RUNNER)
    forge.breaks("not_direct", team, heldout.RoleRevoked("runner", RUNNER, "no review"))


def test_a_grant_is_narrowed_by_replacing_it(team):
    wide = team.grant("new", "custodian")
    team.grant("new", "custodian", "--population=pop", f"--replaces={wide}")
    team.ok(*freeze(), by="new")
    team.refused("role_missing", *freeze("other"), by="new")
    team.refused("role_missing", "role", "grant", "new", "reviewer", WHY, by="new")
    team.refused("wrong_grant", "role", "grant", "new", "runner", f"--replaces={RUNNER}", WHY)


def test_a_grant_for_one_population_neither_reviews_nor_reads_another(team):
    team.grant("narrow", "reviewer", "--population=pop")
    team.approve(team.ok(*freeze()), by="narrow")
    other = team.ok(*freeze("other"))
    team.refused("role_missing", *approval(other), by="narrow")
    assert other["action"]["labels"]["readers"] == [CUSTODIAN, BOTH_CUSTODIAN, REVIEWER]


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        (["new", "runner"], "key_needed"),
        (["runner", "runner", "--public-key=keys/spare.pub"], "actor_exists"),
        (["new", "runner", "--public-key=keys/runner.pub"], "key_shared"),
        (["runner", "runner", "--since=2999-02-01", "--until=2999-01-01"], "empty_grant"),
        (["runner", "runner", "--until=2001-01-01"], "bad_value"),
    ],
)
def test_a_grant_that_makes_no_sense_is_refused(team, options, reason):
    team.new_key("spare")
    team.refused(reason, "role", "grant", *options, WHY)


def test_time_is_the_commits_claim_with_the_end_excluded(team, clock):
    clock("2030-01-01T00:00:00Z")
    grant = team.grant("new", "custodian", "--since=2030-02-01", "--until=2030-03-01T01:00+01:00")
    for time, works in [
        ("2030-01-31T23:59:59Z", False),
        ("2030-02-01T00:00:00Z", True),
        ("2030-02-28T23:59:59Z", True),
        ("2030-03-01T00:00:00Z", False),
    ]:
        clock(time)
        assert (team.cli(*freeze(), by="new").code == 0) == works
    assert [row["grant"] for row in team.ok("status")["overdue"]] == [grant]
    clock("2030-02-15T00:00:00Z")
    team.ok(*freeze(), by="new")
    backdated = team.position()
    team.reviewed("role", "revoke", grant, WHY)
    team.refused("role_missing", *freeze(), by="new")
    assert team.ok("verify")["time_runs_backwards"] == [backdated]


def test_one_wrong_clock_locks_nobody_out(team, clock):
    clock("2999-01-01T00:00:00Z")
    team.reach("frozen")
    wrong = team.position()
    clock("2030-01-01T00:00:00Z")
    team.reach("spent", "second").ok("authorize", "p")
    assert team.ok("verify")["time_runs_backwards"] == [wrong + 1]


def test_a_delegation_is_narrower_gets_its_parts_and_ends_with_its_parent(team):
    team.reach("planned")
    job = delegate(team, "job", "runner", "--population=pop", by="both")
    team.ok("seal", "p", "a", samples.report(), "--check", by="job")
    team.new_key("spare")
    wider = "role", "delegate", "spare", "--public-key=keys/spare.pub", WHY
    for options in (["runner"], ["runner", "--population=other"], ["custodian", "--until=2999-01-01"]):
        team.refused("not_narrower", *wider, *options, by="job")
    delegate(team, "step", "runner", "--until=2999-01-01", by="job")
    team.reviewed("role", "suspend", BOTH_CUSTODIAN, WHY)
    for actor in ("job", "step"):
        team.refused("role_missing", "seal", "p", "a", "a.sarif", by=actor)
    team.reviewed("role", "resume", BOTH_CUSTODIAN, WHY)
    team.ok("seal", "p", "a", "a.sarif", by="step")
    assert team.ok("role", "revoke", job, WHY, by="both")["events"][0]["type"] == "role.revoked"
    assert team.ok("role", "list")["grants"][-1]["state"] == "parent_ended"


def test_only_its_holder_delegates_a_grant(team):
    theirs = heldout.RoleDelegated("runner", role="runner", reason="x", parent=CUSTODIAN)
    forge.breaks("role_missing", team, theirs, by="reviewer")


def test_a_delegate_and_whoever_delegated_are_one_person(team):
    delegate(team, "puppet", "reviewer", "--until=2999-01-01", by="both")
    team.refused("own_proposal", *approval(team.ok(*freeze(), by="both")), by="puppet")
    team.reviewed("role", "policy", "--approvals=population.frozen=2", WHY)
    proposed = team.ok(*freeze())
    team.approve(proposed, by="puppet")
    team.refused("already_approved", *approval(proposed), by="both")


def test_nobody_approves_their_own_grant(team):
    proposed = team.ok("role", "grant", "reviewer", "custodian", WHY)
    assert proposed["next"][0]["who"] == ["both"]
    team.refused("own_grant", *approval(proposed), by="reviewer")
    replacing = team.ok("key", "replace", "reviewer", team.new_key("new"), WHY)
    team.refused("own_grant", *approval(replacing), by="reviewer")


def test_no_change_leaves_the_ledger_without_a_working_custodian_and_reviewer(team):
    team.refused("no_working_team", "role", "policy", "--approvals=all=3", WHY)
    team.grant("temporary", "reviewer", "--until=2999-01-01")
    team.reviewed("role", "revoke", BOTH_REVIEWER, WHY)
    for command in (["revoke", REVIEWER], ["suspend", REVIEWER]):
        team.refused("no_working_team", "role", *command, WHY)
    narrowed = "reviewer", "reviewer", "--population=pop", f"--replaces={REVIEWER}"
    team.refused("no_working_team", "role", "grant", *narrowed, WHY)
    team.refused("no_working_team", "key", "compromised", "reviewer", WHY, by="reviewer")
    first, second = (team.ok("role", "revoke", grant, WHY) for grant in (BOTH_CUSTODIAN, CUSTODIAN))
    team.approve(first)
    team.refused("no_working_team", *approval(second), by="reviewer")


def test_the_policy_says_how_many_approvals_each_kind_needs(team):
    team.refused("bad_value", "role", "policy", "--approvals=freeze=2", WHY)
    team.reviewed("role", "policy", "--approvals=population.frozen=2", WHY)
    proposed = team.ok(*freeze())
    assert team.approve(proposed)["state"] == "pending"
    assert team.ok("status")["next"][0]["who"] == ["both"]
    team.refused("already_approved", *approval(proposed), by="reviewer")
    assert team.approve(proposed, by="both")["state"] == "approved"
    assert len(team.ok("why", team.position())["then"]["approvals"]) == 2
    assert team.approve(team.ok("plan", samples.plan_file()))["state"] == "approved"
    lowering = team.ok("role", "policy", "--approvals=all=1", WHY)
    assert team.approve(lowering)["state"] == "pending"


def test_an_approval_or_a_proposal_stops_counting_when_its_grant_ends(team):
    third = team.grant("third", "reviewer")
    team.reviewed("role", "policy", "--approvals=population.frozen=2", WHY)
    proposed, orphaned = team.ok(*freeze()), team.ok(*freeze("other"), by="both")
    team.approve(proposed, by="third")
    for grant in (third, BOTH_CUSTODIAN):
        team.reviewed("role", "revoke", grant, WHY)
    assert team.approve(proposed)["state"] == "pending"
    team.refused("producer_unauthorized", *approval(orphaned), by="reviewer")


def test_the_policy_says_whether_a_conflict_disqualifies(team):
    team.reviewed("role", "policy", "--conflicts=disqualify", WHY)
    proposed = team.ok(*freeze())
    team.refused("conflict_disqualifies", *approval(proposed, "I wrote it"), by="reviewer")
    team.ok(*approval(proposed, "None"), by="reviewer")


def test_a_retired_key_verifies_its_past_and_signs_nothing_new(team):
    team.reach("admitted")
    before = team.ok("log", "--type=population.frozen")
    team.new_key("new")
    rotated = team.ok("key", "rotate", team.key("new"))
    assert [event["type"] for event in rotated["events"]] == ["key.rotated", "parts.resealed"]
    team.refused("key_retired", "spend", "p")
    team.refused("key_shared", "key", "rotate", team.key("custodian"), by="new")
    team.ok("spend", "p", by="new")
    team.ok("authorize", "p")
    assert team.ok("log", "--type=population.frozen") == before
    forge.forge(team, heldout.KeyRotated("custodian", forge.public_key(team, "new")))
    team.refused("bad_signature", "verify")


def test_nobody_rotates_anothers_key(team):
    team.new_key("new")
    forge.breaks("not_own_key", team, heldout.KeyRotated("reviewer", forge.public_key(team, "new")))


def test_a_new_holder_gets_the_parts_that_the_role_may_read_and_no_others(team):
    team.reach("sealed")
    proposed = team.ok(*freeze("other"))
    key = team.grant("new", "reviewer")
    assert team.ok("status")["next"][0]["command"] == "heldout key reseal"
    team.refused("cannot_unseal", *approval(proposed), by="new")
    frozen = team.ok("log", "--type=population.frozen")["events"][0]["event"]
    freezes = frozen, proposed["action"]
    names = {row["names"] for row in freezes}
    labels = {row[part]["commitment"] for row in freezes for part in ("labels", "identifiers")}
    for by, parts in (("runner", names), ("reviewer", labels)):
        copies = team.ok("key", "reseal", by=by)["events"][0]["event"]["copies"]
        assert {(row["commitment"], *row["readers"]) for row in copies} == {(c, key) for c in parts}
    team.approve(proposed, by="new")
    assert team.ok("key", "reseal")["events"] == []


def test_a_resealing_is_for_those_who_may_read_and_buries_no_good_copy(team):
    _, action = forge.approval(team, proposed := team.ok(*freeze()))
    junk = replace(action.labels, artifact=forge.put(team, b"junk"), readers=(REVIEWER,))
    forge.forge(team, heldout.PartsResealed((junk,)))
    team.approve(proposed)
    assert team.ok("key", "reseal", "--again-for=reviewer")["events"]
    forge.breaks("wrong_readers", team, heldout.PartsResealed((replace(junk, readers=(RUNNER,)),)))


def test_a_lost_key_is_replaced_by_others(team):
    team.reach("admitted")
    team.reviewed("key", "replace", "custodian", team.new_key("new"), WHY, by="both")
    team.refused("cannot_unseal", "spend", "p", by="new")
    team.ok("key", "reseal", by="both")
    team.ok("spend", "p", by="new")


def test_a_compromised_key_ends_the_results_that_rest_on_its_later_signatures(team):
    team.reach("spent")
    theft = team.position() + 1
    team.reach("spent", "second", "q").ok("export", "q", "old.zip")
    stolen = "key", "compromised", "reviewer", f"--replacement={team.new_key('new')}", WHY
    team.refused("no_such_position", *stolen, "--from=999")
    team.approve(team.ok(*stolen, f"--from={theft}"), by="both")
    team.ok("authorize", "p")
    assert "reviewer's key" in team.refused("compromised", "authorize", "q", code=1)["message"]
    assert ok("replay", "old.zip")["bars"] == []
    shutil.copy(team.key("new"), team.key("reviewer"))
    team.reach("spent", "third", "r").ok("authorize", "r")


def test_what_a_thief_brought_in_alone_ends_with_the_key(team):
    team.reach("planned")
    honest = delegate(team, "honest", "runner", by="both")
    theft = team.position() + 1
    delegate(team, "accomplice", "runner", by="both")
    team.new_key("thief")
    team.ok("key", "rotate", team.key("thief"), by="both")
    friend = team.ok("role", "grant", "friend", "runner", f"--public-key={team.new_key('friend')}", WHY)
    team.approve(friend, by="thief")
    team.reviewed("key", "compromised", "both", f"--from={theft}", WHY)
    for actor in ("thief", "accomplice"):
        team.refused("key_retired", "seal", "p", "a", samples.report(), by=actor)
    grants = {row["actor"]: row for row in team.ok("role", "list")["grants"]}
    assert (grants["accomplice"]["state"], grants["honest"]["state"]) == ("void", "active")
    assert grants["friend"]["doubts"] and team.ok("why", honest)["now"]["good"]
    team.ok("key", "reseal")
    team.ok("seal", "p", "a", "a.sarif", by="friend")
    assert "compromised key" in team.refused("observation_unusable", "admit", "p")["message"]


@pytest.mark.parametrize("more", ["its past", "another key", "a rotation"])
def test_giving_up_ones_key_from_now_needs_no_review_and_anything_more_does(team, more):
    team.ok("key", "compromised", "runner", WHY, by="runner")
    assert team.ok("status")["cautions"] == ["runner has no working key."]
    assert team.ok("key", "compromised", "both", "--from=1", WHY, by="both")["state"] == "pending"
    team.new_key("new")
    key, given_up = forge.public_key(team, "new"), heldout.KeyCompromised("both", 9, "why")
    rule, events = {
        "its past": ("not_direct", [replace(given_up, position=8)]),
        "another key": ("not_direct", [replace(given_up, replacement=key)]),
        "a rotation": ("key_retired", [given_up, heldout.KeyRotated("both", key)]),
    }[more]
    forge.breaks(rule, team, *events, by="both")


def test_a_thief_can_neither_reject_their_removal_nor_take_the_replacement(team):
    new = team.new_key("new")
    proposed = team.ok("key", "compromised", "both", "--from=7", f"--replacement={new}", WHY)
    revoking = team.ok("role", "revoke", BOTH_REVIEWER, WHY)
    for proposal in (proposed, revoking):
        team.refused("own_grant", "reject", proposal["proposal"], by="both")
    team.refused("key_proposed", "role", "delegate", "x", "runner", "--public-key", new, WHY, by="both")
    team.approve(proposed)


@pytest.mark.parametrize("spared", [True, False])
def test_a_compromise_covers_the_actors_later_keys_unless_it_says_not(team, spared):
    team.reviewed("key", "replace", "runner", team.new_key("new"), WHY)
    team.reviewed("key", "compromised", "runner", "--from=7", WHY, *["--only-that-key"] * spared)
    states = [key["state"] for key in team.ok("role", "list")["keys"] if key["actor"] == "runner"]
    assert states == ["compromised", "working" if spared else "compromised"]


def test_a_reviewer_who_lost_their_key_is_not_needed_to_replace_it(team):
    team.reviewed("role", "policy", "--approvals=all=2", WHY)
    assert team.approve(team.ok("key", "replace", "both", team.new_key("new"), WHY))["state"] == "approved"


def test_nobody_approves_a_grant_to_their_own_delegate(team):
    delegate(team, "job", "runner", by="both")
    team.refused("own_grant", *approval(team.ok("role", "grant", "job", "reviewer", WHY)), by="both")


def test_a_resumption_by_a_stolen_key_is_in_doubt_and_status_says_so(team):
    team.reviewed("role", "suspend", RUNNER, WHY)
    theft = team.position() + 1
    team.approve(team.ok("role", "resume", RUNNER, WHY), by="both")
    team.reach("planned").ok("seal", "p", "a", samples.report(), by="runner")
    team.reviewed("key", "compromised", "both", f"--from={theft}", WHY)
    assert [text.split()[0] for text in team.ok("status")["cautions"]] == ["Replace", "both", "pop"]
    assert "compromised key" in team.refused("observation_unusable", "admit", "p")["message"]


def test_someone_working_alone_waits_for_nobody_and_authorizes_nothing(monkeypatch):
    ok("keygen", "me")
    monkeypatch.setenv("HELDOUT_KEY", "me")
    ok("init", "--as=me", "--solo")
    assert ok(*freeze())["state"] == "unreviewed"
    assert "recorded at once" in cli("plan", samples.plan_file()).out
    for command in (["seal", "p", "a", samples.report()], ["admit", "p"], ["spend", "p"]):
        ok(*command)
    ok("export", "p", "bundle.zip")
    score = ok("replay", "bundle.zip")
    assert (score["reviewed"], score["arms"]["a"]["scopes"]["sqli/python"]["decision"]) == (False, "GO")
    assert "unreviewed" in cli("score", "p").out
    refused("unreviewed", "authorize", "p", code=1)
    refused("no_working_team", "role", "revoke", 2, WHY)
