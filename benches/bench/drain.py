"""How long a large result takes to reach a client that does nothing with it."""

import sys
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from statistics import median

from bench import client, data, home, pages, report, trino_server
from bench.cluster import FILES_CATALOG, Cluster
from bench.process import HOST

_TRINO = "Trino, HTTP"
# Trino's JIT needs more than the one untimed run that counts the rows.
_WARMUPS = 1


@dataclass(frozen=True)
class _Measured:
    rows: int
    received_bytes: int
    seconds: float


def run(binary: Path, rows: int, runs: int, with_trino: bool) -> bool:
    dataset = data.prepare("drain", rows / 1_000_000)
    sql = f"SELECT * FROM files.{dataset.schema}.sales"
    measured = {}
    # One server at a time, so that neither takes the other's CPU.
    with Cluster(binary, home.fresh_run_folder("drain"), {"files": FILES_CATALOG}) as cluster:
        measured["Tributary, Flight SQL"] = _over_flight(cluster.flight_uri, sql, runs)
        measured["Tributary, HTTP"] = _over_http(cluster.coordinator.port, sql, runs)
    if with_trino:
        with trino_server.running() as server:
            trino_server.register(server, dataset)
            measured[_TRINO] = _over_http(server.port, sql, runs)

    trino = measured.get(_TRINO)
    body = [
        [
            name,
            f"{each.rows:,}",
            f"{each.received_bytes / 1e6:.0f}",
            f"{each.seconds:.2f}",
            f"{trino.seconds / each.seconds:.1f}x" if trino else "",
        ]
        for name, each in measured.items()
    ]
    print(report.table(["", "rows", "MB", f"median seconds of {runs}", "speed / Trino's"], body))
    wrong = [name for name, each in measured.items() if each.rows != rows]
    for name in wrong:
        print(f"\nWrong: {name} did not give {rows:,} rows.")
    return not wrong


def _over_http(port: int, sql: str, runs: int) -> _Measured:
    with closing(HTTPConnection(HOST, port, timeout=600)) as connection:
        rows = pages.count_rows(connection, sql)
        return _time(rows, lambda: sum(map(len, pages.fetch(connection, sql))), runs)


def _over_flight(uri: str, sql: str, runs: int) -> _Measured:
    with client.connect_flight(uri) as connection, connection.cursor() as cursor:
        rows = sum(batch.num_rows for batch in cursor.execute(sql).fetch_record_batch())

        def drain() -> int:
            batches = cursor.execute(sql).fetch_record_batch()
            return sum(batch.get_total_buffer_size() for batch in batches)

        return _time(rows, drain, runs)


def _time(rows: int, drain: Callable[[], int], runs: int) -> _Measured:
    seconds = []
    for _ in range(_WARMUPS + runs):
        began = time.perf_counter()
        received_bytes = drain()
        seconds.append(time.perf_counter() - began)
        print(f"drained in {seconds[-1]:.2f} s", file=sys.stderr)
    return _Measured(rows, received_bytes, median(seconds[_WARMUPS:]))
