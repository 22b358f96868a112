"""How much a join's time depends on the order in which its tables are written."""

import sys
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from statistics import median

from bench import data, interleaved, report
from bench.data import Dataset
from bench.engines import servers
from bench.engines.engine import Settings
from bench.interleaved import Repeats
from bench.judge import Judge
from bench.order_queries import QUERIES, JoinQuery
from bench.results import Outcome

# A cross product that is run as written would take days.
_TIME_LIMIT = {"query_max_run_time": "2m"}


def run(binary: Path, scale: float, workers: int, repeats: Repeats, settings: Settings) -> bool:
    datasets = {suite: data.prepare(suite, scale) for suite in data.SUITES}
    body: list[list[str]] = []
    faults: list[str] = []
    with servers.files_cluster(binary, workers, settings.config) as cluster:
        for query in QUERIES:
            print(f"timing the {query.name}", file=sys.stderr)
            dataset = datasets[query.suite]
            with servers.connected(cluster, dataset, {**_TIME_LIMIT, **settings.session}) as engine:
                variants = {name: partial(engine.query, sql) for name, sql in query.texts().items()}
                by_order = interleaved.time_in_turn(variants, repeats)
            body.append([query.name, *_cells(by_order)])
            faults += _faults(query, dataset, by_order)

    print(f"## Join orders at scale {scale:g}\n")
    print(report.table(["median seconds", *QUERIES[0].texts(), "slowest / fastest"], body) + "\n")
    print("\n".join(faults) or "All answers are right.")
    return not faults


def _cells(by_order: Mapping[str, Outcome]) -> list[str]:
    times = [median(each.seconds) for each in by_order.values() if not each.error]
    spread = f"{max(times) / min(times):.2f}" if len(times) == len(by_order) else ""
    return [*map(report.cell, by_order.values()), spread]


def _faults(query: JoinQuery, dataset: Dataset, by_order: Mapping[str, Outcome]) -> Iterator[str]:
    judge = Judge(dataset, {1: query.texts()["good"]})
    for order, outcome in by_order.items():
        if outcome.error:
            yield f"- {query.name}, {order}, failed: {outcome.error}"
        elif complaint := judge.check(1, outcome.answer):
            yield f"- {query.name}, {order}, is wrong: {complaint}"
