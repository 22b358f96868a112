"""How folders become tables, and how Parquet files that differ or are damaged are read."""

import json
import os
import subprocess
from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

import pyarrow as pa
import pytest
from trino.exceptions import TrinoExternalError, TrinoUserError

from bench import duck
from bench.cluster import write_etc
from files_catalog import serve, write_bytes, write_parquet

MISMATCH = "HIVE_PARTITION_SCHEMA_MISMATCH"
MOMENT = datetime(2024, 5, 6, 7, 8, 9, 123000)
ID = UUID("0f8fad5b-d9cb-469f-a165-70867728950e")

TYPES = [
    (pa.bool_(), True, "boolean"),
    (pa.int8(), -128, "tinyint"),
    (pa.uint8(), 255, "smallint"),
    (pa.uint16(), 65535, "integer"),
    (pa.uint32(), 2**32 - 1, "bigint"),
    (pa.uint64(), 2**64 - 1, "decimal(20,0)"),
    (pa.float16(), 1.5, "real"),
    (pa.float64(), 0.1, "double"),
    (pa.decimal128(5, 2), Decimal("-1.25"), "decimal(5,2)"),
    (pa.decimal256(38, 1), Decimal("9" * 37 + ".5"), "decimal(38,1)"),
    (pa.large_string(), "longer than twelve bytes ü", "varchar"),
    (pa.dictionary(pa.int8(), pa.string()), "a", "varchar"),
    (pa.binary(2), b"\xff\x00", "varbinary"),
    (pa.date32(), date(1969, 12, 31), "date"),
    (pa.time32("ms"), MOMENT.time(), "time(3)"),
    (pa.time64("ns"), time(1, 2, 3, 4), "time(6)"),
    (pa.timestamp("ms"), MOMENT, "timestamp(3)"),
    (pa.timestamp("ns", "Asia/Tokyo"), MOMENT.replace(tzinfo=UTC), "timestamp(6) with time zone"),
    (pa.json_(), '{"a":1}', "json"),
    (pa.large_list(pa.string()), ["a", None], "array(varchar)"),
    (pa.map_(pa.string(), pa.list_(pa.uint8())), {"a": [1]}, "map(varchar, array(smallint))"),
]


@pytest.fixture(scope="module")
def files(binary, tmp_path_factory):
    small_sample = {"schema.sample-files": 1}
    with serve(binary, tmp_path_factory.mktemp("files"), small_sample=small_sample) as files:
        yield files


def test_each_parquet_type_has_its_sql_type(files):
    columns = {f"c{n}": pa.array([value, None], ty) for n, (ty, value, _) in enumerate(TYPES)}
    write_parquet(files.folder / "types.parquet", columns)
    assert [ty for _, ty in files.columns("types")] == [ty for _, _, ty in TYPES]
    values = tuple(value for _, value, _ in TYPES)
    assert files.rows("SELECT * FROM types ORDER BY c0") == [values, (None,) * len(TYPES)]


def test_types_that_duckdb_writes(files):
    with duck.connect() as writer:
        row = f"'{ID}'::UUID id, {{'N': 1, 'tags': ['x']}} nested, INTERVAL 1 MONTH span"
        writer.execute(f"COPY (SELECT {row}) TO '{files.folder}/duck.parquet'")
    assert files.columns("duck")[:2] == [
        ("id", "uuid"),
        ("nested", "row(n integer, tags array(varchar))"),
    ]
    assert files.rows("SELECT id, nested.n, nested.tags FROM duck") == [(ID, 1, ["x"])]
    files.assert_fails("SELECT span FROM duck", "NOT_SUPPORTED", "duck.parquet", "'span'")


def test_files_may_differ_in_order_case_columns_and_width(files):
    older = {"ID": pa.array([1], pa.int32()), "Size": [2], "part": [{"a": 1}], "gone": ["x"]}
    newer = {"part": [{"b": "y", "A": 2}], "size": [2.5], "id": [2**40], "gone": [None]}
    write_parquet(files.folder / "evolved/1.parquet", older)
    write_parquet(files.folder / "evolved/2.parquet", newer | {"added": [True]})
    assert files.rows("SELECT id, size, part.a, part.b, gone, added FROM evolved ORDER BY id") == [
        (1, 2.0, 1, None, "x", None),
        (2**40, 2.5, 2, "y", None, True),
    ]


def test_a_column_whose_files_disagree_fails_alone(files):
    write_parquet(files.folder / "clash/1.parquet", {"id": [1], "v": [1], "n": [2**53 + 1]})
    write_parquet(files.folder / "clash/2.parquet", {"id": [2], "v": ["a"], "n": [0.5]})
    assert files.rows("SELECT sum(id) FROM clash") == [(3,)]
    files.assert_fails("SELECT v FROM clash WHERE v = 1", MISMATCH, "2.parquet", "'v'", "varchar")
    files.assert_fails("SELECT n FROM clash", "HIVE_BAD_DATA", "1.parquet", "'n'")


def test_a_column_outside_the_sample_is_not_dropped_silently(files):
    write_parquet(files.folder / "grown/1.parquet", {"a": [1], "b": [1]})
    write_parquet(files.folder / "grown/2.parquet", {"a": [2], "b": [2], "c": [2]})
    assert files.rows("SELECT sum(a) FROM grown", catalog="small_sample") == [(3,)]
    words = ("2.parquet", "'c'", "schema.sample-files")
    files.assert_fails("SELECT * FROM grown", MISMATCH, *words, catalog="small_sample")


