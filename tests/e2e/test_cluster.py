"""Real server processes: placement, membership, memory limits and what a query leaves behind."""

import signal

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from trino.client import TrinoQuery
from trino.exceptions import TrinoQueryError

from bench.process import Server, free_ports, write_properties

ROWS = 400_000
SPREAD = {"force_distributed": "true"}
# Its hash table stays full and its CPU busy for hours.
ENDLESS = (
    "SELECT count(*) FROM data.s.t a JOIN data.s.t b ON a.id % 2 = b.id % 2 WHERE a.id + b.k < 0"
)
ENDLESS_WITHOUT_KEYS = "SELECT count(*) FROM data.s.t a JOIN data.s.t b ON a.id + b.k < 0"


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    (root / "s").mkdir()
    table = duckdb.sql(
        f"SELECT i AS id, (i * 7919) % {ROWS} AS k, md5(i::varchar) AS s FROM range({ROWS}) t(i)"
    )
    pq.write_table(pa.table(table), root / "s" / "t.parquet", row_group_size=ROWS // 16)
    return root


@pytest.fixture
def start(start_cluster, root):
    catalogs = {
        "data": {"connector.name": "files", "files.root": root},
        "memory": {"connector.name": "memory"},
    }
    return lambda workers, config=None: start_cluster(catalogs, workers, config)


def from_duckdb(root, sql):
    return duckdb.sql(sql.replace("data.s.t", f"'{root}/s/t.parquet'")).fetchall()


def run(cluster, sql, **properties):
    with cluster.connect(session_properties=properties) as connection:
        cursor = connection.cursor()
        return [tuple(row) for row in cursor.execute(sql).fetchall()], cursor


def scanners(cluster, cursor):
    """The nodes whose scans produced rows for this query."""
    sql = "SELECT node_id FROM system.runtime.tasks WHERE processed_input_rows > 0 AND query_id = "
    return {node for (node,) in cluster.query(f"{sql}'{cursor.query_id}'")}


def wait_for(cluster, condition):
    cluster.coordinator.wait_until(lambda: cluster.query(condition) == [(True,)], condition)


def wait_until_busy(cluster, query):
    """Polls the query meanwhile, so that it does not count as abandoned."""

    def is_busy():
        query.fetch()
        sql = "SELECT sum(memory_bytes) > 1000000 FROM system.runtime.node_load"
        return cluster.query(sql) == [(True,)]

    cluster.coordinator.wait_until(is_busy, "the query held memory")


def wait_until_idle(cluster):
    # The one task left is the one that asks.
    wait_for(
        cluster,
        "SELECT sum(tasks) = 1 AND sum(memory_bytes) = 0 AND sum(spill_bytes) = 0 "
        "FROM system.runtime.node_load",
    )


def submit(cluster, sql, **properties):
    """Starts a query, and returns it without waiting for rows."""
    request = cluster.connect(session_properties=properties)._create_request()
    query = TrinoQuery(request, sql)
    status = request.process(request.post(sql))
    query._query_id = status.id
    query._update_state(status)
    query.fetch()
    return query


def drain(query):
    rows = []
    while not query.finished:
        rows += query.fetch()
    return rows


def error_of(cluster, query):
    sql = f"SELECT error_code FROM system.runtime.queries WHERE query_id = '{query.query_id}'"
    return cluster.query(sql)[0][0]


def test_a_small_query_is_one_task_and_the_coordinator_scans_nothing(start):
    sql = "SELECT count(*) FROM data.s.t a JOIN data.s.t b ON a.id = b.k WHERE a.id < 10"
    for workers in (1, 2):
        cluster = start(workers)
        rows, cursor = run(cluster, sql)
        assert rows == [(10,)]
        [node] = scanners(cluster, cursor)
        assert node in cluster.worker_ids
        [(plan,)] = cluster.query(f"EXPLAIN {sql}")
        assert "Stage 1 [1 task]" in plan
        assert "Stage 2" not in plan
        assert "Join" not in plan.split("Stage 1 [")[0]


def test_explain_analyze_shows_stages_rows_bytes_and_time(start):
    sql = "EXPLAIN ANALYZE SELECT id % 5, count(*) FROM data.s.t GROUP BY 1"
    [(plan,)], _ = run(start(2), sql, **SPREAD)
    for expected in ("Stage 2 [2 tasks]", "on worker-1", "on worker-2", "execution: ", "CPU: "):
        assert expected in plan
    assert f"Output: {ROWS} rows (" in plan


def test_workers_join_and_leave_while_it_runs(start):
    cluster = start(1)
    sql = "SELECT count(DISTINCT k) FROM data.s.t"
    cluster.add_worker()
    rows, cursor = run(cluster, sql, **SPREAD)
    assert (rows, scanners(cluster, cursor)) == ([(ROWS,)], {"worker-1", "worker-2"})

    # A worker that is told to stop first finishes the query that waits for its client.
    unread = submit(cluster, "SELECT id, s, s, s, s FROM data.s.t", **SPREAD)
    cluster.coordinator.wait_until(lambda: bool(unread.fetch()), "its tasks were placed")
    leaving = cluster.nodes["worker-1"].process
    leaving.terminate()
    wait_for(cluster, "SELECT count(*) = 1 FROM system.runtime.nodes WHERE state = 'shutting_down'")
    rows, cursor = run(cluster, sql, **SPREAD)
    assert (rows, scanners(cluster, cursor)) == ([(ROWS,)], {"worker-2"})
    drain(unread)
    assert unread.stats["state"] == "FINISHED"
    assert unread.stats["processedRows"] == ROWS
    assert leaving.wait(timeout=30) == 0

    cluster.nodes["worker-2"].stop()
    with pytest.raises(TrinoQueryError, match="NO_NODES_AVAILABLE"):
        cluster.query(sql)


def test_with_no_retries_a_killed_worker_fails_its_query_and_the_cluster_goes_on(start):
    cluster = start(2, {"retry-policy": "NONE"})
    query = submit(cluster, ENDLESS, **SPREAD)
    wait_until_busy(cluster, query)
    cluster.nodes["worker-1"].process.send_signal(signal.SIGKILL)
    with pytest.raises(TrinoQueryError, match="REMOTE_TASK_ERROR"):
        drain(query)
    wait_for(cluster, "SELECT count(*) = 2 FROM system.runtime.nodes")
    wait_until_idle(cluster)
    assert run(cluster, "SELECT count(*) FROM data.s.t", **SPREAD)[0] == [(ROWS,)]


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("internal-communication.shared-secret", "shared-secret differs"),
        ("node.environment", "node.environment is 'production'"),
    ],
)
def test_a_worker_of_another_cluster_is_refused(binary, start, tmp_path, key, message):
    cluster = start(0)
    http_port, grpc_port = free_ports(2)
    config = {
        "coordinator": False,
        "http-server.http.port": http_port,
        "grpc.port": grpc_port,
        "discovery.uri": cluster.coordinator.url,
        key: "hunter2",
    }
    write_properties(tmp_path / "config.properties", config)
    stranger = Server([binary, "server", "--etc", tmp_path], tmp_path, http_port)
    try:
        stranger.wait_until(lambda: message in stranger.log.read_text(), "it was refused")
        assert not stranger.is_ready()
    finally:
        stranger.stop()
    assert cluster.query("SELECT node_id FROM system.runtime.nodes") == [("coordinator",)]


