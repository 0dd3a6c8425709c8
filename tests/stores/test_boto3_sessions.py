"""A caller's boto3 session serves every S3 access of a ledger."""

import subprocess
import sys
from contextlib import closing
from datetime import datetime

import boto3
import pytest

import heldout
from support.servers import ACCESS_KEY, REGION, SECRET_KEY
from support.team import Team
from support.traffic import chatter


@pytest.fixture
def session():
    return boto3.Session(ACCESS_KEY, SECRET_KEY, region_name=REGION)


@pytest.fixture
def team(tmp_path, place, monkeypatch):
    """A ledger made with the default credentials, which are then taken away."""
    team = Team(tmp_path, place("s3"))
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    with heldout.Ledger(team.ledger) as ledger, pytest.raises(heldout.StoreFailed, match="credentials"):
        heldout.status(ledger)
    return team


@pytest.fixture
def ledger(team, session):
    with heldout.Ledger(team.ledger, team.key("custodian"), session=session) as ledger:
        yield ledger


def test_the_session_writes_reads_follows_and_probes_at_the_same_home(ledger):
    position = chatter(ledger, "signed with the session").position
    assert heldout.verify(ledger).events == position
    with closing(heldout.follow(ledger)) as following:
        assert next(following).position == 1
    probed = heldout.probe(ledger)
    assert (probed.passed, probed.position) == (True, position + 1)


def test_the_session_reaches_a_copys_target_and_a_recoverys_sources(tmp_path, place, session, monkeypatch):
    home, mirror, new_home = place("folder"), place("s3"), place("s3")
    team = Team(tmp_path, home)
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)

    def open_ledger(url):
        return heldout.Ledger(url, team.key("custodian"), session=session)

    with open_ledger(home.url) as ledger:
        chatter(ledger, "the tail")
        heldout.copy(ledger, mirror.url)
    home.delete_tail()
    with open_ledger(home.url) as ledger:
        assert not heldout.recover(ledger, reason="a test", copies=[mirror.url]).commits_lost
        assert heldout.copy(ledger, new_home.url, move=True).moved


def test_the_session_is_left_as_it_was(ledger, session):
    heldout.status(ledger)
    with closing(session.client("s3")) as client:
        assert isinstance(client.list_buckets()["Buckets"][0]["CreationDate"], datetime)


@pytest.mark.parametrize("kind", ["folder", "postgresql"])
def test_another_store_accepts_a_session_and_never_uses_it(tmp_path, place, session, kind):
    session.client = lambda *_, **__: pytest.fail("the session was used")
    with heldout.Ledger(Team(tmp_path, place(kind)).ledger, session=session) as ledger:
        assert heldout.verify(ledger).events


def test_anything_but_a_session_is_bad_input():
    with pytest.raises(heldout.BadInput, match=r"boto3\.Session"):
        heldout.Ledger("s3://sample/ledger", session="a profile")


def test_boto3_is_imported_only_for_a_bucket(tmp_path):
    script = (
        "import heldout, sys; heldout.copy(heldout.Ledger(sys.argv[1]), 'mirror');"
        "assert not {'boto3', 'botocore'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script, Team(tmp_path).ledger], check=True)
