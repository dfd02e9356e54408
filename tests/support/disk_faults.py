"""Kills a daemon, or spoils its call, at the Nth call that it makes to the file system."""

import ctypes
import enum
import mmap
import os
from pathlib import Path

from tests.support import BUILD

FOR_GOOD = 1 << 32


class Calls(enum.IntFlag):
    """Which calls are counted. One may be of several kinds."""

    CHANGE = 1  # what needs room: creating, writing, syncing, linking
    OPEN = 2
    TRANSFER = 4  # reads, writes, copies and sendfile
    LOOK = 8  # stats, listings and resolving links
    REMOVE = 16
    RING = 32  # entries given to io_uring, each of which is also an OPEN or a TRANSFER
    WRITE = CHANGE | REMOVE
    ALL = CHANGE | OPEN | TRANSFER | LOOK | REMOVE


class Effect(enum.IntEnum):
    REFUSE = 1  # the call is not made, and gives the error
    KILL = 2
    SHORTEN = 3  # half of the bytes are transferred
    LOSE_REPLY = 4  # the call is made and then gives the error, as on a network file system
    HOLD = 5  # for RING only: the kernel takes no entries, as when it is short of memory


class _Script(ctypes.Structure):
    _fields_ = (
        *(
            (name, ctypes.c_uint64)
            for name in ["kinds", "calls", "first", "end", "effect", "error", "spoilt_statx"]
        ),
        ("victim", ctypes.c_char * 32),
    )


class DiskFaults:
    """Give `environment` to the daemon. Steps are counted from the last call of a method."""

    def __init__(self, directory: Path) -> None:
        path = directory / "disk-faults"
        path.write_bytes(bytes(ctypes.sizeof(_Script)))
        with path.open("r+b") as file:
            self._script = _Script.from_buffer(mmap.mmap(file.fileno(), 0))
        self.environment = {
            "LD_PRELOAD": str(BUILD / "disk_faults.so"),
            "BLOBD_DISK_FAULTS": str(path),
            "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0",
        }

    @property
    def steps(self) -> int:
        return self._script.calls

    @property
    def victim(self) -> str:
        """The name of the first call that was spoilt, if there was one."""
        return self._script.victim.decode()

    @property
    def has_spoilt_statx(self) -> bool:
        return self._script.spoilt_statx > 0

    def heal(self, calls: Calls = Calls.WRITE) -> None:
        self._script.end = self._script.calls = self._script.spoilt_statx = 0
        self._script.kinds, self._script.victim = calls, b""

    def spoil(self, calls: Calls, step: int, count: int, effect: Effect, error: int = 0) -> None:
        self.heal(calls)
        self._script.first, self._script.effect, self._script.error = step, effect, error
        self._script.end = step + count

    def kill(self, step: int) -> None:
        self.spoil(Calls.WRITE, step, FOR_GOOD, Effect.KILL)
