"""LanceDB connections to blobd whose tables have a working `fetch_blob_ranges`.

>>> db = blobd.lancedb.connect("db://main", host_override="http://127.0.0.1:7460")
>>> db.open_table("videos").fetch_blob_ranges("video", [(row_id, offset, length)])

From release 0.42.1, LanceDB sends that request itself, and these are its own connections. For older
releases, the tables send it from here.
"""

import os
import re
from typing import Any

try:
    import lancedb
except ModuleNotFoundError as error:
    if error.name != "lancedb":
        raise
    raise ModuleNotFoundError(
        "blobd.lancedb needs LanceDB: pip install 'blobd[lancedb]'", name="lancedb"
    ) from None

from blobd import _lancedb_ranges

__all__ = ["connect", "connect_async"]

_DEFAULT_HOST = "http://127.0.0.1:7460"
# LanceDB insists on a key, whether or not the server has any.
_NO_KEY = "none"
_SENDS_RANGES = tuple(map(int, re.findall(r"\d+", lancedb.__version__)[:3])) >= (0, 42, 1)


def _key(given: str | None) -> str:
    return (os.environ.get("BLOBD_API_KEY", "") if given is None else given).strip() or _NO_KEY


def connect(
    uri: str = "db://main",
    *,
    api_key: str | None = None,
    host_override: str = _DEFAULT_HOST,
    **options: Any,
) -> lancedb.DBConnection:
    """As `lancedb.connect`, which gets the other options. `db://NAME` names a blobd database.

    `api_key` is by default $BLOBD_API_KEY.
    """
    api_key = _key(api_key)
    server = _lancedb_ranges.Server.of(uri, api_key, host_override, options.get("client_config"))
    connection = lancedb.connect(uri, api_key=api_key, host_override=host_override, **options)
    return connection if _SENDS_RANGES else server.adopt(connection, _lancedb_ranges.Connection)


async def connect_async(
    uri: str = "db://main",
    *,
    api_key: str | None = None,
    host_override: str = _DEFAULT_HOST,
    **options: Any,
) -> lancedb.AsyncConnection:
    """As `lancedb.connect_async`; see `connect`."""
    api_key = _key(api_key)
    server = _lancedb_ranges.Server.of(uri, api_key, host_override, options.get("client_config"))
    connection = await lancedb.connect_async(
        uri, api_key=api_key, host_override=host_override, **options
    )
    if _SENDS_RANGES:
        return connection
    return server.adopt(connection, _lancedb_ranges.AsyncConnection)
