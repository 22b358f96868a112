"""Cubes, judged by DuckDB and by the query on the table itself."""

import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import duckdb
import pytest
from trino.exceptions import TrinoQueryError

import iceberg_catalog
from bench.cluster import Cluster
from differential import dealt
from files_catalog import write_parquet
from lake_catalog import Catalog, numbers

OFF = {"enable_star_tree_index": False}
ROWS = 6000
SALES = f"""
    SELECT id, CAST(id % 7 AS smallint) AS shop, nullif(id % 5, 4) AS kind,
        CAST(CASE id % 3 WHEN 0 THEN '' WHEN 1 THEN 'é' END AS varchar) AS word,
        CAST(id % 11 AS integer) AS buyer,
        CASE WHEN id % 7 > 0 THEN CAST((id % 199 - 70) * 0.37 AS decimal(7, 2)) END AS price,
        CAST(id % 13 - 6 AS integer) AS amount, CAST(id % 17 AS double) / 4 AS weight,
        CAST(id % 9 AS real) AS share, id % 4 + 1 AS day
    FROM {numbers(ROWS)}"""
AGGREGATIONS = """count(*), count(price), sum(amount), avg(amount), avg(price), min(price),
    max(weight), avg(weight), sum(share), max(id), count(DISTINCT buyer)"""
CUBE = f"AGGREGATIONS = ({AGGREGATIONS}), GROUP = (day, shop, kind, word)"
SMALL = "AGGREGATIONS = (sum(amount)), GROUP = (day, shop)"
TOTAL = "SELECT sum(amount) FROM sales"
SHOPS = "(VALUES (1, 'north'), (2, 'north'), (2, 'south'), (9, 'east')) AS shops (number, region)"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("cubes")


@pytest.fixture(scope="module")
def nodes(binary, folder):
    catalogs = {
        "hive": {"connector.name": "hive", "hive.storage-format": "PARQUET"},
        "ice": iceberg_catalog.keys(folder),
        "files": {"connector.name": "files", "files.root": folder / "files"},
        "memory": {"connector.name": "memory"},
        "tpch": {"connector.name": "tpch"},
    }
    with Cluster(binary, folder / "nodes", catalogs, workers=2) as cluster:
        yield cluster


@pytest.fixture
def catalog(nodes):
    """Gives a catalog by its name, with the table `sales`. No cube outlasts the test."""
    port, made = nodes.coordinator.port, []

    def with_sales(name):
        lake = Catalog(port, name).with_schema()
        layout = {"hive": "partitioned_by", "ice": "partitioning"}.get(name)
        options = f"WITH ({layout} = ARRAY['day'])" if layout else ""
        lake.rows(f"CREATE TABLE sales {options} AS {SALES}")
        made.append(lake)
        return lake

    yield with_sales
    anywhere = Catalog(port, "memory")
    for _, cube, *_ in anywhere.rows("SHOW CUBES"):
        anywhere.rows(f"DROP CUBE {cube}")
    for lake in made:
        lake.rows("DROP TABLE IF EXISTS sales")


def is_served(lake, sql, cube="c"):
    """Checks the answer, and tells whether the cube gave it."""
    assert sorted(lake.rows(sql), key=repr) == sorted(lake.rows(sql, **OFF), key=repr), sql
    return f".s.{cube}, " in lake.value(f"EXPLAIN {sql}")


def status(lake):
    [(_, _, state, *_)] = lake.rows("SHOW CUBES")
    return state


@pytest.fixture
def warnings_of(nodes, call):
    def ask(lake, sql):
        named = sql.replace("FROM sales", f"FROM {lake.name}.s.sales")
        return call(nodes.coordinator).run(named).warnings - {"NO_PARTITION_FILTER"}

    return ask


