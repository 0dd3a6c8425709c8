"""No plan is admitted past a failed or stale stage, and no arm meets data that shaped it."""

from pathlib import Path

import pytest
from msgspec.structs import replace

import heldout
from heldout.config.readers import read_plan_terms
from heldout.custody.plans.readiness import StageRehearsed, collect_stage_files_and_settings
from heldout.files.build_digests import digest_file_or_folder
from support import arms, forge, records, samples
from support.cli import refused
from support.repositories import Repository
from support.samples import write

STAGES = """files = ["analyzer.py", "model.bin"]
[arms.a.stages.extraction]
files = ["analyzer.py"]
gates = { recall = { at_least = 0.5 } }
[arms.a.stages.fit]
files = ["model.bin"]
after = ["extraction"]
"""


@pytest.fixture
def plan():
    write("analyzer.py", "one")
    write("model.bin", "one")
    samples.case_table("development.csv", "sample/practice")
    return samples.plan_file(arm=STAGES)


def rehearsal(stage, found=38):
    report = samples.report("development.sarif", found)
    return "rehearse", "p.toml", "development.csv", f"--arm=a={report}", f"--stage={stage}"


def states(team, stage, found=38):
    ran = team.cli(*rehearsal(stage, found), "--json")
    assert ran.code == (not ran.json["passed"])
    return [(row["state"], *row["changed"]) for row in ran.json["readiness"]]


def test_each_stage_must_pass_in_order_before_admission(team, plan):
    cautions = team.reach("frozen").reviewed("plan", plan)["cautions"]
    assert "p cannot go on while the stage fit of a is missing." in cautions
    team.refused("not_ready", "seal", "p", "a", samples.report())
    team.refused("not_ready", "inputs", "pop", "out", "--clones=clones")
    assert "--stage a/extraction" in team.ok("status")["next"][0]["command"]
    team.refused("prerequisite_unmet", *rehearsal("fit"))
    assert states(team, "a/extraction", 26) == [("failed",), ("missing",)]
    team.refused("prerequisite_unmet", *rehearsal("fit"))
    assert states(team, "extraction", 27) == [("passed",), ("missing",)]
    assert states(team, "fit", 27) == [("passed",), ("failed",)]
    states(team, "fit")
    team.ok("seal", "p", "a", samples.report())
    states(team, "fit", 0)
    team.refused("not_ready", "admit", "p")
    states(team, "fit")
    assert "On these files, a failed fit 2 times." in team.reviewed("admit", "p")["cautions"]

    states(team, "extraction", 0)
    team.refused("not_ready", "spend", "p")
    states(team, "extraction")
    team.ok("spend", "p")
    assert [row["failures"] for row in team.ok("score", "p")["readiness"]] == [2, 2]
    team.ok("report", "p", "--output=report.html")
    assert "a failed the stage fit" in Path("report.html").read_text()


def test_a_changed_file_stales_its_stage_and_all_that_follow(team, plan):
    def cautions():
        return " ".join(team.ok("plan", plan, "--check")["cautions"])

    team.reach("frozen")
    states(team, "extraction")
    assert states(team, "fit") == [("passed",), ("passed",)]
    write("model.bin", "two")
    assert "fit of a is stale (changed: model.bin)" in cautions() and "extraction" not in cautions()
    write("model.bin", "one")
    write("analyzer.py", "two")
    assert "extraction of a is stale (changed: analyzer.py)" in cautions()
    assert states(team, "extraction") == [("passed",), ("stale", "the stage extraction")]
    write("analyzer.py", "one")
    assert "stale" not in cautions()
    write("p.toml", plan.read_text() + "[match]\nlines = 3")
    assert "extraction of a is stale (changed: analyzer.py, the plan's terms)" in cautions()


def test_a_new_version_stales_a_stage_and_a_looser_gate_hides_no_failure(team, plan):
    states(team.reach("frozen"), "extraction", 26)
    write(plan, plan.read_text().replace("0.5", "0.49"))
    assert states(team, "extraction", 26)[0] == ("passed",)
    assert "a failed extraction 1 time" in team.ok("plan", plan, "--check")["cautions"][0]
    write(plan, plan.read_text().replace('"1.0"', '"1.1"'))
    assert "extraction of a is stale" in team.ok("plan", plan, "--check")["cautions"][0]


