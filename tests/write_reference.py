"""Writes the two reference pages from the code: `python tests/write_reference.py`."""

import ast
import inspect
from dataclasses import is_dataclass
from pathlib import Path

import typer

import heldout
from heldout.cli.main import application
from heldout.ledger.events import Event
from heldout.terminal.help_text import format_placeholder

ROOT = Path(__file__).resolve().parents[1]
SHARED = {"ledger", "key", "as_json"}


def cell(text):
    return " ".join((text or "").split()).replace("|", "\\|")


def command_lines(name, command):
    arguments, rows = [], []
    for parameter in command.params:
        if parameter.name in SHARED:
            continue
        words, meaning = format_placeholder(command, parameter), parameter.help or ""
        if parameter.param_type_name == "argument":
            words = words or parameter.metavar or parameter.name.upper()
            arguments.append(cell(words))
        else:
            words = f"{parameter.opts[0]} {words}"
            if parameter.required:
                meaning = f"Required. {meaning}"
            elif parameter.default not in (None, False):
                meaning += f" Default: `{parameter.default}`."
        rows.append(f"| `{cell(words)}` | {cell(meaning)} |")
    yield from ("", f"### {' '.join([f'heldout {name}', *arguments])}", "", cell(command.help))
    if rows:
        yield from ("", "| Takes | Meaning |", "|---|---|", *rows)


def commands_page():
    lines = ["# Commands", "", "Each also takes the [shared options](cli.md#shared-options)."]
    sections = {}
    for name, command in typer.main.get_command(application()).commands.items():
        if hasattr(command, "commands"):
            title = command.help.partition(":")[0]
            sections[title] = {f"{name} {verb}": each for verb, each in command.commands.items()}
        else:
            sections.setdefault(command.rich_help_panel, {})[name] = command
    for title, commands in sections.items():
        lines += ["", f"## {title}"]
        for name, command in commands.items():
            lines += command_lines(name, command)
    return lines


def signature(value):
    """As the source has it, since each Python prints annotations in its own way."""
    [node] = ast.parse(inspect.getsource(value)).body
    if isinstance(node, ast.FunctionDef):
        return f"({spaced(node.args)}) -> {ast.unparse(node.returns)}"
    if start := [each for each in node.body if getattr(each, "name", "") == "__init__"]:
        return f"({spaced(start[0].args).removeprefix('self, ')})"
    return f"({', '.join(ast.unparse(f) for f in node.body if isinstance(f, ast.AnnAssign))})"


def spaced(arguments):
    return ast.unparse(arguments).replace("=", " = ")


def described(name, value):
    return ["", f"### {name}", "", f"`{name}{signature(value)}`", *summary(value)]


def summary(value):
    return ["", inspect.cleandoc(value.__doc__)] if value.__doc__ else []


def api_page():
    public = {name: getattr(heldout, name) for name in sorted(dir(heldout))}
    classes = {name: value for name, value in public.items() if inspect.isclass(value)}
    structs = {n: v for n, v in classes.items() if hasattr(v, "__struct_fields__")}
    lines = [
        "# Python reference",
        "",
        "All are names of `heldout`. [Python](python.md) shows how they fit together.",
    ]
    lines += ["A `PathName` is text or a path.", "", "## Functions"]
    for name, value in public.items():
        lines += described(name, value) if inspect.isfunction(value) else []
    lines += ["", "## What functions take"]
    for name, value in classes.items():
        if is_dataclass(value) or issubclass(value, tuple | heldout.Ledger):
            lines += described(name, value)
    for title, is_event in (("Results", False), ("Events", True)):
        lines += ["", f"## {title}", "", "| Class | Fields |", "|---|---|"]
        for name, value in structs.items():
            if issubclass(value, Event) == is_event:
                lines.append(
                    f"| `{name}` | {', '.join(f'`{f}`' for f in value.__struct_fields__)} |"
                )
    return lines


def generated():
    pages = {"docs/commands.md": commands_page(), "docs/api.md": api_page()}
    return {name: "\n".join(lines) + "\n" for name, lines in pages.items()}


if __name__ == "__main__":
    for name, text in generated().items():
        (ROOT / name).write_text(text, encoding="utf-8")
