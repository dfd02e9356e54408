"""Background reads, awaited. The event loop only ever watches a descriptor."""

import asyncio
import threading
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Callable, Iterable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from blobd._channels import Channels
from blobd._prefetch import Read

_Batch = TypeVar("_Batch")
_Result = TypeVar("_Result")

# Each takes a thread and a connection, and gather() may be given thousands.
MAX_CALLS = 64


class _Gates(threading.local):
    """A semaphore for each client, on the loop that this thread runs."""

    loop: asyncio.AbstractEventLoop | None = None

    def of(self, channels: Channels) -> asyncio.Semaphore:
        if self.loop is not asyncio.get_running_loop():
            self.loop = asyncio.get_running_loop()
            self._gates: WeakKeyDictionary[Channels, asyncio.Semaphore] = WeakKeyDictionary()
        return self._gates.setdefault(channels, asyncio.Semaphore(MAX_CALLS))


_GATES = _Gates()


async def _ended(read: Read[Any]) -> None:
    loop = asyncio.get_running_loop()
    ended = asyncio.Event()
    loop.add_reader(read.fileno(), ended.set)
    try:
        await ended.wait()
    finally:
        loop.remove_reader(read.fileno())


async def _discard(reads: list[Read[Any]]) -> None:
    """Outlasts a second cancellation: to drop a read that still runs would block the loop."""
    for read in reads:
        read.cancel()
    cancellation = None
    while reads:
        try:
            await _ended(reads[-1])
        except asyncio.CancelledError as error:
            cancellation = error
        else:
            reads.pop().discard()
    if cancellation is not None:
        raise cancellation


async def call(channels: Channels, start: Callable[[], Read[_Result]]) -> _Result:
    async with _GATES.of(channels):
        read = start()
        try:
            await _ended(read)
        except asyncio.CancelledError:
            await _discard([read])
            raise
        return read.result()


async def _each(batches: Iterable[_Batch]) -> AsyncIterator[_Batch]:
    for batch in batches:
        yield batch


async def prefetched(
    start: Callable[[_Batch], Read[_Result]],
    batches: Iterable[_Batch] | AsyncIterable[_Batch],
    depth: int,
) -> AsyncGenerator[_Result, None]:
    source = aiter(batches) if isinstance(batches, AsyncIterable) else _each(batches)
    window: deque[Read[_Result]] = deque()
    room = asyncio.Semaphore(depth)
    news = asyncio.Event()
    is_over = False

    # A task, so that a source with nothing to give yet holds back no result.
    async def feed() -> Exception | None:
        try:
            await room.acquire()
            async for batch in source:
                if is_over:  # the source swallowed the cancellation, as wait_for() may before 3.12
                    break
                window.append(start(batch))
                news.set()
                await room.acquire()
        except Exception as error:
            return error
        finally:
            news.set()
        return None

    async def advance() -> _Result:
        await _ended(window[0])
        result = window.popleft().result()
        room.release()
        await asyncio.sleep(0)  # the next read starts before the caller gets busy
        return result

    feeder = asyncio.create_task(feed())
    try:
        while window or not feeder.done():
            if window:
                yield await advance()
            else:
                news.clear()
                await news.wait()
        if (error := feeder.result()) is not None:
            raise error
    finally:
        is_over = True
        feeder.cancel()
        reads: list[Read[Any]] = list(window)
        window.clear()
        await _discard(reads)
        await asyncio.wait([feeder])
