"""Sparse indexes on files, Hive and Iceberg, judged by DuckDB and by the query without them."""

import re
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from pyarrow import orc

import iceberg_catalog
from bench import services
from bench.cluster import Cluster
from database_source import await_value, wait_until
from differential import EFFORT, PATIENT, seeds
from files_catalog import write_bytes, write_parquet
from lake_catalog import Catalog, numbers
from lake_writes import COLUMNS, CUBE, INDEXED, KINDS, Twins

OFF = {"heuristicindex_filter_enabled": False}
BY_HAND = {"hetu.heuristicindex.catch-up-interval": "0s"}
FILES, ROWS = 40, 500


def files_in(root):
    return {"files": {"connector.name": "files", "files.root": root}}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("indexes")


@pytest.fixture(scope="module")
def nodes(binary, folder):
    hive = {"connector.name": "hive", "hive.max-split-size": "4kB"}
    catalogs = {"hive": hive, "ice": iceberg_catalog.keys(folder), **files_in(folder / "files")}
    catalogs["memory"] = {"connector.name": "memory"}
    with Cluster(binary, folder / "nodes", catalogs, workers=2, config=BY_HAND) as cluster:
        yield cluster


@pytest.fixture
def catalog(nodes):
    """Gives a catalog by its name. No index outlasts the test."""
    files = Catalog(nodes.coordinator.port, "files")
    yield lambda name: files if name == "files" else Catalog(files.port, name).with_schema()
    for name, *_ in files.rows("SHOW INDEX"):
        files.rows(f'DROP INDEX "{name}"')


def write_events(table):
    """File `n` has the keys `n`, `n + FILES`, …, so that no file's own bounds rule one out."""
    for number in range(FILES):
        path = table / f"day=2024-03-0{1 + number % 4}" / f"{number}.parquet"
        write_parquet(path, {"k": range(number, FILES * ROWS, FILES), "file": [number] * ROWS})
    return table


@pytest.fixture
def events(catalog, folder):
    return write_events(folder / "files" / "s" / f"t{uuid.uuid4().hex}")


def lookup(files, table, condition, expected):
    """The splits that it took."""
    sql = f"SELECT k FROM {table} WHERE {condition} ORDER BY k"
    assert files.rows(sql, **OFF) == [(k,) for k in expected]
    rows, stats = files.run(sql, **PATIENT)
    assert rows == [(k,) for k in expected]
    return stats["totalSplits"]


def status(files, name):
    return files.rows(f"SHOW INDEX {name}")[0][6]


def stored(folder):
    return sorted(folder.glob("**/var/indexes/*/*"))


@pytest.mark.parametrize("kind", ["bloom", "bitmap", "btree"])
def test_splits_are_dropped_for_equality_in_and_or_and_joins(catalog, events, kind):
    files, table = catalog("files"), events.name
    assert lookup(files, table, "k = 1234", [1234]) == FILES
    files.rows(f"CREATE INDEX by_k USING {kind} ON {table} (k)")
    assert lookup(files, table, "k = 1234", [1234]) == 1
    assert lookup(files, table, "k IN (1234, 4321, -1) OR k = 999", [999, 1234, 4321]) == 3
    assert lookup(files, table, "k = 1234 OR file + 0 = 99", [1234]) == FILES
    of_days = "(k = 1000 AND day = DATE '2024-03-01') OR (k = 1001 AND day = DATE '2024-03-03')"
    assert lookup(files, table, of_days, [1000]) == 1
    assert lookup(files, table, "k IN (SELECT 777 * n FROM UNNEST(ARRAY[1]) t (n))", [777]) == 1
    [(plan,)] = files.rows(f"EXPLAIN ANALYZE SELECT k FROM {table} WHERE k = 1234")
    assert f"Indexes: by_k; of {FILES} files, {FILES - 1} skipped" in plan


