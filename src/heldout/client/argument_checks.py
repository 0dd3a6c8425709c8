"""Checks what callers of the Python API pass against the annotations, and raises BadInput."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from heldout.errors import BadInput

_DISPLAY_NAMES_BY_TYPE: dict[object, str] = {NoneType: "None", os.PathLike: "PathLike", Callable: "Callable"}


class _WrongArgumentTypeError(Exception):
    """A value, or one of its items, that does not fit an annotation."""

    def __init__(self, value: object, *, is_item: bool = False) -> None:
        self.found, self.is_item = type(value), is_item


def check_api_argument_type(owner: str, name: str, value: object, annotation: object) -> Any:
    """Return the argument in plain Python types, or raise BadInput if its type is wrong.

    `owner` is the function or class that takes it.
    """
    try:
        return _coerce_to_annotated_type(value, annotation)
    except _WrongArgumentTypeError as wrong:
        # The value is never shown, since it may be a passphrase or a label.
        found = _format_type_annotation(wrong.found)
        problem, advice = f"but its type is {found}", "Pass a value of that type."
        origins = [get_origin(choice) for choice in list_union_type_members(annotation)]
        if wrong.is_item:
            problem = f"but it has an item of type {found}"
        elif wrong.found is str and Literal in origins:
            problem, advice = "but it is another str", "Pass one of those values."
        elif wrong.found is str and Sequence in origins:
            advice = "Pass a list, even for a single item."
        message = f"{owner}(): `{name}` must be {_format_type_annotation(annotation)}, {problem}."
        raise BadInput("bad_value", message, advice) from None


def check_dataclass_field_types(instance: Any) -> None:
    """Check each field of a frozen dataclass, and store it in plain Python types."""
    for field in fields(instance):
        value = getattr(instance, field.name)
        value = check_api_argument_type(type(instance).__name__, field.name, value, field.type)
        object.__setattr__(instance, field.name, value)


def list_union_type_members(annotation: object) -> tuple[Any, ...]:
    return get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)


def _coerce_to_annotated_type(value: Any, annotation: object) -> object:
    members = list_union_type_members(annotation)
    if type(value) in members or object in members or Any in members:
        return value
    # numpy's scalars and arrays, and pandas' columns, could not be encoded in an event.
    if hasattr(type(value), "tolist"):
        value = value.tolist()
    failures = []
    for member in members:
        try:
            return _coerce_to_union_member_type(value, member)
        except _WrongArgumentTypeError as wrong:
            failures.append(wrong)
    raise max(failures, key=lambda wrong: wrong.is_item)


def _coerce_to_union_member_type(value: Any, annotation: Any) -> object:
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
        raise _WrongArgumentTypeError(value)
    if expected is tuple and ... not in parameters:
        if len(value) != len(parameters):
            raise _WrongArgumentTypeError(value)
        return tuple(map(_coerce_collection_item, value, parameters))
    if expected in (Sequence, tuple):
        return tuple(_coerce_collection_item(item, parameters[0]) for item in value)
    if expected is Mapping:
        key_type, item_type = parameters
        return {_coerce_collection_item(k, key_type): _coerce_collection_item(v, item_type) for k, v in value.items()}
    return value


def _coerce_collection_item(item: Any, annotation: Any) -> object:
    # A NamedTuple cannot check its fields when it is made.
    if type(item) is annotation and hasattr(item, "_fields"):
        return item._make(
            check_api_argument_type(annotation.__name__, name, getattr(item, name), field_type)
            for name, field_type in annotation.__annotations__.items()
        )
    try:
        return _coerce_to_annotated_type(item, annotation)
    except _WrongArgumentTypeError as wrong:
        wrong.is_item = True
        raise


def _format_type_annotation(annotation: Any) -> str:
    origin, parameters = get_origin(annotation) or annotation, get_args(annotation)
    if origin in (Union, UnionType):
        return " | ".join(map(_format_type_annotation, parameters))
    if origin is Literal:
        return " | ".join(f'"{choice}"' for choice in parameters)
    if origin in _DISPLAY_NAMES_BY_TYPE:
        return _DISPLAY_NAMES_BY_TYPE[origin]
    name = getattr(origin, "__name__", str(origin))
    return f"{name}[{', '.join(map(_format_type_annotation, parameters))}]" if parameters else name
