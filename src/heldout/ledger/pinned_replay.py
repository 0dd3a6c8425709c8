"""Replaying commits while checking them against trusted checkpoints."""

from collections.abc import Callable, Iterable
from contextlib import closing

from heldout.ledger.chain import Commit, CommitChainVerifier, VerifiedLedgerCommit
from heldout.ledger.pins import TrustedLedgerCheckpoint
from heldout.ledger.signature_prefetch import preverify_commit_signatures

VerifiedCommitCallback = Callable[[CommitChainVerifier, VerifiedLedgerCommit], None]
"""A callback that gets each verified commit just before the chain applies it."""


def verify_and_apply_commits(
    chain: CommitChainVerifier,
    commits: Iterable[Commit],
    pins: list[TrustedLedgerCheckpoint],
    visit: VerifiedCommitCallback | None = None,
) -> None:
    """Verify and apply commits, checking each pin. No pin may lie before the chain's position."""
    if size := chain.tree.size:
        for pin in pins:
            pin.check_commit_matches_pin(size - 1, chain.checkpoint, chain.note)
    with closing(preverify_commit_signatures(commits, chain.signers)) as pages:
        for page, verified in pages:
            for commit in page:
                admitted = chain.verify_ledger_commit(commit, verified)
                for pin in pins:
                    pin.check_commit_matches_pin(chain.tree.size, admitted.checkpoint, commit.note)
                if visit:
                    visit(chain, admitted)
                chain.apply_commit_to_state(admitted)
            chain.spill_state_to_disk_if_large()
    for pin in pins:
        pin.check_log_not_rolled_back(chain.tree.size)
