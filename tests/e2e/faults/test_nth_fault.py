"""Fails the Nth storage call of each operation, once and then for good.

The result is exact or a clear error. When storage works again, nothing has leaked, and the table is
whole at the version that the client was told, with no file that this version does not account for.
"""

import collections
import contextlib
import errno
import os
import random
import re
from dataclasses import dataclass
from pathlib import Path

import blobd
import grpc
import lance
import pyarrow as pa
import pytest

from tests.support.disk_faults import FOR_GOOD, Calls, Effect
from tests.support.fault_share import SHARE, share_of
from tests.support.grpc_stubs import pb
from tests.support.lance_tables import read_all, rows
from tests.support.lancedb_clients import ipc_stream
from tests.support.leaks import assert_journal_is_settled, watch_for_leaks
from tests.support.proxy import Fault
from tests.support.raw_http import request
from tests.support.site import Site, eventually
from tests.support.tables import Table

# Inline, packed, large enough for sendfile and copy_file_range, null, empty, and one to delete.
VALUES = [b"i" * 8, b"p" * 60, random.Random(0).randbytes(140_000), None, b"", b"deleted"]
OLD = list(enumerate(VALUES))[:-1]
ADDED = [(100 + i, value) for i, value in OLD]
MERGED = [*OLD[:3], (-4, VALUES[4]), (5, VALUES[2])]
LARGE = [(100, bytes(range(256)) * (17 << 12))]  # spills, and takes three parts on S3
# Lance compresses these: to little, to one raw block of zstd's, and to two.
PLAIN = [b"text " * 8000, VALUES[2][:40_000], VALUES[2], None, b""]
SAMPLES = {"id": list(range(5)), "blob": VALUES[:5], "plain": PLAIN, "name": list("abcde")}
SORTED_ROWS = 1200
OPEN_FILES = 8
STORAGE_ERRORS = (blobd.UnavailableError, blobd.ResourceExhaustedError, blobd.PermissionDeniedError)


class RefusedError(Exception):
    """The client was told that nothing changed."""


class InDoubtError(Exception):
    """The client was told that the outcome is not known."""


@dataclass(frozen=True)
class Trouble:
    """An error must match the regular expression `cause`. With none, there may be no error."""

    name: str
    how: tuple | dict  # on disk the calls, the effect and the errno; on S3, fields of a Fault
    count: int
    cause: str | None


def once_and_for_good(name: str, how: tuple | dict, cause: str | None) -> list[Trouble]:
    return [
        Trouble(f"{name} once", how, 1, cause),
        Trouble(f"{name} for good", how, FOR_GOOD, cause),
    ]


def refusals(calls: Calls, error: int, sqlite_says: str) -> list[Trouble]:
    cause = f"{os.strerror(error)}|{sqlite_says}"
    return once_and_for_good(errno.errorcode[error], (calls, Effect.REFUSE, error), cause)


TROUBLES = {
    "local": [
        *refusals(Calls.ALL, errno.EIO, "disk I/O error"),
        *refusals(Calls.CHANGE, errno.ENOSPC, "disk is full|disk I/O error"),
        *refusals(Calls.OPEN, errno.EMFILE, "unable to open"),
        *once_and_for_good("short", (Calls.TRANSFER, Effect.SHORTEN, 0), None),
        *once_and_for_good(
            "lost reply", (Calls.WRITE, Effect.LOSE_REPLY, errno.EIO), "Input/output|disk I/O error"
        ),
    ],
    # With two attempts, one 403 is an error, and one of any other fault is retried.
    "s3": [
        *once_and_for_good("403", {"action": "status", "status": 403, "code": "X"}, "403|denied"),
        *once_and_for_good("500", {"action": "status"}, "500|InternalError"),
        *once_and_for_good("lost reply", {"action": "lose_reply"}, "500|InternalError"),
        *once_and_for_good("cut", {"action": "cut"}, "s3://"),
        *once_and_for_good("reset", {"action": "reset"}, "s3://"),
    ],
    # Apart, since on a busy machine any request may miss the short timeout that this needs.
    "silent-s3": once_and_for_good("timeout", {"action": "stall", "seconds": 600}, "s3://"),
}


