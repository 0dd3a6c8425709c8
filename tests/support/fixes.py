"""Sample repositories with a defect, its fix, and ordinary changes around them."""

import csv
import io
import json
from pathlib import Path
from typing import NamedTuple

from support import samples
from support.cli import cli
from support.repositories import Repository

VULNERABLE = """def unrelated():
    return 1


def find(database, name):
    query = "SELECT * FROM users WHERE name = '%s'" % name
    return database.execute(query)
"""
FIXED = """# Moved down by this comment.

def unrelated():
    return 1


def find(database, name):
    query = "SELECT * FROM users WHERE name = ?"
    return database.execute(query, [name])
"""


class Sample(NamedTuple):
    name: str
    repository: Repository
    before: str
    fix: str
    ordinary: list[str]


def repository(name, ordinary=24, licence="MIT", fixed=FIXED, folder="clones"):
    """`secret/db.py` has the defect on line 6. Each ordinary change adds a line to another file."""
    made = Repository(Path(folder, name))
    files = {"secret/db.py": VULNERABLE, "secret/values.py": "FIRST = 0\n"}
    files["README.md"] = name
    files["package.json"] = json.dumps({"license": licence} if licence else {})
    lines = ["FIRST = 0\n", *(f"VALUE_{n} = {n}\n" for n in range(ordinary))]
    changes = [{"secret/values.py": "".join(lines[: n + 2])} for n in range(ordinary)]
    half = ordinary // 2
    ids = made.commits([files, *changes[:half], {"secret/db.py": fixed}, *changes[half:]])
    fix = ids.pop(half + 1)
    return Sample(name, made, ids[half], fix, ids[1:])


def table(made, name="fixes.csv", cwe=89):
    rows = [f"SAMPLE-{n},{each.name},{each.fix[:10]},{cwe}" for n, each in enumerate(made)]
    return samples.write(name, "\n".join(["id,repository,commit,cwe", *rows]))


def accept_all(path, **cells):
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    for row in rows:
        row |= dict.fromkeys(("defect_is_there", "fix_removes_it", "is_reachable"), "yes")
        row |= cells.get(row["advisory"].replace("-", "_"), {})
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


def fill_in(team, name="pop", by="reviewer", folder=None, **cells):
    """Accept all that waits, through the table. `cells` gives other words for some advisories."""
    folder = folder or f"sheet-{team.position()}-{by}"
    path = Path(team.ok("curate", "sheet", name, folder, by=by)["table"])
    accept_all(path, **cells)
    return "curate", "review", name, "--table", path, "--conflicts=none"


def curated(team, made, name="pop", **cells):
    team.ok("curate", "add", name, table(made), "--clones=clones")
    team.ok(*fill_in(team, name, **cells), by="reviewer")
    return team.reviewed("curate", "freeze", name)


def typed(team, monkeypatch, keys, *options, by="reviewer"):
    monkeypatch.setattr("sys.stdin", io.StringIO("".join(f"{key}\n" for key in keys)))
    return cli("curate", "review", "pop", "--conflicts=none", "--json", *options, *team.options(by))
