"""Each engine's seconds for each query, as an SVG dot chart on a log scale."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from html import escape

from bench import results
from bench.results import Outcomes

_WIDTH, _HEIGHT = 960, 380
_LEFT, _RIGHT, _TOP, _BOTTOM = 46, 952, 34, 350

# The background is the page's own, so every colour is a mid-tone that shows on white and on black.
_GREY = "#7d8590"
# A colour, and an outline drawn from the point. Shapes differ for readers who confuse colours.
_MARKS = {
    "tributary": ("#2f81f7", "m-3 0a3 3 0 1 0 6 0a3 3 0 1 0-6 0"),
    "tributary-cluster": ("#1b9aaa", "m0 3.5l3.5-6h-7z"),
    "tributary-embedded": ("#a371f7", "m-4-1.2h8v2.4h-8z"),
    "trino": ("#db4a9b", "m-2.5-2.5h5v5h-5z"),
    "duckdb": ("#c98a00", "m0-3.5l3.5 6h-7z"),
    "datafusion": ("#2da44e", "m0-3.5l3.5 3.5l-3.5 3.5l-3.5-3.5z"),
}


@dataclass(frozen=True)
class _Axes:
    numbers: Sequence[int]
    ticks: Sequence[float]

    @property
    def column_width(self) -> float:
        return (_RIGHT - _LEFT) / len(self.numbers)

    def x(self, number: int) -> float:
        return _LEFT + (self.numbers.index(number) + 0.5) * self.column_width

    def y(self, seconds: float) -> float:
        share = math.log(seconds / self.ticks[0]) / math.log(self.ticks[-1] / self.ticks[0])
        return _BOTTOM - share * (_BOTTOM - _TOP)


def draw(subject: str, by_engine: Mapping[str, Outcomes], numbers: Sequence[int]) -> str:
    """A query that failed has no mark."""
    times = {name: results.medians(outcomes) for name, outcomes in by_engine.items()}
    all_seconds = [seconds for each in times.values() for seconds in each.values()]
    axes = _Axes(numbers, _ticks(min(all_seconds, default=1), max(all_seconds, default=1)))
    title = escape(f"{subject}: median seconds by query")
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" '
        f'font-family="sans-serif" font-size="12" fill="{_GREY}">',
        f"<title>{title}</title>",
        f'<text x="{_LEFT}" y="18" font-weight="bold">{title}</text>',
        *_grid(axes),
        *_query_labels(axes),
        *_legend(list(times)),
    ]
    # The first engine is the subject, so it is drawn last, on top.
    for name, medians in reversed(times.items()):
        lines.append(_marks(name, [(axes.x(n), axes.y(each)) for n, each in medians.items()]))
    return "\n".join([*lines, "</svg>\n"])


def _ticks(least: float, most: float) -> list[float]:
    """1, 2 and 5 times the powers of ten, from below the least to above the most."""
    powers = range(math.floor(math.log10(least)) - 1, math.ceil(math.log10(most)) + 1)
    steps = [digit * 10.0**power for power in powers for digit in (1, 2, 5)]
    first = max(step for step in steps if step < least)
    last = min(step for step in steps if step > most)
    return [step for step in steps if first <= step <= last]


def _grid(axes: _Axes) -> Iterator[str]:
    width = axes.column_width
    bands = "".join(
        f"M{axes.x(number) - width / 2:.1f} {_TOP}h{width:.1f}V{_BOTTOM}h-{width:.1f}z"
        for number in axes.numbers[::2]
    )
    yield f'<path d="{bands}" opacity=".1"/>'
    rules = "".join(f"M{_LEFT} {axes.y(tick):.1f}H{_RIGHT}" for tick in axes.ticks)
    yield f'<path d="{rules}" stroke="{_GREY}" opacity=".3"/>'
    labels = (f'<text x="{_LEFT - 6}" y="{axes.y(t) + 4:.0f}">{t:g}</text>' for t in axes.ticks)
    yield f'<g text-anchor="end">{"".join(labels)}</g>'


def _query_labels(axes: _Axes) -> Iterator[str]:
    # Two rows in turn, where two digits are wider than a column.
    rows = 2 if axes.column_width < 16 else 1
    labels = (
        f'<text x="{axes.x(number):.1f}" y="{_BOTTOM + 13 + index % rows * 12}">{number}</text>'
        for index, number in enumerate(axes.numbers)
    )
    yield f'<g text-anchor="middle" font-size="10">{"".join(labels)}</g>'


def _legend(names: Sequence[str]) -> Iterator[str]:
    x = _RIGHT
    for name in reversed(names):
        x -= 7 * len(name) + 22
        yield f'{_marks(name, [(x + 12, 14)])}<text x="{x + 20}" y="18">{name}</text>'


def _marks(name: str, points: Sequence[tuple[float, float]]) -> str:
    colour, outline = _MARKS[name]
    path = "".join(f"M{x:.1f} {y:.1f}{outline}" for x, y in points)
    return f'<path fill="{colour}" d="{path}"/>'
