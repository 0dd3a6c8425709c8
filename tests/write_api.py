"""Derives three files from heldout/api.py, for tests/write_reference.py to write.

They are the reference page, the list of result types, and the stub that type checkers read.
"""

import ast
import builtins
import inspect
import re
import sys
from collections import defaultdict
from functools import cache
from importlib import import_module
from itertools import pairwise
from typing import get_args, get_origin, get_type_hints

import heldout
from heldout import api
from heldout.custody.rulebook import CustodyEvent
from heldout.ledger.events import Event
from heldout.scoring.score_table import TabularScoreResultBase

GENERATED = "tests/write_reference.py writes this file."
MODULES = [import_module(name) for name in heldout._PUBLIC_MODULES if "result_types" not in name]
"""The hand-written lists of public names."""
PUBLIC = {name: value for module in MODULES for name, value in vars(module).items() if name[0].isalpha()}


@cache
def parse_module(name):
    return ast.parse(inspect.getsource(sys.modules[name]))


def find_definition(value):
    """Return the syntax tree of a function or class, which each Python would print differently."""
    value = inspect.unwrap(value)
    nodes = parse_module(value.__module__).body
    return next(node for node in nodes if getattr(node, "name", None) == value.__name__)


@cache
def list_imports(module):
    """Return the module that each name is imported from, even if only for type checkers."""
    nodes = parse_module(module).body
    nodes = [*nodes, *(inner for node in nodes if isinstance(node, ast.If) for inner in node.body)]
    return {alias.name: node.module for node in nodes if isinstance(node, ast.ImportFrom) for alias in node.names}


def resolve_annotations(value):
    owners = value.__mro__ if inspect.isclass(value) else [inspect.unwrap(value)]
    lazy = {
        name: getattr(import_module(origin), name)
        for owner in owners
        if owner.__module__.startswith("heldout.")
        for name, origin in list_imports(owner.__module__).items()
        if not hasattr(sys.modules[owner.__module__], name)
    }
    return get_type_hints(value, localns=PUBLIC | lazy)


@cache
def find_result_types():
    """Return every class that a result or an event can hold, the outermost first."""
    functions = filter(inspect.isfunction, PUBLIC.values())
    queue = [resolve_annotations(function)["return"] for function in functions]
    queue += [PUBLIC["Entry"], CustodyEvent]
    found = []
    for annotation in queue:
        queue += get_args(annotation)
        cls = get_origin(annotation) or annotation
        if inspect.isclass(cls) and cls.__module__.startswith("heldout.") and cls not in found:
            found.append(cls)
            queue += resolve_annotations(cls).values()
    return found


@cache
def name_result_types():
    """Return the result types by name. Of two with one name, api.py's or the outermost is kept."""
    named = {}
    for cls in find_result_types():
        if PUBLIC.get(cls.__name__, cls) is cls:
            named.setdefault(cls.__name__, cls)
    return dict(sorted(named.items()))


def list_clashes():
    """Return the result types that cannot be imported, since another class has their name."""
    return [cls for cls in find_result_types() if name_result_types().get(cls.__name__) is not cls]


def format_imports(origins):
    by_module = defaultdict(list)
    for name, module in sorted(origins.items()):
        by_module[module].append(name)
    return [f"from {module} import {', '.join(by_module[module])}" for module in sorted(by_module)]


def result_types_module():
    types = {name: cls.__module__ for name, cls in name_result_types().items()}
    return [
        f'"""Every class that a result or an event can hold. {GENERATED}"""',
        "",
        "# mypy: implicit-reexport",
        "# ruff: noqa",
        "# fmt: off",
        *format_imports(types),
    ]


def format_signature(value):
    """Return the parameters and result as the source has them, with Ledger for Connection."""
    node = find_definition(value)
    if isinstance(node, ast.FunctionDef):
        text = f"({format_parameters(node)}) -> {format_annotation(node.returns)}"
        return re.sub(r"\bConnection\b", "Ledger", text)
    for method in node.body:
        if getattr(method, "name", None) == "__init__":
            return f"({format_parameters(method).removeprefix('self, ')})"
    return f"({', '.join(ast.unparse(f) for f in node.body if isinstance(f, ast.AnnAssign))})"


def format_annotation(node):
    is_quoted = isinstance(node, ast.Constant) and isinstance(node.value, str)
    return node.value if is_quoted else ast.unparse(node)


def format_parameters(function):
    text = ast.unparse(function.args)
    for node in ast.walk(function.args):
        if isinstance(node, ast.arg) and node.annotation:
            quoted, bare = ast.unparse(node.annotation), format_annotation(node.annotation)
            text = text.replace(f"{node.arg}: {quoted}", f"{node.arg}: {bare}")
    return text.replace("=", " = ")


