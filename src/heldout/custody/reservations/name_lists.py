"""Lists of repositories' names, which only the ledger's key holders may read.

Everyone may read their *traces*: digests by which a name that one already has can be recognised.
The guard works from those, and so does the check for a name that may be a known one.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from hashlib import blake2s

from heldout.custody.reservations.identities import hash_repository_name
from heldout.custody.reservations.repository_names import strip_repository_host
from heldout.errors import format_list
from heldout.ledger.encoding import Digest, Record, encode
from heldout.ledger.events import ArtifactReaderFunction
from heldout.ledger.sealed_part import Sealed
from heldout.ledger.state import State, Table

REPOSITORY_URL_SUFFIXES = (".git", ".svg", ".png")
"""The suffixes that a clone's or a badge's URL puts after a repository's name."""


class SealedRepositoryNames(Record, frozen=True):
    sealed: Sealed
    traces: Digest


class RepositoryNameListRef(Record, frozen=True):
    address: str
    """The artifact of a list that is stored in the clear, or the commitment to a sealed one."""
    sealing: SealedRepositoryNames | None
    population: str | None
    """The population that the list belongs to, which decides whose grants cover it."""

    def list_name_list_artifact_addresses(self) -> tuple[str, ...]:
        if self.sealing:
            return self.sealing.sealed.artifact, self.sealing.traces
        return (self.address,)

    def compute_repo_name_digests_artifact(self, ledger: str, names: Iterable[str]) -> dict[str, bytes]:
        """Return the address and the expected bytes of the public digests of these sealed names."""
        return {self.sealing.traces: encode_repository_name_digests(ledger, names)} if self.sealing else {}


RepositoryNameListReader = Callable[[RepositoryNameListRef], bytes | None]
"""A function that returns a name list's bytes, or None if the reader may not see them."""
REPOSITORY_NAME_LISTS_TABLE = Table("names", RepositoryNameListRef)
"""The sealed lists of repository names of approved events, by address."""


def store_repository_name_lists(state: State, lists: Iterable[RepositoryNameListRef]) -> None:
    for names in lists:
        if names.sealing:
            state.put(REPOSITORY_NAME_LISTS_TABLE, names.address, names)


def get_repository_name_list(state: State, address: str) -> RepositoryNameListRef:
    return state.get(REPOSITORY_NAME_LISTS_TABLE, address) or RepositoryNameListRef(address, None, None)


def make_plaintext_name_list_reader(read: ArtifactReaderFunction) -> RepositoryNameListReader:
    return lambda listed: None if listed.sealing else read(listed.address)


class RepositoryNameDigests(Record, frozen=True):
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

    def resembles_repository_name(self, other: "RepositoryNameDigests") -> bool:
        """Return whether two names may well be two spellings of one repository."""
        if self.is_word or other.is_word:
            return self.loosely == other.loosely or self.last == other.last
        return self.loosely == other.loosely


class RepositoryNameDigestsList(Record, frozen=True):
    names: tuple[RepositoryNameDigests, ...]


def compute_repository_name_digests(ledger: str, name: str) -> RepositoryNameDigests:
    short = strip_repository_host(name)
    # The anchor is the last slash, with the one character before it and all after it.
    end = name[max(0, name.rfind("/") - 1) :].encode()
    last = short.rpartition("/")[2] if "/" in short else short.rpartition("__")[2]
    loose = (hash_repository_name(ledger, re.sub("[/_.-]+", " ", text))[:16] for text in (short, last))
    return RepositoryNameDigests(
        hash_repository_name(ledger, name),
        hash_repository_name(ledger, short) if short != name and "/" in short else None,
        tuple(
            hash_repository_name_endings(ledger, [end + suffix.encode() for suffix in ("", *REPOSITORY_URL_SUFFIXES)])
        ),
        "/" not in name,
        *loose,
    )


def encode_repository_name_digests(ledger: str, names: Iterable[str]) -> bytes:
    # Sorted by key, since the order of the names would hint at the names.
    traces = (compute_repository_name_digests(ledger, name) for name in set(names))
    return encode(RepositoryNameDigestsList(tuple(sorted(traces, key=lambda trace: trace.key))))


def hash_repository_name_endings(ledger: str, anchors: Iterable[bytes]) -> list[str]:
    salt = ledger[:32].encode()
    return [blake2s(salt + anchor.lower().rstrip(b"_")).hexdigest()[:8] for anchor in anchors]


def describe_lookalike_repositories(populations: tuple[str, ...]) -> Iterator[str]:
    """Yield the reviewer's caution for `--distinct-from` on repositories."""
    if populations:
        yield (
            f"These may look like the repositories or cases of {format_list(populations)}. "
            "The producer states that they are others: check that."
        )
