"""Detecting a repository's licence, and whether it is clearly permissive.

A wrong "permissive" publishes a name, and a wrong NOASSERTION costs a reviewer a keystroke, so
every doubt ends in NOASSERTION.
"""

import re
from collections.abc import Iterable, Mapping

from heldout.curation.licences import spdx
from heldout.curation.licences.licence_texts import is_permissive_title, licences_in
from heldout.curation.licences.package_licences import MANIFESTS, declared_in
from heldout.curation.licences.spdx import NOASSERTION
from heldout.files.spelling import Misspelt

PERMISSIVE = frozenset(
    (
        *("0BSD", "Apache-2.0", "BSD-2-Clause", "BSD-3-Clause", "BSL-1.0", "CC0-1.0", "ISC"),
        *("MIT", "MIT-0", "Unlicense", "Zlib"),
    )
)
LARGEST_FILE = 256 * 1024
_TEXT_FILE = re.compile("licen[cs]e|copying|unlicen[cs]e|mit-licen[cs]e", re.IGNORECASE)
_POINTER = re.compile("see licen[cs]e in (?:[.]/)?(.+)", re.IGNORECASE)
_INNERMOST = re.compile(r"\(([^()]*)\)")


def is_licence_file(name: str) -> bool:
    return name in MANIFESTS or bool(_TEXT_FILE.match(name))


def is_permissive(expression: str) -> bool:
    try:
        rest = spdx.licence(expression)
    except Misspelt:
        return False
    while "(" in rest:
        rest = _INNERMOST.sub(lambda group: "MIT" if _allows(group[1]) else NOASSERTION, rest)
    return _allows(rest)


def licence_of(files: Mapping[str, bytes]) -> str:
    """Return the SPDX expression, or NOASSERTION, that a repository's top-level files give."""
    picked = {name: data for name, data in files.items() if is_licence_file(name)}
    if any(len(data) > LARGEST_FILE for data in picked.values()):
        return NOASSERTION
    texts = {name: data.decode("utf-8-sig", "replace") for name, data in picked.items()}
    found = [licences_in(text) for name, text in texts.items() if name not in MANIFESTS]
    if not all(found):
        return NOASSERTION
    try:
        return _agreed(set[str]().union(*found), _declared(texts))
    except Misspelt:
        return NOASSERTION


def _allows(flat: str) -> bool:
    # AND binds more tightly than OR. A name with WITH or "+" is not in the list.
    return any(PERMISSIVE.issuperset(choice.split(" AND ")) for choice in flat.split(" OR "))


def _declared(texts: Mapping[str, str]) -> set[str]:
    declared = set()
    for name in MANIFESTS.keys() & texts.keys():
        for text in declared_in(name, texts[name]):
            pointer = _POINTER.fullmatch(text)
            if pointer and pointer[1] in texts.keys() - MANIFESTS.keys():
                continue
            try:
                declared.add(spdx.licence(text))
            except Misspelt:
                # "BSD License" names no one licence, and contradicts no permissive text.
                if not is_permissive_title(text):
                    raise
    return declared


def _agreed(found: set[str], declared: set[str]) -> str:
    if NOASSERTION in declared or not (found or declared):
        return NOASSERTION
    # Only a declaration can say that two texts are a choice, or that a later GPL will do.
    if len(declared) == 1 and _names(found) <= _names(declared):
        return min(declared)
    if declared and not all(map(is_permissive, found | declared)):
        return NOASSERTION
    # With no word on how they combine, all of them apply.
    return " AND ".join(
        f"({term})" if " OR " in term else term for term in sorted(found | declared)
    )


def _names(expressions: Iterable[str]) -> set[str]:
    return set(re.findall(r"[\w.-]+", re.sub("-only|-or-later", "", " ".join(expressions))))
