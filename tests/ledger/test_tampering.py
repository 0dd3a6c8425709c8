"""The store is not trusted, and neither is a bundle."""

import shutil
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import heldout
from heldout.ledger.events import IdempotencyKeyAndFingerprint
from support import forge, samples
from support.cli import cli, ok, refused
from support.sizes import pick_size
from support.team import Team

OPENED = heldout.PopulationOpened("pop", 9, "a reason")


def flipped(data, at, bit=0):
    at %= len(data)
    return data[:at] + bytes([data[at] ^ 1 << bit]) + data[at + 1 :]


def rewritten(members, name="changed.zip"):
    with zipfile.ZipFile(name, "w") as archive:
        for member, data in members.items():
            archive.writestr(member, data)
    return name


@pytest.fixture
def members(team):
    team.reach("spent").ok("export", "p", "bundle.zip")
    with zipfile.ZipFile("bundle.zip") as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@pytest.mark.parametrize(("table", "key", "column"), [("events", "position", "body"), ("commits", "size", "note")])
def test_a_changed_byte_in_any_event_or_signature_fails_verify_which_names_it(team, table, key, column):
    team.reach("spent")
    update = f"UPDATE {table} SET {column} = ? WHERE {key} = ?"
    rows = forge.sql(team, f"SELECT {key}, {column} FROM {table}")

    @settings(max_examples=pick_size(2, 8))
    @given(at=st.integers(0, 10**6), bit=st.integers(0, 7))
    def changed(at, bit):
        for position, data in rows:
            forge.sql(team, update, flipped(data, at + 37 * position, bit), position)
            ran = team.cli("verify", "--json")
            forge.sql(team, update, data, position)
            assert ran.code == 1
            assert ran.json["error"]["position"] <= position <= ran.json["error"]["last_position"]

    changed()
    team.ok("verify")


@pytest.mark.parametrize(
    ("reason", "statement"),
    [
        ("bad_event", "UPDATE events SET stream = 'other' WHERE position = 8"),
        ("bad_event", "UPDATE events SET version = 9 WHERE position = 8"),
        ("bad_event", "UPDATE events SET topic = 'other' WHERE position = 8"),
        ("missing_event", "DELETE FROM events WHERE position = 8"),
        ("missing_event", "INSERT INTO events VALUES (0, 'a', 1, 'b', x'00')"),
        ("bad_commit", "DELETE FROM commits WHERE size = 7"),
        ("bad_signature", "DELETE FROM commits WHERE size = 9"),
    ],
)
def test_any_other_change_to_the_rows_fails_verify(team, reason, statement):
    team.reach("frozen")
    team.ok("status")
    forge.sql(team, statement)
    ran = team.cli("verify", "--json")
    assert ran.code == 1
    assert ran.json["error"]["reason"] in (reason, "bad_signature")


