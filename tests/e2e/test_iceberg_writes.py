"""Iceberg tables that Tributary writes, as PyIceberg reads them and as DuckDB would change them."""

import json
import struct
from pathlib import Path

import duckdb
import pyarrow.parquet as pq
import pytest

from iceberg_catalog import serve
from lake_catalog import EVERY_TYPE, WRITABLE, numbers


@pytest.fixture(scope="module")
def ice(binary, tmp_path_factory):
    with serve(binary, tmp_path_factory.mktemp("iceberg"), workers=2) as ice:
        yield ice


def paths(ice, table):
    files = ice.rows(f'SELECT file_path FROM "{table}$files" WHERE content = 0')
    return [Path(path.removeprefix("file://")) for (path,) in files]


@pytest.mark.parametrize("version", [1, 2])
def test_every_type_as_a_value_and_as_a_partition(ice, version):
    expected = ice.rows(f"{EVERY_TYPE} ORDER BY id")
    keys = ["flag", "small", "big", "single", "dbl", "price", "wide", "text", "bytes", "day"]
    keys += ["at", "r.b"]
    for name, partitioning in {f"plain{version}": [], f"keyed{version}": keys}.items():
        options = f"format_version = {version}, partitioning = ARRAY{partitioning}"
        assert ice.value(f"CREATE TABLE {name} WITH ({options}) AS {EVERY_TYPE}") == 3
        ice.check(f"SELECT * FROM {name} ORDER BY id", expected)
        assert [row[:13] for row in ice.peer_rows(name)] == [row[:13] for row in expected]
        # The peer prunes by the bounds and the partitions that were written.
        for row in expected[:2]:
            for column, value in {"small": row[2], "big": row[3], "text": f"'{row[8]}'"}.items():
                scan = {"row_filter": f"{column} = {value}", "selected_fields": ("id",)}
                assert ice.peer_rows(name, **scan) == [row[:1]]


def test_orc_files_have_bounds_too(ice):
    source = f"SELECT {WRITABLE['ORC']} FROM ({EVERY_TYPE})"
    for kind in ("ORC", "PARQUET"):
        options = f"format = '{kind}', partitioning = ARRAY['truncate(id, 9)']"
        ice.rows(f"CREATE TABLE bounds_{kind} WITH ({options}) AS {source}")
    sql = (
        'SELECT value_counts, null_value_counts, lower_bounds, upper_bounds FROM "bounds_{}$files"'
    )
    [figures] = ice.rows(sql.format("orc"))
    assert [figures] == ice.rows(sql.format("parquet"))
    assert (figures[2][7], figures[3][7]) == ("a text that is l", "a/b=c d%é")


def test_types_that_iceberg_lacks_are_widened_or_refused(ice):
    ice.rows(
        """CREATE TABLE widened AS SELECT TINYINT '1' AS a, CAST('x' AS varchar(3)) AS b,
           TIMESTAMP '2020-01-01 01:00:00 +01:00' AS c, TIME '01:02:03' AS d,
           UUID 'f79c3e09-677c-4bbd-a479-3f349cb785e7' AS e"""
    )
    described = [ty for _, ty, *_ in ice.rows("DESCRIBE widened")]
    assert described == ["integer", "varchar", "timestamp(6) with time zone", "time(6)", "uuid"]
    assert ice.peer_rows("widened") == ice.rows("SELECT * FROM widened")
    refused = {
        '("$path" varchar)': ("NOT_SUPPORTED", "reserved"),
        "(a array(int)) WITH (partitioning = ARRAY['a.element'])": ("INVALID_TABLE_PROPERTY",),
        "WITH (partitioning = ARRAY['truncate(a, 100000)']) AS SELECT -1.00 AS a": (
            "NOT_SUPPORTED",
            "range",
        ),
        "(a json)": ("NOT_SUPPORTED", "json"),
        "(a int) WITH (format = 'AVRO')": ("INVALID_TABLE_PROPERTY", "AVRO"),
        "(a int) WITH (format_version = 3)": ("INVALID_TABLE_PROPERTY", "1 or 2"),
        "(a int) WITH (partitioning = ARRAY['day(a)'])": ("INVALID_TABLE_PROPERTY", "partition"),
        "(a int) WITH (partitioning = ARRAY['bucket(a, 0)'])": ("INVALID_TABLE_PROPERTY", "a, 0"),
        "(a int) WITH (sorted_by = ARRAY['b'])": ("INVALID_TABLE_PROPERTY", "'b'"),
        "(a int) WITH (partitoning = ARRAY['a'])": ("INVALID_TABLE_PROPERTY", "'partitioning'"),
        "(a int) WITH (orc_bloom_filter_columns = ARRAY['a'])": ("NOT_SUPPORTED", "orc_bloom"),
        "WITH (format = 'ORC') AS SELECT ARRAY[1] AS a": ("NOT_SUPPORTED", "ORC", "'a'"),
    }
    for definition, error in refused.items():
        ice.assert_fails(f"CREATE TABLE refused {definition}", *error)
    assert not ice.peer.table_exists("s.refused")


