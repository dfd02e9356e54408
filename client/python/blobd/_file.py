"""One blob as a seekable file."""

import io
import operator
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, SupportsIndex, TypeAlias

import pyarrow as pa

from blobd._errors import InvalidArgumentError

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

# Reads (row, offset, length) triples from one column of one snapshot.
_Fetch: TypeAlias = Callable[[list[tuple[Any, Any, Any]]], pa.LargeBinaryArray]

# A decoder probes a few bytes here and there, and then reads on. So a fill is small after a seek,
# and doubles while each starts where the last one ended.
_FIRST_FILL = 32 << 10
_DEFAULT_BUFFER_SIZE = 512 << 10
_MIN_PEEK = 1 << 10


class BlobFile(io.BufferedIOBase):
    """A read-only file over one blob. Get some from `Table.fetch_blob_files`.

    It holds no connection, and stays on the snapshot at which it was opened. A forked or unpickled
    copy has a position of its own. Threads may share `read_range` and `read_ranges`, but not the
    position. A read that fails leaves the position where it was.
    """

    def __init__(self, fetch: _Fetch, row: int, size: int) -> None:
        self._fetch = fetch
        self._row = row
        self._size = size
        self._position = 0
        self._buffer_size = _DEFAULT_BUFFER_SIZE
        self._buffer = b""
        self._buffer_end = 0  # in the blob
        self._fill_size = 0

    def size(self) -> int:
        """The blob's size in bytes."""
        return self._size

    def set_buffer_size(self, size: int) -> None:
        """Sets the most that a smaller read fetches: 512 KiB by default. 0 turns buffering off."""
        self._check_open()
        if operator.index(size) < 0:
            raise InvalidArgumentError(f"the buffer size must be 0 or more, not {size}")
        self._buffer_size = operator.index(size)
        self._buffer = b""

    def read_range(self, offset: SupportsIndex, length: SupportsIndex) -> bytes:
        """Exactly those bytes, or OutOfRangeError. Leaves the position and the buffer alone."""
        return self.read_ranges([(offset, length)])[0]

    def read_ranges(self, ranges: Iterable[tuple[SupportsIndex, SupportsIndex]]) -> list[bytes]:
        """As `read_range` for each (offset, length), in one call to the server."""
        self._check_open()
        requests = [(self._row, offset, length) for offset, length in ranges]
        chunks: list[bytes] = self._fetch(requests).to_pylist()
        return chunks

    def read(self, size: int | None = -1, /) -> bytes:
        """`size` bytes, or fewer at the end of the blob. By default, all that is left."""
        wanted = self._clamp(size)
        data = self._buffered(wanted)
        if lacking := wanted - len(data):
            data += self._fill(self._position + len(data), lacking)
        self._position += wanted
        return data

    def readall(self) -> bytes:
        return self.read()

    def read1(self, size: int | None = -1, /) -> bytes:
        """Up to `size` bytes, with at most one call to the server."""
        return self.read(len(self.peek(_FIRST_FILL)) if size is None or size < 0 else size)

    def readinto(self, buffer: "WriteableBuffer", /) -> int:
        view = memoryview(buffer).cast("B")
        if view.readonly:
            raise TypeError("readinto() needs a buffer that can be written")
        data = self.read(len(view))
        view[: len(data)] = data
        return len(data)

    def readline(self, size: int | None = -1, /) -> bytes:
        # The inherited one runs past `size` when a line spans two fills.
        start = self._position
        end = start + self._clamp(size)
        pieces = [b""]
        try:
            while self._position < end and not pieces[-1].endswith(b"\n"):
                head, newline, _ = self.peek()[: end - self._position].partition(b"\n")
                pieces.append(head + newline)
                self._position += len(pieces[-1])
        except BaseException:
            self._position = start
            raise
        return b"".join(pieces)

    def peek(self, size: int = 0, /) -> bytes:
        """Some of the next bytes, and none only at the end. Leaves the position alone."""
        wanted = self._clamp(max(size, _MIN_PEEK))
        return self._buffered(wanted) or (self._fill(self._position, wanted) if wanted else b"")

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        """Costs nothing. A read from past the end gives no bytes."""
        self._check_open()
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}
        if whence not in origins:
            raise ValueError(f"invalid whence: {whence}")
        position = origins[whence] + operator.index(offset)
        if position < 0:
            raise ValueError(f"negative seek value {position}")
        self._position = position
        return position

    def tell(self) -> int:
        self._check_open()
        return self._position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def close(self) -> None:
        self._buffer = b""
        super().close()

    def _check_open(self) -> None:
        if self.closed:
            raise ValueError("I/O operation on closed file")

    def _clamp(self, size: int | None) -> int:
        left = max(self._size - self.tell(), 0)
        return left if size is None or size < 0 else min(operator.index(size), left)

    def _buffered(self, size: int) -> bytes:
        at = len(self._buffer) - (self._buffer_end - self._position)
        return self._buffer[at : at + size] if at >= 0 else b""

    def _fill(self, start: int, size: int) -> bytes:
        """Fetches `size` bytes from `start`, and perhaps some that follow, into the buffer."""
        doubled = 2 * self._fill_size if start == self._buffer_end else 0
        fill_size = min(max(doubled, _FIRST_FILL), self._buffer_size)
        data = self.read_range(start, min(max(size, fill_size), self._size - start))
        self._buffer = data if size <= self._buffer_size else b""
        self._buffer_end = start + len(data)
        self._fill_size = fill_size
        return data[:size]

    def __reduce__(self) -> tuple[Any, ...]:
        state = {"_position": self.tell(), "_buffer_size": self._buffer_size}
        return BlobFile, (self._fetch, self._row, self._size), state

    def __repr__(self) -> str:
        return f"<blobd.BlobFile of row {self._row}, {self._size} bytes>"
