"""The record types of a detector's evidence file, and their grouping into questions."""

from typing import Annotated, Literal

from msgspec import Meta

from heldout.custody.plans.arms import LanguageModelDigests
from heldout.custody.plans.contracts import ContractIdentifier
from heldout.custody.populations.census import Slug
from heldout.ledger.encoding import Count, Digest, Record, Text, digest, encode

LineOrColumnNumber = Annotated[int, Meta(ge=1, le=2**53 - 1)]
JsonSafeInteger = Annotated[int, Meta(ge=1 - 2**53, le=2**53 - 1)]
PassedOrFailed = Literal["passed", "failed"]
DetectorStageName = Literal["questions", "recognized", "transitions", "objects", "constraints", "outcomes"]


class Finding(Record, frozen=True, gc=False):
    path: str | None
    line: Count | None
    rule: str
    cwes: tuple[Count, ...]

    def get_finding_sort_key(self) -> tuple[str, int, str, tuple[int, ...]]:
        return self.path or "", self.line or 0, self.rule, self.cwes


class CodeLocation(Record, frozen=True, gc=False):
    """The place in the source code of a part, an object or a constraint."""

    kind: ContractIdentifier
    path: Text
    line: LineOrColumnNumber


class CodeFlowStepLocation(CodeLocation, frozen=True, gc=False):
    complete: bool


class _EvidenceFileLineBase(Record, frozen=True, tag_field="type"):
    pass


class EvidenceFileHeader(_EvidenceFileLineBase, frozen=True, tag="header"):
    format: Literal[1]
    version: Text
    """The detector's version."""
    contracts: dict[Slug, Count]


class CodeFactsPacket(_EvidenceFileLineBase, frozen=True, tag="packet"):
    contract: Slug
    cwe: Count
    ecosystem: Slug
    path: Text
    line: LineOrColumnNumber
    recognized: bool
    column: LineOrColumnNumber | None = None
    fields: dict[ContractIdentifier, bool | JsonSafeInteger | str] | None = None
    parts: tuple[CodeLocation, ...] = ()
    transitions: tuple[CodeFlowStepLocation, ...] = ()
    objects: tuple[CodeLocation, ...] = ()
    constraints: tuple[CodeLocation, ...] = ()

    def compute_packet_digest(self) -> str:
        return digest(encode(self))


class DetectorDecisionLine(_EvidenceFileLineBase, frozen=True, tag="decision"):
    packet: Digest
    decision: ContractIdentifier
    steps: tuple[Count, ...] = ()
    """Indexes into the packet's transitions."""
    reason: ContractIdentifier | None = None
    note: str | None = None


class LlmCallEvidenceLine(_EvidenceFileLineBase, frozen=True, tag="call"):
    packet: Digest
    question: ContractIdentifier
    by: LanguageModelDigests
    answer: ContractIdentifier | None
    """The language model's answer, or None if its reply was not one of those allowed."""
    failed: bool = False
    note: str | None = None


class ExploitAndControlOutcomes(Record, frozen=True, gc=False):
    test: PassedOrFailed
    control: PassedOrFailed


class DifferentialTestProof(_EvidenceFileLineBase, frozen=True, tag="proof"):
    """The results of one test on two source trees, neither of which is called vulnerable."""

    packet: Digest
    test: Digest
    here: ExploitAndControlOutcomes
    there: ExploitAndControlOutcomes
    other: Text
    """The name of the second source tree: `base`, or an input's name."""


class EvidenceFileFooter(_EvidenceFileLineBase, frozen=True, tag="end"):
    bytes: dict[Slug, Count]
    """The number of bytes that the detector read, by ecosystem."""
    unread: tuple[Text, ...] = ()
    skipped: tuple[DetectorStageName, ...] = ()
    unsupported: bool = False
    """Whether the detector says that the input has nothing that it can read."""


AnyEvidenceFileLine = (
    EvidenceFileHeader
    | CodeFactsPacket
    | DetectorDecisionLine
    | LlmCallEvidenceLine
    | DifferentialTestProof
    | EvidenceFileFooter
)


class CodeQuestionWithDecision(Record, frozen=True):
    packet: CodeFactsPacket
    decision: DetectorDecisionLine
    calls: tuple[LlmCallEvidenceLine, ...] = ()
    proofs: tuple[DifferentialTestProof, ...] = ()


class DetectorEvidenceForInput(Record, frozen=True):
    """Everything that a detector reported about one input."""

    questions: tuple[CodeQuestionWithDecision, ...]
    end: EvidenceFileFooter
    input: str | None = None
    """The input's opaque id, once the evidence is sealed."""
    others: dict[str, tuple[str, ...]] | None = None
    """For each second tree that a proof names, the inputs with that tree. Set by sealing."""
