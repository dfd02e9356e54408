"""Queries on warm local tables: blobd from Python over TCP, against Lance in the same process."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import blobd
import blobd.lancedb
import lance
import lancedb
import numpy as np
import pyarrow as pa

from tests.bench import data, report
from tests.bench.data import BATCH, KIB, MIB
from tests.support.daemon import Daemon

ROWS = 1_000_000
CLIPS_PER_VIDEO = 4
CLIP_SIZES = (4 * KIB, 64 * KIB)
FILTERS = ["score > 0.99", "label = 'label-7' AND score < 0.5", "id % 2 = 0"]


def create(name: str, make: Callable[[], pa.Table]) -> Path:
    path = data.ROOT / f"{name}.lance"
    if not path.exists():
        unfinished = path.with_suffix(".unfinished")
        lance.write_dataset(make(), unfinished, mode="overwrite", data_storage_version="2.2")
        unfinished.rename(path)
    return path


def videos_with_clips(clip_size: int) -> pa.Table:
    random = np.random.default_rng(clip_size)
    starts = random.integers(MIB - clip_size, size=(2 * BATCH, CLIPS_PER_VIDEO)).tolist()
    clips = pa.array([[{"offset": at, "length": clip_size} for at in row] for row in starts])
    videos = lance.blob_array([random.bytes(MIB) for _ in starts])
    schema = pa.schema([pa.field("clips", clips.type), lance.blob_field("video")])
    return pa.table([clips, videos], schema=schema)


def labels(rows: int, seed: int) -> pa.Table:
    """Each id once, in random order."""
    random = np.random.default_rng(seed)
    names = pa.array([f"label-{i}" for i in range(100)]).take(random.integers(100, size=rows))
    return pa.table({"id": random.permutation(rows), "score": random.random(rows), "label": names})


def race(ours: Callable, theirs: Callable, rounds: int) -> tuple[float, float]:
    """Median milliseconds, taking turns. An untimed first round warms both and compares them."""
    assert ours().equals(theirs())
    times: tuple[list[float], list[float]] = ([], [])
    for _ in range(rounds):
        for work, seconds in zip((ours, theirs), times, strict=True):
            start = time.perf_counter()
            work()
            seconds.append(time.perf_counter() - start)
    return report.ms(times[0]), report.ms(times[1])


def read_clips(table: lancedb.table.Table) -> pa.LargeBinaryArray:
    rows = table.search().select(["clips"]).with_row_id(True).limit(BATCH).to_arrow().to_pylist()
    requests = [(r["_rowid"], c["offset"], c["length"]) for r in rows for c in r["clips"] or []]
    return table.fetch_blob_ranges("video", requests)


def clips(daemon: Daemon) -> None:
    report.heading(f"A LanceDB query for {BATCH} rows, then {CLIPS_PER_VIDEO} ranges of each")
    report.header("Ranges", "blobd, ms", "Local LanceDB, ms", "Time")
    databases = [blobd.lancedb.connect(host_override=daemon.http_url), lancedb.connect(data.ROOT)]
    for size in CLIP_SIZES:
        name = create(f"clips_{size}", partial(videos_with_clips, size)).stem
        ours, theirs = race(*(partial(read_clips, db.open_table(name)) for db in databases), 100)
        ratio = report.at_most(ours / theirs, 1.5)
        report.row(f"{size // KIB} KiB", f"{ours:.2f}", f"{theirs:.2f}", ratio)


def scans(client: blobd.Client) -> None:
    report.heading(f"A filtered scan of {ROWS:,} rows, three columns")
    report.header("Filter", "Rows kept", "blobd, ms", "pylance, ms", "Time")
    path = create(f"left_{ROWS}", partial(labels, ROWS, 1))
    dataset = lance.dataset(path)
    for condition in FILTERS:
        ours, theirs = race(
            partial(client.sql, f"SELECT * FROM {path.stem} WHERE {condition}"),
            partial(dataset.to_table, filter=condition),
            9,
        )
        kept = f"{dataset.count_rows(condition):,}"
        report.row(f"`{condition}`", kept, f"{ours:.1f}", f"{theirs:.1f}", f"{ours / theirs:.2f}x")


def join_seconds(client: blobd.Client, rows: int) -> float:
    left = create(f"left_{rows}", partial(labels, rows, 1)).stem
    right = create(f"right_{rows}", partial(labels, rows, 2)).stem
    times = []
    for _ in range(3):
        start = time.perf_counter()
        result = client.sql(
            f"SELECT a.id, a.score, b.label FROM {left} a JOIN {right} b USING (id)"
        )
        times.append(time.perf_counter() - start)
        assert len(result) == rows
    return report.ms(times) / 1000


def joins(client: blobd.Client) -> None:
    report.heading("An equi-join of shuffled ids, with every row returned")
    report.header("Rows", "Time", "Growth")
    small, large = (join_seconds(client, rows) for rows in (ROWS // 10, ROWS))
    report.row(f"{ROWS // 10:,} x {ROWS // 10:,}", f"{small:.2f} s", "")
    report.row(f"{ROWS:,} x {ROWS:,}", report.at_most(large, 10, " s"), f"{large / small:.1f}x")


def run() -> None:
    data.ROOT.mkdir(parents=True, exist_ok=True)
    with Daemon(data.ROOT) as daemon, blobd.connect(daemon.address) as client:
        clips(daemon)
        scans(client)
        joins(client)
