"""Joins and sorts past the memory limit: their answers, and what they leave on disk."""

import signal
import subprocess

import pytest
from trino.exceptions import TrinoQueryError

from bench.cluster import COORDINATOR, Cluster
from differential import NODE, PARTITIONED, PATIENT, PLACES, Tables, dealt, serve
from test_cluster import drain, error_of, submit, wait_for, wait_until_idle

ROWS = 50_000
# Wide keys pass the limit in few rows, and no plan can do without them. Half of a table, which is
# one worker's share, is still too large.
KEY_BYTES = 400
LIMIT = {"query.max-memory-per-node": "8MB"}
SESSION = {
    "batch_size": 256,
    # These would let an aggregation spill in the join's place.
    "push_aggregation_through_join": False,
    "rewrite_filtering_semi_join_to_inner_join": False,
}

PAIRS = "SELECT count(*), count(a.id), count(b.id), sum(a.id), sum(b.id), sum(a.id % 97 * b.id)"
KEPT = "SELECT count(*), sum(a.id)"
MATCH = "(SELECT 1 FROM {b} b WHERE a.key = b.key AND (a.id + b.id) % 5 > 0)"
JOINS = {
    "inner": f"{PAIRS} FROM {{a}} a JOIN {{b}} b ON a.key = b.key",
    "left": f"{PAIRS} FROM {{a}} a LEFT JOIN {{b}} b ON a.key = b.key",
    "right": f"{PAIRS} FROM {{a}} a RIGHT JOIN {{b}} b ON a.key = b.key",
    "full": f"{PAIRS} FROM {{a}} a FULL JOIN {{b}} b ON a.key = b.key AND (a.id + b.id) % 5 > 0",
    "not distinct": f"{PAIRS} FROM {{a}} a JOIN {{b}} b ON a.key IS NOT DISTINCT FROM b.key",
    "semi": f"{KEPT} FROM {{a}} a WHERE EXISTS {MATCH}",
    "anti": f"{KEPT} FROM {{a}} a WHERE NOT EXISTS {MATCH}",
    "not in": f"{KEPT} FROM {{a}} a WHERE key NOT IN (SELECT key FROM {{b}} WHERE key IS NOT NULL)",
    "not in with NULL": f"{KEPT} FROM {{a}} a WHERE key NOT IN (SELECT key FROM {{b}})",
    "mark": f"{KEPT} FROM {{a}} a WHERE a.id % 3 = 0 OR EXISTS {MATCH}",
}
# The smaller side is built, so these are other operators with their sides exchanged.
ONE_SIDED = ["semi", "anti", "not in", "mark"]

INNER = JOINS["inner"].format(a="smaller", b="larger")
# It compares over a billion pairs.
ENDLESS = """
    SELECT count(*) FROM files.s.skewed a JOIN files.s.skewed b
    ON a.key = b.key AND a.id * b.id % 7 = 9"""


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    tables = Tables(tmp_path_factory.mktemp("tables"))

    def add(name, rows, number):
        key = f"rpad(md5(({number})::varchar), {KEY_BYTES}, 'x')"
        select = f"SELECT i AS id, if(i % 5000 = 17, NULL, {key}) AS key FROM range({rows}) t(i)"
        tables.add(name, select, files=4, row_group_size=1000, use_dictionary=False)

    add("smaller", ROWS, f"i % {ROWS - 2000}")
    add("larger", ROWS + 10_000, f"10000 + i * 7 % {ROWS + 5000}")
    # `larger` has this key twice.
    add("skewed", ROWS, "if(i % 5 > 0, 10007, i)")
    return tables


@pytest.fixture(scope="module")
def places(binary, tmp_path_factory, tables):
    with serve(binary, tmp_path_factory.mktemp("joins"), tables, LIMIT, SESSION) as places:
        yield places


@pytest.fixture(params=PLACES)
def place(request, places):
    return places[request.param]


def spill_files(cluster):
    folders = [node.log.parent / "var" / "spill" for node in cluster.nodes.values()]
    return [file for folder in folders for file in folder.rglob("*") if file.is_file()]


def wait_until_clean(cluster):
    wait_until_idle(cluster)
    cluster.coordinator.wait_until(lambda: not spill_files(cluster), "the spill files were gone")


def check_spills(place, sql):
    assert place.check(sql)["spilledBytes"] > 0
    wait_until_clean(place.cluster)


def rotated(names, among=PLACES):
    """Each name with one of the places, where trying all would take too long."""
    return [(name, among[position % len(among)]) for position, name in enumerate(names)]


@pytest.mark.parametrize(("join", "where"), dealt(JOINS, PLACES))
def test_a_join_past_the_limit_spills(places, join, where):
    check_spills(places[where], JOINS[join].format(a="smaller", b="larger"))


@pytest.mark.parametrize(("join", "where"), rotated(ONE_SIDED))
def test_a_join_that_keeps_the_larger_side_spills(places, join, where):
    check_spills(places[where], JOINS[join].format(a="larger", b="smaller"))


