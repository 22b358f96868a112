"""Compaction, expiry and the recycle bin of Iceberg tables, which PyIceberg must still read."""

import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from adbc_driver_flightsql import dbapi as flight

import iceberg_catalog
import postgres_port
from bench import services
from bench.cluster import Cluster
from database_source import wait_until
from lake_catalog import Catalog, numbers

AT_ONCE = "retention_threshold => '0s'"
UNGUARDED = {
    "iceberg.expire_snapshots.min-retention": "0s",
    "iceberg.remove-orphan-files.min-retention": "0s",
}


@pytest.fixture(scope="module")
def ice(binary, tmp_path_factory):
    folder = tmp_path_factory.mktemp("upkeep")
    keys = iceberg_catalog.keys(folder) | {"iceberg.jdbc-catalog.catalog-name": "ice"}
    catalogs = {
        "ice": keys | UNGUARDED,
        "guarded": keys | {"iceberg.recycle-bin.schema": "trash"},
        "gzip": keys | {"iceberg.compression-codec": "GZIP"},
        "s3": {"connector.name": "iceberg", **services.S3_KEYS, **UNGUARDED},
    }
    with Cluster(binary, folder / "cluster", catalogs, workers=2) as cluster:
        yield iceberg_catalog.Iceberg(cluster.coordinator.port, folder)