CHANGES = [
    "DELETE FROM {t} WHERE id % 7 = 0",
    "UPDATE {t} SET part = part + 1, note = note || '!' WHERE id BETWEEN 100 AND 900",
    "DELETE FROM {t} WHERE part = 0",
    "DELETE FROM {t} WHERE id IN (SELECT id * 2 FROM {t} WHERE id < 50)",
    "UPDATE {t} SET note = NULL WHERE note LIKE '%5!'",
    """MERGE INTO {t} AS t USING (SELECT id * 3 AS id FROM {t} WHERE id % 5 = 1) AS s ON t.id = s.id
       WHEN MATCHED AND t.part = 1 THEN DELETE
       WHEN MATCHED THEN UPDATE SET note = 'merged'
       WHEN NOT MATCHED AND s.id % 2 = 0 THEN INSERT VALUES (s.id, 9, 'new')""",
    "DELETE FROM {t} WHERE id < 0",
    "INSERT INTO {t} (id, part) VALUES (-1, NULL)",
]


@pytest.mark.parametrize(
    "options",
    [
        "format = 'PARQUET'",
        "format = 'ORC', partitioning = ARRAY['part']",
        "partitioning = ARRAY['part', 'bucket(id, 3)'], sorted_by = ARRAY['note DESC']",
    ],
)
def test_rows_change_as_in_duckdb(ice, options):
    name, columns = (
        f"changed_{len(options)}",
        "id, id % 4 AS part, 'n' || CAST(id AS varchar) AS note",
    )
    peer = duckdb.connect()
    peer.execute(f"CREATE TABLE {name} AS SELECT {columns} FROM range(3000) AS r (id)")
    ice.rows(f"CREATE TABLE {name} WITH ({options}) AS SELECT {columns} FROM {numbers(3000)}")
    everything = f"SELECT * FROM {name} ORDER BY id"
    first = ice.rows(everything)
    for change in CHANGES:
        sql = change.format(t=name)
        assert ice.rows(sql) == peer.execute(sql).fetchall(), sql
        expected = peer.execute(everything).fetchall()
        ice.check(everything, expected)
        assert ice.value(f"SELECT count(*) FROM {name}") == len(expected)
    assert ice.peer_rows(name) == expected

    ice.rows(f"ALTER TABLE {name} EXECUTE optimize")
    assert ice.peer_rows(name) == ice.rows(everything) == expected
    assert ice.rows(f'SELECT DISTINCT content FROM "{name}$files"') == [(0,)]
    summary = ice.load(name).current_snapshot().summary
    assert (summary["total-records"], summary["total-delete-files"]) == (str(len(expected)), "0")

    start, *_, end = ice.snapshots(name)
    changes = f"TABLE(system.table_changes('s', '{name}', {start}, {end}))"
    replayed = set(first)
    for kind, *row in ice.rows(
        f"SELECT _change_type, id, part, note FROM {changes} ORDER BY _change_ordinal, 1"
    ):
        (replayed.add if kind == "insert" else replayed.remove)(tuple(row))
    assert replayed == set(expected)

    ice.rows(f"CALL system.rollback_to_snapshot('s', '{name}', {start})")
    assert ice.peer_rows(name) == ice.rows(everything) == first


