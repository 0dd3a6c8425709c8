"""An event-sourced custody ledger for held-out evaluations. `heldout.api` lists what is public."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from heldout.api import *  # noqa: F403
else:
    # Loaded on first use, so that each command imports only what it needs.
    def __getattr__(name):
        # `from heldout import git` asks here first, perhaps while the API is half loaded.
        if name.isidentifier() and find_spec(f"heldout.{name}"):
            return import_module(f"heldout.{name}")
        globals()[name] = public = getattr(import_module("heldout.api"), name)
        return public

    def __dir__():
        return import_module("heldout.api").__all__
