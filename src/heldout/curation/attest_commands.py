"""Commands with which a reviewer reads candidates and attests to them."""

import shlex
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from heldout.client.connection import Connection
from heldout.curation.curate_commands import Name
from heldout.errors import BadInput, format_count
from heldout.ledger.encoding import LONGEST_TEXT
from heldout.terminal import text
from heldout.terminal.command import CommandOutput
from heldout.terminal.progress_meter import pause

if TYPE_CHECKING:
    from heldout.curation.attest import CandidateShown, Sitting
    from heldout.curation.review_answers import Answers

_REVIEW_QUESTIONS = {
    "defect_is_there": "Is the defect there, before the fix?",
    "fix_removes_it": "Does the fix remove it?",
    "is_reachable": "Is it reachable in this repository?",
}


def review(
    ledger: Connection,
    name: Name,
    conflicts: Annotated[str, typer.Option(help='"none", or your conflicts of interest.')],
    table: Annotated[
        str | None, typer.Option(metavar="FILE", help="A table from `curate sheet`, filled in.")
    ] = None,
    again: Annotated[
        list[str] | None,
        typer.Option(metavar="CANDIDATE", help="Review this candidate again."),
    ] = None,
) -> CommandOutput:
    """Review candidate fixes, at a prompt or from a table. Each answer is saved at once."""
    from heldout.curation import attest

    if table:
        done = attest.attest(ledger, name, table, conflicts=conflicts)
    else:
        session = attest.Sitting(ledger, name, conflicts=conflicts)
        _sit(session, again or [])
        done = session.result()
    line = f"Recorded {format_count(done.reviews, 'review')}. Waiting: {done.waiting}."
    return CommandOutput(done, [line, *text.next_steps(done.next)])


def sheet(
    ledger: Connection,
    name: Name,
    folder: Annotated[str, typer.Argument(metavar="FOLDER", help="A new folder to write to.")],
) -> CommandOutput:
    """Write a review table to fill in, and the diff of each waiting candidate, to a folder."""
    from heldout.curation import attest

    written = attest.write_sheet(ledger, name, folder)
    command = f"heldout curate review {name} --table {shlex.quote(written.table)} --conflicts none"
    lines = [
        f"Wrote {written.table}, and the diffs of {format_count(written.candidates, 'candidate')}.",
        *text.cautions(["These are labels, unsealed. Delete the folder when you are done."]),
        *text.then(command, "once you have filled in the three answers with yes or no"),
    ]
    return CommandOutput(written, lines)


def list_candidates(ledger: Connection, name: Name) -> CommandOutput:
    """List each candidate's review state, and each exclusion's reason. This shows labels."""
    from heldout.curation import attest

    found = attest.candidates(ledger, name)

    def lines() -> Iterator[str]:
        yield from text.table(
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
            yield from text.table(("excluded", "reason", "why"), rows)
        yield from text.then(f"heldout curate status {name}")

    return CommandOutput(found, lines())


def assist(
    ledger: Connection,
    name: Name,
    candidate: Annotated[str, typer.Argument(metavar="CANDIDATE", help="Its id or advisory id.")],
    file: Annotated[str, typer.Argument(metavar="FILE", help="What the model said, as text.")],
    model: Annotated[str, typer.Option(help="The model's name and version.")],
) -> CommandOutput:
    """Attach a model's opinion of a candidate for reviewers to read. It decides nothing."""
    from heldout.curation import attest

    done = attest.attach_opinion(ledger, name, candidate, file, model=model)
    line = "Attached the opinion." if done.events else "That opinion is already attached."
    return CommandOutput(done, [line, *text.next_steps(done.next)])


class _Skip(Exception):
    pass


def _sit(session: "Sitting", again: list[str]) -> None:
    # The prompt is on standard error, so that --json still prints one value.
    from heldout.curation.attest import describe_candidate, dossier
    from heldout.curation.review_answers import find

    queue = [find(session.curation, name) for name in again] or session.waiting()
    for number, candidate_id in enumerate(queue, 1):
        details = describe_candidate(session.curation, candidate_id)
        if details.state != "waiting" and not again:
            continue
        pause()
        title, *rest = dossier(details)
        heading = text.Heading(f"[{number}/{len(queue)}] {title}")
        text.show(["", heading, *map(text.diff_line, rest), ""], sys.stderr)
        try:
            session.attest([(candidate_id, _asked(session, details, bool(again)))])
        except _Skip:
            continue
        except EOFError:
            return


def _asked(session: "Sitting", details: "CandidateShown", again: bool) -> "Answers":
    from heldout.curation import review_answers
    from heldout.curation.licences import spdx
    from heldout.files import spelling

    fix, answers = details.candidate, review_answers.Answers(details.id)
    if again or not session.curation.ecosystems(fix.repository):
        question = "The repository's ecosystem: python, javascript or polyglot"
        typed = _ask(question, review_answers.ecosystem_in, details.ecosystem)
        ecosystem = review_answers.ecosystem_in(typed)
        if ecosystem == "polyglot":
            return answers._replace(ecosystem=ecosystem)
        licence = _ask("Its licence, in SPDX", spdx.licence, details.licence)
        answers = answers._replace(ecosystem=ecosystem or "", licence=licence)
    for field, question in _REVIEW_QUESTIONS.items():
        answer = spelling.verdict(_ask(f"{question} y, n, s to skip or q to stop", _yes_or_no))
        answers = answers._replace(**{field: answer})  # type: ignore[arg-type]
        if not answer:
            print("Why? Optional: ", end="", file=sys.stderr, flush=True)
            return answers._replace(note=sys.stdin.readline().strip()[:LONGEST_TEXT])
    picked = answers.ecosystem or details.ecosystem
    scopes = _ask(
        "Its families or CWEs",
        lambda words: review_answers.families_in(session.curation, fix, words, picked),
        fix.suggestion(),
    )
    functions = review_answers.suggest_functions(fix)
    if len(fix.functions()) > 1:
        question = "The functions that belong to the fix"
        functions = _ask(question, partial(review_answers.unrelated_in, fix), functions)
    return answers._replace(scopes=scopes, functions=functions)


def _yes_or_no(answer: str) -> None:
    if answer.casefold() not in ("y", "yes", "n", "no"):
        raise BadInput("bad_value", "That is neither yes nor no.", "Type y or n.")


def _ask(question: str, check: Callable[[str], object], default: str = "") -> str:
    while True:
        prompt = f"{question} [{default}]: " if default else f"{question}: "
        print(text.safe(prompt), end="", file=sys.stderr, flush=True)
        answer = sys.stdin.readline()
        if not answer or answer.strip().casefold() == "q":
            raise EOFError
        if answer.strip().casefold() == "s":
            raise _Skip
        try:
            check(answer := answer.strip() or default)
        except BadInput as error:
            text.show([text.Caution(str(error))], sys.stderr)
        else:
            return answer
