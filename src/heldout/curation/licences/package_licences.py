"""Reading the licence that a package declares in package.json, pyproject.toml or setup.cfg."""

import configparser
import re
from collections.abc import Callable
from pathlib import Path

import msgspec

from heldout.errors import BadInput
from heldout.files.file_io import parse_toml
from heldout.files.spelling import Misspelt


class _Typed(msgspec.Struct):
    type: str


class _Npm(msgspec.Struct):
    license: str | _Typed | list[str | _Typed] | None = None
    licenses: str | _Typed | list[str | _Typed] | None = None


class _Pep621(msgspec.Struct):
    text: str = ""
    file: str = ""


class _Project(msgspec.Struct):
    license: str | _Pep621 = ""
    classifiers: tuple[str, ...] = ()


class _Tools(msgspec.Struct):
    poetry: _Project = msgspec.field(default_factory=_Project)


class _Pyproject(msgspec.Struct):
    project: _Project = msgspec.field(default_factory=_Project)
    tool: _Tools = msgspec.field(default_factory=_Tools)


def _package_json(text: str) -> list[str]:
    package = msgspec.json.decode(text, type=_Npm)
    values = package.license, package.licenses
    # npm's old list does not say whether it is a choice, so each entry stands alone.
    items = [item for value in values for item in (value if isinstance(value, list) else [value])]
    return [item.type if isinstance(item, _Typed) else item for item in items if item]


def _pyproject_toml(text: str) -> list[str]:
    document = msgspec.convert(parse_toml(text, Path("pyproject.toml")), _Pyproject)
    return [*_of_project(document.project), *_of_project(document.tool.poetry)]


def _setup_cfg(text: str) -> list[str]:
    settings = configparser.ConfigParser(interpolation=None)
    # configparser takes quadratic time over a run of spaces inside a line.
    settings.read_string(re.sub(r"(?<=\S)[^\S\n]+", " ", text))
    licence, classifiers = (
        settings.get("metadata", key, fallback="") for key in ("license", "classifiers")
    )
    return _of_project(_Project(licence, tuple(map(str.strip, classifiers.splitlines()))))


def _of_project(project: _Project) -> list[str]:
    licence = project.license
    if isinstance(licence, _Pep621):
        licence = licence.text or (licence.file and f"SEE LICENSE IN {licence.file}")
    classifiers = [row for row in project.classifiers if row.startswith("License ::")]
    return [licence, *(row.rpartition("::")[2] for row in classifiers)]


MANIFESTS: dict[str, Callable[[str], list[str]]] = {
    "package.json": _package_json,
    "pyproject.toml": _pyproject_toml,
    "setup.cfg": _setup_cfg,
}


def declared_in(name: str, text: str) -> list[str]:
    try:
        return [licence.strip() for licence in MANIFESTS[name](text) if licence.strip()]
    except (BadInput, ValueError, msgspec.DecodeError, configparser.Error, RecursionError):
        raise Misspelt(f"{name} cannot be read.", "State the licence yourself.") from None
