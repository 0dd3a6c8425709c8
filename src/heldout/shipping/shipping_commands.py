"""Commands that decide whether a candidate ships, and on what evidence."""

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from heldout.client.connection import Connection
from heldout.escaping import escape_controls
from heldout.terminal import text
from heldout.terminal.command import (
    CommandOutput,
    IdempotencyKeyOption,
    PlanArgument,
    RequiredReasonOption,
    TrustOption,
)
from heldout.terminal.proposal_text import format_new_proposal
from heldout.terminal.review_text import format_evidence_policy
from heldout.terminal.score_text import (
    format_claim,
    format_comparison,
    format_provenance,
    warn_of_replacements,
)
from heldout.terminal.source_options import ArmOption, BuildFilesOption, VersionOption

if TYPE_CHECKING:
    from heldout.scoring.comparison import ComparisonTest
    from heldout.shipping.decide import Decision

_VERDICT_WORDS = {
    "PROMOTE": "may ship",
    "HOLD": "must not ship",
    "ROLLBACK": "must be withdrawn",
}
_PENDING_PROPOSAL = "The proposal {} awaits review, and may end this result."


def decide_shipping(
    ledger: Connection,
    plan: PlanArgument,
    arm: ArmOption = None,
    scope: Annotated[
        list[str] | None, typer.Option(help="A claimed scope to decide on. Default: all.")
    ] = None,
    evidence: Annotated[
        str | None, typer.Option(metavar="FILE", help="A request: the evidence, by digest.")
    ] = None,
    upstream: Annotated[
        str | None,
        typer.Option(metavar="VERDICT", help="An earlier gate's PROMOTE, HOLD or ROLLBACK."),
    ] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Needs no key, and records nothing.")
    ] = False,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print a CI job's summary.")] = False,
    version: VersionOption = None,
    files: BuildFilesOption = None,
    trust: TrustOption = None,
) -> CommandOutput:
    """Record whether the plan's candidate may ship. Exit 0 only for PROMOTE."""
    from heldout.shipping.decide import decide

    result = decide(
        ledger,
        plan,
        arm=arm,
        scopes=scope or (),
        evidence=evidence,
        upstream=upstream,
        check=check,
        version=version,
        files=files or None,
        trust=trust,
    )
    lines = (
        map(text.UnwrappedLine, _format_as_markdown(result))
        if markdown
        else _format_as_text(result)
    )
    return CommandOutput(result, lines, 0 if result.decision == "PROMOTE" else 1)


def show_or_set_evidence_policy(
    ledger: Connection,
    file: Annotated[
        str | None, typer.Argument(metavar="[FILE]", help="A policy in TOML, to propose.")
    ] = None,
    once: IdempotencyKeyOption = None,
) -> CommandOutput:
    """Show what evidence a decision needs, or propose a new policy."""
    from heldout.shipping.decide import current_evidence_policy, set_evidence_policy

    if file:
        proposed = set_evidence_policy(ledger, file, idempotency_key=once)
        return CommandOutput(proposed, format_new_proposal(proposed))
    shown = current_evidence_policy(ledger)
    lines = format_evidence_policy(shown.policy) if shown.policy else ["No evidence is needed."]
    return CommandOutput(
        shown, [*lines, *text.format_next_step("heldout decide PLAN --evidence REQUEST.toml")]
    )


def approve_criterion(
    ledger: Connection,
    plan: PlanArgument,
    criterion: Annotated[str, typer.Argument(metavar="CRITERION", help="One of the policy's.")],
    reason: RequiredReasonOption,
    conflicts: Annotated[str, typer.Option(help='"none", or your conflicts of interest.')],
    refuse: Annotated[bool, typer.Option("--refuse", help="Say that it is not met.")] = False,
    until: Annotated[str | None, typer.Option(metavar="DATE", help="When it expires.")] = None,
    once: IdempotencyKeyOption = None,
) -> CommandOutput:
    """Approve a criterion for one plan, as a reviewer. This also answers a judge's doubt."""
    from heldout.shipping.decide import review_criterion

    recorded = review_criterion(
        ledger,
        plan,
        criterion,
        reason=reason,
        conflicts=conflicts,
        holds=not refuse,
        until=until,
        idempotency_key=once,
    )
    lines = [f"Recorded: {event.summary}." for event in recorded.events]
    return CommandOutput(
        recorded, [*lines, *text.format_next_step(f"heldout decide {plan} --check")]
    )


def _format_verdict(result: "Decision") -> str:
    meaning = _VERDICT_WORDS[result.decision]
    return f"{result.decision}: {result.candidate} {result.version} {meaning}"


