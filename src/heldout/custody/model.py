"""The rows that the custody rules keep, and the lookups that they share."""

from typing import Literal

from heldout.custody.base_events import Scoped
from heldout.custody.plans.terms import Terms
from heldout.custody.populations.census import Census, Slug
from heldout.custody.populations.kinds import Kind
from heldout.errors import BadInput, HeadMoved, Refused, format_count, format_list
from heldout.ledger.encoding import Count, Name, Record
from heldout.ledger.sealed_part import Sealed
from heldout.ledger.state import Row, State, Table

Visibility = Literal["private", "public"]


PopulationState = Literal["available", "spent", "opened", "withdrawn", "retired"]


class LifecycleStep(Record, frozen=True):
    """A step in a population's life."""

    position: int
    type: str


class Population(Record, frozen=True):
    name: str
    state: PopulationState
    kind: Kind
    visibility: Visibility
    census: Census
    manifest: Sealed
    labels: Sealed
    keys: str
    names: str
    turns: tuple[LifecycleStep, ...]
    plan: str | None = None
    """The live plan, or the one that it was spent on."""
    seen: bool = False
    """Whether an arm could have seen it."""
    spent_at: int | None = None
    spent_time: str | None = None
    opened: bool = False
    used_at: int | None = None
    """From when its cases count as used: it was spent, opened or retired, or ended once seen."""
    withdrawal: str | None = None
    replacements: tuple[str, ...] = ()
    contaminated: bool = False
    confirmed_at: int | None = None
    curation: str | None = None
    units: int | None = None
    """How many repositories or groups it has, if its freeze says so."""

    @property
    def predecessor(self) -> int:
        """What its next step must name."""
        return self.turns[-1].position


class Amendment(Record, frozen=True):
    """The one change that a plan may get after its arms have started."""

    position: int
    original: str
    """The digest of the terms as they were registered."""
    changes: tuple[str, ...]
    reason: str

    def relaunches(self, arm: str) -> bool:
        return any(key.startswith(f"arms.{arm}.") for key in self.changes)

    def describe(self) -> str:
        return (
            f"The plan was amended at event {self.position}, after a failure that repeated "
            f"({self.reason}). That changed {format_list(self.changes, 100)}."
        )


class Discard(Record, frozen=True):
    position: int
    cause: str
    held: str
    """What the ledger showed of the output."""
    was_sealed_by_hand: bool

    def describe(self) -> str:
        return (
            f"Event {self.position} discarded an output ({self.held}), since {self.cause}. "
            "Check that this was not done to get a better one."
        )


class Plan(Record, frozen=True):
    terms: Terms
    digest: str
    """Of the terms. Every event of a run names it."""
    state: Literal["registered", "admitted", "released", "replaced", "void"]
    registered_at: int
    result: str | None = None
    """Once released, the digest of the result. None if the release could not be measured."""
    amendment: Amendment | None = None
    tries: dict[str, dict[str, tuple[str, ...]]] | None = None
    """By arm and scope, the earlier plans in which that build made that claim."""
    linked: tuple[tuple[str, ...], ...] = ()
    """Once spent, the opaque ids of the repositories that are one, by their links."""
    verdicts: dict[str, dict[str, bool]] | None = None
    """Once released, by arm and scope, whether it is GO. Format version 1 did not record them."""


class Totals(Record, frozen=True):
    """All that is public about an observation."""

    form: Literal["findings", "verdicts", "predictions"]
    inputs: Count
    findings: Count | None = None
    """None for a blind run, where even that much would tell of the result before the spend."""
    families: dict[Slug, Count] | None = None
    """How many of the findings fall in each family that the plan claims."""
    unread_inputs: Count | None = None
    """In how many inputs the arm could not read some file. Scoring version 1 does not say."""

    def describe(self) -> str:
        if self.findings is None:
            return f"the results of a blind run on {format_count(self.inputs, 'input')}"
        nouns = {"findings": "finding", "verdicts": "flagged case", "predictions": "answer"}
        whole = (
            f"{format_count(self.findings, nouns[self.form])} on "
            f"{format_count(self.inputs, 'input')}"
        )
        if not self.families:
            return whole
        each = (f"{count:,} of {family}" for family, count in sorted(self.families.items()))
        return f"{whole}, among them {format_list(each, 30)}"


