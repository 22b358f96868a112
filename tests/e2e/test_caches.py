"""The caches, and where splits go for their sake, on real S3 and PostgreSQL servers."""

import random
import re
import signal
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

import iceberg_catalog
from bench import services
from bench.cluster import Cluster
from database_source import POSTGRESQL, opened, wait_until
from files_catalog import write_parquet
from lake_catalog import Catalog, numbers
from raw_http import Http

FRESH = {"metadata_cache_enabled": False}
# So long that no worker takes the splits of another, however slow the machine.
AT_HOME = {"force_distributed": True, "split_affinity_wait_time": "60s"}
DAYS, ROWS = 4, 100_000
SUM = "SELECT count(*), sum(x % 1000) FROM t"


def figures(lake, cache):
    sql = f"SELECT hits, misses, bytes FROM system.runtime.caches WHERE cache = '{cache}'"
    [row] = lake.rows(sql)
    return dict(zip(("hits", "misses", "bytes"), row, strict=True))


class Bucket:
    """Has the table `s.t`, of one file a day that is several blocks long."""

    def __init__(self, s3, folder):
        self.s3, self.folder, self.name, self.days = s3, folder, f"cached-{uuid.uuid4()}", {}
        self.keys = {"connector.name": "files", "files.root": f"s3://{self.name}"}
        self.keys |= services.S3_KEYS

    def put(self, day, seed):
        rng = random.Random(seed)
        self.days[day] = [rng.getrandbits(62) for _ in range(ROWS)]
        options = {"compression": "none", "use_dictionary": False, "row_group_size": 30_000}
        file = write_parquet(self.folder / "file", {"x": self.days[day]}, **options)
        self.s3.put_object(Bucket=self.name, Key=f"s/t/day={day}/a", Body=file.read_bytes())

    def fetched(self, lake, day=None, **session):
        """The bytes that it took to get the right sum."""
        values = [x for each, xs in self.days.items() if day in (None, each) for x in xs]
        rows, stats = lake.run(SUM + ("" if day is None else f" WHERE day = {day}"), **session)
        assert rows == [(len(values), sum(x % 1000 for x in values))]
        return stats["physicalInputBytes"]


@pytest.fixture
def bucket(s3, tmp_path):
    bucket = Bucket(s3, tmp_path)
    s3.create_bucket(Bucket=bucket.name)
    for day in range(DAYS):
        bucket.put(day, seed=day)
    yield bucket
    for item in s3.list_objects_v2(Bucket=bucket.name)["Contents"]:
        s3.delete_object(Bucket=bucket.name, Key=item["Key"])
    s3.delete_bucket(Bucket=bucket.name)


def test_data_is_fetched_once_for_each_version_of_a_file(start_cluster, bucket):
    node = start_cluster({"lake": {**bucket.keys, "fs.cache.enabled": True}}).coordinator
    lake = Catalog(node.port, "lake")
    assert bucket.fetched(lake) >= DAYS * ROWS * 8
    assert bucket.fetched(lake) == 0
    assert bucket.fetched(lake, data_cache_enabled=False) >= DAYS * ROWS * 8
    # As large as before.
    bucket.put(0, seed=99)
    assert ROWS * 8 <= bucket.fetched(lake) < 2 * ROWS * 8
    hits = figures(lake, "data_in_memory")["hits"]
    assert hits > 0
    assert f'tributary_cache_hits_total{{cache="data_in_memory"}} {hits}\n' in node.get("/metrics")


def test_the_disk_outlasts_a_restart_and_a_damaged_block_is_fetched_again(binary, bucket, tmp_path):
    catalogs = {"lake": {**bucket.keys, "fs.cache.enabled": True}}

    def fetched_by_a_new_node():
        with Cluster(binary, tmp_path, catalogs) as node:
            return bucket.fetched(Catalog(node.coordinator.port, "lake"))

    assert fetched_by_a_new_node() >= DAYS * ROWS * 8
    assert fetched_by_a_new_node() == 0
    changed, cut, swapped, other, *_ = sorted(tmp_path.glob("*/var/cache/v1/*/*-[12]"))
    changed.write_bytes(changed.read_bytes()[:-8] + bytes(8))
    cut.write_bytes(cut.read_bytes()[:3])
    swapped.write_bytes(other.read_bytes())
    # Two readers may both miss a block that their row groups share.
    assert 3 <= fetched_by_a_new_node() / (256 << 10) <= 6
    assert fetched_by_a_new_node() == 0


