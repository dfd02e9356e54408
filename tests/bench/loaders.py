"""Loader processes, as a training job has them."""

import hashlib
import multiprocessing
import time
from dataclasses import dataclass
from multiprocessing.connection import Connection

from tests.bench.data import Batch
from tests.bench.peers import Blobd, Pylance


@dataclass
class Epoch:
    seconds: float
    batch_seconds: list[float]
    digests: list[bytes]  # of each batch, if they were asked for


def serve(pipe: Connection) -> None:
    while (order := pipe.recv()) is not None:
        if isinstance(order, Blobd | Pylance):
            peer, read = order, order.open()
            pipe.send(None)
            continue
        batches, checked, seconds = order
        times, digests = [], []
        end = time.perf_counter() + seconds
        for batch in batches:
            start = time.perf_counter()
            if start > end:
                break
            result = read(batch)
            times.append(time.perf_counter() - start)
            if checked:
                digests.append(hashlib.sha256(b"".join(peer.payloads(result))).digest())
        pipe.send((times, digests))


class Loaders:
    def __init__(self, count: int) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipes, self._processes = [], []
        for _ in range(count):
            ours, theirs = context.Pipe()
            self._processes.append(context.Process(target=serve, args=(theirs,), daemon=True))
            self._processes[-1].start()
            self._pipes.append(ours)
            theirs.close()
        self._busy: list[Connection] = []
        self._started = 0.0

    def open(self, peer: Blobd | Pylance, count: int = 1) -> None:
        """The first `count` loaders open the table afresh."""
        for pipe in self._pipes[:count]:
            pipe.send(peer)
        for pipe in self._pipes[:count]:
            pipe.recv()

    def start(self, *work: list[Batch], checked: bool = False, seconds: float = 600) -> None:
        """Gives each loader its batches. It stops early after `seconds`."""
        self._busy = self._pipes[: len(work)]
        self._started = time.perf_counter()
        for pipe, batches in zip(self._busy, work, strict=True):
            pipe.send((batches, checked, seconds))

    def finish(self) -> Epoch:
        results = [pipe.recv() for pipe in self._busy]
        return Epoch(
            time.perf_counter() - self._started,
            [seconds for times, _ in results for seconds in times],
            [digest for _, digests in results for digest in digests],
        )

    def run(self, *work: list[Batch], checked: bool = False) -> Epoch:
        self.start(*work, checked=checked)
        return self.finish()

    def __enter__(self) -> "Loaders":
        return self

    def __exit__(self, *_: object) -> None:
        for process in self._processes:
            process.kill()
            process.join()
