"""A stream from S3 takes few GETs and each byte once, and gives its memory back."""

import contextlib
import itertools
import random
from concurrent.futures import ThreadPoolExecutor

import blobd
import lance
import pyarrow as pa
import pytest

from tests.support.proxy import Fault
from tests.support.site import KIB, Site, eventually, wait_until_quiet

ROWS, SIZE = 8192, 2 * KIB
BYTES = ROWS * SIZE
LANES = 256
NO_CACHE = ("--cache-memory", "0")


@pytest.fixture(scope="module")
def site(minio, tmp_path_factory):
    rng = random.Random(1)
    values = [row.to_bytes(4, "little") + rng.randbytes(SIZE - 4) for row in range(ROWS)]
    config = {"s3": {"hedging": False, "merge_gap": "1KiB"}}
    with Site(tmp_path_factory.mktemp("stream_costs"), minio, config=config) as site:
        site.table("t").write(
            pa.table({"id": range(ROWS), "blob": lance.blob_array(values), "plain": values})
        )
        yield site


@contextlib.contextmanager
def serving(site, *flags):
    """A daemon that has the table's metadata, and the table."""
    with site.serve(*flags) as daemon, blobd.connect(daemon.address) as client:
        table = client.open_table("t")
        table.take(range(ROWS), ["id"])
        for column in ("blob", "plain"):
            table.fetch_blob_files(column, range(ROWS))
        site.reset_proxy()
        yield daemon, table


def rows_of(batches, column="blob"):
    rows = []
    for batch in batches:
        values = [int.from_bytes(value[:4], "little") for value in batch[column].to_pylist()]
        assert values == batch["id"].to_pylist()
        rows += values
    return rows


def cost(site):
    gets = site.proxy.requests(method="GET")
    return len(gets), sum(get.bytes for get in gets)


def stream(table, column="blob", **options):
    return table.stream(["id", column], **options)


@pytest.mark.parametrize("column", ["blob", "plain"])
def test_without_a_cache_an_epoch_takes_a_get_for_each_run(site, column):
    with serving(site, *NO_CACHE) as (_, table):
        assert sorted(rows_of(stream(table, column), column)) == list(range(ROWS))
        gets, fetched = cost(site)
    assert gets <= 2 * LANES
    assert BYTES <= fetched <= 1.1 * BYTES


def test_the_workers_of_a_rank_share_one_read_ahead(site):
    with serving(site, *NO_CACHE) as (daemon, table):
        workers = [stream(table, worker=worker, workers=4) for worker in range(4)]
        rows = rows_of(itertools.chain.from_iterable(zip(*workers, strict=True)))
        assert daemon.metrics()["streams_reading_ahead"] == 1
        gets, fetched = cost(site)
    assert sorted(rows) == list(range(ROWS))
    assert gets <= 2 * LANES
    assert fetched <= 1.1 * BYTES


def test_ranks_with_a_daemon_each_fetch_each_byte_once_between_them(site):
    with serving(site) as (_, one), serving(site) as (_, other):
        ranks = [stream(one, rank=0, world_size=2), stream(other, rank=1, world_size=2)]
        with ThreadPoolExecutor(2) as pool:
            rows = [row for rows in pool.map(rows_of, ranks) for row in rows]
        fetched = cost(site)[1]
    assert sorted(rows) == list(range(ROWS))
    assert fetched <= 1.1 * BYTES


@pytest.mark.parametrize("shuffle", ["window", "full"])
def test_two_jobs_and_later_epochs_share_the_cache(site, shuffle):
    with serving(site) as (_, table):
        jobs = [stream(table, seed=seed, shuffle=shuffle) for seed in (1, 2)]
        with ThreadPoolExecutor(2) as pool:
            assert [len(rows) for rows in pool.map(rows_of, jobs)] == [ROWS, ROWS]
        assert len(rows_of(stream(table, seed=1, epoch=1, shuffle=shuffle))) == ROWS
        gets, fetched = cost(site)
    assert gets <= ROWS / 8
    assert fetched <= 1.25 * BYTES


def test_resuming_reads_nothing_that_is_past(site):
    with serving(site, *NO_CACHE) as (_, table):
        state = stream(table).state_dict() | {"step": 96}
        assert len(rows_of(stream(table, state=state))) == ROWS // 4
        assert cost(site)[1] <= 0.32 * BYTES


