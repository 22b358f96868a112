"""The real psql, pgjdbc and psqlODBC, which are installed at their first use."""

import csv
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from bench import home
from bench.process import HOST
from postgres_port import ENDLESS, await_query, port_of

HERE = Path(__file__).parent
TABLES = ["customer", "lineitem", "nation", "orders", "part", "partsupp", "region", "supplier"]
CATALOGS = ["files", "memory", "mysql", "postgresql", "system", "tpcds", "tpch"]


def install_tool(name, package):
    home.run_with_env(f"install_tool {name} {package}")
    return home.TOOLS / name


def install_pgjdbc():
    """conda-forge has no pgjdbc. Debian's package is unpacked, which needs no root."""
    prefix = home.TOOLS / "pgjdbc"
    jar = prefix / "usr/share/java/postgresql.jar"
    if not jar.exists():
        download = "apt-get download libpostgresql-jdbc-java"
        script = f'{download} || {{ apt-get update && {download}; }} && dpkg -x ./*.deb "$0"'
        with tempfile.TemporaryDirectory() as scratch:
            if subprocess.run(["bash", "-c", script, prefix], cwd=scratch).returncode != 0:
                pytest.fail(f"apt-get cannot fetch libpostgresql-jdbc-java; put pgjdbc at {jar}")
    return jar


def output_of(command, **environment):
    done = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=300
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.fixture(scope="module")
def sample(cluster):
    cluster.query("CREATE SCHEMA memory.drivers")
    cluster.query("""
        CREATE TABLE memory.drivers.sample (
            id bigint, price decimal(10, 2) COMMENT 'in euros', code char(3), name varchar(7),
            seen timestamp(3), tags array(varchar))
    """)
    cluster.query("CREATE TABLE memory.drivers.written (id bigint, day date)")
    yield
    cluster.query("DROP TABLE memory.drivers.sample")
    cluster.query("DROP TABLE memory.drivers.written")
    cluster.query("DROP SCHEMA memory.drivers")


@pytest.fixture(scope="module")
def psql(cluster, sample):
    program = install_tool("postgresql", "postgresql=17") / "bin/psql"

    def run(command, database="tpch.tiny"):
        url = f"postgresql://ann@{HOST}:{port_of(cluster)}/{database}"
        output = output_of([program, "--no-psqlrc", "--csv", "-t", url, "-c", command])
        return list(csv.reader(output.splitlines()))

    return run


def test_psql_runs_trinos_sql(psql):
    assert psql("SELECT 0.1 + 0.2, ARRAY['a b'][1]; SHOW TABLES LIKE 'n%'") == [
        ["0.3", "a b"],
        ["nation"],
    ]


def test_psql_lists_tables_schemas_and_databases(psql):
    assert psql(r"\dt") == psql(r"\d") == [["tiny", name, "table", "ann"] for name in TABLES]
    assert [row[:2] for row in psql(r"\dt+ sf1.p*")] == [["sf1", "part"], ["sf1", "partsupp"]]
    assert ["drivers", "ann"] in psql(r"\dn", "memory")
    assert [row[:3] for row in psql(r"\l")] == [[name, "ann", "UTF8"] for name in CATALOGS]
    assert psql(r"\du") == [["ann", ""]]


def test_psql_describes_a_table(psql):
    assert [row[:2] for row in psql(r"\d sample", "memory.drivers")] == [
        ["id", "bigint"],
        ["price", "numeric(10,2)"],
        ["code", "character(3)"],
        ["name", "character varying(7)"],
        ["seen", "timestamp(3) without time zone"],
        ["tags", "text[]"],
    ]
    assert [row[-1] for row in psql(r"\d+ drivers.sample", "memory")[:2]] == ["", "in euros"]