COVERED = [
    "SELECT count(*), count(1), count(price), sum(amount), min(price), max(weight) FROM sales",
    "SELECT shop, kind, word, day, sum(amount), max(id) FROM sales GROUP BY 1, 2, 3, 4",
    "SELECT shop, avg(amount), avg(weight), sum(price), sum(share) FROM sales GROUP BY 1",
    "SELECT count(*), sum(amount), max(weight) FROM sales WHERE shop > 99",
    "SELECT day % 2, upper(word), count(*) FROM sales WHERE kind IS NULL OR shop = 2 GROUP BY 1, 2",
    "SELECT day, count(DISTINCT buyer), count(DISTINCT kind), count(*) FROM sales GROUP BY 1",
    "SELECT count(DISTINCT buyer) FROM sales WHERE day BETWEEN 2 AND 3",
    "SELECT DISTINCT kind, word FROM sales",
    "SELECT min(day), max(word), max(shop + kind) FROM sales WHERE word <> ''",
    "SELECT sum(amount) FILTER (WHERE day = 1), count(*) FILTER (WHERE shop > 9) FROM sales",
    "SELECT day, kind, grouping(day, kind), count(*) FROM sales GROUP BY CUBE (day, kind)",
    "SELECT shop FROM sales GROUP BY 1 HAVING sum(amount) > 0 ORDER BY count(price), 1 LIMIT 2",
    f"SELECT region, count(*), sum(amount) FROM {SHOPS} JOIN sales ON shop = number GROUP BY 1",
    f"SELECT region, count(*) FROM sales LEFT JOIN {SHOPS} ON shop = number GROUP BY 1",
    f"SELECT region, count(price) FROM {SHOPS} LEFT JOIN sales ON shop = number GROUP BY 1",
    f"SELECT sum(amount) FROM sales WHERE shop IN (SELECT number FROM {SHOPS})",
    f"{TOTAL} WHERE day = 1 UNION ALL {TOTAL} WHERE shop = 1",
]
NOT_COVERED = [
    "SELECT count(*) FROM sales WHERE amount > 0",
    "SELECT sum(amount * 2), sum(shop) FROM sales",
    "SELECT amount, count(*) FROM sales GROUP BY 1",
    "SELECT count(kind), count(NULL) FROM sales",
    "SELECT count_if(shop = 1), min(weight) FROM sales",
    "SELECT sum(amount) FILTER (WHERE id > 5) FROM sales",
    "SELECT count(*) FROM (SELECT shop FROM sales LIMIT 100)",
    "SELECT count(*), random() < 2 FROM sales",
    f"SELECT region, count(*) FROM {SHOPS} LEFT JOIN sales ON shop = number GROUP BY 1",
    f"SELECT max(10 / shop) FROM sales JOIN {SHOPS} ON shop > number",
    f"SELECT sum(number) FROM sales JOIN {SHOPS} ON shop = number",
    f"SELECT count(*) FROM sales JOIN {SHOPS} ON amount = number",
]


def share(queries, name):
    """All for `memory`. The two lakes divide them."""
    own = [sql for sql, lake in dealt(queries, ["hive", "ice"]) if lake == name]
    return queries if name == "memory" else own


@pytest.mark.parametrize("name", ["hive", "ice", "memory"])
def test_which_queries_a_cube_answers(catalog, name):
    lake, judge = catalog(name), duckdb.connect()
    judge.sql("CREATE MACRO sequence(low, high) AS generate_series(low, high)")
    judge.sql(f"CREATE TABLE sales AS {SALES}")
    lake.rows(f"CREATE CUBE c ON sales WITH ({CUBE})")
    assert (status(lake), is_served(lake, TOTAL)) == ("Inactive", False)
    assert 0 < lake.value("INSERT INTO CUBE c") == lake.value("SELECT count(*) FROM c") < ROWS
    for sql in share(COVERED, name):
        assert is_served(lake, sql), sql
        assert sorted(lake.rows(sql), key=repr) == sorted(judge.sql(sql).fetchall(), key=repr), sql
    # DuckDB does not round these to the type of the argument.
    assert is_served(lake, "SELECT shop, kind, avg(price), avg(weight) FROM sales GROUP BY 1, 2")
    assert [sql for sql in share(NOT_COVERED, name) if is_served(lake, sql)] == []


