"""Checks what callers of the Python API pass against the annotations, and raises BadInput."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from heldout.errors import BadInput

_TYPE_NAMES: dict[object, str] = {NoneType: "None", os.PathLike: "PathLike", Callable: "Callable"}


class _WrongType(Exception):
    """A value, or one of its items, that does not fit an annotation."""

    def __init__(self, value: object, *, is_item: bool = False) -> None:
        self.found, self.is_item = type(value), is_item


def check_argument(owner: str, name: str, value: object, annotation: object) -> Any:
    """Return the argument in plain Python types, or raise BadInput if its type is wrong.

    `owner` is the function or class that takes it.
    """
    try:
        return _convert(value, annotation)
    except _WrongType as wrong:
        # The value is never shown, since it may be a passphrase or a label.
        found = _describe_type(wrong.found)
        problem, advice = f"but its type is {found}", "Pass a value of that type."
        origins = [get_origin(choice) for choice in list_union_members(annotation)]
        if wrong.is_item:
            problem = f"but it has an item of type {found}"
        elif wrong.found is str and Literal in origins:
            problem, advice = "but it is another str", "Pass one of those values."
        elif wrong.found is str and Sequence in origins:
            advice = "Pass a list, even for a single item."
        message = f"{owner}(): `{name}` must be {_describe_type(annotation)}, {problem}."
        raise BadInput("bad_value", message, advice) from None


def check_fields(instance: Any) -> None:
    """Check each field of a frozen dataclass, and store it in plain Python types."""
    for field in fields(instance):
        value = getattr(instance, field.name)
        value = check_argument(type(instance).__name__, field.name, value, field.type)
        object.__setattr__(instance, field.name, value)


def list_union_members(annotation: object) -> tuple[Any, ...]:
    return get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)


def _convert(value: Any, annotation: object) -> object:
    members = list_union_members(annotation)
    if type(value) in members or object in members or Any in members:
        return value
    # numpy's scalars and arrays, and pandas' columns, could not be encoded in an event.
    if hasattr(type(value), "tolist"):
        value = value.tolist()
    failures = []
    for member in members:
        try:
            return _convert_member(value, member)
        except _WrongType as wrong:
            failures.append(wrong)
    raise max(failures, key=lambda wrong: wrong.is_item)


def _convert_member(value: Any, annotation: Any) -> object:
    expected, parameters = get_origin(annotation) or annotation, get_args(annotation)
    if expected is Literal:
        fits = isinstance(value, str) and value in parameters
    elif not isinstance(expected, type):
        # A forward reference is left to the function, since importing it may be slow.
        return value
    elif expected in (int, float):
        fits = isinstance(value, int | expected) and not isinstance(value, bool)
    elif expected in (Sequence, tuple):
        fits = isinstance(value, Sequence) and not isinstance(value, str | bytes)
    else:
        fits = isinstance(value, expected)
    if not fits:
        raise _WrongType(value)
    if expected is tuple and ... not in parameters:
        if len(value) != len(parameters):
            raise _WrongType(value)
        return tuple(map(_convert_item, value, parameters))
    if expected in (Sequence, tuple):
        return tuple(_convert_item(item, parameters[0]) for item in value)
    if expected is Mapping:
        key_type, item_type = parameters
        return {_convert_item(k, key_type): _convert_item(v, item_type) for k, v in value.items()}
    return value


def _convert_item(item: Any, annotation: Any) -> object:
    # A NamedTuple cannot check its fields when it is made.
    if type(item) is annotation and hasattr(item, "_fields"):
        return item._make(
            check_argument(annotation.__name__, name, getattr(item, name), field_type)
            for name, field_type in annotation.__annotations__.items()
        )
    try:
        return _convert(item, annotation)
    except _WrongType as wrong:
        wrong.is_item = True
        raise


def _describe_type(annotation: Any) -> str:
    origin, parameters = get_origin(annotation) or annotation, get_args(annotation)
    if origin in (Union, UnionType):
        return " | ".join(map(_describe_type, parameters))
    if origin is Literal:
        return " | ".join(f'"{choice}"' for choice in parameters)
    if origin in _TYPE_NAMES:
        return _TYPE_NAMES[origin]
    name = getattr(origin, "__name__", str(origin))
    return f"{name}[{', '.join(map(_describe_type, parameters))}]" if parameters else name
