"""Writes the two reference pages from the code: `python tests/write_reference.py`."""

import ast
import inspect
import re
from dataclasses import is_dataclass
from pathlib import Path

import typer

import heldout
from heldout.cli.main import application
from heldout.ledger.events import Event

ROOT = Path(__file__).resolve().parents[1]
SHARED = {"ledger", "key", "as_json"}


def cell(text):
    return " ".join((text or "").split()).replace("|", "\\|")


def commands(group, prefix="heldout"):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{prefix} {name}")
        else:
            yield f"{prefix} {name}", command


def stand_in(command, parameter):
    choices = re.search(r"Literal\[(.*?)\]", str(command.callback.__annotations__[parameter.name]))
    if choices:
        return "\\|".join(re.findall(r"\w+", choices[1]))
    return parameter.metavar or parameter.name.upper()


def command_lines(name, command):
    own = [each for each in command.params if each.name not in SHARED]
    arguments = [stand_in(command, each) for each in own if each.param_type_name == "argument"]
    yield from ("", f"## {' '.join([name, *arguments])}", "", cell(command.help))
    yield from ["", "| Takes | Meaning |", "|---|---|"] * bool(own)
    for each in own:
        words, meaning = stand_in(command, each), cell(each.help)
        if each.param_type_name == "option":
            words = each.opts[0] + f" {words}" * (not each.is_flag)
            default = f" Default: `{each.default}`." * (each.default not in (None, False))
            meaning = f"Required. {meaning}" if each.required else meaning + default
        yield f"| `{words}` | {meaning.strip()} |"


def commands_page():
    lines = ["# Commands", "", "Each also takes the [shared options](cli.md#shared-options)."]
    for name, command in sorted(commands(typer.main.get_command(application()))):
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
