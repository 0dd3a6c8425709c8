"""Which cases are not independent: those of one repository or group, and those that are one."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from heldout.custody.populations.census import Unit

Linked = Sequence[Sequence[str]]
"""The opaque ids of repositories that links have made one."""


class Merging:
    """Sets of names that are joined one pair at a time."""

    def __init__(self) -> None:
        self._above: dict[str, str] = {}

    def find(self, name: str) -> str:
        """Return the name that stands for this one's set."""
        while (above := self._above.get(name, name)) != name:
            self._above[name] = name = self._above.get(above, above)
        return name

    def join(self, one: str, other: str) -> None:
        if (one := self.find(one)) != (other := self.find(other)):
            self._above[one] = other


class Grouping(NamedTuple):
    """For each of some cases, in their order, what it belongs to. None if each stands alone."""

    units: Sequence[Hashable] | None = None
    """Its repository or group."""
    sets: Sequence[Hashable] | None = None
    """Its fix, or its content. The cases of one set are one unit under any plan."""

    def of(self, unit: Unit | None) -> Sequence[Hashable] | None:
        """With no unit, as under scoring version 1, every case stands alone."""
        return None if not unit else self.sets if unit == "case" else self.units or self.sets


class Sources(NamedTuple):
    """What a population's cases come from."""

    default_unit: Unit
    number: int
    """Its repositories or groups. It is 0 where the cases name none."""

    @property
    def default_units(self) -> int | None:
        return None if self.default_unit == "case" else self.number
