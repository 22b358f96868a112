"""Views in a virtual data mart, which the state store holds."""

import json

import duckdb
import pytest
from trino.exceptions import TrinoQueryError

CATALOGS = {"memory": {"connector.name": "memory"}, "mart": {"connector.name": "vdm"}}


@pytest.fixture
def node(start_cluster, shop):
    cluster = start_cluster({**CATALOGS, **shop.catalogs}, workers=1)
    cluster.query("CREATE SCHEMA mart.s")
    return cluster


def test_every_coordinator_has_a_view_and_keeps_it(start_group, shop):
    group = start_group(workers=1)
    group.query("c1", "CREATE CATALOG mart USING vdm")
    group.query("c2", "CREATE SCHEMA mart.s")
    group.query("c3", f"CREATE VIEW mart.s.one AS {shop.sql('point')};")
    for name in group.coordinators:
        group.nodes[name].kill()
    for name in group.coordinators:
        group.start(name)
    group.wait_until_whole()
    for name in group.coordinators:
        assert shop.is_right("point", list(map(list, group.query(name, "TABLE mart.s.one"))))
    group.query("c1", "DROP VIEW mart.s.one")
    assert group.query("c2", "SHOW TABLES FROM mart.s") == []


def test_views_nest_and_mean_what_they_meant_where_they_were_made(node, shop):
    views = {
        "low": "SELECT id, k, note FROM sales WHERE id < 1000",
        "pairs": """
            WITH sales AS (SELECT 2 AS step)
            (SELECT a.id, b.k + step AS k FROM {0}low a JOIN {0}low b ON a.id = b.id + 1, sales)""",
    }
    query = """
        WITH low AS (SELECT 0 AS id)
        SELECT p.k % 5, count(*), sum((SELECT max(k) FROM {0}low l WHERE l.id = p.id))
        FROM {0}pairs p GROUP BY 1 ORDER BY 1"""
    oracle = duckdb.connect()
    root = shop.catalogs["shop"]["files.root"]
    oracle.execute(f"CREATE SCHEMA m; CREATE VIEW sales AS FROM '{root}/s/sales.parquet'")
    for name, sql in views.items():
        node.query(
            f"CREATE VIEW mart.s.{name} AS {sql.format('mart.s.')}", catalog="shop", schema="s"
        )
        oracle.execute(f"CREATE TABLE m.{name} AS {sql.format('m.')}")
    answer = node.query(query.format("mart.s."), catalog="memory", schema="default")
    assert answer == oracle.execute(query.format("m.")).fetchall()

    with node.connect() as connection:
        cursor = connection.cursor().execute(
            "SELECT mart.s.low.id FROM mart.s.low WHERE id = ?", [7]
        )
        assert cursor.fetchall() == [[7]]
        assert cursor.stats["processedRows"] < 400_000


def test_tools_can_list_and_recreate_a_view(node):
    node.query("CREATE VIEW mart.s.v COMMENT 'it''s mine' AS\n(SELECT 1.5 AS n, now() AS t)")
    definition = "(SELECT 1.5 AS n, now() AS t)"
    [(shown,)] = node.query("SHOW CREATE VIEW mart.s.v")
    assert shown == f"CREATE VIEW mart.s.v COMMENT 'it''s mine' AS\n{definition}"
    node.query("DROP VIEW mart.s.v")
    node.query("DROP VIEW IF EXISTS mart.s.v")
    node.query(shown)
    assert [row[:2] for row in node.query("DESCRIBE mart.s.v")] == [
        ("n", "decimal(2,1)"),
        ("t", "timestamp(3) with time zone"),
    ]
    zone = node.query("SELECT format_datetime(t, 'Z') FROM mart.s.v", timezone="Asia/Tokyo")
    assert zone == [("+0900",)]
    assert node.query("TABLE mart.information_schema.views") == [("mart", "s", "v", definition)]
    listed = "SELECT table_type, remarks FROM system.jdbc.tables WHERE table_cat = 'mart'"
    assert node.query(f"{listed} AND table_name = 'v'") == [("VIEW", "it's mine")]


def test_a_view_and_its_columns_take_comments(node):
    node.query("CREATE VIEW mart.s.noted COMMENT 'old' AS SELECT 1 AS n")
    node.query("COMMENT ON VIEW mart.s.noted IS 'new'")
    node.query("COMMENT ON COLUMN mart.s.noted.n IS 'one'")
    assert node.query("DESCRIBE mart.s.noted") == [("n", "integer", "", "one")]
    assert "COMMENT 'new' AS" in node.query("SHOW CREATE VIEW mart.s.noted")[0][0]
    node.query("COMMENT ON VIEW mart.s.noted IS NULL")
    assert "COMMENT" not in node.query("SHOW CREATE VIEW mart.s.noted")[0][0]
    assert node.query("TABLE mart.s.noted") == [(1,)]


