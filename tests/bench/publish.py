"""Writes saved runs into the manual, and then the chart and the README's headlines from the manual.

    python -m tests.bench.publish FOLDER...

Each table goes between `<!-- table: START OF ITS TITLE -->` and `<!-- end -->`, and " | " joins
the starts of several. What the runs lack stays as it is.
"""

import argparse
import contextlib
import math
import re
import textwrap
from collections.abc import Callable
from pathlib import Path

from tests.bench import chart, report, runs
from tests.bench.chart import Bar, Panel
from tests.bench.report import Table

REPOSITORY = Path(__file__).parents[2]
README = Path("README.md")
MANUAL = Path("docs/reference/performance.md")
CHART = MANUAL.with_name("speed.svg")

WARM, FEW_BLOBS, TAKE = "Warm batches, 256", "Warm batches, 96", "take: warm"
COPY, JOB_MEMORY = "Copying a local table", "The daemon's anonymous memory"
EPOCHS = {
    "8 KiB": "A cold epoch from S3, 100,000 x 8 KiB",
    "110 KiB": "A cold epoch from S3, 8,000 x 110 KiB",
}
RATE, MIX = "Samples/s", "Mix, %"

Rows = dict[str, dict[str, str]]  # by the first cell, then the column


def blocks(kind: str) -> re.Pattern[str]:
    return re.compile(rf"^(<!-- {kind}: ([^\n]+) -->\n)(.*?)(?=^<!-- end -->)", re.M | re.S)


def with_tables(manual: str, tables: list[Table]) -> str:
    placed = set()

    def fill(block: re.Match[str]) -> str:
        found = [table for table in tables if table.title.startswith(tuple(block[2].split(" | ")))]
        placed.update(table.title for table in found)
        texts = [f"*{t.title}*\n\n{report.BOUND.sub('', t.markdown())}\n\n" for t in found]
        return block[1] + ("".join(texts) or block[3])

    manual = blocks("table").sub(fill, manual)
    for table in tables:
        if table.title not in placed and not table.title.startswith("Targets"):
            print(f"{MANUAL} has no marker for: {table.title}")
    return manual


def published(manual: str) -> dict[str, Rows]:
    tables = {}
    for block in blocks("table").finditer(manual):
        lines = re.findall(r"^\| (.*) \|$", block[3], re.M)
        if lines:
            header, *rows = (line.split(" | ") for line in lines)
            tables[block[2]] = {row[0]: dict(zip(header, row, strict=False)) for row in rows}
    return tables


def spread(cell: str) -> tuple[float, float, float]:
    """The median, and the low and the high end."""
    numbers = list(map(runs.value_of, runs.NUMBER.findall(cell)))
    return numbers[0], min(numbers), max(numbers)


def low_ratio(cell: str) -> str:
    return f"{math.floor(round(10 * spread(cell)[1], 6)) / 10}x"


def warm_headline(tables: dict[str, Rows]) -> str:
    def ratios(column: str) -> list[str]:
        """Whichever table suits pylance better."""
        sizes = "4 KiB ranges", "64 KiB ranges", "1 MiB ranges"
        cells = ([tables[title][size][column] for title in (WARM, FEW_BLOBS)] for size in sizes)
        return [low_ratio(min(pair, key=lambda cell: spread(cell)[1])) for pair in cells]

    return (
        "Warm batches of 64 ranges of 4 KiB, 64 KiB and 1 MiB: {}, {} and {} pylance's speed over "
        "TCP, and {}, {} and {} on the same host."
    ).format(*ratios("TCP"), *ratios("Same host"))


def take_headline(tables: dict[str, Rows]) -> str:
    cells = (tables[TAKE][f"{size} images and labels"]["TCP"] for size in ("8 KiB", "110 KiB"))
    text = "Warm `take` of images and labels over TCP: {} pylance's speed at 8 KiB, {} at 110 KiB."
    return text.format(*map(low_ratio, cells))


def jobs_headline(tables: dict[str, Rows]) -> str:
    large, small = (low_ratio(row["Speed-up"]) for row in tables[COPY].values())
    peak = spread(tables[JOB_MEMORY]["1,000,000 blobs of 8 KiB"]["Peak"])[2]
    return (
        f"A job copies blobs of 4 MiB {large} as fast as pylance, and of 8 KiB {small}. A million "
        f"of those take {math.ceil(peak)} MiB of memory."
    )


