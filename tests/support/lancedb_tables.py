"""A database for the tests that compare LanceDB through blobd with LanceDB on the files."""

import datetime
import decimal
import random
from pathlib import Path

import lance
import pyarrow as pa

from tests.support import lance_tables

CLIP = pa.struct([("offset", pa.uint64()), ("length", pa.uint64())])


def _videos(first: int, count: int) -> pa.Table:
    rng = random.Random(first)
    ids = range(first, first + count)
    sizes = [[None, 0, 12, 200, 5000, 300_000][i % 6] for i in ids]
    clips = [
        None if size is None else [{"offset": size // n, "length": size // 3} for n in (2, 7)]
        for size in sizes
    ]
    schema = pa.schema(
        [
            pa.field("id", pa.int64(), nullable=False),
            pa.field("title", pa.string(), metadata={"language": "fr"}),
            lance_tables.blob_field("video"),
            pa.field("clips", pa.list_(CLIP)),
            pa.field("My Size", pa.struct([("w", pa.int32())])),
        ],
        metadata={"owner": "tests"},
    )
    columns = [
        list(ids),
        [None if i % 7 == 3 else f"vidéo {i * 37 % 101}" for i in ids],
        lance.blob_array([None if size is None else rng.randbytes(size) for size in sizes]),
        clips,
        [{"w": i * 10} for i in ids],
    ]
    return pa.table(columns, schema=schema)


def write_videos(path: Path) -> None:
    """Main has three versions, the last with deletions; the branch dev leaves it at the first."""
    dataset = lance.write_dataset(_videos(0, 40), path, data_storage_version="2.2")
    dataset.tags.create("first", 1)
    branch = dataset.create_branch("dev")
    lance.write_dataset(_videos(500, 6), branch, mode="append")
    dataset.tags.create("on-dev", ("dev", 2))
    lance.write_dataset(_videos(40, 40), path, mode="append").delete("id % 10 = 9")


def write_types(path: Path) -> None:
    """One row with a value of each type, and one of nulls."""
    moment = datetime.datetime(2026, 1, 2, 3, 4, 5, 678000)
    values = {
        "null": (pa.null(), None),
        "bool": (pa.bool_(), True),
        "int8": (pa.int8(), -128),
        "uint64": (pa.uint64(), 2**64 - 1),
        "half": (pa.float16(), 1.5),
        "float": (pa.float32(), 0.1),
        "infinity": (pa.float64(), float("-inf")),
        "text": (pa.large_string(), 'a"\0\né'),
        "binary": (pa.binary(), b"\0\xff"),
        "fixed": (pa.binary(2), b"ab"),
        "date32": (pa.date32(), moment.date()),
        "date64": (pa.date64(), moment.date()),
        "time32": (pa.time32("ms"), moment.time()),
        "time64": (pa.time64("ns"), moment.time()),
        "naive": (pa.timestamp("us"), moment),
        "zoned": (pa.timestamp("ms", "Europe/Paris"), moment),
        "duration": (pa.duration("ms"), 1500),
        "decimal": (pa.decimal128(10, 3), decimal.Decimal("-0.05")),
        "wide": (pa.decimal256(60, 1), decimal.Decimal("9" * 50 + ".5")),
        "dictionary": (pa.dictionary(pa.int16(), pa.string()), "red"),
        "vector": (pa.list_(pa.float32(), 2), [1, 2.5]),
        "nested": (pa.large_list(pa.struct([('k"', pa.string())])), [{'k"': "\t"}, {'k"': None}]),
    }
    table = pa.table(
        {name: pa.array([value, None], kind) for name, (kind, value) in values.items()}
    )
    lance.write_dataset(table, path, data_storage_version="2.2")


def write_database(root: Path) -> Path:
    write_videos(root / "videos.lance")
    write_types(root / "types.lance")
    lance_tables.write(root / "abc.lance", [None, b"", b"abc"])
    lance_tables.write(root / "legacy.lance", [b"one", None, b"", b"three"], "2.1")
    lance_tables.write(root / "stable.lance", [b"a", b"b"], enable_stable_row_ids=True)
    lance_tables.write(root / "stable.lance", [b"c"], mode="append").delete("_rowid = 1")
    return root
