"""Tables that between them hold every kind of blob, with the bytes that each row should give."""

import random
from pathlib import Path

import lance
import pyarrow as pa

from tests.support.lance_tables import blob_field, payloads, rows, write

# Each has the columns `id`, which counts from 0, and `blob`.
FLAT = ["v2", "stable", "legacy20", "legacy21", "mixed", "managed", "clone", "bases"]
FLAT += ["external", "under_base"]


def blob_lists(lists: list[list[bytes | None] | None]) -> pa.Array:
    offsets = [0]
    for items in lists:
        offsets.append(offsets[-1] + len(items or []))
    blobs = lance.blob_array([blob for items in lists for blob in items or []])
    mask = pa.array([items is None for items in lists])
    return pa.ListArray.from_arrays(offsets, blobs, pa.list_(blob_field("item")), mask=mask)


class Zoo:
    """The tables are in `root`, and point into `files`. `blobs[table][id]` is a row's blob."""

    def __init__(self, directory: Path) -> None:
        self.root, self.files = directory / "zoo é", directory / "files"
        self.root.mkdir()
        self.files.mkdir()
        self.config = {"allowed_prefixes": [str(self.files)]}
        self.blobs: dict[str, dict[int, bytes | None]] = {}
        self.file, self.empty = self.files / "a b" / "é%20#?+.bin", self.files / "empty"
        self.content = random.Random(0).randbytes(1000)
        self.file.parent.mkdir()
        self.file.write_bytes(self.content)
        self.empty.touch()
        self._add_own()
        self._add_external()
        self._add_nested()

    def path(self, table: str) -> Path:
        return self.root / f"{table}.lance"

    def _values(self, table: str) -> list[bytes | None]:
        seed = len(self.blobs)
        values = [b"", b"A", None, b"B", random.Random(seed).randbytes(300), *payloads(35, seed)]
        self.blobs[table] = dict(enumerate(values))
        return values

    def _add_own(self) -> None:
        source = write(self.path("v2"), self._values("v2"), max_rows_per_file=15)
        write(self.path("legacy20"), self._values("legacy20"), "2.0")
        write(self.path("legacy21"), self._values("legacy21"), "2.1")
        lance.write_dataset(rows(self._values("managed"), managed=True), self.path("managed"))

        stable = write(
            self.path("stable"),
            self._values("stable"),
            enable_stable_row_ids=True,
            max_rows_per_file=15,
        )
        stable.delete("id % 7 = 5")
        self.blobs["stable"] = {i: blob for i, blob in self.blobs["stable"].items() if i % 7 != 5}

        values = self._values("mixed")
        write(self.path("mixed"), values[:20], "2.0")
        more = rows(values[20:], 20, legacy=True)
        lance.write_dataset(more, self.path("mixed"), mode="append", data_storage_version="2.2")

        clone = source.shallow_clone(self.path("clone"), source.version)
        lance.write_dataset(rows([b"own" * 100], 40), clone, mode="append")
        self.blobs["clone"] = self.blobs["v2"] | {40: b"own" * 100}

        bases = [
            lance.DatasetBasePath(f"{self.files}/plain", name="plain"),
            lance.DatasetBasePath(f"{self.files}/table", name="table", is_dataset_root=True),
        ]
        options = {"initial_bases": bases, "target_bases": ["plain", "table"]}
        write(self.path("bases"), self._values("bases"), max_rows_per_file=20, **options)

    def _add_external(self) -> None:
        uri = self.file.as_uri()
        values = [uri, lance.Blob.from_uri(uri, 10, 20), None, b"own", self.empty.as_uri()]
        base = lance.DatasetBasePath(self.files.as_uri(), name="files")
        write(self.path("external"), values, allow_external_blob_outside_bases=True)
        write(self.path("under_base"), values, initial_bases=[base])
        expected = dict(enumerate([self.content, self.content[10:30], None, b"own", b""]))
        self.blobs |= {"external": expected, "under_base": expected}

    def _add_nested(self) -> None:
        """`info.blob` is null in row 1 because `info` is. `frames` is a list of blobs."""
        self.infos = [b"i" * 20, None, None, b"", b"j" * 300]
        self.frames = [[b"a", None, b"b" * 300], None, [], [b""], [b"c" * 20, b"d"]]
        info = pa.StructArray.from_arrays(
            [pa.array(list("vwxyz")), lance.blob_array(self.infos)],
            fields=[pa.field("name", pa.string()), blob_field()],
            mask=pa.array([False, True, False, False, False]),
        )
        table = pa.table({"id": range(5), "info": info, "frames": blob_lists(self.frames)})
        lance.write_dataset(table, self.path("nested"), max_rows_per_file=3)

    def row_ids(self, table: str) -> dict[int, int]:
        """By `id`."""
        keys = lance.dataset(self.path(table)).to_table(columns=["id"], with_row_id=True)
        return dict(zip(keys["id"].to_pylist(), keys["_rowid"].to_pylist(), strict=True))


def read_blobs(dataset: lance.LanceDataset, column: str = "blob") -> list[bytes | None]:
    """Through pylance, in table order."""
    return [data for _, data in dataset.read_blobs(column, indices=list(range(len(dataset))))]
