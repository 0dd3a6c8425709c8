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

_MOST_TEXT, _MOST_REPLY, _MOST_MEMORY = 100_000, 1 << 20, 1 << 36


class _Reply(msgspec.Struct):
    relevant: bool
    reason: str = ""


def opinion_of(judge: Judge, criterion: Criterion, shown: Shown, data: bytes) -> Opinion:
    """A judge that fails has no opinion, which neither clears nor doubts anything."""
    text = data[:_MOST_TEXT].decode(errors="replace")
    question = {
        "criterion": shown.criterion,
        "about": criterion.about,
        "name": shown.name,
        "text": text,
    }
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith("HELDOUT_")
    }
    with scratch_folders.held() as folder:
        (folder / "stdin").write_bytes(msgspec.json.encode(question))
        launch = Launch(list(judge.command), environment, Path.cwd(), "")
        try:
            watched = watch(launch, folder, judge.seconds, _MOST_MEMORY, Event())
            with (folder / "stdout").open("rb") as out:
                reply = msgspec.json.decode(out.read(_MOST_REPLY), type=_Reply)
        except (OSError, msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            return Opinion(None, "the judge did not start, or gave no such JSON")
    if watched.code or watched.overrun:
        return Opinion(None, "the judge failed, or ran out of time")
    return Opinion(
        reply.relevant, redacted(reply.reason.strip())[:LONGEST_TEXT] or "no reason given"
    )
