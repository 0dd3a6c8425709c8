"""The records that a curation stores encrypted: candidate fixes, reviews and disputes."""

from collections.abc import Container

from heldout.custody.model import LabelVisibility
from heldout.custody.populations.kinds import DetectionPopulationKind
from heldout.files.repository_paths import normalize_repository_path
from heldout.kinds.detection.case_labels import FileLineRange
from heldout.ledger.encoding import Count, Record, Text

POLYGLOT_ECOSYSTEM_NAME = "polyglot"


class PatchedFunctionLocation(Record, frozen=True):
    path: str
    function: str
    line: Count
    end_line: Count
    ecosystem: str

    @property
    def function_name_with_path(self) -> str:
        return f"{self.function} in {self.path}"

    def matches_any_function_name(self, names: Container[str]) -> bool:
        # A bare function name matches that function in every file.
        return self.function in names or self.function_name_with_path in names


class CandidateSecurityFix(Record, frozen=True):
    """A fix that may become a test case, with everything needed to review it without a clone."""

    advisory: str
    repository: str
    commits: tuple[str, ...]
    before: str
    after: str
    vulnerable: tuple[PatchedFunctionLocation, ...]
    fixed: tuple[PatchedFunctionLocation, ...]
    patch: str
    summary: str
    families: tuple[str, ...]
    """The defect families that the advisory suggests. The reviewer makes the final choice."""
    unparsed: tuple[str, ...] = ()
    given_before: bool = False
    """Whether the advisory named the vulnerable commit, which is otherwise the fix's parent."""

    def suggest_vulnerability_family(self) -> str:
        # Several are no guide, since advisories are tagged with all that a defect might lead to.
        return self.families[0] if len(self.families) == 1 else ""

    def list_patched_function_locations(self) -> tuple[PatchedFunctionLocation, ...]:
        return *self.vulnerable, *self.fixed

    def list_patched_function_names(self) -> list[str]:
        return list(dict.fromkeys(site.function_name_with_path for site in self.list_patched_function_locations()))


class ExcludedAdvisory(Record, frozen=True):
    advisory: str
    repository: str | None
    reason: str
    detail: str


class SampledNonSecurityCommit(Record, frozen=True):
    commit: str
    parent: str
    touched: tuple[FileLineRange, ...]


class RepoLicenceAndSampledCommits(Record, frozen=True):
    name: str
    licence: str
    source_files: dict[str, Count]
    """The number of source files in each ecosystem."""
    tip: str
    left_out: tuple[str, ...]
    """The commits that advisories name, which must not be drawn as ordinary changes."""
    drawn: dict[str, tuple[SampledNonSecurityCommit, ...]]
    """Each ecosystem's ordinary changes in draw order, enough for all candidates to be accepted."""
    skips_python_2: bool = False
    """Whether the draw leaves out changes to Python 2 files. Format version 1 drew those too."""


class CandidateCaseBatch(Record, frozen=True):
    key: str
    """The secret key for the draw, candidate ids and the freeze's salts, set by the first batch."""
    per_fix: Count
    kind: DetectionPopulationKind
    visibility: LabelVisibility
    candidates: tuple[CandidateSecurityFix, ...]
    repositories: tuple[RepoLicenceAndSampledCommits, ...]
    exclusions: tuple[ExcludedAdvisory, ...]
    named: tuple[str, ...]
    """Every commit that the batch's advisories name, in any repository."""


class ReviewerVerdictOnCandidate(Record, frozen=True):
    """One reviewer's answers on one candidate. After a "no", the other answers may be missing."""

    candidate: str
    defect_is_there: bool | None = None
    fix_removes_it: bool | None = None
    is_reachable: bool | None = None
    families: tuple[str, ...] = ()
    unrelated: tuple[str, ...] = ()
    """The functions that the commit changed for reasons other than the fix.

    Each is a bare name, or `NAME in PATH` if a function of that name is kept in another file.
    """
    ecosystem: str | None = None
    """The ecosystem of the candidate's whole repository, or `polyglot`."""
    licence: str | None = None
    note: Text | None = None

    def find_candidate_rejection_reason(self) -> str | None:
        answers = {
            "no_defect": self.defect_is_there,
            "not_fixed": self.fix_removes_it,
            "unreachable": self.is_reachable,
        }
        return next((reason for reason, answer in answers.items() if answer is False), None)

    def does_review_accept_candidate(self) -> bool:
        answers = self.defect_is_there, self.fix_removes_it, self.is_reachable
        return all(answers) and bool(self.families)


class LlmOpinionOnCandidate(Record, frozen=True):
    candidate: str
    model: str
    digest: str
    text: str


class CaseLabelDispute(Record, frozen=True):
    case: str
    repository: str | None
    commit: str | None
    evidence: Text


def make_file_line_range(path: str, line: int, end_line: int) -> FileLineRange:
    return FileLineRange(normalize_repository_path(path), line, end_line if end_line > line else None)
