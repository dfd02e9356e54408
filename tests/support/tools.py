"""Programs and packages that tests install for themselves, once, under the build directory."""

import fcntl
import subprocess
import sys
from pathlib import Path

from tests.support import REPOSITORY

TOOLS = REPOSITORY / "build" / "tools"


def install(result: Path, *commands: list[str | Path]) -> Path:
    """Runs the commands unless `result` exists. Other test runs may be doing the same."""
    TOOLS.mkdir(parents=True, exist_ok=True)
    with (TOOLS / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not result.exists():
            for command in commands:
                subprocess.run(command, check=True, stdout=sys.__stderr__)
    return result
