"""What a recorded stage must show to pass, and where a refusal points."""

import pytest
from msgspec.structs import replace

from heldout.config.readers import read_plan_terms
from heldout.custody.plans.readiness import StageMetricCounts, StageRehearsed, collect_stage_files_and_settings
from support import forge, samples
from support.samples import write

STAGES = """files = ["analyzer.py"]
[arms.a.stages.first]
gates = { recall = { at_least = 0.5 } }
[arms.a.stages.second]
[arms.a.stages.last]
after = ["first", "second"]
"""


@pytest.fixture
def plan():
    write("analyzer.py", "one")
    samples.case_table("development.csv", "sample/practice")
    return samples.plan_file(arm=STAGES)


def rehearsal(stage):
    return ("rehearse", "p.toml", "development.csv", f"--arm=a={samples.report()}", f"--stage={stage}")


@pytest.mark.parametrize(
    ("hits", "changes", "state"),
    [(40, {}, "passed"), (41, {}, "failed"), (40, {"gates": {}}, "failed"), (40, {"scopes": ()}, "failed")],
    ids=["sound", "more hits than cases", "no gate", "no scope"],
)
def test_a_stage_passes_only_on_possible_figures_for_some_gate(team, plan, hits, changes, state):
    basis = replace(collect_stage_files_and_settings(read_plan_terms(plan), "a")["first"], **changes)
    reached = (StageMetricCounts("sqli/python", "recall", hits, 40),)
    forge.forge(team, StageRehearsed("a", "first", basis, "0" * 64, reached))
    assert team.state("stage/a/first") == state


def test_a_refusal_points_to_the_first_stage_that_is_due(team, plan):
    team.reach("frozen").reviewed("plan", plan)
    for reason, command in [
        ("prerequisite_unmet", rehearsal("last")),
        ("not_ready", ("seal", "p", "a", samples.report())),
    ]:
        assert "--stage a/first" in team.refused(reason, *command)["advice"]


def test_a_stage_that_was_never_rehearsed_has_never_failed(team, plan):
    rows = team.ok(*rehearsal("first"))["readiness"]
    assert [(row["stage"], row["state"], row["failures"]) for row in rows] == [
        ("first", "passed", 0),
        ("second", "missing", 0),
        ("last", "missing", 0),
    ]


def test_the_log_says_that_a_stage_passed(team, plan):
    team.ok(*rehearsal("first"))
    assert "a passed the stage first" in team.cli("log", "--stream=stage/a/first").out


def test_a_file_that_is_taken_out_is_named_as_a_change(team, plan):
    original = plan.read_text()
    write(plan, original.replace('"analyzer.py"', f'"analyzer.py", "{write("model.bin", "x")}"'))
    team.reach("frozen").ok(*rehearsal("first"))
    cautions = team.ok("plan", write(plan, original), "--check")["cautions"]
    assert "first of a is stale (changed: model.bin)" in " ".join(cautions)


def test_new_files_start_with_no_failures(team, plan):
    team.ok(*rehearsal("first"))
    write("analyzer.py", "two")
    first = team.ok(*rehearsal("second"))["readiness"][0]
    assert (first["state"], first["failures"]) == ("stale", 0)


def test_a_stage_that_lost_a_prerequisite_says_which(team, plan):
    team.reach("frozen")
    given = f"--arm=a={samples.report('development.sarif')}"
    for stage in ("first", "second", "last"):
        team.ok("rehearse", plan, "development.csv", given, f"--stage={stage}")
    fewer = samples.plan_file(arm=STAGES.replace(', "second"]', "]"))
    assert "the stage second" in " ".join(team.ok("plan", fewer, "--check")["cautions"])
