"""Dividing a source file into code units, so that each line of code belongs to exactly one.

A unit is a function without the named functions inside it, or a statement outside any function.
"""

from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

from tree_sitter import Node

from heldout.curation.derivation.source_files import SourceFile
from heldout.curation.derivation.syntax import get_node_line_range, parse_source

MODULE_LEVEL, ANONYMOUS_NAME = "<module>", "<anonymous>"
MAX_UNIT_LINES = 200
"""The length above which a statement is split, and a function's callbacks become separate units."""

_NAME_FIELD_BY_TYPE = {
    **dict.fromkeys(("variable_declarator", "public_field_definition"), "name"),
    **dict.fromkeys(("assignment", "assignment_expression", "assignment_pattern"), "left"),
    "augmented_assignment_expression": "left",
    "field_definition": "property",
    "pair": "key",
}
_MEMBER_NAME_FIELDS = {"member_expression": "property", "attribute": "attribute"}
_WRAPPING_NODE_TYPES = {
    *("parenthesized_expression", "as_expression", "satisfies_expression"),
    *("ternary_expression", "binary_expression"),
}
_JS_MODULE_LOADERS = {"define", "require", "jQuery", "$"}


class CodeUnit(NamedTuple):
    name: str
    line: int
    end_line: int
    within: tuple[str, ...] = ()
    """The names of the enclosing classes and functions, which tell same-named functions apart."""


class FileOutline:
    def __init__(self, source: SourceFile) -> None:
        syntax = parse_source(source)
        self.path, self.code, self.has_errors = source.path, syntax.code, syntax.root.has_error
        self.numbers = list(syntax.code)
        functions, wrappers = self._find_functions(syntax.functions)
        # Statements that share a line leave it to the longest, and functions to the innermost.
        statements = sorted(self._find_statements(syntax.root, wrappers), key=len)
        self.owner = {line: CodeUnit(MODULE_LEVEL, line, line) for line in self.code}
        for unit in [self._make_unit(MODULE_LEVEL, lines) for lines in statements] + functions:
            self.owner |= dict.fromkeys(
                self._list_code_lines(range(unit.line, unit.end_line + 1)), unit
            )
        self.units: dict[CodeUnit, list[bytes]] = {}
        for line, unit in self.owner.items():
            self.units.setdefault(unit, []).append(self.code[line])

    def _find_functions(self, nodes: list[Node]) -> tuple[list[CodeUnit], set[int]]:
        """Return the function units, and the node ids of module wrappers and their ancestors."""
        units: list[CodeUnit] = []
        around: list[tuple[int, range]] = []
        wrappers: set[int] = set()
        for node in nodes:
            while around and around[-1][0] <= node.start_byte:
                around.pop()
            name, lines = _get_name_and_lines(node)
            if not around and _is_module_wrapper(node):
                wrappers.update(n.id for n in _walk_to_root(node.child_by_field_name("body")))
            elif name or self._is_separate_callback(lines, around[-1][1] if around else None):
                within = tuple(
                    filter(None, (_read_identifier(n, "name") for n in _walk_to_root(node.parent)))
                )
                units.append(self._make_unit(name or ANONYMOUS_NAME, lines)._replace(within=within))
                around.append((node.end_byte, lines))
        return units, wrappers

    def _is_separate_callback(self, callback: range, function: range | None) -> bool:
        # A callback is usually a loop's body or a next step, and so part of the function around it.
        return len(callback) > 1 and (
            function is None or len(self._list_code_lines(function)) > MAX_UNIT_LINES
        )

    def _find_statements(self, root: Node, wrappers: set[int]) -> Iterator[range]:
        waiting = list(root.named_children)
        while waiting:
            node = waiting.pop()
            lines = get_node_line_range(node)
            length = len(self._list_code_lines(lines))
            if node.id in wrappers or node.is_error or length > MAX_UNIT_LINES:
                waiting += node.named_children
            elif length and node.type != "comment":
                yield lines

    def _make_unit(self, name: str, lines: range) -> CodeUnit:
        # Python's grammar counts the comments that follow a block as part of it.
        code = self._list_code_lines(lines) or lines
        return CodeUnit(name, code[0], code[-1])

    def _list_code_lines(self, lines: range) -> list[int]:
        numbers = self.numbers
        return numbers[bisect_left(numbers, lines.start) : bisect_left(numbers, lines.stop)]


def _get_name_and_lines(function: Node) -> tuple[str, range]:
    name, first, holder = _read_identifier(function, "name"), function, _find_parent_node(function)
    if holder.type in _NAME_FIELD_BY_TYPE:
        name, first = name or _read_identifier(holder, _NAME_FIELD_BY_TYPE[holder.type]), holder
    elif holder.type == "export_statement":
        name = name or "default"
    elif holder.type == "decorated_definition":
        first = holder
    # TypeScript's grammar puts a method's decorators beside it.
    above = first.prev_named_sibling if holder.type == "class_body" else None
    while above and above.type in ("decorator", "comment"):
        first, above = above if above.type == "decorator" else first, above.prev_named_sibling
    return name, range(get_node_line_range(first).start, get_node_line_range(function).stop)


def _is_module_wrapper(function: Node) -> bool:
    """Return whether a function only wraps module-level code: an IIFE, or a UMD or AMD factory."""
    holder = _find_parent_node(function)
    if holder.type == "member_expression":
        return _read_identifier(holder, "property") in ("call", "apply")
    if holder.type != "arguments":
        return holder.type == "call_expression"
    call = _find_parent_node(holder)
    callee = call.child_by_field_name("function")
    if not callee:
        return False
    is_inline = callee.type in ("parenthesized_expression", "function_expression")
    return is_inline or (
        callee.type == "identifier" and _get_node_text(callee) in _JS_MODULE_LOADERS
    )


def _find_parent_node(node: Node) -> Node:
    return next((n for n in _walk_to_root(node.parent) if n.type not in _WRAPPING_NODE_TYPES), node)


def _walk_to_root(node: Node | None) -> Iterator[Node]:
    while node:
        yield node
        node = node.parent


def _read_identifier(node: Node, field: str) -> str:
    """Return the plain name in a node's field: `set` for `exports.set` or `exports["set"]`."""
    child = node.child_by_field_name(field)
    if child and child.type in _MEMBER_NAME_FIELDS:
        return _read_identifier(child, _MEMBER_NAME_FIELDS[child.type])
    if child and child.type == "subscript_expression":
        index = child.child_by_field_name("index")
        return _read_identifier(child, "index" if index and index.type == "string" else "object")
    text = " ".join(_get_node_text(child).strip("'\"").split())[:100] if child else ""
    return "".join(filter(str.isprintable, text))


def _get_node_text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")
