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
from heldout.ledger.keys import SshPublicKeyString
from heldout.ledger.signature_checker import BatchSignatureChecker
from heldout.ledger.signed_notes import SignatureToVerify, parse_signature_to_verify

_MIN_PAGE_COMMITS, _MAX_PAGE_COMMITS, _MAX_PAGE_BYTES = 16, 128, 1 << 20
_PAGES_BEFORE_SPAWN, _PAGES_BEFORE_HANDOVER = 4, 8
"""The full pages read before the checking process is started, and before it is given work."""
_COMMIT_PAGES_TO_PREFETCH = 2

LedgerCommitBatch = list[Commit]


def preverify_commit_signatures(
    commits: Iterable[Commit], keys: Mapping[str, SshPublicKeyString]
) -> Generator[tuple[LedgerCommitBatch, set[SignatureToVerify]], None, None]:
    """Yield pages of commits, each with the signatures that were verified against `keys`."""
    # The caller may add to `keys` between pages.
    pending, full_pages = deque[LedgerCommitBatch](), 0
    with closing(BatchSignatureChecker()) as checker:
        try:
            for page in _split_commits_into_pages(commits):
                full_pages += len(page) == _MAX_PAGE_COMMITS
                if full_pages == _PAGES_BEFORE_SPAWN and len(page) == _MAX_PAGE_COMMITS:
                    checker.start_signature_check_process()
                checker.is_ready = full_pages >= _PAGES_BEFORE_HANDOVER
                claims = (parse_signature_to_verify(commit.note, keys) for commit in page)
                checker.submit_signature_batch([*filter(None, claims)])
                pending.append(page)
                if len(pending) > (_COMMIT_PAGES_TO_PREFETCH if checker.is_ready else 0):
                    yield pending.popleft(), checker.collect_verified_signatures()
        except HeldoutError:
            yield from ((page, checker.collect_verified_signatures()) for page in pending)
            raise
        yield from ((page, checker.collect_verified_signatures()) for page in pending)


def _split_commits_into_pages(commits: Iterable[Commit]) -> Iterator[LedgerCommitBatch]:
    """Yield commits in growing pages. On a read error, yield what was read before raising."""
    # The first pages are short, since few keys are known yet.
    page, size, length = LedgerCommitBatch(), 0, _MIN_PAGE_COMMITS
    try:
        for commit in commits:
            page.append(commit)
            size += sum(map(len, commit.bodies)) + len(commit.note)
            if len(page) == length or size > _MAX_PAGE_BYTES:
                yield page
                page, size, length = [], 0, min(2 * length, _MAX_PAGE_COMMITS)
    except HeldoutError:
        yield page
        raise
    yield page
