"""Finding repository names that may be one repository, from clones and GitHub API replies."""

import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from heldout import progress
from heldout.clones import git
from heldout.custody.reservations.links import RepositoryAliasPair
from heldout.custody.reservations.repository_names import canonicalize_repository_name
from heldout.errors import BadInput
from heldout.files.file_io import parse_json, read_file_text, translate_os_errors

_REPO_RELATION_BY_GITHUB_FIELD = {
    "parent": "a fork",
    "source": "forks of one source",
    "template_repository": "made from a template",
}


def find_likely_repository_aliases(paths: list[Path]) -> list[RepositoryAliasPair]:
    """Link the repository names that share evidence, from the first name to each of the rest."""
    sharing: dict[tuple[str, object], set[str]] = defaultdict(set)
    sources = [source for path in paths for source in _find_clones_and_github_json_files(path)]
    for done, source in enumerate(sources):
        progress.report("Reading clones and replies", done, len(sources))
        for why, token, name in (
            _read_clone_remotes_and_root_commits(source)
            if source.is_dir()
            else _read_repo_aliases_from_github_json(source)
        ):
            sharing[why, token].update([name] if name else [])
    links: dict[tuple[str, str], RepositoryAliasPair] = {}
    for (why, _), names in sharing.items():
        first, *others = sorted(names) or [""]
        for other in others:
            links.setdefault((first, other), RepositoryAliasPair(first, other, why))
    return [links[pair] for pair in sorted(links)]


def _find_clones_and_github_json_files(path: Path) -> Iterator[Path]:
    with translate_os_errors(path):
        path.stat()
    found = [path] if path.is_file() else []
    for folder, subfolders, files in os.walk(path):
        here = Path(folder)
        if (here / ".git").exists() or ("HEAD" in files and "objects" in subfolders):
            found.append(here)
            subfolders.clear()
        else:
            subfolders.sort()
            found += [here / file for file in sorted(files) if file.endswith(".json")]
    if not found:
        raise BadInput("nothing_read", f"{path} holds no clone and no .json file.", "Give a folder that does.")
    yield from found


def _read_clone_remotes_and_root_commits(folder: Path) -> Iterator[tuple[str, object, str | None]]:
    remotes, _ = git.run_git(folder, "config", "--local", "-z", "--get-regexp", r"^remote\..*url$")
    urls = [os.fsdecode(entry.partition(b"\n")[2]) for entry in remotes.split(b"\0")[:-1]]
    # A remote that is a local path names nothing. With no other, a clone is DIR/owner/name.
    names = [canonicalize_repository_name(url) for url in urls if ":" in url and not url.startswith("file:")]
    names = names or [canonicalize_repository_name("/".join(folder.resolve().parts[-2:]))]
    roots = git.run_git(folder, "rev-list", "--max-parents=0", "--all")[0].decode().split()
    for name in names:
        yield "remotes of one clone", folder, name
        yield from ((f"both have the root commit {root[:12]}", root, name) for root in roots)


def _read_repo_aliases_from_github_json(file: Path) -> Iterator[tuple[str, object, str | None]]:
    document: Any = parse_json(read_file_text(file), file, object, "JSON")
    listed = document.get("items", [document]) if isinstance(document, dict) else document
    for reply in listed if isinstance(listed, list) else ():
        if not (name := _parse_repo_name_from_github_json(reply)):
            continue
        if "id" in reply:
            yield f"GitHub gives both the id {reply['id']}", None, name
        others = {
            why: _parse_repo_name_from_github_json(reply.get(field))
            for field, why in _REPO_RELATION_BY_GITHUB_FIELD.items()
        }
        if isinstance(reply.get("mirror_url"), str):
            others["a mirror"] = canonicalize_repository_name(reply["mirror_url"])
        # GitHub answers for a former name with the present one.
        if reply is document and "__" in file.stem:
            others["renamed"] = canonicalize_repository_name(file.stem.replace("__", "/", 1))
        for why, other in others.items():
            yield from ((f"GitHub says: {why}", (name, other), member) for member in (name, other))


def _parse_repo_name_from_github_json(reply: object) -> str | None:
    if isinstance(reply, dict) and isinstance(reply.get("full_name"), str):
        return canonicalize_repository_name(str(reply.get("html_url") or reply["full_name"]))
    return None
