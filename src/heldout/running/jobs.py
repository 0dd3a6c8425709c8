"""What a worker does with one input. It has public keys only, and seals all that the arm wrote."""

import secrets
from threading import Event
from typing import NamedTuple

from heldout.client.manifest import Input
from heldout.custody.runs.leases import InputResult
from heldout.files.zipping import zipped
from heldout.kinds.detection.findings import commitment_to
from heldout.ledger.encoding import encode
from heldout.ledger.encryption import new_opening, seal
from heldout.running.attempts import Attempt, Setting, attempt, from_clones

FAULT = "fault"
"""The member of a result's zip that says what was wrong with the arm's report."""


class Job(NamedTuple):
    setting: Setting
    of: str
    """PLAN/ARM."""
    source: Input
    token: str
    path_key: bytes | None
    readers: dict[int, str]
    bases: tuple[str, ...] = ()
    """For an arm with proofs, the inputs whose tree is this one's base."""
    has_failed: bool = False


class Finished(NamedTuple):
    result: InputResult
    ciphertext: bytes
    has_unread: bool
    """Whether the arm could not read some file. This is only ever shown as a sum."""


def work(job: Job, stop: Event | None = None) -> Finished | None:
    """Run the arm on one input, and seal the result. Returns None if it was stopped."""
    setting = job.setting
    assert setting.clones and setting.arm.command
    try:
        done = attempt(setting, from_clones(setting.clones, job.source), stop or Event())
    except Exception:
        # Its text could quote the arm's output, so all that is told is that it happened.
        done = Attempt("runner_fault")
    if done.reason == "inputs_left":
        return None
    said = done.said(setting.arm, job.source.id, job.bases, secrets.token_hex(32), job.path_key)
    written = {name: data.decode(errors="replace") for name, data in done.written.items()}
    if done.fault:
        written[FAULT] = done.fault
    raw = zipped(written.items())
    opening = new_opening(encode(said) + b"\n" + raw, f"result/{job.of}")
    sealed, ciphertext = seal(opening, job.readers)
    commitment = commitment_to(said.input, said.ran, said.findings, said.evidence)
    result = InputResult(job.token, done.reason, commitment, sealed)
    return Finished(result, ciphertext, bool(said.unread))
