"""Jobs that follow a table of a real MySQL server."""

import pytest

import iceberg_catalog
from bench import services
from database_source import MYSQL, await_value, opened
from topics import await_failure, await_rows, job, stop_job

S = "replication"
COLUMNS = {
    "tinyint": ["-128", "127"],
    "tinyint unsigned": ["255", "0"],
    "year": ["1901", "2155"],
    "mediumint": ["-8388608", "8388607"],
    "mediumint unsigned": ["16777215", "1"],
    "int unsigned": ["4294967295", "2"],
    "bigint": ["-9223372036854775808", "3"],
    "bigint unsigned": ["18446744073709551615", "4"],
    "bit(1)": ["1", "0"],
    "bit(13)": ["b'1000000000011'", "0"],
    "decimal(30, 9)": ["-123456789012345678901.000000001", "0.5"],
    "float": ["-1.1", "3e38"],
    "double": ["0.1", "-1e-300"],
    "char(5)": ["'é  '", "''"],
    "char(200)": ["repeat('😀', 200)", "'a'"],
    "varchar(300) CHARSET latin1": ["'€ÿ '", "''"],
    "text": ["'a\\0b'", "repeat('x', 60000)"],
    "binary(4)": ["x'0100'", "''"],
    "blob": ["x'00ff'", "''"],
    "enum('a', 'b''😀')": ["2", "'a'"],
    "set('p', 'q', 'r')": ["'r,p'", "''"],
    "enum('x', 'y')": ["'y'", "'x'"],
    "json": ["""'{"b": [1, 2.5, null, "é"], "aa": {}}'""", "json_array(1.50, true)"],
    "date": ["'1000-01-01'", "'9999-12-31'"],
    "time(6)": ["'23:59:59.999999'", "'00:00:00'"],
    "time(2)": ["'01:02:03.04'", "'00:00:00.5'"],
    "datetime(3)": ["'1969-12-31 23:59:59.999'", "'2024-02-29 12:00:00'"],
    "timestamp(4) NULL": ["'1970-01-01 00:00:01.0001'", "'2038-01-19 03:14:07'"],
}


@pytest.fixture(scope="module")
def ice(binary, tmp_path_factory):
    folder = tmp_path_factory.mktemp("replicas")
    with iceberg_catalog.serve(binary, folder, 1, mysql=services.MYSQL_CATALOG) as catalog:
        yield catalog


@pytest.fixture(scope="module")
def mysql():
    with opened(S, [MYSQL]) as sources:
        yield sources[MYSQL]


@pytest.fixture
def follow(ice, mysql):
    """Makes a table and its job. The result waits until the replica has MySQL's own rows."""
    names = []

    def start(name, columns="id int PRIMARY KEY, v varchar(9)", rows="(1, 'a'), (2, 'b')"):
        mysql.run(f"CREATE TABLE {name} ({columns}); INSERT INTO {name} VALUES {rows}")
        ice.rows(
            f"CREATE JOB {name} WITH (interval = '200ms') AS REPLICATE mysql.{S}.{name} INTO {name}"
        )
        names.append(name)

        def agree(script=None):
            if script:
                mysql.run(script)
            expected = [tuple(row) for row in mysql.rows(f"SELECT * FROM {name} ORDER BY 1, 2")]
            await_rows(ice, name, f"TABLE {name} ORDER BY 1, 2", expected)
            return expected

        return agree

    yield start
    for name in names:
        ice.rows(f"DROP JOB IF EXISTS {name}")


def test_every_type_is_the_same_from_the_log_as_from_a_query(ice, mysql, follow):
    columns = ", ".join(f"c{at} {it}" for at, it in enumerate(COLUMNS))
    rows = [[it[n] for it in COLUMNS.values()] for n in (0, 1)] + [["NULL"] * len(COLUMNS)]

    def values(first):
        return ", ".join(f"({first + n}, {', '.join(row)})" for n, row in enumerate(rows))

    follow("typed", f"id int PRIMARY KEY, {columns}", values(0))
    await_rows(ice, "typed", "SELECT count(*) FROM typed", [(3,)])
    mysql.run(f"INSERT INTO typed VALUES {values(10)}")
    await_rows(ice, "typed", "SELECT count(*) FROM typed", [(6,)])
    found = [row[1:] for row in ice.rows("TABLE typed ORDER BY id")]
    assert found[3:] == found[:3]
    for at, kind in enumerate(COLUMNS):
        value = f"json_format(c{at})" if kind == "json" else f"c{at}"
        source = ice.rows(f"SELECT {value} FROM mysql.{S}.typed WHERE id < 3 ORDER BY id")
        trimmed = [it.rstrip() if it and kind.startswith("char") else it for (it,) in source]
        assert [row[at] for row in found[3:]] == trimmed, kind


