"""The record types of a detector's evidence file, and their grouping into questions."""

from typing import Annotated, Literal

from msgspec import Meta

from heldout.custody.plans.arms import LanguageModel
from heldout.custody.plans.contracts import Word
from heldout.custody.populations.census import Slug
from heldout.ledger.encoding import Count, Digest, Record, Text, digest, encode

Position = Annotated[int, Meta(ge=1, le=2**53 - 1)]
Integer = Annotated[int, Meta(ge=1 - 2**53, le=2**53 - 1)]
Ending = Literal["passed", "failed"]
Work = Literal["questions", "recognized", "transitions", "objects", "constraints", "outcomes"]


class Finding(Record, frozen=True, gc=False):
    path: str | None
    line: Count | None
    rule: str
    cwes: tuple[Count, ...]

    def order(self) -> tuple[str, int, str, tuple[int, ...]]:
        return self.path or "", self.line or 0, self.rule, self.cwes


class Mark(Record, frozen=True, gc=False):
    """The place in the source code of a part, an object or a constraint."""

    kind: Word
    path: Text
    line: Position


class Transition(Mark, frozen=True, gc=False):
    complete: bool


class _Line(Record, frozen=True, tag_field="type"):
    pass


class Header(_Line, frozen=True, tag="header"):
    format: Literal[1]
    version: Text
    """The detector's version."""
    contracts: dict[Slug, Count]


class Packet(_Line, frozen=True, tag="packet"):
    contract: Slug
    cwe: Count
    ecosystem: Slug
    path: Text
    line: Position
    recognized: bool
    column: Position | None = None
    fields: dict[Word, bool | Integer | str] | None = None
    parts: tuple[Mark, ...] = ()
    transitions: tuple[Transition, ...] = ()
    objects: tuple[Mark, ...] = ()
    constraints: tuple[Mark, ...] = ()

    def digest(self) -> str:
        return digest(encode(self))


class Decision(_Line, frozen=True, tag="decision"):
    packet: Digest
    decision: Word
    steps: tuple[Count, ...] = ()
    """Indexes into the packet's transitions."""
    reason: Word | None = None
    note: str | None = None


class Call(_Line, frozen=True, tag="call"):
    packet: Digest
    question: Word
    by: LanguageModel
    answer: Word | None
    """The language model's answer, or None if its reply was not one of those allowed."""
    failed: bool = False
    note: str | None = None


class Side(Record, frozen=True, gc=False):
    test: Ending
    control: Ending


class Proof(_Line, frozen=True, tag="proof"):
    """The results of one test on two source trees, neither of which is called vulnerable."""

    packet: Digest
    test: Digest
    here: Side
    there: Side
    other: Text
    """The name of the second source tree: `base`, or an input's name."""


class End(_Line, frozen=True, tag="end"):
    bytes: dict[Slug, Count]
    """The number of bytes that the detector read, by ecosystem."""
    unread: tuple[Text, ...] = ()
    skipped: tuple[Work, ...] = ()
    unsupported: bool = False
    """Whether the detector says that the input has nothing that it can read."""


Line = Header | Packet | Decision | Call | Proof | End


class Question(Record, frozen=True):
    packet: Packet
    decision: Decision
    calls: tuple[Call, ...] = ()
    proofs: tuple[Proof, ...] = ()


class Evidence(Record, frozen=True):
    """Everything that a detector reported about one input."""

    questions: tuple[Question, ...]
    end: End
    input: str | None = None
    """The input's opaque id, once the evidence is sealed."""
    others: dict[str, tuple[str, ...]] | None = None
    """For each second tree that a proof names, the inputs with that tree. Set by sealing."""
