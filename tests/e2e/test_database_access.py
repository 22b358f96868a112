"""Ranges, TLS and `system.query`, against MySQL, MariaDB and PostgreSQL."""

import json
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime
from decimal import Decimal

import pytest
from trino.exceptions import TrinoQueryError

from bench import services
from bench.cluster import Cluster, write_etc
from bench.process import HOST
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
from differential import PATIENT

SCHEMA = "access"
ROWS = 360_000
TABLES = """
    CREATE TABLE digit (n int);
    INSERT INTO digit WITH RECURSIVE s (n) AS (
        SELECT 0 UNION ALL SELECT n + 1 FROM s WHERE n < 599) SELECT n FROM s;
    CREATE TABLE large (id bigint PRIMARY KEY, v int);
    INSERT INTO large SELECT a.n * 600 + b.n - 1000, 1 FROM digit a, digit b ORDER BY 1
"""
SCAN = "SELECT count(*), sum(id), sum(v) FROM large"
EXPECTED = [[ROWS, ROWS * (ROWS - 1) // 2 - 1000 * ROWS, ROWS]]
HAS_CIPHER = "session_status WHERE variable_name = 'Ssl_cipher' AND variable_value <> ''"
ENCRYPTED = {
    MYSQL: f"performance_schema.{HAS_CIPHER}",
    MARIADB: f"information_schema.{HAS_CIPHER}",
    POSTGRESQL: "pg_stat_ssl WHERE pid = pg_backend_pid() AND ssl",
}


@pytest.fixture(scope="module")
def sources():
    with opened(SCHEMA) as sources:
        for source in sources.values():
            source.run(TABLES)
            source.run(f"ANALYZE {'' if source.catalog == POSTGRESQL else 'TABLE'} large")
        yield sources


@pytest.fixture(params=DATABASES)
def source(request, sources):
    return sources[request.param]


@pytest.fixture(scope="module")
def cluster(binary, tmp_path_factory, sources):
    catalogs = dict(CATALOGS)
    for name, keys in CATALOGS.items():
        catalogs[f"{name}_whole"] = keys | {"jdbc.table-split-enabled": False}
    catalogs["capped"] = CATALOGS[POSTGRESQL] | {"jdbc.connection.pool.maxTotal": 8}
    with Cluster(binary, tmp_path_factory.mktemp("access"), catalogs, workers=2) as running:
        yield running


def run(cluster, catalog, sql, pushdown="false"):
    session = {"force_distributed": "true", "subquery_pushdown_enabled": pushdown, **PATIENT}
    with cluster.connect(catalog=catalog, schema=SCHEMA, session_properties=session) as connection:
        cursor = connection.cursor()
        return cursor.execute(sql).fetchall(), cursor.stats


# Ranges


def test_a_large_table_is_read_in_ranges_unless_an_index_finds_its_rows(cluster, source):
    def splits(catalog, sql):
        rows, stats = run(cluster, catalog, sql)
        return rows, stats["totalSplits"]

    assert splits(source.catalog, SCAN) == (EXPECTED, 3)
    assert splits(f"{source.catalog}_whole", SCAN) == (EXPECTED, 1)
    assert splits(source.catalog, "SELECT v FROM large WHERE id = 7") == ([[1]], 1)


def test_postgresqls_ranges_see_one_moment_and_leave_no_transaction_open(cluster, sources):
    source, done = sources[POSTGRESQL], threading.Event()

    def move_rows_from_the_first_range_to_the_last():
        with services.connect_postgresql() as connection:
            for start in range(-1000, 100_000, 20):
                rows = f"id BETWEEN {start} AND {start + 19}"
                connection.execute(f"UPDATE {SCHEMA}.large SET v = v WHERE {rows}")
                if done.wait(0.001):
                    return

    with ThreadPoolExecutor() as threads:
        writer = threads.submit(move_rows_from_the_first_range_to_the_last)
        answers = [run(cluster, POSTGRESQL, SCAN)[0] for _ in range(3)]
        done.set()
        writer.result()
    assert answers == [EXPECTED] * 3
    wait_until(
        lambda: (
            not source.rows("SELECT 1 FROM pg_stat_activity WHERE state = 'idle in transaction'")
        )
    )


def test_a_burst_of_large_scans_shares_a_few_connections(cluster):
    with ThreadPoolExecutor(10) as threads:
        answers = threads.map(
            lambda _: run(cluster, "capped", "SELECT sum(v) FROM large")[0], range(10)
        )
        assert list(answers) == [[[ROWS]]] * 10


# system.query


def passed(sql, catalog=""):
    return f"TABLE({catalog}system.query(query => " + quoted(sql, "'") + "))"


def test_a_query_in_the_sources_own_sql_is_a_table(cluster, source):
    table = passed(
        f"""SELECT greatest(n, 2) AS Most, CAST(n * 1.5 AS decimal(7, 2)) AS d, concat('É', n) AS s,
            DATE '2020-02-29' AS day, TIMESTAMP '2020-02-29 01:02:03.25' AS t
        FROM {SCHEMA}.digit -- all of it
        ;"""
    )
    rows, stats = run(
        cluster, source.catalog, f"SELECT * FROM {table} WHERE s IN ('É1', 'é2')", "true"
    )
    assert rows == [
        [2, Decimal("1.50"), "É1", date(2020, 2, 29), datetime(2020, 2, 29, 1, 2, 3, 250000)]
    ]
    assert stats["processedRows"] == 1
    rows, stats = run(
        cluster, source.catalog, f"SELECT max(most) FROM {table} JOIN large ON id = most", "true"
    )
    assert (rows, stats["processedRows"]) == ([[599]], 1)


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        ("SELEC 1", "(?i)syntax"),
        (f"DELETE FROM {SCHEMA}.digit", "gives rows"),
        (f"SELECT 1 AS a; DELETE FROM {SCHEMA}.digit", "(?i)syntax|multiple commands"),
        (f"SELECT 1 AS a) AS q; DELETE FROM {SCHEMA}.digit; SELECT (1", "(?i)syntax"),
        ("SELECT 1 AS a, 2 AS a", "several columns named 'a'"),
    ],
)
def test_what_is_not_one_query_is_refused_and_not_run(cluster, source, sql, cause):
    with pytest.raises(TrinoQueryError, match=cause):
        run(cluster, source.catalog, f"SELECT * FROM {passed(sql)}")
    assert source.rows("SELECT count(*) FROM digit") == [[600]]


