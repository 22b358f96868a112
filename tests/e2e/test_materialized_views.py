"""Materialized views: their statements, refreshes and rewrites, judged by DuckDB."""

import random
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import date
from math import inf, nan
from pathlib import Path

import pyarrow as pa
import pytest
from pyiceberg.catalog.sql import SqlCatalog
from trino.exceptions import TrinoQueryError

import iceberg_catalog
import view_cases
from access_rules import ALL, DENIED, guarded
from bench.cluster import Cluster
from differential import dealt, seeds
from view_cases import CASES, CUSTOMERS, OC, orders
from warehouse import Twins, User, assert_same

OFF = {"materialized_view_rewrite_enabled": False}
IN_FULL = {"materialized_view_incremental_enabled": False}
MERGE_ON_READ = "WITH (merge_on_read = true)"
AT_ONCE = "retention_threshold => '0s'"
BY_DAY = "SELECT day, count(*) AS n, sum(amount) AS total FROM orders GROUP BY 1"
ROWS = f"SELECT o.id, amount, region FROM {OC} WHERE day <> 3"
GROUPS = f"""
    SELECT region, kind, count(*) AS n, count(amount) AS amounts, sum(amount) AS total,
        sum(price) AS paid, min(price) AS low, max(o.id) AS high
    FROM {OC} GROUP BY 1, 2"""
# By name: the properties and the query.
KINDS = {"plain": ("", ROWS), "grouped": ("", GROUPS), "merged": (MERGE_ON_READ, GROUPS)}


def on_orders(user, **more):
    return {"user": user, "table": "orders", "privileges": ALL, **more}


RULES = {
    "schemas": [{"user": "admin", "owner": True}],
    "tables": [
        {"user": "admin", "privileges": ALL},
        {"catalog": "system", "privileges": ["SELECT"]},
        on_orders("fay", filter="product = 1"),
        on_orders("dan", filter="day = 2"),
        on_orders("mia", columns=[{"name": "amount", "mask": "0"}, {"name": "day", "mask": "7"}]),
        on_orders("cole", columns=[{"name": "amount", "allow": False}]),
        on_orders("reader|updater|nobody", privileges=[]),
        on_orders("keeper", privileges=["SELECT"]),
        {"user": "reader", "privileges": ["SELECT"]},
        {"user": "updater", "privileges": ["UPDATE"]},
        {"user": "nobody", "privileges": []},
        {"user": "sam", "table": "orders", "privileges": ["SELECT"]},
        {"user": "sam", "privileges": []},
        {"privileges": ALL},
    ],
}


@pytest.fixture(scope="module")
def ice(binary, tmp_path_factory):
    folder = tmp_path_factory.mktemp("views")
    catalogs = {
        "ice": iceberg_catalog.keys(folder) | {"iceberg.expire-snapshots.min-retention": "0s"},
        "memory": {"connector.name": "memory"},
        "mart": {"connector.name": "vdm"},
    }
    with guarded(
        binary, folder / "nodes", catalogs, RULES, config={"history.tuning.enabled": False}
    ) as cluster:
        admin = User(cluster.coordinator.port)
        yield Lake(admin, folder)


class Lake(Twins):
    def __init__(self, user, folder):
        super().__init__(user)
        self.folder = folder

    def make(self, name, query, options=""):
        self.user.rows(f"CREATE MATERIALIZED VIEW {name} {options} AS {query}")
        return self.refresh(name)

    def refresh(self, name, **session):
        return self.user.value(f"REFRESH MATERIALIZED VIEW {name}", **session)

    def append(self, count, start):
        self.both(f"INSERT INTO orders {orders(count, start)}")

    def views(self):
        """The freshness of each."""
        listed = "SELECT name, freshness FROM system.metadata.materialized_views"
        return dict(self.user.rows(f"{listed} WHERE schema_name = '{self.user.schema}'"))

    def drop_views(self):
        for name in self.views():
            self.user.rows(f"DROP MATERIALIZED VIEW {name}")

    def is_served(self, sql, view="v"):
        """Checks the answer, and tells whether a view of that pattern gave it."""
        rows, cursor = self.user.execute(sql)
        assert_same(rows, self.answer(sql), sql)
        stages = self.user.record(cursor.query_id)["stages"]
        scans = [it for stage in stages for it in stage["operators"] if it["name"] == "ScanExec"]
        return any(re.match(rf"{self.user.full(view)}\b", it["detail"]) for it in scans)

    def peer(self, table):
        catalog = SqlCatalog("ice", uri=f"sqlite:///{self.folder}/catalog.db")
        return catalog.load_table((self.user.schema, table))

    def snapshot(self, table="orders"):
        return self.peer(table).current_snapshot().snapshot_id

    def files(self, table="orders"):
        paths = self.user.rows(f'SELECT file_path FROM "{table}$files"')
        return [Path(path.removeprefix("file://")) for (path,) in paths]


@pytest.fixture
def empty(ice):
    """A schema of the test's own. No view outlasts the test."""
    lake = Lake(ice.user.in_new_schema(), ice.folder)
    yield lake
    lake.drop_views()


