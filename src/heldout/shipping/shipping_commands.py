"""Commands that decide whether a candidate ships, and on what evidence."""

import re
from collections.abc import Iterator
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

_MEANING = {"PROMOTE": "may ship", "HOLD": "must not ship", "ROLLBACK": "must be withdrawn"}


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
    from heldout.shipping import decide as shipping

    made = shipping.decide(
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
    lines = map(text.Row, _markdown(made)) if markdown else _lines(made)
    return CommandOutput(made, lines, 0 if made.decision == "PROMOTE" else 1)


def policy(
    ledger: Connection,
    file: Annotated[
        str | None, typer.Argument(metavar="[FILE]", help="A policy in TOML, to propose.")
    ] = None,
    once: Once = None,
) -> CommandOutput:
    """Show what evidence a decision needs, or propose a new policy."""
    from heldout.shipping import decide as shipping

    if file:
        proposed = shipping.set_evidence_policy(ledger, file, idempotency_key=once)
        return CommandOutput(proposed, proposed_lines(proposed))
    now = shipping.current_evidence_policy(ledger)
    lines = policy_lines(now.policy) if now.policy else ["No evidence is needed."]
    return CommandOutput(now, [*lines, *text.then("heldout decide PLAN --evidence REQUEST.toml")])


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
    from heldout.shipping import decide as shipping

    said = {"reason": reason, "conflicts": conflicts}
    done = shipping.review_criterion(
        ledger, plan, criterion, **said, holds=not refuse, until=until, idempotency_key=once
    )
    lines = [f"Recorded: {event.summary}." for event in done.events]
    return CommandOutput(done, [*lines, *text.then(f"heldout decide {plan} --check")])


def _verdict(made: "Decision") -> str:
    return f"{made.decision}: {made.candidate} {made.version} {_MEANING[made.decision]}"


def _remarks(made: "Decision") -> Iterator[str]:
    yield f"Recorded as event {made.position}." if made.position else "Nothing was recorded."
    if made.claim and len(made.scopes) < made.claim.scopes:
        yield f"This is only about {', '.join(made.scopes)}."
    if made.upstream:
        yield f"The gate before this one said {made.upstream}."
    if not made.policy:
        yield "The ledger has no evidence policy, so no evidence was needed."
    yield from (f"The proposal {name} waits, and may end this." for name in made.waiting)
    yield from made.ledger.describe_claims()
    if made.claim:
        yield made.claim.describe_gates()
        yield from (*made.claim.describe_standard(), *made.claim.list_cautions())


def _evidence(made: "Decision") -> list[tuple[str, ...]]:
    words = {True: "relevant", False: "not relevant", None: "no opinion"}
    return [
        (
            row.criterion,
            row.name,
            row.digest[:12],
            f"{words[o.relevant]}: {o.reason}" if (o := row.opinion) else "",
        )
        for row in made.evidence
    ]


def _lines(made: "Decision") -> Iterator[str]:
    yield (text.Heading if made.decision == "PROMOTE" else text.Failure)(_verdict(made))
    yield from _remarks(made)
    yield from (text.Caution(f"! {f.check}: {f.message} [{f.reason}]") for f in made.faults)
    yield from comparison_lines(made.comparison)
    if made.evidence:
        yield ""
        yield from text.table(("criterion", "sound evidence", "digest", "judge"), _evidence(made))
    yield ""
    yield from provenance_lines(made.ledger)
    yield from text.then(f"heldout report {made.plan} --output report.html")


def _markdown(made: "Decision") -> Iterator[str]:
    def plain(cell: object) -> str:
        # CommonMark lets a backslash escape any ASCII punctuation.
        return re.sub(r"[!-*/:-@\[-`{-~]|(?<=\w)\.(?=[^\W\d])", r"\\\g<0>", text.safe(str(cell)))

    def table(header: tuple[str, ...], rows: list[tuple[object, ...]]) -> Iterator[str]:
        for row in ((), header, ("---",) * len(header), *rows) if rows else ():
            yield f"| {' | '.join(map(plain, row))} |" if row else ""

    yield from (
        f"## {plain(_verdict(made))}",
        "",
        plain(" ".join([f"Plan {made.plan}.", *_remarks(made)])),
    )
    yield from table(
        ("Failed check", "Reason", "Why"), [(f.check, f.reason, f.message) for f in made.faults]
    )
    tests: list[tuple[object, ...]] = [
        (
            *(t.place(), t.metric, f"{t.advantage:+.4f}"),
            *(f"{t.low:+.4f} to {t.high:+.4f}", "pass" if t.passed else "FAIL"),
            f"{t.cases:,} ({distinct_text(t.distinct)})",
            f"{t.units.effective if t.units else t.cases:,}",
        )
        for t in (made.comparison.tests if made.comparison else ())
        if t.blocks
    ]
    yield from table(
        ("Where", "Metric", "Advantage", "Interval", "Test", "Cases", "Effective"), tests
    )
    yield from table(("Criterion", "Sound evidence", "Digest", "Judge"), [*_evidence(made)])
    yield from (
        "",
        f"Ledger {made.ledger.id} at event {made.ledger.size}, trusted by: {made.ledger.trust}.",
    )


def authorize(
    ledger: Connection,
    plan: PlanName,
    arm: Arm = None,
    scope: Annotated[str | None, typer.Option(help="One claimed scope. Default: all.")] = None,
    version: Version = None,
    files: Files = None,
    trust: Trust = None,
) -> CommandOutput:
    """Exit 0 only for a GO that still stands."""
    from heldout.shipping import authorize as deciding

    result = deciding.authorize(
        ledger, plan, arm=arm, scope=scope, version=version, files=files or None, trust=trust
    )
    scopes = ", ".join("the whole set" if name == "all" else name for name in result.scopes)
    lines = [
        f"Authorized: {result.arm} {result.version} is GO on {scopes}, "
        f"measured on {result.labels} labels.",
        *claim_lines(result.claim),
        *replaced_lines(result.replacements),
        *text.cautions(f"The proposal {name} waits, and may end this." for name in result.waiting),
        "",
        *provenance_lines(result.ledger),
        *text.then(f"heldout export {plan} bundle.zip", "for an auditor"),
    ]
    return CommandOutput(result, lines)
