"""A pytest plugin that notes which tests reach which rules, for tests/mutate_rules.py.

TEST_RULE_TRACE=FOLDER turns it on. Each process writes one file there, with a line for each test.
"""

import json
import os
import sys
import time
from collections import defaultdict
from functools import wraps
from pathlib import Path
from typing import NamedTuple

import pytest

from heldout.analysis.contract_checks import Breach
from heldout.errors import HeldoutError
from support.sizes import find_exhaustive


class TracedTest(NamedTuple):
    seconds: float
    id: str
    is_exhaustive: bool


class RuleTrace:
    def __init__(self, folder):
        self.file = Path(folder, f"{os.getpid()}.jsonl").absolute()
        self.lines = set()
        self.exhaustive = set()
        HeldoutError.__init__ = self._note_callers(HeldoutError.__init__)
        Breach.__new__ = self._note_callers(Breach.__new__)

    def _note_callers(self, constructor):
        @wraps(constructor)
        def construct(*arguments, **details):
            # A rule makes its error either directly or through one helper.
            for frame in (sys._getframe(1), sys._getframe(2)):
                self.lines.add(f"{frame.f_code.co_filename}:{frame.f_lineno}")
            return constructor(*arguments, **details)

        return construct

    def pytest_collection_finish(self, session):
        self.exhaustive = find_exhaustive(session.items)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item):
        self.lines, started = set(), time.monotonic()
        result = yield
        test = TracedTest(time.monotonic() - started, item.nodeid, item in self.exhaustive)
        with self.file.open("a") as file:
            print(json.dumps([test, list(self.lines)]), file=file)
        return result


def read_trace(folder):
    """Return the tests that reached each "path:line"."""
    reached = defaultdict(list)
    for file in Path(folder).glob("*.jsonl"):
        for test, lines in map(json.loads, file.read_text().splitlines()):
            for line in lines:
                reached[line].append(TracedTest(*test))
    return reached
