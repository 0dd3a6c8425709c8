"""The base class of an arm's normalized output, and the arm's cost."""

from collections.abc import Mapping, Set
from decimal import Decimal
from typing import Annotated, Literal

from heldout.custody.plans.terms import Terms
from heldout.ledger.encoding import Record, must_match

CostAmount = Annotated[str, must_match(r"[0-9]{1,40}(\.[0-9]{1,12})?")]


class Cost(Record, frozen=True):
    amount: str
    unit: Literal["seconds", "declared"]
    """The unit of cost: seconds that a blind run measured, or an amount that a user declared."""

    def to_decimal(self) -> Decimal:
        return Decimal(self.amount)


class ArmOutput(Record, frozen=True, tag_field="form"):
    """An arm's normalized output. Each kind of population defines its own forms."""

    def covers_exactly(self, inputs: set[str], cases: set[str]) -> bool:
        """Return whether the output answers exactly these inputs or cases, with none missing."""
        raise NotImplementedError

    def get_cost(self, leaving_out: Set[str] = frozenset()) -> Cost | None:
        """Return what the arm cost. Only a measured cost can leave some inputs out."""
        raise NotImplementedError

    def list_failed_inputs(self) -> set[str]:
        return set()

    def has_unread_file_or_failure(self) -> bool:
        """Return whether a report names a file that was not read, or the tool itself failed."""
        return False

    def digest_results(self) -> str | None:
        """Return the digest of a blind run's results, which shows that none was changed."""
        return None


def make_declared_cost(amount: str | None) -> Cost | None:
    return None if amount is None else Cost(amount, "declared")


def is_favoured_baseline(terms: Terms, arm: str, observed: Mapping[str, ArmOutput]) -> bool:
    """Return whether a comparison gives this arm the benefit of every doubt.

    Under scoring version 1, a baseline gets that only for an unread file or a failure of its tool.
    """
    if not (terms.compare and terms.compare.baseline == arm):
        return False
    parts = (observed[part] for part in terms.list_component_arms(arm))
    return terms.scoring > 1 or any(part.has_unread_file_or_failure() for part in parts)


def sum_costs(parts: list[Cost | None]) -> Cost | None:
    known = [part for part in parts if part]
    if len(known) < len(parts) or len({part.unit for part in known}) > 1:
        return None
    return Cost(f"{sum(part.to_decimal() for part in known):f}", known[0].unit)
