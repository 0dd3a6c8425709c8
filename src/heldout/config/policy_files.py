"""The models of an evidence policy, and of a request, which lists one decision's evidence."""

from datetime import UTC, date, datetime
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, StrictInt

from heldout.config.toml_model import (
    LOWERCASING_VALIDATOR,
    InvalidTomlValue,
    Sha256HexText,
    ShortPrintableText,
    StrictStrAcceptingPaths,
    TomlModel,
    TomlValueOrTable,
    TrimmedText,
    make_validator_from_parser,
    prefix_errors_with_toml_key,
)
from heldout.custody.plans.criteria import (
    EvidenceJudgeSettings,
    ReleaseCriterion,
    ReleaseEvidencePolicy,
    RequiredEvidenceFile,
)
from heldout.files import spelling


@prefix_errors_with_toml_key("")
def _parse_timezone_aware_datetime(value: object) -> datetime:
    """Return a date or a time as an instant: a day's first, and in UTC if no zone is given."""
    if isinstance(value, datetime):
        return value if value.tzinfo else value.replace(tzinfo=UTC)
    if isinstance(value, date):
        return datetime(value.year, value.month, value.day, tzinfo=UTC)
    if not isinstance(value, str):
        raise InvalidTomlValue("", "this is not a date.", "Write it like 2026-03-31.")
    return datetime.fromisoformat(spelling.format_utc_time(spelling.parse_datetime(value.strip())))


_EVIDENCE_NAME_VALIDATOR = make_validator_from_parser(spelling.require_valid_name, "evidence")
_EvidenceNameText = Annotated[StrictStrAcceptingPaths, _EVIDENCE_NAME_VALIDATOR]
_TimezoneAwareDatetime = Annotated[
    datetime, BeforeValidator(_parse_timezone_aware_datetime, json_schema_input_type=str)
]


class CriterionSpec(TomlModel):
    """One thing that must be shown before a build ships."""

    about: TrimmedText | None = None
    """What the criterion means, by default its name."""
    junit: list[_EvidenceNameText] = []
    """The names of the JUnit XML reports that must pass."""
    files: TomlValueOrTable[list[_EvidenceNameText], dict[_EvidenceNameText, Sha256HexText]] = []
    """The names of the files that must be given, or a table that pins each to a SHA-256."""
    approvals: Annotated[StrictInt, Field(ge=0, le=100)] = 0
    """How many reviewers must approve the criterion."""
    valid_days: Annotated[StrictInt, Field(ge=1, le=36500)] | None = None
    """How many days old the evidence and the approvals may be."""


class JudgeSpec(TomlModel):
    """A program that says whether a piece of evidence is relevant to its criterion."""

    command: Annotated[list[ShortPrintableText], Field(min_length=1)]
    """The program and its arguments, as a list."""
    mode: Annotated[Literal["shadow", "advisory"], LOWERCASING_VALIDATOR] = "shadow"
    """Whether a doubt is only recorded ("shadow"), or also opens a review ("advisory")."""
    seconds: Annotated[StrictInt, Field(ge=1, le=3600)] = 120
    """The judge's time limit for one piece of evidence."""


class PolicyFile(TomlModel):
    """The evidence that every shipping decision needs."""

    criteria: Annotated[dict[_EvidenceNameText, CriterionSpec], Field(min_length=1)]
    """The criteria that must all be met, each in a table [criteria.NAME]."""
    judge: JudgeSpec | None = None
    """The program that is asked whether each piece of evidence is relevant."""


class EvidenceSpec(TomlModel):
    """One file that is given as evidence for a criterion."""

    criterion: Annotated[TrimmedText, _EVIDENCE_NAME_VALIDATOR]
    """The name of the policy's criterion that this file is for."""
    name: Annotated[TrimmedText, _EVIDENCE_NAME_VALIDATOR]
    """The name by which the criterion asks for this file."""
    path: TrimmedText
    """The file's path, relative to the request."""
    sha256: Sha256HexText
    """The SHA-256 of the file's bytes."""
    made: _TimezoneAwareDatetime | None = None
    """When the evidence was made, in UTC unless a zone is given."""
    expires: _TimezoneAwareDatetime | None = None
    """When the evidence expires, in UTC unless a zone is given."""


class RequestFile(TomlModel):
    """The evidence for one shipping decision. It has no way to leave a criterion out."""

    policy: Sha256HexText | None = None
    """The digest of the evidence policy that the evidence was gathered for."""
    evidence: list[EvidenceSpec] = []
    """The files of evidence, each in a table [[evidence]]."""


def build_evidence_policy(spec: PolicyFile) -> ReleaseEvidencePolicy:
    criteria = {name: _build_evidence_policy_criterion(name, row) for name, row in sorted(spec.criteria.items())}
    if not (judge := spec.judge):
        return ReleaseEvidencePolicy(criteria)
    return ReleaseEvidencePolicy(criteria, EvidenceJudgeSettings(tuple(judge.command), judge.mode, judge.seconds))


def _build_evidence_policy_criterion(name: str, spec: CriterionSpec) -> ReleaseCriterion:
    pinned = spec.files if isinstance(spec.files, dict) else {}
    needs = dict.fromkeys(spec.junit, RequiredEvidenceFile("junit"))
    needs |= {file: RequiredEvidenceFile("file", pinned.get(file)) for file in spec.files}
    if len(needs) < len(spec.junit) + len(spec.files) or not (needs or spec.approvals):
        cause = "it needs no evidence, or names one piece twice."
        raise InvalidTomlValue(f"criteria.{name}", cause, "Give it junit, files or approvals.")
    return ReleaseCriterion(spec.about or name, needs, spec.approvals, spec.valid_days)
