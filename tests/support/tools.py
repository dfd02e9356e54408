"""Programs and packages that tests install for themselves, once, under the build directory."""

import fcntl
import shutil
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


def conda_program(name: str, package: str) -> Path:
    """A program from PATH, or else from that package of conda-forge."""
    if found := shutil.which(name):
        return Path(found)
    result = TOOLS / package / "bin" / name
    if not result.exists() and not shutil.which("micromamba"):
        raise RuntimeError(f"this test needs {name}: put it or micromamba on PATH")
    create = ["micromamba", "create", "-qy", "-p", TOOLS / package, "-c", "conda-forge", package]
    return install(result, create)


def debian_program(name: str, package: str, folder: str = "usr/bin") -> Path:
    """A program from PATH, or else unpacked from a package whose service is not wanted."""
    if found := shutil.which(name):
        return Path(found)
    home = TOOLS / package
    script = """mkdir -p "$1" && cd "$1" &&
        { apt-get download -qq "$2" || { apt-get update -qq && apt-get download -qq "$2"; }; } &&
        dpkg -x *.deb . && rm *.deb"""
    return install(home / folder / name, ["sh", "-c", script, "sh", home, package])
