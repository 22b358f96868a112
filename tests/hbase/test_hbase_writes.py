"""INSERT and DELETE, as the Java client then finds the table."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from hbase_catalog import KEY, KEY_AND_V
from trino.exceptions import TrinoQueryError

from bench import hbase_client
from bench.cluster import Cluster
from bench.hbase_client import Column
from lake_catalog import numbers


def test_an_insert_overwrites_the_mapped_cells_of_its_key(hbase, java):
    stored = hbase.stored("replaced")
    hbase.rows("CREATE TABLE replaced (id varchar, a varchar, b varchar)")
    columns = [KEY, *(Column("string", name) for name in ("a", "b", "unmapped"))]
    # Two versions, of which the older must not come back.
    java.put(stored, columns, [("k", "older", "older", "stays")])
    java.call("flush", stored)
    java.put(stored, columns, [("k", "old", "old", None)])
    assert hbase.value("INSERT INTO replaced VALUES ('k', 'new', NULL)") == 1
    assert java.cells(stored) == {b"k": {"family:a": b"new", "family:unmapped": b"stays"}}
    hbase.rows("INSERT INTO replaced (id, b) VALUES ('k', 'back')")
    assert hbase.rows("SELECT * FROM replaced") == [("k", None, "back")]


def test_one_of_the_rows_with_the_same_key_is_kept_whole(hbase):
    hbase.rows("CREATE TABLE twice (id bigint, a bigint, b bigint)")
    hbase.rows(f"""INSERT INTO twice SELECT id / 2, IF(id % 2 = 0, 1), IF(id % 2 = 1, 2)
        FROM {numbers(1000)}""")
    rows = hbase.rows("SELECT a, b FROM twice")
    assert len(rows) == 500 and set(rows) <= {(1, None), (None, 2)}


def test_a_row_of_nulls_exists(hbase, java):
    hbase.script("""CREATE TABLE blank (id varchar, v varchar);
        INSERT INTO blank VALUES ('new', NULL), ('old', 'x');
        INSERT INTO blank VALUES ('old', NULL)""")
    assert hbase.sorted("SELECT * FROM blank") == [("new", None), ("old", None)]
    marker = {"family:_tributary_row": b""}
    assert java.cells(hbase.stored("blank")) == {b"new": marker, b"old": marker}


def test_a_table_may_be_only_its_key(hbase):
    hbase.rows("CREATE TABLE bare AS SELECT * FROM (VALUES 1, 2) AS t (id)")
    assert hbase.sorted("SELECT * FROM bare") == [(1,), (2,)]


@pytest.mark.parametrize("key", ["NULL", "''", "lpad('', 40000, 'k')"])
def test_a_key_that_hbase_cannot_hold_fails(hbase, java, key):
    hbase.rows("CREATE TABLE IF NOT EXISTS keyless (code varchar, v varchar)")
    assert "code" in hbase.refusal(f"INSERT INTO keyless VALUES ({key}, 'x')")
    assert java.cells(hbase.stored("keyless")) == {}


def test_a_small_insert_that_fails_leaves_nothing(hbase, java):
    hbase.rows("CREATE TABLE undone (id bigint, v bigint)")
    sql = f"INSERT INTO undone SELECT id, 1 / (900 - id) FROM {numbers(1000)}"
    hbase.assert_fails(sql, "DIVISION_BY_ZERO", batch_size=100)
    assert java.cells(hbase.stored("undone")) == {}


def test_a_cell_that_the_server_refuses_fails_the_insert(hbase):
    hbase.rows("CREATE TABLE huge (id varchar, v varchar)")
    eleven_mb = f"(SELECT array_join(array_agg(lpad('', 11000, 'x')), '') FROM {numbers(1000)})"
    assert "exceeds" in hbase.refusal(f"INSERT INTO huge SELECT 'k', {eleven_mb}")


def test_many_rows_go_to_their_regions_and_an_insert_does_not_see_its_own(hbase, java):
    stored, count = hbase.stored("many"), 20_000
    java.create(stored, splits=[n.to_bytes(8) for n in (5_000, 15_000, 30_000)])
    hbase.rows("CREATE TABLE many (id bigint, v bigint) WITH (encoding = 'binary')")
    assert hbase.value(f"INSERT INTO many SELECT id, -id FROM {numbers(count)}") == count
    # Each new row lies ahead of the scan, in its own region or a later one.
    again = f"INSERT INTO many SELECT id + {count}, v FROM many WHERE id < {3 * count}"
    assert hbase.value(again, force_distributed=True, batch_size=100) == count
    expected = [(str(n), str(-(n % count))) for n in range(2 * count)]
    assert java.scan(stored, [Column("long"), Column("long", "v")]) == expected


def test_an_insert_that_overwrites_rows_ahead_of_its_scan_reads_their_old_values(hbase, java):
    java.create(hbase.stored("mirror"), splits=[n.to_bytes(8) for n in range(1000, 6000, 1000)])
    hbase.script(f"""CREATE TABLE mirror (id bigint, v bigint) WITH (encoding = 'binary');
        INSERT INTO mirror SELECT id, id FROM {numbers(6000)}""")
    assert hbase.value("INSERT INTO mirror SELECT 5999 - id, v FROM mirror", batch_size=100) == 6000
    assert hbase.sorted("SELECT * FROM mirror") == [(n, 5999 - n) for n in range(6000)]


def test_writes_and_gets_find_regions_that_have_moved_or_split(hbase, java):
    stored = hbase.stored("shifting")
    hbase.rows("CREATE TABLE shifting (id varchar, v varchar)")
    for action in ("flush", "move", "split"):
        java.call(action, stored, key=b"m")
        hbase.rows(f"INSERT INTO shifting VALUES ('a', '{action}'), ('z', '{action}')")
        assert java.scan(stored, KEY_AND_V) == [("a", action), ("z", action)]
        assert hbase.rows("SELECT v FROM shifting WHERE id IN ('a', 'z')") == [(action,)] * 2
    assert len(java.regions(stored)) == 2


def test_delete_removes_whole_rows_and_counts_them(hbase, java):
    stored = hbase.stored("thinned")
    java.create(stored, ["family", "other"], [b"3", b"6"])
    columns = [Column("string"), Column("string", "v"), Column("string", "unmapped", "other")]
    left = set(range(1000))
    java.put(stored, columns, [(n, n % 7 or None, "x") for n in left])
    hbase.rows("CREATE TABLE thinned (id bigint, v bigint)")
    for where, holds in [
        ("WHERE id = 5", lambda n: n == 5),
        ("WHERE id = 5", lambda n: False),
        ("WHERE id IN (4, 5, 30, 600, 5000)", lambda n: n in (4, 30, 600)),
        ("WHERE id > 900", lambda n: n > 900),
        ("WHERE v = 3 AND id % 2 = 0", lambda n: n % 7 == 3 and n % 2 == 0),
        ("WHERE v > 5", lambda n: n % 7 > 5),
        ("WHERE v IS NULL", lambda n: n % 7 == 0),
        ("WHERE id IN (SELECT v FROM thinned)", lambda n: n in (1, 2, 3)),
        ("WHERE false", lambda n: False),
        ("", lambda n: True),
    ]:
        gone = set(filter(holds, left))
        assert hbase.value(f"DELETE FROM thinned {where}") == len(gone), where
        left -= gone
        assert {int(key) for key in java.cells(stored)} == left, where
    hbase.rows("INSERT INTO thinned VALUES (5, 1)")
    assert java.cells(stored) == {b"5": {"family:v": b"1"}}


@pytest.mark.parametrize(
    "sql",
    [
        "UPDATE fixed SET v = 'new'",
        """MERGE INTO fixed USING (VALUES 'k') AS s (id) ON fixed.id = s.id
            WHEN MATCHED THEN UPDATE SET v = 'new'""",
    ],
)
def test_update_and_merge_are_refused(hbase, sql):
    hbase.rows("CREATE TABLE IF NOT EXISTS fixed AS SELECT 'k' AS id, 'old' AS v")
    hbase.assert_fails(sql, "NOT_SUPPORTED")
    assert hbase.rows("SELECT * FROM fixed") == [("k", "old")]


def test_an_insert_that_has_shown_rows_is_not_run_again(binary, zookeeper, hbase, java, tmp_path):
    catalogs = {"hbase": hbase_client.catalog(zookeeper), "tpch": {"connector.name": "tpch"}}
    sql = "INSERT INTO once SELECT CAST(uuid() AS varchar), orderkey FROM tpch.sf100.orders"
    with Cluster(binary, tmp_path, catalogs, workers=2) as own, ThreadPoolExecutor() as threads:
        user = hbase.but(port=own.coordinator.port)
        user.rows("CREATE TABLE once (id varchar, v bigint)")
        inserting = threads.submit(user.rows, sql, query_max_run_time="90s")
        own.coordinator.wait_until(lambda: user.rows("SELECT id FROM once LIMIT 1"), "rows showed")
        own.nodes["worker-1"].kill()
        with pytest.raises(TrinoQueryError, match="REMOTE_TASK_ERROR"):
            inserting.result()


def test_a_create_table_as_that_is_cut_short_can_be_run_again(hbase):
    # HBase takes far longer than that to make a table.
    sql = "CREATE TABLE hurried AS SELECT 1 AS id"
    with pytest.raises(TrinoQueryError, match="EXCEEDED_TIME_LIMIT"):
        hbase.rows(sql, query_max_run_time="200ms")
    assert hbase.value(sql) == 1


def test_a_cube_is_refused_and_leaves_no_table(cluster, hbase, java):
    hbase.rows("CREATE TABLE memory.default.cubed AS SELECT 1 AS a")
    sql = """CREATE CUBE totals ON memory.default.cubed
        WITH (AGGREGATIONS = (count(*)), GROUP = (a)) WHERE true"""
    hbase.assert_fails(sql, "NOT_SUPPORTED", "cannot hold a cube")
    stored = hbase.stored("totals")
    cluster.coordinator.wait_until(lambda: not java.call("exists", stored), "its table was deleted")
