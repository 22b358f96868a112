"""Results as Markdown."""

from collections.abc import Mapping, Sequence
from itertools import product
from statistics import median

from bench import results
from bench.results import Outcome, Outcomes

# The ratio to a peer's time that no query should pass.
_BOUNDS = {"trino": (1, "slower than Trino"), "duckdb": (3, "over 3x DuckDB")}


def table(header: Sequence[str], body: Sequence[Sequence[object]]) -> str:
    lines = [header, ["---"] + ["---:"] * (len(header) - 1), *body]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def timings(
    by_engine: Mapping[str, Outcomes], numbers: Sequence[int], with_memory: bool = True
) -> str:
    """Median seconds a query. Totals cover the queries that every engine finished."""
    columns = [[outcomes[number] for number in numbers] for outcomes in by_engine.values()]
    lines = dict(zip(numbers, zip(*columns, strict=True), strict=True))
    finished = [line for line in lines.values() if not any(each.error for each in line)]
    totals = [sum(median(line[i].seconds) for line in finished) for i in range(len(columns))]

    body = [[f"q{number}", *map(cell, line)] for number, line in lines.items()]
    if finished:
        baseline = next(iter(by_engine))
        body.append([f"**total of {len(finished)}**", *(f"**{total:.2f}**" for total in totals)])
        owner = baseline + ("'" if baseline.endswith("s") else "'s")
        body.append([f"total / {owner}", *(f"{total / totals[0]:.2f}" for total in totals)])
    if with_memory:
        body.append(["peak RSS, MB", *(f"{max(each.peak_mb for each in c):.0f}" for c in columns)])
    body.append(["warm-ups + timed runs", *map(_method, columns)])
    return table(["median seconds", *by_engine], body)


def worst_ratios(ours: Mapping[str, Outcomes], peers: Mapping[str, Outcomes]) -> str:
    lines = []
    for (name, outcomes), (peer, baseline) in product(ours.items(), peers.items()):
        if not (ratios := results.ratios(outcomes, baseline)):
            continue
        worst = max(ratios, key=ratios.__getitem__)
        line = f"- {name} / {peer}: at worst {ratios[worst]:.2f}, on q{worst}"
        if peer in _BOUNDS:
            bound, wording = _BOUNDS[peer]
            past = [f"q{number}" for number, ratio in ratios.items() if ratio > bound]
            line += f"; {len(past)} of {len(ratios)} {wording}"
            line += f" ({', '.join(past)})" if past else ""
        lines.append(line)
    return "\n".join(lines)


def cell(outcome: Outcome) -> str:
    return "failed" if outcome.error else f"{median(outcome.seconds):.3f}"


def _method(column: Sequence[Outcome]) -> str:
    methods = {f"{each.warmups} + {len(each.seconds)}" for each in column if not each.error}
    return ", ".join(sorted(methods))
