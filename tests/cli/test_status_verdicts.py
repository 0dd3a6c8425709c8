"""`status` shows whether each spent plan was GO or NO-GO."""

import re
import shutil

import pytest
from write_contract import SAMPLE

from heldout.projections.status import PlanStatusRow
from support import samples
from support.cli import cli, ok


def table_rows(ran):
    return [re.split(r" {2,}", line.strip()) for line in ran.out.splitlines()]


def test_status_shows_each_arms_verdict_once_the_plan_is_spent(team):
    team.reach("frozen").reviewed("plan", samples.plan_file("p", "pop", arms="ab"))
    team.ok("seal", "p", "a", samples.report(found=38))
    team.ok("seal", "p", "b", samples.report(found=20))
    team.reviewed("admit", "p")
    assert "verdict" not in team.cli("status").out
    assert "verdicts" not in team.ok("status")["plans"]["p"]
    team.ok("spend", "p")
    rows = table_rows(team.cli("status"))
    assert ["p", "spent", "pop", "a b"] in rows
    assert ["p", "a", "GO"] in rows and ["p", "b", "NO-GO"] in rows
    plan = team.ok("status")["plans"]["p"]
    assert plan["state"] == "released"
    assert plan["verdicts"] == {"a": {"sqli/python": True}, "b": {"sqli/python": False}}


def test_a_version_1_plan_is_spent_and_points_to_its_score():
    ledger = "--ledger", shutil.copytree(SAMPLE, "sample")
    rows = table_rows(cli("status", *ledger))
    assert ["main-1.0", "spent", "main", "a"] in rows
    assert ["main-1.0", "none: see `heldout score main-1.0`"] in rows
    assert not any("verdicts" in plan for plan in ok("status", *ledger)["plans"].values())


@pytest.mark.parametrize(
    ("recorded", "shown"),
    [
        ({"all": True, "comparison": True}, "GO"),
        ({"all": True, "comparison": False}, "GO on its gates, but it failed its comparison"),
        ({"all": False, "comparison": True}, "NO-GO"),
        ({"all": False, "comparison": False}, "NO-GO, and it failed its comparison"),
        ({"sqli/go": True, "xss/go": False}, "NO-GO on xss/go; GO on 1 other scope"),
    ],
)
def test_a_verdict_names_the_scopes_or_the_comparison_that_failed(recorded, shown):
    plan = PlanStatusRow("released", "pop", "", ["a"], [], {}, {"a": recorded})
    assert plan.describe_arm_verdict("a") == shown