def test_a_rewritten_file_is_read_anew(files):
    path = files.folder / "rewritten.parquet"
    for value in (1, 2):
        write_parquet(path, {"v": [value]})
        os.utime(path, (0, 0))
        assert files.rows(f"SELECT v FROM rewritten WHERE v = {value}") == [(value,)]


def test_partition_keys_are_typed_and_unescaped(files):
    for folders in (
        "N=-1/day=2024-01-31/code=007/t=a%2Fb%3D%C3%BC",
        "n=10/day=1999-12-01/code=8/t=",
    ):
        write_parquet(files.folder / "keys" / folders / "000000_0", {"id": [1], "n": [0]})
    types = ["bigint", "bigint", "date", "varchar", "varchar"]
    assert [ty for _, ty in files.columns("keys")] == types
    assert files.rows("SELECT * FROM keys ORDER BY n") == [
        (1, -1, date(2024, 1, 31), "007", "a/b=ü"),
        (1, 10, date(1999, 12, 1), "8", ""),
    ]
    assert files.rows("SELECT n FROM keys WHERE t = 'a/b=ü' LIMIT 1") == [(-1,)]


def test_names_match_in_any_case_and_hidden_files_are_skipped(files):
    schema = files.folder.parent / "Shop"
    write_parquet(schema / "Orders.snappy.parquet", {"id": [1]})
    write_parquet(schema / "Items/a.parquet", {"id": [2]})
    for skipped in ("Items/_SUCCESS", "Items/.a.crc", "Items/_temporary/b.parquet", "notes.md"):
        write_bytes(schema / skipped, "x")
    write_bytes(schema / "Items/empty.parquet", "")
    assert ("shop",) in files.rows("SHOW SCHEMAS")
    assert files.rows("SHOW TABLES FROM shop") == [("items",), ("orders",)]
    assert files.rows("SELECT * FROM SHOP.orders, shop.ITEMS") == [(1, 2)]


@pytest.mark.parametrize(
    ("table", "paths", "error"),
    [
        ("twin", ("Twin.parquet", "twin.csv"), "AMBIGUOUS_NAME"),
        ("mixed", ("mixed/a.parquet", "mixed/b.csv"), "HIVE_UNSUPPORTED_FORMAT"),
        ("foreign_format", ("foreign_format/a.orc",), "HIVE_UNSUPPORTED_FORMAT"),
        ("uneven", ("uneven/p=1/a.parquet", "uneven/q=1/a.parquet"), MISMATCH),
    ],
)
def test_files_that_make_no_table_are_named(files, table, paths, error):
    for path in paths:
        write_parquet(files.folder / path, {"id": [1]})
    files.assert_fails(f"SELECT * FROM {table}", error, *paths)


def test_a_name_does_not_lead_out_of_the_root(files):
    outside = write_parquet(files.folder.parents[1] / "outside/a.parquet", {"id": [1]}).parent
    for name in ('"..".outside', 's."../../outside"', f's."{outside}"'):
        with pytest.raises(TrinoUserError, match="NOT_FOUND"):
            files.rows(f"SELECT * FROM {name}")


def test_a_damaged_file_fails_its_query_by_name(files):
    columns = {"id": list(range(300)), "t": [f"text {n % 9}" for n in range(300)]}
    path = files.folder / "damaged.parquet"
    intact = write_parquet(path, columns, compression="none", write_page_index=True).read_bytes()
    sql = "SELECT sum(id), max(t) FROM damaged WHERE id > 5"
    for content in (intact[:5], intact[: len(intact) // 2], intact[:-1], intact[1000:]):
        path.write_bytes(content)
        error = files.assert_fails(sql, "HIVE_BAD_DATA", "damaged.parquet", "Catalog 'files'")
        assert error.error_type == "EXTERNAL"

    # A file has no checksums, so some damage still decodes. The rest must name the file.
    failures = []
    for at in range(4, len(intact), 41):
        path.write_bytes(intact[:at] + b"\xff" * 8 + intact[at + 8 :])
        try:
            files.rows(sql)
        except TrinoExternalError as error:
            failures.append(error.message)
    assert len(failures) > 10
    assert all("damaged.parquet" in message for message in failures)


def test_a_path_is_a_table_in_process(binary, tmp_path):
    write_parquet(tmp_path / "Data/p=1/A.parquet", {"id": [5]})
    write_bytes(tmp_path / "b.csv", "id,name\n5,five\n")
    sql = (
        "SELECT p, name FROM 'Data' JOIN './b.csv' USING (id) JOIN 'Data/p=1/A.parquet' USING (id)"
    )
    command = [binary, "sql", "--format=json", "-e", sql]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert json.loads(done.stdout or "null") == {"p": 1, "name": "five"}, done.stderr


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({}, "'files.root' is required"),
        ({"files.root": "ftp://host/data"}, "'files.root' must be a path"),
        ({"files.root": ".", "s3.regoin": "x"}, "Did you mean 's3.region'"),
        ({"files.root": ".", "s3.aws-secret-key": "hush"}, "must be set together"),
        ({"files.root": ".", "csv.delimiter": "ab"}, "'csv.delimiter' must be"),
    ],
)
def test_a_wrong_key_is_named(binary, tmp_path, keys, words):
    etc = write_etc(tmp_path, {"lake": {"connector.name": "files", **keys}})
    command = [binary, "sql", "--etc", etc, "-e", "SELECT 1"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2
    assert "lake.properties" in done.stderr and words in done.stderr
    assert "hush" not in done.stderr
