"""A detector population's labels."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal

from heldout.ledger.encoding import Count, Record
from heldout.scoring.kind_scoring import LeftOut

Label = Literal["vulnerable", "fixed", "safe", "ordinary"]
ANY_FAMILY = "any"
"""That of an ordinary change, which is asked about every family of its ecosystem."""


class Place(Record, frozen=True, gc=False):
    path: str
    line: Count | None = None
    end_line: Count | None = None
    any_folder: bool = False
    """OWASP's rule: `path` is a file's base name, less its extension."""


class Case(Record, frozen=True, gc=False):
    id: str
    name: str
    """The user's own id."""
    input: str
    label: Label
    family: str
    ecosystem: str
    rank: Count
    """Breaks ties in matching: the case's order by path, line and the user's id."""
    places: tuple[Place, ...] = ()
    accepts: tuple[Count, ...] = ()
    fix: str | None = None
    """On a vulnerable case, the id of its fixed pair."""
    slice: str | None = None
    family_by_order: bool = False
    group: str | None = None
    """Its repository, as an opaque id."""

    @property
    def scope(self) -> str:
        return f"{self.family}/{self.ecosystem}"


class Labels(Record, frozen=True):
    cases: tuple[Case, ...]
    left_out: tuple[LeftOut, ...]
    of_changes: bool = False

    def unlocated(self) -> set[str]:
        """Fixed cases with no place, where silence would mean nothing.

        Where no case has a place, arms give a verdict on each, so places are not missed.
        """
        if not any(case.places for case in self.cases):
            return set()
        return {case.id for case in self.cases if case.label == "fixed" and not case.places}

    def ordinary(self) -> list[Case]:
        return [case for case in self.cases if case.label == "ordinary"]

    def by_scope(self) -> dict[str, list[Case]]:
        """All but the ordinary changes."""
        scopes = defaultdict(list)
        for case in self.cases:
            if case.label != "ordinary":
                scopes[case.scope].append(case)
        return dict(sorted(scopes.items()))

    def asked_by_scope(self) -> dict[str, list[Case]]:
        """Return each scope's cases, and then the ordinary changes of its ecosystem."""
        ordinary = self.ordinary()
        return {
            scope: [*cases, *(case for case in ordinary if case.ecosystem == cases[0].ecosystem)]
            for scope, cases in self.by_scope().items()
        }


def split_by_slice(cases: Sequence[Case]) -> dict[str, list[Case]]:
    slices = defaultdict(list)
    for case in cases:
        if case.slice:
            slices[case.slice].append(case)
    return dict(sorted(slices.items()))


def asked_by_input(cases: Sequence[Case]) -> dict[str, list[Case]]:
    """All but the ordinary changes, in the order in which they get findings."""
    by_input = defaultdict(list)
    for case in sorted(cases, key=lambda case: (case.label != "vulnerable", case.rank)):
        if case.label != "ordinary":
            by_input[case.input].append(case)
    return dict(by_input)


def located_pairs(cases: Sequence[Case], unlocated: set[str]) -> list[tuple[str, str]]:
    """The ids of each vulnerable case of one scope and of its fix, where the fix has a place."""
    fixes = {case.id for case in cases if case.label == "fixed"} - unlocated
    return [(c.id, c.fix) for c in cases if c.label == "vulnerable" and c.fix and c.fix in fixes]
