"""Contracts, which say all that a detector's evidence may say. A version of one never changes."""

from collections.abc import Iterable, Iterator
from typing import Annotated, Literal

from msgspec import Meta

from heldout.custody.populations.census import Slug
from heldout.errors import Refused
from heldout.ledger.encoding import Count, Record, Text, must_match
from heldout.ledger.state import State, Table

CONTRACT_WORD_PATTERN = "[a-z][a-z0-9_]{0,63}"
WORD_RULE = "up to 64 lower-case letters, digits and underscores, from a letter"
ContractWord = Annotated[str, must_match(CONTRACT_WORD_PATTERN)]
ContractFieldType = Literal["boolean", "integer", "word", "text"]
TransitionRequirement = Literal["required", "if_present", "optional"]
Conclusion = Literal["violated", "satisfied", "indeterminate"]


class ContractField(Record, frozen=True):
    type: ContractFieldType
    words: tuple[ContractWord, ...] = ()
    optional: bool = False


class ContractDecision(Record, frozen=True):
    """The outcome of one of a contract's decisions, and what an evidence packet needs for it."""

    outcome: Conclusion
    parts: tuple[ContractWord, ...] = ()
    """The parts that an evidence packet must all have for this decision."""
    constraints: tuple[ContractWord, ...] = ()
    """The constraints of which an evidence packet must have at least one for this decision."""


class ResidualQuestion(Record, frozen=True):
    asks: Text
    needs: Annotated[tuple[ContractWord, ...], Meta(min_length=1)]
    """The transitions that must be present and complete before the question may be asked."""
    answers: Annotated[dict[ContractWord, ContractWord], Meta(min_length=2)]
    """The possible answers to the question, each with the decision that it leads to."""


class Contract(Record, frozen=True):
    name: Slug
    version: Count
    cwes: Annotated[tuple[Count, ...], Meta(min_length=1)]
    ecosystems: Annotated[tuple[Slug, ...], Meta(min_length=1)]
    parts: tuple[ContractWord, ...]
    objects: tuple[ContractWord, ...]
    constraints: tuple[ContractWord, ...]
    transitions: dict[ContractWord, TransitionRequirement]
    decisions: dict[ContractWord, ContractDecision]
    reasons: dict[ContractWord, Text]
    fields: dict[ContractWord, ContractField] | None = None
    residuals: dict[ContractWord, ResidualQuestion] | None = None

    def format_rule_id(self, decision: str) -> str:
        return f"{self.name}/{decision}"

    def find_contradictions(self) -> Iterator[tuple[str, str]]:
        """Yield each inconsistency in the contract, as the key to look at and the reason."""
        outcomes = {ruling.outcome for ruling in self.decisions.values()}
        if not outcomes >= {"violated", "indeterminate"} or not self.reasons:
            yield "decisions", "a contract needs a violated one, an indeterminate one and a reason."
        if "required" not in self.transitions.values():
            yield "transitions", "none is required, so an empty packet could be satisfied."
        for name, field in (self.fields or {}).items():
            if bool(field.words) != (field.type == "word"):
                yield f"fields.{name}", 'the type "word" lists its words, and no other does.'
        for key, used, kind in self._list_word_references():
            for word in sorted({*used} - {*getattr(self, kind)}):
                yield key, f"{word} is not among the contract's {kind}."

    def _list_word_references(self) -> Iterator[tuple[str, Iterable[str], str]]:
        for name, ruling in self.decisions.items():
            yield f"decisions.{name}.parts", ruling.parts, "parts"
            yield f"decisions.{name}.constraints", ruling.constraints, "constraints"
        for name, residual in (self.residuals or {}).items():
            yield f"residuals.{name}.needs", residual.needs, "transitions"
            yield f"residuals.{name}.answers", residual.answers.values(), "decisions"


_CONTRACTS = Table("contract", Contract)


def register_contract(state: State, contract: Contract) -> None:
    key = f"{contract.name}/{contract.version}"
    if state.get(_CONTRACTS, key) not in (None, contract):
        raise Refused(
            "contract_changed",
            f"Another {contract.name}, also version {contract.version}, is in an approved plan.",
            "Give the changed contract a new version.",
        )
    state.put(_CONTRACTS, key, contract)
