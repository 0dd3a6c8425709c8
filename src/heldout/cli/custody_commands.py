"""Commands that take a population from its freeze to its spend."""

import shlex
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from heldout.client.connection import Connection
from heldout.errors import BadInput, Invalid, Refused, format_count
from heldout.running.failure_text import failure_lines
from heldout.terminal import source_options, text
from heldout.terminal.analysis_text import FINDING, finding_cells
from heldout.terminal.command import (
    CommandOutput,
    Once,
    PlanName,
    Reason,
    Yes,
    at_terminal,
    confirm,
)
from heldout.terminal.proposal_text import REPEATED, proposed_lines
from heldout.terminal.review_text import allowance_lines
from heldout.terminal.source_options import ArmName, Check, FreezeClones, Labels, Parts, Replaces

if TYPE_CHECKING:
    from heldout.operations.sealing import SealCheck


def freeze(
    ledger: Connection,
    name: Annotated[str, typer.Argument(metavar="NAME", help="A name for the population.")],
    path: source_options.CasesPath,
    labels: Labels = None,
    parts: Parts = 1,
    replaces: Replaces = None,
    leave_out_used: Annotated[
        bool,
        typer.Option(
            "--leave-out-used", help="Leave out repositories that were frozen or influenced."
        ),
    ] = False,
    clones: FreezeClones = None,
    form: source_options.Format = "csv",
    families: source_options.FamilyTable = None,
    repository: source_options.Repository = None,
    commit: source_options.Commit = None,
    ecosystem: source_options.Ecosystem = None,
    family: source_options.Family = None,
    cwe: source_options.Cwe = None,
    slice: source_options.Slice = None,
    distinct_from: source_options.DistinctFrom = None,
    literal_class: source_options.LiteralClass = None,
    drop_column: source_options.DropColumn = None,
    keep_column: source_options.KeepColumn = None,
    once: Once = None,
) -> CommandOutput:
    """Propose to put labelled cases into custody."""
    from heldout.kinds.sources import Cases
    from heldout.operations import freezing

    cases = Cases(
        path,
        form,
        families,
        repository=repository,
        commit=commit,
        ecosystem=ecosystem,
        family=family,
        cwe=cwe,
        slice=slice,
        distinct_from=tuple(distinct_from or ()),
        literal_classes=tuple(literal_class or ()),
        drop_columns=tuple(drop_column or ()),
        keep_columns=tuple(keep_column or ()),
    )
    frozen = freezing.freeze(
        ledger,
        name,
        cases,
        labels=labels,
        parts=parts,
        replaces=replaces or (),
        leave_out_used=leave_out_used,
        clones=clones,
        idempotency_key=once,
    )
    return CommandOutput(frozen, proposed_lines(frozen, frozen.left_out))


def plan(
    ledger: Connection,
    file: Annotated[str, typer.Argument(metavar="FILE", help="The plan, in TOML.")],
    check: Check = False,
    amend: Annotated[
        bool,
        typer.Option("--amend", help="Amend the live plan, once, after a failure that repeats."),
    ] = False,
    reason: Reason = None,
    despite_samples: source_options.DespiteSamples = False,
    once: Once = None,
) -> CommandOutput:
    """Propose a plan, which fixes what is claimed: arms, scopes, matching and gates."""
    from heldout.operations import planning

    if amend != bool(reason) or (amend and check):
        raise BadInput("usage", "--amend and --reason go together, without --check.", "Give both.")
    if reason:
        proposed = planning.amend_plan(
            ledger, file, reason=reason, despite_samples=despite_samples, idempotency_key=once
        )
        return CommandOutput(proposed, proposed_lines(proposed))
    if not check:
        proposed = planning.plan(ledger, file, idempotency_key=once)
        return CommandOutput(proposed, proposed_lines(proposed))
    checked = planning.check_plan(ledger, file)
    lines = [
        f"Every claimed scope of {checked.plan} could pass. Nothing was recorded.",
        *text.cautions(checked.cautions),
        *allowance_lines(checked.gates),
        *text.then(f"heldout plan {shlex.quote(file)}"),
    ]
    return CommandOutput(checked, lines)


