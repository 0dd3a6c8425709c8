"""A record is known again after any tool has saved it, and a different record is not.

The files in round_trips/ hold made-up records, which R and LibreOffice saved from original.csv.
"""

import itertools
import random
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from heldout.kinds.records import record_freezing
from support.cli import ok, refused
from support.records import lines, plan
from support.sizes import pick_size
from support.team import Team

pd, pl = pytest.importorskip("pandas"), pytest.importorskip("polars")

RECORDS = "--format=records"
SAVED = Path(__file__).parents[2] / "round_trips"
COPIES = sorted(path.name for path in SAVED.glob("*-*"))


def as_float32(frame):
    return frame.astype(dict.fromkeys(frame.select_dtypes(["float64", "bool"]), "float32"))


def in_polars(frame):
    return pl.DataFrame({name: frame[name].tolist() for name in frame})


def to_json(frame, path, **options):
    frame.to_json(path, orient="records", lines=True, **{"date_format": "iso"} | options)


def to_epoch_json(frame, path):
    times = frame.select_dtypes("datetime")
    to_json(frame.assign(**{n: times[n].dt.as_unit("ms").astype("int64") for n in times}), path)


def like_excel(frame, path):
    """Write numbers in eleven characters, and those that had an exponent with three digits."""

    def general(x):
        if x and not 1e-4 <= abs(x) < 1e11:
            return f"{x:.2E}" if "e" in repr(float(x)) else f"{x:.5E}"
        return f"{x:.{max(10 - len(str(int(abs(x)))), 0)}f}"

    frame.to_csv(path, index=False, float_format=general, date_format="%m/%d/%Y %H:%M")


def like_jsonlite(frame, path):
    def rounded(x):
        return f"{x:.4f}" if abs(x) > 1e-5 else f"{x:.5g}"

    frame.to_csv(path, index=False, float_format=rounded, date_format="%Y-%m-%d %H:%M:%S")


WRITERS = {
    "to_csv": lambda frame, path: frame.to_csv(path),
    "to_json": to_json,
    "epoch": to_epoch_json,
    "four decimals": like_jsonlite,
    "float32 to_csv": lambda frame, path: as_float32(frame).to_csv(path, index_label="row_nr"),
    "float32 to_json": lambda frame, path: to_json(as_float32(frame), path),
    "polars csv": lambda frame, path: in_polars(frame).with_row_index("k").write_csv(path),
    "polars float32": lambda frame, path: in_polars(frame).cast({pl.Float64: pl.Float32}).write_ndjson(path),
    "excel": like_excel,
}


def save(frame, writer="to_csv", name="saved.txt"):
    WRITERS[writer](frame, name)
    return name


def labelled(**columns):
    frame = pd.DataFrame(columns)
    return frame.assign(id=[f"r{n}" for n in frame.index], label=frame.index % 2)


def measured(count=60, seed=0, scales=(1, 1e-3, 1e-7, 1e-12, 1e5, 1e13)):
    draw = np.random.default_rng(seed)
    return labelled(
        **{f"m{at}": draw.normal(size=count) * scale for at, scale in enumerate(scales)},
        mass=draw.uniform(0, 100, count),
        height=draw.uniform(0, 2, count),
        gaps=np.where(draw.random(count) < 0.3, np.nan, draw.random(count)),
        visits=draw.integers(0, 9, count),
        paid=draw.random(count) < 0.5,
        seen=pd.to_datetime(draw.integers(10**14, 17 * 10**14, count), unit="us"),
    )


def states(team):
    return [row["state"] for row in team.ok("status")["populations"].values()]


def overlap(team, path):
    return team.ok("influence", path, RECORDS)["overlap"]["pop"]


def test_a_training_set_from_to_csv_does_not_freeze_again_from_to_json(team):
    frame = measured()
    team.reviewed("influence", save(frame, "to_csv"), RECORDS)
    again = save(frame, "to_json")
    assert team.refused("influenced", "freeze", "pop", again, RECORDS)["records"] == 60
    with_others = save(pd.concat([frame[:20], measured(seed=1)[20:]]), "to_json")
    frozen = team.reviewed("freeze", "pop", with_others, RECORDS, "--leave-out-used")
    assert frozen["census"]["left_out"] == {"influenced": 20}


def test_a_rounded_copy_opens_its_population_and_is_not_rehearsed(team):
    team.reviewed("freeze", "pop", save(measured()), RECORDS, "--parts=2")
    copy = save(measured(), "float32 to_json")
    refused("held_out", "rehearse", plan(), copy, RECORDS, "--arm=new=x", *team.options())
    team.refused("already_reserved", "freeze", "next", copy, RECORDS)
    assert team.reviewed("influence", copy, RECORDS)["overlap"] == {"pop-1": 30, "pop-2": 30}
    assert states(team) == ["opened", "opened"]


