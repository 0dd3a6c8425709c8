"""Writes the JSON Schemas of the files that users write: `python tests/write_schemas.py`."""

import json
from pathlib import Path

from pydantic.json_schema import GenerateJsonSchema

from heldout.config.contract_file import ContractFile
from heldout.config.plan_file import PlanFile
from heldout.config.policy_files import PolicyFile, RequestFile

FOLDER = Path(__file__).resolve().parents[1] / "schemas"
MODELS = {"plan": PlanFile, "contract": ContractFile, "policy": PolicyFile, "request": RequestFile}


class TomlSchema(GenerateJsonSchema):
    """A schema for TOML, which has no null, in the draft that most editors read."""

    schema_dialect = "http://json-schema.org/draft-07/schema#"

    def generate(self, schema, mode="validation"):
        return {"$schema": self.schema_dialect, **super().generate(schema, mode)}

    def nullable_schema(self, schema):
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema):
        if schema.get("default") in (None, [], {}):
            return self.generate_inner(schema["schema"])
        return super().default_schema(schema)

    def decimal_schema(self, schema):
        return {"type": "number"}

    def field_title_should_be_set(self, schema):
        return False


def generate_schemas():
    return {
        FOLDER / f"{name}.json": model.model_json_schema(schema_generator=TomlSchema) for name, model in MODELS.items()
    }


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for path, schema in generate_schemas().items():
        path.write_text(json.dumps(schema, indent=2) + "\n", encoding="utf-8")
