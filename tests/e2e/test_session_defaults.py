"""Trino's `sql.default-catalog`, `sql.default-schema` and `sql.forced-session-time-zone`."""

import pytest

import postgres_port
from bench.client import connect_flight
from bench.cluster import Cluster
from bench.process import HOST
from test_config import run

CONFIG = {
    "sql.default-catalog": "tpch",
    "sql.default-schema": "tiny",
    "sql.forced-session-time-zone": "Asia/Tokyo",
    "postgres.port": 0,
}
# At the epoch it was nine o'clock in Tokyo.
ASKED = "SELECT count(*), current_timezone(), hour(from_unixtime(0)) FROM region"
ANSWER = [(5, "Asia/Tokyo", 9)]


@pytest.fixture(scope="module")
def server(binary, tmp_path_factory):
    catalogs = {name: {"connector.name": name} for name in ["tpch", "memory"]}
    with Cluster(binary, tmp_path_factory.mktemp("defaults"), catalogs, config=CONFIG) as cluster:
        yield cluster


def test_over_http(server):
    assert server.query(ASKED, timezone="Europe/Berlin") == ANSWER
    assert server.query(ASKED, session_properties={"time_zone_id": "Europe/Berlin"}) == ANSWER


def test_a_clients_catalog_does_not_get_the_default_schema(server):
    where = "SELECT current_catalog, current_schema"
    assert server.query(where, catalog="memory") == [("memory", None)]
    assert server.query(where, catalog="tpch", schema="sf1") == [("tpch", "sf1")]


def test_over_flight(server):
    with connect_flight(server.flight_uri, time_zone="UTC") as connection:
        cursor = connection.cursor()
        cursor.execute(ASKED)
        assert cursor.fetchall() == ANSWER
        cursor.close()


def test_over_postgresqls_protocol(server):
    with postgres_port.connect(server, dbname="ann", options="-c TimeZone=UTC") as connection:
        assert connection.execute(ASKED).fetchall() == ANSWER
        for change in ["SET TIME ZONE 'Europe/Berlin'", "SET TimeZone = 'Europe/Berlin'"]:
            connection.execute(change)
            assert connection.execute(ASKED).fetchall() == ANSWER
            assert connection.info.parameter_status("TimeZone") == "Asia/Tokyo"


def test_another_data_centres_query_keeps_its_zone(server, start_cluster):
    url = f"http://{HOST}:{server.coordinator.port}"
    near = start_cluster({"east": {"connector.name": "dc", "connection-url": url}})
    sql = "SELECT * FROM TABLE(east.system.query('SELECT current_timezone() AS z'))"
    assert near.query(sql, timezone="Europe/Berlin") == [("Europe/Berlin",)]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("sql.default-schema=tiny", "needs 'sql.default-catalog'"),
        ("sql.forced-session-time-zone=Mars/Olympus", "must be a zone"),
        ("sql.default-catalg=tpch", "Did you mean 'sql.default-catalog'?"),
    ],
)
def test_a_wrong_setting_stops_the_start(binary, tmp_path, line, expected):
    result = run(binary, tmp_path, {"config.properties": line})
    assert result.returncode == 2
    assert "config.properties" in result.stderr and expected in result.stderr
