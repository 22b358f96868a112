"""The time to check a TPC-DS query, on a server and offline, against sqlfluff's to lint it."""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from statistics import median

from bench import home, queries, report
from bench.cluster import Catalogs, Cluster
from bench.process import HOST

_CATALOGS: Catalogs = {"tpcds": {"connector.name": "tpcds"}}
_HEADERS = {"X-Trino-User": "test", "X-Trino-Catalog": "tpcds", "X-Trino-Schema": "sf1"}
_TARGET_MS = 10
_TARGET_RATIO = 10


def run(binary: Path, numbers: Sequence[int], runs: int) -> bool:
    folder = home.fresh_run_folder("check")
    files = [folder / f"q{number}.sql" for number in numbers]
    for number, file in zip(numbers, files, strict=True):
        file.write_text(queries.load("tpcds")[number] + "\n")
    tables = folder / "tables.sql"

    with Cluster(binary, folder, _CATALOGS) as cluster:
        tables.write_text(ddl(cluster, "tpcds"))
        with closing(HTTPConnection(HOST, cluster.coordinator.port, timeout=600)) as connection:
            live = [_time(partial(_post, connection, file.read_bytes()), runs) for file in files]

    def offline(*scripts: Path) -> bytes:
        command: list[str | Path] = [binary, "check", "--format=json", "--ddl", tables, *scripts]
        return _output(command, folder)

    alone = [_time(partial(offline, file), runs) for file in files]
    together, whole = _time(partial(offline, *files), runs)
    peer, unread = _sqlfluff(files, folder)

    def latency(way: str, timed: Sequence[tuple[float, bytes]]) -> list[list[str]]:
        ms = [seconds * 1000 for seconds, _ in timed]
        target = f"under {_TARGET_MS} ms: {_verdict(median(ms) < _TARGET_MS)}"
        return [
            [f"{way}, median query", f"{median(ms):.2f} ms", target],
            [f"{way}, slowest (q{numbers[ms.index(max(ms))]})", f"{max(ms):.2f} ms", ""],
        ]

    ratio = peer / together
    target = f"at least {_TARGET_RATIO}x: {_verdict(ratio >= _TARGET_RATIO)}"
    figures = [
        *latency("`POST /v1/check`, live catalog", live),
        *latency("`tributary check --ddl`, a process each", alone),
        ["`tributary check --ddl`, all in one process", f"{together:.3f} s", ""],
        ["`sqlfluff lint`, all in one process, once", f"{peer:.3f} s", ""],
        ["sqlfluff / Tributary", f"{ratio:.0f}x", target],
    ]
    print(report.table([f"{len(files)} queries, 1 + {runs} runs", "measured", "target"], figures))
    if unread:
        print(f"\nsqlfluff could not parse all of {', '.join(unread)}.")

    expected = [(answer, 1) for _, answer in live + alone] + [(whole, len(files))]
    faults = sorted({fault for answer, count in expected for fault in _faults(answer, count)})
    for fault in faults:
        print(f"\nWrong: {fault}")
    return not faults


def ddl(cluster: Cluster, catalog: str) -> str:
    """The tables of a generator's catalog, under their bare names."""
    columns = cluster.query(
        f"""SELECT table_name, column_name, data_type, is_nullable
        FROM {catalog}.information_schema.columns
        WHERE table_schema = 'sf1' ORDER BY table_name, ordinal_position"""
    )
    tables: dict[object, list[str]] = {}
    for table, name, kind, is_nullable in columns:
        constraint = " NOT NULL" if is_nullable == "NO" else ""
        tables.setdefault(table, []).append(f"{name} {kind}{constraint}")
    return "".join(f"CREATE TABLE {name} ({', '.join(own)});\n" for name, own in tables.items())


def _time(work: Callable[[], bytes], runs: int) -> tuple[float, bytes]:
    """The median seconds, and the answer of a first run that is not timed."""
    answer, seconds = work(), []
    for _ in range(runs):
        began = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - began)
    return median(seconds), answer


def _post(connection: HTTPConnection, sql: bytes) -> bytes:
    connection.request("POST", "/v1/check", sql, _HEADERS)
    response = connection.getresponse()
    body = response.read()
    if response.status != 200:
        raise RuntimeError(f"HTTP {response.status}: {body[:2000]!r}")
    return body


def _output(command: Sequence[str | Path], folder: Path) -> bytes:
    done = subprocess.run(command, cwd=folder, capture_output=True)
    # Both tools end with 1 when they find something.
    if done.returncode not in (0, 1) or not done.stdout:
        raise RuntimeError(f"exit status {done.returncode}: {done.stderr.decode()[-2000:]}")
    return done.stdout


def _sqlfluff(files: Sequence[Path], folder: Path) -> tuple[float, list[str]]:
    """Its seconds with its default rules, and the queries that it could not parse."""
    options = ["--dialect=trino", "--processes=1", "--ignore-local-config", "--format=json"]
    began = time.perf_counter()
    output = _output([sys.executable, "-m", "sqlfluff", "lint", *options, *files], folder)
    seconds = time.perf_counter() - began
    linted = json.loads(output)
    if len(linted) != len(files):
        raise RuntimeError(f"sqlfluff linted {len(linted)} of {len(files)} files")
    unread = [it for it in linted if any(each["code"] == "PRS" for each in it["violations"])]
    return seconds, [Path(it["filepath"]).stem for it in unread]


def _faults(answer: bytes, count: int) -> list[str]:
    """A check that gave up, or did not know the tables, would be quick too."""
    checked = json.loads(answer)
    faults = [it["message"] for it in checked["findings"] if it["class"] == "quality"]
    traced = [it for it in checked["statements"] if it["lineage"] and it["lineage"]["isComplete"]]
    if len(traced) != count:
        faults.append(f"{len(traced)} of {count} statements were traced in full")
    return faults


def _verdict(is_met: bool) -> str:
    return "met" if is_met else "**missed**"
