"""The commands in the order that --help shows them, and how errors reach the user."""

import io
import os
import sys
from importlib import import_module
from typing import Annotated, cast

import typer

from heldout.errors import BadInput, HeldoutError, StoreFailed
from heldout.terminal import text
from heldout.terminal.command import Command, CommandOutput, print_json, register
from heldout.terminal.help_text import PlainHelpGroup

# Each is `package.module.function`, imported only when its command is built.
_PANELS: dict[str, dict[str, str]] = {
    "The main path, in order": {
        "demo": "cli.demo.demo",
        "keygen": "team.setup_commands.keygen",
        "init": "team.setup_commands.init",
        "freeze": "cli.custody_commands.freeze",
        "approve": "cli.review_commands.approve",
        "plan": "cli.custody_commands.plan",
        "run": "running.run_commands.run",
        "seal": "cli.custody_commands.seal",
        "admit": "cli.custody_commands.admit",
        "spend": "cli.custody_commands.spend",
        "score": "cli.score_commands.score",
        "decide": "shipping.shipping_commands.decide",
        "report": "reporting.report_commands.report_command",
        "export": "cli.score_commands.export",
    },
    "For custodians": {
        "status": "cli.query_commands.status",
        "influence": "repositories.repository_commands.influence",
        "discover": "guarding.guard_commands.discover",
        "census": "repositories.repository_commands.census",
        "size": "cli.size_command.size",
        "withdraw": "cli.review_commands.withdraw",
        "open": "cli.custody_commands.open_observation",
        "inputs": "running.run_commands.inputs",
        "copy": "mirrors.mirror_commands.copy",
        "probe": "mirrors.mirror_commands.probe_command",
    },
    "For reviewers": {
        "review": "cli.review_commands.review",
        "reject": "cli.review_commands.reject",
    },
    "For auditors": {
        "replay": "cli.score_commands.replay",
        "verify": "auditing.audit_commands.verify_ledger",
        "log": "cli.query_commands.log",
        "checkpoint": "auditing.audit_commands.print_checkpoint",
        "why": "auditing.audit_commands.why",
        "diff": "auditing.audit_commands.diff",
        "prove": "auditing.audit_commands.write_or_check_receipt",
    },
    "For scoring jobs": {
        "head": "cli.query_commands.head",
        "authorize": "shipping.shipping_commands.authorize",
    },
    "For detector developers": {
        "guard": "guarding.guard_commands.guard",
        "rehearse": "rehearsal.rehearsal_commands.rehearse_command",
        "budget": "rehearsal.rehearsal_commands.budget",
        "findings": "rehearsal.inspection_commands.findings",
    },
}
_NOUNS: dict[str, dict[str, str]] = {
    "curate": {
        "sites": "curation.curate_commands.sites",
        "add": "curation.curate_commands.add",
        "review": "curation.attest_commands.review",
        "sheet": "curation.attest_commands.sheet",
        "status": "curation.curate_commands.status",
        "freeze": "curation.curate_commands.freeze",
        "list": "curation.attest_commands.list_candidates",
        "check": "curation.curate_commands.check",
        "assist": "curation.attest_commands.assist",
        "dispute": "curation.curate_commands.dispute",
        "evidence": "curation.curate_commands.evidence",
    },
    "evidence": {
        "check": "rehearsal.inspection_commands.check",
        "policy": "shipping.shipping_commands.policy",
        "approve": "shipping.shipping_commands.approve",
    },
    "population": {
        "show": "cli.population_commands.show",
        "withdraw": "cli.population_commands.withdraw",
        "open": "cli.population_commands.open_population",
        "retire": "cli.population_commands.retire",
        "export": "cli.population_commands.export",
        "confirm": "mirrors.recovery_commands.confirm_result_command",
    },
    "repository": {
        "link": "repositories.repository_commands.link",
        "suggest": "repositories.repository_commands.suggest",
        "allow": "guarding.guard_commands.allow",
    },
    "role": {
        "list": "team.role_commands.list_roles",
        "grant": "team.role_commands.grant",
        "suspend": "team.role_commands.suspend",
        "resume": "team.role_commands.resume",
        "revoke": "team.role_commands.revoke",
        "delegate": "team.role_commands.delegate",
        "policy": "team.role_commands.policy",
    },
    "key": {
        "rotate": "team.key_commands.rotate",
        "replace": "team.key_commands.replace",
        "compromised": "team.key_commands.compromised",
        "reseal": "team.key_commands.reseal",
    },
    "store": {
        "claim": "mirrors.recovery_commands.claim",
        "recover": "mirrors.recovery_commands.recover_command",
        "accept": "mirrors.recovery_commands.accept",
        "forget": "team.setup_commands.forget",
    },
}

_ABOUT = {
    "curate": "Build a population from real fixes",
    "evidence": "Work with the evidence of a detector or a decision",
    "population": "Manage a frozen population",
    "repository": "Manage repositories",
    "role": "Manage roles",
    "key": "Manage keys",
    "store": "Manage where the ledger is stored",
}
_SEE_THE_LOG = "A write is recorded whole or not at all, and `heldout log` shows which."


class _Interrupted(HeldoutError):
    exit_code = 130


