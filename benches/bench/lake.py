"""Hive and Iceberg tables against the `files` connector, and against Trino."""

import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from bench import client, home, interleaved, queries, report, trino_server
from bench.cluster import Catalogs, Cluster
from bench.data import Dataset
from bench.engines.engine import Engine
from bench.interleaved import Repeats

PARTS = ("parquet", "orc", "ctas", "planning", "bloom")

_LAKE = home.HOME / "lake"
_HIVE = {
    "connector.name": "hive",
    "hive.metastore": "file",
    "hive.metastore.catalog.dir": (_LAKE / "hive").as_uri(),
    "hive.metastore.version-compatibility": "UNSAFE_ASSUME_COMPATIBILITY",
}
_CATALOGS: Catalogs = {
    "files": {"connector.name": "files", "files.root": home.DATA},
    "hive": _HIVE,
    "iceberg": {
        "connector.name": "iceberg",
        "iceberg.jdbc-catalog.connection-url": f"jdbc:sqlite:{_LAKE}/iceberg.db",
        "iceberg.jdbc-catalog.default-warehouse-dir": _LAKE / "iceberg",
        "iceberg.unique-table-location": False,
    },
    "iceberg_files": {"connector.name": "files", "files.root": _LAKE / "iceberg_files"},
}
_TRINO_CATALOGS: Catalogs = {"hive": {**_HIVE, "hive.security": "allow-all"}}
_WARMING_QUERIES = (1, 6, 16)
_FILE_COUNT = 10_000
_LOOKUPS = 21


def run(
    binary: Path, dataset: Dataset, parts: Sequence[str], numbers: Sequence[int], repeats: Repeats
) -> bool:
    agree = True
    with ExitStack() as stack:
        cluster = stack.enter_context(Cluster(binary, home.fresh_run_folder("lake"), _CATALOGS))
        if "parquet" in parts:
            agree &= _parquet(cluster, dataset, numbers, repeats)
        if "planning" in parts:
            _planning(cluster)
        if "bloom" in parts:
            _bloom(cluster, dataset)
        if {"orc", "ctas"} & set(parts):
            trino = stack.enter_context(trino_server.running(more_catalogs=_TRINO_CATALOGS))
            ports = {"tributary": cluster.coordinator.port, "trino": trino.port}
            _declare_parquet(cluster, dataset)
            if "orc" in parts:
                agree &= _orc(ports, dataset, numbers, repeats)
            if "ctas" in parts:
                agree &= _ctas(ports, dataset)
    return agree


@contextmanager
def _engine(port: int, catalog: str, schema: str) -> Iterator[Engine]:
    with client.connect(port, catalog=catalog, schema=schema) as connection:
        yield Engine(partial(client.query, connection), list)


def _declare_parquet(cluster: Cluster, dataset: Dataset) -> None:
    """Hive tables over the data set's own files."""
    cluster.query(f"CREATE SCHEMA IF NOT EXISTS hive.{dataset.schema}")
    for table in dataset.tables():
        name = f"{dataset.schema}.{table.name}"
        columns = ", ".join(f"{c} {ty}" for c, ty, *_ in cluster.query(f"DESCRIBE files.{name}"))
        options = f"format = 'PARQUET', external_location = '{table.as_uri()}'"
        cluster.query(f"CREATE TABLE IF NOT EXISTS hive.{name} ({columns}) WITH ({options})")


def _copy_to_iceberg(cluster: Cluster, dataset: Dataset) -> None:
    """Their data files are linked into a root of the `files` connector, too."""
    cluster.query(f"CREATE SCHEMA IF NOT EXISTS iceberg.{dataset.schema}")
    shutil.rmtree(_LAKE / "iceberg_files" / dataset.schema, ignore_errors=True)
    for table in dataset.tables():
        name = f"{dataset.schema}.{table.name}"
        cluster.query(f"CREATE TABLE IF NOT EXISTS iceberg.{name} AS SELECT * FROM files.{name}")
        folder = _LAKE / "iceberg_files" / dataset.schema / table.name
        folder.mkdir(parents=True)
        for (path,) in cluster.query(f'SELECT DISTINCT "$path" FROM iceberg.{name}'):
            file = Path(str(path).removeprefix("file://"))
            (folder / file.name).hardlink_to(file)


def _parquet(cluster: Cluster, dataset: Dataset, numbers: Sequence[int], repeats: Repeats) -> bool:
    _declare_parquet(cluster, dataset)
    _copy_to_iceberg(cluster, dataset)
    agree, port = True, cluster.coordinator.port
    for catalog, same_files in (("hive", "files"), ("iceberg", "iceberg_files")):
        with (
            _engine(port, same_files, dataset.schema) as files,
            _engine(port, catalog, dataset.schema) as tables,
        ):
            engines = {"files": files, catalog: tables}
            by_engine = interleaved.time_suite(engines, dataset.suite, numbers, repeats)
        print(f"## {catalog} against files, on the same Parquet files of {dataset.schema}\n")
        agree &= interleaved.print_comparison(
            dataset, by_engine, lambda files, tables: f"{tables / files:.2f} times the time."
        )
    return agree