def epoch_headline(tables: dict[str, Rows]) -> str:
    def extreme(loader: str, choose: Callable = max) -> str:
        rows = [row for name, row in tables[EPOCHS["8 KiB"]].items() if name.startswith(loader)]
        rows = [row for row in rows if runs.NUMBER.search(row[MIX])]
        if not rows:
            raise KeyError(loader)
        rate, mix = choose((choose(spread(row[RATE])), spread(row[MIX])[0]) for row in rows)
        return f"{rate:,.0f} (mix {mix:.0f}%)"

    return (
        f"A cold, shuffled epoch from S3, in samples of 8 KiB a second: {extreme('blobd', min)}. "
        f"At their fastest, WebDataset reads {extreme('WebDataset')}, LitData {extreme('LitData')} "
        f"and LanceDB {extreme('LanceDB')}. The mix is how many labels a batch holds, beside a "
        "full shuffle's."
    )


HEADLINES: dict[str, Callable[[dict[str, Rows]], str]] = {
    "warm": warm_headline,
    "take": take_headline,
    "epoch": epoch_headline,
    "jobs": jobs_headline,
}


def with_headlines(readme: str, tables: dict[str, Rows]) -> str:
    def fill(block: re.Match[str]) -> str:
        lines = []
        for name in block[2].split():
            try:
                text = HEADLINES[name](tables)
            except KeyError as missing:
                print(f'No "{name}" headline: {MANUAL} lacks {missing}')
            else:
                lines += textwrap.wrap(text, 120, initial_indent="- ", subsequent_indent="  ")
        return block[1] + ("".join(f"{line}\n" for line in lines) or block[3])

    return blocks("headlines").sub(fill, readme)


def epoch_panel(size: str, rows: Rows) -> Panel:
    bars = []
    for name, row in rows.items():
        kinds = {"blobd": chart.OURS, "Bare": chart.CEILING}
        colour = kinds.get(re.match(r"\w+", name)[0], chart.PEER)
        mix = f" (mix {spread(row[MIX])[0]:.0f}%)" if runs.NUMBER.search(row[MIX]) else ""
        rate = spread(row[RATE])
        bars.append(Bar(name + mix, colour, f"{rate[0]:,.0f}", *rate))
    bars.sort(key=lambda bar: -bar.median)
    return Panel(f"A cold, shuffled epoch from S3: samples of {size} a second", [bars])


def warm_panel(rows: Rows) -> Panel:
    def bars(case: str, row: dict[str, str]) -> list[Bar]:
        doors = {"TCP": ("TCP", chart.OURS), "Same host": ("same host", chart.OURS_TOO)}
        ours = [
            Bar(f"{case}: blobd, {door}", colour, f"{spread(row[c])[0]:.1f}x", *spread(row[c]))
            for c, (door, colour) in doors.items()
        ]
        return [*ours, Bar("pylance", chart.PEER, "1.0x", 1, 1, 1)]

    title = "Warm batches of 64, one in flight: speed as a multiple of pylance's"
    return Panel(title, [bars(case, row) for case, row in rows.items()])


def panels(tables: dict[str, Rows]) -> list[Panel]:
    found = [epoch_panel(size, tables[title]) for size, title in EPOCHS.items() if title in tables]
    with contextlib.suppress(KeyError):
        found.append(warm_panel(tables[WARM]))
    return found


def publish(folders: list[Path], repository: Path = REPOSITORY) -> None:
    manual, readme = repository / MANUAL, repository / README
    combined = runs.combined(folders)
    runs.show(combined)
    manual.write_text(with_tables(manual.read_text(), combined))
    tables = published(manual.read_text())
    readme.write_text(with_headlines(readme.read_text(), tables))
    if drawn := panels(tables):
        (repository / CHART).write_text(chart.draw(drawn))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="make bench-publish RUNS=", description=__doc__)
    parser.add_argument("folder", nargs="+", type=Path)
    publish(parser.parse_args().folder)
