"""Splitting cases into several populations, by a keyed draw that keeps repositories whole."""

from collections import Counter, defaultdict
from collections.abc import Callable

from msgspec.structs import replace

from heldout.errors import BadInput
from heldout.kinds.balanced_draw import CaseCountsByStratum, assign_groups_to_balanced_splits
from heldout.kinds.detection.cases.assembly import LabelsWithManifest


def split_cases_into_populations(
    whole: LabelsWithManifest, count: int, identity: Callable[[str], str]
) -> list[LabelsWithManifest]:
    """Split cases into `count` parts. `identity` gives linked repositories the same key."""
    group_of = {row.id: identity(row.repository or "") for row in whole.manifest.inputs}
    groups: dict[str, CaseCountsByStratum] = defaultdict(Counter)
    input_of = {case.id: case.input for case in whole.labels.cases}
    for case in whole.labels.cases:
        groups[group_of[case.input]][case.family_ecosystem_scope, case.label] += 1
        if case.fix and group_of[input_of[case.fix]] != group_of[case.input]:
            raise BadInput(
                "cannot_split",
                "A pair lies in two repositories, so a split could part it.",
                "Link the two with `heldout repository link`.",
            )
    if len(groups) < count:
        raise BadInput(
            "cannot_split",
            f"{count} parts need as many repositories, and the cases have {len(groups)}.",
            "A repository stays whole. Ask for fewer parts.",
        )
    part_of = assign_groups_to_balanced_splits(groups, count, bytes.fromhex(whole.manifest.id_key))
    inputs = [{i for i, group in group_of.items() if part_of[group] == n} for n in range(count)]
    return [_extract_cases_of_inputs(whole, ids, is_first=not number) for number, ids in enumerate(inputs)]


def _extract_cases_of_inputs(whole: LabelsWithManifest, inputs: set[str], *, is_first: bool) -> LabelsWithManifest:
    cases = tuple(case for case in whole.labels.cases if case.input in inputs)
    # A rank among all the parts would show where the others' cases fall between these.
    ranks = {rank: position for position, rank in enumerate(sorted(case.rank for case in cases))}
    cases = tuple(replace(case, rank=ranks[case.rank]) for case in cases)
    names, all_names = {case.name for case in cases}, {case.name for case in whole.labels.cases}
    # A merged case goes with the kept one, or one part's release would name another's cases.
    left_out = tuple(
        row
        for row in whole.labels.left_out
        if (row.kept or row.name) in names or (is_first and (row.kept or row.name) not in all_names)
    )
    manifest = replace(
        whole.manifest,
        inputs=tuple(row for row in whole.manifest.inputs if row.id in inputs),
        cases=tuple(row for row in whole.manifest.cases if row.input in inputs),
    )
    return LabelsWithManifest(whole.kind, replace(whole.labels, cases=cases, left_out=left_out), manifest, [])
