"""Find the programs, interpreters and libraries that a detector needs inside its sandbox."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from heldout.custody.plans.arms import ArmLaunchSettings
from heldout.errors import BadInput

_INSTALL_PREFIX_SUBDIR_NAMES = "bin", "lib", "lib64"
_VENV_ENTRY_NAMES_TO_MOUNT = (*_INSTALL_PREFIX_SUBDIR_NAMES, "pyvenv.cfg", "libexec", "share", "include", "etc", "ssl")
_SYSTEM_BIN_DIRS = "/usr/local/bin", "/usr/bin", "/bin"


class ArmProgramDependencies(NamedTuple):
    program: Path
    needed: list[Path]
    """The files and folders to mount in the sandbox, each at its real path."""
    search_path: str


def find_arm_program_dependencies(command: ArmLaunchSettings, home: Path) -> ArmProgramDependencies:
    """Find the command's program and the files that it needs. Paths are relative to `home`."""
    program = _find_executable_path(command.arguments[0], home)
    declared = [_find_executable_path(name, home) for name in command.tools]
    needed = list(
        dict.fromkeys(need for tool in (program, *declared) for need in _find_program_dependency_paths(tool, 0))
    )
    folders = [path if path.is_dir() else path.parent for path in needed if _belongs_on_sandbox_path_var(path)]
    search_path = os.pathsep.join(dict.fromkeys([*map(str, folders), *_SYSTEM_BIN_DIRS]))
    return ArmProgramDependencies(program, needed, search_path)


def _find_executable_path(name: str, home: Path) -> Path:
    on_path = None if "/" in name else shutil.which(name)
    # Not resolved: a virtual environment's interpreter knows its environment by the link's place.
    path = Path(os.path.normpath(Path(on_path).absolute() if on_path else home / name))
    if not path.exists():
        where = "" if "/" in name else " on the path, or"
        raise BadInput("missing_tool", f"{name} is not{where} at {path}.", "Install it, or check --files.")
    return path


def _belongs_on_sandbox_path_var(path: Path) -> bool:
    return path.name == "bin" if path.is_dir() else os.access(path, os.X_OK)


def _find_program_dependency_paths(path: Path, depth: int) -> Iterator[Path]:
    if depth > 12 or not path.exists():
        return
    yield path
    yield from [parent for parent in path.parents if parent.name == "node_modules"][-1:]
    prefix = path if path.is_dir() else path.parent.parent
    if path.is_dir() or path.parent.name == "bin":
        yield from _list_interpreter_install_dirs(prefix, depth)
    if path.is_symlink():
        yield from _find_program_dependency_paths(Path(os.path.normpath(path.parent / path.readlink())), depth + 1)
    elif path.is_file():
        for interpreter in _find_shebang_programs(path):
            yield from _find_program_dependency_paths(interpreter, depth + 1)


def _list_interpreter_install_dirs(prefix: Path, depth: int) -> Iterator[Path]:
    """Yield the folders of the Python, conda or Node installation at `prefix`."""
    # Never the whole prefix, which may be a project's folder or ~/.local.
    is_environment = (prefix / "pyvenv.cfg").is_file() or (prefix / "conda-meta").is_dir()
    if is_environment or any(prefix.glob("lib/python3*")) or (prefix / "lib/node_modules").is_dir():
        names = _VENV_ENTRY_NAMES_TO_MOUNT if is_environment else _INSTALL_PREFIX_SUBDIR_NAMES
        yield from (prefix / name for name in names if (prefix / name).exists())
    if (prefix / "pyvenv.cfg").is_file() and depth < 6:
        # With copies in place of links, only this file leads to the base interpreter.
        for line in (prefix / "pyvenv.cfg").read_text(errors="replace").splitlines():
            key, _, value = line.partition("=")
            if key.strip() == "home":
                yield from _list_interpreter_install_dirs(Path(value.strip()).parent, 6)
        yield from _find_program_dependency_paths(prefix / "bin" / "python", 6)


def _find_shebang_programs(script: Path) -> Iterator[Path]:
    with script.open("rb") as file:
        first = file.readline(512)
    if first.startswith(b"#!") and (words := os.fsdecode(first[2:]).split()):
        yield Path(words[0])
        named = [word for word in words[1:] if not word.startswith("-") and "=" not in word]
        if Path(words[0]).name == "env" and named and (found := shutil.which(named[0])):
            yield Path(found).absolute()
