"""Finding any repository that text names by URL. A bare `a/b` cannot be told from a path."""

import re
from collections.abc import Iterator

from heldout.custody.reservations.repository_names import canonicalize_repository_name, is_forge_host

_URL_PATH_PATTERN = rb"[\w.~%/@-]{1,400}"
_REPOSITORY_URL_PATTERN = re.compile(
    rb"(?<![\w.-])(?:(?P<host>(?:[\w-]{1,63}\.){1,6}[a-z]{2,12})(?::[0-9]{1,5})?[/:]"
    + rb"|(?:github|gitlab|bitbucket):(?!/))"
    + _URL_PATH_PATTERN
    + rb"|uses:[ \t\"']{1,4}(?P<action>[\w-]{1,39}/[\w.-]{1,100})[\w./-]{0,200}@",
    re.IGNORECASE,
)
# Each pattern above needs one of these, which are much quicker to look for.
_REPOSITORY_URL_PREFILTER_PATTERN = re.compile(rb"git|bitbucket|codeberg|uses:")
# The forges' own pages, which look like owner/name.
_GIT_HOST_NON_REPO_PAGE_NAMES = {
    *("about", "advisories", "apps", "assets", "collections", "contact", "enterprise", "explore"),
    *("features", "groups", "help", "login", "marketplace", "notifications", "orgs", "search"),
    *("security", "settings", "site", "sponsors", "topics", "trending", "user-attachments"),
    "users",
}


def find_repository_urls(text: bytes) -> Iterator[tuple[int, str]]:
    lowered, end = text.lower(), 0
    while hint := _REPOSITORY_URL_PREFILTER_PATTERN.search(lowered, end):
        start = max(lowered.rfind(b"\n", end, hint.start()) + 1, end)
        end = lowered.find(b"\n", hint.end()) + 1 or len(lowered)
        for match in _REPOSITORY_URL_PATTERN.finditer(lowered[start:end]):
            if name := _parse_repository_url(match):
                yield start, name


def _parse_repository_url(match: re.Match[bytes]) -> str | None:
    word = (match["action"] or match[0]).decode().rstrip(".")
    host = (match["host"] or b"").decode()
    if host and not is_forge_host(host) and not re.search(r"\.git(/|@|$)", word):
        # A badge, or a page about a package, may hold a forge's URL.
        inner = _REPOSITORY_URL_PATTERN.search(match[0], len(host) + 1)
        return _parse_repository_url(inner) if inner else None
    name = canonicalize_repository_name(word)
    owner = (name or "").removeprefix(f"{host.removeprefix('www.')}/").partition("/")
    return name if owner[1] and owner[0] not in _GIT_HOST_NON_REPO_PAGE_NAMES else None
