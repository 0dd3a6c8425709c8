"""Groups the cases that are not independent: duplicates, and those of one repository or group."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from heldout.custody.populations.census import IndependenceUnit

LinkedRepositoryIdGroups = Sequence[Sequence[str]]
"""Groups of opaque repository ids, where each group is really one repository."""


class UnionFind:
    def __init__(self) -> None:
        self._parents: dict[str, str] = {}

    def find_disjoint_set_root(self, name: str) -> str:
        while (parent := self._parents.get(name, name)) != name:
            self._parents[name] = name = self._parents.get(parent, parent)
        return name

    def merge_disjoint_sets(self, one: str, other: str) -> None:
        if (one := self.find_disjoint_set_root(one)) != (other := self.find_disjoint_set_root(other)):
            self._parents[one] = other


class CaseClusterAssignments(NamedTuple):
    """The unit and the set of duplicates that each case belongs to, in the order of the cases."""

    units: Sequence[Hashable] | None = None
    """Each case's repository or group. None if the cases have neither."""
    sets: Sequence[Hashable] | None = None
    """Each case's fix or content, if any is shared. Cases that share it are always one unit."""

    def get_cluster_id_per_case(self, unit: IndependenceUnit | None) -> Sequence[Hashable] | None:
        """Return the id of each case's unit, or None if every case is independent."""
        if not unit:
            return None
        return self.sets if unit == "case" else self.units or self.sets


class IndependenceUnitAndCount(NamedTuple):
    """A population's default unit of independence, and its number of repositories or groups."""

    default_unit: IndependenceUnit
    number: int
    """The number of repositories or groups, or 0 if the cases name none."""

    @property
    def repo_or_group_cluster_count(self) -> int | None:
        return None if self.default_unit == "case" else self.number
