"""Kills a daemon, or fails its call, at the Nth change that it makes to the disk."""

import ctypes
import mmap
import os
from pathlib import Path

from tests.support import BUILD

CALLS, FIRST, END, ERROR = range(4)


class DiskFaults:
    """Give `environment` to the daemon. Steps are counted from the last call of a method."""

    def __init__(self, directory: Path) -> None:
        path = directory / "disk-faults"
        path.write_bytes(bytes(32))
        with path.open("r+b") as file:
            self._script = (ctypes.c_uint64 * 4).from_buffer(mmap.mmap(file.fileno(), 0))
        self.environment = {
            "LD_PRELOAD": str(BUILD / "disk_faults.so"),
            "BLOBD_DISK_FAULTS": str(path),
            "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0",
        }

    @property
    def steps(self) -> int:
        return self._script[CALLS]

    def heal(self) -> None:
        self._script[END] = self._script[CALLS] = 0

    def fail(self, step: int, error: int, count: int = 1) -> None:
        self.heal()
        self._script[FIRST], self._script[ERROR] = step, error
        self._script[END] = step + count

    def kill(self, step: int) -> None:
        self.fail(step, 0, 1 << 32)
