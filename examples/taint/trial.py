"""Calls one handler with a value in every part of its request, and says what reached a sink.

usage: trial.py FILE FUNCTION VALUE. It runs the code under test, so run it only in a sandbox.
"""

import inspect
import runpy
import sys
from collections import defaultdict
from contextlib import suppress
from unittest import mock


def reached(file: str, function: str, value: str) -> list[str]:
    """The first argument of each sink that was called."""
    handler, anything = runpy.run_path(file)[function], mock.MagicMock()
    given = type("Given", (defaultdict,), {"get": lambda *_: value})(lambda: value)
    request = mock.Mock(args=given, form=given)
    names = inspect.signature(handler).parameters
    with mock.patch("os.system", anything.system), suppress(Exception):
        handler(*(request if name == "request" else anything for name in names))
    calls = anything.mock_calls
    return [str(args[0]) for name, args, _ in calls if args and name.endswith(("execute", "system"))]


if __name__ == "__main__":
    statements = reached(*sys.argv[1:])
    print("injected" if any(sys.argv[3] in s for s in statements) else "ran" * bool(statements))
