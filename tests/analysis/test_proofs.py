"""A proof is promoted only where it was made, and none can be moved or invented."""

import itertools
import re
import shutil
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from heldout.analysis.evidence_records import DifferentialTestProof, ExploitAndControlOutcomes
from heldout.running import collect
from support import analysis, arms
from support.analysis import ENGINE, PATH, asked, text
from support.cli import cli, ok
from support.samples import write
from support.sizes import pick_size
from support.team import Team


def demonstrated(arm):
    return [row["case"] for row in arm["cases"] if row.get("rung") == "execution_confirmed"]


def rehearsed(plan, **folders):
    outputs = (f"--arm={arm}={folder}" for arm, folder in folders.items())
    return ok("rehearse", plan, analysis.pairs(), *outputs, "--cases", "--findings")["arms"]


@given(
    st.sampled_from(["v0", "f0"]),
    st.sampled_from(["base", "f0", "f1", "v0"]),
    st.sampled_from([89, 78]),
    st.sampled_from([(PATH, 10), (PATH, 11), ("other.py", 10)]),
    st.booleans(),
)
def test_family_pair_input_and_place_must_all_bind(on, other, cwe, place, any_family):
    proof = asked(cwe=cwe, path=place[0], line=place[1], proof=other)
    inputs = {"v0": text(asked(column=2))}
    inputs[on] = text(asked(column=2), proof)
    plan = analysis.plan(ENGINE + f"[match]\nany_family = {str(any_family).lower()}")
    arm = rehearsed(plan, a=analysis.folder(**inputs))["a"]
    binds = (on, cwe, place) == ("v0", 89, (PATH, 10)) and other in ("base", "f0")
    assert demonstrated(arm) == ["v0"] * binds
    assert [row["rung"] for row in arm["findings"]].count("execution_confirmed") == binds
    rate = arm["scopes"]["sqli/python"]["metrics"]["demonstrated_rate"]
    assert (rate["hits"], rate["of"], arm["analysis"]["proofs"]) == (binds, 3, 1)


def reversed_on_one_packet(out):
    proving = out.proof

    def both_ways(packet, test, here, there, other):
        proving(packet, test, here, there, other)
        proving(packet, test, there, here, other)

    out.proof = both_ways
    asked(proof="base")(out)


@pytest.mark.parametrize(
    "inputs",
    [
        {"f0": text(asked(proof="base"))},
        {"f0": text(asked("untainted", line=99, proof="base"))},
        {"v0": text(reversed_on_one_packet)},
        {"f0": text(unread=[PATH])},
    ],
    ids=["on the fix", "anywhere on the fix", "on one packet", "the fix unread"],
)
def test_an_arm_that_claims_both_sides_or_failed_on_one_has_proved_nothing(inputs):
    assert demonstrated(rehearsed(analysis.plan(), a=analysis.folder(**inputs))["a"]) == []


def test_nor_has_a_union_of_two_that_guess_opposite_ways():
    both = ENGINE + ENGINE.replace("arms.a", "arms.b") + '[arms.any]\ncombine = 1\nof = ["a", "b"]'
    b = analysis.folder("b", v0=text(), f0=text(asked(proof="base")))
    measured = rehearsed(analysis.plan(both), a=analysis.folder(), b=b)
    assert [demonstrated(measured[name]) for name in ("a", "any")] == [["v0"], []]
    assert measured["any"]["findings"] is None


def test_a_proof_does_not_let_the_labels_pick_for_a_model_rung():
    plan = analysis.plan(ENGINE + analysis.ASKING, analysis.REPLIES)
    arm = rehearsed(plan, a=analysis.folder(v0=text(asked(answers=["no"], proof="base"))))["a"]
    assert demonstrated(arm) == ["v0"]
    assert arm["scopes"]["sqli/python"]["rungs"]["model_corroborated"]["counts"]["TP"] == 1


def test_a_combined_arm_keeps_a_proof_and_never_creates_one():
    ways = {
        "any": 'combine = "union"\nof = ["a", "b"]',
        "all": 'combine = "intersection"\nof = ["a", "b"]',
        "by_a": 'combine = "arbitrate"\nof = ["b"]\nengine = "a"',
        "by_b": 'combine = "arbitrate"\nof = ["a"]\nengine = "b"',
    }
    combined = "".join(f"[arms.{name}]\n{way}\n" for name, way in ways.items())
    plan = analysis.plan(ENGINE + ENGINE.replace("arms.a", "arms.b") + combined)
    a = analysis.folder("a", v1=text(asked(proof="base")), v2=text(asked()))
    b = analysis.folder("b", v0=text(asked()), v1=text(asked("untainted")), v2=text(asked()))
    measured = rehearsed(plan, a=a, b=b)
    assert {name: demonstrated(arm) for name, arm in measured.items()} == {
        "a": ["v0", "v1"],
        "b": [],
        "any": ["v0", "v1"],
        **{name: ["v0"] for name in ("all", "by_a", "by_b")},
    }
    for name in ("by_a", "by_b"):
        confirmed = [f["cases"] for f in measured[name]["findings"] if f["rung"] == "execution_confirmed"]
        assert confirmed == [["v0"]]
    assert [gap["reason"] for gap in measured["by_b"]["analysis"]["gaps"]] == ["contradicted"]


