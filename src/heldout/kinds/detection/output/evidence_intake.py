"""Preparing a detector's evidence on one input to be sealed."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from heldout.analysis.contract_checks import Declarations
from heldout.analysis.evidence_records import Evidence
from heldout.analysis.sealed_evidence import redact_evidence
from heldout.client.manifest import Manifest, make_opaque_path
from heldout.custody.plans.arms import Arm
from heldout.errors import Invalid
from heldout.kinds.detection.output.evidence_file import CheckedEvidence, EvidenceParser

BASE_SIDE = "base"


def read_evidence(text: str, path: Path, arm: Arm) -> CheckedEvidence:
    return EvidenceParser(text, path).check_contracts(
        Declarations.from_arm(arm), arm.get_reported_version()
    )


def find_base_inputs(manifest: Manifest) -> dict[str, tuple[str, ...]]:
    """Return, for each input that is a change, the inputs whose commit is its base."""
    by_tree = defaultdict(list)
    for row in manifest.inputs:
        by_tree[row.repository, row.commit].append(row.id)
    return {row.id: tuple(by_tree[row.repository, row.base or ""]) for row in manifest.inputs}


def require_unambiguous_proofs(
    evidence: Mapping[str, Evidence], arm: str, manifest: Manifest
) -> None:
    """Refuse a proof against several inputs, which would bind to whichever one is the fix."""
    sides = [(key, ids) for key, row in evidence.items() for ids in (row.others or {}).values()]
    bases = find_base_inputs(manifest) if sides else {}
    if any(len(ids) > 1 and ids != bases[key] for key, ids in sides):
        raise Invalid(
            "evidence_contradicted",
            f"A proof of {arm} has several inputs as its other side, and they are not its base.",
            "Seal the arm's evidence again.",
        )


def prepare_for_sealing(
    evidence: Evidence,
    arm: Arm,
    input_id: str,
    path_key: bytes | None,
    inputs_named: Callable[[str], tuple[str, ...]],
) -> Evidence:
    """Return evidence in the form that is sealed. `path_key` hides an opaque input's paths."""
    names = {proof.other for question in evidence.questions for proof in question.proofs}
    hide = partial(make_opaque_path, path_key) if path_key else None
    others = {name: inputs_named(name) for name in sorted(names)}
    return redact_evidence(evidence, Declarations.from_arm(arm), input_id, hide, others)