@pytest.mark.exhaustive(keep="excel|polars csv|to_json")
@pytest.mark.parametrize("first", WRITERS)
def test_each_writers_records_are_found_in_every_others_file(team, first):
    team.reviewed("freeze", "pop", save(measured(), first), RECORDS)
    mixed = pd.concat([measured()[:25], measured(seed=1)]).sample(frac=1, random_state=0)
    found = {w: overlap(team, save(mixed.reset_index(drop=True), w)) for w in WRITERS}
    assert found == dict.fromkeys(WRITERS, 25)


@pytest.mark.parametrize("first", ["original.csv", *COPIES])
def test_what_r_and_libreoffice_saved_is_found(team, first):
    team.reviewed("freeze", "pop", SAVED / first, RECORDS)
    names = ["original.csv", *COPIES]
    assert {name: overlap(team, SAVED / name) for name in names} == dict.fromkeys(names, 12)


@settings(max_examples=pick_size(5, 25))
@given(
    seed=st.integers(0, 2**32),
    exponents=st.lists(st.integers(-20, 17), min_size=1, max_size=12),
    decimals=st.none() | st.integers(0, 11),
    writers=st.tuples(*[st.sampled_from([*WRITERS])] * 2),
)
def test_copies_and_only_copies_are_found(tmp_path_factory, seed, exponents, decimals, writers):
    team = Team(tmp_path_factory.mktemp("team"))
    frame = measured(60, seed, [10.0**exponent for exponent in exponents])
    if decimals is not None:
        # Values of five decimals are often exactly on a boundary of four, and so on.
        frame = frame.round({name: decimals for name in frame if name[1:].isdigit()})
    team.reviewed("freeze", "pop", save(frame[:40], writers[0]), RECORDS)
    assert overlap(team, save(frame[25:].reset_index(drop=True), writers[1])) == 15


def test_numbers_on_either_side_of_a_boundary_are_found_in_any_number_of_columns(team):
    edges = np.random.default_rng(0).integers(-9999, 9999, (30, 300)) / 1e4 + 5e-5
    below, above = (labelled(**{f"e{n}": own for n, own in enumerate((edges + nudge).T)}) for nudge in (-1e-9, 1e-9))
    team.reviewed("freeze", "pop", save(below, "four decimals"), RECORDS)
    assert overlap(team, save(above, "four decimals")) == 30


@pytest.mark.parametrize(
    ("start", "step"),
    [
        (0.1234, 1e-4),
        (51.123456, 1e-6),
        (1e-12, 1e-14),
        (1.234567891e-20, 1.1e-25),
        (16_000_001, 1),
        (1_700_000_001, 1),
        (1_700_000_000_001, 1),
        (pd.Timestamp("2024-03-25 10:00:01"), pd.Timedelta(seconds=1)),
    ],
)
def test_the_nearest_different_records_stay_apart(team, start, step):
    values = [start + n * step for n in range(40)]
    values = [float(f"{x:.12g}") if isinstance(x, float) else x for x in values]
    team.reviewed("freeze", "pop", save(labelled(x=values[::2], y=21.5)), RECORDS)
    assert overlap(team, save(labelled(x=[values[0], *values[1::2]], y=21.5))) == 1


def test_records_that_rounding_made_alike_are_neither_passed_nor_taken_for_copies(team):
    tiny = labelled(x=np.random.default_rng(0).random(80) * 1e-12)
    team.reviewed("freeze", "pop", save(tiny[:40]), RECORDS)
    zeros = save(tiny[40:], "to_json")
    team.refused("too_few_digits", "influence", zeros, RECORDS)
    vouched = team.reviewed("influence", zeros, RECORDS, "--distinct-from=pop")
    assert "No overlap with pop could be measured" in vouched["cautions"][0]
    assert team.state() == "available"


@pytest.mark.exhaustive(keep="Zeile")
@pytest.mark.parametrize("name", ["row_nr", "X", "...1", "Unnamed: 0", "Zeile", "k"])
@pytest.mark.parametrize("other", ["row_nr", "Zeile", None])
def test_a_running_index_of_any_name_may_be_renumbered_renamed_or_left_out(team, name, other):
    frame = measured()
    team.reviewed("freeze", "pop", save(frame.assign(**{name: range(60)}), "to_json"), RECORDS)
    part = frame[:-21:-1].assign(**{other: range(1, 21)} if other else {})
    assert overlap(team, save(part, "to_json")) == 20


def test_an_index_that_a_split_left_gaps_in_is_an_index(team):
    frame = measured(400).assign(k=range(400))
    team.reviewed("freeze", "pop", save(frame.sample(100, random_state=0)), RECORDS)
    assert overlap(team, save(frame.assign(k=frame.k + 7))) == 100