def test_the_smallest_cube_is_read_and_one_of_no_rows_has_no_group(catalog):
    lake = catalog("memory")
    lake.rows(f"CREATE CUBE c ON sales WITH ({CUBE}) WHERE true")
    lake.rows(f"CREATE CUBE small ON sales WITH ({SMALL}) WHERE true")
    assert is_served(lake, TOTAL, "small") and is_served(lake, f"{TOTAL} WHERE kind = 1")
    assert lake.run(TOTAL)[1]["processedRows"] == 4 * 7
    options = "AGGREGATIONS = (count(*)), GROUP = (), FILTER = (id < 0)"
    lake.rows(f"CREATE CUBE void ON sales WITH ({options}) WHERE true")
    assert is_served(lake, "SELECT count(*) FROM sales WHERE id < 0 GROUP BY 'a'", "void")


def test_parts_and_a_filter(catalog):
    lake = catalog("hive")
    options = f"{SMALL}, FILTER = (buyer >= 3 AND word = 'é'), partitioned_by = ARRAY['day']"
    lake.rows(f"CREATE CUBE c ON sales WITH ({options}) WHERE day = 1")

    def serves(condition, fixed="word = 'é' AND buyer >= 3"):
        return is_served(lake, f"{TOTAL} WHERE {fixed} AND {condition}")

    assert [serves(f"day {it}") for it in ("= 1", "= 2", "<= 1", "IN (1, 2)")] == [1, 0, 0, 0]
    others = ("word = 'é'", "word = 'é' AND buyer > 3", "word = 'é' AND buyer >= 2", "buyer >= 3")
    assert not any(serves("day = 1", fixed) for fixed in others)
    lake.rows("INSERT INTO CUBE c WHERE day BETWEEN 2 AND 3 AND shop < 4")
    assert serves("day BETWEEN 1 AND 3 AND shop = 2") and not serves("day BETWEEN 1 AND 3")
    lake.assert_fails("INSERT INTO CUBE c WHERE day > 2", "GENERIC_USER_ERROR", "already has")
    rest = "INSERT INTO CUBE c WHERE day IN (2, 3) AND (shop >= 4 OR shop IS NULL)"
    lake.assert_fails(rest, "NOT_SUPPORTED", _insert_existing_partitions_behavior="overwrite")
    with pytest.raises(TrinoQueryError):
        lake.rows(rest, _insert_existing_partitions_behavior="error")
    assert serves("day = 1")
    lake.rows(rest)
    assert serves("day BETWEEN 1 AND 3")
    lake.rows("INSERT OVERWRITE CUBE c WHERE day = 4")
    assert serves("day = 4") and not serves("day = 1")
    assert lake.rows("SHOW CUBES FOR sales") == [
        ("hive.s.sales", "hive.s.c", "Active", "shop, day", "sum(amount)", "day = 4")
    ]
    definition = lake.value("SHOW CREATE CUBE c")
    lake.script(f"DROP CUBE c;\n{definition} WHERE day = 2")
    assert serves("day = 2") and lake.value("SHOW CREATE CUBE c") == definition


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("hive", "INSERT INTO sales SELECT * FROM sales WHERE id < 4"),
        ("hive", "INSERT OVERWRITE sales SELECT * FROM sales WHERE id = 1"),
        ("ice", "UPDATE sales SET amount = 99 WHERE id = 1"),
        ("ice", "DELETE FROM sales WHERE id = 1"),
        ("memory", "INSERT INTO sales SELECT * FROM sales WHERE id < 4"),
        ("memory", f"DROP TABLE sales;\nCREATE TABLE sales AS {SALES} WHERE id > 2"),
    ],
)
def test_a_stale_cube_is_never_read(catalog, warnings_of, name, change):
    lake = catalog(name)
    lake.rows(f"CREATE CUBE c ON sales WITH ({SMALL}) WHERE true")
    before = lake.value(TOTAL)
    assert is_served(lake, TOTAL) and warnings_of(lake, TOTAL) == set()
    lake.script(change)
    assert not is_served(lake, TOTAL) and lake.value(TOTAL) != before
    assert (status(lake), warnings_of(lake, TOTAL)) == ("Expired", {"EXPIRED_CUBE"})
    lake.assert_fails("INSERT INTO CUBE c WHERE day = 9", "GENERIC_USER_ERROR", "has expired")
    lake.rows("RELOAD CUBE c")
    assert is_served(lake, TOTAL) and status(lake) == "Active"


