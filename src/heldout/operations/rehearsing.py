"""Looking at development data. It needs no ledger, and decides nothing."""

from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path

from msgspec import UNSET, UnsetType

from heldout.custody.census import Census
from heldout.custody.identities import identity_named
from heldout.custody.model import POPULATIONS, require_arm
from heldout.custody.reservations import is_reserved
from heldout.errors import Refused, counted, some
from heldout.formats.files import PathName, read_text
from heldout.formats.listing import Omission
from heldout.formats.plan_file import read_plan
from heldout.formats.sarif import read_sarif
from heldout.intake.listed import read_listing
from heldout.intake.observation import Reading, observe, read_files
from heldout.intake.population import assemble
from heldout.intake.sources import Cases, Output
from heldout.ledger.store import unless_absent
from heldout.operations.access import Ledger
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
    ledger: str | None
    """The ledger that holds none of these cases out. None if there was none to ask."""
    arms: dict[str, RehearsedArm]


class Report(Result, frozen=True):
    findings: list[Finding]
    dropped: int
    """Results that are suppressed, absent, or of a kind other than `fail`."""
    failure: str | None
    """Why `seal` would not take this for a finished scan."""


def rehearse(
    plan: PathName,
    source: Cases,
    arms: Mapping[str, Output],
    *,
    cases: bool = False,
    ledger: Ledger | None = None,
) -> Rehearsal:
    """Score development data with the readers, checks and matching of a real spend.

    Refuses cases that `ledger` holds out. By default that is the configured one, if there is one.
    """
    terms = read_plan(Path(plan), rehearsal=True)
    built = assemble(read_listing(source))
    census = census_of(built.labels, built.kind)
    with nullcontext(ledger) if ledger else Ledger() as configured:
        checked = _refuse_held_out(configured, built.repositories(), census)
    results = {}
    for arm, output in arms.items():
        require_arm(terms, arm)
        reading = Reading(built.manifest, census, terms, arm)
        observed = observe(read_files(output, built.manifest), output, reading)
        result = measure(terms, arm, built.kind, built.labels, observed, decide=False)
        results[arm] = RehearsedArm(
            result.scopes, result.aggregate, result.cases if cases else UNSET
        )
    return Rehearsal(terms.name, terms.confidence, census, built.omissions, checked, results)


def findings(file: PathName, *, root: str | None = None) -> Report:
    """A SARIF file's findings, as `seal` would read them."""
    scan = read_sarif(read_text(Path(file)), Path(file), root)
    if root:
        scan.require_inside(root)
    return Report(scan.findings, scan.dropped, scan.failure)


def _refuse_held_out(ledger: Ledger, repositories: list[str], census: Census) -> str | None:
    if not (view := unless_absent(ledger.view)):
        return None
    state = view.state
    held = [r for r in repositories if is_reserved(state, identity_named(view, r)[1])]
    if held:
        raise Refused(
            "held_out",
            f"The ledger holds out {counted(len(held), 'repository')} here: {some(held)}.",
            "Leave them out. Only opening their population hands them to development.",
            repositories=held,
        )
    # With no repository to go by, the same counts in every scope are all that can tell.
    for row in () if repositories else state.all(POPULATIONS).values():
        if not (row.opened or row.replacements) and row.census.scopes == census.scopes:
            raise Refused(
                "held_out",
                f"These cases name no repository, and have exactly the census of {row.name}.",
                "If they are other cases, name their repository with --repository.",
            )
    return view.checkpoint.ledger
