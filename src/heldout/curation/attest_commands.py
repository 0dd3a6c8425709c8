"""Commands with which a reviewer reads candidates and attests to them."""

import shlex
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from heldout.client.connection import Connection
from heldout.curation.curate_commands import CurationNameCliArgument
from heldout.errors import BadInput, format_count
from heldout.escaping import escape_control_characters
from heldout.ledger.encoding import MAX_TEXT_FIELD_CHARS
from heldout.terminal import text
from heldout.terminal.command import CommandOutput
from heldout.terminal.progress_meter import pause_progress_bar

if TYPE_CHECKING:
    from heldout.curation.attest import CandidateCaseWithReviews, CandidateReviewSession
    from heldout.curation.review_answers import Answers

_CANDIDATE_REVIEW_QUESTIONS = {
    "defect_is_there": "Is the defect there, before the fix?",
    "fix_removes_it": "Does the fix remove it?",
    "is_reachable": "Is it reachable in this repository?",
}


def review_candidate_cases_command(
    ledger: Connection,
    name: CurationNameCliArgument,
    conflicts: Annotated[str, typer.Option(help='"none", or your conflicts of interest.')],
    table: Annotated[str | None, typer.Option(metavar="FILE", help="A table from `curate sheet`, filled in.")] = None,
    again: Annotated[list[str] | None, typer.Option(metavar="CANDIDATE", help="Review this candidate again.")] = None,
) -> CommandOutput:
    """Review candidate fixes, at a prompt or from a table. Each answer is saved at once."""
    from heldout.curation import attest

    if table:
        done = attest.attest(ledger, name, table, conflicts=conflicts)
    else:
        session = attest.CandidateReviewSession(ledger, name, conflicts=conflicts)
        _prompt_to_review_each_candidate(session, again or [])
        done = session.count_saved_and_waiting_reviews()
    line = f"Recorded {format_count(done.reviews, 'review')}. Waiting: {done.waiting}."
    return CommandOutput(done, [line, *text.format_next_command_hints(done.next)])


def write_review_csv_command(
    ledger: Connection,
    name: CurationNameCliArgument,
    folder: Annotated[str, typer.Argument(metavar="FOLDER", help="A new folder to write to.")],
) -> CommandOutput:
    """Write a review table to fill in, and the diff of each waiting candidate, to a folder."""
    from heldout.curation import attest

    written = attest.write_sheet(ledger, name, folder)
    command = f"heldout curate review {name} --table {shlex.quote(written.table)} --conflicts none"
    lines = [
        f"Wrote {written.table}, and the diffs of {format_count(written.candidates, 'candidate')}.",
        *text.format_warning_lines(["These are labels, unsealed. Delete the folder when you are done."]),
        *text.format_next_command_hint(command, "once you have filled in the three answers with yes or no"),
    ]
    return CommandOutput(written, lines)


def list_candidate_cases_command(ledger: Connection, name: CurationNameCliArgument) -> CommandOutput:
    """List each candidate's review state, and each exclusion's reason. This shows labels."""
    from heldout.curation import attest

    found = attest.candidates(ledger, name)

    def lines() -> Iterator[str]:
        yield from text.format_table(
            ("candidate", "advisory", "repository", "licence", "state", "scopes or reason"),
            (
                (
                    *(row.id, row.candidate.advisory, row.candidate.repository),
                    f"{row.licence} (opaque)" if row.opaque else row.licence,
                    row.state,
                    " ".join(row.scopes) or f"{row.reason}: {row.detail}",
                )
                for row in found.candidates
            ),
        )
        if found.exclusions:
            yield ""
            rows = ((row.advisory, row.reason, row.detail) for row in found.exclusions)
            yield from text.format_table(("excluded", "reason", "why"), rows)
        yield from text.format_next_command_hint(f"heldout curate status {name}")

    return CommandOutput(found, lines())


def attach_llm_opinion_to_candidate(
    ledger: Connection,
    name: CurationNameCliArgument,
    candidate: Annotated[str, typer.Argument(metavar="CANDIDATE", help="Its id or advisory id.")],
    file: Annotated[str, typer.Argument(metavar="FILE", help="What the model said, as text.")],
    model: Annotated[str, typer.Option(help="The model's name and version.")],
) -> CommandOutput:
    """Attach a model's opinion of a candidate for reviewers to read. It decides nothing."""
    from heldout.curation import attest

    done = attest.attach_opinion(ledger, name, candidate, file, model=model)
    line = "Attached the opinion." if done.events else "That opinion is already attached."
    return CommandOutput(done, [line, *text.format_next_command_hints(done.next)])


