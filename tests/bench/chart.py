"""Draws speed-ups as a bar chart in SVG."""

from collections.abc import Mapping, Sequence

COLOURS = ["#2b6cb0", "#63b3ed", "#a0aec0"]
LEFT, WIDTH, BAR, GAP = 150, 430, 16, 14


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{words}</text>'


def box(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.0f}" height="{BAR - 2}" fill="{colour}"/>'


def bars(title: str, series: Sequence[str], groups: Mapping[str, Sequence[float]]) -> str:
    scale = WIDTH / max(map(max, groups.values()))
    parts = [text(10, 20, title)]
    for i, name in enumerate(series):
        parts += [box(LEFT + 150 * i, 34, BAR - 2, COLOURS[i]), text(LEFT + 150 * i + 20, 46, name)]
    y = 64
    for name, values in groups.items():
        parts.append(text(LEFT - 8, y + BAR * len(values) / 2 + 4, name, "end"))
        for value, colour in zip(values, COLOURS, strict=False):
            parts.append(box(LEFT, y, value * scale, colour))
            parts.append(text(LEFT + value * scale + 6, y + 12, f"{value:.1f}x"))
            y += BAR
        y += GAP
    style = 'font-family="sans-serif" font-size="13"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="640" height="{y}" {style}>'
    return "\n".join([head, '<rect width="100%" height="100%" fill="white"/>', *parts, "</svg>\n"])
