"""The CPU time of TPC-DS reports on growing tables, with the advisor's views and without."""

import re
import sys
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from bench import client, cpu, held_back, home, judge, ordering, report, rows
from bench.cluster import FILES_CATALOG, Catalogs, Cluster
from bench.data import Dataset
from bench.judge import Judge
from bench.report_templates import TEMPLATES, Drawer, Report
from bench.rows import Row

_CATALOGS: Catalogs = {"files": FILES_CATALOG, held_back.CATALOG: {"connector.name": "iceberg"}}
# The advisor does nothing unasked, and only the views make plans differ.
_CONFIG = {
    "advisor.interval": "0s",
    "advisor.refresh-interval": "0s",
    "history.tuning.enabled": False,
}
_SESSIONS = {"without": {"materialized_view_rewrite_enabled": "false"}, "with": {}}
_PROPOSALS = "SELECT id, state, target, outcome FROM system.history.proposals WHERE kind = 'view'"
_APPLY_SECONDS = 3600
# These filter and sort by a decimal average, which Trino rounds and DuckDB does not.
_UNLIKE_DUCKDB = (47, 53, 57, 63, 89)


@dataclass(frozen=True)
class _Measured:
    template: int
    cpu: Mapping[str, float]
    views: Sequence[str]


class _Warehouse:
    """One server, with a session that may read views and one that may not."""

    def __init__(self, node: Cluster, connections: Mapping[str, Any]) -> None:
        self.clock = cpu.Clock(node.coordinator.process.pid)
        self._connections = connections

    def query(self, sql: str, way: str = "with") -> list[Row]:
        return client.query(self._connections[way], sql)

    def timed(self, sql: str, way: str = "with") -> tuple[list[Row], float]:
        began = self.clock.seconds()
        return self.query(sql, way), self.clock.seconds() - began


