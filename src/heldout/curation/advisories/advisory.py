"""A known fix as a user's file states it, whatever its format."""

from typing import NamedTuple

from heldout.projections.results import Result


class SecurityAdvisory(Result, frozen=True, kw_only=True):
    """One defect's fix in one repository. A record of several repositories gives one for each."""

    id: str
    aliases: tuple[str, ...] = ()
    repository: str
    url: str | None
    """The URL to clone from, without a password, or None for a private name with no known host."""
    commits: tuple[tuple[str, ...], ...]
    """Alternative lists of the fix's commits, likeliest first. The hashes may be short."""
    before: str | None = None
    """The vulnerable commit, where the file names one."""
    introduced: tuple[str, ...] = ()
    cwes: tuple[int, ...] = ()
    family: str | None = None
    ecosystem: str | None = None
    summary: str = ""
    licence: str | None = None
    source: str
    """The advisory's file and its location in that file, for error messages."""

    @property
    def all_fix_commit_hashes(self) -> tuple[str, ...]:
        return tuple(commit for fix in self.commits for commit in fix)


class UnusableAdvisory(Result, frozen=True):
    id: str
    """The broken record's id, or else its file's name and its location there."""
    reason: str
    message: str
    commits: tuple[str, ...] = ()
    """The commits that could be read from a broken record. They may be fixes, so none is drawn."""
    repository: str | None = None


class ParsedAdvisories(NamedTuple):
    fixes: list[SecurityAdvisory]
    broken: list[UnusableAdvisory]
