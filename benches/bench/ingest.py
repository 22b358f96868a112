"""Jobs: how soon a change in MySQL shows, how fast a topic is read, and what upkeep wins back."""

import json
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from statistics import median

import duckdb

from bench import brokers, home, report, services
from bench.cluster import Catalogs, Cluster

PARTS = ["mysql", "kafka", "upkeep"]
_CHANGES_PER_SECOND = 5000
_ROWS = 1_000_000
_RECORDS = 2_000_000
_COMMITS = 1000
_QUERY = (
    "SELECT orderstatus, count(*), sum(totalprice), max(clerk) FROM ice.s.{} GROUP BY 1 ORDER BY 1"
)
_FIELDS = {
    "id": "bigint",
    "user_id": "bigint",
    "page": "varchar",
    "price": "double",
    "at": "timestamp",
}

_Figures = tuple[list[list[str]], bool]


def run(binary: Path, parts: list[str], seconds: int) -> bool:
    figures, is_right = [], True
    for part in parts:
        folder = home.fresh_run_folder(f"ingest-{part}")
        with brokers.tansu(folder) as broker:
            catalogs: Catalogs = {
                "ice": {"connector.name": "iceberg"},
                "kafka": broker.catalog(folder),
                "mysql": services.MYSQL_CATALOG,
                "tpch": {"connector.name": "tpch"},
            }
            with Cluster(binary, folder, catalogs) as cluster:
                cluster.query("CREATE SCHEMA ice.s")
                match part:
                    case "mysql":
                        rows, agrees = _replicate(cluster, seconds)
                    case "kafka":
                        rows, agrees = _ingest(cluster, broker, folder)
                    case _:
                        rows, agrees = _upkeep(cluster)
        figures += rows
        if not agrees:
            print(f"Wrong: the table of '{part}' differs from its source.")
            is_right = False
    print(report.table(["jobs", "measured"], figures))
    return is_right