@pytest.fixture
def lake(empty):
    empty.both(f"CREATE TABLE orders AS {orders(200)}", f"CREATE TABLE customers AS {CUSTOMERS}")
    return empty


@pytest.fixture(scope="module")
def shop_tables(ice):
    lake = Lake(ice.user.in_new_schema(), ice.folder)
    lake.both(*view_cases.TABLES)
    return lake


@pytest.fixture
def fixed(shop_tables):
    """Tables that no test changes."""
    yield shop_tables
    shop_tables.drop_views()


@contextmanager
def hidden(files):
    """Whatever reads one of these files meanwhile fails."""
    for file in files:
        file.rename(file.with_suffix(".hidden"))
    try:
        yield
    finally:
        for file in files:
            file.with_suffix(".hidden").rename(file)


# Statements


def test_the_life_of_a_view(lake):
    admin = lake.user
    admin.rows(f"CREATE MATERIALIZED VIEW v COMMENT 'it''s daily' AS {BY_DAY}")
    lake.check("TABLE v", BY_DAY)
    assert admin.scans("TABLE v") == ["orders"] and not lake.is_served(BY_DAY)
    assert lake.views() == {"v": "STALE"} and ("v",) in admin.rows("SHOW TABLES")
    assert (lake.refresh("v"), lake.views()) == (4, {"v": "FRESH"})
    assert admin.scans("TABLE v") == ["v"] and lake.is_served(BY_DAY)
    assert admin.scans(BY_DAY, **OFF) == ["orders"]
    stored = [tuple(row.values()) for row in lake.peer("v").scan().to_arrow().to_pylist()]
    assert_same(stored, lake.answer(BY_DAY), "as PyIceberg reads it")
    snapshot = lake.snapshot("v")
    assert (lake.refresh("v"), lake.snapshot("v")) == (0, snapshot)
    assert "tributary.refresh" in lake.peer("v").properties

    definition = admin.value("SHOW CREATE MATERIALIZED VIEW v")
    assert "it''s daily" in definition
    admin.rows("DROP MATERIALIZED VIEW v")
    assert admin.outcome("SHOW TABLES") == [("customers",), ("orders",)]
    assert not lake.is_served(BY_DAY)
    admin.rows(definition)
    assert admin.value("SHOW CREATE MATERIALIZED VIEW v") == definition
    lake.check("TABLE v", BY_DAY)


def test_a_replaced_view_has_none_of_its_old_rows(lake):
    lake.make("v", BY_DAY)
    other = BY_DAY.replace("GROUP", "WHERE product = 1 GROUP")
    lake.user.rows(f"CREATE MATERIALIZED VIEW IF NOT EXISTS v AS {other}")
    lake.check("TABLE v", BY_DAY)
    with pytest.raises(TrinoQueryError):
        lake.user.rows(f"CREATE OR REPLACE MATERIALIZED VIEW v WITH (colour = 1) AS {other}")
    lake.check("TABLE v", BY_DAY)
    lake.user.rows(f"CREATE OR REPLACE MATERIALIZED VIEW v AS {other}")
    lake.check("TABLE v", other)
    assert not lake.is_served(BY_DAY) and not lake.is_served(other)
    lake.refresh("v")
    assert not lake.is_served(BY_DAY) and lake.is_served(other)


def test_what_is_refused(lake):
    admin = lake.user
    for rest, error in [
        ("v AS SELECT count(*) FROM orders", "MISSING_COLUMN_NAME"),
        ("v AS SELECT day, day FROM orders", "DUPLICATE_COLUMN_NAME"),
        ("v AS SELECT dya FROM orders", "COLUMN_NOT_FOUND"),
        ("v AS TABLE absent", "TABLE_NOT_FOUND"),
        (f"absent.v AS {BY_DAY}", "NOT_FOUND"),
        (f"memory.default.v AS {BY_DAY}", "NOT_SUPPORTED"),
        (f"customers AS {BY_DAY}", "TABLE_ALREADY_EXISTS"),
    ]:
        admin.assert_fails(f"CREATE MATERIALIZED VIEW {rest}", error)
    assert (lake.views(), len(admin.rows("SHOW TABLES"))) == ({}, 2)
    lake.make("v", BY_DAY)
    for sql in [
        f"CREATE MATERIALIZED VIEW v AS {BY_DAY}",
        f"CREATE OR REPLACE MATERIALIZED VIEW customers AS {BY_DAY}",
        "CREATE OR REPLACE MATERIALIZED VIEW v AS TABLE v",
        "CREATE OR REPLACE TABLE v AS SELECT 1 AS x",
        "REFRESH MATERIALIZED VIEW customers",
        "REFRESH MATERIALIZED VIEW absent",
        "DROP MATERIALIZED VIEW customers",
        "DROP MATERIALIZED VIEW absent",
        "SHOW CREATE MATERIALIZED VIEW customers",
        "INSERT INTO v VALUES (1, 1, 1)",
        "UPDATE v SET n = 0",
        "DELETE FROM v",
        "TRUNCATE TABLE v",
        "MERGE INTO v USING customers c ON c.id = v.day WHEN MATCHED THEN DELETE",
        "ALTER TABLE v RENAME TO w",
        "ALTER TABLE v DROP COLUMN n",
        "ALTER TABLE v RENAME COLUMN n TO m",
        "DROP TABLE v",
        "DROP VIEW v",
    ]:
        with pytest.raises(TrinoQueryError) as raised:
            admin.rows(sql)
        assert raised.value.error_type == "USER_ERROR", sql
    admin.rows("DROP MATERIALIZED VIEW IF EXISTS absent")
    lake.check("TABLE customers")
    lake.check("TABLE v", BY_DAY)
    assert lake.is_served(BY_DAY)


