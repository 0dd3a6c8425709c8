"""What every command shares: its options, its two kinds of output, and its progress."""

import inspect
import os
import sys
from collections.abc import Callable, Iterable
from getpass import getpass
from typing import Annotated, Any, NamedTuple, cast

import typer

from heldout.client.connection import Connection
from heldout.errors import BadInput, Refused
from heldout.projections.results import to_json
from heldout.terminal import text
from heldout.terminal.progress_meter import metered, pause

_SHARED = "Options of every command"

At = Annotated[int | None, typer.Option(metavar="N", help="As it was after the first N events.")]
Trust = Annotated[
    str | None,
    typer.Option(metavar="PIN", help="A ledger id or a checkpoint file. Default: HELDOUT_TRUST."),
]
Once = Annotated[
    str | None,
    typer.Option(
        "--idempotency-key", metavar="TEXT", help="A retry with the same text appends only once."
    ),
]
Reason = Annotated[str | None, typer.Option(help="Why. Anyone with the ledger can read it.")]
Why = Annotated[str, typer.Option("--reason", help="Why. Anyone with the ledger can read it.")]
Yes = Annotated[bool, typer.Option("--yes", help="Do not ask first at a terminal.")]
PlanName = Annotated[str, typer.Argument(metavar="PLAN", help="The plan's name.")]
PerCase = Annotated[bool, typer.Option("--cases", help="Also show each case's outcome.")]


class CommandOutput(NamedTuple):
    """A command's result, for programs and for people. `lines` is read only for people."""

    value: object
    lines: Iterable[str]
    exit_code: int = 0
    notes: Iterable[str] = ()
    """For standard error, where standard output is a file to be saved."""
    endless: bool = False
    """Then `value` is an iterator, and each item and line is printed as it comes."""
    is_about_stores: bool = False
    """Then it needs no warning that it was read from a mirror."""


Command = Callable[..., CommandOutput]


def register(app: typer.Typer, name: str, run: Command, panel: str | None = None) -> None:
    """Add `run` as a command. Its first parameter gets the ledger that the shared options name."""

    def wrapper(
        ledger: str | None, key: str | None, as_json: bool, **arguments: Any
    ) -> CommandOutput:
        with Connection(ledger, key, passphrase_prompt("the key")) as opened, metered():
            opened.confirm = lambda losses: confirm(" ".join(losses), yes=False)
            try:
                shown = run(opened, **arguments)
            except SystemExit as ending:
                raise RuntimeError("A library tried to end the program.") from ending
            if not shown.is_about_stores and (away := opened.not_home()):
                pause()
                text.show([text.Caution(f"! {away.message}")], sys.stderr)
        if shown.endless:
            for item in cast(Iterable[Any], shown.value if as_json else shown.lines):
                print_json(item) if as_json else text.show([item])
        elif as_json:
            print_json(shown.value)
        else:
            text.show(shown.lines)
            text.show(shown.notes, sys.stderr)
        return shown

    own = list(inspect.signature(run).parameters.values())[1:]
    parameters = [*own, *inspect.signature(_shared).parameters.values()]
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    wrapper.__doc__ = run.__doc__
    app.command(name, rich_help_panel=panel)(wrapper)


def print_json(value: object) -> None:
    sys.stdout.buffer.write(to_json(value) + b"\n")
    sys.stdout.buffer.flush()


def at_terminal() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


def confirm(warning: str, yes: bool) -> None:
    """Only a person at a terminal is asked."""
    if not yes and at_terminal():
        pause()
        if not typer.confirm(f"{text.safe(warning)} Go on?", err=True):
            raise Refused("not_confirmed", "Nothing was recorded.", "Answer y, or give --yes.")


def assignments(values: list[str] | None, option: str) -> dict[str, str]:
    """The values of a repeated NAME=FILE option."""
    named: dict[str, str] = {}
    for value in values or ():
        name, _, file = value.partition("=")
        if not (name and file) or name in named:
            raise BadInput(
                "bad_value", f'{option} "{value}" cannot be used.', "Write NAME=FILE, once a name."
            )
        # A shell leaves a ~ alone after NAME=.
        named[name] = os.path.expanduser(file)  # noqa: PTH111
    return named


def _shared(
    *,
    ledger: Annotated[
        str | None,
        typer.Option(
            metavar="LOCATION",
            help="A folder, postgresql://… or s3://… Default: HELDOUT_LEDGER, or .heldout.",
            rich_help_panel=_SHARED,
        ),
    ] = None,
    key: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="Your private key; reading needs none. Default: HELDOUT_KEY.",
            rich_help_panel=_SHARED,
        ),
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print one JSON value.", rich_help_panel=_SHARED)
    ] = False,
) -> None:
    """Exists for its signature."""


def passphrase_prompt(whose: str) -> Callable[[], str] | None:
    """None where the environment has the passphrase."""

    def ask() -> str:
        pause()
        return getpass(f"Passphrase for {whose}: ") if sys.stdin.isatty() else ""

    return None if "HELDOUT_PASSPHRASE" in os.environ else ask
