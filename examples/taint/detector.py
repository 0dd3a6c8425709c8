"""A small taint detector for Python, which writes heldout's evidence."""

import argparse
import ast
import json
import subprocess
import sys
from pathlib import Path

from flows import SANITIZERS, Flow, Site, Tracer

from heldout.evidence import Writer, digest, mark, transition

VERSION = "1.0"
TRIAL = Path(__file__).with_name("trial.py")
ATTACK, HARMLESS = "x' OR '1'='1; echo 'x'", "1"
WORST_FIRST = "flows", "unknown", "sanitized", "untainted"


class LanguageModel:
    """A folder of four files. `configuration` is a command in JSON, which answers a prompt."""

    def __init__(self, folder: Path) -> None:
        parts = {n: (folder / n).read_bytes() for n in ("model", "program", "prompt", "configuration")}
        self.digests = {name: digest(data) for name, data in parts.items()}
        self._prompt, self._command = parts["prompt"].decode(), json.loads(parts["configuration"])

    def ask(self, code: str) -> tuple[str | None, bool]:
        """Its answer if that is valid, and whether the call failed outright."""
        done = subprocess.run(self._command, input=self._prompt + code, capture_output=True, text=True)
        reply = done.stdout.strip().rstrip(".").lower()
        return reply if reply in ("yes", "no") else None, bool(done.returncode)


def judged(site: Site, flow: Flow | None) -> tuple[str, str | None]:
    """A decision of the contract, and its reason if it is indeterminate."""
    if not site.recognized:
        return "unknown", "unrecognized_operation"
    if flow is None:
        return "untainted", None
    if not all(step.complete for step in flow.steps):
        return "unknown", "unresolved_call"
    if any(site.cwe in SANITIZERS[name] for name, _ in flow.sanitizers):
        return "sanitized", None
    if not flow.source:
        return "unknown", "unknown_origin"
    return ("unknown", "unjudged_guard") if flow.guards else ("flows", None)


def observed(site: Site, flow: Flow | None, path: str) -> dict:
    """The packet's contents, with no conclusion."""
    line, own = site.call.lineno, flow or Flow(None)
    steps = own.through("argument", line).steps
    sources = [own.source] if own.source else []
    cleaned = [at for name, at in own.sanitizers if site.cwe in SANITIZERS[name]]
    return {
        "fields": {"operation": ast.unparse(site.call.func)[-200:], "argument": 0},
        "parts": [*(mark("source", path, at) for at in sources), mark("sink", path, line)],
        "transitions": [transition(s.kind, path, s.line, complete=s.complete) for s in steps],
        "objects": [mark("tainted_value", path, at) for at in sources],
        "constraints": [
            *(mark("sanitizer", path, at) for at in cleaned),
            *(mark("guard", path, at) for at in own.guards),
        ],
    }


def tried(file: Path, function: str) -> dict[str, str]:
    """The test fails if an attack reaches a sink whole. The control, if no sink is reached."""

    def result(value: str) -> str:
        command = [sys.executable, TRIAL, file, function, value]
        try:
            return subprocess.run(command, capture_output=True, text=True, timeout=20).stdout.strip()
        except subprocess.TimeoutExpired:
            return ""

    control = "passed" if result(HARMLESS) else "failed"
    return {"test": "failed" if result(ATTACK) == "injected" else "passed", "control": control}


def report(out: Writer, site: Site, path: str, code: str, options: argparse.Namespace) -> None:
    flow = min(site.flows, key=lambda f: WORST_FIRST.index(judged(site, f)[0]), default=None)
    seen, (decision, reason) = observed(site, flow, path), judged(site, flow)
    place = {"path": path, "line": site.call.lineno, "column": site.call.end_col_offset}
    packet = out.packet("taint-flow", cwe=site.cwe, ecosystem="python", recognized=site.recognized, **place, **seen)
    if reason == "unjudged_guard" and options.ask:
        shown = code.splitlines()[flow.source - 1 : site.call.end_lineno]
        answer, failed = options.ask.ask("\n".join(shown))
        out.call(packet, "guard_suffices", options.ask.digests, answer, failed=failed)
        if answer:
            decision, reason = "sanitized" if answer == "yes" else "flows", None
    steps = range(len(seen["transitions"])) if decision == "flows" else ()
    out.decide(packet, decision, steps=steps, reason=reason)
    if decision == "flows" and options.prove and site.function:
        here, there = (tried(top / path, site.function) for top in (options.tree, options.prove))
        if here["test"] != there["test"] and here["control"] == there["control"] == "passed":
            out.proof(packet, digest(TRIAL.read_bytes() + ATTACK.encode()), here, there)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tree", type=Path)
    parser.add_argument("--prove", type=Path, metavar="BASE", help="run the code, here and in BASE")
    parser.add_argument("--ask", type=lambda folder: LanguageModel(Path(folder)), metavar="DIR")
    options = parser.parse_args()
    out, size, unread = Writer(sys.stdout, VERSION, {"taint-flow": 1}), 0, []
    files = [file for file in sorted(options.tree.rglob("*.py")) if file.is_file()]
    for file in files:
        path = file.relative_to(options.tree).as_posix().encode(errors="replace").decode()
        data = file.read_bytes()
        try:
            sites = Tracer(ast.parse(data)).sites()
        except (SyntaxError, ValueError, RecursionError):
            unread.append(path)
            continue
        size += len(data)
        for site in sites:
            report(out, site, path, data.decode(errors="replace"), options)
    out.end({"python": size}, unread=unread, unsupported=not size and not unread)


if __name__ == "__main__":
    main()
