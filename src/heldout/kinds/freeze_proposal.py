"""Proposing a freeze, for every kind of population."""

from collections.abc import Callable

from msgspec.structs import asdict

from heldout.client.connection import Connection
from heldout.client.proposing import Proposed, describe_proposal
from heldout.client.transaction import Transaction
from heldout.custody.populations.freeze import PartsFrozen, PopulationFrozen, require_replaceable
from heldout.errors import BadInput
from heldout.files import spelling
from heldout.kinds.kind_intake import BuildFreezes, FreezeRequest
from heldout.kinds.sources import Omission
from heldout.ledger.events import Event

_MAX_PARTS = 1000


class Frozen(Proposed, frozen=True, kw_only=True):
    left_out: list[Omission]


def list_part_names(name: str, parts: int) -> list[str]:
    if not 1 <= parts <= _MAX_PARTS:
        raise BadInput("bad_value", f"There cannot be {parts} parts.", f"Give 1 to {_MAX_PARTS}.")
    names = [f"{name}-{number}" for number in range(1, parts + 1)] if parts > 1 else [name]
    spelling.parse_name(names[-1], "a population")
    return names


def propose_freeze(
    ledger: Connection,
    request: FreezeRequest,
    build: BuildFreezes,
    idempotency_key: str | None,
    describe_cases: Callable[[], object],
) -> Frozen:
    """Propose the freeze that `build` makes. `describe_cases` identifies a repeated request."""
    name, parts, replaces = request.name, request.parts, request.lenders
    omissions: list[Omission] = []

    def decide(transaction: Transaction) -> list[Event]:
        is_whole = len(parts) == 1
        transaction.require_role(
            PopulationFrozen.proposed_by, name if is_whole else None, "freeze cases"
        )
        for replaced in replaces:
            require_replaceable(transaction.state, replaced, parts[0])
        freezes, omissions[:] = build(transaction)
        return [transaction.propose(freezes[0] if is_whole else PartsFrozen(name, tuple(freezes)))]

    commit = ledger.commit(
        decide, idempotency_key, lambda: ("freeze", parts, replaces, describe_cases())
    )
    return Frozen(**asdict(describe_proposal(ledger, commit)), left_out=omissions)
