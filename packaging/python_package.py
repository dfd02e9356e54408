"""Builds the Python package's source archive, or a wheel that carries the libraries it needs."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[1]
SOURCES = ["LICENSE", "MANIFEST.in", "VERSION", "pyproject.toml", "setup.py"]
SOURCE_DIRECTORIES = ["client", "docs", "proto"]


def run(*command: str | Path, cwd: Path | None = None) -> str:
    """The command's output, which is shown only if it fails."""
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{result.stdout}{result.stderr}")
    return result.stdout


def only(directory: Path, pattern: str = "*") -> Path:
    (path,) = directory.glob(pattern)
    return path


def build(kind: str, work: Path) -> Path:
    """From a copy, since setuptools leaves files beside its sources."""
    source = work / "source"
    for name in SOURCE_DIRECTORIES:
        shutil.copytree(REPOSITORY / name, source / name)
    for name in SOURCES:
        shutil.copy(REPOSITORY / name, source)
    script = f"from setuptools import build_meta; build_meta.build_{kind}('dist')"
    run(sys.executable, "-c", script, cwd=source)
    return only(source / "dist")


def licence_of(library: Path) -> Path:
    """The copyright file of the Debian package that a library came from."""
    if shutil.which("dpkg-query"):
        # dpkg knows some files by their names from before /lib became a link.
        for name in (str(library), str(library).removeprefix("/usr")):
            query = subprocess.run(["dpkg-query", "-S", name], capture_output=True, text=True)
            licence = Path("/usr/share/doc", query.stdout.partition(":")[0], "copyright")
            if query.returncode == 0 and licence.exists():
                return licence
    sys.exit(f"cannot bundle {library}: no Debian package gives its licence")


def add_licences(unpacked: Path, extension: Path) -> None:
    needed = [Path(path).resolve() for path in re.findall(r"=> (/\S+)", run("ldd", extension))]
    licences = only(unpacked, "*.dist-info") / "licenses"
    licences.mkdir(exist_ok=True)
    for bundled in (unpacked / "blobd.libs").iterdir():
        # auditwheel has turned libssl.so.3 into libssl-HASH.so.3.
        name = re.sub(r"-[0-9a-f]{8}(?=\.so)", "", bundled.name)
        (library,) = (path for path in needed if path.name == name)
        shutil.copyfile(licence_of(library), licences / f"{name.partition('.so')[0]}.txt")


def build_wheel(extension: Path, work: Path) -> Path:
    stripped = work / extension.name
    run("strip", "--strip-debug", "-o", stripped, extension)
    os.environ["BLOBD_PREBUILT_EXTENSION"] = str(stripped)
    # The copies get names of their own, so they cannot be taken for another package's OpenSSL.
    run(sys.executable, "-m", "auditwheel", "repair", "-w", work / "bundled", build("wheel", work))
    run(sys.executable, "-m", "wheel", "unpack", "-d", work / "unpacked", only(work / "bundled"))
    add_licences(only(work / "unpacked"), extension)
    run(sys.executable, "-m", "wheel", "pack", "-d", work, only(work / "unpacked"))
    return only(work, "*.whl")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="where the result goes")
    parser.add_argument("--extension", type=Path, help="build a wheel, around this _native.so")
    arguments = parser.parse_args()
    arguments.directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        work, extension = Path(scratch), arguments.extension
        result = build_wheel(extension, work) if extension else build("sdist", work)
        print("Built", shutil.copy(result, arguments.directory))


if __name__ == "__main__":
    main()
