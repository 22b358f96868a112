"""Values over PostgreSQL's protocol. The real PostgreSQL is the judge of every byte."""

import json
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import psycopg
import pytest

from postgres_port import connect

UUID_TEXT = "12151fd2-7586-11e9-8f9e-2a86e4085a59"
DIGITS = "12345678901234567890123456789012345678"

# Trino's type, PostgreSQL's, and texts that both cast to the same value.
CASTS = [
    ("boolean", "boolean", ["true", "false"]),
    ("tinyint", "int2", ["-128", "127"]),
    ("smallint", "int2", ["-32768", "0"]),
    ("integer", "int4", ["-2147483648", "2147483647"]),
    ("bigint", "int8", ["-9223372036854775808", "9223372036854775807"]),
    ("real", "float4", ["0.1", "100000", "1e6", "1e-4", "1e-5", "3.4028235e38", "NaN"]),
    ("double", "float8", ["-0.0", "0.1", "1e14", "1e15", "1.5e-7", "5e-324", "-Infinity"]),
    ("decimal(38,0)", "numeric(38,0)", ["0", "10000", "-99990000", DIGITS]),
    ("decimal(10,2)", "numeric(10,2)", ["0", "0.01", "-12.30", "10000"]),
    ("decimal(38,37)", "numeric(38,37)", ["0.0000000000001", f"9.{DIGITS[:37]}"]),
    ("decimal(8,8)", "numeric(8,8)", ["0.00001", "-0.5"]),
    ("varchar", "text", ["", "NULL", 'a "b" \\ {c},', "né 日本 🙂"]),
    ("varchar(3)", "varchar(3)", ["", "é"]),
    ("char(3)", "char(3)", ["", "é", "abc"]),
    ("varbinary", "bytea", ["", "é"]),
    ("uuid", "uuid", [UUID_TEXT]),
    ("date", "date", ["0001-01-01", "1969-12-31", "2000-02-29", "9999-12-31"]),
    ("time(0)", "time(0)", ["00:00:00", "10:20:30"]),
    ("time(6)", "time(6)", ["23:59:59.999999", "01:02:03.100"]),
    ("time(3) with time zone", "timetz(3)", ["01:02:03.5+00:00"]),
    ("timestamp(6)", "timestamp(6)", ["1969-12-31 23:59:59.999999", "2024-01-31 10:00:00"]),
    (
        "timestamp(3) with time zone",
        "timestamptz(3)",
        ["2024-07-01 00:00:00.25 +08:00", "1850-01-01 00:00:00 +08:00"],
    ),
]
PAIRS = [
    (f"CAST({ours} AS {shape})", f"{theirs}::{their_shape}")
    for ty, their_ty, texts in CASTS
    for listed in [", ".join(f"'{text}'" for text in texts)]
    for ours, shape, theirs, their_shape in [
        *((f"'{text}'", ty, f"'{text}'", their_ty) for text in texts),
        ("NULL", ty, "NULL", their_ty),
        ("ARRAY[]", f"array({ty})", "'{}'", f"{their_ty}[]"),
        (f"ARRAY[{listed}, NULL]", f"array({ty})", f"ARRAY[{listed}, NULL]", f"{their_ty}[]"),
    ]
] + [
    ("NULL", "NULL::text"),
    ("TIME '01:02:03.5+05:30'", "'01:02:03.5+05:30'::timetz(1)"),
    ("X'00ff'", "'\\x00ff'::bytea"),
    ("JSON '{\"a\":[1,null]}'", "'{\"a\":[1,null]}'::json"),
    ("DATE '-0043-03-15'", "'0044-03-15 BC'::date"),
    ("DATE '12345-01-01'", "'12345-01-01'::date"),
    ("TIMESTAMP '0000-01-01 01:02:03'", "'0001-01-01 01:02:03 BC'::timestamp(0)"),
    ("INTERVAL '1-2' YEAR TO MONTH", "'1 year 2 months'::interval"),
    ("INTERVAL -'13' MONTH", "'-13 months'::interval"),
    ("INTERVAL '0' DAY", "'0 days'::interval"),
    ("INTERVAL '1' DAY", "'1 day'::interval"),
    ("INTERVAL '3 04:05:06.007' DAY TO SECOND", "'3 days 04:05:06.007'::interval"),
    ("INTERVAL -'1 00:00:10' DAY TO SECOND", "'-1 day -10 seconds'::interval"),
]

