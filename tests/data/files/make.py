"""Writes the integers_*.lance data files. tests/unit/lance/values_test.c has the same formulas."""

from pathlib import Path

import pyarrow as pa
from lance.file import LanceFileWriter

ROWS = 2500


def scatter(i: int) -> int:
    return (i + 1) * 0x9E3779B97F4A7C15 % 2**64


COLUMNS = [
    (lambda i: 3 * i, {}),
    (lambda i: 7, {}),
    (lambda i: i // 300, {"dict-divisor": "100000"}),
    (lambda i: scatter(i % 5), {}),
    (lambda i: scatter(i % 1100) >> 40, {"dict-divisor": "2", "dict-size-ratio": "1.0"}),
    (lambda i: 2**63 + i, {"compression": "zstd", "bss": "on"}),
    (lambda i: 2**63 + i, {"compression": "lz4", "bss": "off"}),
    (lambda i: i, {"structural-encoding": "fullzip"}),
]

for version in ["2.0", "2.1", "2.2"]:
    columns = COLUMNS[:2] if version == "2.0" else COLUMNS
    schema = pa.schema(
        pa.field(
            f"c{n}", pa.uint64(), metadata={f"lance-encoding:{k}": v for k, v in hints.items()}
        )
        for n, (_, hints) in enumerate(columns)
    )
    table = pa.table([list(map(value, range(ROWS))) for value, _ in columns], schema=schema)
    path = Path(__file__).with_name(f"integers_{version.replace('.', '_')}.lance")
    with LanceFileWriter(str(path), schema, version=version) as writer:
        writer.write_batch(table)
