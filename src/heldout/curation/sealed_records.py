"""What a curation's sealed parts hold."""

from collections.abc import Container

from heldout.custody.model import Visibility
from heldout.custody.populations.kinds import Detection
from heldout.kinds.detection.case_labels import Place
from heldout.ledger.encoding import Count, Record, Text

POLYGLOT = "polyglot"


class FixSite(Record, frozen=True):
    path: str
    function: str
    line: Count
    end_line: Count
    ecosystem: str

    @property
    def full_name(self) -> str:
        return f"{self.function} in {self.path}"

    def is_among(self, names: Container[str]) -> bool:
        """A function's bare name means it in every file."""
        return self.function in names or self.full_name in names


class Candidate(Record, frozen=True):
    """A fix, with all that its reviewer must see. No clone is needed after it is derived."""

    advisory: str
    repository: str
    commits: tuple[str, ...]
    before: str
    after: str
    vulnerable: tuple[FixSite, ...]
    fixed: tuple[FixSite, ...]
    patch: str
    summary: str
    families: tuple[str, ...]
    """What the advisory suggests. The review decides."""
    unparsed: tuple[str, ...] = ()
    given_before: bool = False
    """Whether `before` came from the advisory, and not from the first commit's parent."""

    def suggestion(self) -> str:
        """None of several, since advisories are tagged with all that a defect might lead to."""
        return self.families[0] if len(self.families) == 1 else ""

    def sites(self) -> tuple[FixSite, ...]:
        return *self.vulnerable, *self.fixed

    def functions(self) -> list[str]:
        return list(dict.fromkeys(site.full_name for site in self.sites()))


class Exclusion(Record, frozen=True):
    advisory: str
    repository: str | None
    reason: str
    detail: str


class OrdinaryChange(Record, frozen=True):
    commit: str
    parent: str
    touched: tuple[Place, ...]


class Repository(Record, frozen=True):
    name: str
    licence: str
    source_files: dict[str, Count]
    """By ecosystem."""
    tip: str
    left_out: tuple[str, ...]
    """The commits that advisories name, none of which may be drawn."""
    drawn: dict[str, tuple[OrdinaryChange, ...]]
    """By ecosystem, in the order of the draw, and enough for every candidate to be accepted."""
    skips_python_2: bool = False
    """Whether the draw leaves out changes to Python 2 files. Format version 1 drew those too."""


class Batch(Record, frozen=True):
    key: str
    """For the draw, the ids and the freeze's salts. A curation's first batch sets it."""
    per_fix: Count
    kind: Detection
    visibility: Visibility
    candidates: tuple[Candidate, ...]
    repositories: tuple[Repository, ...]
    exclusions: tuple[Exclusion, ...]
    named: tuple[str, ...]
    """Every commit that its advisories name, in any repository."""


class Attestation(Record, frozen=True):
    """One reviewer's answers on one candidate. After a no, the rest may be left open."""

    candidate: str
    defect_is_there: bool | None = None
    fix_removes_it: bool | None = None
    is_reachable: bool | None = None
    families: tuple[str, ...] = ()
    unrelated: tuple[str, ...] = ()
    """Functions that the commit changed for other reasons, which are no sites.

    Each is a bare name, or where a namesake in another file is kept, `NAME in PATH`.
    """
    ecosystem: str | None = None
    """Of the whole repository, or `polyglot`."""
    licence: str | None = None
    note: Text | None = None

    def objection(self) -> str | None:
        answers = {
            "no_defect": self.defect_is_there,
            "not_fixed": self.fix_removes_it,
            "unreachable": self.is_reachable,
        }
        return next((reason for reason, answer in answers.items() if answer is False), None)

    def accepts(self) -> bool:
        answers = self.defect_is_there, self.fix_removes_it, self.is_reachable
        return all(answers) and bool(self.families)


class Opinion(Record, frozen=True):
    candidate: str
    model: str
    digest: str
    text: str


class Dispute(Record, frozen=True):
    case: str
    repository: str | None
    commit: str | None
    evidence: Text