def test_an_older_snapshot_is_not_answered_from_a_newer_cube(catalog):
    lake = catalog("ice")
    old = lake.value('SELECT snapshot_id FROM "sales$snapshots" ORDER BY committed_at DESC LIMIT 1')
    lake.script(
        f"DELETE FROM sales WHERE id = 1;\nCREATE CUBE c ON sales WITH ({SMALL}) WHERE true"
    )
    assert not is_served(lake, f"{TOTAL} FOR VERSION AS OF {old}")
    is_served(lake, f"{TOTAL} UNION ALL {TOTAL} FOR VERSION AS OF {old}")


def test_files_that_another_program_changes(catalog, warnings_of, folder):
    lake, table = catalog("hive"), f"t{uuid.uuid4().hex}"
    file = write_parquet(folder / "files" / "s" / table / "day=1" / "a.parquet", {"x": [1, 2]})
    options = "AGGREGATIONS = (sum(x)), GROUP = (day)"
    lake.rows(f"CREATE CUBE c ON files.s.{table} WITH ({options}) WHERE true")
    sql = f"SELECT sum(x) FROM files.s.{table}"
    assert is_served(lake, sql)
    write_parquet(file, {"x": [1, 3]})
    assert lake.value(sql) == 4
    lake.rows("RELOAD CUBE c")
    [own] = folder.glob("nodes/**/s/c/[!._]*")
    own.with_name("copy").write_bytes(own.read_bytes())
    assert (lake.value(sql), status(lake), warnings_of(lake, sql)) == (
        4,
        "Invalid",
        {"EXPIRED_CUBE"},
    )
    lake.assert_fails("INSERT INTO CUBE c", "GENERIC_USER_ERROR", "RELOAD CUBE")
    lake.rows("RELOAD CUBE c")
    assert is_served(lake, sql)


def test_only_the_text_of_a_hive_partition_can_name_another(catalog, folder):
    lake = catalog("hive")
    write_parquet(folder / "files" / "s" / "words" / "word=" / "a.parquet", {"x": [1]})
    by_word = "partitioned_by = ARRAY['word']"
    create = "CREATE CUBE c ON {} WITH (AGGREGATIONS = (count(*)), GROUP = (word), {}) WHERE true"
    lake.assert_fails(create.format("files.s.words", by_word), "NOT_SUPPORTED", "become NULL")
    lake.rows(f"CREATE TABLE words WITH ({by_word}) AS SELECT id, word FROM sales")
    lake.rows(create.format("words", by_word))
    assert is_served(lake, "SELECT word, count(*) FROM words GROUP BY 1")
    lake.rows("DROP TABLE words")


def test_loads_at_once_count_no_row_twice(catalog):
    lake = catalog("ice")
    lake.rows(f"CREATE CUBE c ON sales WITH ({SMALL}) WHERE day = 0")

    def load(day):
        with suppress(TrinoQueryError):
            lake.rows(f"INSERT INTO CUBE c WHERE day = {day}")
            return day

    with ThreadPoolExecutor(8) as pool:
        loaded = [day for day in pool.map(load, [1, 2, 3, 4] * 2) if day]
    served = [day for day in range(1, 5) if is_served(lake, f"{TOTAL} WHERE day = {day}")]
    assert served == sorted(loaded) != []


