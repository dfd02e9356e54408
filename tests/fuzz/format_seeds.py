"""Small files that pylance, pyarrow and blobd write, framed as the targets take them."""

import datetime
import decimal
import functools
import struct
import tempfile
from collections.abc import Iterator
from pathlib import Path

import lance
import pyarrow as pa

from tests.support.daemon import Daemon
from tests.support.raw_http import request

DATA = Path(__file__).parents[1] / "data"
PAIR = pa.struct([("a", pa.int16()), ("b", pa.bool_())])
VERSIONS = ["2.0", "2.1", "2.2"]
ZIP = {"structural-encoding": "fullzip"}
PACKED = {"packed": "true"}
DICTIONARY = {"dict-divisor": "2", "dict-size-ratio": "1.0"}
LARGEST = 12_000

# A type, its value in each row, how many rows it takes to get the encoding, and encoding options.
COLUMNS = [
    (pa.uint64(), lambda i: 3 * i, 1100, {}),
    (pa.int32(), lambda i: i if i % 3 else None, 1100, {}),
    (pa.int16(), lambda i: i if i % 3 else None, 9, {}),
    (pa.uint8(), lambda i: 7, 9, {}),
    (pa.int64(), lambda i: 7 if i % 2 else None, 9, {}),
    (pa.int32(), lambda i: None, 9, {}),
    (pa.null(), lambda i: None, 9, {}),
    (pa.int64(), lambda i: i // 300, 1100, {"dict-divisor": "100000"}),
    (pa.int64(), lambda i: (i % 5) << 50, 200, DICTIONARY),
    (pa.float64(), lambda i: i / 4, 600, {"compression": "zstd", "bss": "on"}),
    (pa.uint64(), lambda i: 2**63 + i, 600, {"compression": "lz4", "bss": "off"}),
    (pa.int32(), lambda i: i if i % 3 else None, 9, ZIP),
    (pa.bool_(), lambda i: [True, False, None][i % 3], 20, {}),
    (pa.decimal128(9, 2), decimal.Decimal, 5, {}),
    (pa.timestamp("us", "UTC"), lambda i: i, 5, {}),
    (pa.date32(), lambda i: datetime.date(2000, 1, 1 + i), 5, {}),
    (pa.binary(3), lambda i: b"ab%d" % i, 5, {}),
    (pa.string(), lambda i: f"é{i}" if i % 4 else None, 9, {}),
    (pa.string(), lambda i: "same", 9, {}),
    (pa.string(), lambda i: "https://example.com/videos/" * 9 + str(i), 140, {}),
    (pa.string(), lambda i: "https://example.com/videos/" * 40 + str(i), 34, ZIP),
    (pa.large_string(), lambda i: ["x", "yy", None][i % 3], 200, {}),
    (pa.binary(), lambda i: b"%d" % i * 50, 50, {"compression": "zstd"}),
    (pa.string(), lambda i: "z" * 40 * i if i % 2 else None, 9, {"compression": "lz4"} | ZIP),
    (pa.large_binary(), lambda i: b"z" * 40 * i, 5, {"compression": "zstd"} | ZIP),
    (pa.large_binary(), lambda i: b"z" * i if i % 3 else None, 5, {"blob": "true"}),
    (pa.dictionary(pa.int8(), pa.string()), lambda i: [None, "p", "q"][i % 3], 9, {}),
    (pa.list_(PAIR), lambda i: [{"a": i, "b": None}] * (i % 3) if i % 5 else None, 9, {}),
    (pa.list_(pa.list_(pa.uint8())), lambda i: [[i] * (5000 * (i == 3) + i % 2)], 6, {}),
    (pa.large_list(pa.string()), lambda i: ["same"] * (i % 2), 9, {}),
    (pa.list_(pa.string()), lambda i: [str(i), None][: i % 3], 9, ZIP),
    (pa.list_(pa.int8()), lambda i: [] if i % 2 else None, 9, {}),
    (pa.list_(pa.int8(), 2), lambda i: [i, None] if i % 4 else None, 9, {}),
    (pa.list_(pa.float32(), 2), lambda i: [None, i] if i % 4 else None, 9, ZIP),
    (pa.list_(PAIR, 2), lambda i: [None, (i, True)] if i % 4 else None, 9, {}),
    (PAIR, lambda i: (i, None) if i % 4 else None, 9, {}),
    (pa.struct([("a", pa.int8()), ("b", pa.int16())]), lambda i: (i, i), 9, PACKED),
    (pa.struct([("a", pa.int8()), ("b", pa.string())]), lambda i: (1, str(i)), 9, PACKED),
    (pa.map_(pa.string(), pa.int8()), lambda i: [("k", i)] * (i % 2), 9, {}),
    (pa.json_(), lambda i: f'{{"k":[{i},-1.5,"s",null,{{"t":true}}]}}' if i else None, 3, {}),
]


def part(content: bytes) -> bytes:
    return struct.pack("<H", len(content)) + content


def varint_of(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint_of(value >> 7)


def field(number: int, value: int | bytes) -> bytes:
    """One field of a protobuf message."""
    if isinstance(value, int):
        return varint_of(number << 3) + varint_of(value)
    return varint_of(number << 3 | 2) + varint_of(len(value)) + value


def message_of(manifest: Path) -> bytes:
    file = manifest.read_bytes()
    return file[int.from_bytes(file[-16:-8], "little") + 4 : -16]


def fields_of(message: bytes, wanted: int) -> Iterator[bytes]:
    """The length-delimited fields of one number in a protobuf message."""
    rest = iter(message)

    def varint() -> int:
        value = 0
        for position, byte in enumerate(rest):
            value |= (byte & 127) << 7 * position
            if byte < 128:
                break
        return value

    while tag := varint():
        value = varint()
        content = bytes(next(rest) for _ in range(value if tag & 7 == 2 else 0))
        if tag == wanted << 3 | 2:
            yield content


def can_store(version: str, column: pa.Field) -> bool:
    kind, metadata = column.type, column.metadata or {}
    if b"lance-encoding:blob" in metadata:
        return version < "2.2"
    if kind == PAIR:
        return version > "2.0"
    is_new = (
        pa.types.is_map(kind)
        or kind == pa.list_(PAIR, 2)
        or lance.blob_field("c").type == kind
        or (b"lance-encoding:packed" in metadata and kind[1].type == pa.string())
    )
    return version >= "2.2" or not is_new


def tables() -> Iterator[pa.Table]:
    for kind, value, rows, options in COLUMNS:
        metadata = {f"lance-encoding:{key}": text for key, text in options.items()}
        schema = pa.schema([pa.field("c", kind, metadata=metadata)])
        yield pa.table([pa.array(map(value, range(rows)), kind)], schema)
    blobs = lance.blob_array([b"abc", None, b"", b"x" * 70_000])
    yield pa.table([blobs], pa.schema([lance.blob_field("c")]))


def only_file(table: Path) -> tuple[bytes, bytes]:
    (manifest,), (file,) = table.glob("_versions/*.manifest"), table.glob("data/*.lance")
    return message_of(manifest), file.read_bytes()


@functools.cache
def written_by_pylance() -> list[tuple[bytes, bytes]]:
    found = []
    for table in tables():
        for version in VERSIONS:
            if can_store(version, table.field(0)):
                with tempfile.TemporaryDirectory() as directory:
                    lance.write_dataset(table, directory, data_storage_version=version)
                    found.append(only_file(Path(directory)))
    return found


@functools.cache
def written_by_blobd() -> list[tuple[bytes, bytes]]:
    """Of the tables that the daemon takes."""
    headers = {"content-type": "application/vnd.apache.arrow.stream"}
    with tempfile.TemporaryDirectory() as root, Daemon(Path(root)) as daemon:
        return [
            only_file(Path(root, f"t{n}.lance"))
            for n, table in enumerate(tables())
            if request(daemon, "POST", f"/v1/table/t{n}/create", stream(table), headers).status
            == 200
        ]


def taken_apart(message: bytes, file: bytes) -> bytes:
    """Without the file's own copy of the schema, which follows the pages and is never read."""
    table, buffers, count = struct.unpack_from("<8xQQ4xI", file, len(file) - 40)
    extents = struct.iter_unpack("<QQ", file[table : table + 16 * count])
    columns = b"".join(field(2, file[start : start + size]) for start, size in extents)
    needed = b"".join(field(n, part) for n in [1, 2] for part in fields_of(message, n))
    return field(1, needed) + columns + field(3, file[: struct.unpack_from("<Q", file, buffers)[0]])


def data_file() -> Iterator[bytes]:
    for n, (message, file) in enumerate(written_by_pylance() + written_by_blobd()):
        if len(file) < LARGEST:
            yield taken_apart(message, file)
        if len(file) < LARGEST and n % 20 == 0:
            yield field(1, message) + field(3, file)


def manifest() -> Iterator[bytes]:
    yield from (message for message, _ in (written_by_pylance() + written_by_blobd())[::3])
    for path in sorted(DATA.rglob("*.manifest")):
        yield from (seed for seed in (path.read_bytes(), message_of(path)) if len(seed) < 4000)
    yield from (path.read_bytes() for path in sorted(DATA.rglob("*.txn")))


def row_sets() -> Iterator[bytes]:
    for path in sorted(DATA.glob("v2_stable_ids.lance/_versions/*.manifest")):
        for fragment in fields_of(message_of(path), 2):
            yield from (struct.pack("<BI", 0, 10**6) + ids for ids in fields_of(fragment, 5))
    for path in sorted(DATA.glob("*/_deletions/*")):
        yield struct.pack("<BI", 1 if path.suffix == ".bin" else 2, 10**5) + path.read_bytes()
    # Roaring with one array container, and with one container of two runs.
    yield struct.pack("<BI2I2HI2H", 1, 0, 12346, 1, 0, 1, 16, 3, 9)
    yield struct.pack("<BIIB2H5H", 1, 0, 12347, 1, 0, 9, 2, 0, 4, 100, 4)


def stream(table: pa.Table, **options: object) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def arrow_ipc() -> Iterator[bytes]:
    others = [
        pa.array(["short", None, "longer than twelve bytes"], pa.string_view()),
        pa.array([b"short", b"longer than twelve bytes"], pa.binary_view()),
        pa.array([[1], None, [2, 3]], pa.list_view(pa.int8())),
        pa.array([1, None], pa.time32("s")),
        pa.array([1, None], pa.duration("ns")),
        pa.array([1, None], pa.decimal256(50, 1)),
        pa.chunked_array(pa.array(list(text)).dictionary_encode() for text in ["ab", "abc", "d"]),
    ]
    every = [table.slice(0, 6) for table in tables()] + [pa.table({"c": c}) for c in others]
    for n, table in enumerate(every):
        yield b"\0" + stream(table)
        packed = stream(table, compression=["zstd", "lz4"][n % 2], emit_dictionary_deltas=True)
        yield bytes([n % 16]) + packed


MAKERS = {maker.__name__: maker for maker in [data_file, manifest, row_sets, arrow_ipc]}
