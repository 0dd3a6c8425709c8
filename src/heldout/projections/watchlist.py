"""The reserved names that the guard looks for, as digests that are safe to commit."""

from typing import Literal

from heldout.custody.reservations.guard_allowlist import GUARD_ALLOWLIST_TABLE
from heldout.ledger.chain import View
from heldout.ledger.encoding import Count, Digest, Record
from heldout.projections.traces import list_reserved_repo_name_digests


class ReservedNameWatchlist(Record, frozen=True):
    format: Literal[1]
    ledger: Digest
    position: Count
    names: tuple[str, ...]
    """The reservation key of every name of every reserved repository."""
    hostless: tuple[str, ...]
    """The keys of names outside GitHub without their host, as people also write them."""
    anchors: tuple[str, ...]
    """A short digest of each name's end, which spares parsing the text around most slashes."""
    has_words: bool
    """Whether some reserved name has no slash, so that it must be searched for as a word."""
    exceptions: tuple[str, ...]


def make_reserved_name_watchlist(view: View, population: str | None = None) -> ReservedNameWatchlist:
    traces = list_reserved_repo_name_digests(view, population)
    keys = {trace.key for trace in traces}
    return ReservedNameWatchlist(
        format=1,
        ledger=view.checkpoint.ledger,
        position=view.checkpoint.size,
        names=tuple(sorted(keys)),
        hostless=tuple(sorted({trace.hostless for trace in traces if trace.hostless} - keys)),
        anchors=tuple(sorted({anchor for trace in traces for anchor in trace.anchors})),
        has_words=any(trace.is_word for trace in traces),
        exceptions=tuple(view.state.get_all(GUARD_ALLOWLIST_TABLE)),
    )
