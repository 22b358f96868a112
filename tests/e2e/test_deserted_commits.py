"""A write whose client leaves during its commit, which a lock in the catalog holds up."""

import time
from contextlib import contextmanager
from uuid import uuid4

import pytest

from bench import services
from bench.cluster import Cluster
from bench.process import HOST
from database_source import MYSQL, await_value, opened, wait_until
from lake_catalog import Catalog
from postgres_port import connect
from raw_http import Http
from topics import await_rows

DATABASE = "held_commits"
IS_HELD = f"""SELECT count(*) FROM pg_stat_activity
    WHERE datname = '{DATABASE}' AND wait_event_type = 'Lock'"""


@pytest.fixture(scope="module")
def catalogs(tmp_path_factory):
    with services.connect_postgresql() as postgresql:
        postgresql.execute(f"DROP DATABASE IF EXISTS {DATABASE} WITH (FORCE)")
        postgresql.execute(f"CREATE DATABASE {DATABASE}")
    jdbc = {
        "catalog-name": "ice",
        "connection-url": f"jdbc:postgresql://{HOST}:{services.POSTGRESQL_PORT}/{DATABASE}",
        "connection-user": services.USER,
        "connection-password": services.PASSWORD,
        "default-warehouse-dir": tmp_path_factory.mktemp("warehouse"),
    }
    keys = {f"iceberg.jdbc-catalog.{key}": value for key, value in jdbc.items()}
    return {
        "ice": {"connector.name": "iceberg", "iceberg.catalog.type": "jdbc"} | keys,
        "mysql": services.MYSQL_CATALOG,
    }


@pytest.fixture(scope="module")
def server(binary, catalogs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    with Cluster(binary, folder, catalogs, config={"postgres.port": 0}) as running:
        yield running


@pytest.fixture
def ice(server):
    return Catalog(server.coordinator.port, "ice").with_schema()


@pytest.fixture
def table(ice):
    name = f"t_{uuid4().hex}"
    ice.rows(f"CREATE TABLE {name} (id int)")
    return f"ice.s.{name}"


@contextmanager
def commits_held():
    """Gives a function that tells whether a commit waits."""
    with (
        services.connect_postgresql(DATABASE) as holder,
        holder.transaction(),
        services.connect_postgresql() as watcher,
    ):
        holder.execute("SELECT * FROM iceberg_tables FOR UPDATE")
        yield lambda: watcher.execute(IS_HELD).fetchone()[0] > 0


def follow_until(http, page, condition):
    while not condition():
        page = http.send("GET", page["nextUri"]).json
    return page


def assert_finished(ice, table, expected):
    states = f"""SELECT DISTINCT state FROM system.runtime.queries
        WHERE query LIKE 'INSERT INTO {table} %'"""
    await_value(lambda: ice.rows(states), [("FINISHED",)], 20)
    assert ice.rows(f"SELECT id FROM {table} ORDER BY id") == expected


def test_a_client_that_cancels(ice, table):
    http = Http(ice.port)
    with commits_held() as is_held:
        page = follow_until(http, http.post(f"INSERT INTO {table} VALUES 1").json, is_held)
        assert http.send("DELETE", page["nextUri"]).status == 204
    assert_finished(ice, table, [(1,)])
    last = http.send("GET", page["nextUri"]).json
    assert (last["data"], last["updateCount"], last.get("nextUri")) == ([[1]], 1, None)


def test_a_client_that_stays_silent_is_not_told_of_a_failure(start_cluster, catalogs, table):
    node = start_cluster(catalogs, config={"query.client.timeout": "3s"}).coordinator
    http = Http(node.port)
    with commits_held() as is_held:
        page = follow_until(http, http.post(f"INSERT INTO {table} VALUES 1").json, is_held)
        # It has been silent for less time, so the write's client is overdue once this one is.
        later = http.post("SELECT 1").json
        wait_until(lambda: http.info(later["id"])["state"] == "FAILED")
    assert_finished(Catalog(node.port, "ice"), table, [(1,)])
    assert http.send("GET", page["nextUri"]).json["data"] == [[1]]


def test_a_connection_that_closes(server, ice, table):
    with commits_held() as is_held:
        connection = connect(server, "ice")
        connection.pgconn.send_query(f"INSERT INTO {table} VALUES 1".encode())
        wait_until(is_held)
        connection.close()
        # Nothing shows that the server has noticed.
        time.sleep(0.5)
    assert_finished(ice, table, [(1,)])


def test_a_job_that_is_dropped(ice, table):
    with opened("deserted", [MYSQL]) as sources:
        run = sources[MYSQL].run
        run("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
        ice.rows(
            f"CREATE JOB copy WITH (interval = '200ms') AS REPLICATE mysql.deserted.t INTO {table}"
        )
        await_rows(ice, "copy", f"TABLE {table}", [(1,)])
        with commits_held() as is_held:
            run("INSERT INTO t VALUES (2)")
            wait_until(is_held)
            ice.rows("DROP JOB copy")
            # The scheduler looks every 100 ms.
            time.sleep(0.5)
        assert_finished(ice, table, [(1,), (2,)])
