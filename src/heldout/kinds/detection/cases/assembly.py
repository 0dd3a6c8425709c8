"""Building labels and a manifest from listed cases. The listing's order changes nothing."""

import secrets
from collections import defaultdict
from copy import copy
from typing import NamedTuple

from msgspec.structs import replace

from heldout import progress
from heldout.client.manifest import (
    ArmInputDescriptor,
    Manifest,
    ManifestCaseEntry,
    derive_path_hiding_hmac_key,
    make_opaque_id,
    make_opaque_path,
)
from heldout.custody.populations.kinds import DetectionPopulationKind
from heldout.errors import BadInput
from heldout.kinds.detection.case_labels import ANY_CWE_FAMILY_NAME, Case, FileLineRange, Labels
from heldout.kinds.detection.cases.listing import ParsedCaseListing, ParsedCaseRow
from heldout.kinds.detection.cases.pairs import map_vulnerable_to_fixed_cases
from heldout.kinds.detection.families import UNCLASSIFIED_FAMILY_NAME, CweFamilyTable
from heldout.kinds.sources import OmittedCase
from heldout.scoring.kind_scoring import ExcludedCaseWithReason


class LabelsWithManifest(NamedTuple):
    kind: DetectionPopulationKind
    labels: Labels
    manifest: Manifest
    omissions: list[OmittedCase]


def build_labels_and_manifest(listing: ParsedCaseListing, key: bytes | None = None) -> LabelsWithManifest:
    """Build a population's labels and manifest. `key` makes the opaque ids; None is random."""
    assert listing.families
    progress.report("Assembling cases")
    dropped = [
        (ExcludedCaseWithReason("" if name in listing.unnamed else name, row.reason), row)
        for name, row in listing.skipped
    ]
    cases = _merge_case_rows_by_id(listing.cases, dropped)
    fix_of = map_vulnerable_to_fixed_cases(cases)
    opaque = {name for name, case in cases.items() if case.repository in listing.opaque}
    by_order = _assign_cwe_families_to_cases(cases, fix_of, CweFamilyTable(listing.families))
    merged = _merge_duplicate_cases(cases, fix_of, dropped, listing.ids_name_defects)

    key = key or secrets.token_bytes(32)
    case_ids = {name: make_opaque_id(key, "case", name) for name in cases}
    inputs = _build_manifest_inputs(listing, cases, key)
    repositories = {case.repository for case in cases.values()}
    groups = {name: make_opaque_id(key, "group", name) for name in repositories if name}
    frozen = [
        Case(
            id=case_ids[case.name],
            name=case_ids[case.name] if case.name in opaque else case.name,
            input=inputs[_get_repository_commit_and_base(case)].id,
            label=case.label,
            family=case.family or "",
            ecosystem=case.ecosystem or "",
            rank=rank,
            places=_hash_place_paths(case.places, key) if case.name in opaque else case.places,
            accepts=case.accepts,
            fix=case_ids[fix_of[case.name]] if case.name in fix_of else None,
            slice=case.slice,
            family_by_order=case.name in by_order,
            group=groups.get(case.repository or ""),
        )
        for rank, case in enumerate(sorted(cases.values(), key=_case_sort_key))
    ]
    frozen.sort(key=lambda case: case.id)
    names = {case_id: name for name, case_id in case_ids.items()}
    manifest = Manifest(
        id_key=key.hex(),
        inputs=tuple(sorted(inputs.values(), key=lambda row: row.id)),
        cases=tuple(ManifestCaseEntry(c.id, c.input, (names[c.id], *merged.get(names[c.id], ()))) for c in frozen),
        skipped=tuple(sorted(name for name, _ in listing.skipped)),
        ids_name_inputs=listing.ids_name_inputs,
    )
    left_out = sorted(
        (
            ExcludedCaseWithReason("", row.reason, case_ids.get(row.kept or "")) if row.name in opaque else row
            for row, _ in dropped
        ),
        key=lambda row: (row.name, row.reason, row.kept or ""),
    )
    labels = Labels(tuple(frozen), tuple(left_out), any(case.base for case in cases.values()))
    return LabelsWithManifest(listing.families, labels, manifest, [omission for _, omission in dropped])


def _get_repository_commit_and_base(case: ParsedCaseRow) -> tuple[str | None, str | None, str | None]:
    return case.repository, case.commit, case.base


def _build_manifest_inputs(
    listing: ParsedCaseListing, cases: dict[str, ParsedCaseRow], key: bytes
) -> dict[object, ArmInputDescriptor]:
    names = defaultdict(set)
    for case in listing.cases:
        if case.input_name:
            names[_get_repository_commit_and_base(case)].add(case.input_name)
    return {
        source: ArmInputDescriptor(
            make_opaque_id(key, "input", *source),
            *source,
            names=tuple(sorted(names.get(source, ()))),
            licence=listing.licences.get(source[0] or ""),
            opaque=source[0] in listing.opaque,
        )
        for source in set(map(_get_repository_commit_and_base, cases.values()))
    }


def _hash_place_paths(places: tuple[FileLineRange, ...], key: bytes) -> tuple[FileLineRange, ...]:
    hidden = (replace(place, path=make_opaque_path(derive_path_hiding_hmac_key(key), place.path)) for place in places)
    return tuple(sorted(hidden, key=_path_and_line_sort_key))


