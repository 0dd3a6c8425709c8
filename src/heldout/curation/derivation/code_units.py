"""Dividing a source file into code units, so that each line of code belongs to exactly one.

A unit is a function without the named functions inside it, or a statement outside any function.
"""

from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

from tree_sitter import Node

from heldout.curation.derivation.source_files import Source
from heldout.curation.derivation.syntax import lines_held, parse

MODULE, ANONYMOUS = "<module>", "<anonymous>"
LONGEST = 200
"""The length above which a statement is split, and a function's callbacks become separate units."""

_NAMED_BY = {
    **dict.fromkeys(("variable_declarator", "public_field_definition"), "name"),
    **dict.fromkeys(("assignment", "assignment_expression", "assignment_pattern"), "left"),
    "augmented_assignment_expression": "left",
    "field_definition": "property",
    "pair": "key",
}
_LAST_PART = {"member_expression": "property", "attribute": "attribute"}
_SEEN_THROUGH = {
    *("parenthesized_expression", "as_expression", "satisfies_expression"),
    *("ternary_expression", "binary_expression"),
}
_LOADERS = {"define", "require", "jQuery", "$"}


class Unit(NamedTuple):
    name: str
    line: int
    end_line: int
    within: tuple[str, ...] = ()
    """The names of the enclosing classes and functions, which tell same-named functions apart."""


class Outline:
    def __init__(self, source: Source) -> None:
        syntax = parse(source)
        self.path, self.code, self.has_errors = source.path, syntax.code, syntax.root.has_error
        self.numbers = list(syntax.code)
        functions, wrappers = self._functions(syntax.functions)
        # Statements that share a line leave it to the longest, and functions to the innermost.
        statements = sorted(self._statements(syntax.root, wrappers), key=len)
        self.owner = {line: Unit(MODULE, line, line) for line in self.code}
        for unit in [self._unit(MODULE, lines) for lines in statements] + functions:
            self.owner |= dict.fromkeys(self._code_in(range(unit.line, unit.end_line + 1)), unit)
        self.units: dict[Unit, list[bytes]] = {}
        for line, unit in self.owner.items():
            self.units.setdefault(unit, []).append(self.code[line])

    def _functions(self, nodes: list[Node]) -> tuple[list[Unit], set[int]]:
        """Return the function units, and the node ids of module wrappers and their ancestors."""
        units: list[Unit] = []
        around: list[tuple[int, range]] = []
        wrappers: set[int] = set()
        for node in nodes:
            while around and around[-1][0] <= node.start_byte:
                around.pop()
            name, lines = _name_and_lines(node)
            if not around and _is_wrapper(node):
                wrappers.update(n.id for n in _upwards(node.child_by_field_name("body")))
            elif name or self._stands_alone(lines, around[-1][1] if around else None):
                within = tuple(filter(None, (_field(n, "name") for n in _upwards(node.parent))))
                units.append(self._unit(name or ANONYMOUS, lines)._replace(within=within))
                around.append((node.end_byte, lines))
        return units, wrappers

    def _stands_alone(self, callback: range, function: range | None) -> bool:
        # A callback is usually a loop's body or a next step, and so part of the function around it.
        return len(callback) > 1 and (function is None or len(self._code_in(function)) > LONGEST)

    def _statements(self, root: Node, wrappers: set[int]) -> Iterator[range]:
        waiting = list(root.named_children)
        while waiting:
            node = waiting.pop()
            lines = lines_held(node)
            length = len(self._code_in(lines))
            if node.id in wrappers or node.is_error or length > LONGEST:
                waiting += node.named_children
            elif length and node.type != "comment":
                yield lines

    def _unit(self, name: str, lines: range) -> Unit:
        # Python's grammar counts the comments that follow a block as part of it.
        code = self._code_in(lines) or lines
        return Unit(name, code[0], code[-1])

    def _code_in(self, lines: range) -> list[int]:
        numbers = self.numbers
        return numbers[bisect_left(numbers, lines.start) : bisect_left(numbers, lines.stop)]


def _name_and_lines(function: Node) -> tuple[str, range]:
    name, first, holder = _field(function, "name"), function, _holder(function)
    if holder.type in _NAMED_BY:
        name, first = name or _field(holder, _NAMED_BY[holder.type]), holder
    elif holder.type == "export_statement":
        name = name or "default"
    elif holder.type == "decorated_definition":
        first = holder
    # TypeScript's grammar puts a method's decorators beside it.
    above = first.prev_named_sibling if holder.type == "class_body" else None
    while above and above.type in ("decorator", "comment"):
        first, above = above if above.type == "decorator" else first, above.prev_named_sibling
    return name, range(lines_held(first).start, lines_held(function).stop)


def _is_wrapper(function: Node) -> bool:
    """Return whether a function only wraps module-level code: an IIFE, or a UMD or AMD factory."""
    holder = _holder(function)
    if holder.type == "member_expression":
        return _field(holder, "property") in ("call", "apply")
    if holder.type != "arguments":
        return holder.type == "call_expression"
    call = _holder(holder)
    callee = call.child_by_field_name("function")
    if not callee:
        return False
    is_inline = callee.type in ("parenthesized_expression", "function_expression")
    return is_inline or (callee.type == "identifier" and _text(callee) in _LOADERS)


def _holder(node: Node) -> Node:
    return next((n for n in _upwards(node.parent) if n.type not in _SEEN_THROUGH), node)


def _upwards(node: Node | None) -> Iterator[Node]:
    while node:
        yield node
        node = node.parent


def _field(node: Node, field: str) -> str:
    """Return the plain name in a node's field: `set` for `exports.set` or `exports["set"]`."""
    child = node.child_by_field_name(field)
    if child and child.type in _LAST_PART:
        return _field(child, _LAST_PART[child.type])
    if child and child.type == "subscript_expression":
        index = child.child_by_field_name("index")
        return _field(child, "index" if index and index.type == "string" else "object")
    text = " ".join(_text(child).strip("'\"").split())[:100] if child else ""
    return "".join(filter(str.isprintable, text))


def _text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")
