"""Flight SQL through the real ADBC driver: results, writes, parameters, sessions and metadata."""

import uuid
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from adbc_driver_flightsql import dbapi

from bench.client import connect_flight

TOKYO = ZoneInfo("Asia/Tokyo")
TEXT_MAP = pa.map_(pa.string(), pa.string())

VALUES = [
    ("NULL", pa.null(), None),
    ("true", pa.bool_(), True),
    ("TINYINT '-128'", pa.int8(), -128),
    ("SMALLINT '32767'", pa.int16(), 32767),
    ("7", pa.int32(), 7),
    ("9223372036854775807", pa.int64(), 2**63 - 1),
    ("REAL '1.5'", pa.float32(), 1.5),
    ("-infinity()", pa.float64(), float("-inf")),
    ("-12.30", pa.decimal128(4, 2), Decimal("-12.30")),
    ("'größer als zwölf Bytes'", pa.string(), "größer als zwölf Bytes"),
    ("CAST('ß' AS char(3))", pa.string(), "ß  "),
    ("X'00ff'", pa.binary(), b"\x00\xff"),
    ("JSON '{\"a\": 1}'", pa.string(), '{"a":1}'),
    (f"UUID '{uuid.UUID(int=1)}'", pa.string(), str(uuid.UUID(int=1))),
    ("DATE '1969-12-31'", pa.date32(), date(1969, 12, 31)),
    ("TIME '10:15:00.123'", pa.time64("us"), time(10, 15, 0, 123000)),
    ("TIME '01:15:00.123+08:00'", pa.string(), "01:15:00.123+08:00"),
    ("TIMESTAMP '9999-12-31 10:15:00'", pa.timestamp("us"), datetime(9999, 12, 31, 10, 15)),
    (
        "TIMESTAMP '2024-01-31 10:15:00 Asia/Tokyo'",
        pa.timestamp("us", "Asia/Tokyo"),
        datetime(2024, 1, 31, 10, 15, tzinfo=TOKYO),
    ),
    (
        "TIMESTAMP '2024-01-31 10:15:00 -05:30'",
        pa.timestamp("us", "-05:30"),
        datetime(2024, 1, 31, 15, 45, tzinfo=UTC),
    ),
    ("INTERVAL '1-2' YEAR TO MONTH", pa.month_day_nano_interval(), pa.MonthDayNano([14, 0, 0])),
    ("INTERVAL '-3' DAY", pa.duration("ms"), timedelta(days=-3)),
    ("ARRAY[CAST('a' AS char(2)), NULL]", pa.list_(pa.string()), ["a ", None]),
    ("ARRAY[]", pa.list_(pa.null()), []),
    ("MAP(ARRAY['k'], ARRAY['v'])", TEXT_MAP, [("k", "v")]),
    ("MAP()", pa.map_(pa.string(), pa.null()), []),
    (
        "CAST(ROW(1, ARRAY['x']) AS row(n bigint, s array(varchar)))",
        pa.struct([("n", pa.int64()), ("s", pa.list_(pa.string()))]),
        {"n": 1, "s": ["x"]},
    ),
]


@pytest.fixture
def schema(cluster):
    name = f"flight_{uuid.uuid4().hex}"
    cluster.query(f"CREATE SCHEMA memory.{name}")
    return name


@pytest.fixture
def connection(cluster, schema):
    with connect_flight(cluster.flight_uri, user="ann", catalog="memory", schema=schema) as opened:
        yield opened


@pytest.fixture
def cursor(connection):
    with connection.cursor() as opened:
        yield opened


@pytest.mark.parametrize(("literal", "arrow_type", "value"), VALUES, ids=[v[0] for v in VALUES])
def test_a_value_and_a_null_of_each_type(cursor, literal, arrow_type, value):
    sql = f"SELECT v FROM (VALUES (1, {literal}), (2, NULL)) AS t(n, v) ORDER BY n"
    table = cursor.execute(sql).fetch_arrow_table()
    table.validate(full=True)
    assert table.schema.types == [arrow_type]
    assert table["v"].to_pylist() == [value, None]


def test_an_empty_result_has_its_columns_and_their_sql_types(cursor):
    table = cursor.execute("SELECT 1.5 AS a, 'xy' AS a, 3 WHERE false").fetch_arrow_table()
    assert (table.num_rows, table.column_names) == (0, ["a", "a", "_col2"])
    names = [field.metadata[b"ARROW:FLIGHT:SQL:TYPE_NAME"] for field in table.schema]
    assert names == [b"decimal(2,1)", b"varchar(2)", b"integer"]


