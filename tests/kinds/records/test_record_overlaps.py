"""A set of records is known again, or refused: an overlap is never 0 for want of measuring."""

import csv
import io
import shutil
from datetime import datetime
from pathlib import Path

import pytest

from heldout.kinds.records.fingerprints import fingerprint_record
from support import samples
from support.cli import ok, refused
from support.records import lines, plan, predictions, table

RECORDS = "--format=records"
NOT_COMPARABLE = {
    "fewer": lambda n: {"text": f"secret text {n}"},
    "renamed": lambda n: {"body": f"secret text {n}", "score": n - 5},
    "emptied": lambda n: {"text": f"secret text {n}", "score": None},
    "fewer and renamed": lambda n: {"body": f"secret text {n}"},
    "one lost and one gained": lambda n: {"text": f"secret text {n}", "weight": 1},
}


def labelled(content, numbers=range(50)):
    return lines("set.jsonl", ({"id": n, "label": n % 2} | content(n) for n in numbers))


def wider(n):
    return {"text": f"secret text {n}", "score": n - 5, "weight": 1}


def column(cells, title="amount", separator=",", **more):
    out = io.StringIO()
    rows = ([n, n % 2, cell, *more.values()] for n, cell in enumerate(cells))
    csv.writer(out, delimiter=separator).writerows([["id", "label", title, *more], *rows])
    return samples.write("column.csv", out.getvalue())


@pytest.fixture
def held(team):
    team.reviewed("freeze", "pop", table(), RECORDS)
    return team


@pytest.mark.parametrize("change", NOT_COMPARABLE)
def test_a_set_that_lacks_a_populations_column_is_refused(held, change):
    content = NOT_COMPARABLE[change]
    held.refused("fewer_fields", "influence", labelled(content), RECORDS, code=1)
    others = labelled(content, range(500, 550))
    advice = held.refused("fewer_fields", "freeze", "next", others, RECORDS, code=1)["advice"]
    assert "--distinct-from pop" in advice
    refused("fewer_fields", "rehearse", plan(), others, RECORDS, "--arm=new=x", *held.options())


def test_a_fingerprint_is_what_the_first_release_stored():
    content = {"Text": " a  b", "x": "0.12345678901234", "n": "1.234,50", "day": "05/03/2024"}
    content |= {"ok": "TRUE", "gap": "NA", "v": [1.0, 2e-12]}
    stored = "9d57caa31f408639ed47812253f5293d28578f7d69d36bb648af7886c80e00df"
    assert fingerprint_record(content) == stored


def test_a_set_that_is_vouched_for_has_no_overlap_to_show_and_the_reviewer_is_told(held):
    path = labelled(NOT_COMPARABLE["fewer and renamed"], range(500, 550))
    frozen = held.ok("freeze", "b", path, RECORDS, "--distinct-from=pop")
    assert "No overlap with pop could be measured" in frozen["cautions"][-1]
    held.refused("bad_value", "influence", path, RECORDS, "--distinct-from=pops")
    training = held.reviewed("influence", path, RECORDS, "--distinct-from=pop")
    assert training["overlap"] == {}
    assert "No overlap with pop could be measured" in training["cautions"][0]


def test_nobody_can_vouch_for_a_set_that_shows_an_overlap(held):
    path = labelled(NOT_COMPARABLE["renamed"])
    held.refused("already_reserved", "freeze", "next", path, RECORDS, "--distinct-from=pop")


def test_a_freeze_that_lacks_a_training_sets_column_is_refused(team):
    team.reviewed("influence", labelled(wider), RECORDS)
    refusal = team.refused("fewer_fields", "freeze", "pop", table(), RECORDS)
    assert f"weight of training/{team.position()}" in refusal["message"]


def test_a_training_set_is_known_by_the_columns_that_it_was_compared_on(held):
    assert held.reviewed("influence", labelled(wider, range(500, 550)), RECORDS)["overlap"] == {"pop": 0}
    assert held.refused("influenced", "freeze", "b", table(start=540), RECORDS)["records"] == 10
    held.reviewed("freeze", "b", table(start=600), RECORDS)


