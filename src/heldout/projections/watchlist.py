"""What the guard looks for, as digests only, so that it can lie in the tree that it guards."""

from collections.abc import Iterable
from hashlib import blake2s
from typing import Literal

from heldout.custody.exceptions import EXCEPTIONS
from heldout.custody.identities import repository_key
from heldout.custody.repositories import without_host
from heldout.ledger.chain import View
from heldout.ledger.records import Count, Digest, Record
from heldout.projections.repositories import census_of

ENDINGS = (".git", ".svg", ".png")
"""What a clone's or a badge's URL puts after a name."""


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


def anchor_digests(ledger: str, anchors: Iterable[bytes]) -> list[str]:
    salt = ledger[:32].encode()
    return [blake2s(salt + anchor.lower().rstrip(b"_")).hexdigest()[:8] for anchor in anchors]


def reserved_names(view: View) -> list[str]:
    return [name for row in census_of(view, only_reserved=True).repositories for name in row.names]


def watchlist_of(view: View, names: list[str]) -> Watchlist:
    ledger = view.checkpoint.ledger
    short = [without_host(name) for name in names]
    # The anchor is the last slash, with the one character before it and all after it.
    ends = {name[max(0, name.rfind("/") - 1) :].encode() for name in names}
    anchors = anchor_digests(
        ledger, [end + more.encode() for end in ends for more in ("", *ENDINGS)]
    )
    return Watchlist(
        format=1,
        ledger=ledger,
        position=view.checkpoint.size,
        names=tuple(sorted(repository_key(ledger, name) for name in names)),
        hostless=tuple(
            sorted(repository_key(ledger, n) for n in set(short) - set(names) if "/" in n)
        ),
        anchors=tuple(sorted(set(anchors))),
        has_words=any("/" not in name for name in names),
        exceptions=tuple(view.state.all(EXCEPTIONS)),
    )
