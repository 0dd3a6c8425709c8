"""A reservation key that was ever frozen is never held out again."""

import re
from collections.abc import Iterable

from heldout.errors import Refused, counted
from heldout.ledger.events import Step
from heldout.ledger.records import Record, digest
from heldout.ledger.state import Table

_KEY_LIST = re.compile(rb"(?:[0-9a-f]{64}\n)*+")


class Reservation(Record, frozen=True):
    population: str
    position: int


RESERVATIONS = Table("reservation", Reservation)


def repository_key(ledger: str, repository: str) -> str:
    """Salted with the ledger's id, so that two ledgers' keys cannot be compared."""
    return digest(f"{ledger}\nrepository\n{repository}".encode())


def listing(lines: Iterable[str]) -> bytes:
    """The artifact that holds keys or names: one to a line, sorted."""
    return "".join(f"{line}\n" for line in sorted(set(lines))).encode()


def read_keys(step: Step, address: str) -> list[str]:
    data = step.read_artifact(address)
    if not _KEY_LIST.fullmatch(data):
        raise Refused(
            "bad_keys", f"Artifact {address} is not a list of reservation keys.", "Propose anew."
        )
    return data.decode().split()


def reserve(step: Step, keys: list[str], population: str) -> None:
    if held := [row for key in keys if (row := step.state.get(RESERVATIONS, key))]:
        raise Refused(
            "already_reserved",
            f"{counted(len(held), 'repository')} of {population} "
            f"had been frozen in {held[0].population} or another population.",
            "A repository is held out once. Leave these out.",
        )
    reservation = Reservation(population, step.position)
    for key in keys:
        step.state.put(RESERVATIONS, key, reservation)