def fill(ice, name, commits, options=""):
    ice.rows(f"CREATE TABLE {name} (id bigint, k bigint) {options}")
    for n in range(commits):
        ice.rows(f"INSERT INTO {name} SELECT id * {commits} + {n}, id % 2 FROM {numbers(50)}")
    return [(n, n // commits % 2) for n in range(50 * commits)]


def execute(ice, name, call):
    if call.startswith(("expire_snapshots", "remove_orphan_files", "empty_recycle_bin")):
        ice.await_idle()
    return ice.rows(f"ALTER TABLE {name} EXECUTE {call}")


def items(report, action):
    return [row[1] for row in report if row[0] == action]


def data_files(ice, name):
    paths = ice.rows(f'SELECT file_path FROM "{name}$files"')
    return [Path(path.removeprefix("file://")) for (path,) in paths]


def agree(ice, name, expected):
    assert ice.rows(f"TABLE {name} ORDER BY 1") == expected == ice.peer_rows(name)


def test_compaction_ranks_partitions_and_takes_those_that_it_is_given(ice):
    rows = fill(ice, "packed", 4, "WITH (partitioning = ARRAY['k'])")
    with ice.load("packed").transaction() as change:
        change.set_properties({"write.target-file-size-bytes": "20000"})
    ice.rows(f"INSERT INTO packed SELECT 1000 + id * id, 1 FROM {numbers(2000)}")
    rows += [(1000 + n * n, 1) for n in range(2000)]
    before, report = ice.snapshots("packed"), execute(ice, "packed", "optimize(dry_run => true)")
    assert (items(report, "compact"), ice.snapshots("packed")) == (["k=0", "k=1"], before)
    for _, partition, count, size, score in report:
        sizes = [
            it.stat().st_size for it in data_files(ice, "packed") if it.parent.name == partition
        ]
        gaps = [(max(20000 - it, 0) / 20000) ** 2 for it in sizes]
        assert (count, size, score) == (
            len(sizes),
            sum(sizes),
            pytest.approx(sum(gaps) / len(gaps)),
        )
    assert execute(ice, "packed", "optimize(partitions => ARRAY['k=0'])") == [(100,)]
    assert items(execute(ice, "packed", "optimize(dry_run => true)"), "compact") == ["k=1"]
    agree(ice, "packed", rows)


def test_sorted_compaction_gives_one_order_and_folds_in_deletes(ice):
    rows = [row for row in fill(ice, "ordered", 5) if row[0] % 7 and row[0] != 1]
    ice.rows("DELETE FROM ordered WHERE id % 7 = 0")
    iceberg_catalog.commit_equality_deletes(ice.load("ordered"), [{"id": 1}])
    execute(ice, "ordered", "optimize(sort_by => ARRAY['id DESC'])")
    [file] = data_files(ice, "ordered")
    assert pq.read_table(file)["id"].to_pylist() == [row[0] for row in reversed(rows)]
    agree(ice, "ordered", rows)


def test_bucket_compaction_deals_older_files_into_buckets(ice):
    rows = fill(ice, "bucketed", 1)
    by_bucket = "ALTER TABLE bucketed EXECUTE optimize(strategy => 'bucket')"
    ice.assert_fails(by_bucket, "INVALID_PROCEDURE_ARGUMENT", "no bucket")
    ice.script(
        f"ALTER TABLE bucketed SET PROPERTIES partitioning = ARRAY['bucket(id, 3)'];\n{by_bucket}"
    )
    assert sorted(it.parent.name[-1] for it in data_files(ice, "bucketed")) == ["0", "1", "2"]
    agree(ice, "bucketed", rows)


def test_manifests_are_merged(ice):
    rows = fill(ice, "listed", 4)
    count = 'SELECT count(*) FROM "listed$manifests"'
    assert (
        execute(ice, "listed", "optimize_manifests(dry_run => true)")[0][2] == ice.value(count) == 4
    )
    execute(ice, "listed", "optimize_manifests")
    assert (ice.value(count), execute(ice, "listed", "rewrite_manifests")) == (1, [])
    agree(ice, "listed", rows)


def test_recompression_reports_its_saving(ice):
    ice.rows(
        f"CREATE TABLE gzip.s.squeezed AS SELECT id, 'row ' || CAST(id AS varchar) t "
        f"FROM {numbers(9000)}"
    )
    before = sum(it.stat().st_size for it in data_files(ice, "squeezed"))
    assert execute(ice, "gzip.s.squeezed", "recompress(dry_run => true)")[0][3] == before
    report = {row[1]: row[3] for row in execute(ice, "gzip.s.squeezed", "recompress")}
    files = data_files(ice, "squeezed")
    after = sum(it.stat().st_size for it in files)
    assert report == {
        "before": before,
        "after": after,
        "saved" if after <= before else "grown": abs(before - after),
    }
    assert {pq.read_metadata(it).row_group(0).column(0).compression for it in files} == {"ZSTD"}
    assert execute(ice, "squeezed", "recompress") == []
    agree(ice, "squeezed", [(n, f"row {n}") for n in range(9000)])


def test_expiry_spares_tags_and_branches_and_goes_through_the_bin(ice):
    rows = fill(ice, "aged", 4)
    _, tagged, branched, third, last = ice.snapshots("aged")
    ice.load("aged").manage_snapshots().create_tag(tagged, "t").create_branch(
        branched, "b"
    ).commit()
    old = data_files(ice, "aged")
    ice.script("DELETE FROM aged;\nINSERT INTO aged VALUES (-1, -1)")
    expire, files = f"expire_snapshots({AT_ONCE}", ice.stored_files("aged")
    ice.assert_fails(
        f"ALTER TABLE guarded.s.aged EXECUTE {expire})",
        "INVALID_PROCEDURE_ARGUMENT",
        "min-retention",
    )
    planned = items(execute(ice, "aged", f"{expire}, dry_run => true)"), "expire")
    assert ice.stored_files("aged") == files
    report = execute(ice, "aged", f"{expire})")
    assert items(report, "expire") == planned
    assert {str(third), str(last)} < set(planned) and len(ice.load("aged").snapshots()) == 3
    assert execute(ice, "aged", "empty_recycle_bin") == [] and all(it.exists() for it in old)
    [entry] = items(execute(ice, "aged", "show_recycle_bin"), "recycle")
    execute(ice, "aged", f"restore(entry => '{entry}', snapshot_id => {last})")
    agree(ice, "aged", rows)
    execute(ice, "aged", f"empty_recycle_bin({AT_ONCE})")
    assert sum(it.exists() for it in old) == 2
    for name, snapshot, count in [("t", tagged, 50), ("b", branched, 100)]:
        assert ice.value(f"SELECT count(id) FROM aged FOR VERSION AS OF '{name}'") == count
        assert len(ice.peer_rows("aged", snapshot_id=snapshot)) == count


def test_orphans_are_removed_but_not_the_files_of_a_running_write(ice):
    rows = fill(ice, "littered", 2)
    stray = data_files(ice, "littered")[0].with_name("stray.parquet")
    stray.write_text("x")
    os.utime(stray, (1e9, 1e9))
    recent = stray.with_name("recent.parquet")
    recent.write_text("x")
    assert items(execute(ice, "littered", "remove_orphan_files(dry_run => true)"), "remove") == [
        stray.as_uri()
    ]
    with ThreadPoolExecutor() as pool:
        digest = "sha512(to_utf8(rpad('', 200, CAST(id AS varchar))))"
        slow = f"SELECT 1000 + id, length({digest}) FROM {numbers(80_000)}"
        writing = pool.submit(ice.rows, f"INSERT INTO littered {slow}")
        while not writing.done():
            for procedure in ["remove_orphan_files", "expire_snapshots", "empty_recycle_bin"]:
                ice.rows(f"ALTER TABLE littered EXECUTE {procedure}({AT_ONCE})")
        writing.result()
    execute(ice, "littered", f"empty_recycle_bin({AT_ONCE})")
    assert not stray.exists() and not recent.exists()
    assert ice.peer_rows("littered") == rows + [(1000 + n, 64) for n in range(80_000)]


def test_a_shared_folder_is_not_searched_for_orphans(ice):
    for name in ["one", "other"]:
        fill(ice, name, 1, f"WITH (location = '{ice.folder}/shared')")
    ice.assert_fails(
        f"ALTER TABLE one EXECUTE remove_orphan_files({AT_ONCE})", "NOT_SUPPORTED", "shares"
    )


def test_old_partitions_are_dropped_and_can_be_restored_once(ice):
    days = [date.today() - timedelta(days=age) for age in (40, 30, 10, 0)]
    ice.rows("CREATE TABLE dated (day date, id integer) WITH (partitioning = ARRAY['day'])")
    ice.rows(
        "INSERT INTO dated VALUES "
        + ", ".join(f"(DATE '{it}', {n})" for it in days for n in (1, 2))
    )
    ice.rows("DELETE FROM dated WHERE id = 2")
    drop, names = "drop_partitions(time_to_live => '20d'", [f"day={it}" for it in days[:2]]
    assert items(execute(ice, "dated", f"{drop}, dry_run => true)"), "drop") == names
    agree(ice, "dated", [(it, 1) for it in days])
    [entry] = items(execute(ice, "dated", f"{drop})"), "recycle")
    agree(ice, "dated", [(it, 1) for it in days[2:]])
    execute(ice, "dated", f"expire_snapshots({AT_ONCE})")
    ice.rows("ALTER TABLE dated ADD COLUMN note varchar")
    restore = (
        f"ALTER TABLE dated EXECUTE restore(entry => '{entry}', partitions => ARRAY['{names[1]}'])"
    )
    ice.rows(restore)
    ice.assert_fails(restore, "INVALID_PROCEDURE_ARGUMENT", names[1])
    execute(ice, "dated", f"empty_recycle_bin({AT_ONCE})")
    agree(ice, "dated", [(it, 1, None) for it in days[1:]])


def test_a_dropped_table_waits_in_the_bins_schema(ice):
    rows = fill(ice, "dropped", 1)
    ice.rows("DROP TABLE guarded.s.dropped")
    [(name,)] = ice.rows("SHOW TABLES FROM guarded.trash")
    assert name.startswith("s__dropped__") and ("dropped",) not in ice.rows("SHOW TABLES")
    ice.rows(f"ALTER TABLE guarded.trash.{name} RENAME TO guarded.s.dropped")
    agree(ice, "dropped", rows)


def test_upkeep_on_s3(ice):
    s3, bucket = Catalog(ice.port, "s3"), f"upkeep-{time.time_ns()}"
    store = services.s3_client()
    store.create_bucket(Bucket=bucket)
    s3.rows(f"CREATE SCHEMA s WITH (location = 's3://{bucket}/s')")
    rows = fill(s3, "t", 3, f"WITH (location = 's3://{bucket}/t')")
    store.put_object(Bucket=bucket, Key="t/data/stray", Body=b"x")
    execute(s3, "t", "optimize")
    time.sleep(1.1)
    for procedure in ["expire_snapshots", "remove_orphan_files", "empty_recycle_bin"]:
        execute(s3, "t", f"{procedure}({AT_ONCE})")
    assert store.list_objects_v2(Bucket=bucket, Prefix="t/data/")["KeyCount"] == 1
    assert s3.rows("TABLE t ORDER BY 1") == rows


def test_a_policy_runs_by_itself(ice):
    rows = fill(ice, "tended", 6)
    policy = "interval = '100ms', max_snapshots = 2, min_files = 3"
    ice.rows(f"CREATE JOB tidy WITH ({policy}) AS MAINTAIN tended")
    ice.assert_fails("CREATE JOB again AS MAINTAIN tended", "ALREADY_EXISTS", "tidy")
    wait_until(lambda: len(data_files(ice, "tended")) == 1, 60)
    wait_until(lambda: len(ice.load("tended").snapshots()) <= 2, 60)
    assert ice.rows("SELECT state, last_error FROM system.runtime.jobs") == [("RUNNING", None)]
    ice.rows("DROP JOB tidy")
    ice.await_idle()
    agree(ice, "tended", rows)


def test_every_client_gets_a_report(binary, start_cluster):
    cluster = start_cluster({"ice": {"connector.name": "iceberg"}}, config={"postgres.port": 0})
    fill(Catalog(cluster.coordinator.port, "ice").with_schema(), "t", 2)
    sql = "ALTER TABLE ice.s.t EXECUTE optimize(dry_run => true)"
    with postgres_port.connect(cluster, "ice") as connection:
        assert connection.execute(sql, prepare=True).fetchone()[:3] == ("compact", "", 2)
    with flight.connect(cluster.flight_uri, autocommit=True) as client, client.cursor() as cursor:
        cursor.execute(sql)
        assert cursor.fetchone()[:3] == ("compact", "", 2)
    shell = [binary, "sql", "--server", cluster.coordinator.url, "-e", sql]
    assert "compact" in subprocess.run(shell, capture_output=True, text=True, check=True).stdout


def test_a_policy_that_sorts_comes_to_rest(ice):
    fill(ice, "resting", 2)
    policy = "interval = '100ms', min_files = 1, sort_by = ARRAY['k']"
    ice.rows(f"CREATE JOB sorter WITH ({policy}) AS MAINTAIN resting")
    wait_until(lambda: len(data_files(ice, "resting")) == 1, 60)
    time.sleep(2)
    ice.rows("DROP JOB sorter")
    ice.await_idle()
    assert ice.value("SELECT count(*) FROM \"resting$snapshots\" WHERE operation = 'replace'") <= 2


def test_a_partition_is_not_restored_into_another_partitioning(ice):
    fill(ice, "changed", 2, "WITH (partitioning = ARRAY['k'])")
    old = ice.snapshots("changed")[-1]
    ice.rows("ALTER TABLE changed SET PROPERTIES partitioning = ARRAY['bucket(id, 2)']")
    execute(ice, "changed", "optimize")
    [entry] = items(execute(ice, "changed", f"expire_snapshots({AT_ONCE})"), "recycle")
    restore = f"ALTER TABLE changed EXECUTE restore('{entry}', {old}, ARRAY['k=0'])"
    ice.assert_fails(restore, "NOT_SUPPORTED", "restored whole")


def test_table_comments_are_listed(ice):
    ice.rows("CREATE TABLE remarked (a bigint) COMMENT 'One row a day'")
    ice.rows("CREATE TABLE unremarked (a bigint)")
    sql = """SELECT table_name, comment FROM system.metadata.table_comments
        WHERE catalog_name = 'ice' AND table_name LIKE '%remarked' ORDER BY 1"""
    assert ice.rows(sql) == [("remarked", "One row a day"), ("unremarked", None)]
