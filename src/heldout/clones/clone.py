"""Reading a clone's commits, trees and files, without running anything in it."""

import os
import re
from pathlib import Path
from typing import NamedTuple, Self

from heldout.clones import git
from heldout.clones.scratch_repository import ScratchGitRepository
from heldout.errors import BadInput, format_list
from heldout.files.spelling import quote_value

GIT_HASH_PATTERN = re.compile("[0-9a-fA-F]{4,64}")
_GIT_REF_NAME_PATTERN = re.compile(r"(?!.*\.\.)\w[\w./+-]*")
_UNSAFE_PATH_PATTERN = re.compile(r"(^|[/\\])(\.{0,2}|\.git[. ]*|git~1)([/\\]|$)", re.IGNORECASE)
_GIT_FOLDER_MODE = "40000"


class GitTreeEntry(NamedTuple):
    path: str
    """The path in the tree. Bytes that are not UTF-8 are kept as surrogates."""
    mode: str
    """Git's mode: 100644 is a file, 100755 a program, 120000 a link and 160000 a submodule."""
    id: str

    @property
    def is_file(self) -> bool:
        return self.mode.startswith("100")

    @property
    def is_folder(self) -> bool:
        return self.mode == _GIT_FOLDER_MODE


class Clone:
    """A reader of a git work tree's top folder or a bare repository, for one thread at a time."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        # Naming the directory keeps git from looking for one in the folders above.
        inner = folder.absolute() / ".git"
        self._git = f"--git-dir={inner if os.path.lexists(inner) else folder.absolute()}"
        answer = self._run_rev_parse("--show-object-format", "--git-common-dir")
        algorithm, _, common = answer.partition("\n")
        if not common:
            raise BadInput("not_a_clone", f"{folder} is not a clone that git can read.", "Give its top folder.")
        shallow = Path(common, "shallow")
        self.is_shallow = shallow.is_file()
        self.scratch = ScratchGitRepository(folder, Path(common, "objects").absolute(), shallow, algorithm)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.scratch.close_scratch_repository()

    def resolve_git_commit_id(self, revision: str, *, refs: bool = False) -> str:
        """Return the full commit id for a short hash or, with `refs`, for a name such as HEAD."""
        if GIT_HASH_PATTERN.fullmatch(revision):
            names = self.scratch.run_git("rev-parse", f"--disambiguate={revision.lower()}").split()
            if names or not refs:
                return self._require_unambiguous_commit(revision, [name.decode() for name in names])
        if not (refs and _GIT_REF_NAME_PATTERN.fullmatch(revision)):
            advice = "Give 4 to 64 hexadecimal digits" + (", a branch or a tag." if refs else ".")
            raise BadInput("bad_commit", f"{quote_value(revision)} cannot name a commit.", advice)
        found = self._run_rev_parse("--verify", "--quiet", revision)
        return self._require_unambiguous_commit(revision, found.split())

    def find_default_branch_tip(self) -> str:
        """Return the default branch's commit. A work tree's HEAD may be on any other branch."""
        remote = self._run_rev_parse("--verify", "--quiet", "refs/remotes/origin/HEAD")
        return self.resolve_git_commit_id(remote or "HEAD", refs=True)

    def peel_tag_to_commit(self, name: str) -> str | None:
        """Return the commit that a git object is or tags, or None if it is neither."""
        kind, _ = self.scratch.read_git_object_type_and_size(_require_valid_git_hash(name)) or (None, 0)
        if kind == "tag":
            return self.peel_tag_to_commit(self._read_hashes_in_commit_header(name, b"object")[0])
        return name if kind == "commit" else None

    def read_commit_parents(self, commit: str) -> list[str]:
        """Return the parents that a commit names, even if a shallow clone lacks them."""
        return self._read_hashes_in_commit_header(commit, b"parent")

    def has_git_object(self, name: str) -> bool:
        return self.scratch.read_git_object_type_and_size(_require_valid_git_hash(name)) is not None

    def is_ancestor_commit(self, older: str, newer: str) -> bool:
        commits = _require_valid_git_hash(older), _require_valid_git_hash(newer)
        return self.scratch.run_yes_no_git_command("merge-base", "--is-ancestor", *commits)

    def read_commit_tree_id(self, commit: str) -> str:
        trees = self._read_hashes_in_commit_header(commit, b"tree")
        if not trees:
            raise BadInput("not_a_commit", f"{commit} is not a commit.", "Give a commit's hash.")
        if not self.has_git_object(trees[0]):
            raise self.scratch.make_missing_git_object_error(f"it lacks the tree of {commit}")
        return trees[0]

    def list_commit_tree_entries(self, commit: str) -> list[GitTreeEntry]:
        """List a commit's files, links and submodules. Refuse a path with `..` or `.git`."""
        entries = []
        for row in self.scratch.run_git("ls-tree", "-r", "-z", self.read_commit_tree_id(commit)).split(b"\0")[:-1]:
            head, _, path = row.partition(b"\t")
            mode, _, name = head.decode().split()
            entries.append(GitTreeEntry(decode_git_path(path), mode, name))
        if unsafe := [ascii(entry.path) for entry in entries if is_unsafe_path(entry.path)]:
            raise BadInput(
                "unsafe_path",
                f"{commit} has paths that are not safe to write: {format_list(unsafe)}.",
                "Leave this commit out.",
            )
        return entries

    def list_commit_top_level_files(self, commit: str) -> list[str]:
        return [entry.path for entry in self._read_git_tree_entries(self.read_commit_tree_id(commit)) if entry.is_file]

    def read_file_at_commit(self, commit: str, path: str) -> bytes | None:
        """Return a regular file's bytes at a commit, or else None. Links are not followed."""
        found: GitTreeEntry | None = GitTreeEntry("", _GIT_FOLDER_MODE, self.read_commit_tree_id(commit))
        for part in path.split("/"):
            inside = self._read_git_tree_entries(found.id) if found and found.is_folder else []
            found = next((entry for entry in inside if entry.path == part), None)
        return self.read_git_object(found.id) if found and found.is_file else None

    def read_git_object(self, name: str) -> bytes:
        data = self.scratch.read_git_object_content(_require_valid_git_hash(name))
        if data is None:
            raise self.scratch.make_missing_git_object_error(f"it lacks {name}")
        return data

    def read_git_object_size(self, name: str) -> int:
        found = self.scratch.read_git_object_type_and_size(_require_valid_git_hash(name))
        if found is None:
            raise self.scratch.make_missing_git_object_error(f"it lacks {name}")
        return found[1]

    def _run_rev_parse(self, *arguments: str) -> str:
        """Run `git rev-parse`, the only command that runs in the clone itself."""
        code, out, _ = git.run_isolated_git(self._git, "rev-parse", *arguments)
        return "" if code else os.fsdecode(out).removesuffix("\n")

    def _require_unambiguous_commit(self, revision: str, names: list[str]) -> str:
        commits = sorted(set(filter(None, map(self.peel_tag_to_commit, names))))
        if len(commits) == 1:
            return commits[0]
        if commits:
            message = f"{revision} could be any of {format_list(commits)}."
            raise BadInput("ambiguous_commit", message, "Give more of the hash.")
        if kinds := [found[0] for found in map(self.scratch.read_git_object_type_and_size, names) if found]:
            message = f"{revision} is a {kinds[0]}, not a commit."
            raise BadInput("not_a_commit", message, "Give a commit's hash.")
        advice = "It is shallow: run `git fetch --unshallow`." if self.is_shallow else "Fetch it."
        raise BadInput("missing_commit", f"{self.folder} has no commit {revision}.", advice)

    def _read_hashes_in_commit_header(self, commit: str, field: bytes) -> list[str]:
        header = self.read_git_object(commit).partition(b"\n\n")[0]
        return [name.decode() for name in re.findall(rb"(?m)^%s ([0-9a-f]+)$" % field, header)]

    def _read_git_tree_entries(self, tree: str) -> list[GitTreeEntry]:
        return parse_git_tree_entries(self.read_git_object(tree), tree)


def parse_git_tree_entries(data: bytes, tree: str) -> list[GitTreeEntry]:
    rows = re.findall(rb"(?s)0*([0-7]+) ([^\0]*)\0(.{%d})" % (len(tree) // 2), data)
    return [GitTreeEntry(decode_git_path(path), mode.decode(), name.hex()) for mode, path, name in rows]


def is_unsafe_path(path: str) -> bool:
    return bool(_UNSAFE_PATH_PATTERN.search(path))


def decode_git_path(path: bytes) -> str:
    return path.decode(errors="surrogateescape")


def _require_valid_git_hash(name: str) -> str:
    if not GIT_HASH_PATTERN.fullmatch(name):
        raise BadInput("bad_commit", f"{quote_value(name)} is not a hash.", "Give hexadecimal digits.")
    return name
