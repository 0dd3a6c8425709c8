"""Reviewing candidates: what a reviewer sees, and recording what they attest."""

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
    """What a review picked for the repository, or else the likeliest."""
    licence: str
    opaque: bool
    reviews: dict[str, Attestation]
    opinions: list[Opinion]


class Candidates(Result, frozen=True):
    """These are labels."""

    curation: str
    candidates: list[CandidateShown]
    exclusions: list[Exclusion]


class Attested(Result, frozen=True):
    curation: str
    reviews: int
    """Recorded by this call. An answer that is on record already is not recorded again."""
    waiting: int
    next: list[NextStep]


class SheetWritten(Result, frozen=True):
    table: str
    candidates: int


class Sitting:
    """One reviewer's work on a curation. Each call of `attest` is one commit."""

    def __init__(self, ledger: Connection, name: str, *, conflicts: str = "none") -> None:
        self._ledger, self.name, self._conflicts = ledger, name, stated_conflicts(conflicts)
        reader = ledger.begin(ledger.view())
        self._step = reviewing_step(reader.step(), name)
        require_no_conflict(reader.state, self._conflicts)
        self.docket = docket_of(reader, name, opinions=True)
        self._recorded = 0

    def waiting(self) -> list[str]:
        """The candidates that wait, and that this reviewer did not produce."""
        docket = self.docket
        waiting = [key for key in docket.in_order() if docket.standing(key).state == "waiting"]
        own = [key for key in waiting if not may_review(self._step, docket.batch_of[key])]
        if waiting and own == waiting and not self._recorded:
            raise Refused(
                "own_candidate",
                f"{self._step.actor} produced every candidate of {self.name} that waits.",
                "Ask another reviewer.",
            )
        return [key for key in waiting if key not in own]

    def shown(self, candidate: str) -> CandidateShown:
        return _shown(self.docket, find(self.docket, candidate))

    def attest(self, given: Iterable[tuple[str, Answers]]) -> None:
        """All or none. Each comes with its place, for messages."""
        actor, docket = self._step.actor, self.docket
        new = [
            a for a in _checked(docket, given) if docket.attestations[a.candidate].get(actor) != a
        ]
        batches = tuple(sorted({docket.batch_of[each.candidate] for each in new}))

        def decide(transaction: Transaction) -> list[Event]:
            sealed = transaction.seal(encode(new), piece_part(self.name, "reviews", actor))
            return [CandidatesReviewed(self.name, sealed, batches, len(new), self._conflicts)]

        if new:
            self._ledger.commit(decide)
            docket.add_reviews(actor, batches, new)
            self._recorded += len(new)

    def result(self) -> Attested:
        waiting = sum(
            self.docket.standing(key).state == "waiting" for key in self.docket.candidates
        )
        steps = next_steps(self._ledger.view(), self.name)
        return Attested(self.name, self._recorded, waiting, steps)


def candidates(ledger: Connection, name: str) -> Candidates:
    """Every candidate with its diff and its standing, and every exclusion. Needs a key."""
    docket = docket_of(ledger.begin(ledger.view()), name, opinions=True)
    shown = [_shown(docket, key) for key in docket.in_order()]
    return Candidates(name, shown, list(docket.exclusions.values()))


def attest(
    ledger: Connection, name: str, answers: PathName | Sequence[Answers], *, conflicts: str
) -> Attested:
    """Record reviews, from a filled-in table or as given. They replace one's earlier answers."""
    sitting = Sitting(ledger, name, conflicts=conflicts)
    if isinstance(answers, str | PathLike):
        given = list(read_sheet(Path(answers)))
        if not given:
            raise BadInput("no_answers", f"{answers}: no row has an answer.", "Write yes or no.")
    else:
        given = [(f"The answers on {each.candidate}", each) for each in answers]
    sitting.attest(given)
    return sitting.result()


