"""Finds repositories by their traces: public digests that stand in for their sealed names."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache

import msgspec

from heldout.custody.reservations.identities import (
    Identity,
    IdentityMention,
    find_identity_by_name,
    hash_repository_name,
)
from heldout.custody.reservations.name_lists import (
    NameTrace,
    NameTraces,
    compute_name_trace,
    get_name_list,
)
from heldout.custody.reservations.reserved_keys import is_reserved
from heldout.errors import Invalid
from heldout.ledger.chain import View
from heldout.projections.repository_census import find_repositories, parse_mentions


def find_name_traces(
    view: View, wanted: Callable[[Identity], object]
) -> Iterator[tuple[NameTrace, Identity]]:
    by_key = cache(lambda mark: {trace.key: trace for trace in _read_name_traces(view, mark)})
    for root, identity in find_repositories(view.state).items():
        if wanted(identity):
            for key in (root, *identity.aliases):
                matches = (by_key(mark)[key] for mark in identity.marks if key in by_key(mark))
                if trace := next(matches, None):
                    yield trace, identity


def list_reserved_name_traces(view: View, population: str | None = None) -> list[NameTrace]:

    def is_wanted(identity: Identity) -> bool:
        is_included = population is None or population in identity.populations
        return is_included and is_reserved(view.state, identity)

    return [trace for trace, _ in find_name_traces(view, is_wanted)]


def find_lookalike_names(
    view: View, names: Iterable[str], wanted: Callable[[Identity], object]
) -> Iterator[tuple[str, NameTrace, Identity]]:
    """Yield each of `names` that may be another spelling of a wanted repository's name."""
    ledger, known = view.checkpoint.ledger, dict[str, list[tuple[NameTrace, Identity]]]()
    for trace, identity in find_name_traces(view, wanted):
        for digest in {trace.key, trace.hostless or trace.key, trace.loosely, trace.last}:
            known.setdefault(digest, []).append((trace, identity))
    for name in names if known else ():
        query, identity = compute_name_trace(ledger, name), find_identity_by_name(view, name)[1]
        # No repository lies inside another, so a name that extends a known one is a link into it.
        parts = name.split("/")
        prefixes = [hash_repository_name(ledger, "/".join(parts[:n])) for n in range(2, len(parts))]
        found = [row for prefix in prefixes for row in known.get(prefix, ())]
        similar = (row for digest in (query.loosely, query.last) for row in known.get(digest, ()))
        found += [row for row in similar if query.resembles(row[0])]
        yield from ((name, *row) for row in dict.fromkeys(found) if row[1] != identity)


def _read_name_traces(view: View, mark: IdentityMention) -> tuple[NameTrace, ...]:
    listed = get_name_list(view.state, mark.names)
    if not listed.sealing:
        names = {name for name, _ in parse_mentions(mark, view.read_artifact(listed.address))}
        return tuple(compute_name_trace(view.checkpoint.ledger, name) for name in names)
    try:
        return msgspec.json.decode(view.read_artifact(listed.sealing.traces), type=NameTraces).names
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        message = f"The traces of the names in event {mark.position} cannot be read."
        raise Invalid("bad_keys", message, "Whoever approved it must explain.") from None
