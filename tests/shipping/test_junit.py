"""A JUnit report is evidence, so nothing doubtful in it reads as a pass."""

import subprocess
import sys
from contextlib import suppress
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from heldout.errors import BadInput
from heldout.shipping.junit import JUnitSummary, summarize_junit_report
from support import records, samples

REPORTS = Path(__file__).parents[1] / "junit_reports"
"""What real runners wrote for a few small tests, less stack traces and details of the machine."""

SAMPLE = """
import pytest

@pytest.fixture
def broken():
    raise OSError

def test_passes(record_testsuite_property):
    record_testsuite_property("Criterion", "privacy")

def test_fails():
    assert 1 == 2

def test_errs(broken):
    pass

@pytest.mark.skip
def test_skipped():
    pass

@pytest.mark.xfail
def test_expected_to_fail():
    assert 1 == 2
"""


def counts(xml):
    return summarize_junit_report(xml.encode())[:3]


def from_pytest(source, *options):
    Path("test_sample.py").write_text(source)
    command = [sys.executable, "-m", "pytest", "--disable-plugin-autoload", "--junitxml=out.xml"]
    subprocess.run([*command, *options], capture_output=True, check=False)
    return summarize_junit_report(Path("out.xml").read_bytes())


def test_what_pytest_writes():
    before = datetime.now(UTC)
    report = from_pytest(SAMPLE)
    assert report[:4] == (3, 2, 2, {"criterion": {"privacy"}})
    assert before <= report.started <= datetime.now(UTC)


def test_a_module_that_pytest_cannot_collect_is_a_failure():
    assert from_pytest("def broken(:").failed == 1


@pytest.mark.parametrize(
    ("body", "options", "fault"),
    [
        ("raise KeyboardInterrupt", [], "interrupted"),
        ("pytest.exit('enough')", [], "interrupted"),
        ("assert 0", ["-x"], "1 failure"),
        ("pass", ["-k", "nothing"], "no test ran"),
        ("pass", ["--setup-only"], "no test ran"),
    ],
)
def test_a_run_of_pytest_that_ended_early_does_not_pass(body, options, fault):
    source = f"import pytest\ndef test_a(): pass\ndef test_b(): {body}\ndef test_c(): pass"
    assert fault in from_pytest(source, *options).fault


@pytest.mark.parametrize("path", sorted(REPORTS.glob("passing/*.xml")), ids=lambda path: path.stem)
def test_a_real_run_that_passed_is_passing_evidence(path):
    report = summarize_junit_report(path.read_bytes())
    assert report.fault is None and report.ran
    assert bool(report.started) == (b"timestamp=" in path.read_bytes())


@pytest.mark.parametrize("path", sorted(REPORTS.glob("failed/*.xml")), ids=lambda path: path.stem)
def test_a_real_run_that_failed_or_ran_nothing_is_not(path):
    if path.stem == "node-interrupted":
        with pytest.raises(BadInput, match="cut short"):
            summarize_junit_report(path.read_bytes())
    else:
        assert summarize_junit_report(path.read_bytes()).fault


@pytest.mark.parametrize(
    ("attributes", "inside", "fault"),
    [
        ('tests="3"', '<testcase name="a"/>', "counts 3 tests and lists 1"),
        ('tests="1" skipped="1"', '<testcase name="a"/>', "no test ran"),
        ('tests="1"', '<testcase name="a"><ignored/></testcase>', "no test ran"),
        # PHPUnit 9, for a class with no tests
        ('assertions="0" warnings="1"', '<testcase name="Warning"><warning/></testcase>', "no test"),
        # The .NET logger, after the test host crashed
        (
            'name="Shop.Tests.dll" tests="1"',
            '<testcase name="a"/><system-err>Error - The active test run was aborted.</system-err>',
            "aborted",
        ),
    ],
)
def test_other_signs_that_tests_did_not_run(attributes, inside, fault):
    xml = f"<testsuites><testsuite {attributes}>{inside}</testsuite></testsuites>"
    assert fault in summarize_junit_report(xml.encode()).fault


def test_the_reported_files_decide_rightly(team):
    policy = samples.write("policy.toml", '[criteria.tests]\nabout = "Tests"\njunit = ["unit"]')
    records.spent(team).reviewed("evidence", "policy", policy)
    for name, decision, cause in [
        ("mocha", "PROMOTE", ""),
        ("pytest-interrupted", "HOLD", "interrupted"),
        ("testng-ignored", "HOLD", "no test ran"),
    ]:
        path = Path(__file__).parents[1] / "reported" / "junit" / f"{name}.xml"
        request = samples.write(
            "request.toml",
            f"[[evidence]]\ncriterion = 'tests'\nname = 'unit'\npath = '{path}'\n"
            f"sha256 = '{sha256(path.read_bytes()).hexdigest()}'",
        )
        decided = team.cli("decide", "p", f"--evidence={request}", "--json").json
        assert decided["decision"] == decision and cause in str(decided["faults"])