class Observation(Record, frozen=True):
    findings: Sealed
    raw: Sealed | None
    totals: Totals
    fingerprint: str | None
    replacements: int
    results: str | None = None
    """If it comes from a blind run, the digest of the commitments that the run made."""
    attempts: int = 0
    discarded: bool = False
    """True once it has been given up. The row stays, to count the replacements."""


POPULATIONS = Table("population", Population)
PLANS = Table("plan", Plan)
OBSERVATIONS = Table("observation", Observation)
FILE_LISTS = Table("file list", Sealed)
"""By population: the paths of each input's files, which reports are checked against."""
IDENTIFIERS = Table("identifiers", Sealed)
"""By population: its cases' commits, advisories and files."""


def get_or_refuse(state: State, table: Table[Row], name: str) -> Row:
    """The row that a user or an event asks for."""
    row = state.get(table, name)
    if row is None:
        raise BadInput(
            f"no_such_{table.name}",
            f'The ledger has no {table.name} "{name}". It has: {format_list(state.all(table))}.',
            "If it was only proposed, it needs approval first: `heldout status` shows what waits.",
        )
    return row


def available_population(state: State, name: str) -> Population:
    """Nothing leads back to `available`, so this is what makes a population good only once."""
    population = get_or_refuse(state, POPULATIONS, name)
    if population.state != "available":
        raise Refused(
            f"population_{population.state}",
            f"The population {name} is {population.state}, and is never available again.",
            "Freeze new cases for a new claim.",
        )
    return population


def live_plan(state: State, name: str, digest: str | None = None) -> Plan:
    """A plan that can still be spent. With `digest`, exactly the one that the caller read."""
    plan = get_or_refuse(state, PLANS, name)
    population = available_population(state, plan.terms.population)
    if population.plan != name:
        raise Refused(
            "plan_replaced",
            f"The plan {name} was replaced by {population.plan}.",
            f"Use {population.plan}.",
        )
    if digest and digest != plan.digest:
        raise HeadMoved(
            "plan_changed", f"The plan {name} has changed.", "Read it, and run the command again."
        )
    return plan


def unadmitted_plan(state: State, name: str, digest: str | None = None) -> Plan:
    plan = live_plan(state, name, digest)
    if plan.state == "admitted":
        raise Refused(
            "already_admitted",
            f"The observations of {name} are admitted, and can no longer change.",
            f"Run `heldout spend {name}`.",
        )
    return plan


class OnPlan(Scoped, frozen=True):
    plan: Name

    def concerns(self, state: State) -> str | None:
        return get_or_refuse(state, PLANS, self.plan).terms.population


def require_arm(terms: Terms, arm: str) -> None:
    if arm not in terms.arms:
        raise BadInput(
            "no_such_arm",
            f'The plan {terms.name} has no arm "{arm}".',
            f"Use one of: {format_list(terms.arms)}."
            + " A combined arm is derived from those." * (arm in (terms.combined or ())),
        )


def observations(state: State, terms: Terms) -> dict[str, Observation]:
    """The sealed observation of each arm that has one."""
    found = {arm: observation_of(state, f"{terms.name}/{arm}") for arm in sorted(terms.arms)}
    return {arm: observation for arm, observation in found.items() if observation}


def observation_of(state: State, of: str) -> Observation | None:
    """Return the observation of PLAN/ARM, unless there is none or it was discarded."""
    row = state.get(OBSERVATIONS, of)
    return None if row is None or row.discarded else row


class _Discards(Record, frozen=True):
    each: tuple[Discard, ...]


_DISCARDS = Table("discards", _Discards)


def discards_of(state: State, of: str) -> tuple[Discard, ...]:
    """`of` is PLAN/ARM."""
    return found.each if (found := state.get(_DISCARDS, of)) else ()


def note_discard(state: State, of: str, discard: Discard) -> None:
    state.put(_DISCARDS, of, _Discards((*discards_of(state, of), discard)))
