"""Results as Markdown."""

from collections.abc import Mapping, Sequence
from statistics import median

from bench.results import Outcome, Outcomes


def table(header: Sequence[str], body: Sequence[Sequence[object]]) -> str:
    lines = [header, ["---"] + ["---:"] * (len(header) - 1), *body]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def timings(by_engine: Mapping[str, Outcomes], numbers: Sequence[int]) -> str:
    """Median seconds a query. Totals cover the queries that every engine finished."""
    columns = [[outcomes[number] for number in numbers] for outcomes in by_engine.values()]
    lines = dict(zip(numbers, zip(*columns, strict=True), strict=True))
    finished = [line for line in lines.values() if not any(each.error for each in line)]
    totals = [sum(median(line[i].seconds) for line in finished) for i in range(len(columns))]

    body = [[f"q{number}", *map(_cell, line)] for number, line in lines.items()]
    if finished:
        baseline = next(iter(by_engine))
        body.append([f"**total of {len(finished)}**", *(f"**{total:.2f}**" for total in totals)])
        body.append([f"total / {baseline}'s", *(f"{total / totals[0]:.2f}" for total in totals)])
    body.append(["peak RSS, MB", *(f"{max(each.peak_mb for each in c):.0f}" for c in columns)])
    body.append(["warm-ups + timed runs", *map(_method, columns)])
    return table(["median seconds", *by_engine], body)


def _cell(outcome: Outcome) -> str:
    return "failed" if outcome.error else f"{median(outcome.seconds):.3f}"


def _method(column: Sequence[Outcome]) -> str:
    methods = {f"{each.warmups} + {len(each.seconds)}" for each in column if not each.error}
    return ", ".join(sorted(methods))