def test_ranges_and_two_indexes_together(catalog, folder):
    files = catalog("files")
    for number in range(FILES):
        columns = {"k": range(number * 10, number * 10 + 10), "shade": [number % 4, 9] * 5}
        path = folder / "files" / "s" / "sorted" / f"{number}.parquet"
        write_parquet(path, columns, write_statistics=False)
    files.rows("CREATE INDEX by_k USING minmax ON sorted (k)")
    files.rows("CREATE INDEX by_shade USING bitmap ON sorted (shade)")
    assert lookup(files, "sorted", "k BETWEEN 18 AND 21", range(18, 22)) == 2
    assert lookup(files, "sorted", "k < 1 OR k > 398", [0, 399]) == 2
    assert lookup(files, "sorted", "k < 40 AND shade = 2", range(20, 30, 2)) == 1
    assert lookup(files, "sorted", "k IS NULL OR shade BETWEEN 4 AND 8", []) == 0


@pytest.mark.parametrize("kind", ["PARQUET", "ORC"])
def test_workers_skip_row_groups_and_rows(catalog, tmp_path, kind):
    hive, count = catalog("hive"), 40_000
    shades = [5 if 100 <= n % 20_000 < 150 else n % 2 * 9 for n in range(count)]
    columns = {"k": [n * 7919 % count for n in range(count)], "shade": shades}
    if kind == "ORC":
        orc.write_table(pa.table(columns), tmp_path / "a", stripe_size=1024, batch_size=5000)
    else:
        write_parquet(tmp_path / "a", columns, row_group_size=5000)
    options = f"format = '{kind}', external_location = '{tmp_path}'"
    hive.rows(f"CREATE TABLE groups_{kind} (k bigint, shade bigint) WITH ({options})")
    hive.rows(f"CREATE INDEX by_k USING bloom ON groups_{kind} (k)")
    hive.rows(f"CREATE INDEX by_shade USING bitmap ON groups_{kind} (shade)")
    shaded = sorted(k for k, shade in zip(columns["k"], shades, strict=True) if shade == 5)
    for condition, expected, most in [("k = 20001", [20001], 5000), ("shade = 5", shaded, 100)]:
        sql = f"SELECT k FROM groups_{kind} WHERE {condition} ORDER BY k"
        rows, stats = hive.run(sql, selective_reading_enabled=False)
        _, unindexed = hive.run(sql, selective_reading_enabled=False, **OFF)
        assert rows == [(k,) for k in expected]
        assert stats["processedRows"] <= most < unindexed["processedRows"]
    assert "rows_skipped_by_index: 9900" in hive.value(f"EXPLAIN ANALYZE {sql}")


