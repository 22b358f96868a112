"""Hive tables that one engine writes and the others read."""

import pytest

from lake_catalog import EVERY_TYPE, WRITABLE, Catalog, numbers


@pytest.fixture(scope="module")
def hive(port):
    hive = Catalog(port, "hive")
    hive.rows(f"CREATE TABLE every_type AS {EVERY_TYPE}")
    return hive


@pytest.fixture(scope="module")
def trino(trino_port):
    return Catalog(trino_port, "hive")


@pytest.mark.parametrize(
    "storage",
    [
        "STORED AS parquet",
        "STORED AS orc",
        "STORED AS textfile",
        "ROW FORMAT DELIMITED FIELDS TERMINATED BY '|' ESCAPED BY '\\\\' NULL DEFINED AS '-'",
        "USING parquet OPTIONS (compression 'zstd')",
        "USING orc OPTIONS (compression 'lz4')",
    ],
)
def test_spark_writes(spark, hive, storage):
    name = f"spark_{sum(storage.encode())}"
    spark.rows(f"CREATE TABLE s.{name} {storage} AS SELECT * FROM s.every_type")
    sql = f"SELECT * FROM s.{name} ORDER BY id"
    hive.check(sql, spark.rows(sql))


@pytest.mark.parametrize("kind", ["PARQUET", "ORC", "TEXTFILE", "JSON"])
@pytest.mark.parametrize("codec", ["GZIP", "SNAPPY", "ZSTD"])
def test_trino_writes(hive, trino, kind, codec):
    name, columns = f"trino_{kind}_{codec}", WRITABLE["JSON"] if kind == "JSON" else "*"
    source = f"SELECT {columns} FROM ({EVERY_TYPE})"
    trino.rows(
        f"CREATE TABLE {name} WITH (format = '{kind}') AS {source}", _compression_codec=codec
    )
    sql = f"SELECT * FROM {name} ORDER BY id"
    hive.check(sql, trino.rows(sql))
    for column in ("small", "price", "wide", "text", "day", "at"):
        sql = f"SELECT id FROM {name} WHERE {column} IN (SELECT max({column}) FROM every_type)"
        hive.check(sql, trino.rows(sql))


@pytest.mark.parametrize(("kind", "columns"), WRITABLE.items())
def test_tributary_writes(spark, hive, trino, kind, columns):
    source = f"SELECT {columns} FROM ({EVERY_TYPE}) {'WHERE id < 3' * (kind == 'CSV')}"
    hive.rows(f"CREATE TABLE ours_{kind} WITH (format = '{kind}') AS {source}")
    sql, expected = f"SELECT * FROM s.ours_{kind} ORDER BY 1", trino.rows(f"{source} ORDER BY 1")
    assert trino.rows(sql) == expected
    # Spark has no jar for Hive's JSON.
    assert kind == "JSON" or sorted(spark.rows(sql), key=lambda row: row[0]) == expected


def test_partitions_of_other_formats_places_and_columns(spark, hive, trino, tmp_path):
    spark.script(
        """CREATE TABLE s.mixed (n int) PARTITIONED BY (k string) STORED AS textfile;
            INSERT INTO s.mixed VALUES (1, 'a/b=c%'), (2, NULL)"""
    )
    spark.call("store_as_orc", "s", "mixed")
    spark.script(
        f"""ALTER TABLE s.mixed ADD COLUMNS (note string);
            ALTER TABLE s.mixed ADD PARTITION (k = 'far') LOCATION '{tmp_path.as_uri()}';
            INSERT INTO s.mixed PARTITION (k = 'far') VALUES (3, 'x')"""
    )
    hive.rows("ALTER TABLE mixed ALTER COLUMN n SET DATA TYPE bigint")
    hive.rows("INSERT INTO mixed VALUES (4, 'y', 'new: #1')")
    expected = [(1, None, "a/b=c%"), (2, None, None), (3, "x", "far"), (4, "y", "new: #1")]
    hive.check("SELECT * FROM mixed ORDER BY n", expected)
    hive.check("SELECT n FROM mixed WHERE k = 'far'", [(3,)])
    assert trino.rows("SELECT * FROM mixed ORDER BY n") == expected
    hive.assert_fails("ALTER TABLE mixed DROP COLUMN n", "NOT_SUPPORTED", "by position")
    assert spark.rows("SELECT n FROM s.mixed WHERE k = 'new: #1'") == [(4,)]


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("keys", [["id"], ["k"], ["small", "day", "flag", "dbl"]])
def test_buckets(hive, trino, version, keys):
    source = f"""SELECT id * 1000000007 - 50000000000 AS id, 'é' || CAST(id AS varchar) AS k,
        CAST(nullif(id, 7) - 9 AS smallint) AS small, id % 2 = 0 AS flag, id / 8e0 AS dbl,
        date_add('day', id * 300, DATE '1950-01-01') AS day FROM {numbers(100)}"""
    options = f"bucketed_by = ARRAY{keys}, bucket_count = 7, bucketing_version = {version}"
    name, buckets = f"buckets_{version}_{keys[0]}", []
    for writer, suffix in ((hive, "ours"), (trino, "theirs")):
        writer.rows(f"CREATE TABLE {name}_{suffix} WITH ({options}) AS {source}")
        buckets.append(trino.rows(f'SELECT k, "$bucket" FROM {name}_{suffix} ORDER BY k'))
    assert buckets[0] == buckets[1]
    for condition in ("id = -46999999979", "k IN ('é3', 'é77')"):
        sql = f"SELECT k FROM {name}_theirs WHERE {condition} ORDER BY k"
        hive.check(sql, trino.rows(sql))


