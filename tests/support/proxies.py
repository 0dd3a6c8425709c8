"""Proxies on loopback that lose, delay and repeat what a client and its server say."""

import random
import socket
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus

HOST = "127.0.0.1"

DROP_REQUEST = "drop request"
DROP_REPLY = "drop reply"
SWALLOW_REPLY = "swallow reply"
REPEAT_REQUEST = "repeat request"
REPEAT_REPLY = "repeat reply"


@dataclass(frozen=True)
class Delay:
    seconds: float


@dataclass(frozen=True)
class Reply:
    """An S3 error in place of the server's answer."""

    status: int
    code: str
    forward: bool = False
    headers: tuple[str, ...] = ()

    def encode(self, method):
        body = f"<Error><Code>{self.code}</Code><Message>Injected</Message></Error>"
        head = (
            f"HTTP/1.1 {self.status} {HTTPStatus(self.status).phrase}\r\n"
            + "".join(f"{header}\r\n" for header in self.headers)
            + f"Content-Type: application/xml\r\nContent-Length: {len(body)}\r\n\r\n"
        )
        return (head if method == "HEAD" else head + body).encode()


class Headers(dict):
    """Keyed in lower case, and looked up in any."""

    def __getitem__(self, name):
        return super().__getitem__(name.lower())

    def __contains__(self, name):
        return super().__contains__(name.lower())

    def get(self, name, default=None):
        return super().get(name.lower(), default)


@dataclass(frozen=True)
class Request:
    method: str
    target: str
    headers: Headers
    body: bytes


def seeded_faults(seed, rate, kinds):
    dice, lock, kinds = random.Random(seed), threading.Lock(), list(kinds)

    def fault(_):
        with lock:
            return dice.choice(kinds) if dice.random() < rate else None

    return fault


def one_write_a_second(group=lambda request: request.target):
    """R2's limit on writes to one key, where a write whose condition fails counts too."""
    latest, lock = {}, threading.Lock()

    def fault(request):
        if request.method not in ("PUT", "DELETE") or not (key := group(request)):
            return None
        with lock:
            if key in latest and time.monotonic() - latest[key] < 1:
                return Reply(429, "TooManyRequests")
            latest[key] = time.monotonic()
        return None

    return fault


class _Peer:
    def __init__(self, connection):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket = connection
        self.file = connection.makefile("rb")
        self.send = connection.sendall

    def read(self, size):
        data = self.file.read(size)
        if len(data) < size:
            raise EOFError
        return data

    def line(self):
        line = self.file.readline()
        if not line.endswith(b"\n"):
            raise EOFError
        return line

    def idle(self):
        try:
            self.socket.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    def hang_up(self):
        # Unlike close, this wakes a thread that is blocked on the socket.
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.hang_up()
        self.file.close()
        self.socket.close()


class _Proxy:
    def __init__(self, port, fault=None):
        self.fault = fault
        self.requests = []
        self._upstream = port
        self._current_progress_listener = socket.create_server((HOST, 0), backlog=256)
        self.port = self._current_progress_listener.getsockname()[1]
        self._closed = threading.Event()
        self._clients = set()
        self._acceptor = threading.Thread(target=self._accept, daemon=True)

    def __enter__(self):
        self._acceptor.start()
        return self

    def __exit__(self, *_):
        self._closed.set()
        self._current_progress_listener.shutdown(socket.SHUT_RDWR)
        self._acceptor.join()
        self._current_progress_listener.close()
        for client in self._clients.copy():
            client.hang_up()

    def _accept(self):
        while not self._closed.is_set():
            with suppress(OSError):
                client = _Peer(self._current_progress_listener.accept()[0])
                self._clients.add(client)
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client):
        try:
            with suppress(OSError, EOFError):
                self._converse(client)
        finally:
            self._clients.discard(client)
            client.close()

    def _connect(self):
        return _Peer(socket.create_connection((HOST, self._upstream)))

    def _choose(self, request):
        fault = self.fault
        return fault(request) if fault else None

    def _deliver(self, client, reply, fault):
        """Returns what to say again ahead of the next reply."""
        if fault == DROP_REPLY:
            raise EOFError
        if isinstance(fault, Delay):
            self._closed.wait(fault.seconds)
        client.send(reply)
        return reply if fault == REPEAT_REPLY else b""


def _read_head(peer):
    lines = [peer.line()]
    while lines[-1] != b"\r\n":
        lines.append(peer.line())
    fields = (line.decode("latin-1").partition(":") for line in lines[1:-1])
    headers = Headers((name.lower(), value.strip()) for name, _, value in fields)
    return b"".join(lines), lines[0].decode("latin-1").split(), headers


