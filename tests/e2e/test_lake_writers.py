"""Writers that compete, and writers that die."""

import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest
from trino.exceptions import TrinoQueryError

import iceberg_catalog
from bench.cluster import Cluster, write_etc
from bench.services import MYSQL_CATALOG
from lake_catalog import WRITERS, Catalog, at_once, numbers


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("writers")


@pytest.fixture(scope="module")
def catalogs(folder):
    hive = {"connector.name": "hive", "hive.metastore.catalog.dir": folder / "hive"}
    return {"ice": iceberg_catalog.keys(folder), "hive": hive}


@pytest.fixture(scope="module")
def ports(binary, folder, catalogs):
    """Of servers that know nothing of each other."""
    with ExitStack() as stack:
        clusters = (Cluster(binary, folder / f"server-{n}", catalogs) for n in range(4))
        yield [stack.enter_context(cluster).coordinator.port for cluster in clusters]


@pytest.mark.parametrize(("catalog", "key"), [("ice", "partitioning"), ("hive", "partitioned_by")])
def test_eight_writers_lose_no_row(ports, catalog, key):
    main = Catalog(ports[0], catalog).with_schema()
    main.rows(f"CREATE TABLE shared (writer int, turn int) WITH ({key} = ARRAY['turn'])")

    def insert(client, writer):
        for turn in range(5):
            client.rows(f"INSERT INTO shared VALUES ({writer}, {turn})")

    at_once(ports, catalog, insert)
    expected = [(writer, turn) for writer in range(WRITERS) for turn in range(5)]
    main.check("SELECT * FROM shared ORDER BY 1, 2", expected)
    main.rows("ALTER TABLE shared EXECUTE optimize")
    main.check("SELECT * FROM shared ORDER BY 1, 2", expected)
    assert main.value('SELECT count(DISTINCT "$path") FROM shared') == 5


@pytest.mark.parametrize("catalog", ["ice", "hive"])
def test_one_of_eight_creates_the_table(ports, catalog):
    main = Catalog(ports[0], catalog).with_schema()

    def create(client, writer):
        try:
            client.rows(f"CREATE TABLE raced AS SELECT {writer} AS writer")
        except TrinoQueryError as error:
            assert error.error_name in {"TABLE_ALREADY_EXISTS", "HIVE_PATH_ALREADY_EXISTS"}
            return None
        return (writer,)

    winners = [row for row in at_once(ports, catalog, create) if row]
    assert len(winners) == 1
    assert main.rows("SELECT * FROM raced") == winners


def test_hive_overwrites_do_not_add_up_and_readers_see_whole_inserts(ports):
    main = Catalog(ports[0], "hive").with_schema()
    for name in ("daily", "spread"):
        main.rows(f"CREATE TABLE {name} (n int, k int) WITH (partitioned_by = ARRAY['k'])")

    def overwrite(client, writer):
        try:
            return client.value(f"INSERT OVERWRITE daily VALUES ({writer}, 1)")
        except TrinoQueryError as error:
            assert error.error_name == "TRANSACTION_CONFLICT"
            return 0

    def insert_or_read(client, writer):
        for _ in range(6):
            if writer % 2:
                client.rows(f"INSERT INTO spread SELECT {writer}, id FROM {numbers(20)}")
            assert client.value("SELECT count(*) FROM spread") % 20 == 0

    succeeded = any(at_once(ports, "hive", overwrite))
    assert main.value("SELECT count(*) FROM daily") == succeeded
    at_once(ports, "hive", insert_or_read)


def test_updates_of_other_rows_never_conflict_and_those_of_one_row_lose_nothing(ports):
    main = Catalog(ports[0], "ice").with_schema()
    # All keys have the same bounds, once those are cut to sixteen letters.
    prefix = "one long prefix for all "
    rows = f"SELECT '{prefix}' || CAST(id AS varchar) AS k, 0 AS n FROM {numbers(WRITERS + 1)}"
    main.rows(f"CREATE TABLE counters AS {rows}")

    def count_own(client, writer):
        for _ in range(3):
            client.rows(f"UPDATE counters SET n = n + 1 WHERE k = '{prefix}{writer}'")

    def count_shared(client, _):
        try:
            return client.value(f"UPDATE counters SET n = n + 1 WHERE k = '{prefix}{WRITERS}'")
        except TrinoQueryError as error:
            assert error.error_name == "TRANSACTION_CONFLICT"
            return 0

    at_once(ports, "ice", count_own)
    succeeded = sum(at_once(ports, "ice", count_shared))
    assert succeeded >= 1
    assert main.rows("SELECT n FROM counters ORDER BY k") == [(3,)] * WRITERS + [(succeeded,)]


