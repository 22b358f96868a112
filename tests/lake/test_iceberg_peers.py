"""Iceberg tables that one engine writes and the others read."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from bench import services
from bench.cluster import Cluster
from database_source import MYSQL, opened
from lake_catalog import EVERY_TYPE, Catalog, at_once, numbers
from topics import await_rows

# Trino 434 stores no other precision, and cannot truncate the least integer.
SOURCE = EVERY_TYPE.replace(".999'", ".999001'").replace("-2147483648", "-2147483640")
PARTITIONING = ["bucket(text, 3)", "truncate(small, 10)", "month(at)", "price", "flag"]
CHANGES = [
    "DELETE FROM {t} WHERE id % 7 = 0",
    "UPDATE {t} SET k = k + 1 WHERE id BETWEEN 10 AND 40",
    """MERGE INTO {t} AS t USING (SELECT 5 AS id UNION ALL SELECT 700) AS s ON t.id = s.id
       WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT (id, k) VALUES (s.id, NULL)""",
]
CHANGED = [(id, id % 3 + (10 <= id <= 40)) for id in range(100) if id % 7 and id != 5]
CHANGED += [(700, None)]


@pytest.fixture(scope="module")
def ice(port):
    return Catalog(port, "ice")


@pytest.fixture(scope="module")
def trino(trino_port):
    return Catalog(trino_port, "ice")


@pytest.fixture
def all_read(spark, ice, trino):
    def check(sql, expected):
        ice.check(sql, expected)
        assert trino.rows(sql) == expected
        assert spark.rows(sql) == expected

    return check


@pytest.mark.parametrize(
    ("writer", "kind", "version"),
    [
        ("ice", "PARQUET", 1),
        ("ice", "PARQUET", 2),
        ("trino", "PARQUET", 2),
        ("trino", "ORC", 1),
        ("spark", "PARQUET", 1),
        ("spark", "ORC", 2),
    ],
)
def test_every_type(spark, ice, trino, all_read, writer, kind, version):
    name = f"ice.s.types_{writer}_{kind}_{version}".lower()
    options = f"format = '{kind}', format_version = {version}, partitioning = ARRAY{PARTITIONING}"
    create = f"CREATE TABLE {name} WITH ({options}) AS {SOURCE}"
    if writer == "spark":
        ice.rows(f"{create} WITH NO DATA")
        spark.rows(f"INSERT INTO {name} SELECT * FROM ice.s.types_ice_parquet_2")
    else:
        {"ice": ice, "trino": trino}[writer].rows(create)
    expected = trino.rows(f"{SOURCE} ORDER BY id")
    all_read(f"SELECT * FROM {name} ORDER BY id", expected)
    for row in expected[:2]:
        filters = [
            f"small = {row[2]}",
            f"price = {row[6]}",
            f"wide = {row[7]}",
            f"text = '{row[8]}'",
        ]
        filters += [f"dbl = {row[5]}", f"day = DATE '{row[10]}'", f"at = TIMESTAMP '{row[11]}'"]
        all_read(f"SELECT id FROM {name} WHERE {' AND '.join(filters)}", [row[:1]])


@pytest.mark.parametrize("kind", ["PARQUET", "ORC"])
@pytest.mark.parametrize("writer", ["ice", "trino", "spark"])
def test_position_deletes(spark, ice, trino, all_read, writer, kind):
    name = f"deletes_{writer}_{kind}".lower()
    table, engine = f"ice.s.{name}", {"ice": ice, "trino": trino, "spark": spark}[writer]
    options = f"format = '{kind}', partitioning = ARRAY['bucket(id, 2)']"
    source = f"SELECT id, id % 3 AS k FROM {numbers(100)}"
    (ice if writer == "ice" else trino).rows(f"CREATE TABLE {name} WITH ({options}) AS {source}")
    modes = ", ".join(
        f"'write.{it}.mode' = 'merge-on-read'" for it in ("delete", "update", "merge")
    )
    spark.rows(f"ALTER TABLE {table} SET TBLPROPERTIES ({modes})")
    for change in CHANGES:
        engine.rows(change.format(t=table))
    assert ice.value(f'SELECT count(*) FROM "{name}$files" WHERE content = 1') > 0
    all_read(f"SELECT * FROM {table} ORDER BY id", CHANGED)

    ice.script(f"DELETE FROM {name} WHERE id = 1;\nALTER TABLE {name} EXECUTE optimize")
    spark.rows(f"DELETE FROM {table} WHERE id = 2")
    all_read(f"SELECT * FROM {table} ORDER BY id", CHANGED[2:])
    about = {
        "snapshots": "committed_at, snapshot_id, parent_id, operation, manifest_list, summary",
        "refs": "*",
        "partitions": "*",
        "manifests": "*",
    }
    for part, columns in about.items():
        sql = f'SELECT {columns} FROM "{name}${part}"'
        assert sorted(ice.rows(sql), key=lambda row: str(row[:2])) == sorted(
            trino.rows(sql), key=lambda row: str(row[:2])
        )
    for part in (*about, "history", "files"):
        assert ice.rows(f'DESCRIBE "{name}${part}"') == trino.rows(f'DESCRIBE "{name}${part}"')


@pytest.mark.parametrize("kind", ["parquet", "orc"])
def test_equality_deletes(spark, ice, all_read, kind):
    name = f"ice.s.equality_{kind}"
    spark.script(
        f"""CREATE TABLE {name} (id int, tag string)
                TBLPROPERTIES ('write.format.default' = '{kind}');
            INSERT INTO {name} VALUES (1, 'old'), (2, NULL), (3, 'keep'), (5, 'keep')"""
    )
    spark.call("delete_by_key", name, "tag", "old")
    spark.call("delete_by_key", name, "tag", None)
    ice.script(f"INSERT INTO {name} VALUES (4, 'old');\nDELETE FROM {name} WHERE id = 5")
    all_read(f"SELECT id FROM {name} ORDER BY id", [(3,), (4,)])


def test_spark_evolves_a_table_and_maintains_ours(spark, ice, all_read):
    name = "ice.s.evolving"
    spark.script(
        f"""CREATE TABLE {name} (id int, Kind string, r struct<a: int, b: int>)
                PARTITIONED BY (Kind);
            INSERT INTO {name} VALUES (1, 'x', named_struct('a', 1, 'b', 2));
            ALTER TABLE {name} CREATE TAG first;
            ALTER TABLE {name} RENAME COLUMN r.a TO c;
            ALTER TABLE {name} DROP COLUMN r.b;
            ALTER TABLE {name} ADD COLUMN r.b string;
            ALTER TABLE {name} ALTER COLUMN id TYPE bigint;
            ALTER TABLE {name} REPLACE PARTITION FIELD Kind WITH bucket(4, id)"""
    )
    ice.script(
        f"""INSERT INTO {name} VALUES (5000000000, 'y', ROW(3, 'z')), (2, 'x', NULL);
            DELETE FROM {name} WHERE id = 2;
            ALTER TABLE {name} SET PROPERTIES partitioning = ARRAY['bucket(id, 8)', 'kind'];
            INSERT INTO {name} VALUES (6, 'x', NULL)"""
    )
    assert ice.rows(f"SELECT * FROM {name} FOR VERSION AS OF 'first'") == [(1, "x", (1, 2))]
    expected = [(1, "x", (1, None)), (6, "x", None), (5_000_000_000, "y", (3, "z"))]
    all_read(f"SELECT * FROM {name} ORDER BY id", expected)
    spark.script(
        """CALL ice.system.rewrite_manifests('s.evolving');
           CALL ice.system.rewrite_data_files(
               table => 's.evolving', options => map('rewrite-all', 'true'));
           CALL ice.system.expire_snapshots('s.evolving', TIMESTAMP '2999-01-01 00:00:00')"""
    )
    all_read(f"SELECT * FROM {name} WHERE kind = 'x' ORDER BY id", expected[:2])


def test_partitions_by_uuid_are_found_in_any_order(ice, trino):
    keys = [f"UUID '{digit * 8}-0000-0000-0000-000000000000'" for digit in "1f"]
    ice.rows("CREATE TABLE by_uuid (u uuid) WITH (partitioning = ARRAY['u'])")
    ice.rows(f"INSERT INTO by_uuid VALUES {', '.join(keys)}")
    for key in keys:
        sql = f"SELECT count(*) FROM by_uuid WHERE u = {key}"
        assert ice.value(sql) == trino.value(sql) == 1


def test_statistics_go_both_ways(ice, trino):
    def distinct(engine):
        return {row[0]: row[2] for row in engine.rows("SHOW STATS FOR counted") if row[0]}

    source = f"SELECT id % 50 AS a, CAST(id % 7 AS varchar) AS b FROM {numbers(500)}"
    ice.script(f"CREATE TABLE counted AS {source};\nANALYZE counted")
    assert distinct(trino) == {"a": 50, "b": 7}
    # Trino adds to the sketches, which shows whether they hash as its own do.
    trino.rows("INSERT INTO counted VALUES (1, '1'), (99, 'new')")
    assert distinct(ice) == distinct(trino) == {"a": 51, "b": 8}


def test_writers_of_three_engines_lose_no_row(spark, port, ice, trino, all_read):
    ice.rows("CREATE TABLE contested (writer int)")
    spark.rows("ALTER TABLE ice.s.contested SET TBLPROPERTIES ('commit.retry.num-retries' = '50')")

    def insert(client, writer):
        for _ in range(3):
            client.rows(f"INSERT INTO ice.s.contested VALUES ({writer})")

    with ThreadPoolExecutor() as pool:
        others = pool.map(insert, (spark, trino), (8, 9))
        at_once([port], "ice", insert)
        list(others)
    sql = "SELECT writer, count(*) FROM ice.s.contested GROUP BY 1 ORDER BY 1"
    all_read(sql, [(writer, 3) for writer in range(10)])


def test_others_read_a_replica_and_what_upkeep_leaves(catalogs, all_read, tmp_path):
    binary = Path(os.environ["TRIBUTARY_BIN"])
    own = {"ice": catalogs["ice"], "mysql": services.MYSQL_CATALOG}
    with (
        services.running(),
        opened("peers", [MYSQL]) as sources,
        Cluster(binary, tmp_path, own) as cluster,
    ):
        ice, mysql = Catalog(cluster.coordinator.port, "ice"), sources[MYSQL]
        mysql.run("CREATE TABLE t (id int PRIMARY KEY, p int); INSERT INTO t VALUES (1, 1), (2, 1)")
        ice.rows("CREATE TABLE replica (id int, p int) WITH (partitioning = ARRAY['p'])")
        ice.rows("CREATE JOB j WITH (interval = '200ms') AS REPLICATE mysql.peers.t INTO replica")
        sql = "SELECT * FROM ice.s.replica ORDER BY id"
        await_rows(ice, "j", sql, [(1, 1), (2, 1)])
        mysql.run("UPDATE t SET p = 2 WHERE id = 1; REPLACE INTO t VALUES (3, 1)")
        await_rows(ice, "j", sql, [(1, 2), (2, 1), (3, 1)])
        all_read(sql, [(1, 2), (2, 1), (3, 1)])
        for call in ["optimize", "optimize_manifests", "expire_snapshots(max_snapshots => 1)"]:
            ice.rows(f"ALTER TABLE replica EXECUTE {call}")
        ice.rows("ALTER TABLE replica EXECUTE empty_recycle_bin('0s')")
        mysql.run("DELETE FROM t WHERE id = 2")
        await_rows(ice, "j", sql, [(1, 2), (3, 1)])
        all_read(sql, [(1, 2), (3, 1)])
