"""Each fault really happens, or the tests that rest on it would prove nothing."""

import socket
import threading
import time
from contextlib import closing
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psycopg
import pytest

from support.proxies import (
    DROP_REPLY,
    DROP_REQUEST,
    HOST,
    REPEAT_REPLY,
    REPEAT_REQUEST,
    SWALLOW_REPLY,
    Delay,
    HttpProxy,
    PostgresProxy,
    Reply,
    seeded_faults,
)
from support.servers import PostgreSQL


class Counter(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_PUT(self):
        self.server.bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
        self.do_HEAD()
        self.wfile.write(b"1\r\n%d\r\n0\r\n\r\n" % len(self.server.bodies))

    def do_HEAD(self):
        self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")


@pytest.fixture
def counter():
    with ThreadingHTTPServer((HOST, 0), Counter) as server:
        server.bodies = []
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def http(counter):
    with HttpProxy(counter.server_port) as proxy:
        yield proxy


@pytest.fixture
def client(http):
    with closing(HTTPConnection(HOST, http.port, timeout=10)) as client:
        yield client


def put(client):
    client.request("PUT", "/key", b"body", {"Expect": "100-continue"})
    reply = client.getresponse()
    return reply.status, reply.read()


def test_one_connection_carries_many_requests(http, client):
    assert put(client) == (200, b"1")
    client.request("HEAD", "/key?a")
    assert client.getresponse().read() == b""
    assert put(client) == (200, b"2")
    assert http.requests == [("PUT", "/key"), ("HEAD", "/key?a"), ("PUT", "/key")]


@pytest.mark.parametrize(("fault", "arrived"), [(DROP_REQUEST, []), (DROP_REPLY, [b"body"])])
def test_a_drop_closes_the_connection(counter, http, client, fault, arrived):
    http.fault = lambda _: fault
    with pytest.raises(ConnectionError):
        put(client)
    assert counter.bodies == arrived


def test_a_swallowed_reply_leaves_the_client_waiting(counter, http, client):
    http.fault, client.timeout = lambda _: SWALLOW_REPLY, 0.5
    with pytest.raises(TimeoutError):
        put(client)
    assert counter.bodies == [b"body"]


def test_a_delayed_reply_comes_late(http, client):
    http.fault, began = lambda _: Delay(0.1), time.monotonic()
    assert put(client) == (200, b"1")
    assert time.monotonic() - began >= 0.1


def test_a_repeated_request_gets_the_second_reply(http, client):
    http.fault = lambda _: REPEAT_REQUEST
    assert put(client) == (200, b"2")


def test_a_repeated_reply_comes_ahead_of_the_next(http):
    http.fault = lambda request: REPEAT_REPLY if request.body == b"a" else None
    with socket.create_connection((HOST, http.port), timeout=10) as client:
        for body in (b"a", b"b"):
            client.sendall(b"PUT / HTTP/1.1\r\nContent-Length: 1\r\n\r\n" + body)
        client.shutdown(socket.SHUT_WR)
        with client.makefile("rb") as replies:
            assert replies.read().split(b"\r\n")[4::7] == [b"1", b"1", b"2"]


@pytest.mark.parametrize("forward", [False, True])
def test_an_injected_error_replaces_the_reply(counter, http, client, forward):
    http.fault = lambda _: Reply(503, "SlowDown", forward)
    status, body = put(client)
    assert (status, len(counter.bodies)) == (503, forward)
    assert b"<Code>SlowDown</Code>" in body


def test_a_seed_fixes_the_faults():
    kinds = [DROP_REPLY, Delay(1)]
    first, second = (list(map(seeded_faults(1, 0.2, kinds), range(1000))) for _ in range(2))
    assert first == second
    assert set(first) == {None, *kinds}
    assert 750 < first.count(None) < 850


@pytest.fixture
def postgresql(own_server):
    return own_server(PostgreSQL)


@pytest.fixture
def direct(postgresql):
    with psycopg.connect(postgresql.url, autocommit=True) as connection:
        connection.execute("DROP TABLE IF EXISTS numbers; CREATE TABLE numbers (n int)")
        yield connection


@pytest.fixture
def wire(postgresql):
    with PostgresProxy(postgresql.port) as proxy:
        yield proxy


@pytest.fixture
def proxied(postgresql, wire):
    with closing(psycopg.connect(postgresql.url, port=wire.port, autocommit=True)) as connection:
        yield connection


def count(connection):
    return connection.execute("SELECT count(*) FROM numbers").fetchone()[0]


def test_an_exchange_is_listed_by_its_sql(wire, proxied):
    for number in (1, 2):
        assert proxied.execute("SELECT %s", [number], prepare=True).fetchone() == (number,)
    assert wire.requests == ["PREPARE SELECT $1", "SELECT $1", "SELECT $1"]


def test_copy_and_pipelines_pass(direct, proxied):
    with proxied.cursor().copy("COPY numbers FROM STDIN") as copy:
        copy.write_row([1])
    proxied.cursor().executemany("INSERT INTO numbers VALUES (%s)", [[2], [3]])
    with proxied.pipeline():
        assert count(proxied) == count(direct) == 3


@pytest.mark.parametrize(("fault", "rows"), [(DROP_REQUEST, 0), (DROP_REPLY, 1)])
def test_a_commit_is_dropped_on_either_way(direct, wire, proxied, fault, rows):
    wire.fault = lambda sql: fault if sql == "COMMIT" else None
    with pytest.raises(psycopg.OperationalError), proxied.transaction():
        proxied.execute("INSERT INTO numbers VALUES (1)")
    assert count(direct) == rows


def test_a_swallowed_result_leaves_the_client_waiting(direct, wire, proxied):
    wire.fault = lambda _: SWALLOW_REPLY
    proxied.pgconn.send_query(b"INSERT INTO numbers VALUES (1)")
    deadline = time.monotonic() + 10
    while not count(direct):
        assert time.monotonic() < deadline
    time.sleep(0.1)
    proxied.pgconn.consume_input()
    assert proxied.pgconn.is_busy()


def test_a_delayed_result_comes_late(wire, proxied):
    wire.fault, began = lambda _: Delay(0.1), time.monotonic()
    assert proxied.execute("SELECT 1").fetchone() == (1,)
    assert time.monotonic() - began >= 0.1


def test_a_repeated_result_answers_the_next_query(direct, wire, proxied):
    wire.fault = lambda sql: REPEAT_REPLY if sql == "SELECT 1" else None
    assert proxied.execute("SELECT 1").fetchone() == (1,)
    assert proxied.execute("INSERT INTO numbers VALUES (2) RETURNING n").fetchone() == (1,)
    assert count(direct) == 1
