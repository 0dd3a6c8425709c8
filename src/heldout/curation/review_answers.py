"""Parsing a reviewer's answers on a candidate, as typed at the prompt or in a table."""

import re
from typing import NamedTuple

from msgspec.structs import replace

from heldout.curation.derivation.version_bumps import find_version_bump_only_files
from heldout.curation.licences import spdx
from heldout.curation.review_state import CurationCandidatesAndReviews
from heldout.curation.sealed_records import POLYGLOT_ECOSYSTEM_NAME, CandidateSecurityFix, ReviewerVerdictOnCandidate
from heldout.errors import format_list
from heldout.files import spelling
from heldout.files.spelling import BadValue, quote_value
from heldout.kinds.detection.case_labels import ANY_CWE_FAMILY_NAME
from heldout.kinds.detection.families import CweFamilyTable
from heldout.ledger.encoding import MAX_TEXT_FIELD_CHARS
from heldout.redaction import redact_secrets

_ECOSYSTEM_CHOICES = "python", "javascript", POLYGLOT_ECOSYSTEM_NAME
_INVALID_ECOSYSTEM_ADVICE = f"Give one of: {format_list(_ECOSYSTEM_CHOICES)}."


class Answers(NamedTuple):
    """A reviewer's answers on one candidate. After one False, the rest may be left out."""

    candidate: str
    """The id of the reviewed candidate, or of its advisory."""
    defect_is_there: bool | None = None
    fix_removes_it: bool | None = None
    is_reachable: bool | None = None
    scopes: str = ""
    """The fix's scopes, separated by commas. Each is a family, a CWE or family/ecosystem."""
    ecosystem: str = ""
    """The repository's ecosystem (python, javascript or polyglot), needed with its first fix."""
    functions: str = ""
    """The functions that belong to the fix, separated by semicolons. Default: those suggested."""
    licence: str = ""
    note: str = ""


def resolve_candidate_case_id(curation: CurationCandidatesAndReviews, name: str) -> str:
    folded = name.strip().casefold()
    found = [k for k, c in curation.candidates.items() if folded in (k, c.advisory.casefold())]
    if len(found) != 1:
        cause = f"{quote_value(name)} matches {'more than one' if found else 'no'} candidate."
        raise BadValue(cause, "Use an id from `heldout curate list`.", "no_such_candidate")
    return found[0]


def build_review_from_answers(curation: CurationCandidatesAndReviews, answers: Answers) -> ReviewerVerdictOnCandidate:
    candidate_id = resolve_candidate_case_id(curation, answers.candidate)
    candidate = curation.candidates[candidate_id]
    if len(note := redact_secrets(answers.note)) > MAX_TEXT_FIELD_CHARS:
        raise BadValue(f"the note is over {MAX_TEXT_FIELD_CHARS} characters.", "Shorten it.")
    licence = spdx.normalize_spdx_expression(answers.licence) if answers.licence else None
    ecosystem = parse_reviewer_ecosystem_answer(answers.ecosystem)
    verdicts = answers.defect_is_there, answers.fix_removes_it, answers.is_reachable
    review = ReviewerVerdictOnCandidate(
        candidate_id, *verdicts, ecosystem=ecosystem, licence=licence, note=note or None
    )
    if review.find_candidate_rejection_reason() or ecosystem == POLYGLOT_ECOSYSTEM_NAME:
        return review
    if None in verdicts:
        raise BadValue("not all three questions are answered.", "Answer each, or one with no.")
    picked = [ecosystem] if ecosystem else curation.get_reviewer_chosen_ecosystems(candidate.repository)
    if not picked:
        cause = f"no review has picked the ecosystem of {candidate.repository}."
        raise BadValue(cause, _INVALID_ECOSYSTEM_ADVICE)
    families = parse_vulnerability_families(curation, candidate, answers.scopes, picked[0])
    unrelated = find_functions_unrelated_to_fix(candidate, answers.functions)
    return replace(review, families=families, unrelated=unrelated)


