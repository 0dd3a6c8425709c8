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

_OWNER_REPO_SEPARATOR_PATTERN = re.compile(r"(?<=[a-z0-9])(?:__|--|_1776_|_s_)(?=[a-z0-9.])")
_LOWERCASE_ADVISORY_ID_PATTERN = r"(?:ghsa(?:[-_][a-z0-9]{4}){3}|(?:cve|go|osv|pysec|rustsec)[-_][0-9]{4}[-_][0-9])"
_ADVISORY_ID_SEPARATOR_PATTERN = re.compile(rf"[-_.]+(?={_LOWERCASE_ADVISORY_ID_PATTERN})")
_CASE_ID_SUFFIX_PATTERN = re.compile(
    rf"[-_.](?:{_LOWERCASE_ADVISORY_ID_PATTERN}"
    r"|v?[0-9]+\.[0-9]"
    r"|(?=[a-f]*[0-9])[0-9a-f]{7,64}(?![a-z0-9])"
    r"|(?:pr|issue|bug)[-_]?[0-9]+(?![a-z0-9])"
    # A short number, or one that the case's own id follows, is more likely part of the name.
    rf"|(?:[0-9]{{3,}}|[0-9]{{2}}(?!-))(?![a-z0-9]|[-_.]{_LOWERCASE_ADVISORY_ID_PATTERN}|-[0-9]+(?:\.|$)))"
)
# An owner on GitHub has no dot or underscore, so what stands before one is not part of it.
_PREFIX_BEFORE_REPO_OWNER_PATTERN = re.compile(r".*[_.]|(?:.*-)?[0-9]+-")
_FILE_NAME_WORD_PATTERN = re.compile(r"[a-z0-9_.-]+")
_JOINED_REPO_NAME_HINT_PATTERN = re.compile(r"[-_](?:_(?<=[a-z0-9]__)[a-z0-9.]|-|1776_|s_|[0-9]{4}[-_])|ghsa")
_REPORT_FILE_EXTENSION_PATTERN = re.compile(r"(\.(sarif|jsonl?|csv|txt|md|diff|patch|zip|tar|t?gz|xz|bundle))+$")
_MAX_PATH_SEGMENT_CHARS = 255


def append_owner_slash_repo_spellings(text: str) -> str:
    """Return a path or a line, followed by each `owner/name` that it may stand for."""
    lowered = text.lower()
    spellings = [text]
    if "__" in text:
        slashed = _REPORT_FILE_EXTENSION_PATTERN.sub("", lowered).replace("__", "/")
        spellings += slashed, slashed.rpartition(".")[0]
    if _JOINED_REPO_NAME_HINT_PATTERN.search(lowered):
        spellings += (
            name for word in _FILE_NAME_WORD_PATTERN.findall(lowered) for name in _guess_repo_names_from_file_name(word)
        )
        if advisory := _ADVISORY_ID_SEPARATOR_PATTERN.search(lowered):
            spellings.append(lowered[: advisory.start()])
    return " ".join(spellings)


@lru_cache(maxsize=4096)
def _guess_repo_names_from_file_name(word: str) -> tuple[str, ...]:
    word = _REPORT_FILE_EXTENSION_PATTERN.sub("", word[:_MAX_PATH_SEGMENT_CHARS].rstrip("."))
    parts = _OWNER_REPO_SEPARATOR_PATTERN.split(word)
    if len(parts) == 1:
        # Before an advisory's id, any one separator may be the slash.
        advisory = _ADVISORY_ID_SEPARATOR_PATTERN.search(word)
        name = word[: advisory.start()] if advisory else ""
        return tuple(f"{name[:i]}/{name[i + 1 :]}" for i, c in enumerate(name) if c in "-_")
    before = _PREFIX_BEFORE_REPO_OWNER_PATTERN.match(parts[0])
    owners = {parts[0], parts[0][before.end() :] if before else parts[0]}
    names = []
    for i, part in enumerate(parts[1:], 1):
        ending = _CASE_ID_SUFFIX_PATTERN.search(part)
        name = part[: ending.start()] if ending else part
        names += ["/".join([owner, *parts[1:i], name]) for owner in owners]
    return tuple(names)
