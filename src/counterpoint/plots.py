"""Bar charts as SVG, for benchmarks and evaluations."""

import math
from collections.abc import Callable, Mapping
from xml.sax.saxutils import escape

_COLOURS = ("#1d5fd1", "#7db0ff", "#d9822b", "#8a6fc4", "#b9a8de", "#5f6b7a")
_LABEL_WIDTH, _BAR_WIDTH, _ROW = 250, 440, 20


def bar_chart(
    title: str, groups: Mapping[str, Mapping[str, float]], show: Callable[[float], str], *, logarithmic: bool = False
) -> str:
    """One block of labelled bars for each group. A series has the same colour in every group."""
    values = [value for bars in groups.values() for value in bars.values()]
    series = list(dict.fromkeys(name for bars in groups.values() for name in bars))
    floor = min(values) / 2 if logarithmic else 0

    def length(value: float) -> float:
        return math.log(value / floor) if logarithmic else value

    longest = max(map(length, values), default=0) or 1
    shapes, y = [f'<text x="12" y="24" font-size="15" font-weight="600">{escape(title)}</text>'], 36
    for group, bars in groups.items():
        shapes.append(f'<text x="12" y="{y + 18}" font-weight="600">{escape(group)}</text>')
        y += 26
        for name, value in bars.items():
            width, colour = _BAR_WIDTH * length(value) / longest, _COLOURS[series.index(name) % len(_COLOURS)]
            shapes += [
                f'<text x="{_LABEL_WIDTH - 8}" y="{y + 12}" text-anchor="end">{escape(name)}</text>',
                f'<rect x="{_LABEL_WIDTH}" y="{y}" width="{width:.1f}" height="{_ROW - 5}" fill="{colour}"/>',
                f'<text x="{_LABEL_WIDTH + width + 6:.1f}" y="{y + 12}">{escape(show(value))}</text>',
            ]
            y += _ROW
    size = f'width="{_LABEL_WIDTH + _BAR_WIDTH + 90}" height="{y + 12}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12" fill="#1c2128">'
    return "\n".join([head, f'<rect {size} fill="white"/>', *shapes, "</svg>\n"])
