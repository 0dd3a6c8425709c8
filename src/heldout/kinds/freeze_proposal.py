"""Proposing a freeze, for every kind of population."""

from collections.abc import Callable

from msgspec.structs import asdict

from heldout.client.connection import Connection
from heldout.client.proposing import Proposed, build_new_proposal_result
from heldout.client.transaction import Transaction
from heldout.custody.populations.freeze import PartsFrozen, PopulationFrozen, require_replaceable_population
from heldout.errors import BadInput
from heldout.files import spelling
from heldout.kinds.kind_intake import FreezeEventsBuilderFn, PopulationFreezeRequest
from heldout.kinds.sources import OmittedCase
from heldout.ledger.events import Event

_MAX_POPULATION_SPLITS = 1000


class Frozen(Proposed, frozen=True, kw_only=True):
    left_out: list[OmittedCase]


def list_split_population_names(name: str, parts: int) -> list[str]:
    if not 1 <= parts <= _MAX_POPULATION_SPLITS:
        raise BadInput("bad_value", f"There cannot be {parts} parts.", f"Give 1 to {_MAX_POPULATION_SPLITS}.")
    names = [f"{name}-{number}" for number in range(1, parts + 1)] if parts > 1 else [name]
    spelling.require_valid_name(names[-1], "a population")
    return names


def propose_population_freeze(
    ledger: Connection,
    request: PopulationFreezeRequest,
    build: FreezeEventsBuilderFn,
    idempotency_key: str | None,
    describe_cases: Callable[[], object],
) -> Frozen:
    """Propose the freeze that `build` makes. `describe_cases` identifies a repeated request."""
    name, parts, replaces = request.name, request.parts, request.lenders
    omissions: list[OmittedCase] = []

    def decide(transaction: Transaction) -> list[Event]:
        is_whole = len(parts) == 1
        transaction.require_actor_role(PopulationFrozen.proposed_by, name if is_whole else None, "freeze cases")
        for replaced in replaces:
            require_replaceable_population(transaction.state, replaced, parts[0])
        freezes, omissions[:] = build(transaction)
        return [transaction.make_proposal_event(freezes[0] if is_whole else PartsFrozen(name, tuple(freezes)))]

    commit = ledger.commit_ledger_events(decide, idempotency_key, lambda: ("freeze", parts, replaces, describe_cases()))
    return Frozen(**asdict(build_new_proposal_result(ledger, commit)), left_out=omissions)
