"""Tables of known blobs, on local disk or on S3 behind a proxy, and daemons that serve them."""

import random
import uuid
from pathlib import Path

import lance
import pyarrow as pa

from tests.support.daemon import Daemon, wait_until
from tests.support.minio import Minio
from tests.support.proxy import Proxy

KIB = 1024
MIB = 1024 * KIB

Range = tuple[int, int, int]


class Site:
    """With no `minio`, tables stay in `directory`. Each has one fragment and the column `data`."""

    def __init__(self, directory: Path, minio: Minio | None = None) -> None:
        self.directory = directory
        self.minio = minio
        self.prefix = uuid.uuid4().hex
        self.proxy = Proxy(minio.endpoint) if minio else None
        self.blobs: dict[str, list[bytes | None]] = {}

    def add(self, name: str, sizes: list[int | None]) -> None:
        rng = random.Random(name)
        self.blobs[name] = [None if size is None else rng.randbytes(size) for size in sizes]
        schema = pa.schema([lance.blob_field("data")])
        path = self.directory / f"{name}.lance"
        lance.write_dataset(pa.table([lance.blob_array(self.blobs[name])], schema=schema), path)
        if self.minio:
            self.minio.upload(path, f"{self.prefix}/{path.name}")

    def serve(self, *flags: str, **options: object) -> Daemon:
        if self.minio is None:
            return Daemon(self.directory, *flags, **options)
        self.proxy.play()
        self.proxy.set_latency(0)
        self.proxy.clear()
        environment = self.minio.environment(self.proxy.endpoint)
        return Daemon(f"s3://{self.minio.bucket}/{self.prefix}", *flags, env=environment, **options)

    def expected(self, name: str, ranges: list[Range]) -> list[bytes | None]:
        blobs = self.blobs[name]
        return [
            blobs[row] and blobs[row][offset : offset + length] for row, offset, length in ranges
        ]

    def check(self, table: object, ranges: list[Range]) -> None:
        """Reads the ranges from a blobd.Table, and compares."""
        got = table.fetch_blob_ranges("data", ranges).to_pylist()
        is_exact = got == self.expected(table.name, ranges)  # spares pytest a diff of megabytes
        assert is_exact

    def random_ranges(self, name: str, count: int, seed: int) -> list[Range]:
        """Lengths of every magnitude, so that ranges overlap, touch, repeat and lie apart."""
        rng = random.Random(seed)
        ranges = []
        for row in rng.choices(range(len(self.blobs[name])), k=count):
            size = len(self.blobs[name][row] or b"")
            length = min(size, rng.randrange(1 << rng.randrange(22)))
            ranges.append((row, rng.randint(0, size - length), length))
        return ranges

    def __enter__(self) -> "Site":
        return self

    def __exit__(self, *_: object) -> None:
        if self.proxy:
            self.proxy.stop()


def wait_until_quiet(daemon: Daemon) -> dict[str, int]:
    """Waits until only this question is being answered and no memory is held. Gives the metrics."""
    metrics: dict[str, int] = {}

    def is_quiet() -> bool:
        metrics.update(daemon.metrics())
        return metrics["calls"] == 1 and metrics["io_memory_used_bytes"] == 0

    wait_until(is_quiet, "the daemon has let go of everything")
    assert metrics["io_memory_peak_bytes"] <= metrics["io_memory_limit_bytes"]
    assert metrics["request_memory_used_bytes"] < KIB
    return metrics
