"""The model of a family contract's file, and the stored contract that it gives."""

import re
from typing import Annotated

import msgspec
from pydantic import BeforeValidator, Field, StrictBool, StrictInt

from heldout.config.toml_model import (
    BadKey,
    String,
    TomlModel,
    TrimmedText,
    at_key,
    parse_with,
)
from heldout.custody.plans.contracts import (
    CONTRACT_WORD_PATTERN,
    WORD_RULE,
    Conclusion,
    Contract,
    ContractFieldType,
    TransitionRequirement,
)
from heldout.files import spelling


def _check_word(word: str) -> str:
    if not re.fullmatch(CONTRACT_WORD_PATTERN, word):
        raise BadKey("", f"{spelling.quote_value(word)} is not a word.", f"Use {WORD_RULE}.")
    return word


_AS_SET = parse_with(lambda items: sorted(set(items)))
_Word = Annotated[String, parse_with(_check_word)]
_TrimmedWord = Annotated[TrimmedText, parse_with(_check_word)]
_Words = Annotated[list[_Word], _AS_SET]


class FieldSpec(TomlModel):
    """A value that each recognized packet of evidence states."""

    type: ContractFieldType
    """Either "boolean", "integer", "word" or "text"."""
    words: _Words = []
    """The allowed values, for the type "word"."""
    optional: StrictBool = False
    """Whether a packet may leave the field out."""


class DecisionSpec(TomlModel):
    """A decision that a detector may reach, and what its packet of evidence must then have."""

    outcome: Conclusion
    """Either "violated", "satisfied" or "indeterminate"."""
    parts: _Words = []
    """The parts that the packet must all have."""
    constraints: _Words = []
    """The constraints of which the packet must have at least one."""


class ResidualSpec(TomlModel):
    """A question that a detector may put to a language model."""

    asks: TrimmedText
    """The question, as a sentence."""
    needs: Annotated[_Words, Field(min_length=1)]
    """The transitions that must be complete before the question is asked."""
    answers: Annotated[dict[_Word, _TrimmedWord], Field(min_length=2)]
    """The decision that each of two or more answers leads to."""


class ContractFile(TomlModel):
    """All the words that a detector's evidence may use for one family of flaws."""

    name: Annotated[TrimmedText, parse_with(spelling.parse_family)]
    """The contract's name, such as "open-redirect"."""
    version: Annotated[StrictInt, Field(ge=0, le=10**9)]
    """A whole number, which must change whenever an approved contract does."""
    cwes: list[Annotated[int | str, BeforeValidator(lambda cwe: str(cwe))]]
    """The list of CWEs that the contract is for."""
    ecosystems: Annotated[list[Annotated[String, parse_with(spelling.parse_ecosystem)]], _AS_SET]
    """The list of ecosystems that the contract is for."""
    parts: _Words = []
    """The kinds of part that a packet may name, such as a source or a sink."""
    objects: _Words = []
    """The kinds of object that a packet may follow, such as a tainted value."""
    constraints: _Words = []
    """The kinds of constraint that a packet may name, such as a sanitizer."""
    transitions: dict[_Word, TransitionRequirement] = {}
    """The kinds of step in a flow, each with whether it must be present and complete."""
    decisions: dict[_Word, DecisionSpec] = {}
    """The decisions that the detector may reach, by name."""
    reasons: dict[_Word, TrimmedText] = {}
    """The reasons for an indeterminate decision, each with a sentence."""
    fields: dict[_Word, FieldSpec] = {}
    """The values that a recognized packet states, by name."""
    residuals: dict[_Word, ResidualSpec] = {}
    """The questions that a language model may be asked, by name."""


def build_contract(spec: ContractFile) -> Contract:
    with at_key("cwes"):
        cwes = spelling.parse_cwe_lists(map(str, spec.cwes))
    if not (cwes and spec.ecosystems):
        key = "ecosystems" if cwes else "cwes"
        raise BadKey(key, "it is missing or empty.", "List what the contract is for.")
    changes = {"cwes": cwes, "fields": spec.fields or None, "residuals": spec.residuals or None}
    stored = msgspec.to_builtins(dict(spec) | changes, enc_hook=dict, order="sorted")
    contract = msgspec.convert(stored, Contract)
    for key, cause in contract.find_contradictions():
        raise BadKey(key, cause, "See docs/reference/evidence-format.md.")
    return contract
