"""Flight SQL call by call, through pyarrow's client: tickets, cancels and malformed requests."""

import socket
import threading
import uuid
from contextlib import suppress
from urllib.parse import urlsplit

import pyarrow as pa
import pytest
from adbc_driver_flightsql import dbapi
from pyarrow import flight

from bench.client import connect_flight
from flight_messages import command, message, packed

HUGE = "SELECT orderkey, clerk FROM tpch.sf1000.orders"
SILENT = "SELECT sum(orderkey) FROM tpch.sf1000.orders"


@pytest.fixture
def client(cluster):
    with flight.connect(cluster.flight_uri) as opened:
        yield opened


def tagged(sql):
    """So that it can be found in the list of queries."""
    return f"{sql} -- {uuid.uuid4()}"


def start(client, sql):
    return client.get_flight_info(command("CommandStatementQuery", sql))


def read(client, info):
    table = client.do_get(info.endpoints[0].ticket).read_all()
    assert table.schema == info.schema
    return table


def ask(client, name, *fields):
    return read(client, client.get_flight_info(command(name, *fields)))


def wait_for(cluster, sql, condition):
    probe = f"SELECT {condition} FROM system.runtime.queries WHERE query = '{sql}'"
    cluster.coordinator.wait_until(lambda: cluster.query(probe) == [(True,)], probe)


def test_a_ticket_is_good_once_and_a_write_runs_once(cluster, client):
    table = f"memory.default.t{uuid.uuid4().hex}"
    cluster.query(f"CREATE TABLE {table} (a bigint)")
    insert = f"INSERT INTO {table} VALUES 1"
    assert client.get_schema(command("CommandStatementQuery", insert)).schema.names == []
    info = start(client, insert)
    with flight.connect(cluster.flight_uri) as other:
        assert read(other, info).to_pydict() == {"rows": [1]}
    with pytest.raises(pa.ArrowKeyError, match="has been used"):
        read(client, info)
    assert cluster.query(f"SELECT count(*) FROM {table}") == [(1,)]


def test_a_ticket_that_nobody_redeems_expires_with_its_query(start_cluster):
    cluster = start_cluster(config={"query.client.timeout": "2s"})
    with flight.connect(cluster.flight_uri) as client:
        info = start(client, SILENT)
        wait_for(cluster, SILENT, "state = 'FAILED'")
        with pytest.raises(pa.ArrowKeyError, match="expired"):
            read(client, info)


def test_a_client_that_stops_reading_holds_its_query_back(start_cluster):
    cluster = start_cluster(config={"query.client.timeout": "3s"})
    with flight.connect(cluster.flight_uri) as client:
        reader = client.do_get(start(client, HUGE).endpoints[0].ticket)
        reader.read_chunk()
        # The query is abandoned only if the server has stopped taking rows from it.
        wait_for(cluster, HUGE, "error_code = 'ABANDONED_QUERY'")
        with pytest.raises(flight.FlightTimedOutError, match="ABANDONED_QUERY"):
            reader.read_all()


@pytest.mark.parametrize("legacy", [False, True])
def test_a_cancel_ends_the_query_and_tells_its_reader(cluster, client, legacy):
    sql = tagged(SILENT)
    info = start(client, sql)
    reader = client.do_get(info.endpoints[0].ticket)
    assert reader.schema.types == [pa.int64()]

    def cancel():
        action = ("CancelFlightInfo", message(info.serialize()))
        if legacy:
            action = ("CancelQuery", packed("ActionCancelQueryRequest", info.serialize()))
        (result,) = client.do_action(action)
        return result.body.to_pybytes()

    cancelled, not_cancellable = message(1), message(3)
    assert cancel().endswith(cancelled)
    # `read_all` would turn a cancel into a KeyboardInterrupt.
    with pytest.raises(pa.ArrowCancelled, match="USER_CANCELED"):
        reader.read_chunk()
    wait_for(cluster, sql, "error_code = 'USER_CANCELED'")
    assert cancel().endswith(not_cancellable)


@pytest.mark.parametrize("sql", [HUGE, SILENT])
def test_closing_a_cursor_cancels_its_query(cluster, sql):
    sql = tagged(sql)
    with connect_flight(cluster.flight_uri) as connection:
        with connection.cursor() as cursor:
            cursor.execute(sql)
            wait_for(cluster, sql, "state = 'RUNNING'")
        wait_for(cluster, sql, "error_code = 'USER_CANCELED'")


def test_a_write_that_the_driver_cancels_leaves_nothing(cluster):
    table = f"t{uuid.uuid4().hex}"
    sql = (
        f"CREATE TABLE memory.default.{table} AS SELECT sum(orderkey) AS a FROM tpch.sf1000.orders"
    )
    with connect_flight(cluster.flight_uri) as connection, connection.cursor() as cursor:

        def cancel():
            wait_for(cluster, sql, "state = 'RUNNING'")
            cursor.adbc_cancel()

        canceller = threading.Thread(target=cancel)
        canceller.start()
        with pytest.raises(dbapi.OperationalError, match="CANCELLED"):
            cursor.execute(sql)
        canceller.join()
    wait_for(cluster, sql, "error_code = 'USER_CANCELED'")
    assert cluster.query(f"SHOW TABLES FROM memory.default LIKE '{table}'") == []


def test_listings_follow_their_filters(client):
    schemas = ask(client, "CommandGetDbSchemas", "tpch", "sf3__").to_pylist()
    assert schemas == [{"catalog_name": "tpch", "db_schema_name": "sf300"}]
    tables = ask(client, "CommandGetTables", "tpch", "tiny", "part%", "TABLE")
    assert tables["table_name"].to_pylist() == ["part", "partsupp"]
    assert ask(client, "CommandGetTables", "tpch", None, None, "VIEW").num_rows == 0
    assert ask(client, "CommandGetTables", "").num_rows == 0
    assert ask(client, "CommandGetTables", "tpcds", "sf%", "%s%").num_rows > 100