def test_rows_follow_across_partitions_keys_files_and_compaction(ice, follow):
    ice.rows(
        "CREATE TABLE moved (id integer, k varchar, p integer) WITH (partitioning = ARRAY['p'])"
    )
    agree = follow(
        "moved", "id int, k varchar(9), p int, PRIMARY KEY (k, id)", "(1, 'a', 1), (2, 'a', 1)"
    )
    agree()
    agree("UPDATE moved SET p = 2 WHERE id = 1; INSERT INTO moved VALUES (3, 'b', NULL)")
    agree("UPDATE moved SET k = 'A' WHERE id = 2; FLUSH BINARY LOGS; UPDATE moved SET id = id + 10")
    agree("BEGIN; DELETE FROM moved WHERE id = 11; INSERT INTO moved VALUES (11, 'a', 7); COMMIT")
    agree("BEGIN; DELETE FROM moved; ROLLBACK; REPLACE INTO moved VALUES (13, 'b', 5)")
    compression = "SET binlog_transaction_compression ="
    expected = agree(f"{compression} ON; DELETE FROM moved WHERE id = 12; {compression} OFF")
    ice.rows("ALTER TABLE moved EXECUTE optimize")
    assert ice.peer_rows("moved") == expected
    assert job(ice, "moved")["last_error"] is None


def test_added_columns_and_truncation_follow(ice, follow):
    agree = follow("grown")
    agree()
    agree("""UPDATE grown SET v = 'c'; ALTER TABLE grown ADD n int, ADD INDEX (v);
        INSERT INTO grown VALUES (3, 'd', 4)""")
    assert ice.value('SELECT count(*) FROM "grown$files" WHERE content = 2') > 0
    agree("ALTER TABLE grown ADD filled int NOT NULL DEFAULT 7")
    agree("TRUNCATE grown; INSERT INTO grown VALUES (9, 'z', NULL, 1)")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("ALTER TABLE {} DROP v", "no column 'v'"),
        ("ALTER TABLE {} MODIFY id bigint", "needs the type bigint"),
        ("ALTER TABLE {} MODIFY v varchar(1)", "MODIFY v"),
        ("DROP TABLE {}", "does not exist"),
        ("SET binlog_row_image = MINIMAL; DELETE FROM {}; SET binlog_row_image = FULL", "FULL"),
        ("SET binlog_format = STATEMENT; DELETE FROM {}; SET binlog_format = ROW", "DELETE FROM"),
        ("XA START 'x'; DELETE FROM {}; XA END 'x'; XA PREPARE 'x'; XA ROLLBACK 'x'", "XA"),
    ],
)
def test_a_change_that_cannot_be_followed_stops_the_job(ice, mysql, follow, change, cause):
    name = f"stopped_{abs(hash(change))}"
    before = follow(name)()
    mysql.run(change.format(name))
    assert cause in await_failure(ice, name)
    assert ice.rows(f"TABLE {name} ORDER BY 1") == before


def test_a_load_that_is_logged_as_a_statement_stops_the_job(ice, mysql, follow, tmp_path):
    follow("loaded")()
    (tmp_path / "rows").write_text("3\tc\n")
    load = f"LOAD DATA LOCAL INFILE '{tmp_path}/rows' INTO TABLE loaded"
    mysql.run(f"SET binlog_format = STATEMENT; {load}; SET binlog_format = ROW")
    assert "LOAD DATA" in await_failure(ice, "loaded")


def test_a_purged_log_stops_the_job_and_a_new_one_copies_anew(ice, mysql, follow):
    agree = follow("purged")
    agree()
    stop_job(ice, "PAUSE JOB purged", f"REPLICATE mysql.{S}.purged INTO {{}}")
    mysql.run("DELETE FROM purged WHERE id = 1; FLUSH BINARY LOGS")

    def files_after_a_purge():
        mysql.run(f"PURGE BINARY LOGS TO '{mysql.rows('SHOW BINARY LOG STATUS')[0][0]}'")
        return len(mysql.rows("SHOW BINARY LOGS"))

    # MySQL keeps a file that a reader still has open.
    await_value(files_after_a_purge, 1)
    ice.rows("RESUME JOB purged")
    assert "was purged" in await_failure(ice, "purged")
    ice.script(f"DROP JOB purged;\nCREATE JOB purged AS REPLICATE mysql.{S}.purged INTO purged")
    assert agree() == [(2, "b")]


def test_a_table_that_cannot_be_followed_is_refused(ice, mysql):
    mysql.run("""CREATE TABLE keyless (a int); CREATE TABLE parent (id int PRIMARY KEY);
        CREATE TABLE child (id int PRIMARY KEY,
            FOREIGN KEY (id) REFERENCES parent (id) ON DELETE CASCADE);
        CREATE TABLE wide (id int PRIMARY KEY, v text CHARSET utf16)""")
    for name, word in [("keyless", "primary key"), ("child", "foreign key"), ("wide", "utf16")]:
        ice.assert_fails(
            f"CREATE JOB j AS REPLICATE mysql.{S}.{name} INTO t", "NOT_SUPPORTED", word
        )
    assert ("t",) not in ice.rows("SHOW TABLES")
