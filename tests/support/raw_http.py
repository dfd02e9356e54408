"""HTTP/1.1 on a bare socket, for what a real client would not send."""

import http.client
import json
import socket
from dataclasses import dataclass
from urllib.parse import urlsplit

import pyarrow as pa

from tests.support import SANITIZERS
from tests.support.daemon import Daemon

TIMEOUT = 180 if SANITIZERS == "thread" else 30


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def json(self):
        return json.loads(self.body)

    def arrow(self) -> pa.Table:
        assert self.status == 200, self.body
        assert self.body.endswith(b"\xff\xff\xff\xff\0\0\0\0")
        table = pa.ipc.open_stream(self.body).read_all()
        table.validate(full=True)
        return table

    @property
    def error(self) -> str:
        return self.json()["error"]


def encode(method: str, path: str, body: object = None, headers: dict | None = None) -> bytes:
    """A body that is not bytes becomes JSON. A header whose value is None is left out."""
    data = b"" if body is None else body if isinstance(body, bytes) else json.dumps(body).encode()
    fields = {"Host": "localhost", "Content-Length": len(data) or None} | (headers or {})
    lines = [f"{name}: {value}\r\n" for name, value in fields.items() if value is not None]
    return f"{method} {path} HTTP/1.1\r\n{''.join(lines)}\r\n".encode() + data


class Connection:
    def __init__(self, daemon: Daemon, over: socket.socket | None = None) -> None:
        url = urlsplit(daemon.http_url)
        self.socket = over or socket.create_connection((url.hostname, url.port), timeout=TIMEOUT)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.input = self.socket.makefile("rb")

    def send(self, data: bytes) -> None:
        self.socket.sendall(data)

    def head(self) -> Reply:
        """The next reply, without reading its body."""
        version, status, _ = self.input.readline().split(b" ", 2)
        assert version == b"HTTP/1.1"
        return Reply(int(status), http.client.parse_headers(self.input), b"")

    def _exactly(self, size: int) -> bytes:
        data = self.input.read(size)
        if len(data) < size:
            raise ConnectionError("the reply was cut short")
        return data

    def body(self, head: Reply) -> bytes:
        if head.headers["transfer-encoding"] != "chunked":
            return self._exactly(int(head.headers.get("content-length", 0)))
        chunks = []
        while not chunks or chunks[-1]:
            line = self._exactly(1) + self.input.readline()
            chunks.append(self._exactly(int(line, 16)))
            assert self._exactly(2) == b"\r\n"
        return b"".join(chunks)

    def reply(self) -> Reply:
        reply = self.head()
        reply.body = self.body(reply)
        return reply

    def request(self, method: str, path: str, body: object = None, headers=None) -> Reply:
        self.send(encode(method, path, body, headers))
        return self.head() if method == "HEAD" else self.reply()

    def is_closed(self) -> bool:
        """Waits for the next byte, or the end."""
        return self.input.read(1) == b""

    def close(self) -> None:
        self.input.close()
        self.socket.close()

    def __enter__(self) -> "Connection":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def request(daemon: Daemon, method: str, path: str, body: object = None, headers=None) -> Reply:
    with Connection(daemon) as connection:
        return connection.request(method, path, body, headers)
