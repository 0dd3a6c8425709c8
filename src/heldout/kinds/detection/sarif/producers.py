"""The quirks of each tool that writes SARIF. The facts are in producers.toml."""

import re
from functools import cache
from pathlib import Path

import msgspec

from heldout.custody.plans.arms import SarifLocationChoice


class SarifToolQuirks(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """How one tool's SARIF departs from the standard. An unknown tool gets the defaults."""

    also: tuple[str, ...] = ()
    """Other names of the same tool."""
    encodes_paths: bool = True
    """Whether the tool percent-encodes paths. If not, a file named a%20b must not be decoded."""
    locations: SarifLocationChoice | None = None
    """Which of a result's several locations are findings."""
    unread_rules: frozenset[str] = frozenset()
    """The rules whose results are not findings, but say that the tool could not read a file."""
    file_warnings: tuple[str, ...] = ()
    """Patterns for the ids of warnings that say that the tool could not read a file."""
    file_in_message: tuple[str, ...] = ()
    """Patterns for messages about an unread file, in which the group `name` is the file."""
    class_in_message: tuple[str, ...] = ()
    """Patterns for messages about an unread file, in which the group `name` is a Java class."""
    fails_on_any_error: bool = False
    """Whether the tool calls a whole scan unsuccessful because of an error about one file."""
    finished_exit_codes: tuple[int, ...] = ()
    """Exit codes that mean a finished scan, even where the report calls it unsuccessful."""
    prefixes_rules: bool = False
    """Whether the tool puts a dotted path before each rule's id."""
    cwes: dict[str, tuple[int, ...]] = {}
    """The right CWEs of the rules for which the tool states wrong ones, or none."""

    def extract_unread_path_from_message(self, message: str) -> str | None:
        """Return the file that a notification's text says could not be read."""
        for pattern in self.file_in_message:
            if found := re.match(pattern, message):
                return found["name"]
        for pattern in self.class_in_message:
            if found := re.match(pattern, message):
                return found["name"].replace(".", "/") + ".java"
        return None

    def get_corrected_cwes_for_rule(self, rule: str) -> tuple[int, ...] | None:
        return self.cwes.get(rule.rpartition(".")[2] if self.prefixes_rules else rule)


def find_sarif_tool_quirks(name: str) -> SarifToolQuirks:
    return _load_sarif_tool_quirks().get(name.lower().partition(" ")[0], SarifToolQuirks())


@cache
def _load_sarif_tool_quirks() -> dict[str, SarifToolQuirks]:
    text = Path(__file__).with_name("producers.toml").read_bytes()
    table = msgspec.toml.decode(text, type=dict[str, SarifToolQuirks])
    return {name: row for key, row in table.items() for name in (key, *row.also)}
