"""Aggregations of TPC-H's line items from a cube, from cached shares, and from the table."""

from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median
from time import perf_counter

from bench import client, duck, home, report, rows
from bench.cluster import FILES_CATALOG, Cluster
from bench.data import Dataset
from bench.interleaved import Repeats, time_in_turn
from bench.process import Properties

_CUBE = """CREATE CUBE hive.cubes.items ON lineitem WITH (
    AGGREGATIONS = (count(*), sum(l_quantity), sum(l_extendedprice), max(l_discount)),
    GROUP = (l_returnflag, l_linestatus, l_shipmode, l_shipdate), format = 'PARQUET') WHERE true"""
_QUERIES = {
    "by status": """SELECT l_returnflag, l_linestatus, count(*), sum(l_quantity),
        sum(l_extendedprice), max(l_discount) FROM lineitem
        WHERE l_shipdate <= DATE '1998-09-02' GROUP BY 1, 2 ORDER BY 1, 2""",
    "by year and mode": """SELECT year(l_shipdate), l_shipmode, sum(l_extendedprice)
        FROM lineitem GROUP BY 1, 2 ORDER BY 1, 2""",
    "one total": "SELECT sum(l_extendedprice) FROM lineitem WHERE l_shipmode = 'AIR'",
}
_NO_CUBE = {"enable_star_tree_index": "false"}
_WAYS: Mapping[str, Mapping[str, str]] = {
    "table": _NO_CUBE,
    "cube": {},
    "cached aggregates": {**_NO_CUBE, "aggregate_cache_enabled": "true"},
}


def run(binary: Path, dataset: Dataset, runs: int) -> bool:
    catalogs: dict[str, Properties] = {"files": FILES_CATALOG, "hive": {"connector.name": "hive"}}
    options = {"catalog": "files", "schema": dataset.schema}
    body, faults = [], []
    with ExitStack() as stack:
        node = stack.enter_context(Cluster(binary, home.fresh_run_folder("cubes"), catalogs))
        judge = stack.enter_context(duck.connect())
        judge.sql(f"CREATE VIEW lineitem AS FROM '{dataset.path}/lineitem/*.parquet'")
        node.query("CREATE SCHEMA hive.cubes")
        began = perf_counter()
        node.query(_CUBE, **options)
        building = perf_counter() - began
        [(groups,)] = node.query("SELECT count(*) FROM hive.cubes.items")
        connections = {
            way: stack.enter_context(node.connect(session_properties=session, **options))
            for way, session in _WAYS.items()
        }
        for name, sql in _QUERIES.items():
            asks = {way: partial(client.query, it, sql) for way, it in connections.items()}
            outcomes, expected = time_in_turn(asks, Repeats(1, runs)), judge.sql(sql).fetchall()
            table, *others = (median(it.seconds) * 1000 for it in outcomes.values())
            body.append([name, f"{table:.0f}", *(f"{ms:.1f} ({table / ms:.0f}x)" for ms in others)])
            wrong = (way for way, it in outcomes.items() if not rows.same_rows(it.answer, expected))
            faults += [f"- {name} is wrong from the {way}" for way in wrong]
    print(report.table([f"median ms of {runs}", *_WAYS], body) + "\n")
    print(f"The cube (target 20x) has {groups} rows, and was built in {building:.1f} s.")
    print("\n".join(faults) or "All answers are DuckDB's.")
    return not faults