def test_memory_and_disk_are_bounded(start_cluster, bucket, tmp_path):
    folder = tmp_path / "blocks"
    config = {"data-cache.max-memory": "600kB", "data-cache.max-disk": "1MB"}
    catalogs = {"lake": {**bucket.keys, "fs.cache.enabled": True}}
    node = start_cluster(catalogs, config=config | {"data-cache.path": folder}).coordinator
    lake = Catalog(node.port, "lake")
    assert bucket.fetched(lake) > 0 and bucket.fetched(lake) > 0
    assert 0 < figures(lake, "data_in_memory")["bytes"] <= 600 << 10
    assert 0 < sum(file.stat().st_size for file in folder.glob("v1/*/*")) <= 1 << 20


def test_a_disk_that_cannot_be_written_fails_no_query(start_cluster, bucket, tmp_path):
    (tmp_path / "taken").write_text("a file")
    catalogs = {"lake": {**bucket.keys, "fs.cache.enabled": True}}
    node = start_cluster(catalogs, config={"data-cache.path": tmp_path / "taken"}).coordinator
    assert bucket.fetched(Catalog(node.port, "lake")) > 0
    assert bucket.fetched(Catalog(node.port, "lake")) == 0


@pytest.mark.parametrize("name", ["files", "hive"])
def test_cache_table_chooses_partitions(start_cluster, bucket, name):
    hive = {"connector.name": "hive", **services.S3_KEYS}
    nodes = start_cluster({"files": bucket.keys, "hive": hive}, workers=1)
    lake = Catalog(nodes.coordinator.port, name)
    if name == "hive":
        lake.with_schema().script(
            f"""CREATE TABLE t (x bigint, day bigint) WITH (format = 'PARQUET',
                partitioned_by = ARRAY['day'], external_location = 's3://{bucket.name}/s/t');
            CALL system.sync_partition_metadata('s', 't', 'ADD')"""
        )

    def days_kept():
        bucket.fetched(lake)
        return [day for day in range(DAYS) if bucket.fetched(lake, day) == 0]

    assert days_kept() == []
    lake.script("CACHE TABLE t WHERE day >= 2;\nCACHE TABLE t WHERE day = 0")
    assert lake.rows("SHOW CACHE") == [(f"{name}.s.t", "day=0, day>=2")]
    assert days_kept() == [0, 2, 3]
    assert bucket.fetched(lake) < 2 * ROWS * 8
    lake.rows("DROP CACHE t WHERE day > 2")
    assert (lake.rows("SHOW CACHE t")[0][1], days_kept()) == ("day=0, day=2", [0, 2])
    lake.rows("CACHE TABLE t")
    assert (lake.rows("SHOW CACHE")[0][1], days_kept()) == ("all", [0, 1, 2, 3])
    on_worker = "SELECT hits FROM system.runtime.caches WHERE node_id = 'worker-1' AND cache = '{}'"
    wait_until(lambda: lake.value(on_worker.format("data_in_memory")) > 0)
    lake.script("DROP CACHE t;\nDROP CACHE IF EXISTS t")
    assert (lake.rows("SHOW CACHE"), days_kept()) == ([], [])
    lake.assert_fails("DROP CACHE t", "NOT_FOUND", "not cached")
    lake.assert_fails("CACHE TABLE t WHERE x = 1", "NOT_SUPPORTED", "partition column")
    lake.assert_fails("CACHE TABLE system.runtime.nodes", "NOT_SUPPORTED", "cannot be cached")


def test_a_listing_is_kept_for_its_time_or_until_a_refresh(start_cluster, tmp_path):
    keys = {"connector.name": "files", "files.root": tmp_path}
    catalogs = {ttl: {**keys, "files.listing-cache-ttl": f"1{ttl}"} for ttl in ("h", "s")}
    port = start_cluster({**catalogs, "never": keys}).coordinator.port
    hour, second, never = (Catalog(port, name) for name in ("h", "s", "never"))
    count = "SELECT count(*) FROM t"
    (tmp_path / "s").mkdir()
    hour.assert_fails(count, "TABLE_NOT_FOUND")
    write_parquet(tmp_path / "s" / "t" / "a.parquet", {"x": [1]})
    assert [each.value(count) for each in (hour, second, never)] == [1, 1, 1]
    write_parquet(tmp_path / "s" / "t" / "b.parquet", {"x": [2]})
    assert (hour.value(count), hour.value(count, **FRESH), never.value(count)) == (1, 2, 2)
    wait_until(lambda: second.value(count) == 2)
    assert hour.value(count) == 1 and figures(hour, "file_listings")["hits"] > 0
    hour.rows("REFRESH META CACHE FOR h")
    assert hour.value(count) == 2


