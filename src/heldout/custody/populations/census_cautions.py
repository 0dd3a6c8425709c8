"""What the reviewer of a freeze should know about its census."""

from heldout.custody.populations.census import FEWEST_VULNERABLE, Census
from heldout.custody.populations.kinds import find_rules, is_pilot
from heldout.errors import format_count


def population_cautions(census: Census, repositories: int) -> list[str]:
    cautions = [describe_pilot(census)] if is_pilot(census) else []
    for name, scope in sorted(census.scopes.items()):
        if len(scope.classes) == 1:
            [only] = scope.classes
            cautions.append(
                f"Every case of {name} is {only}: one class, so its scope is the label."
            )
    if decided := census.remark("family_by_order"):
        cautions.append(
            f"The family table's order decided the family of {format_count(decided, 'case')} "
            "with CWEs in several families."
        )
    if unlocated := census.remark("unlocated"):
        cautions.append(
            f"Unlocated: {format_count(unlocated, 'fixed case')} with no place, "
            "and so in no false-alarm rate, precision or pair accuracy."
        )
    if placeless := census.remark("placeless"):
        cautions.append(
            f"With no path for {format_count(placeless, 'case')}, "
            "only a `case, flagged` table can be sealed, and not SARIF."
        )
    if unreviewed := census.left_out.get("unreviewed"):
        cautions.append(
            f"It leaves out {format_count(unreviewed, 'candidate')} that nobody reviewed."
        )
    if repeated := census.remark("repeated"):
        cautions.append(f"{format_count(repeated, 'record')} repeat the content of another.")
    if not repositories and find_rules(census.scopes).has_repositories:
        cautions.append("No repository is named, so none is reserved.")
    return cautions


def describe_pilot(census: Census) -> str:
    size = format_count(*find_rules(census.scopes).count_towards_claim(census))
    return (
        f"This is a pilot, with {size} where "
        f"{FEWEST_VULNERABLE} are needed: it can be scored, but never authorizes."
    )
