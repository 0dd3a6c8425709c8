"""Reading a table of CWE families: TOML, JSON, or `family, cwe` rows."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from heldout.custody.populations.kinds import Detection, Family
from heldout.errors import BadInput
from heldout.files import spelling
from heldout.files.file_io import LARGEST_SETTINGS, parse_json, read_text, read_toml, suffix_of
from heldout.files.spelling import Misspelt, located
from heldout.files.tables import Table

DEFAULT_TABLE = Path(__file__).with_name("families.toml")


def read_families(path: Path) -> Detection:
    families: dict[str, set[int]] = {}
    for where, name, text in _read_family_entries(path):
        with located(f"{path}, {where}"):
            if not (cwes := spelling.cwes(text)):
                raise Misspelt("the family has no CWE.", "List its CWEs, or remove it.")
            families.setdefault(spelling.family(name), set()).update(cwes)
    if not families:
        raise BadInput("no_families", f"{path}: it lists no family.", "Add one with its CWEs.")
    return Detection(tuple(Family(name, tuple(sorted(cwes))) for name, cwes in families.items()))


def _read_family_entries(path: Path) -> Iterator[tuple[str, str, str]]:
    """Yield each family's position in the file, its name, and its CWEs as text."""
    if suffix_of(path) == ".toml":
        document = read_toml(path)
    elif suffix_of(path) == ".json":
        document = parse_json(read_text(path, LARGEST_SETTINGS), path, dict[str, Any], "a table")
    else:
        for row, (name, cwe) in Table(read_text(path, LARGEST_SETTINGS), path, ("family", "cwe")):
            yield f"row {row}", name, cwe
        return
    families = document.get("families")
    for name, value in (families if isinstance(families, dict) else document).items():
        cwes = value.get("cwes", "") if isinstance(value, dict) else value
        listed = cwes if isinstance(cwes, list) else [cwes]
        words = ("…" if isinstance(cwe, dict | list) else str(cwe) for cwe in listed)
        yield f"family {spelling.quoted(name)}", name, ", ".join(words)
