"""What each store costs, beside the bare request that it rests on.

    python tests/support/servers.py python benchmarks/stores.py [COMMITS]

COMMITS is the length of the long log that is read cold, and is 10,000 by default.
"""

import os
import secrets
import statistics
import sys
import tempfile
import time
from contextlib import chdir, closing
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import heldout
from heldout.ledger.chain import Commit
from heldout.stores import slots
from heldout.stores.locations import store_at
from heldout.stores.shelf import in_parallel
from support import places
from support.traffic import chatter


def timed(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def bare_write(place):
    """One durable write of about a commit's size, with no check."""
    if place.kind == "s3":
        return lambda: place.put(f"bare/{secrets.token_hex(8)}", bytes(700))
    if place.kind == "postgresql":
        import psycopg

        connection = psycopg.connect(place.server, autocommit=True)
        connection.execute(f"CREATE TABLE {place.name}.bare (data bytea)")
        return lambda: connection.execute(
            f"INSERT INTO {place.name}.bare VALUES (%s)", [bytes(700)]
        )
    import sqlite3

    connection = sqlite3.connect("bare.sqlite3", isolation_level=None)
    connection.executescript("PRAGMA journal_mode=WAL; CREATE TABLE bare (data)")
    return lambda: connection.execute("INSERT INTO bare VALUES (?)", [bytes(700)])


def commits_and_heads(place):
    with heldout.Ledger(place.url, "custodian") as ledger:
        heldout.init(ledger, "custodian", reviewers={"reviewer": "reviewer.pub"})
        works = {
            "commit": lambda: chatter(ledger, "a sample"),
            "bare write": bare_write(place),
            "head": lambda: heldout.head(ledger, "ledger"),
        }
        rounds = [[timed(work) for work in works.values()] for _ in range(slots.BLOCK)]
    commit, bare, head = (1000 * statistics.mean(each) for each in zip(*rounds, strict=True))
    ratio = f"bare write {bare:.2f} ms ({bare / commit:.2f}x)"
    print(f"{place.kind:<11} commit {commit:.2f} ms, {ratio}, head {head:.2f} ms")


def cold_read(place, count):
    """Of the store alone, with one commit to a slot, as writers leave them. Nothing is verified."""
    objects, mark = [], slots.Mark()
    for number in range(1, count + 1):
        data = slots.encoded(number, mark, [Commit([b'"%s"' % (b"e" * 400)], b"n" * 220)])
        mark = slots.decoded(slots.Held(data, "")).mark
        objects.append((slots.key_of(number), data))
    in_parallel(lambda each: place.put(*each), objects)
    with closing(store_at(place.url)) as store:
        loose = timed(lambda: list(store.commits(0)))
        store.pack()
        packed = timed(lambda: list(store.commits(0)))
        head = min(timed(lambda: store.since(count, mark.tail)) for _ in range(20))
    print(f"{count:,} commits in S3: {loose:.2f} s singly, {packed:.2f} s from packs")
    print(f"its head: {1000 * head:.2f} ms")


def main(count=10_000):
    os.environ["AWS_ENDPOINT_URL"] = endpoint = os.environ["TEST_S3_ENDPOINT"]
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        os.environ["XDG_STATE_HOME"] = folder
        for name in ("custodian", "reviewer"):
            heldout.keygen(name)
        schema = places.Schema(os.environ["TEST_POSTGRESQL_URL"])
        for place in (places.Folder(folder), schema, places.Prefix(endpoint)):
            commits_and_heads(place)
        cold_read(places.Prefix(endpoint), int(count))


if __name__ == "__main__":
    main(*sys.argv[1:])
