"""A plan, a contract, a policy or a request may be a path, a dict or a pydantic model."""

import json
import re
import subprocess
import sys
import tomllib
from decimal import Decimal
from hashlib import sha256
from pathlib import Path

import pytest
from jsonschema import Draft7Validator
from pydantic import ValidationError
from write_schemas import FOLDER, generate_schemas

import heldout
from heldout.config.arm_specs import ArmSpec
from heldout.config.contract_file import ContractFile
from heldout.config.gate_specs import GateSpec, GatesSpec
from heldout.config.plan_file import PlanFile
from heldout.config.policy_files import CriterionSpec, EvidenceSpec, PolicyFile, RequestFile
from heldout.config.readers import list_builtin_contract_files, read_plan_terms
from support import records, samples
from support.samples import write

ROOT = Path(__file__).parents[2]
MODELS = "heldout.config.toml_model"
TOKEN = "ghp_" + "a1B2c3D4e5F6" * 3
PLAN = {
    "name": "p",
    "population": "pop",
    "scopes": ["sqli/python"],
    "unit": "case",
    "gates": {"recall": {"at_least": 0.6}, "false_alarm_rate": {"at_most": 0.4}},
    "arms": {"a": {"version": "1.0"}},
}


def with_arm(**keys):
    return PLAN | {"arms": {"a": {"version": "1.0", **keys}}}


def connect(team):
    return heldout.Ledger(team.ledger, key=team.key("custodian"))


def test_a_path_a_dict_and_a_model_give_the_same_terms():
    write("rules.yml", "rules")
    terms = read_plan_terms(samples.plan_file(arm='files = ["rules.yml"]'))
    model = PlanFile(
        **PLAN
        | {
            "gates": GatesSpec(recall=GateSpec(at_least="0.60"), false_alarm_rate={"at_most": 0.4}),
            "arms": {"a": ArmSpec(version="1.0", files=(Path("rules.yml"),), command=None)},
        }
    )
    for source in (with_arm(files=["rules.yml"]), model, model.model_dump()):
        assert read_plan_terms(source) == terms


@pytest.mark.parametrize(
    ("bound", "digits"),
    [(0.8, "0.8"), (1e-05, "0.00001"), (1e-12, "0.000000000001"), (1, "1"), (Decimal(".50"), "0.5")],
)
def test_a_number_keeps_its_digits(bound, digits):
    assert read_plan_terms(PLAN | {"gates": {"recall": {"at_least": bound}}}).gates == {"recall": digits}


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (PLAN | {"confidence": True}, 'confidence: "True" is not a number from 0.5'),
        (PLAN | {"tolerated_failures": 0.1 + 0.2}, "with at most 12 places"),
        (PLAN | {"require_blind": 1}, "the plan, require_blind: this must be true or false."),
        (PLAN | {"match": {"lines": "3"}}, "match.lines: this must be a whole number."),
        (PLAN | {"scopes": "sqli/python"}, "scopes: this must be a list"),
        (PLAN | {"gates": {"classes": {1: {}}}}, "gates.classes: each key must be text"),
        (PLAN | {"gates": {"rungs": {"entailed": {}}}}, 'Did you mean "model_entailed"?'),
        (PLAN | {"arms": {"a": 1}}, "arms.a: this must be a table."),
        (with_arm(files=[None]), "arms.a.files: each item must be text in quotes."),
        (with_arm(files={"a": "b"}), "arms.a.files.a: this is not a SHA-256."),
        (with_arm(comand=[]), 'arms.a.comand: there is no such key here. Did you mean "command"?'),
        (PlanFile(**PLAN).model_copy(update={"unit": "file"}), "unit: there is no such choice."),
        (with_arm(command=["\ud800", "{input}"]), "arms.a.command: "),
        (PLAN | {"\ud800": 1}, "there is no such key here."),
        (RequestFile(), "The plan has the type RequestFile."),
        (5, "Give the path of a TOML file, a dict or a PlanFile."),
    ],
)
def test_a_bad_dict_or_model_is_refused_in_plain_words(source, message):
    with pytest.raises(heldout.BadInput) as refusal:
        read_plan_terms(source)
    assert refusal.value.reason == "bad_plan" and message in str(refusal.value)


@pytest.mark.parametrize(
    "source",
    [PLAN | {"confidence": TOKEN}, PLAN | {"scopes": [TOKEN]}, with_arm(**{TOKEN: 1})],
    ids=["number", "scope", "key"],
)
def test_an_error_does_not_repeat_a_secret(source):
    for build, error in ((read_plan_terms, heldout.BadInput), (PlanFile.model_validate, ValidationError)):
        with pytest.raises(error) as refusal:
            build(source)
        assert TOKEN not in str(refusal.value)


def test_a_rehearsal_accepts_unfinished_keys_that_it_does_not_read():
    plan = with_arm(files={"model.bin": "to do"}, development={"recall": "to do"})
    assert read_plan_terms(plan, rehearsal=True) == read_plan_terms(PLAN, rehearsal=True)


