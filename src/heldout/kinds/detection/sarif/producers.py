"""What is particular to each tool that writes SARIF. The facts are in producers.toml."""

import re
from functools import cache
from pathlib import Path

import msgspec

from heldout.custody.plans.arms import Locations


class Producer(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One tool's habits. The defaults are what the standard says, and hold for an unknown tool."""

    also: tuple[str, ...] = ()
    """Other names of the same tool."""
    encodes_paths: bool = True
    """False if it writes paths as they are, so that a file named a%20b must not be decoded."""
    locations: Locations | None = None
    """Which of a result's several locations are findings."""
    unread_rules: frozenset[str] = frozenset()
    """Rules whose results are no findings, but say that it could not read their file."""
    file_warnings: tuple[str, ...] = ()
    """Patterns for the ids of warnings that say that it could not read their file."""
    file_in_message: tuple[str, ...] = ()
    """Patterns for the text of such a warning or error, in which the group `name` is the file."""
    class_in_message: tuple[str, ...] = ()
    """The same, where the group is a Java class."""
    fails_on_any_error: bool = False
    """True if it calls a whole scan unsuccessful because of an error about one file."""
    finished_exit_codes: tuple[int, ...] = ()
    """Exit codes that mean a finished scan, even where the report calls it unsuccessful."""
    prefixes_rules: bool = False
    """True if it puts a dotted path before each rule's id."""
    cwes: dict[str, tuple[int, ...]] = {}
    """The right CWEs of the rules for which it states wrong ones, or none."""

    def file_named_in(self, message: str) -> str | None:
        """Return the file that a notification's text says could not be read."""
        for pattern in self.file_in_message:
            if found := re.match(pattern, message):
                return found["name"]
        for pattern in self.class_in_message:
            if found := re.match(pattern, message):
                return found["name"].replace(".", "/") + ".java"
        return None

    def corrected_cwes(self, rule: str) -> tuple[int, ...] | None:
        return self.cwes.get(rule.rpartition(".")[2] if self.prefixes_rules else rule)


def find_producer(name: str) -> Producer:
    """Return the habits of the tool that a report names as its driver."""
    return _producers().get(name.lower().partition(" ")[0], Producer())


@cache
def _producers() -> dict[str, Producer]:
    text = Path(__file__).with_name("producers.toml").read_bytes()
    table = msgspec.toml.decode(text, type=dict[str, Producer])
    return {name: row for key, row in table.items() for name in (key, *row.also)}
