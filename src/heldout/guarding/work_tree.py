"""Listing and reading the files of a development tree, as git sees them."""

import hashlib
import os
import re
import stat
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from heldout.clones import git
from heldout.errors import BadInput
from heldout.guarding import lfs

FILE_READ_BLOCK_BYTES = 4 * 1024 * 1024
_GIT_SUBMODULE_MODE = b"160000"
# Follow no link, and do not wait on a pipe.
_READ_ONLY_NOFOLLOW_OPEN_FLAGS = sum(
    getattr(os, flag, 0) for flag in ("O_RDONLY", "O_NOFOLLOW", "O_NONBLOCK", "O_BINARY")
)
_GIT_LS_FILES_ENTRY_PATTERN = re.compile("\\? |(.) ([0-7]{6}) [0-9a-f]{40,64} [0-3]\t")


class GitWorkTreeReader:
    """A folder's tracked files, and its untracked ones that git does not ignore."""

    is_shareable = True
    """Whether several processes can read this tree of files at once."""

    def __init__(self, folder: Path) -> None:
        if not folder.is_dir():
            raise BadInput("unusable_file", f"{folder} is not a folder.", "Give the tree's folder.")
        self.folder = folder
        self.unreadable: dict[str, str] = {}
        self._prefix = git.find_work_tree_prefix(folder)
        self._base = f"{folder}/"
        self._find_lfs_store = cache(lfs.find_lfs_objects_folder)

    @property
    def path_prefix_from_git_root(self) -> str:
        """The path from the git work tree's root to `folder`, which `list_file_paths_to_scan` is relative to."""
        return self._prefix or ""

    def list_file_paths_to_scan(self) -> list[str]:
        return self._list_files_not_git_ignored("", self._prefix is not None)

    def read_file_blocks_resolving_lfs(self, path: str) -> Iterator[bytes]:
        """Yield a file's content, even where Git LFS has left a pointer. Raises OSError."""
        stored = self._read_file_blocks_ignoring_lfs(path)
        first = next(stored, b"")
        if len(first) < lfs.MAX_LFS_POINTER_BYTES and (pointer := lfs.parse_lfs_pointer(first)):
            first += b"".join(stored)
            if content := self._find_lfs_content(path, pointer):
                first, stored = b"", _read_file_blocks(str(content))
            elif not lfs.is_lfs_filter_unset(*self._split_into_git_cwd_and_path(path)):
                raise OSError(0, "Git LFS has no readable copy of it here: run `git lfs pull`")
        if first:
            yield first
        yield from stored

    def close(self) -> None:
        pass

    def _read_file_blocks_ignoring_lfs(self, path: str) -> Iterator[bytes]:
        return _read_file_blocks(self._base + path)

    def _split_into_git_cwd_and_path(self, path: str) -> tuple[Path, str]:
        """Return a folder of the clone that has this file, and the file's path from there."""
        file = self.folder / path
        return file.parent, file.name

    def _find_lfs_content(self, path: str, pointer: lfs.LfsPointer) -> Path | None:
        """Return a local file that has exactly the content that a Git LFS pointer names."""
        if not pointer.is_transformed:
            store, name = self._find_lfs_store(self._split_into_git_cwd_and_path(path)[0]), pointer.sha256
            kept = store / name[:2] / name[2:4] / name if store else None
            for file in filter(None, (kept, self.folder / path)):
                with suppress(OSError):
                    if compute_sha256(_read_file_blocks(str(file))) == pointer.sha256:
                        return file
        return None

    def _list_files_not_git_ignored(self, subfolder: str, in_git: bool) -> list[str]:
        folder, listing = self.folder / subfolder, ("ls-files", "-z", "--others", "--exclude-standard")
        if in_git:
            out, warnings = git.run_git(folder, *listing, "--stage", "-t")
        else:
            # An empty repository elsewhere lets git apply the folder's own ignore files.
            with tempfile.TemporaryDirectory() as empty:
                git.run_git(Path(empty), "init", "-q", "--bare", "--template=")
                out, warnings = git.run_git(folder, f"--git-dir={empty}", "--work-tree=.", *listing, "-t")
        for name, cause in re.findall(r"could not open directory '(.*)': (.*)", warnings):
            self.unreadable[subfolder + name.removeprefix(self.path_prefix_from_git_root)] = cause
        paths = []
        for entry in os.fsdecode(out).split("\0")[:-1]:
            head = _GIT_LS_FILES_ENTRY_PATTERN.match(entry)
            assert head
            path = subfolder + entry[head.end() :]
            if head[1] == "S" and not os.path.lexists(self._base + path):
                self.unreadable[path] = "Outside the sparse checkout, which --staged can read"
            nested = path.endswith("/") or head[2] == _GIT_SUBMODULE_MODE.decode()
            if nested and (self.folder / path / ".git").exists():
                paths += self._list_files_not_git_ignored(path.rstrip("/") + "/", True)
            paths.append(path.rstrip("/"))
        return sorted(set(paths))


