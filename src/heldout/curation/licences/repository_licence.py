"""Detecting a repository's licence, and whether it is clearly permissive.

A wrong "permissive" publishes a name, and a wrong NOASSERTION costs a reviewer a keystroke, so
every doubt ends in NOASSERTION.
"""

import re
from collections.abc import Iterable, Mapping

from heldout.curation.licences import spdx
from heldout.curation.licences.licence_texts import identify_licences_in_text, is_permissive_licence_title
from heldout.curation.licences.package_licences import LICENCE_READER_BY_PACKAGE_FILE, read_declared_licences
from heldout.curation.licences.spdx import SPDX_NOASSERTION
from heldout.files.spelling import BadValue

PERMISSIVE_LICENCES = frozenset(
    (
        *("0BSD", "Apache-2.0", "BSD-2-Clause", "BSD-3-Clause", "BSL-1.0", "CC0-1.0", "ISC"),
        *("MIT", "MIT-0", "Unlicense", "Zlib"),
    )
)
MAX_LICENCE_FILE_BYTES = 256 * 1024
_LICENCE_FILE_NAME_PATTERN = re.compile("licen[cs]e|copying|unlicen[cs]e|mit-licen[cs]e", re.IGNORECASE)
_SEE_LICENCE_IN_FILE_PATTERN = re.compile("see licen[cs]e in (?:[.]/)?(.+)", re.IGNORECASE)
_INNERMOST_PARENTHESES_PATTERN = re.compile(r"\(([^()]*)\)")


def is_licence_file(name: str) -> bool:
    return name in LICENCE_READER_BY_PACKAGE_FILE or bool(_LICENCE_FILE_NAME_PATTERN.match(name))


def is_permissive_licence(expression: str) -> bool:
    try:
        rest = spdx.normalize_spdx_expression(expression)
    except BadValue:
        return False
    while "(" in rest:
        rest = _INNERMOST_PARENTHESES_PATTERN.sub(
            lambda group: "MIT" if _has_permissive_licence_option(group[1]) else SPDX_NOASSERTION, rest
        )
    return _has_permissive_licence_option(rest)


def detect_licence(files: Mapping[str, bytes]) -> str:
    """Return the SPDX expression, or NOASSERTION, that a repository's top-level files give."""
    picked = {name: data for name, data in files.items() if is_licence_file(name)}
    if any(len(data) > MAX_LICENCE_FILE_BYTES for data in picked.values()):
        return SPDX_NOASSERTION
    texts = {name: data.decode("utf-8-sig", "replace") for name, data in picked.items()}
    found = [
        identify_licences_in_text(text) for name, text in texts.items() if name not in LICENCE_READER_BY_PACKAGE_FILE
    ]
    if not all(found):
        return SPDX_NOASSERTION
    try:
        return _merge_found_and_declared_licences(set[str]().union(*found), _collect_declared_licences(texts))
    except BadValue:
        return SPDX_NOASSERTION


def _has_permissive_licence_option(flat: str) -> bool:
    # AND binds more tightly than OR. A name with WITH or "+" is not in the list.
    return any(PERMISSIVE_LICENCES.issuperset(choice.split(" AND ")) for choice in flat.split(" OR "))


def _collect_declared_licences(texts: Mapping[str, str]) -> set[str]:
    declared = set()
    for name in LICENCE_READER_BY_PACKAGE_FILE.keys() & texts.keys():
        for text in read_declared_licences(name, texts[name]):
            pointer = _SEE_LICENCE_IN_FILE_PATTERN.fullmatch(text)
            if pointer and pointer[1] in texts.keys() - LICENCE_READER_BY_PACKAGE_FILE.keys():
                continue
            try:
                declared.add(spdx.normalize_spdx_expression(text))
            except BadValue:
                # "BSD License" names no one licence, and contradicts no permissive text.
                if not is_permissive_licence_title(text):
                    raise
    return declared


def _merge_found_and_declared_licences(found: set[str], declared: set[str]) -> str:
    if SPDX_NOASSERTION in declared or not (found or declared):
        return SPDX_NOASSERTION
    # Only a declaration can say that two texts are a choice, or that a later GPL will do.
    if len(declared) == 1 and _extract_licence_ids(found) <= _extract_licence_ids(declared):
        return min(declared)
    if declared and not all(map(is_permissive_licence, found | declared)):
        return SPDX_NOASSERTION
    # With no word on how they combine, all of them apply.
    return " AND ".join(f"({term})" if " OR " in term else term for term in sorted(found | declared))


def _extract_licence_ids(expressions: Iterable[str]) -> set[str]:
    return set(re.findall(r"[\w.-]+", re.sub("-only|-or-later", "", " ".join(expressions))))
