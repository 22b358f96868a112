"""Hive tables that Tributary writes, as PyArrow reads their files."""

from datetime import datetime

import pyarrow.parquet as pq
import pytest
from pyarrow import dataset, orc
from trino.exceptions import TrinoQueryError

from bench.cluster import Cluster
from files_catalog import write_parquet
from lake_catalog import EVERY_TYPE, WRITABLE, Catalog, numbers


@pytest.fixture(scope="module")
def warehouse(tmp_path_factory):
    return tmp_path_factory.mktemp("warehouse")


@pytest.fixture(scope="module")
def hive(binary, warehouse, tmp_path_factory):
    keys = {"connector.name": "hive", "hive.metastore.catalog.dir": warehouse}
    catalogs = {"hive": keys, "reader": keys | {"hive.security": "read-only"}}
    with Cluster(binary, tmp_path_factory.mktemp("hive"), catalogs, workers=2) as cluster:
        yield Catalog(cluster.coordinator.port, "hive").with_schema()


@pytest.mark.parametrize(("kind", "columns"), WRITABLE.items())
@pytest.mark.parametrize("codec", ["DEFAULT", "SNAPPY", "ZSTD"])
def test_every_type_comes_back(hive, warehouse, kind, columns, codec):
    name = f"{kind}_{codec}".lower()
    source = f"SELECT {columns} FROM ({EVERY_TYPE}) {'WHERE id < 3' * (kind == 'CSV')}"
    hive.rows(f"CREATE TABLE {name} WITH (format = '{kind}') AS {source}", _compression_codec=codec)
    expected = hive.rows(f"{source} ORDER BY 1")
    hive.check(f"SELECT * FROM {name} ORDER BY 1", expected)
    if kind in {"PARQUET", "ORC"}:
        files = dataset.dataset(warehouse / "s" / name, format=kind.lower()).to_table()
        rows = [tuple(row.values())[:13] for row in files.sort_by("id").to_pylist()]
        assert rows == [row[:13] for row in expected]


def test_partition_values_of_every_type(hive):
    keys = ["flag", "small", "big", "single", "price", "text", "day", "at"]
    source = f"SELECT id, {', '.join(keys)} FROM ({EVERY_TYPE})"
    hive.rows(f"CREATE TABLE keyed WITH (partitioned_by = ARRAY{keys}) AS {source}")
    hive.check("SELECT * FROM keyed ORDER BY id", hive.rows(f"{source} ORDER BY id"))


def test_append_and_overwrite(hive, warehouse):
    hive.script(
        """CREATE TABLE days (n int, day varchar) WITH (partitioned_by = ARRAY['day']);
           INSERT INTO days VALUES (1, 'a'), (2, 'b'), (3, '../c');
           INSERT INTO days VALUES (4, 'a');
           INSERT OVERWRITE days VALUES (5, 'b'), (6, NULL)"""
    )
    hive.rows(
        "INSERT INTO days VALUES (7, '../c')", _insert_existing_partitions_behavior="OVERWRITE"
    )
    expected = [(1, "a"), (4, "a"), (5, "b"), (6, None), (7, "../c")]
    hive.assert_fails("INSERT OVERWRITE days SELECT 1 / (n - 4), day FROM days", "DIVISION_BY_ZERO")
    hive.check("SELECT * FROM days ORDER BY n", expected)
    files = dataset.dataset(warehouse / "s/days", partitioning="hive").to_table()
    assert sorted(tuple(row.values()) for row in files.to_pylist()) == expected
    hive.rows("DROP TABLE days")
    assert not (warehouse / "s/days").exists()


@pytest.mark.parametrize("version", [1, 2])
def test_buckets_are_sorted_and_pruned(hive, warehouse, version):
    name = f"buckets{version}"
    options = f"""bucketed_by = ARRAY['id'], bucket_count = 8, bucketing_version = {version},
                  sorted_by = ARRAY['n DESC']"""
    source = f"SELECT CAST(id AS integer) AS id, id % 10 AS n FROM {numbers(4000)}"
    hive.rows(f"CREATE TABLE {name} WITH ({options}) AS {source}")
    files = sorted((warehouse / "s" / name).glob("0*"))
    assert len(files) == 8
    for bucket, rows in enumerate(pq.read_table(file).to_pydict() for file in files):
        assert rows["n"] == sorted(rows["n"], reverse=True)
        # Hive's first hash of an int is the int.
        assert version == 2 or {id % 8 for id in rows["id"]} == {bucket}
    sql, whole = f"SELECT n FROM {name} WHERE id = 1234", {"selective_reading_enabled": False}
    pruned = hive.check(sql, [(4,)], **whole)
    unpruned = hive.check(sql, [(4,)], **whole, _bucket_execution_enabled=False)
    assert pruned["processedRows"] < 600 < unpruned["processedRows"]


