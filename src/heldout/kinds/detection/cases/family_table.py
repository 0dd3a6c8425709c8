"""Reading a table of CWE families: TOML, JSON, or `family, cwe` rows."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from heldout.custody.populations.kinds import CweFamily, DetectionPopulationKind
from heldout.errors import BadInput
from heldout.files import spelling
from heldout.files.file_io import MAX_SETTINGS_FILE_BYTES, get_file_extension, parse_json, read_file_text, read_toml
from heldout.files.spelling import BadValue, prefix_errors_with_location
from heldout.files.tables import CsvTableReader

DEFAULT_CWE_FAMILIES_PATH = Path(__file__).with_name("families.toml")


def read_cwe_families_file(path: Path) -> DetectionPopulationKind:
    families: dict[str, set[int]] = {}
    for where, name, text in _read_cwe_family_entries(path):
        with prefix_errors_with_location(f"{path}, {where}"):
            if not (cwes := spelling.parse_cwes(text)):
                raise BadValue("the family has no CWE.", "List its CWEs, or remove it.")
            families.setdefault(spelling.parse_vulnerability_family(name), set()).update(cwes)
    if not families:
        raise BadInput("no_families", f"{path}: it lists no family.", "Add one with its CWEs.")
    return DetectionPopulationKind(tuple(CweFamily(name, tuple(sorted(cwes))) for name, cwes in families.items()))


def _read_cwe_family_entries(path: Path) -> Iterator[tuple[str, str, str]]:
    """Yield each family's position in the file, its name, and its CWEs as text."""
    if get_file_extension(path) == ".toml":
        document = read_toml(path)
    elif get_file_extension(path) == ".json":
        document = parse_json(read_file_text(path, MAX_SETTINGS_FILE_BYTES), path, dict[str, Any], "a table")
    else:
        for row, (name, cwe) in CsvTableReader(read_file_text(path, MAX_SETTINGS_FILE_BYTES), path, ("family", "cwe")):
            yield f"row {row}", name, cwe
        return
    families = document.get("families")
    for name, value in (families if isinstance(families, dict) else document).items():
        cwes = value.get("cwes", "") if isinstance(value, dict) else value
        listed = cwes if isinstance(cwes, list) else [cwes]
        words = ("…" if isinstance(cwe, dict | list) else str(cwe) for cwe in listed)
        yield f"family {spelling.quote_value(name)}", name, ", ".join(words)
