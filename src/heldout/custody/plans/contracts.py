"""Contracts, which say all that a detector's evidence may say. A version of one never changes."""

from collections.abc import Iterable, Iterator
from typing import Annotated, Literal

from msgspec import Meta

from heldout.custody.populations.census import Slug
from heldout.errors import Refused
from heldout.ledger.encoding import Count, Record, Text, make_regex_constraint
from heldout.ledger.state import State, Table

CONTRACT_IDENTIFIER_PATTERN = "[a-z][a-z0-9_]{0,63}"
CONTRACT_IDENTIFIER_FORMAT_HINT = "up to 64 lower-case letters, digits and underscores, from a letter"
ContractIdentifier = Annotated[str, make_regex_constraint(CONTRACT_IDENTIFIER_PATTERN)]
EvidenceFieldType = Literal["boolean", "integer", "word", "text"]
EvidenceTransitionRequiredness = Literal["required", "if_present", "optional"]
ContractDecisionOutcome = Literal["violated", "satisfied", "indeterminate"]


class EvidenceFieldDefinition(Record, frozen=True):
    type: EvidenceFieldType
    words: tuple[ContractIdentifier, ...] = ()
    optional: bool = False


class ContractDecisionDefinition(Record, frozen=True):
    """The outcome of one of a contract's decisions, and what an evidence packet needs for it."""

    outcome: ContractDecisionOutcome
    parts: tuple[ContractIdentifier, ...] = ()
    """The parts that an evidence packet must all have for this decision."""
    constraints: tuple[ContractIdentifier, ...] = ()
    """The constraints of which an evidence packet must have at least one for this decision."""


class ContractQuestionForLlm(Record, frozen=True):
    asks: Text
    needs: Annotated[tuple[ContractIdentifier, ...], Meta(min_length=1)]
    """The transitions that must be present and complete before the question may be asked."""
    answers: Annotated[dict[ContractIdentifier, ContractIdentifier], Meta(min_length=2)]
    """The possible answers to the question, each with the decision that it leads to."""


class DetectorEvidenceContract(Record, frozen=True):
    name: Slug
    version: Count
    cwes: Annotated[tuple[Count, ...], Meta(min_length=1)]
    ecosystems: Annotated[tuple[Slug, ...], Meta(min_length=1)]
    parts: tuple[ContractIdentifier, ...]
    objects: tuple[ContractIdentifier, ...]
    constraints: tuple[ContractIdentifier, ...]
    transitions: dict[ContractIdentifier, EvidenceTransitionRequiredness]
    decisions: dict[ContractIdentifier, ContractDecisionDefinition]
    reasons: dict[ContractIdentifier, Text]
    fields: dict[ContractIdentifier, EvidenceFieldDefinition] | None = None
    residuals: dict[ContractIdentifier, ContractQuestionForLlm] | None = None

    def format_contract_rule_id(self, decision: str) -> str:
        return f"{self.name}/{decision}"

    def find_contract_contradictions(self) -> Iterator[tuple[str, str]]:
        """Yield each inconsistency in the contract, as the key to look at and the reason."""
        outcomes = {ruling.outcome for ruling in self.decisions.values()}
        if not outcomes >= {"violated", "indeterminate"} or not self.reasons:
            yield "decisions", "a contract needs a violated one, an indeterminate one and a reason."
        if "required" not in self.transitions.values():
            yield "transitions", "none is required, so an empty packet could be satisfied."
        for name, field in (self.fields or {}).items():
            if bool(field.words) != (field.type == "word"):
                yield f"fields.{name}", 'the type "word" lists its words, and no other does.'
        for key, used, kind in self._list_contract_identifier_uses():
            for word in sorted({*used} - {*getattr(self, kind)}):
                yield key, f"{word} is not among the contract's {kind}."

    def _list_contract_identifier_uses(self) -> Iterator[tuple[str, Iterable[str], str]]:
        for name, ruling in self.decisions.items():
            yield f"decisions.{name}.parts", ruling.parts, "parts"
            yield f"decisions.{name}.constraints", ruling.constraints, "constraints"
        for name, residual in (self.residuals or {}).items():
            yield f"residuals.{name}.needs", residual.needs, "transitions"
            yield f"residuals.{name}.answers", residual.answers.values(), "decisions"


_EVIDENCE_CONTRACTS_TABLE = Table("contract", DetectorEvidenceContract)


def register_evidence_contract(state: State, contract: DetectorEvidenceContract) -> None:
    key = f"{contract.name}/{contract.version}"
    if state.get(_EVIDENCE_CONTRACTS_TABLE, key) not in (None, contract):
        raise Refused(
            "contract_changed",
            f"Another {contract.name}, also version {contract.version}, is in an approved plan.",
            "Give the changed contract a new version.",
        )
    state.put(_EVIDENCE_CONTRACTS_TABLE, key, contract)
