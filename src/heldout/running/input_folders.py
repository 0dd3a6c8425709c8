"""Write a population's inputs to a new folder, with checksums."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from heldout import progress
from heldout.client.manifest import ArmInputDescriptor
from heldout.clones.clone_folder import open_git_clone
from heldout.clones.commit_files import FIXED_FILE_MTIME, GitCheckoutWriter
from heldout.errors import BadInput
from heldout.files.file_io import translate_os_errors
from heldout.ledger.encoding import digest


def require_absent_or_empty_folder(folder: Path) -> None:
    with translate_os_errors(folder):
        if os.path.lexists(folder) and (folder.is_symlink() or any(folder.iterdir())):
            raise BadInput("file_exists", f"{folder} is there already.", "Give a new folder.")
        folder.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder.parent).close()


def check_out_inputs_to_folder(inputs: Sequence[ArmInputDescriptor], clones: Path, folder: Path) -> int:
    """Write each input's base and head trees, all or nothing, and return the number of files."""
    with _write_folder_atomically(folder) as (partial, lines):
        # In keyed order, or the times at which they were made would show which belong together.
        for done, source in enumerate(sorted(inputs, key=lambda source: source.id)):
            progress.report("Writing inputs", done, len(inputs))
            (partial / source.id).mkdir()
            with open_git_clone(clones, source.repository or "") as clone:
                trees = GitCheckoutWriter(clone)
                for side, commit in (("base", source.base), ("head", source.commit)):
                    files = trees.check_out_commit_files(commit, partial / source.id / side)
                    lines += (_format_checksum_line(f"{source.id}/{side}/{name}", data) for name, data in files)
            os.utime(partial / source.id, (FIXED_FILE_MTIME, FIXED_FILE_MTIME))
    return len(lines)


def write_input_files_with_checksums(files: dict[str, bytes], folder: Path) -> int:
    with _write_folder_atomically(folder) as (partial, lines):
        for name, data in files.items():
            (partial / name).write_bytes(data)
            lines.append(_format_checksum_line(name, data))
    return len(lines)


@contextmanager
def _write_folder_atomically(folder: Path) -> Iterator[tuple[Path, list[bytes]]]:
    """Yield a temporary folder and a list of checksum lines, and publish both as `folder`."""
    lines: list[bytes] = []
    with translate_os_errors(folder):
        partial = Path(tempfile.mkdtemp(prefix=".partial-", dir=folder.parent))
        try:
            yield partial, lines
            (partial / "SHA256SUMS").write_bytes(b"".join(lines))
            # Windows renames nothing onto a folder, even an empty one.
            if folder.exists():
                folder.rmdir()
            partial.rename(folder)
        finally:
            shutil.rmtree(partial, ignore_errors=True)


def _format_checksum_line(path: str, data: bytes) -> bytes:
    """Format a file's checksum line as sha256sum does."""
    escaped = path.replace("\\", "\\\\").replace("\n", "\\n").replace("\r", "\\r")
    line = f"{digest(data)}  {escaped}\n"
    return os.fsencode(line if escaped == path else "\\" + line)
