"""The interface that each kind of population implements in order to be scored."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, TypeVar

from heldout.custody.model import ObservationTotals
from heldout.custody.plans.terms import Terms
from heldout.custody.populations.census import Census
from heldout.custody.populations.kinds import Kind, load_population_kind_plugin
from heldout.ledger.encoding import Record
from heldout.scoring.figures import PopulationHitMissTally
from heldout.scoring.finding_details import (
    FindingRungsAndGapsSummary,
    FindingWithMatchedCases,
    PathAndCweMismatchSummary,
)
from heldout.scoring.observed import NormalizedArmOutput
from heldout.scoring.units import IndependenceUnitAndCount, LinkedRepositoryIdGroups


class ExcludedCaseWithReason(Record, frozen=True):
    name: str
    reason: str
    kept: str | None = None
    """For a case that was merged into another, the user's id of the case that was kept."""


INVALID_SEALED_DATA_ADVICE = "This is no verdict on any arm. Whoever sealed it must explain."


class LabelledCaseProtocol(Protocol):
    @property
    def id(self) -> str: ...

    @property
    def group(self) -> str | None: ...


class PopulationLabelsProtocol(Protocol):
    @property
    def cases(self) -> Sequence[LabelledCaseProtocol]: ...


class FindingDetailsProvider(Protocol):
    def summarize_finding_rungs_and_gaps(self) -> FindingRungsAndGapsSummary: ...

    def list_findings_with_matched_cases(self) -> list[FindingWithMatchedCases] | None: ...


class ArmHitMissTally(NamedTuple):
    """One arm's hits and misses, with any details that explain them."""

    tallied: PopulationHitMissTally
    favoured: PopulationHitMissTally | None = None
    """For a baseline, the tally with each doubt settled in its favour. Comparisons use this."""
    doubts: int = 0
    details: FindingDetailsProvider | None = None
    slips: PathAndCweMismatchSummary | None = None


PopulationKindT = TypeVar("PopulationKindT", bound=Kind)
PopulationLabelsT = TypeVar("PopulationLabelsT", bound=PopulationLabelsProtocol)
ArmOutputT = TypeVar("ArmOutputT", bound=NormalizedArmOutput)


class PopulationKindScoring(ABC, Generic[PopulationKindT, PopulationLabelsT, ArmOutputT]):
    """Turns one population's labels and observations into hits and misses. It does no I/O."""

    labels_type: ClassVar[Any]
    observed_type: ClassVar[Any]

    def __init__(self, kind: PopulationKindT) -> None:
        self.kind = kind

    @abstractmethod
    def count_cases_for_census(self, labels: PopulationLabelsT) -> Census: ...

    @abstractmethod
    def count_case_repos_or_groups(self, labels: PopulationLabelsT) -> IndependenceUnitAndCount: ...

    @abstractmethod
    def tally_arm_hits_and_misses(
        self,
        terms: Terms,
        labels: PopulationLabelsT,
        observed: Mapping[str, ArmOutputT],
        linked: LinkedRepositoryIdGroups,
    ) -> tuple[dict[str, ArmHitMissTally], IndependenceUnitAndCount]:
        """Count the hits and misses of each arm that is observed, or whose components all are."""

    @abstractmethod
    def tally_hypothetical_perfect_arm(
        self, labels: PopulationLabelsT, linked: LinkedRepositoryIdGroups
    ) -> tuple[PopulationHitMissTally, IndependenceUnitAndCount]:
        """Tally an arm that is always right, to see whether a plan could pass at all."""

    @abstractmethod
    def count_observation_totals(self, observed: ArmOutputT, inputs: int, terms: Terms, arm: str) -> ObservationTotals:
        """Return the counts that are made public about an observation when it is sealed."""

    @abstractmethod
    def require_scorable_observation(self, observed: ArmOutputT, terms: Terms, arm: str) -> None:
        """Raise `Invalid` for an observation that cannot be scored. This sees no labels."""

    def list_population_input_ids(self, labels: PopulationLabelsT) -> set[str]:
        return {case.id for case in labels.cases}

    def assume_worst_repository_links(
        self, labels: PopulationLabelsT, linked: LinkedRepositoryIdGroups, further: int
    ) -> LinkedRepositoryIdGroups:
        """Add the worst case of `further` links between repositories whose ends are unknown."""
        return linked


def load_kind_scoring(kind: Kind) -> PopulationKindScoring[Any, Any, Any]:
    scoring: PopulationKindScoring[Any, Any, Any] = load_population_kind_plugin(type(kind), "scoring")(kind)
    return scoring
