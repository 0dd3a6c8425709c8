"""Show that each rule's test fails without the rule: `python tests/mutate_rules.py`.

A rule is a `raise` in one of the modules below, or a breach that evidence is checked for.
Each is removed in turn, in memory, and the tests that reached it must then fail. Exits 1 if a rule
can go unnoticed.
"""

import ast
import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from importlib.machinery import SourceFileLoader
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
RULES = [
    "custody/**/*.py",
    "ledger/chain.py",
    "ledger/events.py",
    "ledger/pins.py",
    "ledger/encryption.py",
    "ledger/store.py",
    "projections/releases.py",
    "scoring/*.py",
    "kinds/*/*_scoring.py",
    "kinds/detection/matching/*.py",
]
BREACHES = ROOT / "src/heldout/analysis/contract_checks.py"
OF_BREACHES = [
    str(ROOT / "tests/analysis" / name) for name in ("test_evidence.py", "test_proofs.py")
]
SLOW = [
    "test_chaos.py",
    "test_resuming.py",
    "test_report.py",
    "test_sites.py",
    "test_ordinary.py",
    "test_clones.py",
    "test_realvuln.py",
    "test_s3.py",
    "test_postgresql.py",
    "test_stores.py",
    "test_proxies.py",
    "test_crashes.py",
    "test_machine.py",
    "test_following.py",
    "test_cli.py",
    "test_why.py",
    "test_examples.py",
    "test_docs.py",
    "test_timing.py",
    "test_full_disk.py",
    "test_install.py",
    "test_fuzzing.py",
    "test_limits.py",
    "test_long_ledgers.py",
]
# Otherwise pytest would load heldout, which is one of its plugins, with a loader of its own.
PYTEST = ["-q", "--assert=plain", "-x", "-p", "no:cacheprovider", f"--rootdir={ROOT}"]


def rules():
    for node in ast.walk(ast.parse(BREACHES.read_text())):
        if isinstance(node, ast.Expr) and re.match(
            r"\(?yield (Breach|from _undeclared)", ast.unparse(node)
        ):
            yield str(BREACHES), node.lineno, node.end_lineno
    for pattern in RULES:
        for path in sorted((ROOT / "src" / "heldout").glob(pattern)):
            for node in ast.walk(ast.parse(path.read_text())):
                if isinstance(node, ast.Raise) and isinstance(node.exc, ast.Call):
                    name = ast.unparse(node.exc.func)
                    if name not in ("KeyError", "ValueError"):
                        yield str(path), node.lineno, node.end_lineno


def trace(output):
    """Run the tests, and note for each line the tests in which it made an error."""
    import pytest

    from heldout.errors import HeldoutError

    reached, original = {}, HeldoutError.__init__

    def noting(self, *arguments, **details):
        original(self, *arguments, **details)
        test = os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" ")[0]
        for depth in (1, 2):
            frame = sys._getframe(depth)
            tests = reached.setdefault(f"{frame.f_code.co_filename}:{frame.f_lineno}", [])
            tests.extend([test] * (test not in tests))

    HeldoutError.__init__ = noting
    code = pytest.main([*PYTEST, *(f"--ignore-glob=*/{name}" for name in SLOW)])
    Path(output).write_text(json.dumps(reached))
    return code


def without(path, line, *tests):
    class Remover(ast.NodeTransformer):
        def visit_Raise(self, node):
            return ast.copy_location(ast.Pass(), node) if node.lineno == int(line) else node

        visit_Expr = visit_Raise

    def get_code(self, name):
        if self.path != path:
            return original(self, name)
        return compile(Remover().visit(ast.parse(Path(path).read_text())), path, "exec")

    original, SourceFileLoader.get_code = SourceFileLoader.get_code, get_code
    import pytest

    return pytest.main([*PYTEST, *tests])


def again(*arguments):
    command = [sys.executable, __file__, *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


def main():
    with tempfile.NamedTemporaryFile("r") as file:
        traced = again("trace", file.name)
        if traced.returncode:
            sys.exit(traced.stdout + traced.stderr)
        reached = json.load(file)

    def survives(rule):
        path, first, last = rule
        tests = [test for n in range(first, last + 1) for test in reached.get(f"{path}:{n}", [])]
        tests = OF_BREACHES if path == str(BREACHES) else tests
        return not tests or again("without", path, first, *tests).returncode != 1

    everything = list(rules())
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        verdicts = list(pool.map(survives, everything))
    for (path, line, _), survived in zip(everything, verdicts, strict=True):
        if survived:
            print(f"No test fails without {Path(path).relative_to(ROOT)}:{line}")
    print(f"{verdicts.count(False)} of {len(everything)} rules have a test that fails without them")
    return any(verdicts)


if __name__ == "__main__":
    modes = {"trace": trace, "without": without}
    sys.exit(modes[sys.argv[1]](*sys.argv[2:]) if sys.argv[1:] else main())