def test_the_functions_on_plans_take_a_dict_or_a_model(team):
    with connect(team.reach("frozen")) as ledger:
        digest = heldout.check_plan(ledger, samples.plan_file()).digest
        assert heldout.check_plan(ledger, PLAN).digest == digest
        assert heldout.plan(ledger, PlanFile(**PLAN)).action.terms.compute_plan_terms_digest() == digest
        with pytest.raises(heldout.BadInput, match=r"^the plan, arms\.a\.rules: "):
            heldout.check_plan(ledger, with_arm(rules={"B1": "sqll"}))
        with pytest.raises(heldout.HeldoutError, match="command"):
            heldout.check_run(ledger, PLAN)
    assert heldout.findings(samples.report(), plan=PLAN).findings
    cases, arms = heldout.Cases(samples.case_table()), {"a": heldout.Output(samples.report())}
    assert heldout.rehearse(PLAN, cases, arms).plan == "p"


def test_a_contract_may_be_a_dict_or_a_model():
    text = list_builtin_contract_files()["taint-flow"].read_text().replace("taint-flow", "own")
    lines = (ROOT / "examples/evidence/taint-flow/violated.jsonl").read_text()
    evidence, contract = write("e.jsonl", lines.replace("taint-flow", "own")), tomllib.loads(text)
    expected = heldout.check_evidence(evidence, contracts=[write("own.toml", text)])
    for source in (contract, ContractFile(**contract)):
        assert heldout.check_evidence(evidence, contracts=[source]) == expected


def test_a_policy_and_a_request_may_be_dicts_or_models(team):
    card = EvidenceSpec(criterion="docs", name="card", path=write("card", "A."), sha256=sha256(b"A.").hexdigest())
    policy = PolicyFile(criteria={"docs": CriterionSpec(files=["card"])})
    with connect(records.spent(team)) as ledger:
        team.approve({"proposal": heldout.set_evidence_policy(ledger, policy).proposal})
        for request in (RequestFile(evidence=[card]), {"evidence": [card.model_dump()]}):
            assert heldout.decide(ledger, "p", evidence=request, check=True).decision == "PROMOTE"
        [fault] = heldout.decide(ledger, "p", evidence={}, check=True).faults
        assert fault.message == 'The evidence "card" for the criterion "docs" is not given.'
        with pytest.raises(heldout.BadInput, match=r"^the request, evidence 2, path: "):
            heldout.decide(ledger, "p", evidence={"evidence": [card, dict(card, path=1)]})


def test_the_published_schemas_are_current_and_describe_every_key():
    for path, schema in generate_schemas().items():
        assert json.loads(path.read_text()) == schema, "Run `python tests/write_schemas.py`."
        Draft7Validator.check_schema(schema)
        for table in (schema, *schema["$defs"].values()):
            assert all(key["description"] for key in table["properties"].values())


def test_the_examples_fit_their_schemas_and_a_misspelt_key_does_not():
    plans = [path for top in ("examples", "tests") for path in (ROOT / top).rglob("plan.toml")]
    texts = {
        "plan": [*(path.read_text() for path in plans), records.plan().read_text()],
        "contract": [path.read_text() for path in list_builtin_contract_files().values()],
        "policy": ['[criteria.tests]\njunit = ["unit"]\nvalid_days = 7'],
        "request": ['[[evidence]]\ncriterion = "a"\nname = "b"\npath = "c"\nsha256 = "d"'],
    }
    for name, examples in texts.items():
        validator = Draft7Validator(json.loads((FOLDER / f"{name}.json").read_text()))
        for text in examples:
            validator.validate(tomllib.loads(text))
            misspelt = re.sub(r"(?m)^(version|junit|path) =", r"\1s =", text)
            assert not validator.is_valid(tomllib.loads(misspelt))


def list_imports(*arguments):
    command = [sys.executable, "-X", "importtime", *map(str, arguments)]
    ran = subprocess.run(command, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr[-2000:]
    return ran.stderr


@pytest.mark.parametrize("kind", ["detection", "records"])
def test_only_what_reads_such_a_file_imports_the_models(team, kind):
    """typer imports pydantic for its own use, so only the Python API can go without it."""

    def run(*arguments, by="custodian"):
        assert MODELS not in list_imports("-m", "heldout", *arguments, *team.options(by))

    if kind == "records":
        team.reviewed("freeze", "pop", records.table(), "--format=records")
        team.reviewed("plan", records.plan())
        run("seal", "p", "new", records.predictions("new.csv"))
        team.ok("seal", "p", "old", records.predictions("old.csv"))
    else:
        team.reach("planned", top="accept_public = true")
        run("seal", "p", "a", samples.report())
    run("admit", "p")
    [proposal] = team.ok("review", by="reviewer")["proposals"]
    run("approve", proposal["proposal"], "--conflicts=none", by="reviewer")
    for command in ("spend p", "score p", "authorize p"):
        run(*command.split())
    team.ok("export", "p", "bundle.zip")
    if kind == "records":
        run("decide", "p", "--check")
        script = f"import heldout; heldout.score(heldout.Ledger({str(team.ledger)!r}), 'p')"
        assert "pydantic" not in list_imports("-c", script)
    else:
        for command in ("head ledger", "status", "replay bundle.zip"):
            run(*command.split())
        plan = samples.plan_file()
        findings = "findings", samples.report(), "--plan", plan
        assert MODELS in list_imports("-m", "heldout", *findings)