def _merge_case_rows_by_id(
    rows: list[ParsedCaseRow], dropped: list[tuple[ExcludedCaseWithReason, OmittedCase]]
) -> dict[str, ParsedCaseRow]:
    """Merge rows that share an id into one case with several places. Refuse rows that differ."""
    cases: dict[str, ParsedCaseRow] = {}
    places: dict[str, set[FileLineRange]] = defaultdict(set)
    for row in rows:
        is_repeat = row.name in cases
        first = cases.setdefault(row.name, copy(row))
        if is_repeat:
            if replace(row, where=first.where, places=first.places) != first:
                raise BadInput(
                    "duplicate_id",
                    f"{row.where}: its id is also at {first.where}, and the two disagree.",
                    "Give each case its own id. Rows of one case may differ only in their place.",
                )
            detail = f"it has the id of {first.where}, and is merged into that case"
            dropped.append((ExcludedCaseWithReason(row.name, "same_id"), OmittedCase(row.where, "same_id", detail)))
        if is_repeat or len(row.places) > 1:
            places[row.name].update(first.places, row.places)
    for name, case_places in places.items():
        cases[name].places = tuple(sorted(case_places, key=_path_and_line_sort_key))
    return dict(sorted(cases.items()))


def _assign_cwe_families_to_cases(
    cases: dict[str, ParsedCaseRow], fix_of: dict[str, str], families: CweFamilyTable
) -> set[str]:
    """Give each case its family. Return the cases that fitted several, and took the first."""
    pairs = [(cases[name], cases[fix]) for name, fix in fix_of.items()]
    for vulnerable, fixed in pairs:
        # A fixed case is tested for the same flaw as its pair, at its own place.
        if not (fixed.family or fixed.cwes):
            fixed.family, fixed.cwes = vulnerable.family, vulnerable.cwes
        fixed.accepts = fixed.accepts or vulnerable.accepts
        fixed.ecosystem = fixed.ecosystem or vulnerable.ecosystem
    any_repository = any(case.repository for case in cases.values())
    by_order = set()
    for case in cases.values():
        if not case.ecosystem or (any_repository and not case.repository):
            column = "repository" if case.ecosystem else "ecosystem"
            raise BadInput(
                f"no_{column}",
                f"{case.where}: its {column} is empty, and other rows have one.",
                f"Fill it in, or give one for all the empty rows with --{column}.",
            )
        if case.label == "ordinary":
            case.family, case.accepts = ANY_CWE_FAMILY_NAME, ()
        elif case.family is None:
            candidates = families.find_families_of_cwes(case.cwes)
            case.family = candidates[0] if candidates else UNCLASSIFIED_FAMILY_NAME
            if len(candidates) > 1:
                by_order.add(case.name)
        elif not case.accepts and not families.get_family_cwes(case.family).issuperset(case.cwes):
            # The user named both, so a finding of either is an answer.
            case.accepts = tuple(sorted(families.get_family_cwes(case.family).union(case.cwes)))
    for vulnerable, fixed in pairs:
        if (vulnerable.family, vulnerable.ecosystem) != (fixed.family, fixed.ecosystem):
            raise BadInput(
                "bad_pair",
                f"{fixed.where}: its scope is not that of its pair, at {vulnerable.where}.",
                "Give both the same family and ecosystem.",
            )
        # Again, since naming a family and a CWE may have widened what the pair accepts.
        fixed.accepts = fixed.accepts or vulnerable.accepts
    return by_order


def _merge_duplicate_cases(
    cases: dict[str, ParsedCaseRow],
    fix_of: dict[str, str],
    dropped: list[tuple[ExcludedCaseWithReason, OmittedCase]],
    keep_all: bool,
) -> dict[str, list[str]]:
    """Keep the first of cases that test the same thing. Return the ids merged into each one."""
    kept_for: dict[str, str] = {}
    first_case: dict[object, ParsedCaseRow] = {}
    first_in_slice: dict[object, ParsedCaseRow] = {}
    vulnerable_of = {fixed: vulnerable for vulnerable, fixed in fix_of.items()}
    # Located cases go first: an unlocated fix is a duplicate only if its pair was one.
    for case in sorted(cases.values(), key=lambda case: not case.places):
        pair = vulnerable_of.get(case.name)
        if not case.places and not pair:
            continue
        location = case.places or kept_for.get(pair or "", pair)
        question = (*_get_repository_commit_and_base(case), location, case.family, case.ecosystem, case.accepts)
        first = first_case.setdefault(question, case)
        if first.label != case.label:
            raise BadInput(
                "contradiction",
                f"{case.where}: {first.where} gives another label to the same place and family "
                "in the same repository and commit.",
                "Keep the right one, or give each its own commit.",
            )
        first = first_in_slice.setdefault((question, case.slice), case)
        if first is case or keep_all:
            continue
        kept_for[case.name] = first.name
        omission = OmittedCase(case.where, "duplicate", f"it is merged with {first.where}")
        dropped.append((ExcludedCaseWithReason(case.name, "duplicate", first.name), omission))
    merged = defaultdict(list)
    for name, kept in sorted(kept_for.items()):
        del cases[name]
        merged[kept].append(name)
        if name in fix_of:
            fix_of.setdefault(kept, fix_of.pop(name))
    fix_of.update({name: kept_for.get(fixed, fixed) for name, fixed in fix_of.items()})
    return merged


def _path_and_line_sort_key(place: FileLineRange) -> tuple[str, int, int]:
    return place.path, place.line or 0, place.end_line or 0


def _case_sort_key(case: ParsedCaseRow) -> tuple[str, int, str]:
    path, line, _ = _path_and_line_sort_key(case.places[0]) if case.places else ("", 0, 0)
    return path, line, case.name