def test_a_failed_write_changes_nothing(ice):
    ice.script(
        """CREATE TABLE strict (id bigint NOT NULL, n bigint);
           INSERT INTO strict VALUES (1, 1), (2, 0)"""
    )
    merge = "MERGE INTO strict USING (VALUES 1, 1) AS s (k) ON id = k WHEN MATCHED THEN DELETE"
    ice.assert_fails(merge, "MERGE_TARGET_ROW_MULTIPLE_MATCHES")
    ice.assert_fails("UPDATE strict SET id = NULL", "CONSTRAINT_VIOLATION", "id")
    ice.assert_fails("UPDATE strict SET n = 1 / n", "DIVISION_BY_ZERO")
    ice.assert_fails("INSERT OVERWRITE strict VALUES (3, 3)", "NOT_SUPPORTED", "OVERWRITE")
    ice.assert_fails('DELETE FROM "strict$files"', "NOT_SUPPORTED")
    ice.assert_fails("CREATE TABLE never AS SELECT 1 / n AS x FROM strict", "DIVISION_BY_ZERO")
    assert ice.peer_rows("strict") == [(1, 1), (2, 0)]
    assert not ice.peer.table_exists("s.never")


def test_format_1_loses_only_whole_files(ice):
    options = "format_version = 1, partitioning = ARRAY['k']"
    ice.rows(f"CREATE TABLE old WITH ({options}) AS SELECT id, id % 2 AS k FROM {numbers(4)}")
    ice.assert_fails("DELETE FROM old WHERE id = 1", "NOT_SUPPORTED", "format version 2")
    ice.script(
        """DELETE FROM old WHERE k = 0;
           ALTER TABLE old SET PROPERTIES partitioning = ARRAY['bucket(id, 2)'];
           INSERT INTO old VALUES (4, 0);
           ALTER TABLE old SET PROPERTIES format_version = 2;
           DELETE FROM old WHERE id = 1"""
    )
    assert ice.peer_rows("old") == ice.rows("SELECT * FROM old ORDER BY id") == [(3, 1), (4, 0)]


@pytest.mark.parametrize("version", [1, 2])
def test_tags_and_branches_outlast_a_commit(ice, version):
    name = f"tagged{version}"
    ice.rows(f"CREATE TABLE {name} WITH (format_version = {version}) AS SELECT 1 AS id")
    [first] = ice.snapshots(name)
    with ice.load(name).manage_snapshots() as manage:
        manage.create_tag(first, "kept").create_branch(first, "main", min_snapshots_to_keep=5)
    ice.rows(f"INSERT INTO {name} VALUES 2")
    references = ice.load(name).refs()
    assert (references["kept"].snapshot_id, references["main"].min_snapshots_to_keep) == (first, 5)
    assert ice.rows(f"SELECT * FROM {name} FOR VERSION AS OF 'kept'") == [(1,)]
    assert ice.peer_rows(name) == [(1,), (2,)]


