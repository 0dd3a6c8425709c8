"""What anyone can tell of the ledger's repositories without reading their names."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache

import msgspec

from heldout.custody.reservations.identities import Identity, Mark, identity_named, repository_key
from heldout.custody.reservations.name_lists import Trace, Traces, name_list_at, trace_of
from heldout.custody.reservations.reserved_keys import is_reserved
from heldout.errors import Invalid
from heldout.ledger.chain import View
from heldout.projections.repository_census import repositories_in, statements


def traces_in(view: View, wanted: Callable[[Identity], object]) -> Iterator[tuple[Trace, Identity]]:
    """Yield the trace of each name of the wanted repositories."""
    by_key = cache(lambda mark: {trace.key: trace for trace in _traces_of(view, mark)})
    for root, identity in repositories_in(view.state).items():
        if wanted(identity):
            for key in (root, *identity.aliases):
                own = (by_key(mark)[key] for mark in identity.marks if key in by_key(mark))
                if trace := next(own, None):
                    yield trace, identity


def reserved_traces(view: View, population: str | None = None) -> list[Trace]:
    """Return the traces of the names that the guard objects to, or of one population's."""

    def is_wanted(identity: Identity) -> bool:
        is_own = population is None or population in identity.populations
        return is_own and is_reserved(view.state, identity)

    return [trace for trace, _ in traces_in(view, is_wanted)]


def lookalikes(
    view: View, names: Iterable[str], wanted: Callable[[Identity], object]
) -> Iterator[tuple[str, Trace, Identity]]:
    """Yield each of these names that may be another spelling of a wanted repository's."""
    ledger, known = view.checkpoint.ledger, dict[str, list[tuple[Trace, Identity]]]()
    for trace, identity in traces_in(view, wanted):
        for digest in {trace.key, trace.hostless or trace.key, trace.loosely, trace.last}:
            known.setdefault(digest, []).append((trace, identity))
    for name in names if known else ():
        own, identity = trace_of(ledger, name), identity_named(view, name)[1]
        # No repository lies inside another, so the rest of such a name is a link into it.
        parts = name.split("/")
        starts = [repository_key(ledger, "/".join(parts[:n])) for n in range(2, len(parts))]
        found = [row for start in starts for row in known.get(start, ())]
        similar = (row for digest in (own.loosely, own.last) for row in known.get(digest, ()))
        found += [row for row in similar if own.is_like(row[0])]
        yield from ((name, *row) for row in dict.fromkeys(found) if row[1] != identity)


def _traces_of(view: View, mark: Mark) -> tuple[Trace, ...]:
    listed = name_list_at(view.state, mark.names)
    if not listed.sealing:
        names = {name for name, _ in statements(mark, view.read_artifact(listed.address))}
        return tuple(trace_of(view.checkpoint.ledger, name) for name in names)
    try:
        return msgspec.json.decode(view.read_artifact(listed.sealing.traces), type=Traces).names
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        message = f"The traces of the names in event {mark.position} cannot be read."
        raise Invalid("bad_keys", message, "Whoever approved it must explain.") from None
