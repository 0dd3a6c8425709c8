"""The [arms.NAME] tables of a plan file: an arm's build, its command, or what it combines."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import cast, get_args

from msgspec.structs import replace

from heldout.config import analysis_sections as analysis
from heldout.config.development_results import read_development
from heldout.config.gate_sections import Gates
from heldout.config.sections import Section, plain_text, public_text
from heldout.custody.plans.arms import (
    FRACTION,
    LONGEST_ARGUMENT,
    VARIABLE,
    Arm,
    ArmFile,
    Combination,
    Command,
    Figure,
    Isolation,
    Locations,
    RuleFamily,
    SizeClass,
)
from heldout.custody.plans.metrics import Metric
from heldout.custody.populations.kinds import find_rules
from heldout.errors import format_list
from heldout.files import spelling
from heldout.files.build_digests import Build
from heldout.files.repository_paths import file_path

_OF_A_COMMAND = (
    *("exit_codes", "budget_exit_codes", "insufficient_exit_codes", "seconds", "memory_mb"),
    *("on_time", "tools", "environment", "pass_environment", "isolation"),
)
_PLACEHOLDER = re.compile(r"(?:^|=)(\{\w+\})(?:$|/)")
_PLACEHOLDERS = "{input}", "{base}", "{output}"


def is_combination(arms: Section, name: str) -> bool:
    return bool({"combine", "of", "engine"} & arms.section(name).values.keys())


def arm_in(arms: Section, name: str, *, hashes: bool, scopes: tuple[str, ...], gates: Gates) -> Arm:
    keys = "version", "tool_version", "files", "rules", "development", "command"
    arm = arms.section(
        name, *keys, "locations", "accepted_notifications", *_OF_A_COMMAND, *analysis.OF_ANALYSIS
    )
    models = analysis.language_models_in(arm, build := Build(arm.path.parent))
    with arm.at("files"):
        files = _files(arm, build) if hashes or {"command", "stages"} & arm.values.keys() else ()
    for key in _OF_A_COMMAND:
        if key in arm.values and "command" not in arm.values:
            cause = "this is for an arm that has a command."
            raise arm.error(key, cause, "Add one, or take this out.")
    built = Arm(
        version=arm.text("version"),
        tool_version=arm.text("tool_version") if "tool_version" in arm.values else None,
        files=files,
        within=build.within if files and build.within else None,
        rules=tuple(_rules(arm)),
        command=_command(arm) if "command" in arm.values else None,
        development=_development(arm, name, scopes)
        if hashes and "development" in arm.values
        else (),
        contracts=analysis.contracts_in(arm),
        engine=analysis.engine_in(arm),
        language_models=models or None,
        proofs=arm.get("proofs", bool, False),
        locations=_locations(arm),
        accepted_notifications=_accepted_notifications(arm),
    )
    kind = find_rules(scopes)
    metrics = kind.list_stage_metrics(built)
    fitting = Gates(
        {metric: bound for metric, bound in gates.bounds.items() if metric in metrics},
        {metric: unit for metric, unit in gates.units.items() if metric in metrics},
    )
    stages = analysis.stages_in(arm, built.identity(), fitting, has_findings=kind.has_findings)
    return replace(built, stages=stages or None)


def _locations(arm: Section) -> Locations | None:
    choice = arm.get("locations", str, "").lower()
    if choice and choice not in get_args(Locations):
        advice = f"Use one of: {format_list(get_args(Locations))}."
        raise arm.error("locations", "there is no such choice.", advice)
    return cast(Locations, choice) or None


def _accepted_notifications(arm: Section) -> tuple[str, ...]:
    with arm.at("accepted_notifications"):
        return tuple(sorted(set(map(plain_text, arm.texts("accepted_notifications")))))


def _development(arm: Section, name: str, scopes: tuple[str, ...]) -> tuple[Figure, ...]:
    """A file from `rehearse --json`, or figures that stand for each claimed scope."""
    if isinstance(arm.values["development"], str):
        with arm.at("development"):
            figures = read_development(arm.path.parent / arm.text("development"), name)
        return tuple(figure for figure in figures if figure.scope in scopes)
    given = arm.section("development", *get_args(Metric))
    return tuple(
        Figure(scope, metric, given.decimal(metric, FRACTION, "from 0 to 1"))
        for scope in scopes
        for metric in sorted(given.values)
    )


def combination_in(arms: Section, name: str, plain: list[str]) -> Combination:
    rule = arms.section(name).values.get("combine")
    is_arbitrated = str(rule).lower() == "arbitrate"
    arm = arms.section(name, "combine", "of", "version", *("engine", "lines") * is_arbitrated)
    parts = sorted(set(arm.texts("of")))
    least, in_words = (1, "one") if is_arbitrated else (2, "two")
    if len(parts) < least or not set(parts) <= set(plain):
        cause = f"this is not {in_words} or more plain arms."
        raise arm.error("of", cause, f"Choose from: {format_list(plain)}.")
    version = arm.text("version") if "version" in arm.values else None
    if is_arbitrated:
        lines = arm.number("lines", 0, 0, 10**6) or None
        return Combination(tuple(parts), 1, version, arm.text("engine"), lines)
    words = {"union": 1, "intersection": len(parts)}
    at_least = words.get(rule.lower()) if isinstance(rule, str) else rule
    if type(at_least) is not int or not 1 <= at_least <= len(parts):
        advice = (
            f'Write "union", "intersection", "arbitrate", or how many of {len(parts)} must agree.'
        )
        raise arm.error("combine", "it is missing, or is no way to combine them.", advice)
    return Combination(tuple(parts), at_least, version)


def _command(arm: Section) -> Command:
    if isinstance(arm.values["command"], str):
        advice = 'Write a list: ["tool", "{input}", "--output", "{output}"].'
        raise arm.error("command", "a command is never a string for a shell.", advice)
    arguments = arm.texts("command")
    odd = [m[1] for a in arguments if (m := _PLACEHOLDER.search(a)) and m[1] not in _PLACEHOLDERS]
    if odd or not any("{input}" in argument for argument in arguments[1:]):
        cause = f"{odd[0]} stands for nothing." if odd else "no argument has {input}."
        raise arm.error("command", cause, f"Use {format_list(_PLACEHOLDERS)}.")
    if not arguments[0] or any("\0" in a or len(a) > LONGEST_ARGUMENT for a in arguments):
        cause = f"it has no program, a NUL, or an argument over {LONGEST_ARGUMENT} characters."
        raise arm.error("command", cause, "Correct it.")
    isolation = arm.get("isolation", str, "sandbox").lower()
    if isolation not in get_args(Isolation):
        raise arm.error(
            "isolation", "there is no such kind.", f"Use: {format_list(get_args(Isolation))}."
        )
    accepted, budget, declined = _exit_codes(arm)
    with arm.at("tools"):
        tools = tuple(map(plain_text, arm.texts("tools")))
    with arm.at("command"):
        public_text(" ".join(arguments))
    given = arm.section("environment")
    for name in given.values:
        with given.at(name):
            public_text(f"{name}={given.text(name)}")
    return Command(
        arguments=tuple(arguments),
        exit_codes=accepted,
        seconds=arm.number("seconds", 600, 1, 7 * 86400),
        memory_mb=arm.number("memory_mb", 4096, 1, 1 << 24),
        isolation=cast(Isolation, isolation),
        budget_exit_codes=budget,
        insufficient_exit_codes=declined,
        on_time=_on_time(arm.section("on_time", *get_args(SizeClass))) or None,
        tools=tools,
        environment={_variable(arm, "environment", n): given.text(n) for n in given.values} or None,
        pass_environment=tuple(
            _variable(arm, "pass_environment", name) for name in arm.texts("pass_environment")
        ),
    )


def _exit_codes(arm: Section) -> list[tuple[int, ...]]:
    kinds, taken = list[tuple[int, ...]](), set[int]()
    for key in _OF_A_COMMAND[:3]:
        codes = arm.get(key, list, [0] * (key == "exit_codes"))
        is_sound = all(type(code) is int and 0 <= code <= 255 for code in codes)
        if not is_sound or taken & set(codes) or not (codes or kinds):
            raise arm.error(key, "these are not exit codes of its own.", "Give numbers up to 255.")
        taken.update(codes)
        kinds.append(tuple(sorted(set(codes))))
    return kinds


def _on_time(budgets: Section) -> dict[SizeClass, int]:
    span = "of seconds above 0, with at most 3 places"
    seconds = r"(?!0$)[0-9]{1,6}(\.[0-9]{1,3})?"
    return {
        cast(SizeClass, name): int(Decimal(budgets.decimal(name, seconds, span)) * 1000)
        for name in sorted(budgets.values)
    }


def _variable(arm: Section, key: str, name: str) -> str:
    if not re.fullmatch(VARIABLE, name):
        cause = f"{spelling.quoted(name)} is not a variable that an arm may have."
        raise arm.error(key, cause, "Correct it.")
    return name


def _rules(arm: Section) -> Iterator[RuleFamily]:
    rules = arm.section("rules")
    for rule in sorted(rules.values):
        if isinstance(rules.values[rule], dict):
            raise rules.error(rule, "this is not a family.", "Put quotes around a rule with a dot.")
        with rules.at(rule):
            family = spelling.family(rules.text(rule))
        with arm.at("rules"):
            row = RuleFamily(plain_text(rule), family)
        yield row


def _files(arm: Section, build: Build) -> tuple[ArmFile, ...]:
    """A list of paths to hash now, relative to the plan, or a table of paths and digests."""
    stated = {}
    if isinstance(arm.values.get("files"), dict):
        given = arm.section("files")
        stated = {file_path(plain_text(path)): given.digest(path) for path in given.values}
    else:
        for path in arm.texts("files"):
            build.add(file_path(plain_text(path)))
    # A script beside the plan is the arm itself. An installed program differs between machines.
    command = arm.values.get("command")
    if (
        isinstance(command, list)
        and command
        and re.fullmatch(r"\./(?!.*\b\.?bin/).+", str(command[0]))
    ):
        build.add(file_path(plain_text(command[0])))
    return tuple(ArmFile(path, digest) for path, digest in sorted((build.digests | stated).items()))
