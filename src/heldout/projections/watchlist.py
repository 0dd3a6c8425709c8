"""What the guard looks for, as digests only, so that it can lie in the tree that it guards."""

from hashlib import sha256
from typing import Literal

from heldout.custody.exceptions import EXCEPTIONS
from heldout.custody.identities import repository_key
from heldout.custody.repositories import without_host
from heldout.ledger.chain import View
from heldout.ledger.records import Count, Digest, Record
from heldout.projections.repositories import census_of


class Watchlist(Record, frozen=True):
    format: Literal[1]
    ledger: Digest
    position: Count
    names: tuple[str, ...]
    """The reservation key of every name of every reserved repository."""
    hostless: tuple[str, ...]
    """The same for names off GitHub, less their host, as people also write them."""
    anchors: tuple[str, ...]
    """A short digest of each name's end, which spares parsing the text around most slashes."""
    has_words: bool
    """Whether some name has no slash to be found by."""
    exceptions: tuple[str, ...]


def anchor_digest(ledger: str, anchor: str) -> str:
    return sha256(f"{ledger}\nanchor\n{anchor}".encode()).hexdigest()[:8]


def reserved_names(view: View) -> list[str]:
    return [name for row in census_of(view, only_reserved=True).repositories for name in row.names]


def watchlist_of(view: View, names: list[str]) -> Watchlist:
    ledger = view.checkpoint.ledger
    short = [without_host(name) for name in names]
    # The anchor is the last slash, with the one character before it and all after it.
    anchors = {name[max(0, name.rfind("/") - 1) :] for name in names}
    return Watchlist(
        format=1,
        ledger=ledger,
        position=view.checkpoint.size,
        names=tuple(sorted(repository_key(ledger, name) for name in names)),
        hostless=tuple(
            sorted(repository_key(ledger, n) for n in set(short) - set(names) if "/" in n)
        ),
        anchors=tuple(sorted({anchor_digest(ledger, anchor) for anchor in anchors})),
        has_words=any("/" not in name for name in names),
        exceptions=tuple(view.state.all(EXCEPTIONS)),
    )