def _read_body(peer, headers):
    if "chunked" not in headers.get("transfer-encoding", ""):
        return peer.read(int(headers.get("content-length", 0)))
    parts = [peer.line()]
    while size := int(parts[-1].partition(b";")[0], 16):
        parts += [peer.read(size + 2), peer.line()]
    while parts[-1] != b"\r\n":
        parts.append(peer.line())
    return b"".join(parts)


def _read_reply(server, method):
    """The reply's bytes, and whether it ends the connection (RFC 9112, section 6.3)."""
    status = 100
    while status < 200:
        head, words, headers = _read_head(server)
        status = int(words[1])
    last = headers.get("connection", "").lower() == "close"
    if method == "HEAD" or status in (204, 304):
        return head, last
    if "content-length" in headers or "transfer-encoding" in headers:
        return head + _read_body(server, headers), last
    return head + server.file.read(), True


class HttpProxy(_Proxy):
    def _converse(self, client):
        server, stale, last = None, b"", False
        try:
            while not last:
                head, (method, target, _), headers = _read_head(client)
                if headers.get("expect", "").lower() == "100-continue":
                    # The fault is chosen with the body in hand, before the server hears a word.
                    client.send(b"HTTP/1.1 100 Continue\r\n\r\n")
                body = _read_body(client, headers)
                self.requests.append((method, target))
                fault = self._choose(Request(method, target, headers, body))
                if fault == DROP_REQUEST:
                    return
                injected = isinstance(fault, Reply)
                for _ in range(fault.forward if injected else 1 + (fault == REPEAT_REQUEST)):
                    if server and (last or not server.idle()):
                        server.close()
                        server = None
                    server = server or self._connect()
                    # A server may refuse, and hang up, before it has read the whole body.
                    with suppress(ConnectionError):
                        server.send(head + body)
                    reply, last = _read_reply(server, method)
                if injected:
                    reply = fault.encode(method)
                if stale:
                    client.send(stale)
                if fault == SWALLOW_REPLY:
                    client.file.read()
                    return
                stale = self._deliver(client, reply, fault)
        finally:
            if server:
                server.close()


# The letters and numbers below are those of "Message Formats" in PostgreSQL's manual.
_ENCRYPTION_REQUESTS = {(80877103).to_bytes(4), (80877104).to_bytes(4)}


def _read_message(peer):
    head = peer.read(5)
    return head[:1], head + peer.read(int.from_bytes(head[1:]) - 4)


def _strings(message):
    return [part.decode(errors="replace") for part in message[5:].split(b"\0", 2)[:2]]


class PostgresProxy(_Proxy):
    """An exchange that prepares a statement without running it reads `PREPARE <its text>`."""

    def _converse(self, client):
        while True:
            length = client.read(4)
            startup = client.read(int.from_bytes(length) - 4)
            if startup not in _ENCRYPTION_REQUESTS:
                break
            client.send(b"N")
        server, faults = self._connect(), deque()
        # A thread each way, since COPY, pipelines and NOTIFY do not take turns.
        replies = threading.Thread(target=self._replies, args=[client, server, faults], daemon=True)
        replies.start()
        try:
            server.send(length + startup)
            self._queries(client, server, faults)
        finally:
            server.hang_up()
            replies.join()
            server.close()

    def _queries(self, client, server, faults):
        statements, held, parsed, run = {}, [], [], []
        while True:
            kind, message = _read_message(client)
            held.append(message)
            if kind == b"P":
                name, sql = _strings(message)
                statements[name] = sql
                parsed.append(f"PREPARE {sql}")
            elif kind == b"B":
                run.append(statements.get(_strings(message)[1], ""))
            elif kind == b"Q":
                run.append(_strings(message)[0])
            if kind in b"QS":
                sql = "; ".join(run or parsed)
                parsed, run = [], []
                self.requests.append(sql)
                fault = self._choose(sql)
                if fault == DROP_REQUEST:
                    return
                if fault == REPEAT_REQUEST or isinstance(fault, Reply):
                    raise ValueError(f"{fault!r} is a fault of HTTP only")
                faults.append(fault)
            if kind not in b"PBDEC":
                server.send(b"".join(held))
                held = []

    def _replies(self, client, server, faults):
        held, stale = [], b""
        with suppress(OSError, EOFError):
            while True:
                kind, message = _read_message(server)
                held.append(message)
                if faults and kind == b"Z":
                    fault = faults.popleft()
                    if stale:
                        client.send(stale)
                    if fault == SWALLOW_REPLY:
                        return
                    stale = self._deliver(client, b"".join(held), fault)
                    held = []
                elif not faults or kind == b"G":
                    client.send(b"".join(held))
                    held = []
        client.hang_up()