PARAMETERS = [
    (True, "boolean"),
    (-7, "smallint"),
    (2**31 - 1, "integer"),
    (-(2**63), "bigint"),
    (1e-300, "double"),
    (float("inf"), "double"),
    (Decimal("0"), "decimal(1,0)"),
    (Decimal("-12.30"), "decimal(4,2)"),
    (Decimal("0.00001"), "decimal(5,5)"),
    (Decimal("1E+8"), "decimal(9,0)"),
    (Decimal(DIGITS), "decimal(38,0)"),
    (Decimal(f"0.{DIGITS}"), "decimal(38,38)"),
    (" it's'); -- é ", "varchar"),
    (b"\x00\\\xff", "varbinary"),
    (UUID(UUID_TEXT), "uuid"),
    (date(1, 1, 1), "date"),
    (time(23, 59, 59, 999999), "time(6)"),
    (time(1, 2, 3, tzinfo=timezone(timedelta(hours=-9.5))), "time(6) with time zone"),
    (datetime(1969, 12, 31, 23, 59, 59, 1), "timestamp(6)"),
    (datetime(2024, 1, 1, tzinfo=timezone(timedelta(hours=8))), "timestamp(6) with time zone"),
    (timedelta(days=-3, milliseconds=7), "interval day to second"),
    ([1, None, -3], "array(smallint)"),
    ([Decimal("100"), Decimal("0.25")], "array(decimal(5,2))"),
    ([date(2024, 1, 31)], "array(date)"),
]


@pytest.fixture
def ours(cluster):
    with connect(cluster) as connection:
        yield connection


def on_the_wire(connection, expressions, result_format):
    sql = f"SELECT {', '.join(expressions)}".encode()
    result = connection.pgconn.exec_params(sql, [], result_format=result_format)
    assert result.error_message == b""
    return [
        (result.ftype(at), result.fmod(at), result.fsize(at), result.get_value(0, at))
        for at in range(result.nfields)
    ]


@pytest.mark.parametrize("zone", ["UTC", "America/St_Johns"])
@pytest.mark.parametrize("result_format", psycopg.pq.Format)
def test_types_and_bytes_are_those_of_postgresql(ours, postgresql, result_format, zone):
    answers = []
    for connection, expressions in zip((ours, postgresql), zip(*PAIRS, strict=True), strict=True):
        connection.execute(f"SET TIME ZONE '{zone}'")
        fields = on_the_wire(connection, expressions, result_format)
        answers.append(dict(zip((sql for sql, _ in PAIRS), fields, strict=True)))
    assert answers[0] == answers[1]


@pytest.mark.parametrize("result_format", psycopg.pq.Format)
def test_what_postgresql_has_no_type_for_is_json(ours, result_format):
    sql = "MAP(ARRAY[1], ARRAY['é']), ROW(1, NULL), ARRAY[ARRAY[1], ARRAY[], NULL]"
    fields = on_the_wire(ours, [sql], result_format)
    assert {oid for oid, *_ in fields} == {psycopg.postgres.types["json"].oid}
    assert [json.loads(value) for *_, value in fields] == [{"1": "é"}, [1, None], [[1], [], None]]


@pytest.mark.parametrize("placeholder", ["%(v)t", "%(v)b"])
def test_parameters_keep_their_values_and_types(ours, placeholder):
    for value, ty in PARAMETERS:
        row = ours.execute(f"SELECT {placeholder}, typeof({placeholder})", {"v": value}).fetchone()
        assert row == (value, ty)


def test_an_untyped_parameter_takes_the_type_of_its_place(ours):
    sql = "SELECT orderkey FROM orders WHERE orderdate = %s AND totalprice > %s ORDER BY 1 LIMIT %s"
    literal = sql % ("DATE '1996-01-02'", "1000.5", "2")
    expected = ours.execute(literal).fetchall()
    assert len(expected) == 2
    assert ours.execute(sql, ["1996-01-02", "1000.5", "2"]).fetchall() == expected
    texts = ["a,b", "", None, 'q"\\', "NULL"]
    assert ours.execute("SELECT coalesce(%s, ARRAY['x'])", [texts]).fetchone() == (texts,)
    sql = "SELECT 1.5 = %s, DATE '2024-01-31' < %s, %s IS NULL"
    assert ours.execute(sql, ["1.54", "2024-01-31 10:00", None]).fetchone() == (False, True, True)


def test_a_time_with_no_offset_is_in_the_zone_of_the_session(ours):
    ours.execute("SET TIME ZONE 'Asia/Tokyo'")
    sql = "SELECT coalesce(%s, now())"
    assert ours.execute(sql, ["2024-01-01 09:00"]).fetchone() == (datetime(2024, 1, 1, tzinfo=UTC),)


@pytest.mark.parametrize("placeholder", ["%t", "%b"])
@pytest.mark.parametrize(
    "value",
    [
        Decimal("NaN"),
        Decimal(f"{DIGITS}9"),
        Decimal("1E-39"),
        timedelta(microseconds=1),
        [[1], [2]],
    ],
    ids=str,
)
def test_a_parameter_that_trino_cannot_hold_is_refused(ours, placeholder, value):
    with pytest.raises(psycopg.DataError, match=r"Parameter \$1 is not a valid"):
        ours.execute(f"SELECT {placeholder}", [value])