def test_alter_table_and_views(hive, warehouse):
    hive.script(
        """CREATE TABLE shape (id int, a varchar, k int)
               WITH (format = 'ORC', partitioned_by = ARRAY['k']);
           INSERT INTO shape VALUES (1, 'p', 1);
           ALTER TABLE shape ADD COLUMN b date COMMENT 'new';
           ALTER TABLE shape RENAME COLUMN a TO c;
           COMMENT ON TABLE shape IS 'it''s';
           ALTER TABLE shape RENAME TO shaped;
           INSERT INTO shaped VALUES (2, 'q', DATE '2024-01-01', 1), (3, 'r', NULL, 2);
           CREATE VIEW seen AS SELECT id, c FROM shaped WHERE b IS NULL"""
    )
    hive.check("SELECT * FROM seen ORDER BY id", [(1, "p"), (3, "r")])
    [file] = (warehouse / "s/shaped/k=2").glob("*.orc")
    assert orc.read_table(file).to_pylist() == [{"id": 3, "c": "r", "b": None}]
    definition = hive.value("SHOW CREATE TABLE shaped")
    hive.script(f"DROP VIEW seen;\nDROP TABLE shaped;\n{definition}")
    assert hive.value("SHOW CREATE TABLE shaped") == definition
    assert "COMMENT 'it''s'" in definition


def test_what_cannot_be_done_is_refused_by_name(hive):
    hive.rows("CREATE TABLE plain (a int)")
    refused = {
        "CREATE TABLE no (a int) WITH (transactional = true)": "ACID",
        "CREATE TABLE no (a int) WITH (format = 'AVRO')": "AVRO",
        "CREATE TABLE no (a int) WITH (format = 'RCBINARY')": "RCBINARY",
        "CREATE TABLE no WITH (format = 'ORC') AS SELECT 1.5 AS a": "decimal",
        "CREATE TABLE no WITH (format = 'JSON') AS SELECT ARRAY[X'00'] AS a": "varbinary",
        "DELETE FROM plain": "DELETE",
    }
    for sql, name in refused.items():
        hive.assert_fails(sql, "NOT_SUPPORTED", name)
    hive.assert_fails("INSERT INTO reader.s.plain VALUES 1", "PERMISSION_DENIED", "read-only")
    assert ("no",) not in hive.rows("SHOW TABLES")


def test_dropping_a_view_or_an_external_table_deletes_no_file(hive, warehouse, tmp_path):
    kept = [write_parquet(warehouse / f"s/{name}/a", {"n": [1]}) for name in ("raw", "outer")]
    kept += [write_parquet(tmp_path / "k=1/a", {"n": [1]})]
    options = f"external_location = '{tmp_path}', partitioned_by = ARRAY['k']"
    create = f"""CREATE TABLE "outer" (n bigint, k int) WITH ({options})"""
    hive.script(
        f"""{create};
            CALL system.sync_partition_metadata('s', 'outer', 'ADD');
            CREATE VIEW raw AS SELECT * FROM "outer";
            DROP VIEW raw;
            DROP TABLE "outer";
            {create}"""
    )
    assert all(file.exists() for file in kept)
    assert hive.rows('SELECT * FROM "outer$partitions"') == []


def test_an_overwrite_leaves_no_row_of_any_spelling_or_unlisted_folder(hive, warehouse):
    hive.rows("CREATE TABLE months (n bigint, m int) WITH (partitioned_by = ARRAY['m'])")
    for folder in ("m=01", "m=001"):
        write_parquet(warehouse / "s/months" / folder / "a", {"n": [0]})
    hive.rows("CALL system.sync_partition_metadata('s', 'months', 'ADD')")
    write_parquet(warehouse / "s/months/m=2/a", {"n": [0]})
    hive.rows("INSERT OVERWRITE months VALUES (7, 1), (8, 2)")
    hive.check("SELECT * FROM months ORDER BY m", [(7, 1), (8, 2)])


def test_optimize_keeps_digits_that_the_catalog_does_not_show(hive, warehouse):
    at = datetime(2024, 1, 1, 0, 0, 0, 123456)
    hive.rows("CREATE TABLE fine (ts timestamp)")
    for name in "ab":
        write_parquet(warehouse / "s/fine" / name, {"ts": [at]})
    optimize = "ALTER TABLE fine EXECUTE optimize"
    hive.assert_fails(optimize, "NOT_SUPPORTED", "malformed_text", _malformed_text="NULL")
    assert hive.value(optimize) == 2
    assert dataset.dataset(warehouse / "s/fine").to_table()["ts"].to_pylist() == [at, at]


def test_written_rows_are_not_taken_for_a_spreadsheet(hive):
    rows = "VALUES ('', '$'), ('a', 'b'), (NULL, NULL), ('Total', '5')"
    options = "format = 'CSV', skip_header_line_count = 1"
    hive.rows(f"CREATE TABLE sheet (a varchar, b varchar) WITH ({options})")
    hive.rows(f"INSERT INTO sheet {rows}")
    hive.check("SELECT count(*), max(b) FROM sheet", [(4, "b")])


@pytest.mark.parametrize(
    "key", ["hive.metastore.authentication.type", "hive.hdfs.authentication.type"]
)
def test_kerberos_is_refused_by_name(hive, key):
    keys = f"\"{key}\" = 'KERBEROS'"
    with pytest.raises(TrinoQueryError, match="Kerberos is not supported"):
        hive.rows(f"CREATE CATALOG guarded USING hive WITH ({keys})")
