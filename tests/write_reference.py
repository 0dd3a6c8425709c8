"""Writes the reference pages and the API's type lists: `python tests/write_reference.py`."""

from pathlib import Path

import typer
from write_api import api_page, api_stub, list_clashes, result_types_module

from heldout.cli.main import build_cli_app
from heldout.terminal.help_text import format_option_help_metavar

ROOT = Path(__file__).resolve().parents[1]
SHARED = {"ledger", "key", "as_json"}


def cell(text):
    return " ".join((text or "").split()).replace("|", "\\|")


def command_lines(name, command):
    arguments, rows = [], []
    for parameter in command.params:
        if parameter.name in SHARED:
            continue
        words, meaning = format_option_help_metavar(command, parameter), parameter.help or ""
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
    lines = ["# Commands", "", "Each also takes the [shared options](reference/command-line.md#shared-options)."]
    sections = {}
    for name, command in typer.main.get_command(build_cli_app()).commands.items():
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


def generated():
    pages = {
        "docs/commands.md": commands_page(),
        "docs/api.md": api_page(),
        "src/heldout/api.pyi": api_stub(),
        "src/heldout/result_types.py": result_types_module(),
    }
    return {name: "\n".join(lines) + "\n" for name, lines in pages.items()}


if __name__ == "__main__":
    for name, text in generated().items():
        (ROOT / name).write_text(text, encoding="utf-8")
    for cls in list_clashes():
        print(f"{cls.__module__}.{cls.__name__} is left out, since another class has its name.")
