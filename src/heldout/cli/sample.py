"""The demo's files. The repository, the cases and the detector are all made up."""

import json
from pathlib import Path

_PLAN = """\
name = "sample-1.0"
population = "sample"
scopes = ["sqli/python", "xss/python"]

[match]
lines = 2

[gates]
recall = { at_least = 0.70 }
false_alarm_rate = { at_most = 0.30 }

[arms.detector]
version = "1.0"
"""
_EACH = 30
# For each family: its CWE, and how many vulnerable and how many safe cases the detector flags.
_FAMILIES = {"sqli": (89, 28, 1), "xss": (79, 17, 4)}


def write_sample(folder: Path) -> None:
    rows, rules, results = ["id,repository,path,line,cwe,ecosystem,label"], [], []
    for family, (cwe, found, false_alarms) in _FAMILIES.items():
        rules.append({"id": family, "properties": {"tags": [f"CWE-{cwe}"]}})
        for number in range(2 * _EACH):
            label, flagged = ("safe", false_alarms) if number % 2 else ("vulnerable", found)
            name, line = f"{family}-{number:02}", 10 + number
            path = f"app/{family}_{number:02}.py"
            rows.append(f"{name},example.org/sample/app,{path},{line},{cwe},python,{label}")
            if number // 2 < flagged:
                place = {"artifactLocation": {"uri": path}, "region": {"startLine": line + 1}}
                results.append(
                    {
                        "ruleId": family,
                        "message": {"text": "A sample finding."},
                        "locations": [{"physicalLocation": place}],
                    }
                )
    tool = {"driver": {"name": "sample detector", "version": "1.0", "rules": rules}}
    report = {"version": "2.1.0", "runs": [{"tool": tool, "results": results}]}
    (folder / "cases.csv").write_text("\n".join(rows) + "\n")
    (folder / "plan.toml").write_text(_PLAN)
    (folder / "detector.sarif").write_text(json.dumps(report, indent=1))
