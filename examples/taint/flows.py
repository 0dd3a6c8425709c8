"""Follows values through one Python file, from a request to the calls that interpret them."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

SINKS = {"execute": 89, "executescript": 89, "system": 78, "popen": 78, "eval": 95, "exec": 95}
WITH_A_SHELL = {"run", "call", "check_call", "check_output", "Popen"}
SANITIZERS = {"int": {89, 78, 95}, "float": {89, 78, 95}, "quote": {78}}
KEEP_TAINT = {"format", "join", "get", "strip", "lower", "upper", "replace", "decode", "str"}
MOST_CALLS = 2000
"""To follow in one file. After that, a call is left incomplete."""


class Step(NamedTuple):
    kind: str
    line: int
    complete: bool = True


class Flow(NamedTuple):
    """One way that something other than a constant gets into a value."""

    source: int | None
    """Its line. None if the origin is unknown."""
    steps: tuple[Step, ...] = ()
    sanitizers: tuple[tuple[str, int], ...] = ()
    guards: tuple[int, ...] = ()

    def through(self, kind: str, line: int, complete: bool = True) -> "Flow":
        return self._replace(steps=(*self.steps, Step(kind, line, complete)))


class Site(NamedTuple):
    call: ast.Call
    cwe: int
    recognized: bool
    flows: list[Flow]
    function: str | None


Values = dict[str, list[Flow]]


def name_of(call: ast.Call) -> str:
    return getattr(call.func, "attr", None) or getattr(call.func, "id", "")


class Tracer:
    """Each function is traced by itself. A call within the file is followed for its result."""

    def __init__(self, module: ast.Module) -> None:
        self._module = module
        self._helpers = {n.name: n for n in module.body if isinstance(n, ast.FunctionDef)}
        self._entered: list[str] = []
        self._function: str | None = None
        self._calls_left = MOST_CALLS
        self._sites: dict[ast.Call, Site] = {}

    def sites(self) -> list[Site]:
        self._run(self._module.body, {})
        for node in ast.walk(self._module):
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                self._function = node.name if node in self._module.body else None
                self._run(node.body, {})
        return list(self._sites.values())

    def _run(self, body: list[ast.stmt], values: Values) -> list[Flow]:
        """Changes `values`, and gives what is returned."""
        return [flow for statement in body for flow in self._statement(statement, values)]

    def _statement(self, node: ast.stmt, values: Values) -> list[Flow]:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            return []
        if isinstance(node, ast.Return):
            return self._of(node.value, values) if node.value else []
        if isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign) and node.value:
            self._assign(node, self._of(node.value, values), values)
            return []
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.expr | ast.withitem):
                self._of(child, values)
        returned = []
        for block in _blocks(node):
            # It may or may not run, so both its values and the earlier ones go on.
            returned += self._run(block, inner := dict(values))
            values.update({n: _few([*values.get(n, ()), *inner[n]]) for n in inner})
        if isinstance(node, ast.If) and isinstance(node.body[-1], ast.Return | ast.Raise):
            for name in {n.id for n in ast.walk(node.test) if isinstance(n, ast.Name)} & {*values}:
                values[name] = [f._replace(guards=(*f.guards, node.lineno)) for f in values[name]]
        return returned

    def _assign(self, node: ast.stmt, flows: list[Flow], values: Values) -> None:
        flows = [flow.through("assignment", node.lineno) for flow in flows]
        for target in getattr(node, "targets", None) or [node.target]:
            is_whole = isinstance(target, ast.Name) and not isinstance(node, ast.AugAssign)
            for name in (n.id for n in ast.walk(target) if isinstance(n, ast.Name)):
                values[name] = flows if is_whole else _few(values.get(name, [Flow(None)]) + flows)

    def _of(self, node: ast.AST, values: Values) -> list[Flow]:
        if isinstance(node, ast.Name):
            return values.get(node.id, [Flow(node.lineno if node.id == "request" else None)])
        if isinstance(node, ast.Call):
            return self._call(node, values)
        return _few([f for child in ast.iter_child_nodes(node) for f in self._of(child, values)])

    def _call(self, node: ast.Call, values: Values) -> list[Flow]:
        name, line = name_of(node), node.lineno
        given = [self._of(argument, values) for argument in (*node.args, *node.keywords)]
        receiver = self._of(node.func.value, values) if isinstance(node.func, ast.Attribute) else []
        flows = [flow for each in given for flow in each]
        if given and not self._entered:
            self._note(node, given[0])
        if name == "input":
            return [Flow(line)]
        if name in SANITIZERS:
            return [f._replace(sanitizers=(*f.sanitizers, (name, line))) for f in flows]
        if name in KEEP_TAINT:
            return _few(receiver + flows)
        is_helper = isinstance(node.func, ast.Name) and name in self._helpers
        if is_helper and name not in self._entered and len(self._entered) < 3 and self._calls_left:
            self._calls_left -= 1
            return self._follow(self._helpers[name], given[: len(node.args)], line)
        unfollowed = [flow.through("call", line, complete=False) for flow in flows + receiver]
        return _few([flow for flow in unfollowed if flow.source]) or [Flow(None)]

    def _follow(self, helper: ast.FunctionDef, given: list[list[Flow]], line: int) -> list[Flow]:
        passed = ([flow.through("call", line) for flow in flows] for flows in given)
        self._entered.append(helper.name)
        names = (argument.arg for argument in helper.args.args)
        returned = self._run(helper.body, dict(zip(names, passed, strict=False)))
        self._entered.pop()
        return _few([flow.through("return", line) for flow in returned])

    def _note(self, node: ast.Call, flows: list[Flow]) -> None:
        name = name_of(node)
        shell = [k.value for k in node.keywords if k.arg in ("shell", None)]
        if name in SINKS:
            self._sites[node] = Site(node, SINKS[name], True, flows, self._function)
        elif name in WITH_A_SHELL and any(getattr(value, "value", True) for value in shell):
            is_plain = isinstance(shell[0], ast.Constant)
            self._sites[node] = Site(node, 78, is_plain, flows, self._function)


def _blocks(node: ast.stmt) -> Iterator[list[ast.stmt]]:
    for holder in (node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())):
        yield from filter(None, (getattr(holder, n, None) for n in ("body", "orelse", "finalbody")))


def _few(flows: list[Flow]) -> list[Flow]:
    """One of each kind, or a long function would have more of them than memory holds."""
    kinds: dict[object, Flow] = {}
    for flow in flows:
        cleaned = frozenset(name for name, _ in flow.sanitizers)
        is_complete = all(step.complete for step in flow.steps)
        kinds.setdefault((bool(flow.source), cleaned, bool(flow.guards), is_complete), flow)
    return list(kinds.values())
