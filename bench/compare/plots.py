"""The plots, as SVG."""

import math
from collections.abc import Sequence
from html import escape

from parts import size_name

WIDTH = 760
AHEAD, BEHIND, GRID = "#b7410e", "#666666", "#dddddd"
COLOURS = ["#0072b2", "#56b4e9", "#009e73", "#7b4fa3", "#e69f00", "#333333"]


def text(x: float, y: float, words: str, anchor: str = "start", weight: str = "normal") -> str:
    """A label."""
    place = f'x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}"'
    return f'<text {place} font-weight="{weight}">{escape(words)}</text>'


def path(
    points: Sequence[tuple[float, float]], colour: str, width: float = 1, dash: int = 0
) -> str:
    """A line through points."""
    places = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    stroke = f'stroke="{colour}" stroke-width="{width}" stroke-dasharray="{dash}"'
    return f'<polyline points="{places}" fill="none" {stroke}/>'


def picture(title: str, height: float, shapes: Sequence[str]) -> str:
    """A whole file."""
    size = f'width="{WIDTH}" height="{height:.0f}" viewBox="0 0 {WIDTH} {height:.0f}"'
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">',
        f"<title>{escape(title)}</title>",
        '<rect width="100%" height="100%" fill="white"/>',
        text(WIDTH / 2, 22, title, "middle", "bold"),
        *shapes,
        "</svg>",
    ]
    return "\n".join(lines) + "\n"


def bars(title: str, groups: dict[str, dict[str, float]]) -> str:
    """A bar for each ratio. One that is over 2 is cut short, and its label says how long it is."""
    left, unit, y = 270, 220, 40
    shapes = []
    for group, ratios in groups.items():
        y += 20
        shapes.append(text(left - 8, y, group, "end", "bold"))
        for name, ratio in ratios.items():
            y += 15
            end = left + unit * min(ratio, 2)
            shapes.append(text(left - 8, y, name, "end"))
            shapes.append(path([(left, y - 4), (end, y - 4)], AHEAD if ratio <= 1 else BEHIND, 11))
            shapes.append(text(end + 5, y, f"{ratio:.2f}"))
    parity = [path([(left + unit, 52), (left + unit, y + 8)], BEHIND, dash=3)]
    return picture(
        title, y + 20, [*parity, text(left + unit, 46, "the best peer", "middle"), *shapes]
    )


def curves(title: str, series: dict[str, dict[int, float]], stressed: str = "") -> str:
    """A line for each series against message size, with both axes logarithmic."""
    left, right, top, bottom = 60, WIDTH - 180, 40, 380
    series = {name: {s: v for s, v in sorted(line.items()) if s} for name, line in series.items()}
    series = {name: line for name, line in series.items() if line}
    powers = [math.log2(size) for line in series.values() for size in line]
    decades = [math.log10(value) for line in series.values() for value in line.values()]
    first, last = math.floor(min(powers)), math.floor(max(powers)) + 1
    low, high = math.floor(min(decades)), math.floor(max(decades)) + 1

    def x(size: int) -> float:
        return left + (right - left) * (math.log2(size) - first) / (last - first)

    def y(value: float) -> float:
        return bottom - (bottom - top) * (math.log10(value) - low) / (high - low)

    shapes = [text((left + right) / 2, bottom + 38, "Message size (bytes)", "middle")]
    for size in (1 << power for power in range(first, last + 1) if power % 2 == 0):
        shapes.append(path([(x(size), top), (x(size), bottom)], GRID))
        shapes.append(text(x(size), bottom + 18, size_name(size), "middle"))
    steps = (1, 2, 5) if high - low <= 3 else (1,)
    for value in [step * 10.0**decade for decade in range(low, high) for step in steps] + [
        10.0**high
    ]:
        shapes.append(path([(left, y(value)), (right, y(value))], GRID))
        shapes.append(text(left - 6, y(value) + 4, f"{value:g}", "end"))
    for number, (name, line) in enumerate(series.items()):
        turn, place = divmod(number, len(COLOURS))
        style = (AHEAD, 3, 0) if name == stressed else (COLOURS[place], 1.5, (0, 6, 2)[turn % 3])
        shapes.append(path([(x(size), y(value)) for size, value in line.items()], *style))
        key = top + 8 + 18 * number
        shapes += [
            path([(right + 12, key), (right + 36, key)], *style),
            text(right + 42, key + 4, name),
        ]
    return picture(title, bottom + 52, shapes)
