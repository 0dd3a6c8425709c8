"""Render the HTML reports. All user text passes through Jinja's autoescaping and `finalize`."""

from base64 import b64encode
from collections.abc import Sequence
from hashlib import sha256
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from heldout.custody.model import PLANS, POPULATIONS
from heldout.custody.plans.metrics import METRICS
from heldout.custody.plans.tries import describe_confidence
from heldout.custody.reservations.name_lists import NameListOpener
from heldout.errors import format_count
from heldout.escaping import escape_controls
from heldout.ledger.events import Entry, Event
from heldout.ledger.pins import Pin
from heldout.projections.repository_census import take_repository_census
from heldout.projections.role_status import summarize_authority
from heldout.projections.signers import get_ledger_provenance
from heldout.projections.status import make_status
from heldout.reporting import glossary, plots
from heldout.reporting.case_rows import encode_cases_as_json
from heldout.reporting.event_source import ReportSource
from heldout.reporting.timeline import build_timeline
from heldout.reporting.verdict import build_report_verdict
from heldout.scoring.figures import format_source_counts
from heldout.scoring.score import Score

REPORT_META_TAG = b'<meta name="generator" content="heldout report">'
"""The tag that marks a file as a heldout report, which a new report may overwrite."""


def render_plan_report(
    source: ReportSource, score: Score, entries: Sequence[Entry[Event]]
) -> bytes:
    state = source.view.state
    return _render_template(
        "plan.html",
        source,
        score=score,
        every_scope=[scope for arm in score.arms.values() for scope in arm.scopes.values()],
        terms=state.get_existing(PLANS, score.plan).terms,
        verdict=build_report_verdict(source, score, entries),
        timeline=build_timeline(state, score.population, entries),
        cases=Markup(encode_cases_as_json(score)),
        ledger=score.ledger,
        command=source.format_verify_command(score.plan),
    )


def render_ledger_report(
    source: ReportSource, pin: Pin | None, open_names: NameListOpener
) -> bytes:
    # Grants are judged at the last event's time, since a clock would change the bytes.
    view = source.view
    populations = view.state.get_all(POPULATIONS)
    return _render_template(
        "ledger.html",
        source,
        status=make_status(view, view.time),
        contaminated=[name for name, row in populations.items() if row.contaminated],
        census=take_repository_census(view, open_names),
        authority=summarize_authority(view.state, view.time),
        ledger=get_ledger_provenance(view, pin),
        command=source.format_verify_command(None),
    )


def _render_template(template: str, source: ReportSource, **values: object) -> bytes:
    environment = Environment(
        loader=PackageLoader("heldout.reporting"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_escape_control_chars,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(plots=plots, words=glossary, counted=format_count)
    environment.globals.update(format_source_counts=format_source_counts, METRICS=METRICS)
    environment.globals.update(describe_confidence=describe_confidence)
    style, script = _read_static_file("report.css"), _read_static_file("report.js")
    policy = (
        f"default-src 'none'; style-src {_format_csp_hash(style)}; "
        f"script-src {_format_csp_hash(script)}; "
        "base-uri 'none'; form-action 'none'"
    )
    page = environment.get_template(template).render(
        mark=Markup(REPORT_META_TAG.decode()),
        policy=policy,
        style=style,
        script=script,
        source=source,
        note=source.note.decode(errors="replace").splitlines(),
        **values,
    )
    return f"{page}\n".encode()


def _escape_control_chars(value: object) -> object:
    return value if isinstance(value, Markup) else escape_controls(str(value))


def _read_static_file(name: str) -> Markup:
    return Markup((files("heldout.reporting") / name).read_text(encoding="utf-8"))


def _format_csp_hash(content: str) -> str:
    return f"'sha256-{b64encode(sha256(content.encode()).digest()).decode()}'"
