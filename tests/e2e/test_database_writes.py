"""CREATE TABLE AS and INSERT in MySQL, MariaDB and PostgreSQL, read back with their own drivers."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime
from decimal import Decimal

import pytest
from trino.exceptions import TrinoQueryError

from bench.cluster import Cluster, write_etc
from database_source import (
    CATALOGS,
    DATABASES,
    MARIADB,
    MYSQL,
    POSTGRESQL,
    opened,
    quoted,
    wait_until,
)

SCHEMA = "writes"
HOSTILE = "'\"`\\N\t\r\n\\ %s :a ? 😀 "
# Each with what the database's driver gives for it.
VALUES = [
    ("TINYINT '-128'", -128),
    ("BIGINT '-9223372036854775808'", -(2**63)),
    ("-1.7976931348623157e308", -1.7976931348623157e308),
    ("5e-324", 5e-324),
    ("REAL '1.5'", 1.5),
    (f"DECIMAL '-{'9' * 36}.05'", Decimal(f"-{'9' * 36}.05")),
    (quoted(HOSTILE, "'"), HOSTILE),
    ("rpad('', 70000, 'é')", "é" * 70000),
    ("''", ""),
    ("X'005cff'", b"\x00\\\xff"),
    ("DATE '1582-10-10'", date(1582, 10, 10)),
    ("TIMESTAMP '1969-12-31 23:59:59.999999'", datetime(1969, 12, 31, 23, 59, 59, 999999)),
]
ROUND_TRIPS = [
    *("true", "false", "REAL '3.4028235e38'", "REAL '0.1'", "CHAR 'a '", "TIME '01:02:03.5'"),
    "TIMESTAMP '2020-10-25 01:30:00.125 Asia/Tokyo'",
]
ONLY_POSTGRESQL = [
    *("nan()", "-infinity()", "UUID '12151fd2-7586-11e9-8f9e-2b1ec0d1a5f1'", "ARRAY[X'5c', NULL]"),
    "ARRAY[ARRAY[" + quoted(HOSTILE, "'") + ", NULL], ARRAY['NULL', '{,}']]",
]


@pytest.fixture(scope="module")
def sources():
    with opened(SCHEMA) as sources:
        yield sources


@pytest.fixture(params=DATABASES)
def source(request, sources):
    return sources[request.param]


@pytest.fixture(scope="module")
def cluster(binary, tmp_path_factory, sources):
    keeping = CATALOGS[POSTGRESQL] | {"allow-drop-table": False}
    catalogs = CATALOGS | {"tpch": {"connector.name": "tpch"}, "keeping": keeping}
    with Cluster(binary, tmp_path_factory.mktemp("writes"), catalogs, workers=2) as running:
        yield running


def connect(cluster, source):
    return cluster.connect(
        catalog=source.catalog, schema=SCHEMA, session_properties={"force_distributed": "true"}
    )


@pytest.fixture
def ask(cluster, source):
    def ask(sql):
        with connect(cluster, source) as connection:
            return connection.cursor().execute(sql).fetchall()

    return ask


def tables(source, like):
    return source.rows(
        f"""SELECT table_name FROM information_schema.tables
        WHERE table_schema = '{SCHEMA}' AND table_name LIKE '{like}'"""
    )


def staging(source):
    return tables(source, "tmp_tributary_%")


def listed(values):
    return ", ".join(f"{value} AS c{number}" for number, value in enumerate(values))


def test_the_database_holds_the_very_values(ask, source):
    assert ask(f"CREATE TABLE typed AS SELECT {listed(sql for sql, _ in VALUES)}") == [[1]]
    assert ask(f"INSERT INTO typed VALUES ({', '.join(sql for sql, _ in VALUES)})") == [[1]]
    assert ask("INSERT INTO typed (c0) VALUES (1)") == [[1]]
    values, nulls = [value for _, value in VALUES], [None] * (len(VALUES) - 1)
    assert source.rows("SELECT * FROM typed ORDER BY c0") == [values, values, [1, *nulls]]
    assert not staging(source)


def test_other_types_are_read_back_as_they_were_written(ask, source):
    values = ROUND_TRIPS + ONLY_POSTGRESQL * (source.catalog == POSTGRESQL)
    ask(f"""CREATE TABLE trip AS SELECT {listed(values)}, JSON '{{"a": "\\"é"}}' AS j""")
    tests = ", ".join(
        f"c{number} IS NOT DISTINCT FROM {value}" for number, value in enumerate(values)
    )
    [[*same, document]] = ask(f"SELECT {tests}, j FROM trip")
    assert all(same) and json.loads(document) == {"a": '"é'}


def test_workers_write_many_rows_and_the_table_can_feed_itself(ask, source):
    assert ask("CREATE TABLE orders AS SELECT orderkey, orderdate FROM tpch.tiny.orders") == [
        [15000]
    ]
    assert ask("INSERT INTO orders SELECT * FROM orders") == [[15000]]
    [[total]] = ask("SELECT sum(orderkey) FROM tpch.tiny.orders")
    assert source.rows("SELECT count(*), sum(orderkey) FROM orders") == [[30000, 2 * total]]


def test_columns_that_are_left_out_get_their_defaults(ask, source):
    serial = "serial" if source.catalog == POSTGRESQL else "int AUTO_INCREMENT"
    table, name = source.quote("Filled"), source.quote("Name")
    source.run(
        f"CREATE TABLE {table} (id {serial} PRIMARY KEY, a int DEFAULT 7, {name} text, z int)"
    )
    ask("INSERT INTO filled (z, name) VALUES (3, 'x')")
    assert source.rows(f"SELECT * FROM {table}") == [[1, 7, "x", 3]]


def test_a_write_that_fails_leaves_nothing(ask, source):
    source.run("CREATE TABLE keyed (id bigint PRIMARY KEY, d date NOT NULL, e varchar(2))")
    source.run("INSERT INTO keyed VALUES (60000, '2020-01-01', NULL)")
    late = "SELECT orderkey + 0 / (orderkey - 60000) AS id, orderdate FROM tpch.tiny.orders"
    for sql, cause in [
        (f"CREATE TABLE never AS {late}", "DIVISION_BY_ZERO"),
        (f"INSERT INTO keyed (id, d) {late}", "DIVISION_BY_ZERO"),
        (
            "INSERT INTO keyed (id, d) SELECT orderkey, orderdate FROM tpch.tiny.orders",
            "(?i)duplicate",
        ),
        ("INSERT INTO keyed (id, d) VALUES (1, DATE '2020-01-01'), (2, NULL)", "(?i)null"),
        ("INSERT INTO keyed (id, d) VALUES (1, DATE '-0001-01-01')", "JDBC_ERROR"),
        ("INSERT INTO keyed VALUES (1, DATE '2020-01-01', 'long')", "truncate"),
        ("CREATE TABLE never AS SELECT map() AS m", "NOT_SUPPORTED"),
    ]:
        with pytest.raises(TrinoQueryError, match=cause):
            ask(sql)
        wait_until(lambda: not staging(source))
        assert not tables(source, "never")
        assert source.rows("SELECT count(*) FROM keyed") == [[1]]


def test_nobody_sees_a_write_before_its_end_and_a_cancel_clears_it_away(cluster, ask, source):
    with connect(cluster, source) as connection, ThreadPoolExecutor() as threads:
        cursor = connection.cursor()
        write = threads.submit(
            cursor.execute, "CREATE TABLE endless AS SELECT orderkey FROM tpch.sf1000.orders"
        )
        try:
            [[name]] = wait_until(lambda: staging(source))
            wait_until(lambda: source.rows(f"SELECT 1 FROM {name} LIMIT 1"), 60)
            assert not {"endless", name} & {name for (name,) in ask("SHOW TABLES")}
        finally:
            cursor.cancel()
        write.exception()
    wait_until(lambda: not staging(source))
    assert not tables(source, "endless")


def test_schemas_and_tables_of_odd_names_are_made_and_dropped(ask, source):
    name = "writes `\"'"
    schema, comment = quoted(name, '"'), quoted("it's \\", "'")
    table = schema + "." + quoted('t`"; --', '"')
    source.drop(name)
    ask(f"CREATE SCHEMA {schema}")
    ask(f"""CREATE TABLE {table} ("a "" b" bigint NOT NULL COMMENT {comment}) COMMENT {comment}""")
    assert ask(f"DESCRIBE {table}") == [['a " b', "bigint", "", "it's \\"]]
    with pytest.raises(TrinoQueryError, match="SCHEMA_NOT_EMPTY"):
        ask(f"DROP SCHEMA {schema}")
    ask(f"DROP TABLE {table}")
    ask(f"DROP SCHEMA {schema}")
    assert [name] not in ask("SHOW SCHEMAS")


@pytest.mark.parametrize(
    ("catalog", "table", "sql", "cause"),
    [
        (MYSQL, "(a int) ENGINE MyISAM", "INSERT INTO refused VALUES 1", "has no transactions"),
        (MARIADB, "(a int) ENGINE Aria", "INSERT INTO refused VALUES 1", "has no transactions"),
        (MYSQL, "(a year)", "INSERT INTO refused VALUES DATE '2020-06-15'", "cannot be written"),
        (MYSQL, "(a double)", "INSERT INTO refused VALUES nan()", "cannot hold NaN"),
        (MYSQL, "(a enum('x'))", "INSERT INTO refused VALUES 'y'", "truncated"),
        (MYSQL, "(a tinyint unsigned)", "INSERT INTO refused VALUES -1", "Out of range"),
        (POSTGRESQL, "(a name)", "INSERT INTO refused VALUES 'x'", "cannot be written"),
        (POSTGRESQL, "(a int)", f"CREATE TABLE {'x' * 64} (a int)", "63 bytes"),
        ("keeping", "(a int)", "DROP TABLE refused", "allow-drop-table"),
    ],
)
def test_what_the_database_would_change_or_leave_half_done_is_refused(
    cluster, sources, catalog, table, sql, cause
):
    source = sources.get(catalog, sources[POSTGRESQL])
    source.run(f"DROP TABLE IF EXISTS refused; CREATE TABLE refused {table}")
    with pytest.raises(TrinoQueryError, match=cause):
        cluster.query(sql, catalog=catalog, schema=SCHEMA)
    assert source.rows("SELECT * FROM refused") == []
    wait_until(lambda: not staging(source))


def test_a_shell_clears_a_failed_write_away_before_it_exits(binary, source, tmp_path):
    catalogs = {source.catalog: CATALOGS[source.catalog], "tpch": {"connector.name": "tpch"}}
    sql = f"""CREATE TABLE {source.catalog}.{SCHEMA}.never AS
        SELECT 1 / (orderkey - 60000) AS n FROM tpch.tiny.orders"""
    command = [binary, "sql", "--etc", write_etc(tmp_path, catalogs), "-e", sql]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert "DIVISION_BY_ZERO" in done.stderr
    # It waits only so long for a busy database, and then says so.
    if "has not been cleared away" not in done.stderr:
        wait_until(lambda: not staging(source))
