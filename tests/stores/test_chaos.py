"""Races, kills and a bad network, on each store. A quick run has far fewer of them."""

import multiprocessing
import os
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import pairwise

import pytest

import heldout
from support import places, proxies, samples, traffic
from support.connections import get_connection
from support.servers import MinIO, PostgreSQL
from support.sizes import pick_size
from support.team import Team

COMMITS = pick_size(200, 2000)
RACED_LEDGERS, RACES_PER_LEDGER = pick_size(1, 20), pick_size(2, 10)
WRITERS, FOUNDING = 8, 6
FAULTS = [proxies.DROP_REQUEST, proxies.DROP_REPLY, proxies.REPEAT_REPLY, proxies.Delay(0.05)]
OF_HTTP = [proxies.REPEAT_REQUEST, proxies.Reply(503, "SlowDown"), proxies.Reply(409, "Conflict")]


@pytest.fixture(params=places.KINDS)
def storm(request, tmp_path, place, own_server, monkeypatch):
    """A team, its server, and the proxy between them."""
    if request.param == "folder":
        yield Team(tmp_path), None, None
    elif request.param == "postgresql":
        server = own_server(PostgreSQL)
        with proxies.PostgresProxy(server.port) as proxy:
            url = server.url.replace(f":{server.port}/", f":{proxy.port}/")
            yield Team(tmp_path, place("postgresql", url)), server, proxy
    else:
        server = own_server(MinIO)
        with proxies.HttpProxy(server.port) as proxy:
            yield Team(tmp_path, place("s3", f"http://127.0.0.1:{proxy.port}")), server, proxy


@pytest.mark.exhaustive(keep="folder|postgresql")
def test_each_acknowledged_commit_is_there_once_and_no_writer_starves(storm, tmp_path, new_client):
    team, server, proxy = storm
    for writer in range(WRITERS):
        new_client(f"state-{writer}")
        team.ok("status")
    new_client("auditor")
    if proxy:
        of_writes = proxies.seeded_faults(2, 0.03, OF_HTTP)
        of_all = proxies.seeded_faults(1, 0.01, FAULTS)
        proxy.fault = lambda request: (
            of_all(request) or (getattr(request, "method", "") == "PUT" and of_writes(request)) or None
        )
    context, luck = multiprocessing.get_context("forkserver"), random.Random(0)
    context.set_forkserver_preload(["heldout.api", "heldout.stores.postgresql", "heldout.stores.s3"])
    journal, lives = tmp_path / "journal", Counter()
    journal.touch()

    def launch(writer):
        lives[writer] += 1
        environment = dict(os.environ, XDG_STATE_HOME=str(tmp_path / f"state-{writer}"))
        name, key = f"{writer}.{lives[writer]}", team.key(["custodian", "both"][writer % 2])
        arguments = environment, team.ledger, key, name, journal, FOUNDING + COMMITS, WRITERS
        process = context.Process(target=traffic.write, args=arguments, daemon=True)
        process.start()
        return process

    def acknowledged():
        return [line.split(" ", 1) for line in journal.read_text().splitlines()]

    writers = [launch(writer) for writer in range(WRITERS)]
    for step in range(1, 17):
        while journal.read_bytes().count(b"\n") < step * COMMITS / 20:
            assert any(process.is_alive() for process in writers)
            time.sleep(0.01)
        writers[victim := luck.randrange(WRITERS)].kill()
        writers[victim].join()
        writers[victim] = launch(victim)
        if server and step % 5 == 0:
            server.kill()
            server.start()
    for process in writers:
        process.join()
    assert [process.exitcode for process in writers] == [0] * WRITERS

    if proxy:
        proxy.fault = None
    events = team.ok("log", "--type=proposal.made")["events"]
    texts = {str(event["position"]): event["event"]["action"]["reason"] for event in events}
    assert len(set(texts.values())) == len(texts) >= COMMITS
    assert all(texts[position] == text for position, text in acknowledged())
    # A kill may fall between a commit and its acknowledgement.
    assert len(texts) - len(acknowledged()) <= 16
    assert team.ok("verify")["commits"] == len(texts) + 1

    turns = [text.partition(".")[0] for text in texts.values()]
    own = [[at for at, name in enumerate(turns) if name == str(n)] for n in range(WRITERS)]
    longest = max(b - a for each in own for a, b in pairwise([0, *each, len(turns)]))
    print(f"shares {sorted(map(len, own))}, longest wait {longest} commits")
    assert min(map(len, own)) >= (COMMITS / WRITERS / 5 if COMMITS > 200 else 1)


@pytest.mark.parametrize("kind", places.KINDS)
def test_a_race_for_one_spend_has_exactly_one_winner(kind, place):
    for name in ("one", "two"):
        heldout.keygen(name)
    report, winners = heldout.Output(samples.report(found=2)), Counter()
    for _ in range(RACED_LEDGERS):
        location = place(kind).url
        with ExitStack() as stack, ThreadPoolExecutor(3) as pool:
            # Two share a key, so their commits can be the very same bytes.
            racers = [stack.enter_context(heldout.Ledger(location, key)) for key in ("one", "one", "two")]
            heldout.init(me := racers[0], "one", custodians={"two": "two.pub"}, solo=True)
            heldout.probe(me)
            collisions = line_up(racers)
            for name in (f"p{number}" for number in range(RACES_PER_LEDGER)):
                heldout.freeze(me, name, heldout.Cases(samples.case_table("c.csv", f"sample/{name}", 8)))
                heldout.plan(me, samples.plan_file(name, name))
                heldout.seal(me, name, "a", report)
                heldout.admit(me, name)
                spent = list(pool.map(heldout.spend, racers, [name] * 3))
                assert len({each.position for each in spent}) == 1
                winners[sum(each.committed for each in spent)] += 1
            spends = heldout.log(me, type="population.spent")
            assert len(collisions) == len(spends) == heldout.verify(me).results == RACES_PER_LEDGER
    assert winners == {1: RACED_LEDGERS * RACES_PER_LEDGER}


def line_up(racers):
    """Holds each spend back until every racer is about to write it."""
    collisions = []
    together = threading.Barrier(len(racers), lambda: collisions.append(1), timeout=60)
    for store in (get_connection(racer).ledger_log.store for racer in racers):

        def append(after, commits, append=store.try_append_commits):
            if commits[0].filing[0][2] == "population.spent":
                with suppress(threading.BrokenBarrierError):
                    together.wait()
            return append(after, commits)

        store.try_append_commits = append
    return collisions
