"""A reviewer's answers as they type them, at the prompt or in a table."""

import re
from typing import NamedTuple

from msgspec.structs import replace

from heldout.curation.docket import Docket
from heldout.curation.records import POLYGLOT, Attestation, Candidate
from heldout.errors import some
from heldout.formats import spdx, spelling
from heldout.formats.spelling import Misspelt, quoted
from heldout.ledger.records import LONGEST_TEXT
from heldout.redaction import redacted
from heldout.scoring.cases import ANY_FAMILY
from heldout.scoring.families import Families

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
    """Those that belong to the fix, with semicolons between them. By default, all."""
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
        advice = f"Give one of: {some([*ECOSYSTEMS, POLYGLOT])}."
        raise Misspelt(f"no review has picked the ecosystem of {candidate.repository}.", advice)
    families = families_in(docket, candidate, answers.scopes, picked[0])
    return replace(
        attestation, families=families, unrelated=unrelated_in(candidate, answers.functions)
    )


def ecosystem_in(text: str) -> str | None:
    ecosystem = spelling.ecosystem(text) if text.strip() else None
    if ecosystem not in (None, POLYGLOT, *ECOSYSTEMS):
        advice = f"Give one of: {some([*ECOSYSTEMS, POLYGLOT])}."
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
            advice = f"Give a CWE, or one of: {some((row.name for row in kind.families), 50)}."
            raise Misspelt(f"{quoted(word)} is not a family.", advice)
        found.add(families.of(cwes)[0] if cwes and family.startswith("cwe-") else family)
    if not found:
        raise Misspelt("an accepted fix needs a scope.", 'Give its family, such as "sqli".')
    return tuple(sorted(found))


def listed_functions(candidate: Candidate) -> str:
    return "; ".join(candidate.functions())


def unrelated_in(candidate: Candidate, text: str) -> tuple[str, ...]:
    if text.strip() in ("", listed_functions(candidate)):
        return ()
    kept = {name.strip() for name in re.split("[;,]", text)} - {""}
    if unknown := kept.difference(candidate.functions()):
        advice = f"Keep some of: {listed_functions(candidate)}."
        raise Misspelt(f"the fix changed no function {quoted(min(unknown))}.", advice)
    if kept.isdisjoint(site.function for site in candidate.vulnerable):
        raise Misspelt("that leaves no site before the fix.", "Keep one, or answer no.")
    return tuple(sorted(set(candidate.functions()) - kept))
