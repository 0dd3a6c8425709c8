"""From listed cases to labels and a manifest. The order of the listing changes nothing."""

import secrets
from collections import defaultdict
from copy import copy
from typing import NamedTuple

from msgspec.structs import replace

from heldout import progress
from heldout.client.manifest import Input, Manifest, Member, opaque_id, opaque_path, path_key
from heldout.custody.populations.kinds import Detection
from heldout.errors import BadInput
from heldout.kinds.detection.case_labels import ANY_FAMILY, Case, Labels, Place
from heldout.kinds.detection.cases.listing import Listed, Listing
from heldout.kinds.detection.cases.pairs import fixes
from heldout.kinds.detection.families import UNCLASSIFIED, Families
from heldout.kinds.sources import Omission
from heldout.scoring.kind_scoring import LeftOut


class Assembled(NamedTuple):
    kind: Detection
    labels: Labels
    manifest: Manifest
    omissions: list[Omission]


def assemble(listing: Listing, key: bytes | None = None) -> Assembled:
    """`key` is for the opaque ids, and is random by default."""
    assert listing.families
    progress.report("Assembling cases")
    dropped = [
        (LeftOut(name * (name not in listing.unnamed), row.reason), row)
        for name, row in listing.skipped
    ]
    cases = _by_id(listing.cases, dropped)
    fix_of, opaque = fixes(cases), {n for n in cases if cases[n].repository in listing.opaque}
    by_order = _classify(cases, fix_of, Families(listing.families))
    merged = _merge_duplicates(cases, fix_of, dropped, listing.ids_name_defects)

    key = key or secrets.token_bytes(32)
    case_ids = {name: opaque_id(key, "case", name) for name in cases}
    inputs = _inputs(listing, cases, key)
    named = {case.repository for case in cases.values()}
    groups = {name: opaque_id(key, "group", name) for name in named if name}
    frozen = [
        Case(
            id=case_ids[case.name],
            name=case_ids[case.name] if case.name in opaque else case.name,
            input=inputs[_source(case)].id,
            label=case.label,
            family=case.family or "",
            ecosystem=case.ecosystem or "",
            rank=rank,
            places=_obscured(case.places, key) if case.name in opaque else case.places,
            accepts=case.accepts,
            fix=case_ids[fix_of[case.name]] if case.name in fix_of else None,
            slice=case.slice,
            family_by_order=case.name in by_order,
            group=groups.get(case.repository or ""),
        )
        for rank, case in enumerate(sorted(cases.values(), key=_rank))
    ]
    frozen.sort(key=lambda case: case.id)
    names = {case_id: name for name, case_id in case_ids.items()}
    manifest = Manifest(
        id_key=key.hex(),
        inputs=tuple(sorted(inputs.values(), key=lambda row: row.id)),
        cases=tuple(
            Member(c.id, c.input, (names[c.id], *merged.get(names[c.id], ()))) for c in frozen
        ),
        skipped=tuple(sorted(name for name, _ in listing.skipped)),
        ids_name_inputs=listing.ids_name_inputs,
    )
    left_out = sorted(
        (
            LeftOut("", row.reason, case_ids.get(row.kept or "")) if row.name in opaque else row
            for row, _ in dropped
        ),
        key=lambda row: (row.name, row.reason, row.kept or ""),
    )
    labels = Labels(tuple(frozen), tuple(left_out), any(case.base for case in cases.values()))
    return Assembled(listing.families, labels, manifest, [omission for _, omission in dropped])


def _source(case: Listed) -> tuple[str | None, str | None, str | None]:
    return case.repository, case.commit, case.base


def _inputs(listing: Listing, cases: dict[str, Listed], key: bytes) -> dict[object, Input]:
    names = defaultdict(set)
    for case in listing.cases:
        if case.input_name:
            names[_source(case)].add(case.input_name)
    return {
        source: Input(
            opaque_id(key, "input", *source),
            *source,
            names=tuple(sorted(names.get(source, ()))),
            licence=listing.licences.get(source[0] or ""),
            opaque=source[0] in listing.opaque,
        )
        for source in set(map(_source, cases.values()))
    }


