"""Looking at development data: no ledger, and no decisions."""

from collections.abc import Mapping
from pathlib import Path

from msgspec import UNSET, UnsetType

from heldout.custody.census import Census
from heldout.custody.model import require_arm
from heldout.formats.files import PathName, read_text
from heldout.formats.listing import Omission
from heldout.formats.plan_file import read_plan
from heldout.formats.sarif import read_sarif
from heldout.intake.listed import read_listing
from heldout.intake.observation import Reading, observe, read_files
from heldout.intake.population import assemble
from heldout.intake.sources import Cases, Output
from heldout.projections.base import Result
from heldout.scoring.cases import census_of
from heldout.scoring.metrics import Aggregate, CaseOutcome, ScopeScore, measure
from heldout.scoring.observed import Finding


class RehearsedArm(Result, frozen=True):
    scopes: dict[str, ScopeScore]
    aggregate: Aggregate
    cases: list[CaseOutcome] | UnsetType = UNSET


class Rehearsal(Result, frozen=True):
    plan: str
    confidence: str
    census: Census
    left_out: list[Omission]
    arms: dict[str, RehearsedArm]


class Report(Result, frozen=True):
    findings: list[Finding]
    dropped: int
    """Results that are suppressed, absent, or of a kind other than `fail`."""
    failure: str | None
    """Why `seal` would not take this for a finished scan."""


def rehearse(
    plan: PathName, source: Cases, arms: Mapping[str, Output], *, cases: bool = False
) -> Rehearsal:
    """Score development data with the readers, checks and matching of a real spend."""
    terms = read_plan(Path(plan), rehearsal=True)
    built = assemble(read_listing(source))
    census = census_of(built.labels, built.kind)
    results = {}
    for arm, output in arms.items():
        require_arm(terms, arm)
        reading = Reading(built.manifest, census, terms, arm)
        observed = observe(read_files(output, built.manifest), output, reading)
        result = measure(terms, arm, built.kind, built.labels, observed, decide=False)
        results[arm] = RehearsedArm(
            result.scopes, result.aggregate, result.cases if cases else UNSET
        )
    return Rehearsal(terms.name, terms.confidence, census, built.omissions, results)


def findings(file: PathName, *, root: str | None = None) -> Report:
    """A SARIF file's findings, as `seal` would read them."""
    scan = read_sarif(read_text(Path(file)), Path(file), root)
    if root:
        scan.require_inside(root)
    return Report(scan.findings, scan.dropped, scan.failure)
