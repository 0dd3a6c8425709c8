"""Reading a plan, a contract, a policy or a request from a path, a dict or a model.

pydantic is slow to import, so each function imports the models only when it is called.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeGuard, TypeVar, Union

from heldout.custody.plans.contracts import DetectorEvidenceContract
from heldout.custody.plans.criteria import ReleaseEvidencePolicy
from heldout.custody.plans.terms import Terms
from heldout.errors import BadInput, format_list
from heldout.files.file_io import read_toml
from heldout.files.spelling import quote_value
from heldout.paths import PathName

if TYPE_CHECKING:
    from heldout.config.contract_file import ContractFile
    from heldout.config.plan_file import PlanFile
    from heldout.config.policy_files import PolicyFile, RequestFile
    from heldout.config.toml_model import TomlModel

PlanPathDictOrModel = Union[PathName, Mapping[str, Any], "PlanFile"]
ContractPathDictOrModel = Union[PathName, Mapping[str, Any], "ContractFile"]
PolicyPathDictOrModel = Union[PathName, Mapping[str, Any], "PolicyFile"]
RequestPathDictOrModel = Union[PathName, Mapping[str, Any], "RequestFile"]
_TomlModelT = TypeVar("_TomlModelT", bound="TomlModel")


def read_plan_terms(
    source: PlanPathDictOrModel, *, rehearsal: bool = False, draft: bool = False, default_scope: str | None = None
) -> Terms:
    """Return a plan's terms. A rehearsal needs only arms, and a draft only scopes and gates."""
    from heldout.config.plan_file import PlanFile, build_plan_terms
    from heldout.config.toml_model import InvalidTomlValue

    required = ("scopes", "gates") if draft else ("name", "population", "scopes", "gates", "arms")
    hashes, folder = not (rehearsal or draft), find_config_file_folder(source)
    with _load_validated_toml_model(PlanFile, source, "plan", hashes=hashes) as plan:
        terms = build_plan_terms(plan, folder, ("arms",) if rehearsal else required, default_scope, hashes=hashes)
        if not draft:
            for key, cause in terms.find_arm_contradictions() if rehearsal else terms.find_plan_contradictions():
                raise InvalidTomlValue(key, cause, "See docs/reference/plans.md.")
        return terms


def read_evidence_contract(source: ContractPathDictOrModel, folder: Path) -> DetectorEvidenceContract:
    """Return a contract, given a shipped one's name, a .toml path from `folder`, or its content."""
    from heldout.config.contract_file import ContractFile, build_evidence_contract
    from heldout.config.toml_model import require_short_printable_text

    if is_str_or_pathlike(source):
        name, shipped = str(source), list_builtin_contract_files()
        is_file = name.lower().endswith(".toml")
        if not is_file and name not in shipped:
            cause = f"heldout ships no contract {quote_value(name)}, only {format_list(shipped)}."
            raise BadInput("bad_contract", cause, "Give one of those, or the path of a .toml file.")
        source = folder / require_short_printable_text(name) if is_file else shipped[name]
    with _load_validated_toml_model(ContractFile, source, "contract") as contract:
        return build_evidence_contract(contract)


def read_evidence_policy(source: PolicyPathDictOrModel) -> ReleaseEvidencePolicy:
    from heldout.config.policy_files import PolicyFile, build_evidence_policy

    with _load_validated_toml_model(PolicyFile, source, "policy") as policy:
        return build_evidence_policy(policy)


def read_shipping_decision_request(source: RequestPathDictOrModel) -> "RequestFile":
    """Return a request for a decision, with its evidence's paths from the current folder."""
    from heldout.config.policy_files import RequestFile

    with _load_validated_toml_model(RequestFile, source, "request") as request:
        folder, items = find_config_file_folder(source), request.evidence
        items[:] = [item.model_copy(update={"path": str(folder / item.path)}) for item in items]
        return request


def list_builtin_contract_files() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(__file__).parent.glob("contracts/*.toml"))}


def is_str_or_pathlike(source: object) -> TypeGuard[PathName]:
    return isinstance(source, str | os.PathLike)


def find_config_file_folder(source: object) -> Path:
    """Return where a file's relative paths start: its folder, or for a dict the current one."""
    return Path(source).parent if is_str_or_pathlike(source) else Path()


def name_config_file_for_errors(source: object, noun: str = "plan") -> str:
    """Return what an error calls a file: its path, or for a dict or a model "the plan"."""
    return str(Path(source)) if is_str_or_pathlike(source) else f"the {noun}"


@contextmanager
def _load_validated_toml_model(
    model: type[_TomlModelT], source: object, noun: str, **flags: bool
) -> Iterator[_TomlModelT]:
    """Yield a file as a model. Turn its errors, and the block's, into BadInput naming the file."""
    from pydantic import ValidationError

    from heldout.config.toml_model import InvalidTomlValue, explain_pydantic_error
    from heldout.redaction import redact_secrets

    content = read_toml(Path(source)) if is_str_or_pathlike(source) else source
    if not isinstance(content, Mapping | model):
        advice = f"Give the path of a TOML file, a dict or a {model.__name__}."
        raise BadInput(f"bad_{noun}", f"The {noun} has the type {type(source).__name__}.", advice)
    try:
        yield model.model_validate(content, context=flags)
    except (ValidationError, InvalidTomlValue) as error:
        fault = error if isinstance(error, InvalidTomlValue) else explain_pydantic_error(error)
        reason = f"bad_{noun}" if fault.reason == "bad_value" else fault.reason
        message = f"{name_config_file_for_errors(source, noun)}, {redact_secrets(fault.key)}: {fault.message}"
        raise BadInput(reason, message, fault.advice) from None