def test_many_rows_arrive_in_order_as_over_http(cluster, cursor):
    sql = "SELECT orderkey, comment FROM tpch.tiny.orders ORDER BY comment, orderkey"
    assert cursor.execute(sql).fetchall() == cluster.query(sql)


@pytest.mark.parametrize(
    "wide",
    [
        "CAST({} AS char(2000))",
        "ARRAY[rpad({}, 2000, ' ')]",
        "MAP(ARRAY[1], ARRAY[rpad({}, 2000, ' ')])",
    ],
)
def test_wide_rows_are_cut_into_messages_that_hold_only_their_own_rows(cursor, wide):
    sql = f"SELECT name, {wide.format('name')} FROM tpch.tiny.customer, (VALUES 1, 2, 3) AS t(n)"
    batches = list(cursor.execute(sql).fetch_record_batch())
    sizes = [batch.get_total_buffer_size() for batch in batches]
    assert max(sizes) < 4_000_000
    assert 4500 * 2000 < sum(sizes) < 4500 * 2200
    for name, value in zip(*pa.Table.from_batches(batches).to_pydict().values(), strict=True):
        assert value in (name.ljust(2000), [name.ljust(2000)], [(1, name.ljust(2000))])


@pytest.mark.parametrize(
    ("sql", "name", "kind"),
    [
        ("SELEC 1", "SYNTAX_ERROR", dbapi.ProgrammingError),
        ("SELECT * FROM missing", "TABLE_NOT_FOUND", dbapi.ProgrammingError),
        # A write fails in its first call however long it takes, and a read only if it is quick.
        (
            "CREATE TABLE t AS SELECT 1 / (nationkey - 24) AS n FROM tpch.tiny.nation",
            "DIVISION_BY_ZERO",
            dbapi.Error,
        ),
        (f'SELECT "{"ü" * 20_000}"', "COLUMN_NOT_FOUND", dbapi.ProgrammingError),
        ("USE tpch.tiny", "NOT_SUPPORTED: USE", dbapi.ProgrammingError),
        ("SET SESSION batch_size = 2", "NOT_SUPPORTED: SET SESSION", dbapi.ProgrammingError),
    ],
    ids=range(6),
)
def test_an_error_keeps_its_name(cursor, sql, name, kind):
    with pytest.raises(kind, match=name) as failure:
        cursor.execute(sql).fetchall()
    assert (b"x-trino-error-name", name.split(":")[0].encode()) in [
        (key.encode() if isinstance(key, str) else key, value)
        for key, value in failure.value.details
    ]
    assert cursor.execute("SELECT 1").fetchall() == [(1,)]


def test_a_failure_after_some_rows_is_no_clean_end(cluster, cursor):
    # It is killed, since the error of a bad row may overtake the rows before it.
    sql = "SELECT orderkey AS killed_in_flight FROM tpch.sf1000.orders"
    reader = cursor.execute(sql).fetch_record_batch()
    assert reader.read_next_batch().num_rows > 0
    [(query,)] = cluster.query(f"SELECT query_id FROM system.runtime.queries WHERE query = '{sql}'")
    cluster.query(f"CALL system.runtime.kill_query(query_id => '{query}', message => 'enough')")
    with pytest.raises(Exception, match="ADMINISTRATIVELY_KILLED"):
        reader.read_all()


def test_a_workers_own_failure_after_some_rows_reaches_the_client(start_cluster, tmp_path):
    # Far more rows than all buffers hold, so that most files are still unread when they change.
    table = tmp_path / "s" / "t"
    table.mkdir(parents=True)
    original = table / "0.parquet"
    pq.write_table(pa.table({"n": [f"{n:01000}" for n in range(4000)]}), original)
    for number in range(1, 1000):
        (table / f"{number}.parquet").hardlink_to(original)
    files = {"files": {"connector.name": "files", "files.root": tmp_path}}
    cluster = start_cluster(files, workers=1)
    with connect_flight(cluster.flight_uri) as connection, connection.cursor() as cursor:
        reader = cursor.execute("SELECT n FROM files.s.t").fetch_record_batch()
        assert reader.read_next_batch().num_rows > 0
        original.touch()
        with pytest.raises(Exception, match="changed after the query listed it"):
            reader.read_all()


