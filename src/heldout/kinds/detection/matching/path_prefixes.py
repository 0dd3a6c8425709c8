"""Finding the changes of prefix that make a report's paths match a set of files."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import takewhile
from typing import NamedTuple

MIN_PATHS_TO_TRUST_PREFIX_CHANGE = 3
"""The number of paths that a change of prefix must fit, for the fit to be more than chance."""
# A path in one of these is of another project, whatever it has in common with this one's files.
_DEPENDENCY_FOLDER_PATTERN = re.compile("(^|/)(node_modules|site-packages|dist-packages)/")


class PathPrefixRewrite(NamedTuple):
    dropped: int
    """The number of leading folders to remove from each path."""
    added: str
    """The prefix to put before each path, which is empty or ends in a slash."""

    def rewrite_path_prefix(self, path: str) -> str:
        return self.added + path.split("/", self.dropped)[-1]

    @property
    def only_adds_or_drops_prefix(self) -> bool:
        return not (self.dropped and self.added)


NO_PATH_PREFIX_CHANGE = PathPrefixRewrite(0, "")


class PathSuffixIndex:
    def __init__(self, files: Iterable[str], paths: Iterable[str]) -> None:
        # Only the files that share a base name with one of `paths` are indexed.
        names = set(map(_get_base_name, paths))
        self._files = {file for file in files if _get_base_name(file) in names}
        self._by_suffix: dict[str, list[str]] = defaultdict(list)
        for file in sorted(self._files):
            for suffix in _list_path_suffixes(file):
                self._by_suffix[suffix].append(file)

    def find_files_ending_with(self, path: str) -> list[str]:
        return self._by_suffix.get(path, [])

    def find_files_with_same_base_name(self, path: str) -> list[str]:
        return self.find_files_ending_with(_get_base_name(path))

    def find_files_that_are_path_suffixes(self, path: str) -> list[str]:
        """Return the files whose whole path is a suffix of the given path."""
        if _DEPENDENCY_FOLDER_PATTERN.search(path):
            return []
        return [suffix for suffix in _list_path_suffixes(path) if suffix in self._files]

    def find_files_sharing_longest_suffix(self, path: str) -> list[str]:
        """Return the files that share the longest suffix with a path, even just its base name."""
        suffixes = () if _DEPENDENCY_FOLDER_PATTERN.search(path) else _list_path_suffixes(path)
        return next(filter(None, map(self.find_files_ending_with, suffixes)), [])

    def find_files_differing_by_prefix(self, path: str) -> list[str]:
        """Return the files that a path may mean, if it has a prefix too many or too few."""
        return sorted({*self.find_files_ending_with(path), *self.find_files_that_are_path_suffixes(path)})

    def find_path_prefix_changes(self, paths: Collection[str]) -> dict[PathPrefixRewrite, set[str]]:
        """Return each change of prefix that turns some paths into files, with those files."""
        matches: dict[PathPrefixRewrite, set[str]] = defaultdict(set)
        shared = _count_common_leading_folders(paths)
        for path in paths:
            max_dropped = 0 if _DEPENDENCY_FOLDER_PATTERN.search(path) else shared
            for dropped, suffix in enumerate(_list_path_suffixes(path)[: max_dropped + 1]):
                for file in self.find_files_ending_with(suffix):
                    matches[PathPrefixRewrite(dropped, file.removesuffix(suffix))].add(file)
        return dict(matches)


def _get_base_name(path: str) -> str:
    return path.rpartition("/")[2]


def _count_common_leading_folders(paths: Collection[str]) -> int:
    levels = zip(*(path.split("/")[:-1] for path in paths), strict=False)
    return len(list(takewhile(lambda names: len(set(names)) == 1, levels)))


def _list_path_suffixes(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]
