"""The parts of SARIF 2.1.0 that heldout reads. The decoder skips the rest, snippets included."""

from typing import Annotated, Any, Literal

import msgspec


class _SarifStructBase(msgspec.Struct, frozen=True, rename="camel", gc=False):
    pass


class SarifProperties(_SarifStructBase, frozen=True):
    tags: Any = None
    cwe: Any = None
    cwes: Any = None


class SarifToolComponentReference(_SarifStructBase, frozen=True):
    name: str | None = None
    index: int = -1
    guid: str | None = None


class SarifDescriptorReference(_SarifStructBase, frozen=True):
    id: str | None = None
    index: int = -1
    guid: str | None = None
    tool_component: SarifToolComponentReference | None = None


class SarifRuleRelationship(_SarifStructBase, frozen=True):
    target: SarifDescriptorReference
    kinds: tuple[str, ...] | None = None


class SarifLevelConfiguration(_SarifStructBase, frozen=True):
    level: Any = None


class SarifReportingDescriptor(_SarifStructBase, frozen=True):
    id: str = ""
    guid: str | None = None
    deprecated_ids: tuple[str, ...] | None = None
    deprecated_guids: tuple[str, ...] | None = None
    default_configuration: SarifLevelConfiguration | None = None
    properties: SarifProperties | None = None
    relationships: tuple[SarifRuleRelationship, ...] | None = None


class SarifToolComponent(_SarifStructBase, frozen=True):
    name: str = ""
    guid: str | None = None
    version: str | None = None
    semantic_version: str | None = None
    rules: tuple[SarifReportingDescriptor, ...] | None = None
    notifications: tuple[SarifReportingDescriptor, ...] | None = None
    taxa: tuple[SarifReportingDescriptor, ...] | None = None


class SarifTool(_SarifStructBase, frozen=True):
    driver: SarifToolComponent
    extensions: tuple[SarifToolComponent, ...] | None = None


class SarifArtifactLocation(_SarifStructBase, frozen=True):
    uri: str | None = None
    uri_base_id: str | None = None
    index: int = -1


class SarifMessageOrFileText(_SarifStructBase, frozen=True):
    text: str | None = None


class SarifArtifact(_SarifStructBase, frozen=True):
    location: SarifArtifactLocation | None = None
    contents: SarifMessageOrFileText | None = None


class SarifRegion(_SarifStructBase, frozen=True):
    start_line: Annotated[int, msgspec.Meta(lt=2**53)] | None = None
    char_offset: int = -1
    byte_offset: int = -1


class SarifPhysicalLocation(_SarifStructBase, frozen=True):
    artifact_location: SarifArtifactLocation | None = None
    region: SarifRegion | None = None


class SarifLocation(_SarifStructBase, frozen=True):
    physical_location: SarifPhysicalLocation | None = None


class SarifSuppression(_SarifStructBase, frozen=True):
    status: Literal["accepted", "underReview", "rejected"] | None = None


class SarifResult(_SarifStructBase, frozen=True):
    rule_id: str | None = None
    rule_index: int = -1
    rule: SarifDescriptorReference | None = None
    kind: Literal["notApplicable", "pass", "fail", "review", "open", "informational"] | None = None
    baseline_state: Literal["new", "unchanged", "updated", "absent"] | None = None
    locations: tuple[SarifLocation, ...] | None = None
    analysis_target: SarifArtifactLocation | None = None
    suppressions: tuple[SarifSuppression, ...] | None = None
    taxa: tuple[SarifDescriptorReference, ...] | None = None
    properties: SarifProperties | None = None


class SarifNotification(_SarifStructBase, frozen=True):
    level: Literal["none", "note", "warning", "error"] | None = None
    descriptor: SarifDescriptorReference | None = None
    message: SarifMessageOrFileText | None = None
    locations: tuple[SarifLocation, ...] | None = None


class SarifConfigurationOverride(_SarifStructBase, frozen=True):
    descriptor: SarifDescriptorReference
    configuration: SarifLevelConfiguration


class SarifInvocation(_SarifStructBase, frozen=True):
    execution_successful: bool | None = None
    exit_code: int | None = None
    notification_configuration_overrides: tuple[SarifConfigurationOverride, ...] | None = None
    tool_execution_notifications: tuple[SarifNotification, ...] | None = None
    tool_configuration_notifications: tuple[SarifNotification, ...] | None = None


class SarifExternalFileReferences(_SarifStructBase, frozen=True):
    results: Any = None


class SarifRun(_SarifStructBase, frozen=True):
    tool: SarifTool
    results: tuple[SarifResult, ...] | None = None
    invocations: tuple[SarifInvocation, ...] | None = None
    artifacts: tuple[SarifArtifact, ...] | None = None
    taxonomies: tuple[SarifToolComponent, ...] | None = None
    original_uri_base_ids: dict[str, SarifArtifactLocation] | None = None
    external_property_file_references: SarifExternalFileReferences | None = None


class SarifLog(_SarifStructBase, frozen=True):
    version: str
    runs: tuple[SarifRun, ...] | None
