"""Showing candidate cases to a reviewer, and recording the answers that they give."""

from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Literal

from heldout.client.connection import Connection
from heldout.client.proposing import Recorded, outcome, stated_conflicts, stated_text
from heldout.client.transaction import Transaction
from heldout.curation.derivation.patches import readable
from heldout.curation.derivation.version_bumps import find_version_bumps
from heldout.curation.licences import spdx
from heldout.curation.licences.repository_licence import is_permissive
from heldout.curation.open_curation import docket_of
from heldout.curation.review_answers import Answers, attestation_of, ecosystem_in, find
from heldout.curation.review_sheet import read_sheet, sheet_of
from heldout.curation.review_state import Docket
from heldout.curation.sealed_records import Attestation, Candidate, Exclusion, Opinion
from heldout.custody.authority.part_readers import piece_part
from heldout.custody.populations.candidates import (
    CandidatesReviewed,
    OpinionAttached,
    may_review,
    reviewing_step,
)
from heldout.custody.reviews.review_policy import require_no_conflict
from heldout.errors import BadInput, Refused, format_list
from heldout.files.file_io import as_text, new_folder, read_bytes
from heldout.files.spelling import Misspelt, located
from heldout.ledger import atomic_files
from heldout.ledger.encoding import digest, encode
from heldout.ledger.events import Event
from heldout.paths import PathName
from heldout.projections.next_steps import NextStep, next_steps
from heldout.projections.results import Result
from heldout.redaction import redacted

_LONGEST_OPINION = 32 * 1024


class CandidateShown(Result, frozen=True):
    id: str
    state: Literal["waiting", "accepted", "excluded"]
    reason: str
    detail: str
    scopes: list[str]
    candidate: Candidate
    source_files: dict[str, int]
    ecosystem: str
    """The ecosystem that a reviewer picked for the repository, or else the likeliest."""
    licence: str
    opaque: bool
    reviews: dict[str, Attestation]
    opinions: list[Opinion]


class Candidates(Result, frozen=True):
    """A curation's candidates and exclusions. They reveal labels, so keep them private."""

    curation: str
    candidates: list[CandidateShown]
    exclusions: list[Exclusion]


class Attested(Result, frozen=True):
    curation: str
    reviews: int
    """The number of reviews that this call recorded. Unchanged answers are not recorded again."""
    waiting: int
    next: list[NextStep]


class SheetWritten(Result, frozen=True):
    table: str
    candidates: int


class Sitting:
    """One reviewer's pass over a curation's candidates, which saves answers as they are given."""

    def __init__(self, ledger: Connection, name: str, *, conflicts: str = "none") -> None:
        self._ledger, self.name, self._conflicts = ledger, name, stated_conflicts(conflicts)
        reader = ledger.begin(ledger.view())
        self._step = reviewing_step(reader.step(), name)
        require_no_conflict(reader.state, self._conflicts)
        self.curation = docket_of(reader, name, opinions=True)
        self._recorded = 0

    def waiting(self) -> list[str]:
        """Return the ids of the unreviewed candidates that this reviewer did not produce."""
        curation = self.curation
        waiting = [key for key in curation.in_order() if curation.standing(key).state == "waiting"]
        allowed = [key for key in waiting if may_review(self._step, curation.batch_positions[key])]
        if waiting and not allowed and not self._recorded:
            raise Refused(
                "own_candidate",
                f"{self._step.actor} produced every candidate of {self.name} that waits.",
                "Ask another reviewer.",
            )
        return allowed

    def attest(self, given: Iterable[tuple[str, Answers]]) -> None:
        """Record all the answers in one commit. Each comes with its location, for messages."""
        actor, curation = self._step.actor, self.curation
        new = [
            a
            for a in _checked(curation, given)
            if curation.attestations[a.candidate].get(actor) != a
        ]
        batches = tuple(sorted({curation.batch_positions[review.candidate] for review in new}))

        def decide(transaction: Transaction) -> list[Event]:
            sealed = transaction.seal(encode(new), piece_part(self.name, "reviews", actor))
            return [CandidatesReviewed(self.name, sealed, batches, len(new), self._conflicts)]

        if new:
            self._ledger.commit(decide)
            curation.add_reviews(actor, batches, new)
            self._recorded += len(new)

    def result(self) -> Attested:
        states = [self.curation.standing(key).state for key in self.curation.candidates]
        steps = next_steps(self._ledger.view(), self.name)
        return Attested(self.name, self._recorded, states.count("waiting"), steps)


def candidates(ledger: Connection, name: str) -> Candidates:
    """Return a curation's candidates, with their diffs and reviews, and its exclusions.

    These are labels, so reading them takes a key.
    """
    curation = docket_of(ledger.begin(ledger.view()), name, opinions=True)
    shown = [describe_candidate(curation, key) for key in curation.in_order()]
    return Candidates(name, shown, list(curation.exclusions.values()))


def attest(
    ledger: Connection, name: str, answers: PathName | Sequence[Answers], *, conflicts: str
) -> Attested:
    """Record your reviews of a curation's candidates, replacing your earlier answers on them.

    `answers` is a filled-in table from `write_sheet`, or a list of `Answers`.
    """
    session = Sitting(ledger, name, conflicts=conflicts)
    if isinstance(answers, str | PathLike):
        given = list(read_sheet(Path(answers)))
        if not given:
            raise BadInput("no_answers", f"{answers}: no row has an answer.", "Write yes or no.")
    else:
        given = [(f"The answers on {review.candidate}", review) for review in answers]
    session.attest(given)
    return session.result()


