"""The reference pages say what the code does."""

from typing import get_args

from write_reference import ROOT, generated

import heldout
from heldout.custody.rulebook import CustodyEvent


def test_the_reference_has_not_drifted():
    for name, text in generated().items():
        kept = (ROOT / name).read_text(encoding="utf-8")
        assert kept == text, "If this is meant, run `python tests/write_reference.py`."


def test_every_event_is_public():
    assert {event.__name__ for event in get_args(CustodyEvent)} <= set(dir(heldout))
