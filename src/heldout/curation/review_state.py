"""A curation's decrypted contents: every candidate, and the outcome of its reviews."""

import hmac
from collections import defaultdict
from typing import Literal, NamedTuple

from msgspec.structs import replace

from heldout.curation.licences.repository_licence import is_permissive
from heldout.curation.sealed_records import (
    POLYGLOT,
    Attestation,
    Candidate,
    CandidateBatch,
    Exclusion,
    FixSite,
    ModelOpinion,
    RepositoryFacts,
)
from heldout.ledger.encoding import encode


class ReviewOutcome(NamedTuple):
    state: Literal["waiting", "accepted", "excluded"]
    reason: str = ""
    detail: str = ""
    families: tuple[str, ...] = ()
    ecosystem: str = ""
    vulnerable: tuple[FixSite, ...] = ()
    fixed: tuple[FixSite, ...] = ()


class CurationState:
    """A curation's candidates and reviews, added in ledger order. Later entries replace earlier."""

    def __init__(self) -> None:
        self.settings: CandidateBatch | None = None
        """The curation's first batch of candidates, whose settings apply to every later batch."""
        self.is_public = False
        self.candidates: dict[str, Candidate] = {}
        self.batch_positions: dict[str, int] = {}
        self.repositories: dict[str, RepositoryFacts] = {}
        self.exclusions: dict[tuple[str, str | None], Exclusion] = {}
        self.named_commits: set[str] = set()
        self.attestations: dict[str, dict[str, Attestation]] = defaultdict(dict)
        """The reviewers' answers, by candidate id and then by reviewer."""
        self.opinions: dict[str, list[ModelOpinion]] = defaultdict(list)
        self._ids: dict[tuple[str, str | None], str] = {}
        self._ecosystems: dict[str, dict[str, str]] = defaultdict(dict)
        self._licences: dict[str, dict[str, str]] = defaultdict(dict)

    @property
    def key(self) -> bytes:
        return bytes.fromhex(self.settings.key) if self.settings else b""

    def add_batch(self, position: int, batch: CandidateBatch) -> None:
        self.settings = self.settings or batch
        self.is_public |= batch.visibility == "public"
        for facts in batch.repositories:
            if self.repositories.get(facts.name, facts).licence != facts.licence:
                self._licences.pop(facts.name, None)
            self.repositories[facts.name] = facts
        self.named_commits.update(batch.named)
        for exclusion in batch.exclusions:
            subject = exclusion.advisory, exclusion.repository
            if exclusion.reason == "withdrawn":
                self.candidates.pop(self._ids.pop(subject, ""), None)
            # A clone that is missing today takes nothing from what was derived before.
            if subject not in self._ids:
                self.exclusions[subject] = exclusion
        for candidate in batch.candidates:
            subject = candidate.advisory, candidate.repository
            self.candidates.pop(self._ids.get(subject, ""), None)
            self.exclusions.pop(subject, None)
            self.exclusions.pop((candidate.advisory, None), None)
            candidate_id = self.hash_candidate(candidate)
            self._ids[subject] = candidate_id
            self.candidates[candidate_id] = candidate
            self.batch_positions[candidate_id] = position

    def hash_candidate(self, candidate: Candidate) -> str:
        # The id covers all that is attested to, so a review never carries over to other code.
        code = encode(replace(candidate, summary="", families=()))
        return f"c-{hmac.digest(self.key, code, 'sha256')[:6].hex()}"

    def add_reviews(
        self, reviewer: str, batches: tuple[int, ...], attestations: list[Attestation]
    ) -> None:
        for attestation in attestations:
            # The rule knows only the batches, so a review of any other candidate does not count.
            candidate_id = attestation.candidate
            if candidate_id in self.candidates and self.batch_positions[candidate_id] in batches:
                self.attestations[candidate_id][reviewer] = attestation
                repository = self.candidates[candidate_id].repository
                if attestation.ecosystem:
                    self._ecosystems[repository][reviewer] = attestation.ecosystem
                if attestation.licence:
                    self._licences[repository][reviewer] = attestation.licence

    def sort_candidates(self) -> dict[str, Candidate]:
        rows = self.candidates.items()
        return dict(sorted(rows, key=lambda row: (row[1].repository, row[1].advisory)))

    def filter_by_repository(self, name: str) -> dict[str, Candidate]:
        return {key: fix for key, fix in self.candidates.items() if fix.repository == name}

    def get_ecosystems(self, repository: str) -> list[str]:
        return sorted(set(self._ecosystems[repository].values()))

    def guess_ecosystem(self, repository: str) -> str:
        """Return the ecosystem that reviewers picked, or else that with the most source files."""
        # Only a reviewer can say polyglot.
        files = self.repositories[repository].source_files
        choices = self.get_ecosystems(repository) or sorted(files, key=files.__getitem__)[-1:]
        return choices[0] if choices else ""

    def get_licence(self, repository: str) -> str:
        """Return a repository's licence. If reviewers differ, prefer one that is not permissive."""
        stated = sorted(self._licences[repository].values())
        return min(stated or [self.repositories[repository].licence], key=is_permissive)

    def get_outcome(self, candidate_id: str) -> ReviewOutcome:
        candidate, reviews = self.candidates[candidate_id], self.attestations[candidate_id]
        picked = self.get_ecosystems(candidate.repository)
        if POLYGLOT in picked:
            return ReviewOutcome("excluded", "insufficient", "its repository is polyglot")
        for reviewer, attestation in reviews.items():
            if objection := attestation.find_objection():
                return ReviewOutcome(
                    "excluded", objection, attestation.note or f"so {reviewer} found"
                )
        answers = {(a.families, a.unrelated) for a in reviews.values() if a.accepts_candidate()}
        if not answers or not picked:
            return ReviewOutcome("waiting", "unreviewed", "no reviewer has accepted it")
        if len(answers) > 1 or len(picked) > 1:
            what = "its scopes or sites" if len(answers) > 1 else "its repository's ecosystem"
            return ReviewOutcome("excluded", "reviewers_disagree", f"they differ on {what}")
        [(families, unrelated)], [ecosystem] = answers, picked
        vulnerable, fixed = (
            tuple(s for s in side if s.ecosystem == ecosystem and not s.matches_any_name(unrelated))
            for side in (candidate.vulnerable, candidate.fixed)
        )
        if not vulnerable:
            return ReviewOutcome(
                "excluded", "other_ecosystem", f"none of its sites is in {ecosystem}"
            )
        return ReviewOutcome("accepted", "", "", families, ecosystem, vulnerable, fixed)
