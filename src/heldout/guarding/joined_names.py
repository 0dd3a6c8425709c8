"""Reading `owner/name` out of what benchmarks call their folders, files and images.

A file's name cannot hold a slash, so they join the two parts, and add what tells cases apart:

    acme__widget_CVE-2030-0001_1.2.3            CWE-Bench-Java
    acme__widget-1234                           SWE-bench
    sweb.eval.x86_64.acme_1776_widget-1234      its images, which others write with _s_
    acme__widget.0a1b2c3d.func_basic__x         with a commit

Only such an ending is taken off, so that `acme__widget-tools` stays another repository.
"""

import re
from functools import lru_cache

_OWNER_NAME_SEPARATOR = re.compile(r"(?<=[a-z0-9])(?:__|--|_1776_|_s_)(?=[a-z0-9.])")
_ADVISORY_ID = r"(?:ghsa(?:[-_][a-z0-9]{4}){3}|(?:cve|go|osv|pysec|rustsec)[-_][0-9]{4}[-_][0-9])"
_BEFORE_ADVISORY_ID = re.compile(rf"[-_.]+(?={_ADVISORY_ID})")
_CASE_ID_SUFFIX = re.compile(
    rf"[-_.](?:{_ADVISORY_ID}"
    r"|v?[0-9]+\.[0-9]"
    r"|(?=[a-f]*[0-9])[0-9a-f]{7,64}(?![a-z0-9])"
    r"|(?:pr|issue|bug)[-_]?[0-9]+(?![a-z0-9])"
    # A short number, or one that the case's own id follows, is more likely part of the name.
    rf"|(?:[0-9]{{3,}}|[0-9]{{2}}(?!-))(?![a-z0-9]|[-_.]{_ADVISORY_ID}|-[0-9]+(?:\.|$)))"
)
# An owner on GitHub has no dot or underscore, so what stands before one is not part of it.
_PREFIX_BEFORE_OWNER = re.compile(r".*[_.]|(?:.*-)?[0-9]+-")
_PATH_WORD = re.compile(r"[a-z0-9_.-]+")
_SEPARATOR_HINT = re.compile(r"[-_](?:_(?<=[a-z0-9]__)[a-z0-9.]|-|1776_|s_|[0-9]{4}[-_])|ghsa")
_REPORT_EXTENSIONS = re.compile(
    r"(\.(sarif|jsonl?|csv|txt|md|diff|patch|zip|tar|t?gz|xz|bundle))+$"
)
_MAX_WORD_CHARS = 255


def expand_joined_names(text: str) -> str:
    """Return a path or a line, followed by each `owner/name` that it may stand for."""
    lowered = text.lower()
    spellings = [text]
    if "__" in text:
        slashed = _REPORT_EXTENSIONS.sub("", lowered).replace("__", "/")
        spellings += slashed, slashed.rpartition(".")[0]
    if _SEPARATOR_HINT.search(lowered):
        spellings += (
            name for word in _PATH_WORD.findall(lowered) for name in _guess_repo_names(word)
        )
        if advisory := _BEFORE_ADVISORY_ID.search(lowered):
            spellings.append(lowered[: advisory.start()])
    return " ".join(spellings)


@lru_cache(maxsize=4096)
def _guess_repo_names(word: str) -> tuple[str, ...]:
    word = _REPORT_EXTENSIONS.sub("", word[:_MAX_WORD_CHARS].rstrip("."))
    parts = _OWNER_NAME_SEPARATOR.split(word)
    if len(parts) == 1:
        # Before an advisory's id, any one separator may be the slash.
        advisory = _BEFORE_ADVISORY_ID.search(word)
        name = word[: advisory.start()] if advisory else ""
        return tuple(f"{name[:i]}/{name[i + 1 :]}" for i, c in enumerate(name) if c in "-_")
    before = _PREFIX_BEFORE_OWNER.match(parts[0])
    owners = {parts[0], parts[0][before.end() :] if before else parts[0]}
    names = []
    for i, part in enumerate(parts[1:], 1):
        ending = _CASE_ID_SUFFIX.search(part)
        name = part[: ending.start()] if ending else part
        names += ["/".join([owner, *parts[1:i], name]) for owner in owners]
    return tuple(names)