@pytest.fixture(scope="module")
def jdbc(cluster, sample):
    """What `PostgresClient.java` saw, by the label of each step."""
    # Trino's package brings a JDK, and other tests install it anyway.
    java = shutil.which("javac") or install_tool("trino", "trino-server=434") / "bin/javac"
    url = f"jdbc:postgresql://{HOST}:{port_of(cluster)}/memory?user=ann&currentSchema=drivers"
    options = ["-XX:TieredStopAtLevel=1", "-Duser.timezone=GMT+08:00", "-cp", install_pgjdbc()]
    program = [HERE / "PostgresClient.java", url, ENDLESS.format("by_jdbc")]
    steps = {}
    for line in output_of([Path(java).with_name("java"), *options, *program]).splitlines():
        label, *row = line.split("\t")
        steps.setdefault(label, []).append(row)
    return steps


def test_jdbc_reads_the_metadata(jdbc):
    assert jdbc["session"] == [["true", "drivers", "2", "+08:00"]]
    assert ["drivers"] in jdbc["schemas"]
    assert jdbc["tables"] == [["drivers", "sample", "TABLE"], ["drivers", "written", "TABLE"]]
    assert jdbc["columns"] == [
        ["1", "id", "-5", "19", "0", "null"],
        ["2", "price", "2", "10", "2", "in euros"],
        ["3", "code", "1", "3", "0", "null"],
        ["4", "name", "12", "7", "0", "null"],
        ["5", "seen", "93", "26", "3", "null"],
        ["6", "tags", "2003", "2147483647", "0", "null"],
    ]
    assert ["numeric", "2"] in jdbc["types"]
    assert jdbc["keys and functions"] == [["false"] * 6]
    assert jdbc["keywords"] == [["true", "false"]]


def test_jdbc_describes_a_statement_before_it_runs(jdbc):
    assert jdbc["described"] == [["int8", "price", "10", "2"]]


def test_jdbc_gets_the_same_values_before_and_after_it_turns_to_binary(jdbc):
    row = ["-7", "1.5", "-12.30", "it's", "2024-01-31", "2024-01-31 10:15:00.123456"]
    row += ["2024-01-31T02:15Z", "[0, -1]", "[1, null]", "true", "null"]
    assert jdbc["prepared"] == [row] * 8


def test_jdbc_prepares_again_when_a_table_changes(jdbc):
    assert jdbc["changed table"] == [["1.5"]] * 6 + [["1.25"]] * 6


def test_jdbc_writes_a_batch_but_not_in_a_transaction(jdbc):
    assert jdbc["batch"] == [["[1, 1]"]]
    assert jdbc["in a transaction"] == [["25001"], ["25P02"]]
    assert jdbc["written"] == [["1", "2024-01-01"], ["2", "2024-01-02"]]


def test_jdbc_fetches_in_steps_and_cancels(cluster, jdbc):
    assert jdbc["fetched"] == [["25", "300"]]
    assert jdbc["start of an endless result"] == [["25"]]
    assert await_query(cluster, "fetched_by_jdbc", "FAILED") == "USER_CANCELED"
    assert jdbc["cancelled"] == [["57014"]]


@pytest.mark.parametrize("cursors", ["", "UseDeclareFetch=1;Fetch=10"])
def test_odbc(cluster, sample, cursors):
    libraries = install_tool("psqlodbc", "psqlodbc") / "lib"
    target = f"Server={HOST};Port={port_of(cluster)};Database=memory.drivers;Uid=ann"
    connection = f"Driver={libraries}/psqlodbcw.so;{target};{cursors}"
    # In a process of its own, since the driver needs its own OpenSSL.
    program = [sys.executable, HERE / "odbc_client.py", connection]
    seen = json.loads(output_of(program, LD_LIBRARY_PATH=str(libraries)))
    assert seen["tables"] == [["drivers", "sample", "TABLE"], ["drivers", "written", "TABLE"]]
    assert seen["columns"][:5] == [
        ["id", "int8", 19, 0],
        ["price", "numeric", 10, 2],
        ["code", "bpchar", 3, None],
        ["name", "varchar", 7, None],
        ["seen", "timestamp", 23, 3],
    ]
    assert seen["keys"] == []
    assert seen["nations"] == list(range(25))
    assert seen["error"] == "42P01"
    assert seen["after the error"] == [["né", "12.30", "2024-01-31 10:15:00.123000"]]
    if not cursors:
        assert seen["parameters"] == [[1, "1996-01-02", "O"]]
