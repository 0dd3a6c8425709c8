"""Commit ids, and the URLs that lead to a commit or a clone."""

import re
from typing import NamedTuple

from heldout.custody.reservations.repository_names import canonical_name
from heldout.files.spelling import Misspelt, quoted

_HASH = "[0-9a-f]{7,64}"
# GitHub and its pull requests, GitLab, Gitea, Bitbucket, cgit and Gitiles.
_LINK = re.compile(
    r"([^\s?#]+?)(?:/-)?(?:/pull(?:-requests)?/[0-9]+)?/(?:commits?|\+)"
    rf"/?(?:/|\?(?:[^#]*&)?id=)({_HASH})(?![\w-])\S*",
    re.IGNORECASE,
)
_WEB = re.compile(r"https?://(?:[^/]*@)?([^?#]*)", re.IGNORECASE)
_LONGEST_LINK = 2000


class Link(NamedTuple):
    repository: str
    """The repository's URL, as it was written."""
    commit: str


def commit_link(text: str) -> Link | None:
    link = _LINK.fullmatch(text.strip()[:_LONGEST_LINK])
    return Link(link[1], link[2].lower()) if link and canonical_name(link[1]) else None


def commit_id(text: str) -> str:
    if not re.fullmatch(_HASH, word := text.strip().lower()):
        # A URL may hold a password.
        raise Misspelt(
            f"{quoted(text.rpartition('@')[2])} is not a commit id.",
            "Write 7 to 64 hexadecimal digits.",
            "bad_commit",
        )
    return word


def legible_commits(text: str) -> tuple[str, ...]:
    """Return whatever looks like a commit id in text that is otherwise unusable."""
    return tuple(dict.fromkeys(re.findall(rf"(?<![\w-]){_HASH}\b", text.lower())))


def clone_url(text: str) -> str | None:
    name = canonical_name(text) or ""
    if "/" not in name:
        return None
    if "." not in name.partition("/")[0]:
        return f"https://github.com/{name}"
    # The name has lost the port, the letter case and any "~", which a host may need.
    web = _WEB.match(text.strip())
    written = "https://" + "/".join(web[1].split("/")[: name.count("/") + 1]) if web else ""
    return written if canonical_name(written) == name else f"https://{name}"
