"""The command that says how many cases a claim needs."""

from collections.abc import Iterator
from typing import Annotated

import typer
from typer.models import OptionInfo

from heldout.cli.app import Shown
from heldout.errors import counted
from heldout.operations.access import Ledger


def _share(about: str) -> OptionInfo:
    option: OptionInfo = typer.Option(metavar="SHARE", help=about)
    return option


def size(
    ledger: Ledger,
    expect: Annotated[
        str, _share("The true rate that you expect; with --margin, the candidate's.")
    ],
    at_least: Annotated[str | None, _share("A gate on the lower Wilson bound.")] = None,
    at_most: Annotated[str | None, _share("A gate on the upper Wilson bound.")] = None,
    margin: Annotated[str | None, _share("How far the candidate may trail the baseline.")] = None,
    baseline: Annotated[str | None, _share("The baseline's true rate. Default: --expect.")] = None,
    disagree: Annotated[
        str | None,
        _share("Cases where just one arm is right. Default: as for independent arms (cautious)."),
    ] = None,
    power: Annotated[str, _share("The chance of passing that you want.")] = "0.8",
    confidence: Annotated[str, _share("Of the two-sided interval, as in the plan.")] = "0.95",
) -> Shown:
    """Say how many cases a gate or a margin needs for a given power. Needs no ledger."""
    from heldout.operations import sizing

    done = sizing.size(
        expect=expect,
        at_least=at_least,
        at_most=at_most,
        margin=margin,
        baseline=baseline,
        disagree=disagree,
        power=power,
        confidence=confidence,
    )

    def lines() -> Iterator[str]:
        if done.mistakes is None:
            claim = f"A margin of {done.margin}"
            given = (
                f"the candidate's true rate is {done.expect}, the baseline's is {done.baseline} "
                f"and they disagree on {done.disagree} of the cases"
            )
            if disagree is None:
                given += ", as independent arms would"
        else:
            claim = "A gate of at " + (
                f"least {done.at_least}" if done.at_least else f"most {done.at_most}"
            )
            given = (
                f"the true rate is {done.expect}, "
                f"and then allows {counted(done.mistakes, 'mistake')}"
            )
        yield f"{claim} needs {counted(done.cases, 'case')} if {given}."
        yield (
            f"The chance of passing at confidence {done.confidence} is {done.power:g}, and stays "
            f"at {done.target_power} or above as far as every size was checked, "
            f"to {done.checked_to:,}."
        )
        yield "This assumes independent cases: those from one change or group count for less."

    return Shown(done, lines())
