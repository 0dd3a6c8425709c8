"""Writes heldout's evidence. It needs only the standard library, so a detector can copy it."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any, TextIO

Record = Mapping[str, Any]


def mark(kind: str, path: str, line: int) -> Record:
    """A part, an object or a constraint."""
    return {"kind": kind, "path": path, "line": line}


def transition(kind: str, path: str, line: int, *, complete: bool) -> Record:
    return {**mark(kind, path, line), "complete": complete}


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


class Writer:
    """The evidence on one input. Call `end` last: without it, the file counts as cut short."""

    def __init__(self, file: TextIO, version: str, contracts: Mapping[str, int]) -> None:
        """`version` is the detector's, and `contracts` has the version of each that it uses."""
        self._file = file
        self._write("header", format=1, version=version, contracts=dict(contracts))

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
        """What was observed for one question. Returns the digest that the other lines name."""
        place = {"path": path, "line": line, "column": column}
        seen = {"parts": parts, "transitions": transitions, "objects": objects}
        about = {"contract": contract, "cwe": cwe, "ecosystem": ecosystem, "recognized": recognized}
        return self._write(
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
        self._write(
            "decision", packet=packet, decision=decision, steps=[*steps], reason=reason, note=note
        )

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
        """`by` has the digests of a language model. `answer` is None for an invalid reply."""
        self._write(
            "call",
            packet=packet,
            question=question,
            by=dict(by),
            answer=answer,
            failed=failed,
            note=note,
        )

    def proof(
        self, packet: str, test: str, here: Record, there: Record, other: str = "base"
    ) -> None:
        """Each side is like {"test": "failed", "control": "passed"}. `test` is a digest."""
        self._write("proof", packet=packet, test=test, here=here, there=there, other=other)

    def end(
        self,
        read: Mapping[str, int],
        *,
        unread: Sequence[str] = (),
        skipped: Sequence[str] = (),
        unsupported: bool = False,
    ) -> None:
        """`read` has the bytes of each ecosystem, and `unread` the files that it failed on."""
        self._write(
            "end", bytes=dict(read), unread=unread, skipped=skipped, unsupported=unsupported
        )

    def _write(self, kind: str, /, **values: object) -> str:
        record = {k: v for k, v in values.items() if v not in (None, (), [], {}) or k in _KEPT}
        record["type"] = kind
        canonical = json.dumps(record, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
        # Escaped, so that the file's encoding does not matter.
        self._file.write(json.dumps({"type": kind} | record, separators=(",", ":")) + "\n")
        return digest(canonical.encode(errors="replace"))


_KEPT = "answer", "bytes", "contracts"
