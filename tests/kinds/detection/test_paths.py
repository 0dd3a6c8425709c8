"""A report whose paths have a wrong prefix gets the score of the right one, or is refused."""

from functools import partial
from itertools import count
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support import arms, fixes
from support.cli import cli, ok, refused
from support.repositories import Repository
from support.samples import result, sarif, write
from support.sizes import pick_size

HEADER = "id,label,repository,commit,path,line,cwe,ecosystem\n"
PLAN = """
name = "p"
population = "pop"
scopes = ["sqli/java"]
unit = "case"
[gates]
recall = { at_least = 0.1 }
[compare]
candidate = "new"
baseline = "old"
margin = 0.2
[arms.new]
version = "1.0"
[arms.old]
version = "1.0"
"""
ROOT = "src/main/java/"
SLIPS = {
    "right": lambda app, path: path,
    "repository's folder": lambda app, path: f"{app}/{path}",
    "two folders": lambda app, path: f"work/{app}/{path}",
    "another folder": lambda app, path: f"checkout/{path}",
    "package": lambda app, path: path.removeprefix(ROOT),
    "no src": lambda app, path: path.removeprefix("src/"),
    "folder and package": lambda app, path: f"{app}/{path.removeprefix(ROOT)}",
    "absolute": lambda app, path: f"/work/{app}/{path}",
}
FILES = [f"{ROOT}org/demo/{kind}{n}.java" for kind in ("Flawed", "Sound") for n in range(4)]
APPS = "app0", "app1", "app2"
_numbers = count()


def population(apps=APPS, files=FILES, others=("pom.xml", "src/test/java/org/demo/Check.java")):
    rows = []
    for app in apps:
        commit = Repository(f"clones/sample/{app}").commit(dict.fromkeys([*files, *others], app))
        rows += [
            f"{app}-{n},{'Sound' not in path},sample/{app},{commit},{path},5,89,java\n" for n, path in enumerate(files)
        ]
    write("p.toml", PLAN)
    return write("cases.csv", HEADER + "".join(rows))


def reports(found, slip="right", apps=APPS):
    """`found` has the paths that an arm flags in each repository."""
    folder = f"out{next(_numbers)}"
    for app in apps:
        sarif(f"{folder}/{app}.sarif", [result(SLIPS[slip](app, p), 5) for p in found.get(app, ())])
    return folder


def rehearsal(new, old, *options):
    arguments = "rehearse", "p.toml", "cases.csv", f"--arm=new={new}", f"--arm=old={old}"
    return cli(*arguments, "--cases", "--json", *options)


def figures(score):
    cases = {arm: own["cases"] for arm, own in score["arms"].items()}
    return cases, score["comparison"]["tests"]


def flagging(at_least):
    """Each arm finds `at_least` flaws in the first repository, and anything else at random."""
    paths = st.sets(st.sampled_from(FILES))
    first = paths.map(lambda own: own | set(FILES[:at_least]))
    return st.fixed_dictionaries({"app0": first, "app1": paths, "app2": paths})


@pytest.mark.parametrize("with_clones", [False, True])
def test_a_wrong_prefix_gives_the_same_score_or_a_refusal(with_clones):
    population()
    options, refusals = ["--clones=clones"] if with_clones else [], set()
    found = flagging(0 if with_clones else 3)

    @given(found, found, st.sampled_from(list(SLIPS)), st.sampled_from(list(SLIPS)))
    @settings(max_examples=pick_size(20, 60))
    def check(new, old, new_slip, old_slip):
        right = rehearsal(reports(new), reports(old), *options)
        ran = rehearsal(reports(new, new_slip), reports(old, old_slip), *options)
        if ran.code:
            assert ran.json["error"]["reason"] in ("path_outside_root", "wrong_paths")
            assert {new_slip, old_slip} & {"absolute", "folder and package"}
            refusals.add(ran.json["error"]["reason"])
        else:
            assert figures(ran.json) == figures(right.json)

    check()
    assert "path_outside_root" in refusals


def test_too_few_findings_to_align_never_help_the_candidate():
    population()

    @given(flagging(0), flagging(0), st.sampled_from(list(SLIPS)[:-1]), st.booleans())
    @settings(max_examples=pick_size(8, 40))
    def check(new, old, slip, is_of_baseline):
        new, old = ({"app0": sorted(own["app0"])[:2]} for own in (new, old))
        slips = ("right", slip) if is_of_baseline else (slip, "right")
        right, ran = (
            rehearsal(reports(new, one), reports(old, other)).json["comparison"]["tests"]
            for one, other in (("right", "right"), slips)
        )
        assert ran[0]["advantage"] <= right[0]["advantage"]

    check()


