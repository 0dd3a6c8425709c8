"""Building labels and a manifest from listed cases. The listing's order changes nothing."""

import secrets
from collections import defaultdict
from copy import copy
from typing import NamedTuple

from msgspec.structs import replace

from heldout import progress
from heldout.client.manifest import (
    Input,
    Manifest,
    ManifestCase,
    derive_path_key,
    make_opaque_id,
    make_opaque_path,
)
from heldout.custody.populations.kinds import DetectionKind
from heldout.errors import BadInput
from heldout.kinds.detection.case_labels import ANY_FAMILY, Case, CodePlace, Labels
from heldout.kinds.detection.cases.listing import CaseListing, ListedCase
from heldout.kinds.detection.cases.pairs import find_fixes
from heldout.kinds.detection.families import UNCLASSIFIED, FamilyTable
from heldout.kinds.sources import Omission
from heldout.scoring.kind_scoring import LeftOutCase


class AssembledCases(NamedTuple):
    kind: DetectionKind
    labels: Labels
    manifest: Manifest
    omissions: list[Omission]


def assemble_cases(listing: CaseListing, key: bytes | None = None) -> AssembledCases:
    """Build a population's labels and manifest. `key` makes the opaque ids; None is random."""
    assert listing.families
    progress.report("Assembling cases")
    dropped = [
        (LeftOutCase("" if name in listing.unnamed else name, row.reason), row)
        for name, row in listing.skipped
    ]
    cases = _merge_rows_by_id(listing.cases, dropped)
    fix_of = find_fixes(cases)
    opaque = {name for name, case in cases.items() if case.repository in listing.opaque}
    by_order = _assign_families(cases, fix_of, FamilyTable(listing.families))
    merged = _merge_duplicates(cases, fix_of, dropped, listing.ids_name_defects)

    key = key or secrets.token_bytes(32)
    case_ids = {name: make_opaque_id(key, "case", name) for name in cases}
    inputs = _build_inputs(listing, cases, key)
    repositories = {case.repository for case in cases.values()}
    groups = {name: make_opaque_id(key, "group", name) for name in repositories if name}
    frozen = [
        Case(
            id=case_ids[case.name],
            name=case_ids[case.name] if case.name in opaque else case.name,
            input=inputs[_get_input_key(case)].id,
            label=case.label,
            family=case.family or "",
            ecosystem=case.ecosystem or "",
            rank=rank,
            places=_hide_paths(case.places, key) if case.name in opaque else case.places,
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
        cases=tuple(
            ManifestCase(c.id, c.input, (names[c.id], *merged.get(names[c.id], ()))) for c in frozen
        ),
        skipped=tuple(sorted(name for name, _ in listing.skipped)),
        ids_name_inputs=listing.ids_name_inputs,
    )
    left_out = sorted(
        (
            LeftOutCase("", row.reason, case_ids.get(row.kept or "")) if row.name in opaque else row
            for row, _ in dropped
        ),
        key=lambda row: (row.name, row.reason, row.kept or ""),
    )
    labels = Labels(tuple(frozen), tuple(left_out), any(case.base for case in cases.values()))
    return AssembledCases(listing.families, labels, manifest, [omission for _, omission in dropped])


def _get_input_key(case: ListedCase) -> tuple[str | None, str | None, str | None]:
    return case.repository, case.commit, case.base


def _build_inputs(
    listing: CaseListing, cases: dict[str, ListedCase], key: bytes
) -> dict[object, Input]:
    names = defaultdict(set)
    for case in listing.cases:
        if case.input_name:
            names[_get_input_key(case)].add(case.input_name)
    return {
        source: Input(
            make_opaque_id(key, "input", *source),
            *source,
            names=tuple(sorted(names.get(source, ()))),
            licence=listing.licences.get(source[0] or ""),
            opaque=source[0] in listing.opaque,
        )
        for source in set(map(_get_input_key, cases.values()))
    }


def _hide_paths(places: tuple[CodePlace, ...], key: bytes) -> tuple[CodePlace, ...]:
    hidden = (
        replace(place, path=make_opaque_path(derive_path_key(key), place.path)) for place in places
    )
    return tuple(sorted(hidden, key=_place_sort_key))


def _merge_rows_by_id(
    rows: list[ListedCase], dropped: list[tuple[LeftOutCase, Omission]]
) -> dict[str, ListedCase]:
    """Merge rows that share an id into one case with several places. Refuse rows that differ."""
    cases: dict[str, ListedCase] = {}
    places: dict[str, set[CodePlace]] = defaultdict(set)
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
            dropped.append(
                (LeftOutCase(row.name, "same_id"), Omission(row.where, "same_id", detail))
            )
        if is_repeat or len(row.places) > 1:
            places[row.name].update(first.places, row.places)
    for name, case_places in places.items():
        cases[name].places = tuple(sorted(case_places, key=_place_sort_key))
    return dict(sorted(cases.items()))


def _assign_families(
    cases: dict[str, ListedCase], fix_of: dict[str, str], families: FamilyTable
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
            case.family, case.accepts = ANY_FAMILY, ()
        elif case.family is None:
            candidates = families.find_families(case.cwes)
            case.family = candidates[0] if candidates else UNCLASSIFIED
            if len(candidates) > 1:
                by_order.add(case.name)
        elif not case.accepts and not families.get_cwes(case.family).issuperset(case.cwes):
            # The user named both, so a finding of either is an answer.
            case.accepts = tuple(sorted(families.get_cwes(case.family).union(case.cwes)))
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


def _merge_duplicates(
    cases: dict[str, ListedCase],
    fix_of: dict[str, str],
    dropped: list[tuple[LeftOutCase, Omission]],
    keep_all: bool,
) -> dict[str, list[str]]:
    """Keep the first of cases that test the same thing. Return the ids merged into each one."""
    kept_for: dict[str, str] = {}
    first_case: dict[object, ListedCase] = {}
    first_in_slice: dict[object, ListedCase] = {}
    vulnerable_of = {fixed: vulnerable for vulnerable, fixed in fix_of.items()}
    # Located cases go first: an unlocated fix is a duplicate only if its pair was one.
    for case in sorted(cases.values(), key=lambda case: not case.places):
        pair = vulnerable_of.get(case.name)
        if not case.places and not pair:
            continue
        location = case.places or kept_for.get(pair or "", pair)
        question = *_get_input_key(case), location, case.family, case.ecosystem, case.accepts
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
        omission = Omission(case.where, "duplicate", f"it is merged with {first.where}")
        dropped.append((LeftOutCase(case.name, "duplicate", first.name), omission))
    merged = defaultdict(list)
    for name, kept in sorted(kept_for.items()):
        del cases[name]
        merged[kept].append(name)
        if name in fix_of:
            fix_of.setdefault(kept, fix_of.pop(name))
    fix_of.update({name: kept_for.get(fixed, fixed) for name, fixed in fix_of.items()})
    return merged


def _place_sort_key(place: CodePlace) -> tuple[str, int, int]:
    return place.path, place.line or 0, place.end_line or 0


def _case_sort_key(case: ListedCase) -> tuple[str, int, str]:
    path, line, _ = _place_sort_key(case.places[0]) if case.places else ("", 0, 0)
    return path, line, case.name