def parse_reviewer_ecosystem_answer(text: str) -> str | None:
    ecosystem = spelling.parse_language_ecosystem(text) if text.strip() else None
    if ecosystem not in (None, *_ECOSYSTEM_CHOICES):
        raise BadValue(f"curation does not support {quote_value(text)}.", _INVALID_ECOSYSTEM_ADVICE)
    return ecosystem


def parse_vulnerability_families(
    curation: CurationCandidatesAndReviews, candidate: CandidateSecurityFix, text: str, ecosystem: str
) -> tuple[str, ...]:
    # Unknown names are refused: a misspelt family would be a scope that no finding could match.
    assert curation.settings
    kind, found = curation.settings.kind, set()
    families = CweFamilyTable(kind)
    for word in filter(None, re.split(r"[\s,;|]+", re.sub(r"(?i)cwe\s+", "cwe-", text))):
        word, slash, stated = word.partition("/")
        if slash and spelling.parse_language_ecosystem(stated) != ecosystem:
            cause = f"the scope is in {stated}, and the repository's ecosystem is {ecosystem}."
            raise BadValue(cause, "A repository has one ecosystem. Correct one of them.")
        family = spelling.parse_vulnerability_family(f"cwe-{word}" if word.isdecimal() else word)
        cwes = families.get_family_cwes(family)
        if not cwes and (family not in candidate.families or family == ANY_CWE_FAMILY_NAME):
            known = format_list((row.name for row in kind.families), 50)
            raise BadValue(f"{quote_value(word)} is not a family.", f"Give a CWE, or one of: {known}.")
        found.add(families.find_families_of_cwes(cwes)[0] if cwes and family.startswith("cwe-") else family)
    if not found:
        raise BadValue("an accepted fix needs a scope.", 'Give its family, such as "sqli".')
    return tuple(sorted(found))


def suggest_functions_belonging_to_fix(candidate: CandidateSecurityFix) -> str:
    return "; ".join(_list_likely_fix_function_names(candidate))


def find_functions_unrelated_to_fix(candidate: CandidateSecurityFix, text: str) -> tuple[str, ...]:
    """Return the changed functions that a reviewer's list omits, spelt so that reviews compare."""
    sites = candidate.list_patched_function_locations()
    if text.strip() in ("", suggest_functions_belonging_to_fix(candidate)):
        kept = set(_list_likely_fix_function_names(candidate))
    else:
        kept = _parse_reviewer_function_names(candidate, text)
    if not any(site.matches_any_function_name(kept) for site in candidate.vulnerable):
        raise BadValue("that leaves no site before the fix.", "Keep one, or answer no.")
    namesakes = {site.function for site in sites if site.matches_any_function_name(kept)}
    dropped = (site for site in sites if not site.matches_any_function_name(kept))
    return tuple(sorted({s.function_name_with_path if s.function in namesakes else s.function for s in dropped}))


def _list_likely_fix_function_names(candidate: CandidateSecurityFix) -> list[str]:
    bumps = find_version_bump_only_files(candidate)
    return list(
        dict.fromkeys(
            s.function_name_with_path for s in candidate.list_patched_function_locations() if s.path not in bumps
        )
    )


def _parse_reviewer_function_names(candidate: CandidateSecurityFix, text: str) -> set[str]:
    known = {
        name
        for site in candidate.list_patched_function_locations()
        for name in (site.function, site.function_name_with_path)
    }
    names = set[str]()
    for piece in map(str.strip, text.split(";")):
        # Commas separate names too, unless a path has one.
        names.update([piece] if piece in known else map(str.strip, piece.split(",")))
    if unknown := names - known - {""}:
        advice = f"Keep some of: {'; '.join(candidate.list_patched_function_names())}."
        raise BadValue(f"the fix changed no function {quote_value(min(unknown))}.", advice)
    return names
