"""The record types of a detector's evidence file, and their grouping into questions."""

from typing import Annotated, Literal

from msgspec import Meta

from heldout.custody.plans.arms import LanguageModel
from heldout.custody.plans.contracts import ContractWord
from heldout.custody.populations.census import Slug
from heldout.ledger.encoding import Count, Digest, Record, Text, digest, encode

LineOrColumn = Annotated[int, Meta(ge=1, le=2**53 - 1)]
JsonSafeInteger = Annotated[int, Meta(ge=1 - 2**53, le=2**53 - 1)]
TestOutcome = Literal["passed", "failed"]
WorkStage = Literal["questions", "recognized", "transitions", "objects", "constraints", "outcomes"]


class Finding(Record, frozen=True, gc=False):
    path: str | None
    line: Count | None
    rule: str
    cwes: tuple[Count, ...]

    def sort_key(self) -> tuple[str, int, str, tuple[int, ...]]:
        return self.path or "", self.line or 0, self.rule, self.cwes


class CodeLocation(Record, frozen=True, gc=False):
    """The place in the source code of a part, an object or a constraint."""

    kind: ContractWord
    path: Text
    line: LineOrColumn


class Transition(CodeLocation, frozen=True, gc=False):
    complete: bool


class _TaggedLine(Record, frozen=True, tag_field="type"):
    pass


class EvidenceHeader(_TaggedLine, frozen=True, tag="header"):
    format: Literal[1]
    version: Text
    """The detector's version."""
    contracts: dict[Slug, Count]


class Packet(_TaggedLine, frozen=True, tag="packet"):
    contract: Slug
    cwe: Count
    ecosystem: Slug
    path: Text
    line: LineOrColumn
    recognized: bool
    column: LineOrColumn | None = None
    fields: dict[ContractWord, bool | JsonSafeInteger | str] | None = None
    parts: tuple[CodeLocation, ...] = ()
    transitions: tuple[Transition, ...] = ()
    objects: tuple[CodeLocation, ...] = ()
    constraints: tuple[CodeLocation, ...] = ()

    def digest(self) -> str:
        return digest(encode(self))


class ArmDecision(_TaggedLine, frozen=True, tag="decision"):
    packet: Digest
    decision: ContractWord
    steps: tuple[Count, ...] = ()
    """Indexes into the packet's transitions."""
    reason: ContractWord | None = None
    note: str | None = None


class ModelCall(_TaggedLine, frozen=True, tag="call"):
    packet: Digest
    question: ContractWord
    by: LanguageModel
    answer: ContractWord | None
    """The language model's answer, or None if its reply was not one of those allowed."""
    failed: bool = False
    note: str | None = None


class TreeTestResults(Record, frozen=True, gc=False):
    test: TestOutcome
    control: TestOutcome


class Proof(_TaggedLine, frozen=True, tag="proof"):
    """The results of one test on two source trees, neither of which is called vulnerable."""

    packet: Digest
    test: Digest
    here: TreeTestResults
    there: TreeTestResults
    other: Text
    """The name of the second source tree: `base`, or an input's name."""


class EvidenceEnd(_TaggedLine, frozen=True, tag="end"):
    bytes: dict[Slug, Count]
    """The number of bytes that the detector read, by ecosystem."""
    unread: tuple[Text, ...] = ()
    skipped: tuple[WorkStage, ...] = ()
    unsupported: bool = False
    """Whether the detector says that the input has nothing that it can read."""


EvidenceLine = EvidenceHeader | Packet | ArmDecision | ModelCall | Proof | EvidenceEnd


class Question(Record, frozen=True):
    packet: Packet
    decision: ArmDecision
    calls: tuple[ModelCall, ...] = ()
    proofs: tuple[Proof, ...] = ()


class Evidence(Record, frozen=True):
    """Everything that a detector reported about one input."""

    questions: tuple[Question, ...]
    end: EvidenceEnd
    input: str | None = None
    """The input's opaque id, once the evidence is sealed."""
    others: dict[str, tuple[str, ...]] | None = None
    """For each second tree that a proof names, the inputs with that tree. Set by sealing."""
