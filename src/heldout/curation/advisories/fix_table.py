"""Reading a CSV table of known fixes, with one row for each fix or for each of its commits."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from heldout.curation.advisories.advisory import SecurityAdvisory, UnusableAdvisory
from heldout.curation.licences import spdx
from heldout.custody.reservations.repository_names import canonicalize_repository_name
from heldout.files import spelling
from heldout.files.commit_links import derive_clone_url, find_commit_hashes_in_text, parse_commit_id, parse_commit_url
from heldout.files.spelling import BadValue
from heldout.files.tables import CsvTableReader
from heldout.kinds.detection.cases.case_table import CASE_TABLE_COLUMN_ALIASES

_OPTIONAL_FIX_CSV_COLUMNS = ("repository", "id", "cwe", "family", "ecosystem", "licence", "license")
_FIX_CSV_COLUMN_CORRECTIONS = {**CASE_TABLE_COLUMN_ALIASES, **dict.fromkeys(("cve", "cve_id", "advisory"), "id")}


def parse_advisories_from_csv(text: str, path: Path) -> Iterator[SecurityAdvisory | UnusableAdvisory]:
    table = CsvTableReader(text, path, ("commit",), _OPTIONAL_FIX_CSV_COLUMNS)
    table.refuse_misspelt_columns(_FIX_CSV_COLUMN_CORRECTIONS)
    fixes = defaultdict[tuple[str, str], list[SecurityAdvisory]](list)
    broken: dict[str, int] = {}
    for row, cells, ragged in table.read_rows_flagging_extra_cells():
        where = f"{path}, row {row}"
        try:
            if ragged:
                raise BadValue(*ragged, "bad_table")
            part = _parse_advisory_csv_row(cells, where)
            fixes[part.id, part.repository].append(part)
        except BadValue as error:
            fault = _make_unusable_advisory_from_row(cells, f"{path.name}, row {row}", error, where)
            broken.setdefault(fault.id, row)
            yield fault
    for (name, _), parts in fixes.items():
        yield _merge_rows_of_same_advisory(parts, broken.get(name))


def _parse_advisory_csv_row(cells: list[str], where: str) -> SecurityAdvisory:
    commit_cell, repository, name, cwe, family, ecosystem, *licences = map(spelling.blank_if_missing, cells)
    if not commit_cell and parse_commit_url(repository):
        commit_cell = repository
    repository, commits = _parse_git_commits_from_cell(commit_cell, repository)
    canonical, licence = spelling.parse_repository_name(repository), licences[0] or licences[1]
    return SecurityAdvisory(
        id=spelling.parse_case_id(name or f"{canonical}@{commits[0][:12]}"),
        repository=canonical,
        url=derive_clone_url(repository),
        commits=(commits,),
        cwes=spelling.parse_cwes(cwe),
        family=spelling.parse_vulnerability_family(family) if family else None,
        ecosystem=spelling.parse_language_ecosystem(ecosystem) if ecosystem else None,
        licence=spdx.normalize_spdx_expression(licence) if licence else None,
        source=where,
    )


def _parse_git_commits_from_cell(cell: str, repository: str) -> tuple[str, tuple[str, ...]]:
    """Return the repository and the commits that a table row names, as hashes or as links."""
    words = re.findall(r"[^\s,;|\[\]'\"]+", cell)
    if not words:
        raise BadValue("the commit is empty.", "Fill it in.", "no_fix")
    links = [parse_commit_url(word) for word in words]
    commits = [link.commit if link else parse_commit_id(w) for w, link in zip(words, links, strict=True)]
    repository_link = parse_commit_url(repository)
    named = [link.repository for link in (repository_link, *links) if link]
    named += [repository] if repository and not repository_link else []
    if not named:
        raise BadValue("it names no repository.", "Fill that in.", "no_repository")
    if len(set(map(spelling.parse_repository_name, named))) > 1:
        raise BadValue("it names two repositories.", "Give each a row.", "contradiction")
    return named[0], tuple(dict.fromkeys(commits))


def _make_unusable_advisory_from_row(cells: list[str], place: str, error: BadValue, where: str) -> UnusableAdvisory:
    commit_cell, repository, name, *_ = cells
    link = parse_commit_url(commit_cell)
    canonical = canonicalize_repository_name(link.repository if link else _read_csv_cell_or_blank(repository))
    name = _read_csv_cell_or_blank(name)
    name = spelling.parse_case_id(name) if name else place
    return UnusableAdvisory(
        name,
        error.reason,
        error.prefix_error_with_location(where).message,
        find_commit_hashes_in_text(commit_cell),
        canonical,
    )


def _read_csv_cell_or_blank(cell: str) -> str:
    try:
        return spelling.blank_if_missing(cell)
    except BadValue:
        return ""


def _merge_rows_of_same_advisory(
    parts: list[SecurityAdvisory], broken_row: int | None
) -> SecurityAdvisory | UnusableAdvisory:
    first = parts[0]
    commits = tuple(dict.fromkeys(commit for part in parts for commit in part.all_fix_commit_hashes))
    if broken_row:
        message = f"{first.source}: row {broken_row} is part of the same fix, and is broken."
        return UnusableAdvisory(first.id, "incomplete", message, commits, first.repository)
    for column in ("family", "ecosystem", "licence"):
        values = {getattr(part, column) for part in parts} - {None}
        if len(values) > 1:
            message = f"{first.source}: the rows of this fix disagree on its {column}."
            return UnusableAdvisory(first.id, "contradiction", message, commits, first.repository)
        first = replace(first, **{column: min(values, default=None)})
    cwes = tuple(sorted({number for part in parts for number in part.cwes}))
    return replace(first, commits=(commits,), cwes=cwes)
