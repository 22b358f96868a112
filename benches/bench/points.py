"""Point queries on a lake of many files, with a bloom index, without one, and in Trino."""

import random
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from statistics import quantiles
from typing import Any

from bench import client, duck, home, report, trino_server
from bench.cluster import FILES_CATALOG, Cluster
from bench.process import Server
from bench.statement import Caller

_DAYS, _FILES_A_DAY, _ROWS_A_FILE = 30, 100, 33_334
_KEYS = 10_000_000
_KEYS_ASKED = 400_000
_CLIENTS = 100
_TABLE = home.DATA / "points" / "events"
_QUERY = "SELECT count(*), coalesce(sum(amount), 0) FROM files.points.events WHERE account = {}"
# Queries that all share the cores at once end no sooner, and less evenly.
_IN_TURN = {"query.max-concurrent-queries": 16}
_UNINDEXED = {"heuristicindex_filter_enabled": "false"}

# Each key with the one row that DuckDB gives for it.
Questions = Iterator[tuple[int, list[Any]]]


@dataclass
class _Load:
    clients: int
    seconds: float = 0
    latencies: list[float] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)

    @property
    def rate(self) -> float:
        return len(self.latencies) / self.seconds

    def row(self, engine: str) -> list[str]:
        cuts = quantiles(self.latencies * 2, n=100, method="inclusive")
        figures = [self.clients, len(self.latencies), f"{self.rate:.2f}"]
        times = [f"{seconds:.3f}" for seconds in (cuts[49], cuts[98])]
        return [engine, *map(str, figures), *times, str(len(self.faults))]


def run(binary: Path, minutes: float, with_trino: bool) -> bool:
    _generate()
    questions, distinct = _questions()
    folder = home.fresh_run_folder("points")
    catalogs = {"files": {**FILES_CATALOG, "files.listing-cache-ttl": "1m"}}
    with Cluster(binary, folder, catalogs, config=_IN_TURN) as ours:
        began = time.perf_counter()
        ours.query("CREATE INDEX by_account USING bloom ON files.points.events (account)")
        building = time.perf_counter() - began
        size = sum(file.stat().st_size for file in folder.glob("*/var/indexes/*/*"))
        kept = _splits(ours, questions, 200, {}) / _splits(ours, questions, 2, _UNINDEXED)
        node = ours.coordinator
        loads = {
            "tributary": [
                _apply(node, questions, _CLIENTS, minutes * 60, {}),
                _apply(node, questions, 8, 15, {}),
            ],
            "tributary, no index": [_apply(node, questions, n, 10, _UNINDEXED) for n in (1, 2, 8)],
        }
    if with_trino:
        with trino_server.running() as trino:
            _declare(trino)
            _apply(trino, questions, 2, 40, {})
            loads["trino"] = [_apply(trino, questions, n, 20, {}) for n in (1, 2, 4)]

    header = ["engine", "clients", "queries", "a second", "median s", "p99 s", "wrong or failed"]
    body = [load.row(engine) for engine, each in loads.items() for load in each]
    print(report.table(header, body) + "\n")
    best = {engine: max(load.rate for load in each) for engine, each in loads.items()}
    for engine in list(best)[1:]:
        print(f"{best['tributary'] / best[engine]:.0f}x the queries of {engine} (target 20).")
    print(f"The index drops {1 - kept:.2%} of the splits (target 98%).")
    print(f"It has {size / distinct:.2f} bytes for each distinct key of each file (target 2),")
    print(f"{size / 2**20:.0f} MB in all, and was built in {building:.1f} s.")
    faults = [fault for each in loads.values() for load in each for fault in load.faults]
    print("\n".join(faults[:10]) or "All answers are DuckDB's.")
    return not faults


def _generate() -> None:
    if _TABLE.exists():
        return
    print("generating points", file=sys.stderr)
    _TABLE.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=home.HOME) as scratch, duck.connect() as duckdb:
        staged = Path(scratch, _TABLE.name)
        for number in range(_DAYS * _FILES_A_DAY):
            day = staged / f"day=2024-04-{1 + number // _FILES_A_DAY:02}"
            day.mkdir(parents=True, exist_ok=True)
            duckdb.sql(
                f"""SELECT (hash(n) % {_KEYS})::bigint AS account, (n % 9973)::int AS amount
                FROM range({number * _ROWS_A_FILE}, {(number + 1) * _ROWS_A_FILE}) AS t (n)"""
            ).write_parquet(str(day / f"part-{number}.parquet"), compression="snappy")
        staged.rename(_TABLE)


def _questions() -> tuple[Questions, int]:
    """Also gives the sum of each file's distinct keys."""
    with duck.connect() as duckdb:
        answers = duckdb.execute(
            f"""SELECT account, count(*), sum(amount) FROM '{_TABLE}/*/*.parquet'
            WHERE account % {_KEYS // _KEYS_ASKED} = 0 GROUP BY 1 ORDER BY 1"""
        ).fetchall()
        counts = (
            duckdb.execute(f"SELECT count(DISTINCT account) FROM '{file}'").fetchall()[0][0]
            for file in _TABLE.glob("*/*.parquet")
        )
        distinct = sum(counts)
    random.Random(1).shuffle(answers)
    return iter([(key, answer) for key, *answer in answers]), distinct


def _declare(trino: Server) -> None:
    layout = "format = 'PARQUET', partitioned_by = ARRAY['day']"
    with client.connect(trino.port, catalog="files") as hive:
        for sql in (
            "CREATE SCHEMA IF NOT EXISTS points",
            f"""CREATE TABLE IF NOT EXISTS points.events (account bigint, amount integer, day date)
            WITH ({layout}, external_location = '{_TABLE.as_uri()}')""",
            "CALL system.sync_partition_metadata('points', 'events', 'ADD')",
        ):
            client.query(hive, sql)


def _splits(ours: Cluster, questions: Questions, count: int, session: Mapping[str, str]) -> float:
    """Of one query, on average."""
    with ours.connect(session_properties=session) as connection:
        cursor, splits = connection.cursor(), 0
        for _ in range(count):
            cursor.execute(_QUERY.format(next(questions)[0])).fetchall()
            splits += cursor.stats["totalSplits"]
    return splits / count


def _apply(
    server: Server, questions: Questions, clients: int, seconds: float, session: Mapping[str, str]
) -> _Load:
    """Each client asks again as soon as it has its answer."""
    load, began = _Load(clients), time.perf_counter()

    def keep_asking(_: int) -> None:
        with closing(Caller([server], patience=0)) as caller:
            while (asked := time.perf_counter()) < began + seconds:
                key, expected = next(questions)
                statement = caller.run(_QUERY.format(key), **session)
                load.latencies.append(time.perf_counter() - asked)
                if statement.error or statement.rows != [expected]:
                    load.faults.append(f"- {key}: {statement.message or statement.rows}")

    with ThreadPoolExecutor(clients) as threads:
        list(threads.map(keep_asking, range(clients)))
    load.seconds = time.perf_counter() - began
    print(f"{clients} clients: {load.rate:.2f} queries a second", file=sys.stderr)
    return load
