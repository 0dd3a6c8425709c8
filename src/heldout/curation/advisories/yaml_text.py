"""Parsing YAML with every scalar as text or null, so that an all-digit commit id is unchanged."""

import re
from pathlib import Path

import yaml

from heldout.errors import BadInput
from heldout.files.file_io import (
    MAX_NESTING_DEPTH,
    MAX_SETTINGS_FILE_BYTES,
    make_file_too_large_error,
    make_nesting_too_deep_error,
)

MAX_VALUES_PER_YAML_FILE = 500_000


class _StringScalarYamlLoader(yaml.CBaseLoader):
    """A YAML loader that builds only text, lists and mappings, whatever a tag asks for."""


_YAML_NULL_TAG = "tag:yaml.org,2002:null"
yaml.add_implicit_resolver(_YAML_NULL_TAG, re.compile("(~|null|Null|NULL|)$"), None, _StringScalarYamlLoader)
_StringScalarYamlLoader.add_constructor(_YAML_NULL_TAG, lambda loader, node: None)


def parse_yaml(text: str, path: Path) -> list[object]:
    """Return the non-empty documents of a YAML file."""
    if len(text) > MAX_SETTINGS_FILE_BYTES:
        raise make_file_too_large_error(path, MAX_SETTINGS_FILE_BYTES)
    try:
        _check_yaml_depth_and_size(text, path)
        return [document for document in yaml.load_all(text, _StringScalarYamlLoader) if document is not None]
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{path}, line {mark.line + 1}" if mark else path
        cause = getattr(error, "problem", None) or str(error).partition("\n")[0]
        raise BadInput("bad_yaml", f"{where}: {cause}.", "Mend the YAML there.") from None


def _check_yaml_depth_and_size(text: str, path: Path) -> None:
    # This reads events, since libyaml's composer recurses in C and would overflow the stack.
    values, anchor_sizes = 0, dict[str | None, int]()
    enclosing: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, _StringScalarYamlLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            enclosing.append((event.anchor, values))
            values += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = enclosing.pop()
            anchor_sizes[anchor] = values - start
        elif isinstance(event, yaml.AliasEvent):
            values += anchor_sizes.get(event.anchor, 1)
        elif isinstance(event, yaml.ScalarEvent):
            # An alias repeats a long text as cheaply as a short one.
            anchor_sizes[event.anchor] = 1 + len(event.value) // 100
            values += anchor_sizes[event.anchor]
        if len(enclosing) > MAX_NESTING_DEPTH:
            raise make_nesting_too_deep_error(path)
        if values > MAX_VALUES_PER_YAML_FILE:
            raise BadInput(
                "too_large",
                f"{path}: it has over {MAX_VALUES_PER_YAML_FILE:,} values, with its aliases written out.",
                "Check that this is the right file.",
            )
