"""A full scan of `lineitem` in MySQL and in PostgreSQL, beside DuckDB's scanners and Trino."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median

from bench import client, duck, home, loading, report, rows, services, trino_server
from bench.cluster import Catalogs, Cluster
from bench.data import Dataset
from bench.interleaved import Repeats, time_in_turn
from bench.process import HOST
from bench.rows import Row

_TABLE = "lineitem"
_KEY = ("l_orderkey", "l_linenumber")
_LOGIN = f"host={HOST} user={services.USER} password={services.PASSWORD}"
# No engine pays for encryption.
_ATTACH = f"""
    ATTACH '{_LOGIN} port={services.MYSQL_PORT} ssl_mode=disabled' AS mysql (TYPE mysql);
    ATTACH '{_LOGIN} port={services.POSTGRESQL_PORT} dbname=test sslmode=disable'
        AS postgresql (TYPE postgres);
    SET mysql_aggregate_pushdown_enabled = false
"""
_CATALOGS: Catalogs = {
    name: {
        **catalog,
        "connection-url": f"{catalog['connection-url']}?{plain}",
        # Or the database would compute the answer, and nothing would be scanned.
        "aggregation-pushdown.enabled": False,
    }
    for name, catalog, plain in [
        ("mysql", services.MYSQL_CATALOG, "sslMode=DISABLED&allowPublicKeyRetrieval=true"),
        ("postgresql", services.POSTGRESQL_CATALOG, "sslmode=disable"),
    ]
}


def run(binary: Path, dataset: Dataset, repeats: Repeats, loads: bool) -> bool:
    with dataset.open_in_duckdb() as files:
        extremes = ", ".join(f"max({name})" for name in files.view(_TABLE).columns)
        query = f"SELECT count(*), {extremes} FROM "
        expected = rows.normalize(files.execute(query + _TABLE).fetchall())
    with ExitStack() as stack:
        stack.enter_context(services.running())
        if loads:
            loading.into_mysql(dataset, _TABLE, _KEY)
            loading.into_postgresql(dataset, _TABLE, _KEY)
        ours = stack.enter_context(Cluster(binary, home.fresh_run_folder("scans"), _CATALOGS))
        trino = stack.enter_context(trino_server.running(more_catalogs=_CATALOGS))
        duckdb = stack.enter_context(duck.connect("mysql-scanner", "postgres-scanner"))
        duckdb.execute(_ATTACH)
        engines: dict[str, Callable[[str], list[Row]]] = {
            "tributary": ours.query,
            "duckdb": lambda sql: rows.normalize(duckdb.execute(sql).fetchall()),
            "trino": partial(client.query, stack.enter_context(client.connect(trino.port))),
        }
        body, faults = [], []
        for source in _CATALOGS:
            sql = f"{query} {source}.{dataset.schema}.{_TABLE}"
            outcomes = time_in_turn(
                {name: partial(ask, sql) for name, ask in engines.items()}, repeats
            )
            for name, outcome in outcomes.items():
                if outcome.error or not rows.same_rows(outcome.answer, expected):
                    faults.append(f"- {name} on {source}: {outcome.error or outcome.answer}")
            own, *peers = (
                median(outcome.seconds or [float("inf")]) for outcome in outcomes.values()
            )
            body.append([source, *map(report.cell, outcomes.values()), f"{own / min(peers):.2f}"])
    print(report.table(["median seconds", *engines, "ours / the faster peer's (target 1)"], body))
    print("\n" + ("\n".join(faults) or "All answers are those of the Parquet files."))
    return not faults
