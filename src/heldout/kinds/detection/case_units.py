"""Which of a detector's cases are not independent: those of one repository, or of one fix."""

from collections import Counter
from collections.abc import Sequence

from heldout.kinds.detection.case_labels import Case, Labels
from heldout.scoring.units import Grouping, Linked, Merging, Sources


class CaseUnits:
    """The units of a detector's cases."""

    def __init__(self, labels: Labels, linked: Linked = ()) -> None:
        self._repositories, self._fixes = Merging(), Merging()
        for names in linked:
            for name in names:
                self._repositories.join(names[0], name)
        by_id = {case.id: case for case in labels.cases}
        for case in labels.cases:
            if labels.of_changes:
                self._fixes.join(case.id, case.input)
            if fix := by_id.get(case.fix or ""):
                self._repositories.join(case.group or "", fix.group or "")
                self._fixes.join(case.id, fix.id)
                if case.input != fix.input:
                    self._fixes.join(case.id, " ".join(sorted((case.input, fix.input))))
        named = {self.find_repository(case.group) for case in labels.cases if case.group}
        # Only OWASP's generated tests are found by their base name.
        is_generated = any(place.any_folder for case in labels.cases for place in case.places)
        self.sources = Sources("repository" if named and not is_generated else "case", len(named))

    def find_repository(self, group: str | None) -> str:
        return self._repositories.find(group or "")

    def group(self, cases: Sequence[Case]) -> Grouping:
        fixes = [self._fixes.find(case.id) for case in cases]
        repositories = [self.find_repository(case.group) for case in cases]
        return Grouping(repositories, fixes)


def link_largest(labels: Labels, linked: Linked, further: int) -> Linked:
    """Add links whose ends only the manifest knows, as if they joined the largest repositories."""
    units = CaseUnits(labels, linked)
    sizes = Counter(units.find_repository(case.group) for case in labels.cases)
    return [*linked, sorted(sizes, key=lambda name: (-sizes[name], name))[: further + 1]]
