"""Showing candidate cases to a reviewer, and recording the answers that they give."""

from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Literal

from heldout.client.connection import Connection
from heldout.client.proposing import (
    Recorded,
    build_recorded_events_result,
    clean_conflict_of_interest_text,
    redact_and_validate_free_text,
)
from heldout.client.transaction import Transaction
from heldout.curation.derivation.patches import escape_and_truncate_line
from heldout.curation.derivation.version_bumps import find_version_bump_only_files
from heldout.curation.licences import spdx
from heldout.curation.licences.repository_licence import is_permissive_licence
from heldout.curation.open_curation import load_decrypted_curation
from heldout.curation.review_answers import (
    Answers,
    build_review_from_answers,
    parse_reviewer_ecosystem_answer,
    resolve_candidate_case_id,
)
from heldout.curation.review_sheet import format_candidate_review_csv, read_reviewer_answers_csv
from heldout.curation.review_state import CurationCandidatesAndReviews
from heldout.curation.sealed_records import (
    CandidateSecurityFix,
    ExcludedAdvisory,
    LlmOpinionOnCandidate,
    ReviewerVerdictOnCandidate,
)
from heldout.custody.authority.part_readers import make_sealed_curation_descriptor
from heldout.custody.populations.candidates import (
    CandidatesReviewed,
    OpinionAttached,
    may_review_candidate_batch,
    require_candidate_reviewer_role,
)
from heldout.custody.reviews.review_policy import require_no_conflict_of_interest
from heldout.errors import BadInput, Refused, format_list
from heldout.files.file_io import create_output_folder, decode_file_bytes_to_text, read_file_bytes
from heldout.files.spelling import BadValue, prefix_errors_with_location
from heldout.ledger import atomic_files
from heldout.ledger.encoding import digest, encode
from heldout.ledger.events import Event
from heldout.paths import PathName
from heldout.projections.next_steps import SuggestedNextCommand, list_suggested_next_commands
from heldout.projections.results import Result
from heldout.redaction import redact_secrets

_MAX_MODEL_OPINION_CHARS = 32 * 1024


class CandidateCaseWithReviews(Result, frozen=True):
    id: str
    state: Literal["waiting", "accepted", "excluded"]
    reason: str
    detail: str
    scopes: list[str]
    candidate: CandidateSecurityFix
    source_files: dict[str, int]
    ecosystem: str
    """The ecosystem that a reviewer picked for the repository, or else the likeliest."""
    licence: str
    opaque: bool
    reviews: dict[str, ReviewerVerdictOnCandidate]
    opinions: list[LlmOpinionOnCandidate]


class Candidates(Result, frozen=True):
    """A curation's candidates and exclusions. They reveal labels, so keep them private."""

    curation: str
    candidates: list[CandidateCaseWithReviews]
    exclusions: list[ExcludedAdvisory]


class Attested(Result, frozen=True):
    curation: str
    reviews: int
    """The number of reviews that this call recorded. Unchanged answers are not recorded again."""
    waiting: int
    next: list[SuggestedNextCommand]


class SheetWritten(Result, frozen=True):
    table: str
    candidates: int


class CandidateReviewSession:
    """One reviewer's pass over a curation's candidates, which saves answers as they are given."""

    def __init__(self, ledger: Connection, name: str, *, conflicts: str = "none") -> None:
        self._ledger, self.name, self._conflicts = ledger, name, clean_conflict_of_interest_text(conflicts)
        reader = ledger.begin_ledger_transaction(ledger.view())
        self._step = require_candidate_reviewer_role(reader.make_rule_checking_step(), name)
        require_no_conflict_of_interest(reader.state, self._conflicts)
        self.curation = load_decrypted_curation(reader, name, opinions=True)
        self._recorded = 0

    def list_unreviewed_candidate_ids(self) -> list[str]:
        """Return the ids of the unreviewed candidates that this reviewer did not produce."""
        curation = self.curation
        waiting = [
            key
            for key in curation.sort_candidates_by_repository()
            if curation.get_candidate_review_outcome(key).state == "waiting"
        ]
        allowed = [key for key in waiting if may_review_candidate_batch(self._step, curation.batch_positions[key])]
        if waiting and not allowed and not self._recorded:
            raise Refused(
                "own_candidate",
                f"{self._step.actor} produced every candidate of {self.name} that waits.",
                "Ask another reviewer.",
            )
        return allowed

    def save_reviewer_answers(self, given: Iterable[tuple[str, Answers]]) -> None:
        """Record all the answers in one commit. Each comes with its location, for messages."""
        actor, curation = self._step.actor, self.curation
        new = [
            a
            for a in _validate_all_reviewer_answers(curation, given)
            if curation.attestations[a.candidate].get(actor) != a
        ]
        batches = tuple(sorted({curation.batch_positions[review.candidate] for review in new}))

        def decide(transaction: Transaction) -> list[Event]:
            sealed = transaction.encrypt_and_stage_content(
                encode(new), make_sealed_curation_descriptor(self.name, "reviews", actor)
            )
            return [CandidatesReviewed(self.name, sealed, batches, len(new), self._conflicts)]

        if new:
            self._ledger.commit_ledger_events(decide)
            curation.add_candidate_reviews(actor, batches, new)
            self._recorded += len(new)

    def count_saved_and_waiting_reviews(self) -> Attested:
        states = [self.curation.get_candidate_review_outcome(key).state for key in self.curation.candidates]
        steps = list_suggested_next_commands(self._ledger.view(), self.name)
        return Attested(self.name, self._recorded, states.count("waiting"), steps)


