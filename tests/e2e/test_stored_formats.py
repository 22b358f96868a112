"""What each release has stored is opened and used, and what a later one has stored is refused.

The expected answers follow from the statements in `tests/fixtures/write.py`.
"""

import re
import socket
from contextlib import contextmanager

import pytest

from bench import brokers, hbase_client, home
from bench.cluster import COORDINATOR, write_etc
from bench.process import HOST
from database_source import MYSQL, opened
from stored_formats import (
    BUCKET,
    FIXTURES,
    MISJUDGED,
    SOURCE_SCHEMA,
    command,
    contents,
    empty_bucket,
    kinds_in,
    send_clicks,
    server,
    sources,
    three_coordinators,
    unpack,
)
from topics import await_failure, await_rows, job
from warehouse import User, eventually

VAR = f"{COORDINATOR}/var"
# The store reports a record that it cannot read with these words, and goes on without it.
UNREADABLE = "ignoring a stored record"


def releases(part):
    found = sorted(FIXTURES.glob(f"*/{part}.tar.xz"))
    assert found, part
    return [pytest.param(it, id=it.parent.name) for it in found]


def test_every_kind_of_record_is_in_a_fixture():
    declared = set()
    for folder in ("connectors", "coordinator", "crates", "worker"):
        for file in (home.REPO / folder).rglob("*.rs"):
            code = re.split(r"#\[cfg\(test\)\]\s+\S*\s*mod \w+ \{", file.read_text())[0]
            kinds = re.findall(r'const KIND: &(?:\'static )?str = "(.+)";', code)
            assert len(kinds) >= len(re.findall(r"impl (?:\w+::)?Record for", code)), file
            declared.update(kinds)
    files = (it for archive in FIXTURES.glob("*/*.tar.xz") for it in contents(archive).items())
    held = [kinds_in(content) for name, content in files if name.endswith("snapshot.json")]
    assert declared == set().union(*held)


@contextmanager
def serving(binary, folder, files):
    with empty_bucket() as s3, brokers.mock() as broker:
        unpack(files, folder, s3)
        broker.create("clicks")
        send_clicks(broker, range(8))
        broker.send("clicks", [{"value": "no JSON"}])
        with server(binary, folder, sources(broker, folder)) as cluster:
            yield cluster.coordinator, broker, s3
            assert UNREADABLE not in cluster.coordinator.log.read_text()


def move_mark(files, source):
    """The log that the replica followed is gone, so its mark gets the end of today's."""
    [[uuid]] = source.rows("SELECT @@server_uuid")
    [[file, offset, *_]] = source.rows("SHOW BINARY LOG STATUS")
    values = {"server": rf'\\"{uuid}\\"', "file": rf'\\"{file}\\"', "offset": offset}
    for name in filter(re.compile(r"/items/.*\.metadata\.json").search, files):
        for key, value in values.items():
            field = rf'(\\"{key}\\":)[^,}}]+'.encode()
            files[name] = re.sub(field, rf"\g<1>{value}".encode(), files[name])


@pytest.fixture(scope="class")
def source():
    with opened(SOURCE_SCHEMA, [MYSQL]) as databases:
        databases[MYSQL].run("CREATE TABLE items (id int PRIMARY KEY)")
        yield databases[MYSQL]


@pytest.fixture(scope="class", params=releases("server"))
def files(request, source):
    files = contents(request.param)
    move_mark(files, source)
    return files


@pytest.fixture(scope="class")
def folder(files, tmp_path_factory):
    return tmp_path_factory.mktemp("stored")


@pytest.fixture(scope="class")
def served(binary, folder, files):
    with serving(binary, folder, files) as served:
        yield served


@pytest.fixture
def user(served):
    return User(served[0].port)


