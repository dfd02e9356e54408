"""Reads in the background, and an iterator that keeps several in flight."""

import operator
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import suppress
from typing import Any, Generic, TypeVar

from blobd._channels import Channels
from blobd._errors import Error, InvalidArgumentError

_Batch = TypeVar("_Batch")
_Result = TypeVar("_Result")


class Read(Generic[_Result]):
    """A read that has started. It has a channel to itself until it gives its result."""

    def __init__(
        self,
        channels: Channels,
        timeout: float | None,
        arguments: tuple[Any, ...],
        convert: Callable[[Any], _Result],
    ) -> None:
        timeout_ms = channels.timeout_ms(timeout)
        self._channel, self._idle = channels.borrow()
        self._pending = self._channel.start_read(timeout_ms, *arguments)
        self._convert = convert
        self.cancel = self._pending.cancel
        self.fileno = self._pending.fileno

    def result(self) -> _Result:
        """Waits. Once only, unless a signal handler raised."""
        try:
            answer = self._pending.result()
        finally:
            if self._pending.is_settled():
                self._idle.append(self._channel)
                del self._channel, self._idle  # or a traceback would keep them open
        return self._convert(answer)

    def discard(self) -> None:
        """Cancels it, and waits until its destination is left alone."""
        self.cancel()
        if not self._pending.is_settled():  # a signal handler may have raised just as it was
            with suppress(Error):
                self.result()


def checked_depth(prefetch: int) -> int:
    if operator.index(prefetch) < 1:
        raise InvalidArgumentError(f"prefetch must be 1 or more batches, not {prefetch}")
    return operator.index(prefetch)


def _started(
    start: Callable[[_Batch], Read[_Result]], batches: Iterable[_Batch]
) -> Iterator[Read[_Result] | Exception]:
    """A batch that cannot be started, or be had at all, is the last, and comes as its error."""
    try:
        yield from map(start, batches)
    except Exception as error:
        yield error


def prefetched(
    start: Callable[[_Batch], Read[_Result]], batches: Iterable[_Batch], depth: int
) -> Generator[_Result, None, None]:
    source = _started(start, batches)
    window: deque[Read[_Result] | Exception] = deque()

    def fill() -> None:
        while len(window) < depth and (read := next(source, None)) is not None:
            window.append(read)

    def advance() -> _Result:
        if isinstance(head := window[0], Exception):
            raise head
        result = head.result()
        window.popleft()
        fill()
        return result

    try:
        fill()
        while window:
            yield advance()
    finally:
        reads = [read for read in window if isinstance(read, Read)]
        window.clear()
        for read in reads:  # all first, so that they end side by side
            read.cancel()
        while reads:
            reads.pop().discard()