def test_types_and_facts_about_the_server(client):
    types = {row["type_name"]: row for row in ask(client, "CommandGetXdbcTypeInfo").to_pylist()}
    assert (types["bigint"]["data_type"], types["bigint"]["column_size"]) == (-5, 19)
    assert types["decimal"]["create_params"] == ["precision", "scale"]
    assert ask(client, "CommandGetXdbcTypeInfo", 12)["type_name"].to_pylist() == ["varchar"]

    facts = dict(zip(*ask(client, "CommandGetSqlInfo").to_pydict().values(), strict=True))
    assert (facts[0], facts[8], facts[504]) == ("Tributary", 1, '"')
    assert ask(client, "CommandGetSqlInfo", 504)["value"].to_pylist() == ['"']
    assert ask(client, "CommandGetSqlInfo", 70_000).num_rows == 0


@pytest.mark.parametrize(
    ("name", "width"),
    [("PrimaryKeys", 6), ("ImportedKeys", 13), ("ExportedKeys", 13), ("CrossReference", 13)],
)
def test_no_table_has_keys(client, name, width):
    assert ask(client, f"CommandGet{name}", "tpch", "tiny", "orders").shape == (0, width)


def put(client, descriptor, batch, **options):
    call = flight.FlightCallOptions(write_options=pa.ipc.IpcWriteOptions(**options))
    writer, results = client.do_put(descriptor, batch.schema, call)
    with writer:
        writer.write_batch(batch)
        writer.done_writing()
        return results.read()


def bound_to(*flight_data):
    """A prepared statement's handle holds its text and the messages of its parameters."""
    parameters = b"".join(message(None, None, data) for data in flight_data)
    return command("CommandPreparedStatementQuery", message("SELECT ?") + parameters)


def cut_short():
    batch = pa.record_batch({"a": range(100)})
    schema, rows = (pa.ipc.read_message(each.serialize()) for each in (batch.schema, batch))
    return bound_to(*(message(None, each.metadata.to_pybytes()) for each in (schema, rows)))


ONE = pa.record_batch({"a": [1]})
UPDATE = command("CommandPreparedStatementUpdate", message("SELECT ?"))
NO_CATALOG = flight.FlightCallOptions(headers=[(b"x-trino-schema", b"tiny")])

BAD_CALLS = {
    "no protobuf": lambda c: c.get_flight_info(flight.FlightDescriptor.for_command(b"\xff\xff")),
    "a path": lambda c: c.get_flight_info(flight.FlightDescriptor.for_path("orders")),
    "an unknown command": lambda c: c.get_flight_info(command("CommandToBeInvented")),
    "SQL that is not UTF-8": lambda c: start(c, b"SELECT '\xff'"),
    "no SQL": lambda c: start(c, ""),
    "a handle": lambda c: c.get_flight_info(command("CommandPreparedStatementQuery", b"\xff")),
    "a ticket": lambda c: c.do_get(flight.Ticket(b"ticket")).read_all(),
    "SQL as a ticket": lambda c: c.do_get(
        flight.Ticket(packed("CommandStatementQuery", "SELECT 1"))
    ).read_all(),
    "an action's body": lambda c: list(c.do_action(("CreatePreparedStatement", b"\x01"))),
    "another action's body": lambda c: list(
        c.do_action(("EndTransaction", packed("ActionBeginTransactionRequest")))
    ),
    "a cancel of nothing": lambda c: list(c.do_action(("CancelFlightInfo", b""))),
    "parameters that are no Arrow": lambda c: c.get_flight_info(bound_to(message(None, b"junk"))),
    "parameters with no body": lambda c: c.get_flight_info(cut_short()),
    "compressed parameters": lambda c: put(c, UPDATE, ONE, compression="zstd"),
    "headers": lambda c: c.get_flight_info(command("CommandGetCatalogs"), NO_CATALOG),
}


@pytest.mark.parametrize("call", BAD_CALLS.values(), ids=BAD_CALLS.keys())
def test_a_malformed_call_is_an_invalid_argument_and_harms_no_other(client, call):
    waiting = start(client, "SELECT 1 AS a")
    with pytest.raises(pa.ArrowInvalid, match=r"Malformed|SYNTAX_ERROR|NOT_SUPPORTED"):
        call(client)
    assert read(client, waiting).to_pydict() == {"a": [1]}


def test_bytes_that_are_no_grpc_end_only_their_connection(cluster, client):
    waiting = start(client, "SELECT 1 AS a")
    address = urlsplit(cluster.flight_uri)
    with socket.create_connection((address.hostname, address.port), timeout=30) as stranger:
        stranger.sendall(b"GET / HTTP/1.1\r\nHost: x\r\n\r\n")
        with suppress(ConnectionResetError):
            while stranger.recv(4096):
                pass
    assert read(client, waiting).to_pydict() == {"a": [1]}


def test_calls_that_are_not_served_say_so(client):
    assert "CreatePreparedStatement" in [action.type for action in client.list_actions()]
    with pytest.raises(pa.ArrowNotImplementedError, match="BeginSavepoint"):
        list(client.do_action(("BeginSavepoint", b"")))
    with pytest.raises(pa.ArrowNotImplementedError, match="CommandStatementSubstraitPlan"):
        client.get_flight_info(command("CommandStatementSubstraitPlan"))