@pytest.mark.parametrize(
    ("other", "conflicts"),
    [
        ("INSERT INTO {t} VALUES (5, 0)", True),
        ("INSERT INTO {t} VALUES (-5, 0), (50, 0)", False),
        ("DELETE FROM {t} WHERE id = 1", True),
        ("DELETE FROM {t} WHERE id = 20", False),
        ("ALTER TABLE {t} ADD COLUMN more int", False),
        ("DROP TABLE {t};\nCREATE TABLE {t} (id bigint, n int)", True),
    ],
)
def test_a_commit_between_a_read_and_its_write(start_cluster, catalogs, mysql, other, conflicts):
    ice = Catalog(start_cluster(catalogs | {"mysql": MYSQL_CATALOG}).coordinator.port, "ice")
    name = f"between_{len(other)}_{conflicts}".lower()
    ice.with_schema().rows(f"CREATE TABLE {name} AS SELECT id, 0 AS n FROM {numbers(30)}")
    # The update reads a MySQL view that waits for a lock, and so stands still with its snapshot.
    with closing(mysql.cursor()) as cursor, ThreadPoolExecutor(1) as pool:
        cursor.execute("CREATE OR REPLACE VIEW test.gate AS SELECT get_lock('gate', 60) AS n")
        cursor.execute("SELECT get_lock('gate', 60)")
        sql = f"UPDATE {name} SET n = (SELECT n FROM mysql.test.gate) WHERE id BETWEEN 0 AND 9"
        update = pool.submit(ice.value, sql)
        waiting = "SELECT 1 FROM information_schema.processlist WHERE state = 'User lock'"
        while not cursor.execute(waiting) and not update.done():
            time.sleep(0.02)
        ice.script(other.format(t=name))
        cursor.execute("SELECT release_lock('gate')")
        error = update.exception()
        cursor.execute("DROP VIEW test.gate")
    assert (error is not None) == conflicts, error
    assert ice.value(f"SELECT count(*) FROM {name} WHERE n = 1") == (0 if conflicts else 10)


@pytest.mark.parametrize(
    ("catalog", "key", "change"),
    [
        ("ice", "partitioning", "UPDATE killed SET id = id + 1"),
        ("hive", "partitioned_by", "INSERT OVERWRITE killed SELECT id + 1, k FROM killed"),
    ],
)
def test_a_killed_writer_leaves_the_table_as_it_was(
    binary, folder, catalogs, ports, catalog, key, change
):
    main, rows = Catalog(ports[0], catalog).with_schema(), 2000
    source = f"SELECT id, id % 50 AS k FROM {numbers(rows)}"
    main.rows(f"CREATE TABLE killed WITH ({key} = ARRAY['k']) AS {source}")
    command = [binary, "sql", "--etc", write_etc(folder / "etc", catalogs)]
    command += [f"--catalog={catalog}", "--schema=s", "-e", change]
    stored = folder / {"ice": "warehouse", "hive": "hive"}[catalog]

    def files():
        try:
            return {path for path in stored.glob("s/killed*/**/*") if path.is_file()}
        except FileNotFoundError:
            return set()

    # Each writer gets further than the last, as the files that it has made tell.
    changes = 0
    for progress in (1, 25, 50, 51, 52, 60, 75, 100, 102):
        before, seen = files(), set()
        writer = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        while writer.poll() is None and len(seen) < progress:
            seen |= files() - before
        writer.kill()
        writer.wait()
        state = main.rows("SELECT count(*), min(id), max(id), count(DISTINCT id) FROM killed")
        assert state in [[(rows, n, n + rows - 1, rows)] for n in (changes, changes + 1)]
        changes = state[0][1]
    assert changes < 9
    main.rows("INSERT INTO killed VALUES (-1, 0)")
    assert main.value("SELECT count(*) FROM killed") == rows + 1