class TestServer:
    """One server for all, which then frees the bucket. No test needs another."""

    def test_catalogs_of_the_snapshot_and_of_the_log(self, user, files):
        assert b"only_in_log" not in files[f"{VAR}/raft/snapshot.json"]
        assert {("mart",), ("tpch",), ("only_in_log",)} <= set(user.rows("SHOW CATALOGS"))

    def test_views(self, user):
        assert user.outcome("TABLE mart.shop.first") == [(0,), (1,), (2,)]
        assert "The first three" in user.value("SHOW CREATE VIEW mart.shop.first")
        assert user.rows("SHOW SCHEMAS FROM mart LIKE 'shop'") == [("shop",)]
        assert user.outcome("TABLE hive.s.last") == [(298,), (299,)]

    def test_statistics(self, user):
        [ids] = [
            it for it in user.dicts("SHOW STATS FOR hive.s.stock") if it["column_name"] == "id"
        ]
        assert [ids[it] for it in ("distinct_values_count", "high_value")] == [100, "99"]

    @pytest.mark.parametrize(
        ("rows", "count", "use"),
        [
            ("sales WHERE shelf = 13", 10, "by_shelf; of 3 files, 2 skipped"),
            ("sales WHERE aisle = 4", 25, "by_aisle; of 3 files, 2 skipped and 1 read in part"),
            ("hive.s.stock WHERE id > 89", 10, "by_id; of 2 files, 1 skipped"),
        ],
    )
    def test_an_index_prunes(self, user, rows, count, use):
        sql = f"SELECT count(id) FROM {rows}"
        assert f"Indexes: {use}" in user.value(f"EXPLAIN ANALYZE {sql}")
        assert user.value(sql) == count

    def test_cubes_serve(self, user):
        whole = "SELECT part, sum(id) FROM hive.s.stock GROUP BY 1"
        assert user.scans(whole) == ["by_part"]
        assert user.outcome(whole) == [(0, sum(range(50))), (1, sum(range(50, 100)))]
        partial = "SELECT max(id) FROM sales WHERE part > 0 AND region = {}"
        assert [user.scans(partial.format(it)) for it in (2, 3)] == [["by_region"], ["sales"]]
        assert user.value(partial.format(2)) == 292

    def test_a_materialized_view_serves_and_is_refreshed_from_new_rows(self, user):
        sql = "SELECT door, sum(id) FROM visits GROUP BY 1"
        assert (user.scans(sql), user.outcome(sql)) == (["doors"], [(0, 20), (1, 25)])
        user.rows("INSERT INTO visits VALUES (100, 0)")
        _, stats = user.run("REFRESH MATERIALIZED VIEW doors")
        # The new row and the two stored groups, and not all eleven.
        assert stats["processedRows"] == 3
        assert (user.scans(sql), user.outcome(sql)) == (["doors"], [(0, 120), (1, 25)])

    def test_a_derived_column_stays_masked(self, user):
        pay = [user.but(user=it).value("TABLE hive.s.payroll") for it in ("admin", "guest")]
        assert pay == [900, -1]

    def test_cached_blocks_are_read(self, user):
        rows, stats = user.run("SELECT id FROM hive.s.hot")
        assert (rows, stats["physicalInputBytes"]) == ([(7,)], 0)
        assert user.value("SELECT hits FROM system.runtime.caches WHERE cache = 'data_on_disk'")

    def test_the_history(self, user):
        queries = "SELECT state, output_rows FROM system.history.queries WHERE query = "
        assert user.rows(queries + "'SELECT ''the last query'''") == [("FINISHED", 1)]
        assert user.rows(
            "SELECT source_table, source_column FROM system.history.lineage "
            "WHERE target_table = 'hive.s.payroll'"
        ) == [("hive.s.staff", "salary")]
        writer = "SELECT last_writer FROM system.history.tables WHERE name = 'hive.s.staff'"
        assert user.value(writer) == "founder"
        eventually(lambda: user.value(f"EXPLAIN {MISJUDGED}").startswith("From history:"))

    def test_the_audit_log_is_continued(self, user, folder, files):
        user.rows("SELECT 'audited'")
        log = folder / VAR / "audit.log"
        eventually(lambda: b"audited" in log.read_bytes())
        assert log.read_bytes().startswith(files[f"{VAR}/audit.log"])

    def test_a_proposal_is_applied(self, user):
        user.rows("CALL system.history.approve(1)")
        state = "SELECT state FROM system.history.proposals"
        eventually(lambda: user.value(state) in ("APPLIED", "FAILED"))
        assert user.value(state) == "APPLIED"
        assert user.scans("SELECT page, sum(id) FROM hits GROUP BY 1") == ["advised_hits_1"]

    def test_the_recycle_bin_gives_back_partitions_and_snapshots(self, user):
        def items(table):
            rows = user.dicts(f"ALTER TABLE {table} EXECUTE show_recycle_bin")
            return {it["action"]: it["item"] for it in rows}

        assert [user.rows(f"SELECT id FROM {it}") for it in ("days", "drafts")] == [[(2,)], []]
        days, drafts = items("days"), items("drafts")
        user.script(f"""
            ALTER TABLE days EXECUTE restore(entry => '{days["recycle"]}');
            ALTER TABLE drafts EXECUTE restore(
                entry => '{drafts["recycle"]}', snapshot_id => {drafts["expire"]})""")
        assert user.outcome("SELECT id FROM days") == [(1,), (2,)]
        assert user.rows("TABLE drafts") == [(1,)]

    @pytest.mark.parametrize(("table", "kept"), [("appended", 1), ("replaced", 2)])
    def test_hives_journal_hides_half_of_a_write(self, user, served, table, kept):
        _, _, s3 = served
        stored = s3.list_objects_v2(Bucket=BUCKET, Prefix=f"hive/s/{table}/")["Contents"]
        assert sum(it["Key"].endswith(".parquet") for it in stored) == 2
        assert user.rows(f"TABLE hive.s.{table}") == [(kept,)]
        user.rows(f"INSERT INTO hive.s.{table} VALUES 3")
        assert user.outcome(f"TABLE hive.s.{table}") == [(kept,), (3,)]

    def test_ingest_goes_on_from_its_offsets(self, user, served):
        _, broker, _ = served
        status = job(user, "clicks")
        assert [status[it] for it in ("state", "written_rows", "dead_letters")] == ["PAUSED", 8, 1]
        send_clicks(broker, range(8, 12))
        user.rows("RESUME JOB clicks")
        await_rows(user, "clicks", "TABLE clicks ORDER BY 1", [(it,) for it in range(12)])
        assert user.value("SELECT count(*) FROM clicks_dead_letters") == 1

    def test_replication_goes_on_from_its_position(self, user, source):
        # A new copy would lose 1 and 2, which today's table has never had.
        source.run("INSERT INTO items VALUES (3)")
        user.rows("RESUME JOB items")
        await_rows(user, "items", "TABLE items ORDER BY 1", [(1,), (2,), (3,)])

    def test_a_policy(self, user):
        sql = "SELECT kind, target, state FROM system.runtime.jobs WHERE name = 'tidy'"
        assert user.rows(sql) == [("MAINTAIN", "ice.s.hits", "PAUSED")]


