"""Files past the manual's limits are refused within a cap on memory and processor time."""

import gzip
import json
import resource
import zipfile
from pathlib import Path

import pytest

from heldout.curation.licences.package_licences import read_declared_licences
from heldout.files.spelling import BadValue
from support import samples
from support.cli import cli, finish, ok, refused, start
from support.samples import write

MIB = 1 << 20
SARIF = '{"version":"2.1.0","runs":[{"tool":{"driver":{}},"results":['
READERS = {
    "cases": "rehearse p.toml {} --arm a=a.sarif",
    "owasp": "rehearse p.toml {} --arm a=a.sarif --format owasp --ecosystem java",
    "ossf": "rehearse p.toml {} --arm a=a.sarif --format ossf",
    "realvuln": "rehearse p.toml {} --arm a=a.sarif --format realvuln",
    "records": "freeze pop {} --format records",
    "observation": "rehearse p.toml cases.csv --arm a={}",
    "plan": "rehearse {} cases.csv --arm a=a.sarif",
    "families": "rehearse p.toml cases.csv --arm a=a.sarif --families {}",
    "influence": "influence {}",
    "links": "repository link {}",
    "advisories": "curate add pop {} --clones clones",
    "policy": "evidence policy {}",
    "evidence": "evidence check {}",
    "receipt": "prove --check {}",
    "pin": "replay bundle.zip --trust {}",
    "public key": "role grant new runner --public-key {} --reason why",
    "census": "guard . --census {}",
    "bundle": "replay {}",
}


def cap():
    resource.setrlimit(resource.RLIMIT_AS, (1024 * MIB,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))


@pytest.fixture
def reading(team):
    """The command line with which a reader reads a file."""
    write("p.toml", '[arms.a]\nversion = "1.0"\n'), samples.case_table(), samples.report()
    return lambda reader, file: (*READERS[reader].format(file).split(), *team.options())


@pytest.fixture
def capped(reading):
    def reason(reader, file):
        ran = finish(start(*reading(reader, file), "--json", preexec_fn=cap))
        assert ran.code in (1, 2) and "Traceback" not in ran.err, ran.err
        assert str(file) in ran.err and len(ran.err) < 1000
        return ran.json["error"]["reason"]

    return reason


def zipped(head, unit, mebibytes, level=9):
    """As many gzip members, so that making it costs nothing."""
    member = gzip.compress(unit * (MIB // len(unit)), level)
    Path("big.gz").write_bytes(gzip.compress(head.encode()) + member * mebibytes)
    return "big.gz"


def test_every_reader_refuses_a_large_file_and_one_that_unzips_to_a_large_one(reading):
    with Path("big.json").open("wb") as file:
        file.truncate(512 * MIB + 1)
    for reader in READERS.keys() - {"bundle"}:
        for file in ("big.json", zipped("", b"\n", 33)):
            assert "limit of" in (said := cli(*reading(reader, file)).err) or "400 times" in said


def test_an_endless_file_and_a_well_filled_gzip_stop_at_the_limit(capped):
    assert capped("cases", "/dev/zero") == "too_large"
    assert capped("observation", zipped("", b"a", 2000, level=1)) == "too_large"


@pytest.mark.parametrize(
    ("reader", "head", "unit"),
    [("cases", "id,label\n", b","), ("observation", SARIF, b"{},"), ("advisories", "[", b"[],")],
)
def test_a_small_gzip_cannot_ask_for_gigabytes_of_values(capped, reader, head, unit):
    assert capped(reader, zipped(head, unit, 500)) == "too_large"


def test_a_large_report_that_zips_as_reports_do_is_read():
    results = [samples.result(f"a{n}.py") | {"snippet": " " * 2000} for n in range(17_000)]
    data = samples.sarif("a.sarif", results).read_bytes()
    Path("a.gz").write_bytes(gzip.compress(data))
    assert len(data) > 32 * MIB
    assert len(ok("findings", "a.gz")["findings"]) == 17_000


HOSTILE = {
    "deep SARIF": ("observation", "x.sarif", '{"x":' + "[" * MIB, "too_deep"),
    "deep YAML": ("advisories", "x.yaml", "id: " + "[" * 65 + "]" * 65, "too_deep"),
    "deep TOML": ("policy", "x.toml", "a = " + "[" * MIB, "too_deep"),
    "65 levels": ("plan", "x.toml", "a = " + "[" * 64 + "]" * 64, "too_deep"),
    "64 levels": ("plan", "x.toml", "a = " + "[" * 63 + "]" * 63, "bad_plan"),
    "long key": ("plan", "x.toml", "a . 'b'.\"c\"." * 100_000 + "a = 1", "too_deep"),
    "long number": ("families", "x.toml", "a = 0x" + "f" * 10_000, "bad_toml"),
    "wide header": ("cases", "x.csv", "id,label" + "," * 20 * MIB, "bad_table"),
    "long cell": ("cases", "x.csv", "id,label\n" + "a" * MIB + ",safe", "bad_table"),
    "long CWE": ("cases", "x.csv", "id,label,family\na,1,cwe" + "0" * 130_000 + "x", "bad_value"),
    "blank key": ("public key", "x.pub", "\n" * MIB + "x", "bad_key"),
}


@pytest.mark.parametrize("name", HOSTILE)
def test_a_file_that_would_take_for_ever_is_refused(capped, name):
    reader, file, text, reason = HOSTILE[name]
    assert capped(reader, write(file, text)) == reason


def test_json_at_any_depth_is_read_or_refused(reading):
    for depth in (500, *range(880, 1000, 7), 100_000):
        nested = "[" * depth + "]" * depth
        write("x.sarif", SARIF + '{"properties":{"tags":' + nested + "}}]}]}")
        assert cli("findings", "x.sarif").code in ((0,) if depth == 500 else (0, 2))
        assert cli(*reading("families", write("x.json", '{"a":' + nested + "}"))).code == 2


def test_a_clones_manifest_cannot_stall_the_search_for_its_licence():
    for name, text in [("setup.cfg", "[a]\na{}b"), ("pyproject.toml", "a{} = 1")]:
        with pytest.raises(BadValue):
            read_declared_licences(name, text.format((" " if name == "setup.cfg" else ".a") * 125_000))


def test_a_pin_that_is_too_long_for_a_file_name():
    refused("bad_trust", "replay", "bundle.zip", "--trust", "x" * 5000, code=2)


def bundle(events, claimed=None):
    """Its one note claims more events than there are, so that a reader keeps them all."""
    index = dict.fromkeys(("ledger", "events", "signatures"), "0" * 64)
    index |= {"format": 1, "plan": "p", "size": 1, "root": ""}
    with zipfile.ZipFile("x.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("bundle.json", json.dumps(index, sort_keys=True, separators=(",", ":")))
        archive.writestr("signatures.txt", f"\n{10**15}\n\n\n\n")
        archive.writestr("events.jsonl", events)
        archive.filelist[-1].file_size = claimed or len(events)
    return "x.zip"


def test_a_bundle_cannot_ask_for_gigabytes(capped):
    assert capped("bundle", bundle(b"{}\n" * 10 * MIB)) == "bad_bundle"
    assert capped("bundle", bundle(b"\n" * 33 * MIB)) == "too_large"
    assert capped("bundle", bundle(b"\n" * 33 * MIB, claimed=100)) == "bad_bundle"
    assert capped("bundle", bundle(b"\n", claimed=4097 * MIB)) == "too_large"
