"""Prints results as Markdown."""

from collections.abc import Iterable

import numpy as np


def heading(text: str) -> None:
    print(f"\n## {text}\n", flush=True)


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*names: str) -> None:
    row(*names)
    print("|---" * len(names) + "|")


def ms(seconds: Iterable[float], percentile: int = 50) -> float:
    return float(np.percentile(list(seconds), percentile)) * 1000


def at_least(value: float, target: float) -> str:
    return f"**{value:.2f}x** (at least {target}x{'' if value >= target else ': MISSED'})"


def at_most(value: float, target: float, unit: str = "x") -> str:
    return f"**{value:.2f}{unit}** (at most {target}{unit}{'' if value <= target else ': MISSED'})"
