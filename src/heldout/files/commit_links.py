"""Commit ids, and the URLs that lead to a commit or a clone."""

import re
from typing import NamedTuple

from heldout.custody.reservations.repository_names import canonicalize_repository_name
from heldout.files.spelling import BadValue, quote_value

_COMMIT_HASH_PATTERN = "[0-9a-f]{7,64}"
# GitHub and its pull requests, GitLab, Gitea, Bitbucket, cgit and Gitiles.
_COMMIT_URL_PATTERN = re.compile(
    r"([^\s?#]+?)(?:/-)?(?:/pull(?:-requests)?/[0-9]+)?/(?:commits?|\+)"
    rf"/?(?:/|\?(?:[^#]*&)?id=)({_COMMIT_HASH_PATTERN})(?![\w-])\S*",
    re.IGNORECASE,
)
_HTTP_URL_PATTERN = re.compile(r"https?://(?:[^/]*@)?([^?#]*)", re.IGNORECASE)
_MAX_URL_CHARS = 2000


class ParsedCommitUrl(NamedTuple):
    repository: str
    """The repository's URL, as it was written."""
    commit: str


def parse_commit_url(text: str) -> ParsedCommitUrl | None:
    link = _COMMIT_URL_PATTERN.fullmatch(text.strip()[:_MAX_URL_CHARS])
    return ParsedCommitUrl(link[1], link[2].lower()) if link and canonicalize_repository_name(link[1]) else None


def parse_commit_id(text: str) -> str:
    if not re.fullmatch(_COMMIT_HASH_PATTERN, word := text.strip().lower()):
        # A URL may hold a password.
        raise BadValue(
            f"{quote_value(text.rpartition('@')[2])} is not a commit id.",
            "Write 7 to 64 hexadecimal digits.",
            "bad_commit",
        )
    return word


def find_commit_hashes_in_text(text: str) -> tuple[str, ...]:
    """Return whatever looks like a commit id in text that is otherwise unusable."""
    return tuple(dict.fromkeys(re.findall(rf"(?<![\w-]){_COMMIT_HASH_PATTERN}\b", text.lower())))


def derive_clone_url(text: str) -> str | None:
    name = canonicalize_repository_name(text) or ""
    if "/" not in name:
        return None
    if "." not in name.partition("/")[0]:
        return f"https://github.com/{name}"
    # The name has lost the port, the letter case and any "~", which a host may need.
    web = _HTTP_URL_PATTERN.match(text.strip())
    written = "https://" + "/".join(web[1].split("/")[: name.count("/") + 1]) if web else ""
    return written if canonicalize_repository_name(written) == name else f"https://{name}"
