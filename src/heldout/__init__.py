"""An event-sourced custody ledger for held-out evaluations. `heldout.api` lists what is public."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from heldout.api import *  # noqa: F403
    from heldout.file_models import *  # noqa: F403
    from heldout.result_types import *  # noqa: F403
else:
    _PUBLIC_MODULES = "heldout.api", "heldout.result_types", "heldout.file_models"

    # Names are loaded on first use, so that each command imports only what it needs.
    def __getattr__(name):
        if name == "__all__":
            return __dir__()
        # `from heldout import progress` asks here first, perhaps while the API is half loaded.
        if name.isidentifier() and find_spec(f"heldout.{name}"):
            return import_module(f"heldout.{name}")
        if not name.startswith("_"):
            for module in map(import_module, _PUBLIC_MODULES):
                if hasattr(module, name):
                    return globals().setdefault(name, getattr(module, name))
        raise AttributeError(f"module 'heldout' has no attribute {name!r}")

    def __dir__():
        modules = map(import_module, _PUBLIC_MODULES)
        # Private names begin with "_", and those that pytest adds to a module with "@".
        return [name for module in modules for name in vars(module) if name[0].isalpha()]
