"""The labelled cases of a population that tests detectors."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal

from heldout.ledger.encoding import Count, Record
from heldout.scoring.kind_scoring import ExcludedCaseWithReason

CaseLabelLiteral = Literal["vulnerable", "fixed", "safe", "ordinary"]
ANY_CWE_FAMILY_NAME = "any"
"""The family given to an ordinary change, which is tested for every family of its ecosystem."""


class FileLineRange(Record, frozen=True, gc=False):
    path: str
    line: Count | None = None
    end_line: Count | None = None
    any_folder: bool = False
    """Whether `path` is only a file's base name without its extension, as OWASP gives it."""


class Case(Record, frozen=True, gc=False):
    id: str
    name: str
    """The id that the user gave the case."""
    input: str
    label: CaseLabelLiteral
    family: str
    ecosystem: str
    rank: Count
    """The case's position by path, line and user's id, which breaks ties in matching."""
    places: tuple[FileLineRange, ...] = ()
    accepts: tuple[Count, ...] = ()
    fix: str | None = None
    """On a vulnerable case, the id of its fixed pair."""
    slice: str | None = None
    family_by_order: bool = False
    group: str | None = None
    """The opaque id of the case's repository."""

    @property
    def family_ecosystem_scope(self) -> str:
        return f"{self.family}/{self.ecosystem}"


class Labels(Record, frozen=True):
    cases: tuple[Case, ...]
    left_out: tuple[ExcludedCaseWithReason, ...]
    of_changes: bool = False

    def find_unlocated_fixed_cases(self) -> set[str]:
        """Return the ids of the fixed cases with no place, where silence would mean nothing.

        There are none if no case has a place, since arms then give a verdict on each case.
        """
        if not any(case.places for case in self.cases):
            return set()
        return {case.id for case in self.cases if case.label == "fixed" and not case.places}

    def list_ordinary_change_cases(self) -> list[Case]:
        return [case for case in self.cases if case.label == "ordinary"]

    def group_cases_by_scope(self) -> dict[str, list[Case]]:
        # Ordinary changes belong to no one scope.
        scopes = defaultdict(list)
        for case in self.cases:
            if case.label != "ordinary":
                scopes[case.family_ecosystem_scope].append(case)
        return dict(sorted(scopes.items()))

    def group_cases_and_changes_by_scope(self) -> dict[str, list[Case]]:
        """Return each scope's cases, followed by the ordinary changes of its ecosystem."""
        ordinary = self.list_ordinary_change_cases()
        return {
            scope: [*cases, *(case for case in ordinary if case.ecosystem == cases[0].ecosystem)]
            for scope, cases in self.group_cases_by_scope().items()
        }


def group_cases_by_slice(cases: Sequence[Case]) -> dict[str, list[Case]]:
    slices = defaultdict(list)
    for case in cases:
        if case.slice:
            slices[case.slice].append(case)
    return dict(sorted(slices.items()))


def group_cases_by_input(cases: Sequence[Case]) -> dict[str, list[Case]]:
    """Group cases by input, in the order in which they get findings. Omit ordinary changes."""
    by_input = defaultdict(list)
    for case in sorted(cases, key=lambda case: (case.label != "vulnerable", case.rank)):
        if case.label != "ordinary":
            by_input[case.input].append(case)
    return dict(by_input)


def list_located_vulnerable_fix_pairs(cases: Sequence[Case], unlocated: set[str]) -> list[tuple[str, str]]:
    """Return the id of each vulnerable case with the id of its fix, if the fix has a place."""
    fixes = {case.id for case in cases if case.label == "fixed"} - unlocated
    return [(c.id, c.fix) for c in cases if c.label == "vulnerable" and c.fix and c.fix in fixes]
