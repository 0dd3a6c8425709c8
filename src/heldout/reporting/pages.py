"""Render the HTML reports. All user text passes through Jinja's autoescaping and `finalize`."""

from base64 import b64encode
from collections.abc import Sequence
from hashlib import sha256
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from heldout.custody.model import PLANS, POPULATIONS
from heldout.custody.plans.gates import distinct_text
from heldout.custody.plans.metrics import METRICS
from heldout.custody.plans.tries import describe_confidence
from heldout.custody.reservations.name_lists import OpenNames
from heldout.errors import format_count
from heldout.escaping import safe
from heldout.ledger.events import Entry, Event
from heldout.ledger.pins import Pin
from heldout.projections.repository_census import census_of
from heldout.projections.role_status import authority_of
from heldout.projections.signers import provenance
from heldout.projections.status import status_of
from heldout.reporting import glossary, plots
from heldout.reporting.case_rows import cases_json
from heldout.reporting.event_source import Source
from heldout.reporting.timeline import timeline_of
from heldout.reporting.verdict import verdict_of
from heldout.scoring.score import Score

MARK = b'<meta name="generator" content="heldout report">'
"""The tag that marks a file as a heldout report, which a new report may overwrite."""


def of_plan(source: Source, score: Score, entries: Sequence[Entry[Event]]) -> bytes:
    state = source.view.state
    return _render(
        "plan.html",
        source,
        score=score,
        every_scope=[scope for arm in score.arms.values() for scope in arm.scopes.values()],
        terms=state.existing(PLANS, score.plan).terms,
        verdict=verdict_of(source, score, entries),
        timeline=timeline_of(state, score.population, entries),
        cases=Markup(cases_json(score)),
        ledger=score.ledger,
        command=source.format_verify_command(score.plan),
    )


def of_ledger(source: Source, pin: Pin | None, open_names: OpenNames) -> bytes:
    # Grants are judged at the last event's time, since a clock would change the bytes.
    view = source.view
    populations = view.state.all(POPULATIONS)
    return _render(
        "ledger.html",
        source,
        status=status_of(view, view.time),
        contaminated=[name for name, row in populations.items() if row.contaminated],
        census=census_of(view, open_names),
        authority=authority_of(view.state, view.time),
        ledger=provenance(view, pin),
        command=source.format_verify_command(None),
    )


def _render(template: str, source: Source, **values: object) -> bytes:
    environment = Environment(
        loader=PackageLoader("heldout.reporting"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(plots=plots, words=glossary, counted=format_count)
    environment.globals.update(distinct_text=distinct_text, METRICS=METRICS)
    environment.globals.update(describe_confidence=describe_confidence)
    style, script = _asset("report.css"), _asset("report.js")
    policy = (
        f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; "
        "base-uri 'none'; form-action 'none'"
    )
    page = environment.get_template(template).render(
        mark=Markup(MARK.decode()),
        policy=policy,
        style=style,
        script=script,
        source=source,
        note=source.note.decode(errors="replace").splitlines(),
        **values,
    )
    return f"{page}\n".encode()


def _visible(value: object) -> object:
    return value if isinstance(value, Markup) else safe(str(value))


def _asset(name: str) -> Markup:
    return Markup((files("heldout.reporting") / name).read_text(encoding="utf-8"))


def _hash(content: str) -> str:
    return f"'sha256-{b64encode(sha256(content.encode()).digest()).decode()}'"
