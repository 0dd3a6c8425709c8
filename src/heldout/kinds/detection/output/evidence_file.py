"""An evidence file: JSON Lines, from a header to an end. Every fault is given with its line."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from heldout.analysis.contract_checks import Declared, breaches
from heldout.analysis.evidence_records import (
    Call,
    Decision,
    End,
    Evidence,
    Header,
    Line,
    Packet,
    Proof,
    Question,
)
from heldout.analysis.sealed_evidence import rebound, with_paths
from heldout.custody.plans.contracts import WORD, WORD_RULE
from heldout.custody.populations.census import SLUG
from heldout.errors import Invalid, format_count
from heldout.files.repository_paths import file_path, leaves_repository
from heldout.ledger.encoding import LONGEST_TEXT, digest, encode
from heldout.projections.results import Result

LONGEST_LINE = 1 << 20
MOST_FAULTS = 1000
_CANONICAL = "which is of its JSON with sorted keys, no spaces, no \\u escapes and no newline"


class EvidenceFault(Result, frozen=True):
    line: int
    reason: str
    message: str


class Read(NamedTuple):
    path: Path
    evidence: Evidence
    """Sound only if there are no faults."""
    faults: list[EvidenceFault]

    def sound(self) -> Evidence:
        for fault in self.faults:
            raise Invalid(
                "bad_evidence",
                f"{self.path}, line {fault.line}: {fault.message} [{fault.reason}].",
                f"`heldout evidence check` lists its {format_count(len(self.faults), 'fault')}.",
            )
        return self.evidence


class _Numbered(NamedTuple):
    number: int
    record: Line
    digest: str


class Lines:
    """A file's records, before any contract is known."""

    def __init__(self, text: str, path: Path) -> None:
        self._path, self._faults = path, list[EvidenceFault]()
        self._plain: dict[str, str] = {}
        self._lines = list(self._parsed(text))
        self._is_whole = not self._faults
        first = self._lines[0].record if self._lines else None
        self.header = first if isinstance(first, Header) else None

    def held_to(self, declared: Declared, version: str | None) -> Read:
        """`version` is the one that the plan gives the detector."""
        # A line that could not be read would make others look wrong that are not.
        if not self._is_whole:
            return Read(self._path, Evidence((), End({})), self._faults)
        self._check_frame(declared, version)
        numbers: dict[int, int] = {}
        evidence = Evidence(tuple(self._questions(numbers)), self._end())
        numbers[id(evidence.end)] = self._lines[-1].number
        for record, reason, cause in breaches(evidence, declared):
            if record is not evidence.end or isinstance(self._lines[-1].record, End):
                self._fault(numbers[id(record)], reason, cause)
        faults = sorted(self._faults, key=lambda fault: fault.line)
        return Read(self._path, evidence, faults)

    def _parsed(self, text: str) -> Iterator[_Numbered]:
        # Not splitlines, which also splits at characters that JSON lets a string hold.
        for number, line in enumerate(text.split("\n"), 1):
            if len(line) > LONGEST_LINE:
                self._fault(number, "too_large", f"it is over {LONGEST_LINE:,} characters")
            elif line.strip() and (each := self._record(number, line)):
                yield each
            # If the first line is no JSON, this is no JSON Lines, and each would say the same.
            if len(self._faults) >= (MOST_FAULTS if number > 1 else 1):
                return

    def _record(self, number: int, line: str) -> _Numbered | None:
        try:
            value: Any = msgspec.json.decode(line)
            record: Line = msgspec.convert(value, Line)
            json.loads(line, object_pairs_hook=_without_repeats)
        except msgspec.ValidationError as error:
            self._fault(number, "bad_shape", _in_words(str(error)))
        except (msgspec.DecodeError, RecursionError):
            self._fault(
                number, "bad_json", "it is not one JSON value in Unicode, on a line of its own"
            )
        else:
            own = digest(encode(value)) if type(record) is Packet else ""
            return _Numbered(number, record, own)
        return None

    def _check_frame(self, declared: Declared, version: str | None) -> None:
        first, last = self._lines[0], self._lines[-1]
        for each in self._lines:
            if isinstance(each.record, Header) != (each is first):
                self._fault(each.number, "bad_frame", "the first line is the header, and no other")
            if isinstance(each.record, End) != (each is last):
                cause = "the last line is the end, and no other. Without it, a file is cut short"
                self._fault(each.number, "bad_frame", cause)
        if not self.header:
            return
        used = {each.record.contract for each in self._lines if isinstance(each.record, Packet)}
        for name in sorted(used & declared.contracts.keys() | self.header.contracts.keys()):
            known = declared.contracts.get(name)
            if not known or self.header.contracts.get(name) != known.version:
                cause = (
                    f"must give {name} version {known.version}"
                    if known
                    else f"names {name}, which is not declared"
                )
                self._fault(first.number, "wrong_contract", f"the header {cause}")
        if version and version.removeprefix("v") != self.header.version.removeprefix("v"):
            self._fault(first.number, "wrong_version", f"the plan has the detector at {version}")

    def _questions(self, numbers: dict[int, int]) -> Iterator[Question]:
        """Fills `numbers` with the line of each record that it gives, by the record's id."""
        packets, bound = dict[str, _Numbered](), defaultdict[str, list[_Numbered]](list)
        for each in self._lines:
            if isinstance(each.record, Decision | Call | Proof):
                bound[each.record.packet].append(each)
            elif each.digest and (twin := packets.setdefault(each.digest, each)) is not each:
                cause = f"it repeats line {twin.number}. Give each its `column`"
                self._fault(each.number, "packet_repeated", cause)
        for name in bound.keys() - packets.keys():
            for each in bound[name]:
                self._fault(each.number, "unbound", f"no packet has that digest, {_CANONICAL}")
        for name, each in packets.items():
            if question := self._question(each, bound[name], numbers):
                yield question

    def _question(
        self, first: _Numbered, bound: list[_Numbered], numbers: dict[int, int]
    ) -> Question | None:
        decisions = [(n, r) for n, r, _ in bound if isinstance(r, Decision)]
        calls = [(n, r) for n, r, _ in bound if isinstance(r, Call)]
        proofs = [(n, r) for n, r, _ in bound if isinstance(r, Proof)]
        if len(decisions) != 1:
            has = format_count(len(decisions), "decision")
            cause = f"this packet, whose digest is {first.digest}, has {has} and needs one"
            self._fault(first.number, "undecided", cause)
            return None
        assert isinstance(first.record, Packet)
        packet = with_paths(first.record, lambda path: self._inside(path, first.number))
        rest = tuple(call for _, call in calls), tuple(proof for _, proof in proofs)
        question = rebound(Question(packet, decisions[0][1], *rest), packet)
        records = packet, question.decision, *question.calls, *question.proofs
        lines = first.number, *(row[0] for row in (*decisions, *calls, *proofs))
        numbers.update(zip(map(id, records), lines, strict=True))
        return question

    def _end(self) -> End:
        number, end, _ = self._lines[-1]
        if not isinstance(end, End):
            return End({})
        return replace(end, unread=tuple(self._inside(path, number) for path in end.unread))

    def _inside(self, path: str, number: int) -> str:
        if path in self._plain:
            return self._plain[path]
        plain = file_path(path)
        # A folder could not be told from a file once its path is hidden.
        if (
            leaves_repository(plain)
            or plain == "."
            or path[-1] in "/\\"
            or len(plain) > LONGEST_TEXT
        ):
            cause = "a path on this line is not that of one file, relative to the input's root"
            self._fault(number, "bad_path", cause)
        else:
            self._plain[path] = plain
        return plain

    def _fault(self, line: int, reason: str, cause: str) -> None:
        fault = EvidenceFault(line, reason, cause)
        if len(self._faults) < MOST_FAULTS and fault not in self._faults[-8:]:
            self._faults.append(fault)


def _without_repeats(pairs: list[tuple[str, object]]) -> None:
    if len({key for key, _ in pairs}) < len(pairs):
        raise msgspec.ValidationError("An object has one key twice")


def _in_words(error: str) -> str:
    spelt = {WORD: f"a word of the contract: {WORD_RULE}", SLUG: "a name in lower case"}
    rule = next((words for pattern, words in spelt.items() if pattern in error), "64 hex digits")
    error = re.sub("`str` matching regex '.*'", rule, error)
    return re.sub(r" - at `\$\.?(.*)`", r", at \1", error)
