"""Where a report's events came from, and so how far it can be behind the ledger."""

import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from heldout.custody.storage.home_changes import claims_in
from heldout.ledger.chain import View


class Source(NamedTuple):
    view: View
    note: bytes
    """The signed checkpoint."""
    bundle: str | None = None
    """The file's name without its folder, which is no business of the page's readers."""
    is_away: bool = False
    """True of a mirror, and of a home that the ledger has left."""
    waiting: Sequence[str] = ()
    """The proposals that may end the plan's result."""
    by_units: Sequence[str] = ()
    """What `authorize` holds against a result that took every case for independent."""

    def doubts(self) -> Iterator[str]:
        ends = f"It ends at event {self.view.checkpoint.size}, and a later event may have"
        if self.bundle:
            yield f"This comes from a bundle, which may be old. {ends} ended the result."
        if self.is_away:
            yield f"This comes from a mirror or a former home of the ledger. {ends} changed it."
        yield from (claim.describe() for claim in claims_in(self.view.state))
        yield from self.by_units
        for name in self.waiting:
            yield f"The proposal {name} waits for review, and may end this result."

    def command(self, plan: str | None) -> str:
        """What checks the page's figures again."""
        ledger, size, _ = self.view.checkpoint
        if self.bundle:
            words = ["replay", "./" * self.bundle.startswith("-") + self.bundle]
        else:
            words = ["score", plan, "--at", str(size)] if plan else ["verify"]
        return shlex.join(["heldout", *words, "--trust", ledger])
