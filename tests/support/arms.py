"""Made-up arms, and small populations for them to run on."""

import json
import sys
from pathlib import Path

from support import samples
from support.repositories import Repository

PRELUDE = """
import json, os, pathlib, sys, time
tree, base, output = map(pathlib.Path, sys.argv[1:4])
text = (tree / "secret/app.py").read_text() if (tree / "secret").exists() else ""
def report(*lines, rule="r", version="1.0"):
    file, tags = {"uri": f"{tree}/secret/app.py"}, {"tags": ["CWE-89"]}
    places = [{"artifactLocation": file, "region": {"startLine": line}} for line in lines]
    results = [
        {"ruleId": rule, "locations": [{"physicalLocation": place}], "properties": tags}
        for place in places
    ]
    run = {"tool": {"driver": {"name": "sample", "version": version}}, "results": results}
    output.write_text(json.dumps({"version": "2.1.0", "runs": [run]}))
def detect():
    report(*[1] * ("defect" in text))
"""


def arm(code="detect()", name="a", settings=""):
    command = [sys.executable, "-I", "-S", "-c", PRELUDE + code, "{input}", "{base}", "{output}"]
    return f'[arms.{name}]\nversion = "1.0"\ncommand = {json.dumps(command)}\n{settings}\n'


def plan(*arms, top="", gates="recall = { at_least = 0.01 }"):
    top = samples.with_unit(top)
    head = f'name = "p"\npopulation = "pop"\nscopes = ["sqli/python"]\n{top}\n[gates]\n{gates}\n'
    return samples.write("p.toml", head + "".join(arms or [arm()]))


def cases(count=2, name="sample/app"):
    """Each input is a change to one file, which says `defect N` in v0.. and `sound N` in s0.."""
    made = Repository(Path("clones", name))
    texts = {
        f"{word[0].replace('d', 'v')}{n}": f"# secret {word} {n}\n"
        for word in ("defect", "sound")
        for n in range(count)
    }
    commits = made.commits([{"README": name}, *({"secret/app.py": text} for text in texts.values())])
    rows = [
        f"{case},{case[0] == 'v'},{name},{commit},{base},secret/app.py,1,89,python"
        for case, base, commit in zip(texts, commits, commits[1:], strict=False)
    ]
    return samples.write("cases.csv", "\n".join(["id,label,repository,commit,base,path,line,cwe,ecosystem", *rows]))


def planned(team, *arms, count=2, **options):
    team.reviewed("freeze", "pop", cases(count))
    team.reviewed("plan", plan(*arms, **options))
    return team


def run(team, *options, by="runner"):
    """Many made-up arms fail on purpose, and so on the samples too."""
    return team.cli("run", "p", "--clones=clones", "--despite-samples", "--json", *options, by=by)


def scored(team):
    team.reviewed("admit", "p")
    team.ok("spend", "p")
    return team.ok("score", "p", "--cases")["arms"]
