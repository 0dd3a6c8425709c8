"""The `heldout curate` commands that turn real fixes into a frozen population."""

import shlex
from collections.abc import Iterator
from typing import Annotated, Literal

import typer

from heldout.client.connection import Connection
from heldout.custody.populations.kinds import is_too_small_to_authorize
from heldout.errors import format_count, format_list
from heldout.terminal import source_options, text
from heldout.terminal.command import CommandOutput, IdempotencyKeyOption
from heldout.terminal.proposal_text import format_exclusion_reason_table, format_new_proposal
from heldout.terminal.review_text import format_population_case_counts
from heldout.terminal.source_options import DistinctFromPopulationOption, GitClonesFolderOption

CurationNameCliArgument = Annotated[str, typer.Argument(metavar="NAME", help="The curation's name.")]
FetchClonesCliOption = Annotated[
    bool, typer.Option("--fetch", help="First clone or update, in --clones or else in a cache.")
]


def show_changed_functions(
    ledger: Connection,
    clone: Annotated[str, typer.Argument(metavar="CLONE", help="A clone's folder.")],
    commits: Annotated[list[str], typer.Argument(metavar="COMMIT...", help="One fix's commits.")],
) -> CommandOutput:
    """Show the functions that one fix changed in a clone. No ledger is needed."""
    from heldout.curation import add_candidates

    preview = add_candidates.preview_sites(clone, *commits)

    def lines() -> Iterator[str]:
        yield f"From {preview.before} to {preview.after}"
        yield ""
        yield from text.format_table(
            ("side", "function", "path", "line>", "end_line>"),
            (
                (side, site.function, site.path, site.line, site.end_line)
                for side, side_sites in (("vulnerable", preview.sites), ("fixed", preview.fixed_sites))
                for site in side_sites
            ),
        )
        if preview.left_out:
            files = format_list(f"{path} ({why})" for path, why in preview.left_out.items())
            yield ""
            yield f"These files were left out: {files}."
        yield from text.format_warning_lines(f"{path} has syntax errors." for path in preview.unparsed)
        yield from text.format_next_command_hint("heldout curate add NAME ADVISORIES --clones DIR")

    return CommandOutput(preview, lines())


def add_candidates_from_advisories(
    ledger: Connection,
    name: CurationNameCliArgument,
    source: Annotated[
        str, typer.Argument(metavar="ADVISORIES", help="OSV records, OSSF files, or a `repository, commit` table.")
    ],
    clones: GitClonesFolderOption = None,
    fetch: FetchClonesCliOption = False,
    form: Annotated[
        Literal["osv", "ossf", "csv"] | None,
        typer.Option("--format", case_sensitive=False, help="Default: detected from the content."),
    ] = None,
    ordinary: Annotated[
        int | None, typer.Option(metavar="N", help="Ordinary changes for each fix, 1 to 1000. Default: 20.")
    ] = None,
    families: Annotated[str | None, typer.Option(metavar="FILE", help="Your own table of CWE families.")] = None,
) -> CommandOutput:
    """Derive candidates from fix commits, draw ordinary changes, and seal them for review."""
    from heldout.curation import add_candidates

    added = add_candidates.add_candidates(
        ledger, name, source, clones=clones, fetch=fetch, format=form, ordinary=ordinary, families=families
    )

    def lines() -> Iterator[str]:
        new = format_count(added.candidates, "new candidate")
        yield f"Added {new} to {name}, with {format_count(added.ordinary, 'ordinary change')}."
        if void := added.reviews_void:
            yield from text.format_warning_lines([f"It replaced {format_count(void, 'reviewed candidate')}."])
        yield from format_exclusion_reason_table(
            "excluded", [(row.advisory, row.reason, row.detail) for row in added.excluded]
        )
        if rows := [(row.repository, row.drawn, row.wanted) for row in added.shortfalls]:
            yield ""
            yield from text.format_table(("too few ordinary changes", "drawn>", "wanted>"), rows)
        yield from text.format_next_command_hints(added.next)

    return CommandOutput(added, lines())