def write_sheet(ledger: Connection, name: str, folder: PathName) -> SheetWritten:
    """Write a table of what waits for this reviewer, and each candidate's diff, to a new folder."""
    sitting, folder = Sitting(ledger, name), Path(folder)
    names = sitting.waiting()
    files = {".gitignore": "*\n", "reviews.csv": "\ufeff" + sheet_of(sitting.docket, names)}
    files |= {f"{key}.diff": "\n".join(dossier(sitting.shown(key))) + "\n" for key in names}
    with new_folder(folder, 0o700):
        for file, text in files.items():
            with atomic_files.written(folder / file, 0o600) as out:
                out.write(text.encode())
    return SheetWritten(str(folder / "reviews.csv"), len(names))


def attach_opinion(
    ledger: Connection, name: str, candidate: str, file: PathName, *, model: str
) -> Recorded:
    """Attach what a model said of a candidate, by its digest. It decides nothing."""
    data, path = read_bytes(Path(file)), Path(file)
    opinion_text = redacted(as_text(data, path))[:_LONGEST_OPINION]
    said = stated_text(model, "--model"), digest(data), opinion_text

    def decide(transaction: Transaction) -> list[Event]:
        docket = docket_of(transaction, name, opinions=True)
        opinion = Opinion(find(docket, candidate), *said)
        if opinion in docket.opinions[opinion.candidate]:
            return []
        part = piece_part(name, "opinion", transaction.actor)
        return [OpinionAttached(name, transaction.seal(encode(opinion), part))]

    return outcome(ledger, ledger.commit(decide))


def dossier(shown: CandidateShown) -> list[str]:
    """All that a reviewer reads about a candidate. No line holds a control character but a tab."""
    fix = shown.candidate
    files = format_list(f"{name} {count}" for name, count in shown.source_files.items())
    lines = [
        f"{fix.advisory} in {fix.repository}, candidate {shown.id}",
        *fix.summary.splitlines(),
        f"Its advisory's families: {format_list(fix.families, 20)}.",
        f"From {fix.before} to {fix.after}",
        f"Source files: {files}. Licence: {shown.licence}{', held opaque' * shown.opaque}.",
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
    for opinion in shown.opinions:
        lines += ["", f"The opinion of {opinion.model}, which decides nothing ({opinion.digest}):"]
        lines += (f"  | {line}" for line in opinion.text.splitlines())
    return [readable(line).removesuffix("\n") for line in lines]


def _shown(docket: Docket, key: str) -> CandidateShown:
    candidate, standing = docket.candidates[key], docket.standing(key)
    licence = docket.licence(candidate.repository)
    return CandidateShown(
        key,
        *standing[:3],
        scopes=[f"{family}/{standing.ecosystem}" for family in standing.families],
        candidate=candidate,
        source_files=docket.repositories[candidate.repository].source_files,
        ecosystem=docket.likely_ecosystem(candidate.repository),
        licence=licence,
        opaque=not is_permissive(licence),
        reviews=dict(docket.attestations[key]),
        opinions=list(docket.opinions[key]),
    )


def _checked(docket: Docket, given: Iterable[tuple[str, Answers]]) -> list[Attestation]:
    """What one row says of a repository holds for its other rows, which must not say otherwise."""
    rows, said = [], dict[tuple[str, str], tuple[str, str]]()
    for where, answers in given:
        with located(where):
            name = find(docket, answers.candidate)
            repository = docket.candidates[name].repository
            facts = {
                (name, "answers"): where,
                (repository, "ecosystem"): ecosystem_in(answers.ecosystem),
                (repository, "licence"): answers.licence and spdx.licence(answers.licence),
            }
            for subject, value in facts.items():
                if value and (first := said.setdefault(subject, (value, where)))[0] != value:
                    cause = f"{first[1]} has other words on the {subject[1]} of {subject[0]}."
                    raise Misspelt(cause, "Make the two agree.", "contradiction")
            rows.append((where, repository, answers))
    attestations = []
    for where, repository, answers in rows:
        with located(where):
            ecosystem = said.get((repository, "ecosystem"), ("", ""))[0]
            attestations.append(attestation_of(docket, answers._replace(ecosystem=ecosystem)))
    return attestations