def test_a_doubtful_path_is_a_miss_for_a_candidate_and_a_hit_for_a_baseline():
    population()
    doubtful = reports({"app0": FILES[:2]}, "another folder")
    score = rehearsal(doubtful, doubtful).json
    [test] = score["comparison"]["tests"]
    assert (test["baseline_only"], test["both"], score["comparison"]["baseline_doubts"]) == (2, 0, 2)
    for arm in score["arms"].values():
        assert (arm["aggregate"]["counts"]["TP"], arm["slips"]["doubtful_misses"]) == (0, 2)


def test_one_finding_in_a_folder_named_for_its_repository_is_aligned():
    population()
    one = reports({"app1": FILES[:1]}, "repository's folder")
    assert rehearsal(one, one).json["arms"]["new"]["aggregate"]["counts"]["TP"] == 1


@pytest.mark.parametrize("options", [[], ["--clones=clones"]])
def test_a_weak_detector_whose_valid_paths_miss_every_case_scores_zero(options):
    population()
    weak = reports({app: ["pom.xml", "src/test/java/org/demo/Check.java"] for app in APPS})
    score = rehearsal(weak, weak, *options).json
    arm = score["arms"]["old"]
    assert arm["aggregate"]["counts"] == {"TP": 0, "FN": 12, "FP": 0, "TN": 12, "unlocated": 0}
    assert not any(arm["slips"].values()) and "baseline_doubts" not in score["comparison"]


def test_paths_that_fit_the_cases_as_written_are_not_moved_onto_more_of_them():
    files = [f"{folder}{name}.java" for folder in ("", "lib/") for name in "ABC"]
    population(files=files)
    own = reports({"app0": files[:3]})
    assert rehearsal(own, own).json["arms"]["new"]["slips"]["path_changes"] == []


@pytest.mark.parametrize("options", [[], ["--clones=clones"]])
def test_each_module_has_a_source_root_of_its_own(options):
    population(files=[f"{module}/{ROOT}org/{module}/Flawed.java" for module in ("web", "core")])
    own = reports({"app0": ["org/web/Flawed.java", "org/core/Flawed.java"]})
    assert rehearsal(own, own, *options).json["arms"]["new"]["aggregate"]["counts"]["TP"] == 2


@pytest.mark.parametrize(
    "paths",
    [["org/Flawed.java"], ["head/a/org/Flawed.java", "base/a/org/Flawed.java"], ["One.java", "Two.java", "Three.java"]],
)
def test_paths_that_no_one_change_fits_to_the_tree_are_refused(paths):
    population(files=["a/org/Flawed.java", "b/org/Flawed.java"])
    own = reports({"app0": paths})
    refusal = rehearsal(own, own, "--clones=clones").json["error"]
    assert refusal["reason"] == "wrong_paths" and "Flawed" not in str(refusal)


def test_the_tree_mends_letter_case_and_leaves_other_projects_files_alone():
    population(files=["src/Flawed.java", "Sound.java"])
    own = reports({"app0": ["SRC/flawed.java"], "app1": ["node_modules/x/Sound.java"]})
    counts = rehearsal(own, own, "--clones=clones").json["arms"]["new"]["aggregate"]["counts"]
    assert (counts["TP"], counts["FP"]) == (1, 0)


@pytest.mark.parametrize("trees", ["none", "seal", "freeze", "inputs"])
def test_a_baseline_with_a_wrong_prefix_is_not_beaten_by_a_worse_candidate(team, trees):
    team.reviewed("freeze", "pop", population(), *["--clones=clones"] * (trees == "freeze"))
    team.reviewed("plan", "p.toml")
    if trees == "inputs":
        team.ok("inputs", "pop", "handed", "--clones=clones", by="runner")
    options = ["--clones=clones"] * (trees == "seal")
    team.ok("seal", "p", "new", reports(dict.fromkeys(APPS, FILES[:2])), *options)
    slipped = reports(dict.fromkeys(APPS, FILES[:4]), "repository's folder")
    sealed = team.ok("seal", "p", "old", slipped, *options, by="runner")
    assert (sealed["paths_checked"], sealed["mended_inputs"]) == ((False, 0) if trees == "none" else (True, 3))
    team.reviewed("admit", "p")
    team.ok("spend", "p")
    team.ok("export", "p", "bundle.zip")
    score = ok("replay", "bundle.zip")
    assert score["arms"]["old"]["aggregate"]["counts"]["TP"] == 12
    assert not score["comparison"]["non_inferior"]
    said = "aligned with the cases" if trees == "none" else "corrected to fit"
    assert said in team.cli("score", "p").out
    team.ok("report", "p", "--output=report.html")
    assert said in Path("report.html").read_text()


def test_a_freeze_with_the_clones_refuses_a_case_whose_path_is_no_file(team):
    cases = population()
    cases.write_text(cases.read_text().replace(FILES[1], FILES[1].removeprefix("src/"), 1))
    assert "row 3" in team.refused("no_such_file", "freeze", "pop", cases, "--clones=clones")["message"]


