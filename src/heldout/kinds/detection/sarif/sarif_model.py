"""The parts of SARIF 2.1.0 that heldout reads. The decoder skips the rest, snippets included."""

from typing import Annotated, Any, Literal

import msgspec


class _Part(msgspec.Struct, frozen=True, rename="camel", gc=False):
    pass


class Properties(_Part, frozen=True):
    tags: Any = None
    cwe: Any = None
    cwes: Any = None


class ComponentReference(_Part, frozen=True):
    name: str | None = None
    index: int = -1
    guid: str | None = None


class Reference(_Part, frozen=True):
    id: str | None = None
    index: int = -1
    guid: str | None = None
    tool_component: ComponentReference | None = None


class Relationship(_Part, frozen=True):
    target: Reference
    kinds: tuple[str, ...] | None = None


Level = Literal["none", "note", "warning", "error"]


class Configuration(_Part, frozen=True):
    level: Any = None


class Descriptor(_Part, frozen=True):
    id: str = ""
    guid: str | None = None
    deprecated_ids: tuple[str, ...] | None = None
    deprecated_guids: tuple[str, ...] | None = None
    default_configuration: Configuration | None = None
    properties: Properties | None = None
    relationships: tuple[Relationship, ...] | None = None


class Component(_Part, frozen=True):
    name: str = ""
    guid: str | None = None
    version: str | None = None
    semantic_version: str | None = None
    rules: tuple[Descriptor, ...] | None = None
    notifications: tuple[Descriptor, ...] | None = None
    taxa: tuple[Descriptor, ...] | None = None


class Tool(_Part, frozen=True):
    driver: Component
    extensions: tuple[Component, ...] | None = None


class ArtifactLocation(_Part, frozen=True):
    uri: str | None = None
    uri_base_id: str | None = None
    index: int = -1


class Contents(_Part, frozen=True):
    text: str | None = None


class Artifact(_Part, frozen=True):
    location: ArtifactLocation | None = None
    contents: Contents | None = None


class Region(_Part, frozen=True):
    start_line: Annotated[int, msgspec.Meta(lt=2**53)] | None = None
    char_offset: int = -1
    byte_offset: int = -1


class PhysicalLocation(_Part, frozen=True):
    artifact_location: ArtifactLocation | None = None
    region: Region | None = None


class Location(_Part, frozen=True):
    physical_location: PhysicalLocation | None = None


class Suppression(_Part, frozen=True):
    status: Literal["accepted", "underReview", "rejected"] | None = None


class Result(_Part, frozen=True):
    rule_id: str | None = None
    rule_index: int = -1
    rule: Reference | None = None
    kind: Literal["notApplicable", "pass", "fail", "review", "open", "informational"] | None = None
    baseline_state: Literal["new", "unchanged", "updated", "absent"] | None = None
    locations: tuple[Location, ...] | None = None
    analysis_target: ArtifactLocation | None = None
    suppressions: tuple[Suppression, ...] | None = None
    taxa: tuple[Reference, ...] | None = None
    properties: Properties | None = None


class Message(_Part, frozen=True):
    text: str | None = None


class Notification(_Part, frozen=True):
    level: Level | None = None
    descriptor: Reference | None = None
    message: Message | None = None
    locations: tuple[Location, ...] | None = None


class Override(_Part, frozen=True):
    descriptor: Reference
    configuration: Configuration


class Invocation(_Part, frozen=True):
    execution_successful: bool | None = None
    exit_code: int | None = None
    notification_configuration_overrides: tuple[Override, ...] | None = None
    tool_execution_notifications: tuple[Notification, ...] | None = None
    tool_configuration_notifications: tuple[Notification, ...] | None = None


class ExternalFiles(_Part, frozen=True):
    results: Any = None


class Run(_Part, frozen=True):
    tool: Tool
    results: tuple[Result, ...] | None = None
    invocations: tuple[Invocation, ...] | None = None
    artifacts: tuple[Artifact, ...] | None = None
    taxonomies: tuple[Component, ...] | None = None
    original_uri_base_ids: dict[str, ArtifactLocation] | None = None
    external_property_file_references: ExternalFiles | None = None


class Log(_Part, frozen=True):
    version: str
    runs: tuple[Run, ...] | None
