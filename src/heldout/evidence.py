"""A writer of evidence files. It needs only the standard library, so a detector can copy it."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any, TextIO

Record = Mapping[str, Any]


def mark(kind: str, path: str, line: int) -> Record:
    """Return the record of a part, an object or a constraint at a line of a source file."""
    return {"kind": kind, "path": path, "line": line}


def transition(kind: str, path: str, line: int, *, complete: bool) -> Record:
    return {**mark(kind, path, line), "complete": complete}


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


class Writer:
    """A writer of the evidence on one input. Without `end`, the file counts as cut short."""

    def __init__(self, file: TextIO, version: str, contracts: Mapping[str, int]) -> None:
        """Write the header, with the detector's version and that of each contract that it uses."""
        self._file = file
        self._write_record("header", format=1, version=version, contracts=dict(contracts))

    def packet(
        self,
        contract: str,
        *,
        cwe: int,
        ecosystem: str,
        path: str,
        line: int,
        column: int | None = None,
        recognized: bool = True,
        fields: Mapping[str, bool | int | str] | None = None,
        parts: Sequence[Record] = (),
        transitions: Sequence[Record] = (),
        objects: Sequence[Record] = (),
        constraints: Sequence[Record] = (),
    ) -> str:
        """Write what was observed for one question, and return the digest that identifies it."""
        about = {"contract": contract, "cwe": cwe, "ecosystem": ecosystem, "recognized": recognized}
        place = {"path": path, "line": line, "column": column}
        seen = {"parts": parts, "transitions": transitions, "objects": objects}
        return self._write_record(
            "packet", **about, **place, **seen, constraints=constraints, fields=dict(fields or {})
        )

    def decide(
        self,
        packet: str,
        decision: str,
        *,
        steps: Sequence[int] = (),
        reason: str | None = None,
        note: str | None = None,
    ) -> None:
        self._write_record("decision", packet=packet, decision=decision, steps=[*steps], reason=reason, note=note)

    def call(
        self,
        packet: str,
        question: str,
        by: Mapping[str, str],
        answer: str | None,
        *,
        failed: bool = False,
        note: str | None = None,
    ) -> None:
        """Write a call to the model that `by` identifies. `answer` is None for an invalid reply."""
        self._write_record(
            "call",
            packet=packet,
            question=question,
            by=dict(by),
            answer=answer,
            failed=failed,
            note=note,
        )

    def proof(self, packet: str, test: str, here: Record, there: Record, other: str = "base") -> None:
        """Write the outcomes of the test with digest `test` on this version and on another.

        `here` and `there` are like {"test": "failed", "control": "passed"}.
        """
        self._write_record("proof", packet=packet, test=test, here=here, there=there, other=other)

    def end(
        self,
        read: Mapping[str, int],
        *,
        unread: Sequence[str] = (),
        skipped: Sequence[str] = (),
        unsupported: bool = False,
    ) -> None:
        """Write the last line: the bytes read per ecosystem, and the files that were not read."""
        self._write_record("end", bytes=dict(read), unread=unread, skipped=skipped, unsupported=unsupported)

    def _write_record(self, kind: str, /, **values: object) -> str:
        record = {k: v for k, v in values.items() if v not in (None, (), [], {}) or k in _FIELDS_KEPT_WHEN_EMPTY}
        record["type"] = kind
        canonical = json.dumps(record, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
        # Escaped, so that the file's encoding does not matter.
        self._file.write(json.dumps({"type": kind} | record, separators=(",", ":")) + "\n")
        return digest(canonical.encode(errors="replace"))


_FIELDS_KEPT_WHEN_EMPTY = "answer", "bytes", "contracts"
