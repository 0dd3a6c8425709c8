"""Cases as a user's file lists them, whatever its format."""

from collections.abc import Mapping
from typing import NamedTuple, get_args

import msgspec

from heldout.custody.model import Visibility
from heldout.custody.populations.kinds import Detection
from heldout.files.spelling import YES_NO, Misspelt, quoted
from heldout.kinds.detection.case_labels import Label, Place
from heldout.kinds.sources import Omission


class Listed(msgspec.Struct, gc=False):
    where: str
    """The file and the place in it, for messages."""
    name: str
    label: Label
    places: tuple[Place, ...] = ()
    repository: str | None = None
    commit: str | None = None
    ecosystem: str | None = None
    family: str | None = None
    cwes: tuple[int, ...] = ()
    accepts: tuple[int, ...] = ()
    pair: str | None = None
    slice: str | None = None
    base: str | None = None
    """With it, the input is the change from this commit to `commit`."""
    input_name: str | None = None
    """What a report on its input may be named, where that is not the case's own id."""


class Listing(NamedTuple):
    cases: list[Listed]
    visibility: Visibility
    """What the labels are unless the user says otherwise."""
    families: Detection | None = None
    """The table that the format brings with it."""
    skipped: tuple[tuple[str, Omission], ...] = ()
    """Each with the name that an observation would use for it."""
    ids_name_inputs: bool = False
    ids_name_defects: bool = False
    """Whether two ids at one place are two defects, and so are not merged."""
    licences: Mapping[str, str] = {}
    opaque: frozenset[str] = frozenset()
    """The repositories whose names, paths and ids must not be released."""
    unnamed: frozenset[str] = frozenset()
    """The same for ids among `skipped`."""


_LABELS: dict[str, Label] = {label: label for label in get_args(Label)}


def parse_label(text: str) -> Label:
    word = text.casefold()
    if word in YES_NO:
        return "vulnerable" if YES_NO[word] else "safe"
    if word not in _LABELS:
        raise Misspelt(
            f"{quoted(text)} is not a label.", "Use vulnerable, fixed, safe or ordinary."
        )
    return _LABELS[word]
