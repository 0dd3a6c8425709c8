"""Cases as a user's file lists them, whatever its format."""

from collections.abc import Mapping
from typing import NamedTuple, get_args

import msgspec

from heldout.custody.model import LabelVisibility
from heldout.custody.populations.kinds import DetectionPopulationKind
from heldout.files.spelling import BOOLEAN_BY_WORD_TABLE, BadValue, quote_value
from heldout.kinds.detection.case_labels import CaseLabelLiteral, FileLineRange
from heldout.kinds.sources import OmittedCase


class ParsedCaseRow(msgspec.Struct, gc=False):
    where: str
    """The file and row that list the case, for messages."""
    name: str
    label: CaseLabelLiteral
    places: tuple[FileLineRange, ...] = ()
    repository: str | None = None
    commit: str | None = None
    ecosystem: str | None = None
    family: str | None = None
    cwes: tuple[int, ...] = ()
    accepts: tuple[int, ...] = ()
    pair: str | None = None
    slice: str | None = None
    base: str | None = None
    """The commit that a change starts from, if the input is a change and not a whole tree."""
    input_name: str | None = None
    """A name, other than the case's id, that a report on the case's input may have."""


class ParsedCaseListing(NamedTuple):
    cases: list[ParsedCaseRow]
    visibility: LabelVisibility
    """Whether the labels count as public or private, unless the user says otherwise."""
    families: DetectionPopulationKind | None = None
    """The table of CWE families, if the file format comes with one."""
    skipped: tuple[tuple[str, OmittedCase], ...] = ()
    """The entries that are not cases, each with the name that an arm's output would give it."""
    ids_name_inputs: bool = False
    ids_name_defects: bool = False
    """Whether two ids at one place are two defects, and so are not merged."""
    licences: Mapping[str, str] = {}
    opaque: frozenset[str] = frozenset()
    """The repositories whose names, paths and ids must not be released."""
    unnamed: frozenset[str] = frozenset()
    """The ids of the skipped cases that must not be released."""


_CASE_LABELS_BY_NAME: dict[str, CaseLabelLiteral] = {label: label for label in get_args(CaseLabelLiteral)}


def parse_case_label(text: str) -> CaseLabelLiteral:
    word = text.casefold()
    if word in BOOLEAN_BY_WORD_TABLE:
        return "vulnerable" if BOOLEAN_BY_WORD_TABLE[word] else "safe"
    if word not in _CASE_LABELS_BY_NAME:
        raise BadValue(f"{quote_value(text)} is not a label.", "Use vulnerable, fixed, safe or ordinary.")
    return _CASE_LABELS_BY_NAME[word]


def omit_cases_of_repositories(
    listing: ParsedCaseListing, repositories: Mapping[str, tuple[str, str]]
) -> ParsedCaseListing:
    """Skip the cases of some repositories, each given with a reason code and a phrase."""
    kept, skipped, unnamed = [], list(listing.skipped), set(listing.unnamed)
    for case in listing.cases:
        if (case.repository or "") not in repositories:
            kept.append(case)
            continue
        reason, phrase = repositories[case.repository or ""]
        skipped.append((case.name, OmittedCase(case.where, reason, f"{case.repository} was {phrase}")))
        # Labels are released one day, and must not name cases that another population holds.
        if reason == "already_reserved" or case.repository in listing.opaque:
            unnamed.add(case.name)
    return listing._replace(cases=kept, skipped=tuple(skipped), unnamed=frozenset(unnamed))
