"""The fixed costs of one node: start, idle memory, latency, and memory under a large result."""

import time
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from statistics import median

from bench import home, memory, pages, report
from bench.cluster import Catalogs, Cluster
from bench.process import HOST

_CATALOGS: Catalogs = {"tpch": {"connector.name": "tpch"}}
_STARTS = 5
_PINGS = 500
_STREAM = "SELECT orderkey, partkey, quantity, shipdate FROM tpch.sf10.lineitem LIMIT {rows}"


def run(binary: Path, rows: int) -> bool:
    starts = []
    for _ in range(_STARTS):
        with Cluster(binary, home.fresh_run_folder("node"), _CATALOGS) as cluster:
            starts.append(time.perf_counter() - cluster.coordinator.started_at)

    with (
        Cluster(binary, home.fresh_run_folder("node"), _CATALOGS) as cluster,
        closing(HTTPConnection(HOST, cluster.coordinator.port, timeout=600)) as connection,
    ):
        fresh_mb = memory.resident_mb(cluster.pids())
        latency = median(_drain(connection, "SELECT 1")[1] for _ in range(_PINGS))
        with memory.Peak(cluster.pids) as peak:
            received, seconds = _drain(connection, _STREAM.format(rows=rows))

    figures = [
        [f"start to ready, median of {_STARTS}", f"{median(starts) * 1000:.0f} ms"],
        ["RSS of a fresh node", f"{fresh_mb:.0f} MB"],
        [f"`SELECT 1` over HTTP, median of {_PINGS}", f"{latency * 1000:.2f} ms"],
        [f"streaming {received:,} rows", f"{seconds:.1f} s"],
        ["peak RSS while streaming", f"{peak.mb:.0f} MB"],
    ]
    print(report.table(["one node", "measured"], figures))
    if received != rows:
        print(f"\nWrong: {rows:,} rows were asked for.")
    return received == rows


def _drain(connection: HTTPConnection, sql: str) -> tuple[int, float]:
    began = time.perf_counter()
    rows = pages.count_rows(connection, sql)
    return rows, time.perf_counter() - began