def write_sheet(ledger: Connection, name: str, folder: PathName) -> SheetWritten:
    """Write a review table of the waiting candidates, and the diff of each, to a new folder."""
    session, folder = Sitting(ledger, name), Path(folder)
    waiting = session.waiting()
    sheet = sheet_of(session.curation, waiting)
    files = {".gitignore": "*\n", "reviews.csv": "\ufeff" + sheet}
    files |= {
        f"{key}.diff": "\n".join(dossier(describe_candidate(session.curation, key))) + "\n"
        for key in waiting
    }
    with new_folder(folder, 0o700):
        for file, text in files.items():
            with atomic_files.written(folder / file, 0o600) as out:
                out.write(text.encode())
    return SheetWritten(str(folder / "reviews.csv"), len(waiting))


def attach_opinion(
    ledger: Connection, name: str, candidate: str, file: PathName, *, model: str
) -> Recorded:
    """Attach a model's opinion of a candidate for reviewers to read. It decides nothing."""
    data = read_bytes(Path(file))
    text = redacted(as_text(data, Path(file)))[:_LONGEST_OPINION]
    model = stated_text(model, "--model")

    def decide(transaction: Transaction) -> list[Event]:
        curation = docket_of(transaction, name, opinions=True)
        opinion = Opinion(find(curation, candidate), model, digest(data), text)
        if opinion in curation.opinions[opinion.candidate]:
            return []
        part = piece_part(name, "opinion", transaction.actor)
        return [OpinionAttached(name, transaction.seal(encode(opinion), part))]

    return outcome(ledger, ledger.commit(decide))


def dossier(details: CandidateShown) -> list[str]:
    """Return the lines that a reviewer reads about a candidate, with control characters escaped."""
    fix = details.candidate
    files = format_list(f"{name} {count}" for name, count in details.source_files.items())
    opaque = ", held opaque" if details.opaque else ""
    lines = [
        f"{fix.advisory} in {fix.repository}, candidate {details.id}",
        *fix.summary.splitlines(),
        f"Its advisory's families: {format_list(fix.families, 20)}.",
        f"From {fix.before} to {fix.after}",
        f"Source files: {files}. Licence: {details.licence}{opaque}.",
        *(f"Before: {s.function}, {s.path}:{s.line}-{s.end_line}" for s in fix.vulnerable),
        *(f"After:  {s.function}, {s.path}:{s.line}-{s.end_line}" for s in fix.fixed),
        *(f"{path} has syntax errors, so check its sites." for path in fix.unparsed),
        *(
            f"{path} only gets a new version number, so it is not suggested."
            for path in find_version_bumps(fix)
        ),
        "",
        *fix.patch.removesuffix("\n").split("\n"),
    ]
    for opinion in details.opinions:
        lines += ["", f"The opinion of {opinion.model}, which decides nothing ({opinion.digest}):"]
        lines += (f"  | {line}" for line in opinion.text.splitlines())
    return [readable(line) for line in lines]


def describe_candidate(curation: Docket, candidate_id: str) -> CandidateShown:
    candidate = curation.candidates[candidate_id]
    outcome = curation.standing(candidate_id)
    licence = curation.licence(candidate.repository)
    return CandidateShown(
        id=candidate_id,
        state=outcome.state,
        reason=outcome.reason,
        detail=outcome.detail,
        scopes=[f"{family}/{outcome.ecosystem}" for family in outcome.families],
        candidate=candidate,
        source_files=curation.repositories[candidate.repository].source_files,
        ecosystem=curation.likely_ecosystem(candidate.repository),
        licence=licence,
        opaque=not is_permissive(licence),
        reviews=dict(curation.attestations[candidate_id]),
        opinions=list(curation.opinions[candidate_id]),
    )


def _checked(curation: Docket, given: Iterable[tuple[str, Answers]]) -> list[Attestation]:
    """Validate a reviewer's answers. All the answers on one repository must agree about it."""
    rows, stated = [], dict[tuple[str, str], tuple[str, str]]()
    for where, answers in given:
        with located(where):
            candidate_id = find(curation, answers.candidate)
            repository = curation.candidates[candidate_id].repository
            for topic, subject, value in (
                ("answers", candidate_id, where),
                ("ecosystem", repository, ecosystem_in(answers.ecosystem)),
                ("licence", repository, answers.licence and spdx.licence(answers.licence)),
            ):
                if value:
                    first_value, first_place = stated.setdefault((topic, subject), (value, where))
                    if value != first_value:
                        cause = f"{first_place} conflicts with this on the {topic} of {subject}."
                        raise Misspelt(cause, "Make the two agree.", "contradiction")
            rows.append((where, repository, answers))
    attestations = []
    for where, repository, answers in rows:
        with located(where):
            ecosystem, _ = stated.get(("ecosystem", repository), ("", ""))
            attestations.append(attestation_of(curation, answers._replace(ecosystem=ecosystem)))
    return attestations
