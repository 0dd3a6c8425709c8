"""Finding a repository in a folder of clones, and fetching one into that folder."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from heldout.clones import git
from heldout.clones.clone import Clone
from heldout.errors import BadInput
from heldout.paths import PathName, find_heldout_xdg_folder

_CLONABLE_URL_PATTERN = re.compile(r"https://[^/@\s]+/[^\s?#]+|file:///[^\x00-\x1f]+")
# What `git clone --bare` writes. Any other setting could name a program, or another source.
_BARE_CLONE_CONFIG_PATTERN = re.compile(
    r"core\.(repositoryformatversion|filemode|bare|ignorecase|precomposeunicode|symlinks)"
    r"|extensions\.(objectformat|refstorage)|remote\.origin\.url"
)
# Git's upkeep would drop a fix that its branch no longer reaches.
_GIT_NO_GC_SETTINGS = ("gc.auto=0", "maintenance.auto=false")
_GIT_HTTP_TIMEOUT_SETTINGS = ("http.lowSpeedLimit=1", "http.lowSpeedTime=120")


def choose_clones_folder(clones: PathName | None, fetch: bool) -> Path:
    if clones is not None:
        if not (fetch or Path(clones).is_dir()):
            raise BadInput("unusable_file", f"{clones} is not a folder.", "Check --clones.")
        return Path(clones)
    if not fetch:
        raise BadInput(
            "no_clones",
            "This needs a clone of each repository.",
            "Give --clones DIR, with each at DIR/owner/name, or --fetch to clone into a cache.",
        )
    advice = "Give --clones DIR as well, or set XDG_CACHE_HOME to the full path of a folder."
    if not (user_cache := find_heldout_xdg_folder("XDG_CACHE_HOME", ".cache")):
        raise BadInput("no_clones", "This user has no home folder to keep clones in.", advice)
    cache = user_cache / "clones"
    try:
        # It is private, since its folders are named after the held-out repositories.
        cache.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        message = f"{cache} cannot be made: {error.strerror}."
        raise BadInput("unusable_file", message, advice) from None
    return cache


def find_git_clone_path(folder: Path, name: str) -> Path | None:
    """Find the clone at `folder/[host/]owner/name`, in any letter case, perhaps with `.git`."""
    *owners, last = name.split("/")
    places = [folder]
    for owner in owners:
        places = [child for place in places for child in _find_child_paths_ignoring_case(place, owner)]
    endings = last, f"{last}.git"
    found = [child for end in endings for place in places for child in _find_child_paths_ignoring_case(place, end)]
    return next(filter(_is_git_clone, found), None)


def create_or_update_bare_clone(url: str, target: Path) -> None:
    """Make `target` a bare clone with all branches and tags, or bring it up to date."""
    if not _CLONABLE_URL_PATTERN.fullmatch(url):
        # Not quoted: it may hold a password.
        raise BadInput(
            "bad_url",
            "Only an https:// or file:// URL with no user name in it can be cloned.",
            "Clone it yourself, into the folder of clones.",
        )
    try:
        if not os.path.lexists(target):
            _create_bare_clone(url, target.absolute())
            return
    except OSError as error:
        message = f"{target} cannot be written: {error.strerror}."
        raise BadInput("unusable_file", message, "Choose another folder.") from None
    _require_plain_bare_clone(url, target)
    branches, tags = "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"
    fetch = ("fetch", "--quiet", "--prune", "--no-recurse-submodules")
    _run_git_clone_or_fetch(url, f"--git-dir={target}", *fetch, "--", url, branches, tags)


def _create_bare_clone(url: str, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".cloning-", dir=target.parent) as temporary:
        new = Path(temporary, "clone")
        _run_git_clone_or_fetch(url, "clone", "--quiet", "--bare", "--template=", "--", url, str(new))
        try:
            new.rename(target)
        except OSError:
            # Another process may have got there first.
            if not _is_git_clone(target):
                raise


def _require_plain_bare_clone(url: str, target: Path) -> None:
    _, out, _ = git.run_isolated_git("config", f"--file={target / 'config'}", "--list", "-z")
    settings = [os.fsdecode(row).partition("\n") for row in out.split(b"\0")[:-1]]
    sources = [_normalize_url(value) for name, _, value in settings if name == "remote.origin.url"]
    is_plain = all(_BARE_CLONE_CONFIG_PATTERN.fullmatch(name) for name, _, _ in settings)
    if sources != [_normalize_url(url)] or not is_plain or (target / "commondir").exists():
        raise BadInput(
            "not_a_cache",
            f"{target} is not a plain, bare clone of {url}, so it is left as it is.",
            "Fetch in it yourself, or move it away.",
        )


def _run_git_clone_or_fetch(url: str, *arguments: str) -> None:
    settings = [word for setting in _GIT_NO_GC_SETTINGS + _GIT_HTTP_TIMEOUT_SETTINGS for word in ("-c", setting)]
    code, _, error = git.run_isolated_git(*settings, *arguments, protocol=url.partition(":")[0])
    if code:
        raise BadInput(
            "fetch_failed",
            f"{url} cannot be fetched: git says: {error}.",
            "Check the address. Clone a private repository yourself.",
        )


def _normalize_url(url: str) -> str:
    return url.casefold().rstrip("/").removesuffix(".git")


def _find_child_paths_ignoring_case(folder: Path, name: str) -> list[Path]:
    try:
        found = [child for child in folder.iterdir() if child.name.casefold() == name.casefold()]
    except OSError:
        return []
    return sorted(found, key=lambda child: (child.name != name, child.name))


def _is_git_clone(folder: Path) -> bool:
    inner, head, objects = (os.path.lexists(folder / part) for part in (".git", "HEAD", "objects"))
    return inner or (head and objects)


@contextmanager
def open_git_clone(folder: Path, name: str, fetch_from: str | None = None) -> Iterator[Clone]:
    found = find_git_clone_path(folder, name)
    if fetch_from:
        try:
            create_or_update_bare_clone(fetch_from, found or folder / name)
        except BadInput as error:
            # Someone's own clone is read as it is.
            if error.reason != "not_a_cache" or not found:
                raise
    if not (found := found or find_git_clone_path(folder, name)):
        raise BadInput("no_clone", f"{folder} has no clone of {name}.", "Clone it, or give --fetch.")
    with Clone(found) as clone:
        yield clone
