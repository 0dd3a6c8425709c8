"""Commands that list, grant, delegate and end roles, and set the review policy."""

from collections.abc import Iterator
from typing import Annotated, Literal

import typer

from heldout.client.connection import Connection
from heldout.errors import BadInput, format_list
from heldout.terminal import text
from heldout.terminal.command import (
    AtLedgerPositionOption,
    CommandOutput,
    IdempotencyKeyOption,
    RequiredReasonOption,
    parse_name_equals_value_options,
)
from heldout.terminal.proposal_text import make_ledger_write_cli_output

ActorNameCliArgument = Annotated[str, typer.Argument(metavar="NAME", help="The actor.")]
RoleNameCliArgument = Annotated[Literal["custodian", "reviewer", "runner"], typer.Argument(help="The role.")]
RoleGrantIdCliArgument = Annotated[int, typer.Argument(metavar="GRANT", help="From `heldout role list`.")]
PublicKeyFileOption = Annotated[str | None, typer.Option(metavar="FILE.pub", help="For a new actor.")]
GrantPopulationLimitOption = Annotated[
    list[str] | None, typer.Option("--population", help="Only for this population. Repeatable.")
]
GrantStartTimeOption = Annotated[str | None, typer.Option(metavar="TIME", help="From this time, UTC by default.")]
GrantEndTimeOption = Annotated[str | None, typer.Option(metavar="TIME", help="Up to, and not at, this time.")]


def show_role_grants_and_signing_keys(ledger: Connection, at: AtLedgerPositionOption = None) -> CommandOutput:
    """Show the grants, the keys and the policy."""
    from heldout.team import role_operations

    authority = role_operations.roles(ledger, at=at)

    def lines() -> Iterator[str]:
        header = "grant>", "actor", "role", "state", "populations", "since", "until", "under>"
        grants = (
            (g.grant, g.actor, g.role, g.state, " ".join(g.populations), g.since, g.until, g.parent)
            for g in authority.grants
        )
        yield from text.format_table(header, grants)
        yield from text.format_warning_lines(authority.list_grant_and_key_warnings())
        yield ""
        rows = ((key.actor, key.state, key.position, key.key) for key in authority.keys)
        yield from text.format_table(("actor", "key is", "event>", "key"), rows)
        yield ""
        more = format_list((f"{kind} {count}" for kind, count in sorted(authority.approvals.items())), 100)
        if authority.solo:
            yield "Its founder works alone, so nothing is reviewed."
        else:
            yield f"Proposals that need more than one approval: {more}."
            effect = "disqualifies" if authority.conflicts_disqualify else "is recorded"
            yield f"A disclosed conflict {effect}."
        yield from text.format_next_command_hint("heldout why GRANT")

    return CommandOutput(authority, lines())


def grant_role(
    ledger: Connection,
    name: ActorNameCliArgument,
    role: RoleNameCliArgument,
    reason: RequiredReasonOption,
    public_key: PublicKeyFileOption = None,
    populations: GrantPopulationLimitOption = None,
    since: GrantStartTimeOption = None,
    until: GrantEndTimeOption = None,
    replaces: Annotated[int | None, typer.Option(metavar="GRANT", help="A grant to amend.")] = None,
    once: IdempotencyKeyOption = None,
) -> CommandOutput:
    """Propose to give an actor a role."""
    from heldout.team import role_operations

    holder = role_operations.Holder(name, role, public_key, populations or (), since, until)
    return make_ledger_write_cli_output(
        role_operations.grant(ledger, holder, reason=reason, replaces=replaces, idempotency_key=once)
    )


def delegate_role(
    ledger: Connection,
    name: ActorNameCliArgument,
    role: RoleNameCliArgument,
    reason: RequiredReasonOption,
    public_key: PublicKeyFileOption = None,
    populations: GrantPopulationLimitOption = None,
    until: GrantEndTimeOption = None,
    once: IdempotencyKeyOption = None,
) -> CommandOutput:
    """Pass on a narrower part of your own grant, at once. It ends with yours."""
    from heldout.team import role_operations

    holder = role_operations.Holder(name, role, public_key, populations or (), until=until)
    return make_ledger_write_cli_output(role_operations.delegate(ledger, holder, reason=reason, idempotency_key=once))


def suspend_role_grant(
    ledger: Connection, grant: RoleGrantIdCliArgument, reason: RequiredReasonOption, once: IdempotencyKeyOption = None
) -> CommandOutput:
    """Propose to suspend a grant, and so its delegations."""
    from heldout.team import role_operations

    return make_ledger_write_cli_output(role_operations.suspend(ledger, grant, reason=reason, idempotency_key=once))


def resume_role_grant(
    ledger: Connection, grant: RoleGrantIdCliArgument, reason: RequiredReasonOption, once: IdempotencyKeyOption = None
) -> CommandOutput:
    """Propose to resume a suspended grant."""
    from heldout.team import role_operations

    return make_ledger_write_cli_output(role_operations.resume(ledger, grant, reason=reason, idempotency_key=once))


def revoke_role_grant(
    ledger: Connection, grant: RoleGrantIdCliArgument, reason: RequiredReasonOption, once: IdempotencyKeyOption = None
) -> CommandOutput:
    """Propose to end a grant for good. Your own delegation ends at once."""
    from heldout.team import role_operations

    return make_ledger_write_cli_output(role_operations.revoke(ledger, grant, reason=reason, idempotency_key=once))


def set_review_policy(
    ledger: Connection,
    reason: RequiredReasonOption,
    approvals: Annotated[
        list[str] | None, typer.Option(metavar="TYPE=N", help="Such as population.frozen=2, or all=2. Repeatable.")
    ] = None,
    conflicts: Annotated[
        Literal["disqualify", "record"] | None, typer.Option(help="What a disclosed conflict does.")
    ] = None,
    once: IdempotencyKeyOption = None,
) -> CommandOutput:
    """Propose how many approvals proposals need, and whether a conflict disqualifies."""
    from heldout.team import role_operations

    counts = parse_name_equals_value_options(approvals, "--approvals")
    if not all(count.isdecimal() and len(count) < 3 and int(count) for count in counts.values()):
        raise BadInput("bad_value", "--approvals needs a count from 1 to 99.", "Write TYPE=N.")
    return make_ledger_write_cli_output(
        role_operations.set_policy(
            ledger,
            reason=reason,
            approvals={kind: int(count) for kind, count in counts.items()},
            conflicts_disqualify=conflicts == "disqualify" if conflicts else None,
            idempotency_key=once,
        )
    )
