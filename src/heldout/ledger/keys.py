"""OpenSSH Ed25519 keys. libsodium signs and verifies; `cryptography` handles key files."""

import hmac
from base64 import b64decode, b64encode
from collections.abc import Callable
from functools import cache
from typing import Annotated

from nacl import bindings
from nacl.exceptions import BadSignatureError

from heldout.errors import BadInput
from heldout.ledger.encoding import make_regex_constraint

# RFC 8709, section 4: two length-prefixed strings, "ssh-ed25519" and the 32 bytes of the key.
_SSH_ED25519_WIRE_PREFIX = b"\x00\x00\x00\x0bssh-ed25519\x00\x00\x00\x20"
PUBLIC_KEY_PATTERN = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI[A-P][A-Za-z0-9+/]{42}"

SshPublicKeyString = Annotated[str, make_regex_constraint(PUBLIC_KEY_PATTERN)]
"""An OpenSSH Ed25519 public key: the line of a .pub file, without its comment."""


@cache
def decode_public_key(key: SshPublicKeyString) -> bytes:
    return b64decode(key.split()[1])[len(_SSH_ED25519_WIRE_PREFIX) :]


def is_valid_public_key(key: SshPublicKeyString) -> bool:
    """Return whether the key is a valid curve point, so that data can be encrypted to it."""
    return bindings.crypto_core_ed25519_is_valid_point(decode_public_key(key))


def is_valid_signature(key: SshPublicKeyString, message: bytes, signature: bytes) -> bool:
    if len(signature) != bindings.crypto_sign_BYTES:
        return False
    try:
        bindings.crypto_sign_open(signature + message, decode_public_key(key))
    except BadSignatureError:
        return False
    return True


class Ed25519SigningKey:
    def __init__(self, seed: bytes) -> None:
        public, self._secret = bindings.crypto_sign_seed_keypair(seed)
        self._seed = seed
        self.public: SshPublicKeyString = "ssh-ed25519 " + b64encode(_SSH_ED25519_WIRE_PREFIX + public).decode()

    def sign_message(self, message: bytes) -> bytes:
        return bindings.crypto_sign(message, self._secret)[: bindings.crypto_sign_BYTES]

    def compute_hmac_hex(self, data: bytes) -> str:
        """Return an HMAC of the data under this private key, so that nobody can test guesses."""
        return hmac.digest(self._seed, b"heldout fingerprint\n" + data, "sha256").hex()

    def to_openssh_private_key(self, passphrase: str | None = None) -> bytes:
        from cryptography.hazmat.primitives import serialization as pem
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

        return Ed25519PrivateKey.from_private_bytes(self._seed).private_bytes(
            pem.Encoding.PEM,
            pem.PrivateFormat.OpenSSH,
            pem.BestAvailableEncryption(passphrase.encode()) if passphrase else pem.NoEncryption(),
        )

    @classmethod
    def from_openssh_private_key(
        cls, data: bytes, source: str, passphrase: Callable[[], str | None]
    ) -> "Ed25519SigningKey":
        """Load a key file. `passphrase` is called only if the file needs one."""
        from cryptography.exceptions import UnsupportedAlgorithm
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
        from cryptography.hazmat.primitives.serialization import load_ssh_private_key

        key: object
        try:
            key = load_ssh_private_key(data, None)
        except TypeError:
            try:
                key = load_ssh_private_key(data, (passphrase() or "").encode())
            except (TypeError, ValueError):
                raise BadInput(
                    "bad_passphrase",
                    f"{source}: the key's passphrase is missing or wrong.",
                    "Type it when asked, or set HELDOUT_PASSPHRASE.",
                ) from None
        except (ValueError, UnsupportedAlgorithm):
            key = None
        if not isinstance(key, Ed25519PrivateKey):
            raise BadInput(
                "bad_key",
                f"{source}: this is not an OpenSSH Ed25519 private key.",
                "Give the file without .pub, or make a key with `heldout keygen NAME`.",
            )
        return cls(key.private_bytes_raw())
