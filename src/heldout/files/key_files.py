"""Reading key files, and the ledger id or checkpoint that --trust gives."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from heldout.errors import BadInput
from heldout.files.file_io import MAX_SETTINGS_FILE_BYTES, read_file_bytes, read_file_text
from heldout.ledger.keys import PUBLIC_KEY_PATTERN, Ed25519SigningKey, SshPublicKeyString
from heldout.ledger.pins import TrustedLedgerCheckpoint
from heldout.ledger.signed_notes import parse_checkpoint
from heldout.paths import PathName


def read_private_key(path: Path, passphrase: Callable[[], str | None]) -> Ed25519SigningKey:
    return Ed25519SigningKey.from_openssh_private_key(
        read_file_bytes(path, MAX_SETTINGS_FILE_BYTES), str(path), passphrase
    )


def read_public_key(path: Path) -> SshPublicKeyString:
    keys = re.findall(rf"^[ \t]*({PUBLIC_KEY_PATTERN})(?:\s|$)", read_file_text(path, MAX_SETTINGS_FILE_BYTES), re.M)
    if len(keys) != 1:
        raise BadInput(
            "bad_key",
            f"{path}: this is not one ssh-ed25519 public key.",
            "Give the .pub file that `heldout keygen` or `ssh-keygen -t ed25519` wrote.",
        )
    return str(keys[0])


def read_trusted_ledger_pin(trust: PathName | None) -> TrustedLedgerCheckpoint | None:
    """Return the ledger to trust, from --trust or else from HELDOUT_TRUST."""
    if trust is not None:
        return parse_trusted_ledger_pin(trust, "--trust")
    chosen = os.environ.get("HELDOUT_TRUST")
    return parse_trusted_ledger_pin(chosen, "HELDOUT_TRUST") if chosen else None


def parse_trusted_ledger_pin(trust: PathName, option: str) -> TrustedLedgerCheckpoint:
    """Return the pin for a ledger's id, or for a file that holds an id or a checkpoint."""
    text = str(trust)
    # Path.is_file would raise for a text that is too long to be a name.
    if not _is_ledger_id(text) and os.path.isfile(trust):  # noqa: PTH113
        text = read_file_text(Path(trust), MAX_SETTINGS_FILE_BYTES)
    advice = "Ask whoever gave you the pin for the right ledger or bundle."
    if _is_ledger_id(text):
        return TrustedLedgerCheckpoint(text.strip().lower(), None, f"the one given to {option}", advice)
    # Mail may change line ends.
    if checkpoint := parse_checkpoint("".join(f"{word}\n" for word in text.split()).encode()):
        words, source = frozenset(text.encode().split()), f"the checkpoint given to {option}"
        return TrustedLedgerCheckpoint(checkpoint.ledger, checkpoint, source, advice, words)
    raise BadInput(
        "bad_trust",
        f"{option} {trust}: this is neither a ledger's id nor a checkpoint file.",
        "Give the id's 64 hex digits, or a file that `heldout checkpoint` wrote.",
    )


def _is_ledger_id(text: str) -> bool:
    return bool(re.fullmatch("[0-9a-fA-F]{64}", text.strip()))
