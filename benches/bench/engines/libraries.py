"""DuckDB and stock DataFusion, each in a child process so that its memory is its own."""

import multiprocessing
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import cache

from bench import rows
from bench.data import Dataset
from bench.engines.engine import Engine
from bench.rows import Row

Query = Callable[[str], list[Row]]
Open = Callable[[Dataset], Query]


@contextmanager
def in_child(open_engine: Open, dataset: Dataset) -> Iterator[Engine]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:

        def query(sql: str) -> list[Row]:
            return child.submit(_query, open_engine, dataset, sql).result()

        query("SELECT 1")  # Opens the tables before anything is timed.
        pid = child.submit(os.getpid).result()
        yield Engine(query, lambda: [pid])


def _query(open_engine: Open, dataset: Dataset, sql: str) -> list[Row]:
    return open_engine(dataset)(sql)


@cache
def open_duckdb(dataset: Dataset) -> Query:
    connection = dataset.open_in_duckdb()
    return lambda sql: rows.normalize(connection.execute(sql).fetchall())


@cache
def open_datafusion(dataset: Dataset) -> Query:
    import datafusion  # Here, so that it does not count towards DuckDB's memory.

    # Where Trino and DuckDB put NULLs; the one setting that is not the default.
    config = datafusion.SessionConfig({"datafusion.sql_parser.default_null_ordering": "nulls_last"})
    context = datafusion.SessionContext(config)
    for table in dataset.tables():
        context.register_parquet(table.name, str(table))

    def query(sql: str) -> list[Row]:
        return rows.normalize(
            row
            for batch in context.sql(sql).collect()
            for row in zip(*(column.to_pylist() for column in batch.columns), strict=True)
        )

    return query