def test_a_stale_view_is_read_only_by_name_and_within_its_grace(lake):
    graces = {"v": "", "patient": "INTERVAL '1' HOUR", "strict": "INTERVAL '0' SECOND"}
    for name, grace in graces.items():
        lake.make(name, BY_DAY, grace and f"GRACE PERIOD {grace}")
    assert lake.user.scans("TABLE strict") != ["orders"]
    before = lake.answer(BY_DAY)
    lake.append(10, 1000)
    assert lake.views() == dict.fromkeys(graces, "STALE")
    for name in ["v", "patient"]:
        assert_same(lake.user.rows(f"TABLE {name}"), before, name)
    lake.check("TABLE strict", BY_DAY)
    lake.check(BY_DAY)
    assert lake.user.scans(BY_DAY) == ["orders"]


@pytest.mark.parametrize(
    "condition", ["random() < 2", "current_date > DATE '2000-01-01'", "year(now()) > day"]
)
def test_a_view_that_can_change_by_itself_is_never_fresh(fixed, condition):
    query = f"SELECT day, count(*) AS n FROM orders WHERE {condition} GROUP BY 1"
    assert fixed.make("v", query) == fixed.refresh("v") == 4
    assert fixed.views() == {"v": "UNKNOWN"} and not fixed.is_served(query)
    fixed.check("TABLE v", query)


def test_a_view_outlasts_a_restart_and_is_refreshed_by_workers(binary, tmp_path):
    catalogs = {"ice": iceberg_catalog.keys(tmp_path)}
    with Cluster(binary, tmp_path / "node", catalogs) as node:
        lake = Lake(User(node.coordinator.port).with_schema(), tmp_path)
        lake.both(f"CREATE TABLE orders AS {orders(200)}")
        lake.make("v", BY_DAY, MERGE_ON_READ)
        old = lake.files()
    with Cluster(binary, tmp_path / "node", catalogs, workers=2) as node:
        lake.user.port = node.coordinator.port
        assert lake.is_served(BY_DAY)
        lake.append(1, 1000)
        with hidden(old):
            assert lake.refresh("v", force_distributed=True) == 1
            lake.check(BY_DAY, force_distributed=True)
        assert lake.is_served(BY_DAY)


# Refreshing


def make_each_kind(lake):
    for name, (options, query) in KINDS.items():
        lake.make(name, query, options)


def refresh_each_kind(lake):
    for name, (_, query) in KINDS.items():
        lake.refresh(name)
        lake.check(f"TABLE {name}", query)


def test_a_refresh_after_appends_reads_only_the_new_rows(lake):
    make_each_kind(lake)
    for count, start in [(3, 1000), (40, 2000)]:
        old, before = lake.files(), len(lake.answer(ROWS))
        lake.append(count, start)
        lake.append(2, start + 500)
        with hidden(old):
            assert lake.refresh("plain") == len(lake.answer(ROWS)) - before
            assert lake.refresh("grouped") == len(lake.answer(GROUPS))
            lake.refresh("merged")
            for name, (_, query) in KINDS.items():
                lake.check(f"TABLE {name}", query)
                lake.check(query)
    old = lake.files()
    lake.append(5, 4000)
    with hidden(old), pytest.raises(TrinoQueryError):
        lake.refresh("plain", **IN_FULL)
    assert lake.views()["plain"] == "STALE"
    assert lake.refresh("plain", **IN_FULL) == len(lake.answer(ROWS))
    lake.check("TABLE plain", ROWS)


def test_compaction_between_appends_keeps_a_refresh_incremental(lake):
    lake.append(10, 500)
    make_each_kind(lake)
    old = lake.files()
    lake.append(10, 1000)
    lake.user.rows("ALTER TABLE orders EXECUTE optimize")
    old += lake.files()
    lake.append(10, 2000)
    with hidden(old):
        refresh_each_kind(lake)


def test_compaction_changes_a_view_of_hidden_columns(lake):
    lake.append(10, 500)
    query = (
        'SELECT "$path" AS path, count(*) AS n, max("$row_position") AS last FROM orders GROUP BY 1'
    )
    lake.make("v", query)
    lake.user.rows("ALTER TABLE orders EXECUTE optimize")
    expected = [(file.as_uri(), 210, 209) for file in lake.files()]
    assert lake.user.rows(query) == expected
    lake.refresh("v")
    assert lake.user.rows("TABLE v") == expected


