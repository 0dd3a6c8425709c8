"""Replaying commits while checking them against trusted checkpoints."""

from collections.abc import Callable, Iterable
from contextlib import closing

from heldout.ledger.chain import Admitted, Chain, Commit
from heldout.ledger.pins import Pin
from heldout.ledger.signature_prefetch import checked_pages

Visit = Callable[[Chain, Admitted], None]
"""A callback that gets each verified commit just before the chain applies it."""


def follow(
    chain: Chain, commits: Iterable[Commit], pins: list[Pin], visit: Visit | None = None
) -> None:
    """Verify and apply commits, checking each pin. No pin may lie before the chain's position."""
    if size := chain.tree.size:
        for pin in pins:
            pin.check_step(size - 1, chain.checkpoint, chain.note)
    with closing(checked_pages(commits, chain.signers)) as pages:
        for page, verified in pages:
            for commit in page:
                admitted = chain.verify(commit, verified)
                for pin in pins:
                    pin.check_step(chain.tree.size, admitted.checkpoint, commit.note)
                if visit:
                    visit(chain, admitted)
                chain.extend(admitted)
            chain.make_room()
    for pin in pins:
        pin.check_end(chain.tree.size)