def test_a_population_of_one_column_is_looked_for_in_each(team):
    team.reviewed("freeze", "pop", labelled(NOT_COMPARABLE["fewer and renamed"]), RECORDS)
    assert team.ok("influence", labelled(wider, range(43, 99)), RECORDS)["overlap"] == {"pop": 7}


@pytest.mark.parametrize("first", [0, 1])
def test_two_proposals_that_were_never_compared_are_not_both_approved(team, first):
    both = (team.ok("freeze", "pop", table(), RECORDS), team.ok("influence", labelled(wider, range(500, 550)), RECORDS))
    team.approve(both[first])
    late = both[1 - first]["proposal"]
    team.refused("proposal_stale", "approve", late, "--conflicts=none", by="reviewer", code=3)


def test_a_waiting_training_set_blocks_the_spend_of_what_it_holds(held):
    held.reviewed("plan", plan())
    for arm in ("new", "old"):
        held.ok("seal", "p", arm, predictions("said.csv"))
    held.reviewed("admit", "p")
    waiting = held.ok("influence", table(start=199), RECORDS)["proposal"]
    assert waiting in held.cli("spend", "p").err
    assert held.state() == "available"


def test_a_restore_burns_the_records_that_only_this_client_remembers(team):
    shutil.copytree(team.ledger, "backup")
    team.reviewed("freeze", "pop", table(), RECORDS)
    shutil.rmtree(team.ledger)
    shutil.copytree("backup", team.ledger)
    team.ok("store", "recover", "--reason=restored", "--yes")
    assert team.refused("burnt", "freeze", "b", table(start=50), RECORDS)["records"] == 150


def test_a_replacement_may_drop_the_column_that_told_the_label(held):
    held.reviewed("population", "withdraw", "pop", "--reason=the score tells the label")
    narrower = labelled(NOT_COMPARABLE["fewer"])
    held.reviewed("freeze", "next", narrower, RECORDS, "--replaces=pop")
    held.reviewed("freeze", "more", labelled(NOT_COMPARABLE["fewer"], range(500, 550)), RECORDS)


@pytest.mark.parametrize(
    "cells",
    [
        ["1,234.50", "7,654,321", "-12,000.25"],
        ["1.234,5", "7.654.321", "-12.000,25"],
        ["1 234,5", "7\u202f654\u202f321", "-12\xa0000,25"],
        ["1'234.5", "7\u2019654\u2019321", "-12'000.25"],
    ],
)
def test_a_thousands_separator_changes_no_fingerprint(team, cells):
    team.reviewed("freeze", "pop", column([1234.5, 7654321, -12000.25]), RECORDS)
    assert team.refused("already_reserved", "freeze", "b", column(cells), RECORDS)["records"] == 3


@pytest.mark.parametrize(
    "form", ["%d/%m/%Y %H:%M", "%m/%d/%y %I:%M %p", "%d.%m.%Y %H:%M:%S", "%d-%b-%y %H:%M", "%B %d, %Y %H:%M"]
)
def test_a_date_that_a_spreadsheet_saved_again_changes_no_fingerprint(team, form):
    times = [datetime(2024, 3, 5), datetime(1999, 12, 31, 12, 5), datetime(2024, 3, 5, 23, 59)]
    frozen = column(["2024-03-05", *(time.isoformat() for time in times[1:])], "seen")
    assert "repeated" not in str(team.reviewed("freeze", "pop", frozen, RECORDS)["census"])
    again = column([time.strftime(form) for time in (*times, datetime(2024, 3, 6))], "seen")
    assert team.refused("already_reserved", "freeze", "b", again, RECORDS)["records"] == 3


def test_what_only_looks_like_a_date_stays_apart(team):
    cells = ["1.2.24", "2.1.24", "1 2 2024", "2 1 2024", "13/14/2024", "14/13/2024", "may may 1"]
    assert "repeated" not in str(team.ok("freeze", "pop", column(cells), RECORDS)["census"])


