"""Reading a CSV table of known fixes, with one row for each fix or for each of its commits."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from heldout.curation.advisories.advisory import Advisory, BadAdvisory
from heldout.curation.licences import spdx
from heldout.custody.reservations.repository_names import canonicalize_repository
from heldout.files import spelling
from heldout.files.commit_links import (
    derive_clone_url,
    find_commit_ids,
    parse_commit_id,
    parse_commit_url,
)
from heldout.files.spelling import BadValue
from heldout.files.tables import TableReader
from heldout.kinds.detection.cases.case_table import COLUMN_ALIASES

_OPTIONAL_COLUMNS = ("repository", "id", "cwe", "family", "ecosystem", "licence", "license")
_MISTAKEN_COLUMN_NAMES = {**COLUMN_ALIASES, **dict.fromkeys(("cve", "cve_id", "advisory"), "id")}


def parse_fix_table(text: str, path: Path) -> Iterator[Advisory | BadAdvisory]:
    table = TableReader(text, path, ("commit",), _OPTIONAL_COLUMNS)
    table.refuse_misspelt_columns(_MISTAKEN_COLUMN_NAMES)
    fixes = defaultdict[tuple[str, str], list[Advisory]](list)
    broken: dict[str, int] = {}
    for row, cells, ragged in table.read_rows_with_faults():
        where = f"{path}, row {row}"
        try:
            if ragged:
                raise BadValue(*ragged, "bad_table")
            part = _parse_fix_row(cells, where)
            fixes[part.id, part.repository].append(part)
        except BadValue as error:
            fault = _report_bad_row(cells, f"{path.name}, row {row}", error, where)
            broken.setdefault(fault.id, row)
            yield fault
    for (name, _), parts in fixes.items():
        yield _merge_fix_rows(parts, broken.get(name))


def _parse_fix_row(cells: list[str], where: str) -> Advisory:
    commit_cell, repository, name, cwe, family, ecosystem, *licences = map(
        spelling.blank_if_missing, cells
    )
    if not commit_cell and parse_commit_url(repository):
        commit_cell = repository
    repository, commits = _parse_commit_cell(commit_cell, repository)
    canonical, licence = spelling.parse_repository(repository), licences[0] or licences[1]
    return Advisory(
        id=spelling.parse_case_id(name or f"{canonical}@{commits[0][:12]}"),
        repository=canonical,
        url=derive_clone_url(repository),
        commits=(commits,),
        cwes=spelling.parse_cwes(cwe),
        family=spelling.parse_family(family) if family else None,
        ecosystem=spelling.parse_ecosystem(ecosystem) if ecosystem else None,
        licence=spdx.parse_licence(licence) if licence else None,
        source=where,
    )


def _parse_commit_cell(cell: str, repository: str) -> tuple[str, tuple[str, ...]]:
    """Return the repository and the commits that a table row names, as hashes or as links."""
    words = re.findall(r"[^\s,;|\[\]'\"]+", cell)
    if not words:
        raise BadValue("the commit is empty.", "Fill it in.", "no_fix")
    links = [parse_commit_url(word) for word in words]
    commits = [
        link.commit if link else parse_commit_id(w) for w, link in zip(words, links, strict=True)
    ]
    repository_link = parse_commit_url(repository)
    named = [link.repository for link in (repository_link, *links) if link]
    named += [repository] if repository and not repository_link else []
    if not named:
        raise BadValue("it names no repository.", "Fill that in.", "no_repository")
    if len(set(map(spelling.parse_repository, named))) > 1:
        raise BadValue("it names two repositories.", "Give each a row.", "contradiction")
    return named[0], tuple(dict.fromkeys(commits))


def _report_bad_row(cells: list[str], place: str, error: BadValue, where: str) -> BadAdvisory:
    commit_cell, repository, name, *_ = cells
    link = parse_commit_url(commit_cell)
    canonical = canonicalize_repository(
        link.repository if link else _read_cell_or_blank(repository)
    )
    name = _read_cell_or_blank(name)
    name = spelling.parse_case_id(name) if name else place
    return BadAdvisory(
        name,
        error.reason,
        error.with_location(where).message,
        find_commit_ids(commit_cell),
        canonical,
    )


def _read_cell_or_blank(cell: str) -> str:
    try:
        return spelling.blank_if_missing(cell)
    except BadValue:
        return ""


def _merge_fix_rows(parts: list[Advisory], broken_row: int | None) -> Advisory | BadAdvisory:
    first = parts[0]
    commits = tuple(dict.fromkeys(commit for part in parts for commit in part.all_commits))
    if broken_row:
        message = f"{first.source}: row {broken_row} is part of the same fix, and is broken."
        return BadAdvisory(first.id, "incomplete", message, commits, first.repository)
    for column in ("family", "ecosystem", "licence"):
        values = {getattr(part, column) for part in parts} - {None}
        if len(values) > 1:
            message = f"{first.source}: the rows of this fix disagree on its {column}."
            return BadAdvisory(first.id, "contradiction", message, commits, first.repository)
        first = replace(first, **{column: min(values, default=None)})
    cwes = tuple(sorted({number for part in parts for number in part.cwes}))
    return replace(first, commits=(commits,), cwes=cwes)
