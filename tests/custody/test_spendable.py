"""No spend goes ahead that could never authorize or should wait, and each state has a way on."""

import pytest

import heldout
from support import arms, samples
from support.cli import ok
from support.connections import get_connection
from support.team import Team


def commands(team):
    return [step["command"] for step in team.ok("status")["next"]]


def follow_status(team, keys=None, most=12):
    """Do what `status` names first, which must work, until there is a score."""
    done = []
    for _ in range(most):
        step = team.ok("status")["next"][0]
        words = step["command"].replace("FILE-OR-FOLDER", "a.sarif").replace("DIR", "clones").split()
        by = (step["who"] or ["custodian"])[0]
        team.ok(*words[1:], by=(keys or {}).get(by, by))
        done.append(words[1])
        if words[1] == "score":
            return done
    raise AssertionError(done)


def compromise(team, actor, position):
    proposed = team.ok("key", "compromised", actor, f"--from={position}", "--reason=stolen")
    assert "heldout spend p" not in commands(team)
    team.refused("review_pending", "spend", "p")
    team.approve(proposed, by="both")


def test_a_plan_that_rests_on_a_compromised_key_is_not_spent(team):
    compromise(team.reach("admitted"), "reviewer", 7)
    team.refused("compromised", "spend", "p", code=1)
    assert commands(team) == ["heldout population open pop"]


def test_an_admission_by_a_compromised_key_is_made_again(team):
    before = team.reach("sealed").position()
    team.reviewed("admit", "p")
    compromise(team, "reviewer", before + 1)
    team.refused("compromised", "spend", "p", code=1)
    assert follow_status(team) == ["admit", "approve", "spend", "score"]
    assert team.ok("authorize", "p")["authorized"]


def test_output_sealed_by_a_compromised_key_is_sealed_again(team):
    before = team.reach("planned").position()
    team.ok("seal", "p", "a", samples.report(), by="runner")
    team.reviewed("admit", "p")
    compromise(team, "runner", before + 1)
    team.refused("observation_unusable", "spend", "p", code=1)
    assert follow_status(team) == ["seal", "admit", "approve", "spend", "score"]
    assert team.ok("authorize", "p")["replacements"] == 1


def test_a_spender_whose_grant_rests_on_a_compromised_key_is_refused(team):
    before = team.reach("admitted").position()
    team.grant("late", "custodian")
    team.ok("key", "reseal")
    compromise(team, "reviewer", before + 1)
    team.refused("compromised", "spend", "p", by="late")
    assert "late" not in team.ok("status")["next"][0]["who"]
    team.ok("spend", "p")


@pytest.mark.parametrize("ending", ["withdraw", "retire"])
def test_a_spend_waits_for_the_review_of_the_populations_end(team, ending):
    proposed = team.reach("admitted").ok("population", ending, "pop", "--reason=wrong labels")
    assert "heldout spend p" not in commands(team)
    team.refused("review_pending", "spend", "p", code=1)
    team.ok("reject", proposed["proposal"], by="reviewer")
    assert follow_status(team) == ["spend", "score"]


def test_a_withdrawal_that_went_stale_still_holds_the_spend_back(team):
    team.reach("planned").ok("population", "withdraw", "pop", "--reason=wrong labels")
    team.ok("seal", "p", "a", samples.report())
    team.reviewed("admit", "p")
    team.refused("review_pending", "spend", "p")
    assert follow_status(team) == ["withdraw", "spend", "score"]


def test_a_correction_that_waits_is_not_overtaken_by_an_admission(team):
    admission = team.reach("sealed").ok("admit", "p")["proposal"]
    correction = team.ok("seal", "p", "a", samples.report(found=40))
    team.refused("review_pending", "admit", "p")
    team.refused("review_pending", "approve", admission, "--conflicts=none", by="reviewer")
    assert commands(team)[0].split()[1:3] == ["approve", correction["proposal"]]
    follow_status(team)
    assert team.ok("score", "p")["arms"]["a"]["aggregate"]["counts"]["TP"] == 40


