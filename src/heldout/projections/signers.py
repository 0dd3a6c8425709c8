"""Says which ledger a result comes from, who signs in that ledger, and whether it is pinned."""

from base64 import b64encode
from typing import Literal

from msgspec import UNSET, UnsetType

from heldout.custody.authority.actors import ACTORS, GRANTS, Role, stands
from heldout.custody.storage.home_changes import Claim, claims_in
from heldout.ledger.chain import View
from heldout.ledger.pins import Pin
from heldout.projections.results import Result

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
    claims: list[Claim] | UnsetType = UNSET
    """Each time that a reviewer approved making a copy of the ledger its home."""

    def describe_claims(self) -> list[str]:
        return [claim.describe() for claim in self.claims or ()]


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
    claims = claims_in(state) or UNSET
    return Provenance(ledger, size, b64encode(root).decode(), trust_of(pin), signers, claims)
