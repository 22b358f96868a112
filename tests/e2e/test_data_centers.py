"""The `dc` connector, between real clusters and over a link that can be broken."""

import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psycopg
import pytest
from trino.exceptions import TrinoQueryError

from bench import memory, nginx
from bench.cluster import Cluster, write_etc
from bench.link import Link
from bench.process import HOST, free_ports
from database_source import await_value, wait_until
from differential import PATIENT, Tables
from remote_values import check_every_type

MEMORY, TPCH = {"connector.name": "memory"}, {"connector.name": "tpch"}
UNPUSHED = {"subquery_pushdown_enabled": "false"}
UNFILTERED = {"enable_dynamic_filtering": "false"}
ALL_ROWS = "SELECT count(*), sum(id), count(DISTINCT id), max(note) FROM {}.events"
ENDLESS = "SELECT sum(custkey) FROM {}.tpch.sf1000.orders"


def dc(url):
    return {"connector.name": "dc", "connection-url": url}


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    tables = Tables(tmp_path_factory.mktemp("far"))
    events = "SELECT n AS id, n % 40 AS day, md5(n::varchar) AS note FROM range(200000) t (n)"
    tables.add("events", events, files=4)
    tables.add_partitioned(
        "daily", "SELECT id, 'd' || day AS day FROM events WHERE id < 4000", "day"
    )
    tables.add("few", "SELECT * FROM events WHERE id % 10000 = 7")
    # These two have too many keys for a list of values.
    tables.add("many", "SELECT * FROM events WHERE id % 97 = 0")
    absent = "SELECT 'c' || id FROM events WHERE id < 1500 UNION ALL SELECT 'e'"
    tables.add("days", f"SELECT 'd3' AS day UNION ALL {absent}")
    return tables


@pytest.fixture(scope="module")
def far(binary, tmp_path_factory, tables):
    catalogs = {"files": tables.catalog, "memory": MEMORY, "tpch": TPCH}
    with Cluster(binary, tmp_path_factory.mktemp("far"), catalogs, workers=1) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def link(far):
    with Link(far.coordinator.port, megabits=80) as link:
        yield link


@pytest.fixture(scope="module")
def near(binary, tmp_path_factory, tables, link):
    catalogs = {
        "files": tables.catalog,
        "dc": dc(link.url) | {"connection-user": "east"},
        "http": dc(link.url) | {"dc.protocol": "TRINO"},
        "presto": dc(link.url) | {"dc.protocol": "OPENLOOKENG"},
        "hasty": dc(link.url) | {"dc.http-client-timeout": "1s"},
        "down": dc(f"http://{HOST}:{free_ports(1)[0]}") | {"connection-password": "s3cr3t"},
    }
    with Cluster(
        binary, tmp_path_factory.mktemp("near"), catalogs, 2, {"postgres.port": 0}
    ) as cluster:
        yield cluster


def run(cluster, sql, session=None):
    with cluster.connect(session_properties=session) as connection:
        cursor = connection.cursor()
        return [tuple(row) for row in cursor.execute(sql).fetchall()], cursor.stats


def failure(cluster, sql):
    with pytest.raises(TrinoQueryError) as raised:
        run(cluster, sql)
    return raised.value


OF_OTHER_CLUSTERS = "FROM system.runtime.queries WHERE source = 'tributary-dc'"


def running(cluster):
    return cluster.query(f"SELECT 1 {OF_OTHER_CLUSTERS} AND state NOT IN ('FINISHED', 'FAILED')")


def last_scan(cluster):
    """The rows and splits that the latest query of another cluster read."""
    sql = f"""SELECT sum(processed_input_rows), sum(completed_splits) FROM system.runtime.tasks
        WHERE query_id = (SELECT max(query_id) {OF_OTHER_CLUSTERS})"""
    return cluster.query(sql)[0]


# Metadata


