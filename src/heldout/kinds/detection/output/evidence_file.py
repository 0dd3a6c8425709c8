"""Reading an evidence file: JSON Lines from a header to an end, with each fault's line."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from heldout.analysis.contract_checks import DeclaredContractsAndModels, find_contract_breaches
from heldout.analysis.evidence_records import (
    AnyEvidenceFileLine,
    CodeFactsPacket,
    CodeQuestionWithDecision,
    DetectorDecisionLine,
    DetectorEvidenceForInput,
    DifferentialTestProof,
    EvidenceFileFooter,
    EvidenceFileHeader,
    LlmCallEvidenceLine,
)
from heldout.analysis.sealed_evidence import rename_paths_in_packet, replace_question_packet
from heldout.custody.plans.contracts import CONTRACT_IDENTIFIER_FORMAT_HINT, CONTRACT_IDENTIFIER_PATTERN
from heldout.custody.populations.census import SLUG_PATTERN
from heldout.errors import Invalid, format_count
from heldout.files.repository_paths import is_outside_repository, normalize_repository_path
from heldout.ledger.encoding import MAX_TEXT_FIELD_CHARS, digest, encode
from heldout.projections.results import Result

_MAX_EVIDENCE_LINE_CHARS = 1 << 20
_MAX_REPORTED_EVIDENCE_FAULTS = 1000
_UNKNOWN_PACKET_DIGEST_MESSAGE = (
    "no packet has that digest, which is of its JSON with sorted keys, no spaces, no \\u escapes and no newline"
)


class EvidenceFault(Result, frozen=True):
    line: int
    reason: str
    message: str


class EvidenceWithFaults(NamedTuple):
    path: Path
    evidence: DetectorEvidenceForInput
    """The parsed evidence, which is valid only if there are no faults."""
    faults: list[EvidenceFault]

    def get_evidence_or_raise_fault(self) -> DetectorEvidenceForInput:
        for fault in self.faults:
            raise Invalid(
                "bad_evidence",
                f"{self.path}, line {fault.line}: {fault.message} [{fault.reason}].",
                f"`heldout evidence check` lists its {format_count(len(self.faults), 'fault')}.",
            )
        return self.evidence


class _NumberedEvidenceLine(NamedTuple):
    number: int
    record: AnyEvidenceFileLine
    digest: str


class EvidenceFileParser:
    """The records of an evidence file, before they are checked against any contract."""

    def __init__(self, text: str, path: Path) -> None:
        self._path, self._faults = path, list[EvidenceFault]()
        self._normalized: dict[str, str] = {}
        self._lines = list(self._parse_evidence_lines(text))
        self._is_parsed = not self._faults
        first = self._lines[0].record if self._lines else None
        self.header = first if isinstance(first, EvidenceFileHeader) else None

    def check_evidence_against_contracts(
        self, declared: DeclaredContractsAndModels, version: str | None
    ) -> EvidenceWithFaults:
        """Check the evidence against the declared contracts and the planned detector `version`."""
        # A line that could not be read would make others look wrong that are not.
        if not self._is_parsed:
            return EvidenceWithFaults(self._path, DetectorEvidenceForInput((), EvidenceFileFooter({})), self._faults)
        self._check_evidence_header_and_end(declared, version)
        numbers: dict[int, int] = {}
        evidence = DetectorEvidenceForInput(
            tuple(self._join_all_packets_with_decisions(numbers)), self._build_evidence_end_record()
        )
        numbers[id(evidence.end)] = self._lines[-1].number
        for record, reason, cause in find_contract_breaches(evidence, declared):
            if record is not evidence.end or isinstance(self._lines[-1].record, EvidenceFileFooter):
                self._add_evidence_fault(numbers[id(record)], reason, cause)
        faults = sorted(self._faults, key=lambda fault: fault.line)
        return EvidenceWithFaults(self._path, evidence, faults)

    def _parse_evidence_lines(self, text: str) -> Iterator[_NumberedEvidenceLine]:
        # Not splitlines, which also splits at characters that JSON lets a string hold.
        for number, line in enumerate(text.split("\n"), 1):
            if len(line) > _MAX_EVIDENCE_LINE_CHARS:
                self._add_evidence_fault(number, "too_large", f"it is over {_MAX_EVIDENCE_LINE_CHARS:,} characters")
            elif line.strip() and (row := self._parse_evidence_line(number, line)):
                yield row
            # If the first line is not JSON, the file is not JSON Lines, and every line would fail.
            if len(self._faults) >= (_MAX_REPORTED_EVIDENCE_FAULTS if number > 1 else 1):
                return

    def _parse_evidence_line(self, number: int, line: str) -> _NumberedEvidenceLine | None:
        try:
            value: Any = msgspec.json.decode(line)
            record: AnyEvidenceFileLine = msgspec.convert(value, AnyEvidenceFileLine)
            json.loads(line, object_pairs_hook=_refuse_repeated_json_keys)
        except msgspec.ValidationError as error:
            self._add_evidence_fault(number, "bad_shape", _reword_validation_error(str(error)))
        except (msgspec.DecodeError, RecursionError):
            cause = "it is not one JSON value in Unicode, on a line of its own"
            self._add_evidence_fault(number, "bad_json", cause)
        else:
            packet_digest = digest(encode(value)) if type(record) is CodeFactsPacket else ""
            return _NumberedEvidenceLine(number, record, packet_digest)
        return None

    def _check_evidence_header_and_end(self, declared: DeclaredContractsAndModels, version: str | None) -> None:
        first, last = self._lines[0], self._lines[-1]
        for row in self._lines:
            if isinstance(row.record, EvidenceFileHeader) != (row is first):
                cause = "the first line is the header, and no other"
                self._add_evidence_fault(row.number, "bad_frame", cause)
            if isinstance(row.record, EvidenceFileFooter) != (row is last):
                cause = "the last line is the end, and no other. Without it, a file is cut short"
                self._add_evidence_fault(row.number, "bad_frame", cause)
        if not self.header:
            return
        used = {row.record.contract for row in self._lines if isinstance(row.record, CodeFactsPacket)}
        for name in sorted(used & declared.contracts.keys() | self.header.contracts.keys()):
            known = declared.contracts.get(name)
            if not known:
                cause = f"the header names {name}, which is not declared"
                self._add_evidence_fault(first.number, "wrong_contract", cause)
            elif self.header.contracts.get(name) != known.version:
                cause = f"the header must give {name} version {known.version}"
                self._add_evidence_fault(first.number, "wrong_contract", cause)
        if version and version.removeprefix("v") != self.header.version.removeprefix("v"):
            cause = f"the plan has the detector at {version}"
            self._add_evidence_fault(first.number, "wrong_version", cause)

    def _join_all_packets_with_decisions(self, numbers: dict[int, int]) -> Iterator[CodeQuestionWithDecision]:
        """Yield each packet with its decision. Fill `numbers` with each record's line, by id()."""
        packets, bound = dict[str, _NumberedEvidenceLine](), defaultdict[str, list[_NumberedEvidenceLine]](list)
        for row in self._lines:
            if isinstance(row.record, DetectorDecisionLine | LlmCallEvidenceLine | DifferentialTestProof):
                bound[row.record.packet].append(row)
            elif row.digest and (twin := packets.setdefault(row.digest, row)) is not row:
                cause = f"it repeats line {twin.number}. Give each its `column`"
                self._add_evidence_fault(row.number, "packet_repeated", cause)
        for name in bound.keys() - packets.keys():
            for row in bound[name]:
                self._add_evidence_fault(row.number, "unbound", _UNKNOWN_PACKET_DIGEST_MESSAGE)
        for name, row in packets.items():
            if question := self._join_packet_with_decision(row, bound[name], numbers):
                yield question

    def _join_packet_with_decision(
        self, first: _NumberedEvidenceLine, bound: list[_NumberedEvidenceLine], numbers: dict[int, int]
    ) -> CodeQuestionWithDecision | None:
        decisions = [(n, r) for n, r, _ in bound if isinstance(r, DetectorDecisionLine)]
        calls = [(n, r) for n, r, _ in bound if isinstance(r, LlmCallEvidenceLine)]
        proofs = [(n, r) for n, r, _ in bound if isinstance(r, DifferentialTestProof)]
        if len(decisions) != 1:
            has = format_count(len(decisions), "decision")
            cause = f"this packet, whose digest is {first.digest}, has {has} and needs one"
            self._add_evidence_fault(first.number, "undecided", cause)
            return None
        assert isinstance(first.record, CodeFactsPacket)
        packet = rename_paths_in_packet(first.record, lambda path: self._normalize_evidence_path(path, first.number))
        rest = tuple(call for _, call in calls), tuple(proof for _, proof in proofs)
        question = replace_question_packet(CodeQuestionWithDecision(packet, decisions[0][1], *rest), packet)
        records = packet, question.decision, *question.calls, *question.proofs
        lines = first.number, *(row[0] for row in (*decisions, *calls, *proofs))
        numbers.update(zip(map(id, records), lines, strict=True))
        return question

    def _build_evidence_end_record(self) -> EvidenceFileFooter:
        number, end, _ = self._lines[-1]
        if not isinstance(end, EvidenceFileFooter):
            return EvidenceFileFooter({})
        return replace(end, unread=tuple(self._normalize_evidence_path(path, number) for path in end.unread))

    def _normalize_evidence_path(self, path: str, number: int) -> str:
        if path in self._normalized:
            return self._normalized[path]
        plain = normalize_repository_path(path)
        # A folder could not be told from a file once its path is hidden.
        is_folder = plain == "." or path.endswith(("/", "\\"))
        if is_folder or is_outside_repository(plain) or len(plain) > MAX_TEXT_FIELD_CHARS:
            cause = "a path on this line is not that of one file, relative to the input's root"
            self._add_evidence_fault(number, "bad_path", cause)
        else:
            self._normalized[path] = plain
        return plain

    def _add_evidence_fault(self, line: int, reason: str, cause: str) -> None:
        fault = EvidenceFault(line, reason, cause)
        if len(self._faults) < _MAX_REPORTED_EVIDENCE_FAULTS and fault not in self._faults[-8:]:
            self._faults.append(fault)


def _refuse_repeated_json_keys(pairs: list[tuple[str, object]]) -> None:
    if len({key for key, _ in pairs}) < len(pairs):
        raise msgspec.ValidationError("An object has one key twice")


def _reword_validation_error(error: str) -> str:
    spelt = {
        CONTRACT_IDENTIFIER_PATTERN: f"a word of the contract: {CONTRACT_IDENTIFIER_FORMAT_HINT}",
        SLUG_PATTERN: "a name in lower case",
    }
    rule = next((words for pattern, words in spelt.items() if pattern in error), "64 hex digits")
    error = re.sub("`str` matching regex '.*'", rule, error)
    return re.sub(r" - at `\$\.?(.*)`", r", at \1", error)