def test_a_view_whose_source_has_changed_is_named(node):
    def recreate(columns):
        node.query("DROP TABLE IF EXISTS memory.default.t")
        node.query(f"CREATE TABLE memory.default.t AS SELECT {columns}")

    recreate("BIGINT '1' AS a")
    node.query("CREATE VIEW mart.s.inner_view AS TABLE memory.default.t")
    node.query("CREATE VIEW mart.s.outer_view AS TABLE mart.s.inner_view")
    recreate("SMALLINT '2' AS a")
    assert node.query("SELECT a, typeof(a) FROM mart.s.outer_view") == [(2, "bigint")]
    for columns in ["'x' AS a", "1 AS b", "1 AS a, 2 AS b"]:
        recreate(columns)
        with pytest.raises(TrinoQueryError, match=r"VIEW_IS_STALE.*mart\.s\.inner_view"):
            node.query("TABLE mart.s.outer_view")
    node.query("DROP TABLE memory.default.t")
    with pytest.raises(TrinoQueryError, match=r"INVALID_VIEW.*inner_view.*does not exist"):
        node.query("TABLE mart.s.outer_view")
    node.query("DROP VIEW mart.s.inner_view")


def test_what_cannot_be_done_with_a_view_is_refused(node):
    node.query("CREATE VIEW mart.s.a AS SELECT 1 AS n")
    node.query("CREATE VIEW mart.s.b AS TABLE mart.s.a")
    for sql, cause in [
        ("CREATE OR REPLACE VIEW mart.s.a AS TABLE mart.s.b", "VIEW_IS_RECURSIVE"),
        ("CREATE VIEW mart.s.a AS SELECT 2 AS n", "TABLE_ALREADY_EXISTS"),
        ("CREATE VIEW mart.t.c AS SELECT 2 AS n", "NOT_FOUND"),
        ("CREATE VIEW mart.s.c AS SELECT 2", "MISSING_COLUMN_NAME"),
        ("CREATE VIEW mart.s.c AS SELECT 1 AS n, 2 AS N", "DUPLICATE_COLUMN_NAME"),
        ("EXECUTE IMMEDIATE 'CREATE VIEW mart.s.c AS SELECT ? AS n' USING 1", "parameters"),
        ("CREATE VIEW memory.default.c AS SELECT 2 AS n", "does not support creating views"),
        ("CREATE TABLE mart.s.c (n bigint)", "does not support creating tables"),
        ("INSERT INTO mart.s.a VALUES 2", "NOT_SUPPORTED"),
        ("ANALYZE mart.s.a", "NOT_SUPPORTED"),
        ("SHOW CREATE TABLE mart.s.a", "is a view, not a table"),
        ("COMMENT ON TABLE mart.s.a IS 'x'", "COMMENT ON VIEW"),
        ("COMMENT ON VIEW shop.s.sales IS 'x'", "COMMENT ON TABLE"),
        ("DROP TABLE mart.s.a", "DROP VIEW"),
        ("DROP VIEW shop.s.sales", "DROP TABLE"),
        ("DROP SCHEMA mart.s", "SCHEMA_NOT_EMPTY"),
    ]:
        with pytest.raises(TrinoQueryError, match=cause):
            node.query(sql)
    node.query("CREATE OR REPLACE VIEW mart.s.a AS SELECT 2 AS n")
    assert node.query("TABLE mart.s.b") == [(2,)]


def test_the_stored_form_of_a_view_is_that_of_format_1(node):
    node.query("CREATE VIEW mart.s.v AS SELECT ARRAY['a'] AS n")
    [(owner,)] = node.query("SELECT current_user")
    node.stop()
    snapshot = json.loads((node.coordinator.log.parent / "var/raft/snapshot.json").read_text())
    [(_, key, stored)] = (each for each in snapshot["body"]["records"] if each[0] == "view")
    assert key == '"mart"."s"."v".'
    column = {"name": "n", "ty": {"Array": {"Varchar": 1}}, "nullable": True, "hidden": False}
    assert json.loads(stored) == {
        "catalog": "mart",
        "schema": "s",
        "name": "v",
        "view": {
            "sql": "SELECT ARRAY['a'] AS n",
            "definer": owner,
            "columns": [{**column, "comment": None, "extra": None}],
            **dict.fromkeys(["catalog", "schema", "comment"]),
        },
    }