def _list_decision_notes(result: "Decision") -> Iterator[str]:
    yield f"Recorded as event {result.position}." if result.position else "Nothing was recorded."
    if result.claim and len(result.scopes) < result.claim.scopes:
        yield f"This decision covers only {', '.join(result.scopes)}."
    if result.upstream:
        yield f"An earlier gate said {result.upstream}."
    if not result.policy:
        yield "The ledger has no evidence policy, so no evidence was needed."
    yield from map(_PENDING_PROPOSAL.format, result.waiting)
    yield from result.ledger.describe_home_claims()
    if result.claim:
        yield result.claim.describe_gates()
        yield from (*result.claim.describe_raised_confidence(), *result.claim.list_cautions())


def _list_evidence_rows(result: "Decision") -> Iterator[tuple[str, ...]]:
    words = {True: "relevant", False: "not relevant", None: "no opinion"}
    for item in result.evidence:
        opinion = f"{words[item.opinion.relevant]}: {item.opinion.reason}" if item.opinion else ""
        yield item.criterion, item.name, item.digest[:12], opinion


def _format_as_text(result: "Decision") -> Iterator[str]:
    yield (text.Heading if result.decision == "PROMOTE" else text.ErrorLine)(
        _format_verdict(result)
    )
    yield from _list_decision_notes(result)
    for fault in result.faults:
        # Only a comparison's message does not say where it failed.
        place = f"{fault.check}: " if fault.check.startswith("comparison ") else ""
        yield text.Caution(f"! {place}{fault.message} [{fault.reason}]")
    yield from format_comparison(result.comparison)
    if result.evidence:
        yield ""
        header = "criterion", "accepted evidence", "digest", "judge"
        yield from text.format_table(header, list(_list_evidence_rows(result)))
    yield ""
    yield from format_provenance(result.ledger)
    yield from text.format_next_step(f"heldout report {result.plan} --output report.html")


def _format_as_markdown(result: "Decision") -> Iterator[str]:
    yield f"## {_escape_markdown(_format_verdict(result))}"
    yield ""
    yield _escape_markdown(" ".join([f"Plan {result.plan}.", *_list_decision_notes(result)]))
    faults = [(fault.check, fault.reason, fault.message) for fault in result.faults]
    yield from _format_markdown_table(("Failed check", "Reason", "Why"), faults)
    tests = [
        (
            test.describe_place(),
            test.metric,
            f"{test.advantage:+.4f}",
            f"{test.low:+.4f} to {test.high:+.4f}",
            "pass" if test.passed else "FAIL",
            _format_compared_cases(test),
            f"{test.units.effective if test.units else test.cases:,}",
        )
        for test in (result.comparison.tests if result.comparison else ())
        if test.blocks
    ]
    header = "Where", "Metric", "Advantage", "Interval", "Test", "Cases", "Effective"
    yield from _format_markdown_table(header, tests)
    evidence = list(_list_evidence_rows(result))
    yield from _format_markdown_table(("Criterion", "Evidence", "Digest", "Judge"), evidence)
    ledger = result.ledger
    yield from ("", f"Ledger {ledger.id} at event {ledger.size}, trusted by: {ledger.trust}.")


def _format_markdown_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[str]:
    if rows:
        yield ""
        for row in (header, ["---"] * len(header), *rows):
            yield f"| {' | '.join(map(_escape_markdown, row))} |"


def _escape_markdown(cell: str) -> str:
    # CommonMark lets a backslash escape any ASCII punctuation.
    return re.sub(r"[!-*/:-@\[-`{-~]|(?<=\w)\.(?=[^\W\d])", r"\\\g<0>", escape_controls(cell))


def authorize_build(
    ledger: Connection,
    plan: PlanArgument,
    arm: ArmOption = None,
    scope: Annotated[str | None, typer.Option(help="One claimed scope. Default: all.")] = None,
    version: VersionOption = None,
    files: BuildFilesOption = None,
    trust: TrustOption = None,
) -> CommandOutput:
    """Check that an arm may ship. Exit 0 only for a GO that still stands."""
    from heldout.shipping.authorize import authorize

    result = authorize(
        ledger, plan, arm=arm, scope=scope, version=version, files=files or None, trust=trust
    )
    scopes = ", ".join("the whole set" if name == "all" else name for name in result.scopes)
    lines = [
        f"Authorized: {result.arm} {result.version} is GO on {scopes}, "
        f"measured on {result.labels} labels.",
        *format_claim(result.claim),
        *warn_of_replacements(result.replacements),
        *text.format_cautions(map(_PENDING_PROPOSAL.format, result.waiting)),
        "",
        *format_provenance(result.ledger),
        *text.format_next_step(f"heldout export {plan} bundle.zip", "for an auditor"),
    ]
    return CommandOutput(result, lines)


def _format_compared_cases(test: "ComparisonTest") -> str:
    from heldout.scoring.figures import format_source_counts

    sources = format_source_counts(test.distinct, test.units or None, test.cases)
    return f"{test.cases:,} ({sources})" if sources else f"{test.cases:,}"
