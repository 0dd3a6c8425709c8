"""A JUnit report is evidence, so nothing doubtful in it reads as a pass."""

import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from heldout.formats.junit import JUnit, read_junit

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
    return read_junit(xml.encode())[:3]


def from_pytest(source):
    Path("test_sample.py").write_text(source)
    command = [sys.executable, "-m", "pytest", "--disable-plugin-autoload", "--junitxml=out.xml"]
    subprocess.run(command, capture_output=True, check=False)
    return read_junit(Path("out.xml").read_bytes())


def test_what_pytest_writes():
    before = datetime.now(UTC)
    report = from_pytest(SAMPLE)
    assert report[:4] == (3, 2, 2, {"criterion": {"privacy"}})
    assert before <= report.started <= datetime.now(UTC)


def test_a_module_that_pytest_cannot_collect_is_a_failure():
    assert from_pytest("def broken(:").failed == 1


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
    assert read_junit(
        b"""<testsuites>
        <testsuite timestamp="2026-03-01T10:00:00">
          <properties><property name="Commit" value="A"/></properties></testsuite>
        <testsuite timestamp="2026-03-01T18:00:00+09:00">
          <testcase><properties><property name="commit"> b </property></properties></testcase>
        </testsuite></testsuites>"""
    ) == JUnit(1, 0, 0, {"commit": {"A", "b"}}, datetime(2026, 3, 1, 9, tzinfo=UTC))


@pytest.mark.parametrize(
    ("stamp", "started"), [("2026-03-01T10:00", datetime(2026, 3, 1, 10, tzinfo=UTC)), ("", None)]
)
def test_a_time_without_a_zone_is_utc(stamp, started):
    assert read_junit(f'<testsuite timestamp="{stamp}"/>'.encode("utf-16")).started == started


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
    assert read_junit(xml.encode("utf-8")) is None


@given(st.integers(0, 80), st.binary(max_size=3))
def test_slight_damage_never_raises_or_hides_a_failure(at, junk):
    whole = b'<testsuite failures="1"><testcase name="a"><failure/></testcase></testsuite>'
    report = read_junit(whole[:at] + junk + whole[at + 1 :])
    assert report is None or report.failed
