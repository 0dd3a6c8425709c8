"""Looking at development data. It needs no ledger, and decides nothing."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from heldout.custody.census import RECORDS, Census
from heldout.custody.identities import identity_named
from heldout.custody.model import POPULATIONS, require_arm
from heldout.custody.reservations import is_reserved
from heldout.custody.terms import Terms
from heldout.errors import BadInput, Refused, counted, some
from heldout.formats.files import PathName, read_text
from heldout.formats.listing import Omission
from heldout.formats.plan_file import read_plan
from heldout.formats.sarif import read_sarif
from heldout.intake.listed import read_listing, read_records_of
from heldout.intake.observation import Reading, observe, read_files
from heldout.intake.population import Assembled, assemble
from heldout.intake.records import AssembledRecords, assemble_records, keys_of
from heldout.intake.sources import Cases, Output
from heldout.ledger.store import unless_absent
from heldout.operations.access import Ledger
from heldout.operations.records import refuse_held_out
from heldout.projections.base import Result
from heldout.scoring.cases import census_of
from heldout.scoring.comparing import Comparison
from heldout.scoring.figures import CaseOutcome, Figures, ScopeScore
from heldout.scoring.measuring import measure
from heldout.scoring.observed import Finding, Observed
from heldout.scoring.openings import any_census

if TYPE_CHECKING:
    from heldout.operations.trials import Budgets


class RehearsedArm(Result, frozen=True):
    scopes: dict[str, ScopeScore]
    aggregate: Figures
    cases: list[CaseOutcome] | UnsetType = UNSET


class Rehearsal(Result, frozen=True):
    plan: str
    confidence: str
    census: Census
    left_out: list[Omission]
    ledger: str | None
    """The ledger that holds none of these cases out. None if there was none to ask."""
    arms: dict[str, RehearsedArm]
    comparison: Comparison | None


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
    clones: PathName | None = None,
    jobs: int | None = None,
    ledger: Ledger | None = None,
) -> Rehearsal:
    """Score development data with the readers, checks and matching of a real spend.

    With `clones`, each arm that has a command and is not among `arms` is run, in the open.
    Refuses cases that `ledger` holds out. By default that is the configured one, if there is one.
    """
    with nullcontext(ledger) if ledger else Ledger() as configured:
        terms, built, census, checked = _development(configured, plan, source)
    observed: dict[str, Observed] = {}
    for arm, output in arms.items():
        require_arm(terms, arm)
        reading = Reading(built.manifest, built.kind, census, terms, arm)
        observed[arm] = observe(read_files(output, built.manifest), output, reading)
    if clones is not None:
        from heldout.operations import trials

        left = [name for name, arm in terms.arms.items() if arm.command and name not in arms]
        for arm, done in trials.in_the_open(
            configured, plan, terms, built.manifest, clones, jobs, left
        ).items():
            observed[arm] = trials.observed_in(done, terms.arms[arm])
    measured = measure(terms, built.kind, built.labels, observed, decide=False)
    results = {
        arm: RehearsedArm(own.scopes, own.aggregate, own.cases if cases else UNSET)
        for arm, own in measured.arms.items()
    }
    left_out = built.omissions if isinstance(built, Assembled) else []
    facts = census, left_out, checked, results, measured.comparison
    return Rehearsal(terms.name, terms.confidence, *facts)


def budget(
    plan: PathName,
    source: Cases,
    *,
    clones: PathName,
    percentile: float = 95,
    arms: Sequence[str] = (),
    jobs: int | None = None,
    ledger: Ledger | None = None,
) -> "Budgets":
    """Time the arms on development data, for each class of size. Refuses as `rehearse` does."""
    from heldout.operations import trials

    if not 0 < percentile <= 100:
        raise BadInput("bad_value", f"{percentile} is not a percentile.", "Give one such as 95.")
    with nullcontext(ledger) if ledger else Ledger() as configured:
        terms, built, _, _ = _development(configured, plan, source)
    done = trials.in_the_open(configured, plan, terms, built.manifest, clones, jobs, arms)
    budgets = {arm: trials.budget_of([*own.values()], percentile) for arm, own in done.items()}
    return trials.Budgets(percentile, budgets)


def _development(
    ledger: Ledger, plan: PathName, source: Cases
) -> tuple[Terms, Assembled | AssembledRecords, Census, str | None]:
    terms = read_plan(Path(plan), rehearsal=True)
    is_of_records = source.format == "records"
    if (terms.scopes or is_of_records) and terms.is_of_records != is_of_records:
        message = f'{plan}: --format records goes with scopes = ["all"], and only with that.'
        raise BadInput("bad_plan", message, "Check its scopes, and --format.")
    if source.format != "records":
        built = assemble(read_listing(source))
        census = census_of(built.labels, built.kind)
        return terms, built, census, _refuse_held_out(ledger, built.repositories(), census)
    records, view = read_records_of(source), unless_absent(ledger.view)
    if view:
        refuse_held_out(view, records)
    whole, checked = (
        assemble_records(records, keys_of("", records)),
        view and view.checkpoint.ledger,
    )
    return (
        replace(terms, scopes=(RECORDS,)),
        whole,
        any_census(whole.labels, whole.kind),
        checked or None,
    )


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