@pytest.mark.parametrize(
    ("cells", "more"),
    [
        (["999", "1,234"], {}),
        (["0.5", "1,234"], {}),
        (["7,654,321", "1,234"], {"other": "0,5"}),
        (["999", "1.234"], {"other": "0,5"}),
        (["999", "12.500"], {}),
    ],
)
def test_a_number_that_could_be_read_in_two_ways_is_refused(team, cells, more):
    for command in (["freeze", "pop"], ["influence"]):
        refusal = team.refused("ambiguous_number", *command, column(cells, **more), RECORDS, code=2)
        assert 'column.csv, row 3: "amount"' in refusal["message"]


@pytest.mark.parametrize(
    ("cells", "more"), [(["1,234", "0,5"], {}), (["1,234", "999"], {"other": "0,5"}), (["1.234", "999"], {})]
)
def test_three_decimals_are_read_where_the_file_shows_its_mark(team, cells, more):
    team.reviewed("freeze", "pop", column(cells, separator=";", **more), RECORDS)
    same = labelled(lambda _: {"amount": 1.234} | dict.fromkeys(more, 0.5), [0])
    assert team.ok("influence", same, RECORDS)["overlap"] == {"pop": 1}


@pytest.mark.parametrize("title", ["X", "X.1", "", "Unnamed: 0.1", "Unnamed..0", "...1", "index"])
@pytest.mark.parametrize("form", ["csv", "jsonl"])
def test_row_numbers_are_not_content(team, title, form):
    path = column([2, 3, 1], title, text="a") if form == "csv" else labelled(lambda n: {title: n, "text": "a"})
    team.reviewed("freeze", "pop", path, RECORDS)
    team.reviewed("plan", plan(gates="accuracy = { at_least = 0.01 }", margin=0.9))
    team.ok("inputs", "pop", "out")
    assert Path("out/records.csv").read_text().splitlines()[0] == "case,text"


def test_a_column_named_x_is_content_unless_it_could_count_rows(team):
    for cells, more in ([1, 1, 2], {}), ([1.5, 2, 3], {}), ([1, 2, 3], {"Y": 1}):
        proposed = team.ok("freeze", "pop", column(cells, "X", **more), RECORDS)
        assert "x" in proposed["action"]["kind"]["fields"]
    team.refused("ambiguous_column", "freeze", "pop", column([9, 2, 40], "X", a=1), RECORDS, code=2)


@pytest.mark.parametrize(("frozen", "said"), [("{}", "{}.0"), ("{}.0", "{}"), ("00{}", "{}")])
def test_an_id_that_pandas_saved_as_another_number_is_the_same_id(frozen, said):
    rows = "".join(f"{frozen.format(n)},{n % 2},t{n}\n" for n in range(4))
    cases = samples.write("r.csv", "id,label,text\n" + rows)
    answers = "".join(f"{said.format(n)},{int(n == 1)}\n" for n in range(4))
    path = samples.write("a.csv", "case,prediction\n" + answers)
    arm = ok("rehearse", plan(), cases, RECORDS, f"--arm=new={path}")["arms"]["new"]
    assert arm["aggregate"]["counts"] == {"correct": 3, "wrong": 1, "abstained": 0}


def test_an_id_that_could_be_either_of_two_is_refused():
    cases = samples.write("r.csv", "id,label,text\n01,a,x\n1,b,y")
    path = samples.write("a.csv", "case,prediction\n1.0,a\n1,b")
    refused("unknown_case", "rehearse", plan(), cases, RECORDS, f"--arm=new={path}")


def test_a_prediction_on_a_left_out_id_is_not_taken_for_a_like_one(team):
    team.reviewed("influence", samples.write("t.csv", "label,text\na,used"), RECORDS)
    cases = samples.write("r.csv", "id,label,text\n01,a,used\n1,b,y\n2,a,z")
    team.reviewed("freeze", "pop", cases, RECORDS, "--leave-out-used")
    team.reviewed("plan", plan(gates="accuracy = { at_least = 0.01 }", margin=0.9))
    without = samples.write("a.csv", "case,prediction\n01,a\n2,a")
    team.refused("missing_case", "seal", "p", "new", without)
    team.ok("seal", "p", "new", samples.write("a.csv", "case,prediction\n01,a\n1,b\n2,a"))
