"""Lists of repositories' names, which only the ledger's key holders may read.

Everyone may read their *traces*: digests by which a name that one already has can be recognised.
The guard works from those, and so does the check for a name that may be a known one.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from hashlib import blake2s

from heldout.custody.reservations.identities import repository_key
from heldout.custody.reservations.repository_names import without_host
from heldout.errors import format_list
from heldout.ledger.encoding import Digest, Record, encode
from heldout.ledger.events import ReadArtifact
from heldout.ledger.sealed_part import Sealed
from heldout.ledger.state import State, Table

ENDINGS = (".git", ".svg", ".png")
"""What a clone's or a badge's URL puts after a name."""


class NameSealing(Record, frozen=True):
    sealed: Sealed
    traces: Digest


class NameList(Record, frozen=True):
    address: str
    """The artifact of a list that is stored in the clear, or the commitment to a sealed one."""
    sealing: NameSealing | None
    population: str | None
    """The population that it belongs to, which decides whose grants cover it."""

    def artifacts(self) -> tuple[str, ...]:
        if self.sealing:
            return self.sealing.sealed.artifact, self.sealing.traces
        return (self.address,)

    def traced(self, ledger: str, names: Iterable[str]) -> dict[str, bytes]:
        """Return what its artifact of traces must hold for these names, by address."""
        return {self.sealing.traces: encode_traces(ledger, names)} if self.sealing else {}


OpenNames = Callable[[NameList], bytes | None]
"""Gives a list's content, or None to a reader who may not see it."""
NAME_LISTS = Table("names", NameList)
"""The sealed lists of approved events, by their address."""


def keep_name_lists(state: State, lists: Iterable[NameList]) -> None:
    for each in lists:
        if each.sealing:
            state.put(NAME_LISTS, each.address, each)


def name_list_at(state: State, address: str) -> NameList:
    return state.get(NAME_LISTS, address) or NameList(address, None, None)


def opener_of_unsealed(read: ReadArtifact) -> OpenNames:
    """Return an opener that needs no key, and so gives only the lists that are in the clear."""
    return lambda listed: None if listed.sealing else read(listed.address)


class Trace(Record, frozen=True):
    """The digests of one name."""

    key: Digest
    hostless: Digest | None
    """The key of the name less its host, where that is another name with a slash."""
    anchors: tuple[str, ...]
    """A short digest of the name's end, which spares the guard parsing most slashes."""
    is_word: bool
    """True for a name with no slash, and so with no owner."""
    loosely: str
    """Of the name less its host, with every kind of separator made alike."""
    last: str
    """Of its last part, in the same way."""

    def is_like(self, other: "Trace") -> bool:
        """Return whether two names may well be two spellings of one repository."""
        if self.is_word or other.is_word:
            return self.loosely == other.loosely or self.last == other.last
        return self.loosely == other.loosely


class Traces(Record, frozen=True):
    names: tuple[Trace, ...]


def trace_of(ledger: str, name: str) -> Trace:
    short = without_host(name)
    # The anchor is the last slash, with the one character before it and all after it.
    end = name[max(0, name.rfind("/") - 1) :].encode()
    last = short.rpartition("/")[2] if "/" in short else short.rpartition("__")[2]
    loose = (repository_key(ledger, re.sub("[/_.-]+", " ", each))[:16] for each in (short, last))
    return Trace(
        repository_key(ledger, name),
        repository_key(ledger, short) if short != name and "/" in short else None,
        tuple(anchor_digests(ledger, [end + more.encode() for more in ("", *ENDINGS)])),
        "/" not in name,
        *loose,
    )


def encode_traces(ledger: str, names: Iterable[str]) -> bytes:
    """In the order of the names, the digests would hint at them."""
    traces = (trace_of(ledger, name) for name in set(names))
    return encode(Traces(tuple(sorted(traces, key=lambda trace: trace.key))))


def anchor_digests(ledger: str, anchors: Iterable[bytes]) -> list[str]:
    salt = ledger[:32].encode()
    return [blake2s(salt + anchor.lower().rstrip(b"_")).hexdigest()[:8] for anchor in anchors]


def describe_lookalikes(populations: tuple[str, ...]) -> Iterator[str]:
    """Yield the reviewer's caution for `--distinct-from` on repositories."""
    if populations:
        yield (
            f"These may look like the repositories or cases of {format_list(populations)}. "
            "The producer states that they are others: check that."
        )
