"""`fetch_blob_ranges` for the LanceDB releases whose remote tables cannot send it.

LanceDB builds its own objects, so they are moved into subclasses afterwards. Its classes are left
as they are, and so is every connection that did not come from `blobd.lancedb`.
"""

import asyncio
import functools
import http.client
import json
import os
import ssl
import time
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar, cast
from urllib.parse import quote, urlsplit

import lancedb.db
import lancedb.remote.db
import lancedb.remote.table
import lancedb.table
import pyarrow as pa
from typing_extensions import override  # LanceDB depends on it, and insists on the mark

from blobd._errors import error_for
from blobd._requests import Ranges, pack_ranges

_T = TypeVar("_T")

# About 5 MiB of JSON at most, well inside the server's default limit.
_RANGES_PER_REQUEST = 65536
_TIMEOUT_SECONDS = 300
_RETRY_DELAYS = (0.5, 1.0)
_CODES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    413: "RESOURCE_EXHAUSTED",
    429: "RESOURCE_EXHAUSTED",
    501: "UNIMPLEMENTED",
    503: "UNAVAILABLE",
}
_SNAPSHOT = "x-lancedb-query-snapshot"


def _option(config: Any, name: str) -> Any:
    """LanceDB takes its configuration as objects or as dictionaries."""
    return config.get(name) if isinstance(config, dict) else getattr(config, name, None)


@dataclass(frozen=True)
class Tls:
    """What LanceDB's TlsConfig says. As there, the given authority is added to the system's."""

    ssl_ca_cert: str | None
    cert_file: str | None
    key_file: str | None
    assert_hostname: bool | None

    def context(self) -> ssl.SSLContext:
        files = filter(None, (self.ssl_ca_cert, self.cert_file, self.key_file))
        return _load_context(self, tuple(os.stat(file).st_mtime_ns for file in files))


@functools.lru_cache(maxsize=8)
def _load_context(tls: Tls, _modified: tuple[int, ...]) -> ssl.SSLContext:
    context = ssl.create_default_context()
    context.check_hostname = tls.assert_hostname is not False
    if tls.ssl_ca_cert:
        context.load_verify_locations(tls.ssl_ca_cert)
    if tls.cert_file:
        context.load_cert_chain(tls.cert_file, tls.key_file)
    return context