def test_no_spend_goes_ahead_with_any_artifact_missing(team):
    team.reach("frozen", "other", each=3).reach("admitted")
    for artifact in sorted((team.ledger / "artifacts").iterdir()):
        kept = artifact.rename("kept")
        team.refused("missing_artifact", "spend", "p")
        kept.rename(artifact)
    team.ok("spend", "p")


@pytest.mark.parametrize(
    ("event", "part", "step"),
    [
        ("observation.sealed", "findings", "heldout seal p a FILE-OR-FOLDER"),
        ("population.frozen", "labels", "heldout population retire pop --reason TEXT"),
    ],
)
def test_a_part_that_a_recovery_gave_up_has_its_way_on(team, event, part, step):
    [row] = team.reach("admitted").ok("log", f"--type={event}")["events"]
    (team.ledger / "artifacts" / row["event"][part]["artifact"]).unlink()
    team.ok("store", "recover", "--reason=a file was deleted")
    assert commands(team) == [step]
    team.refused("part_lost" if part == "labels" else "observation_unusable", "spend", "p")
    if part == "findings":
        team.ok("seal", "p", "a", "a.sarif")
        review = team.ok("review", team.ok("admit", "p")["proposal"])
        assert "since no custodian can read" in str(review["cautions"])
        follow_status(team)


def test_status_recommends_no_spend_while_a_part_is_missing(team):
    [row] = team.reach("admitted").ok("log", "--type=observation.sealed")["events"]
    (team.ledger / "artifacts" / row["event"]["findings"]["artifact"]).unlink()
    assert commands(team) == ["heldout store recover --reason TEXT"]


def test_a_population_whose_manifest_is_lost_before_the_admission_is_ended(team):
    [row] = team.reach("planned").ok("log", "--type=population.frozen")["events"]
    (team.ledger / "artifacts" / row["event"]["manifest"]["artifact"]).unlink()
    team.ok("store", "recover", "--reason=a file was deleted")
    assert commands(team) == ["heldout population withdraw pop --reason TEXT"]


def test_a_pilot_may_be_spent_knowingly(team):
    [step] = team.reach("admitted", each=20).ok("status")["next"]
    assert (step["command"], "never authorize (pilot)" in step["why"]) == ("heldout spend p", True)
    team.ok("spend", "p")


class SmallTeam(Team):
    """One custodian, two reviewers, and no runner."""

    def __init__(self, folder):
        self.folder, self.ledger = folder, folder / "ledger"
        for name in ("custodian", "reviewer", "second"):
            ok("keygen", self.key(name))
        reviewers = [f"--reviewer={name}={self.key(name)}.pub" for name in ("reviewer", "second")]
        self.id = self.ok("init", "--as", "custodian", *reviewers)["ledger"]


@pytest.mark.parametrize("how", ["seal", "run"])
def test_the_arm_is_sealed_or_run_again_once_the_only_custodians_key_is_lost(tmp_path, sandbox, how):
    team = SmallTeam(tmp_path)
    if how == "run":
        arms.run(arms.planned(team), by="custodian")
        team.reviewed("admit", "p")
    else:
        team.reach("admitted")
    team.key("custodian").unlink()
    new = team.new_key("new")
    team.reviewed("key", "replace", "custodian", new, "--reason=lost", by="second")
    steps = follow_status(team, {"custodian": "new"})
    assert steps == ["key", how, "admit", "approve", "spend", "score"]
    a = team.ok("score", "p", by="new")["arms"]["a"]
    assert (a["replacements"], a["aggregate"]["counts"]["TP"]) == (1, 2 if how == "run" else 38)
    team.ok("verify", by="new")


@pytest.mark.parametrize(
    ("stage", "event", "words"),
    [
        ("admitted", heldout.AdmissionAnnulled, "no admission that is unusable"),
        ("sealed", lambda *plan: heldout.ObservationDiscarded(*plan, "a"), "no sealed output that"),
    ],
)
def test_what_can_be_used_is_never_discarded(team, stage, event, words):
    digest = team.reach(stage).ok("status")["plans"]["p"]["digest"]
    ledger = heldout.Ledger(team.ledger, team.key("custodian"))
    with ledger, pytest.raises(heldout.Refused, match=words):
        get_connection(ledger).commit_ledger_events(lambda _: [event("p", digest)])
