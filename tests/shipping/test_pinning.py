"""`authorize` and `decide` say yes only to the ledger that the user means, as it stands now."""

import time

import pytest

import heldout
from support import records, samples
from support.cli import cli, ok, refused
from support.team import Team

DATED = "repository,disposition,reason,since"


def test_a_ledger_that_nothing_pins_authorizes_nothing(team, new_client):
    team.reach("spent")
    for client in ("state", "fresh"):
        new_client(client)
        refused("unpinned", "authorize", "p", "--ledger", team.ledger, code=1)
        with heldout.Ledger(team.ledger) as ledger, pytest.raises(heldout.Refused, match="anyone"):
            heldout.authorize(ledger, "p")


def test_an_id_or_a_checkpoint_pins_it_by_option_or_environment(team, new_client, monkeypatch):
    checkpoint = samples.write("checkpoint.txt", team.reach("spent").cli("checkpoint").out)
    new_client("fresh")
    command = "authorize", "p", "--ledger", team.ledger
    for pin, kind in ((team.id, "id"), (str(checkpoint), "checkpoint")):
        assert ok(*command, "--trust", pin)["ledger"]["trust"] == kind
        monkeypatch.setenv("HELDOUT_TRUST", pin)
        assert ok(*command)["ledger"]["trust"] == kind
    monkeypatch.setenv("HELDOUT_TRUST", "1" * 64)
    assert "HELDOUT_TRUST" in refused("wrong_ledger", *command, code=1)["message"]
    ok(*command, "--trust", team.id)


def test_a_key_pins_it_by_having_signed_and_not_by_being_named(team, new_client):
    team.reach("spent")
    new_client("fresh")
    team.ok("authorize", "p", by="reviewer")
    team.refused("unpinned", "authorize", "p", by="runner")


def test_a_key_pins_no_other_ledger(team, tmp_path):
    team.reach("frozen")
    other = Team(tmp_path / "other").reach("spent")
    refused("unpinned", "authorize", "p", "--ledger", other.ledger, "--key", team.key("custodian"))


def test_decide_promotes_only_on_a_pinned_ledger(team):
    team.reviewed("freeze", "pop", records.table(), "--format=records")
    team.reviewed("plan", records.plan(margin=0.2))
    for arm in ("new", "old"):
        team.ok("seal", "p", arm, records.predictions("p.csv"))
    team.reviewed("admit", "p")
    team.ok("spend", "p")
    command = "decide", "p", "--check", "--ledger", team.ledger
    held = cli(*command, "--json")
    assert (held.code, [fault["reason"] for fault in held.json["faults"]]) == (1, ["unpinned"])
    assert ok(*command, "--trust", team.id)["decision"] == "PROMOTE"
    team.grant("new", "custodian")
    team.refused("unpinned", "decide", "p", by="new")


@pytest.mark.parametrize("step", ["retirement", "influence"])
def test_nothing_is_authorized_while_its_end_waits_for_review(team, step):
    team.reach("spent").reach("spent", "other", "q")
    if step == "retirement":
        proposed = team.ok("population", "retire", "pop", "--reason=a bad label")
    else:
        proposed = team.influence("sample/pop,influenced,a prompt")
    team.refused("review_pending", "authorize", "p", code=1)
    team.ok("authorize", "q")
    team.ok("reject", proposed["proposal"], by="reviewer")
    team.ok("authorize", "p")


def test_a_slow_clock_at_the_spend_hides_no_earlier_influence(team, monkeypatch):
    today, day = time.time(), 86400
    team.reach("admitted")
    with monkeypatch.context() as slow:
        slow.setattr(time, "time", lambda: today - 365 * day)
        team.influence("sample/unrelated,enumerated_only,a list")
        team.ok("spend", "p")
    last_month = time.strftime("%Y-%m-%d", time.gmtime(today - 30 * day))
    team.approve(team.influence(f"sample/pop,influenced,a prompt,{last_month}", header=DATED))
    team.refused("contaminated", "authorize", "p", code=1)
