"""The commands in the order that --help shows them, and how errors reach the user."""

import io
import os
import sys
from importlib import import_module
from typing import Annotated, cast

import typer

from heldout.errors import BadInput, HeldoutError, StoreFailed
from heldout.escaping import escape_controls
from heldout.terminal import text
from heldout.terminal.command import CommandFunction, CommandOutput, print_json, register_command
from heldout.terminal.help_text import PlainHelpGroup

# Each is `package.module.function`, imported only when its command is built.
_COMMANDS_BY_PANEL: dict[str, dict[str, str]] = {
    "The main path, in order": {
        "demo": "cli.demo.run_demo",
        "keygen": "team.setup_commands.generate_key",
        "init": "team.setup_commands.create_ledger",
        "freeze": "cli.custody_commands.freeze_population",
        "approve": "cli.review_commands.approve_proposal",
        "plan": "cli.custody_commands.propose_plan",
        "run": "running.run_commands.run_arms_command",
        "seal": "cli.custody_commands.seal_output",
        "admit": "cli.custody_commands.propose_admission",
        "spend": "cli.custody_commands.spend_population",
        "score": "cli.score_commands.show_score",
        "decide": "shipping.shipping_commands.decide_shipping",
        "report": "reporting.report_commands.report_command",
        "export": "cli.score_commands.export_bundle",
    },
    "For custodians": {
        "status": "cli.query_commands.show_status",
        "influence": "repositories.repository_commands.propose_influence_table",
        "discover": "guarding.guard_commands.discover_repositories",
        "census": "repositories.repository_commands.show_census",
        "size": "cli.size_command.show_sample_size",
        "withdraw": "cli.review_commands.withdraw_proposal",
        "open": "cli.custody_commands.open_observation",
        "inputs": "running.run_commands.write_inputs_command",
        "copy": "mirrors.mirror_commands.copy_ledger_command",
        "probe": "mirrors.mirror_commands.probe_command",
    },
    "For reviewers": {
        "review": "cli.review_commands.show_proposals",
        "reject": "cli.review_commands.reject_proposal",
    },
    "For auditors": {
        "replay": "cli.score_commands.replay_bundle",
        "verify": "auditing.audit_commands.verify_ledger",
        "log": "cli.query_commands.show_log",
        "checkpoint": "auditing.audit_commands.print_checkpoint",
        "why": "auditing.audit_commands.show_event_authority",
        "diff": "auditing.audit_commands.show_ledger_diff",
        "prove": "auditing.audit_commands.write_or_check_receipt",
    },
    "For scoring jobs": {
        "head": "cli.query_commands.show_stream_head",
        "authorize": "shipping.shipping_commands.authorize_build",
    },
    "For detector developers": {
        "guard": "guarding.guard_commands.run_guard",
        "rehearse": "rehearsal.rehearsal_commands.rehearse_command",
        "budget": "rehearsal.rehearsal_commands.time_budget_command",
        "findings": "rehearsal.inspection_commands.show_findings_command",
    },
}
_SUBCOMMANDS: dict[str, dict[str, str]] = {
    "curate": {
        "sites": "curation.curate_commands.show_changed_functions",
        "add": "curation.curate_commands.add_from_advisories",
        "review": "curation.attest_commands.review_candidates",
        "sheet": "curation.attest_commands.write_review_sheet",
        "status": "curation.curate_commands.show_curation_status",
        "freeze": "curation.curate_commands.propose_curation_freeze",
        "list": "curation.attest_commands.list_candidates",
        "check": "curation.curate_commands.check_curation",
        "assist": "curation.attest_commands.attach_model_opinion",
        "dispute": "curation.curate_commands.propose_dispute",
        "evidence": "curation.curate_commands.show_dispute_evidence",
    },
    "evidence": {
        "check": "rehearsal.inspection_commands.check_evidence_command",
        "policy": "shipping.shipping_commands.show_or_set_evidence_policy",
        "approve": "shipping.shipping_commands.approve_criterion",
    },
    "population": {
        "show": "cli.population_commands.show_population",
        "withdraw": "cli.population_commands.propose_withdrawal",
        "open": "cli.population_commands.open_population",
        "retire": "cli.population_commands.propose_retirement",
        "export": "cli.population_commands.export_population",
        "confirm": "mirrors.recovery_commands.confirm_result_command",
    },
    "repository": {
        "link": "repositories.repository_commands.propose_repository_link",
        "suggest": "repositories.repository_commands.show_link_suggestions",
        "allow": "guarding.guard_commands.propose_guard_exception",
    },
    "role": {
        "list": "team.role_commands.list_roles",
        "grant": "team.role_commands.grant_role",
        "suspend": "team.role_commands.suspend_grant",
        "resume": "team.role_commands.resume_grant",
        "revoke": "team.role_commands.revoke_grant",
        "delegate": "team.role_commands.delegate_role",
        "policy": "team.role_commands.set_review_policy",
    },
    "key": {
        "rotate": "team.key_commands.rotate_own_key",
        "replace": "team.key_commands.propose_new_key",
        "compromised": "team.key_commands.declare_key_stolen",
        "reseal": "team.key_commands.reseal_for_keys",
    },
    "store": {
        "claim": "mirrors.recovery_commands.claim_home_command",
        "recover": "mirrors.recovery_commands.recover_command",
        "accept": "mirrors.recovery_commands.accept_recovery_command",
        "forget": "team.setup_commands.forget_ledger",
    },
}