def test_a_count_that_tells_records_apart_is_part_of_them(team):
    days = labelled(day=range(200), rain=random.Random(0).choices(range(150), k=200))
    team.reviewed("freeze", "pop", save(days[100:150]), RECORDS)
    assert overlap(team, save(days[145:])) == 5
    team.refused("renumbered", "influence", save(days[100:150].assign(day=range(50))), RECORDS)
    assert overlap(team, save(days)) == 50


def test_a_chance_match_does_not_hide_that_records_were_renumbered(team):
    days = labelled(day=range(60), rain=random.Random(0).choices(range(3), k=60))
    team.reviewed("influence", save(days), RECORDS)
    again = save(days[::-1].assign(day=range(60)))
    team.refused("renumbered", "freeze", "pop", again, RECORDS, "--leave-out-used")


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%m/%d/%y", "%Y-%m-%dT00:00:00.000Z", "%Y-%m-%d 02:00:00+02:00"])
@pytest.mark.parametrize("is_frozen_first", [True, False])
def test_a_date_that_does_not_show_its_order_is_found(team, form, is_frozen_first):
    frame = measured(8).assign(seen=pd.date_range("2024-03-04", periods=8))
    files = [save(frame, "epoch", "a.txt"), save(frame.assign(seen=frame.seen.dt.strftime(form)))]
    team.reviewed("freeze", "pop", files[is_frozen_first], RECORDS)
    assert overlap(team, files[not is_frozen_first]) == 8


def test_a_number_that_a_spreadsheet_formatted_is_found(team):
    shown = ["($1,234.50)", "\u22120.5", "7.25-", "12.5%", "3.75 €", "\uff14\uff12"]
    team.reviewed("freeze", "pop", save(labelled(x=[-1234.5, -0.5, -7.25, 0.125, 3.75, 42])), RECORDS)
    assert overlap(team, save(labelled(x=[*shown, "1234.5", "(0.125", "12.5"]))) == 6


def test_a_list_of_numbers_is_found_rounded_and_as_text(team):
    frame = labelled(embedding=np.random.default_rng(0).normal(size=(20, 16)).tolist())
    team.reviewed("freeze", "pop", save(frame[:12], "to_json"), RECORDS)
    assert overlap(team, save(frame[5:], "to_csv")) == 7


def test_a_file_joined_from_a_rounded_and_an_exact_one_is_searched(team):
    frame = measured(scales=[1, 1e-3]).drop(columns="seen")
    team.reviewed("freeze", "pop", save(frame[:20]), RECORDS)
    rounded = pd.read_json(save(frame[:20], "to_json"), lines=True, precise_float=True)
    assert overlap(team, save(pd.concat([rounded, frame[20:]]))) == 20


@pytest.mark.parametrize(("proposed", "approved"), list(itertools.product([(0, 1), (1, 0)], repeat=2)))
def test_a_freeze_and_its_copy_that_wait_together_never_leave_it_available(team, proposed, approved):
    commands = [("freeze", "pop", save(measured(), "to_json", "a.txt")), ("influence", save(measured(), "to_csv"))]
    proposals = {at: team.ok(*commands[at], RECORDS)["proposal"] for at in proposed}
    for at in approved:
        team.cli("approve", proposals[at], "--conflicts=none", by="reviewer")
    is_recorded = team.ok("review", proposals[1])["state"] == "approved"
    assert (states(team), is_recorded) in [([], True), (["opened"], True), (["available"], False)]
    assert is_recorded or team.ok("review", proposals[1])["obstacle"]


def test_distinct_sets_that_wait_together_are_both_approved(team):
    frozen = team.ok("freeze", "pop", save(measured()), RECORDS)
    team.reviewed("influence", save(measured(seed=1)), RECORDS)
    team.approve(frozen)
    assert team.state() == "available"


def test_a_population_with_no_sketch_is_still_known_by_its_keys(team, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(record_freezing, "replace", lambda event, sketch, **rest: replace(event, **rest))
        assert "sketch" not in team.reviewed("freeze", "pop", save(measured()), RECORDS)["action"]
    assert overlap(team, save(measured()[:9])) == 9
    team.refused("already_reserved", "freeze", "next", save(measured()), RECORDS)


def test_a_sketch_shows_no_number_and_does_not_depend_on_labels_or_order(team):
    frame = measured()
    other = frame.assign(label=1 - frame.label).sample(frac=1, random_state=0)
    one, two = (team.ok("freeze", "pop", save(own), RECORDS)["action"] for own in (frame, other))
    assert one["sketch"]["artifact"] == two["sketch"]["artifact"]
    assert not any(frame.mass[0].tobytes() in data for data in team.files().values())


def test_other_records_are_rehearsed(team):
    team.reviewed("freeze", "pop", save(measured()), RECORDS)
    said = lines("said.jsonl", ({"case": f"r{n}", "prediction": 0} for n in range(60)))
    others = save(measured(seed=1), "to_json")
    assert ok("rehearse", plan(), others, RECORDS, f"--arm=new={said}", *team.options())["arms"]