def play(site: Site, trouble: Trouble, step: int) -> None:
    if site.proxy:
        site.proxy.clear()
        site.proxy.play(Fault(**trouble.how, skip=step, count=trouble.count))
    else:
        calls, effect, error = trouble.how
        site.disk_faults.spoil(calls, step, trouble.count, effect, error)


def heal(site: Site) -> tuple[int, str]:
    """Returns how many calls were counted, and the first that was spoilt."""
    if site.proxy:
        site.proxy.play()
        requests = site.proxy.requests()
        spoilt = (f"{r.method} {r.key}?{r.query}" for r in requests if r.fault)
        return len(requests), next(spoilt, "")
    faults = site.disk_faults
    played = faults.steps, faults.victim + (", with statx" if faults.has_spoilt_statx else "")
    faults.heal()
    return played


def counted_calls(trouble: Trouble) -> Calls | None:
    """On S3 every request counts."""
    return trouble.how[0] if isinstance(trouble.how, tuple) else None


def files_of(table: Table) -> set[str]:
    """Unfinished uploads too."""
    if not table.minio:
        return table.files()
    listing = table.minio.client.list_multipart_uploads(Bucket=table.minio.bucket)
    keys = (upload["Key"] for upload in listing.get("Uploads", []))
    return table.files() | {f"unfinished/{key}" for key in keys if key.startswith(f"{table.key}/")}


@pytest.fixture(scope="module")
def templates(tmp_path_factory) -> Path:
    home = tmp_path_factory.mktemp("templates")
    dataset = lance.write_dataset(rows(VALUES), home / "table")
    dataset.delete("id = 5")
    dataset.tags.create("v", 2)
    lance.write_dataset(pa.table({"id": range(SORTED_ROWS)}), home / "numbers")
    samples = pa.table(SAMPLES | {"blob": rows(VALUES[:5])["blob"]})
    schema = samples.schema.set(1, rows([]).field("blob"))
    lance.write_dataset(samples.cast(schema), home / "samples", data_storage_version="2.2")
    return home


def post(table: Table, route: str, body: object = None) -> dict:
    reply = table.post(route, body)
    if reply.status == 422:
        raise InDoubtError(reply.error)
    if reply.status != 200:
        assert reply.status in (403, 429, 503, 507), (reply.status, reply.body)
        raise RefusedError(reply.error)
    return reply.json() if reply.body else {}


def stream(new_rows: list, **options: object) -> bytes:
    return ipc_stream(*rows([value for _, value in new_rows], 100).to_batches(), **options)


class Operation:
    """run() acts on `table`, a fresh copy of `template`, and leaves the rows `new`."""

    template = "table"
    new = OLD

    def __init__(self, site: Site, templates: Path) -> None:
        self.site, self.client, self.table = site, site.client, site.new_table()
        if self.template is not None:
            self.table.copy_from(templates / self.template)
        self.files_before = self.table.files()

    def outcome(self, error: Exception | None) -> Exception | None:
        """What the client knows once storage works again."""
        return error

    def contents(self) -> list:
        found = self.table.open().to_table(blob_handling="all_binary")
        return list(zip(found["id"].to_pylist(), found["blob"].to_pylist(), strict=True))

    def shape(self) -> collections.Counter:
        """How many files of each kind there are. The hint is written only as a courtesy."""
        names = (name for name in files_of(self.table) if "_hint.json" not in name)
        return collections.Counter((name.split("/")[0], Path(name).suffix) for name in names)

    def check(self, error: Exception | None, new_shape: collections.Counter) -> None:
        files = files_of(self.table)
        is_new = files != self.files_before
        assert isinstance(error, InDoubtError) or is_new == (error is None), files
        if is_new:
            assert self.shape() == new_shape
            assert self.contents() == self.new
        if is_new or self.template:
            ours = self.client.open_table(self.table.name)
            assert ours.version == (2 + is_new if self.template else 1)
            assert read_all(ours) == [value for _, value in (self.new if is_new else OLD)]


