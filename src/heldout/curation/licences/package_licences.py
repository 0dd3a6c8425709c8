"""Reading the licence that a package declares in package.json, pyproject.toml or setup.cfg."""

import configparser
import re
from collections.abc import Callable
from pathlib import Path

import msgspec

from heldout.errors import BadInput
from heldout.files.file_io import parse_toml
from heldout.files.spelling import BadValue


class _NpmLicenceObject(msgspec.Struct):
    type: str


class _NpmPackageJson(msgspec.Struct):
    license: str | _NpmLicenceObject | list[str | _NpmLicenceObject] | None = None
    licenses: str | _NpmLicenceObject | list[str | _NpmLicenceObject] | None = None


class _Pep621Licence(msgspec.Struct):
    text: str = ""
    file: str = ""


class _PythonProjectLicenceFields(msgspec.Struct):
    license: str | _Pep621Licence = ""
    classifiers: tuple[str, ...] = ()


class _PyprojectToolSection(msgspec.Struct):
    poetry: _PythonProjectLicenceFields = msgspec.field(default_factory=_PythonProjectLicenceFields)


class _PyprojectTomlSchema(msgspec.Struct):
    project: _PythonProjectLicenceFields = msgspec.field(default_factory=_PythonProjectLicenceFields)
    tool: _PyprojectToolSection = msgspec.field(default_factory=_PyprojectToolSection)


def _read_npm_licences(text: str) -> list[str]:
    package = msgspec.json.decode(text, type=_NpmPackageJson)
    values = package.license, package.licenses
    # npm's old list does not say whether it is a choice, so each entry stands alone.
    items = [item for value in values for item in (value if isinstance(value, list) else [value])]
    return [item.type if isinstance(item, _NpmLicenceObject) else item for item in items if item]


def _read_pyproject_licences(text: str) -> list[str]:
    document = msgspec.convert(parse_toml(text, Path("pyproject.toml")), _PyprojectTomlSchema)
    return [*_list_python_project_licences(document.project), *_list_python_project_licences(document.tool.poetry)]


def _read_setup_cfg_licences(text: str) -> list[str]:
    settings = configparser.ConfigParser(interpolation=None)
    # configparser takes quadratic time over a run of spaces inside a line.
    settings.read_string(re.sub(r"(?<=\S)[^\S\n]+", " ", text))
    licence, classifiers = (settings.get("metadata", key, fallback="") for key in ("license", "classifiers"))
    return _list_python_project_licences(
        _PythonProjectLicenceFields(licence, tuple(map(str.strip, classifiers.splitlines())))
    )


def _list_python_project_licences(project: _PythonProjectLicenceFields) -> list[str]:
    licence = project.license
    if isinstance(licence, _Pep621Licence):
        licence = licence.text or (licence.file and f"SEE LICENSE IN {licence.file}")
    classifiers = [row for row in project.classifiers if row.startswith("License ::")]
    return [licence, *(row.rpartition("::")[2] for row in classifiers)]


LICENCE_READER_BY_PACKAGE_FILE: dict[str, Callable[[str], list[str]]] = {
    "package.json": _read_npm_licences,
    "pyproject.toml": _read_pyproject_licences,
    "setup.cfg": _read_setup_cfg_licences,
}


def read_declared_licences(name: str, text: str) -> list[str]:
    try:
        return [licence.strip() for licence in LICENCE_READER_BY_PACKAGE_FILE[name](text) if licence.strip()]
    except (BadInput, ValueError, msgspec.DecodeError, configparser.Error, RecursionError):
        raise BadValue(f"{name} cannot be read.", "State the licence yourself.") from None