def test_a_partitioned_view_stays_fresh_through_its_own_compaction(lake):
    lake.make("v", GROUPS, "WITH (merge_on_read = true, partitioning = ARRAY['kind'])")
    for start in (1000, 2000):
        lake.append(3, start)
        lake.refresh("v")
        lake.user.rows("ALTER TABLE v EXECUTE optimize")
        assert len(lake.files("v")) == 3 and lake.is_served(GROUPS)
        lake.check("TABLE v", GROUPS)


def test_groups_that_are_merged_on_reading(lake):
    lake.make("v", BY_DAY, MERGE_ON_READ)
    sizes = []
    for start in range(200, 206):
        lake.append(1, start)
        lake.refresh("v")
        sizes.append(len(lake.peer("v").scan().to_arrow()))
        lake.check("SELECT count(*), max(n) FROM v", f"SELECT count(*), max(n) FROM ({BY_DAY})")
        lake.check("SELECT day FROM v WHERE n > 50", f"SELECT day FROM ({BY_DAY}) WHERE n > 50")
        assert lake.is_served(BY_DAY) and lake.is_served(f"{BY_DAY} HAVING count(*) < 51")
    assert sizes[:3] == [5, 6, 7] and 4 in sizes[3:] and max(sizes) <= 8


@pytest.mark.parametrize("options", ["", MERGE_ON_READ])
def test_appends_to_an_empty_table_and_of_rows_that_are_filtered_out(empty, options):
    query = "SELECT count(*) AS n, sum(x) AS total, min(x) AS low FROM t WHERE k > 0"
    empty.both("CREATE TABLE t (k integer, x integer)")
    empty.make("v", query, options)
    for row in ["(0, 1)", "(1, NULL)", "(1, 5)", "(0, 1)", "(2, -5)"]:
        empty.both(f"INSERT INTO t VALUES {row}")
        empty.refresh("v")
        empty.check("TABLE v", query)
        assert empty.is_served(query)


def test_appends_to_a_new_table_of_which_a_peer_expires_the_first(empty):
    empty.both("CREATE TABLE t (x integer)")
    empty.make("v", "TABLE t")
    empty.both("INSERT INTO t VALUES (1)", "INSERT INTO t VALUES (2)")
    table = empty.peer("t")
    older = [it.snapshot_id for it in table.snapshots() if it != table.current_snapshot()]
    table.maintenance.expire_snapshots().by_ids(older).commit()
    empty.refresh("v")
    empty.check("TABLE v", "TABLE t")


def test_views_that_new_rows_alone_cannot_refresh(lake):
    queries = [
        "SELECT day, avg(amount) AS mean FROM orders GROUP BY 1",
        "SELECT day, count(DISTINCT customer) AS n, sum(DISTINCT amount) AS s FROM orders "
        "GROUP BY 1",
        "SELECT day, count(*) + 1 AS n FROM orders GROUP BY 1",
        "SELECT day, count(*) AS n FROM orders GROUP BY day, kind",
        "SELECT day % 2 AS odd, count(*) AS n FROM orders GROUP BY day",
        "SELECT day, count(*) AS n FROM orders GROUP BY 1 HAVING count(*) > 52",
        "SELECT kind, count(*) AS n FROM orders GROUP BY ROLLUP (kind)",
        "SELECT DISTINCT kind FROM orders",
        "SELECT count(*) AS n FROM orders WHERE id >= 1000 GROUP BY 'a'",
        "SELECT id FROM orders ORDER BY id DESC LIMIT 3",
        "SELECT id, rank() OVER (ORDER BY id DESC) AS place FROM orders",
        "SELECT a.day, count(*) AS n FROM orders a JOIN orders b ON a.amount = b.day GROUP BY 1",
        "SELECT c.id, o.id AS o FROM customers c LEFT JOIN orders o ON o.id = c.id + 1000",
        "SELECT id FROM orders WHERE id > (SELECT max(id) - 3 FROM orders)",
        "SELECT id FROM customers WHERE id IN (SELECT customer FROM orders)",
        "SELECT id FROM orders UNION ALL SELECT id FROM customers",
        "SELECT max(n) AS most FROM (SELECT count(*) AS n FROM orders GROUP BY day) AS t",
    ]
    for number, query in enumerate(queries):
        lake.make(f"v{number}", query)
    lake.append(30, 1000)
    for number, query in enumerate(queries):
        lake.refresh(f"v{number}")
        lake.check(f"TABLE v{number}", query)


def statements(*sql):
    return lambda lake: lake.both(*sql)


def roll_back(lake):
    first = lake.peer("orders").history()[0].snapshot_id
    lake.user.rows(f"ALTER TABLE orders EXECUTE rollback_to_snapshot({first})")
    lake.duckdb.execute("DELETE FROM orders WHERE id >= 500")


def expire(lake):
    lake.append(5, 700)
    lake.both("DELETE FROM orders WHERE id = 1")
    lake.append(5, 800)
    lake.user.await_idle()
    lake.user.rows(f"ALTER TABLE orders EXECUTE expire_snapshots({AT_ONCE})")