class Reading(Operation):
    def check(self, error, new_shape):
        self.run()


class Read(Reading):
    def run(self):
        table = self.client.open_table(self.table.name, tag="v")
        assert table.fetch_blobs("blob", range(5)).to_pylist() == VALUES[:5]


class HttpRead(Reading):
    def run(self):
        try:
            reply = request(
                self.site.daemon, "GET", f"/v1/table/{self.table.name}/blob/blob/2/bytes"
            )
        except ConnectionError as error:
            raise blobd.UnavailableError(f"the connection was lost: {error}") from error
        if reply.status in (403, 503):
            raise RefusedError(reply.error)
        assert (reply.status, reply.body) == (200, VALUES[2])


class PlainRead(Reading):
    template = "samples"

    def run(self):
        table = self.client.open_table(self.table.name)
        assert table.fetch_blobs("plain", range(5)).to_pylist() == PLAIN


class Take(Reading):
    template = "samples"

    def run(self):
        assert self.client.open_table(self.table.name).take(range(5)).to_pydict() == SAMPLES


class Stream(Reading):
    """One step is read, and the daemon reads ahead for the other."""

    template = "samples"

    def run(self):
        table = self.client.open_table(self.table.name)
        (batch,) = table.stream(list(SAMPLES), where="id > 0", batch_size=3, steps=[0])
        ids = batch["id"].to_pylist()
        assert len(set(ids) - {0}) == 3
        for name, values in SAMPLES.items():
            assert batch[name].to_pylist() == [values[i] for i in ids]

    def outcome(self, error):
        spec = pb.StreamSpec(columns=list(SAMPLES), filter="id > 0", batch_size=3)
        spec.table.table = self.table.name
        stub = self.site.jobs.stub
        stub.AbandonStream(pb.AbandonStreamRequest(id=stub.OpenStream(spec).id))
        return error

    def check(self, error, new_shape):
        self.run()
        self.outcome(None)


class Query(Reading):
    def run(self):
        found = self.client.sql(f"SELECT id, blob_size(blob) AS size FROM {self.table}")
        sizes = [{"id": i, "size": None if value is None else len(value)} for i, value in OLD]
        assert found.to_pylist() == sizes


class SpillingQuery(Reading):
    template = "numbers"

    def run(self):
        sql = f"SELECT id FROM {self.table} ORDER BY repeat('x', 1500) || lpad(id::text, 9) DESC"
        assert self.client.sql(sql)["id"].to_pylist() == list(reversed(range(SORTED_ROWS)))


class Job(Operation):
    new = OLD + ADDED
    job = None

    def statement(self) -> str:
        return f"INSERT INTO {self.table} SELECT id + 100 AS id, blob FROM {self.table}"

    def run(self):
        """Until it is over or held up, or the journal cannot tell."""
        self.job = self.client.submit(self.statement())
        with contextlib.suppress(grpc.RpcError):
            updates = self.site.jobs.stub.WatchJob(pb.WatchJobRequest(id=self.job.id))
            next((update for update in updates if update.error), None)
            updates.cancel()

    def outcome(self, error):
        if self.job is None:
            return error
        try:
            assert self.job.wait(60).version == (3 if self.template else 1)
        except STORAGE_ERRORS as failure:
            return failure


class CreatingJob(Job):
    template, new = None, OLD

    def __init__(self, site, templates):
        super().__init__(site, templates)
        if not site.table("source").files():
            site.table("source").copy_from(templates / "table")

    def statement(self):
        return f"CREATE TABLE {self.table} AS SELECT * FROM source"


