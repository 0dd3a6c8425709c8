"""Finds repositories by their traces: public digests that stand in for their sealed names."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache

import msgspec

from heldout.custody.reservations.identities import (
    EventNamingRepoOrRecord,
    RepoOrRecordHistory,
    find_repository_history_by_name,
    hash_repository_name,
)
from heldout.custody.reservations.name_lists import (
    RepositoryNameDigests,
    RepositoryNameDigestsList,
    compute_repository_name_digests,
    get_repository_name_list,
)
from heldout.custody.reservations.reserved_keys import is_repo_or_record_reserved
from heldout.errors import Invalid
from heldout.ledger.chain import View
from heldout.projections.repository_census import decode_event_repository_names, find_repository_identities


def find_repository_name_digests(
    view: View, wanted: Callable[[RepoOrRecordHistory], object]
) -> Iterator[tuple[RepositoryNameDigests, RepoOrRecordHistory]]:
    by_key = cache(lambda mark: {trace.key: trace for trace in _read_repository_name_digests(view, mark)})
    for root, identity in find_repository_identities(view.state).items():
        if wanted(identity):
            for key in (root, *identity.aliases):
                matches = (by_key(mark)[key] for mark in identity.marks if key in by_key(mark))
                if trace := next(matches, None):
                    yield trace, identity


def list_reserved_repo_name_digests(view: View, population: str | None = None) -> list[RepositoryNameDigests]:

    def is_wanted(identity: RepoOrRecordHistory) -> bool:
        is_included = population is None or population in identity.populations
        return is_included and is_repo_or_record_reserved(view.state, identity)

    return [trace for trace, _ in find_repository_name_digests(view, is_wanted)]


def find_lookalike_repository_names(
    view: View, names: Iterable[str], wanted: Callable[[RepoOrRecordHistory], object]
) -> Iterator[tuple[str, RepositoryNameDigests, RepoOrRecordHistory]]:
    """Yield each of `names` that may be another spelling of a wanted repository's name."""
    ledger, known = view.checkpoint.ledger, dict[str, list[tuple[RepositoryNameDigests, RepoOrRecordHistory]]]()
    for trace, identity in find_repository_name_digests(view, wanted):
        for digest in {trace.key, trace.hostless or trace.key, trace.loosely, trace.last}:
            known.setdefault(digest, []).append((trace, identity))
    for name in names if known else ():
        query, identity = (
            compute_repository_name_digests(ledger, name),
            find_repository_history_by_name(view, name)[1],
        )
        # No repository lies inside another, so a name that extends a known one is a link into it.
        parts = name.split("/")
        prefixes = [hash_repository_name(ledger, "/".join(parts[:n])) for n in range(2, len(parts))]
        found = [row for prefix in prefixes for row in known.get(prefix, ())]
        similar = (row for digest in (query.loosely, query.last) for row in known.get(digest, ()))
        found += [row for row in similar if query.resembles_repository_name(row[0])]
        yield from ((name, *row) for row in dict.fromkeys(found) if row[1] != identity)


def _read_repository_name_digests(view: View, mark: EventNamingRepoOrRecord) -> tuple[RepositoryNameDigests, ...]:
    listed = get_repository_name_list(view.state, mark.names)
    if not listed.sealing:
        names = {name for name, _ in decode_event_repository_names(mark, view.read_artifact(listed.address))}
        return tuple(compute_repository_name_digests(view.checkpoint.ledger, name) for name in names)
    try:
        return msgspec.json.decode(view.read_artifact(listed.sealing.traces), type=RepositoryNameDigestsList).names
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        message = f"The traces of the names in event {mark.position} cannot be read."
        raise Invalid("bad_keys", message, "Whoever approved it must explain.") from None