def _orc(ports: dict[str, int], dataset: Dataset, numbers: Sequence[int], repeats: Repeats) -> bool:
    """Trino writes the tables, and with them its statistics."""
    schema = f"{dataset.schema}_orc"
    with ExitStack() as stack:
        engines = {n: stack.enter_context(_engine(p, "hive", schema)) for n, p in ports.items()}
        engines["trino"].query(f"CREATE SCHEMA IF NOT EXISTS {schema}")
        for table in dataset.tables():
            source = f"SELECT * FROM {dataset.schema}.{table.name}"
            create = f"CREATE TABLE IF NOT EXISTS {table.name} WITH (format = 'ORC') AS {source}"
            engines["trino"].query(create)
        for engine in engines.values():
            for number in _WARMING_QUERIES:
                engine.query(queries.load(dataset.suite)[number])
        by_engine = interleaved.time_suite(engines, dataset.suite, numbers, repeats)
    print(f"## Hive ORC, {dataset.schema}\n")
    return interleaved.print_comparison(
        dataset, by_engine, lambda ours, trino: f"{trino / ours:.2f} times Trino's speed."
    )


def _ctas(ports: dict[str, int], dataset: Dataset) -> bool:
    session = {"hive.compression_codec": "SNAPPY"}
    # Tributary gathers none.
    sessions = {"trino": session | {"hive.collect_column_statistics_on_write": "false"}}
    check = "SELECT count(*), sum(l_extendedprice), max(l_comment) FROM copy"
    lines, answers, times = [], [], []
    for name, port in ports.items():
        options = {"catalog": "hive", "session_properties": sessions.get(name, session)}
        with client.connect(port, schema=dataset.schema, **options) as connection:
            create = "CREATE TABLE copy WITH (format = 'PARQUET') AS SELECT * FROM lineitem"
            for limit in (" LIMIT 2000000", ""):
                client.query(connection, "DROP TABLE IF EXISTS copy")
                began = time.perf_counter()
                client.query(connection, create + limit)
            times.append(time.perf_counter() - began)
            answers.append(client.query(connection, check))
            files = (_LAKE / "hive" / dataset.schema / "copy").iterdir()
            size = sum(file.stat().st_size for file in files)
            lines.append([name, f"{times[-1]:.1f}", f"{size / 1e6:.0f}"])
            client.query(connection, "DROP TABLE copy")
    print(f"## CTAS of lineitem to Snappy Parquet, {dataset.schema}\n")
    print(report.table(["", "seconds", "MB"], lines))
    print(f"\n{times[1] / times[0]:.2f} times Trino's speed.\n")
    return answers[0] == answers[1]


def _statistics(cluster: Cluster, sql: str) -> dict[str, Any]:
    with cluster.connect() as connection:
        cursor, began = connection.cursor(), time.perf_counter()
        if len(cursor.execute(sql).fetchall()) != 1:
            raise RuntimeError(f"{sql} did not find its one row")
        return {**cursor.stats, "millis": (time.perf_counter() - began) * 1000}


def _planning(cluster: Cluster) -> None:
    """The filter is on no partition key, so the bounds of every file are looked at."""
    cluster.query("CREATE SCHEMA IF NOT EXISTS iceberg.many")
    cluster.query(
        f"""CREATE TABLE IF NOT EXISTS iceberg.many.files WITH (partitioning = ARRAY['part'])
            AS SELECT part, part * 100 + n AS id, 'row ' || CAST(n AS varchar) AS note
            FROM UNNEST(sequence(1, {_FILE_COUNT})) AS p (part), UNNEST(sequence(0, 99)) AS r (n)"""
    )
    [(files,)] = cluster.query('SELECT count(*) FROM iceberg.many."files$files"')
    sql = "SELECT note FROM iceberg.many.files WHERE id = {}"
    runs = [_statistics(cluster, sql.format(100 + n * 40_001)) for n in range(_LOOKUPS)]
    print(f"## A point query on {files} Iceberg files\n")
    print(f"{median(run['millis'] for run in runs[1:]):.0f} ms from request to last row.\n")


def _bloom(cluster: Cluster, dataset: Dataset) -> None:
    """The key is scattered over all row groups, so that bounds rule out none."""
    name, key = f"iceberg.{dataset.schema}.keyed_orders", "o_orderkey * 2654435761 % 4294967296"
    cluster.query(f"CREATE SCHEMA IF NOT EXISTS iceberg.{dataset.schema}")
    cluster.query(
        f"""CREATE TABLE IF NOT EXISTS {name} WITH (parquet_bloom_filter_columns = ARRAY['key'])
            AS SELECT {key} AS key, * FROM files.{dataset.schema}.orders"""
    )
    files = f'iceberg.{dataset.schema}."keyed_orders$files"'
    [(size,)] = cluster.query(f"SELECT sum(file_size_in_bytes) FROM {files}")
    keys = cluster.query(f"SELECT key FROM {name} ORDER BY o_comment LIMIT {_LOOKUPS}")
    lookups = [f"SELECT * FROM {name} WHERE key = {key}" for (key,) in keys]
    for sql in lookups:
        _statistics(cluster, sql)
    shares = [_statistics(cluster, sql)["physicalInputBytes"] / float(size or 0) for sql in lookups]
    print(f"## A lookup by a bloom filter in orders, {dataset.schema}\n")
    print(f"It reads {median(shares):.2%} of the table's bytes, and at most {max(shares):.2%}.\n")
