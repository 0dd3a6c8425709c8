"""A family contract in TOML: one of the user's, or one that heldout ships."""

from pathlib import Path

import msgspec

from heldout.custody.contracts import Contract
from heldout.errors import BadInput, some
from heldout.formats import spelling
from heldout.formats.files import read_toml
from heldout.formats.sections import public_text
from heldout.formats.spelling import Misspelt
from heldout.ledger.records import encode

_SHIPPED = Path(__file__).with_name("contracts")


def shipped() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_SHIPPED.glob("*.toml"))}


def read_contract(name: str, folder: Path) -> Contract:
    """`name` is a shipped contract's, or the path of a .toml file from `folder`."""
    path = folder / name if name.lower().endswith(".toml") else shipped().get(name)
    if path is None:
        raise BadInput(
            "bad_contract",
            f"heldout ships no contract {spelling.quoted(name)}, only {some(shipped())}.",
            "Give one of those, or the path of a .toml file.",
        )
    try:
        contract = msgspec.convert(read_toml(path), Contract)
        public_text(encode(contract).decode())
    except msgspec.ValidationError as error:
        raise BadInput("bad_contract", f"{path}: {error}.", "See docs/evidence.md.") from None
    except Misspelt as error:
        raise error.at(str(path)) from None
    for key, cause in contract.contradictions():
        raise BadInput("bad_contract", f"{path}, {key}: {cause}", "See docs/evidence.md.")
    return contract
