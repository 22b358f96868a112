"""What the tpch, tpcds and memory connectors do beyond the answers in tests/slt."""

import subprocess
from decimal import Decimal

import psutil
import pytest
from trino.exceptions import TrinoQueryError

from bench.cluster import write_etc

TPCH = {"connector.name": "tpch"}
MEMORY = {"connector.name": "memory"}
MEGABYTE = 2**20


def error_name(cluster, sql):
    with pytest.raises(TrinoQueryError) as failure:
        cluster.query(sql)
    return failure.value.error_name


def test_tpch_can_have_the_specifications_names_and_decimals(start_cluster):
    standard = {**TPCH, "tpch.column-naming": "STANDARD", "tpch.double-type-mapping": "decimal"}
    cluster = start_cluster({"tpch": standard}, workers=1)
    columns = cluster.query("DESCRIBE tpch.tiny.partsupp")
    assert columns[3][:2] == ("ps_supplycost", "decimal(12,2)")
    first_line = """
        SELECT l_quantity, l_extendedprice, l_discount FROM tpch.sf1.lineitem
        WHERE l_orderkey = 1 AND l_linenumber = 1
    """
    # As dbgen writes it.
    assert cluster.query(first_line) == [(Decimal(17), Decimal("21168.23"), Decimal("0.04"))]


def test_a_scan_without_comments_does_not_build_the_text_pool(start_cluster):
    cluster = start_cluster({"tpch": TPCH})
    server = psutil.Process(cluster.coordinator.process.pid)
    before = server.memory_info().rss
    assert cluster.query("SELECT count(shipmode) FROM tpch.tiny.lineitem") == [(60175,)]
    assert server.memory_info().rss - before < 200 * MEGABYTE


def test_a_filter_on_the_key_skips_splits(cluster):
    with cluster.connect() as connection:
        cursor = connection.cursor()
        cursor.execute("SELECT count(*) FROM tpch.sf100.orders WHERE orderkey = 600000000")
        assert cursor.fetchall() == [[1]]
        assert cursor.stats["totalSplits"] == 1


@pytest.mark.parametrize(
    ("catalog", "complaint"),
    [
        ({**TPCH, "tpch.column-naming": "long"}, "must be SIMPLIFIED or STANDARD"),
        ({**TPCH, "tpch.colum-naming": "STANDARD"}, "Did you mean 'tpch.column-naming'?"),
        ({"connector.name": "tpcds", "tpcds.scale": "1"}, "unknown key 'tpcds.scale'"),
        ({**MEMORY, "memory.max-data-per-node": "lots"}, "'memory.max-data-per-node' cannot be"),
    ],
)
def test_a_wrong_key_is_named_with_its_file(binary, tmp_path, catalog, complaint):
    command = [binary, "sql", "--etc", write_etc(tmp_path, {"wrong": catalog}), "-e", "SELECT 1"]
    finished = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert finished.returncode == 2
    assert "wrong.properties" in finished.stderr
    assert complaint in finished.stderr


def test_memory_tables_share_one_limit_and_a_drop_frees_its_part(start_cluster):
    limited = {**MEMORY, "memory.max-data-per-node": "1MB"}
    cluster = start_cluster({"memory": limited, "tpch": TPCH}, workers=2)
    # 60,175 rows of 12 bytes: they fit once and not twice.
    rows = "SELECT orderkey, linenumber FROM tpch.tiny.lineitem"
    second_table = f"CREATE TABLE memory.default.second AS {rows}"
    cluster.query(f"CREATE TABLE memory.default.first AS {rows}")
    assert error_name(cluster, second_table) == "MEMORY_LIMIT_EXCEEDED"
    assert (
        error_name(cluster, f"INSERT INTO memory.default.first {rows}") == "MEMORY_LIMIT_EXCEEDED"
    )
    assert cluster.query("SELECT count(*) FROM memory.default.first") == [(60175,)]
    cluster.query("DROP TABLE memory.default.first")
    assert cluster.query(second_table) == [(60175,)]
    # The writers give up long before the end of their input.
    endless = "CREATE TABLE memory.default.endless AS SELECT orderkey FROM tpch.sf100000.lineitem"
    assert error_name(cluster, endless) == "MEMORY_LIMIT_EXCEEDED"


def test_a_memory_table_made_again_during_a_scan_fails_it(start_cluster):
    cluster = start_cluster({"memory": MEMORY, "tpch": TPCH})
    create = "CREATE TABLE memory.default.t AS SELECT rpad(name, {}, 'x') AS s FROM tpch.tiny.part"
    # Far more than the server buffers for a client that has stopped reading.
    cluster.query(create.format(50_000))
    with cluster.connect() as connection:
        cursor = connection.cursor().execute("SELECT s FROM memory.default.t")
        cursor.fetchone()
        cluster.query("DROP TABLE memory.default.t")
        cluster.query(create.format(1))
        with pytest.raises(TrinoQueryError, match="dropped while the query ran"):
            cursor.fetchall()
