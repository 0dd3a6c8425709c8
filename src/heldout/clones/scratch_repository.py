"""An empty repository that borrows a clone's objects, and nothing else of it.

Git works here and not in the clone. So the clone's settings, hooks, attributes, grafts and
replacements have no effect, and no list of them has to keep up with git.
"""

import hashlib
import os
import re
import secrets
import shutil
import subprocess
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from heldout.clones import git
from heldout.errors import BadInput

_MISSING_GIT_OBJECT_PATTERN = re.compile("unable to read|bad (tree )?object|could not read|cannot read|no such path")


class ScratchGitRepository:
    def __init__(self, folder: Path, objects: Path, shallow: Path, algorithm: str) -> None:
        self._folder, self._algorithm = folder, algorithm
        self._temporary = tempfile.TemporaryDirectory(prefix="heldout-")
        self._home = home = Path(self._temporary.name)
        # A commit graph is a cache that can name other parents than the commits do.
        self._git = ("-C", str(home), "--git-dir=.", "-c", "core.commitGraph=false")
        self._running: dict[tuple[str, ...], subprocess.Popen[bytes]] = {}
        self._end = f"end {secrets.token_hex(16)}\n".encode()
        (home / "refs").mkdir()
        (home / "objects" / "info").mkdir(parents=True)
        (home / "HEAD").write_bytes(b"ref: refs/heads/none\n")
        (home / "config").write_text(
            f"[core]\nrepositoryformatversion = 1\nbare = true\n[extensions]\nobjectformat = {algorithm}\n"
        )
        escaped = "".join(f"\\{byte:03o}" for byte in os.fsencode(objects))
        (home / "objects" / "info" / "alternates").write_bytes(f'"{escaped}"\n'.encode())
        if shallow.is_file():
            shutil.copyfile(shallow, home / "shallow")

    def run_git(self, *arguments: str) -> bytes:
        code, out, error = git.run_isolated_git(*self._git, *arguments)
        if code:
            raise self._make_git_error(error)
        return out

    def run_yes_no_git_command(self, *arguments: str) -> bool:
        """Run a git command that answers yes with exit code 0, and no with exit code 1."""
        code, _, error = git.run_isolated_git(*self._git, *arguments)
        if code not in (0, 1):
            raise self._make_git_error(error)
        return code == 0

    def read_git_object_type_and_size(self, name: str) -> tuple[str, int] | None:
        """Return a git object's type and size without reading it, or None if it is missing."""
        with self._query_long_running_git(("cat-file", "--batch-check"), f"{name}\n".encode()) as answer:
            _, *found = _read_line_or_raise_eof(answer).split()
        return (found[0].decode(), int(found[1])) if len(found) == 2 else None

    def read_git_object_content(self, name: str) -> bytes | None:
        with self._query_long_running_git(("cat-file", "--batch"), f"{name}\n".encode()) as answer:
            _, *found = _read_line_or_raise_eof(answer).split()
            if len(found) != 2:
                return None
            data = answer.read(int(found[1]))
            _read_line_or_raise_eof(answer)
        return data

    def diff_git_trees(self, old_tree: str, new_tree: str, *options: str) -> bytes:
        """Return git's diff of two trees."""
        # git-diff-tree(1) repeats a line that names no object, which marks an answer's end.
        question, lines = f"{old_tree} {new_tree}\n".encode(), []
        command = ("diff-tree", "--stdin", "-r", *options)
        with self._query_long_running_git(command, question + self._end) as answer:
            if _read_line_or_raise_eof(answer) != question:
                raise EOFError
            while not (line := _read_line_or_raise_eof(answer)).endswith(self._end):
                lines.append(line)
        return b"".join(lines) + line.removesuffix(self._end)

    @contextmanager
    def write_temp_git_tree(self, blobs: dict[str, str]) -> Iterator[str]:
        """Write a temporary tree of blob ids by name, so that git can compare any files."""
        rows = (f"100644 {n}\0".encode() + bytes.fromhex(blobs[n]) for n in sorted(blobs))
        with self._write_temp_git_object(b"tree", b"".join(rows)) as tree:
            yield tree

    @contextmanager
    def write_one_file_git_tree(self, text: bytes) -> Iterator[str]:
        with self._write_temp_git_object(b"blob", text) as blob, self.write_temp_git_tree({"text": blob}) as tree:
            yield tree

    def close_scratch_repository(self) -> None:
        for command in list(self._running):
            self._stop_git_process(command)
        self._temporary.cleanup()

    def make_missing_git_object_error(self, what: str) -> BadInput:
        return BadInput(
            "missing_object", f"{self._folder} is partial or damaged: {what}.", "Clone it again, without --filter."
        )

    @contextmanager
    def _query_long_running_git(self, command: tuple[str, ...], question: bytes) -> Iterator[IO[bytes]]:
        # A pipe that nobody reads would fill up with warnings, and stop git.
        log = self._home / f"{zlib.crc32(repr(command).encode())}.log"
        if command not in self._running:
            with log.open("wb") as errors:
                self._running[command] = git.start_isolated_git(*self._git, *command, errors=errors)
        process = self._running[command]
        assert process.stdin and process.stdout
        try:
            process.stdin.write(question)
            process.stdin.flush()
            yield process.stdout
        except (EOFError, BrokenPipeError):
            self._stop_git_process(command)
            raise self._make_git_error(git.find_first_git_error_line(log.read_bytes())) from None

    def _stop_git_process(self, command: tuple[str, ...]) -> None:
        with suppress(BrokenPipeError), self._running.pop(command) as process:
            process.kill()

    def _make_git_error(self, error: str) -> BadInput:
        if _MISSING_GIT_OBJECT_PATTERN.search(error.lower()):
            return self.make_missing_git_object_error(f"git says: {error}")
        return BadInput("git_failed", f"{self._folder}: git says: {error}.", "Clone it again.")

    @contextmanager
    def _write_temp_git_object(self, kind: bytes, data: bytes) -> Iterator[str]:
        stored = b"%s %d\0%s" % (kind, len(data), data)
        name = hashlib.new(self._algorithm, stored, usedforsecurity=False).hexdigest()
        file = self._home.joinpath("objects", name[:2], name[2:])
        file.parent.mkdir(exist_ok=True)
        file.write_bytes(zlib.compress(stored, 0))
        try:
            yield name
        finally:
            file.unlink(missing_ok=True)


def _read_line_or_raise_eof(answer: IO[bytes]) -> bytes:
    line = answer.readline()
    if not line.endswith(b"\n"):
        raise EOFError
    return line