def test_a_write_is_done_once_whether_or_not_its_result_is_read(cursor):
    assert cursor.execute("CREATE TABLE t (a bigint)").fetchall() == []
    cursor.execute("INSERT INTO t VALUES 1, 2")
    assert cursor.execute("INSERT INTO t VALUES 3").fetchall() == [(1,)]
    cursor.adbc_statement.set_sql_query("INSERT INTO t SELECT * FROM t")
    assert cursor.adbc_statement.execute_update() == 3
    assert cursor.execute("SELECT count(*), sum(a) FROM t").fetchall() == [(6, 12)]


@pytest.mark.parametrize(
    ("value", "sql_type"),
    [
        (None, "unknown"),
        (True, "boolean"),
        (-(2**63), "bigint"),
        (1.5, "double"),
        (Decimal("1.50"), "decimal(3,2)"),
        ("'); DROP TABLE t; -- ? ü", "varchar"),
        (b"\x00", "varbinary"),
        (date(2024, 2, 29), "date"),
        (time(1, 2, 3, 4), "time(6)"),
        (datetime(2024, 1, 31, 1, 2, 3, 4), "timestamp(6)"),
        (datetime(2024, 1, 31, tzinfo=TOKYO), "timestamp(6) with time zone"),
        (timedelta(days=1, milliseconds=5), "interval day to second"),
        (["a", None], "array(varchar)"),
        ({"a": 1}, "row(a bigint)"),
    ],
)
def test_a_parameter_keeps_its_value_and_type(cursor, value, sql_type):
    assert cursor.execute("SELECT ?, typeof(?)", (value, value)).fetchall() == [(value, sql_type)]


def test_a_prepared_statement_is_described_and_runs_with_new_values(cursor):
    sql = "SELECT name FROM tpch.tiny.nation WHERE regionkey = ? ORDER BY name LIMIT ?"
    assert cursor.adbc_prepare(sql).types == [pa.int64(), pa.int64()]
    assert cursor.adbc_execute_schema(sql).types == [pa.string()]
    assert cursor.execute(sql, (0, 2)).fetchall() == [("ALGERIA",), ("ETHIOPIA",)]
    assert cursor.execute(sql, (2, 1)).fetchall() == [("CHINA",)]
    assert cursor.execute("SELECT $2 - $1, $1", (1, 5)).fetchall() == [(4, 1)]
    assert cursor.execute("SELECT cardinality(?)", ([1, 2],)).fetchall() == [(2,)]


def test_a_statement_runs_for_each_row_of_parameters(cursor):
    cursor.execute("CREATE TABLE t (a integer, b varchar(5))")
    rows = [(number, None if number % 3 else str(number)) for number in range(20)]
    cursor.executemany("INSERT INTO t VALUES (?, ?)", rows)
    assert cursor.rowcount == 20
    more = pa.table({"a": [20, 21], "b": pa.array(["x", "x"]).dictionary_encode()})
    assert cursor.execute("INSERT INTO t VALUES (?, ?)", more).fetchall() == [(2,)]
    assert cursor.execute("SELECT * FROM t ORDER BY a").fetchall() == [*rows, (20, "x"), (21, "x")]

    sql = "SELECT b FROM t WHERE a = ?"
    keys = pa.table({"a": pa.chunked_array([[6, 99], [3]])})
    assert cursor.execute(sql, keys).fetchall() == [("6",), ("3",)]
    none = pa.RecordBatchReader.from_batches(keys.schema, [])
    assert cursor.execute(sql, none).fetch_arrow_table().to_pydict() == {"b": []}


def test_a_row_of_parameters_that_fails_is_named_and_ends_the_rest(cursor):
    cursor.execute("CREATE TABLE t (a bigint)")
    with pytest.raises(dbapi.Error, match=r"DIVISION_BY_ZERO.*Parameter row 2"):
        cursor.executemany("INSERT INTO t SELECT 6 / ?", [(1,), (0,), (2,)])
    assert cursor.execute("SELECT * FROM t").fetchall() == [(6,)]


