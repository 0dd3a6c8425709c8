"""Asking a policy's judge whether a piece of evidence is relevant to its criterion."""

import os
from pathlib import Path
from threading import Event

import msgspec

from heldout.custody.plans.criteria import Criterion, Judge
from heldout.custody.plans.decisions import Opinion, Shown
from heldout.ledger.encoding import LONGEST_TEXT
from heldout.redaction import redacted
from heldout.running import scratch_folders
from heldout.running.process_watcher import watch
from heldout.running.sandbox import Launch

_MAX_EVIDENCE_BYTES, _MAX_REPLY_BYTES, _MAX_MEMORY_BYTES = 100_000, 1 << 20, 1 << 36


class _JudgeReply(msgspec.Struct):
    relevant: bool
    reason: str = ""


def ask_judge(judge: Judge, criterion: Criterion, evidence: Shown, data: bytes) -> Opinion:
    """Run the policy's judge on one piece of evidence. A judge that fails has no opinion."""
    question = {
        "criterion": evidence.criterion,
        "about": criterion.about,
        "name": evidence.name,
        "text": data[:_MAX_EVIDENCE_BYTES].decode(errors="replace"),
    }
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith("HELDOUT_")
    }
    with scratch_folders.held() as folder:
        (folder / "stdin").write_bytes(msgspec.json.encode(question))
        launch = Launch(list(judge.command), environment, Path.cwd(), "")
        try:
            process = watch(launch, folder, judge.seconds, _MAX_MEMORY_BYTES, Event())
            with (folder / "stdout").open("rb") as out:
                reply = msgspec.json.decode(out.read(_MAX_REPLY_BYTES), type=_JudgeReply)
        except (OSError, msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            return Opinion(None, "the judge did not start, or did not print the expected JSON")
    if process.code or process.overrun:
        return Opinion(None, "the judge failed, or ran out of time")
    reason = redacted(reply.reason.strip())[:LONGEST_TEXT]
    return Opinion(reply.relevant, reason or "no reason given")
