"""Turning a curation's accepted fixes and their ordinary changes into the cases of a freeze."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import cast

from heldout.curation.licences.repository_licence import is_permissive_licence
from heldout.curation.review_state import CandidateReviewOutcome, CurationCandidatesAndReviews
from heldout.curation.sealed_records import CandidateSecurityFix, SampledNonSecurityCommit, make_file_line_range
from heldout.kinds.detection.case_labels import CaseLabelLiteral
from heldout.kinds.detection.cases.listing import ParsedCaseListing, ParsedCaseRow
from heldout.kinds.sources import OmittedCase
from heldout.projections.results import Result


class OrdinaryChangeShortfall(Result, frozen=True):
    """A repository whose history has too few ordinary changes."""

    repository: str
    drawn: int
    wanted: int


def list_accepted_cases(
    curation: CurationCandidatesAndReviews,
) -> tuple[ParsedCaseListing, list[OrdinaryChangeShortfall]]:
    assert curation.settings
    cases, shortfalls = list[ParsedCaseRow](), list[OrdinaryChangeShortfall]()
    skipped = [OmittedCase(e.advisory, e.reason, e.detail) for e in curation.exclusions.values()]
    fixes: dict[tuple[str, str], set[tuple[str, str]]] = defaultdict(set)
    for name, candidate, outcome in list_candidate_review_outcomes(curation):
        if outcome.state == "accepted":
            cases += _make_vulnerable_and_fixed_cases(name, candidate, outcome)
            fixes[candidate.repository, outcome.ecosystem].add((candidate.before, candidate.after))
        else:
            skipped.append(OmittedCase(name, outcome.reason, outcome.detail))
    named, used = curation.named_commits, set[str]()
    hash_lengths = {len(commit) for commit in named}
    for (repository, ecosystem), accepted in sorted(fixes.items()):
        wanted = curation.settings.per_fix * len(accepted)
        drawn = [
            change
            for change in curation.repositories[repository].drawn.get(ecosystem, ())
            # Forks share commits, and a later batch may name one as a fix, even by a short hash.
            if change.commit not in used and not any(change.commit[:length] in named for length in hash_lengths)
        ][:wanted]
        used.update(change.commit for change in drawn)
        cases += (_make_case_from_ordinary_change(repository, ecosystem, change) for change in drawn)
        if len(drawn) < wanted:
            shortfalls.append(OrdinaryChangeShortfall(repository, len(drawn), wanted))
    licences = {repository: curation.get_repository_licence(repository) for repository, _ in fixes}
    listing = ParsedCaseListing(
        cases,
        "public" if curation.is_public else "private",
        curation.settings.kind,
        tuple((row.where, row) for row in sorted(skipped, key=lambda r: (r.where, r.reason))),
        ids_name_inputs=True,
        licences=licences,
        opaque=frozenset(name for name, licence in licences.items() if not is_permissive_licence(licence)),
        # What is left out here may be in another population one day.
        unnamed=frozenset(row.where for row in skipped),
    )
    return listing, shortfalls


def list_candidate_review_outcomes(
    curation: CurationCandidatesAndReviews,
) -> Iterator[tuple[str, CandidateSecurityFix, CandidateReviewOutcome]]:
    """Yield each candidate with its case name and review outcome, marking duplicates as excluded.

    Two advisories with the same commits or changed lines make one case in each family.
    """
    advisories = Counter(candidate.advisory for candidate in curation.candidates.values())
    first: dict[tuple[object, str], str] = {}
    for candidate_id, candidate in curation.sort_candidates_by_repository().items():
        outcome, name = curation.get_candidate_review_outcome(candidate_id), candidate.advisory
        if advisories[name] > 1:
            name += f"@{candidate.repository}"
        lines = tuple(line for line in candidate.patch.split("\n") if line[:1] in ("+", "-"))
        keys = [*candidate.commits, (candidate.repository, lines)]
        earlier = {f: first[key, f] for f in outcome.families for key in keys if (key, f) in first}
        new = tuple(family for family in outcome.families if family not in earlier)
        first.update({(key, family): name for family in new for key in keys})
        if earlier and not new:
            outcome = CandidateReviewOutcome("excluded", "duplicate", f"it is the fix of {min(earlier.values())}")
        yield name, candidate, outcome._replace(families=new)


def _make_vulnerable_and_fixed_cases(
    name: str, candidate: CandidateSecurityFix, outcome: CandidateReviewOutcome
) -> list[ParsedCaseRow]:
    """Return a fixed case (the fix's change) and a vulnerable case (its reverse) per family."""
    cases = []
    for family in outcome.families:
        suffix = f".{family}" if len(outcome.families) > 1 else ""
        for label, side, sites, base, head in (
            ("vulnerable", "prePatch", outcome.vulnerable, candidate.after, candidate.before),
            ("fixed", "postPatch", outcome.fixed, candidate.before, candidate.after),
        ):
            case = ParsedCaseRow(
                where=f"{name}, {side}",
                name=f"{name}.{side}{suffix}",
                label=cast(CaseLabelLiteral, label),
                places=tuple(make_file_line_range(site.path, site.line, site.end_line) for site in sites),
                repository=candidate.repository,
                commit=head,
                base=base,
                ecosystem=outcome.ecosystem,
                family=family,
                pair=f"{name}{suffix}",
                input_name=f"{name}.{side}",
            )
            cases.append(case)
    return cases


def _make_case_from_ordinary_change(repository: str, ecosystem: str, change: SampledNonSecurityCommit) -> ParsedCaseRow:
    name = f"{repository.replace('/', '__')}@{change.commit[:12]}.ordinary"
    return ParsedCaseRow(
        where=name,
        name=name,
        label="ordinary",
        places=change.touched,
        repository=repository,
        commit=change.commit,
        base=change.parent,
        ecosystem=ecosystem,
    )
