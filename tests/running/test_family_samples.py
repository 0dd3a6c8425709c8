"""The samples of flawed code that an arm is tried on before a blind run."""

import ast
import tomllib
from importlib.resources import files

import pytest

from heldout.kinds.detection.cases.family_table import DEFAULT_CWE_FAMILIES_PATH, read_cwe_families_file
from heldout.kinds.detection.families import CweFamilyTable

SAMPLES = tomllib.loads((files("heldout.running") / "samples.toml").read_text("utf-8"))["samples"]
FAMILIES = CweFamilyTable(read_cwe_families_file(DEFAULT_CWE_FAMILIES_PATH))


def test_no_two_samples_share_a_path():
    assert len({sample["path"].casefold() for sample in SAMPLES}) == len(SAMPLES)


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample["path"])
def test_a_sample_names_the_family_of_its_cwe_and_lines_that_hold_code(sample):
    assert FAMILIES.find_families_of_cwes([sample["cwe"]]) == [sample["family"]]
    assert sample["safe"] != sample["flawed"]
    lines = sample["flawed"].splitlines()
    assert 1 <= sample["line"] <= sample["end_line"] <= len(lines)
    assert all(line.strip() for line in lines[sample["line"] - 1 : sample["end_line"]])
    if sample["ecosystem"] == "python":
        ast.parse(sample["safe"])
        ast.parse(sample["flawed"])
