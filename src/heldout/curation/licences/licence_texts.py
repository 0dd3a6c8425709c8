"""Recognising the licences in a file by matching their texts word for word.

The texts are choosealicense.com's, as `identify` ships them. Its own matcher allows 5% of a text
to differ, which lets a rider such as "for Good, not Evil" pass for MIT.
"""

import re
from collections.abc import Iterator
from functools import cache
from itertools import dropwhile

from identify.vendor.licenses import LICENSES

_URL_OR_EMAIL_PATTERN = re.compile(r"https?://[^\s<>()\[\]]+|(?<![\w.+-])[\w.+-]+@[\w.-]+")
_LIST_ITEM_NUMBER_PATTERN = re.compile(r"^[ \t(]*[0-9][.)]\s", re.MULTILINE)
_LICENCE_TITLE_WORDS = frozenset(
    """the this is project software licensed released under license licenses agreement version
    mit expat isc bsd new revised simplified modified clause apache zlib unlicense osi approved
    iscl 0 2 3 all rights reserved""".split()  # noqa: SIM905
)
_PERMISSIVE_LICENCE_WORDS = frozenset(("mit", "isc", "bsd", "apache", "zlib", "unlicense"))
_COPYRIGHT_NOTICE_PATTERN = re.compile(r"(\w+ ){0,2}copyright\b|(c )?(19|20)[0-9]{2}\b")
_COPYRIGHT_BOILERPLATE_WORDS = frozenset(("copyright", "c", "and", "contributors", "address", "present", "inc"))
_RESTRICTIVE_LICENCE_WORD_PATTERN = re.compile(
    r"\b(not?|non\w*|only|use[sd]?|may|must|shall|except|unless|without|\w*commercial\w*|commons"
    r"|proprietary|confidential|prohibit\w*|forbid\w*|restrict\w*|[al]?gpl\w*|licens\w*)\b"
)
_MAX_COPYRIGHT_HOLDER_WORDS = 8
_COPYRIGHT_HOLDER_PATTERN = rf"(?:\w+ ){{1,{_MAX_COPYRIGHT_HOLDER_WORDS}}}?"
# Where a holder writes their own name, and wordings that SPDX's templates also allow.
_VARIANT_REGEX_BY_LICENCE_PHRASE = {
    "the authors or copyright holders be": f"(?:{_COPYRIGHT_HOLDER_PATTERN})be",
    "the copyright holders and contributors as is": f"(?:{_COPYRIGHT_HOLDER_PATTERN})as is",
    "the copyright holder or contributors be": f"(?:{_COPYRIGHT_HOLDER_PATTERN})be",
    "neither the name of the copyright holder nor the names of its contributors may": (
        f"(?:neither the names? of {_COPYRIGHT_HOLDER_PATTERN}nor the "
        f"names of {_COPYRIGHT_HOLDER_PATTERN}may"
        f"|the names? of {_COPYRIGHT_HOLDER_PATTERN}may not)"
    ),
    "license at address": "license at (?:apache org licenses license 2 0 )?address",
    "and or distribute this": "and (?:or )?distribute this",
    "permission notice shall": "permission notice (?:including the next paragraph )?shall",
}
# What follows the terms says how to apply them, and projects keep it, cut it or fill it in.
_LICENCE_APPENDIX_PATTERN = re.compile(r"end of terms and conditions|copyright yyyy name of copyright owner")


def identify_licences_in_text(text: str) -> set[str]:
    """Return the SPDX ids of the licences in a text, or none if the text has any other terms."""
    lines = "\n".join(_normalize_licence_lines(text))
    flat, found = lines.replace("\n", " "), set()
    for name, opening, wording in _build_licence_patterns():
        while opening in flat and (match := re.search(wording, flat)):
            start, end = match.span()
            flat, lines = (f"{copy[:start]}\n{copy[end:]}" for copy in (flat, lines))
            found.add(name)
    rest = _LICENCE_APPENDIX_PATTERN.sub("", lines).split("\n")
    return found if all(_is_licence_title_or_copyright(line.strip()) for line in rest) else set()


def is_permissive_licence_title(text: str) -> bool:
    words = set(" ".join(_normalize_licence_lines(text)).split())
    return words <= _LICENCE_TITLE_WORDS and bool(words & _PERMISSIVE_LICENCE_WORDS)


def _normalize_licence_lines(text: str) -> list[str]:
    # Only words are kept, so that wrapping, quotes, bullets and Markdown do not count.
    text = _LIST_ITEM_NUMBER_PATTERN.sub("", _URL_OR_EMAIL_PATTERN.sub(" address ", text.casefold()))
    text = text.replace("©", " copyright ").replace("licence", "license")
    return [words for line in text.splitlines() if (words := " ".join(re.findall(r"[^\W_]+", line)))]


def _is_licence_title_or_copyright(line: str) -> bool:
    words = line.split()
    if _LICENCE_TITLE_WORDS.issuperset(words):
        return True
    names = [w for w in words if not (w.isdigit() or w in _COPYRIGHT_BOILERPLATE_WORDS or w in _LICENCE_TITLE_WORDS)]
    return (
        bool(_COPYRIGHT_NOTICE_PATTERN.match(line))
        and len(names) <= _MAX_COPYRIGHT_HOLDER_WORDS
        and not _RESTRICTIVE_LICENCE_WORD_PATTERN.search(line)
    )


@cache
def _build_licence_patterns() -> list[tuple[str, str, str]]:
    """Return each known licence's id, opening words and regex."""
    # The opening words spare compiling a pattern that cannot match.
    # The longest go first, since one licence may hold another's words.
    parts = sorted(_split_licence_texts_at_appendix(), key=lambda part: -len(part[1]))
    return [(name, text[:25], _make_licence_regex(text)) for name, text in parts]


def _split_licence_texts_at_appendix() -> Iterator[tuple[str, str]]:
    for name, text in LICENSES:
        body = " ".join(dropwhile(_is_licence_title_or_copyright, _normalize_licence_lines(text)))
        yield from ((name, part.strip()) for part in _LICENCE_APPENDIX_PATTERN.split(body) if part.strip())


def _make_licence_regex(words: str) -> str:
    for usual, variable in _VARIANT_REGEX_BY_LICENCE_PHRASE.items():
        words = words.replace(usual, variable)
    return rf"{words}\b"
