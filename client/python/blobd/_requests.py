"""Requests in any accepted form, as the packed columns that the extension reads."""

from collections.abc import Iterable
from typing import Any, Protocol, SupportsIndex, TypeAlias

import pyarrow as pa

from blobd import _native
from blobd._errors import InvalidArgumentError


class ArrowArray(Protocol):
    def __arrow_c_array__(self, requested_schema: Any = None) -> Any: ...


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


Rows: TypeAlias = Iterable[SupportsIndex] | ArrowArray | ArrowStream
Ranges: TypeAlias = Iterable[Iterable[SupportsIndex]] | ArrowArray | ArrowStream

_FIELDS = ("row", "offset", "length")
_ROW_NAMES = ("row_id", "_rowid", "row", "row_address", "_rowaddr", "row_index")


def pack_rows(rows: Rows) -> bytes:
    if type(rows) is list or (array := _as_arrow(rows)) is None:
        return _native.pack(rows, 0, 1)
    return _pack_column(array, 0)


def pack_ranges(ranges: Ranges) -> bytes:
    if type(ranges) is list or (array := _as_arrow(ranges)) is None:
        return _native.pack(ranges, 0, 3)
    if not pa.types.is_struct(array.type):
        return _native.pack(array.to_pylist(), 0, 3)

    # By name only: a guess at the order would read the wrong bytes without a word.
    names = [field.name for field in array.type]
    wanted = [name for name in names if name in _ROW_NAMES] + ["offset", "length"]
    if len(wanted) != 3 or any(names.count(name) != 1 for name in wanted):
        raise InvalidArgumentError(
            f"the requests need one column each of row_id (or _rowid), offset and length: {names}"
        )
    columns = array.flatten()
    return b"".join(_pack_column(columns[names.index(name)], i) for i, name in enumerate(wanted))


def _as_arrow(value: object) -> Any:
    """One pyarrow.Array, of structs for a table, or None if `value` is not Arrow data."""
    if isinstance(value, pa.Array):
        return value
    if hasattr(value, "__arrow_c_array__"):
        return pa.array(value)
    if hasattr(value, "__arrow_c_stream__"):
        return pa.chunked_array(value).combine_chunks()
    return None


def _pack_column(array: Any, field: int) -> bytes:
    if len(array) == 0:
        return b""
    if array.null_count:
        index = array.is_null().index(True).as_py()
        raise InvalidArgumentError(f"request {index}: the {_FIELDS[field]} is null")
    if not pa.types.is_integer(array.type):
        raise TypeError(f"the {_FIELDS[field]} must be an integer, not {array.type}")
    if array.type.bit_width != 64:
        array = array.cast(pa.int64())
    data = memoryview(array.buffers()[1].slice(8 * array.offset, 8 * len(array)))
    numbers = data.cast("q") if pa.types.is_signed_integer(array.type) else data.cast("Q")
    return _native.pack(numbers, field, 1)
