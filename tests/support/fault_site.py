"""A daemon whose storage can be made to fail, on local disk or on S3, and checks for leaks."""

import contextlib
import errno
import os
import shutil
import sqlite3
import uuid
from dataclasses import dataclass
from pathlib import Path

import blobd
import lance

from tests.support.daemon import Daemon, wait_until
from tests.support.disk_faults import FOR_GOOD, Calls, DiskFaults, Effect
from tests.support.jobs import Jobs
from tests.support.minio import Minio
from tests.support.proxy import Fault, Proxy

OPEN_FILES = 8
GAUGES = [
    "io_memory_used_bytes",
    "jobs_queued",
    "jobs_running",
    "queries_running",
    "request_memory_used_bytes",
    "upload_spill_used_bytes",
    "uploads_running",
    "writes_unsettled",
]


def files_under(directory: Path) -> set[str]:
    return {
        os.path.relpath(os.path.join(parent, name), directory)
        for parent, _, names in os.walk(directory)
        for name in names
    }


def descriptors(daemon: Daemon) -> list[str]:
    """What it has open, but for sockets and the like."""
    targets = []
    for link in Path(f"/proc/{daemon.process.pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            targets.append(str(link.readlink()))
    return [target for target in targets if target.startswith("/")]


def assert_journal_is_settled(state_dir: Path) -> None:
    """Of a daemon that has stopped."""
    with contextlib.closing(sqlite3.connect(state_dir / "journal.sqlite")) as journal:
        assert journal.execute("SELECT id, location FROM writes").fetchall() == []
        assert journal.execute("SELECT sql FROM statements").fetchall() == []


@dataclass(frozen=True)
class Trouble:
    """An error must match the regular expression `cause`. With none, there may be no error."""

    name: str
    how: tuple
    count: int
    cause: str | None


def once_and_for_good(name: str, how: tuple, cause: str | None) -> list[Trouble]:
    return [
        Trouble(f"{name} once", how, 1, cause),
        Trouble(f"{name} for good", how, FOR_GOOD, cause),
    ]


class Site:
    """What LocalSite and S3Site share. A table is named without `.lance`."""

    storage_options: dict[str, str] | None = None

    def __init__(self, home: Path, root: str, env: dict[str, str], **config: object) -> None:
        self.root = root
        limits = {"open_files": OPEN_FILES, "query_memory": "12MiB"}
        config |= {"max_staleness_ms": 0, "cache_memory": 0, "loops": 1, "limits": limits}
        self.daemon = Daemon(root, config=config, env=env, home=home)
        self.client = blobd.connect(self.daemon.address, retry_time=0, timeout=60)
        self.jobs = Jobs(self.daemon)
        self._at_rest = self.client.status().metrics
        self._own_descriptors = len(descriptors(self.daemon))

    def dataset(self, table: str) -> lance.LanceDataset:
        return lance.dataset(f"{self.root}/{table}.lance", storage_options=self.storage_options)

    def held(self) -> dict[str, object]:
        """What the daemon has not given back. It may keep a few of the tables' files open."""
        metrics = self.client.status().metrics
        held = {name: metrics[name] for name in GAUGES if metrics[name] != self._at_rest[name]}
        files = descriptors(self.daemon)
        if len(files) != self._own_descriptors + min(metrics["open_files"], OPEN_FILES):
            held["descriptors"] = files
        return held

    def stop(self) -> None:
        self.client.close()
        self.daemon.stop()


def _refusals(calls: Calls, error: int, sqlite_says: str) -> list[Trouble]:
    cause = f"{os.strerror(error)}|{sqlite_says}"
    return once_and_for_good(errno.errorcode[error], (calls, Effect.REFUSE, error), cause)


class LocalSite(Site):
    troubles = (
        *_refusals(Calls.ALL, errno.EIO, "disk I/O error"),
        *_refusals(Calls.CHANGE, errno.ENOSPC, "disk is full|disk I/O error"),
        *_refusals(Calls.OPEN, errno.EMFILE, "unable to open"),
        *once_and_for_good("short", (Calls.TRANSFER, Effect.SHORTEN, 0), None),
        *once_and_for_good(
            "lost reply", (Calls.WRITE, Effect.LOSE_REPLY, errno.EIO), "Input/output|disk I/O error"
        ),
    )

    def __init__(self, home: Path) -> None:
        (home / "root").mkdir()
        self._faults = DiskFaults(home)
        super().__init__(home, str(home / "root"), self._faults.environment)

    def put(self, template: Path, table: str) -> None:
        shutil.copytree(template, f"{self.root}/{table}.lance")

    def remove(self, table: str) -> None:
        shutil.rmtree(f"{self.root}/{table}.lance", ignore_errors=True)

    def files(self, table: str) -> set[str]:
        return files_under(Path(self.root, f"{table}.lance"))

    def play(self, trouble: Trouble, step: int) -> None:
        calls, effect, error = trouble.how
        self._faults.spoil(calls, step, trouble.count, effect, error)

    def counted_alike(self, trouble: Trouble) -> object:
        return trouble.how[0]

    def heal(self) -> tuple[int, str]:
        """Returns how many calls were counted, and the first that was spoilt."""
        played = self._faults.steps, self._faults.victim
        self._faults.heal()
        return played


class S3Site(Site):
    """With two attempts, one 403 is an error, and one of any other fault is retried."""

    troubles = (
        *once_and_for_good(
            "403", ({"action": "status", "status": 403, "code": "X"},), "403|denied"
        ),
        *once_and_for_good("500", ({"action": "status"},), "500|InternalError"),
        *once_and_for_good("lost reply", ({"action": "lose_reply"},), "500|InternalError"),
        *once_and_for_good("cut", ({"action": "cut"},), "s3://"),
        *once_and_for_good("reset", ({"action": "reset"},), "s3://"),
    )
    idle_timeout_ms = 60_000

    def __init__(self, home: Path, minio: Minio) -> None:
        self._minio, self._prefix = minio, uuid.uuid4().hex
        self._proxy = Proxy(minio.endpoint)
        self.storage_options = minio.storage_options()
        s3 = {"max_attempts": 2, "hedging": False, "idle_timeout_ms": self.idle_timeout_ms}
        root = f"s3://{minio.bucket}/{self._prefix}"
        super().__init__(home, root, minio.environment(self._proxy.endpoint), s3=s3)

    def put(self, template: Path, table: str) -> None:
        self._minio.upload(template, f"{self._prefix}/{table}.lance")

    def remove(self, table: str) -> None:
        start = f"{self._prefix}/{table}.lance/"
        if keys := [{"Key": start + name} for name in self._minio.names(start)]:
            self._minio.client.delete_objects(Bucket=Minio.bucket, Delete={"Objects": keys})

    def files(self, table: str) -> set[str]:
        """Unfinished uploads too."""
        start = f"{self._prefix}/{table}.lance/"
        uploads = self._minio.client.list_multipart_uploads(Bucket=Minio.bucket).get("Uploads", [])
        unfinished = {f"unfinished/{u['Key']}" for u in uploads if u["Key"].startswith(start)}
        return set(self._minio.names(start)) | unfinished

    def play(self, trouble: Trouble, step: int) -> None:
        self._proxy.clear()
        self._proxy.play(Fault(**trouble.how[0], skip=step, count=trouble.count))

    def counted_alike(self, trouble: Trouble) -> object:
        return None

    def heal(self) -> tuple[int, str]:
        self._proxy.play()
        requests = self._proxy.requests()
        spoilt = (f"{r.method} {r.key}?{r.query}" for r in requests if r.fault)
        return len(requests), next(spoilt, "")

    def stop(self) -> None:
        try:
            super().stop()
        finally:
            self._proxy.stop()


class SilentS3Site(S3Site):
    """Apart, since on a busy machine any request may miss so short a timeout."""

    troubles = tuple(once_and_for_good("timeout", ({"action": "stall", "seconds": 600},), "s3://"))
    idle_timeout_ms = 300


def eventually(look, expected: object, seconds: float = 30) -> None:
    with contextlib.suppress(TimeoutError):
        return wait_until(lambda: look() == expected, "", seconds)
    found = look()
    assert found == expected, found