def _obscured(places: tuple[Place, ...], key: bytes) -> tuple[Place, ...]:
    hidden = (replace(place, path=opaque_path(path_key(key), place.path)) for place in places)
    return tuple(sorted(hidden, key=_place_order))


def _by_id(listed: list[Listed], dropped: list[tuple[LeftOut, Omission]]) -> dict[str, Listed]:
    """Rows with one id are one case with several places, if they agree on all else."""
    cases: dict[str, Listed] = {}
    places: dict[str, set[Place]] = defaultdict(set)
    for row in listed:
        again = row.name in cases
        first = cases.setdefault(row.name, copy(row))
        if again:
            if replace(row, where=first.where, places=first.places) != first:
                raise BadInput(
                    "duplicate_id",
                    f"{row.where}: its id is also at {first.where}, and the two disagree.",
                    "Give each case its own id. Rows of one case may differ only in their place.",
                )
            detail = f"it has the id of {first.where}, and is merged into that case"
            dropped.append((LeftOut(row.name, "same_id"), Omission(row.where, "same_id", detail)))
        if again or len(row.places) > 1:
            places[row.name].update(first.places, row.places)
    for name, own in places.items():
        cases[name].places = tuple(sorted(own, key=_place_order))
    return dict(sorted(cases.items()))


def _classify(cases: dict[str, Listed], fix_of: dict[str, str], families: Families) -> set[str]:
    """Give each case its family. Returns those for which the table's order decided."""
    for vulnerable, fixed in ((cases[one], cases[other]) for one, other in fix_of.items()):
        # A fixed case asks its pair's question again, at a place of its own.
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
            candidates = families.of(case.cwes)
            case.family = candidates[0] if candidates else UNCLASSIFIED
            if len(candidates) > 1:
                by_order.add(case.name)
        elif not case.accepts and not families.cwes_of(case.family).issuperset(case.cwes):
            # The user named both, so a finding of either is an answer.
            case.accepts = tuple(sorted(families.cwes_of(case.family).union(case.cwes)))
    for vulnerable, fixed in ((cases[one], cases[other]) for one, other in fix_of.items()):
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
    cases: dict[str, Listed],
    fix_of: dict[str, str],
    dropped: list[tuple[LeftOut, Omission]],
    distinct: bool,
) -> dict[str, list[str]]:
    """Of cases that ask the same question, keep the first by id. Returns each keeper's others."""
    kept_for: dict[str, str] = {}
    asked: dict[object, Listed] = {}
    asked_in_slice: dict[object, Listed] = {}
    vulnerable_of = {fixed: vulnerable for vulnerable, fixed in fix_of.items()}
    # Located cases go first: an unlocated fix is a duplicate only if its pair was one.
    for case in sorted(cases.values(), key=lambda case: not case.places):
        pair = vulnerable_of.get(case.name)
        if not case.places and not pair:
            continue
        spot = case.places or kept_for.get(pair or "", pair)
        question = *_source(case), spot, case.family, case.ecosystem, case.accepts
        first = asked.setdefault(question, case)
        if first.label != case.label:
            raise BadInput(
                "contradiction",
                f"{case.where}: {first.where} gives another label to the same place and family "
                "in the same repository and commit.",
                "Keep the right one, or give each its own commit.",
            )
        first = asked_in_slice.setdefault((question, case.slice), case)
        if first is case or distinct:
            continue
        kept_for[case.name] = first.name
        omission = Omission(case.where, "duplicate", f"it is merged with {first.where}")
        dropped.append((LeftOut(case.name, "duplicate", first.name), omission))
    merged = defaultdict(list)
    for name, kept in sorted(kept_for.items()):
        del cases[name]
        merged[kept].append(name)
        if name in fix_of:
            fix_of.setdefault(kept, fix_of.pop(name))
    fix_of.update({name: kept_for.get(fixed, fixed) for name, fixed in fix_of.items()})
    return merged


def _place_order(place: Place) -> tuple[str, int, int]:
    return place.path, place.line or 0, place.end_line or 0


def _rank(case: Listed) -> tuple[str, int, str]:
    path, line, _ = _place_order(case.places[0]) if case.places else ("", 0, 0)
    return path, line, case.name
