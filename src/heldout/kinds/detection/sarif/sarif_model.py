"""The parts of SARIF 2.1.0 that heldout reads. The decoder skips the rest, snippets included."""

from typing import Annotated, Any, Literal

import msgspec


class _SarifObject(msgspec.Struct, frozen=True, rename="camel", gc=False):
    pass


class SarifProperties(_SarifObject, frozen=True):
    tags: Any = None
    cwe: Any = None
    cwes: Any = None


class SarifComponentReference(_SarifObject, frozen=True):
    name: str | None = None
    index: int = -1
    guid: str | None = None


class SarifReference(_SarifObject, frozen=True):
    id: str | None = None
    index: int = -1
    guid: str | None = None
    tool_component: SarifComponentReference | None = None


class SarifRelationship(_SarifObject, frozen=True):
    target: SarifReference
    kinds: tuple[str, ...] | None = None


class SarifConfiguration(_SarifObject, frozen=True):
    level: Any = None


class SarifDescriptor(_SarifObject, frozen=True):
    id: str = ""
    guid: str | None = None
    deprecated_ids: tuple[str, ...] | None = None
    deprecated_guids: tuple[str, ...] | None = None
    default_configuration: SarifConfiguration | None = None
    properties: SarifProperties | None = None
    relationships: tuple[SarifRelationship, ...] | None = None


class SarifComponent(_SarifObject, frozen=True):
    name: str = ""
    guid: str | None = None
    version: str | None = None
    semantic_version: str | None = None
    rules: tuple[SarifDescriptor, ...] | None = None
    notifications: tuple[SarifDescriptor, ...] | None = None
    taxa: tuple[SarifDescriptor, ...] | None = None


class SarifTool(_SarifObject, frozen=True):
    driver: SarifComponent
    extensions: tuple[SarifComponent, ...] | None = None


class SarifArtifactLocation(_SarifObject, frozen=True):
    uri: str | None = None
    uri_base_id: str | None = None
    index: int = -1


class SarifText(_SarifObject, frozen=True):
    text: str | None = None


class SarifArtifact(_SarifObject, frozen=True):
    location: SarifArtifactLocation | None = None
    contents: SarifText | None = None


class SarifRegion(_SarifObject, frozen=True):
    start_line: Annotated[int, msgspec.Meta(lt=2**53)] | None = None
    char_offset: int = -1
    byte_offset: int = -1


class SarifPhysicalLocation(_SarifObject, frozen=True):
    artifact_location: SarifArtifactLocation | None = None
    region: SarifRegion | None = None


class SarifLocation(_SarifObject, frozen=True):
    physical_location: SarifPhysicalLocation | None = None


class SarifSuppression(_SarifObject, frozen=True):
    status: Literal["accepted", "underReview", "rejected"] | None = None


class SarifResult(_SarifObject, frozen=True):
    rule_id: str | None = None
    rule_index: int = -1
    rule: SarifReference | None = None
    kind: Literal["notApplicable", "pass", "fail", "review", "open", "informational"] | None = None
    baseline_state: Literal["new", "unchanged", "updated", "absent"] | None = None
    locations: tuple[SarifLocation, ...] | None = None
    analysis_target: SarifArtifactLocation | None = None
    suppressions: tuple[SarifSuppression, ...] | None = None
    taxa: tuple[SarifReference, ...] | None = None
    properties: SarifProperties | None = None


class SarifNotification(_SarifObject, frozen=True):
    level: Literal["none", "note", "warning", "error"] | None = None
    descriptor: SarifReference | None = None
    message: SarifText | None = None
    locations: tuple[SarifLocation, ...] | None = None


class SarifOverride(_SarifObject, frozen=True):
    descriptor: SarifReference
    configuration: SarifConfiguration


class SarifInvocation(_SarifObject, frozen=True):
    execution_successful: bool | None = None
    exit_code: int | None = None
    notification_configuration_overrides: tuple[SarifOverride, ...] | None = None
    tool_execution_notifications: tuple[SarifNotification, ...] | None = None
    tool_configuration_notifications: tuple[SarifNotification, ...] | None = None


class SarifExternalFiles(_SarifObject, frozen=True):
    results: Any = None


class SarifRun(_SarifObject, frozen=True):
    tool: SarifTool
    results: tuple[SarifResult, ...] | None = None
    invocations: tuple[SarifInvocation, ...] | None = None
    artifacts: tuple[SarifArtifact, ...] | None = None
    taxonomies: tuple[SarifComponent, ...] | None = None
    original_uri_base_ids: dict[str, SarifArtifactLocation] | None = None
    external_property_file_references: SarifExternalFiles | None = None


class SarifLog(_SarifObject, frozen=True):
    version: str
    runs: tuple[SarifRun, ...] | None
