"""The bundle: a zip with every event up to a checkpoint, and one plan's release."""

import hashlib
import io
import shutil
import zipfile
import zlib
from base64 import b64encode
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Literal

import msgspec

from heldout import progress
from heldout.errors import BadInput, Untrusted, format_list
from heldout.files.file_io import (
    LARGEST_DATA,
    LARGEST_SETTINGS,
    MIB,
    file_errors,
    require_plausible,
    too_large,
)
from heldout.ledger import atomic_files, signed_notes
from heldout.ledger.chain import Commit
from heldout.ledger.encoding import Count, Digest, Name, Record, digest, encode
from heldout.ledger.signed_notes import Checkpoint
from heldout.ledger.store import checked_artifact

INDEX, EVENTS, SIGNATURES = "bundle.json", "events.jsonl", "signatures.txt"
LARGEST_BUNDLE = 4096 * MIB
_SMALLEST_EVENT, _LARGEST_EVENT = 64, 64 * MIB
_MAX_BUFFER_BYTES = 16 * MIB
_ADVICE = "Do not rely on this bundle. Ask for a new export."


class Index(Record, frozen=True):
    """A bundle's table of contents: its plan, its checkpoint and its members' digests.

    It is unsigned, so each field is checked against the events. The digests only locate damage.
    """

    format: Literal[1]
    plan: Name
    ledger: Digest
    size: Count
    root: str
    events: Digest
    signatures: Digest

    def fits(self, checkpoint: Checkpoint) -> bool:
        root = b64encode(checkpoint.root).decode()
        return (self.ledger, self.size, self.root) == (checkpoint.ledger, checkpoint.size, root)


