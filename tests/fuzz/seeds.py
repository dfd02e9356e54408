"""Writes first inputs for the fuzz targets: python -m tests.fuzz.seeds DIRECTORY [TARGET...]."""

import hashlib
import sys
from pathlib import Path

from tests.fuzz import format_seeds, request_seeds, small_seeds


def main(directory: str, *targets: str) -> None:
    makers = format_seeds.MAKERS | request_seeds.MAKERS | small_seeds.MAKERS
    for target in targets or makers:
        folder = Path(directory, target)
        folder.mkdir(parents=True, exist_ok=True)
        for seed in makers[target]():
            (folder / hashlib.sha1(seed).hexdigest()).write_bytes(seed)


if __name__ == "__main__":
    main(*sys.argv[1:])
