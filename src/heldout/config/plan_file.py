"""The plan file. A key that heldout does not know is refused: it may be a misspelt claim."""

from pathlib import Path

from msgspec.structs import replace

from heldout.config.arm_sections import arm_in, combination_in, is_combination
from heldout.config.gate_sections import GATED, class_gates_in, gates_in, rung_gates_in, unit_in
from heldout.config.sections import Section
from heldout.custody.plans.arms import FRACTION
from heldout.custody.plans.metrics import METRICS, Metric
from heldout.custody.plans.terms import CONFIDENCE, CURRENT_SCORING, Compare, Match, Minimum, Terms
from heldout.custody.populations.census import WHOLE_SCOPE
from heldout.custody.populations.kinds import find_rules
from heldout.files import spelling
from heldout.files.file_io import read_toml

_KEYS = (
    *("name", "population", "scopes", "accept_public", "confidence", "match", "gates", "arms"),
    *("require_blind", "tolerated_failures", "compare", "minimum", "blocking_slices"),
    *("unit", "candidate"),
)
_DIFFERENCE = r"0|0\.[0-9]{0,11}[1-9]"


def read_plan(
    path: Path, *, rehearsal: bool = False, draft: bool = False, default_scope: str | None = None
) -> Terms:
    """A rehearsal needs only the arms and the matching rule, and a draft only scopes and gates."""
    top = Section(path, "", read_toml(path), *_KEYS)
    if default_scope or {"accuracy", "classes"} & top.section("gates").values.keys():
        top.values.setdefault("scopes", [default_scope or WHOLE_SCOPE])
    needed = ("scopes", "gates") if draft else ("name", "population", "scopes", "gates", "arms")
    for key in ("arms",) if rehearsal else needed:
        if not top.values.get(key):
            raise top.error(key, "it is missing or empty.", "A plan needs it. See docs/files.md.")
    terms = _terms(top, hashes=not (rehearsal or draft))
    if not draft:
        for key, cause in terms.of_arms() if rehearsal else terms.contradictions():
            raise top.error(key, cause, "See docs/files.md.")
    return terms


def _terms(top: Section, *, hashes: bool) -> Terms:
    confidence = top.decimal("confidence", CONFIDENCE, "from 0.5 to 0.999999", default="0.95")
    arms = top.section("arms")
    for arm in arms.values:
        with arms.at(arm):
            spelling.name(arm, "an arm")
    plain = [arm for arm in sorted(arms.values) if not is_combination(arms, arm)]
    combined = {a: combination_in(arms, a, plain) for a in sorted(arms.values) if a not in plain}
    tolerated = top.decimal("tolerated_failures", FRACTION, "from 0 to 1", default="0")
    with top.at("name"):
        name = spelling.name(top.get("name", str, "rehearsal"), "a plan")
    with top.at("population"):
        population = spelling.name(top.get("population", str, "development"), "a population")
    with top.at("scopes"):
        scopes = tuple(sorted({spelling.scope(scope) for scope in top.texts("scopes")}))
    with top.at("blocking_slices"):
        blocking = {spelling.slice_name(each) for each in top.texts("blocking_slices")} - {""}
    gates = top.section("gates", *GATED, "classes", "rungs")
    bounds = gates_in(gates, has_findings=find_rules(scopes).has_findings)
    terms = Terms(
        name=name,
        population=population,
        scopes=scopes,
        accept_public=top.get("accept_public", bool, False),
        match=_match(top.section("match", "lines", "any_family", "stated_cwes")),
        gates=bounds.bounds,
        confidence=confidence,
        arms={arm: arm_in(arms, arm, hashes=hashes, scopes=scopes, gates=bounds) for arm in plain},
        scoring=CURRENT_SCORING,
        require_blind=top.get("require_blind", bool, False),
        tolerated_failures=None if tolerated == "0" else tolerated,
        combined=combined or None,
        class_gates=tuple(class_gates_in(gates.section("classes"))),
        minimum=_minimum(top),
        blocking_slices=tuple(sorted(blocking)),
        rung_gates=tuple(rung_gates_in(gates)),
        unit=unit_in(top),
        gate_units=bounds.units or None,
        candidate=top.text("candidate") if "candidate" in top.values else None,
    )
    return replace(terms, compare=_compare(top, terms))


def _match(section: Section) -> Match:
    lines = section.get("lines", int, 0)
    if not 0 <= lines < 10**9:
        raise section.error("lines", "this is not a distance in lines.", "Use 0 or more.")
    return Match(lines, *(section.get(key, bool, False) for key in ("any_family", "stated_cwes")))


def _compare(top: Section, terms: Terms) -> Compare | None:
    if "compare" not in top.values:
        return None
    section = top.section("compare", "candidate", "baseline", "margin", "better_by", "lower_cost")
    better_by = _better_by(section, terms)
    is_better_on_all = better_by and not isinstance(section.values["better_by"], dict)
    if "margin" not in section.values and not is_better_on_all:
        raise section.error(
            "margin", "it is missing.", "Give how much worse will do, such as 0.03."
        )
    margin = section.decimal("margin", _DIFFERENCE, "from 0 to under 1", default="0")
    arms = section.text("candidate"), section.text("baseline")
    return Compare(*arms, margin, section.get("lower_cost", bool, False), better_by or None)


def _better_by(compare: Section, terms: Terms) -> dict[Metric, str]:
    """One amount is for every gated metric, and a table is for those that it names."""
    if "better_by" not in compare.values:
        return {}
    gated = [gate.metric for gate in terms.list_gates() if not gate.rung]
    if not isinstance(compare.values["better_by"], dict):
        return dict.fromkeys(gated, compare.decimal("better_by", _DIFFERENCE, "from 0 to under 1"))
    table = compare.section("better_by", *METRICS)
    named = (metric for metric in METRICS if metric in table.values)
    return {metric: table.decimal(metric, _DIFFERENCE, "from 0 to under 1") for metric in named}


def _minimum(top: Section) -> Minimum | None:
    section = top.section("minimum", *Minimum.__struct_fields__)
    least = {key: section.number(key, 0, 0, 10**12) for key in Minimum.__struct_fields__}
    return Minimum(**least) if any(least.values()) else None
