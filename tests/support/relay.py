"""A TCP relay on loopback that breaks connections at chosen bytes."""

import select
import socket
import socketserver
import threading
from contextlib import suppress


class _Handler(socketserver.BaseRequestHandler):
    def handle(self) -> None:
        relay, client = self.server, self.request
        relay.connections += 1
        budget = relay.cuts.pop(0) if relay.cuts else float("inf")
        with suppress(OSError), socket.create_connection(relay.target) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while budget > 0:
                source = select.select([client, server], [], [])[0][0]
                data = source.recv(1 << 16 if source is client else min(budget, 1 << 16))
                if not data:
                    return
                (server if source is client else client).sendall(data)
                if source is server:
                    budget -= len(data)


class Relay(socketserver.ThreadingTCPServer):
    """Each new connection takes the next of `cuts`, and ends after that many bytes of reply."""

    daemon_threads = True

    def __init__(self, address: str, cuts: list[int] | None = None) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        host, port = address.split(":")
        self.target = (host, int(port))
        self.cuts = cuts or []
        self.connections = 0
        self.address = f"127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.01,)).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()
