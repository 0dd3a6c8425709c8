"""Lists of repositories' names, which only the ledger's key holders may read.

Everyone may read their *traces*: digests by which a name that one already has can be recognised.
The guard works from those, and so does the check for a name that may be a known one.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from hashlib import blake2s

from heldout.custody.reservations.identities import hash_repository_name
from heldout.custody.reservations.repository_names import strip_host
from heldout.errors import format_list
from heldout.ledger.encoding import Digest, Record, encode
from heldout.ledger.events import ReadArtifact
from heldout.ledger.sealed_part import Sealed
from heldout.ledger.state import State, Table

URL_SUFFIXES = (".git", ".svg", ".png")
"""The suffixes that a clone's or a badge's URL puts after a repository's name."""


class SealedNames(Record, frozen=True):
    sealed: Sealed
    traces: Digest


class NameList(Record, frozen=True):
    address: str
    """The artifact of a list that is stored in the clear, or the commitment to a sealed one."""
    sealing: SealedNames | None
    population: str | None
    """The population that the list belongs to, which decides whose grants cover it."""

    def artifacts(self) -> tuple[str, ...]:
        if self.sealing:
            return self.sealing.sealed.artifact, self.sealing.traces
        return (self.address,)

    def compute_trace_artifact(self, ledger: str, names: Iterable[str]) -> dict[str, bytes]:
        """Return the address and the expected bytes of the public digests of these sealed names."""
        return {self.sealing.traces: encode_traces(ledger, names)} if self.sealing else {}


NameListOpener = Callable[[NameList], bytes | None]
"""A function that returns a name list's bytes, or None if the reader may not see them."""
NAME_LISTS = Table("names", NameList)
"""The sealed lists of repository names of approved events, by address."""


def store_name_lists(state: State, lists: Iterable[NameList]) -> None:
    for names in lists:
        if names.sealing:
            state.put(NAME_LISTS, names.address, names)


def get_name_list(state: State, address: str) -> NameList:
    return state.get(NAME_LISTS, address) or NameList(address, None, None)


def make_unsealed_opener(read: ReadArtifact) -> NameListOpener:
    return lambda listed: None if listed.sealing else read(listed.address)


class NameTrace(Record, frozen=True):
    """The public digests by which one repository name can be recognised."""

    key: Digest
    hostless: Digest | None
    """The reservation key of the name without its host, if that is another name with a slash."""
    anchors: tuple[str, ...]
    """A short digest of the name's end, which spares the guard parsing most slashes."""
    is_word: bool
    """Whether the repository name has no slash, and so no owner."""
    loosely: str
    """A short digest of the repository name without its host, with all separators made alike."""
    last: str
    """A short digest of the repository name's last part, with all separators made alike."""

    def resembles(self, other: "NameTrace") -> bool:
        """Return whether two names may well be two spellings of one repository."""
        if self.is_word or other.is_word:
            return self.loosely == other.loosely or self.last == other.last
        return self.loosely == other.loosely


class NameTraces(Record, frozen=True):
    names: tuple[NameTrace, ...]


def compute_name_trace(ledger: str, name: str) -> NameTrace:
    short = strip_host(name)
    # The anchor is the last slash, with the one character before it and all after it.
    end = name[max(0, name.rfind("/") - 1) :].encode()
    last = short.rpartition("/")[2] if "/" in short else short.rpartition("__")[2]
    loose = (
        hash_repository_name(ledger, re.sub("[/_.-]+", " ", text))[:16] for text in (short, last)
    )
    return NameTrace(
        hash_repository_name(ledger, name),
        hash_repository_name(ledger, short) if short != name and "/" in short else None,
        tuple(hash_anchors(ledger, [end + suffix.encode() for suffix in ("", *URL_SUFFIXES)])),
        "/" not in name,
        *loose,
    )


def encode_traces(ledger: str, names: Iterable[str]) -> bytes:
    # Sorted by key, since the order of the names would hint at the names.
    traces = (compute_name_trace(ledger, name) for name in set(names))
    return encode(NameTraces(tuple(sorted(traces, key=lambda trace: trace.key))))


def hash_anchors(ledger: str, anchors: Iterable[bytes]) -> list[str]:
    salt = ledger[:32].encode()
    return [blake2s(salt + anchor.lower().rstrip(b"_")).hexdigest()[:8] for anchor in anchors]


def describe_lookalikes(populations: tuple[str, ...]) -> Iterator[str]:
    """Yield the reviewer's caution for `--distinct-from` on repositories."""
    if populations:
        yield (
            f"These may look like the repositories or cases of {format_list(populations)}. "
            "The producer states that they are others: check that."
        )
