"""Command-line arguments and options that several commands share."""

from typing import Annotated, Literal

import typer

_CASES, _FILL, _OUTPUT = "Reading cases", "Filling in empty cells", "Reading an arm's output"

CasesPath = Annotated[
    str, typer.Argument(metavar="CASES", help="A case table, or a benchmark's file or folder.")
]
Format = Annotated[
    Literal["csv", "owasp", "ossf", "realvuln", "records"],
    typer.Option(
        "--format", case_sensitive=False, help="The format of CASES.", rich_help_panel=_CASES
    ),
]
FamilyTable = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="Your own table of CWE families.", rich_help_panel=_CASES),
]
DistinctFrom = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME",
        help="A population or set that may look like these cases, and that you know to share none.",
        rich_help_panel=_CASES,
    ),
]
LiteralClass = Annotated[
    list[str] | None,
    typer.Option(
        metavar="LABEL",
        help="A label of records, such as NA, that is a class and not a missing value.",
        rich_help_panel=_CASES,
    ),
]
DropColumn = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME", help="A column of records that no arm is to get.", rich_help_panel=_CASES
    ),
]
KeepColumn = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME",
        help="A column of records that arms are to get even if it alone predicts the label.",
        rich_help_panel=_CASES,
    ),
]
Repository = Annotated[str | None, typer.Option(help="owner/name or a URL.", rich_help_panel=_FILL)]
Commit = Annotated[str | None, typer.Option(help="The commit's id.", rich_help_panel=_FILL)]
Ecosystem = Annotated[
    str | None, typer.Option(help="A language: python, javascript, java.", rich_help_panel=_FILL)
]
Family = Annotated[str | None, typer.Option(help="Such as sqli.", rich_help_panel=_FILL)]
Cwe = Annotated[str | None, typer.Option(help="Such as CWE-89.", rich_help_panel=_FILL)]
Slice = Annotated[str | None, typer.Option(help="Any name for a group.", rich_help_panel=_FILL)]
Root = Annotated[
    str | None,
    typer.Option(
        metavar="PREFIX",
        help="The scanned folder, to take off SARIF's paths. {input} is each file's name.",
        rich_help_panel=_OUTPUT,
    ),
]
CaseColumn = Annotated[
    str, typer.Option(help="A table's column of case ids.", rich_help_panel=_OUTPUT)
]
FlaggedColumn = Annotated[
    str,
    typer.Option(help="A table's column of verdicts, or of predictions.", rich_help_panel=_OUTPUT),
]
Clones = Annotated[
    str | None, typer.Option(metavar="DIR", help="Holds each repository at DIR/owner/name.")
]
DespiteSamples = Annotated[
    bool, typer.Option("--despite-samples", help="Go on although an arm fails on the samples.")
]
Jobs = Annotated[
    int | None,
    typer.Option(min=1, metavar="N", help="Inputs to run at once. Default: one per core."),
]
ArmName = Annotated[str, typer.Argument(metavar="ARM", help="An arm of the plan.")]
Check = Annotated[bool, typer.Option("--check", help="Run the checks, and record nothing.")]
Labels = Annotated[
    Literal["private", "public"] | None,
    typer.Option(help="Whether the labels are published. Default: public for a benchmark."),
]
Parts = Annotated[
    int, typer.Option(metavar="N", help="Split into NAME-1 to NAME-N, to spend one by one.")
]
Replaces = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="A withdrawn population whose repositories to reuse."),
]
FreezeClones = Annotated[
    str | None,
    typer.Option(
        metavar="DIR", help="Check the cases' paths, and seal a list of each input's files."
    ),
]
PerFinding = Annotated[
    bool, typer.Option("--findings", help="Also show each finding and its rung.")
]
Sarif = Annotated[str | None, typer.Option(metavar="FILE", help="Write the findings as SARIF.")]
Arm = Annotated[str | None, typer.Option(help="Needed if the plan has several candidates.")]
Version = Annotated[str | None, typer.Option(help="The version that is to ship.")]
Files = Annotated[
    list[str] | None,
    typer.Option(metavar="PATH", help="The build's folder, or each of its files in turn."),
]
Name = Annotated[str, typer.Argument(metavar="NAME", help="The population.")]