# TLS


def connect_with(binary, folder, database, host, parameters, user=services.USER):
    """Whether the connection is encrypted, or else the error."""
    url = CATALOGS[database]["connection-url"].replace(HOST, host) + "?" + parameters
    keys = CATALOGS[database] | {"connection-url": url, "connection-user": user}
    sql = "SELECT n FROM " + passed(f"SELECT count(*) AS n FROM {ENCRYPTED[database]}", "db.")
    command = [
        binary,
        "sql",
        "--etc",
        write_etc(folder, {"db": keys}),
        "--format",
        "json",
        "-e",
        sql,
    ]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    return done.stderr if done.returncode else json.loads(done.stdout) == {"n": 1}


@pytest.mark.parametrize(
    ("database", "host", "parameters", "expected"),
    [
        (MYSQL, HOST, "", False),
        (MYSQL, HOST, "sslMode=PREFERRED", True),
        (MYSQL, HOST, "useSSL=true", True),
        (MYSQL, HOST, "sslMode=VERIFY_CA&sslrootcert={own}", True),
        (MYSQL, HOST, "sslMode=VERIFY_CA&sslrootcert={other}", "invalid peer certificate"),
        (MYSQL, HOST, "useSSL=true&serverSslCert={other}", "invalid peer certificate"),
        (MYSQL, HOST, "sslMode=VERIFY_CA", "'sslrootcert' must name"),
        (MYSQL, "localhost", "sslMode=VERIFY_IDENTITY&sslrootcert={own}", True),
        (MYSQL, HOST, "sslMode=VERIFY_IDENTITY&sslrootcert={own}", "not valid for name"),
        (MARIADB, HOST, "sslMode=PREFERRED", False),
        (MARIADB, HOST, "sslMode=trust", "does not have this capability"),
        (POSTGRESQL, HOST, "", False),
        (POSTGRESQL, HOST, "sslmode=prefer&sslcert=none.crt&sslkey=none.pk8", True),
        (POSTGRESQL, HOST, "sslmode=require", True),
        (POSTGRESQL, HOST, "sslmode=verify-ca&sslrootcert={own}", True),
        (POSTGRESQL, HOST, "sslmode=verify-ca&sslrootcert={other}", "invalid peer certificate"),
        (POSTGRESQL, "localhost", "ssl=true&sslrootcert={own}", True),
        (POSTGRESQL, "localhost", "sslmode=verify-full", "invalid peer certificate"),
        (POSTGRESQL, HOST, "sslmode=verify-full&sslrootcert={own}", "not valid for name"),
        (POSTGRESQL, HOST, "sslmode=verify-full&sslrootcert=none.pem", "none.pem cannot be used"),
    ],
)
def test_tls_checks_what_the_url_asks_for(binary, tmp_path, database, host, parameters, expected):
    other = MYSQL if database == POSTGRESQL else POSTGRESQL
    files = {
        "own": services.certificates(database) / "ca.pem",
        "other": services.certificates(other) / "ca.pem",
    }
    outcome = connect_with(binary, tmp_path, database, host, parameters.format(**files))
    assert expected in str(outcome) if isinstance(expected, str) else outcome is expected, outcome


@pytest.mark.parametrize(
    ("database", "mode", "create"),
    [
        (MYSQL, "sslMode=REQUIRED", "CREATE USER certified IDENTIFIED BY 'test' REQUIRE X509"),
        (POSTGRESQL, "sslmode=require", "CREATE USER certified"),
    ],
)
def test_a_client_certificate_signs_in(binary, tmp_path, sources, database, mode, create):
    sources[database].run(f"DROP USER IF EXISTS certified; {create}")
    folder = services.certificates(database)
    identity = f"{mode}&sslcert={folder / 'client.pem'}&sslkey={folder / 'client.key'}"
    assert connect_with(binary, tmp_path, database, HOST, identity, "certified") is True
    assert "Cannot connect" in connect_with(binary, tmp_path, database, HOST, mode, "certified")