def test_every_coordinator_sees_the_clusters_own_writes_at_once(start_group, tmp_path):
    group = start_group()
    one, other = (Catalog(group.nodes[name].port, "hive") for name in ("c1", "c2"))
    one.rows(
        f"""CREATE CATALOG hive USING hive WITH ("hive.metastore.catalog.dir" = '{tmp_path}',
            "hive.file-status-cache-tables" = 's.t, x.*', "hive.metastore-cache-ttl" = '1h')"""
    )
    options = "format = 'PARQUET', partitioned_by = ARRAY['p']"
    one.with_schema().rows(
        f"CREATE TABLE t WITH ({options}) AS SELECT id, 0 AS p FROM {numbers(5)}"
    )
    count = "SELECT count(*) FROM t"
    assert other.value(count) == 5
    write_parquet(tmp_path / "s" / "t" / "p=0" / "by-another", {"id": [9]})
    assert (other.value(count), other.value(count, **FRESH)) == (5, 6)
    # A write goes by what is there, and not by what is remembered.
    assert other.value("CREATE TABLE copy AS TABLE t") == 6
    for sql, rows in [("INSERT INTO t VALUES (1, 1)", 7), ("INSERT OVERWRITE t VALUES (1, 0)", 2)]:
        other.value(count)
        one.rows(sql)
        assert other.value(count) == rows
    assert other.value(f"{count} WHERE p = 1") == 1
    one.rows("ALTER TABLE t ADD COLUMN more integer")
    assert other.value("SELECT count(more) FROM t") == 0
    one.rows("DROP TABLE t")
    other.assert_fails(count, "TABLE_NOT_FOUND")


def test_the_columns_of_a_database_are_kept_and_its_rows_are_not(start_cluster):
    keys = {**services.POSTGRESQL_CATALOG, "metadata.cache-ttl": "1h"}
    database, sql = Catalog(start_cluster({"pg": keys}).coordinator.port, "pg"), "TABLE cached.t"
    with opened("cached", [POSTGRESQL]) as sources:
        sources[POSTGRESQL].run("CREATE TABLE t AS SELECT 1 AS a")
        assert database.rows(sql) == [(1,)]
        sources[POSTGRESQL].run("ALTER TABLE t ADD b int; UPDATE t SET a = 2, b = 3")
        assert (database.rows(sql), database.rows(sql, **FRESH)) == ([(2,)], [(2, 3)])
        database.rows("REFRESH META CACHE")
        assert database.rows(sql) == [(2, 3)]


def test_a_plan_is_kept_for_its_parameters_and_the_versions_of_its_tables(start_cluster, tmp_path):
    node = start_cluster({"files": {"connector.name": "files", "files.root": tmp_path}}).coordinator
    files = Catalog(node.port, "files")
    write_parquet(tmp_path / "s" / "t" / "a.parquet", {"x": [1, 2, 3]})

    def ask(least, **session):
        """The answer, and whether its plan was kept."""
        hits = figures(files, "plans")["hits"]
        sql = f"EXECUTE IMMEDIATE 'SELECT sum(x) FROM t WHERE x >= ?' USING {least}"
        return files.value(sql, **session), figures(files, "plans")["hits"] - hits

    assert [ask(least) for least in (1, 2, 1, 2)] == [(6, 0), (5, 0), (6, 1), (5, 1)]
    assert [ask(1, plan_cache_enabled=False) for _ in range(2)] == [(6, 0)] * 2
    write_parquet(tmp_path / "s" / "t" / "b.parquet", {"x": [4]})
    assert [ask(1), ask(1)] == [(10, 0), (10, 1)]
    files.rows("ANALYZE t")
    assert ask(1) == (10, 0)
    hits = figures(files, "plans")["hits"]
    for varying in ("random()", "uuid()", "current_timestamp(6)"):
        assert len({files.value(f"SELECT {varying} FROM t LIMIT 1") for _ in range(3)}) == 3
    assert figures(files, "plans")["hits"] == hits


