"""Parsing a source file into a syntax tree, and into its lines of code without comments."""

from functools import cache
from typing import NamedTuple

import tree_sitter
import tree_sitter_javascript
import tree_sitter_python
import tree_sitter_typescript
from tree_sitter import Node

from heldout.curation.derivation.source_files import SourceFileContents, SourceLanguageName

_TREE_SITTER_GRAMMAR_BY_LANGUAGE = {
    "python": tree_sitter_python.language,
    "javascript": tree_sitter_javascript.language,
    "typescript": tree_sitter_typescript.language_typescript,
    "tsx": tree_sitter_typescript.language_tsx,
}
_PYTHON_TREE_SITTER_QUERY = """
[(function_definition) (lambda)] @function
(comment) @comment
(expression_statement . (string) .) @docstring
(string) @string
"""
_JAVASCRIPT_TREE_SITTER_QUERY = """
[(function_declaration) (function_expression) (arrow_function) (method_definition)
 (generator_function_declaration) (generator_function)] @function
(comment) @comment
(template_string) @string
"""
# The grammar reads Python 2 as well. These are its common forms that Python 3 refuses.
# `print >>f, x` is not among them, and from Python 3.14 neither is `except OneError, Another`.
_PYTHON_2_ONLY_SYNTAX_QUERY = r"""
(print_statement . argument: (_) @form (#not-match? @form "^[-+*(\\[]"))
(exec_statement) @form
(raise_statement (expression_list) @form)
(except_clause "," (identifier) @form (#match? @form "^[a-z_]+$"))
((integer) @form (#match? @form "^0[0-9]*[1-9][0-9]*$|[lL]$"))
((string_start) @form (#match? @form "^(`|[uU][rR])"))
"""
# The grammars stop at a byte that is not UTF-8. Read as Latin-1, it is a letter like any other.
_SURROGATE_TO_LATIN_1_TABLE = {0xDC00 + byte: byte for byte in range(0x80, 0x100)}


class ParsedSourceCode(NamedTuple):
    root: Node
    functions: list[Node]
    """The file's function nodes, each before the functions that it contains."""
    code: dict[int, bytes]
    """The lines of code by line number, without comments and insignificant whitespace."""


def parse_source_code(source: SourceFileContents) -> ParsedSourceCode:
    data, language = _encode_source_for_tree_sitter(source), source.language
    root = _parse_syntax_tree(language, data)
    # Flow's types, which stand in .js files, are nearly TypeScript's.
    if root.has_error and language == "javascript" and not (typed := _parse_syntax_tree("tsx", data)).has_error:
        root, language = typed, "tsx"
    query = _compile_tree_sitter_query(
        language, _PYTHON_TREE_SITTER_QUERY if language == "python" else _JAVASCRIPT_TREE_SITTER_QUERY
    )
    found = tree_sitter.QueryCursor(query).captures(root)
    functions = sorted(found.get("function", []), key=lambda f: (f.start_byte, -f.end_byte))
    return ParsedSourceCode(root, functions, _extract_lines_without_comments(data, found, language))


def has_python_2_only_syntax(source: SourceFileContents) -> bool:
    """Return whether a source file has Python 2 syntax that Python 3 refuses.

    The interpreter's own parser is not asked, since a reviewer's may be of another version, and
    must repeat the same draw.
    """
    if source.language != "python":
        return False
    root = _parse_syntax_tree("python", _encode_source_for_tree_sitter(source))
    query = _compile_tree_sitter_query("python", _PYTHON_2_ONLY_SYNTAX_QUERY)
    return bool(tree_sitter.QueryCursor(query).captures(root))


def get_node_line_range(node: Node) -> range:
    (first, _), (last, column) = node.start_point, node.end_point
    return range(first + 1, last + 2 if column or last == first else last + 1)


def _encode_source_for_tree_sitter(source: SourceFileContents) -> bytes:
    text = b"\n".join([*source.lines, b""]).decode("utf-8-sig", "surrogateescape")
    return text.translate(_SURROGATE_TO_LATIN_1_TABLE).encode()


def _parse_syntax_tree(language: SourceLanguageName, data: bytes) -> Node:
    return tree_sitter.Parser(_load_tree_sitter_grammar(language)).parse(data).root_node


@cache
def _load_tree_sitter_grammar(language: SourceLanguageName) -> tree_sitter.Language:
    return tree_sitter.Language(_TREE_SITTER_GRAMMAR_BY_LANGUAGE[language]())


@cache
def _compile_tree_sitter_query(language: SourceLanguageName, query: str) -> tree_sitter.Query:
    return tree_sitter.Query(_load_tree_sitter_grammar(language), query)


def _extract_lines_without_comments(
    data: bytes, captures: dict[str, list[Node]], language: SourceLanguageName
) -> dict[int, bytes]:
    comments = captures.get("comment", []) + captures.get("docstring", [])
    pieces, offset = [], 0
    for node in sorted(comments, key=lambda node: node.start_byte):
        pieces += [data[offset : node.start_byte], b"\n" * data.count(b"\n", *node.byte_range)]
        offset = node.end_byte
    lines = b"".join([*pieces, data[offset:]]).split(b"\n")
    docstrings = {node.start_byte for node in captures.get("docstring", [])}
    strings = [node for node in captures.get("string", []) if node.start_byte not in docstrings]
    literal = {line for node in strings for line in get_node_line_range(node)[1:-1]}
    return {
        number: line if number in literal else _trim_whitespace_and_final_comma(line, language)
        for number, line in enumerate(lines, 1)
        if number in literal or line.strip()
    }


def _trim_whitespace_and_final_comma(line: bytes, language: SourceLanguageName) -> bytes:
    # A method that is added to an object puts a comma after the one before it.
    return line.rstrip() if language == "python" else line.strip().removesuffix(b",")
