"""Which ledger a result comes from, who signs in it, and whether anything vouches for that."""

from base64 import b64encode
from typing import Literal

from heldout.custody.authority import ACTORS, GRANTS, Role, stands
from heldout.ledger.chain import View
from heldout.ledger.pins import Pin
from heldout.projections.base import Result

Trust = Literal["unpinned", "id", "checkpoint"]


class Signer(Result, frozen=True):
    name: str
    key: str
    roles: list[Role]


class Provenance(Result, frozen=True):
    id: str
    size: int
    root: str
    trust: Trust
    signers: list[Signer]


def trust_of(pin: Pin | None) -> Trust:
    return "unpinned" if pin is None else "checkpoint" if pin.checkpoint else "id"


def provenance(view: View, pin: Pin | None) -> Provenance:
    state = view.state
    signers = [
        Signer(
            actor.name,
            actor.keys[-1].key,
            sorted({state.existing(GRANTS, str(n)).role for n in actor.grants if stands(state, n)}),
        )
        for actor in state.all(ACTORS).values()
    ]
    ledger, size, root = view.checkpoint
    return Provenance(ledger, size, b64encode(root).decode(), trust_of(pin), signers)
