"""The public `Ledger`, and the wrapper that turns an operation into a public function."""

import inspect
from collections.abc import Callable
from functools import wraps
from itertools import chain, repeat
from typing import TYPE_CHECKING, Any, Self

from heldout.client.argument_checks import check_api_argument_type, list_union_type_members
from heldout.client.connection import Connection, PassphraseOrCallback
from heldout.errors import BadInput
from heldout.paths import PathName

if TYPE_CHECKING:
    from boto3 import Session


class Ledger:
    """A ledger, and the key that signs for its user. Reading needs no key.

    `location` is a folder, or a postgresql:// or s3:// URL. It defaults to HELDOUT_LEDGER, or else
    to the nearest .heldout in this folder or above. `key` and `passphrase` default to HELDOUT_KEY
    and HELDOUT_PASSPHRASE. `session` is a boto3 session to use for S3.

    Nothing is opened until it is needed. Use a ledger in a `with` block, or call `close`.
    """

    __slots__ = ("__weakref__", "_connection")

    def __init__(
        self,
        location: PathName | None = None,
        key: PathName | None = None,
        passphrase: PassphraseOrCallback = None,
        *,
        session: "Session | None" = None,
    ) -> None:
        location = check_api_argument_type("Ledger", "location", location, PathName | None)
        key = check_api_argument_type("Ledger", "key", key, PathName | None)
        passphrase = check_api_argument_type("Ledger", "passphrase", passphrase, PassphraseOrCallback)
        # boto3 is optional and slow to import, so a session is known by its method.
        if session is not None and not hasattr(session, "client"):
            message = f"Ledger(): `session` must be boto3.Session | None, but its type is {type(session).__name__}."
            raise BadInput("bad_value", message, "Pass a value of that type.")
        self._connection = Connection(location, key, passphrase, session=session)

    @property
    def location(self) -> str:
        """The ledger's folder or URL, with any password hidden."""
        return self._connection.location

    def close(self) -> None:
        """Close the ledger's files and connections. They are opened again if it is used again."""
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Ledger({self.location!r})"


def wrap_as_public_api_function(operation: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap an operation so that it checks its arguments' types, and takes a `Ledger`."""
    signature = inspect.signature(operation)
    parameters = [_make_public_signature_parameter(operation, p) for p in signature.parameters.values()]
    annotations = {parameter.name: parameter.annotation for parameter in parameters}
    exact_types = {name: list_union_type_members(annotations[name]) for name in annotations}
    positional = [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
    variadic = next((p.name for p in parameters if p.kind is p.VAR_POSITIONAL), "")

    def convert(name: str, value: object) -> object:
        # An unknown argument is left for Python's own TypeError.
        if name in exact_types and type(value) not in exact_types[name]:
            value = check_api_argument_type(operation.__name__, name, value, annotations[name])
        return value._connection if isinstance(value, Ledger) else value

    @wraps(operation)
    def public(*arguments: object, **keywords: object) -> object:
        return operation(
            *map(convert, chain(positional, repeat(variadic)), arguments),
            **{name: convert(name, value) for name, value in keywords.items()},
        )

    # help() reads these, and pickle finds a function by its module.
    public.__module__ = "heldout"
    public.__annotations__ = annotations | {"return": signature.return_annotation}
    public.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    return public


def _make_public_signature_parameter(operation: Callable[..., Any], parameter: inspect.Parameter) -> inspect.Parameter:
    annotation = parameter.annotation
    if isinstance(annotation, str):
        try:
            annotation = eval(annotation, inspect.unwrap(operation).__globals__)
        except NameError:
            # The type is imported only when it is needed, so the operation checks this argument.
            return parameter
    if annotation == Connection | None:
        return parameter.replace(annotation=Ledger | None)
    return parameter.replace(annotation=Ledger if annotation is Connection else annotation)
