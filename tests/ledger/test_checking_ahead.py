"""Signatures that are checked ahead, in threads or in a second process, are still all checked."""

import os
import sys

import psutil
import pytest

from heldout.custody.authority.key_changes import KeyRotated
from heldout.custody.reviews.review_policy import PolicySet
from heldout.ledger import signature_checker, signature_prefetch, signed_notes
from support import forge
from support.samples import write
from support.traffic import grow

WAYS = "in threads", "in a process", "with no process", "as its process dies", "as it chatters"


@pytest.fixture(params=WAYS)
def checking(request, monkeypatch):
    """Gives the signatures that this process checks."""
    checked, others, answer = (
        [],
        set(psutil.Process().children()),
        signature_checker.BatchSignatureChecker.collect_verified_signatures,
    )

    def started():
        return set(psutil.Process().children()) - others

    def answer_after_a_kill(self):
        for child in started() if self.is_ready else ():
            child.kill()
        return answer(self)

    def has_signed(*claim, real=signed_notes.is_valid_signature):
        checked.append(claim)
        return real(*claim)

    monkeypatch.setattr(signed_notes, "is_valid_signature", has_signed)
    if request.param != "in threads":
        for name, value in {"_MAX_PAGE_COMMITS": 16, "_PAGES_BEFORE_SPAWN": 1, "_PAGES_BEFORE_HANDOVER": 2}.items():
            monkeypatch.setattr(signature_prefetch, name, value)
    if request.param == "with no process":
        monkeypatch.setattr(sys, "executable", "/no/such/python")
    if request.param == "as its process dies":
        monkeypatch.setattr(signature_checker.BatchSignatureChecker, "collect_verified_signatures", answer_after_a_kill)
    if request.param == "as it chatters":
        hook = write("site/sitecustomize.py", "print('Tracing enabled', flush=True)")
        monkeypatch.setenv("PYTHONPATH", str(hook.parent), prepend=os.pathsep)
    yield checked
    assert not started()


@pytest.mark.parametrize(
    ("checking", "is_all_here"),
    [(way, way != "in a process") for way in WAYS if "dies" not in way],
    indirect=["checking"],
)
def test_each_signature_is_checked_once(team, checking, is_all_here):
    write("heldout/__init__.py", "open('imported', 'w')")
    grow(team, 80)
    checking.clear()
    commits = team.ok("verify")["commits"]
    assert len(checking) == (commits if is_all_here else 16)
    assert not (team.folder / "imported").exists()


def test_a_signature_that_is_checked_ahead_is_still_checked(team, checking):
    *_, other, changed, _ = grow(team, 80)
    [(theirs,), (own,)] = forge.sql(team, "SELECT note FROM commits WHERE size IN (?, ?)", other, changed)
    forge.sql(team, "UPDATE commits SET note = ? WHERE size = ?", own[:-93] + theirs[-93:], changed)
    assert team.refused("bad_signature", "verify", code=1)["position"] == changed


def test_a_retired_key_is_refused_although_its_signature_was_sound_ahead(team, checking):
    team.new_key("next")
    grow(team, 70)
    forge.forge(team, KeyRotated("custodian", forge.public_key(team, "next")))
    late = forge.forge(team, forge.proposal(team, PolicySet({}, True, "by the old key")))
    assert team.refused("bad_signature", "verify", code=1)["position"] == late


def test_reading_ahead_still_names_the_first_damage(team, checking):
    *_, first, later, _ = grow(team, 70)
    forge.sql(team, "UPDATE events SET body = CAST(body || ' ' AS BLOB) WHERE position = ?", first)
    forge.sql(team, "DELETE FROM events WHERE position = ?", later)
    assert team.refused("bad_event", "verify", code=1)["position"] == first
