"""A curation's decrypted contents: every candidate, and the outcome of its reviews."""

import hmac
from collections import defaultdict
from typing import Literal, NamedTuple

from msgspec.structs import replace

from heldout.curation.licences.repository_licence import is_permissive_licence
from heldout.curation.sealed_records import (
    POLYGLOT_ECOSYSTEM_NAME,
    CandidateCaseBatch,
    CandidateSecurityFix,
    ExcludedAdvisory,
    LlmOpinionOnCandidate,
    PatchedFunctionLocation,
    RepoLicenceAndSampledCommits,
    ReviewerVerdictOnCandidate,
)
from heldout.ledger.encoding import encode


class CandidateReviewOutcome(NamedTuple):
    state: Literal["waiting", "accepted", "excluded"]
    reason: str = ""
    detail: str = ""
    families: tuple[str, ...] = ()
    ecosystem: str = ""
    vulnerable: tuple[PatchedFunctionLocation, ...] = ()
    fixed: tuple[PatchedFunctionLocation, ...] = ()


class CurationCandidatesAndReviews:
    """A curation's candidates and reviews, added in ledger order. Later entries replace earlier."""

    def __init__(self) -> None:
        self.settings: CandidateCaseBatch | None = None
        """The curation's first batch of candidates, whose settings apply to every later batch."""
        self.is_public = False
        self.candidates: dict[str, CandidateSecurityFix] = {}
        self.batch_positions: dict[str, int] = {}
        self.repositories: dict[str, RepoLicenceAndSampledCommits] = {}
        self.exclusions: dict[tuple[str, str | None], ExcludedAdvisory] = {}
        self.named_commits: set[str] = set()
        self.attestations: dict[str, dict[str, ReviewerVerdictOnCandidate]] = defaultdict(dict)
        """The reviewers' answers, by candidate id and then by reviewer."""
        self.opinions: dict[str, list[LlmOpinionOnCandidate]] = defaultdict(list)
        self._ids: dict[tuple[str, str | None], str] = {}
        self._ecosystems: dict[str, dict[str, str]] = defaultdict(dict)
        self._licences: dict[str, dict[str, str]] = defaultdict(dict)

    @property
    def curation_hmac_secret(self) -> bytes:
        return bytes.fromhex(self.settings.key) if self.settings else b""

    def add_candidate_batch(self, position: int, batch: CandidateCaseBatch) -> None:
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
            candidate_id = self.compute_candidate_id(candidate)
            self._ids[subject] = candidate_id
            self.candidates[candidate_id] = candidate
            self.batch_positions[candidate_id] = position

    def compute_candidate_id(self, candidate: CandidateSecurityFix) -> str:
        # The id covers all that is attested to, so a review never carries over to other code.
        code = encode(replace(candidate, summary="", families=()))
        return f"c-{hmac.digest(self.curation_hmac_secret, code, 'sha256')[:6].hex()}"

    def add_candidate_reviews(
        self, reviewer: str, batches: tuple[int, ...], attestations: list[ReviewerVerdictOnCandidate]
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

    def sort_candidates_by_repository(self) -> dict[str, CandidateSecurityFix]:
        rows = self.candidates.items()
        return dict(sorted(rows, key=lambda row: (row[1].repository, row[1].advisory)))

    def list_candidates_in_repository(self, name: str) -> dict[str, CandidateSecurityFix]:
        return {key: fix for key, fix in self.candidates.items() if fix.repository == name}

    def get_reviewer_chosen_ecosystems(self, repository: str) -> list[str]:
        return sorted(set(self._ecosystems[repository].values()))

    def guess_repository_ecosystem(self, repository: str) -> str:
        """Return the ecosystem that reviewers picked, or else that with the most source files."""
        # Only a reviewer can say polyglot.
        files = self.repositories[repository].source_files
        choices = self.get_reviewer_chosen_ecosystems(repository) or sorted(files, key=files.__getitem__)[-1:]
        return choices[0] if choices else ""

    def get_repository_licence(self, repository: str) -> str:
        """Return a repository's licence. If reviewers differ, prefer one that is not permissive."""
        stated = sorted(self._licences[repository].values())
        return min(stated or [self.repositories[repository].licence], key=is_permissive_licence)

    def get_candidate_review_outcome(self, candidate_id: str) -> CandidateReviewOutcome:
        candidate, reviews = self.candidates[candidate_id], self.attestations[candidate_id]
        picked = self.get_reviewer_chosen_ecosystems(candidate.repository)
        if POLYGLOT_ECOSYSTEM_NAME in picked:
            return CandidateReviewOutcome("excluded", "insufficient", "its repository is polyglot")
        for reviewer, attestation in reviews.items():
            if objection := attestation.find_candidate_rejection_reason():
                return CandidateReviewOutcome("excluded", objection, attestation.note or f"so {reviewer} found")
        answers = {(a.families, a.unrelated) for a in reviews.values() if a.does_review_accept_candidate()}
        if not answers or not picked:
            return CandidateReviewOutcome("waiting", "unreviewed", "no reviewer has accepted it")
        if len(answers) > 1 or len(picked) > 1:
            what = "its scopes or sites" if len(answers) > 1 else "its repository's ecosystem"
            return CandidateReviewOutcome("excluded", "reviewers_disagree", f"they differ on {what}")
        [(families, unrelated)], [ecosystem] = answers, picked
        vulnerable, fixed = (
            tuple(s for s in side if s.ecosystem == ecosystem and not s.matches_any_function_name(unrelated))
            for side in (candidate.vulnerable, candidate.fixed)
        )
        if not vulnerable:
            return CandidateReviewOutcome("excluded", "other_ecosystem", f"none of its sites is in {ecosystem}")
        return CandidateReviewOutcome("accepted", "", "", families, ecosystem, vulnerable, fixed)
