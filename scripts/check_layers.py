"""Checks that includes run only down the layers, and that the Lance format code does no I/O."""

import re
import sys
from pathlib import Path

# From the top. A folder may include itself and the folders on the lines below its own.
LAYERS = [
    ["app"],
    ["rpc", "rest"],
    ["service"],
    ["jobs"],
    ["read", "sql"],
    ["table"],
    ["lance", "sched"],
    ["arrow", "store", "net"],
    ["base"],
]
DEPTH = {folder: depth for depth, folders in enumerate(LAYERS) for folder in folders}
# Bytes in, values out.
WITHOUT_IO = {"lance": {"arrow", "base"}}
# What a client may use of the server.
CLIENTS = {"lib": set(), "python": set(), "blobctl": {"base"}}

REPOSITORY = Path(__file__).resolve().parents[1]
INCLUDE = re.compile(r'^\s*#\s*include\s*"([^"/]+)/', re.MULTILINE)


def allowed_for(parts: tuple[str, ...]) -> set[str]:
    side, folder = parts[:2]
    if side == "client":
        return CLIENTS[folder]
    if folder == "main.c":
        return set(DEPTH)
    below = {other for other, depth in DEPTH.items() if depth > DEPTH[folder]}
    return {folder} | WITHOUT_IO.get(folder, below)


def main() -> int:
    faults = 0
    for path in sorted(
        [*REPOSITORY.glob("server/**/*.[ch]"), *REPOSITORY.glob("client/**/*.[ch]")]
    ):
        name = path.relative_to(REPOSITORY)
        used = set(INCLUDE.findall(path.read_text())) & {*DEPTH, ".."}
        for folder in sorted(used - allowed_for(name.parts)):
            print(f"{name} may not include {folder}/", file=sys.stderr)
            faults += 1
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