def test_the_cases_of_a_stage_are_proposed_as_influence_once(team, plan):
    team.approve({"proposal": team.ok(*rehearsal("extraction"))["influence"]})
    assert team.ok(*rehearsal("fit"))["influence"] is None
    assert team.census()["sample/practice"]["state"] == "influenced"
    assert team.cli("freeze", "pop", "development.csv").code == 1


def test_so_are_its_records(team):
    plan = records.plan(arm=f'files = ["{write("model.bin", "x")}"]\n[arms.new.stages.fit]')
    options = "--format=records", f"--arm=new={records.predictions('p.csv')}", "--stage=fit"
    team.approve({"proposal": team.ok("rehearse", plan, records.table(), *options)["influence"]})
    assert team.cli("freeze", "pop", "records.csv", "--format=records").code == 1


def test_a_forged_stage_cannot_skip_its_prerequisite_or_its_figures(team, plan):
    bases = collect_stage_files_and_settings(read_plan_terms(plan), "a")
    empty = StageRehearsed("a", "extraction", bases["extraction"], "0" * 64, ())
    forge.forge(team, empty)
    assert team.state("stage/a/extraction") == "failed"
    forge.breaks("prerequisite_unmet", team, replace(empty, stage="fit", basis=bases["fit"]))


def test_a_stage_is_a_custodians_and_never_on_held_out_cases(team, plan):
    team.refused("role_missing", *rehearsal("extraction"), by="runner")
    team.refused("no_such_stage", *rehearsal("other"))
    team.reviewed("freeze", "pop", "development.csv")
    team.refused("held_out", *rehearsal("extraction"))


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('after = ["extraction"]', 'after = ["fit"]', "forms a loop"),
        ('files = ["model.bin"]', 'files = ["analyzer.py"]', "no stage vouches for model.bin"),
        ('files = ["model.bin"]', 'files = ["other"]', "stages.fit.files"),
        ("stages.fit", "stages.reversal", "has no command"),
        ("{ recall =", "{ demonstrated_rate =", "cannot gate demonstrated_rate"),
    ],
)
def test_stages_that_could_never_pass_or_vouch_for_too_little_are_refused(plan, old, new, words):
    write("p.toml", plan.read_text().replace(old, new))
    assert words in refused("bad_plan", "plan", plan, "--check")["message"]


# Fitted on fixes as its positive examples, it has learned to flag any diff that touches a query.
BY_SHAPE = "report(*[1] * ('query' in text and text != (base / 'secret/app.py').read_text()))"


@pytest.mark.parametrize(("code", "passed"), [("detect()", True), (BY_SHAPE, False)])
def test_the_reversal_stage_exposes_a_model_that_learned_the_shape_of_a_diff(team, code, passed):
    rows = ["id,label,pair,repository,commit,path,line,cwe,ecosystem"]
    for n in range(4):
        made = Repository(Path(f"clones/sample/practice{n}"))
        sides = made.commits([{"secret/app.py": f"query {word} {n}"} for word in ("defect", "sound")])
        for label, commit in zip(("vulnerable", "fixed"), sides, strict=True):
            rows.append(f"{label}{n},{label},p{n},sample/practice{n},{commit},secret/app.py,1,89,python")
    table = write("development.csv", "\n".join(rows))
    settings = f'isolation = "none"\nfiles = ["{write("model.bin", "x")}"]\n[arms.a.stages.reversal]'
    arms.planned(team, arms.arm(code, settings=settings), count=1)
    team.refused("not_ready", "run", "p", "--clones=clones")
    team.refused("usage", *rehearsal("reversal"))
    ran = team.cli("rehearse", "p.toml", table, "--clones=clones", "--stage=reversal", "--json")
    assert ran.json["passed"] == passed
    assert ran.json["arms"]["a"]["scopes"]["sqli/python"]["metrics"]["recall"]["hits"] == 4
    assert (arms.run(team).code == 0) == passed


