"""Hive tables over files that other programs wrote."""

import bz2
import gzip
import itertools
import operator
import random
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
import zstandard
from pyarrow import orc

from bench.cluster import Cluster
from files_catalog import write_bytes, write_parquet
from lake_catalog import Catalog


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("hive")


@pytest.fixture(scope="module")
def hive(binary, folder):
    catalogs = {"hive": {"connector.name": "hive", "hive.max-split-size": "4kB"}}
    with Cluster(binary, folder, catalogs, workers=2) as cluster:
        yield Catalog(cluster.coordinator.port, "hive").with_schema()


@pytest.fixture
def declare(hive, tmp_path):
    """Makes `t` an external table over the test's folder."""

    def declare(columns, options):
        hive.rows("DROP TABLE IF EXISTS t")
        hive.rows(f"CREATE TABLE t ({columns}) WITH ({options}, external_location = '{tmp_path}')")

    return declare


def test_parquet_columns_go_by_name_and_orc_columns_by_position(hive, declare, tmp_path):
    sql = "SELECT userid, qty FROM t WHERE userid = 7"
    write_parquet(tmp_path / "a", {"Qty": [3], "userId": [7]})
    declare("userid bigint, qty bigint", "format = 'PARQUET'")
    hive.check(sql, [(7, 3)])
    orc.write_table(pa.table({"_col0": [7], "_col1": [3]}), tmp_path / "a")
    declare("userid bigint, qty bigint", "format = 'ORC'")
    hive.check(sql, [(7, 3)])


@pytest.mark.parametrize("codec", ["uncompressed", "zlib", "snappy", "lz4", "zstd", "PARQUET"])
def test_nested_widened_and_added_columns(hive, declare, tmp_path, codec):
    at = datetime(1989, 7, 20, 20, 17, 40, 123000)
    columns = {
        "n": pa.array([1, None], pa.int16()),
        "x": pa.array([1.5, None], pa.float32()),
        "price": pa.array([Decimal("-1.25"), None], pa.decimal128(5, 2)),
        "day": [date(1900, 1, 1), None],
        "ts": pa.array([at, None], pa.timestamp("ns")),
        "xs": [[{"A": 1, "b": "x"}, None], None],
        "m": pa.array([[("k", [1])], None], pa.map_(pa.string(), pa.list_(pa.int32()))),
    }
    if codec == "PARQUET":
        write_parquet(tmp_path / "a", columns, use_deprecated_int96_timestamps=True)
    else:
        orc.write_table(pa.table(columns), tmp_path / "a", compression=codec)
    for ignored in ("_SUCCESS", ".a.crc", "_temporary/b"):
        write_bytes(tmp_path / ignored, "no data")
    write_bytes(tmp_path / "empty", "")
    declare(
        """n bigint, x double, price decimal(12, 3), day date, ts timestamp,
           xs array(row(a bigint, b varchar, c date)), m map(varchar, array(bigint)),
           added varchar""",
        f"format = '{codec if codec == 'PARQUET' else 'ORC'}'",
    )
    first = (1, 1.5, Decimal("-1.250"), date(1900, 1, 1), at, [(1, "x", None), None], {"k": [1]})
    hive.check("SELECT * FROM t ORDER BY n", [(*first, None), (None,) * 8])
    filters = [
        "n = 1",
        "x = 1.5",
        "price = -1.25",
        "day < DATE '1950-01-01'",
        f"ts = TIMESTAMP '{at}'",
    ]
    hive.check(f"SELECT n FROM t WHERE {' AND '.join(filters)} AND added IS NULL", [(1,)])