def seal(
    ledger: Connection,
    plan: PlanName,
    arm: ArmName,
    path: Annotated[
        str,
        typer.Argument(
            metavar="FILE-OR-FOLDER",
            help="SARIF, evidence, a table of answers, or a folder of them.",
        ),
    ],
    check: Check = False,
    reason: Reason = None,
    clones: Annotated[
        str | None, typer.Option(metavar="DIR", help="Check the paths against these clones.")
    ] = None,
    yes: Annotated[
        bool, typer.Option("--yes", help="Seal findings that all lie outside the claimed families.")
    ] = False,
    root: source_options.Root = None,
    case_column: source_options.CaseColumn = "case",
    flagged_column: source_options.FlaggedColumn = "flagged",
    cost: Annotated[
        str | None, typer.Option(metavar="AMOUNT", help="What the arm cost in all, to compare.")
    ] = None,
    once: Once = None,
) -> CommandOutput:
    """Check an arm's output and seal it. Sealing again proposes a replacement."""
    from heldout.kinds.sources import Output
    from heldout.operations import sealing

    output = Output(path, root, case_column, flagged_column, cost)
    if check:
        checked = sealing.check_seal(ledger, plan, arm, output, clones=clones, outside_families=yes)
        passed = f"The checks pass: {checked.totals.describe()}. Nothing was recorded."
        again = text.then("the same command, without --check")
        return CommandOutput(checked, [passed, *_path_lines(checked), *again])
    try_seal = partial(
        sealing.seal, ledger, plan, arm, output, clones=clones, reason=reason, idempotency_key=once
    )
    try:
        sealed = try_seal(outside_families=yes)
    except Invalid as refusal:
        if refusal.reason != "no_claimed_family" or not at_terminal():
            raise
        confirm(refusal.message, yes)
        sealed = try_seal(outside_families=True)
    if not isinstance(sealed, sealing.SealedObservation):
        return CommandOutput(sealed, proposed_lines(sealed))
    lines = [
        f"Sealed the observation of {arm} at event {sealed.position}: {sealed.totals.describe()}.",
        *_path_lines(sealed),
        f"Commitment: {sealed.commitment}",
    ]
    if sealed.repeated:
        lines.append(REPEATED)
    return CommandOutput(sealed, [*lines, *text.next_steps(sealed.next)])


def _path_lines(checked: "SealCheck") -> Iterator[str]:
    if checked.mended_inputs:
        reports = format_count(checked.mended_inputs, "report")
        yield f"The paths of {reports} were corrected to match the inputs' files."
    elif checked.paths_checked:
        yield "The paths were checked against the inputs' files."
    elif checked.totals.form == "findings":
        yield "The score will align the paths with the cases. --clones would check them now."
    if checked.unread_files:
        inputs = f"{checked.unread_inputs:,} of {format_count(checked.totals.inputs, 'input')}"
        yield text.Caution(
            f"! It could not read a file in {inputs}. Each case in such a file counts against it."
        )


def admit(ledger: Connection, plan: PlanName, once: Once = None) -> CommandOutput:
    """Propose to make every arm's sealed output final, so that the plan can be spent."""
    from heldout.operations import sealing

    proposed = sealing.admit(ledger, plan, idempotency_key=once)
    return CommandOutput(proposed, proposed_lines(proposed))


def spend(ledger: Connection, plan: PlanName, yes: Yes = False, once: Once = None) -> CommandOutput:
    """Spend the population, once, and release its labels. After a crash, run it again."""
    from heldout.operations import spending

    if at_terminal() and (bars := spending.known_bars(ledger, plan)):
        confirm(" ".join(bars), yes)
    spent = spending.spend(ledger, plan, idempotency_key=once)
    was = "is now" if spent.committed else "was already"
    line = f"{spent.population} {was} spent on {plan}, at event {spent.position}, and released."
    return CommandOutput(spent, [line, *text.next_steps(spent.next)])


def open_observation(
    ledger: Connection,
    plan: PlanName,
    arm: ArmName,
    reason: Reason = None,
    failures: Annotated[
        bool,
        typer.Option("--failures", help="Show the inputs that its blind run failed on, and why."),
    ] = False,
    output: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="With --failures: save each one's report and logs here."),
    ] = None,
    yes: Annotated[
        bool, typer.Option("--yes", help="Do not ask first. Needed where there is no terminal.")
    ] = False,
) -> CommandOutput:
    """Show a sealed observation. This opens the population, which can then never be spent."""
    from heldout.operations import spending

    if failures or output:
        return _show_failures(ledger, plan, arm, reason, output, yes)
    _confirm_opening(ledger, plan, yes)
    opened = spending.open_observation(ledger, plan, arm, reason=reason)

    def lines() -> Iterator[str]:
        yield text.Caution(f"{opened.population} is opened.")
        yield ""
        if opened.flagged is not None:
            rows = ((case, str(verdict).lower()) for case, verdict in opened.flagged.items())
            yield from text.table(("case", "flagged"), rows)
        else:
            yield from text.table(
                ("input", *FINDING),
                (
                    (name, *finding_cells(row))
                    for name, findings in (opened.findings or {}).items()
                    for row in findings
                ),
            )
        yield from text.then("heldout status")

    return CommandOutput(opened, lines())


def _confirm_opening(ledger: Connection, plan: str, yes: bool) -> None:
    from heldout.projections.releases import parts_of

    population = parts_of(ledger.view().state, plan).population
    if yes or population.opened:
        return
    warning = f"This opens {population.name} to development, for good."
    if not at_terminal():
        raise Refused(
            "not_confirmed", f"{warning} Nothing was recorded.", "If you mean that, give --yes."
        )
    confirm(warning, yes)


def _show_failures(
    ledger: Connection, plan: str, arm: str, reason: str | None, folder: str | None, yes: bool
) -> CommandOutput:
    from heldout.operations import populations
    from heldout.running import failures

    population = failures.require_run(ledger.begin(ledger.view()), plan, arm).population
    if not population.spent_at:
        _confirm_opening(ledger, plan, yes)
        why = reason or f"a custodian looked at the failures of {arm}"
        populations.open_population(ledger, population.name, reason=why)
    found = failures.failures(ledger, plan, arm, folder=folder)
    return CommandOutput(found, failure_lines(found, folder))
