"""A plan's terms: everything that could move a result, under one digest."""

from collections.abc import Iterator
from typing import Annotated, Literal

from msgspec import Meta

from heldout.custody.census import Metric, Scope, Slug
from heldout.ledger.records import Count, Digest, Name, Record, Text, digest, encode, whole

FRACTION = r"0|1|0\.[0-9]{0,11}[1-9]"
CONFIDENCE = r"0\.[5-9](?:[0-9]{0,4}[1-9])?"
LONGEST_ARGUMENT = 20_000
Variable = Annotated[str, whole("(?!HELDOUT_)[A-Za-z_][A-Za-z0-9_]{0,99}")]
Isolation = Literal["sandbox", "network", "none"]
SizeClass = Literal["small", "medium", "large", "huge"]


def size_class(size: int) -> SizeClass:
    """By the bytes of an input's files."""
    return (
        "small"
        if size < 10**6
        else "medium"
        if size < 10**7
        else "large"
        if size < 10**8
        else "huge"
    )


class ArmFile(Record, frozen=True):
    path: Text
    digest: Digest


class RuleFamily(Record, frozen=True):
    rule: Text
    family: Slug


class Command(Record, frozen=True):
    arguments: Annotated[
        tuple[Annotated[str, Meta(max_length=LONGEST_ARGUMENT)], ...], Meta(min_length=1)
    ]
    exit_codes: tuple[Count, ...]
    seconds: Count
    memory_mb: Count
    isolation: Isolation
    budget_exit_codes: tuple[Count, ...] = ()
    insufficient_exit_codes: tuple[Count, ...] = ()
    on_time: dict[SizeClass, Count] | None = None
    """In milliseconds. A run that takes longer is late, and is not ended for it."""
    tools: tuple[Text, ...] = ()
    environment: dict[Variable, Text] | None = None
    pass_environment: tuple[Variable, ...] = ()


class Combination(Record, frozen=True):
    of: Annotated[tuple[Name, ...], Meta(min_length=2)]
    at_least: Annotated[int, Meta(ge=1, le=1000)]
    version: Text | None = None

    def describe(self) -> str:
        words = {1: "the union", len(self.of): "the intersection"}
        return f"{words.get(self.at_least, f'at least {self.at_least}')} of {', '.join(self.of)}"


class Arm(Record, frozen=True):
    version: Text
    files: tuple[ArmFile, ...] = ()
    rules: tuple[RuleFamily, ...] = ()
    tool_version: Text | None = None
    """What the arm's reports state, where that is not the arm's own version."""
    command: Command | None = None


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
    require_blind: bool = False
    tolerated_failures: Annotated[str, whole(FRACTION)] | None = None
    """The share of a run's inputs that may end as timeout, budget or resource."""
    combined: dict[Name, Combination] | None = None
    """Arms that are derived after the release, and have no observation of their own."""

    def build_of(self, arm: str) -> Arm:
        if not (combination := (self.combined or {}).get(arm)):
            return self.arms[arm]
        parts = [self.arms[part] for part in combination.of]
        files = tuple(dict.fromkeys(file for part in parts for file in part.files))
        return Arm(combination.version or "+".join(part.version for part in parts), files)

    def contradictions(self) -> Iterator[tuple[str, str]]:
        """What no result could satisfy, each with the key of the plan file to look at."""
        if self.require_blind and not all(arm.command for arm in self.arms.values()):
            yield "require_blind", "every arm needs a command, to be run blind."
        if "on_time_rate" in self.gates and not self.require_blind:
            yield "gates.on_time_rate", "only a blind run is timed, so this needs require_blind."
        if "precision_with_unmatched" in self.gates and self.combined:
            yield "gates.precision", "a combined arm has no findings of its own to count."
        for name, row in (self.combined or {}).items():
            parts = set(row.of) & self.arms.keys()
            if name in self.arms or not row.at_least <= len(parts) == len(row.of):
                yield f"arms.{name}", "it is not a combination of the plan's other arms."

    def digest(self) -> str:
        return digest(encode(self))