@pytest.mark.parametrize("archive", releases("server"))
def test_a_backup_is_restored(binary, archive, tmp_path):
    backup, files = tmp_path / "backup.json", contents(archive)
    with server(binary, tmp_path, {}) as cluster:
        arguments = ("cluster", "restore", backup, "--etc", tmp_path / COORDINATOR)
        backup.write_bytes(newer(files["backup.json"]))
        assert_refused(command(binary, *arguments))
        backup.write_bytes(files["backup.json"])
        restored = command(binary, *arguments)
        assert restored.returncode == 0, restored.stderr
        assert cluster.query("SHOW TABLES FROM mart.shop") == [("first",)]
        assert len(cluster.query("SHOW JOBS")) == 3


@pytest.mark.parametrize("archive", releases("shell"))
def test_a_shells_records_are_read_by_a_shell_and_by_a_server(binary, archive, tmp_path):
    etc = write_etc(unpack(contents(archive), tmp_path / COORDINATOR), {}, {"node.data-dir": "var"})
    sql = "TABLE mart.shop.answer"
    assert "42" in command(binary, "sql", "--etc", etc, "-e", sql).stdout
    with server(binary, tmp_path, {}) as cluster:
        eventually(lambda: ("mart",) in cluster.query("SHOW CATALOGS"))
        assert cluster.query(sql) == [(42,)]