def test_alter_table(ice):
    ice.script(
        """CREATE TABLE shape (id integer, a varchar, b varchar, r row(x integer)) COMMENT 'old';
           INSERT INTO shape VALUES (1, 'p', 'q', ROW(1));
           ALTER TABLE shape RENAME COLUMN a TO c;
           ALTER TABLE shape DROP COLUMN b;
           ALTER TABLE shape ADD COLUMN b varchar COMMENT 'new';
           ALTER TABLE shape ALTER COLUMN id SET DATA TYPE bigint;
           ALTER TABLE shape ALTER COLUMN r SET DATA TYPE row(x bigint, y date);
           ALTER TABLE shape SET PROPERTIES partitioning = ARRAY['truncate(c, 1)'],
               sorted_by = ARRAY['id DESC'], parquet_bloom_filter_columns = ARRAY['id'];
           COMMENT ON TABLE shape IS 'it''s';
           ALTER TABLE shape RENAME TO shaped;
           INSERT INTO shaped VALUES (5000000000, 'r', NULL, 's')"""
    )
    expected = [(1, "p", (1, None), None), (5_000_000_000, "r", None, "s")]
    ice.check("SELECT * FROM shaped ORDER BY id", expected)
    assert ice.peer_rows("shaped")[0] == (1, "p", {"x": 1, "y": None}, None)
    ice.assert_fails("ALTER TABLE shaped DROP COLUMN c", "NOT_SUPPORTED", "partitioned")
    narrow = "ALTER TABLE shaped ALTER COLUMN id SET DATA TYPE integer"
    ice.assert_fails(narrow, "NOT_SUPPORTED", "bigint to integer")

    definition, files = ice.value("SHOW CREATE TABLE shaped"), ice.stored_files("shaped")
    for part in ("COMMENT 'it''s'", "ARRAY['truncate(c, 1)']", "ARRAY['id DESC NULLS LAST']"):
        assert part in definition
    ice.rows("DROP TABLE shaped")
    assert not any(file.exists() for file in files)
    ice.rows(definition)
    assert ice.value("SHOW CREATE TABLE shaped") == definition


def test_numbers_are_read_back_whether_or_not_they_outgrow_their_dictionary(ice):
    columns = "id, id % 1000 AS few, nullif(id * 7919 % 50021, 7) AS many"
    options = "partitioning = ARRAY['truncate(id, 1000000)'], sorted_by = ARRAY['id']"
    ice.rows(f"CREATE TABLE coded WITH ({options}) AS SELECT {columns} FROM {numbers(100_000)}")
    expected = duckdb.sql(f"SELECT {columns} FROM range(100000) t(id)").fetchall()
    assert sorted(ice.peer_rows("coded")) == expected
    ice.check("SELECT * FROM coded ORDER BY id", expected)
    some = [row for row in expected if row[1] == 5]
    ice.check("SELECT * FROM coded WHERE few = 5 ORDER BY id", some)

    # With a dictionary throughout, `many` would take 6 bytes a row before compression.
    [file] = paths(ice, "coded")
    group = pq.ParquetFile(file).metadata.row_group(0)
    few, many = (group.column(n).total_uncompressed_size / group.num_rows for n in (1, 2))
    assert few < 2 and many > 7


def test_files_are_one_a_partition_sorted_and_near_their_size(ice):
    options = "partitioning = ARRAY['bucket(id, 4)'], sorted_by = ARRAY['id DESC']"
    rows = f"SELECT id, id * 7919 % 100003 AS k FROM {numbers(100_000)}"
    ice.rows(f"CREATE TABLE laid WITH ({options}) AS {rows}")
    files = paths(ice, "laid")
    assert len(files) == 4
    for file in map(pq.ParquetFile, files):
        ids = file.read()["id"].to_pylist()
        assert ids == sorted(ids, reverse=True)
        assert file.metadata.row_group(0).column(0).compression == "ZSTD"

    ice.rows(
        "CREATE TABLE sized (id bigint, k bigint) WITH (parquet_bloom_filter_columns = ARRAY['k'])"
    )
    size = {"write.target-file-size-bytes": "200000"}
    ice.load("sized").transaction().set_properties(size).commit_transaction()
    ice.rows(f"INSERT INTO sized {rows}")
    assert len(paths(ice, "sized")) > 2
    stats = ice.check(
        "SELECT id FROM sized WHERE k = 7919", [(1,)], selective_reading_enabled=False
    )
    assert stats["processedRows"] < 50_000


