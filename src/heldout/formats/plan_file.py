"""The plan file. A key that heldout does not know is refused: it may be a misspelt claim."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar

from heldout.custody.census import Metric
from heldout.custody.gates import MEASURES
from heldout.custody.terms import CONFIDENCE, FRACTION, Arm, ArmFile, Match, RuleFamily, Terms
from heldout.errors import BadInput, some
from heldout.formats import spelling
from heldout.formats.builds import digest_of
from heldout.formats.files import read_toml
from heldout.formats.spelling import Misspelt
from heldout.ledger.records import LONGEST_TEXT

Value = TypeVar("Value")

_GATED: tuple[Metric, ...] = (
    "recall",
    "false_alarm_rate",
    "precision",
    "pair_accuracy",
    "ordinary_alarm_rate",
)
_KINDS: dict[type, str] = {
    str: "text in quotes",
    bool: "true or false",
    int: "a whole number",
    list: "a list in [ ]",
    dict: "a table",
}


class _Section:
    """One table of the file, which knows its own place."""

    def __init__(self, path: Path, name: str, values: dict[str, Any], *keys: str) -> None:
        self.path, self.name, self.values = path, name, values
        for key in values if keys else ():
            if key not in keys:
                close = get_close_matches(key.lower(), keys, 1)
                advice = f'Did you mean "{close[0]}"?' if close else f"Use: {some(keys, 12)}."
                raise self.error(key, "there is no such key here.", advice)

    def get(self, key: str, kind: type[Value], default: Value | None = None) -> Value:
        value = self.values.get(key, default)
        if value is None:
            raise self.error(key, "it is missing.", f"Add it, as {_KINDS[kind]}.")
        if type(value) is not kind:
            raise self.error(key, f"this must be {_KINDS[kind]}.", "Correct it.")
        return value

    def text(self, key: str) -> str:
        with self.at(key):
            return _text(self.get(key, str).strip())

    def texts(self, key: str) -> list[str]:
        items = self.get(key, list, [])
        if not all(isinstance(item, str) for item in items):
            raise self.error(key, "each item must be text in quotes.", "Correct it.")
        return items

    def decimal(self, key: str, pattern: str, span: str) -> str:
        text = str(self.values[key])
        number = re.fullmatch(r"[0-9]*\.?[0-9]{1,20}(E-[0-9])?", text)
        plain = f"{Decimal(text).normalize():f}" if number else ""
        if not re.fullmatch(pattern, plain):
            raise self.error(key, f"{spelling.quoted(text)} is not a number {span}.", "Correct it.")
        return plain

    def section(self, key: str, *keys: str) -> "_Section":
        return _Section(self.path, f"{self.name}{key}.", self.get(key, dict, {}), *keys)

    @contextmanager
    def at(self, key: str) -> Iterator[None]:
        """Gives the key's place to an error about its value."""
        try:
            yield
        except BadInput as error:
            if error.reason == "bad_plan":
                raise
            message = f"{self.path}, {self.name}{key}: {error.message}"
            reason = "bad_plan" if error.reason == "bad_value" else error.reason
            raise BadInput(reason, message, error.advice) from None

    def error(self, key: str, cause: str, advice: str) -> BadInput:
        return BadInput("bad_plan", f"{self.path}, {self.name}{key}: {cause}", advice)