def show_curation_status(
    ledger: Connection,
    name: CurationNameCliArgument,
    plan: Annotated[
        str | None, typer.Option(metavar="FILE", help="A draft plan, whose gates say what is needed.")
    ] = None,
) -> CommandOutput:
    """Count accepted fixes, and how many more a draft plan needs. This shows no labels."""
    from heldout.curation.curation_status import curation_status
    from heldout.custody.populations.census import MIN_CASES_TO_AUTHORIZE

    counts = curation_status(ledger, name, plan=plan)

    def lines() -> Iterator[str]:
        reasons = format_list((f"{reason} {count}" for reason, count in counts.excluded.items()), 50)
        yield f"{name}: {counts.accepted} accepted, {counts.waiting} waiting. Excluded: {reasons}."
        if counts.census.total_case_count:
            yield from format_population_case_counts(counts.census, left_out=False)
        if counts.scopes:
            yield ""
            yield from text.format_table(
                ("claimed scope", "accepted>", "more needed>"),
                (
                    (scope, need.accepted, "no number will do" if need.more is None else need.more)
                    for scope, need in counts.scopes.items()
                ),
            )
            yield "These numbers assume a perfect detector. A real one needs more fixes to pass."
        if counts.short_repositories:
            short = format_count(counts.short_repositories, "repository")
            yield from text.format_warning_lines([f"Too few ordinary changes: {short}."])
        if is_too_small_to_authorize(counts.census):
            lacking = format_count(MIN_CASES_TO_AUTHORIZE - counts.census.vulnerable_case_count, "more accepted fix")
            yield from text.format_warning_lines([f"It stays a pilot until it has {lacking}."])
        yield from text.format_next_command_hints(counts.next)

    return CommandOutput(counts, lines())


def verify_curation_against_clones(
    ledger: Connection,
    name: CurationNameCliArgument,
    clones: GitClonesFolderOption = None,
    fetch: FetchClonesCliOption = False,
) -> CommandOutput:
    """Verify a curation's diffs and ordinary changes, by deriving them from your own clones."""
    from heldout.curation import add_candidates

    done = add_candidates.check_candidates(ledger, name, clones=clones, fetch=fetch)
    candidates = format_count(done.candidates, "candidate")
    ordinary = format_count(done.ordinary, "ordinary change")
    line = f"These clones give the same {candidates} and {ordinary}."
    return CommandOutput(done, [line, *text.format_next_command_hint(f"heldout curate review {name} --conflicts none")])


def propose_curation_freeze(
    ledger: Connection,
    name: CurationNameCliArgument,
    population: Annotated[
        str | None, typer.Option("--as", metavar="NAME", help="Default: the curation's name.")
    ] = None,
    labels: source_options.LabelVisibilityOption = None,
    parts: source_options.PopulationSplitCountOption = 1,
    replaces: source_options.ReplacedPopulationsOption = None,
    clones: source_options.FreezeGitClonesFolderOption = None,
    distinct_from: DistinctFromPopulationOption = None,
    once: IdempotencyKeyOption = None,
) -> CommandOutput:
    """Propose to freeze a curation's accepted fixes and ordinary changes as a population."""
    from heldout.curation.freeze_curation import freeze_curation

    frozen = freeze_curation(
        ledger,
        name,
        population=population,
        labels=labels,
        parts=parts,
        replaces=replaces or (),
        clones=clones,
        distinct_from=distinct_from or (),
        idempotency_key=once,
    )
    return CommandOutput(frozen, format_new_proposal(frozen, frozen.left_out))


def propose_label_dispute(
    ledger: Connection,
    population: Annotated[str, typer.Argument(metavar="POPULATION", help="The population's name.")],
    change: Annotated[str, typer.Argument(metavar="CHANGE", help="An ordinary change: its id, or its commit.")],
    evidence: Annotated[str, typer.Option(help="What shows that it was vulnerable. It is sealed.")],
    once: IdempotencyKeyOption = None,
) -> CommandOutput:
    """Propose that an ordinary change was in fact vulnerable, which retires the population."""
    from heldout.curation.dispute import dispute

    proposed = dispute(ledger, population, change, evidence=evidence, idempotency_key=once)
    return CommandOutput(proposed, format_new_proposal(proposed))


def show_label_dispute_evidence(
    ledger: Connection, proposal: Annotated[str, typer.Argument(metavar="ID", help="A proposal.")]
) -> CommandOutput:
    """Show the sealed evidence of a proposed dispute, to read before approving it."""
    from heldout.curation.dispute import read_dispute

    finding = read_dispute(ledger, proposal)
    origin = f", {finding.repository} at {finding.commit}" if finding.commit else ""
    approve = f"heldout approve {shlex.quote(proposal)} --conflicts none"
    lines = [f"Case {finding.case}{origin}", finding.evidence, *text.format_next_command_hint(approve, "or reject it")]
    return CommandOutput(finding, lines)
