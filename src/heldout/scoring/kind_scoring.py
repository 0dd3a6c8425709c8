"""The interface that each kind of population implements in order to be scored."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, TypeVar

from heldout.custody.model import ObservationTotals
from heldout.custody.plans.terms import Terms
from heldout.custody.populations.census import Census
from heldout.custody.populations.kinds import Kind, load_kind_implementation
from heldout.ledger.encoding import Record
from heldout.scoring.figures import PopulationTally
from heldout.scoring.finding_details import FindingAnalysis, NearMissSummary, ScoredFinding
from heldout.scoring.observed import ArmOutput
from heldout.scoring.units import CaseSources, LinkedRepos


class LeftOutCase(Record, frozen=True):
    name: str
    reason: str
    kept: str | None = None
    """For a case that was merged into another, the user's id of the case that was kept."""


NO_VERDICT_ADVICE = "This is no verdict on any arm. Whoever sealed it must explain."


class LabelledCase(Protocol):
    @property
    def id(self) -> str: ...

    @property
    def group(self) -> str | None: ...


class PopulationLabels(Protocol):
    @property
    def cases(self) -> Sequence[LabelledCase]: ...


class FindingDetails(Protocol):
    def analysis(self) -> FindingAnalysis: ...

    def findings(self) -> list[ScoredFinding] | None: ...


class ArmTally(NamedTuple):
    """One arm's hits and misses, with any details that explain them."""

    tallied: PopulationTally
    favoured: PopulationTally | None = None
    """For a baseline, the tally with each doubt settled in its favour. Comparisons use this."""
    doubts: int = 0
    details: FindingDetails | None = None
    slips: NearMissSummary | None = None


KindT = TypeVar("KindT", bound=Kind)
LabelsT = TypeVar("LabelsT", bound=PopulationLabels)
ObservedT = TypeVar("ObservedT", bound=ArmOutput)


class KindScoring(ABC, Generic[KindT, LabelsT, ObservedT]):
    """Turns one population's labels and observations into hits and misses. It does no I/O."""

    labels_type: ClassVar[Any]
    observed_type: ClassVar[Any]

    def __init__(self, kind: KindT) -> None:
        self.kind = kind

    @abstractmethod
    def take_census(self, labels: LabelsT) -> Census: ...

    @abstractmethod
    def find_sources(self, labels: LabelsT) -> CaseSources: ...

    @abstractmethod
    def tally_arms(
        self, terms: Terms, labels: LabelsT, observed: Mapping[str, ObservedT], linked: LinkedRepos
    ) -> tuple[dict[str, ArmTally], CaseSources]:
        """Count the hits and misses of each arm that is observed, or whose components all are."""

    @abstractmethod
    def tally_flawless_arm(
        self, labels: LabelsT, linked: LinkedRepos
    ) -> tuple[PopulationTally, CaseSources]:
        """Tally an arm that is always right, to see whether a plan could pass at all."""

    @abstractmethod
    def count_totals(
        self, observed: ObservedT, inputs: int, terms: Terms, arm: str
    ) -> ObservationTotals:
        """Return the counts that are made public about an observation when it is sealed."""

    @abstractmethod
    def require_measurable(self, observed: ObservedT, terms: Terms, arm: str) -> None:
        """Raise `Invalid` for an observation that cannot be scored. This sees no labels."""

    def list_inputs(self, labels: LabelsT) -> set[str]:
        return {case.id for case in labels.cases}

    def assume_worst_links(self, labels: LabelsT, linked: LinkedRepos, further: int) -> LinkedRepos:
        """Add the worst case of `further` links between repositories whose ends are unknown."""
        return linked


def load_scoring(kind: Kind) -> KindScoring[Any, Any, Any]:
    scoring: KindScoring[Any, Any, Any] = load_kind_implementation(type(kind), "scoring")(kind)
    return scoring
