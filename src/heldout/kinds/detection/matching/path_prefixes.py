"""Changes of prefix that tie a report's paths to a set of files."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import takewhile
from typing import NamedTuple

# A path in one of these is of another project, whatever it has in common with this one's files.
_INSTALLED = re.compile("(^|/)(node_modules|site-packages|dist-packages)/")


class PrefixChange(NamedTuple):
    dropped: int
    """How many leading folders it takes off each path."""
    added: str
    """What it then puts before each. It is empty, or ends in a slash."""

    def apply(self, path: str) -> str:
        return self.added + path.split("/", self.dropped)[-1]

    @property
    def is_one_sided(self) -> bool:
        return not (self.dropped and self.added)


AS_WRITTEN = PrefixChange(0, "")


class Endings:
    """Files, by each of the ways in which their paths end."""

    def __init__(self, files: Iterable[str], paths: Iterable[str]) -> None:
        """Only the files that have the base name of one of `paths` are kept."""
        names = set(map(base_name, paths))
        self._whole = {file for file in files if base_name(file) in names}
        self._files: dict[str, list[str]] = defaultdict(list)
        for file in sorted(self._whole):
            for ending in _endings(file):
                self._files[ending].append(file)

    def ending_with(self, path: str) -> list[str]:
        return self._files.get(path, [])

    def ending_of(self, path: str) -> list[str]:
        """Return the files whose whole path is how this one ends."""
        if _INSTALLED.search(path):
            return []
        return [ending for ending in _endings(path) if ending in self._whole]

    def nearest_to(self, path: str) -> list[str]:
        """Return the files that share the longest ending with this path, if only its base name."""
        endings = () if _INSTALLED.search(path) else _endings(path)
        return next(filter(None, map(self.ending_with, endings)), [])

    def related_to(self, path: str) -> list[str]:
        """Return the files that this path may mean, with a prefix too many or too few."""
        return sorted({*self.ending_with(path), *self.ending_of(path)})

    def changes(self, paths: Collection[str]) -> dict[PrefixChange, set[str]]:
        """Return each change of one whole report that ties it to a file, with those files."""
        ties: dict[PrefixChange, set[str]] = defaultdict(set)
        shared = _shared_folders(paths)
        for path in paths:
            most = 0 if _INSTALLED.search(path) else shared
            for dropped, ending in enumerate(_endings(path)[: most + 1]):
                for file in self.ending_with(ending):
                    ties[PrefixChange(dropped, file.removesuffix(ending))].add(file)
        return dict(ties)


def base_name(path: str) -> str:
    return path.rpartition("/")[2]


def _shared_folders(paths: Collection[str]) -> int:
    """Return how many leading folders all the paths have in common."""
    levels = zip(*(path.split("/")[:-1] for path in paths), strict=False)
    return len(list(takewhile(lambda names: len(set(names)) == 1, levels)))


def _endings(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]