class _ReviewerSkippedCandidateError(Exception):
    pass


def _prompt_to_review_each_candidate(session: "CandidateReviewSession", again: list[str]) -> None:
    # The prompt is on standard error, so that --json still prints one value.
    from heldout.curation.attest import format_candidate_for_reviewer, gather_candidate_review_details
    from heldout.curation.review_answers import resolve_candidate_case_id

    queue = [
        resolve_candidate_case_id(session.curation, name) for name in again
    ] or session.list_unreviewed_candidate_ids()
    for number, candidate_id in enumerate(queue, 1):
        details = gather_candidate_review_details(session.curation, candidate_id)
        if details.state != "waiting" and not again:
            continue
        pause_progress_bar()
        title, *rest = format_candidate_for_reviewer(details)
        heading = text.BoldHeadingLine(f"[{number}/{len(queue)}] {title}")
        text.print_lines(["", heading, *map(text.style_diff_line, rest), ""], sys.stderr)
        try:
            session.save_reviewer_answers(
                [(candidate_id, _prompt_for_candidate_answers(session, details, bool(again)))]
            )
        except _ReviewerSkippedCandidateError:
            continue
        except EOFError:
            return


def _prompt_for_candidate_answers(
    session: "CandidateReviewSession", details: "CandidateCaseWithReviews", again: bool
) -> "Answers":
    from heldout.curation import review_answers
    from heldout.curation.licences import spdx
    from heldout.files import spelling

    fix, answers = details.candidate, review_answers.Answers(details.id)
    if again or not session.curation.get_reviewer_chosen_ecosystems(fix.repository):
        question = "The repository's ecosystem: python, javascript or polyglot"
        typed = _ask_until_valid(question, review_answers.parse_reviewer_ecosystem_answer, details.ecosystem)
        ecosystem = review_answers.parse_reviewer_ecosystem_answer(typed)
        if ecosystem == "polyglot":
            return answers._replace(ecosystem=ecosystem)
        licence = _ask_until_valid("Its licence, in SPDX", spdx.normalize_spdx_expression, details.licence)
        answers = answers._replace(ecosystem=ecosystem or "", licence=licence)
    for field, question in _CANDIDATE_REVIEW_QUESTIONS.items():
        answer = spelling.parse_true_false_verdict(
            _ask_until_valid(f"{question} y, n, s to skip or q to stop", _require_yes_or_no_answer)
        )
        answers = answers._replace(**{field: answer})  # type: ignore[arg-type]
        if not answer:
            print("Why? Optional: ", end="", file=sys.stderr, flush=True)
            return answers._replace(note=sys.stdin.readline().strip()[:MAX_TEXT_FIELD_CHARS])
    picked = answers.ecosystem or details.ecosystem
    scopes = _ask_until_valid(
        "Its families or CWEs",
        lambda words: review_answers.parse_vulnerability_families(session.curation, fix, words, picked),
        fix.suggest_vulnerability_family(),
    )
    functions = review_answers.suggest_functions_belonging_to_fix(fix)
    if len(fix.list_patched_function_names()) > 1:
        question = "The functions that belong to the fix"
        functions = _ask_until_valid(question, partial(review_answers.find_functions_unrelated_to_fix, fix), functions)
    return answers._replace(scopes=scopes, functions=functions)


def _require_yes_or_no_answer(answer: str) -> None:
    if answer.casefold() not in ("y", "yes", "n", "no"):
        raise BadInput("bad_value", "That is neither yes nor no.", "Type y or n.")


def _ask_until_valid(question: str, check: Callable[[str], object], default: str = "") -> str:
    while True:
        prompt = f"{question} [{default}]: " if default else f"{question}: "
        print(escape_control_characters(prompt), end="", file=sys.stderr, flush=True)
        answer = sys.stdin.readline()
        if not answer or answer.strip().casefold() == "q":
            raise EOFError
        if answer.strip().casefold() == "s":
            raise _ReviewerSkippedCandidateError
        try:
            check(answer := answer.strip() or default)
        except BadInput as error:
            text.print_lines([text.YellowWarningLine(str(error))], sys.stderr)
        else:
            return answer