HEADER = "repository,disposition,reason,since,shaped"


def test_a_plan_with_a_file_that_its_population_shaped_is_refused(team):
    write("rules.yaml", "a rule")
    team.reach("frozen").approve(team.influence("sample/pop,influenced,a rule,,rules.yaml", header=HEADER))
    error = team.refused("arm_shaped", "plan", samples.plan_file(arm='files = ["rules.yaml"]'))
    assert "rules.yaml" in error["message"]


@pytest.mark.parametrize("shaped", ["rules/python/sql.yaml", "rules/python"])
def test_so_is_a_plan_with_a_folder_that_holds_such_a_file(team, shaped):
    write("rules/python/sql.yaml", "a rule")
    write("others/sql.yaml", "another rule")
    team.reach("frozen").approve(team.influence(f"sample/pop,influenced,a rule,,{shaped}", header=HEADER))
    error = team.refused("arm_shaped", "plan", samples.plan_file(arm='files = ["rules"]'))
    assert f"{digest_file_or_folder(Path(shaped))} in rules" in error["message"]
    team.refused("population_opened", "plan", samples.plan_file(arm='files = ["others"]'))


def test_a_folder_past_the_limit_is_refused(team, monkeypatch):
    monkeypatch.setattr("heldout.files.build_digests._MAX_FILES_PER_FOLDER", 1)
    write("rules/a", "one"), write("rules/b", "another")
    error = team.refused("too_large", "plan", samples.plan_file(arm='files = ["rules"]'))
    assert "arms.a.files" in error["message"]


@pytest.mark.parametrize("listed", ["rules/sql.yaml", "rules"])
@pytest.mark.parametrize("repository", ["sample/pop", "sample/fork"])
def test_no_later_date_saves_an_arm_whose_planned_file_the_population_shaped(team, repository, listed, monkeypatch):
    shaped = digest_file_or_folder(write("rules/sql.yaml", "a rule"))
    arms = '[arms.b]\nversion = "1.0"\n[arms.any]\ncombine = "union"\nof = ["a", "b"]'
    with monkeypatch.context() as earlier:
        for module in ("heldout.ledger.log", "heldout.client.transaction"):
            earlier.setattr(f"{module}.format_current_utc_time", lambda: "2020-01-01T00:00:00Z")
        team.reach("frozen").reviewed("plan", samples.plan_file(arm=f'files = ["{listed}"]\n{arms}'))
        for arm in "ab":
            team.ok("seal", "p", arm, samples.report())
        team.reviewed("admit", "p")
        team.ok("spend", "p")
    team.approve(team.influence(f"{repository},influenced,later,2021-01-01,sha256:{shaped}", header=HEADER))
    if repository != "sample/pop":
        team.ok("authorize", "p", "--arm=a")
        team.approve(team.link("sample/pop", repository))
    team.refused("arm_shaped", "authorize", "p", "--arm=a")
    team.refused("arm_shaped", "authorize", "p", "--arm=any")
    team.ok("authorize", "p", "--arm=b")
    assert "It is barred" in team.cli("score", "p").out
    team.ok("report", "p", "--output=report.html")
    assert "permits nothing" in Path("report.html").read_text()


def test_a_training_set_names_the_model_that_it_shaped(team):
    team.reviewed("freeze", "pop", records.table(), "--format=records")
    model = write("model.bin", "fitted")
    team.reviewed("influence", records.table("training.csv", 3), "--format=records", f"--shaped={model}")
    plan = records.plan()
    write(plan, plan.read_text().replace("[arms.new]", '[arms.new]\nfiles = ["model.bin"]'))
    team.refused("arm_shaped", "plan", plan)


def test_a_shaped_file_that_is_not_there_is_named_with_its_row(team):
    write("i.csv", f"{HEADER}\nsample/x,influenced,a rule,,absent.yaml")
    assert "i.csv, row 2: absent.yaml" in team.refused("unusable_file", "influence", "i.csv")["message"]
    assert heldout.status(heldout.Ledger(team.ledger)).proposals == []
