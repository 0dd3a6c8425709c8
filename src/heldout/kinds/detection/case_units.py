"""Grouping a detector's cases that are not independent: those of one repository or one fix."""

from collections import Counter
from collections.abc import Sequence

from heldout.kinds.detection.case_labels import Case, Labels
from heldout.scoring.units import CaseClusterAssignments, IndependenceUnitAndCount, LinkedRepositoryIdGroups, UnionFind


class DependentCaseGrouper:
    def __init__(self, labels: Labels, linked: LinkedRepositoryIdGroups = ()) -> None:
        self._repositories, self._fixes = UnionFind(), UnionFind()
        for names in linked:
            for name in names:
                self._repositories.merge_disjoint_sets(names[0], name)
        by_id = {case.id: case for case in labels.cases}
        for case in labels.cases:
            if labels.of_changes:
                self._fixes.merge_disjoint_sets(case.id, case.input)
            if fix := by_id.get(case.fix or ""):
                self._repositories.merge_disjoint_sets(case.group or "", fix.group or "")
                self._fixes.merge_disjoint_sets(case.id, fix.id)
                if case.input != fix.input:
                    self._fixes.merge_disjoint_sets(case.id, " ".join(sorted((case.input, fix.input))))
        repositories = {self.find_linked_repository_root(case.group) for case in labels.cases if case.group}
        # Only OWASP's generated tests are found by their base name.
        is_generated = any(place.any_folder for case in labels.cases for place in case.places)
        is_by_repository = repositories and not is_generated
        self.sources = IndependenceUnitAndCount("repository" if is_by_repository else "case", len(repositories))

    def find_linked_repository_root(self, group: str | None) -> str:
        return self._repositories.find_disjoint_set_root(group or "")

    def group_cases_by_repository_and_fix(self, cases: Sequence[Case]) -> CaseClusterAssignments:
        fixes = [self._fixes.find_disjoint_set_root(case.id) for case in cases]
        repositories = [self.find_linked_repository_root(case.group) for case in cases]
        return CaseClusterAssignments(repositories, fixes)


def link_largest_repositories(
    labels: Labels, linked: LinkedRepositoryIdGroups, further: int
) -> LinkedRepositoryIdGroups:
    """Add `further` links with unknown ends, as if they joined the largest repositories."""
    units = DependentCaseGrouper(labels, linked)
    sizes = Counter(units.find_linked_repository_root(case.group) for case in labels.cases)
    return [*linked, sorted(sizes, key=lambda name: (-sizes[name], name))[: further + 1]]
