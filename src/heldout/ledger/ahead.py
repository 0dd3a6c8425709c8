"""Checking signatures ahead of the chain, on other cores.

libsodium runs without the GIL, so threads share a page. They cannot overlap with the rules, which
hold it, so a long history has a second process check each page while the one before is replayed.

Only the chain knows whose key a commit needs, so the key here is a guess. The chain uses a result
only for exactly the note, text, actor and key that it would have checked itself.
"""

from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import closing

from heldout.errors import HeldoutError
from heldout.ledger.chain import Commit
from heldout.ledger.checker import Checker, sound_claims
from heldout.ledger.keys import PublicKey
from heldout.ledger.notes import Claim, claim_of

_FEWEST, _MOST, _MOST_BYTES = 16, 128, 1 << 20
"""The claims of the longest page fit a pipe, so handing them over does not wait."""
_WORTH_A_PROCESS = 6
"""In full pages. It starts while the last of them is checked here."""

Page = list[Commit]


def checked_pages(
    commits: Iterable[Commit], keys: Mapping[str, PublicKey]
) -> Generator[tuple[Page, set[Claim]], None, None]:
    """Each with the sound signatures of those in `keys`, which may grow between pages."""
    pages, full = _pages(commits), 0
    with closing(Checker()) as checker:
        for page in pages:
            full += len(page) == _MOST
            if full == _WORTH_A_PROCESS:
                checker.start()
            yield page, sound_claims(_claims(page, keys)) if len(page) >= _FEWEST else set()
            if full == _WORTH_A_PROCESS:
                yield from _overlapped(pages, keys, checker)


def _overlapped(
    pages: Iterator[Page], keys: Mapping[str, PublicKey], checker: Checker
) -> Iterator[tuple[Page, set[Claim]]]:
    before: Page = []
    try:
        for page in pages:
            yield before, checker.exchange(_claims(page, keys))
            before = page
    except HeldoutError:
        yield before, checker.exchange([])
        raise
    yield before, checker.exchange([])


def _pages(commits: Iterable[Commit]) -> Iterator[Page]:
    """Short ones first, while keys are unknown. A failure to read comes after what was read."""
    page, size, length = Page(), 0, _FEWEST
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


def _claims(page: Page, keys: Mapping[str, PublicKey]) -> list[Claim]:
    return [claim for commit in page if (claim := claim_of(commit.note, keys))]
