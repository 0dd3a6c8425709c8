"""The ledger beside stock eventsourcing, and beside the bare operations that it rests on.

    python tests/support/servers.py python benchmarks/ledger.py [--events N] [--million] [ROW...]

The two sides take turns, and each figure is the median of their rounds. Every row then checks
that both did the work. ROW is the name of a function in ROWS.
"""

import argparse
import gc
import os
import re
import secrets
import statistics
import subprocess
import sys
import tempfile
import time
from base64 import b64decode
from contextlib import chdir, closing
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from ledger_peer import Peer, SnapshottingPeer
from ledger_traffic import STREAM, Traffic, write_inputs
from nacl.bindings import crypto_sign_open

import heldout
from heldout.ledger.keys import decode_public_key
from heldout.stores import slots
from support import places
from support.connections import get_connection

BATCH, ROUNDS = 100, 9
# typer checks arguments with pydantic, which imports most of itself on first use.
LIBRARIES = "import msgspec, nacl.bindings, pydantic, sqlite3, typer; pydantic.TypeAdapter(str)"


def folder():
    return places.Folder(Path.cwd())


def schema():
    return places.Schema(os.environ["TEST_POSTGRESQL_URL"])


def timed(work, times=1):
    began = time.perf_counter()
    for _ in range(times):
        work()
    return (time.perf_counter() - began) / times


def in_turn(ours, theirs, times=1, rounds=ROUNDS):
    """The seconds that one call of each takes."""
    gc.collect()
    pairs = [(timed(ours, times), timed(theirs, times)) for _ in range(rounds)]
    return [statistics.median(side) for side in zip(*pairs, strict=True)]


def grow(side, events):
    for done in range(0, events, BATCH):
        side.append(min(BATCH, events - done))


def appending(place, batch, commits):
    """Seconds an event. Ours includes writing the client's cache, which it does on closing."""
    with closing(Traffic(place())) as ours, closing(Peer(place())) as theirs:
        due = [side.size() + ROUNDS * commits * batch for side in (ours, theirs)]
        own, peer = in_turn(lambda: ours.append(batch), lambda: theirs.append(batch), commits)
        own += timed(ours.close) / (ROUNDS * commits)
        assert [heldout.verify(ours.ledger).events, theirs.size()] == due
    return own / batch, peer / batch


