"""ANALYZE, SHOW STATS, the state store, and the statistics of source databases."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime, timedelta
from decimal import Decimal

import duckdb
import pyarrow as pa
import pytest
from pytest import approx
from trino.exceptions import TrinoQueryError

import postgres_port
from bench import client, services
from bench.cluster import COORDINATOR, Cluster, write_etc
from files_catalog import SCHEMA, serve, write_bytes, write_parquet

LAYOUT = [
    ("column_name", "varchar"),
    ("data_size", "double"),
    ("distinct_values_count", "double"),
    ("nulls_fraction", "double"),
    ("row_count", "double"),
    ("low_value", "varchar"),
    ("high_value", "varchar"),
]
NAMES = [name for name, _ in LAYOUT]
SKETCH_ERROR = 0.04
SOURCE_SCHEMA = "source_statistics"


class Stats:
    """The rows of a SHOW STATS."""

    def __init__(self, rows):
        *columns, summary = [dict(zip(NAMES, row, strict=True)) for row in rows]
        self.rows = summary.pop("row_count")
        assert set(summary.values()) == {None}
        self.columns = {column["column_name"]: column for column in columns}

    def distinct(self, column):
        return self.columns[column]["distinct_values_count"]

    def nulls(self, column):
        return self.columns[column]["nulls_fraction"]

    def size(self, column):
        return self.columns[column]["data_size"]

    def range(self, column):
        return self.columns[column]["low_value"], self.columns[column]["high_value"]


@pytest.fixture(scope="module")
def files(binary, tmp_path_factory):
    with serve(binary, tmp_path_factory.mktemp("statistics"), workers=2) as running:
        yield running


def stats_of(files, relation):
    return Stats(files.rows(f"SHOW STATS FOR {relation}"))


def write_sample(path, ids):
    return write_parquet(
        path,
        {
            "id": list(ids),
            "kind": [None if n % 4 == 0 else f"é{n % 7}" for n in ids],
            "price": pa.array([Decimal(n % 500) / 4 for n in ids], pa.decimal128(9, 2)),
            "day": [date(2020, 1, 1) + timedelta(n % 90) for n in ids],
            "seen": [datetime(2020, 1, 1, 0, 0, n % 60, 123456) for n in ids],
            "ratio": [n % 11 / 3 for n in ids],
            "tags": [None if n % 2 else [n] for n in ids],
        },
    )


def write_csv(path, rows=1000):
    """Its connector knows nothing of its columns, and only guesses at its rows."""
    write_bytes(path, "id,kind\n" + "".join(f"{n},k{n % 7}\n" for n in range(rows)))


def ask(cluster, sql, **options):
    with cluster.connect(**options) as connection:
        return connection.cursor().execute(sql).fetchall()


def shell(binary, etc, sql):
    command = [binary, "sql", "--format=json", "-e", sql]
    command += ["--etc", etc, "--catalog=files", f"--schema={SCHEMA}"]
    return subprocess.run(command, capture_output=True, text=True)


def shell_rows(binary, etc, sql):
    done = shell(binary, etc, sql)
    assert done.returncode == 0, done.stderr
    return [list(json.loads(line).values()) for line in done.stdout.splitlines()]


@pytest.fixture
def catalogs(tmp_path):
    for number in range(6):
        write_csv(tmp_path / "root" / SCHEMA / f"t{number}" / "rows.csv")
    return {"files": {"connector.name": "files", "files.root": tmp_path / "root"}}


# ANALYZE


@pytest.mark.parametrize("distributed", [False, True])
def test_analyze_counts_what_duckdb_counts(files, distributed):
    table = f"counted_{distributed}".lower()
    for part in range(2):
        ids = range(part * 10_000, (part + 1) * 10_000)
        write_sample(files.folder / table / f"{part}.parquet", ids)
    assert files.rows(f"ANALYZE {table}", force_distributed=distributed) == [(20_000,)]
    stats = stats_of(files, table)

    def duck(expressions):
        sql = f"SELECT {expressions} FROM '{files.folder / table}/*.parquet'"
        return duckdb.sql(sql).fetchone()

    assert (stats.rows, stats.size("kind")) == duck("count(*), sum(strlen(kind))")
    for column in stats.columns:
        distinct, nulls = duck(f"count(DISTINCT {column}), 1 - count({column}) / count(*)")
        assert stats.nulls(column) == approx(nulls), column
        if column != "tags":
            assert stats.distinct(column) == approx(distinct, rel=SKETCH_ERROR), column
    for column in ["id", "price", "day", "seen"]:
        value = "price::double" if column == "price" else column
        assert stats.range(column) == duck(f"min({value})::varchar, max({value})::varchar")
    assert stats.range("kind") == (None, None)


def test_analyze_reports_an_update_of_its_rows(cluster):
    with cluster.connect(catalog="memory", schema="default") as connection:
        cursor = connection.cursor()
        cursor.execute("CREATE TABLE analyzed AS SELECT * FROM tpch.tiny.nation").fetchall()
        assert cursor.execute("ANALYZE analyzed").fetchall() == [[25]]
        assert (cursor.update_type, cursor.description[0].name) == ("ANALYZE", "rows")
        cursor.execute("DROP TABLE analyzed").fetchall()


def test_analyze_takes_every_type_and_an_empty_table(start_cluster):
    node = start_cluster()
    values = """true, REAL '1.5', CHAR 'ab', X'0102', JSON '1', TIME '10:00:00', ARRAY[1],
        UUID '12151fd2-7586-11e9-8f9e-2a86e4085a59', TIME '10:00:00+02:00', ROW(1),
        MAP(ARRAY[1], ARRAY[2]), TIMESTAMP '2020-01-01 10:00:00.123 +02:00', INTERVAL '1' DAY,
        INTERVAL '1' YEAR, TINYINT '1'"""
    names = ", ".join(f"c{number}" for number in range(15))
    for table, data, rows in [("one", "DATA", 1), ("none", "NO DATA", 0)]:
        name = f"memory.default.{table}"
        ask(node, f"CREATE TABLE {name} ({names}) AS SELECT {values} WITH {data}")
        assert ask(node, f"ANALYZE {name}") == [[rows]]
    one = Stats(ask(node, "SHOW STATS FOR memory.default.one"))
    assert (one.rows, one.size("c2"), one.size("c3"), one.distinct("c7")) == (1, 2, 2, 1)
    assert one.range("c11") == ("2020-01-01 08:00:00.123 UTC",) * 2
    assert {one.nulls(column) for column in one.columns} == {0}


def test_listed_columns_add_to_those_counted_before(files):
    write_csv(files.folder / "listed" / "rows.csv")
    files.rows("ANALYZE listed WITH (columns = ARRAY['kind'])")
    stats = stats_of(files, "listed")
    assert (stats.rows, stats.distinct("kind"), stats.range("id")) == (1000, 7, (None, None))
    files.rows("ANALYZE listed WITH (columns = ARRAY['id'])")
    stats = stats_of(files, "listed")
    assert (stats.distinct("kind"), stats.range("id")) == (7, ("0", "999"))


def test_counts_follow_a_table_that_has_grown(files):
    write_sample(files.folder / "grown" / "0.parquet", range(2000))
    files.rows("ANALYZE grown")
    before = stats_of(files, "grown")
    write_sample(files.folder / "grown" / "1.parquet", range(2000, 6000))
    after = stats_of(files, "grown")
    assert (after.rows, after.range("id")) == (6000, ("0", "5999"))
    assert after.distinct("id") == approx(6000, rel=SKETCH_ERROR)
    assert (after.distinct("kind"), after.nulls("kind")) == (7, 0.25)
    assert after.size("kind") == 3 * before.size("kind")


def test_a_column_whose_type_changed_loses_its_counts(files):
    path = files.folder / "retyped" / "rows.csv"
    write_csv(path)
    files.rows("ANALYZE retyped")
    write_bytes(path, "id,kind\n" + "".join(f"2020-01-01,k{n % 7}\n" for n in range(1000)))
    stats = stats_of(files, "retyped")
    assert (stats.range("id"), stats.distinct("kind")) == ((None, None), 7)


def test_a_new_table_does_not_inherit_the_counts_of_its_name(binary, tmp_path):
    etc = write_etc(tmp_path, {"memory": {"connector.name": "memory"}})
    table = "memory.default.t"
    create = f"CREATE TABLE {table} AS SELECT 5 AS n"

    def last_range(*statements):
        rows = shell_rows(binary, etc, ";".join([*statements, f"SHOW STATS FOR {table}"]))
        return Stats(rows[-2:]).range("n")

    assert last_range(create, f"ANALYZE {table}") == ("5", "5")
    assert last_range(create) == (None, None)
    assert last_range(create, f"ANALYZE {table}", f"DROP TABLE {table}", create) == (None, None)


@pytest.mark.parametrize(
    ("sql", "error_name", "words"),
    [
        ("ANALYZE missing", "TABLE_NOT_FOUND", "missing"),
        ("ANALYZE bad WITH (partitions = 1)", "INVALID_ANALYZE_PROPERTY", "'partitions'"),
        ("ANALYZE bad WITH (columns = ARRAY['kinds'])", "INVALID_ANALYZE_PROPERTY", "mean 'kind'"),
        ("ANALYZE bad WITH (columns = ARRAY[])", "INVALID_ANALYZE_PROPERTY", "one or more"),
        ("ANALYZE bad WITH (columns = ARRAY['id', NULL])", "INVALID_ANALYZE_PROPERTY", "names"),
        ("ANALYZE bad WITH (columns = 'id')", "INVALID_ANALYZE_PROPERTY", "an array"),
        (
            "ANALYZE bad WITH (columns = ARRAY['id'], columns = ARRAY['id'])",
            "INVALID_ANALYZE_PROPERTY",
            "Duplicate",
        ),
        ("ANALYZE bad (id)", "SYNTAX_ERROR", "("),
        ("SHOW STATS bad", "SYNTAX_ERROR", "FOR"),
        ("SHOW STATS FOR missing", "TABLE_NOT_FOUND", "missing"),
        ("SHOW STATS FOR (SELECT nothing FROM bad)", "COLUMN_NOT_FOUND", "nothing"),
    ],
)
def test_bad_input_is_refused_by_name(files, sql, error_name, words):
    write_csv(files.folder / "bad" / "rows.csv")
    files.assert_fails(sql, error_name, words)


def test_a_read_only_transaction_shows_statistics_and_makes_none(binary, tmp_path, catalogs):
    etc = write_etc(tmp_path / "etc", catalogs)
    done = shell(binary, etc, "START TRANSACTION READ ONLY; SHOW STATS FOR t0; ANALYZE t0")
    assert done.returncode == 1
    assert "column_name" in done.stdout
    assert "READ_ONLY_VIOLATION" in done.stderr


# SHOW STATS


def test_a_query_is_estimated_and_not_run(files):
    write_csv(files.folder / "queried" / "rows.csv")
    files.rows("ANALYZE queried")
    stats = stats_of(files, "(SELECT kind AS k, sum(id / 0) AS s FROM queried GROUP BY kind)")
    assert (list(stats.columns), stats.rows) == (["k", "s"], 7)


def test_a_filter_on_a_partition_key_narrows_the_counts(files):
    for part in range(4):
        write_sample(files.folder / "parted" / f"part={part}" / "rows.parquet", range(1000))
    files.rows("ANALYZE parted")
    assert stats_of(files, "parted").distinct("part") == 4
    [(first,)] = files.rows("SELECT min(part) FROM parted")
    stats = stats_of(files, f"(SELECT part, kind FROM parted WHERE part = {first!r})")
    assert (stats.rows, stats.distinct("part"), stats.nulls("kind")) == (1000, 1, 0.25)


def test_show_stats_can_be_prepared_and_described(cluster):
    with cluster.connect() as connection:
        cursor = connection.cursor()
        query = "(SELECT name FROM tpch.tiny.nation WHERE nationkey < ?)"
        for relation in ["tpch.tiny.nation", query]:
            cursor.execute(f"PREPARE s FROM SHOW STATS FOR {relation}").fetchall()
            described = cursor.execute("DESCRIBE OUTPUT s").fetchall()
            assert [(row[0], row[4]) for row in described] == LAYOUT
        assert cursor.execute("DESCRIBE INPUT s").fetchall() == [[0, "bigint"]]
        assert list(Stats(cursor.execute("EXECUTE s USING 5").fetchall()).columns) == ["name"]
        with pytest.raises(TrinoQueryError, match="number of parameters"):
            cursor.execute("EXECUTE s").fetchall()


def test_every_protocol_shows_the_same(cluster):
    sql = "SHOW STATS FOR tpch.tiny.region"
    expected = [tuple(row) for row in ask(cluster, sql)]
    assert Stats(expected).rows == 5
    with postgres_port.connect(cluster) as connection:
        for prepare in [False, True]:
            assert connection.execute(sql, prepare=prepare).fetchall() == expected
    with client.connect_flight(cluster.flight_uri) as connection, connection.cursor() as cursor:
        cursor.execute(sql)
        assert cursor.fetchall() == expected


# The store


def test_counts_survive_a_restart(binary, tmp_path, catalogs):
    options = {"catalog": "files", "schema": SCHEMA}
    with Cluster(binary, tmp_path, catalogs) as node:
        assert not (tmp_path / COORDINATOR / "var" / "state.redb").exists()
        ask(node, "ANALYZE t0", **options)
        node.coordinator.process.kill()
    with Cluster(binary, tmp_path, catalogs) as node:
        stats = Stats(ask(node, "SHOW STATS FOR t0", **options))
    assert (stats.rows, stats.distinct("kind"), stats.range("id")) == (1000, 7, ("0", "999"))


def test_a_server_and_shells_share_one_folder(binary, tmp_path, catalogs):
    etc, options = tmp_path / COORDINATOR, {"catalog": "files", "schema": SCHEMA}
    tables = [f"t{number}" for number in range(6)]
    with Cluster(binary, tmp_path, catalogs) as node, ThreadPoolExecutor(5) as threads:
        shells = [threads.submit(shell_rows, binary, etc, f"ANALYZE {t}") for t in tables[1:]]
        assert ask(node, "ANALYZE t0", **options) == [[1000]]
        assert [done.result() for done in shells] == [[]] * 5

        def server_knows_all():
            shown = [Stats(ask(node, f"SHOW STATS FOR {t}", **options)) for t in tables]
            return all(stats.range("id") == ("0", "999") for stats in shown)

        node.coordinator.wait_until(server_knows_all, "the server read the shells' counts")

        def a_shell_knows():
            return Stats(shell_rows(binary, etc, "SHOW STATS FOR t0")).range("id") == ("0", "999")

        # It reads the server's snapshot, which is about a second behind.
        node.coordinator.wait_until(a_shell_knows, "a shell read the server's counts")


def test_a_shell_with_no_folder_stores_nothing(binary, tmp_path):
    command = [binary, "sql", "-e", "ANALYZE tpch.tiny.nation"]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == 0
    assert list(tmp_path.iterdir()) == []


def test_only_analyze_needs_a_folder_that_can_be_written(binary, tmp_path, catalogs):
    config = {"node.data-dir": "config.properties/var", "spill-enabled": "false"}
    etc = write_etc(tmp_path / "etc", catalogs, config)
    assert shell_rows(binary, etc, "SELECT count(*) FROM t0") == [[1000]]
    done = shell(binary, etc, "ANALYZE t0")
    assert done.returncode == 1
    assert "Cannot create" in done.stderr


def test_a_damaged_store_is_refused_and_left_alone(binary, tmp_path, catalogs):
    etc = write_etc(tmp_path / "etc", catalogs)
    shell_rows(binary, etc, "ANALYZE t0")
    state = etc / "var" / "state.redb"
    damaged = state.read_bytes().replace(b"nulls", b"NULLS")
    state.write_bytes(damaged)
    done = shell(binary, etc, "ANALYZE t0")
    assert done.returncode == 2
    assert "state.redb is damaged" in done.stderr
    assert state.read_bytes() == damaged


# Source databases


@pytest.fixture(params=["mysql", "postgresql"])
def source(request):
    """A catalog's name and a cursor at its source, which has counted a table with an odd name."""
    catalog = request.param
    cursor = request.getfixturevalue(catalog).cursor()
    is_mysql = catalog == "mysql"
    drop = f"DROP SCHEMA IF EXISTS {SOURCE_SCHEMA} {'' if is_mysql else 'CASCADE'}"
    table = SOURCE_SCHEMA + (".`It's */`" if is_mysql else '."It\'s */"')
    cursor.execute(drop)
    cursor.execute(f"CREATE SCHEMA {SOURCE_SCHEMA}")
    columns = "id int PRIMARY KEY, kind varchar(9), price decimal(9,2), due date"
    cursor.execute(f"CREATE TABLE {table} ({columns})")
    rows = [
        (n, None if n % 4 == 0 else f"k{n % 7}", Decimal(n % 500) / 4, date(2020, 1, 1 + n % 30))
        for n in range(1000)
    ]
    cursor.executemany(f"INSERT INTO {table} VALUES (%s, %s, %s, %s)", rows)
    cursor.execute(f"ANALYZE {'TABLE' if is_mysql else ''} {table}")
    if is_mysql:
        cursor.execute(f"ANALYZE TABLE {table} UPDATE HISTOGRAM ON kind, price, due")
    yield catalog, cursor, table
    cursor.execute(drop)


