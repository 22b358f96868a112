"""What keeping a history costs: a server that keeps one against a server that does not."""

import math
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from itertools import pairwise
from pathlib import Path
from time import perf_counter

from bench import cpu, home, queries, report
from bench.cluster import FILES_CATALOG, Cluster
from bench.data import Dataset
from bench.statement import Caller

_CATALOGS = {"files": FILES_CATALOG}
# With no tuning, both servers run the same plans.
_CONFIGS = {
    "on": {"history.enabled": True, "history.tuning.enabled": False},
    "off": {"history.enabled": False},
}
_TINY = {
    "`SELECT` of a number": "SELECT {}",
    "a lookup in a small table": "SELECT r_reason_desc FROM reason WHERE r_reason_sk = {} % 35",
}
# Tiny queries to a turn, so that writing one's record competes with the next as it does in use.
_TURN = 25


def run(
    binary: Path, dataset: Dataset, numbers: Sequence[int], runs: int, tiny_queries: int
) -> bool:
    texts = queries.load(dataset.suite)
    suite = [[texts[number]] for number in numbers]
    # For each, the turns that warm the servers, those that are timed, and how often they are.
    works = {"TPC-DS": (suite, suite, runs)}
    for name, sql in _TINY.items():
        starts = range(0, tiny_queries + _TURN, _TURN)
        first, *others = ([sql.format(start + n) for n in range(_TURN)] for start in starts)
        works[name] = [first], others, 1

    folder, body = home.fresh_run_folder("history"), []
    headers = {"X-Trino-Catalog": "files", "X-Trino-Schema": dataset.schema}
    with ExitStack() as stack:
        nodes = {
            name: stack.enter_context(Cluster(binary, folder / name, _CATALOGS, config=config))
            for name, config in _CONFIGS.items()
        }
        callers = {
            name: stack.enter_context(closing(Caller([node.coordinator], headers=headers)))
            for name, node in nodes.items()
        }
        clocks = {name: cpu.Clock(node.coordinator.process.pid) for name, node in nodes.items()}
        for name, (warming, turns, rounds) in works.items():
            print(f"timing {name}", file=sys.stderr)
            _alternate(callers, clocks, warming, 1)
            wall, used = _alternate(callers, clocks, turns, rounds)
            count = rounds * sum(map(len, turns))
            body.append([name, f"{count:,}", *_cells(wall, count), *_cells(used, count)])
        [(records,)] = nodes["on"].query("SELECT count(*) FROM system.history.queries")

    header = ["ms a query", "queries", "wall, off", "on", "on / off", "CPU, off", "on", "on / off"]
    print(f"## The cost of history, {dataset.schema}\n")
    print(report.table(header, body) + "\n")
    print("The target is 1.02. A ratio's margin is that of its 95% confidence interval.")
    print(f"The history holds {records} records.")
    return bool(records)


def _alternate(
    callers: Mapping[str, Caller],
    clocks: Mapping[str, cpu.Clock],
    turns: Sequence[Sequence[str]],
    rounds: int,
) -> tuple[dict[str, list[float]], dict[str, list[float]]]:
    """The wall and CPU seconds of each server's turns.

    A turn's CPU time runs until that server's next turn, since records are written afterwards.
    """
    wall: dict[str, list[float]] = {name: [] for name in callers}
    marks: dict[str, list[float]] = {name: [] for name in callers}
    for round_number in range(rounds):
        for position, turn in enumerate(turns):
            for name in sorted(callers, reverse=(round_number + position) % 2 == 1):
                marks[name].append(clocks[name].seconds())
                began = perf_counter()
                for sql in turn:
                    if (statement := callers[name].run(sql)).error:
                        raise RuntimeError(f"with history {name}: {statement.message}\n{sql}")
                wall[name].append(perf_counter() - began)
    used = {
        name: [end - start for start, end in pairwise([*marks[name], clock.seconds()])]
        for name, clock in clocks.items()
    }
    return wall, used


def _cells(seconds: Mapping[str, list[float]], count: int) -> list[str]:
    on, off = seconds["on"], seconds["off"]
    ratio, pairs = sum(on) / sum(off), len(on)
    squares = sum((a - ratio * b) ** 2 for a, b in zip(on, off, strict=True))
    error = math.sqrt(squares * pairs / (pairs - 1)) / sum(off) if pairs > 1 else math.inf
    means = (f"{sum(each) * 1000 / count:.3f}" for each in (off, on))
    return [*means, f"{ratio:.3f} ± {1.96 * error:.3f}"]
