"""Finding the files in which a fix's commit only raises a version number."""

import re

from heldout.curation.sealed_records import CandidateSecurityFix

_DIFF_FILE_HEADER_PATTERN = re.compile(r"(?m)^--- (?:a/.*|/dev/null)\n\+\+\+ (?:b/(.*)|/dev/null)$")
_VERSION_ASSIGNMENT_PATTERN = re.compile(
    r"""(?i)[-+]\s*((export |const |let |var )+|(module\.)?exports\.)?_*version(_info)?_*"""
    r"""\s*[=:]\s*(["']v?\d[\w.+-]*["']|\(\d[\d, ]*\))[,;]?\s*"""
)


def find_version_bump_only_files(candidate: CandidateSecurityFix) -> list[str]:
    """Return the paths of the files in which a candidate's diff only changes a version number.

    There are none if the fix would be left with no site, since the number may then be the flaw.
    """
    _, *pieces = _DIFF_FILE_HEADER_PATTERN.split(candidate.patch)
    files = zip(pieces[::2], pieces[1::2], strict=True)
    bumps = {path for path, diff in files if _is_diff_only_a_version_bump(diff)}
    if all(site.path in bumps for site in candidate.vulnerable):
        return []
    return sorted(bumps.intersection(site.path for site in candidate.list_patched_function_locations()))


def _is_diff_only_a_version_bump(diff: str) -> bool:
    # A line that starts with a bracket says that the diff was cut, or is not shown.
    changed = [line for line in diff.split("\n") if line.startswith(("+", "-", "["))]
    return bool(changed) and all(map(_VERSION_ASSIGNMENT_PATTERN.fullmatch, changed))
