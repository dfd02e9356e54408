"""External references to blobs, in the Arrow form that Lance writes from."""

from typing import Any

import pyarrow as pa

from blobd._native import Buffer

_EXTENSION = "lance.blob.v2"
_STORAGE = pa.struct(
    {"data": pa.large_binary(), "uri": pa.string(), "position": pa.uint64(), "size": pa.uint64()}
)
# Keeps a chunk's URIs far below the 2 GiB that a string array holds.
_CHUNK_ROWS = 1 << 16


class _BlobType(pa.ExtensionType):  # type: ignore[misc]
    """Never registered, because pylance and LanceDB register their own under this name."""

    def __init__(self) -> None:
        super().__init__(_STORAGE, _EXTENSION)

    def __arrow_ext_serialize__(self) -> bytes:
        return b""

    @classmethod
    def __arrow_ext_deserialize__(cls, storage_type: Any, serialized: bytes) -> "_BlobType":
        return cls()


def _blob_type() -> Any:
    """The registered type if there is one: only that equals the type of a table's column."""
    ours = _BlobType()
    found = pa.ipc.read_schema(pa.schema({"blob": ours}).serialize()).field(0).type
    return found if isinstance(found, pa.BaseExtensionType) else ours


def _storage(is_null: Any, positions: Any, sizes: Any, uris: Any) -> Any:
    import pyarrow.compute as pc  # slow to import, and needed nowhere else

    # Lance takes a size of 0 for the whole object, so an empty blob has to be data.
    is_empty = pc.equal(sizes, pa.scalar(0, pa.uint64()))
    data = pc.if_else(pc.and_not(is_empty, is_null), pa.scalar(b"", pa.large_binary()), None)
    uris = pa.concat_arrays([uris]).cast(pa.string())
    parts = [pc.if_else(is_empty, None, part) for part in (uris, positions, sizes)]
    return pa.StructArray.from_arrays([data, *parts], fields=list(_STORAGE), mask=is_null)


def _last_name(path: str) -> str:
    """Of a dotted path, in which a name may stand in backticks."""
    start = 0
    is_quoted = False
    for i, character in enumerate(path):
        is_quoted ^= character == "`"
        if character == "." and not is_quoted:
            start = i + 1
    name = path[start:]
    return name[1:-1].replace("``", "`") if name.startswith("`") else name


def references_table(column: str, version: int, count: int, *buffers: Buffer) -> pa.Table:
    def array(kind: Any, *parts: Buffer) -> Any:
        return pa.Array.from_buffers(kind, count, [None, *map(pa.py_buffer, parts)])

    row_ids, nulls, positions, sizes, uri_offsets, uris = buffers
    parts = [
        array(pa.uint8(), nulls).cast(pa.bool_()),
        array(pa.uint64(), positions),
        array(pa.uint64(), sizes),
        array(pa.large_string(), uri_offsets, uris),
    ]
    blob_type = _blob_type()
    chunks = [
        blob_type.wrap_array(_storage(*(part.slice(at, _CHUNK_ROWS) for part in parts)))
        for at in range(0, count, _CHUNK_ROWS)
    ]
    columns = [
        array(pa.uint64(), row_ids),
        pa.repeat(pa.scalar(version, pa.uint64()), count),
        pa.chunked_array(chunks, blob_type),
    ]
    return pa.table(columns, names=["source_row_id", "source_version", _last_name(column)])
