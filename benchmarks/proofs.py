"""Proofs beside pymerkle's, over the same events: `python benchmarks/proofs.py [EVENTS...]`.

pymerkle is GPL, so it is no dependency: install it yourself for this. Both keep the log in SQLite.
Cold is the first proof after opening it, and warm is the mean of later ones at random positions.
Ours are checked as they are made, and come after a check of the store against the last checkpoint.
"""

import os
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from pymerkle import SqliteTree

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import heldout
from heldout.client.transaction import Transaction
from heldout.ledger.signed_notes import MerkleCheckpoint
from support.connections import get_connection

WARM = 500
Prove = Callable[[int], object]


def write_ledger(events: int) -> list[MerkleCheckpoint]:
    """Proposals and their withdrawals, 100 events to a commit."""
    Path("i.csv").write_text("repository,disposition,reason\nsample/app,influenced,a sample\n")
    checkpoints = []
    with heldout.Ledger("ledger", "c") as ledger:
        heldout.init(ledger, "c", reviewers={"r": "r.pub"})
        action = heldout.influence(ledger, "i.csv").action

        def batch(writing: Transaction) -> Iterator[heldout.Event]:
            view = writing.view
            for ahead in range(0, 100, 2):
                writing.view = view._replace(checkpoint=view.checkpoint._replace(size=view.checkpoint.size + ahead))
                yield (proposal := writing.make_proposal_event(action))
                yield heldout.ProposalWithdrawn(proposal.proposal)

        for _ in range(events // 100):
            get_connection(ledger).commit_ledger_events(lambda writing: list(batch(writing)))
            checkpoints.append(get_connection(ledger).view().checkpoint)
        bodies = get_connection(ledger).ledger_log.store.read_event_bytes_in_range(1, checkpoints[-1].size)
    with SqliteTree("peer.sqlite3") as tree:
        tree.append_entries(bodies)
        if tree.get_root() != checkpoints[-1].root:
            sys.exit("The two trees differ.")
    return checkpoints


def measure(opened: Callable[[], AbstractContextManager[Prove]], picks: list[int]) -> list[float]:
    started = time.perf_counter()
    with opened() as prove:
        prove(picks[0])
        cold = time.perf_counter()
        for pick in picks[1:]:
            prove(pick)
        return [cold - started, (time.perf_counter() - cold) / WARM]


def compare(events: int) -> Iterator[str]:
    checkpoints = write_ledger(events)
    end, draw = checkpoints[-1], random.Random(events)
    by_size = {checkpoint.size: checkpoint for checkpoint in checkpoints}
    for kind in ("inclusion", "consistency"):

        @contextmanager
        def ours(kind: str = kind) -> Iterator[Prove]:
            with heldout.Ledger("ledger") as ledger:
                log = get_connection(ledger).ledger_log
                if kind == "inclusion":
                    yield lambda position: log.get_merkle_prover().prove_event_inclusion(position, end)
                else:
                    yield lambda size: log.get_merkle_prover().prove_checkpoint_consistency(by_size[size], end)

        @contextmanager
        def theirs(kind: str = kind) -> Iterator[Prove]:
            with SqliteTree("peer.sqlite3") as tree:
                yield getattr(tree, f"prove_{kind}")

        among = range(1, end.size) if kind == "inclusion" else list(by_size)[:-1]
        runs = []
        for _ in range(5):
            picks = draw.choices(among, k=WARM + 1)
            runs.append(measure(ours, picks) + measure(theirs, picks))
        cold, warm, peer_cold, peer_warm = (1000 * statistics.median(r) for r in zip(*runs, strict=True))
        cells = [f"{a:.2f} ms | {b:.2f} ms | {b / a:.1f}x" for a, b in ((cold, peer_cold), (warm, peer_warm))]
        yield f"| {events:,} | {kind} | {' | '.join(cells)} |"


def main() -> None:
    print("| Events | Proof | Cold | pymerkle | Ratio | Warm | pymerkle | Ratio |\n" + "|---" * 8 + "|")
    for events in [int(word) for word in sys.argv[1:]] or [1000, 10_000, 100_000]:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            os.environ["XDG_STATE_HOME"] = folder
            heldout.keygen("c")
            heldout.keygen("r")
            print(*compare(events), sep="\n", flush=True)
            os.chdir("..")


if __name__ == "__main__":
    main()
