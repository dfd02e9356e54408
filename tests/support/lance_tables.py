"""Writes tables with pylance, compares blobd's answers with pylance's, and forges manifests."""

import random
import struct
from collections.abc import Callable, Sequence
from pathlib import Path

import lance
import pyarrow as pa

from tests.support import SAMPLES

LEGACY_MARK = {"lance-encoding:blob": "true"}


def payloads(count: int, seed: int = 0) -> list[bytes | None]:
    """Nulls, empties, and sizes that `rows` stores inline, packed and dedicated."""
    rng = random.Random(seed)
    sizes = rng.choices([None, 0, 8, 60, 300], weights=[10, 5, 50, 33, 2], k=count)
    return [None if size is None else rng.randbytes(size) for size in sizes]


def blob_field(name: str = "blob") -> pa.Field:
    return lance.blob_field(name, inline_size_threshold=16, dedicated_size_threshold=256)


def rows(values: Sequence, first_id: int = 0, *, legacy: bool = False, managed: bool = False):
    """A table of the columns `id` and `blob`."""
    if legacy:
        field = pa.field("blob", pa.large_binary(), metadata=LEGACY_MARK)
        blobs = pa.array(values, pa.large_binary())
    else:
        field, blobs = blob_field(), lance.blob_array(values)
    metadata = {"lance.blob.managed": "true"} if managed else None
    schema = pa.schema([("id", pa.int64()), field], metadata=metadata)
    return pa.table([pa.array(range(first_id, first_id + len(values))), blobs], schema=schema)


def write(path: Path, values: Sequence, version: str = "2.2", **options) -> lance.LanceDataset:
    """Creates a table, or with mode="append" adds to one. Before 2.2 the blobs are legacy ones."""
    data = rows(values, legacy=version < "2.2")
    return lance.write_dataset(data, path, data_storage_version=version, **options)


def read_all(table, column: str = "blob") -> list[bytes | None]:
    count = table.describe().row_count
    return table.fetch_blobs(column, range(count), selector="indices").to_pylist()


def assert_same(table, dataset: lance.LanceDataset, column: str = "blob") -> None:
    """Every blob, then seeded random ranges, by id, by address and by index."""
    keys = dataset.to_table(columns=[], with_row_id=True, with_row_address=True)
    indices = list(range(keys.num_rows))
    assert (table.version, table.describe().row_count) == (dataset.version, len(indices))
    expected = [data for _, data in dataset.read_blobs(column, indices=indices)]
    sizes = [None if data is None else len(data) for data in expected]
    rng = random.Random(len(indices))
    for selector, numbers in [
        ("ids", keys["_rowid"].to_pylist()),
        ("addresses", keys["_rowaddr"].to_pylist()),
        ("indices", indices),
    ]:
        assert table.fetch_blobs(column, numbers, selector=selector).to_pylist() == expected
        assert table.blob_sizes(column, numbers, selector=selector).to_pylist() == sizes
        requests = []
        for index in rng.choices(indices, k=64):
            offset = rng.randint(0, sizes[index] or 0)
            requests.append((numbers[index], offset, rng.randint(0, (sizes[index] or 0) - offset)))
        theirs = [
            data for *_, data in dataset.read_blob_ranges(column, requests, selector=selector)
        ]
        assert table.fetch_blob_ranges(column, requests, selector=selector).to_pylist() == theirs


def sample(name: str) -> Path:
    return SAMPLES / f"{name}.lance"


def _take_varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while True:
        value |= (data[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 0x80:
            return value, at


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)


class Message(dict):
    """A protobuf message without a schema: each field number has a list of ints or of bytes."""

    def __init__(self, data: bytes = b"") -> None:
        at = 0
        while at < len(data):
            tag, at = _take_varint(data, at)
            value, at = _take_varint(data, at)
            if tag & 7 == 2:
                value, at = data[at : at + value], at + value
            self.setdefault(tag >> 3, []).append(value)

    def __bytes__(self) -> bytes:
        return b"".join(
            _varint(number << 3) + _varint(value)
            if isinstance(value, int)
            else _varint(number << 3 | 2) + _varint(len(value)) + value
            for number, values in self.items()
            for value in values
        )

    def put(self, path: Sequence[int], value: int | bytes) -> "Message":
        """Sets a field, reaching it through the first message under each number before it."""
        number, *rest = path
        if rest:
            self[number][0] = bytes(Message(self[number][0]).put(rest, value))
        else:
            self[number] = [value]
        return self


# Paths for Message.put() within a manifest.
FRAGMENTS = 2
READER_FLAGS = (9,)
DATA_FILE_PATH = (FRAGMENTS, 2, 1)
DATA_FILE_BASE = (FRAGMENTS, 2, 7)
BASE_PATH = (18, 4)


def latest_manifest(table: Path) -> Path:
    """Of a table with V2 manifest names."""
    return min((table / "_versions").glob("*.manifest"))


def read_manifest(table: Path) -> Message:
    data = latest_manifest(table).read_bytes()
    (offset,) = struct.unpack("<Q", data[-16:-8])
    return Message(data[offset + 4 : -16])


def forge_manifest(table: Path, change: Callable[[Message], object]) -> None:
    manifest = read_manifest(table)
    change(manifest)
    path, body = latest_manifest(table), bytes(manifest)
    data = path.read_bytes()
    (offset,) = struct.unpack("<Q", data[-16:-8])
    path.write_bytes(data[:offset] + struct.pack("<I", len(body)) + body + data[-16:])
