"""Writes the tables that the SQL target queries: python -m tests.fuzz.tables.make."""

import shutil
from pathlib import Path

import lance

from tests.support.expressions import sample_table
from tests.support.sql_oracle import items, owners

every_type = sample_table()
videos = lance.blob_array([b"v" * i if i % 5 else None for i in range(len(every_type))])
TABLES = {
    "t": every_type.append_column(lance.blob_field("video"), videos),
    "r": items(12),
    "o": owners(6),
    "e": owners().slice(0, 0),
}

for name, rows in TABLES.items():
    path = Path(__file__).with_name(f"{name}.lance")
    shutil.rmtree(path, ignore_errors=True)
    lance.write_dataset(rows, path, data_storage_version="2.2")
    shutil.rmtree(path / "_transactions", ignore_errors=True)
