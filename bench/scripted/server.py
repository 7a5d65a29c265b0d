"""HTTP on loopback, on bare sockets so that a reply can break off anywhere and the server adds little time."""

from __future__ import annotations

import http.client
import json
import socket
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from io import BufferedReader
from typing import Any

Json = dict[str, Any]

HOST = "127.0.0.1"
BASE_PATH = "/v1"
JSON = {"content-type": "application/json"}
EVENT_STREAM = {"content-type": "text/event-stream"}
BYTES_PER_TOKEN = 4
RESTART_SECONDS = 0.4


@dataclass
class Times:
    """From `time.perf_counter`. The server fills in the later ones as they happen."""

    arrived: float = field(default_factory=time.perf_counter)  # The request's last byte.
    answered: float = 0.0  # The reply's body, without its trailer.
    hung_up: float = 0.0  # On a silent stream.


@dataclass
class Request:
    method: str
    path: str
    headers: Mapping[str, str]  # The names are in lower case.
    raw: bytes
    times: Times = field(default_factory=Times)

    @property
    def purpose(self) -> str:
        """Empty unless the client is untilmet."""
        return self.headers.get("x-untilmet-purpose", "")

    @cached_property
    def body(self) -> Json:
        """Parsed on demand, because that takes longer than much of what is timed."""
        return dict(json.loads(self.raw))

    @property
    def tokens(self) -> int:
        return len(self.raw) // BYTES_PER_TOKEN


class Ending(Enum):
    WHOLE = auto()
    CUT = auto()
    SILENT = auto()  # Until the client hangs up.
    RESTART = auto()


@dataclass(frozen=True)
class Reply:
    """A body of bytes goes out whole, in one write. One of pieces is streamed, and then ends as `ending` says."""

    body: bytes | Iterable[bytes]
    ending: Ending = Ending.WHOLE
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=EVENT_STREAM.copy)
    trailer: bytes = b""  # Closes a stream that ends whole.

    @property
    def pieces(self) -> Iterable[bytes]:
        return [self.body] if isinstance(self.body, bytes) else self.body


Script = Callable[[Request], Reply]


def json_reply(content: object, status: int = 200) -> Reply:
    return Reply(json.dumps(content).encode(), status=status, headers=JSON)


def named_events(*events: Json) -> Reply:
    """A whole stream in one write, in which each event is named after its `type`."""
    return Reply("".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events).encode())


def error(status: int, message: str) -> Reply:
    return json_reply({"error": {"message": message}}, status)


def _head(reply: Reply, framing: str) -> bytes:
    headers = [f"{name}: {value}" for name, value in reply.headers.items()]
    return "\r\n".join([f"HTTP/1.1 {reply.status} -", *headers, framing, "", ""]).encode("latin-1")


def _chunk(data: bytes) -> bytes:
    # An empty chunk would end the stream.
    return data and b"%x\r\n%b\r\n" % (len(data), data)


def _read_request(reader: BufferedReader) -> Request | None:
    """Returns None once the client has hung up."""
    words = reader.readline().decode("latin-1").split()
    headers = {name.lower(): value for name, value in http.client.parse_headers(reader).items()}
    length = int(headers.get("content-length", 0))
    raw = reader.read(length)
    return Request(words[0], words[1], headers, raw) if len(words) == 3 and len(raw) == length else None


def _bound(port: int) -> socket.socket:
    listener = socket.socket()
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    listener.bind((HOST, port))
    return listener


class _Server:
    def __init__(self, script: Script) -> None:
        self._script = script
        self._listener = _bound(0)
        self.port: int = self._listener.getsockname()[1]
        self._connections: set[socket.socket] = set()
        self._listen()

    def close(self) -> None:
        for open_socket in [self._listener, *self._connections]:
            with suppress(OSError):
                open_socket.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _restart(self) -> None:
        self.close()
        # Bound but not listening: connections are refused, and the port stays ours.
        self._listener = _bound(self.port)
        time.sleep(RESTART_SECONDS)
        self._listen()

    def _listen(self) -> None:
        self._listener.listen()
        threading.Thread(target=self._accept, args=(self._listener,), daemon=True).start()

    def _accept(self, listener: socket.socket) -> None:
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=(listener.accept()[0],), daemon=True).start()

    def _serve(self, connection: socket.socket) -> None:
        self._connections.add(connection)
        # The client may hang up at any point.
        with suppress(ConnectionError), connection, connection.makefile("rb") as reader:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while self._answer(connection, reader):
                pass
        self._connections.discard(connection)

    def _answer(self, connection: socket.socket, reader: BufferedReader) -> bool:
        """Returns whether the connection can take another request."""
        request = _read_request(reader)
        if request is None:
            return False
        reply = self._script(request)
        if isinstance(reply.body, bytes):
            connection.sendall(_head(reply, f"content-length: {len(reply.body)}") + reply.body)
            request.times.answered = time.perf_counter()
            return True

        connection.sendall(_head(reply, "transfer-encoding: chunked"))
        for piece in reply.body:
            connection.sendall(_chunk(piece))
        request.times.answered = time.perf_counter()
        if reply.ending is Ending.WHOLE:
            connection.sendall(_chunk(reply.trailer) + b"0\r\n\r\n")
        elif reply.ending is Ending.SILENT:
            with suppress(ConnectionError):
                connection.recv(1)
            request.times.hung_up = time.perf_counter()
        elif reply.ending is Ending.RESTART:
            self._restart()
        return reply.ending is Ending.WHOLE


@contextmanager
def serve(script: Script) -> Iterator[str]:
    """Answer requests for the length of a `with` block, and yield the base URL, which ends in /v1.

    Each connection has its own thread, so a script that keeps state needs a lock.
    """
    with closing(_Server(script)) as server:
        yield f"http://{HOST}:{server.port}{BASE_PATH}"