@pytest.mark.parametrize(
    ("version", "codec"),
    [("0.11", "zlib"), ("0.12", "zlib"), ("0.12", "zstd"), ("0.12", "uncompressed")],
)
def test_every_orc_encoding_by_both_decoders(hive, declare, tmp_path, version, codec):
    chance, numbers = random.Random(version + codec), []
    for bits in range(1, 64):
        base, count = chance.randrange(-(2**bits), 2**bits) // 2, chance.randrange(1, 700)
        steps = [chance.randrange(2**bits // 2000 + 2) for _ in range(count)]
        numbers += [base] * chance.randrange(1, 14)
        numbers += [chance.randrange(-(2**bits), 2**bits) for _ in steps]
        numbers += itertools.accumulate(
            steps, operator.sub if bits % 2 else operator.add, initial=base
        )
        numbers += [
            base // 9 + chance.randrange(2**bits // 2 if n % 40 == 9 else 5) for n in range(600)
        ]
        numbers += [None] * chance.choice([0, 1, 3000])

    def column(convert, ty):
        return pa.array([None if n is None else convert(n) for n in numbers], ty)

    columns = {
        "id": range(len(numbers)),
        "big": column(int, pa.int64()),
        "small": column(lambda n: n % 2**16 - 2**15, pa.int16()),
        "day": column(lambda n: n % 60_000 - 20_000, pa.date32()),
        "price": column(lambda n: Decimal(n // 10).scaleb(-2), pa.decimal128(18, 2)),
        "wide": column(lambda n: Decimal(n * 100_000_007), pa.decimal128(38, 0)),
        "word": column(lambda n: "é" * (n % 15), pa.string()),
        "text": column(lambda n: f"{n} ü", pa.string()),
    }
    rows, options = pa.table(columns), {"compression": codec, "dictionary_key_size_threshold": 0.1}
    orc.write_table(rows, tmp_path / "a", file_version=version, row_index_stride=1001, **options)
    declare(
        """id bigint, big bigint, small smallint, day date, price decimal(18, 2),
           wide decimal(38, 0), word varchar, text varchar""",
        "format = 'ORC'",
    )
    expected = [tuple(row.values()) for row in rows.to_pylist()]
    assert hive.rows("SELECT * FROM t ORDER BY id") == expected
    for own in (True, False):
        sql = "SELECT * FROM t WHERE id BETWEEN 50500 AND 53000 ORDER BY id"
        assert hive.rows(sql, selective_reading_enabled=own) == expected[50_500:53_001]


def test_orc_stripes_and_row_groups_are_pruned(hive, declare, tmp_path):
    ids = range(100_000)
    rows = pa.table({"id": ids, "text": [f"{n:07}" if n % 9 else None for n in ids]})
    orc.write_table(rows, tmp_path / "a", stripe_size=200_000, row_index_stride=1000)
    assert orc.ORCFile(tmp_path / "a").nstripes > 2
    declare("id bigint, text varchar", "format = 'ORC'")
    for condition in ("id = 54321", "text = '0054321'"):
        stats = hive.check(f"SELECT * FROM t WHERE {condition}", [(54321, "0054321")])
        assert stats["processedRows"] <= 1000
    hive.check("SELECT count(*), count(text) FROM t WHERE id >= 99990", [(10, 8)])
    hive.check("SELECT count(*) FROM t WHERE text IS NULL", [(11112,)])


@pytest.mark.parametrize("version", ["0.11", "0.12"])
@pytest.mark.parametrize("shape", ["scattered", "same", "falling", "outliers"])
def test_orc_fractions_before_1970_are_never_misread(hive, declare, tmp_path, version, shape):
    chance = random.Random(shape)
    fractions = {
        "scattered": [chance.randrange(10**9) for _ in range(900)],
        "same": [5000] * 5,
        "falling": [901 - n * n // 900 - n % 2 for n in range(900)] + [81, 61, 41, 21, 1],
        "outliers": [chance.randrange(9) if n % 50 else 999_999_999 for n in range(900)],
    }[shape]
    declare("ts timestamp", "format = 'ORC'")
    for last in (1, -19):
        column = pa.array([-(10**18), *fractions, last], pa.timestamp("ns"))
        orc.write_table(pa.table({"ts": column}), tmp_path / "a", file_version=version)
        if last > 0:
            assert hive.value("SELECT year(max(ts)) FROM t") == 1970
        else:
            hive.assert_fails("SELECT max(ts) FROM t", "HIVE_BAD_DATA", "negative fraction")


@pytest.mark.parametrize("kind", ["ORC", "PARQUET"])
def test_a_damaged_file_is_named(hive, declare, tmp_path, kind):
    file, rows = tmp_path / "harmed", pa.table({"id": range(5000)})
    orc.write_table(rows, file) if kind == "ORC" else write_parquet(file, rows)
    file.write_bytes(file.read_bytes()[:-9])
    declare("id bigint", f"format = '{kind}'")
    hive.assert_fails("SELECT sum(id) FROM t", "HIVE_BAD_DATA", "harmed")


def test_a_header_is_skipped_once_in_each_file(hive, declare, tmp_path):
    for name in "ab":
        write_bytes(tmp_path / name, "id\n" + "".join(f"{n}\n" for n in range(1, 5001)))
    declare("id bigint", "format = 'TEXTFILE', skip_header_line_count = 1")
    stats = hive.check("SELECT count(*), sum(id) FROM t", [(10_000, 25_005_000)])
    assert stats["totalSplits"] > 10


def test_an_empty_line_counts_toward_the_footer(hive, declare, tmp_path):
    write_bytes(tmp_path / "a", "1,2\n\n3,4\n\nTotal,6\n")
    declare("a varchar, b varchar", "format = 'CSV', skip_footer_line_count = 2")
    hive.check("SELECT * FROM t ORDER BY a", [("1", "2"), ("3", "4")])


def test_escapes_null_marks_and_short_lines(hive, declare, tmp_path):
    write_bytes(tmp_path / "a", '1,x\\,y\n2,x\\\\y\n3,\\N\n4,\n5\n6,"q"\n')
    marks = "textfile_field_separator = ',', textfile_field_separator_escape = '\\'"
    declare("id int, s varchar", f"format = 'TEXTFILE', {marks}")
    expected = ["x,y", "x\\y", None, "", None, '"q"']
    hive.check("SELECT s FROM t ORDER BY id", [(value,) for value in expected])


def test_compressed_text_with_nested_values(hive, declare, tmp_path):
    line = b"1\x01a\x02b\x01k\x037\x012024-02-29 01:02:03.456\r\n"
    codecs = {"": bytes, ".gz": gzip.compress, ".bz2": bz2.compress, ".zst": zstandard.compress}
    for extension, compress in codecs.items():
        write_bytes(tmp_path / f"a{extension}", compress(line))
    declare("id int, xs array(varchar), m map(varchar, int), ts timestamp", "format = 'TEXTFILE'")
    row = (1, ["a", "b"], {"k": 7}, datetime(2024, 2, 29, 1, 2, 3, 456000))
    hive.check("SELECT * FROM t", [row] * len(codecs))
    write_bytes(tmp_path / "cut.gz", gzip.compress(line * 50)[:-12])
    hive.assert_fails("SELECT * FROM t", "HIVE_BAD_DATA", "cut.gz")


def test_csv_and_json(hive, declare, tmp_path):
    write_bytes(tmp_path / "a", '\ufeffid,note\r\n1,"a, ""b"""\r\n2,\r\n')
    declare("id varchar, note varchar", "format = 'CSV', skip_header_line_count = 1")
    hive.check("SELECT * FROM t ORDER BY id", [("1", 'a, "b"'), ("2", "")])
    write_bytes(tmp_path / "a", '{"ID": 1, "r": {"xs": [1.5]}, "more": 0}\n\n{"id": 2}\n')
    declare("id int, r row(xs array(double))", "format = 'JSON'")
    hive.check("SELECT * FROM t ORDER BY id", [(1, ([1.5],)), (2, None)])


@pytest.mark.parametrize(
    ("text", "cause", "as_hive_reads_it"),
    [
        ("1,x\n", "'x'", [(1, None)]),
        ("1;2\n", "separated by ';'", [(None, None)]),
        ("a,b\n1,2\n", "header", [(1, 2), (None, None)]),
    ],
)
def test_text_that_does_not_fit_is_named(hive, declare, tmp_path, text, cause, as_hive_reads_it):
    write_bytes(tmp_path / "odd", text)
    declare("a int, b int", "format = 'TEXTFILE', textfile_field_separator = ','")
    hive.assert_fails("SELECT * FROM t", "HIVE_BAD_DATA", "odd", cause, "malformed_text")
    assert hive.rows("SELECT * FROM t ORDER BY a", _malformed_text="NULL") == as_hive_reads_it


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a;b\n1,5;2\n", "separated by ';'"),
        ("a, b\n1, 2\n", "a space follows"),
        ("b,a\n1,2\n", "the header has 'b' as column 1"),
        ("a,b\n,$\n1,2\n", "units"),
        ("a,b\n" + "x,2\n" * 3000 + "Total,6000\n", "totals"),
    ],
    ids=range(5),
)
def test_a_spreadsheet_is_not_misread(hive, declare, tmp_path, text, cause):
    write_bytes(tmp_path / "odd", text)
    declare("a varchar, b varchar", "format = 'CSV', skip_header_line_count = 1")
    hive.assert_fails("SELECT * FROM t", "HIVE_BAD_DATA", "odd", cause)
    assert len(hive.rows("SELECT * FROM t", _malformed_text="NULL")) == text.count("\n") - 1


def test_decimals_in_text_are_rounded_and_may_have_exponents(hive, declare, tmp_path):
    write_bytes(tmp_path / "a", "1.2345E+03\n-1.005\n1005e-3\n-5E-3\n")
    declare("x decimal(8, 2)", "format = 'TEXTFILE'")
    expected = [(Decimal(it),) for it in ("-1.01", "-0.01", "1.01", "1234.50")]
    hive.check("SELECT x FROM t ORDER BY x", expected)


def test_partitions_are_found_escaped_and_pruned(hive, declare, tmp_path, tmp_path_factory):
    folders = {1: "a%2Fb%3Dc", 2: "__HIVE_DEFAULT_PARTITION__", 3: "plain"}
    for id, folder in folders.items():
        write_parquet(tmp_path / f"k={folder}/day=2024-01-0{id}/f", {"id": [id]})
    declare("id bigint, k varchar, day date", "partitioned_by = ARRAY['k', 'day']")
    assert hive.rows("SELECT * FROM t") == []
    hive.rows("CALL system.sync_partition_metadata('s', 't', 'FULL')")
    hive.check("SELECT id, k FROM t ORDER BY id", [(1, "a/b=c"), (2, None), (3, "plain")])
    hive.check('SELECT day FROM "t$partitions" WHERE k IS NULL', [(date(2024, 1, 2),)])
    stats = hive.check("""SELECT "$path" LIKE '%/k=a%/f' FROM t WHERE k = 'a/b=c'""", [(True,)])
    assert stats["totalSplits"] == 1

    elsewhere = write_parquet(tmp_path_factory.mktemp("elsewhere") / "f", {"id": [4]}).parent
    values = "ARRAY['k', 'day'], ARRAY['far', '2024-01-04']"
    hive.rows(f"CALL system.register_partition('s', 't', {values}, '{elsewhere}')")
    lost = tmp_path / "k=plain/day=2024-01-03"
    (lost / "f").unlink()
    lost.rmdir()
    hive.assert_fails("SELECT * FROM t", "HIVE_FILESYSTEM_ERROR", "k=plain")
    hive.rows("CALL system.sync_partition_metadata('s', 't', 'DROP')")
    hive.check("SELECT id FROM t WHERE day > DATE '2024-01-01' ORDER BY id", [(2,), (4,)])


def test_small_files_share_splits(hive, declare, tmp_path):
    for id in range(200):
        write_bytes(tmp_path / f"{id}", f"{id}\n")
    declare("id int", "format = 'TEXTFILE'")
    assert hive.check("SELECT sum(id) FROM t", [(19_900,)])["totalSplits"] <= 8


def test_a_table_cannot_show_the_configuration(hive, folder):
    etc = folder / "coordinator" / "catalog"
    sql = f"CREATE TABLE peek (a varchar) WITH (format = 'TEXTFILE', external_location = '{etc}')"
    hive.assert_fails(sql, "PERMISSION_DENIED")