@pytest.mark.parametrize("workers", [0, 2])
def test_a_cancel_a_lost_client_and_a_time_limit_free_every_task(start, workers):
    cluster = start(workers, {"query.client.timeout": "4s"})
    spread = SPREAD if workers else {}

    cancelled = submit(cluster, ENDLESS, **spread)
    wait_until_busy(cluster, cancelled)
    cancelled.cancel()
    wait_until_idle(cluster)
    assert error_of(cluster, cancelled) == "USER_CANCELED"

    abandoned = submit(cluster, ENDLESS, **spread)
    wait_until_busy(cluster, abandoned)
    wait_until_idle(cluster)
    assert error_of(cluster, abandoned) == "ABANDONED_QUERY"

    with pytest.raises(TrinoQueryError, match="EXCEEDED_TIME_LIMIT"):
        run(cluster, ENDLESS, query_max_run_time="1s", **spread)
    wait_until_idle(cluster)

    with pytest.raises(TrinoQueryError, match="EXCEEDED_TIME_LIMIT"):
        run(cluster, ENDLESS_WITHOUT_KEYS, query_max_run_time="1s", **spread)
    wait_until_idle(cluster)


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(
    "sql",
    [
        "SELECT count(*), max(n), min(s) FROM (SELECT s, count(*) n FROM data.s.t GROUP BY s)",
        f"SELECT s, id FROM data.s.t ORDER BY s OFFSET {ROWS - 3}",
    ],
    ids=["aggregation", "sort"],
)
def test_past_the_memory_limit_it_spills(start, root, workers, sql):
    cluster = start(workers, {"query.max-memory-per-node": "12MB", "task.concurrency": 2})
    settings = {"batch_size": "1024", "query_max_run_time": "60s", **(SPREAD if workers else {})}
    rows, cursor = run(cluster, sql, **settings)
    assert rows == from_duckdb(root, sql)
    assert cursor.stats["spilledBytes"] > 0
    wait_until_idle(cluster)

    def spill_files():
        files = (file for node in cluster.nodes.values() for file in node.log.parent.rglob("*"))
        return [file for file in files if file.is_file() and "spill" in file.parts]

    cluster.coordinator.wait_until(lambda: not spill_files(), "the spill files were removed")
    with pytest.raises(TrinoQueryError, match="EXCEEDED_LOCAL_MEMORY_LIMIT"):
        run(cluster, sql, spill_enabled="false", query_max_memory_per_node="4MB", **settings)


