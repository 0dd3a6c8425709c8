"""A worker's job: run an arm on one input, and encrypt the output with public keys only."""

import secrets
from threading import Event
from typing import NamedTuple

from heldout.client.manifest import Input
from heldout.custody.runs.leases import InputResult
from heldout.files.zipping import zip_with_redaction
from heldout.kinds.detection.findings import digest_input_result
from heldout.ledger.encoding import encode
from heldout.ledger.encryption import encrypt_opening, make_salted_opening
from heldout.running.attempts import ArmRunConfig, Attempt, make_input_writer, run_arm_on_input

FAULT_FILE_NAME = "fault"
"""The member of a result's zip that says what was wrong with the arm's report."""


class InputJob(NamedTuple):
    setting: ArmRunConfig
    run_id: str  # PLAN/ARM
    source: Input
    token: str
    path_key: bytes | None
    readers: dict[int, str]
    bases: tuple[str, ...] = ()
    """The ids of the inputs that hold this input's base tree, for an arm with proofs."""
    has_failed: bool = False


class JobResult(NamedTuple):
    result: InputResult
    ciphertext: bytes
    has_unread: bool
    """Whether the arm could not read some file. Users see only the total over all inputs."""


def run_and_seal_job(job: InputJob, stop: Event | None = None) -> JobResult | None:
    """Run the arm on one input, and seal the result. Returns None if it was stopped."""
    setting = job.setting
    assert setting.clones and setting.arm.command
    try:
        done = run_arm_on_input(
            setting, make_input_writer(setting.clones, job.source), stop or Event()
        )
    except Exception:
        # The error's text could quote the arm's output, so it is dropped.
        done = Attempt("runner_fault")
    if done.reason == "inputs_left":
        return None
    output = done.to_input_result(
        setting.arm, job.source.id, job.bases, secrets.token_hex(32), job.path_key
    )
    written = {name: done.read_log(name) for name in done.written}
    if done.fault:
        written[FAULT_FILE_NAME] = done.fault
    raw = zip_with_redaction(written.items())
    opening = make_salted_opening(encode(output) + b"\n" + raw, f"result/{job.run_id}")
    sealed, ciphertext = encrypt_opening(opening, job.readers)
    commitment = digest_input_result(output.input, output.ran, output.findings, output.evidence)
    result = InputResult(job.token, done.reason, commitment, sealed)
    return JobResult(result, ciphertext, bool(output.unread_files))