@pytest.mark.parametrize(("join", "where"), rotated(["inner", "full", "anti", "semi", "right"]))
def test_one_key_may_be_larger_than_the_limit(places, join, where):
    check_spills(places[where], JOINS[join].format(a="skewed", b="larger"))


@pytest.mark.parametrize("where", [NODE, PARTITIONED])
def test_a_sort_above_a_spilled_join_is_in_order(places, tables, where):
    sql = "SELECT a.id, b.id FROM smaller a JOIN larger b USING (key) ORDER BY b.id DESC, a.id"
    rows, stats = places[where].run(sql)
    assert rows == tables.answer(sql)
    assert stats["spilledBytes"] > 0


@pytest.mark.parametrize("where", [NODE, PARTITIONED])
def test_a_window_above_a_spilled_join_sees_whole_partitions(places, where):
    sql = """
        SELECT count(*), sum(r * id) FROM (
            SELECT b.id, row_number() OVER (PARTITION BY a.key ORDER BY a.id, b.id) AS r
            FROM smaller a JOIN larger b ON a.key = b.key)"""
    check_spills(places[where], sql)


@pytest.mark.parametrize(
    ("rows", "where"),
    rotated(
        [
            "larger WHERE id % 3 = 0",
            "(SELECT key, min(id) AS id FROM larger WHERE id % 2 = 0 GROUP BY key)",
            "(SELECT a.key, b.id FROM smaller a JOIN larger b ON a.key = b.key WHERE a.id % 2 = 0)",
        ],
        [NODE, PARTITIONED],
    ),
    ids=["filter", "aggregation", "join"],
)
def test_a_sort_spills_strings_that_lie_in_buffers_as_large_as_its_share(places, rows, where):
    ranked = f"SELECT id, row_number() OVER (ORDER BY key NULLS LAST, id) AS r FROM {rows}"
    sql = f"SELECT count(*), sum(r * id) FROM ({ranked})"
    assert places[where].check(sql, query_max_memory_per_node="3MB")["spilledBytes"] > 0


def test_a_join_that_fits_does_not_spill(place):
    sql = JOINS["inner"].format(a="(SELECT * FROM smaller WHERE id % 500 = 0)", b="larger")
    # Unfiltered, the probe side may spill in its shuffle while one worker is behind.
    assert place.check(sql, **PATIENT)["spilledBytes"] == 0


def test_with_spilling_off_the_join_fails(place):
    with pytest.raises(TrinoQueryError, match="EXCEEDED_LOCAL_MEMORY_LIMIT"):
        place.run(INNER, spill_enabled=False)
    wait_until_clean(place.cluster)


@pytest.mark.parametrize("where", [NODE, PARTITIONED])
def test_a_cancel_removes_the_spill_files(places, where):
    cluster = places[where].cluster
    query = submit(cluster, ENDLESS, **places[where].properties())
    try:
        wait_for(cluster, "SELECT sum(spill_bytes) > 0 FROM system.runtime.node_load")
        cluster.coordinator.wait_until(lambda: spill_files(cluster), "a spill file was seen")
    finally:
        query.cancel()
    wait_until_clean(cluster)
    assert error_of(cluster, query) == "USER_CANCELED"


@pytest.mark.parametrize("where", [NODE, PARTITIONED])
def test_a_failure_removes_the_spill_files(places, where):
    # No row leaves the join before its build side is read, and so spilled.
    sql = "SELECT sum(1 / ((a.id + b.id) % 1000)) FROM smaller a JOIN larger b USING (key)"
    with pytest.raises(TrinoQueryError, match="DIVISION_BY_ZERO"):
        places[where].run(sql)
    wait_until_clean(places[where].cluster)


def test_running_out_of_spill_space_fails_that_query_alone(binary, tmp_path, tables):
    config = LIMIT | {"max-spill-per-node": "256kB"}
    with serve(binary, tmp_path, tables, config, SESSION) as places:
        for place in (places[NODE], places[PARTITIONED]):
            # Its result is too large to buffer, so it runs until it is read.
            unread = submit(place.cluster, "SELECT key FROM files.s.larger", **place.properties())
            with pytest.raises(TrinoQueryError, match="EXCEEDED_SPILL_LIMIT"):
                place.run(INNER)
            drain(unread)
            assert unread.stats["state"] == "FINISHED"
            wait_until_clean(place.cluster)
            place.check(JOINS["inner"].format(a="(SELECT * FROM smaller WHERE id < 9)", b="larger"))


def test_a_start_removes_the_files_of_a_killed_process_and_no_others(binary, tmp_path, tables):
    def shell():
        command = [binary, "sql", "--etc", tmp_path / COORDINATOR, "-e", "SELECT 1"]
        subprocess.run(command, check=True, capture_output=True)

    with Cluster(binary, tmp_path, {"files": tables.catalog}, config=LIMIT) as node:
        submit(node, ENDLESS, batch_size="256")
        node.coordinator.wait_until(lambda: spill_files(node), "a spill file was seen")
        node.coordinator.process.send_signal(signal.SIGSTOP)
        shell()
        files_while_alive = spill_files(node)
        node.coordinator.process.kill()
        node.coordinator.process.wait()
        assert files_while_alive
        shell()
        assert not spill_files(node)