@pytest.mark.parametrize("name", ["dc", "http", "presto"])
def test_the_remote_catalogs_are_browsed_like_any_other(near, far, name):
    noted = "memory.default.noted"
    far.query(f"""CREATE TABLE IF NOT EXISTS {noted} (id bigint COMMENT 'key', "a""b" char(3))""")
    assert (f"{name}.tpch",) in near.query("SHOW CATALOGS")
    assert near.query(f"SHOW SCHEMAS FROM {name}.files") == [("information_schema",), ("s",)]
    assert ("events",) in near.query(f"SHOW TABLES FROM {name}.files.s")
    assert near.query(f"DESCRIBE {name}.{noted}") == far.query(f"DESCRIBE {noted}")
    assert near.query(f"SHOW STATS FOR {name}.files.s.events")[-1][4] == 200_000
    listed = f"FROM system.jdbc.columns WHERE table_cat = '{name}.files' AND table_name = 'few'"
    assert near.query(f"SELECT count(*) {listed}") == [(3,)]
    with near.connect() as connection:
        connection.cursor().execute(f"USE {name}.tpch.tiny").fetchall()
        assert connection.cursor().execute("SELECT count(*) FROM region").fetchall() == [[5]]
    assert "Did you mean 'events'" in failure(near, f"SELECT * FROM {name}.files.s.evnts").message
    assert failure(near, f"SELECT * FROM {name}.nope.s.t").error_name == "CATALOG_NOT_FOUND"
    assert (
        failure(near, f"CREATE TABLE {name}.memory.default.t AS SELECT 1 AS a").error_name
        == "NOT_SUPPORTED"
    )


def test_a_remote_catalog_is_a_database_of_postgresqls_protocol(near):
    port = re.search(r"PostgreSQL's protocol on [\d.]+:(\d+)", near.coordinator.log.read_text())[1]
    for database, table in [("dc.tpch", "tiny.region"), ("dc.tpch.tiny", "region")]:
        with psycopg.connect(
            host=HOST, port=port, user="a", dbname=database, autocommit=True
        ) as connection:
            assert connection.execute(f"SELECT count(*) FROM {table}").fetchall() == [(5,)]


@pytest.mark.parametrize("name", ["dc", "http"])
def test_every_type_arrives_as_it_is(near, far, name):
    check_every_type(near.connect, far.connect, name)


def test_a_column_keeps_its_time_zone(near):
    remote = "SELECT TIMESTAMP ''2020-10-25 02:30:00 Asia/Tokyo'' AS t"
    assert near.query(f"SELECT hour(t) FROM TABLE(dc.system.query('{remote}'))") == [(2,)]


@pytest.mark.parametrize("name", ["dc", "http"])
def test_a_passed_querys_columns_need_no_names(near, name):
    table = f"TABLE({name}.system.query('SELECT 1, 2 AS a, 3 AS a'))"
    assert near.query(f"SELECT * FROM {table}") == [(1, 2, 3)]
    assert near.query(f"SELECT _col2, a FROM {table} WHERE _col0 = 1") == [(3, 2)]


def test_queries_run_there_as_the_configured_user_or_else_as_their_own(near):
    who = "SELECT * FROM TABLE({}.system.query(query => 'SELECT current_user AS u; '))"
    assert near.query(who.format("dc"), user="ann") == [("east",)]
    assert near.query(who.format("http"), user="ann") == [("ann",)]


@pytest.mark.parametrize("name", ["dc", "http"])
def test_a_remote_error_arrives_with_its_own_name_and_message(near, name):
    error = failure(near, f"SELECT max(CAST(note AS integer)) FROM {name}.files.s.few")
    assert error.error_name == "INVALID_CAST_ARGUMENT"
    assert re.match(r"The remote cluster failed: Cannot cast '[0-9a-f]{32}' to INT", error.message)


