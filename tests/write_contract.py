"""Writes what is generated in ledger/ and projections/: `python tests/write_contract.py`.

Given a new folder, it writes a sample ledger there instead. A format's sample is never rewritten.
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path
from typing import get_args

import msgspec

import heldout
from heldout.analysis.evidence_records import EvidenceLine
from heldout.auditing.bundle import BundleIndex
from heldout.auditing.explain import PROJECTIONS
from heldout.client.manifest import Manifest
from heldout.curation.sealed_records import Attestation, CandidateBatch, Dispute, ModelOpinion
from heldout.custody.plans.contracts import Contract
from heldout.custody.reservations.guard_allowlist import AllowedReference
from heldout.custody.reservations.influence import InfluenceRow
from heldout.custody.reservations.links import RepositoryLink
from heldout.custody.reservations.name_lists import NameTraces
from heldout.custody.rulebook import CustodyEvent
from heldout.kinds.detection.case_labels import Labels
from heldout.kinds.detection.cases.file_lists import FileList
from heldout.kinds.detection.cases.identifiers import CaseIdentifiers
from heldout.kinds.detection.findings import DetectorOutput, SealedRunResult
from heldout.kinds.records.record_labels import RecordLabels
from heldout.kinds.records.records_scoring import Predictions
from support.sample_ledger import write_sample_ledger


class Entry(heldout.Entry[CustodyEvent], frozen=True):
    """Named, or its schema would be titled with the path of every event's class."""


ROOT = Path(__file__).resolve().parents[1]
SAMPLE = ROOT / "ledger" / "v1"
STORED = {
    "entry": Entry,
    "manifest": Manifest,
    "files": FileList,
    "labels": Labels,
    "identifiers": CaseIdentifiers,
    "traces": NameTraces,
    "observation": DetectorOutput | Predictions,
    "candidates": CandidateBatch,
    "reviews": list[Attestation],
    "opinion": ModelOpinion,
    "dispute": Dispute,
    "result": SealedRunResult,
    "record-labels": RecordLabels,
    "influence-rows": list[InfluenceRow],
    "link-rows": list[RepositoryLink],
    "exception-rows": list[AllowedReference],
    "evidence": EvidenceLine,
    "contract": Contract,
    "bundle": BundleIndex,
    "receipt": heldout.Receipt,
}
EVENTS = get_args(CustodyEvent)


def schema(shape):
    def bare(node):
        """Less the docstrings, which are no part of the contract."""
        if not isinstance(node, dict):
            return [*map(bare, node)] if isinstance(node, list) else node
        return {k: bare(v) for k, v in node.items() if k != "description" or not isinstance(v, str)}

    document = {"$schema": "https://json-schema.org/draft/2020-12/schema"} | msgspec.json.schema(
        shape
    )
    return msgspec.json.format(heldout.to_json(bare(document)), indent=1) + b"\n"


def generated(sample):
    """Each generated file's path and bytes, from a copy of the sample."""
    files = {f"ledger/schemas/{name}.json": schema(shape) for name, shape in STORED.items()}
    with heldout.Ledger(sample) as ledger:
        for name, projection in PROJECTIONS.items():
            files[f"projections/schemas/{name}.json"] = schema(projection.shape)
            files[f"projections/v1/{name}.json"] = heldout.projection(ledger, name)
        end = heldout.status(ledger).position
        spend = heldout.log(ledger, type="population.spent")[0].position
        files["projections/schemas/why.json"] = schema(heldout.Why)
        files["projections/v1/why.json"] = heldout.to_json(heldout.why(ledger, spend, at=end))
    return files


if __name__ == "__main__":
    if sys.argv[1:]:
        write_sample_ledger(Path(sys.argv[1]).absolute())
        sys.exit()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_STATE_HOME"] = folder
        for name, data in generated(shutil.copytree(SAMPLE, f"{folder}/sample")).items():
            (ROOT / name).parent.mkdir(parents=True, exist_ok=True)
            (ROOT / name).write_bytes(data)
