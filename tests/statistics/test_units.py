"""A verdict counts independent units, and says what it holds for."""

from pathlib import Path

import pytest
from msgspec.structs import replace

import heldout
from support import forge, records, samples
from support.cli import ok, refused
from support.samples import write

GATE = "accuracy = { at_least = 0.8 }"
GATES = "recall = { at_least = 0.6 }\nfalse_alarm_rate = { at_most = 0.4 }"


def plan(gates=GATE, top="", scope="all", name="p", on="pop"):
    head = f'name = "{name}"\npopulation = "{on}"\nscopes = ["{scope}"]\n{top}\n'
    return write("p.toml", f'{head}[gates]\n{gates}\n[arms.a]\nversion = "1.0"\n')


def freeze_records(team, count, group=lambda n: "", text=lambda n: n):
    rows = [f"r{n},{records.label(text(n))},{group(n)},text {text(n)}" for n in range(count)]
    table = write("r.csv", "\n".join(["id,label,group,text", *rows]))
    return team.reviewed("freeze", "pop", table, "--format=records")


def spent(team, output, scope="all"):
    team.ok("seal", "p", "a", output)
    team.reviewed("admit", "p")
    team.ok("spend", "p")
    return team.ok("score", "p")["arms"]["a"]["scopes"][scope]


def freeze_cases(team, repositories, each=4):
    rows = [
        f"{label[0]}{n},{label},sample/app{n // each},89,python"
        for label in ("vulnerable", "safe")
        for n in range(repositories * each)
    ]
    table = write("c.csv", "\n".join(["id,label,repository,cwe,ecosystem", *rows]))
    return team.reviewed("freeze", "pop", table)


def verdicts(count, missed=()):
    rows = [f"v{n},{n not in missed}\ns{n},False" for n in range(count)]
    return write("v.csv", "\n".join(["case,flagged", *rows]))


