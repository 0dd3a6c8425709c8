"""A family contract in TOML: one of the user's, or one that heldout ships."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, get_args

from heldout.config.sections import Section, plain_text
from heldout.custody.plans.contracts import (
    WORD,
    Conclusion,
    Contract,
    Field,
    Need,
    Residual,
    Ruling,
    Type,
)
from heldout.errors import BadInput, format_list
from heldout.files import spelling
from heldout.files.file_io import read_toml

_SHIPPED = Path(__file__).with_name("contracts")
WORD_RULE = "up to 64 lower-case letters, digits and underscores, from a letter"


def shipped() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_SHIPPED.glob("*.toml"))}


def read_contract(name: str, folder: Path) -> Contract:
    """`name` is a shipped contract's, or the path of a .toml file from `folder`."""
    path = folder / plain_text(name) if name.lower().endswith(".toml") else shipped().get(name)
    if path is None:
        raise BadInput(
            "bad_contract",
            f"heldout ships no contract {spelling.quoted(name)}, only {format_list(shipped())}.",
            "Give one of those, or the path of a .toml file.",
        )
    top = Section(path, "", read_toml(path), *Contract.__struct_fields__, reason="bad_contract")
    contract = _contract(top)
    for key, cause in contract.contradictions():
        raise top.error(key, cause, "See docs/evidence.md.")
    return contract


def _contract(top: Section) -> Contract:
    with top.at("name"):
        name = spelling.family(top.text("name"))
    with top.at("cwes"):
        cwes = spelling.all_cwes(map(str, top.get("cwes", list)))
    with top.at("ecosystems"):
        ecosystems = tuple(sorted({*map(spelling.ecosystem, top.texts("ecosystems"))}))
    if not (cwes and ecosystems):
        key = "ecosystems" if cwes else "cwes"
        raise top.error(key, "it is missing or empty.", "List what the contract is for.")
    transitions, reasons = top.section("transitions"), top.section("reasons")
    return Contract(
        name=name,
        version=top.number("version", top.get("version", int), 0, 10**9),
        cwes=cwes,
        ecosystems=ecosystems,
        parts=_words(top, "parts"),
        objects=_words(top, "objects"),
        constraints=_words(top, "constraints"),
        transitions={key: _choice(transitions, key, Need) for key in _keys(transitions)},
        decisions={key: _ruling(own) for key, own in _tables(top, "decisions", Ruling)},
        reasons={key: reasons.text(key) for key in _keys(reasons)},
        fields={key: _field(own) for key, own in _tables(top, "fields", Field)} or None,
        residuals={key: _residual(own) for key, own in _tables(top, "residuals", Residual)} or None,
    )


def _ruling(own: Section) -> Ruling:
    needs = _words(own, "parts"), _words(own, "constraints")
    return Ruling(_choice(own, "outcome", Conclusion), *needs)


def _field(own: Section) -> Field:
    return Field(_choice(own, "type", Type), _words(own, "words"), own.get("optional", bool, False))


def _residual(own: Section) -> Residual:
    answers, needs = own.section("answers"), _words(own, "needs")
    if not needs or len(answers.values) < 2:
        key = "answers" if needs else "needs"
        raise own.error(key, "it has too few.", "Give a transition, and two answers or more.")
    return Residual(own.text("asks"), needs, {key: answers.text(key) for key in _keys(answers)})


def _tables(top: Section, key: str, shape: Any) -> Iterator[tuple[str, Section]]:
    tables = top.section(key)
    return ((name, tables.section(name, *shape.__struct_fields__)) for name in _keys(tables))


def _choice(section: Section, key: str, choices: Any) -> Any:
    if (word := section.values.get(key)) not in get_args(choices):
        cause = "it is missing, or none of the words for it."
        raise section.error(
            key, cause, f"Use one of these, in quotes: {format_list(get_args(choices))}."
        )
    return word


def _keys(section: Section) -> list[str]:
    return [_checked(section, key, [key])[0] for key in sorted(section.values)]


def _words(section: Section, key: str) -> tuple[str, ...]:
    return tuple(sorted({*_checked(section, key, section.texts(key))}))


def _checked(section: Section, key: str, words: Sequence[str]) -> Sequence[str]:
    for word in (word for word in words if not re.fullmatch(WORD, word)):
        raise section.error(key, f"{spelling.quoted(word)} is not a word.", f"Use {WORD_RULE}.")
    return words
