"""Made-up evidence, on a population of pairs."""

import io
from pathlib import Path
from unittest import mock

from heldout.evidence import Writer, mark, transition
from heldout.kinds.kind_intake import build_observation_from_files
from heldout.operations import sealing
from support import samples

PATH = "secret/app.py"
MODEL = dict(zip(("model", "program", "prompt", "configuration"), (c * 64 for c in "abcd"), strict=True))
FAILS, PASSES = ({"test": ending, "control": "passed"} for ending in ("failed", "passed"))

EVIDENCE = '[arms.a]\nversion = "1.0"\ncontracts = ["taint-flow"]\n'
ENGINE = EVIDENCE + 'deterministic = true\nentails = ["taint-flow/flows"]\nproofs = true\n'
ASKING = "[arms.a.language_models.m]\n" + "".join(f'{k} = "{v}"\n' for k, v in MODEL.items())
REPLIES = "valid_reply_rate = { at_least = 0.2 }\n"


def pairs(repository="sample/app", count=3):
    """v0.. and their fixes f0.., each on an input of its own, at line 10."""
    rows = [
        f"{label[0]}{n},{label},p{n},{repository},{own * 39}{n},{base * 39}{n},{PATH},10,89,python"
        for n in range(count)
        for label, own, base in (("vulnerable", "a", "b"), ("fixed", "b", "a"))
    ]
    header = "id,label,pair,repository,commit,base,path,line,cwe,ecosystem"
    return samples.write(f"{Path(repository).name}.csv", "\n".join([header, *rows]))


def plan(arms=ENGINE, gates="", name="p", on="pop", top=""):
    top = samples.with_unit(top)
    head = f'name = "{name}"\npopulation = "{on}"\nscopes = ["sqli/python"]\n{top}\n'
    gates = f"[gates]\nrecall = {{ at_least = 0.01 }}\n{gates}\n"
    return samples.write(f"{name}.toml", head + gates + arms)


def asked(decision="flows", *, line=10, cwe=89, path=PATH, answers=(), proof=None, note=None, **changes):
    """Writes one question. `proof` is the name of its other side."""

    def write(out):
        is_complete = decision != "unknown" or bool(answers)
        contents = {
            "fields": {"operation": "secret-operation"},
            "parts": [mark("source", path, 1), mark("sink", path, line)],
            "transitions": [
                transition("call", path, 2, complete=is_complete),
                transition("argument", path, line, complete=True),
            ],
            "objects": [mark("tainted_value", path, 1)],
            "constraints": [mark("guard", path, 3)] * (decision == "sanitized" or bool(answers)),
        }
        place = {"cwe": cwe, "ecosystem": "python", "path": path, "line": line}
        packet = out.packet("taint-flow", **place | contents | changes)
        for answer in answers:
            out.call(packet, "guard_suffices", MODEL, answer)
        reason = "unresolved_call" if decision == "unknown" else None
        out.decide(packet, decision, steps=[1] * (decision == "flows"), reason=reason, note=note)
        if proof:
            out.proof(packet, "e" * 64, FAILS, PASSES, proof)

    return write


def text(*questions, size=100, **end):
    out = Writer(file := io.StringIO(), "1.0", {"taint-flow": 1})
    for write in questions:
        write(out)
    out.end({"python": size}, **end)
    return file.getvalue()


def folder(name="evidence", count=3, **inputs):
    """By default v0 is proved, v1 is found, v2 is indeterminate, and each fix is satisfied."""
    said = {f"{side}{n}": text(asked("untainted")) for side in "vf" for n in range(count)}
    said |= {"v0": text(asked(proof="base")), "v1": text(asked()), "v2": text(asked("unknown"))}
    for case, content in (said | inputs).items():
        samples.write(f"{name}/{case}.jsonl", content)
    return name


def scored(team, *options):
    team.reviewed("admit", "p")
    team.ok("spend", "p")
    return team.ok("score", "p", "--cases", "--findings", *options)["arms"]


def seal_unchecked(team, output, change):
    """As another client could: `change` gets the observation after it has been checked."""
    with mock.patch.object(
        sealing, "build_observation_from_files", lambda *given: change(build_observation_from_files(*given))
    ):
        team.ok("seal", "p", "a", output)


def spend_unchecked(team):
    with mock.patch.object(sealing, "_require_sealed_outputs_scorable"):
        team.reviewed("admit", "p")
    team.cli("spend", "p")
    assert team.state() == "spent"