@pytest.mark.parametrize("top", ["", 'unit = "case"'])
def test_writing_each_row_four_times_turns_no_no_go_into_go(team, top):
    freeze_records(team, 200, text=lambda n: n // 4)
    team.reviewed("plan", plan(top=top))
    rows = [f"r{n},{records.label(n // 4 + (n < 28))}" for n in range(200)]
    scope = spent(team, write("p.csv", "\n".join(["case,prediction", *rows])))
    rate = {"hits": 172, "of": 200, "low": 0.738138, "high": 0.930492}
    assert (scope["decision"], scope["metrics"]["accuracy"]) == ("NO-GO", rate)
    assert scope["units"]["accuracy"] == {"unit": "case", "count": 50, "effective": 50}


@pytest.mark.parametrize(("wrong", "decision"), [(range(0, 400, 10), "GO"), (range(40), "NO-GO")])
def test_the_same_mistakes_count_for_more_in_few_groups(team, wrong, decision):
    freeze_records(team, 400, lambda n: f"g{n // 20}")
    team.reviewed("plan", plan())
    scope = spent(team, records.predictions("p.csv", wrong, count=400))
    assert (scope["decision"], scope["units"]["accuracy"]["count"]) == (decision, 20)
    assert scope["units"]["accuracy"]["effective"] < 400
    team.ok("export", "p", "bundle.zip")
    assert ok("replay", "bundle.zip") == team.ok("score", "p")


def test_groups_that_share_a_record_are_one(team):
    freeze_records(team, 120, lambda n: f"g{n // 10}", lambda n: 0 if n in (10, 20, 30) else n)
    assert "has 9 groups" in team.refused("insufficient", "plan", plan())["message"]


def test_few_units_are_refused_before_the_spend_and_the_way_out_is_shown_everywhere(team):
    assert 'unit = "case"' in " ".join(freeze_cases(team, 9, 5)["cautions"])
    terms = plan(GATES, scope="sqli/python")
    assert 'unit = "case"' in team.refused("insufficient", "plan", terms, code=1)["advice"]
    refused("insufficient", "plan", terms, "--check", "--ledger", team.ledger)
    limit = "holds only for its 9 repositories"
    proposed = team.reviewed("plan", plan(GATES, 'unit = "case"', "sqli/python"))
    assert spent(team, verdicts(45), "sqli/python")["decision"] == "GO"
    team.ok("export", "p", "bundle.zip")
    team.ok("report", "p", "--output=report.html")
    commands = ["score", "p"], ["authorize", "p"], ["replay", "bundle.zip"]
    texts = [team.cli(*command).out for command in commands]
    for text in (" ".join(proposed["cautions"]), Path("report.html").read_text(), *texts):
        assert limit in text and ("recall at least 0.6" in text or text.startswith("This"))


def test_a_gate_that_a_flawless_arm_would_fail_is_refused_unless_it_counts_cases(team):
    freeze_cases(team, 12, 10)
    strict = GATES.replace("0.6", "0.9")
    error = team.refused("insufficient", "plan", plan(strict, scope="sqli/python"))
    assert "has only 12 repositories in sqli/python. It needs 23 more" in error["message"]
    one_gate = strict.replace("0.9", '0.9, unit = "case"')
    gates = team.reviewed("plan", plan(one_gate, scope="sqli/python"))["gates"]
    assert [(g["cases"], g["units"], g["effective"]) for g in gates] == [(120, 120, 120), (120, 12, 12)]
    spent(team, verdicts(120), "sqli/python")
    assert "The gate on recall counts each case" in team.cli("authorize", "p").out


def test_the_reviewers_client_counts_the_units_again(team):
    freeze_cases(team, 12, 10)
    _, action = forge.approval(team, team.ok("plan", plan(GATES, scope="sqli/python")))
    strict = replace(action.terms, gates=action.terms.gates | {"recall": "0.9"})
    forge.forge(team, made := forge.proposal(team, replace(action, terms=strict)))
    assert "needs 23 more" in team.ok("review", made.proposal, by="reviewer")["obstacle"]
    team.refused("insufficient", "approve", made.proposal, "--conflicts=none", by="reviewer")


def test_a_blocking_slice_needs_units_of_its_own(team):
    rows = [f"r{n},{records.label(n)},g{n // 10},{'vip' * (n < 80)},text {n}" for n in range(400)]
    table = write("r.csv", "\n".join(["id,label,group,slice,text", *rows]))
    team.reviewed("freeze", "pop", table, "--format=records")
    terms = plan("accuracy = { at_least = 0.6 }", 'blocking_slices = ["vip"]')
    assert "only 8 groups in slice vip" in team.refused("insufficient", "plan", terms)["message"]


class TestLinks:
    def test_linked_names_are_one_unit_in_a_plan(self, team):
        freeze_cases(team, 10)
        team.approve(team.link("sample/app0", "sample/app1"))
        error = team.refused("insufficient", "plan", plan(GATES, scope="sqli/python"))
        assert "has only 9 repositories" in error["message"]

    @pytest.fixture
    def linked_late(self, team):
        freeze_cases(team, 12)
        team.reviewed("plan", plan(GATES, scope="sqli/python"))
        team.ok("seal", "p", "a", verdicts(48))
        team.reviewed("admit", "p")
        team.approve(team.link("sample/app0", "sample/app1"))
        return heldout.PopulationSpent("pop", "p", team.ok("status")["plans"]["p"]["digest"])

    def test_so_are_those_that_are_linked_before_the_spend(self, team, linked_late):
        team.ok("spend", "p")
        team.ok("export", "p", "bundle.zip")
        scope = ok("replay", "bundle.zip")["arms"]["a"]["scopes"]["sqli/python"]
        assert scope["units"]["recall"]["count"] == 11

    def test_a_spend_that_they_have_made_hopeless_is_refused(self, team, linked_late):
        for name in ("sample/app2", "sample/app3"):
            team.approve(proposed := team.link("sample/app0", name))
        assert "rest on fewer units" in " ".join(proposed["cautions"])
        team.refused("insufficient", "spend", "p", code=1)

    def test_links_after_the_spend_can_end_a_go(self, team):
        freeze_cases(team, 20)
        team.reviewed("plan", plan(GATES.replace("0.6", "0.8"), scope="sqli/python"))
        spent(team, verdicts(80), "sqli/python")
        team.approve(team.link("sample/app0", "sample/app1"))
        team.ok("authorize", "p")
        for number in range(2, 6):
            team.approve(team.link("sample/app0", f"sample/app{number}"))
        assert "later links" in team.refused("not_shown_by_units", "authorize", "p")["message"]

    def test_a_spend_cannot_leave_them_out(self, team, linked_late):
        forge.breaks("links_left_out", team, linked_late)

    def test_or_join_others_in_their_place(self, team, linked_late):
        forge.forge(team, replace(linked_late, linked=(("one", "other"),)))
        assert team.cli("spend", "p", "--json").json["error"]["reason"] == "links_contradicted"


def test_the_cases_of_one_fix_are_one_unit_under_any_plan():
    rows = [
        f"{label}{n},{label},p{n},sample/app,{commit}{n // 3:07},a{n}.py,1,89,python"
        for n in range(12)
        for label, commit in (("vulnerable", "a"), ("fixed", "b"))
    ]
    table = write("c.csv", "\n".join(["id,label,pair,repository,commit,path,line,cwe,ecosystem", *rows]))
    said = write("v.csv", "case,flagged\n" + "".join(f"{r.split(',')[0]},yes\n" for r in rows))
    terms = plan(GATES, 'unit = "case"', "sqli/python")
    scope = ok("rehearse", terms, table, f"--arm=a={said}")["arms"]["a"]["scopes"]["sqli/python"]
    assert [scope["units"][metric]["count"] for metric in ("recall", "precision")] == [4, 4]


def test_findings_on_no_case_belong_to_their_repository():
    rows = [f"v{n},vulnerable,sample/app{n},a.py,1,89,python" for n in range(20)]
    table = write("c.csv", "\n".join(["id,label,repository,path,line,cwe,ecosystem", *rows]))
    for n in range(20):
        noise = [samples.result("a.py", line) for line in range(50, 55 if n == 0 else 50)]
        samples.sarif(f"out/sample__app{n}.sarif", [samples.result("a.py", 1), *noise])
    terms = plan("precision = { at_least = 0.5, count_unmatched = true }", scope="sqli/python")
    scope = ok("rehearse", terms, table, "--arm=a=out")["arms"]["a"]["scopes"]["sqli/python"]
    metric = "precision_with_unmatched"
    assert (scope["metrics"][metric]["of"], scope["units"][metric]["count"]) == (25, 20)


def test_cases_that_name_no_repository_count_singly_and_say_so(team):
    rows = [f"{label[0]}{n},{label},89,python" for label in ("vulnerable", "safe") for n in range(40)]
    team.reviewed("freeze", "pop", write("c.csv", "\n".join(["id,label,cwe,ecosystem", *rows])))
    team.reviewed("plan", plan(GATES, scope="sqli/python"))
    assert spent(team, verdicts(40), "sqli/python")["units"]["recall"]["unit"] == "case"
    assert "only for more cases from the same source" in team.cli("authorize", "p").out


@pytest.mark.parametrize(("unit", "passed"), [("", False), (', unit = "case"', True)])
def test_a_readiness_stage_counts_units(team, unit, passed):
    write("model.bin", "a sample")
    terms = plan(GATES, scope="sqli/python").read_text() + 'files = ["model.bin"]\n'
    terms += f"[arms.a.stages.fit.gates]\nrecall = {{ at_least = 0.6{unit} }}"
    cases, output = samples.case_table(), f"--arm=a={samples.report()}"
    ran = team.cli("rehearse", write("p.toml", terms), cases, output, "--stage=fit", "--json")
    assert (ran.json["passed"], team.state("stage/a/fit") == "passed") == (passed, passed)


@pytest.mark.parametrize("top", ['unit = "repository"', 'unit = "file"', 'candidate = "b"'])
def test_a_slip_in_the_plan_is_named(team, top):
    assert top.split()[0] in team.refused("bad_plan", "plan", plan(top=top), code=2)["message"]


def test_size_counts_units_arms_and_tries():
    claim = "size", "--at-least=0.8", "--expect=0.9"
    sized = ok(*claim, "--cases-per-unit=5", "--power=0.65")
    assert 27 <= sized["units"] <= 31 and sized["cases"] == 5 * sized["units"]
    assert ok(*claim, "--cases-per-unit=5", "--power=0.65", "--correlation=0.5")["units"] > 45
    assert ok(*claim, "--arms=2", "--try=2") == ok(*claim, "--confidence=0.995")
    lead = "size", "--better-by=0.02", "--expect=0.9", "--baseline=0.8"
    assert 250 < ok(*lead)["cases"] < ok(*lead, "--cases-per-unit=10")["cases"]
    refused("out_of_reach", "size", "--better-by=0.02", "--expect=0.9", code=1)
