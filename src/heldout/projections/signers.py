"""Which ledger a result comes from, who signs in it, and whether anything vouches for that."""

from base64 import b64encode
from typing import Literal

from heldout.custody.authority import ACTORS, Actor
from heldout.ledger.chain import View
from heldout.ledger.pins import Pin
from heldout.projections.base import Result


class Provenance(Result, frozen=True):
    id: str
    size: int
    root: str
    trust: Literal["unpinned", "id", "checkpoint"]
    signers: list[Actor]


def provenance(view: View, pin: Pin | None) -> Provenance:
    return Provenance(
        id=view.checkpoint.ledger,
        size=view.checkpoint.size,
        root=b64encode(view.checkpoint.root).decode(),
        trust="unpinned" if pin is None else "checkpoint" if pin.checkpoint else "id",
        signers=list(view.state.all(ACTORS).values()),
    )