@pytest.mark.parametrize("workers", [0, 2])
def test_a_dashboard_computes_only_the_new_day(start_cluster, tmp_path, workers):
    catalogs = {"ice": iceberg_catalog.keys(tmp_path)}
    nodes = start_cluster(catalogs, workers=workers, config={"aggregate-cache.enabled": True})
    lake = Catalog(nodes.coordinator.port, "ice").with_schema()
    lake.rows("CREATE TABLE t (at timestamp(6), x bigint) WITH (partitioning = ARRAY['day(at)'])")

    def add(day):
        at = f"TIMESTAMP '2024-03-0{day} 00:00:00' + id * INTERVAL '1' MINUTE"
        lake.rows(f"INSERT INTO t SELECT {at}, id * {day} FROM {numbers(900)}")

    def rows_read(since, columns="x % 3, count(*), avg(x), approx_distinct(x)"):
        sql = (
            f"SELECT {columns} FROM t WHERE at >= TIMESTAMP '2024-03-{since}' GROUP BY 1 ORDER BY 1"
        )
        rows, stats = lake.run(sql, **AT_HOME)
        assert rows == lake.rows(sql, aggregate_cache_enabled=False)
        return stats["processedRows"]

    for day in (1, 2, 3):
        add(day)
    assert [rows_read("01 00:00:00"), rows_read("01 00:00:00")] == [2700, 0]
    add(4)
    assert rows_read("02 00:00:00") == 900
    # Only the first of these days is cut by the filter.
    assert [0 < rows_read(f"02 0{hour}:00:00") <= 900 for hour in (1, 2)] == [True] * 2
    assert rows_read("04 00:00:00", "x % 4, count(*)") == 900
    lake.rows("DELETE FROM t WHERE x = 4 * 899")
    assert 899 <= rows_read("02 00:00:00") <= 900
    assert [rows_read("03 00:00:00", "x % 3, count(*), random() < 2") for _ in range(2)] == [
        1799
    ] * 2
    nothing = "SELECT x, count(*) FROM t WHERE at < DATE '2020-01-01' GROUP BY ROLLUP (x)"
    assert lake.rows(nothing) == [(None, 0)]


def test_the_cache_of_aggregates_is_bounded(start_cluster, tmp_path):
    config = {"aggregate-cache.enabled": True, "aggregate-cache.max-memory": "16kB"}
    catalogs = {"files": {"connector.name": "files", "files.root": tmp_path}}
    files = Catalog(start_cluster(catalogs, config=config).coordinator.port, "files")
    for number in range(50):
        write_parquet(tmp_path / "s" / "t" / f"{number}.parquet", {"x": range(1000)})
    for _ in range(2):
        assert files.value("SELECT sum(x) FROM t") == 50 * sum(range(1000))
        assert files.rows("SELECT count(*) FROM t GROUP BY x") == [(50,)] * 1000
    assert 0 < figures(files, "partial_aggregates")["bytes"] <= 16 << 10


def test_a_split_goes_to_the_worker_that_has_it_unless_that_one_is_gone(start_cluster, bucket):
    for day in range(DAYS, 12):
        bucket.put(day, seed=day)
    nodes = start_cluster({"lake": {**bucket.keys, "fs.cache.enabled": True}}, workers=3)
    lake, size = Catalog(nodes.coordinator.port, "lake"), 12 * ROWS * 8

    def fetched(**session):
        return bucket.fetched(lake, **AT_HOME, **session)

    assert fetched() >= size
    assert [fetched(), fetched()] == [0, 0]
    assert sum(fetched(split_affinity_enabled=False) for _ in range(2)) > 0
    nodes.nodes["worker-1"].stop()
    assert fetched() < size


def test_a_worker_that_is_behind_has_its_splits_taken(start_cluster, tmp_path):
    keys = {"connector.name": "files", "files.root": tmp_path, "fs.cache.enabled": True}
    nodes = start_cluster({"files": keys}, workers=2)
    files = Catalog(nodes.coordinator.port, "files")
    for number in range(40):
        write_parquet(tmp_path / "s" / "t" / f"{number}.parquet", {"x": [number]})
    slow = nodes.nodes["worker-1"].process
    sql = "EXPLAIN ANALYZE SELECT sum(x) FROM t"

    def all_are_read():
        listed = Http(files.port).send("GET", "/v1/query").json
        own = [Http(files.port).info(it["queryId"]) for it in listed if it["query"] == sql]
        return any(it["stats"]["processedRows"] >= 40 for it in own)

    slow.send_signal(signal.SIGSTOP)
    with ThreadPoolExecutor(1) as thread:
        explaining = thread.submit(files.value, sql, force_distributed=True)
        try:
            wait_until(lambda: explaining.done() or all_are_read())
        finally:
            slow.send_signal(signal.SIGCONT)
    plan = explaining.result()
    assert re.search("on worker-2: .* in 40 splits", plan), plan