def _await(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 300
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("a job has not caught up in 300 s")
        time.sleep(0.05)


def _change(seconds: int, committed: list[float], done: threading.Event) -> float:
    """Ten transactions a second, on rows all over the table. Gives the changes a second."""
    each, began = _CHANGES_PER_SECOND // 10, time.monotonic()
    try:
        with closing(services.connect_mysql()) as connection:
            for tick in range(1, seconds * 10 + 1):
                keys = ", ".join(str((tick * each + n) * 7919 % _ROWS) for n in range(each))
                connection.cursor().execute(
                    f"UPDATE bench_cdc.t SET tick = {tick} WHERE id IN ({keys})"
                )
                committed.append(time.monotonic())
                time.sleep(max(0, began + tick / 10 - time.monotonic()))
        return len(committed) * each / (time.monotonic() - began)
    finally:
        done.set()


def _replicate(cluster: Cluster, seconds: int) -> _Figures:
    checksum = "SELECT count(*), sum(tick * (id % 1000)) FROM {}"
    with (
        services.running(),
        closing(services.connect_mysql()) as connection,
        ThreadPoolExecutor() as pool,
    ):
        cursor = connection.cursor()
        for statement in [
            "DROP SCHEMA IF EXISTS bench_cdc",
            "CREATE SCHEMA bench_cdc",
            f"SET cte_max_recursion_depth = {_ROWS}",
            f"""CREATE TABLE bench_cdc.t (id bigint PRIMARY KEY, tick bigint, note varchar(64))
                WITH RECURSIVE n (id) AS
                    (SELECT 0 UNION ALL SELECT id + 1 FROM n WHERE id < {_ROWS - 1})
                SELECT id, 0 AS tick, sha2(id, 224) AS note FROM n""",
        ]:
            cursor.execute(statement)
        cluster.query("CREATE JOB copy AS REPLICATE mysql.bench_cdc.t INTO ice.s.t")
        _await(lambda: cluster.query("SELECT count(*) FROM ice.s.t") == [(_ROWS,)])
        cluster.query("CREATE JOB tidy AS MAINTAIN ice.s.t")
        committed: list[float] = []
        delays: list[float] = []
        done = threading.Event()
        rate = pool.submit(_change, seconds, committed, done)
        while not done.is_set() or len(delays) < len(committed):
            [(seen,)] = cluster.query("SELECT max(tick) FROM ice.s.t")
            delays += [time.monotonic() - at for at in committed[len(delays) : int(str(seen))]]
            time.sleep(0.25)
        cursor.execute(checksum.format("bench_cdc.t"))
        agrees = cluster.query(checksum.format("ice.s.t")) == list(cursor.fetchall())
        cursor.execute("DROP SCHEMA bench_cdc")
    label = f"until a query shows a change, at {rate.result():,.0f} a second for {seconds} s"
    return [[label, f"median {median(delays):.1f} s, at most {max(delays):.1f} s"]], agrees


def _ingest(cluster: Cluster, broker: brokers.Broker, folder: Path) -> _Figures:
    fields = [{"name": name, "type": kind} for name, kind in _FIELDS.items()]
    description = {"tableName": "clicks", "message": {"dataFormat": "json", "fields": fields}}
    (folder / "clicks.json").write_text(json.dumps(description))
    lines = [
        f'{{"id": {n}, "user_id": {n * 7919 % 100_003}, "page": "/products/{n % 5003}/reviews", '
        f'"price": {n % 9973 / 100}, "at": "2024-02-29T12:{n % 60:02}:05.123"}}'
        for n in range(_RECORDS)
    ]
    broker.create("clicks")
    records = ({"value": it, "partition": n % brokers.PARTITIONS} for n, it in enumerate(lines))
    broker.send("clicks", records, linger_ms=50, compression_type="lz4")
    began = time.perf_counter()
    cluster.query(
        "CREATE JOB feed WITH (max_records = 500000) "
        "AS INSERT INTO ice.s.clicks TABLE kafka.default.clicks"
    )
    _await(lambda: cluster.query("SELECT count(*) FROM ice.s.clicks") == [(_RECORDS,)])
    ours = _RECORDS / (time.perf_counter() - began)
    file = folder / "clicks.ndjson"
    file.write_text("\n".join(lines))
    began = time.perf_counter()
    duckdb.sql(f"COPY (FROM read_json('{file}')) TO '{folder}/peer.parquet' (COMPRESSION zstd)")
    peers = _RECORDS / (time.perf_counter() - began)
    checksum = "SELECT count(DISTINCT id), sum(user_id), max(page) FROM {}"
    expected = duckdb.sql(checksum.format(f"'{folder}/peer.parquet'")).fetchall()
    figures = [
        [f"JSON records a second, of {_RECORDS:,} that wait", f"{ours:,.0f}"],
        [
            "DuckDB, from a file of them to Parquet",
            f"{peers:,.0f}, or {peers / ours:.2f} times that",
        ],
    ]
    return figures, cluster.query(checksum.format("ice.s.clicks")) == expected


def _upkeep(cluster: Cluster) -> _Figures:
    cluster.query("CREATE TABLE ice.s.whole AS TABLE tpch.sf1.orders")
    cluster.query("CREATE TABLE ice.s.pieces AS TABLE tpch.sf1.orders WITH NO DATA")
    step = 6_000_000 // _COMMITS
    for n in range(_COMMITS):
        keys = f"orderkey > {n * step} AND orderkey <= {(n + 1) * step}"
        cluster.query(f"INSERT INTO ice.s.pieces SELECT * FROM tpch.sf1.orders WHERE {keys}")

    def compare(when: str) -> list[str]:
        times: dict[str, list[float]] = {"pieces": [], "whole": []}
        for name in [*times] * 41:
            began = time.perf_counter()
            cluster.query(_QUERY.format(name))
            times[name].append(time.perf_counter() - began)
        ours, best = (median(it) * 1000 for it in times.values())
        label = f"a query after {_COMMITS:,} commits, {when}, against a table written at once"
        return [label, f"{ours:.0f} ms against {best:.0f} ms, or {ours / best:.2f} times"]

    figures = [compare("with no upkeep")]
    cluster.query("CREATE JOB tidy AS MAINTAIN ice.s.pieces")
    _await(
        lambda: cluster.query("SELECT last_commit IS NULL FROM system.runtime.jobs") == [(False,)]
    )
    figures.append(compare("after a policy's first round"))
    pieces, whole = (cluster.query(_QUERY.format(name)) for name in ("pieces", "whole"))
    return figures, [(*it[:2], it[3]) for it in pieces] == [(*it[:2], it[3]) for it in whole]
