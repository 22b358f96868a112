"""Filters on the row key against Python's own, and how much of a table is read for them."""

import operator
import random
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal

import pytest
from hbase_catalog import KEY, KEY_AND_V, literal

from bench import services
from bench.hbase_client import Column
from database_source import opened

# UTF-16 puts the last three in another order, and some have no next character of their length.
LETTERS = "\0ab\x7fé\xff\ud7ff\ufffd😀\U0010ffff"
COMPARISONS = {
    "=": operator.eq,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
EVERYTHING, ONLY_VALUES = ("values", "ranges"), ("values",)
PATIENT = {"dynamic_filtering_wait_time": "60s"}


@dataclass
class Key:
    sql_type: str
    column: Column
    draw: Callable
    pushed: tuple


def integers(bits):
    limit = 2 ** (bits - 1)
    edges = [-limit, -1, 0, limit - 1]
    return lambda r: r.choice([r.choice(edges), r.randint(-99, 99), r.randrange(-limit, limit)])


def text(r):
    return "".join(r.choices(LETTERS, k=r.randint(1, 3)))


def raw(r):
    return bytes(r.choices(b"\x00\x01\x7f\x80\xfe\xff", k=r.randint(1, 3)))


def day(r):
    return date(1970, 1, 1) + timedelta(r.randint(-300, 300))


def moment(r):
    return datetime(1970, 1, 1) + timedelta(milliseconds=r.randint(-300, 300))


def cents(r):
    return Decimal(r.randint(-300, 300)).scaleb(-2)


KEYS = {
    "text_varchar": Key("varchar", KEY, text, EVERYTHING),
    "binary_varbinary": Key("varbinary", Column("bytes"), raw, EVERYTHING),
    "binary_tinyint": Key("tinyint", Column("byte"), integers(8), EVERYTHING),
    "binary_smallint": Key("smallint", Column("short"), integers(16), EVERYTHING),
    "binary_integer": Key("integer", Column("int"), integers(32), EVERYTHING),
    "binary_bigint": Key("bigint", Column("long"), integers(64), EVERYTHING),
    "binary_date": Key("date", Column("date"), day, EVERYTHING),
    "binary_timestamp": Key("timestamp(3)", Column("timestamp"), moment, EVERYTHING),
    "text_bigint": Key("bigint", Column("long", text=True), integers(64), ONLY_VALUES),
    "text_date": Key("date", Column("date", text=True), day, ONLY_VALUES),
    "text_timestamp": Key("timestamp(3)", Column("timestamp", text=True), moment, ONLY_VALUES),
    "binary_decimal": Key("decimal(5, 2)", Column("decimal"), cents, ONLY_VALUES),
}


def simple_filters(r, key, value):
    """Each one's kind, its SQL, and the same in Python."""

    def sql(each):
        return literal(each, key.sql_type)

    for sign, compare in COMPARISONS.items():
        it = value()
        kind = "values" if sign == "=" else "ranges"
        yield kind, f"id {sign} {sql(it)}", lambda k, it=it, compare=compare: compare(k, it)
    some = [value() for _ in range(r.choice([2, 5, 40]))]
    yield "values", f"id IN ({', '.join(map(sql, some))})", lambda k: k in some
    low, high = sorted([value(), value()])
    yield "ranges", f"id BETWEEN {sql(low)} AND {sql(high)}", lambda k: low <= k <= high
    if key.sql_type == "varchar":
        start = value()[:2]
        yield "ranges", f"id LIKE {sql(start + '%')}", lambda k: k.startswith(start)
        yield "other", f"id LIKE {sql(start[0] + '_')}", lambda k: k[:-1] == start[0]


def filters(r, key, value):
    simple = [each for _ in range(3) for each in simple_filters(r, key, value)]
    yield from simple
    for _ in range(5):
        (_, a, first), (_, b, second) = r.sample(simple, 2)
        yield "other", f"{a} OR {b}", lambda k, f=first, g=second: f(k) or g(k)
        yield "other", f"{a} AND NOT ({b})", lambda k, f=first, g=second: f(k) and not g(k)


@pytest.mark.parametrize("table", KEYS)
def test_filters_on_the_key_give_pythons_rows(hbase, java, table):
    key, r, stored = KEYS[table], random.Random(table), hbase.stored(table)
    keys = sorted({key.draw(r) for _ in range(200)})
    borders = r.sample(keys, 3)
    java.create(stored, splits=java.encode(key.column, borders))
    java.put(stored, [key.column, Column("string", "v")], [(k, n) for n, k in enumerate(keys)])
    encoding = table.partition("_")[0]
    hbase.rows(f"""CREATE TABLE {table} (id {key.sql_type}, v bigint)
        WITH (column_mapping = 'id:::{encoding}, v:family:v')""")

    def value():
        return r.choice([r.choice(borders), r.choice(keys), key.draw(r)])

    for kind, where, holds in filters(r, key, value):
        sql = f"SELECT id, v FROM {table} WHERE {where}"
        rows, stats = hbase.run(sql, force_distributed=r.random() < 0.3)
        assert sorted(rows) == [(k, n) for n, k in enumerate(keys) if holds(k)], where
        if kind in key.pushed:
            # A scan may include a bound that the filter leaves out.
            assert len(rows) <= stats["processedRows"] <= len(rows) + (kind == "ranges"), where


ROWS = 4000


@pytest.fixture(scope="module")
def items(hbase, java):
    """Keys from `k0000`, in four regions of a thousand."""
    stored = hbase.stored("items")
    java.create(stored, splits=[b"k1000", b"k2000", b"k3000"])
    columns = [*KEY_AND_V, Column("string", "wide")]
    java.put(stored, columns, [(f"k{n:04}", n, "w" * 1000) for n in range(ROWS)])
    java.call("flush", stored)
    hbase.rows("CREATE TABLE items (id varchar, v bigint, wide varchar)")
    return stored


@pytest.mark.parametrize(
    ("where", "found", "splits"),
    [
        ("true", range(ROWS), 4),
        ("id = 'k1000'", [1000], 1),
        ("id = 'k1000x'", [], 1),
        ("id IN ('k0001', 'k0999', 'k3000')", [1, 999, 3000], 2),
        ("id >= 'k1000' AND id < 'k2000'", range(1000, 2000), 1),
        ("id BETWEEN 'k1990' AND 'k2000'", range(1990, 2001), 2),
        ("id < 'k0010' OR id >= 'k3990'", [*range(10), *range(3990, ROWS)], 2),
        ("id LIKE 'k25%'", range(2500, 2600), 1),
        ("id > 'l'", [], 1),
    ],
)
def test_only_the_regions_and_rows_of_the_keys_are_read(hbase, java, items, where, found, splits):
    before = java.reads(items)
    rows, stats = hbase.run(f"SELECT v FROM items WHERE {where}")
    assert sorted(rows) == [(n,) for n in found]
    assert (stats["totalSplits"], stats["processedRows"]) == (splits, len(found))
    # The server also counts a get that finds nothing.
    assert len(found) <= java.reads(items) - before <= len(found) + splits


@pytest.mark.parametrize(
    ("where", "count"),
    [
        ("id = ''", 0),
        ("id < ''", 0),
        ("id <= ''", 0),
        ("id > ''", ROWS),
        ("id IN ('', 'k0001', NULL)", 1),
        ("id IS NULL", 0),
        ("id IS NOT NULL", ROWS),
        ("id LIKE '%'", ROWS),
        ("id > 'k2' AND id < 'k1'", 0),
        # Longer than any key can be.
        ("id = rpad('k', 40000, '1')", 0),
        ("id < rpad('k', 40000, '1')", 1112),
    ],
)
def test_values_that_no_key_can_have(hbase, items, where, count):
    hbase.check(f"SELECT count(v) FROM items WHERE {where}", [(count,)])


def test_more_values_than_become_gets(hbase, items):
    found = range(500, 3500, 2)
    rows, stats = hbase.run(f"SELECT v FROM items WHERE id IN {tuple(f'k{n:04}' for n in found)}")
    assert sorted(rows) == [(n,) for n in found]
    assert stats["processedRows"] < 3000


def test_both_workers_read_regions(hbase, items):
    rows, stats = hbase.run("SELECT sum(v) FROM items", force_distributed=True)
    assert rows == [(sum(range(ROWS)),)]
    assert (stats["totalSplits"], stats["processedRows"]) == (4, ROWS)
    assert stats["nodes"] >= 2


def test_only_the_needed_columns_are_fetched(hbase, items):
    def fetched(what, where):
        return hbase.run(f"SELECT {what} FROM items WHERE {where}")[1]["physicalInputBytes"]

    for where, count in [("true", ROWS), ("id IN ('k0001', 'k2002')", 2)]:
        assert fetched("max(wide)", where) >= 1000 * count
        for narrow in ("max(v)", "max(id)", "count(*)"):
            assert 0 < fetched(narrow, where) < 250 * count, (narrow, where)


def test_a_scan_of_all_columns_stops_fetching_cells_that_are_not_mapped(hbase, java):
    stored, count, blob = hbase.stored("blobs"), 10_000, "x" * 2000
    java.create(stored)
    rows = [(f"k{n:04}", str(n), blob if n >= 100 else None) for n in range(count)]
    java.put(stored, [KEY, Column("string", "v"), Column("string", "blob")], rows)
    hbase.rows("CREATE TABLE blobs (id varchar, v varchar)")
    found, stats = hbase.run("SELECT * FROM blobs")
    assert sorted(found) == [row[:2] for row in rows]
    assert stats["physicalInputBytes"] < count * len(blob) / 4


def test_a_region_that_can_hold_no_row(hbase, java):
    java.create(hbase.stored("salted"), splits=[b"\0", b"\1"])
    hbase.rows("CREATE TABLE salted (id varbinary)")
    hbase.rows("INSERT INTO salted VALUES X'00', X'0001', X'01'")
    assert hbase.sorted("SELECT * FROM salted") == [(b"\0",), (b"\0\1",), (b"\1",)]
    assert hbase.rows("SELECT * FROM salted WHERE id = X''") == []


def test_every_row_counts_whichever_cells_it_has(hbase, java):
    stored = hbase.stored("sparse")
    java.create(stored, ["family", "other"])
    places = [("a", "family"), ("b", "family"), ("_", "family"), ("z", "family"), ("a", "other")]
    cells = [[1 if n >> bit & 1 else None for bit in range(len(places))] for n in range(1, 32)]
    rows = [(f"k{n:02}", *row) for n, row in enumerate(cells)]
    java.put(stored, [KEY, *(Column("string", *place) for place in places)], rows)
    hbase.rows("CREATE TABLE sparse (id varchar, a bigint, b bigint)")
    every_key = f"id IN {tuple(row[0] for row in rows)}"
    for where in ("true", every_key, "id >= 'k'"):
        assert hbase.value(f"SELECT count(*) FROM sparse WHERE {where}") == len(rows)
        for columns, wanted in [("id", [0]), ("a", [1]), ("id, b", [0, 2]), ("b, a", [2, 1])]:
            expected = [tuple(row[n] for n in wanted) for row in rows]
            assert hbase.rows(f"SELECT {columns} FROM sparse WHERE {where} ORDER BY id") == expected
    assert hbase.value("SELECT count(*) FROM sparse WHERE b IS NULL") == 15


@pytest.mark.parametrize("distributed", [False, True])
def test_a_join_reads_only_the_rows_of_its_keys(hbase, java, items, distributed):
    found = random.Random(1).sample(range(ROWS), 100)
    keys = [f"k{n:04}" for n in found]
    wanted = f"memory.default.{hbase.schema}"
    hbase.rows(f"CREATE TABLE IF NOT EXISTS {wanted} AS SELECT * FROM UNNEST(ARRAY{keys}) t (id)")
    for sql in (
        f"SELECT v FROM items JOIN {wanted} USING (id)",
        f"SELECT v FROM {wanted} JOIN items USING (id)",
        f"SELECT v FROM items WHERE id IN (SELECT id FROM {wanted})",
    ):
        before = java.reads(items)
        rows, stats = hbase.run(sql, force_distributed=distributed, **PATIENT)
        assert sorted(rows) == [(n,) for n in sorted(found)]
        assert (java.reads(items) - before, stats["processedRows"]) == (100, 200), sql


@pytest.mark.parametrize("distributed", [False, True])
def test_one_query_joins_hbase_with_iceberg_and_mysql(hbase, items, distributed):
    orders = [(n, f"k{n * 37 % 4100:04}", n % 4) for n in range(500)]
    ice = hbase.but(name="ice").in_new_schema()
    ice.rows(f"""CREATE TABLE orders AS
        SELECT * FROM (VALUES {", ".join(map(str, orders))}) AS t (id, item, shop)""")
    shops = {0: "north", 1: "south", 2: "west"}
    with services.running(), opened(hbase.schema, ["mysql"]) as sources:
        sources["mysql"].run(f"""CREATE TABLE shops (id int PRIMARY KEY, name text);
            INSERT INTO shops VALUES {", ".join(map(str, shops.items()))}""")
        sql = f"""SELECT o.id, s.name, i.v FROM items i
            JOIN {ice.full("orders")} o ON o.item = i.id
            JOIN mysql.{hbase.schema}.shops s ON s.id = o.shop"""
        rows = hbase.sorted(sql, force_distributed=distributed)
    known = (order for order in orders if int(order[1][1:]) < ROWS and order[2] in shops)
    assert rows == [(n, shops[shop], int(item[1:])) for n, item, shop in known]