def test_many_commits_merge_their_manifests(ice):
    ice.rows("CREATE TABLE trickle (id bigint)")
    merging = {"commit.manifest.min-count-to-merge": "4"}
    ice.load("trickle").transaction().set_properties(merging).commit_transaction()
    for id in range(10):
        ice.rows(f"INSERT INTO trickle VALUES ({id}), ({id + 100})")
        ice.rows(f"DELETE FROM trickle WHERE id = {id + 100}")
    assert ice.value('SELECT count(*) FROM "trickle$manifests"') <= 8
    assert ice.peer_rows("trickle") == [(id,) for id in range(10)]


def test_compression_does_not_hide_the_number_of_keys(ice):
    ice.rows(f"CREATE TABLE keys AS SELECT id / 4 * 9 AS k FROM {numbers(80_000)}")
    assert 10_000 < ice.rows("SHOW STATS FOR keys")[0][2] < 40_000


def test_analyze_writes_puffin_statistics_that_plans_use(ice):
    rows = (
        f"SELECT id, 'k' || CAST(id % 37 AS varchar) AS k, ARRAY[id] AS xs FROM {numbers(20_000)}"
    )
    ice.script(f"CREATE TABLE measured AS {rows};\nANALYZE measured")
    [statistics] = ice.load("measured").metadata.statistics
    counts = {blob.fields[0]: int(blob.properties["ndv"]) for blob in statistics.blob_metadata}
    assert counts == {1: pytest.approx(20_000, rel=0.05), 2: 37}
    content = Path(statistics.statistics_path.removeprefix("file://")).read_bytes()
    footer = content[-statistics.file_footer_size_in_bytes :]
    assert content[:4] == footer[:4] == footer[-4:] == b"PFA1"
    assert struct.unpack("<i", footer[-12:-8]) == (len(footer) - 16,)
    assert len(json.loads(footer[4:-12])["blobs"]) == 2

    ice.rows("INSERT INTO measured VALUES (-1, 'k1', NULL)")
    shown = {row[0]: row for row in ice.rows("SHOW STATS FOR measured")}
    assert (shown["k"][2], shown[None][4]) == (37, 20_001)


@pytest.mark.parametrize(
    ("sql", "error"),
    [
        ("UPDATE target SET nope = 1", "COLUMN_NOT_FOUND"),
        ("UPDATE target SET \"$path\" = 'x'", "COLUMN_NOT_FOUND"),
        ("UPDATE target SET id = 'x'", "TYPE_MISMATCH"),
        ("UPDATE target SET id = 1, id = 2", "DUPLICATE_COLUMN_NAME"),
        ("UPDATE target SET id = sum(id)", "EXPRESSION_NOT_SCALAR"),
        ("DELETE FROM target WHERE id", "TYPE_MISMATCH"),
        (
            """MERGE INTO target USING (VALUES 1) AS s (k) ON id = k
               WHEN NOT MATCHED THEN INSERT VALUES (id)""",
            "COLUMN_NOT_FOUND",
        ),
        ("ALTER TABLE target ADD COLUMN ID int", "COLUMN_ALREADY_EXISTS"),
        ("ALTER TABLE target DROP COLUMN id", "NOT_SUPPORTED"),
        ("ALTER TABLE target RENAME TO nope.target", "SCHEMA_NOT_FOUND"),
        ('ALTER TABLE target RENAME TO "target$refs2$files"', "NOT_SUPPORTED"),
        ("ALTER TABLE target SET PROPERTIES format_version = 1", "NOT_SUPPORTED"),
        ("ALTER TABLE target EXECUTE optimize WHERE id = 1", "NOT_SUPPORTED"),
        ("ALTER TABLE target EXECUTE nope", "PROCEDURE_NOT_FOUND"),
        ("SET SESSION ice.nope = true", "INVALID_SESSION_PROPERTY"),
    ],
)
def test_a_mistaken_statement_is_refused(ice, sql, error):
    ice.rows("CREATE TABLE IF NOT EXISTS target (id bigint)")
    ice.assert_fails(sql, error)
