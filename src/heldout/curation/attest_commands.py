"""Commands with which a reviewer reads candidates and attests to them."""

import shlex
import sys
from collections.abc import Callable, Iterator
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

CandidateId = Annotated[str, typer.Argument(metavar="CANDIDATE", help="Its id, or its advisory's.")]
_QUESTIONS = (
    "Is the defect there, before the fix?",
    "Does the fix remove it?",
    "Is it reachable in this repository?",
)


def review(
    ledger: Connection,
    name: Name,
    conflicts: Annotated[str, typer.Option(help='"none", or your conflicts of interest.')],
    table: Annotated[
        str | None, typer.Option(metavar="FILE", help="A table from `curate sheet`, filled in.")
    ] = None,
    again: Annotated[
        list[str] | None,
        typer.Option(metavar="CANDIDATE", help="Ask about this one, even if it was reviewed."),
    ] = None,
) -> CommandOutput:
    """Attest to candidates, at a prompt or from a table. Stop when you like: answers are kept."""
    from heldout.curation import attest

    if table:
        done = attest.attest(ledger, name, table, conflicts=conflicts)
    else:
        sitting = attest.Sitting(ledger, name, conflicts=conflicts)
        _sit(sitting, [sitting.shown(each).id for each in again or ()])
        done = sitting.result()
    line = f"Recorded {format_count(done.reviews, 'review')}. Waiting: {done.waiting}."
    return CommandOutput(done, [line, *text.next_steps(done.next)])


def sheet(
    ledger: Connection,
    name: Name,
    folder: Annotated[str, typer.Argument(metavar="FOLDER", help="A new folder to write to.")],
) -> CommandOutput:
    """Write a table to fill in, with each waiting candidate's diff beside it."""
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
    """Show each candidate's standing, and every exclusion with its reason. These are labels."""
    from heldout.curation import attest

    found = attest.candidates(ledger, name)

    def lines() -> Iterator[str]:
        yield from text.table(
            ("candidate", "advisory", "repository", "licence", "state", "scopes or reason"),
            (
                (
                    *(row.id, row.candidate.advisory, row.candidate.repository),
                    row.licence + " (opaque)" * row.opaque,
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
    candidate: CandidateId,
    file: Annotated[str, typer.Argument(metavar="FILE", help="What the model said, as text.")],
    model: Annotated[str, typer.Option(help="The model's name and version.")],
) -> CommandOutput:
    """Attach a model's opinion for the reviewer to read. It never decides."""
    from heldout.curation import attest

    done = attest.attach_opinion(ledger, name, candidate, file, model=model)
    line = "Attached, and sealed." if done.events else "It was attached before."
    return CommandOutput(done, [line, *text.next_steps(done.next)])


class _Skip(Exception):
    pass


def _sit(sitting: "Sitting", again: list[str]) -> None:
    """The prompt is on standard error, so that --json still prints one value."""
    from heldout.curation.attest import dossier

    names = again or sitting.waiting()
    for number, name in enumerate(names, 1):
        shown = sitting.shown(name)
        if shown.state != "waiting" and not again:
            continue
        pause()
        title, *rest = dossier(shown)
        lines = [
            "",
            text.Heading(f"[{number}/{len(names)}] {title}"),
            *map(text.diff_line, rest),
            "",
        ]
        text.show(lines, sys.stderr)
        try:
            sitting.attest([(name, _asked(sitting, shown, bool(again)))])
        except _Skip:
            continue
        except EOFError:
            return


def _asked(sitting: "Sitting", shown: "CandidateShown", again: bool) -> "Answers":
    from heldout.curation import review_answers as typed
    from heldout.curation.licences import spdx
    from heldout.files import spelling

    fix, given = shown.candidate, typed.Answers(shown.id)
    if again or not sitting.docket.ecosystems(fix.repository):
        question = "The repository's ecosystem: python, javascript or polyglot"
        ecosystem = typed.ecosystem_in(_ask(question, typed.ecosystem_in, shown.ecosystem))
        if ecosystem == "polyglot":
            return given._replace(ecosystem=ecosystem)
        licence = _ask("Its licence, in SPDX", spdx.licence, shown.licence)
        given = given._replace(ecosystem=ecosystem or "", licence=licence)
    for field, question in zip(given._fields[1:], _QUESTIONS, strict=False):
        answer = spelling.verdict(_ask(f"{question} y, n, s to skip or q to stop", _yes_or_no))
        given = given._replace(**{field: answer})  # type: ignore[arg-type]
        if not answer:
            sys.stderr.write("Why? Optional: ")
            sys.stderr.flush()
            return given._replace(note=sys.stdin.readline().strip()[:LONGEST_TEXT])
    picked = given.ecosystem or shown.ecosystem
    scopes = _ask(
        "Its families or CWEs",
        lambda words: typed.families_in(sitting.docket, fix, words, picked),
        fix.suggestion(),
    )
    functions = typed.suggest_functions(fix)
    if len(fix.functions()) > 1:
        question = "The functions that belong to the fix"
        functions = _ask(question, lambda words: typed.unrelated_in(fix, words), functions)
    return given._replace(scopes=scopes, functions=functions)


def _yes_or_no(answer: str) -> None:
    if answer.casefold() not in ("y", "yes", "n", "no"):
        raise BadInput("bad_value", "That is neither yes nor no.", "Type y or n.")


def _ask(question: str, check: Callable[[str], object], default: str = "") -> str:
    while True:
        sys.stderr.write(text.safe(question + f" [{default}]" * bool(default)) + ": ")
        sys.stderr.flush()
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
