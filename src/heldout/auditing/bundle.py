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
    BYTES_PER_MIB,
    MAX_DATA_FILE_BYTES,
    MAX_SETTINGS_FILE_BYTES,
    make_file_too_large_error,
    refuse_zip_bomb,
    translate_os_errors,
)
from heldout.ledger import atomic_files, signed_notes
from heldout.ledger.chain import Commit
from heldout.ledger.encoding import Count, Digest, Name, Record, digest, encode
from heldout.ledger.signed_notes import MerkleCheckpoint
from heldout.ledger.store import verify_artifact_digest

INDEX_FILE, EVENTS_FILE, SIGNATURES_FILE = "bundle.json", "events.jsonl", "signatures.txt"
MAX_BUNDLE_BYTES = 4096 * BYTES_PER_MIB
_MIN_EVENT_BYTES, _MAX_EVENT_BYTES = 64, 64 * BYTES_PER_MIB
_MAX_IN_MEMORY_SPOOL_BYTES = 16 * BYTES_PER_MIB
_BAD_BUNDLE_ADVICE = "Do not rely on this bundle. Ask for a new export."


class BundleTableOfContents(Record, frozen=True):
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

    def bundle_matches_checkpoint(self, checkpoint: MerkleCheckpoint) -> bool:
        root = b64encode(checkpoint.root).decode()
        return (self.ledger, self.size, self.root) == (checkpoint.ledger, checkpoint.size, root)


