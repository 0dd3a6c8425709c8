"""A freeze refuses what would give the labels to an arm, or to a reader of the census."""

import random
from pathlib import Path

import pytest

from support import samples
from support.cli import ok
from support.records import lines, plan

RECORDS = "--format=records"
CLASSES = "secret ham", "secret spam", "secret eggs"


def records(extra, count=300, name="set.jsonl", of_class=lambda n: n % 3):
    """`extra` gives more columns, from a record's number, its class and a source of chance."""
    draw = random.Random(0)
    rows = (
        {"id": n, "label": CLASSES[own], "text": f"the text of message {n}"} | extra(n, own, draw)
        for n in range(count)
        for own in [of_class(n)]
    )
    return lines(name, rows)


def label_text(_, own, __):
    return {"Label Text": CLASSES[own].upper()}


TELLING = {
    "the label again": lambda n, own, draw: {"hint": CLASSES[own]},
    "a code": lambda n, own, draw: {"hint": [7, 2, 5][own]},
    "finer categories": lambda n, own, draw: {"hint": f"{own}{draw.choice('abcde')}"},
    "ranges": lambda n, own, draw: {"hint": [1, 0, 2][own] + draw.random()},
    "a gap": lambda n, own, draw: {"hint": None if own == 1 else own + draw.random()},
    "a date": lambda n, own, draw: {"hint": f"202{own}-03-25T10:{n // 60:02}:{n % 60:02}"},
    "one mistake": lambda n, own, draw: {"hint": (own if n != 9 else 2) + draw.random()},
}


@pytest.mark.parametrize("kind", TELLING)
def test_a_column_that_predicts_the_label_is_refused_and_no_label_is_quoted(team, kind):
    refusal = team.refused("column_tells_label", "freeze", "pop", records(TELLING[kind]), RECORDS)
    assert refusal["columns"] == ["hint"]
    assert "--drop-column hint" in refusal["advice"]
    assert "secret" not in str(refusal)


@pytest.mark.parametrize(
    "extra",
    [
        lambda n, own, draw: {"hint": own if draw.random() < 0.94 else (own + 1) % 3},
        lambda n, own, draw: {"hint": draw.gauss(own, 0.25)},
        lambda n, own, draw: {"hint": "same"},
        lambda n, own, draw: {"hint": 1},
    ],
)
def test_a_column_that_is_only_useful_or_useless_is_frozen(team, extra):
    assert "hint" in team.ok("freeze", "pop", records(extra), RECORDS)["action"]["kind"]["fields"]


def test_guessing_the_common_class_is_not_predicting(team):
    path = records(lambda n, *_: {"hint": n % 2}, 2000, of_class=lambda n: int(n < 8))
    assert team.ok("freeze", "pop", path, RECORDS)["census"]["inputs"] == 2000


def test_a_class_of_one_record_does_not_hide_a_leak(team):
    path = records(label_text, of_class=lambda n: n % 2 if n else 2)
    team.refused("column_tells_label", "freeze", "pop", path, RECORDS)


def test_a_count_in_a_file_sorted_by_label_is_a_leak(team):
    path = records(lambda n, *_: {"position": n}, 40, of_class=lambda n: n // 20)
    team.refused("column_tells_label", "freeze", "pop", path, RECORDS)


@pytest.mark.parametrize("count", [4, 6, 8, 12])
def test_a_tiny_set_is_not_refused_for_what_chance_can_do(team, count):
    def noise(_, __, draw):
        return {f"c{n}": draw.choice([0, 1]) if n % 2 else draw.random() for n in range(400)}

    path = records(noise, count, of_class=lambda n: n % 2)
    assert team.ok("freeze", "pop", path, RECORDS)["census"]["inputs"] == count


def test_a_dropped_column_reaches_no_arm_and_the_records_are_still_known(team):
    team.reviewed("freeze", "pop", records(label_text), RECORDS, "--drop-column=label text")
    team.reviewed("plan", plan())
    team.ok("inputs", "pop", "out")
    assert Path("out/records.csv").read_text().splitlines()[0] == "case,text"
    for path in records(label_text, 30), records(lambda *_: {}, 30, "narrow.jsonl"):
        assert team.ok("influence", path, RECORDS)["overlap"] == {"pop": 30}
        team.refused("already_reserved", "freeze", "next", path, RECORDS)


def test_dropping_a_column_does_not_hide_an_earlier_set(team):
    team.reviewed("influence", records(label_text, 30), RECORDS)
    freeze = "freeze", "pop", records(label_text), RECORDS, "--drop-column=label_text"
    assert team.refused("influenced", *freeze)["records"] == 30
    assert team.reviewed(*freeze, "--leave-out-used")["census"]["inputs"] == 270


def test_the_reviewer_sees_a_column_that_was_kept(team):
    proposed = team.ok("freeze", "pop", records(label_text), RECORDS, "--keep-column=label_text")
    shown = team.cli("review", proposed["proposal"], by="reviewer").out
    assert "kept label_text with --keep-column" in " ".join(shown.split())


def test_keeping_one_column_does_not_excuse_another(team):
    path = records(lambda n, own, _: {"a": own, "b": own})
    refusal = team.refused("column_tells_label", "freeze", "pop", path, RECORDS, "--keep-column=a")
    assert refusal["columns"] == ["b"]


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        (["--drop-column=txet"], "bad_value"),
        (["--keep-column=label"], "bad_value"),
        (["--drop-column=text", "--keep-column=Text"], "usage"),
        (["--drop-column=text", "--drop-column=label_text"], "no_content"),
    ],
)
def test_a_slip_in_the_options_is_refused(team, options, reason):
    team.refused(reason, "freeze", "pop", records(label_text), RECORDS, *options, code=2)


def test_the_options_are_only_for_records(team):
    cases = samples.case_table("cases.csv", "sample/pop", 2)
    team.refused("usage", "freeze", "pop", cases, "--drop-column=path", code=2)


def test_a_rehearsal_takes_the_same_options_as_the_freeze():
    said = lines("said.jsonl", ({"case": n, "prediction": CLASSES[0]} for n in range(300)))
    options = RECORDS, f"--arm=new={said}", "--drop-column=label_text"
    score = ok("rehearse", plan(), records(label_text), *options)
    assert score["arms"]["new"]["aggregate"]["counts"]["correct"] == 100


@pytest.mark.parametrize(("count", "common"), [(8, 0), (100, 60), (2500, 0)])
def test_free_text_answers_are_refused_and_none_is_quoted(team, count, common):
    answers = ("yes" if n < common else f"secret answer {n}" for n in range(count))
    path = lines("qa.jsonl", ({"id": n, "label": a, "q": f"q{n}"} for n, a in enumerate(answers)))
    assert "secret" not in str(team.refused("free_text_labels", "freeze", "pop", path, RECORDS))


def test_a_few_rare_classes_are_not_free_text(team):
    rows = ({"id": n, "label": f"c{min(n, 10)}", "q": f"q{n}"} for n in range(100))
    assert team.ok("freeze", "pop", lines("r.jsonl", rows), RECORDS)["census"]["inputs"] == 100


def test_a_record_that_is_repeated_does_not_predict_itself(team):
    rows = [f"r{n},{'ab'[n // 4 % 2]},text {n // 4}" for n in range(200)]
    team.ok("freeze", "pop", samples.write("r.csv", "\n".join(["id,label,text", *rows])), "--format=records")