def api_stub():
    """Declare each function that takes a Ledger, and pass every other name on as it is."""
    origins, functions = {"*": "heldout.result_types"}, []
    for name in filter(vars(api).__contains__, PUBLIC):
        value = PUBLIC[name]
        module = inspect.unwrap(value).__module__
        if not (inspect.isfunction(value) and "Ledger" in format_signature(value)):
            origins[f"{name} as {name}"] = module
            continue
        [node] = ast.parse(f"def {name}{format_signature(value)}: ...").body
        for defaults in (node.args.defaults, node.args.kw_defaults):
            defaults[:] = [ast.Constant(...) if is_computed(d) else d for d in defaults]
        functions.append(ast.unparse(node).replace("\n    ...", " ..."))
        for used in {inner.id for inner in ast.walk(node) if isinstance(inner, ast.Name)}:
            if not hasattr(builtins, used) and used not in PUBLIC:
                origin = list_imports(module).get(used, module)
                if getattr(import_module(origin), used) is not name_result_types().get(used):
                    origins[used] = origin
    header = f"# api.py as type checkers must see it, with Ledger for Connection. {GENERATED}"
    return [header, "# ruff: noqa", "# fmt: off", *format_imports(origins), "", *functions]


def is_computed(default):
    return default and not isinstance(default, ast.Constant | ast.Tuple)


def list_tasks():
    """Return the public names under each heading, which is a comment right above an import."""
    tasks = defaultdict(list)
    for module in MODULES:
        lines = inspect.getsource(module).splitlines()
        for node in parse_module(module.__name__).body:
            if isinstance(node, ast.ImportFrom):
                if (above := lines[node.lineno - 2]).startswith("# "):
                    heading = above.removeprefix("# ")
                for alias in node.names:
                    if not alias.asname:
                        tasks[heading].append(alias.name)
    return tasks


def list_fields(cls, *, inherited=True):
    """Return the annotation and the docstring of each field of a class, by name."""
    fields = {}
    for owner in reversed(cls.__mro__) if inherited else [cls]:
        if owner.__module__.startswith("heldout."):
            for node, below in pairwise([*find_definition(owner).body, None]):
                if isinstance(node, ast.AnnAssign) and "ClassVar" not in ast.unparse(node):
                    docstring = below.value.value if isinstance(below, ast.Expr) else ""
                    fields[node.target.id] = node.annotation, " ".join(docstring.split())
    return fields


def describe_public_name(name):
    value = PUBLIC[name]
    lines = ["", f"### {name}"]
    if fields := getattr(value, "model_fields", None):
        notes = [f"- `{key}`: {field.description}" for key, field in fields.items()]
        return [*lines, "", inspect.getdoc(value), "", *notes]
    if inspect.isfunction(value) or not issubclass(value, Exception | api.LedgerApplication):
        lines += ["", f"`{name}{format_signature(value)}`"]
    elif issubclass(value, api.HeldoutError):
        lines += ["", f"A subclass of `{value.__base__.__name__}`."]
    if docstring := ast.get_docstring(find_definition(value)):
        lines += ["", docstring]
    if inspect.isclass(value):
        notes = [f"- `{field}`: {doc}" for field, (_, doc) in list_fields(value).items() if doc]
        if value is api.Ledger:
            members = [member for member in vars(value) if not member.startswith("_")]
            notes += [f"- `{member}`: {getattr(value, member).__doc__}" for member in members]
        lines += ["", *notes] if notes else []
    return lines


def describe_result_type(name, cls):
    """Return a list item with the class's fields, and below it one for each field's docstring."""
    types = name_result_types()
    extends = cls.__base__ in types.values() and cls.__base__ is not Event
    fields, shown = list_fields(cls, inherited=not extends), []
    for field, (annotation, _) in fields.items():
        text = format_annotation(annotation).replace(" | UnsetType", "")
        holds_result = types.keys() & re.findall(r"\w+", text)
        shown.append(f"`{field}: {text}`" if holds_result else f"`{field}`")
    if extends:
        shown.insert(0, f"those of `{cls.__base__.__name__}`")
    title = f"**{name}**"
    if issubclass(cls, Event) and cls is not Event:
        title += f" (`{cls.topic()}`)"
    sentences = (ast.get_docstring(find_definition(cls)) or "").split()
    if shown:
        sentences += ["Fields:", f"{', '.join(shown)}."]
    notes = [f"  - `{field}`: {doc}" for field, (_, doc) in fields.items() if doc]
    return [" ".join([f"- {title}.", *sentences]), *notes]


INTRODUCTION = """# Python reference

Import every name on this page from `heldout`.
[Python](reference/python.md) shows how they fit together.

A `PathName` is a `str` or an `os.PathLike`. An argument of the wrong type raises `BadInput`.
"""
RESULTS = f"""## Results

Results are frozen. A field that is `msgspec.UNSET` does not apply, and JSON leaves it out.

### rows

`Score.rows()`, `Rehearsal.rows()`, `StageResult.rows()`

{inspect.getdoc(TabularScoreResultBase.rows)}

### Result types
"""


def api_page():
    tasks = list_tasks()
    lines = [INTRODUCTION, "| Task | Names |", "|---|---|"]
    for task, names in tasks.items():
        anchor = re.sub(r"[^\w -]", "", task.lower()).replace(" ", "-")
        lines.append(f"| [{task}](#{anchor}) | {', '.join(f'`{name}`' for name in names)} |")
    lines += ["", "[Results](#results) and [Events](#events) list the fields of what they return."]
    for task, names in tasks.items():
        lines += ["", f"## {task}"]
        for name in names:
            lines += describe_public_name(name)
    for heading, is_event in ((RESULTS, False), ("## Events\n", True)):
        lines += ["", heading]
        for name, cls in name_result_types().items():
            if issubclass(cls, Event) == is_event and name not in PUBLIC:
                lines += describe_result_type(name, cls)
    return lines