def test_cases_with_no_pair_can_leave_a_gate_on_proofs_out_of_reach(team):
    rows = "".join(f"\nx{n},vulnerable,,sample/app,{'c' * 40},,x.py,{n + 1},89,python" for n in range(9))
    team.reviewed("freeze", "pop", write("more.csv", analysis.pairs().read_text() + rows))
    error = team.refused("insufficient", "plan", analysis.plan(gates="demonstrated_rate = { at_least = 0.2 }"))
    assert "needs 3 more pairs" in error["message"]
    [_, gate] = team.ok("plan", analysis.plan(gates="demonstrated_rate = { at_least = 0.04 }"))["gates"]
    assert gate["mistakes"] == 1


def test_where_no_input_is_anothers_base_a_proof_must_name_its_other_side(team):
    table = re.sub(r"(,[ab]{39}\d),[ab]{39}\d", r"\1,", analysis.pairs().read_text())
    team.reviewed("freeze", "pop", write("cases.csv", table))
    command = 'command = ["true", "{input}"]\nisolation = "none"'
    team.reviewed("plan", analysis.plan(ENGINE + command, "demonstrated_rate = { at_least = 0.04 }"))
    team.refused("insufficient", "run", "p", "--clones=clones")
    team.refused("unknown_input", "seal", "p", "a", analysis.folder())
    team.ok("seal", "p", "a", analysis.folder(v0=text(asked(proof="f0"))))
    assert demonstrated(analysis.scored(team)["a"]) == ["v0"]


TARGET_SIZE = 7
"""Opaque ids are random, so the input that a proof moves to is told by its bytes read."""


def moved(observed, how):
    """The one proof, or all its input's evidence, put on another input or question."""
    evidence = dict(observed.evidence)
    [source] = (key for key, own in evidence.items() if own.others)
    [key] = (key for key, own in evidence.items() if own.end.bytes["python"] == TARGET_SIZE)
    own, [proved] = evidence[key], evidence[source].questions
    if how in ("swapped", "restamped"):
        stamp = {"input": key} if how == "restamped" else {}
        evidence[key], evidence[source] = (replace(evidence[source], **stamp), replace(own, input=source))
        inputs = observed.inputs | {key: observed.inputs[source], source: observed.inputs[key]}
        return replace(observed, evidence=evidence, inputs=inputs)
    [question] = own.questions
    bound = {"packet": question.decision.packet} if how == "rebound" else {}
    question = replace(question, proofs=(replace(proved.proofs[0], **bound),))
    evidence[key] = replace(own, questions=(question,), others=evidence[source].others)
    evidence[source] = replace(evidence[source], questions=(replace(proved, proofs=()),))
    return replace(observed, evidence=evidence)


@pytest.fixture
def teams(tmp_path):
    """Each in a new folder, since a property needs many."""
    return (Team(tmp_path / f"team-{n}") for n in itertools.count())


@settings(max_examples=pick_size(8, 24))
@given(
    st.sampled_from(["swapped", "restamped", "copied", "rebound"]), st.sampled_from(["v1", "f0", "f1"]), st.booleans()
)
def test_no_moved_proof_survives_replay(teams, how, target, has_the_same_packet):
    team = next(teams)
    team.reviewed("freeze", "pop", analysis.pairs())
    team.reviewed("plan", analysis.plan())
    question = asked() if has_the_same_packet else asked(column=2)
    output = analysis.folder(**{target: text(question, size=TARGET_SIZE)})
    analysis.seal_unchecked(team, output, lambda observed: moved(observed, how))
    analysis.spend_unchecked(team)
    team.ok("export", "p", "bundle.zip")
    replayed = cli("replay", "bundle.zip", "--cases", "--json").json
    if how == "swapped":
        assert replayed["error"]["reason"] == "evidence_contradicted"
    elif how == "copied" and not has_the_same_packet:
        assert replayed["error"]["reason"] == "bad_evidence"
    else:
        arm = replayed["arms"]["a"]
        assert (arm["analysis"]["proofs"], demonstrated(arm)) == (1, [])


def test_a_proof_against_every_input_at_once_is_not_admitted(team):
    def widened(observed):
        everywhere = {"0": tuple(observed.inputs)}
        evidence = {key: replace(own, others=own.others and everywhere) for key, own in observed.evidence.items()}
        return replace(observed, evidence=evidence)

    team.reviewed("freeze", "pop", analysis.pairs())
    team.reviewed("plan", analysis.plan())
    analysis.seal_unchecked(team, analysis.folder(), widened)
    team.refused("evidence_contradicted", "admit", "p")


@settings(max_examples=pick_size(1, 4))
@given(st.integers(0, 3))
def test_no_proof_invented_after_a_blind_run_survives_replay(teams, target):
    def gathered(said, honest=collect.merge_input_results_into_findings):
        observed = honest(said)
        own = observed.evidence[key := sorted(observed.evidence)[target]]
        [question] = own.questions
        sides = (ExploitAndControlOutcomes(**side) for side in (analysis.FAILS, analysis.PASSES))
        proof = DifferentialTestProof(question.decision.packet, "e" * 64, *sides, "0")
        forged = replace(own, questions=(replace(question, proofs=(proof,)),), others={"0": (*observed.inputs,)})
        return replace(observed, evidence=observed.evidence | {key: forged})

    team = next(teams)
    shutil.rmtree("clones", ignore_errors=True)
    settings = 'isolation = "none"\ncontracts = ["taint-flow"]\nproofs = true'
    arms.planned(team, arms.arm(f"output.write_text({text(asked(line=1))!r})", settings=settings))
    assert arms.run(team).code == 0
    with mock.patch.object(collect, "merge_input_results_into_findings", gathered):
        team.refused("run_contradicted", "admit", "p")
        analysis.spend_unchecked(team)
    team.ok("export", "p", "bundle.zip")
    assert cli("replay", "bundle.zip", "--json").json["error"]["reason"] == "run_contradicted"