_GROUP_HELP = {
    "curate": "Build a population from real fixes",
    "evidence": "Work with the evidence of a detector or a decision",
    "population": "Manage a frozen population",
    "repository": "Manage repositories",
    "role": "Manage roles",
    "key": "Manage keys",
    "store": "Manage where the ledger is stored",
}
_CHECK_LOG_ADVICE = "A write is recorded whole or not at all, and `heldout log` shows which."


class _InterruptError(HeldoutError):
    exit_code = 130


def build_cli_app(only: str | None = None) -> typer.Typer:
    """Build the typer application: with every command, or for a fast start with `only` one."""
    known = only in _SUBCOMMANDS or any(
        only in commands for commands in _COMMANDS_BY_PANEL.values()
    )
    app = typer.Typer(
        cls=PlainHelpGroup,
        add_completion=not known,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["--help", "-h"]},
    )
    app.callback()(_declare_root_options)
    for panel, commands in _COMMANDS_BY_PANEL.items():
        for name, path in commands.items():
            if name == only or not known:
                register_command(app, name, _import_command(path), panel)
    for noun, commands in _SUBCOMMANDS.items():
        if noun == only or not known:
            group = typer.Typer(
                cls=PlainHelpGroup, help=f"{_GROUP_HELP[noun]}: {', '.join(commands)}."
            )
            for name, path in commands.items():
                register_command(group, name, _import_command(path))
            app.add_typer(group, name=noun, rich_help_panel="More")
    return app


def _import_command(path: str) -> CommandFunction:
    module, _, name = path.rpartition(".")
    return cast(CommandFunction, getattr(import_module(f"heldout.{module}"), name))


def run_command_line(arguments: list[str]) -> int:
    """Run one command line, and return its exit code. A fault in heldout itself is raised."""
    is_quiet = False
    try:
        return _invoke_typer(arguments or ["--help"])
    except HeldoutError as error:
        failure = error
    except typer.Abort:
        failure = _InterruptError("interrupted", "Interrupted.", _CHECK_LOG_ADVICE)
    except MemoryError:
        failure = StoreFailed("out_of_memory", "There is not enough memory.", _CHECK_LOG_ADVICE)
    except OSError as error:
        place = error.filename or "The output, or a temporary file"
        failure = StoreFailed(
            "system_failed", f"{place}: {error.strerror or error}.", _CHECK_LOG_ADVICE
        )
        # A reader such as `head` closes the pipe on purpose. The exit code is still no answer.
        is_quiet = isinstance(error, BrokenPipeError)
    return _print_error(failure, "--json" in arguments, is_quiet=is_quiet)


def _invoke_typer(arguments: list[str]) -> int:
    """Parse and run a command line, and return the command's exit code rather than typer's."""
    app = build_cli_app(arguments[0])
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
    if outcome == _InterruptError.exit_code:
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
        return _print_error(
            StoreFailed("system_failed", "Standard output is closed.", advice), False
        )
    for index, argument in enumerate(sys.argv):
        decoded = os.fsencode(argument).decode(errors="replace")
        if decoded.count("\ufffd") > argument.count("\ufffd"):
            error = BadInput(
                "usage", f"Argument {index} is not UTF-8 text.", "Rename or retype it."
            )
            return _print_error(error, "--json" in sys.argv)
    return run_command_line(sys.argv[1:])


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


def _print_error(error: HeldoutError, as_json: bool, *, is_quiet: bool = False) -> int:
    """Print an error to the streams that can still be written, and return the exit code."""
    is_written = True
    lines = [text.ErrorLine(f"{error.message} [{error.reason}]"), error.advice]
    try:
        text.print_lines([] if is_quiet else lines, sys.stderr)
    except OSError:
        is_written = False
    if as_json:
        fields = {
            "reason": error.reason,
            "message": escape_controls(error.message),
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

        text.print_lines([f"heldout {version('heldout')}"])
        raise typer.Exit


def _declare_root_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Keep a held-out test set in custody, spend it once on a plan, and prove the score.

    Exit codes: 0 done; 1 a rule or check said no; 2 bad input; 3 a head moved; 4 something failed.
    """
