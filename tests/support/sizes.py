"""The two sizes of the suite: quick by default, and complete with TEST_ALL=1."""

import os
import re
from collections import defaultdict

RUN_ALL = os.environ.get("TEST_ALL") == "1"


def pick_size(quick, complete):
    return complete if RUN_ALL else quick


def find_exhaustive(items):
    """Return the tests that a quick run leaves out, as the `exhaustive` marker says."""
    marked = defaultdict(list)
    for item in items:
        if item.get_closest_marker("exhaustive"):
            marked[item.nodeid.partition("[")[0]].append(item)
    exhaustive = set()
    for cases in marked.values():
        pattern = cases[0].get_closest_marker("exhaustive").kwargs.get("keep")
        if pattern is None:
            exhaustive.update(cases)
        # If no case matches, all of them run, so that renaming a case cannot drop its test.
        elif kept := [case for case in cases if re.search(pattern, case.name.partition("[")[2])]:
            exhaustive.update(set(cases) - set(kept))
    return exhaustive
