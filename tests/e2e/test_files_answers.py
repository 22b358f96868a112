"""Inputs on which engines have given wrong answers, with each optimisation on and off."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from itertools import product

import pyarrow as pa
import pytest

from bench import duck
from files_catalog import serve, write_parquet

NAN = float("nan")

# The answers follow from SQL's rules: NULL is not distinct from NULL, and NaN equals nothing.
CASES = [
    ("SELECT count(*) FROM f JOIN g ON f.k IS NOT DISTINCT FROM g.k", [(2,)]),
    ("SELECT k FROM f WHERE k NOT IN (SELECT k FROM g)", []),
    (
        "SELECT r.id, s.oid FROM r JOIN (SELECT o.id AS oid, r2.id FROM o LEFT JOIN r r2"
        " ON o.ref = r2.id GROUP BY o.id, r2.id) s ON r.id = s.id",
        [(20, 1)],
    ),
    ("SELECT is_nan(x) FROM nans ORDER BY 1", [(False,), (True,)]),
    ("SELECT count(*) FROM nans WHERE x = 4", [(1,)]),
    ("SELECT count(*) FROM nans WHERE x <> 4", [(1,)]),
    ("SELECT count(*) FROM nans WHERE NOT (x < 5)", [(1,)]),
    ("SELECT count(*) FROM nans a JOIN nans b ON a.x = b.x", [(1,)]),
    ("SELECT is_nan(x) FROM (SELECT x FROM late_nan ORDER BY x DESC LIMIT 1)", [(True,)]),
    ("SELECT count(*) FROM zeros WHERE x = 0e0", [(2,)]),
    ("SELECT count(*) FROM zeros WHERE x >= 0e0 AND x <= -0e0", [(2,)]),
    *(
        case
        for table in ("by_integer", "by_text")
        for case in [
            (f"SELECT id FROM {table} WHERE p IS NULL", [(2,)]),
            (f"SELECT count(p) FROM {table}", [(1,)]),
            (f"SELECT id FROM {table} WHERE p IS NOT NULL", [(1,)]),
        ]
    ),
    ("SELECT id FROM by_integer JOIN g ON p IS NOT DISTINCT FROM k", [(2,)]),
    (
        "SELECT CAST(ts AS varchar) FROM int96 ORDER BY ts",
        [
            ("0001-01-01 00:00:00.000000",),
            ("2024-05-06 07:08:09.000000",),
            ("9999-12-31 00:00:00.000000",),
        ],
    ),
    ("SELECT count(*) FROM int96 WHERE ts > TIMESTAMP '2100-01-01 00:00:00'", [(1,)]),
]

FILTERS = [
    "i = 17",
    "i <> 3",
    "i > 16.5",
    "i < 3000000000",
    "i IN (3, 25, NULL)",
    f"i IN ({', '.join(map(str, range(20, 60)))})",
    "i NOT IN (3, 25)",
    "i IS NULL",
    "i IS NULL OR i > 37",
    "i IS DISTINCT FROM 5",
    "NOT (i BETWEEN 5 AND 35)",
    "CAST(i - 2 AS boolean) = false",
    "CAST(signed AS boolean) = false",
    "unsigned >= 2147483660",
    "d < 1.255",
    "d >= 1.25",
    "CAST(d AS integer) = 3",
    "x > 7.6e0",
    "x <= 2.5e0",
    "x <> 0.25e0",
    "t > 'é'",
    "t LIKE 'k1%'",
    "t LIKE 'k!_%' ESCAPE '!'",
    "t NOT LIKE 'k1%'",
    "flag",
    "NOT flag",
    "day >= TIMESTAMP '2024-01-09 00:00:01'",
    "millis < TIMESTAMP '1970-01-01 00:00:00.004500'",
    "millis > TIMESTAMP '1969-12-31 23:59:59.995500'",
    "instant = TIMESTAMP '2024-01-01 14:00:00 +02:00'",
    "added IS NULL",
    "added = 1 OR i = 2",
]


def sorted_columns(ids, integer, scale):
    """Row groups of four such rows have narrow bounds, so a filter that prunes wrongly shows."""
    return {
        "id": ids,
        "i": pa.array([None if n % 7 == 0 else n for n in ids], integer),
        "signed": [n % 4 - 1 for n in ids],
        "unsigned": pa.array([2**31 - 10 + n for n in ids], pa.uint32()),
        "d": pa.array([Decimal(n) / 4 for n in ids], pa.decimal128(9, scale)),
        "x": [n / 4 for n in ids],
        "t": [("k", "k_", "z", "é")[n // 10] + str(n + 8) for n in ids],
        "flag": [n < 14 for n in ids],
        "day": [date(2024, 1, 1) + timedelta(n) for n in ids],
        "millis": pa.array([n - 20 for n in ids], pa.timestamp("ms")),
        "instant": [datetime(2024, 1, 1, tzinfo=UTC) + timedelta(hours=n) for n in ids],
    }


@pytest.fixture(scope="module")
def files(binary, tmp_path_factory):
    with serve(binary, tmp_path_factory.mktemp("files"), workers=2) as files:
        folder = files.folder
        write_parquet(folder / "f.parquet", {"k": [1, 2, None]}, row_group_size=1)
        write_parquet(folder / "g.parquet", {"k": [2, None]}, row_group_size=1)
        write_parquet(folder / "o.parquet", {"id": [1, 2], "ref": [20, 30]})
        write_parquet(folder / "r.parquet", {"id": [20]})
        write_parquet(folder / "nans.parquet", {"x": [4.0, NAN]})
        late_nan = {"x": [9.0] * 60 + [1.0, NAN]}
        write_parquet(folder / "late_nan.parquet", late_nan, row_group_size=2)
        write_parquet(folder / "zeros.parquet", {"x": [-0.0, 0.0, 1.0]}, row_group_size=1)
        for table, value in [("by_integer", "7"), ("by_text", "seven")]:
            write_parquet(folder / table / f"p={value}/a.parquet", {"id": [1]})
            write_parquet(folder / table / "p=__HIVE_DEFAULT_PARTITION__/a.parquet", {"id": [2]})
        moments = [datetime(9999, 12, 31), datetime(1, 1, 1), datetime(2024, 5, 6, 7, 8, 9)]
        int96 = {"use_deprecated_int96_timestamps": True, "store_schema": False}
        write_parquet(folder / "int96.parquet", {"ts": moments}, **int96)

        options = {"row_group_size": 4, "write_page_index": True}
        older = sorted_columns(list(range(20)), pa.int16(), 2)
        newer = sorted_columns(list(range(20, 40)), pa.int32(), 3) | {"added": [1, None] * 10}
        write_parquet(folder / "sorted/older.parquet", older, **options)
        write_parquet(folder / "sorted/newer.parquet", newer, **options)
        yield files


@pytest.mark.parametrize(("pushdown", "dynamic"), list(product([True, False], repeat=2)))
@pytest.mark.parametrize("where", ["in process", "cluster"])
def test_known_faults_of_other_engines(files, where, pushdown, dynamic):
    session = {"pushdown_enabled": pushdown, "enable_dynamic_filtering": dynamic}
    if where == "cluster":
        answers = [(sql, files.rows(sql, force_distributed=True, **session)) for sql, _ in CASES]
    else:
        answers = [(sql, files.rows_in_process(sql, **session)) for sql, _ in CASES]
    assert answers == CASES


@pytest.mark.parametrize("condition", FILTERS)
def test_pruning_loses_no_row(files, condition):
    with duck.connect() as oracle:
        oracle.read_parquet(f"{files.folder}/sorted/*", union_by_name=True).create_view("stored")
        oracle.execute("CREATE TABLE sorted AS FROM stored")
        zoned = condition.replace("instant = TIMESTAMP", "instant = TIMESTAMPTZ").replace(" +", "+")
        expected = oracle.execute(f"SELECT id FROM sorted WHERE {zoned} ORDER BY id").fetchall()
    assert expected
    sql = f"SELECT id FROM sorted WHERE {condition} ORDER BY id"
    assert files.rows(sql) == expected
    assert files.rows(sql, pushdown_enabled=False) == expected


@pytest.mark.parametrize("pushdown", [True, False])
def test_nanoseconds_are_cut_to_the_microsecond_before_them(files, pushdown):
    nanoseconds = {"ts": pa.array([-1, 1000, 1999, 2000], pa.timestamp("ns"))}
    write_parquet(files.folder / "nanos.parquet", nanoseconds, row_group_size=1)
    for op, count in [("=", 2), ("<=", 3), ("<", 1), (">", 1), (">=", 3), ("<>", 2)]:
        sql = f"SELECT count(*) FROM nanos WHERE ts {op} TIMESTAMP '1970-01-01 00:00:00.000001'"
        assert files.rows(sql, pushdown_enabled=pushdown) == [(count,)], op
    assert files.rows("SELECT min(ts) FROM nanos") == [
        (datetime(1969, 12, 31, 23, 59, 59, 999999),)
    ]
