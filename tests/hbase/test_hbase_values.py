"""What the Java client writes reads right, and the other way round, in both encodings."""

from datetime import date, datetime, time
from decimal import Decimal

import pytest
from hbase_catalog import KEY, KEY_AND_V, literal

from bench.hbase_client import Column

ENCODINGS = ("text", "binary")
# For each SQL type, the Java client's type and some values.
SAMPLES = {
    "boolean": ("boolean", [True, False]),
    "tinyint": ("byte", [-128, -1, 0, 127]),
    "smallint": ("short", [-32768, -1, 0, 258, 32767]),
    "integer": ("int", [-(2**31), -1, 0, 66051, 2**31 - 1]),
    "bigint": ("long", [-(2**63), -1, 0, 2**53 + 1, 2**63 - 1]),
    "real": ("float", [-1.5, 0.1, 100.0, 1e7, 1e-4, 3.4028235e38]),
    "double": ("double", [-2.5e300, 0.1, 9999999.0, 1e7, 0.001, 1e-4, 0.0, 1.7976931348623157e308]),
    "decimal(5, 2)": ("decimal", [*map(Decimal, ["-999.99", "-1.28", "0.00", "1.28", "2.55"])]),
    "decimal(38, 10)": (
        "decimal",
        [Decimal(f"{sign}{'9' * 28}.{'9' * 10}") for sign in "-+"]
        + [Decimal("1E-10"), Decimal("0E-10")],
    ),
    "varchar": ("string", ["plain", " it's é, 中 and 😀 ", "NULL", "a\0b\n", ""]),
    "varbinary": ("bytes", [b"\0", b"\xff\xfe\x00", b"text", b""]),
    "date": ("date", [date(1900, 1, 1), date(1969, 12, 31), date(2024, 2, 29), date(9999, 12, 31)]),
    "time(3)": ("time", [time(0), time(1, 2, 3), time(23, 59, 59)]),
    "timestamp(3)": (
        "timestamp",
        [
            datetime(1969, 12, 31, 23, 59, 58, 999_000),
            datetime(1970, 1, 1),
            datetime(2024, 2, 29, 12, 0, 0, 120_000),
            datetime(9999, 12, 31, 23, 59, 59, 1_000),
        ],
    ),
}
COLUMNS = ", ".join(f"c{n} {sql_type}" for n, sql_type in enumerate(SAMPLES))
# A column is NULL once it has run out of values.
ROWS = [
    (f"row{n}", *(values[n] if n < len(values) else None for _, values in SAMPLES.values()))
    for n in range(max(len(values) for _, values in SAMPLES.values()))
]


def layout(encoding):
    types = (java_type for java_type, _ in SAMPLES.values())
    return [KEY, *(Column(it, f"c{n}", text=encoding == "text") for n, it in enumerate(types))]


def every_type(hbase, table, encoding):
    hbase.rows(f"CREATE TABLE {table} (id varchar, {COLUMNS}) WITH (encoding = '{encoding}')")


@pytest.fixture(scope="module", params=ENCODINGS)
def encoding(request, hbase, java):
    """Has the Java client write `ROWS` to `java_<encoding>`, and Tributary to `ours_<encoding>`."""
    encoding = request.param
    java.create(hbase.stored(f"java_{encoding}"))
    java.put(hbase.stored(f"java_{encoding}"), layout(encoding), ROWS)
    every_type(hbase, f"java_{encoding}", encoding)
    every_type(hbase, f"ours_{encoding}", encoding)
    rows = (", ".join(map(literal, row, ["varchar", *SAMPLES])) for row in ROWS)
    hbase.rows(f"INSERT INTO ours_{encoding} VALUES ({'), ('.join(rows)})")
    return encoding


def test_the_java_clients_rows_are_read_from_memory_and_from_files(hbase, java, encoding):
    assert hbase.rows(f"SELECT * FROM java_{encoding} ORDER BY id") == ROWS
    java.call("flush", hbase.stored(f"java_{encoding}"))
    assert hbase.rows(f"SELECT * FROM java_{encoding} ORDER BY id", force_distributed=True) == ROWS


def test_the_java_client_decodes_our_rows(hbase, java, encoding):
    ours, its = (hbase.stored(f"{writer}_{encoding}") for writer in ("ours", "java"))
    decoded = java.scan(ours, layout(encoding))
    assert len(decoded) == len(ROWS)
    assert decoded == java.scan(its, layout(encoding))


def test_our_cells_are_the_java_clients(hbase, java, encoding):
    ours, its = (java.cells(hbase.stored(f"{writer}_{encoding}")) for writer in ("ours", "java"))
    assert ours == its


@pytest.fixture(scope="module")
def scratch(hbase, java):
    """Maps a table of one row anew for each call, and gives the mapping's name."""
    stored, names = hbase.stored("scratch"), (f"scratch{n}" for n in range(1000))
    java.create(stored)

    def mapped(sql_type, encoding, column, value):
        name = next(names)
        java.put(stored, [KEY, Column(column.type, name, text=column.text)], [("row-17", value)])
        hbase.rows(f"""CREATE TABLE {name} (id varchar, amount {sql_type}) WITH (
            hbase_table_name = '{stored}', column_mapping = 'amount:family:{name}:{encoding}')""")
        return name

    return mapped


