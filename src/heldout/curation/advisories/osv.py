"""Reading known fixes from OSV records: https://ossf.github.io/osv-schema/

The schema gives each cherry-pick of a fix its own `fixed` event, so each is an alternative. Some
databases list the parts of one fix in the same way, and only the repository can tell which.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import msgspec

from heldout.curation.advisories.advisory import SecurityAdvisory, UnusableAdvisory
from heldout.custody.reservations.repository_names import canonicalize_repository_name
from heldout.files import spelling
from heldout.files.commit_links import derive_clone_url, find_commit_hashes_in_text, parse_commit_id, parse_commit_url
from heldout.files.spelling import BadValue

_NON_FIX_OSV_REFERENCE_TYPES = {"INTRODUCED", "EVIDENCE", "DETECTION"}
_MAX_ADVISORY_SUMMARY_CHARS = 300


class _OsvDatabaseSpecificFields(msgspec.Struct):
    """An OSV record's `database_specific` object. Each database defines it, so any type passes."""

    cwe_ids: object = None
    cwes: object = None
    CWE: object = None


class _OsvRangeEvent(msgspec.Struct):
    introduced: str | None = None
    fixed: str | None = None


class _OsvRange(msgspec.Struct):
    type: str
    repo: str | None = None
    events: tuple[_OsvRangeEvent, ...] | None = None


class _OsvPackage(msgspec.Struct):
    ecosystem: str | None = None


class _OsvAffectedPackageEntry(msgspec.Struct):
    package: _OsvPackage | None = None
    ranges: tuple[_OsvRange, ...] | None = None
    database_specific: _OsvDatabaseSpecificFields | None = None


class _OsvReference(msgspec.Struct):
    url: str
    type: str = "WEB"


class OsvRecord(msgspec.Struct):
    id: str
    withdrawn: str | None = None
    aliases: tuple[str, ...] | None = None
    summary: str | None = None
    details: str | None = None
    affected: tuple[_OsvAffectedPackageEntry, ...] | None = None
    references: tuple[_OsvReference, ...] | None = None
    database_specific: _OsvDatabaseSpecificFields | None = None


@dataclass
class _FixingAndIntroducingCommits:
    """The fixing and introducing commits that an OSV record gives for one repository."""

    url: str = ""
    fixed: list[str] = field(default_factory=list)
    introduced: list[str] = field(default_factory=list)
    ecosystems: set[str | None] = field(default_factory=set)


def parse_osv_record(record: OsvRecord, where: str) -> Iterator[SecurityAdvisory | UnusableAdvisory]:
    fixed = [mentions for mentions in _group_osv_commits_by_repository(record) if mentions.fixed]
    for mentions in fixed or [_FixingAndIntroducingCommits()]:
        try:
            yield _build_advisory_from_osv(record, mentions, where)
        except BadValue as error:
            commits = find_commit_hashes_in_text(" ".join(mentions.fixed))
            repository = canonicalize_repository_name(mentions.url)
            yield UnusableAdvisory(
                record.id, error.reason, error.prefix_error_with_location(where).message, commits, repository
            )


def _build_advisory_from_osv(record: OsvRecord, mentions: _FixingAndIntroducingCommits, where: str) -> SecurityAdvisory:
    if record.withdrawn:
        raise BadValue("the record is withdrawn.", "Leave it out.", "withdrawn")
    if not mentions.fixed:
        raise BadValue("no GIT range or link names a fix commit.", "Add one.", "no_fix")
    ecosystems = mentions.ecosystems or {_get_osv_package_ecosystem(row) for row in record.affected or ()}
    return SecurityAdvisory(
        id=spelling.parse_case_id(record.id.strip()),
        aliases=record.aliases or (),
        repository=spelling.parse_repository_name(mentions.url),
        url=derive_clone_url(mentions.url),
        commits=tuple((commit,) for commit in _dedupe_commit_hashes(mentions.fixed)),
        introduced=_dedupe_commit_hashes([commit for commit in mentions.introduced if commit != "0"]),
        cwes=_collect_osv_cwe_numbers(record),
        ecosystem=next(iter(ecosystems)) if len(ecosystems) == 1 else None,
        summary=" ".join((record.summary or record.details or "").split())[:_MAX_ADVISORY_SUMMARY_CHARS],
        source=where,
    )


def _group_osv_commits_by_repository(record: OsvRecord) -> list[_FixingAndIntroducingCommits]:
    found = defaultdict[str, _FixingAndIntroducingCommits](_FixingAndIntroducingCommits)

    def get_mentions(url: str) -> _FixingAndIntroducingCommits:
        mentions = found[canonicalize_repository_name(url) or url]
        mentions.url = mentions.url or url
        return mentions

    links = [
        (reference.type.upper(), link)
        for reference in record.references or ()
        if (link := parse_commit_url(reference.url))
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
        mentions.ecosystems.add(_get_osv_package_ecosystem(affected))
        mentions.fixed += [event.fixed for event in span.events or () if event.fixed]
        mentions.introduced += [event.introduced for event in span.events or () if event.introduced]
    if not any(mentions.fixed for mentions in found.values()):
        # GitHub's advisories have no GIT ranges, and link to their fixes as WEB.
        for kind, link in links:
            if kind not in _NON_FIX_OSV_REFERENCE_TYPES and link.commit not in get_mentions(link.repository).introduced:
                get_mentions(link.repository).fixed.append(link.commit)
    return list(found.values())


def _dedupe_commit_hashes(written: list[str]) -> tuple[str, ...]:
    # The order is kept. A link may shorten an id that a range gives whole.
    longest: dict[str, str] = {}
    for commit in map(parse_commit_id, written):
        known = longest.setdefault(commit[:7], commit)
        if commit.startswith(known):
            longest[commit[:7]] = commit
        elif not known.startswith(commit):
            longest[commit] = commit
    return tuple(longest.values())


def _get_osv_package_ecosystem(affected: _OsvAffectedPackageEntry) -> str | None:
    return spelling.find_package_registry_language(affected.package.ecosystem or "") if affected.package else None


def _collect_osv_cwe_numbers(record: OsvRecord) -> tuple[int, ...]:
    parts = [record.database_specific, *(row.database_specific for row in record.affected or ())]
    values = [value for part in parts if part for value in (part.cwe_ids, part.cwes, part.CWE)]
    items = [item for value in values for item in (value if isinstance(value, list) else [value])]
    ids = [item.get("id", item.get("cweId")) if isinstance(item, dict) else item for item in items]
    return tuple(sorted({number for cwe_id in ids for number in _parse_cwes_leniently(cwe_id)}))


def _parse_cwes_leniently(value: object) -> tuple[int, ...]:
    try:
        return spelling.parse_cwes(str(value)) if isinstance(value, str | int) else ()
    except BadValue:
        return ()
