"""Says which ledger a result comes from, who signs in that ledger, and whether it is pinned."""

from base64 import b64encode
from typing import Literal

from msgspec import UNSET, UnsetType

from heldout.custody.authority.actors import ACTORS_TABLE, GRANTS_TABLE, Role, is_grant_active
from heldout.custody.storage.home_changes import MirrorPromotionToHome, list_mirror_promotions
from heldout.ledger.chain import View
from heldout.ledger.pins import TrustedLedgerCheckpoint
from heldout.projections.results import Result

LedgerPinTrustLevel = Literal["unpinned", "id", "checkpoint"]


class SignerNameKeyAndRoles(Result, frozen=True):
    name: str
    key: str
    roles: list[Role]


class LedgerIdentityAndSigners(Result, frozen=True):
    id: str
    size: int
    root: str
    trust: LedgerPinTrustLevel
    signers: list[SignerNameKeyAndRoles]
    claims: list[MirrorPromotionToHome] | UnsetType = UNSET
    """Each time that a reviewer approved making a copy of the ledger its home."""

    def describe_ledger_home_moves(self) -> list[str]:
        return [claim.describe_mirror_promotion() for claim in self.claims or ()]


def get_ledger_pin_trust_level(pin: TrustedLedgerCheckpoint | None) -> LedgerPinTrustLevel:
    return "unpinned" if pin is None else "checkpoint" if pin.checkpoint else "id"


def get_ledger_identity_and_signers(view: View, pin: TrustedLedgerCheckpoint | None) -> LedgerIdentityAndSigners:
    state = view.state
    signers = [
        SignerNameKeyAndRoles(
            actor.name,
            actor.keys[-1].key,
            sorted({state.get_existing(GRANTS_TABLE, str(n)).role for n in actor.grants if is_grant_active(state, n)}),
        )
        for actor in state.get_all(ACTORS_TABLE).values()
    ]
    ledger, size, root = view.checkpoint
    claims = list_mirror_promotions(state) or UNSET
    return LedgerIdentityAndSigners(
        ledger, size, b64encode(root).decode(), get_ledger_pin_trust_level(pin), signers, claims
    )
