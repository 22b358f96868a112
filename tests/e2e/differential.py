"""One set of Parquet tables, asked of DuckDB and of Tributary under several settings."""

import os
import re
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa

from bench import duck
from bench.cluster import Cluster
from files_catalog import SCHEMA, write_parquet

NODE, PARTITIONED, BROADCAST = PLACES = ("node", "partitioned", "broadcast")
# So long that no scan starts before its dynamic filter, however slow the machine.
PATIENT = {"dynamic_filtering_wait_time": "60s"}
# Multiplies the cases of the generated tests.
EFFORT = max(1, int(os.environ.get("TRIBUTARY_TEST_EFFORT", 1)))


def seeds(usual):
    return range(usual * EFFORT)


def dealt(cases, settings):
    """Each case with one of the settings in turn, or with `EFFORT` of them."""
    settings = list(settings)
    return [
        (case, settings[(position + turn) % len(settings)])
        for position, case in enumerate(cases)
        for turn in range(min(EFFORT, len(settings)))
    ]


def duckdb_only(fragment):
    """SQL that is a comment to Tributary, for where DuckDB's rules are not Trino's."""
    return f"/*duckdb {fragment}*/"


class Tables:
    """The schema `files.s`, as files and in DuckDB."""

    def __init__(self, root: Path):
        self.catalog = {"connector.name": "files", "files.root": root}
        self._folder = root / SCHEMA
        self._answers = {}
        self.duckdb = duck.connect()
        self.duckdb.execute(f"ATTACH ':memory:' AS files; CREATE SCHEMA files.{SCHEMA}")
        self.duckdb.execute(f"USE files.{SCHEMA}; SET threads = 1")

    def add(self, name, select, files=1, **parquet_options):
        rows = self._keep(name, select)
        per_file = -(-len(rows) // files)
        for number in range(files):
            part = rows.slice(number * per_file, per_file)
            write_parquet(self._folder / name / f"{number}.parquet", part, **parquet_options)

    def add_partitioned(self, name, select, key):
        self._keep(name, select)
        for (value,) in self.duckdb.execute(f"SELECT DISTINCT {key} FROM {name}").fetchall():
            sql = f"SELECT * EXCLUDE ({key}) FROM {name} WHERE {key} IS NOT DISTINCT FROM ?"
            folder = f"{key}={'__HIVE_DEFAULT_PARTITION__' if value is None else value}"
            rows = pa.table(self.duckdb.sql(sql, params=[value]))
            write_parquet(self._folder / name / folder / "0.parquet", rows)

    def answer(self, sql):
        if sql not in self._answers:
            uncommented = re.sub(r"/\*duckdb (.*?)\*/", r"\1", sql)
            self._answers[sql] = self.duckdb.execute(uncommented).fetchall()
        return self._answers[sql]

    def _keep(self, name, select):
        self.duckdb.execute(f"CREATE TABLE {name} AS {select}")
        return pa.table(self.duckdb.table(name))


@dataclass(frozen=True)
class Place:
    """Where a query runs: a cluster, and the session that spreads the query over it."""

    tables: Tables
    cluster: Cluster
    session: dict = field(default_factory=dict)

    def properties(self, **session):
        merged = self.session | session
        return {k: str(v).lower() if isinstance(v, bool) else str(v) for k, v in merged.items()}

    def run(self, sql, **session):
        """The rows and the final statistics."""
        properties = self.properties(**session)
        options = {"catalog": "files", "schema": SCHEMA, "session_properties": properties}
        with self.cluster.connect(**options) as connection:
            cursor = connection.cursor()
            return [tuple(row) for row in cursor.execute(sql).fetchall()], cursor.stats

    def explain(self, sql, **session):
        [(plan,)], _ = self.run(f"EXPLAIN {sql}", **session)
        return plan

    def check(self, sql, **session):
        """Asserts that the rows are DuckDB's, in any order, and gives the final statistics."""
        rows, stats = self.run(sql, **session)
        received, expected = _counted(rows), _counted(self.tables.answer(sql))
        assert received == expected, (
            f"{sql}\nwith {self.properties(**session)}\n"
            f"only ours: {list((received - expected).items())[:5]}\n"
            f"only DuckDB's: {list((expected - received).items())[:5]}"
        )
        return stats


def _counted(rows):
    return Counter(tuple("NaN" if value != value else value for value in row) for row in rows)


@contextmanager
def serve(binary, scratch, tables, config=None, session=None, **catalogs):
    """Starts one node, and a coordinator with two workers. Gives each of `PLACES` by name."""
    catalogs = {"files": tables.catalog, **catalogs}
    # Plans and memory shares depend on the number of threads.
    config = {"task.concurrency": 2, **(config or {})}
    session = {"query_max_run_time": "120s", **(session or {})}
    with (
        Cluster(binary, scratch / "node", catalogs, 0, config) as node,
        Cluster(binary, scratch / "cluster", catalogs, 2, config) as cluster,
    ):
        places = {NODE: Place(tables, node, session)}
        for name in (PARTITIONED, BROADCAST):
            spread = {"force_distributed": True, "join_distribution_type": name.upper()}
            places[name] = Place(tables, cluster, session | spread)
        yield places