def compute_sha256(blocks: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for block in blocks:
        digest.update(block)
    return digest.hexdigest()


def _read_file_blocks(file: str) -> Iterator[bytes]:
    """Yield a file's bytes, a link's target, or a nested clone's remotes. Raises OSError."""
    try:
        # Windows would follow a link, and cannot open a folder.
        is_link = not hasattr(os, "O_NOFOLLOW") and Path(file).is_symlink()
        descriptor = None if is_link else os.open(file, _READ_ONLY_NOFOLLOW_OPEN_FLAGS)
    except OSError:
        if not (Path(file).is_symlink() or (sys.platform == "win32" and Path(file).is_dir())):
            raise
        descriptor = None
    if descriptor is None:
        yield from _read_symlink_or_git_remote_urls(Path(file))
        return
    try:
        status = os.fstat(descriptor)
        if stat.S_ISREG(status.st_mode):
            left = status.st_size
            while left > 0 and (block := os.read(descriptor, min(left, FILE_READ_BLOCK_BYTES))):
                left -= len(block)
                yield block
        elif stat.S_ISDIR(status.st_mode):
            yield from _read_symlink_or_git_remote_urls(Path(file))
        else:
            raise OSError(0, "Not a regular file")
    finally:
        os.close(descriptor)


def _read_symlink_or_git_remote_urls(path: Path) -> Iterator[bytes]:
    if path.is_symlink():
        yield os.fsencode(path.readlink())
    elif (path / ".git").exists():
        # A clone need not name itself in any of its files.
        yield git.run_git(path, "config", "--local", "--get-regexp", r"^remote\..*url$")[0]


class GitStagedFilesReader(GitWorkTreeReader):
    """The files in git's index, which the next commit will hold."""

    is_shareable = False

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        # `git commit -a` gives its hook an index of its own.
        index = os.environ.get("GIT_INDEX_FILE")
        out, _ = git.run_git(folder, "ls-files", "-z", "--stage", index=index and str(Path(index).absolute()))
        entries = [entry.partition(b"\t") for entry in out.split(b"\0")[:-1]]
        self._blobs = {os.fsdecode(path): head.split() for head, _, path in entries}
        self._reader = git.start_git_process(folder, "cat-file", "--batch")

    def list_file_paths_to_scan(self) -> list[str]:
        return sorted(self._blobs)

    def _split_into_git_cwd_and_path(self, path: str) -> tuple[Path, str]:
        return self.folder, path

    def _read_file_blocks_ignoring_lfs(self, path: str) -> Iterator[bytes]:
        mode, blob, _ = self._blobs[path]
        if mode == _GIT_SUBMODULE_MODE:
            return
        ask, answer = self._reader.stdin, self._reader.stdout
        assert ask and answer
        ask.write(blob + b"\n")
        ask.flush()
        header = answer.readline().split()
        if len(header) != 3:
            raise OSError(0, "Git does not have its content")
        left = int(header[2])
        while left and (block := answer.read(min(left, FILE_READ_BLOCK_BYTES))):
            left -= len(block)
            yield block
        if answer.read(1) != b"\n":
            raise OSError(0, "Git stopped before its end")

    def close(self) -> None:
        self._reader.communicate()
