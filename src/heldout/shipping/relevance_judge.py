"""Asking a policy's judge whether a piece of evidence is relevant to its criterion."""

import os
from pathlib import Path
from threading import Event

import msgspec

from heldout.custody.plans.criteria import EvidenceJudgeSettings, ReleaseCriterion
from heldout.custody.plans.decisions import EvidenceRelevanceOpinion, ScreenedEvidenceFile
from heldout.ledger.encoding import MAX_TEXT_FIELD_CHARS
from heldout.redaction import redact_secrets
from heldout.running import scratch_folders
from heldout.running.process_watcher import run_process_with_limits
from heldout.running.sandbox import SubprocessLaunchSpec

_MAX_EVIDENCE_BYTES, _MAX_REPLY_BYTES, _MAX_MEMORY_BYTES = 100_000, 1 << 20, 1 << 36


class _RelevanceJudgeReply(msgspec.Struct):
    relevant: bool
    reason: str = ""


def ask_judge_if_evidence_relevant(
    judge: EvidenceJudgeSettings, criterion: ReleaseCriterion, evidence: ScreenedEvidenceFile, data: bytes
) -> EvidenceRelevanceOpinion:
    """Run the policy's judge on one piece of evidence. A judge that fails has no opinion."""
    question = {
        "criterion": evidence.criterion,
        "about": criterion.about,
        "name": evidence.name,
        "text": data[:_MAX_EVIDENCE_BYTES].decode(errors="replace"),
    }
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HELDOUT_")}
    with scratch_folders.hold_scratch_folder() as folder:
        (folder / "stdin").write_bytes(msgspec.json.encode(question))
        launch = SubprocessLaunchSpec(list(judge.command), environment, Path.cwd(), "")
        try:
            process = run_process_with_limits(launch, folder, judge.seconds, _MAX_MEMORY_BYTES, Event())
            with (folder / "stdout").open("rb") as out:
                reply = msgspec.json.decode(out.read(_MAX_REPLY_BYTES), type=_RelevanceJudgeReply)
        except (OSError, msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            return EvidenceRelevanceOpinion(None, "the judge did not start, or did not print the expected JSON")
    if process.code or process.overrun:
        return EvidenceRelevanceOpinion(None, "the judge failed, or ran out of time")
    reason = redact_secrets(reply.reason.strip())[:MAX_TEXT_FIELD_CHARS]
    return EvidenceRelevanceOpinion(reply.relevant, reason or "no reason given")
