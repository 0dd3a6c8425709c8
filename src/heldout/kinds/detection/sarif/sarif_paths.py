"""From a SARIF location to a path in the repository, and a line."""

import re
from functools import cached_property
from urllib.parse import unquote

from heldout.files.repository_paths import file_path, leaves_repository
from heldout.kinds.detection.sarif import sarif_model as sarif
from heldout.kinds.detection.sarif.producers import Producer
from heldout.kinds.detection.sarif.sarif_references import at

_FILE_URI = re.compile(r"^file:(?://(?:localhost(?=/))?)?", re.IGNORECASE)
_DRIVE = re.compile(r"^/?([A-Za-z]):(?=/|$)")
_LINE_END = re.compile(r"\r\n?|\n")


class Paths:
    def __init__(self, run: sarif.Run, root: str | None, producer: Producer) -> None:
        self._run = run
        self._encoded = producer.encodes_paths
        self._root = None
        if root:
            self._root = _plain(unquote(root) if _FILE_URI.match(root) else root)
        self._known: dict[sarif.ArtifactLocation, str | None] = {}

    def of(self, location: sarif.ArtifactLocation) -> str | None:
        """A path for which `leaves_repository` holds could not be placed under the root."""
        if location not in self._known:
            self._known[location] = self._resolved(location)
        return self._known[location]

    def of_text(self, path: str) -> str:
        """Like `of`, for a path that a message spells out, which is never encoded."""
        return self._under_root(_plain(path))

    def line_at_offset(self, location: sarif.ArtifactLocation, region: sarif.Region) -> int | None:
        """Return the line of a region that has only an offset, if the report holds its file."""
        text = self._texts.get(self.of(location))
        if text is None:
            return None
        before = (
            text[: region.char_offset]
            if region.char_offset >= 0
            else text.encode()[: region.byte_offset].decode(errors="replace")
        )
        return len(_LINE_END.findall(before)) + 1

    @cached_property
    def _texts(self) -> dict[str | None, str | None]:
        rows = self._run.artifacts or ()
        return {self.of(r.location): r.contents.text for r in rows if r.location and r.contents}

    def _resolved(self, location: sarif.ArtifactLocation) -> str | None:
        artifact = at(self._run.artifacts, location.index)
        if location.uri is None and artifact and artifact.location:
            location = artifact.location
        if not location.uri:
            return None
        path, name = self._decoded(location.uri), location.uri_base_id
        bases = dict(self._run.original_uri_base_ids or {})
        while name in bases and not _is_absolute(path):
            base = bases.pop(name)  # Each is used once, so a loop of bases ends.
            prefix = self._decoded(base.uri) if base.uri else "."
            # An absolute base is the producer's own word for where the sources were.
            if _is_absolute(prefix) and not (self._root and _is_absolute(self._root)):
                break
            path, name = _plain(f"{prefix.rstrip('/')}/{path}"), base.uri_base_id
        return self._under_root(path)

    def _under_root(self, path: str) -> str:
        root = self._root
        # In file://server/share, the server looks like the first folder of a relative path.
        if root and f"//{path}".startswith(f"{root}/") and root.startswith("//"):
            path = f"//{path}"
        if root is None or root == "." or (_is_absolute(root) and not _is_absolute(path)):
            return path
        if path == root:
            return "."
        inside = path.removeprefix(root.rstrip("/") + "/")
        return inside if inside != path or leaves_repository(path) else f"../{path}"

    def _decoded(self, uri: str) -> str:
        return _plain(unquote(uri) if self._encoded else uri)


def _plain(text: str) -> str:
    path = file_path(_FILE_URI.sub("", text))
    return _DRIVE.sub(lambda drive: drive[1].upper() + ":", path)


def _is_absolute(path: str) -> bool:
    return leaves_repository(path) and not path.startswith("..")
