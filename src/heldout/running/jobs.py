"""A worker's job: run an arm on one input, and encrypt the output with public keys only."""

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
    run_id: str  # PLAN/ARM
    source: Input
    token: str
    path_key: bytes | None
    readers: dict[int, str]
    bases: tuple[str, ...] = ()
    """The ids of the inputs that hold this input's base tree, for an arm with proofs."""
    has_failed: bool = False


class Finished(NamedTuple):
    result: InputResult
    ciphertext: bytes
    has_unread: bool
    """Whether the arm could not read some file. Users see only the total over all inputs."""


def work(job: Job, stop: Event | None = None) -> Finished | None:
    """Run the arm on one input, and seal the result. Returns None if it was stopped."""
    setting = job.setting
    assert setting.clones and setting.arm.command
    try:
        done = attempt(setting, from_clones(setting.clones, job.source), stop or Event())
    except Exception:
        # The error's text could quote the arm's output, so it is dropped.
        done = Attempt("runner_fault")
    if done.reason == "inputs_left":
        return None
    output = done.said(setting.arm, job.source.id, job.bases, secrets.token_hex(32), job.path_key)
    written = {name: done.read_log(name) for name in done.written}
    if done.fault:
        written[FAULT] = done.fault
    raw = zipped(written.items())
    opening = new_opening(encode(output) + b"\n" + raw, f"result/{job.run_id}")
    sealed, ciphertext = seal(opening, job.readers)
    commitment = commitment_to(output.input, output.ran, output.findings, output.evidence)
    result = InputResult(job.token, done.reason, commitment, sealed)
    return Finished(result, ciphertext, bool(output.unread))
