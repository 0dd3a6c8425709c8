"""Reading a CSV table of known fixes, with one row for each fix or for each of its commits."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from heldout.curation.advisories.advisory import Advisory, Broken
from heldout.curation.licences import spdx
from heldout.custody.reservations.repository_names import canonical_name
from heldout.files import spelling
from heldout.files.commit_links import clone_url, commit_id, commit_link, legible_commits
from heldout.files.spelling import Misspelt
from heldout.files.tables import Table
from heldout.kinds.detection.cases.case_table import OTHER_NAMES

_OPTIONAL = ("repository", "id", "cwe", "family", "ecosystem", "licence", "license")
_OTHER_NAMES = {**OTHER_NAMES, **dict.fromkeys(("cve", "cve_id", "advisory"), "id")}


def table_advisories(text: str, path: Path) -> Iterator[Advisory | Broken]:
    table = Table(text, path, ("commit",), _OPTIONAL)
    table.refuse_near_misses(_OTHER_NAMES)
    fixes = defaultdict[tuple[str, str], list[Advisory]](list)
    broken: dict[str, int] = {}
    for row, cells, ragged in table.with_faults():
        where = f"{path}, row {row}"
        try:
            if ragged:
                raise Misspelt(*ragged, "bad_table")
            part = _row(cells, where)
            fixes[part.id, part.repository].append(part)
        except Misspelt as error:
            fault = _broken_row(cells, f"{path.name}, row {row}", error, where)
            broken.setdefault(fault.id, row)
            yield fault
    for (name, _), parts in fixes.items():
        yield _joined(parts, broken.get(name))


def _row(cells: list[str], where: str) -> Advisory:
    commit_cell, repository, name, cwe, family, ecosystem, *licences = map(spelling.optional, cells)
    if not commit_cell and commit_link(repository):
        commit_cell = repository
    repository, commits = _commits(commit_cell, repository)
    canonical, licence = spelling.repository(repository), licences[0] or licences[1]
    return Advisory(
        id=spelling.case_id(name or f"{canonical}@{commits[0][:12]}"),
        repository=canonical,
        url=clone_url(repository),
        commits=(commits,),
        cwes=spelling.cwes(cwe),
        family=spelling.family(family) if family else None,
        ecosystem=spelling.ecosystem(ecosystem) if ecosystem else None,
        licence=spdx.licence(licence) if licence else None,
        source=where,
    )


def _commits(cell: str, repository: str) -> tuple[str, tuple[str, ...]]:
    """Return the repository and the commits that a table row names, as hashes or as links."""
    words = re.findall(r"[^\s,;|\[\]'\"]+", cell)
    if not words:
        raise Misspelt("the commit is empty.", "Fill it in.", "no_fix")
    links = [commit_link(word) for word in words]
    commits = [link.commit if link else commit_id(w) for w, link in zip(words, links, strict=True)]
    repository_link = commit_link(repository)
    named = [link.repository for link in (repository_link, *links) if link]
    named += [repository] if repository and not repository_link else []
    if not named:
        raise Misspelt("it names no repository.", "Fill that in.", "no_repository")
    if len(set(map(spelling.repository, named))) > 1:
        raise Misspelt("it names two repositories.", "Give each a row.", "contradiction")
    return named[0], tuple(dict.fromkeys(commits))


def _broken_row(cells: list[str], place: str, error: Misspelt, where: str) -> Broken:
    commit_cell, repository, name, *_ = cells
    link = commit_link(commit_cell)
    canonical = canonical_name(link.repository if link else _legible(repository))
    name = _legible(name)
    name = spelling.case_id(name) if name else place
    return Broken(
        name, error.reason, error.at(where).message, legible_commits(commit_cell), canonical
    )


def _legible(cell: str) -> str:
    try:
        return spelling.optional(cell)
    except Misspelt:
        return ""


def _joined(parts: list[Advisory], broken_row: int | None) -> Advisory | Broken:
    first = parts[0]
    commits = tuple(dict.fromkeys(commit for part in parts for commit in part.all_commits))
    if broken_row:
        message = f"{first.source}: row {broken_row} is part of the same fix, and is broken."
        return Broken(first.id, "incomplete", message, commits, first.repository)
    for column in ("family", "ecosystem", "licence"):
        values = {getattr(part, column) for part in parts} - {None}
        if len(values) > 1:
            message = f"{first.source}: the rows of this fix disagree on its {column}."
            return Broken(first.id, "contradiction", message, commits, first.repository)
        first = replace(first, **{column: min(values, default=None)})
    cwes = tuple(sorted({number for part in parts for number in part.cwes}))
    return replace(first, commits=(commits,), cwes=cwes)