def test_a_source_lends_its_own_statistics(start_cluster, source):
    catalog, cursor, table = source
    stats = Stats(ask(start_cluster(), f'SHOW STATS FOR {catalog}.{SOURCE_SCHEMA}."it\'s */"'))
    assert list(stats.columns) == ["id", "kind", "price", "due"]
    for column in stats.columns:
        cursor.execute(
            f"SELECT count(*), count({column}), count(DISTINCT {column}), min({column}), "
            f"max({column}) FROM {table}"
        )
        rows, values, distinct, low, high = cursor.fetchone()
        assert stats.rows == approx(rows, rel=0.1)
        assert stats.distinct(column) == approx(distinct, rel=0.1), column
        assert stats.nulls(column) == approx(1 - values / rows, abs=0.01), column
        if column == "price":
            assert stats.range(column) == (str(float(low)), str(float(high)))
        if column == "due":
            assert stats.range(column) == (str(low), str(high))


def test_analyze_counts_a_source_whose_own_statistics_are_off(start_cluster, source):
    catalog, _, _ = source
    keys = services.MYSQL_CATALOG if catalog == "mysql" else services.POSTGRESQL_CATALOG
    node = start_cluster({"db": {**keys, "statistics.enabled": "false"}})
    table = f'db.{SOURCE_SCHEMA}."it\'s */"'
    assert Stats(ask(node, f"SHOW STATS FOR {table}")).range("due") == (None, None)
    assert ask(node, f"ANALYZE {table}") == [[1000]]
    stats = Stats(ask(node, f"SHOW STATS FOR {table}"))
    assert (stats.distinct("kind"), stats.range("due")) == (7, ("2020-01-01", "2020-01-30"))