@dataclass(frozen=True)
class Server:
    url: str
    headers: dict[str, str] = field(repr=False)
    tls: Tls

    @staticmethod
    def of(uri: str, api_key: str, url: str, config: Any) -> "Server":
        if not uri.startswith("db://"):
            raise ValueError(f"the URI of a blobd database is db://NAME, not {uri!r}")
        extra = _option(config, "extra_headers")
        tls = Tls(*(_option(_option(config, "tls_config"), each.name) for each in fields(Tls)))
        headers = {"x-api-key": api_key, "x-lancedb-database": urlsplit(uri).netloc}
        return Server(url, headers | (extra or {}), tls)

    def adopt(self, made: object, kind: type[_T]) -> _T:
        made.__class__ = kind
        made.__dict__["_blobd"] = self
        return cast(_T, made)

    def fetch(self, table: str, selection: dict[str, Any], requests: Ranges) -> pa.LargeBinaryArray:
        packed = memoryview(pack_ranges(requests)).cast("Q")
        count = len(packed) // 3
        rows, offsets, lengths = (packed[i * count : (i + 1) * count] for i in range(3))
        path = f"{urlsplit(self.url).path}/v1/table/{quote(table, safe='')}/fetch_blob_ranges/"
        headers = self.headers | {"content-type": "application/json"}
        chunks = []
        for start in range(0, count, _RANGES_PER_REQUEST):
            ranges = [
                {"row_id": rows[i], "offset": offsets[i], "length": lengths[i]}
                for i in range(start, min(start + _RANGES_PER_REQUEST, count))
            ]
            body = json.dumps(selection | {"ranges": ranges}, separators=(",", ":"))
            headers[_SNAPSHOT], reply = self._post(path, headers, body)
            chunks += pa.ipc.open_stream(reply).read_all()["value"].chunks
        if len(chunks) == 1:
            return chunks[0]
        return pa.concat_arrays(chunks or [pa.array([], pa.large_binary())])

    def _post(self, path: str, headers: dict[str, str], body: str) -> tuple[str, bytes]:
        """The snapshot that was read, and the reply. Retries as LanceDB does by default."""
        for delay in (*_RETRY_DELAYS, None):
            status, snapshot, reply = self._post_once(path, headers, body)
            if status == 200:
                return snapshot, reply
            if delay is None or status not in (429, 503):
                break
            time.sleep(delay)
        try:
            message = json.loads(reply)["error"]
        except (ValueError, KeyError, TypeError):
            message = f"HTTP status {status} from {self.url}"
        raise error_for(_CODES.get(status, "INTERNAL"), message)

    def _post_once(self, path: str, headers: dict[str, str], body: str) -> tuple[int, str, bytes]:
        # A connection for each request is safe across threads and forks.
        url = urlsplit(self.url)
        connection = (
            http.client.HTTPSConnection(
                url.netloc, timeout=_TIMEOUT_SECONDS, context=self.tls.context()
            )
            if url.scheme == "https"
            else http.client.HTTPConnection(url.netloc, timeout=_TIMEOUT_SECONDS)
        )
        try:
            connection.request("POST", path, body, headers)
            response = connection.getresponse()
            return response.status, response.getheader(_SNAPSHOT, ""), response.read()
        except ssl.SSLCertVerificationError as error:
            message = f"the certificate of {self.url} is not trusted: {error.verify_message}"
            raise error_for("UNAUTHENTICATED", message) from error
        except (OSError, http.client.HTTPException) as error:
            raise error_for("UNAVAILABLE", f"no whole reply from {self.url}: {error!r}") from error
        finally:
            connection.close()


class Table(lancedb.remote.table.RemoteTable):
    _blobd: Server

    def fetch_blob_ranges(self, column: str, requests: Ranges) -> pa.LargeBinaryArray:
        # Asking for the version leaves checkouts and freshness to LanceDB.
        selection = {"column": column, "version": self.version, "branch": self.current_branch()}
        return self._blobd.fetch(self.name, selection, requests)

    def _wrap_branch_handle(self, *arguments: Any, **options: Any) -> "Table":
        return self._blobd.adopt(super()._wrap_branch_handle(*arguments, **options), Table)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"blobd": self._blobd}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._blobd = state["blobd"]


class Connection(lancedb.remote.db.RemoteDBConnection):
    _blobd: Server

    @override
    def open_table(self, *arguments: Any, **options: Any) -> Table:
        return self._blobd.adopt(super().open_table(*arguments, **options), Table)

    @override
    def create_table(self, *arguments: Any, **options: Any) -> Table:
        return self._blobd.adopt(super().create_table(*arguments, **options), Table)


class AsyncBranches(lancedb.table.AsyncBranches):
    _blobd: Server

    async def checkout(self, *arguments: Any, **options: Any) -> "AsyncTable":
        return self._blobd.adopt(await super().checkout(*arguments, **options), AsyncTable)


class AsyncTable(lancedb.table.AsyncTable):
    _blobd: Server

    async def fetch_blob_ranges(self, column: str, requests: Ranges) -> pa.LargeBinaryArray:
        version = await self.version()
        selection = {"column": column, "version": version, "branch": self.current_branch()}
        return await asyncio.to_thread(self._blobd.fetch, self.name, selection, requests)

    @property
    def branches(self) -> AsyncBranches:
        return self._blobd.adopt(super().branches, AsyncBranches)


class AsyncConnection(lancedb.db.AsyncConnection):
    _blobd: Server

    async def open_table(self, *arguments: Any, **options: Any) -> AsyncTable:
        return self._blobd.adopt(await super().open_table(*arguments, **options), AsyncTable)

    async def create_table(self, *arguments: Any, **options: Any) -> AsyncTable:
        return self._blobd.adopt(await super().create_table(*arguments, **options), AsyncTable)