def read_plan(path: Path, *, rehearsal: bool = False, draft: bool = False) -> Terms:
    """A rehearsal needs only the arms and the matching rule, and a draft only scopes and gates."""
    keys = "name", "population", "scopes", "accept_public", "confidence", "match", "gates", "arms"
    top = _Section(path, "", read_toml(path), *keys)
    needed = ("scopes", "gates") if draft else ("name", "population", "scopes", "gates", "arms")
    for key in ("arms",) if rehearsal else needed:
        if not top.values.get(key):
            raise top.error(key, "it is missing or empty.", "A plan needs it. See docs/files.md.")
    confidence = "0.95"
    if "confidence" in top.values:
        confidence = top.decimal("confidence", CONFIDENCE, "from 0.5 to 0.999999")
    arms = top.section("arms")
    with top.at("name"):
        name = spelling.name(top.get("name", str, "rehearsal"), "a plan")
    with top.at("population"):
        population = spelling.name(top.get("population", str, "development"), "a population")
    with top.at("scopes"):
        scopes = tuple(sorted({spelling.scope(scope) for scope in top.texts("scopes")}))
    return Terms(
        name=name,
        population=population,
        scopes=scopes,
        accept_public=top.get("accept_public", bool, False),
        match=_match(top.section("match", "lines", "any_family")),
        gates=_gates(top.section("gates", *_GATED)),
        confidence=confidence,
        arms={arm: _arm(arms, arm, rehearsal or draft) for arm in sorted(arms.values)},
        scoring=1,
    )


def _match(section: _Section) -> Match:
    lines = section.get("lines", int, 0)
    if not 0 <= lines < 10**9:
        raise section.error("lines", "this is not a distance in lines.", "Use 0 or more.")
    return Match(lines, section.get("any_family", bool, False))


def _gates(section: _Section) -> dict[Metric, str]:
    gates: dict[Metric, str] = {}
    for metric in (metric for metric in _GATED if metric in section.values):
        side = MEASURES[metric].side
        if not isinstance(section.values[metric], dict) or side not in section.values[metric]:
            raise section.error(
                metric, f"it needs {side}.", f"Write {metric} = {{ {side} = 0.5 }}."
            )
        gate = section.section(metric, side, *(["count_unmatched"] * (metric == "precision")))
        if metric == "precision" and "count_unmatched" not in gate.values:
            raise section.error(
                metric,
                "it must say whether findings that answer no case count as false.",
                "Add count_unmatched = true or count_unmatched = false inside the braces.",
            )
        gated = "precision_with_unmatched" if gate.get("count_unmatched", bool, False) else metric
        gates[gated] = gate.decimal(side, FRACTION, "from 0 to 1, with at most 12 places")
    return gates


def _arm(arms: _Section, name: str, rehearsal: bool) -> Arm:
    with arms.at(name):
        spelling.name(name, "an arm")
    arm = arms.section(name, "version", "tool_version", "files", "rules")
    with arm.at("files"):
        files = () if rehearsal else _files(arm)
    return Arm(
        version=arm.text("version"),
        tool_version=arm.text("tool_version") if "tool_version" in arm.values else None,
        files=files,
        rules=tuple(_rules(arm)),
    )


def _rules(arm: _Section) -> Iterator[RuleFamily]:
    rules = arm.section("rules")
    for rule in sorted(rules.values):
        if isinstance(rules.values[rule], dict):
            raise rules.error(rule, "this is not a family.", "Put quotes around a rule with a dot.")
        with rules.at(rule):
            family = spelling.family(rules.text(rule))
        with arm.at("rules"):
            row = RuleFamily(_text(rule), family)
        yield row


def _files(arm: _Section) -> tuple[ArmFile, ...]:
    """A list of paths to hash now, relative to the plan, or a table of paths and digests."""
    if isinstance(arm.values.get("files"), dict):
        given = arm.section("files")
        digests = {path: given.text(path).lower().removeprefix("sha256:") for path in given.values}
        for path, digest in digests.items():
            if not re.fullmatch("[0-9a-f]{64}", digest):
                raise given.error(path, "this is not a SHA-256.", "Write its 64 hex digits.")
    else:
        digests = {
            path: digest_of(arm.path.parent / spelling.file_path(_text(path)))
            for path in arm.texts("files")
        }
    named = {spelling.file_path(_text(path)): digest for path, digest in digests.items()}
    return tuple(ArmFile(path, digest) for path, digest in sorted(named.items()))


def _text(value: str) -> str:
    if not 0 < len(value) <= LONGEST_TEXT or re.search(r"[\x00-\x1f]", value):
        cause = f"text is empty, has a control character, or is over {LONGEST_TEXT} characters."
        raise Misspelt(cause, "Correct it.")
    return value
