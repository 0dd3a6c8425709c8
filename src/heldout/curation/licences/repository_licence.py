"""Detecting a repository's licence, and whether it is clearly permissive.

A wrong "permissive" publishes a name, and a wrong NOASSERTION costs a reviewer a keystroke, so
every doubt ends in NOASSERTION.
"""

import re
from collections.abc import Iterable, Mapping

from heldout.curation.licences import spdx
from heldout.curation.licences.licence_texts import is_permissive_title, match_licence_texts
from heldout.curation.licences.package_licences import MANIFEST_READERS, read_declared_licences
from heldout.curation.licences.spdx import NOASSERTION
from heldout.files.spelling import BadValue

PERMISSIVE_LICENCES = frozenset(
    (
        *("0BSD", "Apache-2.0", "BSD-2-Clause", "BSD-3-Clause", "BSL-1.0", "CC0-1.0", "ISC"),
        *("MIT", "MIT-0", "Unlicense", "Zlib"),
    )
)
MAX_LICENCE_FILE_BYTES = 256 * 1024
_LICENCE_FILE_NAME = re.compile("licen[cs]e|copying|unlicen[cs]e|mit-licen[cs]e", re.IGNORECASE)
_SEE_LICENCE_IN_FILE = re.compile("see licen[cs]e in (?:[.]/)?(.+)", re.IGNORECASE)
_INNER_PARENTHESES = re.compile(r"\(([^()]*)\)")


def is_licence_file(name: str) -> bool:
    return name in MANIFEST_READERS or bool(_LICENCE_FILE_NAME.match(name))


def is_permissive(expression: str) -> bool:
    try:
        rest = spdx.parse_licence(expression)
    except BadValue:
        return False
    while "(" in rest:
        rest = _INNER_PARENTHESES.sub(
            lambda group: "MIT" if _has_permissive_choice(group[1]) else NOASSERTION, rest
        )
    return _has_permissive_choice(rest)


def detect_licence(files: Mapping[str, bytes]) -> str:
    """Return the SPDX expression, or NOASSERTION, that a repository's top-level files give."""
    picked = {name: data for name, data in files.items() if is_licence_file(name)}
    if any(len(data) > MAX_LICENCE_FILE_BYTES for data in picked.values()):
        return NOASSERTION
    texts = {name: data.decode("utf-8-sig", "replace") for name, data in picked.items()}
    found = [
        match_licence_texts(text) for name, text in texts.items() if name not in MANIFEST_READERS
    ]
    if not all(found):
        return NOASSERTION
    try:
        return _reconcile_licences(set[str]().union(*found), _collect_declared_licences(texts))
    except BadValue:
        return NOASSERTION


def _has_permissive_choice(flat: str) -> bool:
    # AND binds more tightly than OR. A name with WITH or "+" is not in the list.
    return any(
        PERMISSIVE_LICENCES.issuperset(choice.split(" AND ")) for choice in flat.split(" OR ")
    )


def _collect_declared_licences(texts: Mapping[str, str]) -> set[str]:
    declared = set()
    for name in MANIFEST_READERS.keys() & texts.keys():
        for text in read_declared_licences(name, texts[name]):
            pointer = _SEE_LICENCE_IN_FILE.fullmatch(text)
            if pointer and pointer[1] in texts.keys() - MANIFEST_READERS.keys():
                continue
            try:
                declared.add(spdx.parse_licence(text))
            except BadValue:
                # "BSD License" names no one licence, and contradicts no permissive text.
                if not is_permissive_title(text):
                    raise
    return declared


def _reconcile_licences(found: set[str], declared: set[str]) -> str:
    if NOASSERTION in declared or not (found or declared):
        return NOASSERTION
    # Only a declaration can say that two texts are a choice, or that a later GPL will do.
    if len(declared) == 1 and _extract_licence_ids(found) <= _extract_licence_ids(declared):
        return min(declared)
    if declared and not all(map(is_permissive, found | declared)):
        return NOASSERTION
    # With no word on how they combine, all of them apply.
    return " AND ".join(
        f"({term})" if " OR " in term else term for term in sorted(found | declared)
    )


def _extract_licence_ids(expressions: Iterable[str]) -> set[str]:
    return set(re.findall(r"[\w.-]+", re.sub("-only|-or-later", "", " ".join(expressions))))