def candidates(ledger: Connection, name: str) -> Candidates:
    """Return a curation's candidates, with their diffs and reviews, and its exclusions.

    These are labels, so reading them takes a key.
    """
    curation = load_decrypted_curation(ledger.begin_ledger_transaction(ledger.view()), name, opinions=True)
    shown = [gather_candidate_review_details(curation, key) for key in curation.sort_candidates_by_repository()]
    return Candidates(name, shown, list(curation.exclusions.values()))


def attest(ledger: Connection, name: str, answers: PathName | Sequence[Answers], *, conflicts: str) -> Attested:
    """Record your reviews of a curation's candidates, replacing your earlier answers on them.

    `answers` is a filled-in table from `write_sheet`, or a list of `Answers`.
    """
    session = CandidateReviewSession(ledger, name, conflicts=conflicts)
    if isinstance(answers, str | PathLike):
        given = list(read_reviewer_answers_csv(Path(answers)))
        if not given:
            raise BadInput("no_answers", f"{answers}: no row has an answer.", "Write yes or no.")
    else:
        given = [(f"The answers on {review.candidate}", review) for review in answers]
    session.save_reviewer_answers(given)
    return session.count_saved_and_waiting_reviews()


def write_sheet(ledger: Connection, name: str, folder: PathName) -> SheetWritten:
    """Write a review table of the waiting candidates, and the diff of each, to a new folder."""
    session, folder = CandidateReviewSession(ledger, name), Path(folder)
    waiting = session.list_unreviewed_candidate_ids()
    sheet = format_candidate_review_csv(session.curation, waiting)
    files = {".gitignore": "*\n", "reviews.csv": "\ufeff" + sheet}
    files |= {
        f"{key}.diff": "\n".join(format_candidate_for_reviewer(gather_candidate_review_details(session.curation, key)))
        + "\n"
        for key in waiting
    }
    with create_output_folder(folder, 0o700):
        for file, text in files.items():
            with atomic_files.write_file_atomically(folder / file, 0o600) as out:
                out.write(text.encode())
    return SheetWritten(str(folder / "reviews.csv"), len(waiting))


def attach_opinion(ledger: Connection, name: str, candidate: str, file: PathName, *, model: str) -> Recorded:
    """Attach a model's opinion of a candidate for reviewers to read. It decides nothing."""
    data = read_file_bytes(Path(file))
    text = redact_secrets(decode_file_bytes_to_text(data, Path(file)))[:_MAX_MODEL_OPINION_CHARS]
    model = redact_and_validate_free_text(model, "--model")

    def decide(transaction: Transaction) -> list[Event]:
        curation = load_decrypted_curation(transaction, name, opinions=True)
        opinion = LlmOpinionOnCandidate(resolve_candidate_case_id(curation, candidate), model, digest(data), text)
        if opinion in curation.opinions[opinion.candidate]:
            return []
        part = make_sealed_curation_descriptor(name, "opinion", transaction.actor)
        return [OpinionAttached(name, transaction.encrypt_and_stage_content(encode(opinion), part))]

    return build_recorded_events_result(ledger, ledger.commit_ledger_events(decide))


def format_candidate_for_reviewer(details: CandidateCaseWithReviews) -> list[str]:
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
            for path in find_version_bump_only_files(fix)
        ),
        "",
        *fix.patch.removesuffix("\n").split("\n"),
    ]
    for opinion in details.opinions:
        lines += ["", f"The opinion of {opinion.model}, which decides nothing ({opinion.digest}):"]
        lines += (f"  | {line}" for line in opinion.text.splitlines())
    return [escape_and_truncate_line(line) for line in lines]


def gather_candidate_review_details(
    curation: CurationCandidatesAndReviews, candidate_id: str
) -> CandidateCaseWithReviews:
    candidate = curation.candidates[candidate_id]
    outcome = curation.get_candidate_review_outcome(candidate_id)
    licence = curation.get_repository_licence(candidate.repository)
    return CandidateCaseWithReviews(
        id=candidate_id,
        state=outcome.state,
        reason=outcome.reason,
        detail=outcome.detail,
        scopes=[f"{family}/{outcome.ecosystem}" for family in outcome.families],
        candidate=candidate,
        source_files=curation.repositories[candidate.repository].source_files,
        ecosystem=curation.guess_repository_ecosystem(candidate.repository),
        licence=licence,
        opaque=not is_permissive_licence(licence),
        reviews=dict(curation.attestations[candidate_id]),
        opinions=list(curation.opinions[candidate_id]),
    )


def _validate_all_reviewer_answers(
    curation: CurationCandidatesAndReviews, given: Iterable[tuple[str, Answers]]
) -> list[ReviewerVerdictOnCandidate]:
    """Validate a reviewer's answers. All the answers on one repository must agree about it."""
    rows, stated = [], dict[tuple[str, str], tuple[str, str]]()
    for where, answers in given:
        with prefix_errors_with_location(where):
            candidate_id = resolve_candidate_case_id(curation, answers.candidate)
            repository = curation.candidates[candidate_id].repository
            for topic, subject, value in (
                ("answers", candidate_id, where),
                ("ecosystem", repository, parse_reviewer_ecosystem_answer(answers.ecosystem)),
                ("licence", repository, answers.licence and spdx.normalize_spdx_expression(answers.licence)),
            ):
                if value:
                    first_value, first_place = stated.setdefault((topic, subject), (value, where))
                    if value != first_value:
                        cause = f"{first_place} conflicts with this on the {topic} of {subject}."
                        raise BadValue(cause, "Make the two agree.", "contradiction")
            rows.append((where, repository, answers))
    attestations = []
    for where, repository, answers in rows:
        with prefix_errors_with_location(where):
            ecosystem, _ = stated.get(("ecosystem", repository), ("", ""))
            attestations.append(build_review_from_answers(curation, answers._replace(ecosystem=ecosystem)))
    return attestations
