"""An event-sourced custody ledger for held-out evaluations. `heldout.api` lists what is public."""

from importlib import import_module
from typing import TYPE_CHECKING

# Bound first, or `from heldout import progress` would load the whole API through __getattr__.
from heldout import progress as progress

if TYPE_CHECKING:
    from heldout.api import *  # noqa: F403
else:
    # Loaded on first use, so that each command imports only what it needs.
    def __getattr__(name):
        return getattr(import_module("heldout.api"), name)

    def __dir__():
        return import_module("heldout.api").__all__
