"""Freezing a curation's accepted fixes, and the reviewer's check of such a freeze."""

import hmac
from collections.abc import Mapping, Sequence

from heldout.client.connection import Connection
from heldout.client.transaction import Transaction
from heldout.curation.accepted_cases import list_accepted_cases
from heldout.curation.open_curation import load_decrypted_curation
from heldout.custody.model import LabelVisibility
from heldout.custody.populations.candidates import snapshot_curation
from heldout.custody.populations.freeze import PartsFrozen, PopulationFrozen, list_proposed_freeze_events
from heldout.custody.reservations.rosters import encode_sorted_lines
from heldout.errors import Invalid, Refused
from heldout.kinds.detection.cases.case_freezing import (
    CaseListingToFreeze,
    encode_manifest_and_labels_to_seal,
    find_repos_barred_from_holdout,
    make_case_freeze_event_builder,
    split_cases_by_repo_identity,
)
from heldout.kinds.freeze_proposal import Frozen, list_split_population_names, propose_population_freeze
from heldout.kinds.kind_intake import PopulationFreezeRequest
from heldout.ledger.encoding import digest
from heldout.ledger.encryption import prefix_salt_and_subject
from heldout.paths import PathName


def freeze_curation(
    ledger: Connection,
    curation: str,
    *,
    population: str | None = None,
    labels: LabelVisibility | None = None,
    parts: int = 1,
    replaces: Sequence[str] = (),
    clones: PathName | None = None,
    distinct_from: Sequence[str] = (),
    idempotency_key: str | None = None,
) -> Frozen:
    """Propose to freeze a curation's accepted fixes and their ordinary changes, as `freeze` does.

    `population` defaults to the curation's name. All other candidates are left out with a reason,
    and so is each repository that has been used since it was added.
    """
    name, replaced = population or curation, tuple(sorted(set(replaces)))
    request = PopulationFreezeRequest(name, list_split_population_names(name, parts), labels, replaced, True, clones)
    build = make_case_freeze_event_builder(
        request, lambda transaction: _load_curated_cases(transaction, curation, name), distinct_from
    )
    return propose_population_freeze(ledger, request, build, idempotency_key, lambda: (labels, curation))


def _load_curated_cases(transaction: Transaction, curation: str, population: str) -> CaseListingToFreeze:
    contents = load_decrypted_curation(transaction, curation)
    key = hmac.digest(contents.curation_hmac_secret, f"freeze {population}".encode(), "sha256")
    listed, _ = list_accepted_cases(contents)
    if not listed.cases:
        raise Refused(
            "nothing_accepted",
            f"No candidate of {curation} is accepted.",
            f"A reviewer must run `heldout curate review {curation}`.",
        )
    return CaseListingToFreeze(listed, snapshot_curation(transaction.state, curation), key)


def require_freeze_matches_curation(
    transaction: Transaction, action: PopulationFrozen | PartsFrozen, names: Mapping[str, bytes]
) -> None:
    """Raise `Invalid` unless a proposed freeze holds exactly what its curation's reviews give.

    The salts come from the curation, so even the manifest is checked without being decrypted.
    `names` has the content of each of the freeze's lists of repository names.
    """
    freezes = list_proposed_freeze_events(action)
    claimed = next((freeze.curated for freeze in freezes if freeze.curated), None)
    if not claimed:
        return
    name = action.name if isinstance(action, PartsFrozen) else action.population
    source = _load_curated_cases(transaction, claimed.curation, name)
    used = find_repos_barred_from_holdout(transaction, source.listing, freezes[0].replaces, leave_out=True)
    whole = source.assemble_cases_of_unused_repos(used)
    for freeze, built in zip(freezes, split_cases_by_repo_identity(transaction, whole, len(freezes)), strict=True):
        commitments = [
            digest(prefix_salt_and_subject(content, part.sealed_part_id, salt))
            for content, part, salt in encode_manifest_and_labels_to_seal(freeze.population, built, source)
        ]
        expected = (claimed, built.kind, encode_sorted_lines(built.manifest.list_manifest_repositories()), commitments)
        stated = [freeze.manifest.commitment, freeze.labels.commitment]
        if (freeze.curated, freeze.kind, names[freeze.names], stated) != expected:
            raise Invalid(
                "curation_contradicted",
                f"{freeze.population} is not what the reviews of {claimed.curation} give.",
                "Reject it.",
            )
