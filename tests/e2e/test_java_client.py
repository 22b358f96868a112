"""Trino's Java `StatementClient`, the layer under its JDBC driver, given what that driver sends."""

import json
import subprocess
from pathlib import Path

import pytest

from bench import home, trino_server
from raw_http import ENDLESS, Http

TRINO = home.TOOLS / "trino"

# An expression, with the type and the value that the client makes of Trino 434's reply.
VALUES = [
    ("NULL", "unknown", None),
    ("TINYINT '-128'", "tinyint", -128),
    ("9223372036854775807", "bigint", 9223372036854775807),
    ("REAL '0.1'", "real", 0.1),
    ("-infinity()", "double", "-Infinity"),
    ("-12.30", "decimal(4, 2)", "-12.30"),
    ("'é😀'", "varchar(2)", "é😀"),
    ("CAST('a' AS char(2))", "char(2)", "a "),
    ("X'00ff'", "varbinary", "AP8="),
    ("JSON '[1]'", "json", "[1]"),
    ("DATE '2024-02-29'", "date", "2024-02-29"),
    ("TIME '01:02:03.4+05:30'", "time(1) with time zone", "01:02:03.4+05:30"),
    ("TIMESTAMP '2024-02-29 01:02:03.000004'", "timestamp(6)", "2024-02-29 01:02:03.000004"),
    (
        "CAST(TIMESTAMP '2024-02-29 01:02:03' AS timestamp with time zone)",
        "timestamp(3) with time zone",
        "2024-02-29 01:02:03.000 Asia/Tokyo",
    ),
    ("INTERVAL '14' MONTH", "INTERVAL YEAR TO MONTH", "1-2"),
    ("ARRAY[X'00', NULL]", "array(varbinary)", ["AA==", None]),
    ("MAP(ARRAY[1], ARRAY[true])", "map(integer, boolean)", {"1": True}),
    (
        "CAST(ROW(1) AS row(x bigint))",
        "row(x bigint)",
        {"fields": [{"ordinal": 0, "name": "x", "value": 1}]},
    ),
]

# They run in this order, in one session, since starting Java takes seconds.
STATEMENTS = {
    "values": "SELECT " + ", ".join(expression for expression, _, _ in VALUES),
    "use": "USE tpch.tiny",
    "pages": "SELECT orderkey, linenumber FROM lineitem",
    "empty": "SELECT name FROM nation WHERE false",
    "error": "SELECT nothing FROM nation",
    **{f"prepare {n}": f"PREPARE statement{n} FROM SELECT {n}, 'a, b'" for n in range(150)},
    "prepare": f"PREPARE long FROM SELECT name FROM nation WHERE nationkey = ? -- {'.' * 300_000}",
    "input": "DESCRIBE INPUT long",
    "output": "DESCRIBE OUTPUT long",
    "execute": "EXECUTE long USING BIGINT '17'",
    "execute another": "EXECUTE statement149",
    "deallocate": "DEALLOCATE PREPARE long",
    "deallocated": "EXECUTE long USING 1",
    "create": "CREATE TABLE memory.default.from_java (x bigint)",
    "start": "START TRANSACTION ISOLATION LEVEL READ COMMITTED, READ WRITE",
    "write inside": "INSERT INTO memory.default.from_java VALUES 1",
    "rollback": "ROLLBACK",
    "write": "INSERT INTO memory.default.from_java VALUES 1, 2",
    "drop": "DROP TABLE memory.default.from_java",
    "closed": ENDLESS,
}


@pytest.fixture(scope="module")
def outcomes(cluster):
    trino_server.install()
    libraries = TRINO / "opt" / "trino-server" / "lib" / "*"
    program = Path(__file__).with_name("RunStatements.java")
    done = subprocess.run(
        [
            TRINO / "bin" / "java",
            "-XX:TieredStopAtLevel=1",
            "-cp",
            libraries,
            program,
            cluster.coordinator.url,
        ],
        input=json.dumps(list(STATEMENTS.values())).encode(),
        capture_output=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr.decode()
    return dict(zip(STATEMENTS, json.loads(done.stdout), strict=True))


def test_each_type_is_read(outcomes):
    assert outcomes["values"]["types"] == [type_name for _, type_name, _ in VALUES]
    assert outcomes["values"]["rows"] == [[value for _, _, value in VALUES]]


def test_every_page_arrives_and_an_empty_result_has_columns(outcomes):
    assert len(set(map(tuple, outcomes["pages"]["rows"]))) == 60175
    assert (outcomes["empty"]["types"], outcomes["empty"]["rows"]) == (["varchar(25)"], [])


def test_an_error_becomes_an_exception(outcomes):
    assert outcomes["error"]["error"] == "COLUMN_NOT_FOUND"
    assert outcomes["error"]["message"].startswith("line 1:8: Column 'nothing' cannot be resolved")


def test_closing_a_statement_cancels_it(cluster, outcomes):
    info = Http(cluster.coordinator.port).info(outcomes["closed"]["id"])
    assert info["errorCode"]["name"] == "USER_CANCELED"


def test_a_session_holds_many_prepared_statements_and_long_ones(outcomes):
    assert outcomes["input"]["rows"] == [[0, "bigint"]]
    assert outcomes["output"]["rows"] == [
        ["name", "tpch", "tiny", "nation", "varchar(25)", 0, False]
    ]
    assert outcomes["execute"]["rows"] == [["PERU"]]
    assert outcomes["execute another"]["rows"] == [[149, "a, b"]]
    assert outcomes["deallocated"]["error"] == "NOT_FOUND"


def test_a_write_is_refused_inside_a_transaction_and_counted_after_it(outcomes):
    assert outcomes["write inside"]["error"] == "AUTOCOMMIT_WRITE_CONFLICT"
    assert (outcomes["write"]["updateType"], outcomes["write"]["updateCount"]) == ("INSERT", 2)
    assert (outcomes["drop"]["updateType"], outcomes["drop"]["types"]) == ("DROP TABLE", [])
