"""What callers may give for a path, and where heldout keeps files of its own."""

import os
from pathlib import Path

PathName = str | os.PathLike[str]


def own_folder(variable: str, default: str) -> Path:
    """By the XDG specification, which has a relative path ignored."""
    base = Path(os.environ.get(variable, ""))
    return (base if base.is_absolute() else Path.home() / default) / "heldout"
