"""A daemon whose writes can be held at any request to S3, and the tables that they go to."""

import contextlib
import datetime
import uuid
from collections.abc import Iterator
from pathlib import Path

import lance
import pyarrow as pa

from tests.support.daemon import Daemon, wait_until
from tests.support.files import files_under
from tests.support.jobs import Jobs
from tests.support.minio import Minio
from tests.support.proxy import Fault, Proxy

SOURCE_READ = {"key": r"source\.lance/.*\.blob$", "method": "GET"}
MANIFEST_PUT = {"key": r"\.manifest$", "method": "PUT"}
SOURCE_ID = 100


def rows(*ids: int, size: int = 3) -> pa.Table:
    numbers = pa.array(ids, pa.int64())
    blobs = lance.blob_array([bytes([i % 251]) * size for i in ids])
    return pa.table({"id": numbers, "x": numbers, "b": blobs})


def clean_up(dataset: lance.LanceDataset) -> None:
    dataset.checkout_latest()
    dataset.cleanup_old_versions(datetime.timedelta(0), error_if_tagged_old_versions=False)


class Table:
    """`name` is how SQL names it."""

    def __init__(self, site: "CommitSite", database: str) -> None:
        self.site = site
        self.database = database
        self.stem = f"t{uuid.uuid4().hex[:12]}"
        self.name = f"{database}.{self.stem}"
        self.uri = f"{site.roots[database]}/{self.stem}.lance"
        self.options = site.minio.storage_options() if database == "far" else None

    def write(self, data: pa.Table, **options: object) -> lance.LanceDataset:
        return lance.write_dataset(data, self.uri, storage_options=self.options, **options)

    def open(self) -> lance.LanceDataset:
        return lance.dataset(self.uri, storage_options=self.options)

    def ids(self) -> list[int]:
        return sorted(self.open().to_table(["id"])["id"].to_pylist())

    def files(self) -> set[str]:
        if self.database != "far":
            paths = files_under(Path(self.uri))
            return {str(path.relative_to(self.uri)) for path in paths if path.is_file()}
        prefix = self.uri.split("/", 3)[3] + "/"
        listing = self.site.minio.client.list_objects_v2(Bucket=Minio.bucket, Prefix=prefix)
        return {entry["Key"].removeprefix(prefix) for entry in listing.get("Contents", [])}

    def remove(self) -> None:
        """As another program would drop it."""
        for name in self.files():
            if self.database == "far":
                key = f"{self.uri.split('/', 3)[3]}/{name}"
                self.site.minio.client.delete_object(Bucket=Minio.bucket, Key=key)
            else:
                Path(self.uri, name).unlink()


class CommitSite:
    """`main` is on local disk. `far` is on S3 behind the proxy, and has the one-row `source`."""

    def __init__(self, directory: Path, minio: Minio) -> None:
        self.minio = minio
        self.roots = {"main": str(directory), "far": f"s3://{minio.bucket}/{uuid.uuid4().hex}"}
        lance.write_dataset(
            rows(SOURCE_ID, size=70_000),
            f"{self.roots['far']}/source.lance",
            storage_options=minio.storage_options(),
        )
        self.proxy = Proxy(minio.endpoint)
        self.daemon = self.serve(self.proxy.endpoint)
        self.jobs = Jobs(self.daemon)

    def serve(self, endpoint: str | None = None, **config: object) -> Daemon:
        config = {"databases": {"far": {"root": self.roots["far"]}}, "cache_memory": 0} | config
        config |= {"max_staleness_ms": 3_600_000}
        return Daemon(self.roots["main"], config=config, env=self.minio.environment(endpoint))

    def table(self, database: str = "main") -> Table:
        return Table(self, database)

    @contextlib.contextmanager
    def holding(self, where: dict) -> Iterator[None]:
        self.proxy.clear()
        self.proxy.play(Fault("hold", **where))
        try:
            yield
        finally:
            self.proxy.play()
            self.proxy.release()

    def wait_for_hold(self) -> None:
        wait_until(lambda: any(r.fault for r in self.proxy.requests()), "a request is held")

    def race(self, sql: str, meanwhile, where: dict = SOURCE_READ, **options: object):
        """Runs a job, and `meanwhile` while that is held. Gives the job as it ends."""
        with self.holding(where):
            job = self.jobs.submit(sql, **options)
            self.wait_for_hold()
            meanwhile()
        return self.jobs.wait(job)

    def __enter__(self) -> "CommitSite":
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self.daemon.stop()
        finally:
            self.proxy.stop()
