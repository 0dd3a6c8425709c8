"""Replaying commits while checking them against trusted checkpoints."""

from collections.abc import Callable, Iterable
from contextlib import closing

from heldout.ledger.chain import Chain, Commit, VerifiedCommit
from heldout.ledger.pins import Pin
from heldout.ledger.signature_prefetch import verify_pages_ahead

CommitVisitor = Callable[[Chain, VerifiedCommit], None]
"""A callback that gets each verified commit just before the chain applies it."""


def replay_commits(
    chain: Chain, commits: Iterable[Commit], pins: list[Pin], visit: CommitVisitor | None = None
) -> None:
    """Verify and apply commits, checking each pin. No pin may lie before the chain's position."""
    if size := chain.tree.size:
        for pin in pins:
            pin.check_commit(size - 1, chain.checkpoint, chain.note)
    with closing(verify_pages_ahead(commits, chain.signers)) as pages:
        for page, verified in pages:
            for commit in page:
                admitted = chain.verify_commit(commit, verified)
                for pin in pins:
                    pin.check_commit(chain.tree.size, admitted.checkpoint, commit.note)
                if visit:
                    visit(chain, admitted)
                chain.apply_commit(admitted)
            chain.spill_if_large()
    for pin in pins:
        pin.check_final_size(chain.tree.size)
