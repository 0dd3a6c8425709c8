"""Verifying a whole ledger."""

from eventsourcing.persistence import Notification

from heldout import progress
from heldout.custody.model import PLANS
from heldout.formats.files import PathName
from heldout.formats.key_files import read_pin
from heldout.ledger.chain import Admitted, Chain, damaged
from heldout.ledger.store import Store
from heldout.operations.session import Ledger
from heldout.projections.base import Result
from heldout.projections.releases import release_of
from heldout.projections.signers import Provenance, provenance
from heldout.scoring.score import remeasured


class Verified(Result, frozen=True):
    """Exists only if everything passed. A failure is raised as Untrusted, and names its place."""

    events: int
    commits: int
    artifacts: int
    results: int
    ledger: Provenance
    verified: bool = True


class SignedCheckpoint(Result, frozen=True):
    ledger: str
    size: int
    note: str


def verify(ledger: Ledger, *, trust: PathName | None = None) -> Verified:
    """Check every signature, rule and artifact, and compute every recorded result again."""
    pin, store = read_pin(trust), ledger.log.store
    audit = _Audit(store)
    view = ledger.log.replay(pin, audit.visit).view()
    addresses = sorted(audit.named.union(store.artifact_addresses()))
    for done, address in enumerate(addresses):
        progress.report("Verifying artifacts", done, len(addresses))
        store.read_artifact(address)
    released = [name for name, plan in view.state.all(PLANS).items() if plan.state == "released"]
    for name in released:
        remeasured(release_of(view.state, name), store.read_artifact)
    size = view.checkpoint.size
    return Verified(size, audit.commits, len(addresses), len(released), provenance(view, pin))


def checkpoint(ledger: Ledger) -> SignedCheckpoint:
    """The latest commit's signed note. In someone else's hands, it pins all history so far."""
    chain = ledger.log.replay()
    return SignedCheckpoint(chain.checkpoint.ledger, chain.tree.size, chain.note.decode())


class _Audit:
    """Collects the artifacts that events name, and holds the store's index to the events."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._rows: dict[int, Notification] = {}
        self.named: set[str] = set()
        self.commits = 0

    def visit(self, chain: Chain, admitted: Admitted) -> None:
        self.commits += 1
        for entry in admitted.entries:
            self.named.update(entry.event.artifacts())
            if entry.position not in self._rows:
                page = self._store.select_notifications(entry.position, 1000)
                self._rows = {row.id: row for row in page}
            row = self._rows.get(entry.position)
            filed = row and (row.originator_id, row.originator_version, row.topic)
            if filed != (entry.stream, entry.version, entry.event.topic()):
                cause = "the store files it under another stream, version or type"
                raise damaged("bad_event", entry.position, cause)
