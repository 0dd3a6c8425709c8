"""Reading known fixes from OSV records: https://ossf.github.io/osv-schema/

The schema gives each cherry-pick of a fix its own `fixed` event, so each is an alternative. Some
databases list the parts of one fix in the same way, and only the repository can tell which.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import msgspec

from heldout.curation.advisories.advisory import Advisory, Broken
from heldout.custody.reservations.repository_names import canonical_name
from heldout.files import spelling
from heldout.files.commit_links import clone_url, commit_id, commit_link, legible_commits
from heldout.files.spelling import Misspelt

_NEVER_A_FIX = {"INTRODUCED", "EVIDENCE", "DETECTION"}
_LONGEST_SUMMARY = 300


class _Specific(msgspec.Struct):
    """An OSV record's `database_specific` object. Each database defines it, so any type passes."""

    cwe_ids: object = None
    cwes: object = None
    CWE: object = None


class _Event(msgspec.Struct):
    introduced: str | None = None
    fixed: str | None = None


class _Range(msgspec.Struct):
    type: str
    repo: str | None = None
    events: tuple[_Event, ...] | None = None


class _Package(msgspec.Struct):
    ecosystem: str | None = None


class _Affected(msgspec.Struct):
    package: _Package | None = None
    ranges: tuple[_Range, ...] | None = None
    database_specific: _Specific | None = None


class _Reference(msgspec.Struct):
    url: str
    type: str = "WEB"


class Record(msgspec.Struct):
    id: str
    withdrawn: str | None = None
    aliases: tuple[str, ...] | None = None
    summary: str | None = None
    details: str | None = None
    affected: tuple[_Affected, ...] | None = None
    references: tuple[_Reference, ...] | None = None
    database_specific: _Specific | None = None


@dataclass
class _Mentions:
    """The fixing and introducing commits that an OSV record gives for one repository."""

    url: str = ""
    fixed: list[str] = field(default_factory=list)
    introduced: list[str] = field(default_factory=list)
    ecosystems: set[str | None] = field(default_factory=set)


def osv_advisories(record: Record, where: str) -> Iterator[Advisory | Broken]:
    fixed = [mentions for mentions in _by_repository(record) if mentions.fixed]
    for mentions in fixed or [_Mentions()]:
        try:
            yield _advisory(record, mentions, where)
        except Misspelt as error:
            commits = legible_commits(" ".join(mentions.fixed))
            repository = canonical_name(mentions.url)
            yield Broken(record.id, error.reason, error.at(where).message, commits, repository)


def _advisory(record: Record, mentions: _Mentions, where: str) -> Advisory:
    if record.withdrawn:
        raise Misspelt("the record is withdrawn.", "Leave it out.", "withdrawn")
    if not mentions.fixed:
        raise Misspelt("no GIT range or link names a fix commit.", "Add one.", "no_fix")
    ecosystems = mentions.ecosystems or {_ecosystem(row) for row in record.affected or ()}
    return Advisory(
        id=spelling.case_id(record.id.strip()),
        aliases=record.aliases or (),
        repository=spelling.repository(mentions.url),
        url=clone_url(mentions.url),
        commits=tuple((commit,) for commit in _distinct(mentions.fixed)),
        introduced=_distinct([commit for commit in mentions.introduced if commit != "0"]),
        cwes=_cwes(record),
        ecosystem=next(iter(ecosystems)) if len(ecosystems) == 1 else None,
        summary=" ".join((record.summary or record.details or "").split())[:_LONGEST_SUMMARY],
        source=where,
    )


def _by_repository(record: Record) -> list[_Mentions]:
    found = defaultdict[str, _Mentions](_Mentions)

    def get_mentions(url: str) -> _Mentions:
        mentions = found[canonical_name(url) or url]
        mentions.url = mentions.url or url
        return mentions

    links = [
        (reference.type.upper(), link)
        for reference in record.references or ()
        if (link := commit_link(reference.url))
    ]
    # Links go first: in a record made from a CVE, `fixed` is often the next release's commit.
    for kind, link in links:
        if kind == "FIX":
            get_mentions(link.repository).fixed.append(link.commit)
        elif kind == "INTRODUCED":
            get_mentions(link.repository).introduced.append(link.commit)
    ranges = ((entry, span) for entry in record.affected or () for span in entry.ranges or ())
    for affected, span in ranges:
        if span.type.upper() != "GIT":
            continue
        mentions = get_mentions(span.repo or "")
        mentions.ecosystems.add(_ecosystem(affected))
        mentions.fixed += [event.fixed for event in span.events or () if event.fixed]
        mentions.introduced += [event.introduced for event in span.events or () if event.introduced]
    if not any(mentions.fixed for mentions in found.values()):
        # GitHub's advisories have no GIT ranges, and link to their fixes as WEB.
        for kind, link in links:
            if (
                kind not in _NEVER_A_FIX
                and link.commit not in get_mentions(link.repository).introduced
            ):
                get_mentions(link.repository).fixed.append(link.commit)
    return list(found.values())


def _distinct(written: list[str]) -> tuple[str, ...]:
    # The order is kept. A link may shorten an id that a range gives whole.
    longest: dict[str, str] = {}
    for commit in map(commit_id, written):
        known = longest.setdefault(commit[:7], commit)
        if commit.startswith(known):
            longest[commit[:7]] = commit
        elif not known.startswith(commit):
            longest[commit] = commit
    return tuple(longest.values())


def _ecosystem(affected: _Affected) -> str | None:
    return spelling.language_of(affected.package.ecosystem or "") if affected.package else None


def _cwes(record: Record) -> tuple[int, ...]:
    parts = [record.database_specific, *(row.database_specific for row in record.affected or ())]
    values = [value for part in parts if part for value in (part.cwe_ids, part.cwes, part.CWE)]
    items = [item for value in values for item in (value if isinstance(value, list) else [value])]
    ids = [item.get("id", item.get("cweId")) if isinstance(item, dict) else item for item in items]
    return tuple(sorted({number for cwe_id in ids for number in _legible_cwes(cwe_id)}))


def _legible_cwes(value: object) -> tuple[int, ...]:
    try:
        return spelling.cwes(str(value)) if isinstance(value, str | int) else ()
    except Misspelt:
        return ()
