"""The default family table, and the script that writes it from CWE's hierarchy."""

from pathlib import Path

import pytest
from write_families import ROOTS, write_families

from heldout.kinds.detection.cases.family_table import DEFAULT_CWE_FAMILIES_PATH, read_cwe_families_file
from heldout.kinds.detection.families import CweFamilyTable
from support.cli import ok

TABLE = read_cwe_families_file(DEFAULT_CWE_FAMILIES_PATH)
FIRST_RELEASE = {
    "prototype-pollution": [915, 1321],
    "sqli": [89, 564, 943],
    "cmdi": [77, 78, 88],
    "deserialization": [502],
    "codeinj": [94, 95, 96, 917, 1336],
    "ldapi": [90],
    "xpathi": [643],
    "xxe": [611, 776, 827],
    "ssrf": [918],
    "pathtraver": [22, 23, 35, 36, 73, 99],
    "redirect": [601],
    "xss": [79, 80, 83, 87],
    "csrf": [352],
    "header-injection": [93, 113],
    "log-injection": [117],
    "upload": [434],
    "hardcoded-secret": [259, 321, 798],
    "weakrand": [330, 335, 338],
    "hash": [328, 759, 760, 916],
    "crypto": [326, 327, 329, 780],
    "certificate": [295, 297],
    "securecookie": [614, 1004],
    "trustbound": [501],
    "authentication": [287, 290, 306, 307, 807],
    "access-control": [284, 285, 639, 862, 863],
    "memory": [119, 120, 121, 122, 125, 126, 415, 416, 787],
    "dos": [399, 400, 404, 730, 770, 1333],
    "exposure": [200, 209, 312, 315, 319, 359, 532],
    "sanitization": [20, 116],
}


@pytest.mark.parametrize(
    ("cwe", "family"),
    [
        (788, "memory"),
        (590, "memory"),
        (29, "pathtraver"),
        (82, "xss"),
        (296, "certificate"),
        (331, "weakrand"),
        (401, "dos"),
        (425, "access-control"),
        (1287, "sanitization"),
    ],
)
def test_a_descendant_is_in_the_family_of_its_nearest_root(cwe, family):
    assert CweFamilyTable(TABLE).find_families_of_cwes([cwe]) == [family]


@pytest.mark.parametrize("cwe", [208, 244, 250, 276, 346, 462, 522, 587, 732, 942, 1046])
def test_an_unrelated_descendant_is_a_family_of_its_own(cwe):
    assert CweFamilyTable(TABLE).find_families_of_cwes([cwe]) == [f"cwe-{cwe}"]


def test_no_cwe_is_in_two_families():
    cwes = [cwe for family in TABLE.families for cwe in family.cwes]
    assert len(cwes) == len(set(cwes))


@pytest.mark.parametrize("listed", [FIRST_RELEASE, ROOTS], ids=["first release", "roots"])
def test_families_keep_their_order_and_their_cwes(listed):
    assert [family.name for family in TABLE.families] == list(listed)
    for name, cwes in listed.items():
        assert CweFamilyTable(TABLE).find_families_of_cwes(cwes) == [name]


def test_a_write_past_an_array_answers_an_out_of_bounds_write(data):
    folder = data / "reported" / "memory-family-788"
    arm = f"--arm=t={folder / 'scan.sarif'}"
    score = ok("rehearse", folder / "plan.toml", folder / "cases.csv", arm, "--cases")
    assert [case["outcome"] for case in score["arms"]["t"]["cases"]] == ["TP"]


def write_catalogue(parents, nature="ChildOf", view=1000):
    edge = f'<Related_Weakness Nature="{nature}" View_ID="{view}" CWE_ID="{{}}"/>'
    weaknesses = "".join(
        f'<Weakness ID="{cwe}"><Related_Weaknesses>{"".join(map(edge.format, above))}</Related_Weaknesses></Weakness>'
        for cwe, above in parents.items()
    )
    (path := Path("catalogue.xml")).write_text(
        '<Weakness_Catalog xmlns="http://cwe.mitre.org/cwe-7" Version="0.1" Date="2000-01-01">'
        f"<Weaknesses>{weaknesses}</Weaknesses></Weakness_Catalog>"
    )
    return path


@pytest.mark.parametrize(
    ("parents", "edges", "family"),
    [
        pytest.param({9000: [9001], 9001: [89]}, {}, "sqli", id="grandchild"),
        pytest.param({9000: [9001, 79], 9001: [89]}, {}, "xss", id="nearest root"),
        pytest.param({9000: [79, 89]}, {}, "sqli", id="tie"),
        pytest.param({9000: [284]}, {}, "cwe-9000", id="broad root"),
        pytest.param({9000: [732], 732: [285]}, {}, "cwe-9000", id="unrelated parent"),
        pytest.param({9000: [732, 79], 732: [285]}, {}, "xss", id="second parent"),
        pytest.param({9000: [89]}, {"nature": "CanPrecede"}, "cwe-9000", id="other relation"),
        pytest.param({9000: [89]}, {"view": 1003}, "cwe-9000", id="other view"),
    ],
)
def test_the_script_follows_the_hierarchy(parents, edges, family):
    write_families(write_catalogue(parents, **edges), table := Path("families.toml"))
    assert CweFamilyTable(read_cwe_families_file(table)).find_families_of_cwes([9000]) == [family]
    assert "CWE 0.1 (2000-01-01)" in table.read_text()


@pytest.mark.parametrize("text", ["CWE-ID,Name\n", "<html/>"])
def test_the_script_writes_nothing_from_another_kind_of_file(text):
    (source := Path("other.xml")).write_text(text)
    with pytest.raises(SystemExit, match=r"other\.xml: it "):
        write_families(source, Path("families.toml"))
    assert not Path("families.toml").exists()
