"""The `pg_catalog` that drivers read."""

import psycopg
import pytest

from postgres_port import connect

COLUMNS = """
    SELECT a.attname, format_type(a.atttypid, a.atttypmod)
    FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid
    WHERE c.relname = %s ORDER BY a.attnum
"""


@pytest.fixture
def connection(cluster):
    with connect(cluster) as connection:
        yield connection


def test_it_shows_the_catalog_of_the_session(connection):
    for catalog in ("tpch", "tpcds"):
        connection.execute(f"USE {catalog}.tiny")
        listed = connection.execute(
            "SELECT table_schema, table_name FROM information_schema.tables"
        )
        shown = connection.execute("SELECT schemaname, tablename FROM pg_tables")
        assert sorted(shown) == sorted(listed)
        session = connection.execute("SELECT current_database(), current_schema()")
        assert session.fetchall() == [(catalog, "tiny")]


def test_object_ids_are_the_same_on_another_server(connection, start_cluster):
    other = start_cluster({"tpch": {"connector.name": "tpch"}}, config={"postgres.port": 0})
    (oid,) = connection.execute("SELECT 'sf1.nation'::regclass::oid FROM pg_roles").fetchone()
    with connect(other) as elsewhere:
        sql = "SELECT oid::regclass, relnamespace::regnamespace FROM pg_class WHERE oid = %s"
        assert elsewhere.execute(sql, [oid], binary=True).fetchall() == [("sf1.nation", "sf1")]


def test_a_table_of_postgresql_looks_as_it_does_there(cluster, postgresql):
    sql = """
        SELECT attname, atttypid::int, atttypmod, attlen, attnotnull,
            format_type(atttypid, atttypmod)
        FROM pg_attribute WHERE attrelid = 'mirrored'::regclass AND attnum > 0 ORDER BY attnum
    """
    postgresql.execute("""
        DROP TABLE IF EXISTS mirrored;
        CREATE TABLE mirrored (
            a int NOT NULL, b numeric(10), c numeric(12, 3), d varchar(7), e char(2), f text,
            g timestamp(3), h timestamptz(6), i time(0), j bytea, k uuid, l float8, m bool)
    """)
    try:
        with connect(cluster, "postgresql.public") as connection:
            assert connection.execute(sql).fetchall() == postgresql.execute(sql).fetchall()
    finally:
        postgresql.execute("DROP TABLE mirrored")


def test_only_the_tables_asked_for_are_looked_up(start_cluster, tmp_path):
    (tmp_path / "s").mkdir()
    (tmp_path / "s" / "good.csv").write_text("x\n1\n")
    (tmp_path / "s" / "broken.parquet").write_text("not Parquet")
    catalogs = {"data": {"connector.name": "files", "files.root": tmp_path}}
    cluster = start_cluster(catalogs, config={"postgres.port": 0})
    with connect(cluster, "data") as connection:
        assert connection.execute(COLUMNS, ["good"]).fetchall() == [("x", "bigint")]
        assert "broken" not in cluster.coordinator.log.read_text()
        with pytest.raises(psycopg.Error, match="broken"):
            connection.execute(COLUMNS, ["broken"])
        assert ("x",) in connection.execute("SELECT attname FROM pg_attribute")
        assert "broken" in cluster.coordinator.log.read_text()


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT count(*), max(indexrelid) FROM pg_index",
        "SELECT count(*) FROM pg_roles LEFT JOIN pg_index ON true",
        "SELECT count(*) FROM pg_index RIGHT JOIN pg_roles ON true",
        "SELECT 1 FROM pg_index UNION SELECT 1 FROM pg_roles",
        "SELECT 1 FROM pg_roles WHERE NOT EXISTS (SELECT 1 FROM pg_trigger)",
    ],
)
def test_an_empty_table_does_not_empty_every_query(connection, sql):
    assert len(connection.execute(sql).fetchall()) == 1


def test_a_name_alone_does_not_change_the_dialect(connection):
    sql = "SELECT typeof(1.5) AS pg_class, name pg_type FROM nation WHERE nationkey = 0"
    assert connection.execute(sql).fetchall() == [("decimal(2,1)", "ALGERIA")]


@pytest.mark.parametrize(
    ("sql", "problem"),
    [
        ("SELECT * FROM pg_class, tpch.tiny.nation", "not found"),
        ("SELECT * FROM pg_class, '{file}'", "not found"),
        ("SELECT * INTO copied FROM pg_class", "DDL not supported"),
        ("SELECT repeat('x', 2000000000) FROM pg_roles", "repeat"),
        pytest.param(
            f"SELECT '{'x' * 90000}' FROM pg_type a, pg_type b, pg_type c", "256 MB", id="wide"
        ),
        ("SELECT nope FROM pg_class", "COLUMN_NOT_FOUND"),
        ("SELECT 'nope'::regclass FROM pg_roles", "TABLE_NOT_FOUND"),
        pytest.param(f"SELECT 1{' + 1' * 9000} FROM pg_catalog.pg_roles", "5000 tokens", id="long"),
    ],
)
def test_it_reaches_nothing_else_and_is_bounded(connection, tmp_path, sql, problem):
    (tmp_path / "t.csv").write_text("x\n1\n")
    with pytest.raises(psycopg.Error, match=problem):
        connection.execute(sql.format(file=tmp_path / "t.csv"))
