"""The rule that bars an arm from a population whose cases shaped any of the arm's files.

It holds whatever date is claimed for the influence.
"""

from collections.abc import Sequence

from heldout.custody.plans.terms import Terms
from heldout.errors import Refused, format_list
from heldout.ledger.state import State, Table

_CASE_INFLUENCED_FILES_TABLE = Table("shaped", bool)


def store_files_influenced_by_cases(state: State, population: str, digests: Sequence[str]) -> None:
    for digest in digests:
        state.put(_CASE_INFLUENCED_FILES_TABLE, f"{population}/{digest}", True)


def list_arm_files_influenced_by_cases(state: State, terms: Terms, arm: str) -> list[str]:
    def is_shaped(digest: str) -> bool:
        return bool(state.get(_CASE_INFLUENCED_FILES_TABLE, f"{terms.population}/{digest}"))

    inner = {
        f"{digest} in {folder}"
        for part in terms.list_component_arms(arm)
        for folder, digests in (terms.arms[part].within or {}).items()
        for digest in filter(is_shaped, digests)
    }
    listed = [
        file.path for file in terms.resolve_arm_definition(arm).list_files_identifying_arm() if is_shaped(file.digest)
    ]
    return listed + sorted(inner)


def refuse_arm_influenced_by_cases(arm: str, population: str, shaped: Sequence[str]) -> None:
    if shaped:
        raise Refused(
            "arm_shaped",
            f"{arm} is barred from {population}, whose cases shaped {format_list(shaped)}.",
            "Measure it on cases that shaped none of its files.",
        )
