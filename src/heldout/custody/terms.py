"""A plan's terms: everything that could move a result, under one digest."""

from typing import Annotated, Literal

from msgspec import Meta

from heldout.custody.census import Metric, Scope, Slug
from heldout.ledger.records import Count, Digest, Name, Record, Text, digest, encode, whole

FRACTION = r"0|1|0\.[0-9]{0,11}[1-9]"
CONFIDENCE = r"0\.[5-9](?:[0-9]{0,4}[1-9])?"


class ArmFile(Record, frozen=True):
    path: Text
    digest: Digest


class RuleFamily(Record, frozen=True):
    rule: Text
    family: Slug


class Arm(Record, frozen=True):
    version: Text
    files: tuple[ArmFile, ...] = ()
    rules: tuple[RuleFamily, ...] = ()
    tool_version: Text | None = None
    """What the arm's reports state, where that is not the arm's own version."""


class Match(Record, frozen=True):
    lines: Count
    any_family: bool


class Terms(Record, frozen=True):
    name: Name
    population: Name
    scopes: Annotated[tuple[Scope, ...], Meta(min_length=1)]
    accept_public: bool
    match: Match
    gates: Annotated[dict[Metric, Annotated[str, whole(FRACTION)]], Meta(min_length=1)]
    confidence: Annotated[str, whole(CONFIDENCE)]
    arms: Annotated[dict[Name, Arm], Meta(min_length=1)]
    scoring: Literal[1]
    """The version of the scoring rules, so that a later fix cannot change an old replay."""

    def digest(self) -> str:
        return digest(encode(self))