def delete_then_compact(lake):
    lake.both("DELETE FROM orders WHERE id % 7 = 0")
    lake.user.rows("ALTER TABLE orders EXECUTE optimize")


def compact_then_expire(lake):
    lake.append(5, 700)
    lake.user.rows("ALTER TABLE orders EXECUTE optimize")
    lake.user.await_idle()
    lake.user.rows(f"ALTER TABLE orders EXECUTE expire_snapshots({AT_ONCE})")


def delete_by_equality(lake):
    iceberg_catalog.commit_equality_deletes(lake.peer("orders"), [{"id": 1}, {"id": 501}])
    lake.duckdb.execute("DELETE FROM orders WHERE id IN (1, 501)")


def overwrite_as_a_peer(lake):
    table = lake.peer("orders")
    table.overwrite(table.scan("id < 50").to_arrow())
    lake.duckdb.execute("DELETE FROM orders WHERE id >= 50")


CHANGES = {
    "delete": statements("DELETE FROM orders WHERE id % 7 = 0"),
    "delete a file": statements("DELETE FROM orders WHERE id >= 500"),
    "delete all": statements("DELETE FROM orders"),
    "update": statements("UPDATE orders SET amount = 99 WHERE id < 9"),
    "the other table": statements("INSERT INTO customers VALUES (10, 'west', 1)"),
    "drop and make again": statements(
        "DROP TABLE orders", f"CREATE TABLE orders AS {orders(50, 7)}"
    ),
    "another table of that name": statements(
        f"CREATE TABLE next AS {orders(50, 7)}",
        "ALTER TABLE orders RENAME TO last",
        "ALTER TABLE next RENAME TO orders",
    ),
    "a new column of an old name": statements(
        "ALTER TABLE orders DROP COLUMN amount", "ALTER TABLE orders ADD COLUMN amount integer"
    ),
    "columns change places": statements(
        "ALTER TABLE orders RENAME COLUMN amount TO x",
        "ALTER TABLE orders RENAME COLUMN product TO amount",
        "ALTER TABLE orders RENAME COLUMN x TO product",
    ),
    **{
        change.__name__: change
        for change in [
            roll_back,
            expire,
            delete_then_compact,
            compact_then_expire,
            delete_by_equality,
            overwrite_as_a_peer,
        ]
    },
}


@pytest.mark.parametrize(("change", "kind"), dealt(CHANGES, KINDS))
def test_a_change_that_an_append_follows_is_not_taken_for_appends(lake, change, kind):
    options, query = KINDS[kind]
    lake.append(20, 500)
    lake.make("v", query, options)
    CHANGES[change](lake)
    lake.check(query)
    columns = "id, customer, product, day, kind, amount, price, weight"
    lake.both(f"INSERT INTO orders ({columns}) {orders(20, 1000)}")
    assert lake.views() == {"v": "STALE"}
    lake.refresh("v")
    lake.check("TABLE v", query)
    assert lake.views() == {"v": "FRESH"}
    lake.check(query)


def test_a_source_that_is_gone_or_of_other_types(lake):
    query = "SELECT day, max(amount) AS top FROM orders GROUP BY 1"
    lake.make("v", query)
    lake.both(
        "ALTER TABLE orders ALTER COLUMN amount SET DATA TYPE bigint",
        "INSERT INTO orders (day, amount) VALUES (1, 5000000000)",
    )
    assert not lake.is_served(query)
    # The stored column cannot hold the new value.
    if isinstance(lake.user.outcome("REFRESH MATERIALIZED VIEW v"), list):
        lake.check("TABLE v", query)
    lake.check(query)
    lake.both("DROP TABLE orders")
    lake.user.assert_fails(query, "TABLE_NOT_FOUND")
    with pytest.raises(TrinoQueryError, match="orders"):
        lake.refresh("v")
    assert lake.views()["v"] != "FRESH"


def test_a_view_of_a_view_follows_its_definition(lake):
    query = "SELECT day, count(*) AS n FROM mart.s.chosen GROUP BY 1"
    define = f"CREATE OR REPLACE VIEW mart.s.chosen AS TABLE {lake.user.full('orders')}"
    lake.user.script(f"CREATE SCHEMA mart.s;\n{define}")
    lake.make("v", query)
    lake.user.rows(define.replace("TABLE", "SELECT * FROM") + " WHERE product = 1")
    expected = "SELECT day, count(*) FROM orders WHERE product = 1 GROUP BY 1"
    lake.check(query, expected)
    assert lake.views() == {"v": "STALE"}
    lake.append(20, 1000)
    lake.refresh("v")
    lake.check("TABLE v", expected)


@pytest.mark.parametrize("options", ["", MERGE_ON_READ])
def test_a_view_of_a_materialized_view(lake, options):
    lake.make("inner_view", BY_DAY, options)
    outer = "SELECT n, count(*) AS days, max(total) AS top FROM {} GROUP BY 1"
    lake.make("outer_view", outer.format("inner_view"))
    for start in (200, 201):
        lake.append(1, start)
        lake.refresh("inner_view")
        lake.check(outer.format("inner_view"), outer.format(f"({BY_DAY})"))
        lake.refresh("outer_view")
        lake.check("TABLE outer_view", outer.format(f"({BY_DAY})"))


