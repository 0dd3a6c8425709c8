"""Show that each rule's test fails without the rule: `python tests/mutate_rules.py [--all]`.

A rule is a `raise` in one of the modules below, or a breach that evidence is checked for.
Every rule must be reached by a test of the quick suite. Some rules, or with --all every rule, are
then removed in turn, in memory, and a test that reached the rule must fail. Exits 1 if a rule can
go unnoticed.
"""

import argparse
import ast
import os
import random
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import NamedTuple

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
    "kinds/*/*_rules.py",
    "kinds/*/*_scoring.py",
    "kinds/detection/matching/*.py",
]
BREACHES = ROOT / "src/heldout/analysis/contract_checks.py"
SAMPLED_RULES = 12
MUTANT_TIMEOUT_SECONDS = 900
# Otherwise pytest would load heldout, which is one of its plugins, with a loader of its own.
PYTEST = ["-q", "--assert=plain", "-x", "-p", "no:cacheprovider", f"--rootdir={ROOT}"]


class Rule(NamedTuple):
    path: Path
    first_line: int
    last_line: int

    def __str__(self):
        return f"{self.path.relative_to(ROOT)}:{self.first_line}"


def find_rules():
    for node in ast.walk(ast.parse(BREACHES.read_text())):
        if isinstance(node, ast.Expr) and re.match(r"\(?yield (Breach|from \w*undeclared)", ast.unparse(node)):
            yield Rule(BREACHES, node.lineno, node.end_lineno)
    for pattern in RULES:
        if not (paths := sorted((ROOT / "src" / "heldout").glob(pattern))):
            sys.exit(f"No module matches {pattern}. Correct RULES in {__file__}.")
        for path in paths:
            for node in ast.walk(ast.parse(path.read_text())):
                if isinstance(node, ast.Raise) and isinstance(node.exc, ast.Call):
                    name = ast.unparse(node.exc.func)
                    if name not in ("KeyError", "ValueError"):
                        yield Rule(path, node.lineno, node.end_lineno)


def ask_git(*arguments):
    """Return git's output, which is empty if git fails."""
    done = subprocess.run(["git", *arguments], cwd=ROOT, capture_output=True, text=True)
    return "" if done.returncode else done.stdout.strip()


def find_changed_files(head):
    """Compare with where this branch left main, or else with the previous commit."""
    bases = (ask_git("merge-base", "HEAD", branch) for branch in ("origin/main", "main"))
    base = next((base for base in bases if base not in ("", head)), None)
    # A shallow clone may have no previous commit.
    base = base or ask_git("rev-parse", "--verify", "HEAD^") or "HEAD"
    changed = ask_git("diff", "--name-only", "--relative", base).splitlines()
    added = ask_git("ls-files", "--others", "--exclude-standard").splitlines()
    return {ROOT / name for name in changed + added}


def sample_rules(rules):
    """Draw rules, those in changed files first. One commit always gives the same draw."""
    head = ask_git("rev-parse", "HEAD")
    changed = find_changed_files(head)
    shuffled = random.Random(head).sample(rules, len(rules))
    return sorted(shuffled, key=lambda rule: rule.path not in changed)[:SAMPLED_RULES]


def find_tests(rules, trace_folder):
    """Return the tests that reached each rule, quickest first."""
    # Imported late, because a mutant must not load heldout before its rule is removed.
    from support.rule_trace import read_trace

    reached, tests = read_trace(trace_folder), {}
    for rule in rules:
        lines = range(rule.first_line, rule.last_line + 1)
        tests[rule] = sorted({test for line in lines for test in reached[f"{rule.path}:{line}"]})
    return tests


def run_without_rule(path, line, *tests):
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


def fails_without(rule, tests):
    """Try the two quickest tests first, since every further file takes time to collect."""
    command = [sys.executable, __file__, "without", str(rule.path), str(rule.first_line)]
    environment = {name: value for name, value in os.environ.items() if name != "TEST_RULE_TRACE"}
    for batch in filter(None, (tests[:2], tests[2:])):
        done = subprocess.run(
            [*command, *(test.id for test in batch)],
            cwd=ROOT,
            env=environment,
            capture_output=True,
            text=True,
            timeout=MUTANT_TIMEOUT_SECONDS,
        )
        # Python exits 1 on a crash too.
        if done.returncode == 1 and re.search(r"(?m)^(FAILED|ERROR) ", done.stdout):
            return True
        if done.returncode:
            sys.exit(f"The tests of {rule} could not run:\n{done.stdout}{done.stderr}")
    return False


def check_rules(trace_folder, mutate_all):
    rules = list(find_rules())
    tests = find_tests(rules, trace_folder)
    faults = [
        f"No test of the quick suite reaches {rule}"
        for rule in rules
        if all(test.is_exhaustive for test in tests[rule])
    ]
    reached = [rule for rule in rules if tests[rule]]
    chosen = reached if mutate_all else sample_rules(reached)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        noticed = list(pool.map(lambda rule: fails_without(rule, tests[rule]), chosen))
    for rule, is_noticed in zip(chosen, noticed, strict=True):
        if not is_noticed:
            faults.append(f"No test fails without {rule}")
    for fault in faults:
        print(fault)
    print(f"Tests reach {len(reached)} of {len(rules)} rules.")
    print(f"Of {len(chosen)} that were removed, {sum(noticed)} made a test fail.")
    return 1 if faults else 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--all", action="store_true", help="remove every rule, not a sample")
    parser.add_argument(
        "--trace",
        metavar="FOLDER",
        help="what a run of the suite with TEST_RULE_TRACE=FOLDER wrote. Default: run the suite",
    )
    options = parser.parse_args()
    if options.trace:
        return check_rules(options.trace, options.all)
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "pytest", "-q", "-n", "auto"]
        code = subprocess.call(command, cwd=ROOT, env=os.environ | {"TEST_RULE_TRACE": folder})
        return code or check_rules(folder, options.all)


if __name__ == "__main__":
    sys.exit(run_without_rule(*sys.argv[2:]) if sys.argv[1:2] == ["without"] else main())
