"""The model of a family contract's file, and the stored contract that it gives."""

import re
from typing import Annotated

import msgspec
from pydantic import BeforeValidator, Field, StrictBool, StrictInt

from heldout.config.toml_model import (
    InvalidTomlValue,
    StrictStrAcceptingPaths,
    TomlModel,
    TrimmedText,
    make_validator_from_parser,
    prefix_errors_with_toml_key,
)
from heldout.custody.plans.contracts import (
    CONTRACT_IDENTIFIER_FORMAT_HINT,
    CONTRACT_IDENTIFIER_PATTERN,
    ContractDecisionOutcome,
    DetectorEvidenceContract,
    EvidenceFieldType,
    EvidenceTransitionRequiredness,
)
from heldout.files import spelling


def _validate_contract_identifier(word: str) -> str:
    if not re.fullmatch(CONTRACT_IDENTIFIER_PATTERN, word):
        raise InvalidTomlValue(
            "", f"{spelling.quote_value(word)} is not a word.", f"Use {CONTRACT_IDENTIFIER_FORMAT_HINT}."
        )
    return word


_SORT_AND_DEDUPE_VALIDATOR = make_validator_from_parser(lambda items: sorted(set(items)))
_ContractIdentifier = Annotated[StrictStrAcceptingPaths, make_validator_from_parser(_validate_contract_identifier)]
_TrimmedContractIdentifier = Annotated[TrimmedText, make_validator_from_parser(_validate_contract_identifier)]
_ContractIdentifierList = Annotated[list[_ContractIdentifier], _SORT_AND_DEDUPE_VALIDATOR]


class FieldSpec(TomlModel):
    """A value that each recognized packet of evidence states."""

    type: EvidenceFieldType
    """Either "boolean", "integer", "word" or "text"."""
    words: _ContractIdentifierList = []
    """The allowed values, for the type "word"."""
    optional: StrictBool = False
    """Whether a packet may leave the field out."""


class DecisionSpec(TomlModel):
    """A decision that a detector may reach, and what its packet of evidence must then have."""

    outcome: ContractDecisionOutcome
    """Either "violated", "satisfied" or "indeterminate"."""
    parts: _ContractIdentifierList = []
    """The parts that the packet must all have."""
    constraints: _ContractIdentifierList = []
    """The constraints of which the packet must have at least one."""


class ResidualSpec(TomlModel):
    """A question that a detector may put to a language model."""

    asks: TrimmedText
    """The question, as a sentence."""
    needs: Annotated[_ContractIdentifierList, Field(min_length=1)]
    """The transitions that must be complete before the question is asked."""
    answers: Annotated[dict[_ContractIdentifier, _TrimmedContractIdentifier], Field(min_length=2)]
    """The decision that each of two or more answers leads to."""


class ContractFile(TomlModel):
    """The model of a contract file: what a detector's evidence on one family of flaws may state."""

    name: Annotated[TrimmedText, make_validator_from_parser(spelling.parse_vulnerability_family)]
    """The contract's name, such as "open-redirect"."""
    version: Annotated[StrictInt, Field(ge=0, le=10**9)]
    """A whole number, which must change whenever an approved contract does."""
    cwes: list[Annotated[int | str, BeforeValidator(lambda cwe: str(cwe))]]
    """The list of CWEs that the contract is for."""
    ecosystems: Annotated[
        list[Annotated[StrictStrAcceptingPaths, make_validator_from_parser(spelling.parse_language_ecosystem)]],
        _SORT_AND_DEDUPE_VALIDATOR,
    ]
    """The list of ecosystems that the contract is for."""
    parts: _ContractIdentifierList = []
    """The kinds of part that a packet may name, such as a source or a sink."""
    objects: _ContractIdentifierList = []
    """The kinds of object that a packet may follow, such as a tainted value."""
    constraints: _ContractIdentifierList = []
    """The kinds of constraint that a packet may name, such as a length check."""
    transitions: dict[_ContractIdentifier, EvidenceTransitionRequiredness] = {}
    """The kinds of step in a flow, each with whether it must be present and complete."""
    decisions: dict[_ContractIdentifier, DecisionSpec] = {}
    """The decisions that the detector may reach, by name."""
    reasons: dict[_ContractIdentifier, TrimmedText] = {}
    """The reasons for an indeterminate decision, each with a sentence."""
    fields: dict[_ContractIdentifier, FieldSpec] = {}
    """The values that a recognized packet states, by name."""
    residuals: dict[_ContractIdentifier, ResidualSpec] = {}
    """The questions that a language model may be asked, by name."""


def build_evidence_contract(spec: ContractFile) -> DetectorEvidenceContract:
    with prefix_errors_with_toml_key("cwes"):
        cwes = spelling.parse_cwe_lists(map(str, spec.cwes))
    if not (cwes and spec.ecosystems):
        key = "ecosystems" if cwes else "cwes"
        raise InvalidTomlValue(key, "it is missing or empty.", "List what the contract is for.")
    changes = {"cwes": cwes, "fields": spec.fields or None, "residuals": spec.residuals or None}
    stored = msgspec.to_builtins(dict(spec) | changes, enc_hook=dict, order="sorted")
    contract = msgspec.convert(stored, DetectorEvidenceContract)
    for key, cause in contract.find_contract_contradictions():
        raise InvalidTomlValue(key, cause, "See docs/reference/evidence-format.md.")
    return contract