@pytest.mark.parametrize(
    ("key", "error"),
    [
        ("query.max-memory-per-node", "EXCEEDED_LOCAL_MEMORY_LIMIT"),
        ("node.max-memory", "EXCEEDED_LOCAL_MEMORY_LIMIT"),
        ("query.max-memory", "EXCEEDED_GLOBAL_MEMORY_LIMIT"),
    ],
)
def test_what_cannot_spill_fails_alone(start, key, error):
    cluster = start(2, {key: "2MB"})
    with pytest.raises(TrinoQueryError, match=error):
        run(cluster, ENDLESS, spill_enabled="false", **SPREAD)
    wait_until_idle(cluster)
    assert run(cluster, "SELECT max(id) FROM data.s.t")[0] == [(ROWS - 1,)]


def test_the_node_limit_holds_over_all_queries(start):
    cluster = start(0, {"node.max-memory": "40MB", "query.max-memory-per-node": "40MB"})
    queries = []
    with pytest.raises(TrinoQueryError, match="what other queries leave of the node's memory"):
        for _ in range(12):
            queries.append(submit(cluster, ENDLESS, spill_enabled="false"))
            for query in queries:
                query.fetch()


def test_a_large_sort_merges_across_workers(start, root):
    """One task's partitions share a receive buffer, which must not stall the merge."""
    cluster = start(2)
    sql = f"SELECT id, s FROM data.s.t ORDER BY id OFFSET {ROWS - 2}"
    rows, _ = run(
        cluster, sql, query_max_run_time="60s", query_max_memory_per_node="32MB", **SPREAD
    )
    assert rows == from_duckdb(root, sql)


def test_a_failed_write_commits_nothing(start):
    cluster = start(2)
    create = "CREATE TABLE memory.default.copy AS SELECT id FROM data.s.t WHERE id < 3"
    assert run(cluster, create, **SPREAD)[0] == [(3,)]
    with pytest.raises(TrinoQueryError, match="DIVISION_BY_ZERO"):
        run(
            cluster,
            f"INSERT INTO memory.default.copy SELECT 1 / (id - {ROWS - 1}) FROM data.s.t",
            **SPREAD,
        )
    assert cluster.query("SELECT count(*) FROM memory.default.copy") == [(3,)]
