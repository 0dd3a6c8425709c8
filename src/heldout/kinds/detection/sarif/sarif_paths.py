"""Resolving a SARIF location to a path in the repository, and a line."""

import re
from functools import cached_property
from urllib.parse import unquote

from heldout.files.repository_paths import is_outside_repository, normalize_repository_path
from heldout.kinds.detection.sarif.producers import SarifToolQuirks
from heldout.kinds.detection.sarif.sarif_model import SarifArtifactLocation, SarifRegion, SarifRun
from heldout.kinds.detection.sarif.sarif_references import get_item_or_none

_FILE_URI_PREFIX_PATTERN = re.compile(r"^file:(?://(?:localhost(?=/))?)?", re.IGNORECASE)
_WINDOWS_DRIVE_PATTERN = re.compile(r"^/?([A-Za-z]):(?=/|$)")
_LINE_END_PATTERN = re.compile(r"\r\n?|\n")


class SarifPathResolver:
    def __init__(self, run: SarifRun, root: str | None, quirks: SarifToolQuirks) -> None:
        self._run = run
        self._encoded = quirks.encodes_paths
        self._root = None
        if root:
            self._root = _normalize_file_uri_or_path(unquote(root) if _FILE_URI_PREFIX_PATTERN.match(root) else root)
        self._cache: dict[SarifArtifactLocation, str | None] = {}

    def resolve_sarif_location_to_path(self, location: SarifArtifactLocation) -> str | None:
        """Return a location's path from the root. One outside the root is absolute or has ../."""
        if location not in self._cache:
            self._cache[location] = self._resolve_artifact_uri_to_path(location)
        return self._cache[location]

    def make_unencoded_path_root_relative(self, path: str) -> str:
        """Return the path from the root of a file that a message names, which is not encoded."""
        return self._make_path_relative_to_root(_normalize_file_uri_or_path(path))

    def find_line_at_offset(self, location: SarifArtifactLocation, region: SarifRegion) -> int | None:
        """Return the line of a region that has only an offset, if the report holds its file."""
        text = self._embedded_file_text_by_path.get(self.resolve_sarif_location_to_path(location))
        if text is None:
            return None
        before = (
            text[: region.char_offset]
            if region.char_offset >= 0
            else text.encode()[: region.byte_offset].decode(errors="replace")
        )
        return len(_LINE_END_PATTERN.findall(before)) + 1

    @cached_property
    def _embedded_file_text_by_path(self) -> dict[str | None, str | None]:
        rows, resolve = self._run.artifacts or (), self.resolve_sarif_location_to_path
        return {resolve(r.location): r.contents.text for r in rows if r.location and r.contents}

    def _resolve_artifact_uri_to_path(self, location: SarifArtifactLocation) -> str | None:
        artifact = get_item_or_none(self._run.artifacts, location.index)
        if location.uri is None and artifact and artifact.location:
            location = artifact.location
        if not location.uri:
            return None
        path, name = self._decode_uri_to_path(location.uri), location.uri_base_id
        bases = dict(self._run.original_uri_base_ids or {})
        while name in bases and not _is_absolute_path(path):
            base = bases.pop(name)  # Each is used once, so a loop of bases ends.
            prefix = self._decode_uri_to_path(base.uri) if base.uri else "."
            # An absolute base only says where the tool found the sources.
            if _is_absolute_path(prefix) and not (self._root and _is_absolute_path(self._root)):
                break
            path, name = _normalize_file_uri_or_path(f"{prefix.rstrip('/')}/{path}"), base.uri_base_id
        return self._make_path_relative_to_root(path)

    def _make_path_relative_to_root(self, path: str) -> str:
        root = self._root
        # In file://server/share, the server looks like the first folder of a relative path.
        if root and f"//{path}".startswith(f"{root}/") and root.startswith("//"):
            path = f"//{path}"
        if root is None or root == "." or (_is_absolute_path(root) and not _is_absolute_path(path)):
            return path
        if path == root:
            return "."
        inside = path.removeprefix(root.rstrip("/") + "/")
        return inside if inside != path or is_outside_repository(path) else f"../{path}"

    def _decode_uri_to_path(self, uri: str) -> str:
        return _normalize_file_uri_or_path(unquote(uri) if self._encoded else uri)


def _normalize_file_uri_or_path(text: str) -> str:
    path = normalize_repository_path(_FILE_URI_PREFIX_PATTERN.sub("", text))
    return _WINDOWS_DRIVE_PATTERN.sub(lambda drive: drive[1].upper() + ":", path)


def _is_absolute_path(path: str) -> bool:
    return is_outside_repository(path) and not path.startswith("..")
