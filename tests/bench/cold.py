"""Local tables that are not in the page cache: blobd from Python, against pylance."""

import itertools
import os
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from tests.bench import data, local, report
from tests.bench.data import BATCH, MIB
from tests.bench.peers import Blobd, Pylance, Read
from tests.support.daemon import Daemon

ROUNDS = 5


def evict(table: data.Table) -> None:
    for path in table.path.rglob("data/**/*.*"):
        with path.open("rb") as file:
            os.fsync(file)
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def ranges_per_second(read: Read, table: data.Table, size: int, in_flight: int, seed: int) -> float:
    """Reads a small part of the table, so that next to nothing is read twice."""
    batches = table.batches(max(in_flight, min(16, 64 * MIB // BATCH // size)), size, seed)
    evict(table)
    with ThreadPoolExecutor(in_flight) as pool:
        start = time.perf_counter()
        list(pool.map(lambda batch: len(read(batch)), batches))
        return len(batches) * BATCH / (time.perf_counter() - start)


def compare(daemon: Daemon, table: data.Table, size: int, in_flight: int) -> list[object]:
    def rate(read: Read, seed: int) -> float:
        return ranges_per_second(read, table, size, in_flight, seed)

    candidates = [Pylance(str(table.path), io_threads=threads) for threads in (None, 32, 128)]
    peer = max(candidates, key=lambda peer: max(rate(peer.open(), seed) for seed in (0, 0)))
    reads = Blobd(daemon.address, table.name).open(), peer.open()
    rounds = [[rate(read, seed) for read in reads] for seed in range(1 + ROUNDS)][1:]
    ours, theirs = (median(rates) for rates in zip(*rounds, strict=True))
    return [f"{ours:,.0f} / {theirs:,.0f}", report.at_least(ours / theirs, 1), peer]


def run() -> None:
    report.heading(f"Cold local tables, batches of {BATCH}, medians of {ROUNDS} interleaved rounds")
    report.header("Case", "In flight", "Ranges/s, blobd / pylance", "Ratio", "Its best setting")
    data.VIDEOS.create(), data.IMAGES.create()
    with Daemon(data.ROOT) as daemon:
        for (name, table, size, _), in_flight in itertools.product(local.CASES, (1, 4)):
            report.row(name, in_flight, *compare(daemon, table, size, in_flight))
