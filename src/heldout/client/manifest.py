"""The manifest: from users' own names to opaque ids. It holds no label."""

import hmac
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

from msgspec.structs import replace

from heldout.custody.reservations.repository_names import without_host
from heldout.ledger.encoding import Record

Value = TypeVar("Value")
_WHOLE = re.compile(r"0{0,40}([0-9]{1,40})(?:[.,]00?)?")


class Input(Record, frozen=True, gc=False):
    id: str
    repository: str | None
    commit: str | None
    base: str | None = None
    """With it, the input is the change from this commit to `commit`."""
    names: tuple[str, ...] = ()
    licence: str | None = None
    opaque: bool = False
    """Then every path on it is replaced by `opaque_path`, in labels and in findings."""


class Member(Record, frozen=True, gc=False):
    id: str
    input: str
    names: tuple[str, ...]
    """The user's id, and those of the duplicates that were merged into it."""


class Manifest(Record, frozen=True):
    id_key: str
    inputs: tuple[Input, ...]
    cases: tuple[Member, ...]
    skipped: tuple[str, ...]
    """Names that were listed and left out. An observation may still speak of them."""
    ids_name_inputs: bool
    contents: tuple[str, ...] = ()
    """Of records, in the order of `cases`, each as a JSON object."""

    def case_names(self) -> "Names":
        return Names(lambda: ((n, case.id) for case in self.cases for n in (*case.names, case.id)))

    def input_names(self) -> "Names":
        return Names(
            lambda: ((n, case.input) for case in self.cases for n in (*case.names, case.id)),
            lambda: ((name, row.id) for row in self.inputs for name in spellings_of(row)),
        )

    def for_a_runner(self) -> "Manifest":
        """Return it with each opaque id as the first name, so that no error prints a user's id."""
        inputs = tuple(
            replace(row, names=(row.id, *row.names)) if row.names else row for row in self.inputs
        )
        cases = tuple(replace(case, names=(case.id, *case.names)) for case in self.cases)
        return replace(self, inputs=inputs, cases=cases)

    def skipped_names(self) -> "Names":
        return Names(lambda: zip(self.skipped, self.skipped, strict=True))

    def list_repositories(self) -> list[str]:
        return sorted({row.repository for row in self.inputs if row.repository})

    def restore_names(self, by_opaque_id: Mapping[str, Value]) -> dict[str, Value]:
        """Return the same values under the user's own ids, in the order of those."""
        names = {case.id: case.names[0] for case in self.cases}
        renamed = {names.get(key, key): value for key, value in by_opaque_id.items()}
        return dict(sorted(renamed.items()))

    def shown_inputs(self) -> dict[str, str]:
        """Each input's opaque id, and what the user would name a file for it."""
        names = {case.input: case.names[0] for case in sorted(self.cases, key=_name, reverse=True)}
        names |= {row.id: row.names[0] for row in self.inputs if row.names}
        if not self.ids_name_inputs:
            per_repository = defaultdict(list)
            for row in self.inputs:
                per_repository[row.repository].append(row)
            for repository, rows in per_repository.items():
                for row in rows if repository else ():
                    at = f"@{_commits(row)}" if row.commit and len(rows) > 1 else ""
                    names[row.id] = without_host(repository or "").replace("/", "__") + at
        return names


class Names:
    """Looks a name up in each tier in turn: exactly, then in any letter case, then as a number."""

    def __init__(self, *tiers: Callable[[], Iterable[tuple[str, str]]]) -> None:
        self._ways = [(spell, tier) for spell in (str, str.casefold, _as_number) for tier in tiers]
        self._indexes: list[tuple[dict[str, str], dict[str, str]]] = []

    def find(self, name: str, unless: "Names | None" = None) -> list[str]:
        """Two are enough to show that it is ambiguous. A closer match in `unless` gives none."""
        for way, (spell, _) in enumerate(self._ways):
            first, second = self._indexes[way] if way < len(self._indexes) else self._indexed(way)
            if (key := spell(name)) in first:
                return [first[key], second[key]] if key in second else [first[key]]
            if unless and key in unless._indexed(way)[0]:
                break
        return []

    def _indexed(self, way: int) -> tuple[dict[str, str], dict[str, str]]:
        for spell, tier in self._ways[len(self._indexes) : way + 1]:
            first, second = dict[str, str](), dict[str, str]()
            for name, target in tier():
                if first.setdefault(key := spell(name), target) != target:
                    second.setdefault(key, target)
            self._indexes.append((first, second))
        return self._indexes[way]


def _as_number(name: str) -> str:
    """pandas and spreadsheets save the id 007 as 7, and in a column with a gap, as 7.0."""
    number = _WHOLE.fullmatch(name)
    return number[1] if number else name


def opaque_id(key: bytes, kind: str, *parts: str | None) -> str:
    message = "\0".join([kind, *[part or "" for part in parts]]).encode()
    return f"{kind}-{hmac.digest(key, message, 'sha256')[:12].hex()}"


def path_key(id_key: bytes) -> bytes:
    """Apart from the id key, since a worker gets it."""
    return hmac.digest(id_key, b"paths", "sha256")


def opaque_path(key: bytes, path: str) -> str:
    return opaque_id(key, "path", path)


def _commits(row: Input) -> str:
    return f"{row.base}..{row.commit}" if row.base else row.commit or ""


def _name(case: Member) -> str:
    return case.names[0]


def spellings_of(row: Input) -> list[str]:
    """Return the names that a user might give an input's report or folder."""
    names = []
    if row.repository:
        short = without_host(row.repository)
        joined = [short.replace("/", joint) for joint in ("/", "__", "_", "-")]
        names = [row.repository, *joined, short.rpartition("/")[2]]
    if row.commit:
        ends = {row.commit, _commits(row)}
        names += [*(f"{name}@{end}" for name in names for end in ends), *ends]
    return [row.id, *row.names, *names]
