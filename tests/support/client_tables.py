"""A small table of known blobs, for the tests of the clients."""

from pathlib import Path

import lance
import pyarrow as pa


def pattern(row: int, size: int) -> bytes:
    """Byte i of the blob in `row` is (row + i) % 251. tests/e2e/c_client.c knows this too."""
    return (bytes(range(251)) * (size // 251 + 2))[row % 251 :][:size]


SIZES = [10, None, 0, 5000, 300_000, 5 << 20]
BLOBS = [None if size is None else pattern(row, size) for row, size in enumerate(SIZES)]


def write_blobs(path: Path, blobs: list, **options: object) -> lance.LanceDataset:
    """Writes the columns `id` and `data`."""
    schema = pa.schema([pa.field("id", pa.int64()), lance.blob_field("data")])
    table = pa.table([pa.array(range(len(blobs))), lance.blob_array(blobs)], schema=schema)
    return lance.write_dataset(table, path, data_storage_version="2.2", **options)
