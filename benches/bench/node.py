"""The fixed costs of one node: start, idle memory, latency, and memory under a large result."""

import re
import time
from collections.abc import Iterator
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from statistics import median
from urllib.parse import urlsplit

from bench import home, memory, report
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
    """Counts rows of plain values without parsing them, so that Python is not what is timed."""
    began = time.perf_counter()
    pages = _pages(connection, sql)
    rows = sum(page.count(b"],[") + 1 for page in pages if b'"data":[[' in page)
    return rows, time.perf_counter() - began


def _pages(connection: HTTPConnection, sql: str) -> Iterator[bytes]:
    headers = {"X-Trino-User": "test"}
    connection.request("POST", "/v1/statement", sql.encode(), headers)
    while True:
        response = connection.getresponse()
        page = response.read()
        if response.status != 200 or b'"errorName"' in page:
            raise RuntimeError(f"HTTP {response.status} for {sql}: {page[:2000]!r}")
        yield page
        next_uri = re.search(rb'"nextUri":"([^"]+)"', page)
        if next_uri is None:
            return
        target = urlsplit(next_uri[1].decode())._replace(scheme="", netloc="").geturl()
        connection.request("GET", target, headers=headers)
