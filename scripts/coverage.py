"""Prints the share of the lines of server/ that a --coverage build has run, by folder."""

import json
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

LEAST_PERCENT = 85


def line_counts(build: Path) -> dict[tuple[Path, int], int]:
    """A line of a header counts once. A file that never ran has notes but no data: all zeros."""
    notes = sorted((build / "obj" / "server").rglob("*.gcno"))
    command = ["gcov", "--json-format", "--stdout", *notes]
    counts: dict[tuple[Path, int], int] = defaultdict(int)
    for document in subprocess.run(command, capture_output=True, check=True).stdout.splitlines():
        for file in json.loads(document)["files"]:
            path = Path(file["file"])
            # The build directory keeps the notes of sources that have been removed.
            if path.parts[0] == "server" and path.exists():
                for line in file["lines"]:
                    counts[path, line["line_number"]] += line["count"]
    return counts


def main() -> None:
    build = Path(sys.argv[1])
    counts = line_counts(build)
    folders: dict[str, list[bool]] = defaultdict(list)
    for (path, _), count in sorted(counts.items()):
        folders[path.parts[1]].append(count > 0)
    folders["all"] = [count > 0 for count in counts.values()]
    print(f"{'server/':10}{'lines':>8}{'run':>8}")
    for name, lines in folders.items():
        print(f"{name:10}{len(lines):8,}{sum(lines) / len(lines):8.1%}")

    missed = build / "lines-not-run.txt"
    missed.write_text("".join(f"{at[0]}:{at[1]}\n" for at in sorted(counts) if counts[at] == 0))
    print(f"The others are listed in {missed}")
    if 100 * sum(folders["all"]) < LEAST_PERCENT * len(counts):
        sys.exit(f"that is less than {LEAST_PERCENT}%")


if __name__ == "__main__":
    main()
