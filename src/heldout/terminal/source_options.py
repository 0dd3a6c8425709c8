"""Command-line arguments and options that several commands share."""

from typing import Annotated, Literal

import typer

from heldout.custody.populations.kinds import CaseFormat

_CASES_PANEL, _DEFAULTS_PANEL, _OUTPUT_PANEL = (
    "Reading cases",
    "Filling in empty cells",
    "Reading an arm's output",
)

CasesArgument = Annotated[
    str, typer.Argument(metavar="CASES", help="A case table, or a benchmark's file or folder.")
]
FormatOption = Annotated[
    CaseFormat,
    typer.Option(
        "--format", case_sensitive=False, help="The format of CASES.", rich_help_panel=_CASES_PANEL
    ),
]
FamilyTableOption = Annotated[
    str | None,
    typer.Option(
        metavar="FILE", help="Your own table of CWE families.", rich_help_panel=_CASES_PANEL
    ),
]
DistinctFromOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME",
        help="A population or set that may look like these cases, and that you know to share none.",
        rich_help_panel=_CASES_PANEL,
    ),
]
LiteralClassOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="LABEL",
        help="A label of records, such as NA, that is a class and not a missing value.",
        rich_help_panel=_CASES_PANEL,
    ),
]
DropColumnOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME",
        help="A column of records that no arm is to get.",
        rich_help_panel=_CASES_PANEL,
    ),
]
KeepColumnOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME",
        help="A column of records that arms are to get even if it alone predicts the label.",
        rich_help_panel=_CASES_PANEL,
    ),
]
RepositoryOption = Annotated[
    str | None, typer.Option(help="owner/name or a URL.", rich_help_panel=_DEFAULTS_PANEL)
]
CommitOption = Annotated[
    str | None, typer.Option(help="The commit's id.", rich_help_panel=_DEFAULTS_PANEL)
]
EcosystemOption = Annotated[
    str | None,
    typer.Option(help="A language: python, javascript, java.", rich_help_panel=_DEFAULTS_PANEL),
]
FamilyOption = Annotated[
    str | None, typer.Option(help="Such as sqli.", rich_help_panel=_DEFAULTS_PANEL)
]
CweOption = Annotated[
    str | None, typer.Option(help="Such as CWE-89.", rich_help_panel=_DEFAULTS_PANEL)
]
SliceOption = Annotated[
    str | None, typer.Option(help="Any name for a group.", rich_help_panel=_DEFAULTS_PANEL)
]
RootOption = Annotated[
    str | None,
    typer.Option(
        metavar="PREFIX",
        help="The scanned folder, to take off SARIF's paths. {input} is each file's name.",
        rich_help_panel=_OUTPUT_PANEL,
    ),
]
CaseColumnOption = Annotated[
    str, typer.Option(help="A table's column of case ids.", rich_help_panel=_OUTPUT_PANEL)
]
FlaggedColumnOption = Annotated[
    str,
    typer.Option(
        help="A table's column of verdicts, or of predictions.", rich_help_panel=_OUTPUT_PANEL
    ),
]
ClonesOption = Annotated[
    str | None, typer.Option(metavar="DIR", help="Holds each repository at DIR/owner/name.")
]
DespiteSamplesOption = Annotated[
    bool, typer.Option("--despite-samples", help="Go on although an arm fails on the samples.")
]
JobsOption = Annotated[
    int | None,
    typer.Option(min=1, metavar="N", help="Inputs to run at once. Default: one per core."),
]
ArmArgument = Annotated[str, typer.Argument(metavar="ARM", help="An arm of the plan.")]
CheckOnlyOption = Annotated[
    bool, typer.Option("--check", help="Run the checks, and record nothing.")
]
LabelsOption = Annotated[
    Literal["private", "public"] | None,
    typer.Option(help="Whether the labels are published. Default: public for a benchmark."),
]
PartsOption = Annotated[
    int, typer.Option(metavar="N", help="Split into NAME-1 to NAME-N, to spend one by one.")
]
ReplacesOption = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="A withdrawn population whose repositories to reuse."),
]
FreezeClonesOption = Annotated[
    str | None,
    typer.Option(
        metavar="DIR", help="Check the cases' paths, and seal a list of each input's files."
    ),
]
ShowFindingsOption = Annotated[
    bool, typer.Option("--findings", help="Also show each finding and its rung.")
]
SarifOption = Annotated[
    str | None, typer.Option(metavar="FILE", help="Write the findings as SARIF.")
]
ArmOption = Annotated[str | None, typer.Option(help="Needed if the plan has several candidates.")]
VersionOption = Annotated[str | None, typer.Option(help="The version that is to ship.")]
BuildFilesOption = Annotated[
    list[str] | None,
    typer.Option(metavar="PATH", help="The build's folder, or each of its files in turn."),
]
PopulationArgument = Annotated[str, typer.Argument(metavar="NAME", help="The population.")]