def batch_sqlite(events):
    yield "Batch append, SQLite, an event", *appending(folder, BATCH, events // 3000 + 1)


def batch_postgresql(events):
    yield "Batch append, PostgreSQL, an event", *appending(schema, BATCH, events // 3000 + 1)


def commit_sqlite(events):
    yield "One durable commit, SQLite", *appending(folder, 1, events // 300 + 1)


def commit_postgresql(events):
    yield "One durable commit, PostgreSQL", *appending(schema, 1, events // 300 + 1)


def replay(events):
    with closing(Traffic(folder())) as ours, closing(Peer(folder())) as theirs:
        grow(ours, events), grow(theirs, events)
        ours.close()
        size, versions = ours.size(), set()

        def verified():
            view = get_connection(ours.ledger).replay_ledger_from_start()
            assert view.checkpoint.size == size

        def unverified():
            versions.add(sum(each.version for each in theirs.replay().values()))

        yield f"Replay of {events:,} batched events", *in_turn(verified, unverified, rounds=5)
        assert versions == {events + 1}


def head(events):
    """Each size is read by a client that has just opened the ledger, and so from its cache."""
    with closing(Traffic(folder())) as ours, closing(SnapshottingPeer(folder())) as theirs:
        done = 0
        for size in sorted({10, min(events, 10_000), events}):
            grow(ours, size - done), grow(theirs, size - done)
            done = size
            ours.close()
            theirs.take_snapshot(theirs.run.id)
            reads = (
                lambda: heldout.head(ours.ledger, STREAM).version,
                lambda: theirs.repository.get(theirs.run.id).version,
            )
            yield f"Current head, at {size:,} events", *in_turn(*reads, times=500)
            assert [read() for read in reads] == [1 + size // 3] * 2


def decide(events):
    """A round is 100 commits, so the peer meets every distance from its snapshot."""
    length, times = min(events, 1000), min(events, 100)
    with closing(Traffic(folder())) as ours, closing(SnapshottingPeer(folder())) as theirs:
        grow(ours, 3 * length), grow(theirs, 3 * length)
        costs = in_turn(ours.load_and_renew, theirs.load_and_renew, times)
        yield f"Load, decide and append on a stream of {length:,}", *costs
        versions = heldout.head(ours.ledger, STREAM), theirs.repository.get(theirs.run.id)
        assert [each.version for each in versions] == [1 + length + ROUNDS * times] * 2


def audit(events):
    with closing(Traffic(folder())) as ours:
        start, count = ours.size(), max(events // 10, 10)
        for _ in range(count):
            ours.append(1)
        ours.close()
        key, signed = decode_public_key(get_connection(ours.ledger).private_signing_key.public), []
        for commit in get_connection(ours.ledger).ledger_log.store.read_commits(start):
            text, _, line = commit.note.partition(b"\n\n")
            signed.append(b64decode(line.split()[-1])[4:] + text + b"\n")

        def verify():
            assert heldout.verify(ours.ledger).events == start + len(signed) == start + count

        def signatures():
            for each in signed:
                crypto_sign_open(each, key)

        costs = in_turn(verify, signatures)
    yield "Audit of one-event commits, against their signatures", *(c / count for c in costs)


def commit_s3(events):
    """A round is a full block, so it pays for one pack."""
    os.environ["AWS_ENDPOINT_URL"] = endpoint = os.environ["TEST_S3_ENDPOINT"]
    place, times = places.Prefix(endpoint), min(slots.COMMIT_OBJECTS_PER_BLOCK, events // 100 + 1)
    with closing(Traffic(place)) as ours:
        due = ours.size() + 5 * times
        costs = in_turn(
            lambda: ours.append(1), lambda: place.put(f"bare/{secrets.token_hex(8)}", bytes(700)), times, rounds=5
        )
        assert (heldout.verify(ours.ledger).events, len(place.keys("bare/"))) == (due, 5 * times)
    yield "S3 commit, against a bare PUT", *costs


def process(events):
    with closing(Traffic(place := folder())) as ours:
        grow(ours, events // 10)
        digest = heldout.head(ours.ledger, STREAM).digest
    command = sys.executable, "-m", "heldout", "head", STREAM, "--ledger", place.url

    def whole():
        assert digest in subprocess.check_output(command, text=True)

    def imports():
        subprocess.check_call([sys.executable, "-c", LIBRARIES])

    rounds = 21 if events > 1000 else 1
    yield "`heldout head`, against importing its libraries", *in_turn(whole, imports, 1, rounds)


def peak_memory(events):
    """On a new client. The parent is small, since a child's peak starts from its parent's."""
    with closing(Traffic(place := folder())) as ours:
        grow(ours, events)
        size = ours.size()
    measure = (
        "import resource, subprocess, sys; subprocess.check_call(sys.argv[1:]);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    verify = sys.executable, "-m", "heldout", "verify", "--json", "--ledger", place.url
    began, client = time.perf_counter(), os.environ | {"XDG_STATE_HOME": str(Path.cwd() / "new")}
    said = subprocess.check_output([sys.executable, "-c", measure, *verify], env=client, text=True)
    assert re.search(rf'"events":{size}\b', said)
    took, peak = time.perf_counter() - began, int(said.split()[-1]) // 1024
    return f"`heldout verify` of {events:,} events: {took:.1f} s, {peak} MB"


ROWS = (
    *(batch_sqlite, batch_postgresql, commit_sqlite, commit_postgresql),
    *(replay, head, decide, audit, commit_s3, process),
)


def shown(seconds):
    unit, scale = ("s", 1) if seconds > 0.5 else ("ms", 1e3) if seconds > 5e-4 else ("µs", 1e6)
    return f"{seconds * scale:.3g} {unit}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("rows", nargs="*", metavar="ROW")
    parser.add_argument("--events", type=int, default=100_000)
    parser.add_argument("--million", action="store_true", help="heads and memory at ten times N")
    given = parser.parse_args()
    rows = {row.__name__: row for row in ROWS}
    if unknown := set(given.rows) - set(rows):
        parser.error(f"no row {min(unknown)}; there are {', '.join(rows)}")
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        os.environ["XDG_STATE_HOME"] = scratch
        write_inputs()
        print("| Work | heldout | Peer | Ratio |\n|---|---|---|---|")
        for name in given.rows or rows:
            events = given.events * (10 if given.million and name == "head" else 1)
            for title, own, peer in rows[name](events):
                print(f"| {title} | {shown(own)} | {shown(peer)} | {peer / own:.2f}x |", flush=True)
        if given.million:
            print(f"\n{peak_memory(10 * given.events)}")


if __name__ == "__main__":
    main()