def application(only: str | None = None) -> typer.Typer:
    """Build the typer application: with every command, or for a fast start with `only` one."""
    known = only in _NOUNS or any(only in commands for commands in _PANELS.values())
    app = typer.Typer(
        cls=PlainHelpGroup,
        add_completion=not known,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["--help", "-h"]},
    )
    app.callback()(_top)
    for panel, commands in _PANELS.items():
        for name, path in commands.items():
            if name == only or not known:
                register(app, name, _command(path), panel)
    for noun, commands in _NOUNS.items():
        if noun == only or not known:
            group = typer.Typer(cls=PlainHelpGroup, help=f"{_ABOUT[noun]}: {', '.join(commands)}.")
            for name, path in commands.items():
                register(group, name, _command(path))
            app.add_typer(group, name=noun, rich_help_panel="More")
    return app


def _command(path: str) -> Command:
    module, _, name = path.rpartition(".")
    return cast(Command, getattr(import_module(f"heldout.{module}"), name))


def run(arguments: list[str]) -> int:
    """Run one command line, and return its exit code. A fault in heldout itself is raised."""
    is_quiet = False
    try:
        return _invoke(arguments or ["--help"])
    except HeldoutError as error:
        failure = error
    except typer.Abort:
        failure = _Interrupted("interrupted", "Interrupted.", _SEE_THE_LOG)
    except MemoryError:
        failure = StoreFailed("out_of_memory", "There is not enough memory.", _SEE_THE_LOG)
    except OSError as error:
        place = error.filename or "The output, or a temporary file"
        failure = StoreFailed("system_failed", f"{place}: {error.strerror or error}.", _SEE_THE_LOG)
        # A reader such as `head` closes the pipe on purpose. The exit code is still no answer.
        is_quiet = isinstance(error, BrokenPipeError)
    return _report(failure, "--json" in arguments, is_quiet=is_quiet)


def _invoke(arguments: list[str]) -> int:
    """Parse and run a command line, and return the command's exit code rather than typer's."""
    app = application(arguments[0])
    try:
        outcome = app(arguments, prog_name="heldout", standalone_mode=False)
    except typer.TyperException as error:
        command = getattr(getattr(error, "ctx", None), "command_path", "heldout")
        order = "Options go after the command. " if arguments[0].startswith("--") else ""
        raise BadInput("usage", error.format_message(), f"{order}See `{command} --help`.") from None
    except SystemExit as ending:
        # typer and rich both answer a broken pipe with exit code 1.
        if isinstance(ending.__context__, OSError):
            raise ending.__context__ from None
        outcome = ending.code
    if isinstance(outcome, CommandOutput):
        return outcome.exit_code
    # That is how typer reports Ctrl-C.
    if outcome == _Interrupted.exit_code:
        raise typer.Abort
    # All that typer does by itself is to show help and to complete commands.
    if outcome:
        raise BadInput(
            "usage", "Tab completion is not available here.", "Use bash, zsh, fish or PowerShell."
        )
    return 0


def main() -> int:
    """Run this process's command line, and return its exit code."""
    has_output = sys.stdout is not None
    _reopen_closed_streams()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Windows would save a checkpoint or a table in its code page, which heldout refuses.
            encoding = None if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    if not has_output:
        advice = f"Nothing was done. To discard the output, send it to {os.devnull}."
        return _report(StoreFailed("system_failed", "Standard output is closed.", advice), False)
    for index, argument in enumerate(sys.argv):
        decoded = os.fsencode(argument).decode(errors="replace")
        if decoded.count("\ufffd") > argument.count("\ufffd"):
            error = BadInput(
                "usage", f"Argument {index} is not UTF-8 text.", "Rename or retype it."
            )
            return _report(error, "--json" in sys.argv)
    return run(sys.argv[1:])


def _reopen_closed_streams() -> None:
    """Put the null device where a standard stream was closed, and Python therefore has None.

    Each takes the lowest free descriptor, which is its own. Otherwise a ledger's file or a socket
    would take that, and receive whatever a library or a child process prints.
    """
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            descriptor = os.open(os.devnull, os.O_RDWR)
            os.set_inheritable(descriptor, True)
            setattr(sys, name, os.fdopen(descriptor, mode))


def _report(error: HeldoutError, as_json: bool, *, is_quiet: bool = False) -> int:
    """Print an error to the streams that can still be written, and return the exit code."""
    is_written = True
    lines = [text.Failure(f"{error.message} [{error.reason}]"), error.advice]
    try:
        text.show([] if is_quiet else lines, sys.stderr)
    except OSError:
        is_written = False
    if as_json:
        fields = {
            "reason": error.reason,
            "message": text.safe(error.message),
            "advice": error.advice,
        }
        try:
            print_json({"error": fields | error.details})
        except OSError:
            is_written = False
    return error.exit_code if is_written else max(error.exit_code, StoreFailed.exit_code)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        text.show([f"heldout {version('heldout')}"])
        raise typer.Exit


def _top(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Keep a held-out test set in custody, spend it once on a plan, and prove the score.

    Exit codes: 0 done; 1 a rule or check said no; 2 bad input; 3 a head moved; 4 something failed.
    """
