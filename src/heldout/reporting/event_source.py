"""The origin of a report's events, and the warnings that the report may be out of date."""

import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from heldout.custody.storage.home_changes import list_mirror_promotions
from heldout.ledger.chain import View


class ReportLedgerSnapshot(NamedTuple):
    view: View
    note: bytes
    """The signed checkpoint."""
    bundle: str | None = None
    """The bundle's file name, without its folder, which readers should not see."""
    is_away: bool = False
    """Whether the events come from a mirror or a former home of the ledger."""
    waiting: Sequence[str] = ()
    """The names of the pending proposals that may invalidate the plan's result."""
    unit_faults: Sequence[str] = ()
    """The objections of `authorize` to a result that treated all cases as independent."""

    def list_report_validity_warnings(self) -> Iterator[str]:
        ends = f"It ends at event {self.view.checkpoint.size}, and a later event may have"
        if self.bundle:
            yield f"This comes from a bundle, which may be old. {ends} ended the result."
        if self.is_away:
            yield f"This comes from a mirror or a former home of the ledger. {ends} changed it."
        yield from (claim.describe_mirror_promotion() for claim in list_mirror_promotions(self.view.state))
        yield from self.unit_faults
        for name in self.waiting:
            yield f"The proposal {name} waits for review, and may end this result."

    def format_verify_command(self, plan: str | None) -> str:
        """Return the shell command that verifies the report's figures."""
        ledger, size, _ = self.view.checkpoint
        if self.bundle:
            words = ["replay", f"./{self.bundle}" if self.bundle.startswith("-") else self.bundle]
        else:
            words = ["score", plan, "--at", str(size)] if plan else ["verify"]
        return shlex.join(["heldout", *words, "--trust", ledger])