class MergeJob(Job):
    new = MERGED

    def statement(self):
        return f"""MERGE INTO {self.table} t
            USING (SELECT id + 3 AS id, blob FROM {self.table} WHERE id < 3) s ON t.id = s.id
            WHEN MATCHED AND t.id = 3 THEN DELETE WHEN MATCHED THEN UPDATE SET id = -t.id
            WHEN NOT MATCHED THEN INSERT *"""


class CastJob(Job):
    new = ADDED

    def statement(self):
        return f"ALTER TABLE {self.table} ALTER id TYPE INT USING id + 100"


class FilelessJob(Job):
    new = OLD

    def statement(self):
        return f"ALTER TABLE {self.table} ALTER id SET NOT NULL"


class Upload(Operation):
    new = OLD + ADDED

    def run(self):
        assert post(self.table, "insert/", stream(ADDED))["version"] == 3


class CreatingUpload(Operation):
    template, new = None, ADDED

    def run(self):
        post(self.table, "create/", stream(ADDED))


class SpillingUpload(Operation):
    new = OLD + LARGE

    def run(self):
        body = stream(LARGE, compression="zstd")
        assert post(self.table, "insert/", body)["version"] == 3


class Delete(Operation):
    new = OLD[2:]

    def run(self):
        assert post(self.table, "delete/", {"predicate": "id < 2"})["version"] == 3


class Drop(Operation):
    def run(self):
        post(self.table, "drop/")

    def check(self, error, new_shape):
        """One that fails leaves the table whole or gone, and another finishes it."""
        left = files_of(self.table)
        if error and any(name.endswith(".manifest") for name in left):
            assert self.contents() == OLD
            assert self.client.open_table(self.table.name).version == 2
        else:
            with pytest.raises(blobd.NotFoundError):
                self.client.open_table(self.table.name)
        if error and left:
            self.run()
        assert files_of(self.table) == set()


OPERATIONS = [Read, HttpRead, Query, Job, CreatingJob, Upload, CreatingUpload, SpillingUpload]
OPERATIONS += [Delete, Drop, PlainRead, Take, Stream]
OPERATIONS += [MergeJob, CastJob, FilelessJob]


def attempt(operation: Operation, trouble, step: int) -> tuple[Exception | None, int, str]:
    """The client's error in the end, the number of calls, and the first that was spoilt."""
    error = None
    play(operation.site, trouble, step)
    try:
        operation.run()
    except (RefusedError, InDoubtError, blobd.Error) as failure:
        error = failure
    finally:
        played = heal(operation.site)
    return operation.outcome(error), *played


def check_error(site, error: Exception, trouble, victim: str, log_start: int) -> None:
    assert trouble.cause is not None
    # If a file cannot be checked after the kernel has sent from it, the reply must not be resumed.
    is_unvouched = isinstance(error, blobd.DataLossError) and victim.endswith("with statx")
    assert is_unvouched or isinstance(error, (*STORAGE_ERRORS, RefusedError, InDoubtError))
    # Bytes that were promised cannot be taken back: the connection is closed, and the cause logged.
    is_cut = re.search("connection (was|is) (lost|closed)|closed the connection", str(error))
    if is_cut:
        eventually(lambda: bool(re.search(trouble.cause, site.daemon.log[log_start:])), True, 5)
    else:
        assert re.search(trouble.cause, str(error))


