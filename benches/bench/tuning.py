"""Joins over correlated and skewed data: how much faster their history makes them."""

import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

from bench import home, report, rows
from bench.cluster import FILES_CATALOG, Cluster
from bench.data import Dataset
from bench.judge import Judge
from bench.market_queries import QUERIES
from bench.rows import Row

_CONFIG = {"history.tuning.enabled": True}
_TUNED = ("1st", "2nd", "3rd")
_COLUMNS = ("untuned", *_TUNED, "duckdb")


@dataclass(frozen=True)
class _Run:
    seconds: float
    answer: list[Row]
    # What it took from history.
    tuning: str


def run(binary: Path, dataset: Dataset, histories: int) -> bool:
    judge = Judge(dataset, dict(enumerate(QUERIES.values())))
    seconds: dict[tuple[str, str], list[float]] = defaultdict(list)
    informed = dict.fromkeys(QUERIES, 0)
    faults = set()
    for _ in range(histories):
        for number, (name, runs) in enumerate(_on_a_new_server(binary, dataset)):
            informed[name] += "the rows of" in runs["3rd"].tuning
            for label, each in runs.items():
                seconds[name, label].append(each.seconds)
                if complaint := judge.check(number, each.answer):
                    faults.add(f"- {name} is wrong on its {label} run: {complaint}")
                if label in ("untuned", "1st") and "From history" in each.tuning:
                    faults.add(f"- {name} took something from history on its {label} run")
    with dataset.open_in_duckdb() as duckdb:
        for name, sql in QUERIES.items():
            for _ in range(histories):
                began = perf_counter()
                duckdb.execute(sql).fetchall()
                seconds[name, "duckdb"].append(perf_counter() - began)

    medians = {name: {c: median(seconds[name, c]) for c in _COLUMNS} for name in QUERIES}
    totals = {column: sum(each[column] for each in medians.values()) for column in _COLUMNS}
    body = [[name, *_cells(medians[name]), f"{informed[name]} of {histories}"] for name in QUERIES]
    body.append([f"**total of {len(QUERIES)}**", *(f"**{cell}**" for cell in _cells(totals)), ""])
    worst = max(QUERIES, key=lambda name: _ratio(medians[name]))
    header = [f"median seconds of {histories}", *_COLUMNS, "3rd / untuned", "3rd used row counts"]
    print(f"## Tuning by history, {dataset.schema}\n")
    print(report.table(header, body) + "\n")
    print(
        f"The third run takes {_ratio(totals):.2f} times the untuned time (target 0.70),", end=" "
    )
    print(f"and at worst {_ratio(medians[worst]):.2f} (target 1.10), on {worst}.\n")
    print("\n".join(sorted(faults)) or "All answers are DuckDB's.")
    return not faults


def _on_a_new_server(binary: Path, dataset: Dataset) -> Iterator[tuple[str, dict[str, _Run]]]:
    options = {"catalog": "files", "schema": dataset.schema}
    folder = home.fresh_run_folder("tuning")
    with (
        Cluster(binary, folder, {"files": FILES_CATALOG}, config=_CONFIG) as node,
        node.connect(**options) as tuned,
        node.connect(session_properties={"history_tuning_enabled": "false"}, **options) as untuned,
    ):
        for table in dataset.tables():
            node.query(f"ANALYZE {table.name}", **options)
        for name, sql in QUERIES.items():
            _time(node, untuned, sql)
            runs = {"untuned": _time(node, untuned, sql)}
            runs |= {label: _time(node, tuned, sql) for label in _TUNED}
            print(f"{name}:", *(f"{each.seconds:.3f}" for each in runs.values()), file=sys.stderr)
            yield name, runs


def _time(node: Cluster, connection: Any, sql: str) -> _Run:
    """Returns once the history has the run."""
    cursor, began = connection.cursor(), perf_counter()
    answer = cursor.execute(sql).fetchall()
    seconds = perf_counter() - began
    record = f"SELECT tuning FROM system.history.queries WHERE query_id = '{cursor.query_id}'"
    node.coordinator.wait_until(lambda: bool(node.query(record)), "the run was recorded")
    [(tuning,)] = node.query(record)
    return _Run(seconds, rows.normalize(answer), str(tuning))


def _ratio(seconds: Mapping[str, float]) -> float:
    return seconds["3rd"] / seconds["untuned"]


def _cells(seconds: Mapping[str, float]) -> list[str]:
    return [*(f"{seconds[column]:.3f}" for column in _COLUMNS), f"{_ratio(seconds):.2f}"]
