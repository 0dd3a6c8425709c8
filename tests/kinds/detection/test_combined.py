"""Arms that are derived from others."""

from hypothesis import given
from hypothesis import strategies as st

from heldout.kinds.detection.case_labels import Case, Labels
from heldout.kinds.detection.matching.arm_answers import combine_arm_answers_by_vote
from heldout.kinds.detection.matching.failed_answers import count_arm_failures_as_wrong
from heldout.kinds.detection.matching.match_findings import DetectorCaseAnswers
from support import samples
from support.cli import ok

COMBINED = """
[arms.any]
combine = "union"
of = ["a", "b", "c"]
[arms.most]
combine = 2
of = ["a", "b", "c"]
version = "7"
[arms.all]
combine = "Intersection"
of = ["a", "b", "c"]
"""


def test_union_intersection_and_k_of_n_are_derived_after_the_release(team):
    path = samples.plan_file(arms="abc")
    path.write_text(path.read_text() + COMBINED)
    team.reach("frozen").reviewed("plan", path)
    for name, found, false_alarms in (("a", 40, 30), ("b", 35, 2), ("c", 10, 0)):
        team.refused("missing_arm", "admit", "p")
        team.ok("seal", "p", name, samples.report(f"{name}.sarif", found, false_alarms))
    team.refused("no_such_arm", "seal", "p", "any", "a.sarif")
    team.reviewed("admit", "p")
    team.ok("spend", "p")
    arms = team.ok("score", "p", "--cases")["arms"]
    scopes = {name: arms[name]["scopes"]["sqli/python"] for name in ("any", "most", "all")}
    assert {n: (s["counts"]["TP"], s["counts"]["FP"], s["decision"]) for n, s in scopes.items()} == {
        "any": (40, 30, "NO-GO"),
        "most": (35, 2, "GO"),
        "all": (10, 0, "NO-GO"),
    }
    lineage = {row["case"]: row["flagged_by"] for row in arms["most"]["cases"]}
    assert (lineage["v0"], lineage["v20"], lineage["s39"]) == (["a", "b", "c"], ["a", "b"], [])
    assert team.ok("authorize", "p", "--arm=most", "--version=7")["authorized"]
    team.refused("no_go", "authorize", "p", "--arm=any")
    team.ok("export", "p", "bundle.zip")
    assert ok("replay", "bundle.zip", "--cases")["arms"] == arms


CASES = tuple(
    Case(label, label, label, label, "any" if label == "ordinary" else "sqli", "python", 0)
    for label in ("vulnerable", "fixed", "safe", "ordinary")
)
NAMES = st.sets(st.sampled_from([case.id for case in CASES]))


@given(st.lists(st.tuples(NAMES, NAMES), min_size=2, max_size=4), st.integers(1, 2))
def test_a_components_failure_never_helps_a_combined_arm(components, at_least):
    def mistakes(has_failures):
        parts = [
            count_arm_failures_as_wrong(
                DetectorCaseAnswers(said, None, {"ordinary": ["sqli/python"] * ("ordinary" in said)}),
                Labels(CASES, ()),
                failed if has_failures else set(),
                set(),
            )
            for said, failed in components
        ]
        whole = combine_arm_answers_by_vote(parts, at_least)
        return (whole.flagged ^ {"vulnerable"}) | set(whole.alarms["ordinary"])

    assert mistakes(False) <= mistakes(True)