def test_another_view_or_a_cube_does_not_stand_for_the_new_rows(lake):
    lake.make("fine", "SELECT day, kind, count(*) AS n FROM orders GROUP BY 1, 2")
    coarse = "SELECT day, count(*) AS n FROM orders GROUP BY 1"
    lake.make("v", coarse)
    lake.user.rows("CREATE CUBE c ON orders WITH (AGGREGATIONS = (count(*)), GROUP = (day))")
    for start in (1000, 2000):
        lake.append(9, start)
        lake.check(coarse)
        lake.refresh("fine")
        lake.user.rows("RELOAD CUBE c")
        lake.refresh("v")
        lake.check("TABLE v", coarse)


def test_a_table_that_another_program_has_changed_counts_as_never_refreshed(lake):
    lake.make("v", BY_DAY)
    lake.peer("v").append(pa.table({"day": [1], "n": [1000], "total": [1000]}))
    assert not lake.is_served(BY_DAY)
    lake.check("TABLE v", BY_DAY)
    lake.append(5, 1000)
    lake.refresh("v")
    lake.check("TABLE v", BY_DAY)
    assert lake.is_served(BY_DAY)


@pytest.mark.parametrize("kind", KINDS)
def test_refreshes_beside_each_other_and_beside_appends_count_no_row_twice(lake, kind):
    options, query = KINDS[kind]
    lake.make("v", query, options)
    for start in (1000, 2000):
        lake.append(10, start)
        with ThreadPoolExecutor(4) as pool:
            refreshes = pool.map(lake.user.outcome, ["REFRESH MATERIALIZED VIEW v"] * 4)
            lake.append(10, start + 500)
            errors = [it for it in refreshes if isinstance(it, str)]
        assert set(errors) <= {"TRANSACTION_CONFLICT"} and len(errors) < 4
        lake.check(query)
    lake.refresh("v")
    lake.check("TABLE v", query)


def test_a_rollback_from_a_snapshot_is_refused_once_the_table_has_moved_on(lake):
    first = lake.snapshot()
    lake.append(5, 1000)
    second = lake.snapshot()
    lake.append(5, 2000)
    back = f"ALTER TABLE orders EXECUTE rollback_to_snapshot(snapshot_id => {first}, "
    with pytest.raises(TrinoQueryError):
        lake.user.rows(f"{back} from_snapshot_id => {second})")
    lake.check(BY_DAY)
    lake.user.rows(f"{back} from_snapshot_id => {lake.snapshot()})")
    assert (lake.snapshot(), lake.user.value("SELECT count(id) FROM orders")) == (first, 200)


# Rewriting


@pytest.mark.parametrize("name", CASES)
def test_which_queries_a_view_answers(fixed, name):
    case = CASES[name]
    fixed.make("v", case.view)
    fixed.check("TABLE v", case.view)
    for sql in [case.view, *case.either]:
        fixed.check(sql)
    assert [sql for sql in case.missed if fixed.is_served(sql)] == []
    assert [sql for sql in case.served if not fixed.is_served(sql)] == []
    for sql in case.served[:2]:
        on, off = (fixed.user.execute(sql, **session)[1].description for session in ({}, OFF))
        assert on == off, sql


def test_a_view_of_another_shape_answers_no_other_query(fixed):
    for number, query in enumerate(view_cases.PARTIAL_VIEWS):
        fixed.make(f"v{number}", query)
        fixed.check(f"TABLE v{number}", query)
    fixed.make("sampled", "SELECT day FROM orders TABLESAMPLE BERNOULLI (50)")
    for source in ["orders", OC]:
        sql = f"SELECT day, count(*) FROM {source} GROUP BY 1"
        fixed.check(sql)
        assert set(fixed.user.scans(sql)) <= {"orders", "customers"}


@pytest.mark.parametrize("sample", ["WHERE random() < 0.5", "TABLESAMPLE BERNOULLI (50)"])
def test_chance_is_drawn_for_each_row_and_not_for_each_group(fixed, sample):
    fixed.make("v", BY_DAY)
    counts = fixed.user.rows(f"SELECT count(*) FROM orders {sample} GROUP BY day")
    # The bounds are eight deviations out.
    assert len(counts) == 4 and all(52 < count < 173 for (count,) in counts)


def test_the_smallest_view_is_read(fixed):
    fixed.make("large", "SELECT day, customer, count(*) AS n FROM orders GROUP BY 1, 2")
    fixed.make("small", BY_DAY)
    assert fixed.user.scans("SELECT day, count(*) FROM orders GROUP BY 1") == ["small"]
    assert fixed.is_served("SELECT count(*) FROM orders WHERE customer = 1", "large")


