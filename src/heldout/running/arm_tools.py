"""Find the programs, interpreters and libraries that a detector needs inside its sandbox."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from heldout.custody.plans.arms import Command
from heldout.errors import BadInput

_INSTALL_DIRS = "bin", "lib", "lib64"
_VENV_PARTS = *_INSTALL_DIRS, "pyvenv.cfg", "libexec", "share", "include", "etc", "ssl"
_SYSTEM_PATH = "/usr/local/bin", "/usr/bin", "/bin"


class Tools(NamedTuple):
    program: Path
    needed: list[Path]
    """The files and folders to mount in the sandbox, each at its real path."""
    search_path: str


def tools_of(command: Command, home: Path) -> Tools:
    """Find the command's program and the files that it needs. Paths are relative to `home`."""
    program = _found(command.arguments[0], home)
    declared = [_found(name, home) for name in command.tools]
    needed = list(dict.fromkeys(need for tool in (program, *declared) for need in _needs(tool, 0)))
    folders = [path if path.is_dir() else path.parent for path in needed if _is_on_path(path)]
    search_path = os.pathsep.join(dict.fromkeys([*map(str, folders), *_SYSTEM_PATH]))
    return Tools(program, needed, search_path)


def _found(name: str, home: Path) -> Path:
    on_path = None if "/" in name else shutil.which(name)
    # Not resolved: a virtual environment's interpreter knows its environment by the link's place.
    path = Path(os.path.normpath(Path(on_path).absolute() if on_path else home / name))
    if not path.exists():
        where = "" if "/" in name else " on the path, or"
        raise BadInput(
            "missing_tool", f"{name} is not{where} at {path}.", "Install it, or check --files."
        )
    return path


def _is_on_path(path: Path) -> bool:
    return path.name == "bin" if path.is_dir() else os.access(path, os.X_OK)


def _needs(path: Path, depth: int) -> Iterator[Path]:
    if depth > 12 or not path.exists():
        return
    yield path
    yield from [parent for parent in path.parents if parent.name == "node_modules"][-1:]
    prefix = path if path.is_dir() else path.parent.parent
    if path.is_dir() or path.parent.name == "bin":
        yield from _installation(prefix, depth)
    if path.is_symlink():
        yield from _needs(Path(os.path.normpath(path.parent / path.readlink())), depth + 1)
    elif path.is_file():
        for interpreter in _interpreters(path):
            yield from _needs(interpreter, depth + 1)


def _installation(prefix: Path, depth: int) -> Iterator[Path]:
    """Yield the folders of the Python, conda or Node installation at `prefix`."""
    # Never the whole prefix, which may be a project's folder or ~/.local.
    is_environment = (prefix / "pyvenv.cfg").is_file() or (prefix / "conda-meta").is_dir()
    if is_environment or any(prefix.glob("lib/python3*")) or (prefix / "lib/node_modules").is_dir():
        names = _VENV_PARTS if is_environment else _INSTALL_DIRS
        yield from (prefix / name for name in names if (prefix / name).exists())
    if (prefix / "pyvenv.cfg").is_file() and depth < 6:
        # With copies in place of links, only this file leads to the base interpreter.
        for line in (prefix / "pyvenv.cfg").read_text(errors="replace").splitlines():
            key, _, value = line.partition("=")
            if key.strip() == "home":
                yield from _installation(Path(value.strip()).parent, 6)
        yield from _needs(prefix / "bin" / "python", 6)


def _interpreters(script: Path) -> Iterator[Path]:
    with script.open("rb") as file:
        first = file.readline(512)
    if first.startswith(b"#!") and (words := os.fsdecode(first[2:]).split()):
        yield Path(words[0])
        named = [word for word in words[1:] if not word.startswith("-") and "=" not in word]
        if Path(words[0]).name == "env" and named and (found := shutil.which(named[0])):
            yield Path(found).absolute()
