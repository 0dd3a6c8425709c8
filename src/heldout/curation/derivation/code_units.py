"""Dividing a source file into code units, so that each line of code belongs to exactly one.

A unit is a function without the named functions inside it, or a statement outside any function.
"""

from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

from tree_sitter import Node

from heldout.curation.derivation.source_files import SourceFileContents
from heldout.curation.derivation.syntax import get_node_line_range, parse_source_code

MODULE_LEVEL, ANONYMOUS_NAME = "<module>", "<anonymous>"
MAX_CODE_UNIT_LINES = 200
"""The length above which a statement is split, and a function's callbacks become separate units."""

_NAME_FIELD_BY_AST_NODE_TYPE = {
    **dict.fromkeys(("variable_declarator", "public_field_definition"), "name"),
    **dict.fromkeys(("assignment", "assignment_expression", "assignment_pattern"), "left"),
    "augmented_assignment_expression": "left",
    "field_definition": "property",
    "pair": "key",
}
_NAME_FIELD_BY_MEMBER_ACCESS_NODE = {"member_expression": "property", "attribute": "attribute"}
_WRAPPER_EXPRESSION_NODE_TYPES = {
    *("parenthesized_expression", "as_expression", "satisfies_expression"),
    *("ternary_expression", "binary_expression"),
}
_JS_MODULE_LOADER_NAMES = {"define", "require", "jQuery", "$"}


class FunctionOrStatementSpan(NamedTuple):
    name: str
    line: int
    end_line: int
    within: tuple[str, ...] = ()
    """The names of the enclosing classes and functions, which tell same-named functions apart."""


class SourceFileOutline:
    def __init__(self, source: SourceFileContents) -> None:
        syntax = parse_source_code(source)
        self.path, self.code, self.has_errors = source.path, syntax.code, syntax.root.has_error
        self.numbers = list(syntax.code)
        functions, wrappers = self._find_function_spans(syntax.functions)
        # Statements that share a line leave it to the longest, and functions to the innermost.
        statements = sorted(self._find_top_level_statement_lines(syntax.root, wrappers), key=len)
        self.owner = {line: FunctionOrStatementSpan(MODULE_LEVEL, line, line) for line in self.code}
        for unit in [self._make_code_unit_from_lines(MODULE_LEVEL, lines) for lines in statements] + functions:
            self.owner |= dict.fromkeys(
                self._list_code_line_numbers_in_range(range(unit.line, unit.end_line + 1)), unit
            )
        self.units: dict[FunctionOrStatementSpan, list[bytes]] = {}
        for line, unit in self.owner.items():
            self.units.setdefault(unit, []).append(self.code[line])

    def _find_function_spans(self, nodes: list[Node]) -> tuple[list[FunctionOrStatementSpan], set[int]]:
        """Return the function units, and the node ids of module wrappers and their ancestors."""
        units: list[FunctionOrStatementSpan] = []
        around: list[tuple[int, range]] = []
        wrappers: set[int] = set()
        for node in nodes:
            while around and around[-1][0] <= node.start_byte:
                around.pop()
            name, lines = _get_function_name_and_line_range(node)
            if not around and _is_js_module_wrapper_function(node):
                wrappers.update(n.id for n in _iter_ast_node_and_ancestors(node.child_by_field_name("body")))
            elif name or self._is_callback_its_own_code_unit(lines, around[-1][1] if around else None):
                within = tuple(
                    filter(
                        None, (_read_ast_node_identifier(n, "name") for n in _iter_ast_node_and_ancestors(node.parent))
                    )
                )
                units.append(self._make_code_unit_from_lines(name or ANONYMOUS_NAME, lines)._replace(within=within))
                around.append((node.end_byte, lines))
        return units, wrappers

    def _is_callback_its_own_code_unit(self, callback: range, function: range | None) -> bool:
        # A callback is usually a loop's body or a next step, and so part of the function around it.
        return len(callback) > 1 and (
            function is None or len(self._list_code_line_numbers_in_range(function)) > MAX_CODE_UNIT_LINES
        )

    def _find_top_level_statement_lines(self, root: Node, wrappers: set[int]) -> Iterator[range]:
        waiting = list(root.named_children)
        while waiting:
            node = waiting.pop()
            lines = get_node_line_range(node)
            length = len(self._list_code_line_numbers_in_range(lines))
            if node.id in wrappers or node.is_error or length > MAX_CODE_UNIT_LINES:
                waiting += node.named_children
            elif length and node.type != "comment":
                yield lines

    def _make_code_unit_from_lines(self, name: str, lines: range) -> FunctionOrStatementSpan:
        # Python's grammar counts the comments that follow a block as part of it.
        code = self._list_code_line_numbers_in_range(lines) or lines
        return FunctionOrStatementSpan(name, code[0], code[-1])

    def _list_code_line_numbers_in_range(self, lines: range) -> list[int]:
        numbers = self.numbers
        return numbers[bisect_left(numbers, lines.start) : bisect_left(numbers, lines.stop)]


