"""Freezing a curation's accepted fixes, and the reviewer's check of such a freeze."""

import hmac
from collections.abc import Mapping, Sequence

from heldout.client.connection import Connection
from heldout.client.transaction import Transaction
from heldout.curation.accepted_cases import list_accepted_cases
from heldout.curation.open_curation import load_curation
from heldout.custody.model import Visibility
from heldout.custody.populations.candidates import snapshot_curation
from heldout.custody.populations.freeze import (
    PartsFrozen,
    PopulationFrozen,
    list_freezes,
)
from heldout.custody.reservations.rosters import encode_sorted_lines
from heldout.errors import Invalid, Refused
from heldout.kinds.detection.cases.case_freezing import (
    FreezeSource,
    find_used_repositories,
    list_sealed_contents,
    prepare_case_freeze,
    split_into_parts,
)
from heldout.kinds.freeze_proposal import Frozen, list_part_names, propose_freeze
from heldout.kinds.kind_intake import FreezeRequest
from heldout.ledger.encoding import digest
from heldout.ledger.encryption import make_salted_opening
from heldout.paths import PathName


def freeze_curation(
    ledger: Connection,
    curation: str,
    *,
    population: str | None = None,
    labels: Visibility | None = None,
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
    request = FreezeRequest(name, list_part_names(name, parts), labels, replaced, True, clones)
    build = prepare_case_freeze(
        request, lambda transaction: _load_curated_cases(transaction, curation, name), distinct_from
    )
    return propose_freeze(ledger, request, build, idempotency_key, lambda: (labels, curation))


def _load_curated_cases(transaction: Transaction, curation: str, population: str) -> FreezeSource:
    contents = load_curation(transaction, curation)
    key = hmac.digest(contents.key, f"freeze {population}".encode(), "sha256")
    listed, _ = list_accepted_cases(contents)
    if not listed.cases:
        raise Refused(
            "nothing_accepted",
            f"No candidate of {curation} is accepted.",
            f"A reviewer must run `heldout curate review {curation}`.",
        )
    return FreezeSource(listed, snapshot_curation(transaction.state, curation), key)


def require_freeze_matches_curation(
    transaction: Transaction, action: PopulationFrozen | PartsFrozen, names: Mapping[str, bytes]
) -> None:
    """Raise `Invalid` unless a proposed freeze holds exactly what its curation's reviews give.

    The salts come from the curation, so even the manifest is checked without being decrypted.
    `names` has the content of each of the freeze's lists of repository names.
    """
    freezes = list_freezes(action)
    claimed = next((freeze.curated for freeze in freezes if freeze.curated), None)
    if not claimed:
        return
    name = action.name if isinstance(action, PartsFrozen) else action.population
    source = _load_curated_cases(transaction, claimed.curation, name)
    used = find_used_repositories(transaction, source.listing, freezes[0].replaces, leave_out=True)
    whole = source.assemble_unused_cases(used)
    for freeze, built in zip(
        freezes, split_into_parts(transaction, whole, len(freezes)), strict=True
    ):
        commitments = [
            digest(make_salted_opening(content, part.subject, salt))
            for content, part, salt in list_sealed_contents(freeze.population, built, source)
        ]
        expected = (
            claimed,
            built.kind,
            encode_sorted_lines(built.manifest.list_repositories()),
            commitments,
        )
        stated = [freeze.manifest.commitment, freeze.labels.commitment]
        if (freeze.curated, freeze.kind, names[freeze.names], stated) != expected:
            raise Invalid(
                "curation_contradicted",
                f"{freeze.population} is not what the reviews of {claimed.curation} give.",
                "Reject it.",
            )
