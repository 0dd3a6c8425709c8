"""Which fixed case belongs to which vulnerable one."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from heldout.errors import BadInput
from heldout.kinds.detection.cases.listing import Listed, Listing


def fixes(cases: dict[str, Listed]) -> dict[str, str]:
    """Each paired vulnerable case's id, and its fix's."""
    fix_of: dict[str, str] = {}
    for one, other in _couples(cases):
        vulnerable, fixed = (one, other) if one.label == "vulnerable" else (other, one)
        if (vulnerable.label, fixed.label) != ("vulnerable", "fixed"):
            raise _bad(one, f"its pair, at {other.where}, does not make one vulnerable, one fixed")
        if fix_of.setdefault(vulnerable.name, fixed.name) != fixed.name:
            raise _bad(vulnerable, "it is paired with two fixed cases")
    return fix_of


def _couples(cases: dict[str, Listed]) -> Iterator[tuple[Listed, Listed]]:
    """A `pair` value is a word that two cases share, or else the other case's id."""
    sharing = defaultdict(list)
    for case in cases.values():
        if case.pair:
            sharing[case.pair].append(case)
    for word, group in sharing.items():
        if len(group) == 2 and group[0].label != group[1].label:
            yield group[0], group[1]
        elif word in cases and (others := [case for case in group if case.name != word]):
            yield from ((case, cases[word]) for case in others)
        else:
            raise _bad(group[-1], "its pair value does not lead to exactly one other case")


def _bad(case: Listed, cause: str) -> BadInput:
    return BadInput(
        "bad_pair",
        f"{case.where}: {cause}.",
        "Give a vulnerable case and its fixed case the same pair value, or each other's id.",
    )


def both_ways(listing: Listing) -> Listing:
    """Only its pairs: each fixed case on the fix, and each vulnerable one on the fix undone."""
    cases = {case.name: case for case in listing.cases}
    base_of: dict[str, str] = {}
    for one, other in ((cases[name], cases[fix]) for name, fix in sorted(fixes(cases).items())):
        if not (one.commit and other.commit) or one.commit == other.commit:
            raise _bad(one, "it and its pair need a commit each, for the fix to be reversed")
        base_of |= {one.name: other.commit, other.name: one.commit}
    if not base_of:
        raise BadInput("no_pairs", "The cases have no pair to reverse.", "Give a `pair` column.")
    paired = (case for case in listing.cases if case.name in base_of)
    return listing._replace(cases=[replace(case, base=base_of[case.name]) for case in paired])