def test_the_past_and_the_present_do_not_answer_each_other(lake):
    past, before = f"orders FOR VERSION AS OF {lake.snapshot()}", lake.answer(BY_DAY)
    lake.append(20, 1000)
    lake.make("old", BY_DAY.replace("orders", past))
    assert not lake.is_served(BY_DAY, "old")
    lake.make("v", BY_DAY)
    assert_same(lake.user.rows(BY_DAY.replace("orders", past)), before, past)
    lake.append(20, 2000)
    lake.refresh("old")
    assert_same(lake.user.rows("TABLE old"), before, past)


def test_types_that_iceberg_stores_as_others(empty):
    admin, table = empty.user, f"memory.default.{empty.user.schema}"
    admin.rows(f"""
        CREATE TABLE {table} AS SELECT CAST(c AS char(3)) AS c, CAST(s AS tinyint) AS s,
            CAST(r AS real) AS r, CAST(p AS decimal(5, 2)) AS p,
            TIMESTAMP '2024-01-01 01:00:00.123 Asia/Tokyo' AS z
        FROM (VALUES ('a', 127, 16777216, 0.01), ('a ', 127, 1, 0.02), ('b', 1, 0.5, 0.02),
            (NULL, NULL, NULL, NULL)) AS t (c, s, r, p), UNNEST(sequence(1, 8))""")
    aggregates = "count(*) AS n, sum(p) AS total, count(p) AS prices, max(r) AS top"
    for key in "csz":
        empty.make(f"by_{key}", f"SELECT {key}, {aggregates} FROM {table} GROUP BY 1")
    empty.make("extremes", f"SELECT min(c) AS c, max(z) AS z, max(s) AS s FROM {table}")
    for columns, rest, expected in [
        ("c, count(*)", "GROUP BY 1", [("a  ", 16), ("b  ", 8), (None, 8)]),
        ("count(*)", "WHERE c = 'a'", [(16,)]),
        ("count(*)", "WHERE c = CAST('a' AS char(9))", [(16,)]),
        ("min(c), length(min(c))", "", [("a  ", 3)]),
        ("try(s + s), count(*)", "GROUP BY 1", [(None, 24), (2, 8)]),
        ("CAST(avg(p) AS varchar), max(r)", "", [("0.02", 16777216.0)]),
        ("typeof(max(s)), typeof(sum(p))", "", [("tinyint", "decimal(38,2)")]),
        ("hour(z), count(*)", "GROUP BY 1", [(1, 32)]),
        ("CAST(max(z) AS varchar)", "", [("2024-01-01 01:00:00.123 Asia/Tokyo",)]),
    ]:
        sql = f"SELECT {columns} FROM {table} {rest}"
        assert_same(admin.rows(sql), expected, sql)


@pytest.mark.parametrize("options", ["", MERGE_ON_READ])
def test_floats_as_keys_and_as_extremes(empty, options):
    admin = empty.user
    admin.script(
        "CREATE TABLE t (k double, x double);\n"
        "INSERT INTO t VALUES (nan(), 1), (0e0, nan()), (1, infinity()), (NULL, 2), (2, 2), (3, 3)"
    )
    query = "SELECT k, count(*) AS n, sum(x) AS total, min(x) AS low FROM t GROUP BY 1"
    empty.make("v", query, options)
    admin.rows("INSERT INTO t VALUES (nan(), 2), (-0e0, 4), (1, -infinity()), (NULL, NULL)")
    empty.refresh("v")
    expected = [(nan, 2, 3.0, 1.0), (0.0, 2, nan, 4.0), (1.0, 2, nan, -inf), (None, 2, 2.0, 2.0)]
    for sql in ["TABLE v", query]:
        assert_same(admin.rows(sql), [*expected, (2.0, 1, 2.0, 2.0), (3.0, 1, 3.0, 3.0)], sql)
    empty.make("positive", "SELECT k FROM t WHERE k > 0")
    for condition, count in [("k > 1", 2), ("NOT (k <= 0)", 6), ("k <> 0", 6), ("k >= 0", 6)]:
        assert admin.value(f"SELECT count(k) FROM t WHERE {condition}") == count, condition


def test_zeros_of_either_sign_are_one_group_but_not_one_value(empty):
    empty.user.rows("CREATE TABLE t AS SELECT * FROM (VALUES 0e0, 0e0, -0e0) AS t (x)")
    empty.make("v", "SELECT x, count(*) AS n FROM t GROUP BY 1")
    assert empty.user.value("SELECT count(*) FROM t WHERE 1 / x < 0") == 1
    assert empty.user.rows("SELECT min(1 / x), max(1 / x) FROM t") == [(-inf, inf)]
    assert empty.user.rows("SELECT x, count(*) FROM t GROUP BY 1") == [(0, 3)]


def test_an_aggregates_filter_spares_its_argument_the_rows_that_would_fail(fixed):
    fixed.make("v", BY_DAY)
    assert fixed.user.value("SELECT max(10 / (day - 1)) FILTER (WHERE day <> 1) FROM orders") == 10


