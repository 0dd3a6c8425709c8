"""A reviewer's answers as they type them, at the prompt or in a table."""

import re
from typing import NamedTuple

from msgspec.structs import replace

from heldout.curation.derivation.version_bumps import find_version_bumps
from heldout.curation.licences import spdx
from heldout.curation.review_state import Docket
from heldout.curation.sealed_records import POLYGLOT, Attestation, Candidate
from heldout.errors import format_list
from heldout.files import spelling
from heldout.files.spelling import Misspelt, quoted
from heldout.kinds.detection.case_labels import ANY_FAMILY
from heldout.kinds.detection.families import Families
from heldout.ledger.encoding import LONGEST_TEXT
from heldout.redaction import redacted

ECOSYSTEMS = "python", "javascript"


class Answers(NamedTuple):
    """One candidate's review. After a False, all else may be left out."""

    candidate: str
    """Its own id, or its advisory's."""
    defect_is_there: bool | None = None
    fix_removes_it: bool | None = None
    is_reachable: bool | None = None
    scopes: str = ""
    """Families, CWEs or family/ecosystem, with commas between them."""
    ecosystem: str = ""
    """Of the repository: python, javascript or polyglot. Needed with its first accepted fix."""
    functions: str = ""
    """Those that belong to the fix, with semicolons between them. By default, those suggested."""
    licence: str = ""
    note: str = ""


def find(docket: Docket, name: str) -> str:
    folded = name.strip().casefold()
    found = [k for k, c in docket.candidates.items() if folded in (k, c.advisory.casefold())]
    if len(found) != 1:
        cause = f"{quoted(name)} is {'several candidates' if found else 'no candidate'}."
        raise Misspelt(cause, "Use an id from `heldout curate list`.", "no_such_candidate")
    return found[0]


def attestation_of(docket: Docket, answers: Answers) -> Attestation:
    name = find(docket, answers.candidate)
    candidate = docket.candidates[name]
    if len(note := redacted(answers.note)) > LONGEST_TEXT:
        raise Misspelt(f"the note is over {LONGEST_TEXT} characters.", "Shorten it.")
    licence = spdx.licence(answers.licence) if answers.licence else None
    attestation = Attestation(
        name,
        *answers[1:4],
        ecosystem=ecosystem_in(answers.ecosystem),
        licence=licence,
        note=note or None,
    )
    if attestation.objection() or attestation.ecosystem == POLYGLOT:
        return attestation
    if None in answers[1:4]:
        raise Misspelt("not all three questions are answered.", "Answer each, or one with no.")
    picked = (
        [attestation.ecosystem]
        if attestation.ecosystem
        else docket.ecosystems(candidate.repository)
    )
    if not picked:
        advice = f"Give one of: {format_list([*ECOSYSTEMS, POLYGLOT])}."
        raise Misspelt(f"no review has picked the ecosystem of {candidate.repository}.", advice)
    families = families_in(docket, candidate, answers.scopes, picked[0])
    return replace(
        attestation, families=families, unrelated=unrelated_in(candidate, answers.functions)
    )


def ecosystem_in(text: str) -> str | None:
    ecosystem = spelling.ecosystem(text) if text.strip() else None
    if ecosystem not in (None, POLYGLOT, *ECOSYSTEMS):
        advice = f"Give one of: {format_list([*ECOSYSTEMS, POLYGLOT])}."
        raise Misspelt(f"no sites are derived for {quoted(text)}.", advice)
    return ecosystem


def families_in(docket: Docket, candidate: Candidate, text: str, ecosystem: str) -> tuple[str, ...]:
    """A misspelt family would be a scope of its own, which no finding could answer."""
    assert docket.settings
    kind, found = docket.settings.kind, set()
    families = Families(kind)
    for word in filter(None, re.split(r"[\s,;|]+", re.sub(r"(?i)cwe\s+", "cwe-", text))):
        word, slash, own = word.partition("/")
        if slash and spelling.ecosystem(own) != ecosystem:
            cause = f"the scope is in {own}, and the repository's ecosystem is {ecosystem}."
            raise Misspelt(cause, "A repository has one ecosystem. Correct one of them.")
        family = spelling.family(f"cwe-{word}" if word.isdecimal() else word)
        cwes = families.cwes_of(family)
        if not cwes and (family not in candidate.families or family == ANY_FAMILY):
            advice = (
                f"Give a CWE, or one of: {format_list((row.name for row in kind.families), 50)}."
            )
            raise Misspelt(f"{quoted(word)} is not a family.", advice)
        found.add(families.find_families(cwes)[0] if cwes and family.startswith("cwe-") else family)
    if not found:
        raise Misspelt("an accepted fix needs a scope.", 'Give its family, such as "sqli".')
    return tuple(sorted(found))


def suggest_functions(candidate: Candidate) -> str:
    return "; ".join(_suggested(candidate))


def unrelated_in(candidate: Candidate, text: str) -> tuple[str, ...]:
    """Return the functions that the text leaves out, in one spelling, so that reviews can agree."""
    sites = candidate.sites()
    if text.strip() in ("", suggest_functions(candidate)):
        kept = set(_suggested(candidate))
    else:
        kept = _functions_in(candidate, text)
    if not any(site.is_among(kept) for site in candidate.vulnerable):
        raise Misspelt("that leaves no site before the fix.", "Keep one, or answer no.")
    namesakes = {site.function for site in sites if site.is_among(kept)}
    dropped = (site for site in sites if not site.is_among(kept))
    return tuple(sorted({s.full_name if s.function in namesakes else s.function for s in dropped}))


def _suggested(candidate: Candidate) -> list[str]:
    bumps = find_version_bumps(candidate)
    return list(dict.fromkeys(s.full_name for s in candidate.sites() if s.path not in bumps))


def _functions_in(candidate: Candidate, text: str) -> set[str]:
    known = {name for site in candidate.sites() for name in (site.function, site.full_name)}
    names = set[str]()
    for piece in map(str.strip, text.split(";")):
        # Commas separate names too, unless a path has one.
        names.update([piece] if piece in known else map(str.strip, piece.split(",")))
    if unknown := names - known - {""}:
        advice = f"Keep some of: {'; '.join(candidate.functions())}."
        raise Misspelt(f"the fix changed no function {quoted(min(unknown))}.", advice)
    return names
