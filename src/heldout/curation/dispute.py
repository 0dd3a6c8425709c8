"""Disputing a label: proposing that a change labelled ordinary was in fact vulnerable."""

import msgspec

from heldout.client.connection import Connection
from heldout.client.manifest import ArmInputDescriptor
from heldout.client.proposing import Proposed, build_new_proposal_result, redact_and_validate_free_text
from heldout.client.transaction import Transaction
from heldout.client.unsealing import unseal_labels, unseal_population_manifest
from heldout.curation.sealed_records import CaseLabelDispute
from heldout.custody.authority.actors import find_grant
from heldout.custody.authority.part_readers import READER_ROLES_BY_SEALED_KIND, SealedPart
from heldout.custody.model import POPULATIONS, get_or_refuse
from heldout.custody.populations.disputes import PopulationDisputed
from heldout.custody.reviews.proposals import PROPOSALS_TABLE
from heldout.errors import BadInput
from heldout.kinds.detection.case_labels import Labels
from heldout.ledger.encoding import encode
from heldout.ledger.events import Event
from heldout.scoring.openings import decode_decrypted_json


def dispute(
    ledger: Connection, population: str, change: str, *, evidence: str, idempotency_key: str | None = None
) -> Proposed:
    """Propose that an ordinary change was in fact vulnerable. Approval retires the population.

    `change` is the case's id, as `score --cases` shows it, or its commit. Both it and the evidence
    are stored encrypted.
    """
    stated = redact_and_validate_free_text(evidence, "--evidence")

    def decide(transaction: Transaction) -> list[Event]:
        transaction.require_actor_role(PopulationDisputed.proposed_by, population, "dispute a label")
        finding = CaseLabelDispute(*_find_disputed_ordinary_case(transaction, population, change.strip()), stated)
        sealed = transaction.encrypt_and_stage_content(encode(finding), SealedPart("dispute", population, population))
        return [transaction.make_proposal_event(PopulationDisputed(population, sealed))]

    request = "dispute", population, change, stated
    return build_new_proposal_result(ledger, ledger.commit_ledger_events(decide, idempotency_key, lambda: request))


def read_dispute(ledger: Connection, proposal: str) -> CaseLabelDispute:
    """Return the case and the evidence of a proposed dispute. Reading them takes a key."""
    reader = ledger.begin_ledger_transaction(ledger.view())
    action = get_or_refuse(reader.state, PROPOSALS_TABLE, proposal).action
    if not isinstance(action, PopulationDisputed):
        raise BadInput("bad_value", f"{proposal} is not a dispute.", "Check the proposal's id.")
    part = SealedPart("dispute", action.population, action.population)
    return decode_decrypted_json(
        reader.decrypt_sealed_data(action.finding, part), msgspec.json.Decoder(CaseLabelDispute), part.sealed_part_id
    )


def _find_disputed_ordinary_case(
    transaction: Transaction, name: str, change: str
) -> tuple[str, str | None, str | None]:
    """Return the case name, repository and commit of the disputed ordinary change."""
    # A reviewer cannot read the manifest, and so learns only the case.
    population = get_or_refuse(transaction.state, POPULATIONS, name)
    labels = unseal_labels(transaction, population)
    cases = labels.list_ordinary_change_cases() if isinstance(labels, Labels) else []
    has_manifest = find_grant(
        transaction.state, transaction.actor, READER_ROLES_BY_SEALED_KIND["manifest"], name, transaction.time
    )
    manifest = unseal_population_manifest(transaction, population) if has_manifest else None
    inputs = {row.id: row for row in manifest.inputs} if manifest else {}
    ids = manifest.index_case_ids_by_user_name().find_opaque_ids_by_name(change) if manifest else []
    found = []
    for case in cases:
        source = inputs.get(case.input) or ArmInputDescriptor(case.input, None, None)
        is_commit = len(change) >= 7 and (source.commit or "").startswith(change.lower())
        if is_commit or case.id in ids or change in (case.name, case.id):
            found.append((case.name, source.repository, source.commit))
    if len(found) != 1:
        raise BadInput(
            "no_such_case",
            f"That matches {'more than one' if found else 'no'} ordinary change of {name}.",
            "Give its id, as `score --cases` shows it. A custodian may give its commit instead.",
        )
    return found[0]