def sweep(site, held, templates: Path, kind: type[Operation], troubles, choose) -> tuple[int, int]:
    """Plays what `choose` takes of all cases. Returns how many faults and errors there were."""
    counts = {}
    for trouble in troubles:
        if counted_calls(trouble) not in counts:
            sound = kind(site, templates)
            error, counts[counted_calls(trouble)], _ = attempt(sound, trouble, FOR_GOOD)
            assert error is None
            eventually(held, {})
            new_shape = sound.shape()
            sound.table.remove()
    assert kind is not SpillingQuery or all(counts.values())
    cases = [(t, step) for t in troubles for step in range(counts[counted_calls(t)])]
    played = errors = 0
    for trouble, step in choose(cases):
        operation, log_start = kind(site, templates), len(site.daemon.log)
        error = victim = None
        try:
            error, _, victim = attempt(operation, trouble, step)
            if error is not None:
                check_error(site, error, trouble, victim, log_start)
            eventually(held, {})
            operation.check(error, new_shape)
        except Exception as failure:
            log = site.daemon.log[log_start:]
            story = f"{trouble.name} at call {step} ({victim}) gave {error!r}\n{log}"
            raise AssertionError(story) from failure
        operation.table.remove()
        played, errors = played + bool(victim), errors + (error is not None)
    return played, errors


@pytest.fixture(scope="module")
def sites(request, tmp_path_factory):
    """Gives the site of a place, which it starts on first use, and its check for leaks."""
    started = {}

    def start(place: str):
        limits = {"open_files": OPEN_FILES, "query_memory": "12MiB", "job_outage_ms": 0}
        config = {"max_staleness_ms": 0, "cache_memory": 0, "loops": 1, "limits": limits}
        config["log"] = {"lines_per_second": 1_000_000}  # each cause is looked for there
        minio = None if place == "local" else request.getfixturevalue("minio")
        site = stack.enter_context(Site(tmp_path_factory.mktemp("site"), minio, config=config))
        if minio:
            timeout = 300 if place == "silent-s3" else 60_000
            site.start(
                config={"s3": {"max_attempts": 2, "hedging": False, "idle_timeout_ms": timeout}}
            )
        else:
            site.start(env=site.disk_faults.environment)
        return site, watch_for_leaks(site, OPEN_FILES)

    def site_of(place: str):
        if place not in started:
            started[place] = start(place)
        return started[place]

    with contextlib.ExitStack() as stack:
        yield site_of
    for site, _ in started.values():
        assert_journal_is_settled(site.daemon.state_dir)


CASES = [("local", kind) for kind in [*OPERATIONS, SpillingQuery]]
CASES += [("s3", kind) for kind in OPERATIONS]
CASES += [("silent-s3", kind) for kind in [Read, Stream, Query, Job, Upload, Delete, Drop]]


@pytest.mark.parametrize(("place", "kind"), CASES)
def test_each_call_fails_in_turn(sites, templates, place, kind):
    played, errors = sweep(
        *sites(place),
        templates,
        kind,
        TROUBLES[place],
        lambda cases: share_of(cases, kind.__name__),
    )
    print(f"{played} faults, {errors} errors")
    assert errors > 0 or SHARE < 1


@pytest.mark.parametrize("kind", [SpillingQuery, SpillingUpload])
def test_a_short_read_of_a_spill_file_is_not_taken_for_its_end(sites, templates, kind):
    short = Trouble("short", (Calls.TRANSFER, Effect.SHORTEN, 0), FOR_GOOD, None)
    assert sweep(*sites("local"), templates, kind, [short], lambda cases: cases[:1]) == (1, 0)


def test_the_log_says_why_a_reply_was_broken_off(sites, templates):
    eio = Trouble("EIO", (Calls.TRANSFER, Effect.REFUSE, errno.EIO), 1, "Input/output error")
    _, errors = sweep(*sites("local"), templates, HttpRead, [eio], lambda cases: cases[-3:])
    assert errors > 0


def test_a_journal_that_cannot_be_read_is_not_called_damaged(site):
    site.start()
    client = site.start(env=site.disk_faults.environment).client
    site.disk_faults.spoil(Calls.TRANSFER, 0, 1, Effect.REFUSE, errno.EIO)
    with pytest.raises(blobd.UnavailableError, match="disk I/O error"):
        client.job("none")