@pytest.mark.parametrize("archive", releases("group"))
def test_a_group_forms_again(binary, archive, tmp_path, call):
    with three_coordinators(binary, unpack(contents(archive), tmp_path)) as group:
        # Alone it has no quorum, and so cannot yet delete what is too old.
        lost = call(group.start("c2")).run(
            "SELECT query FROM system.runtime.queries WHERE coordinator = 'c1'"
        )
        assert ["CREATE CATALOG kept USING memory"] in lost.rows, lost.message
        behind = call(group.start("c1"))
        group.start("c3")
        group.wait_until_whole()
        assert behind.run("CREATE CATALOG added USING memory").error is None
        for node in group.nodes.values():
            assert call(node).run("SHOW CATALOGS").rows == [["added"], ["kept"], ["system"]]
            assert UNREADABLE not in node.log.read_text()


@pytest.mark.parametrize("archive", releases("hbase"))
def test_an_hbase_table_keeps_its_mapping(binary, archive, tmp_path):
    unpack(contents(archive), tmp_path)
    # In place of ZooKeeper, which none of this needs.
    with socket.create_server((HOST, 0)) as silent:
        catalog = hbase_client.catalog(silent.getsockname()[1])
        with server(binary, tmp_path, {"hbase": catalog}) as cluster:
            columns = cluster.query("DESCRIBE hbase.default.meters")
            [(definition,)] = cluster.query("SHOW CREATE TABLE hbase.default.meters")
    assert columns == [
        ("reading", "double", "r:kwh", "In kWh"),
        ("id", "bigint", "row key", ""),
        ("site", "varchar", "s:name", ""),
    ]
    for part in ("Read monthly", "external = false", "encoding = 'binary'", "stored'"):
        assert part in definition


def newer(content):
    """JSON, or JSON within JSON, with a format that no release has."""
    return re.sub(rb'("(?:format|version)\\?":)\d+', rb"\g<1>999", content)


def assert_refused(process):
    assert process.returncode != 0
    assert re.search(r"format version 999.*Use a newer Tributary", process.stderr), process.stderr


@pytest.mark.parametrize("archive", releases("server")[:1])
def test_a_newer_store_stops_the_start(binary, archive, tmp_path):
    etc = unpack(contents(archive), tmp_path) / COORDINATOR
    write_etc(etc, {}, {"node.data-dir": "var", "http-server.http.port": 0, "grpc.port": 0})
    snapshot = tmp_path / VAR / "raft/snapshot.json"
    snapshot.write_bytes(later := newer(snapshot.read_bytes()))
    assert_refused(command(binary, "server", "--etc", etc))
    assert snapshot.read_bytes() == later


@pytest.mark.parametrize("archive", releases("server")[:1])
def test_other_newer_formats_are_not_misread(binary, archive, tmp_path, call):
    files = contents(archive)
    for name, content in files.items():
        if re.search(r"/journal/.*json|\.entry\.json|/clicks/.*json|/history/", name):
            files[name] = newer(content)
        elif name.endswith(".manifest"):
            files[name] = b"TRIX" + (999).to_bytes(4, "little") + content[8:]
    with serving(binary, tmp_path, files) as (node, _, _):
        user = User(node.port)
        user.assert_fails("TABLE hive.s.appended", "HIVE_INVALID_METADATA", "later version")
        emptying = "ALTER TABLE days EXECUTE empty_recycle_bin(retention_threshold => '0s')"
        user.assert_fails(emptying, "ICEBERG_INVALID_METADATA", "later release")
        user.assert_fails("DROP TABLE days", "ICEBERG_INVALID_METADATA", "later release")
        assert ("days",) in user.rows("SHOW TABLES")
        user.rows("RESUME JOB clicks")
        assert "later release" in await_failure(user, "clicks")
        unpruned = call(node).run("SELECT count(id) FROM ice.s.sales WHERE shelf = 13")
        assert unpruned.rows == [[10]] and "UNREADABLE_INDEX" in unpruned.warnings
        assert user.rows("SELECT 1 FROM system.history.queries WHERE query LIKE 'CREATE %'") == []
        assert node.log.read_text().count("they have format 999") == 1
