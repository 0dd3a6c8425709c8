"""Following a history while holding it to what is already known of it."""

from collections.abc import Callable, Iterable
from contextlib import closing

from heldout.ledger.chain import Admitted, Chain, Commit
from heldout.ledger.pins import Pin
from heldout.ledger.signature_prefetch import checked_pages

Visit = Callable[[Chain, Admitted], None]
"""Sees each verified commit, just before the chain takes it in."""


def follow(
    chain: Chain, commits: Iterable[Commit], pins: list[Pin], visit: Visit | None = None
) -> None:
    """Verify `commits` onto `chain`. No pin's checkpoint may lie behind where the chain starts."""
    if size := chain.tree.size:
        for pin in pins:
            pin.check_step(size - 1, chain.checkpoint, chain.note)
    with closing(checked_pages(commits, chain.signers)) as pages:
        for page, sound in pages:
            for commit in page:
                admitted = chain.verify(commit, sound)
                for pin in pins:
                    pin.check_step(chain.tree.size, admitted.checkpoint, commit.note)
                if visit:
                    visit(chain, admitted)
                chain.extend(admitted)
            chain.make_room()
    for pin in pins:
        pin.check_end(chain.tree.size)
