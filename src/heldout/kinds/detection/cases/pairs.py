"""Pairing each vulnerable case with its fixed case."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from heldout.errors import BadInput
from heldout.kinds.detection.cases.listing import ParsedCaseListing, ParsedCaseRow


def map_vulnerable_to_fixed_cases(cases: dict[str, ParsedCaseRow]) -> dict[str, str]:
    """Return the id of each paired vulnerable case, mapped to the id of its fixed case."""
    fix_of: dict[str, str] = {}
    for one, other in _pair_cases_by_pair_column(cases):
        vulnerable, fixed = (one, other) if one.label == "vulnerable" else (other, one)
        if (vulnerable.label, fixed.label) != ("vulnerable", "fixed"):
            cause = f"it and its pair, at {other.where}, must be one vulnerable and one fixed case"
            raise _make_bad_case_pair_error(one, cause)
        if fix_of.setdefault(vulnerable.name, fixed.name) != fixed.name:
            raise _make_bad_case_pair_error(vulnerable, "it is paired with two fixed cases")
    return fix_of


def _pair_cases_by_pair_column(cases: dict[str, ParsedCaseRow]) -> Iterator[tuple[ParsedCaseRow, ParsedCaseRow]]:
    """Yield the paired cases. A `pair` value is a word that both share, or the other's id."""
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
            raise _make_bad_case_pair_error(group[-1], "its pair value must name exactly one other case")


def _make_bad_case_pair_error(case: ParsedCaseRow, cause: str) -> BadInput:
    return BadInput(
        "bad_pair",
        f"{case.where}: {cause}.",
        "Give a vulnerable case and its fixed case the same pair value, or each other's id.",
    )


def make_fix_and_reversal_cases(listing: ParsedCaseListing) -> ParsedCaseListing:
    """Turn each pair into two changes: the fix (a fixed case) and its reversal (vulnerable)."""
    cases = {case.name: case for case in listing.cases}
    base_of: dict[str, str] = {}
    for name, fix in sorted(map_vulnerable_to_fixed_cases(cases).items()):
        one, other = cases[name], cases[fix]
        if not (one.commit and other.commit) or one.commit == other.commit:
            raise _make_bad_case_pair_error(one, "it and its pair need a commit each to reverse the fix")
        base_of |= {one.name: other.commit, other.name: one.commit}
    if not base_of:
        raise BadInput("no_pairs", "The cases have no pair to reverse.", "Give a `pair` column.")
    paired = (case for case in listing.cases if case.name in base_of)
    return listing._replace(cases=[replace(case, base=base_of[case.name]) for case in paired])
