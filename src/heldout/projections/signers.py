"""Says which ledger a result comes from, who signs in that ledger, and whether it is pinned."""

from base64 import b64encode
from typing import Literal

from msgspec import UNSET, UnsetType

from heldout.custody.authority.actors import ACTORS, GRANTS, Role, is_grant_active
from heldout.custody.storage.home_changes import HomeClaim, list_home_claims
from heldout.ledger.chain import View
from heldout.ledger.pins import Pin
from heldout.projections.results import Result

TrustLevel = Literal["unpinned", "id", "checkpoint"]


class Signer(Result, frozen=True):
    name: str
    key: str
    roles: list[Role]


class Provenance(Result, frozen=True):
    id: str
    size: int
    root: str
    trust: TrustLevel
    signers: list[Signer]
    claims: list[HomeClaim] | UnsetType = UNSET
    """Each time that a reviewer approved making a copy of the ledger its home."""

    def describe_home_claims(self) -> list[str]:
        return [claim.describe() for claim in self.claims or ()]


def get_trust_level(pin: Pin | None) -> TrustLevel:
    return "unpinned" if pin is None else "checkpoint" if pin.checkpoint else "id"


def get_ledger_provenance(view: View, pin: Pin | None) -> Provenance:
    state = view.state
    signers = [
        Signer(
            actor.name,
            actor.keys[-1].key,
            sorted(
                {
                    state.get_existing(GRANTS, str(n)).role
                    for n in actor.grants
                    if is_grant_active(state, n)
                }
            ),
        )
        for actor in state.get_all(ACTORS).values()
    ]
    ledger, size, root = view.checkpoint
    claims = list_home_claims(state) or UNSET
    return Provenance(ledger, size, b64encode(root).decode(), get_trust_level(pin), signers, claims)
