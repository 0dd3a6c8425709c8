"""The canonical spelling of repository names, whose digests are the reservation keys."""

import re
from urllib.parse import unquote

from heldout.ledger.encoding import MAX_TEXT_FIELD_CHARS

_GITHUB_HOST = "github.com"
_GITHUB_HOSTS = {
    _GITHUB_HOST,
    "api.github.com",
    "codeload.github.com",
    "github.dev",
    "media.githubusercontent.com",
    "patch-diff.githubusercontent.com",
    "raw.github.com",
    "raw.githubusercontent.com",
    "ssh.github.com",
}
# On these, a repository is always owner/name, and what follows is a link into it.
_HOSTS_WITH_OWNER_REPO_PATHS = {_GITHUB_HOST, "bitbucket.org", "codeberg.org", "git.sr.ht"}
_GIT_HOST_BY_SHORTHAND = {
    "github": _GITHUB_HOST,
    "gh": _GITHUB_HOST,
    "gitlab": "gitlab.com",
    "bitbucket": "bitbucket.org",
}
_REPO_SUBPAGE_URL_SEGMENTS = {
    *("archive", "blame", "blob", "commit", "commits", "compare", "issues", "merge_requests"),
    *("src", "pull", "raw", "releases", "tags", "tree"),
}
_URL_PATTERN = re.compile(r"[a-z][a-z0-9+.-]*://(?:[^/]*@)?([^/:]*)(?::[0-9]*(?=/|$))?[/:]?(.*)")
_SCP_ADDRESS_PATTERN = re.compile(r"(?:[^/@]*@)?([^/:]+):(?:[0-9]+/(?=.*/))?(.*)")
_GIT_HOST_API_PATH_PATTERN = re.compile(
    r"(?:api/v[13]/)?repos/(.*)|2\.0/repositories/(.*)"
    # GitLab's API takes the whole path as one encoded segment, which text may show decoded.
    r"|api/v4/projects/(?:(?>([^/]*%2f[^/]*)).*|([^/]*/.*?)(?:/repository(?:/.*)?)?)"
)
_PACKAGE_URL_PREFIX_PATTERN = re.compile("^pkg:(github|gitlab|bitbucket)/")
# People with two accounts name a host like github.com-work in their ssh settings.
_SSH_HOST_ALIAS_PATTERN = re.compile(r"^(?:altssh\.)?(.+\.(?:com|org|net|io))(?:-[a-z0-9_-]+)?$")
_PATH_SEGMENT_PATTERN = re.compile("[a-z0-9_.-]+")


def canonicalize_repository_name(text: str) -> str | None:
    """Return a repository's canonical name, or None for text that names no repository.

    The name is in lower case: `owner/name` on GitHub, and `host/path` elsewhere. A single word is a
    team's own name for a repository. No name is longer than a `Text` field allows.
    """
    name = _normalize_repository_spelling(text)
    if name and len(name) > MAX_TEXT_FIELD_CHARS:
        return None
    # A name that would be respelt again, as `a/b.git` from `a/b.git.git` is, would have two keys.
    return name if name in (None, text) or _normalize_repository_spelling(name or "") == name else None


def _normalize_repository_spelling(text: str) -> str | None:
    host, path = _split_host_and_path(
        re.split("[?#]", _PACKAGE_URL_PREFIX_PATTERN.sub(r"\1:", text.strip().lower()))[0]
    )
    host = _SSH_HOST_ALIAS_PATTERN.sub(r"\1", host.rstrip("."))
    if host in ("media.githubusercontent.com", "patch-diff.githubusercontent.com"):
        path = path.partition("/")[2]
    api = _GIT_HOST_API_PATH_PATTERN.fullmatch(path)
    if api and (host.startswith("api.") or path.startswith("api/")):
        host, path = host.removeprefix("api."), api[api.lastindex or 0]
    host = _GITHUB_HOST if host in _GITHUB_HOSTS else host.removeprefix("www.")
    segments = _trim_url_path_to_repository([part.lstrip("~") for part in unquote(path).split("/") if part])
    if host in _HOSTS_WITH_OWNER_REPO_PATHS:
        segments = segments[:2] if len(segments) >= 2 else []
    # With no dot in it, a first part would be taken for an owner.
    is_bare = host in ("", _GITHUB_HOST)
    parts = segments if is_bare else [host if "." in host else f"{host}.local", *segments]
    # With no host, a third part could be a subgroup or a path in the repository.
    if is_bare and len(segments) > 1 and ("." in segments[0] or len(segments) > 2):
        return None
    if segments and all(_PATH_SEGMENT_PATTERN.fullmatch(part) and part.strip(".") for part in parts):
        return "/".join(parts)
    return None


def strip_repository_host(name: str) -> str:
    host, slash, rest = name.partition("/")
    return rest if slash and "." in host else name


def is_forge_host(host: str) -> bool:
    host = host.removeprefix("www.")
    known = host in _GITHUB_HOSTS or host.removeprefix("api.") in _HOSTS_WITH_OWNER_REPO_PATHS
    return known or bool(re.fullmatch(r"gitlab\.(com|.+\..+)", host))


def _split_host_and_path(text: str) -> tuple[str, str]:
    if match := _URL_PATTERN.fullmatch(text) or _SCP_ADDRESS_PATTERN.fullmatch(text):
        return _GIT_HOST_BY_SHORTHAND.get(match[1], match[1]), match[2].lstrip("/")
    first, slash, rest = text.partition("/")
    return (first, rest) if slash and "." in first else ("", text)


def _trim_url_path_to_repository(segments: list[str]) -> list[str]:
    # GitLab nests groups to any depth, so a name ends only where something marks its end.
    kept: list[str] = []
    for number, segment in enumerate(segments, 1):
        # At the very end, such a word may be the repository's own name.
        if len(kept) >= 2 and (segment == "-" or (segment in _REPO_SUBPAGE_URL_SEGMENTS and number < len(segments))):
            break
        kept.append(segment.partition("@")[0].removesuffix(".git"))
        if kept[-1] != segment:
            break
    return kept
