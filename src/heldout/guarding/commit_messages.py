"""Reading commit messages for the guard: the draft in a commit-msg hook, or a range of commits."""

import os
import re
from pathlib import Path

from heldout.clones import git
from heldout.errors import BadInput
from heldout.files.file_io import read_file_bytes

_GIT_SCISSORS_LINE = b" ------------------------ >8 ------------------------"
_GIT_AUTO_COMMENT_CHARS = b"#;@!$%^&|:"


def read_draft_git_commit_message(file: Path) -> bytes:
    """Return the text that git will keep of a draft commit message, with comment lines emptied."""
    if file.is_dir():
        raise BadInput(
            "usage",
            f"--message reads a file, and {file} is a folder.",
            "Give the file that git passes to its commit-msg hook.",
        )
    lines, settings = read_file_bytes(file).split(b"\n"), _read_git_comment_settings()
    mark = settings.get(b"core.commentstring") or settings.get(b"core.commentchar") or b"#"
    if mark == b"auto":
        mark = _guess_git_comment_char(lines)
    end = next((i for i, line in enumerate(lines) if line.rstrip() == mark + _GIT_SCISSORS_LINE), None)
    lines = lines[:end]
    # With no editor, as in `git commit -m "#12 ..."`, git keeps comments, and tells its hooks so.
    cleanup = settings.get(b"commit.cleanup", b"default")
    if cleanup == b"strip" or (cleanup == b"default" and os.environ.get("GIT_EDITOR") != ":"):
        lines = [b"" if line.startswith(mark) else line for line in lines]
    return b"\n".join(lines)


def read_git_commit_messages(folder: Path, revisions: str) -> tuple[dict[str, bytes], dict[str, str]]:
    """Return the message of each commit in a range, and an error for each shallow clone's edge."""
    # Unlike `git log`, this heeds no setting that starts a program, such as log.showSignature.
    listing = "rev-list", "--reverse", "--encoding=UTF-8", "--format=%B%x00", "--end-of-options"
    try:
        out, _ = git.run_git(folder, *listing, revisions, "--")
    except BadInput as error:
        if error.reason != "git_failed":
            raise
        advice = "Give a range such as origin/main..HEAD, and fetch both of its ends."
        cause = error.message.partition("git says: ")[2].removeprefix("fatal: ")
        raise BadInput("bad_commit", f"Git cannot list these commits: {cause}", advice) from None
    records = re.findall(rb"commit ([0-9a-f]+)\n([^\0]*)\0", out)
    texts = {commit.decode(): text for commit, text in records}
    shallow = folder / os.fsdecode(git.run_git(folder, "rev-parse", "--git-path", "shallow")[0][:-1])
    ends = read_file_bytes(shallow).decode(errors="replace").split() if shallow.is_file() else []
    cause = "The clone is shallow, and lacks the commits before this one: `git fetch --unshallow`"
    return texts, {commit: cause for commit in ends if commit in texts}


def _read_git_comment_settings() -> dict[bytes, bytes]:
    names = r"^(core\.comment(char|string)|commit\.cleanup)$"
    out, _ = git.run_git(Path(), "config", "-z", "--get-regexp", names)
    entries = (entry.partition(b"\n") for entry in out.split(b"\0"))
    return {name: value for name, _, value in entries}


def _guess_git_comment_char(lines: list[bytes]) -> bytes:
    # Git chose a character that starts no line of the message, and ended its template with it.
    scissors = [line for line in lines if line[1:].rstrip() == _GIT_SCISSORS_LINE]
    last = (scissors or [line for line in reversed(lines) if line.strip()] or [b"#"])[0][:1]
    return last if last in _GIT_AUTO_COMMENT_CHARS else b"#"