def test_a_warning_of_the_dotnet_platform_is_no_fault():
    inside = '<testcase name="a"/><system-err>Warning - a is slow</system-err>'
    assert not summarize_junit_report(f'<testsuite name="a.dll">{inside}</testsuite>'.encode()).fault


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        # Maven Surefire
        ("<testcase><flakyFailure/><flakyError/></testcase>", (1, 0, 0)),
        ("<testcase><failure/><rerunFailure/><rerunError/></testcase>", (1, 1, 0)),
        ("<testcase><rerunError/></testcase>", (1, 1, 0)),
        # jest-junit
        ("<testcase><error>Test suite failed to run</error></testcase>", (1, 1, 0)),
        ("<testcase><skipped/></testcase>", (0, 0, 1)),
        # go-junit-report
        ('<testcase><error message="No test result found"/></testcase>', (1, 1, 0)),
        # CTest
        ('<testcase status="run"/>', (1, 0, 0)),
        ('<testcase status="fail"/>', (1, 1, 0)),
        ('<testcase status="disabled"/>', (0, 0, 1)),
        ('<testcase status="notrun"><skipped message="SKIP_RETURN_CODE=4"/></testcase>', (0, 0, 1)),
        *(
            (f'<testcase status="notrun"><skipped message="{why}"/></testcase>', (0, 1, 0))
            for why in ("Unable to find executable", "Required Files Missing")
        ),
        # GoogleTest
        ('<testcase status="notrun" result="suppressed"/>', (0, 0, 1)),
        ('<testcase status="run" result="skipped"/>', (0, 0, 1)),
        # In doubt
        ('<testcase status="timedout"/>', (1, 1, 0)),
        ("<testcase><skipped/><failure/></testcase>", (0, 1, 0)),
        ('<testcase xmlns:j="urn:j"><j:Failure/></testcase>', (1, 1, 0)),
        ("<testcase/><error/>", (1, 1, 0)),
        ("<system-out><testcase/></system-out>", (0, 0, 0)),
        ("<testcase><system-out><![CDATA[<failure/>]]></system-out></testcase>", (1, 0, 0)),
    ],
)
def test_elements_count_whatever_the_suite_claims(case, expected):
    assert counts(f'<testsuite tests="9" failures="0">{case}</testsuite>') == expected


@pytest.mark.parametrize(("total", "failed"), [(0, 4), (4, 4), (7, 7)])
def test_claimed_failures_count_once_at_any_level(total, failed):
    suites = '<testsuite failures="2" errors="1"/><testsuite><error/></testsuite>'
    assert counts(f'<testsuites failures="{total}">{suites}</testsuites>') == (0, failed, 0)


def test_every_property_is_kept_and_the_earliest_suite_is_the_start():
    assert summarize_junit_report(
        b"""<testsuites>
        <testsuite timestamp="2026-03-01T10:00:00">
          <properties><property name="Commit" value="A"/></properties></testsuite>
        <testsuite timestamp="2026-03-01T18:00:00+09:00">
          <testcase name="a"><property name="commit"> b </property></testcase>
        </testsuite></testsuites>"""
    ) == JUnitSummary(1, 0, 0, {"commit": {"A", "b"}}, datetime(2026, 3, 1, 9, tzinfo=UTC))


@pytest.mark.parametrize(("stamp", "started"), [("2026-03-01T10:00", datetime(2026, 3, 1, 10, tzinfo=UTC)), ("", None)])
def test_a_time_without_a_zone_is_utc(stamp, started):
    assert summarize_junit_report(f'<testsuite timestamp="{stamp}"/>'.encode("utf-16")).started == started


@pytest.mark.parametrize(
    "stamp",
    [
        "Sun, 01 Mar 2026 10:00:00 GMT",
        "1 Mar 2026 10:00:00 GMT",
        "2026-03-01T10:00:00 UTC",
        "2026-03-01T10:00:00 CET",
        "2026-03-01T12:00:00 GMT+02:00",
        "2026-03-01 11:00:00 +0100",
        "2026-03-01T10:00:00.000000000Z",
    ],
)
def test_each_runners_way_to_write_a_time_is_read(stamp):
    report = summarize_junit_report(f'<testsuite timestamp="{stamp}"/>'.encode())
    assert report.started == datetime(2026, 3, 1, 10, tzinfo=UTC)


@pytest.mark.parametrize(
    "xml",
    [
        "",
        "<html><testsuite/></html>",
        "<testsuite><testcase/>",
        "<testsuite/><testsuite/>",
        "<!DOCTYPE testsuite><testsuite/>",
        '<!DOCTYPE testsuite [<!ENTITY a "b">]><testsuite>&a;</testsuite>',
        "<testsuite>&a;</testsuite>",
        "<testsuite>" * 65 + "</testsuite>" * 65,
        '<testsuite failures="some"/>',
        '<testsuite failures="1" errors="-1"/>',
        '<testsuite timestamp="yesterday"/>',
        '<testsuite timestamp="0001-01-01T00:00:00+09:00"/>',
        '<?xml version="1.0" encoding="unknown"?><testsuite/>',
        '<?xml version="1.0" encoding="shift_jis"?><testsuite/>',
    ],
)
def test_anything_else_is_not_a_report(xml):
    with pytest.raises(BadInput, match="line 1: "):
        summarize_junit_report(xml.encode("utf-8"))


@given(st.integers(0, 80), st.binary(max_size=3))
def test_slight_damage_never_crashes_or_hides_a_failure(at, junk):
    whole = b'<testsuite failures="1"><testcase name="a"><failure/></testcase></testsuite>'
    with suppress(BadInput):
        assert summarize_junit_report(whole[:at] + junk + whole[at + 1 :]).failed
