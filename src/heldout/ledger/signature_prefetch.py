"""Checking signatures ahead of the chain, on other cores.

libsodium runs without the GIL, so threads share a page. They cannot overlap with the rules, which
hold it, so a long history has a second process check each page while the one before is replayed.

Only the chain knows whose key a commit needs, so the key here is a guess. The chain uses a result
only for exactly the note, text, actor and key that it would have checked itself.
"""

from collections import deque
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import closing

from heldout.errors import HeldoutError
from heldout.ledger.chain import Commit
from heldout.ledger.keys import PublicKey
from heldout.ledger.signature_checker import Checker
from heldout.ledger.signed_notes import Claim, claim_of

_FEWEST, _MOST, _MOST_BYTES = 16, 128, 1 << 20
_START, _HAND_OVER = 4, 8
"""The full pages read before the checking process is started, and before it is given work."""
_AHEAD = 2

Page = list[Commit]


def checked_pages(
    commits: Iterable[Commit], keys: Mapping[str, PublicKey]
) -> Generator[tuple[Page, set[Claim]], None, None]:
    """Yield pages of commits, each with the signatures that were verified against `keys`."""
    # The caller may add to `keys` between pages.
    pending, full_pages = deque[Page](), 0
    with closing(Checker()) as checker:
        try:
            for page in _pages(commits):
                full_pages += len(page) == _MOST
                if full_pages == _START and len(page) == _MOST:
                    checker.start()
                checker.is_ready = full_pages >= _HAND_OVER
                claims = (claim_of(commit.note, keys) for commit in page)
                checker.ask([*filter(None, claims)])
                pending.append(page)
                if len(pending) > (_AHEAD if checker.is_ready else 0):
                    yield pending.popleft(), checker.answer()
        except HeldoutError:
            yield from ((page, checker.answer()) for page in pending)
            raise
        yield from ((page, checker.answer()) for page in pending)


def _pages(commits: Iterable[Commit]) -> Iterator[Page]:
    """Yield commits in growing pages. On a read error, yield what was read before raising."""
    # The first pages are short, since few keys are known yet.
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
