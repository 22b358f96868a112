"""The `trino` package with parameters, pandas on top of it, and `presto-python-client`."""

import math
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from uuid import UUID
from zoneinfo import ZoneInfo

import pandas
import prestodb
import pytest
import sqlalchemy
from prestodb.exceptions import PrestoUserError

from bench.process import HOST

INDIA = timezone(timedelta(hours=5, minutes=30))

# A value, and the type that Trino 434 gives it as a parameter.
PARAMETERS = [
    (None, "unknown"),
    (True, "boolean"),
    (-(2**31), "integer"),
    (2**63 - 1, "bigint"),
    (5e-324, "double"),
    (-math.inf, "double"),
    (Decimal("-12.30"), "decimal(4,2)"),
    (Decimal("9" * 38), "decimal(38,0)"),
    ("", "varchar(0)"),
    ("it's ?, é😀\n\\", "varchar(12)"),
    (b"\x00\xff", "varbinary"),
    (UUID(int=2**127 + 1), "uuid"),
    (date(1969, 12, 31), "date"),
    (time(23, 59, 59, 999999), "time(6)"),
    (time(1, 2, 3, tzinfo=INDIA), "time(6) with time zone"),
    (datetime(9999, 12, 31, 1, 2, 3, 4), "timestamp(6)"),
    (datetime(2024, 2, 29, 1, 2, 3, 4, ZoneInfo("Asia/Tokyo")), "timestamp(6) with time zone"),
    (datetime(2024, 2, 29, 1, 2, 3, 4, INDIA), "timestamp(6) with time zone"),
    ([[1, None], None, []], "array(array(integer))"),
    ((1, "a"), "row(integer, varchar(1))"),
    ({"k": [Decimal("1.5")]}, "map(varchar(1), array(decimal(2,1)))"),
]


@pytest.fixture(params=[False, True], ids=["execute immediate", "prepare"])
def cursor(cluster, request):
    options = {
        "catalog": "memory",
        "schema": "default",
        "legacy_prepared_statements": request.param,
    }
    with cluster.connect(**options) as connection:
        yield connection.cursor()


@pytest.mark.parametrize(("value", "type_name"), PARAMETERS, ids=[name for _, name in PARAMETERS])
def test_a_parameter_comes_back_as_it_went(cursor, value, type_name):
    [[returned, returned_type]] = cursor.execute("SELECT ?, typeof(?)", [value, value]).fetchall()
    assert (returned, returned_type) == (value, type_name)
    assert getattr(returned, "tzinfo", None) == getattr(value, "tzinfo", None)


def test_the_client_finds_that_execute_immediate_works(cluster):
    with cluster.connect() as connection:
        cursor = connection.cursor()
        assert math.isnan(cursor.execute("SELECT ?", [math.nan]).fetchone()[0])
        assert cursor.query.startswith("EXECUTE IMMEDIATE")


def test_parameters_filter_and_page_a_result_that_outlives_its_statement(cursor):
    sql = "SELECT orderkey, tax FROM tpch.tiny.lineitem WHERE tax >= ? ORDER BY 1 OFFSET ? LIMIT ?"
    rows = cursor.execute(sql, [0, 6, 60_000]).fetchall()
    assert (len(rows), rows[0][0]) == (60_000, 2)


def test_a_statement_may_be_longer_than_a_header_line(cursor):
    sql = f"SELECT count(*) FROM tpch.tiny.nation WHERE name = ? /* {'a long remark ' * 20_000} */"
    assert cursor.execute(sql, ["PERU"]).fetchall() == [[1]]


def test_executemany_writes_each_row(cursor):
    rows = [[1, "one", date(2024, 1, 1)], [2, None, None], [3, "'); --", date(1970, 1, 1)]]
    cursor.execute("CREATE TABLE many (id bigint, name varchar, day date)").fetchall()
    try:
        cursor.executemany("INSERT INTO many VALUES (?, ?, ?)", rows).fetchall()
        assert cursor.rowcount == 1
        assert cursor.execute("SELECT * FROM many ORDER BY id").fetchall() == rows
    finally:
        cursor.execute("DROP TABLE many").fetchall()


def test_a_query_is_described_without_being_run(cursor):
    columns = cursor.describe("SELECT name AS n, 1 / 0 FROM tpch.tiny.nation")
    assert [tuple(column) for column in columns] == [
        ("n", "tpch", "tiny", "nation", "varchar(25)", 0, True),
        ("_col1", "", "", "", "integer", 4, False),
    ]


@pytest.fixture
def engine(cluster):
    engine = sqlalchemy.create_engine(
        f"trino://test@{HOST}:{cluster.coordinator.port}/memory/default"
    )
    yield engine
    engine.dispose()


def test_pandas_reads_a_query_with_parameters(engine):
    sql = "SELECT orderkey, totalprice, orderdate FROM tpch.tiny.orders WHERE orderkey <= ?"
    frame = pandas.read_sql_query(f"{sql} ORDER BY 1", engine, params=(2,))
    assert frame.to_dict("list") == {
        "orderkey": [1, 2],
        "totalprice": [172799.49, 38426.09],
        "orderdate": [date(1996, 1, 2), date(1996, 12, 1)],
    }


def test_pandas_writes_a_frame_and_reads_it_back(cluster, engine):
    frame = pandas.DataFrame(
        {"id": [1, 2], "name": ["é", None], "ratio": [0.5, None], "ok": [True, False]}
    )
    frame.to_sql("frame", engine, index=False, method="multi", dtype={"ratio": sqlalchemy.Double()})
    try:
        pandas.testing.assert_frame_equal(
            pandas.read_sql_query("SELECT * FROM frame ORDER BY id", engine), frame
        )
    finally:
        cluster.query("DROP TABLE memory.default.frame")


def presto(cluster, **options):
    return prestodb.dbapi.connect(
        host=HOST,
        port=cluster.coordinator.port,
        user="test",
        catalog="tpch",
        schema="tiny",
        **options,
    )


def fetch(cursor, sql, *parameters):
    cursor.execute(sql, parameters or None)
    return cursor.fetchall()


def test_the_presto_client_queries_and_keeps_its_session(cluster):
    cursor = presto(cluster, session_properties={"query_max_run_time": "1h"}).cursor()
    assert fetch(cursor, "SELECT name FROM region WHERE regionkey = ?", 2) == [["ASIA"]]
    assert fetch(cursor, "SELECT TIMESTAMP '2024-02-29 01:02:03.456789'") == [
        ["2024-02-29 01:02:03.457"]
    ]
    assert cursor.description[0][1] == "timestamp"
    assert fetch(cursor, "SHOW SESSION LIKE 'query_max_run_time'")[0][1] == "1h"
    fetch(cursor, "SET SESSION query_max_run_time = '2h'")
    assert fetch(cursor, "SHOW SESSION LIKE 'query_max_run_time'")[0][1] == "2h"
    with pytest.raises(PrestoUserError, match="TABLE_NOT_FOUND"):
        fetch(cursor, "SELECT * FROM nothing")


def test_the_presto_client_uses_a_transaction(cluster):
    connection = presto(cluster, isolation_level=prestodb.transaction.IsolationLevel.READ_COMMITTED)
    assert fetch(connection.cursor(), "SELECT count(*) FROM nation") == [[25]]
    connection.commit()
    with pytest.raises(PrestoUserError, match="AUTOCOMMIT_WRITE_CONFLICT"):
        fetch(connection.cursor(), "CREATE SCHEMA memory.uncommitted")
    connection.rollback()
