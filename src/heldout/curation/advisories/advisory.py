"""A known fix as a user's file states it, whatever its format."""

from typing import NamedTuple

from heldout.projections.results import Result


class Advisory(Result, frozen=True, kw_only=True):
    """One defect's fix in one repository. A record of several repositories gives one for each."""

    id: str
    aliases: tuple[str, ...] = ()
    repository: str
    url: str | None
    """To clone from, with no password. None for a name of the team's own."""
    commits: tuple[tuple[str, ...], ...]
    """Alternatives, the likeliest first. Each holds the commits of one fix, perhaps shortened."""
    before: str | None = None
    """The vulnerable commit, where the file names one."""
    introduced: tuple[str, ...] = ()
    cwes: tuple[int, ...] = ()
    family: str | None = None
    ecosystem: str | None = None
    summary: str = ""
    licence: str | None = None
    source: str
    """The file and the place in it, for messages."""

    @property
    def all_commits(self) -> tuple[str, ...]:
        return tuple(commit for fix in self.commits for commit in fix)


class Broken(Result, frozen=True):
    id: str
    """The record's id, or else its file's name and its place there."""
    reason: str
    message: str
    commits: tuple[str, ...] = ()
    """Those that could still be read. They may be fixes, so none is an ordinary change."""
    repository: str | None = None


class Advisories(NamedTuple):
    fixes: list[Advisory]
    broken: list[Broken]