def test_a_cluster_that_is_down_is_named_and_its_password_is_not(near):
    error = failure(near, "SELECT * FROM down.tpch.tiny.region")
    assert error.error_name == "REMOTE_CLUSTER_ERROR"
    assert "Catalog 'down.tpch'" in error.message and "Connection refused" in error.message
    assert "s3cr3t" not in error.message + near.coordinator.log.read_text()


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        (dc(f"jdbc:trino://{HOST}:1"), "'connection-url' must be http://"),
        (dc(f"http://a:s3cr3t@{HOST}:1"), "'connection-url' must be http://"),
        (dc(f"http://{HOST}:1") | {"dc.ssl": True}, "https://"),
        (dc(f"http://{HOST}:1") | {"dc.streams": 65}, "at most 64"),
        (dc(f"http://{HOST}:1") | {"dc.kerberos.principal": "a"}, "dc.kerberos.principal"),
    ],
)
def test_keys_that_cannot_be_honoured_are_refused(binary, tmp_path, keys, cause):
    command = [binary, "sql", "--etc", write_etc(tmp_path, {"dc": keys}), "-e", "SELECT 1"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == 2
    assert cause in done.stderr and "s3cr3t" not in done.stderr


# Filters


@pytest.mark.parametrize("distribution", ["BROADCAST", "PARTITIONED"])
@pytest.mark.parametrize("small", ["few", "many"])
@pytest.mark.parametrize("key", ["id", "note"])
def test_the_keys_of_the_small_side_cross_in_place_of_the_rows_of_the_large(
    near, link, tables, small, key, distribution
):
    sql = f"SELECT e.id, e.note FROM {{}}events e JOIN files.s.{small} k ON e.{key} = k.{key}"
    session = {
        "force_distributed": "true",
        "join_distribution_type": distribution,
        **PATIENT,
    }
    before = link.carried
    rows, stats = run(near, sql.format("dc.files.s."), session)
    assert sorted(rows) == sorted(tables.answer(sql.format("")))
    # The notes alone have 3.2 MB that no compression shrinks.
    assert stats["processedRows"] < 8000 and link.carried - before < 150_000


def test_without_the_filter_all_rows_cross(near):
    sql = "SELECT max(e.note || k.note) FROM dc.files.s.events e JOIN files.s.few k ON e.id = k.id"
    (filtered, few), (unfiltered, all_rows) = (run(near, sql, it) for it in (PATIENT, UNFILTERED))
    assert filtered == unfiltered
    assert few["physicalInputBytes"] < 10_000 < 3_200_000 < all_rows["physicalInputBytes"]


@pytest.mark.parametrize(
    "sql",
    [
        """SELECT k.id, e.note FROM {0}few k
        LEFT JOIN (SELECT * FROM {1}events WHERE id < 90000) e ON e.id = k.id ORDER BY 1""",
        "SELECT count(*), count(k.id) FROM {0}few k RIGHT JOIN {1}events e ON e.id = k.id",
        "SELECT count(*) FROM {1}events WHERE id NOT IN (SELECT id FROM {0}few)",
        """SELECT id FROM (SELECT id FROM {1}events ORDER BY id LIMIT 20000)
        JOIN {0}few USING (id) ORDER BY 1""",
        """SELECT n FROM (SELECT day, count(*) AS n FROM {1}events GROUP BY 1)
        JOIN {0}few k ON n = k.id - 5007""",
        """SELECT e.id FROM {1}events e
        JOIN {0}few k ON nullif(e.id, 8) IS NOT DISTINCT FROM nullif(k.id, 7) ORDER BY 1""",
        """SELECT r FROM (SELECT id, rank() OVER (ORDER BY id) r FROM {1}events)
        JOIN {0}few USING (id) ORDER BY 1""",
    ],
)
def test_a_filter_drops_no_row_that_the_answer_needs(near, tables, sql):
    assert run(near, sql.format("files.s.", "dc.files.s."))[0] == tables.answer(sql.format("", ""))


def test_a_bloom_filter_prunes_the_splits_at_the_end_of_a_chain(near, far, tables, start_cluster):
    first = start_cluster({"files": tables.catalog, "b": dc(near.coordinator.url)})
    assert ("b.dc.files",) in first.query("SHOW CATALOGS")
    sql = "SELECT id FROM b.dc.files.s.daily JOIN files.s.days USING (day)"
    assert len(first.query(sql, session_properties=UNFILTERED)) == 100
    await_value(lambda: last_scan(far), (4000, 40))
    assert len(first.query(sql, session_properties=PATIENT)) == 100
    wait_until(lambda: not running(far))
    rows, splits = last_scan(far)
    assert rows <= 300 and splits <= 3


@pytest.mark.parametrize("protocol", ["AUTO", "TRINO"])
def test_a_cycle_of_clusters_is_refused(start_cluster, protocol):
    one, other = (
        start_cluster({"tpch": TPCH, "mart": {"connector.name": "vdm"}}) for _ in range(2)
    )
    for cluster, peer in [(one, other), (other, one)]:
        keys = f""" "connection-url" = '{peer.coordinator.url}', "dc.protocol" = '{protocol}' """
        cluster.query(f"CREATE CATALOG peer USING dc WITH ({keys})")
        cluster.query("CREATE SCHEMA mart.s")
    assert one.query("SELECT count(*) FROM peer.tpch.tiny.region") == [(5,)]
    assert "form a cycle" in failure(one, "SELECT * FROM peer.peer.tpch.tiny.region").message
    assert ("peer.peer.tpch",) not in one.query("SHOW CATALOGS")

    one.query("CREATE VIEW mart.s.v AS SELECT 1 AS a")
    other.query("CREATE VIEW mart.s.v AS SELECT a FROM peer.mart.s.v")
    closing = "CREATE OR REPLACE VIEW mart.s.v AS SELECT a FROM peer.mart.s.v"
    assert "form a cycle" in failure(one, closing).message


# The link


def meanwhile(near, link, sql, harm, times, session=UNPUSHED):
    """Does the harm each time that 200 kB more have crossed."""
    with ThreadPoolExecutor() as threads:
        query = threads.submit(run, near, sql, session)
        for _ in range(times):
            wait_until(lambda mark=link.carried + 200_000: link.carried > mark or query.done(), 60)
            assert not query.done(), query.result()
            harm()
        return query.result()


@pytest.mark.parametrize("name", ["dc", "http"])
def test_ten_cuts_lose_and_repeat_no_row(near, link, tables, name):
    session = UNPUSHED | {"force_distributed": "true"}
    rows, _ = meanwhile(
        near, link, ALL_ROWS.format(f"{name}.files.s"), lambda: link.cut(0.1), 10, session
    )
    assert rows == tables.answer(ALL_ROWS.format("s"))


def test_a_link_that_falls_silent_is_noticed_and_replaced(near, link, tables):
    rows, _ = meanwhile(near, link, ALL_ROWS.format("dc.files.s"), link.silence, 1)
    assert rows == tables.answer(ALL_ROWS.format("s"))
    link.cut()


def test_a_link_that_stays_down_fails_the_query_and_the_remote_one_ends_too(near, far, link):
    try:
        with pytest.raises(TrinoQueryError, match=r"Cannot reach the cluster .* trying for 1s"):
            meanwhile(near, link, ENDLESS.format("hasty"), lambda: link.cut(600), 1)
        wait_until(lambda: not running(far), 90)
    finally:
        link.cut()


def test_a_remote_coordinator_that_is_replaced_fails_the_query(start_cluster):
    far, heir = (start_cluster({"tpch": TPCH}) for _ in range(2))
    with Link(far.coordinator.port) as link:

        def replace():
            link.far_ports = [heir.coordinator.port]
            far.coordinator.kill()

        with pytest.raises(TrinoQueryError, match="no longer has the query"):
            meanwhile(start_cluster({"dc": dc(link.url)}), link, ENDLESS.format("dc"), replace, 1)


@pytest.mark.parametrize("name", ["dc", "http"])
def test_a_reader_that_waits_holds_the_remote_query_back_and_a_cancel_ends_it(
    near, far, link, name
):
    before = memory.resident_mb([far.coordinator.process.pid])
    with near.connect() as connection:
        cursor = connection.cursor().execute(f"SELECT comment FROM {name}.tpch.sf1000.orders")
        cursor.fetchone()
        sizes = [-1]
        wait_until(lambda: sizes.append(link.carried // 10_000) or len(set(sizes[-100:])) == 1, 120)
        assert running(far)
        assert memory.resident_mb([far.coordinator.process.pid]) - before < 150
        cursor.cancel()
    wait_until(lambda: not running(far))


@pytest.mark.parametrize("name", ["dc", "http"])
def test_a_limit_here_ends_the_remote_query(near, far, name):
    sql = f"SELECT orderkey FROM {name}.tpch.sf1000.orders WHERE random() < 2 LIMIT 3"
    assert len(near.query(sql)) == 3
    wait_until(lambda: not running(far))


def test_any_coordinator_of_a_group_serves_a_stream(start_group, start_cluster, tmp_path):
    group = start_group(coordinators=3)
    sql = "SELECT count(*), count(DISTINCT id) FROM {}.shop.s.sales"
    with ExitStack() as stack:
        nodes = [group.nodes[name] for name in group.coordinators]
        balancer = stack.enter_context(Link(*(node.port for node in nodes)))
        proxy = nginx.start(tmp_path, nodes)
        stack.callback(proxy.stop)
        near = start_cluster(
            {"tcp": dc(balancer.url), "nginx": dc(proxy.url)}, config={"task.concurrency": 4}
        )
        for name in ("tcp", "nginx"):
            rows, stats = run(near, sql.format(name), UNPUSHED)
            assert rows == [(400_000, 400_000)]
            # This nginx speaks only HTTP/1.1, so it carries no gRPC.
            assert stats["totalSplits"] == (4 if name == "tcp" else 1)
