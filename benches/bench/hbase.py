"""A full scan of an HBase table beside HBase's Java client, a join on 100 keys, and a copy."""

import random
import time
from collections.abc import Iterable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median

from bench import hbase_client, home, lake_servers, report, rows
from bench.cluster import Catalogs, Cluster
from bench.hbase_client import Client
from bench.interleaved import Repeats, time_in_turn
from bench.rows import Row

KEYS = 100
_REGIONS = 4
# Its block cache then holds a million rows.
_HEAP_MB = 2048
_TABLE = "bench:sales"
_COLUMNS = "id bigint, amount bigint, name varchar, paid boolean, price double, units integer"
_MAPPING = "amount:f:amount, name:f:name, paid:f:paid, price:f:price, units:f:units"
_PROPERTIES = f"WITH (encoding = 'binary', column_mapping = '{_MAPPING}')"
_SUMS = """SELECT count(*), sum(id), sum(amount), sum(length(name)), count_if(paid),
    4 * sum(price), sum(units) FROM """


def run(binary: Path, count: int, repeats: Repeats) -> bool:
    folder = home.fresh_run_folder("hbase")
    with ExitStack() as stack:
        port = stack.enter_context(lake_servers.hbase(folder, _HEAP_MB))
        java = stack.enter_context(hbase_client.connected(port, folder))
        catalogs: Catalogs = {
            "hbase": hbase_client.catalog(port),
            "memory": {"connector.name": "memory"},
        }
        ours = stack.enter_context(Cluster(binary, folder / "default", catalogs))
        one_thread = Cluster(binary, folder / "one", catalogs, config={"task.concurrency": 1})
        stack.enter_context(one_thread)
        java.call("create_namespace", namespace="bench")
        _create(java, _TABLE, count)
        java.call("load", _TABLE, count=count)
        java.call("flush", _TABLE)
        for cluster in (ours, one_thread):
            cluster.query(f"CREATE TABLE hbase.bench.sales ({_COLUMNS}) {_PROPERTIES}")

        print(f"## HBase: {count:,} rows in {_REGIONS} regions, on two region servers\n")
        faults = _scan(java, ours, one_thread, count, repeats)
        faults += _join(java, ours, count)
        faults += _insert(java, ours, count)
    print("\n" + ("\n".join(faults) or "All answers are right."))
    return not faults


def _scan(
    java: Client, ours: Cluster, one_thread: Cluster, count: int, repeats: Repeats
) -> list[str]:
    sql = _SUMS + "hbase.bench.sales"
    variants = {
        "Tributary, in parallel": partial(ours.query, sql),
        "Java, in parallel": partial(_sums_in_java, java, _TABLE, _REGIONS),
        "Tributary, one thread": partial(one_thread.query, sql),
        "Java, one thread": partial(_sums_in_java, java, _TABLE, 1),
    }
    outcomes = time_in_turn(variants, repeats)
    body = []
    for way in ("in parallel", "one thread"):
        pair = outcomes[f"Tributary, {way}"], outcomes[f"Java, {way}"]
        failed = any(outcome.error for outcome in pair)
        ratio = "" if failed else f"{median(pair[0].seconds) / median(pair[1].seconds):.2f}"
        body.append([way, *map(report.cell, pair), ratio])
    header = ["full scan, median seconds", "Tributary", "Java client", "ratio (target 1)"]
    print(report.table(header, body) + "\n")
    expected = _sums(range(count))
    return [
        f"- {name}: {outcome.error or outcome.answer}"
        for name, outcome in outcomes.items()
        if outcome.error or not rows.same_rows(outcome.answer, expected)
    ]


def _join(java: Client, ours: Cluster, count: int) -> list[str]:
    keys = random.Random(1).sample(range(count), KEYS)
    values = ", ".join(f"BIGINT '{key}'" for key in keys)
    ours.query(f"CREATE TABLE memory.default.wanted AS SELECT * FROM (VALUES {values}) AS t (id)")
    before = java.reads(_TABLE)
    with ours.connect() as connection:
        cursor = connection.cursor()
        sql = _SUMS + "hbase.bench.sales JOIN memory.default.wanted USING (id)"
        began = time.perf_counter()
        answer = rows.normalize(cursor.execute(sql).fetchall())
        seconds = time.perf_counter() - began
    read = {
        "by `processedRows`, less the keys": cursor.stats["processedRows"] - KEYS,
        "by the region servers' count": java.reads(_TABLE) - before,
    }
    header = [f"join on {KEYS} keys, {seconds:.3f} s", "rows read", "of the table (target 1%)"]
    print(report.table(header, [[by, n, f"{n / count:.3%}"] for by, n in read.items()]) + "\n")
    return [] if rows.same_rows(answer, _sums(keys)) else [f"- the join: {answer}"]


def _insert(java: Client, ours: Cluster, count: int) -> list[str]:
    _create(java, "bench:copy", count)
    ours.query(f"CREATE TABLE hbase.bench.copy ({_COLUMNS}) {_PROPERTIES}")
    ours.query("CREATE TABLE memory.default.sales AS SELECT * FROM hbase.bench.sales")
    began = time.perf_counter()
    ours.query("INSERT INTO hbase.bench.copy SELECT * FROM memory.default.sales")
    print(f"INSERT from memory: {count / (time.perf_counter() - began):,.0f} rows a second.")
    answer = _sums_in_java(java, "bench:copy", _REGIONS)
    return [] if rows.same_rows(answer, _sums(range(count))) else [f"- the copy: {answer}"]


def _create(java: Client, table: str, count: int) -> None:
    splits = [(count * n // _REGIONS).to_bytes(8) for n in range(1, _REGIONS)]
    java.create(table, ["f"], splits)


def _sums_in_java(java: Client, table: str, threads: int) -> list[Row]:
    return [tuple(java.call("sum", table, count=threads))]


def _sums(ids: Iterable[int]) -> list[Row]:
    """Of the rows that `Client.load` writes."""
    values = ((1, n, n * 7919, len(f"customer {n}"), n % 3 == 0, n % 1000, n % 50) for n in ids)
    return [tuple(map(sum, zip(*values, strict=True)))]
