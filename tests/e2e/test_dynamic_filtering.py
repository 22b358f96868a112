"""Dynamic filters change no answer, and save splits, bytes and rows."""

import re

import pytest

import filtered_joins
from bench import services
from differential import NODE, PATIENT, PLACES, Tables, seeds, serve

EVENTS = 40_000
DAYS = 8
SOURCE_ROWS = 3000
SOURCE_SCHEMA = "dynamic_filtering"
OFF = {"enable_dynamic_filtering": False}


@pytest.fixture(scope="module")
def places(binary, tmp_path_factory):
    scratch = tmp_path_factory.mktemp("filtering")
    tables = Tables(scratch / "root")
    filtered_joins.add_tables(tables)
    events = f"""
        SELECT i AS id, i * 7919 % {EVENTS} AS scattered, i * 7919 % {EVENTS} * 1000003 AS sparse,
               md5(i::varchar) AS payload
        FROM range({EVENTS}) t(i)"""
    tables.add("events", events, row_group_size=EVENTS // 20)
    days = f"SELECT i AS id, nullif(i % {DAYS}, 0) AS day FROM range({DAYS * 500}) t(i)"
    tables.add_partitioned("days", days, "day")
    picked = """
        SELECT id::bigint AS id, day::bigint AS day, name, kind
        FROM (VALUES (7, 2, 'Name7', 'a'), (9, 3, 'name9', 'a'), (11, NULL, 'Name11 ', 'b'))
            t(id, day, name, kind)"""
    tables.add("picked", picked)
    tables.add("many", "SELECT i * 20 AS id, i * 20 * 1000003 AS sparse FROM range(2000) t(i)")
    tables.add("run", "SELECT i AS id FROM range(100, 1200) t(i)")
    names = "SELECT if(i < 1000, 'Name', 'name') || i AS name FROM range(300, 1500) t(i)"
    tables.add("names", names)
    sources = {"mysql": services.MYSQL_CATALOG, "postgresql": services.POSTGRESQL_CATALOG}
    with serve(binary, scratch, tables, session=PATIENT, **sources) as places:
        yield places


@pytest.fixture(params=PLACES)
def place(request, places):
    return places[request.param]


def on_and_off(place, sql, **session):
    return place.check(sql, **session), place.check(sql, **session, **OFF)


def skipped(plan, what):
    return sum(map(int, re.findall(rf"{what}_skipped_by_df\d+: (\d+)", plan)))


# Answers


# Enough to meet each key, each shape of the probe side and each join.
@pytest.mark.parametrize("seed", seeds(28))
def test_a_random_join_is_the_same_on_and_off(places, seed):
    sql = filtered_joins.generate(seed)
    places[PLACES[seed % len(PLACES)]].check(sql, **OFF)
    for place in places.values():
        place.check(sql)


@pytest.mark.parametrize(("position", "join"), list(enumerate(filtered_joins.JOINS)))
def test_the_null_partition_is_kept_where_it_matters(places, position, join):
    without_null, with_null = "id IN (5, 900)", "id IN (5, 2399)"
    for turn, where in enumerate([without_null, with_null]):
        place = places[PLACES[(position + turn) % len(PLACES)]]
        place.check(filtered_joins.on_partition_key(join, where))


def test_a_filter_that_is_not_waited_for_changes_no_answer(place):
    for seed in range(4):
        place.check(filtered_joins.generate(seed), dynamic_filtering_wait_time="0s", batch_size=64)


# Effects


def test_explain_links_a_join_to_the_scan_that_it_filters(place):
    sql = "SELECT max(payload) FROM events JOIN picked USING (id)"
    plan = place.explain(sql)
    [produced] = re.findall(r"HashJoinExec: .*produces=\[(df\d+)\]", plan)
    assert re.search(rf"\.events\b.*dynamic_filters=\[{produced} on id\]", plan), plan
    assert not re.search("produces=|dynamic_filters=", place.explain(sql, **OFF))


def test_a_float_key_makes_no_filter(places):
    sql = "SELECT count(*) FROM facts f JOIN dims d ON f.{0} = d.{0}"
    assert "produces=" in places[NODE].explain(sql.format("price"))
    assert "produces=" not in places[NODE].explain(sql.format("ratio"))


@pytest.mark.parametrize(
    ("probe", "build"),
    [
        ("dense", "dense"),
        ("dense", "big"),
        ("price", "price"),
        ("day", "day"),
        ("moment", "moment"),
        ("clock", "clock"),
        ("flag", "flag"),
        ("word", "word"),
    ],
)
def test_each_type_of_key_saves_rows(places, probe, build):
    sql = f"SELECT sum(f.id) FROM facts f JOIN dims d ON f.{probe} = d.{build} WHERE d.id = 5"
    on, off = on_and_off(places[NODE], sql)
    plan = places[NODE].explain(f"ANALYZE {sql}")
    assert on["processedRows"] < off["processedRows"] or skipped(plan, "rows") > 0, plan


def test_partitions_are_dropped_before_scheduling(place):
    sql = "SELECT sum(days.id) FROM days JOIN picked USING (day)"
    on, off = on_and_off(place, sql)
    assert off["totalSplits"] - on["totalSplits"] == DAYS - 2
    assert skipped(place.explain(f"ANALYZE {sql}"), "splits") == DAYS - 2


def test_an_empty_build_side_leaves_nothing_to_read(place):
    sql = "SELECT max(payload) FROM events JOIN picked USING (id) WHERE length(kind) = 2"
    assert place.check(sql)["processedRows"] <= 3


@pytest.mark.parametrize(
    "probe",
    [
        "events",
        "(SELECT id, a.payload FROM events a JOIN events b USING (id))",
        "(SELECT id, max(payload) AS payload FROM events GROUP BY id)",
    ],
    ids=["directly", "through a join", "through an aggregate"],
)
def test_row_groups_are_skipped(place, probe):
    sql = f"SELECT id, payload FROM {probe} e JOIN picked USING (id)"
    # In this order, a filter can reach the events only through what lies between.
    on, off = on_and_off(place, sql, join_reordering_strategy="NONE")
    assert on["physicalInputBytes"] < off["physicalInputBytes"] / 3
    assert on["processedRows"] < off["processedRows"] * 0.6


@pytest.mark.parametrize(
    ("condition", "matches"),
    [
        (f"picked b ON e.scattered = b.id + {EVENTS // 2}", 3),
        ("many b ON e.scattered = b.id", 2000),
        ("many b ON e.sparse = b.sparse", 2000),
    ],
    ids=["few keys", "dense keys", "sparse keys"],
)
def test_explain_analyze_counts_the_rows_that_a_filter_removed(place, condition, matches):
    # Every row group spans these keys, so its statistics rule out nothing.
    sql = f"SELECT max(payload) FROM events e JOIN {condition}"
    plan = place.explain(f"ANALYZE {sql}")
    assert (EVENTS - matches) / 2 < skipped(plan, "rows") <= EVENTS - matches, plan


def test_explain_analyze_counts_nothing_when_off(places):
    sql = "ANALYZE SELECT sum(days.id) FROM days JOIN picked USING (day)"
    assert "skipped_by_df" in places[NODE].explain(sql)
    assert "skipped_by_df" not in places[NODE].explain(sql, **OFF)


# Databases


@pytest.fixture(scope="module", params=["mysql", "postgresql"])
def people(request, places):
    """A table of the database, and of DuckDB, whose names the database compares ignoring case."""
    catalog = request.param
    table = f"{SOURCE_SCHEMA}.people"
    if catalog == "mysql":
        connect, drop = services.connect_mysql, f"DROP SCHEMA IF EXISTS {SOURCE_SCHEMA}"
        create = [f"CREATE TABLE {table} (id bigint, name varchar(20) COLLATE utf8mb4_general_ci)"]
        analyze = f"ANALYZE TABLE {table}"
    else:
        connect = services.connect_postgresql
        drop = f"DROP SCHEMA IF EXISTS {SOURCE_SCHEMA} CASCADE"
        create = [
            f"CREATE COLLATION {SOURCE_SCHEMA}.blind "
            "(provider = icu, locale = 'und-u-ks-level2', deterministic = false)",
            f"CREATE TABLE {table} (id bigint, name varchar(20) COLLATE {SOURCE_SCHEMA}.blind)",
        ]
        analyze = f"ANALYZE {table}"
    values = ", ".join(f"({n}, '{'nN'[n % 2]}ame{n // 2}')" for n in range(SOURCE_ROWS))
    duckdb = places[NODE].tables.duckdb
    duckdb.execute(f"ATTACH ':memory:' AS {catalog}; CREATE SCHEMA {catalog}.{SOURCE_SCHEMA}")
    duckdb.execute(f"CREATE TABLE {catalog}.{table} AS FROM (VALUES {values}) t(id, name)")
    with connect() as connection:
        cursor = connection.cursor()
        fill = f"INSERT INTO {table} VALUES {values}"
        for statement in [drop, f"CREATE SCHEMA {SOURCE_SCHEMA}", *create, fill, analyze]:
            cursor.execute(statement)
        yield f"{catalog}.{table}"
        cursor.execute(drop)


@pytest.mark.parametrize(
    ("build", "most_rows"), [("picked", 3), ("run", 1100)], ids=["value set", "range"]
)
def test_a_database_sends_only_the_rows_that_can_match(place, people, build, most_rows):
    on, off = on_and_off(place, f"SELECT p.name FROM {people} p JOIN {build} b ON p.id = b.id")
    assert off["processedRows"] - on["processedRows"] == SOURCE_ROWS - most_rows


def test_a_collation_that_ignores_case_changes_no_answer(place, people):
    on, off = on_and_off(place, f"SELECT p.id FROM {people} p JOIN picked b ON p.name = b.name")
    assert on["processedRows"] < off["processedRows"] / 10


def test_a_collation_that_sorts_otherwise_loses_no_row_of_a_range(place, people):
    # As bytes the names run from 'Name300' to 'name1499'. Ignoring case, that range is empty.
    place.check(f"SELECT p.id FROM {people} p JOIN names b ON p.name = b.name")


@pytest.mark.parametrize(
    "rows",
    [
        """SELECT l.k, 100 / coalesce(p.size, 0) AS z FROM lines l
           LEFT JOIN parts p ON p.k = l.k""",
        """SELECT p.k, 100 / coalesce(p.size, 0) AS z FROM lines l
           FULL JOIN parts p ON p.k = l.k""",
        """SELECT l.k, 100 / count(p.size) AS z FROM lines l
           LEFT JOIN parts p ON p.k = l.k GROUP BY l.k""",
        """SELECT k, 100 / if(EXISTS (SELECT 1 FROM parts p WHERE p.k = l.k), 1, 0) AS z
           FROM lines l""",
        """SELECT k, 100 / (k % 2) AS z FROM lines l
           WHERE NOT EXISTS (SELECT 1 FROM parts p WHERE p.k = l.k AND p.k % 2 = 0)""",
    ],
    ids=["left", "full", "aggregate", "mark", "anti"],
)
def test_no_row_is_taken_for_unmatched_on_its_way_to_the_join(place, rows):
    # The limit keeps the filter from one side, so only the other could lose rows to it.
    place.check(f"""
        WITH parts AS (SELECT id AS k, 1 + id % 5 AS size FROM run),
             lines AS (SELECT id AS k FROM run ORDER BY id LIMIT 100000)
        SELECT count(*), sum(z) FROM ({rows}) x
        JOIN (SELECT id FROM run ORDER BY id LIMIT 3) few ON few.id = x.k""")
