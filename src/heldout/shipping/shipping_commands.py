"""Commands that decide whether a candidate ships, and on what evidence."""

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from heldout.client.connection import Connection
from heldout.custody.plans.gates import distinct_text
from heldout.terminal import text
from heldout.terminal.command import CommandOutput, Once, PlanName, Trust, Why
from heldout.terminal.proposal_text import proposed_lines
from heldout.terminal.review_text import policy_lines
from heldout.terminal.score_text import (
    claim_lines,
    comparison_lines,
    provenance_lines,
    replaced_lines,
)
from heldout.terminal.source_options import Arm, Files, Version

if TYPE_CHECKING:
    from heldout.shipping.decide import Decision

_VERDICT_WORDS = {
    "PROMOTE": "may ship",
    "HOLD": "must not ship",
    "ROLLBACK": "must be withdrawn",
}
_PENDING_PROPOSAL = "The proposal {} awaits review, and may end this result."


def decide(
    ledger: Connection,
    plan: PlanName,
    arm: Arm = None,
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
    version: Version = None,
    files: Files = None,
    trust: Trust = None,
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
    lines = map(text.Row, _format_as_markdown(result)) if markdown else _format_as_text(result)
    return CommandOutput(result, lines, 0 if result.decision == "PROMOTE" else 1)


def policy(
    ledger: Connection,
    file: Annotated[
        str | None, typer.Argument(metavar="[FILE]", help="A policy in TOML, to propose.")
    ] = None,
    once: Once = None,
) -> CommandOutput:
    """Show what evidence a decision needs, or propose a new policy."""
    from heldout.shipping.decide import current_evidence_policy, set_evidence_policy

    if file:
        proposed = set_evidence_policy(ledger, file, idempotency_key=once)
        return CommandOutput(proposed, proposed_lines(proposed))
    shown = current_evidence_policy(ledger)
    lines = policy_lines(shown.policy) if shown.policy else ["No evidence is needed."]
    return CommandOutput(shown, [*lines, *text.then("heldout decide PLAN --evidence REQUEST.toml")])


def approve(
    ledger: Connection,
    plan: PlanName,
    criterion: Annotated[str, typer.Argument(metavar="CRITERION", help="One of the policy's.")],
    reason: Why,
    conflicts: Annotated[str, typer.Option(help='"none", or your conflicts of interest.')],
    refuse: Annotated[bool, typer.Option("--refuse", help="Say that it is not met.")] = False,
    until: Annotated[str | None, typer.Option(metavar="DATE", help="When it expires.")] = None,
    once: Once = None,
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
    return CommandOutput(recorded, [*lines, *text.then(f"heldout decide {plan} --check")])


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
    yield from result.ledger.describe_claims()
    if result.claim:
        yield result.claim.describe_gates()
        yield from (*result.claim.describe_standard(), *result.claim.list_cautions())


def _list_evidence_rows(result: "Decision") -> Iterator[tuple[str, ...]]:
    words = {True: "relevant", False: "not relevant", None: "no opinion"}
    for item in result.evidence:
        opinion = f"{words[item.opinion.relevant]}: {item.opinion.reason}" if item.opinion else ""
        yield item.criterion, item.name, item.digest[:12], opinion


def _format_as_text(result: "Decision") -> Iterator[str]:
    yield (text.Heading if result.decision == "PROMOTE" else text.Failure)(_format_verdict(result))
    yield from _list_decision_notes(result)
    for fault in result.faults:
        # Only a comparison's message does not say where it failed.
        place = f"{fault.check}: " if fault.check.startswith("comparison ") else ""
        yield text.Caution(f"! {place}{fault.message} [{fault.reason}]")
    yield from comparison_lines(result.comparison)
    if result.evidence:
        yield ""
        header = "criterion", "accepted evidence", "digest", "judge"
        yield from text.table(header, list(_list_evidence_rows(result)))
    yield ""
    yield from provenance_lines(result.ledger)
    yield from text.then(f"heldout report {result.plan} --output report.html")


def _format_as_markdown(result: "Decision") -> Iterator[str]:
    yield f"## {_escape_markdown(_format_verdict(result))}"
    yield ""
    yield _escape_markdown(" ".join([f"Plan {result.plan}.", *_list_decision_notes(result)]))
    faults = [(fault.check, fault.reason, fault.message) for fault in result.faults]
    yield from _format_markdown_table(("Failed check", "Reason", "Why"), faults)
    tests = [
        (
            test.place(),
            test.metric,
            f"{test.advantage:+.4f}",
            f"{test.low:+.4f} to {test.high:+.4f}",
            "pass" if test.passed else "FAIL",
            f"{test.cases:,} ({distinct_text(test.distinct)})",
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
    return re.sub(r"[!-*/:-@\[-`{-~]|(?<=\w)\.(?=[^\W\d])", r"\\\g<0>", text.safe(cell))


def authorize(
    ledger: Connection,
    plan: PlanName,
    arm: Arm = None,
    scope: Annotated[str | None, typer.Option(help="One claimed scope. Default: all.")] = None,
    version: Version = None,
    files: Files = None,
    trust: Trust = None,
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
        *claim_lines(result.claim),
        *replaced_lines(result.replacements),
        *text.cautions(map(_PENDING_PROPOSAL.format, result.waiting)),
        "",
        *provenance_lines(result.ledger),
        *text.then(f"heldout export {plan} bundle.zip", "for an auditor"),
    ]
    return CommandOutput(result, lines)
