"""A coordinator and 16 workers give DuckDB's answers, and every worker does a part."""

import re
from collections import defaultdict

import pytest

import iceberg_catalog
from bench.cluster import Cluster
from differential import Place, Tables

WORKERS = 16
SESSION = {"force_distributed": True, "join_distribution_type": "PARTITIONED"}

# Each with the number of its stages that must give rows on every worker. A shuffle among so many is
# slow in a debug build, so a query tests several operators.
QUERIES = {
    "join and aggregation": (
        """SELECT region, count(*), sum(amount), max(note)
        FROM sales JOIN buyers ON buyer = buyers.id GROUP BY region""",
        3,
    ),
    "window": ("SELECT id, sum(amount) OVER (PARTITION BY buyer ORDER BY id) FROM sales", 2),
    "top-N": ("SELECT id, amount FROM sales ORDER BY amount DESC, id LIMIT 25", 1),
}


@pytest.fixture(scope="module")
def place(binary, tmp_path_factory):
    folder = tmp_path_factory.mktemp("many")
    tables = Tables(folder / "files")
    sales = """SELECT n AS id, nullif(n * 7919 % 1100, 5) AS buyer, n * 31 % 997 AS amount,
        md5(n::varchar) AS note FROM range(4800) t (n)"""
    tables.add("sales", sales, files=2 * WORKERS)
    # Every file has some that bought, so that no dynamic filter leaves a worker without rows.
    buyers = "SELECT n AS id, n % 200 AS region FROM range(100, 1220) t (n) ORDER BY n % 70, n"
    tables.add("buyers", buyers, files=WORKERS)
    catalogs = {"files": tables.catalog, "ice": iceberg_catalog.keys(folder)}
    # A shuffle has a stream for each pair of threads.
    config = {"task.concurrency": 1}
    with Cluster(binary, folder / "cluster", catalogs, WORKERS, config) as cluster:
        yield Place(tables, cluster, SESSION)


def assert_spread(place, run, stages):
    """So many stages of the statement give rows on all workers. `run` returns its statistics."""
    # The figures of a worker that is slow to hand them in are lost, though its rows are not.
    for _ in range(3):
        sql = f"""SELECT stage_id, node_id FROM system.runtime.tasks
            WHERE query_id = '{run()["queryId"]}' AND output_rows > 0"""
        nodes = defaultdict(set)
        for stage, node in place.cluster.query(sql):
            nodes[stage].add(node)
        if list(nodes.values()).count(set(place.cluster.worker_ids)) >= stages:
            return
    pytest.fail(f"the nodes of each stage: {dict(nodes)}")


@pytest.mark.parametrize("name", QUERIES)
def test_a_query(place, name):
    sql, stages = QUERIES[name]
    assert_spread(place, lambda: place.check(sql), stages)


@pytest.mark.parametrize("most", [1, 3])
@pytest.mark.parametrize(
    "sql",
    [
        QUERIES["join and aggregation"][0],
        QUERIES["window"][0],
        "SELECT sales.id, buyers.id FROM sales FULL JOIN buyers ON buyer = buyers.id",
        """SELECT k, count(*) FROM (SELECT DISTINCT buyer AS k FROM sales
            UNION ALL SELECT DISTINCT region FROM buyers) GROUP BY k""",
    ],
    ids=["join", "window", "outer join", "union"],
)
def test_all_workers_scan_and_few_receive_a_shuffle(place, sql, most):
    plan = place.explain(sql, max_hash_partition_count=most)
    tasks = [int(it) for it in re.findall(r"Stage \d+ \[(\d+) tasks?\]", plan)]
    assert tasks.count(WORKERS) == plan.count("ScanExec"), plan
    assert max((it for it in tasks if it != WORKERS), default=1) == most, plan
    place.check(sql, max_hash_partition_count=most)


def test_a_write_of_an_outer_join(place):
    pairs = "SELECT sales.id AS sale, buyers.id FROM sales FULL JOIN buyers ON buyer = buyers.id"
    expected = place.tables.answer(f"{pairs} ORDER BY 1, 2")
    place.run("CREATE SCHEMA ice.s")

    def write():
        counted, stats = place.run(f"CREATE TABLE ice.s.pairs AS {pairs}")
        assert counted == [(len(expected),)]
        rows, _ = place.run("SELECT * FROM ice.s.pairs ORDER BY 1, 2", force_distributed=False)
        assert rows == expected
        place.run("DROP TABLE ice.s.pairs")
        return stats

    assert_spread(place, write, 3)