def test_an_order_of_ones_own_is_fetched_with_its_neighbours_once(site):
    order = random.Random(2).sample(range(2048), 2048) * 2
    with serving(site, *NO_CACHE) as (_, table):
        assert rows_of(stream(table, order=order, batch_size=16)) == order
        gets, fetched = cost(site)
    assert gets <= 40
    assert fetched <= 1.25 * 2048 * SIZE


def test_the_next_epoch_is_read_ahead(site):
    with serving(site, *NO_CACHE) as (daemon, table):
        rows_of(stream(table))
        eventually(lambda: daemon.metrics()["fetches_running"], 0)
        with site.holding({"method": "GET"}):
            assert len(next(stream(table, epoch=1, timeout=20))) == 64


def test_a_stream_that_is_dropped_leaves_nothing_reserved(site):
    with serving(site, *NO_CACHE) as (daemon, table):
        batches = stream(table)
        rows_of(itertools.islice(batches, 8))
        eventually(lambda: daemon.metrics()["readers"], 0)
        assert daemon.metrics()["io_memory_used_bytes"] > BYTES / 2
        del batches
        assert wait_until_quiet(daemon)["streams_reading_ahead"] == 0


def test_closing_a_stream_after_an_error_leaves_nothing_reserved(site):
    with serving(site, *NO_CACHE) as (daemon, table):
        with stream(table, order=[ROWS, *range(ROWS)], prefetch=1) as batches:
            with pytest.raises(blobd.InvalidArgumentError):
                next(batches)
            assert daemon.metrics()["streams_reading_ahead"] == 1
        eventually(lambda: daemon.metrics()["streams"], 0)


def test_stalled_streams_hold_up_nobody_in_little_memory(site):
    with serving(site, *NO_CACHE, "--io-memory", "4MiB") as (daemon, table):
        stalled = [stream(table, seed=seed, batch_size=16) for seed in range(3)]
        firsts = [rows_of(itertools.islice(each, 2)) for each in stalled]
        assert len(table.fetch_blobs("blob", range(2048))) == 2048
        again = rows_of(itertools.islice(stream(table, batch_size=16), 4))
        assert firsts[0] + rows_of(itertools.islice(stalled[0], 2)) == again
        assert daemon.metrics()["io_memory_peak_bytes"] <= 4 * KIB * KIB


def test_a_failed_fetch_ends_no_stream(site):
    with serving(site, *NO_CACHE) as (daemon, table):
        batches = stream(table, batch_size=256)
        site.proxy.play(Fault("status", status=403, method="GET"))
        with pytest.raises(blobd.PermissionDeniedError):
            next(batches)
        site.reset_proxy()
        # A new read would share a fetch whose refusal is still on its way.
        eventually(lambda: daemon.metrics()["fetches_running"], 0)
        assert sorted(rows_of(batches)) == list(range(ROWS))
        assert cost(site)[0] <= ROWS / 4


@pytest.fixture(scope="module")
def vectors(site):
    floats = pa.py_buffer(random.Random(3).randbytes(BYTES))
    values = pa.Array.from_buffers(pa.int32(), BYTES // 4, [None, floats])
    column = pa.FixedSizeListArray.from_arrays(values, SIZE // 4)
    site.table("vectors").write(pa.table({"id": range(ROWS), "vector": column}))
    return column


def test_decoded_columns_are_read_no_further_ahead_than_they_can_be_kept(site, vectors):
    config = {"cache_memory": 0, "metadata_cache_memory": BYTES // 2}
    with site.serve(config=config) as daemon, blobd.connect(daemon.address) as client:
        site.reset_proxy()
        batches = client.open_table("vectors").stream(["vector"], shuffle=False)
        assert next(batches)["vector"] == vectors[:64]
        eventually(lambda: cost(site)[1] >= BYTES // 8, True)
        eventually(lambda: daemon.metrics()["fetches_running"], 0)
        assert cost(site)[1] <= BYTES // 4
        assert pa.concat_arrays([batch["vector"] for batch in batches]) == vectors[64:]
        assert cost(site)[1] <= 1.3 * BYTES


def test_the_decoded_values_of_a_run_share_their_gets(site, vectors):
    with site.serve() as daemon, blobd.connect(daemon.address) as client:
        site.reset_proxy()
        found = pa.Table.from_batches(client.open_table("vectors").stream())
        assert found.sort_by("id")["vector"].combine_chunks() == vectors
        assert cost(site)[0] <= ROWS / 16
