"""The plan file. A key that heldout does not know is refused: it may be a misspelt claim."""

from pathlib import Path

from heldout.custody.census import Metric
from heldout.custody.gates import MEASURES
from heldout.custody.terms import CONFIDENCE, FRACTION, Match, Terms
from heldout.formats import spelling
from heldout.formats.arm_sections import arm_in, combination_in, is_combination
from heldout.formats.files import read_toml
from heldout.formats.sections import Section

_GATED: tuple[Metric, ...] = (
    "recall",
    "false_alarm_rate",
    "precision",
    "pair_accuracy",
    "ordinary_alarm_rate",
    "on_time_rate",
)


def read_plan(path: Path, *, rehearsal: bool = False, draft: bool = False) -> Terms:
    """A rehearsal needs only the arms and the matching rule, and a draft only scopes and gates."""
    keys = "name", "population", "scopes", "accept_public", "confidence", "match", "gates", "arms"
    top = Section(path, "", read_toml(path), *keys, "require_blind", "tolerated_failures")
    needed = ("scopes", "gates") if draft else ("name", "population", "scopes", "gates", "arms")
    for key in ("arms",) if rehearsal else needed:
        if not top.values.get(key):
            raise top.error(key, "it is missing or empty.", "A plan needs it. See docs/files.md.")
    confidence = "0.95"
    if "confidence" in top.values:
        confidence = top.decimal("confidence", CONFIDENCE, "from 0.5 to 0.999999")
    arms = top.section("arms")
    for arm in arms.values:
        with arms.at(arm):
            spelling.name(arm, "an arm")
    plain = [arm for arm in sorted(arms.values) if not is_combination(arms, arm)]
    combined = {a: combination_in(arms, a, plain) for a in sorted(arms.values) if a not in plain}
    tolerated = "0"
    if "tolerated_failures" in top.values:
        tolerated = top.decimal("tolerated_failures", FRACTION, "from 0 to 1")
    with top.at("name"):
        name = spelling.name(top.get("name", str, "rehearsal"), "a plan")
    with top.at("population"):
        population = spelling.name(top.get("population", str, "development"), "a population")
    with top.at("scopes"):
        scopes = tuple(sorted({spelling.scope(scope) for scope in top.texts("scopes")}))
    terms = Terms(
        name=name,
        population=population,
        scopes=scopes,
        accept_public=top.get("accept_public", bool, False),
        match=_match(top.section("match", "lines", "any_family")),
        gates=_gates(top.section("gates", *_GATED)),
        confidence=confidence,
        arms={arm: arm_in(arms, arm, hashes=not (rehearsal or draft)) for arm in plain},
        scoring=1,
        require_blind=top.get("require_blind", bool, False),
        tolerated_failures=None if tolerated == "0" else tolerated,
        combined=combined or None,
    )
    for key, cause in () if rehearsal or draft else terms.contradictions():
        raise top.error(key, cause, "See docs/running.md.")
    return terms


def _match(section: Section) -> Match:
    lines = section.get("lines", int, 0)
    if not 0 <= lines < 10**9:
        raise section.error("lines", "this is not a distance in lines.", "Use 0 or more.")
    return Match(lines, section.get("any_family", bool, False))


def _gates(section: Section) -> dict[Metric, str]:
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
