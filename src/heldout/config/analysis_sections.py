"""What an [arms.NAME] table declares of its analysis: contracts, rules, models and stages."""

from collections.abc import Sequence

from heldout.config.contract_file import read_contract
from heldout.config.gate_sections import GATED, Gates, gates_in
from heldout.config.sections import Section, plain_text
from heldout.custody.plans.arms import ArmFile, Engine, LanguageModel, Stage
from heldout.custody.plans.contracts import Contract
from heldout.files import spelling
from heldout.files.build_digests import Build, stated_digest
from heldout.files.repository_paths import file_path

OF_ANALYSIS = (
    *("contracts", "deterministic", "entails", "corroborates"),
    *("language_models", "proofs", "stages"),
)
REVERSAL = "reversal"
_BETTER_THAN_A_COIN = Gates({"pair_accuracy": "0.5"}, {})


def contracts_in(arm: Section) -> tuple[Contract, ...]:
    with arm.at("contracts"):
        contracts = [read_contract(name, arm.path.parent) for name in arm.texts("contracts")]
    return tuple(sorted(contracts, key=lambda contract: contract.name))


def engine_in(arm: Section) -> Engine | None:
    lists, is_deterministic = [], arm.get("deterministic", bool, False)
    for key in ("entails", "corroborates"):
        with arm.at(key):
            lists.append(tuple(sorted({*map(plain_text, arm.texts(key))})))
        if lists[-1] and not is_deterministic:
            advice = "Add deterministic = true, if the same input always gives the same findings."
            raise arm.error(key, "only a deterministic arm rises above suspicion.", advice)
    return Engine(*lists) if is_deterministic else None


def language_models_in(arm: Section, build: Build) -> dict[str, LanguageModel]:
    """A part that is a path joins the arm's files."""
    tables, models = arm.section("language_models"), {}
    for name in sorted(tables.values):
        with tables.at(name):
            spelling.name(name, "a language model")
        own, digests = tables.section(name, *LanguageModel.__struct_fields__), []
        for part in LanguageModel.__struct_fields__:
            with own.at(part):
                text = own.text(part)
                digests.append(stated_digest(text) or build.add(file_path(plain_text(text))))
        models[name] = LanguageModel(*digests)
    return models


def stages_in(
    arm: Section, identity: Sequence[ArmFile], gates: Gates, *, has_findings: bool
) -> dict[str, Stage]:
    """`gates` are the plan's, for a stage with none of its own."""
    tables, stages = arm.section("stages"), {}
    for name in sorted(tables.values):
        with tables.at(name):
            spelling.name(name, "a stage")
        own = tables.section(name, "gates", "files", "after")
        stated = gates_in(own.section("gates", *GATED), has_findings=has_findings)
        default = _BETTER_THAN_A_COIN if name == REVERSAL else gates
        bounds, units = stated if stated.bounds else default
        if not bounds:
            raise own.error("gates", "it is missing.", "Give what the rehearsal must reach.")
        files = {file_path(path) for path in own.texts("files")}
        stages[name] = Stage(
            bounds,
            tuple(sorted(files or {file.path for file in identity})),
            tuple(sorted({*own.texts("after")})),
            reversal=name == REVERSAL,
            gate_units=units or None,
        )
    return stages
