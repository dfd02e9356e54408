"""The two ways to read a batch, behind one signature."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import blobd
import lance

from tests.bench.data import COLUMN, Batch

Read = Callable[[Batch], Sequence[Any]]


@dataclass(frozen=True)
class Blobd:
    address: str
    table: str

    def open(self) -> Read:
        table = blobd.connect(self.address).open_table(self.table)
        return lambda batch: table.fetch_blob_ranges(COLUMN, batch)

    @staticmethod
    def payloads(result: Any) -> list[bytes]:
        return result.to_pylist()


@dataclass(frozen=True)
class Pylance:
    uri: str
    storage_options: dict[str, str] | None = None
    io_threads: int | None = None
    preserve_order: bool = True
    whole_blobs: bool = False

    def open(self) -> Read:
        """The thread count is a setting of the process: it holds until the next call of this."""
        os.environ.pop("LANCE_IO_THREADS", None)
        if self.io_threads is not None:
            os.environ["LANCE_IO_THREADS"] = str(self.io_threads)
        dataset = lance.dataset(self.uri, storage_options=self.storage_options)
        if self.whole_blobs:
            return lambda batch: dataset.read_blobs(COLUMN, addresses=[row for row, _, _ in batch])
        return lambda batch: dataset.read_blob_ranges(
            COLUMN, batch, selector="addresses", preserve_order=self.preserve_order
        )

    def payloads(self, result: Any) -> list[bytes]:
        return [item[-1] for item in (result if self.whole_blobs else sorted(result))]

    def __str__(self) -> str:
        call = (
            "read_blobs" if self.whole_blobs else "ordered" if self.preserve_order else "unordered"
        )
        return f"{call}, {self.io_threads or 'default'} I/O threads"