def test_rows_chosen_by_a_bitmap_keep_their_positions(catalog):
    ice = catalog("ice")
    ice.rows(f"CREATE TABLE marked AS SELECT id, id / 10 % 50 AS shade FROM {numbers(2000)}")
    ice.rows("CREATE INDEX by_shade USING bitmap ON marked (shade)")
    assert ice.value("DELETE FROM marked WHERE shade = 7 AND id % 2 = 0") == 20
    sql = "SELECT id FROM marked WHERE shade = 7 ORDER BY id"
    expected = [(n,) for n in range(2000) if n // 10 % 50 == 7 and n % 2]
    assert ice.rows(sql) == ice.rows(sql, **OFF) == expected
    assert "rows_skipped_by_index" in ice.value(f"EXPLAIN ANALYZE {sql}")
    assert ice.value("SELECT count(*) FROM marked") == 1980


@pytest.mark.parametrize("kind", ["bloom", "minmax", "bitmap"])
def test_every_type_that_can_be_indexed(catalog, folder, kind):
    files, wide = catalog("files"), Decimal(2**64) + Decimal("0.5")
    columns = {
        "flag": (pa.bool_(), [False, True], "true"),
        "tiny": (pa.int8(), [-128, 127], "127"),
        "wide": (pa.decimal128(30, 1), [Decimal("0.5"), wide], str(wide)),
        "word": (pa.string(), ["é", "é "], "'é '"),
        "day": (pa.date32(), [date(1, 1, 1), date(2024, 2, 29)], "DATE '2024-02-29'"),
        "moment": (
            pa.timestamp("us", "UTC"),
            [datetime(2024, 1, 1), datetime(2024, 1, 1, 1)],
            "TIMESTAMP '2024-01-01 02:00:00 +01:00'",
        ),
    }
    for k in range(3):
        cells = {name: pa.array([[*held, None][k]], ty) for name, (ty, held, _) in columns.items()}
        path = folder / "files" / "s" / "types" / f"{k}.parquet"
        write_parquet(path, {"k": [k], **cells}, write_statistics=False)
    for name, (*_, literal) in columns.items():
        files.rows(f"CREATE INDEX by_{name} USING {kind} ON types ({name})")
        assert lookup(files, "types", f"{name} = {literal}", [1]) == 1
        assert lookup(files, "types", f"{name} IS NULL", [2]) == 1


def test_a_new_or_rewritten_file_is_scanned_until_the_update(catalog, events, folder):
    files, table = catalog("files"), events.name
    files.rows(f"CREATE INDEX by_k USING bloom ON {table} (k)")
    assert status(files, "by_k") == "OK"
    rewritten = events / "day=2024-03-01" / "0.parquet"
    write_parquet(rewritten, {"k": [1234, *range(FILES, FILES * ROWS, FILES)], "file": [0] * ROWS})
    write_parquet(
        events / "day=2024-03-09" / "new.parquet", {"k": [0, 1234, 9999], "file": [0] * 3}
    )
    assert status(files, "by_k") == "Out-of-sync"
    assert lookup(files, table, "k = 1234", [1234] * 3) == 3
    assert lookup(files, table, "k = 1235", [1235]) == 3
    assert files.run("UPDATE INDEX by_k")[1]["totalSplits"] == 2
    assert (status(files, "by_k"), lookup(files, table, "k = 1235", [1235])) == ("OK", 1)
    assert files.run("UPDATE INDEX by_k")[1]["totalSplits"] == 0

    before = sum(file.stat().st_size for file in stored(folder))
    for file in events.glob("day=2024-03-0[123]/*"):
        file.unlink()
    files.rows("UPDATE INDEX by_k")
    assert sum(file.stat().st_size for file in stored(folder)) < before / 3
    files.rows("DROP INDEX by_k")
    assert stored(folder) == []


def test_an_entry_is_not_used_for_another_column_of_the_same_name(catalog):
    ice, hive = catalog("ice"), catalog("hive")
    for lake, options in [(ice, ""), (hive, "WITH (format = 'ORC')")]:
        lake.script(
            f"""CREATE TABLE swapped {options} AS
                SELECT * FROM (VALUES (1, 2), (3, 4)) t (k, other);
            CREATE INDEX by_k USING bloom ON swapped (k);
            ALTER TABLE swapped RENAME COLUMN k TO was_k;
            ALTER TABLE swapped RENAME COLUMN other TO k"""
        )
        assert lookup(lake, "swapped", "k = 2", [2]) == 1
        assert lookup(lake, "swapped", "was_k = 2", []) == 0
        lake.rows("ALTER TABLE swapped RENAME TO renamed")
        assert lake.rows("SHOW INDEX")[0][2:4] == (f"{lake.name}.s.renamed", "was_k")
        lake.rows("DROP TABLE renamed")
        assert lake.rows("SHOW INDEX") == []


def test_files_that_another_table_reads_another_way(catalog, tmp_path, nodes):
    """The table is replaced behind the index's back, over the same files."""
    hive, both = catalog("hive"), f"format = 'ORC', external_location = '{tmp_path}'"
    orc.write_table(pa.table({"a": [1, 9], "b": [5, 7]}), tmp_path / "a")
    hive.rows(f"CREATE TABLE replaced (k bigint, other bigint) WITH ({both})")
    hive.rows("CREATE INDEX by_k USING bloom ON replaced (k)")
    nodes.query(
        """CREATE CATALOG same USING hive WITH ("hive.metastore.catalog.dir" = 'warehouse/hive')"""
    )
    same = Catalog(hive.port, "same")
    same.rows("DROP TABLE replaced")
    assert status(hive, "by_k") == "Table Deleted"
    same.rows(f"CREATE TABLE replaced (other bigint, k bigint) WITH ({both})")
    assert (status(hive, "by_k"), lookup(hive, "replaced", "k = 5", [5])) == ("Out-of-sync", 1)


def test_an_index_for_some_partitions(catalog, events):
    files, table = catalog("files"), events.name
    create = f'CREATE INDEX by_k USING bloom ON {table} (k) WITH ("bloom.fpp" = 1e-5) WHERE day'

    def state():
        return files.rows("SHOW INDEX")[0][7], lookup(files, table, "k = 1000", [1000])

    files.rows(f"{create} = DATE '2024-03-01'")
    assert state() == ("day=2024-03-01", 31)
    files.rows(f"{create} IN (DATE '2024-03-02', DATE '2024-03-03')")
    assert state() == ("day=2024-03-01, day=2024-03-02, day=2024-03-03", 11)
    files.assert_fails(f"{create} = DATE '2024-03-01'", "ALREADY_EXISTS")
    files.rows("DROP INDEX by_k WHERE day > DATE '2024-03-01'")
    [row] = files.rows("SHOW INDEX by_k")
    assert row[:5] == ("by_k", row[1], f"files.s.{table}", "k", "BLOOM")
    assert row[6:9] == ("OK", "day=2024-03-01", "bloom.fpp=0.00001")
    files.rows("DROP INDEX by_k WHERE day = DATE '2024-03-01'")
    assert files.rows("SHOW INDEX") == []


def test_what_is_refused(catalog, events, folder):
    files, table = catalog("files"), events.name
    write_parquet(folder / "files" / "s" / "floats.parquet", {"x": [0.5]})
    catalog("memory").rows("CREATE TABLE index AS SELECT 1 AS k")
    files.rows(f"CREATE INDEX taken USING bloom ON {table} (k)")
    create = f"CREATE INDEX i USING bloom ON {table}"
    for sql, (error, *words) in {
        f"CREATE INDEX taken USING minmax ON {table} (file)": ("ALREADY_EXISTS", "taken"),
        f"CREATE INDEX i USING hash ON {table} (k)": ("SYNTAX_ERROR", "BLOOM"),
        f"{create} (kk)": ("COLUMN_NOT_FOUND", "kk"),
        f"{create} (k, file)": ("NOT_SUPPORTED", "one column"),
        f"{create} (day)": ("NOT_SUPPORTED", "partitioned by it"),
        f"{create} (k) WHERE file = 1": ("NOT_SUPPORTED", "partition column"),
        f"{create} (k) WHERE day IN (SELECT day FROM {table})": ("NOT_SUPPORTED", "constants"),
        f'{create} (k) WITH ("bloom.fpp" = 2)': ("GENERIC_USER_ERROR", "to 0.5"),
        f'{create} (k) WITH ("bloom.fp" = 0.1)': ("GENERIC_USER_ERROR", "bloom.fpp"),
        "CREATE INDEX i USING bloom ON floats (x)": ("NOT_SUPPORTED", "'x' cannot be indexed"),
        "CREATE INDEX i USING bloom ON memory.s.index (k)": ("NOT_SUPPORTED", "cannot be indexed"),
        "UPDATE INDEX i": ("NOT_FOUND", "'i'"),
        "SHOW INDEX i": ("NOT_FOUND", "'i'"),
        "DROP INDEX i": ("NOT_FOUND", "'i'"),
        "UPDATE memory.s.index SET k = 2": ("NOT_SUPPORTED", "modifying"),
    }.items():
        files.assert_fails(sql, error, *words)
    catalog("memory").assert_fails("UPDATE index SET k = 2", "NOT_SUPPORTED", "modifying")
    files.rows(f"CREATE INDEX IF NOT EXISTS taken USING minmax ON {table} (file)")
    for verb in ("UPDATE", "SHOW", "DROP"):
        assert files.rows(f"{verb} INDEX IF EXISTS i") == []
    assert [(row[0], row[4]) for row in files.rows("SHOW INDEX")] == [("taken", "BLOOM")]


def test_a_build_that_fails_leaves_nothing(catalog, events, folder):
    files = catalog("files")
    victim = events / "day=2024-03-04" / "7.parquet"
    write_bytes(victim, b"PAR1" + bytes(200) + victim.read_bytes()[204:])
    sql = f"CREATE INDEX by_k USING bloom ON {events.name} (k)"
    files.assert_fails(sql, "HIVE_BAD_DATA", "7.parquet")
    assert files.rows("SHOW INDEX") == [] == stored(folder)


def test_updates_at_once_all_succeed(catalog, events, folder):
    files, table = catalog("files"), events.name
    files.rows(f"CREATE INDEX by_k USING bloom ON {table} (k)")

    def add(number):
        columns = {"k": [0, 10**6 + number], "file": [0, 0]}
        draft = write_parquet(events / "day=2024-03-09" / f".{number}", columns)
        draft.rename(draft.with_name(f"{number}.parquet"))
        files.rows("UPDATE INDEX by_k")

    with ThreadPoolExecutor(6) as threads:
        list(threads.map(add, range(12)))
    assert (status(files, "by_k"), lookup(files, table, "k = 1234", [1234])) == ("OK", 1)
    assert sum(file.suffix == ".manifest" for file in stored(folder)) == 1


@pytest.mark.parametrize("suffix", [".segment", ".manifest"])
@pytest.mark.parametrize("damage", ["changed", "cut", "deleted"])
def test_a_damaged_file_means_a_scan_and_a_warning(start_cluster, call, tmp_path, suffix, damage):
    write_events(tmp_path / "s" / "t")
    config = {**BY_HAND, "hetu.heuristicindex.indexstore.uri": tmp_path / ".kept"}
    node = start_cluster(files_in(tmp_path), config=config | {"check.enabled": False}).coordinator
    files, sql = Catalog(node.port, "files"), "SELECT k FROM files.s.t WHERE k = 1234"
    files.rows("CREATE INDEX by_k USING bloom ON t (k)")
    [file] = tmp_path.glob(f".kept/*/*{suffix}")
    content = file.read_bytes()
    file.unlink()
    if damage != "deleted":
        file.write_bytes(content[:99] + (bytes(len(content) - 99) if damage == "changed" else b""))
    answer = call(node).run(sql)
    assert (answer.rows, answer.warnings) == ([[1234]], {"UNREADABLE_INDEX"})
    assert status(files, "by_k") == "Out-of-sync"
    files.rows("UPDATE INDEX by_k")
    assert call(node).run(sql).warnings == set()
    assert lookup(files, "t", "k = 1234", [1234]) == 1


def test_an_index_larger_than_its_memory_still_prunes(start_cluster, tmp_path):
    write_events(tmp_path / "s" / "t")
    config = {"hetu.heuristicindex.filter.cache.max-memory": "16kB"}
    files = Catalog(start_cluster(files_in(tmp_path), config=config).coordinator.port, "files")
    files.rows("CREATE INDEX by_k USING bloom ON t (k)")
    assert [lookup(files, "t", f"k = {k}", [k]) for k in (1234, 4321)] == [1, 1]
    figures = "SELECT bytes, entries FROM system.runtime.caches WHERE cache = 'index_entries'"
    [(held, entries)] = files.rows(figures)
    assert held <= 16 << 10 and 0 < entries < FILES


def test_a_group_shares_an_index_on_s3_and_catches_up_by_itself(start_group, s3, tmp_path):
    bucket, table = f"indexes-{uuid.uuid4()}", write_events(tmp_path / "lake" / "s" / "t")
    s3.create_bucket(Bucket=bucket)
    keys = "".join(f"{key}={value}\n" for key, value in services.S3_KEYS.items())
    config = {
        "hetu.heuristicindex.indexstore.uri": f"s3://{bucket}/indexes",
        "hetu.heuristicindex.indexstore.filesystem.profile": "s3",
        "hetu.heuristicindex.catch-up-interval": "200ms",
    }
    group = start_group(config=config, files={"filesystem/s3.properties": keys})
    active = group.active()
    one, other = (Catalog(group.nodes[name].port, "lake") for name in group.others(active))
    one.rows(f"CREATE CATALOG lake USING files WITH (\"files.root\" = '{tmp_path}/lake')")
    one.rows("CREATE INDEX by_k USING bloom ON t (k)")
    assert lookup(other, "t", "k = 1234", [1234]) == 1
    group.nodes[active].kill()
    draft = write_parquet(table / "day=2024-03-01" / ".new", {"k": [0, 10**6], "file": [0, 0]})
    draft.rename(draft.with_name("new.parquet"))
    wait_until(lambda: status(one, "by_k") == "OK", 60)
    assert lookup(one, "t", "k = 1234", [1234]) == 1
    other.rows("DROP INDEX by_k")
    await_value(lambda: s3.list_objects_v2(Bucket=bucket).get("Contents"), None)
    s3.delete_bucket(Bucket=bucket)


def test_a_group_needs_a_shared_place_for_indexes(start_group):
    group = start_group(coordinators=2)
    shop = Catalog(group.nodes["c1"].port, "shop")
    [(schema, table, column)] = shop.rows(
        """SELECT table_schema, table_name, column_name FROM information_schema.columns
        WHERE table_schema <> 'information_schema' AND data_type = 'bigint' LIMIT 1"""
    )
    sql = f"CREATE INDEX i USING bloom ON {schema}.{table} ({column})"
    shop.assert_fails(sql, "NOT_SUPPORTED", "hetu.heuristicindex.indexstore.uri")


@pytest.fixture(scope="module")
def cached(binary, tmp_path_factory):
    """Hive and Iceberg on S3, with every cache on."""
    folder, bucket, s3 = (
        tmp_path_factory.mktemp("on-s3"),
        f"on-{uuid.uuid4()}",
        services.s3_client(),
    )
    s3.create_bucket(Bucket=bucket)
    keys = {**services.S3_KEYS, "fs.cache.enabled": True}
    hive = {"connector.name": "hive", "hive.metastore.catalog.dir": f"s3://{bucket}/hive"}
    hive |= {"hive.file-status-cache-tables": "*", "hive.metastore-cache-ttl": "1h"}
    ice = {
        **iceberg_catalog.keys(folder),
        "iceberg.jdbc-catalog.default-warehouse-dir": f"s3://{bucket}/ice",
    }
    with Cluster(binary, folder, {"hive": hive | keys, "ice": ice | keys}, 2, BY_HAND) as cluster:
        yield cluster
    for page in s3.get_paginator("list_objects_v2").paginate(Bucket=bucket):
        for item in page.get("Contents", []):
            s3.delete_object(Bucket=bucket, Key=item["Key"])
    s3.delete_bucket(Bucket=bucket)


@pytest.mark.parametrize("kind", ["PARQUET", "ORC"])
@pytest.mark.parametrize("name", ["hive", "ice"])
@pytest.mark.parametrize("seed", seeds(1))
def test_answers_are_the_same_on_and_off_with_writes_in_between(cached, name, kind, seed):
    lake, table = Catalog(cached.coordinator.port, name).with_schema(), f"{kind}_{seed}".lower()
    twins = Twins(lake, table, f"{name} {kind} {seed}")
    columns = COLUMNS if kind == "PARQUET" else re.sub(r"decimal\(.*?\)", "double", COLUMNS)
    layout = "partitioned_by" if name == "hive" else "partitioning"
    options = f"format = '{kind}', {layout} = ARRAY['part']"
    lake.rows(f"CREATE TABLE {table} ({columns}, part integer) WITH ({options})")
    twins.insert()
    for column in INDEXED:
        lake.rows(f"CREATE INDEX {column} USING {twins.rng.choice(KINDS)} ON {table} ({column})")
    own = [twins.overwrite] if name == "hive" else [twins.delete, twins.update]
    lake.rows(f"CREATE CUBE {table}_cube ON {table} WITH ({CUBE}) WHERE true")
    read, aggregated = [], []
    for turn, write in enumerate([twins.insert, twins.optimize, *own] * min(EFFORT, 3)):
        write()
        read += [twins.check() for _ in range(2)]
        for column in twins.rng.sample(INDEXED, 3):
            lake.rows(f"UPDATE INDEX {column}")
        read += [twins.check() for _ in range(3)]
        aggregated += twins.check_dashboard()
        if turn % 2:
            lake.rows(f"RELOAD CUBE {table}_cube")
            aggregated += twins.check_dashboard()
    lake.script(f"DROP CUBE {table}_cube;\nDROP TABLE {table}")
    for rows in (read, aggregated):
        on, off = map(sum, zip(*rows, strict=True))
        assert on < 0.95 * off
