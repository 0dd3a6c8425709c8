"""A plan's terms: everything that could move a result, under one digest."""

from collections.abc import Iterator
from typing import Annotated, Literal

from msgspec import Meta

from heldout.custody.census import RECORDS, Label, Metric, Scope, Slug
from heldout.ledger.records import Count, Digest, Name, Record, Text, digest, encode, whole

FRACTION = r"0|1|0\.[0-9]{0,11}[1-9]"
CONFIDENCE = r"0\.[5-9](?:[0-9]{0,4}[1-9])?"
Fraction = Annotated[str, whole(FRACTION)]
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


class Figure(Record, frozen=True):
    """A result on development data."""

    scope: Scope
    metric: Metric
    value: Fraction
    of_class: Label | None = None


class ClassGate(Record, frozen=True):
    of_class: Label
    metric: Literal["precision", "recall"]
    bound: Fraction


class Compare(Record, frozen=True):
    candidate: Name
    baseline: Name
    margin: Fraction
    lower_cost: bool = False


class Minimum(Record, frozen=True):
    """The fewest cases, in each claimed scope."""

    cases: Count
    per_class: Count
    per_slice: Count


class Arm(Record, frozen=True):
    version: Text
    files: tuple[ArmFile, ...] = ()
    rules: tuple[RuleFamily, ...] = ()
    tool_version: Text | None = None
    """What the arm's reports state, where that is not the arm's own version."""
    command: Command | None = None
    development: tuple[Figure, ...] = ()

    def identity(self) -> tuple[ArmFile, ...]:
        return self.files


class Match(Record, frozen=True):
    lines: Count
    any_family: bool


class Terms(Record, frozen=True):
    name: Name
    population: Name
    scopes: Annotated[tuple[Scope, ...], Meta(min_length=1)]
    accept_public: bool
    match: Match
    gates: dict[Metric, Fraction]
    confidence: Annotated[str, whole(CONFIDENCE)]
    arms: Annotated[dict[Name, Arm], Meta(min_length=1)]
    scoring: Literal[1]
    """The version of the scoring rules, so that a later fix cannot change an old replay."""
    require_blind: bool = False
    tolerated_failures: Fraction | None = None
    """The share of a run's inputs that may end as timeout, budget or resource."""
    combined: dict[Name, Combination] | None = None
    """Arms that are derived after the release, and have no observation of their own."""
    class_gates: tuple[ClassGate, ...] = ()
    compare: Compare | None = None
    minimum: Minimum | None = None
    blocking_slices: tuple[Label, ...] = ()

    @property
    def is_of_records(self) -> bool:
        return RECORDS in self.scopes

    def bounds(self, of_class: str | None = None) -> dict[Metric, str]:
        """The gates of a scope, or of a class. For records, precision and recall are a class's."""
        of_classes = ("precision", "recall") if self.is_of_records else ()
        bounds = {
            m: b for m, b in self.gates.items() if (m in of_classes) == (of_class is not None)
        }
        own = (gate for gate in self.class_gates if gate.of_class == of_class)
        return bounds | {gate.metric: gate.bound for gate in own}

    def build_of(self, arm: str) -> Arm:
        if not (combination := (self.combined or {}).get(arm)):
            return self.arms[arm]
        parts = [self.arms[part] for part in combination.of]
        files = tuple(dict.fromkeys(file for part in parts for file in part.files))
        return Arm(combination.version or "+".join(part.version for part in parts), files)

    def contradictions(self) -> Iterator[tuple[str, str]]:
        """What no result could satisfy, each with the key of the plan file to look at."""
        if not (self.gates or self.class_gates):
            yield "gates", "a plan needs at least one."
        of_records = self.gates.keys() <= {"accuracy", "precision", "recall"}
        if not (of_records if self.is_of_records else "accuracy" not in self.gates):
            yield (
                "gates",
                'accuracy is for the scope "all", which has only precision and recall besides.',
            )
        if self.class_gates and not self.is_of_records:
            yield (
                "gates.classes",
                'classes are gated in the scope "all", of a population of records.',
            )
        if self.is_of_records and (self.combined or any(a.command for a in self.arms.values())):
            yield (
                "arms",
                "arms on records are neither run nor combined: each seals its predictions.",
            )
        names = {*self.arms, *(self.combined or ())}
        if self.compare and len({self.compare.candidate, self.compare.baseline} & names) < 2:
            yield "compare", "its candidate and its baseline are not two arms of the plan."
        if self.require_blind and not all(arm.command for arm in self.arms.values()):
            yield "require_blind", "every arm needs a command, to be run blind."
        if "on_time_rate" in self.gates and not self.require_blind:
            yield "gates.on_time_rate", "only a blind run is timed, so this needs require_blind."
        if "precision_with_unmatched" in self.gates and self.combined:
            yield "gates.precision", "a combined arm has no findings of its own to count."
        if "precision_with_unmatched" in self.gates and self.tolerated_failures:
            yield (
                "gates.precision",
                "a tolerated failure would hide findings that are to be counted.",
            )
        for name, row in (self.combined or {}).items():
            parts = set(row.of) & self.arms.keys()
            if name in self.arms or not row.at_least <= len(parts) == len(row.of):
                yield f"arms.{name}", "it is not a combination of the plan's other arms."

    def digest(self) -> str:
        return digest(encode(self))