def test_a_view_keeps_its_zone_and_its_schema(empty):
    utc, tokyo = empty.user, empty.user.but(zone="Asia/Tokyo")
    utc.rows("CREATE TABLE t AS SELECT TIMESTAMP '2024-01-01 05:00:00' AS at")
    day = "CAST(CAST(at AS timestamp with time zone) AT TIME ZONE 'UTC' AS date)"
    query = f"SELECT {day} AS day, count(*) AS n FROM t GROUP BY 1"
    empty.make("v", query)
    assert tokyo.rows(query) == [(date(2023, 12, 31), 1)]
    utc.rows("INSERT INTO t TABLE t")
    tokyo.but(name="memory", schema="default").rows(f"REFRESH MATERIALIZED VIEW {utc.full('v')}")
    assert utc.rows(query) == tokyo.rows("TABLE v") == [(date(2024, 1, 1), 2)]
    assert tokyo.rows(query) == [(date(2023, 12, 31), 2)]


@pytest.mark.parametrize("seed", seeds(1))
def test_generated_queries_among_generated_views(empty, seed):
    chance, lake = random.Random(seed), empty
    lake.both(*view_cases.TABLES)
    views = {f"v{number}": view_cases.generate_view(chance) for number in range(6)}
    for name, view in views.items():
        is_additive = view.aggregates and set(view.aggregates) <= set(view_cases.ADDITIVE)
        lake.make(name, view.sql(), MERGE_ON_READ if is_additive and chance.random() < 0.7 else "")

    def served_of(each):
        queries = [
            view_cases.generate_query(chance, it) for it in views.values() for _ in range(each)
        ]
        return sum(lake.is_served(sql, r"v\d") for sql in queries)

    assert served_of(4) >= 5
    lake.append(30, 1000)
    assert served_of(1) == 0
    for name, view in views.items():
        lake.refresh(name)
        lake.check(f"TABLE {name}", view.sql())
    assert served_of(4) >= 5


# Rights


def test_who_may_make_read_refresh_and_drop_a_view(lake):
    def outcome(user, sql):
        return lake.user.but(user=user).outcome(sql)

    create, refresh = f"CREATE MATERIALIZED VIEW v AS {BY_DAY}", "REFRESH MATERIALIZED VIEW v"
    for user in ["nobody", "reader", "sam", "cole"]:
        assert outcome(user, create) == DENIED, user
    lake.user.rows(create)
    expected = sorted(lake.answer(BY_DAY), key=repr)
    assert outcome("reader", "TABLE v") == expected
    for user in ["nobody", "reader", "sam"]:
        assert outcome(user, refresh) == outcome(user, "DROP MATERIALIZED VIEW v") == DENIED, user
    assert outcome("updater", refresh) == [(4,)]
    assert outcome("reader", "TABLE v") == outcome("sam", BY_DAY) == expected
    for user in ["nobody", "updater", "sam"]:
        assert outcome(user, "TABLE v") == DENIED, user
    for user in ["nobody", "reader", "cole"]:
        assert outcome(user, BY_DAY) == DENIED, user
    assert outcome("nobody", "SHOW CREATE MATERIALIZED VIEW v") == DENIED
    listed = "SELECT name FROM system.metadata.materialized_views"
    assert (outcome("reader", listed), outcome("nobody", listed)) == ([("v",)], [])
    assert outcome("updater", create.replace("CREATE", "CREATE OR REPLACE")) == DENIED


@pytest.mark.parametrize("view", [BY_DAY, "SELECT day, product, amount FROM orders"])
def test_a_view_gives_nobody_more_than_its_tables_would(fixed, view):
    fixed.make("v", view)
    for user, seen in [
        ("fay", "SELECT * FROM orders WHERE product = 1"),
        ("dan", "SELECT * FROM orders WHERE day = 2"),
        ("mia", "SELECT 7 AS day, 0 AS amount FROM orders"),
    ]:
        rows = fixed.user.but(user=user).rows(BY_DAY)
        assert_same(rows, fixed.answer(BY_DAY.replace("orders", f"({seen})")), user)
    assert fixed.user.but(user="cole").outcome(BY_DAY) == DENIED


@pytest.mark.parametrize(
    ("creator", "seen"),
    [
        ("fay", "SELECT * FROM orders WHERE product = 1"),
        ("mia", "SELECT 7 AS day, 0 AS amount FROM orders"),
    ],
)
def test_a_view_of_what_its_creator_sees_answers_nobody_else(lake, creator, seen):
    lake.user.but(user=creator).rows(f"CREATE MATERIALIZED VIEW v AS {BY_DAY}")
    for start in (1000, 2000):
        lake.append(20, start)
        lake.refresh("v")
        lake.check("TABLE v", BY_DAY.replace("orders", f"({seen})"))
        assert not lake.is_served(BY_DAY)


def test_a_view_does_not_pass_on_what_its_creator_may_not_grant(fixed):
    keeper = fixed.user.but(user="keeper")
    keeper.rows(f"CREATE MATERIALIZED VIEW v AS {BY_DAY}")
    assert fixed.user.but(user="reader").outcome("TABLE v") == DENIED
    assert keeper.value("REFRESH MATERIALIZED VIEW v") == 4