def test_a_blind_run_mends_its_paths(team, sandbox):
    code = 'tree = "checkout"\ndetect()'
    assert arms.run(arms.planned(team, arms.arm(code))).code == 0
    arm = arms.scored(team)["a"]
    assert (arm["aggregate"]["counts"]["TP"], arm["slips"]["mended_inputs"]) == (2, 2)


def test_paths_that_no_score_could_align_need_the_clones(team):
    made = fixes.repository("sample/closed", 1, licence=None)
    team.ok("curate", "add", "pop", fixes.table([made]), "--clones=clones")
    team.ok(*fixes.fill_in(team), by="reviewer")
    team.reviewed("curate", "freeze", "pop")
    team.reviewed("plan", arms.plan('[arms.a]\nversion = "1.0"\n'))
    for name in ("SAMPLE-0.prePatch", "SAMPLE-0.postPatch", made.ordinary[0]):
        sarif(f"out/{name}.sarif", [])
    team.refused("clones_needed", "seal", "p", "a", "out", code=2)
    assert team.ok("seal", "p", "a", "out", "--clones=clones")["paths_checked"]


def test_clones_are_of_no_use_without_commits():
    cases = write("cases.csv", "id,label,path,cwe\nv,vulnerable,a.py,89\n")
    plan, report = write("p.toml", '[arms.a]\nversion = "1.0"\n'), sarif("a.sarif", [])
    refused("no_commit", "rehearse", plan, cases, f"--arm=a={report}", "--clones=clones")


def advantages(ran):
    return [test["advantage"] for test in ran.json["comparison"]["tests"]]


@pytest.mark.parametrize(
    ("files", "old"),
    [
        (["shop/Flawed.java", "shop/Sound.java"], ["code/Flawed.java"]),
        (FILES, ["pom.xml", *(f"app0/{file}" for file in FILES[:4])]),
    ],
)
def test_paths_that_are_mostly_no_files_are_refused_although_some_are(files, old):
    population(files=files)
    ran = rehearsal(reports({"app0": files[:1]}), reports({"app0": old}), "--clones=clones")
    assert ran.json["error"]["reason"] == "wrong_paths"


def test_a_path_that_the_tree_could_not_mend_stays_doubtful():
    population()
    old = reports({"app0": ["pom.xml", FILES[0], f"build/{FILES[1]}", f"build/{FILES[4]}"]})
    ran = rehearsal(old, old, "--clones=clones")
    slips, counts = (ran.json["arms"]["new"][part] for part in ("slips", "aggregate"))
    assert (slips["doubtful_misses"], slips["doubtful_alarms"]) == (1, 1)
    assert (counts["counts"]["TP"], counts["counts"]["FP"], advantages(ran)[0] < 0) == (1, 1, True)


def test_a_slip_in_one_report_hides_no_false_alarm():
    population()
    right = {"app0": FILES[:4], "app1": FILES[:4]}
    own = reports(right | {"app2": [f"checkout/{file}" for file in FILES[4:6]]})
    assert rehearsal(own, own).json["arms"]["new"]["aggregate"]["counts"]["FP"] == 2


@pytest.mark.parametrize("options", [[], ["--clones=clones"]])
@pytest.mark.parametrize("folder", ["app0/", "/home/ci/app0/src/main/java/"])
def test_a_baselines_unread_file_helps_no_candidate_under_a_wrong_path(options, folder):
    population(apps=["app0"])
    unread = result(folder + FILES[3].removeprefix(ROOT))["locations"]
    notes = [{"toolExecutionNotifications": [{"level": "error", "locations": unread}]}]
    slip = (lambda path: path) if folder[0] == "/" else partial(SLIPS["folder and package"], "app0")
    sarif("old/app0.sarif", [result(slip(path), 5) for path in FILES[:3]], invocations=notes)
    ran = rehearsal(reports({"app0": FILES[:4]}, apps=["app0"]), "old", *options)
    if folder.startswith("/"):
        assert ran.json["error"]["reason"] == "execution_failed"
    else:
        assert advantages(ran) == [0]


@pytest.mark.parametrize(
    ("files", "others"),
    [
        ([f"a/src/{name}.java" for name in "ABC"], [f"b/src/{name}.java" for name in "ABC"]),
        ([f"{name}.java" for name in "ABC"], ["app0/A.java"]),
    ],
)
def test_valid_paths_are_not_moved_onto_cases_where_the_other_reports_fit(files, others):
    population(files=files, others=others)
    own = reports({"app0": others, "app1": files, "app2": files})
    assert rehearsal(own, own).json["arms"]["new"]["aggregate"]["counts"]["TP"] == 6
