"""Freezing labelled cases as a held-out population."""

from collections.abc import Sequence

from heldout.client.connection import Connection
from heldout.custody.model import Visibility
from heldout.custody.populations.kinds import CaseFormat
from heldout.kinds.freeze_proposal import Frozen, list_part_names, propose_freeze
from heldout.kinds.kind_intake import FreezeRequest, find_population_kind, load_intake
from heldout.kinds.plain_paths import as_cases
from heldout.kinds.sources import Cases
from heldout.paths import PathName


def freeze(
    ledger: Connection,
    name: str,
    cases: PathName | Cases,
    *,
    format: CaseFormat | None = None,
    labels: Visibility | None = None,
    parts: int = 1,
    replaces: Sequence[str] = (),
    leave_out_used: bool = False,
    clones: PathName | None = None,
    idempotency_key: str | None = None,
) -> Frozen:
    """Propose to hold out labelled cases as the population `name`.

    `cases` is a path, or a `Cases` with more options. A path is read as a detector's case table,
    unless `format` says otherwise: a classifier's data needs `format="records"`.

    - `labels` says whether the labels are published. The default is "public" for the published
      benchmarks, and otherwise "private".
    - `parts` splits the cases into the populations NAME-1, NAME-2 and so on.
    - `replaces` names withdrawn populations whose repositories this one may use.
    - `leave_out_used` leaves out the cases of repositories that were already frozen or that
      influenced development. By default, such cases are refused.
    - `clones` is a folder of git clones. With it, each case's path is checked, and each input's
      list of files is sealed. So are the ids of the files that hold cases, by which the guard
      recognizes a copy.
    """
    lenders = tuple(sorted(set(replaces)))
    request = FreezeRequest(
        name, list_part_names(name, parts), labels, lenders, leave_out_used, clones
    )
    with as_cases(cases, format) as source:
        build, digest_cases = load_intake(find_population_kind(source)).prepare_freeze(
            source, request
        )
    return propose_freeze(
        ledger, request, build, idempotency_key, lambda: (labels, leave_out_used, digest_cases())
    )