class BundleWriter:
    """A writer of a bundle's zip file, which buffers a long history in temporary files.

    It raises OSError, which the caller must translate.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        spool = partial(SpooledTemporaryFile[bytes], _MAX_BUFFER_BYTES, dir=str(path.parent))
        self._log = {EVENTS: spool(), SIGNATURES: spool()}

    def add(self, commit: Commit) -> None:
        self._log[EVENTS].write(b"\n".join(commit.bodies) + b"\n")
        self._log[SIGNATURES].write(commit.note)

    def write(self, plan: str, end: Checkpoint, artifacts: Iterable[bytes]) -> None:
        """Write the zip file. The same ledger position always gives the same members."""
        digests = map(_digest_of, self._log.values())
        index = Index(1, plan, end.ledger, end.size, b64encode(end.root).decode(), *digests)
        with (
            atomic_files.written(self._path) as file,
            zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        ):
            _add(archive, INDEX, io.BytesIO(encode(index)))
            for name, spool in self._log.items():
                _add(archive, name, spool)
            for data in artifacts:
                _add(archive, f"artifacts/{digest(data)}", io.BytesIO(data))

    def close(self) -> None:
        for spool in self._log.values():
            spool.close()


def _digest_of(spool: SpooledTemporaryFile[bytes]) -> str:
    spool.seek(0)
    return hashlib.file_digest(spool, "sha256").hexdigest()


def _add(archive: zipfile.ZipFile, name: str, content: IO[bytes]) -> None:
    is_large = content.seek(0, io.SEEK_END) > zipfile.ZIP64_LIMIT // 2
    content.seek(0)
    with archive.open(name, "w", force_zip64=is_large) as member:
        shutil.copyfileobj(content, member)
    archive.getinfo(name).external_attr = 0o644 << 16


class Bundle:
    """A reader of a bundle's zip file, which loads members by name and never extracts them."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with file_errors(path):
            try:
                self._archive, self._size = zipfile.ZipFile(path), path.stat().st_size
            except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
                raise BadInput(
                    "not_a_bundle",
                    f"{path}: this is not a whole zip file ({error}).",
                    "Give a file that `heldout export` wrote.",
                ) from None
        self._unread = Counter(m.filename for m in self._archive.infolist() if not _is_folder(m))

    def close(self) -> None:
        self._archive.close()

    def has(self, name: str) -> bool:
        return name in self._archive.namelist()

    def index(self) -> Index:
        unzipped = sum(member.file_size for member in self._archive.infolist())
        if unzipped > LARGEST_BUNDLE:
            raise too_large(self.path, LARGEST_BUNDLE)
        require_plausible(self.path, self._size, unzipped)
        if twice := [name for name, count in self._unread.items() if count > 1]:
            raise self.damaged(twice[0], "there are two members of this name")
        data = self._read(INDEX, LARGEST_SETTINGS)
        try:
            index = msgspec.json.decode(data, type=Index)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise self.damaged(
                INDEX, f"it is damaged, or needs a newer heldout ({error})"
            ) from None
        if encode(index) != data:
            raise self.damaged(INDEX, "its bytes are not in canonical form")
        return index

    def changed_members(self, index: Index) -> list[str]:
        """Return the names of the log files whose digests differ from those in the index."""
        recorded = {EVENTS: index.events, SIGNATURES: index.signatures}
        return [name for name in recorded if self._digest(name) != recorded[name]]

    def commits(self, after: int = 0, size: int | None = None) -> Iterator[Commit]:
        events, signatures, done = self._lines(EVENTS, _SMALLEST_EVENT), self._lines(SIGNATURES), 0
        while lines := list(islice(signatures, signed_notes.LINES)):
            end = lines[1].strip() if len(lines) > 1 else b""
            if not (end.isdigit() and len(end) < 17 and int(end) > done):
                raise self.damaged(SIGNATURES, f"the note after event {done} has no valid size")
            bodies = [line[:-1] for line in islice(events, int(end) - done)]
            if done + len(bodies) != int(end):
                raise self.damaged(EVENTS, f"it ends before event {int(end)}, which is signed")
            done = int(end)
            progress.report("Verifying events", done, size)
            if done > after:
                yield Commit(bodies, b"".join(lines))
        if next(events, None) is not None:
            raise self.damaged(EVENTS, f"no signature covers event {done + 1}")

    def read_artifact(self, address: str) -> bytes:
        return checked_artifact(address, self._read(f"artifacts/{address}", 2 * LARGEST_DATA))

    def artifact_addresses(self) -> Iterator[str]:
        names = self._archive.namelist()
        return (name.removeprefix("artifacts/") for name in names if name.startswith("artifacts/"))

    def require_all_read(self) -> None:
        """Refuse a bundle with a member that the replay did not read, and so did not verify."""
        if self._unread:
            raise self.damaged(format_list(sorted(self._unread)), "it is no part of this replay")

    def damaged(self, member: str, cause: str) -> Untrusted:
        return Untrusted("bad_bundle", f"{member}: {cause}.", _ADVICE, member=member)

    @contextmanager
    def _member(self, name: str) -> Iterator[zipfile.ZipExtFile]:
        self._unread.pop(name, None)
        try:
            # Other methods decompress without a bound on memory.
            if self._archive.getinfo(name).compress_type not in (0, zipfile.ZIP_DEFLATED):
                raise NotImplementedError("it is neither stored nor deflated")
            with self._archive.open(name) as file:
                assert isinstance(file, zipfile.ZipExtFile)
                yield file
        except KeyError:
            raise self.damaged(name, "it is missing") from None
        except (
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            RuntimeError,
            OSError,
            ValueError,
        ) as error:
            raise self.damaged(name, f"it cannot be unpacked ({error})") from None

    def _read(self, name: str, limit: int) -> bytes:
        with self._member(name) as file:
            if self._archive.getinfo(name).file_size > limit:
                raise too_large(self.path / name, limit)
            return b"".join(iter(lambda: file.read(MIB), b""))

    def _digest(self, name: str) -> str:
        with self._member(name) as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def _lines(self, name: str, shortest: int = 0) -> Iterator[bytes]:
        with self._member(name) as file:
            for line in iter(lambda: file.readline(_LARGEST_EVENT), b""):
                if len(line) < shortest or not line.endswith(b"\n"):
                    raise self.damaged(name, "a line is cut short, or too long")
                yield line


def _is_folder(member: zipfile.ZipInfo) -> bool:
    return member.filename == "artifacts/" and not member.file_size
