"""Writes the columns_*.lance data files and their manifests."""

import shutil
import tempfile
from pathlib import Path

import lance
import pyarrow as pa

ROWS = 1100  # just over a chunk
PAIR = pa.struct([("a", pa.int16()), ("b", pa.bool_())])
PACKED = {"packed": "true"}
ZIP = {"structural-encoding": "fullzip"}

# The first file version that has it, its type, its value in each row, and encoding options.
COLUMNS = [
    ("2.0", pa.string(), lambda i: f"é{i}" if i % 9 else None, {}),
    ("2.0", pa.string(), lambda i: "https://example.com/videos/" + "ab" * (i % 7) + str(i), {}),
    ("2.0", pa.large_string(), lambda i: ["x", "yy", None][i % 3], {}),
    ("2.0", pa.binary(), lambda i: b"%d" % i, {"compression": "zstd"}),
    ("2.0", pa.string(), lambda i: "z" * i if i % 99 == 0 else None, {"compression": "lz4"} | ZIP),
    ("2.0", pa.dictionary(pa.int8(), pa.string()), lambda i: [None, "p", "q"][i % 3], {}),
    ("2.0", pa.list_(PAIR), lambda i: [{"a": i, "b": None}] * (i % 3) if i % 5 else None, {}),
    ("2.0", pa.list_(pa.list_(pa.uint8())), lambda i: [[i % 7] * (5000 * (i == 9) + i % 2)], {}),
    ("2.0", pa.list_(pa.string()), lambda i: ["same"] * (i % 2), {}),
    ("2.0", pa.list_(pa.int8(), 2), lambda i: [i % 99, None] if i % 4 else None, {}),
    ("2.0", pa.list_(pa.int8(), 2), lambda i: [None, i % 99] if i % 4 else None, ZIP),
    ("2.0", pa.struct([("a", pa.int8()), ("b", pa.int16())]), lambda i: (i % 9, i), PACKED),
    ("2.0", pa.json_(), lambda i: None if i % 40 else f'{{"k":[{i},-1.5,"s",null]}}', {}),
    ("2.2", pa.struct([("a", pa.int8()), ("b", pa.string())]), lambda i: (1, str(i)), PACKED),
    ("2.2", pa.map_(pa.string(), pa.int8()), lambda i: [("k", i % 5)] * (i % 2), {}),
    ("2.2", pa.list_(PAIR, 2), lambda i: [None, (i % 3, True)] if i % 4 else None, {}),
]

for version in ["2.0", "2.1", "2.2"]:
    columns = [column[1:] for column in COLUMNS if column[0] <= version]
    schema = pa.schema(
        pa.field(f"c{n}", kind, metadata={f"lance-encoding:{k}": v for k, v in options.items()})
        for n, (kind, _, options) in enumerate(columns)
    )
    arrays = [pa.array(map(value, range(ROWS)), kind) for kind, value, _ in columns]
    stem = Path(__file__).with_name(f"columns_{version.replace('.', '_')}")
    with tempfile.TemporaryDirectory() as table:
        lance.write_dataset(pa.table(arrays, schema=schema), table, data_storage_version=version)
        for pattern in ["data/*.lance", "_versions/*.manifest"]:
            (file,) = Path(table).glob(pattern)
            shutil.copyfile(file, stem.with_suffix(file.suffix))