@pytest.mark.parametrize("way", ENCODINGS)
@pytest.mark.parametrize(
    ("sql_type", "java_type", "spelled", "expected"),
    [
        ("double", "double", "NaN", "nan"),
        ("double", "double", "-Infinity", "-inf"),
        ("double", "double", "-0.0", "-0.0"),
        ("double", "double", "4.9E-324", "5e-324"),
        ("real", "float", "Infinity", "inf"),
        # A BigDecimal brings its own scale.
        ("decimal(10, 2)", "decimal", "1.5", "1.50"),
        ("decimal(10, 2)", "decimal", "-12E+3", "-12000.00"),
        ("decimal(10, 2)", "decimal", "7.2500000", "7.25"),
        ("varchar(3)", "string", "中😀é", "中😀é"),
        ("timestamp(0)", "timestamp", "1960-01-02 03:04:05.0", "1960-01-02 03:04:05"),
    ],
)
def test_odd_values_both_ways(hbase, java, scratch, way, sql_type, java_type, spelled, expected):
    table = scratch(sql_type, way, Column(java_type, text=way == "text"), spelled)
    assert str(hbase.value(f"SELECT amount FROM {table}")) == expected
    hbase.rows(f"INSERT INTO {table} SELECT * FROM {table}")
    columns = [KEY, Column(java_type, table, text=way == "text")]
    rewritten = expected if java_type == "decimal" else spelled
    assert java.scan(hbase.stored("scratch"), columns) == [("row-17", rewritten)]


def test_a_binary_time_has_milliseconds(hbase, scratch):
    table = scratch("time(3)", "binary", Column("time"), "23:59:59.999")
    assert hbase.value(f"SELECT amount FROM {table}") == time(23, 59, 59, 999_000)


@pytest.mark.parametrize(
    ("sql_type", "way", "cell"),
    [
        ("bigint", "text", b"twelve"),
        ("bigint", "text", b""),
        ("bigint", "text", b"1.5"),
        ("tinyint", "text", b"128"),
        ("boolean", "text", b"maybe"),
        ("double", "text", b"1,5"),
        ("decimal(3, 1)", "text", b"100.0"),
        ("decimal(3, 1)", "text", b"1.25"),
        ("varchar(3)", "text", b"four"),
        ("timestamp(0)", "binary", (1500).to_bytes(8)),
        ("decimal(3, 1)", "text", b"1E+2000000000"),
        ("date", "text", b"2023-02-29"),
        ("time(3)", "text", b"25:00:00"),
        ("timestamp(3)", "text", b"yesterday"),
        ("varchar", "text", b"\xff\xfe"),
        ("varchar", "binary", b"\xc3"),
        ("bigint", "binary", bytes(4)),
        ("integer", "binary", bytes(8)),
        ("smallint", "binary", b""),
        ("boolean", "binary", bytes(2)),
        ("double", "binary", bytes(4)),
        ("decimal(3, 1)", "binary", bytes(3)),
        ("decimal(3, 1)", "binary", bytes(4) + b"\x7f"),
        ("decimal(38, 0)", "binary", bytes(4) + b"\x7f" * 17),
        ("decimal(38, 0)", "binary", b"\x80\0\0\0\x01"),
        ("time(3)", "binary", (86_400_000).to_bytes(4)),
        ("timestamp(3)", "binary", b"\x7f" + b"\xff" * 7),
    ],
)
def test_a_cell_that_does_not_decode_names_its_row_and_column(hbase, scratch, sql_type, way, cell):
    table = scratch(sql_type, way, Column("bytes"), cell)
    hbase.assert_fails(f"SELECT amount FROM {table}", "HBASE_BAD_DATA", "row-17", "amount")
    assert hbase.rows(f"SELECT id FROM {table}") == [("row-17",)]


@pytest.mark.parametrize(
    ("key", "sql_type", "way"),
    [("007", "bigint", "text"), ("+7", "bigint", "text"), ("short", "bigint", "binary")],
)
def test_a_key_that_does_not_decode_is_named(hbase, java, key, sql_type, way):
    table = f"key_{key.encode().hex()}"
    hbase.rows(f"CREATE TABLE {table} (number {sql_type}, v varchar) WITH (encoding = '{way}')")
    java.put(hbase.stored(table), KEY_AND_V, [(key, "x")])
    hbase.assert_fails(f"SELECT * FROM {table}", "HBASE_BAD_DATA", key, "number")


def test_each_column_and_the_key_may_have_its_own_encoding(hbase, java):
    java.create(hbase.stored("mixed"), ["a", "b"])
    columns = [Column("long"), Column("int", "Q", "a", text=True), Column("int", "Q", "b")]
    java.put(hbase.stored("mixed"), columns, [(-5, 1234, 1234)])
    hbase.rows("""CREATE TABLE mixed (x integer, id bigint, y integer)
        WITH (row_id = 'id', column_mapping = 'id:::binary, x:a:Q, y:b:Q:binary')""")
    hbase.rows("INSERT INTO mixed VALUES (1, 2, 3)")
    assert hbase.sorted("SELECT * FROM mixed") == [(1, 2, 3), (1234, -5, 1234)]
    assert java.scan(hbase.stored("mixed"), columns) == [("2", "1", "3"), ("-5", "1234", "1234")]


def test_the_default_value_reads_as_null_only_where_it_is_set(hbase, java):
    java.create(hbase.stored("defaults"))
    columns = [*KEY_AND_V, Column("string", "n"), Column("string", "raw")]
    java.put(hbase.stored("defaults"), columns, [("a", *["NULL"] * 3), ("b", "null", 2, "NULLS")])
    with_default = hbase.but(name="with_default")
    for catalog in (hbase, with_default):
        catalog.rows("""CREATE TABLE IF NOT EXISTS defaults
            (id varchar, v varchar, n bigint, raw varchar)
            WITH (column_mapping = 'v:family:v, n:family:n, raw:family:raw:binary')""")
    expected = [("a", None, None, "NULL"), ("b", "null", 2, "NULLS")]
    assert with_default.sorted("SELECT * FROM defaults") == expected
    assert hbase.sorted("SELECT v FROM defaults") == [("NULL",), ("null",)]
