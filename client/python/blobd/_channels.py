"""The connections of one client."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Concatenate, ParamSpec, TypeVar

from blobd._errors import InvalidArgumentError
from blobd._native import Channel

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

_FOREVER_MS = 2**63


def _milliseconds(seconds: float) -> int:
    return math.ceil(min(seconds * 1000, _FOREVER_MS))


def _timeout_ms(seconds: float) -> int:
    if not seconds > 0:
        raise InvalidArgumentError(f"timeout must be a positive number of seconds, not {seconds}")
    return _milliseconds(seconds)


@dataclass(frozen=True)
class Credentials:
    """How a client is let in. Its repr, which a debugger or a traceback may show, has no key."""

    api_key: str | None = field(repr=False)


class Channels:
    """Lends each call a channel of its own, so that threads never wait for each other.

    There is no lock for fork() to catch held: a list's pop and append are atomic. A child finds
    only idle channels here, and each of those reconnects when it sees the new process id.
    """

    def __init__(
        self, address: str, timeout: float | None, retry_time: float, credentials: Credentials
    ) -> None:
        if not retry_time >= 0:
            raise InvalidArgumentError(f"retry_time must be 0 or more seconds, not {retry_time}")
        self.address = address
        self._settings = (address, timeout, retry_time, credentials)
        self._credentials = credentials
        self._timeout_ms = 0 if timeout is None else _timeout_ms(timeout)
        self._retry_ms = _milliseconds(retry_time)
        self._idle: list[Channel] = []

    def call(
        self,
        method: Callable[Concatenate[Channel, int, _Arguments], _Result],
        timeout: float | None,
        /,
        *arguments: _Arguments.args,
        **keywords: _Arguments.kwargs,
    ) -> _Result:
        timeout_ms = self._timeout_ms if timeout is None else _timeout_ms(timeout)
        idle = self._idle
        try:
            channel = idle.pop()
        except IndexError:
            channel = None
        channel = channel or Channel(self.address, self._retry_ms, self._credentials.api_key)
        try:
            return method(channel, timeout_ms, *arguments, **keywords)
        finally:
            idle.append(channel)
            del channel, idle  # or a traceback would keep them open

    def close(self) -> None:
        # A call in progress returns its channel to the old list, which then goes with it.
        idle, self._idle = self._idle, []
        idle.clear()

    def __reduce__(self) -> tuple[Any, ...]:
        return Channels, self._settings