def test_a_changed_or_missing_artifact_fails_verify_which_names_it(team):
    team.reach("spent")
    for artifact in sorted((team.ledger / "artifacts").iterdir()):
        data = artifact.read_bytes()
        artifact.write_bytes(flipped(data, len(data) // 2))
        assert artifact.name in team.refused("bad_artifact", "verify", code=1)["message"]
        artifact.unlink()
        assert artifact.name in team.refused("missing_artifact", "verify", code=1)["message"]
        artifact.write_bytes(data)


def test_a_spend_does_not_go_by_the_cache(team):
    team.reach("admitted")
    [(body,)] = forge.sql(team, "SELECT body FROM events WHERE position = 8")
    forge.sql(team, "UPDATE events SET body = ? WHERE position = 8", body.replace(b"none", b"many"))
    team.refused("bad_event", "spend", "p")


def test_a_commit_must_be_signed_by_its_own_actor(team):
    forge.forge(team.reach("frozen"), OPENED, by="custodian", key="reviewer")
    for command in ("verify", "status", "log"):
        team.refused("bad_signature", command, code=1)


@pytest.mark.parametrize(
    ("reason", "forgery"),
    [
        ("bad_event", {"edit": lambda body: body.replace(b'"actor"', b'"actor":"both","actor"')}),
        ("bad_event", {"edit": lambda body: body.replace(b"opened/1", b"opened/2")}),
        ("bad_event", {"edit": lambda body: body.replace(b'"reason"', b'"more":1,"reason"')}),
        ("bad_event", {"position": 99}),
        ("bad_commit", {"ends_commit": False}),
        ("broken_rule", {"version": 3}),
        ("broken_rule", {"stream": "population/other"}),
    ],
)
def test_a_well_signed_event_must_be_well_formed(team, reason, forgery):
    position = forge.forge(team.reach("frozen"), OPENED, **forgery)
    assert team.refused(reason, "verify")["position"] == position


def test_a_commit_cannot_speak_for_a_second_actor(team):
    team.reach("planned")
    forge.forge(team, OPENED, heldout.PlanEnded("p", "void"), actor="both")
    team.refused("bad_commit", "verify")


def test_an_idempotency_key_is_used_once(team):
    team.reach("frozen").reach("frozen", "other")
    request = IdempotencyKeyAndFingerprint("0" * 64, "1" * 64)
    forge.forge(team, OPENED, request=request)
    forge.breaks("request_repeated", team, heldout.PopulationOpened("other", 12, "x"), request=request)


def test_a_recorded_result_is_computed_again(team):
    team.reach("spent")
    with heldout.Ledger(team.ledger) as ledger:
        released = heldout.log(ledger)[-1]
    forge.sql(team, "DELETE FROM events WHERE position = ?", released.position)
    forge.sql(team, "DELETE FROM commits WHERE size = ?", released.position)
    shutil.rmtree(team.folder / "state")
    event = released.event
    forge.forge(team, heldout.PlanReleased("p", event.labels, event.observations, "0" * 64))
    for command in (["verify"], ["score", "p"], ["authorize", "p"], ["spend", "p"]):
        team.refused("result_mismatch", *command, code=1)


def test_a_ledger_restored_from_before_its_spend_is_refused(team):
    team.reach("admitted")
    shutil.copytree(team.ledger, "backup")
    team.ok("spend", "p")
    refused("mirror", "spend", "p", "--ledger", "backup", "--key", team.key("both"), code=1)
    forge.restore_in_place(team, "backup")
    team.ok("store", "forget")
    for command in (["spend", "p"], ["verify"], ["status"], ["head", "population/pop"]):
        team.refused("rolled_back", *command, code=1)


def test_a_fork_is_refused_by_a_client_that_saw_the_other_history(team, monkeypatch):
    team.reach("admitted")
    shutil.copytree(team.ledger, "backup")
    team.ok("spend", "p")
    checkpoint = samples.write("checkpoint.txt", team.cli("checkpoint").out.replace("\n", "\r\n"))
    assert team.ok("verify", "--trust", checkpoint)["ledger"]["trust"] == "checkpoint"
    forge.restore_in_place(team, "backup")
    with monkeypatch.context() as elsewhere:
        elsewhere.setenv("XDG_STATE_HOME", str(team.folder / "another machine"))
        team.refused("rolled_back", "verify", "--trust", checkpoint)
        team.ok("spend", "p", by="both")
        team.ok("export", "p", "fork.zip")
        team.refused("forked", "authorize", "p", "--trust", checkpoint)
        refused("forked", "replay", "fork.zip", "--trust", checkpoint)
    for command in (["verify"], ["status"], ["authorize", "p"]):
        team.refused("forked", *command, code=1)


def test_a_swapped_ledger_is_refused_and_a_renamed_one_is_not(team):
    other = Team(team.folder / "other")
    team.ledger.rename("renamed")
    assert ok("verify", "--ledger", "renamed")["ledger"]["id"] == team.id
    other.ledger.rename(team.ledger)
    assert team.id in team.refused("wrong_ledger", "status", code=1)["message"]
    team.ok("store", "forget")
    assert team.ok("status")["ledger"] == other.id


def test_a_changed_byte_in_any_bundle_member_fails_replay_which_names_it(members):
    @settings(max_examples=pick_size(8, 40))
    @given(at=st.integers(0, 10**6), bit=st.integers(0, 7))
    def changed(at, bit):
        for name, data in members.items():
            ran = cli("replay", rewritten(members | {name: flipped(data, at, bit)}))
            assert (ran.code, ran.out) == (1, "")
            assert name in ran.err

    changed()
    ok("replay", rewritten(members))


def test_a_changed_byte_anywhere_in_the_zip_never_changes_the_score(members, tmp_path):
    whole, score = (tmp_path / "bundle.zip").read_bytes(), cli("replay", "bundle.zip").out
    for at in [*range(0, len(whole), 97), *range(len(whole) - 250, len(whole))]:
        (tmp_path / "changed.zip").write_bytes(flipped(whole, at, at % 8))
        ran = cli("replay", "changed.zip")
        assert ran.out == (score if ran.code == 0 else "")


def test_a_bundle_has_exactly_the_members_that_its_replay_needs(members):
    for name in members:
        rest = {other: data for other, data in members.items() if other != name}
        assert name in refused("bad_bundle", "replay", rewritten(rest), code=1)["message"]
    extra = rewritten(members | {"../README": b"All is well."})
    assert "../README" in refused("bad_bundle", "replay", extra)["message"]


def test_a_bundle_from_another_ledger_is_refused_under_trust(team, members):
    other = Team(team.folder / "other").reach("spent")
    other.ok("export", "p", "other.zip")
    assert ok("replay", "bundle.zip", "--trust", team.id)["ledger"]["trust"] == "id"
    refused("wrong_ledger", "replay", "other.zip", "--trust", team.id, code=1)
    other.refused("wrong_ledger", "authorize", "p", "--trust", team.id, code=1)
    refused("bad_trust", "replay", "bundle.zip", "--trust", team.id[:12], code=2)
    unpinned = cli("replay", "other.zip").out
    assert "unpinned" in unpinned
    assert other.id in unpinned
    assert (other.folder / "keys" / "reviewer.pub").read_text().strip() in unpinned


def test_export_replaces_only_a_bundle(team, members):
    team.ok("export", "p", "bundle.zip")
    team.refused("file_exists", "export", "p", "cases.csv", code=2)
    refused("not_a_bundle", "replay", "cases.csv", code=2)
