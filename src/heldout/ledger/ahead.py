"""Checking signatures ahead of the chain, on several cores: libsodium runs without the GIL.

Only the chain knows whose key a commit needs, so the key here is a guess. The chain uses a result
only for exactly the note, text, actor and key that it would have checked itself.
"""

from collections.abc import Iterable, Iterator, Mapping
from threading import Thread

from heldout.errors import HeldoutError
from heldout.ledger.chain import Commit
from heldout.ledger.keys import PublicKey
from heldout.ledger.notes import Claim, claim_of, is_exactly_signed

_THREADS = 4
_FEWEST, _MOST, _MOST_BYTES = 16, 512, 1 << 20


def pages(commits: Iterable[Commit]) -> Iterator[list[Commit]]:
    """Short ones first, while keys are unknown. A failure to read comes after what was read."""
    page, size, length = list[Commit](), 0, _FEWEST
    try:
        for commit in commits:
            page.append(commit)
            size += sum(map(len, commit.bodies)) + len(commit.note)
            if len(page) == length or size > _MOST_BYTES:
                yield page
                page, size, length = [], 0, min(2 * length, _MOST)
    except HeldoutError:
        yield page
        raise
    yield page


def sound_claims(page: list[Commit], keys: Mapping[str, PublicKey]) -> set[Claim]:
    """Of the notes whose signers are in `keys`."""
    if len(page) < _FEWEST:
        return set()
    claims = iter([claim for commit in page if (claim := claim_of(commit.note, keys))])
    sound: set[Claim] = set()

    def check() -> None:
        for claim in claims:
            if is_exactly_signed(*claim):
                sound.add(claim)

    threads = [Thread(target=check) for _ in range(_THREADS - 1)]
    for thread in threads:
        thread.start()
    check()
    for thread in threads:
        thread.join()
    return sound
