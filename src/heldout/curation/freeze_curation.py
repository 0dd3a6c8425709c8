"""Freezing a curation's accepted fixes, and the reviewer's check of such a freeze."""

import hmac
from collections.abc import Mapping, Sequence

from heldout.client.connection import Connection
from heldout.client.transaction import Transaction
from heldout.curation.accepted_cases import listing_of
from heldout.curation.open_curation import docket_of
from heldout.custody.model import Visibility
from heldout.custody.populations.candidates import curated
from heldout.custody.populations.freeze import (
    PartsFrozen,
    PopulationFrozen,
    freezes_in,
)
from heldout.custody.reservations.rosters import listing
from heldout.errors import Invalid, Refused
from heldout.kinds.detection.cases.case_freezing import (
    Source,
    list_sealed_contents,
    pieces_in,
    prepare_case_freeze,
    used_in,
)
from heldout.kinds.freeze_proposal import Frozen, name_parts, propose_freeze
from heldout.kinds.kind_intake import FreezeRequest
from heldout.ledger.encoding import digest
from heldout.ledger.encryption import new_opening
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
    request = FreezeRequest(name, name_parts(name, parts), labels, replaced, True, clones)
    build = prepare_case_freeze(
        request, lambda transaction: curated_source(transaction, curation, name), distinct_from
    )
    return propose_freeze(ledger, request, build, idempotency_key, lambda: (labels, curation))


def curated_source(transaction: Transaction, curation: str, population: str) -> Source:
    contents = docket_of(transaction, curation)
    key = hmac.digest(contents.key, f"freeze {population}".encode(), "sha256")
    listed, _ = listing_of(contents)
    if not listed.cases:
        raise Refused(
            "nothing_accepted",
            f"No candidate of {curation} is accepted.",
            f"A reviewer must run `heldout curate review {curation}`.",
        )
    return Source(listed, curated(transaction.state, curation), key)


def require_as_curated(
    transaction: Transaction, action: PopulationFrozen | PartsFrozen, names: Mapping[str, bytes]
) -> None:
    """Raise `Invalid` unless a proposed freeze holds exactly what its curation's reviews give.

    The salts come from the curation, so even the manifest is checked without being decrypted.
    `names` has the content of each of the freeze's lists of repository names.
    """
    freezes = freezes_in(action)
    claimed = next((freeze.curated for freeze in freezes if freeze.curated), None)
    if not claimed:
        return
    name = action.name if isinstance(action, PartsFrozen) else action.population
    source = curated_source(transaction, claimed.curation, name)
    used = used_in(transaction, source.listing, freezes[0].replaces, leave_out=True)
    whole = source.assembled(used)
    for freeze, built in zip(freezes, pieces_in(transaction, whole, len(freezes)), strict=True):
        commitments = [
            digest(new_opening(content, part.subject, salt))
            for content, part, salt in list_sealed_contents(freeze.population, built, source)
        ]
        expected = claimed, built.kind, listing(built.manifest.list_repositories()), commitments
        stated = [freeze.manifest.commitment, freeze.labels.commitment]
        if (freeze.curated, freeze.kind, names[freeze.names], stated) != expected:
            raise Invalid(
                "curation_contradicted",
                f"{freeze.population} is not what the reviews of {claimed.curation} give.",
                "Reject it.",
            )
