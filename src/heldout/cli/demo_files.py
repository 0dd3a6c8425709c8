"""The demo's files. The repositories, the cases and the detector are all made up."""

import json
from pathlib import Path

_DEMO_PLAN_TOML = """\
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
_DEMO_REPOSITORY_COUNT = 30
# For each family: its CWE, and how many vulnerable and how many safe cases the detector flags.
_DEMO_CWE_AND_HITS_BY_FAMILY = {"sqli": (89, 28, 1), "xss": (79, 17, 4)}


def write_demo_files(folder: Path) -> None:
    """Write the demo's cases, plan and SARIF reports into a folder.

    Each repository has a report, and one vulnerable and one safe case of each family.
    """
    rows = ["id,repository,path,line,cwe,ecosystem,label"]
    rules = [
        {"id": f, "properties": {"tags": [f"CWE-{counts[0]}"]}} for f, counts in _DEMO_CWE_AND_HITS_BY_FAMILY.items()
    ]
    tool = {"driver": {"name": "sample detector", "version": "1.0", "rules": rules}}
    (folder / "detector").mkdir()
    for number in range(_DEMO_REPOSITORY_COUNT):
        repository, results = f"example.org/sample/app{number:02}", []
        for family, (cwe, found, false_alarms) in _DEMO_CWE_AND_HITS_BY_FAMILY.items():
            for label, flagged, line in (("vulnerable", found, 10), ("safe", false_alarms, 50)):
                name, path = f"{family}-{number:02}-{line}", f"app/{family}_{number:02}.py"
                rows.append(f"{name},{repository},{path},{line},{cwe},python,{label}")
                if number < flagged:
                    place = {"artifactLocation": {"uri": path}, "region": {"startLine": line + 1}}
                    results.append(
                        {
                            "ruleId": family,
                            "message": {"text": "A sample finding."},
                            "locations": [{"physicalLocation": place}],
                        }
                    )
        report = {"version": "2.1.0", "runs": [{"tool": tool, "results": results}]}
        file = folder / "detector" / f"sample__app{number:02}.sarif"
        file.write_text(json.dumps(report, indent=1))
    (folder / "cases.csv").write_text("\n".join(rows) + "\n")
    (folder / "plan.toml").write_text(_DEMO_PLAN_TOML)