def test_buckets_that_spark_wrote(spark, hive):
    spark.script(
        """CREATE TABLE s.hashed (id int) CLUSTERED BY (id) INTO 4 BUCKETS STORED AS orc;
           INSERT INTO s.hashed SELECT id - 10 FROM range(20);
           CREATE TABLE s.spark_hashed USING parquet CLUSTERED BY (id) INTO 4 BUCKETS
               AS SELECT * FROM s.hashed"""
    )
    for name in ("hashed", "spark_hashed"):
        for id in range(-3, 3):
            hive.check(f"SELECT id FROM {name} WHERE id = {id}", [(id,)])


@pytest.mark.parametrize("catalog", ["hive", "in_files"])
def test_tables_partitions_and_views_go_both_ways(port, trino_port, catalog):
    ours, theirs = Catalog(port, catalog).with_schema(), Catalog(trino_port, catalog)
    for writer, reader, name in ((ours, theirs, "by_us"), (theirs, ours, "by_them")):
        writer.script(
            f"""CREATE TABLE {name} (n int COMMENT 'count', k varchar)
                    WITH (partitioned_by = ARRAY['k']);
                INSERT INTO {name} VALUES (1, 'a=b'), (2, NULL);
                CREATE VIEW {name}_view
                    AS SELECT CAST(ROW(n) AS ROW("a b" int)) AS r, k FROM {name}"""
        )
        reader.rows(f"INSERT INTO {name} VALUES (3, 'a=b'), (4, 'c')")
        expected = [((1,), "a=b"), ((2,), None), ((3,), "a=b"), ((4,), "c")]
        for engine in (ours, theirs):
            assert engine.rows(f'SELECT * FROM {name}_view ORDER BY r."a b"') == expected
        assert ours.rows(f"DESCRIBE {name}") == theirs.rows(f"DESCRIBE {name}")


def test_tables_that_cannot_be_read_are_refused_by_name(spark, hive):
    spark.script(
        """CREATE TABLE s.acid (a int) CLUSTERED BY (a) INTO 2 BUCKETS STORED AS orc
               TBLPROPERTIES ('transactional' = 'true');
           CREATE TABLE s.in_avro (a int) STORED AS avro;
           CREATE TABLE s.in_rcfile (a int) STORED AS rcfile;
           CREATE TABLE ice.s.in_iceberg (a int) USING iceberg;
           CREATE VIEW s.in_spark AS SELECT 1 AS a"""
    )
    causes = {"acid": "ACID", "in_avro": "AVRO", "in_rcfile": "RC", "in_iceberg": "Iceberg"}
    for name, cause in (causes | {"in_spark": "Spark's SQL"}).items():
        hive.assert_fails(f"SELECT * FROM {name}", "NOT_SUPPORTED", cause)
    hive.assert_fails("SELECT * FROM ice.s.acid", "NOT_SUPPORTED", "Not an Iceberg table")
    unregister = "CALL ice.system.unregister_table('s', 'acid')"
    hive.assert_fails(unregister, "NOT_SUPPORTED", "Not an Iceberg table")


def test_hdfs(spark, hive, hdfs):
    hive.script(
        f"""CREATE SCHEMA far WITH (location = '{hdfs}/far');
            CREATE TABLE far.h WITH (partitioned_by = ARRAY['k'])
                AS SELECT id, id % 2 AS k FROM {numbers(4)};
            CREATE TABLE ice.far.i AS SELECT * FROM far.h;
            INSERT OVERWRITE far.h VALUES (9, 1);
            DELETE FROM ice.far.i WHERE id = 1"""
    )
    for name, ids in {"far.h": [0, 2, 7, 9], "ice.far.i": [0, 2, 3, 7]}.items():
        spark.rows(f"INSERT INTO {name} VALUES (7, 7)")
        sql = f"SELECT id FROM {name} ORDER BY id"
        hive.check(sql, [(id,) for id in ids])
        assert spark.rows(sql) == [(id,) for id in ids]
        assert hive.value(f"SELECT bool_and(\"$path\" LIKE 'hdfs://%') FROM {name}")
        hive.rows(f"DROP TABLE {name}")
    hive.rows("DROP SCHEMA far")
