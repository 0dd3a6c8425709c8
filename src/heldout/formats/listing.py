"""Cases as a user's file lists them, whatever its format."""

from collections.abc import Mapping
from typing import NamedTuple

import msgspec

from heldout.custody.census import Detection
from heldout.custody.model import Visibility
from heldout.projections.base import Result
from heldout.scoring.cases import Label, Place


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


class Omission(Result, frozen=True):
    """Something listed that is not a case of its own. It is named by place, since ids may tell."""

    where: str
    reason: str
    detail: str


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
