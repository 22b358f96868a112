"""Statements, transactions and cursors over PostgreSQL's protocol, with psycopg."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from psycopg import errors
from psycopg.pq import TransactionStatus

from postgres_port import ENDLESS, await_query, connect


@pytest.fixture
def connection(cluster):
    with connect(cluster) as connection:
        yield connection


@pytest.fixture
def table(connection):
    connection.execute("CREATE TABLE memory.default.over_postgres (x integer, s varchar(5))")
    yield "memory.default.over_postgres"
    connection.execute("ROLLBACK; DROP TABLE memory.default.over_postgres")


def one(connection, sql, parameters=None):
    (value,) = connection.execute(sql, parameters).fetchone()
    return value


def test_the_port_is_off_unless_it_is_set(start_cluster):
    assert "PostgreSQL" not in start_cluster({}).coordinator.log.read_text()


def test_the_start_up_chooses_the_session(cluster):
    sql = "SELECT current_user, current_catalog, current_schema, current_timezone()"
    with connect(cluster, "TPCH.tiny") as connection:
        assert connection.execute(sql).fetchone() == ("ann", "tpch", "tiny", "UTC")
    with connect(
        cluster, "tpcds", options="-c search_path=sf1 --TimeZone=Asia/Tokyo"
    ) as connection:
        connection.execute("SET search_path TO tiny; RESET search_path")
        assert connection.execute(sql).fetchone() == ("ann", "tpcds", "sf1", "Asia/Tokyo")
    with pytest.raises(psycopg.OperationalError, match="Did you mean 'tpch'"):
        connect(cluster, "tcph")
    with pytest.raises(psycopg.OperationalError, match="always 'UTF8'"):
        connect(cluster, client_encoding="LATIN1")


def test_a_large_result_is_that_of_the_http_protocol(cluster, connection):
    sql = "SELECT orderkey, totalprice, comment FROM tpch.tiny.orders ORDER BY 1"
    expected = cluster.query(sql)
    assert len(expected) == 15_000
    for binary in (False, True):
        assert connection.execute(sql, binary=binary).fetchall() == expected


def test_several_statements_share_a_message(connection):
    cursor = connection.execute("""SELECT ';' AS "a;" /* ; */; -- ;\n ; USE tpch.sf1; SELECT 2;""")
    results = [(cursor.statusmessage, cursor.fetchall())]
    while cursor.nextset():
        results.append((cursor.statusmessage, cursor.description and cursor.fetchall()))
    assert results == [("SELECT 1", [(";",)]), ("USE", None), ("SELECT 1", [(2,)])]
    assert one(connection, "SHOW search_path") == "sf1"
    assert connection.execute("; -- nothing").pgresult.status == psycopg.pq.ExecStatus.EMPTY_QUERY


def test_an_error_has_a_state_a_name_and_a_position(connection):
    sql = "SELECT 'é';\nSELECT 'é',\n  'é', nmae FROM nation; SET application_name = 'too far'"
    with pytest.raises(errors.UndefinedColumn, match="COLUMN_NOT_FOUND") as raised:
        connection.execute(sql)
    assert int(raised.value.diag.statement_position) == sql.index("nmae") + 1
    assert one(connection, "SHOW application_name") == ""


@pytest.mark.parametrize(
    ("sql", "state"),
    [
        ("SELEC 1", "42601"),
        ("SELECT 'unclosed", "42601"),
        ("SELECT * FROM nowhere", "42P01"),
        ("SELECT 1 / (nationkey - 24) FROM nation", "22012"),
        ("SET work_mem = 1", "42704"),
        ("SET DateStyle = 'German'", "0A000"),
        ("SET TIME ZONE 'Mars/Olympus'", "22023"),
        ("COPY nation TO STDOUT", "0A000"),
        ("COMMIT AND CHAIN", "42601"),
        ("SAVEPOINT outside", "25P01"),
        ("DECLARE outside CURSOR FOR SELECT 1", "25P01"),
        ("FETCH 1 FROM nowhere", "34000"),
        ("FETCH PRIOR FROM nowhere", "0A000"),
        ("DEALLOCATE nowhere", "26000"),
        (f"SET statement_timeout = 50; {ENDLESS}", "57014"),
    ],
)
def test_errors_leave_the_connection_usable(connection, sql, state):
    with pytest.raises(psycopg.Error) as raised:
        connection.execute(sql)
    assert raised.value.sqlstate == state
    connection.execute("RESET ALL")
    assert one(connection, "SELECT 1") == 1


def test_the_session_lasts_until_it_is_discarded(connection):
    connection.execute("SET SESSION batch_size = 7; SET application_name TO 'Mine'")
    connection.execute("PREPARE next FROM SELECT ? + 1")
    assert one(connection, "EXECUTE next USING 1") == 2
    assert connection.execute("SHOW SESSION LIKE 'batch_size'").fetchone()[1] == "7"
    assert connection.info.parameter_status("application_name") == "Mine"
    connection.execute("DISCARD ALL")
    assert connection.execute("SHOW SESSION LIKE 'batch_size'").fetchone()[1] == "8192"
    assert connection.info.parameter_status("application_name") == ""
    with pytest.raises(errors.UndefinedObject):
        connection.execute("EXECUTE next USING 1")


def test_writes_count_their_rows(connection, table):
    cursor = connection.cursor()
    cursor.executemany(f"INSERT INTO {table} VALUES (%s, %s)", [(1, "a"), (2, None)])
    assert (cursor.rowcount, cursor.description) == (2, None)
    assert cursor.execute(f"INSERT INTO {table} SELECT * FROM {table}").rowcount == 2
    assert one(connection, f"SELECT sum(x) FROM {table} WHERE s IS NULL") == 4


def test_describing_runs_nothing(connection, table):
    raw = connection.pgconn
    raw.prepare(b"write", f"INSERT INTO {table} SELECT 1, s FROM {table} WHERE x = $1".encode())
    raw.prepare(b"create", b"CREATE TABLE memory.default.only_described AS SELECT 1 x")
    raw.prepare(b"read", f"SELECT s, x + $2 FROM {table} WHERE x = $1".encode(), [0, 20])
    assert raw.describe_prepared(b"write").nfields == 0
    assert raw.describe_prepared(b"create").nfields == 0
    read = raw.describe_prepared(b"read")
    assert [read.param_type(at) for at in range(read.nparams)] == [23, 20]
    assert [(read.ftype(at), read.fmod(at)) for at in range(read.nfields)] == [(1043, 9), (20, -1)]
    assert ("only_described",) not in connection.execute("SHOW TABLES FROM memory.default")


def test_a_prepared_statement_never_changes_its_types(cluster, connection, table):
    connection.execute(f"SELECT x FROM {table}", prepare=True, binary=True)
    cluster.query(f"DROP TABLE {table}")
    cluster.query(f"CREATE TABLE {table} AS SELECT REAL '1' AS x")
    with pytest.raises(errors.FeatureNotSupported, match="prepare it again"):
        connection.execute(f"SELECT x FROM {table}", prepare=True, binary=True)


def test_a_pipeline_skips_to_its_sync_after_an_error(connection, table):
    with pytest.raises(errors.DivisionByZero), connection.pipeline():
        connection.execute("SELECT 1 / %s", [0])
        connection.execute(f"INSERT INTO {table} VALUES (1, 'a')")
    assert one(connection, f"SELECT count(*) FROM {table}") == 0


def test_a_write_fails_its_transaction(connection, table):
    connection.execute("BEGIN")
    assert one(connection, f"SELECT count(*) FROM {table}") == 0
    assert connection.info.transaction_status == TransactionStatus.INTRANS
    with pytest.raises(errors.ActiveSqlTransaction, match="AUTOCOMMIT_WRITE_CONFLICT"):
        connection.execute(f"INSERT INTO {table} VALUES (1, 'a')")
    assert connection.info.transaction_status == TransactionStatus.INERROR
    for parameters in (None, []):
        with pytest.raises(errors.InFailedSqlTransaction):
            connection.execute("SELECT 1", parameters, binary=parameters is not None)
    assert connection.execute("COMMIT").statusmessage == "ROLLBACK"
    assert connection.info.transaction_status == TransactionStatus.IDLE
    connection.execute("SET SESSION CHARACTERISTICS AS TRANSACTION READ ONLY")
    with pytest.raises(errors.ReadOnlySqlTransaction):
        connection.execute(f"INSERT INTO {table} VALUES (1, 'a')")
    connection.execute("RESET default_transaction_read_only")
    assert one(connection, f"SELECT count(*) FROM {table}") == 0


def test_settings_follow_transactions_as_in_postgresql(connection, postgresql):
    script = [
        "BEGIN ISOLATION LEVEL READ UNCOMMITTED, READ ONLY",
        "SET application_name = a",
        "SAVEPOINT s",
        "SET application_name = b",
        "SELECT 1 / 0; SELECT 2",
        "ROLLBACK TO s",
        "RELEASE s",
        "SET LOCAL application_name = c",
        "BEGIN",
        "COMMIT",
        "SET LOCAL application_name = d",
        "START TRANSACTION",
        "SET application_name = e",
        "RELEASE s",
        "END",
        "ROLLBACK",
    ]

    def trace(connection):
        for sql in script:
            result = connection.pgconn.exec_(sql.encode())
            state = result.error_field(psycopg.pq.DiagnosticField.SQLSTATE)
            status = connection.info.transaction_status
            shown = [
                connection.pgconn.exec_(b"SHOW " + name).get_value(0, 0)
                for name in (b"application_name", b"transaction_isolation")
                if status != TransactionStatus.INERROR
            ]
            yield sql, state, status, shown

    assert list(trace(connection)) == list(trace(postgresql))


def test_cursors_take_turns_and_end_with_their_transaction(cluster):
    sql = "SELECT nationkey FROM nation WHERE nationkey >= %s ORDER BY 1"
    with connect(cluster, autocommit=False) as connection:
        with connection.cursor("plain") as plain, connection.cursor("held", withhold=True) as held:
            plain.execute(sql, [0])
            held.execute(sql, [20], binary=True)
            assert (plain.fetchmany(2), held.fetchone()) == ([(0,), (1,)], (20,))
            plain.scroll(21)
            assert plain.fetchall() == [(23,), (24,)]
            connection.commit()
            assert held.fetchmany(9) == [(21,), (22,), (23,), (24,)]
        with pytest.raises(errors.InvalidCursorName):
            connection.execute("FETCH plain")


def test_a_cursor_holds_its_query_back_until_it_is_closed(cluster, connection):
    sql = "SELECT orderkey AS held_back FROM tpch.sf10000.orders"
    connection.execute(f"DECLARE c CURSOR WITH HOLD FOR {sql}")
    assert len(connection.execute("FETCH 3 FROM c").fetchall()) == 3
    await_query(cluster, "held_back", "RUNNING")
    connection.execute("CLOSE c")
    assert await_query(cluster, "held_back", "FAILED") == "USER_CANCELED"


def test_only_a_silent_client_loses_its_cursor(start_cluster):
    config = {"postgres.port": 0, "query.client.timeout": "3s"}
    cluster = start_cluster({"tpch": {"connector.name": "tpch"}}, config=config)
    declare = "DECLARE c CURSOR WITH HOLD FOR SELECT orderkey AS {} FROM tpch.sf10000.orders"
    with connect(cluster) as slow, connect(cluster) as silent:
        slow.execute(declare.format("slow"))
        silent.execute(declare.format("silent"))

        def one_is_abandoned():
            assert slow.execute("FETCH c").fetchone()
            # A query of the system table could itself keep the slow client silent for too long.
            return "ABANDONED_QUERY" in cluster.coordinator.log.read_text()

        cluster.coordinator.wait_until(one_is_abandoned, "a timeout")
        assert slow.execute("MOVE 100000 IN c").statusmessage == "MOVE 100000"
        with pytest.raises(errors.QueryCanceled, match="ABANDONED_QUERY"):
            silent.execute("MOVE ALL IN c")


def test_a_cancel_ends_only_the_running_query(cluster, connection):
    connection.cancel()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(connection.execute, ENDLESS.format("by_key"))
        try:
            await_query(cluster, "by_key", "RUNNING")
        finally:
            connection.cancel()
        with pytest.raises(errors.QueryCanceled, match="USER_CANCELED"):
            running.result()
    assert one(connection, "SELECT 1") == 1


def test_closing_the_connection_cancels_its_query(cluster, connection):
    connection.pgconn.send_query(ENDLESS.format("by_closing").encode())
    await_query(cluster, "by_closing", "RUNNING")
    connection.close()
    assert await_query(cluster, "by_closing", "FAILED") == "USER_CANCELED"