def _get_function_name_and_line_range(function: Node) -> tuple[str, range]:
    name, first, holder = (
        _read_ast_node_identifier(function, "name"),
        function,
        _find_non_wrapper_ast_parent(function),
    )
    if holder.type in _NAME_FIELD_BY_AST_NODE_TYPE:
        name, first = name or _read_ast_node_identifier(holder, _NAME_FIELD_BY_AST_NODE_TYPE[holder.type]), holder
    elif holder.type == "export_statement":
        name = name or "default"
    elif holder.type == "decorated_definition":
        first = holder
    # TypeScript's grammar puts a method's decorators beside it.
    above = first.prev_named_sibling if holder.type == "class_body" else None
    while above and above.type in ("decorator", "comment"):
        first, above = above if above.type == "decorator" else first, above.prev_named_sibling
    return name, range(get_node_line_range(first).start, get_node_line_range(function).stop)


def _is_js_module_wrapper_function(function: Node) -> bool:
    """Return whether a function only wraps module-level code: an IIFE, or a UMD or AMD factory."""
    holder = _find_non_wrapper_ast_parent(function)
    if holder.type == "member_expression":
        return _read_ast_node_identifier(holder, "property") in ("call", "apply")
    if holder.type != "arguments":
        return holder.type == "call_expression"
    call = _find_non_wrapper_ast_parent(holder)
    callee = call.child_by_field_name("function")
    if not callee:
        return False
    is_inline = callee.type in ("parenthesized_expression", "function_expression")
    return is_inline or (callee.type == "identifier" and _get_ast_node_text(callee) in _JS_MODULE_LOADER_NAMES)


def _find_non_wrapper_ast_parent(node: Node) -> Node:
    return next(
        (n for n in _iter_ast_node_and_ancestors(node.parent) if n.type not in _WRAPPER_EXPRESSION_NODE_TYPES), node
    )


def _iter_ast_node_and_ancestors(node: Node | None) -> Iterator[Node]:
    while node:
        yield node
        node = node.parent


def _read_ast_node_identifier(node: Node, field: str) -> str:
    """Return the plain name in a node's field: `set` for `exports.set` or `exports["set"]`."""
    child = node.child_by_field_name(field)
    if child and child.type in _NAME_FIELD_BY_MEMBER_ACCESS_NODE:
        return _read_ast_node_identifier(child, _NAME_FIELD_BY_MEMBER_ACCESS_NODE[child.type])
    if child and child.type == "subscript_expression":
        index = child.child_by_field_name("index")
        return _read_ast_node_identifier(child, "index" if index and index.type == "string" else "object")
    text = " ".join(_get_ast_node_text(child).strip("'\"").split())[:100] if child else ""
    return "".join(filter(str.isprintable, text))


def _get_ast_node_text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")
