"""Exporting a bundle that proves a score, and replaying it with no ledger and no key."""

import zipfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from heldout.auditing.bundle import EVENTS, INDEX, Bundle, BundleWriter, Index
from heldout.client.connection import Connection
from heldout.custody.model import PLANS
from heldout.custody.rulebook import RULEBOOK
from heldout.errors import BadInput, Untrusted
from heldout.files.file_io import file_errors
from heldout.files.key_files import read_pin
from heldout.ledger.chain import Chain, View
from heldout.ledger.pinned_replay import Visit, follow
from heldout.ledger.pins import Pin
from heldout.ledger.state_cache import spilled
from heldout.paths import PathName
from heldout.projections.releases import release_of
from heldout.projections.results import Result
from heldout.scoring.score import Score, remeasured, score_of


class Exported(Result, frozen=True):
    """The path of a bundle that was written, with its plan, ledger id and number of events."""

    bundle: str
    plan: str
    ledger: str
    size: int


def export(ledger: Connection, plan: str, path: PathName) -> Exported:
    """Write a zip file from which anyone can verify a spent plan's score.

    It holds every event so far, the artifacts that their rules read, and the plan's release.
    """
    target, store = Path(path), ledger.log.store
    with file_errors(target):
        if target.exists() and not _is_replaceable(target):
            raise BadInput(
                "file_exists", f"{target} exists, and is not a bundle.", "Give another name."
            )
    needed: set[str] = set()

    def read(address: str) -> bytes:
        needed.add(address)
        return store.read_artifact(address)

    chain = Chain(RULEBOOK, read, spilled)
    with file_errors(target), closing(BundleWriter(target)) as bundle:
        ledger.log.catch_up(chain, visit=lambda _, admitted: bundle.add(admitted.commit))
        remeasured(release_of(chain.state, plan), read)
        # Read again, so that their bytes were not held while the arms were measured.
        bundle.write(plan, chain.checkpoint, map(store.read_artifact, sorted(needed)))
    return Exported(str(target), plan, chain.checkpoint.ledger, chain.tree.size)


def replay(
    path: PathName, *, cases: bool = False, findings: bool = False, trust: PathName | None = None
) -> Score:
    """Verify a bundle and compute its score again, with no ledger and no key.

    `trust` is a ledger id or a checkpoint file. Without it, nothing says whose ledger this is.
    `cases` and `findings` add each case's outcome and each finding.
    """
    return read_bundle(path, read_pin(trust), cases=cases, findings=findings)[0]


def read_bundle(
    path: PathName,
    pin: Pin | None,
    *,
    cases: bool,
    findings: bool = False,
    visit: Visit | None = None,
    inspect: Callable[[View, Score], None] = lambda view, score: None,
) -> tuple[Score, Chain]:
    """Verify a bundle, and return its score and its replayed history.

    The bundle is closed on return, so only the `inspect` callback can read its artifacts.
    """
    with closing(Bundle(Path(path))) as bundle:
        try:
            index = bundle.index()
            chain = _history(bundle, index, pin, visit)
            plan = chain.state.get(PLANS, index.plan)
            if not plan or plan.state != "released":
                raise bundle.damaged(INDEX, "it names no released plan")
            score = score_of(chain.view(), index.plan, pin, cases=cases, findings=findings)
            inspect(chain.view(), score)
            bundle.require_all_read()
        except Untrusted as error:
            error.message = f"{path}: {error.message}"
            raise
    return score, chain


def _history(bundle: Bundle, index: Index, pin: Pin | None, visit: Visit | None) -> Chain:
    chain, changed = Chain(RULEBOOK, bundle.read_artifact, spilled), bundle.changed_members(index)
    try:
        follow(chain, bundle.commits(0, index.size), [pin] if pin else [], visit)
    except Untrusted as error:
        if "position" in error.details or error.details.get("member") not in (None, *changed):
            error.details["member"] = member = " and ".join(changed or [EVENTS])
            error.message = f"{member}: {error.message}"
        raise
    if changed or not index.fits(chain.checkpoint):
        raise bundle.damaged(INDEX, f"it does not agree with {' and '.join(changed or [EVENTS])}")
    return chain


def _is_replaceable(path: Path) -> bool:
    """Return whether a path is an older bundle, or the empty file that `mktemp` leaves."""
    if not path.is_file() or not zipfile.is_zipfile(path):
        return path.is_file() and not path.stat().st_size
    with closing(Bundle(path)) as bundle:
        return bundle.has(INDEX)
