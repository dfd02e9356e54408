"""Lists a directory that the daemon may be changing."""

import os
from pathlib import Path


def files_under(directory: Path) -> list[Path]:
    """Unlike Path.rglob(), it does not fail when a directory is removed meanwhile."""
    return [Path(parent, name) for parent, _, names in os.walk(directory) for name in names]
