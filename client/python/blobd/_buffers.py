"""Reads into the caller's own memory."""

import sys
from array import array
from dataclasses import dataclass, field
from typing import Any

from blobd._errors import InvalidArgumentError


@dataclass(frozen=True)
class Filled:
    """Where a batch lies in `buffer`: result i is its bytes offsets[i] to offsets[i + 1].

    `nulls` has the positions of the null blobs, which take no bytes.
    """

    buffer: Any = field(repr=False)
    offsets: "array[int]"
    nulls: list[int]

    @property
    def size(self) -> int:
        """The bytes written, from the start of the buffer."""
        return self.offsets[-1]

    @staticmethod
    def of(buffer: object, answer: tuple[Any, ...]) -> "Filled":
        count, _, valid, offsets, _, _ = answer
        nulls = [i for i in range(count) if not valid[i >> 3] >> (i & 7) & 1] if valid else []
        return Filled(buffer, array("q", offsets), nulls)


def writable(buffer: Any) -> memoryview:
    """The memory of `buffer`, if any bytes may be written over it from start to end."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(buffer, torch.Tensor):
        if buffer.device.type != "cpu" or not buffer.is_contiguous():
            raise InvalidArgumentError("the tensor must be contiguous, and in CPU memory")
        buffer = buffer.detach().view(-1).view(torch.uint8).numpy()
    try:
        view = memoryview(buffer)
    except TypeError:
        raise TypeError(
            "the buffer must be a bytearray, a NumPy array, a tensor or other writable memory, "
            f"not {type(buffer).__name__}"
        ) from None
    if view.readonly:
        raise InvalidArgumentError("the buffer is read-only")
    if not view.c_contiguous:
        raise InvalidArgumentError("the buffer must be contiguous, in C order")
    # In a format, every second piece between colons is the name of a field.
    if "O" in "".join(view.format.split(":")[::2]):
        raise InvalidArgumentError("the buffer holds Python objects, not plain numbers")
    return view