@pytest.mark.parametrize(
    ("values", "problem"),
    [
        ((1, 2), "parameters"),
        ((timedelta(microseconds=1),), "more fraction digits"),
        (pa.record_batch({"a": pa.array([1], pa.timestamp("ns"))}), "more fraction digits"),
        (pa.record_batch({"a": pa.nulls(1_000_001)}), "limited to 1000000 rows"),
    ],
    ids=range(4),
)
def test_parameters_that_do_not_fit_are_refused(cursor, values, problem):
    with pytest.raises(dbapi.ProgrammingError, match=problem):
        cursor.execute("SELECT ?", values).fetchall()


def test_a_transaction_reads_and_refuses_writes(cluster, schema):
    cluster.query(f"CREATE TABLE memory.{schema}.t AS SELECT 1 AS a")
    with (
        connect_flight(cluster.flight_uri, False, catalog="memory", schema=schema) as connection,
        connection.cursor() as cursor,
    ):
        assert cursor.execute("SELECT * FROM t").fetchall() == [(1,)]
        connection.commit()
        with pytest.raises(dbapi.ProgrammingError, match="AUTOCOMMIT_WRITE_CONFLICT"):
            cursor.execute("INSERT INTO t VALUES 2")
        connection.rollback()
        assert cursor.execute("SELECT * FROM t").fetchall() == [(1,)]


def test_headers_give_the_session(cluster):
    headers = {"user": "ann", "catalog": "tpch", "schema": "tiny", "time_zone": "Asia/Tokyo"}
    with (
        connect_flight(cluster.flight_uri, **headers, session="batch_size=2") as connection,
        connection.cursor() as cursor,
    ):
        sql = "SELECT current_user, current_catalog, current_schema, current_timezone()"
        assert cursor.execute(sql).fetchall() == [tuple(headers.values())]
        assert cursor.execute("SHOW SESSION LIKE 'batch_size'").fetchone()[1] == "2"
        now = cursor.execute("SELECT now()").fetch_arrow_table()
        assert now.schema.types == [pa.timestamp("us", "Asia/Tokyo")]


@pytest.mark.parametrize(
    ("options", "user"), [({}, "anonymous"), ({"username": "jörg", "password": "a:b"}, "jörg")]
)
def test_the_user_without_a_header(cluster, options, user):
    with (
        dbapi.connect(cluster.flight_uri, db_kwargs=options, autocommit=True) as connection,
        connection.cursor() as cursor,
    ):
        assert cursor.execute("SELECT current_user").fetchall() == [(user,)]


def test_clients_need_no_shared_secret(start_cluster):
    cluster = start_cluster(workers=1, config={"internal-communication.shared-secret": "hush"})
    with connect_flight(cluster.flight_uri) as connection, connection.cursor() as cursor:
        assert cursor.execute("SELECT count(*) FROM tpch.tiny.nation").fetchall() == [(25,)]


def test_the_driver_browses_catalogs_schemas_tables_and_columns(connection, cursor, schema):
    cursor.execute("CREATE TABLE pet_food (id bigint, name char(3), seen timestamp(3))")
    cursor.execute("CREATE TABLE pets (id bigint)")
    assert connection.adbc_get_info()["vendor_name"] == "Tributary"
    assert connection.adbc_get_table_types() == ["TABLE", "VIEW"]

    objects = connection.adbc_get_objects(db_schema_filter=schema, table_name_filter="pet%f%")
    catalogs = {each["catalog_name"]: each for each in objects.read_all().to_pylist()}
    assert {"memory", "mysql", "system", "tpch"} <= catalogs.keys()
    ((table,),) = [each["db_schema_tables"] for each in catalogs["memory"]["catalog_db_schemas"]]
    assert (table["table_name"], table["table_type"]) == ("pet_food", "TABLE")
    columns = [(each["column_name"], each["xdbc_type_name"]) for each in table["table_columns"]]
    assert columns == [("id", "bigint"), ("name", "char(3)"), ("seen", "timestamp(3)")]

    found = connection.adbc_get_table_schema(
        "pet_food", catalog_filter="memory", db_schema_filter=schema
    )
    assert found == cursor.execute("SELECT * FROM pet_food").fetch_arrow_table().schema
    with pytest.raises(dbapi.ProgrammingError, match="NOT_FOUND"):
        connection.adbc_get_table_schema("pets", catalog_filter="tpch")


def test_bulk_ingestion_is_refused_by_name(cursor):
    with pytest.raises(dbapi.NotSupportedError, match="CommandStatementIngest"):
        cursor.adbc_ingest("t", pa.table({"a": [1]}))
