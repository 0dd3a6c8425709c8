"""An evidence policy, and a request, which lists one decision's evidence."""

from datetime import UTC, date, datetime
from pathlib import Path
from typing import Literal, NamedTuple

from heldout.config.sections import Section, plain_text
from heldout.custody.plans.criteria import Criterion, EvidencePolicy, Judge, Need
from heldout.files import spelling
from heldout.files.file_io import read_toml


class Item(NamedTuple):
    criterion: str
    name: str
    path: Path
    digest: str
    made: datetime | None
    expires: datetime | None


class Request(NamedTuple):
    policy: str | None
    items: list[Item]


def read_policy(path: Path) -> EvidencePolicy:
    top = Section(path, "", read_toml(path), "criteria", "judge", reason="bad_policy")
    section = top.section("criteria")
    if not section.values:
        raise top.error("criteria", "it is missing or empty.", "See docs/decisions.md.")
    criteria = {
        _name(section, key, key): _criterion(section, key) for key in sorted(section.values)
    }
    return EvidencePolicy(criteria, _judge(top) if "judge" in top.values else None)


def read_request(path: Path) -> Request:
    """It has no way to name criteria, so it cannot narrow the policy."""
    top = Section(path, "", read_toml(path), "policy", "evidence", reason="bad_request")
    items = [
        Item(
            _name(row, "criterion", row.text("criterion")),
            _name(row, "name", row.text("name")),
            path.parent / row.text("path"),
            row.digest("sha256"),
            _moment(row, "made"),
            _moment(row, "expires"),
        )
        for row in top.sections(
            "evidence", "criterion", "name", "path", "sha256", "made", "expires"
        )
    ]
    return Request(top.digest("policy") if "policy" in top.values else None, items)


def _criterion(criteria: Section, name: str) -> Criterion:
    own = criteria.section(name, "about", "junit", "files", "approvals", "valid_days")
    needs = [(_name(own, "junit", each), Need("junit")) for each in own.texts("junit")]
    if isinstance(own.values.get("files"), dict):
        files = own.section("files")
        needs += [(_name(files, key, key), Need("file", files.digest(key))) for key in files.values]
    else:
        needs += [(_name(own, "files", each), Need("file")) for each in own.texts("files")]
    approvals = own.number("approvals", 0, 0, 100)
    if len(dict(needs)) < len(needs) or not (needs or approvals):
        cause = "it needs no evidence, or names one piece twice."
        raise criteria.error(name, cause, "Give it junit, files or approvals.")
    days = own.number("valid_days", 1, 1, 36500) if "valid_days" in own.values else None
    return Criterion(
        own.text("about") if "about" in own.values else name, dict(needs), approvals, days
    )


def _judge(top: Section) -> Judge:
    own = top.section("judge", "command", "mode", "seconds")
    with own.at("command"):
        command = tuple(map(plain_text, own.texts("command")))
    modes: dict[str, Literal["shadow", "advisory"]] = {"shadow": "shadow", "advisory": "advisory"}
    mode = modes.get(own.get("mode", str, "shadow").lower())
    if not (command and mode):
        raise top.error(
            "judge", "it lacks a command, or a mode.", "Its mode is shadow or advisory."
        )
    return Judge(command, mode, own.number("seconds", 120, 1, 3600))


def _name(section: Section, key: str, text: str) -> str:
    with section.at(key):
        return spelling.name(text, "evidence")


def _moment(section: Section, key: str) -> datetime | None:
    """A day means its first instant, and a time with no zone is in UTC."""
    value = section.values.get(key)
    if value is None:
        return None
    if isinstance(value, datetime):
        return value if value.tzinfo else value.replace(tzinfo=UTC)
    if isinstance(value, date):
        return datetime(value.year, value.month, value.day, tzinfo=UTC)
    with section.at(key):
        return datetime.fromisoformat(spelling.stamp(spelling.moment(section.text(key))))