def test_a_cube_outlasts_a_restart(binary, tmp_path):
    catalogs = {"hive": {"connector.name": "hive"}, "tpch": {"connector.name": "tpch"}}
    sql = "SELECT regionkey, count(*) FROM tpch.tiny.nation GROUP BY 1"
    with Cluster(binary, tmp_path, catalogs) as node:
        lake = Catalog(node.coordinator.port, "hive").with_schema()
        options = "AGGREGATIONS = (count(*)), GROUP = (regionkey)"
        lake.rows(f"CREATE CUBE c ON tpch.tiny.nation WITH ({options}) WHERE true")
    with Cluster(binary, tmp_path, catalogs) as node:
        assert is_served(Catalog(node.coordinator.port, "hive"), sql)


def test_what_is_refused(catalog):
    lake, by_word = catalog("hive"), "AGGREGATIONS = (count(*)), GROUP = (word)"
    for definition, error, words in [
        ("(AGGREGATIONS = (sum(id * 2)), GROUP = ())", "SYNTAX_ERROR", "plain columns"),
        ("(AGGREGATIONS = (stddev(id)), GROUP = ())", "SYNTAX_ERROR", "COUNT, SUM"),
        ("(GROUP = (day))", "SYNTAX_ERROR", "AGGREGATIONS"),
        ("(AGGREGATIONS = (sum(word)), GROUP = ())", "NOT_SUPPORTED", "sum(word)"),
        ("(AGGREGATIONS = (count(*)), GROUP = (weight))", "NOT_SUPPORTED", "group by 'weight'"),
        ("(AGGREGATIONS = (count(*)), GROUP = (shap))", "COLUMN_NOT_FOUND", "shop"),
        (f"({SMALL}, FILTER = (id > amount))", "NOT_SUPPORTED", "with constants"),
        (f"({SMALL}) WHERE id = 1", "NOT_SUPPORTED", "not 'id'"),
        (f"({SMALL}, external_location = '/x')", "INVALID_TABLE_PROPERTY", "its own"),
        (f"({SMALL}, colour = 1)", "INVALID_TABLE_PROPERTY", "colour"),
        (f"({by_word}, format = 'TEXTFILE')", "NOT_SUPPORTED", "ORC"),
        (f"({by_word}, partitioned_by = ARRAY['word'])", "NOT_SUPPORTED", "become NULL"),
    ]:
        lake.assert_fails(f"CREATE CUBE c ON sales WITH {definition}", error, words)
    nodes = "system.runtime.nodes WITH (AGGREGATIONS = (count(*)), GROUP = ())"
    lake.assert_fails(f"CREATE CUBE c ON {nodes}", "NOT_SUPPORTED", "cannot tell when")
    assert (lake.rows("SHOW CUBES"), lake.rows("SHOW TABLES")) == ([], [("sales",)])
    lake.assert_fails(f"CREATE CUBE sales ON sales WITH ({SMALL})", "TABLE_ALREADY_EXISTS")
    lake.rows(f"CREATE CUBE c ON sales WITH ({SMALL})")
    lake.assert_fails(f"CREATE CUBE c ON sales WITH ({SMALL})", "ALREADY_EXISTS")
    for sql in ("INSERT INTO c TABLE c", "DROP TABLE c", "ALTER TABLE c RENAME TO d"):
        lake.assert_fails(sql, "NOT_SUPPORTED", "is a cube")
    lake.script(f"CREATE CUBE IF NOT EXISTS c ON sales WITH ({SMALL});\nDROP TABLE sales")
    assert status(lake) == "Invalid"
    lake.script("DROP CUBE c;\nDROP CUBE IF EXISTS c;\nRELOAD CUBE IF EXISTS c")
    lake.assert_fails("DROP CUBE c", "NOT_FOUND")
    assert lake.rows("SHOW TABLES") == []