class BundleWriter:
    """A writer of a bundle's zip file, which buffers a long history in temporary files.

    It raises OSError, which the caller must translate.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        spool = partial(SpooledTemporaryFile[bytes], _MAX_IN_MEMORY_SPOOL_BYTES, dir=str(path.parent))
        self._log = {EVENTS_FILE: spool(), SIGNATURES_FILE: spool()}

    def add_ledger_commit_to_bundle(self, commit: Commit) -> None:
        self._log[EVENTS_FILE].write(b"\n".join(commit.bodies) + b"\n")
        self._log[SIGNATURES_FILE].write(commit.note)

    def write_bundle_zip(self, plan: str, end: MerkleCheckpoint, artifacts: Iterable[bytes]) -> None:
        """Write the zip file. The same ledger position always gives the same members."""
        digests = map(_hash_temp_file, self._log.values())
        index = BundleTableOfContents(1, plan, end.ledger, end.size, b64encode(end.root).decode(), *digests)
        with (
            atomic_files.write_file_atomically(self._path) as file,
            zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        ):
            _add_zip_member(archive, INDEX_FILE, io.BytesIO(encode(index)))
            for name, spool in self._log.items():
                _add_zip_member(archive, name, spool)
            for data in artifacts:
                _add_zip_member(archive, f"artifacts/{digest(data)}", io.BytesIO(data))

    def close(self) -> None:
        for spool in self._log.values():
            spool.close()


def _hash_temp_file(spool: SpooledTemporaryFile[bytes]) -> str:
    spool.seek(0)
    return hashlib.file_digest(spool, "sha256").hexdigest()


def _add_zip_member(archive: zipfile.ZipFile, name: str, content: IO[bytes]) -> None:
    is_large = content.seek(0, io.SEEK_END) > zipfile.ZIP64_LIMIT // 2
    content.seek(0)
    with archive.open(name, "w", force_zip64=is_large) as member:
        shutil.copyfileobj(content, member)
    archive.getinfo(name).external_attr = 0o644 << 16


class BundleReader:
    """A reader of a bundle's zip file, which loads members by name and never extracts them."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with translate_os_errors(path):
            try:
                self._archive, self._size = zipfile.ZipFile(path), path.stat().st_size
            except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
                raise BadInput(
                    "not_a_bundle",
                    f"{path}: this is not a whole zip file ({error}).",
                    "Give a file that `heldout export` wrote.",
                ) from None
        self._unread = Counter(m.filename for m in self._archive.infolist() if not _is_artifacts_folder(m))

    def close(self) -> None:
        self._archive.close()

    def has_zip_member(self, name: str) -> bool:
        return name in self._archive.namelist()

    def read_bundle_table_of_contents(self) -> BundleTableOfContents:
        unzipped = sum(member.file_size for member in self._archive.infolist())
        if unzipped > MAX_BUNDLE_BYTES:
            raise make_file_too_large_error(self.path, MAX_BUNDLE_BYTES)
        refuse_zip_bomb(self.path, self._size, unzipped)
        if twice := [name for name, count in self._unread.items() if count > 1]:
            raise self.make_corrupt_bundle_error(twice[0], "there are two members of this name")
        data = self._read_zip_member(INDEX_FILE, MAX_SETTINGS_FILE_BYTES)
        try:
            index = msgspec.json.decode(data, type=BundleTableOfContents)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise self.make_corrupt_bundle_error(
                INDEX_FILE, f"it is damaged, or needs a newer heldout ({error})"
            ) from None
        if encode(index) != data:
            raise self.make_corrupt_bundle_error(INDEX_FILE, "its bytes are not in canonical form")
        return index

    def list_tampered_zip_members(self, index: BundleTableOfContents) -> list[str]:
        """Return the names of the log files whose digests differ from those in the index."""
        recorded = {EVENTS_FILE: index.events, SIGNATURES_FILE: index.signatures}
        return [name for name in recorded if self._hash_zip_member(name) != recorded[name]]

    def read_commits(self, after: int = 0, size: int | None = None) -> Iterator[Commit]:
        events, signatures, done = (
            self._read_zip_member_lines(EVENTS_FILE, _MIN_EVENT_BYTES),
            self._read_zip_member_lines(SIGNATURES_FILE),
            0,
        )
        while lines := list(islice(signatures, signed_notes.SIGNED_CHECKPOINT_LINE_COUNT)):
            end = lines[1].strip() if len(lines) > 1 else b""
            if not (end.isdigit() and len(end) < 17 and int(end) > done):
                raise self.make_corrupt_bundle_error(SIGNATURES_FILE, f"the note after event {done} has no valid size")
            bodies = [line[:-1] for line in islice(events, int(end) - done)]
            if done + len(bodies) != int(end):
                raise self.make_corrupt_bundle_error(EVENTS_FILE, f"it ends before event {int(end)}, which is signed")
            done = int(end)
            progress.report("Verifying events", done, size)
            if done > after:
                yield Commit(bodies, b"".join(lines))
        if next(events, None) is not None:
            raise self.make_corrupt_bundle_error(EVENTS_FILE, f"no signature covers event {done + 1}")

    def read_artifact(self, address: str) -> bytes:
        return verify_artifact_digest(address, self._read_zip_member(f"artifacts/{address}", 2 * MAX_DATA_FILE_BYTES))

    def list_artifacts(self) -> Iterator[str]:
        names = self._archive.namelist()
        return (name.removeprefix("artifacts/") for name in names if name.startswith("artifacts/"))

    def require_all_zip_members_read(self) -> None:
        """Refuse a bundle with a member that the replay did not read, and so did not verify."""
        if self._unread:
            raise self.make_corrupt_bundle_error(format_list(sorted(self._unread)), "it is no part of this replay")

    def make_corrupt_bundle_error(self, member: str, cause: str) -> Untrusted:
        return Untrusted("bad_bundle", f"{member}: {cause}.", _BAD_BUNDLE_ADVICE, member=member)

    @contextmanager
    def _open_zip_member(self, name: str) -> Iterator[zipfile.ZipExtFile]:
        self._unread.pop(name, None)
        try:
            # Other methods decompress without a bound on memory.
            if self._archive.getinfo(name).compress_type not in (0, zipfile.ZIP_DEFLATED):
                raise NotImplementedError("it is neither stored nor deflated")
            with self._archive.open(name) as file:
                assert isinstance(file, zipfile.ZipExtFile)
                yield file
        except KeyError:
            raise self.make_corrupt_bundle_error(name, "it is missing") from None
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError, ValueError) as error:
            raise self.make_corrupt_bundle_error(name, f"it cannot be unpacked ({error})") from None

    def _read_zip_member(self, name: str, limit: int) -> bytes:
        with self._open_zip_member(name) as file:
            if self._archive.getinfo(name).file_size > limit:
                raise make_file_too_large_error(self.path / name, limit)
            return b"".join(iter(lambda: file.read(BYTES_PER_MIB), b""))

    def _hash_zip_member(self, name: str) -> str:
        with self._open_zip_member(name) as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def _read_zip_member_lines(self, name: str, shortest: int = 0) -> Iterator[bytes]:
        with self._open_zip_member(name) as file:
            for line in iter(lambda: file.readline(_MAX_EVENT_BYTES), b""):
                if len(line) < shortest or not line.endswith(b"\n"):
                    raise self.make_corrupt_bundle_error(name, "a line is cut short, or too long")
                yield line


def _is_artifacts_folder(member: zipfile.ZipInfo) -> bool:
    return member.filename == "artifacts/" and not member.file_size
