"""Exporting a bundle that proves a score, and replaying it with no ledger and no key."""

import zipfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from heldout.auditing.bundle import EVENTS_FILE, INDEX_FILE, BundleIndex, BundleReader, BundleWriter
from heldout.client.connection import Connection
from heldout.custody.model import PLANS
from heldout.custody.rulebook import RULEBOOK
from heldout.errors import BadInput, Untrusted
from heldout.files.file_io import translate_os_errors
from heldout.files.key_files import read_trust_pin
from heldout.ledger.chain import Chain, View
from heldout.ledger.pinned_replay import CommitVisitor, replay_commits
from heldout.ledger.pins import Pin
from heldout.ledger.state_cache import spill_state
from heldout.paths import PathName
from heldout.projections.releases import require_released_plan
from heldout.projections.results import Result
from heldout.scoring.score import Score, compute_score, remeasure_and_verify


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
    with translate_os_errors(target):
        if target.exists() and not _may_overwrite(target):
            raise BadInput(
                "file_exists", f"{target} exists, and is not a bundle.", "Give another name."
            )
    needed: set[str] = set()

    def read(address: str) -> bytes:
        needed.add(address)
        return store.read_artifact(address)

    chain = Chain(RULEBOOK, read, spill_state)
    with translate_os_errors(target), closing(BundleWriter(target)) as bundle:
        ledger.log.catch_up(chain, visit=lambda _, admitted: bundle.add_commit(admitted.commit))
        remeasure_and_verify(require_released_plan(chain.state, plan), read)
        # Read again, so that their bytes were not held while the arms were measured.
        bundle.write_zip(plan, chain.checkpoint, map(store.read_artifact, sorted(needed)))
    return Exported(str(target), plan, chain.checkpoint.ledger, chain.tree.size)


def replay(
    path: PathName, *, cases: bool = False, findings: bool = False, trust: PathName | None = None
) -> Score:
    """Verify a bundle and compute its score again, with no ledger and no key.

    `trust` is a ledger id or a checkpoint file. Without it, nothing says whose ledger this is.
    `cases` and `findings` add each case's outcome and each finding.
    """
    return read_bundle(path, read_trust_pin(trust), cases=cases, findings=findings)[0]


def read_bundle(
    path: PathName,
    pin: Pin | None,
    *,
    cases: bool,
    findings: bool = False,
    visit: CommitVisitor | None = None,
    inspect: Callable[[View, Score], None] = lambda view, score: None,
) -> tuple[Score, Chain]:
    """Verify a bundle, and return its score and its replayed history.

    The bundle is closed on return, so only the `inspect` callback can read its artifacts.
    """
    with closing(BundleReader(Path(path))) as bundle:
        try:
            index = bundle.read_index()
            chain = _replay_bundle_events(bundle, index, pin, visit)
            plan = chain.state.get(PLANS, index.plan)
            if not plan or plan.state != "released":
                raise bundle.make_damage_error(INDEX_FILE, "it names no released plan")
            score = compute_score(chain.view(), index.plan, pin, cases=cases, findings=findings)
            inspect(chain.view(), score)
            bundle.require_all_read()
        except Untrusted as error:
            error.message = f"{path}: {error.message}"
            raise
    return score, chain


def _replay_bundle_events(
    bundle: BundleReader, index: BundleIndex, pin: Pin | None, visit: CommitVisitor | None
) -> Chain:
    chain, changed = (
        Chain(RULEBOOK, bundle.read_artifact, spill_state),
        bundle.list_changed_members(index),
    )
    try:
        replay_commits(chain, bundle.read_commits(0, index.size), [pin] if pin else [], visit)
    except Untrusted as error:
        if "position" in error.details or error.details.get("member") not in (None, *changed):
            error.details["member"] = member = " and ".join(changed or [EVENTS_FILE])
            error.message = f"{member}: {error.message}"
        raise
    if changed or not index.matches_checkpoint(chain.checkpoint):
        raise bundle.make_damage_error(
            INDEX_FILE, f"it does not agree with {' and '.join(changed or [EVENTS_FILE])}"
        )
    return chain


def _may_overwrite(path: Path) -> bool:
    """Return whether a path is an older bundle, or the empty file that `mktemp` leaves."""
    if not path.is_file() or not zipfile.is_zipfile(path):
        return path.is_file() and not path.stat().st_size
    with closing(BundleReader(path)) as bundle:
        return bundle.has_member(INDEX_FILE)
