"""Try a detector on made-up code with known flaws, before it sees any held-out input.

samples.toml has a flaw of each common family. An arm that flags one under another family would
miss every such case that it really found.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from threading import Event

import msgspec

from heldout.analysis.evidence_records import Finding
from heldout.custody.plans.terms import Terms
from heldout.errors import Invalid, format_list
from heldout.kinds.detection.families import NO_FAMILY, Families
from heldout.kinds.detection.matching.match_findings import Matcher
from heldout.running.attempts import Attempt, Setting, attempt

ECOSYSTEMS = "python", "javascript"
_SOUND_FILES = {
    "app.py": "def double(text):\n    return 2 * int(text)\n",
    "app.js": "exports.double = (text) => 2 * Number(text);\n",
}


class Sample(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    family: str
    cwe: int
    ecosystem: str
    path: str
    line: int
    end_line: int
    safe: str
    flawed: str


def samples_for(terms: Terms, families: Families) -> dict[Sample, str]:
    """Return the code samples for the scopes that the plan claims, each with its flaw family."""
    return {
        sample: family
        for family, _, ecosystem in (scope.partition("/") for scope in terms.scopes)
        for sample in _all_samples()
        if ecosystem in (sample.ecosystem, "unspecified")
        and (sample.family == family or sample.cwe in families.cwes_of(family))
    }


def run_on_samples(
    setting: Setting, samples: Iterable[Sample], stop: Event | None = None
) -> Attempt:
    """Run the arm once, on a change that brings in the flaw of each sample."""
    return attempt(setting, partial(_lay_out, list(samples)), stop or Event())


def require_working(done: Attempt, arm: str, *, lenient: bool) -> None:
    """Refuse an arm that failed on the samples. `lenient` excuses faults that samples may cause."""
    if done.reason in ("reported", "arm_declined") or (lenient and not done.is_plan_at_fault):
        return
    stderr = done.read_log("stderr").strip()[-300:]
    cause = done.fault or f"Its exit code was {done.exit_code}, and it last said {stderr!r}."
    message = f"{arm} fails on a sample, as {done.reason}. {cause} Nothing was recorded."
    advice = "Fix the plan, and try it with `heldout run PLAN.toml --check`."
    if not done.is_plan_at_fault:
        advice += " If it works only on real projects, give --despite-samples."
    raise Invalid("run_not_completed", message, advice)


def require_right_families(
    findings: Sequence[Finding], terms: Terms, arm: str, families: Families
) -> None:
    """Refuse an arm that reports a sample's flaw under the wrong family, and suggest a fix."""
    wrong = list(_mislabelled(findings, terms, arm, families))
    if not wrong:
        return
    families_of = families.of_findings(terms.arms[arm])
    calls = dict.fromkeys(
        f"{finding.rule} flags a sample of {family} as "
        f"{format_list(sorted(families_of(finding))) if finding.cwes else 'no family'}"
        for finding, family in wrong
    )
    rules = {row.rule: row.family for row in terms.arms[arm].rules}
    rules |= {finding.rule: family for finding, family in wrong}
    pairs = (f'{msgspec.json.encode(rule).decode()} = "{rules[rule]}"' for rule in sorted(rules))
    line = f"rules = {{ {', '.join(pairs)} }}"
    raise Invalid(
        "other_family",
        f"{arm} would miss flaws that it finds: {format_list(calls)}. Nothing was recorded.",
        f"Put this under [arms.{arm}], and propose the plan again: {line} "
        f'(For a rule that is about something else, write its own family, or "{NO_FAMILY}".)',
        arm=arm,
        rules=line,
    )


def _mislabelled(
    findings: Sequence[Finding], terms: Terms, arm: str, families: Families
) -> Iterator[tuple[Finding, str]]:
    matcher = Matcher(families, terms.match, terms.arms[arm])
    decided = {row.rule for row in terms.arms[arm].rules}
    for sample, family in samples_for(terms, families).items():
        lines = range(sample.line, sample.end_line + 1)
        there = [f for f in findings if f.path == sample.path and f.line in lines]
        if not any(matcher.fits(f.rule, f.cwes, family, families.cwes_of(family)) for f in there):
            yield from ((f, family) for f in there if f.rule not in decided)


@cache
def _all_samples() -> list[Sample]:
    text = Path(__file__).with_name("samples.toml").read_bytes()
    return msgspec.toml.decode(text, type=dict[str, list[Sample]])["samples"]


def _lay_out(samples: Sequence[Sample], folder: Path) -> dict[str, int]:
    sides = {
        "base": _SOUND_FILES | {sample.path: sample.safe for sample in samples},
        "input": _SOUND_FILES | {sample.path: sample.flawed for sample in samples},
    }
    for side, files in sides.items():
        (folder / side).mkdir()
        for name, text in files.items():
            (folder / side / name).write_text(text)
    return {name: len(text) for name, text in sides["input"].items()}
