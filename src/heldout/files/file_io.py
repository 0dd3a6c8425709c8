"""Reading and writing users' files as bytes, text, JSON or TOML, within size limits."""

import errno
import gzip
import io
import json
import re
import tomllib
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from heldout import progress
from heldout.errors import BadInput
from heldout.ledger import atomic_files

ParsedJsonT = TypeVar("ParsedJsonT")

BYTES_PER_MIB = 1024 * 1024
MAX_DATA_FILE_BYTES = 512 * BYTES_PER_MIB
MAX_SETTINGS_FILE_BYTES = 4 * BYTES_PER_MIB
MAX_NESTING_DEPTH = 64
_SAFE_UNZIP_BYTES, _MAX_ZIP_RATIO = 32 * BYTES_PER_MIB, 400
# tomllib takes quadratic time and memory over the parts of one key.
_TOO_DEEP_TOML_KEY_PATTERN = re.compile(
    r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+)""" + f"{{{MAX_NESTING_DEPTH}}}"
)


@contextmanager
def translate_os_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        place = path if atomic_files.PARTIAL_FILE_PREFIX in str(error.filename) else error.filename or path
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        raise BadInput(
            "unusable_file",
            f"{place}: {error.strerror or error}.",
            "Make room, and run it again." if is_full else "Check the path and its permissions.",
        ) from None


def read_file_bytes(path: Path, limit: int = MAX_DATA_FILE_BYTES) -> bytes:
    progress.report(f"Reading {path.name}")
    with translate_os_errors(path), path.open("rb") as file:
        if path.stat().st_size > limit:
            raise make_file_too_large_error(path, limit)
        return _read_within_size_limit(file, path, limit)


def write_file_without_clobbering(path: Path, data: bytes, replaces: bytes | None = None) -> None:
    """Write a file atomically. Overwrite only one that is empty, or that contains `replaces`."""
    with translate_os_errors(path):
        old = read_file_bytes(path) if path.is_file() else b""
        may_overwrite = old in (b"", data) or (replaces and replaces in old)
        if path.exists() and not (path.is_file() and may_overwrite):
            raise BadInput("file_exists", f"{path} exists, and holds something else.", "Give another name.")
        with atomic_files.write_file_atomically(path) as file:
            file.write(data)


@contextmanager
def create_output_folder(folder: Path, mode: int = 0o777) -> Iterator[None]:
    """Create a folder to fill with files. Empty it on failure, so the command can run again."""
    with translate_os_errors(folder):
        folder.mkdir(mode, parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise BadInput("file_exists", f"{folder} is not empty.", "Give a new folder.")
        try:
            yield
        except BaseException:
            for file in folder.iterdir():
                file.unlink()
            raise


def decode_file_bytes_to_text(data: bytes, path: Path, limit: int = MAX_DATA_FILE_BYTES) -> str:
    """Decode a file's bytes, which may be gzipped. Refuse a file that is empty or not text."""
    if data.startswith(b"\x1f\x8b"):
        try:
            unzipped = gzip.GzipFile(fileobj=io.BytesIO(data))
            data = _read_within_size_limit(unzipped, path, limit, len(data))
        except (OSError, EOFError, zlib.error):
            raise BadInput("bad_gzip", f"{path}: the gzip data is damaged or cut short.", "Write it again.") from None
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise BadInput("not_text", f"{path}: this is a workbook or an archive.", "Save the table as CSV.")
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise BadInput("not_utf8", f"{path}, line {line}: this is not UTF-8 text.", "Save the file as UTF-8.") from None
    if not text or text.isspace():
        raise BadInput("empty_file", f"{path}: the file is empty.", "Check what wrote it.")
    return text


def read_file_text(path: Path, limit: int = MAX_DATA_FILE_BYTES) -> str:
    return decode_file_bytes_to_text(read_file_bytes(path, limit), path, limit)


def get_file_extension(path: Path) -> str:
    """Return a file's extension in lower case, ignoring any `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def parse_json(text: str, path: Path, shape: type[ParsedJsonT], what: str) -> ParsedJsonT:
    try:
        return msgspec.json.decode(text, type=shape)
    except msgspec.ValidationError as error:
        raise BadInput("bad_shape", f"{path}: this is not {what}. {error}.", "Fix it.") from None
    except msgspec.DecodeError as error:
        byte = re.search(r"\(byte (\d+)\)", str(error))
        line = text.encode()[: int(byte[1]) if byte else None].count(b"\n") + 1
        raise BadInput("bad_json", f"{path}, line {line}: {error}.", "Fix the file, or write it again.") from None
    except RecursionError:
        raise make_nesting_too_deep_error(path) from None


def read_toml(path: Path) -> dict[str, Any]:
    return parse_toml(read_file_text(path, MAX_SETTINGS_FILE_BYTES), path)


def parse_toml(text: str, path: Path) -> dict[str, Any]:
    if _TOO_DEEP_TOML_KEY_PATTERN.search(text):
        raise make_nesting_too_deep_error(path)
    try:
        document = tomllib.loads(text, parse_float=Decimal)
        _check_toml_limits(document, path)
        return document
    except ValueError as error:
        raise BadInput("bad_toml", f"{path}: {error}.", "Fix the TOML there.") from None
    except InvalidOperation:
        message = f"{path}: a number's exponent is too large."
        raise BadInput("bad_toml", message, "Fix it.") from None
    except RecursionError:
        raise make_nesting_too_deep_error(path) from None


def _check_toml_limits(value: object, path: Path, depth: int = 1) -> None:
    if isinstance(value, int) and value.bit_length() > 64:
        raise ValueError("a whole number has over 64 bits")
    if isinstance(value, dict | list):
        if depth > MAX_NESTING_DEPTH:
            raise make_nesting_too_deep_error(path)
        for part in value.values() if isinstance(value, dict) else value:
            _check_toml_limits(part, path, depth + 1)


def list_visible_files(folder: Path) -> list[Path]:
    """List every file under a folder, except hidden files and those in hidden folders."""

    def is_hidden(path: Path) -> bool:
        return any(part.startswith((".", "__MACOSX")) for part in path.relative_to(folder).parts)

    with translate_os_errors(folder):
        return sorted(p for p in folder.rglob("*") if not is_hidden(p) and not p.is_dir())


def make_file_too_large_error(path: Path, limit: int) -> BadInput:
    return BadInput(
        "too_large",
        f"{path}: the content is over the limit of {limit // BYTES_PER_MIB:,} MiB.",
        "Check that this is the right file.",
    )


def refuse_zip_bomb(path: Path, zipped: int, unzipped: int) -> None:
    """Refuse a zip bomb: half a megabyte of repetition could take gigabytes to parse."""
    if unzipped > max(_SAFE_UNZIP_BYTES, _MAX_ZIP_RATIO * zipped):
        raise BadInput(
            "too_large",
            f"{path}: it unzips to over {_MAX_ZIP_RATIO} times its size.",
            "Check that this is the right file. If it is, compress it less, or not at all.",
        )


def _read_within_size_limit(file: io.BufferedIOBase, path: Path, limit: int, zipped: int = 0) -> bytes:
    content = io.BytesIO()
    while chunk := file.read(BYTES_PER_MIB):
        content.write(chunk)
        if content.tell() > limit:
            raise make_file_too_large_error(path, limit)
        if zipped:
            refuse_zip_bomb(path, zipped, content.tell())
    return content.getvalue()


def make_nesting_too_deep_error(path: Path) -> BadInput:
    return BadInput("too_deep", f"{path}: values are nested too deeply.", "Check that this is the right file.")
