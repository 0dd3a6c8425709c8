"""Putting labelled cases into custody."""

from collections.abc import Sequence

from heldout.client.connection import Connection
from heldout.custody.model import Visibility
from heldout.kinds.freeze_proposal import Frozen, name_parts, propose_freeze
from heldout.kinds.kind_intake import FreezeRequest, find_kind, load_intake
from heldout.kinds.sources import Cases
from heldout.paths import PathName


def freeze(
    ledger: Connection,
    name: str,
    cases: Cases,
    *,
    labels: Visibility | None = None,
    parts: int = 1,
    replaces: Sequence[str] = (),
    leave_out_used: bool = False,
    clones: PathName | None = None,
    idempotency_key: str | None = None,
) -> Frozen:
    """Propose a population, or with `parts`, the populations NAME-1, NAME-2 and so on.

    `labels` is "public" by default for the published benchmarks. `replaces` names withdrawn
    populations that lend their repositories. `leave_out_used` leaves out, with that reason, the
    cases of repositories that were frozen or influenced, where the default is to refuse.
    With `clones`, each case's path is checked, and the paths of each input's files are sealed.
    So are the ids of the files that hold cases, by which the guard knows a copy.
    """
    lenders = tuple(sorted(set(replaces)))
    request = FreezeRequest(name, name_parts(name, parts), labels, lenders, leave_out_used, clones)
    build, digest_cases = load_intake(find_kind(cases)).prepare_freeze(cases, request)
    return propose_freeze(
        ledger, request, build, idempotency_key, lambda: (labels, leave_out_used, digest_cases())
    )