def run(binary: Path, dataset: Dataset, count: int, earlier_runs: int, seed: int) -> bool:
    drawer = Drawer(dataset, seed)
    reports, earlier = drawer.reports(count), drawer.reports(earlier_runs * len(TEMPLATES))
    measured: list[_Measured] = []
    faults: list[str] = []
    refreshes: dict[str, float] = {}
    appending, judged = 0.0, 0
    with ExitStack() as stack:
        folder = home.fresh_run_folder("advisor")
        node = stack.enter_context(Cluster(binary, folder, _CATALOGS, config=_CONFIG))
        connect = partial(node.connect, catalog=held_back.CATALOG, schema=dataset.schema)
        warehouse = _Warehouse(
            node,
            {k: stack.enter_context(connect(session_properties=v)) for k, v in _SESSIONS.items()},
        )
        print("loading the tables", file=sys.stderr)
        held_back.load(node, dataset)
        print(f"running {len(earlier)} earlier reports", file=sys.stderr)
        for each in earlier:
            warehouse.query(each.sql)
        print("building the advisor's views", file=sys.stderr)
        building, views, failed = _take_advice(warehouse)

        for period in range(held_back.APPENDS):
            print(f"running the reports after {period} appends", file=sys.stderr)
            start, end = (count * n // held_back.APPENDS for n in (period, period + 1))
            state = held_back.Appended(dataset.suite, dataset.scale, appends=period)
            duckdb = Judge(state, {n: reports[n].sql for n in range(start, end)})
            unjudged = set(TEMPLATES) - set(_UNLIKE_DUCKDB)
            for n, each in enumerate(reports[start:end], start):
                # The second of the two finds warmer caches, so a template's reports take turns.
                is_reversed = (n // len(TEMPLATES) + each.template) % 2 == 1
                answers, figures = _measure(warehouse, each, views, is_reversed)
                measured.append(figures)
                where = f"- report {n + 1}, of q{each.template},"
                if not _agree(warehouse, each.sql, answers):
                    faults.append(f"{where} has another answer with the views")
                if each.template in unjudged:
                    unjudged.remove(each.template)
                    judged += 1
                    if complaint := duckdb.check(n, answers["with"]):
                        faults.append(f"{where} is wrong: {complaint}")
            appending += sum(warehouse.timed(sql)[1] for sql in held_back.append(dataset, period))
            for view in views:
                _, seconds = warehouse.timed(f"REFRESH MATERIALIZED VIEW {view}")
                refreshes[view] = refreshes.get(view, 0) + seconds

    print(f"## {count} reports of {len(TEMPLATES)} templates, {dataset.schema}\n")
    print(_by_template(measured, refreshes) + "\n")
    print(_totals(measured, sum(refreshes.values()), building) + "\n")
    reading = sum(bool(each.views) for each in measured)
    unread = set(views).difference(*(each.views for each in measured))
    repeated = sum(each in earlier for each in reports)
    print(f"{reading} reports read a view, and {repeated} have the text of an earlier run.")
    print(f"Of {len(views) + len(failed)} proposed views, {len(views)} were applied,", end=" ")
    print(f"and no report read {len(unread)} of those.")
    print(f"The appends took {appending:.2f} s of CPU, which counts on neither side.\n")
    if failed:
        print("\n".join(failed) + "\n")
    print("\n".join(faults) or f"All answers agree, and the {judged} put to DuckDB are its own.")
    return not faults


def _take_advice(warehouse: _Warehouse) -> tuple[float, list[str], list[str]]:
    """Gives the CPU seconds that it took, the views that were made, and why others were not."""
    began, deadline = warehouse.clock.seconds(), time.monotonic() + _APPLY_SECONDS
    warehouse.query("CALL system.history.advise()")
    for proposal, *_ in warehouse.query(_PROPOSALS):
        warehouse.query(f"CALL system.history.approve({proposal})")
    while True:
        proposals = warehouse.query(f"{_PROPOSALS} ORDER BY id")
        if all(state in ("APPLIED", "FAILED") for _, state, *_ in proposals):
            break
        if time.monotonic() > deadline:
            raise TimeoutError(f"proposals are still open after {_APPLY_SECONDS} s")
        time.sleep(1)
    views = [str(target) for _, state, target, _ in proposals if state == "APPLIED"]
    failed = [f"- {view} failed: {why}" for _, state, view, why in proposals if state == "FAILED"]
    return warehouse.clock.seconds() - began, views, failed


def _measure(
    warehouse: _Warehouse, each: Report, views: Sequence[str], is_reversed: bool
) -> tuple[dict[str, list[Row]], _Measured]:
    answers, seconds = {}, {}
    for way in sorted(_SESSIONS, reverse=is_reversed):
        answers[way], seconds[way] = warehouse.timed(each.sql, way)
    words = set(re.findall(r"\w+", str(warehouse.query(f"EXPLAIN {each.sql}"))))
    read = [view for view in views if _short(view) in words]
    return answers, _Measured(each.template, seconds, read)


def _agree(warehouse: _Warehouse, sql: str, answers: Mapping[str, list[Row]]) -> bool:
    received, expected = answers["with"], answers["without"]
    if rows.same_rows(received, expected):
        return True
    if len(received) != len(expected):
        return False
    ties = ordering.tie_groups(sql, len(expected[0]), partial(warehouse.query, way="without"))
    return judge.fits(received, ties, truncated=False)


def _short(view: str) -> str:
    return view.rpartition(".")[2].strip('"')


def _by_template(measured: Sequence[_Measured], refreshes: Mapping[str, float]) -> str:
    """A view's refreshes are shared among the reports that read it."""
    readers = Counter(view for each in measured for view in each.views)
    body = []
    for template in sorted({each.template for each in measured}):
        own = [each for each in measured if each.template == template]
        without, with_views = (sum(each.cpu[way] for each in own) for way in _SESSIONS)
        read = [view for each in own for view in each.views]
        refreshing = sum(refreshes[view] / readers[view] for view in read)
        figures = without, with_views, refreshing, (with_views + refreshing) / without
        body.append(
            [
                f"q{template}",
                f"{sum(bool(each.views) for each in own)} of {len(own)}",
                *(f"{figure:.2f}" for figure in figures),
                ", ".join(sorted(set(map(_short, read)))),
            ]
        )
    header = ["CPU seconds", "read a view", "without", "with", "refreshes", "ratio", "views"]
    return report.table(header, body)


def _totals(measured: Sequence[_Measured], refreshing: float, building: float) -> str:
    without, with_views = (sum(each.cpu[way] for each in measured) for way in _SESSIONS)
    lines = {
        "the reports without views": without,
        "the reports with views": with_views,
        "refreshing the views": refreshing,
        "**with views, refreshes included** (target 0.50)": with_views + refreshing,
        "proposing, building and checking the views, once": building,
        "with views, all included": with_views + refreshing + building,
    }
    body = [[name, f"{seconds:.2f}", f"{seconds / without:.2f}"] for name, seconds in lines.items()]
    return report.table(["", "CPU seconds", "/ without"], body)
