"""What a session holds between statements: prepared statements, a transaction and a time zone."""

import random
import subprocess
from base64 import urlsafe_b64encode
from urllib.parse import quote_plus

import pytest
import zstandard
from trino.exceptions import TrinoUserError
from trino.transaction import IsolationLevel

from raw_http import ENDLESS, USER, Http

PREPARED = "X-Trino-Prepared-Statement"
TRANSACTION = "X-Trino-Transaction-Id"


@pytest.fixture
def http(cluster):
    return Http(cluster.coordinator.port)


def error_name(reply):
    return reply.json["error"]["errorName"]


def compressed(name, sql):
    return f"{name}=$zstd:{urlsafe_b64encode(zstandard.compress(sql.encode())).decode()}"


@pytest.mark.parametrize("family", ["X-Trino", "X-Presto"])
def test_a_prepared_statement_travels_in_headers(http, family):
    user = {f"{family}-User": "test"}
    sql = "SELECT ? || ', é+%'"
    prepare = http.last(f"PREPARE q FROM\n  {sql}", user)
    added = prepare.headers[f"{family}-Added-Prepare"]
    assert (prepare.json["updateType"], added) == ("PREPARE", f"q={quote_plus(sql)}")
    session = user | {f"{family}-Prepared-Statement": f"other=SELECT%201, {added}"}
    assert http.first_with_rows("EXECUTE q USING 'a'", session)["data"] == [["a, é+%"]]
    freed = http.last("DEALLOCATE PREPARE q", session)
    assert freed.headers[f"{family}-Deallocated-Prepare"] == "q"
    assert error_name(http.last("EXECUTE q USING 'a'", user)) == "NOT_FOUND"


def test_a_repeated_get_repeats_the_changes_to_the_session(http):
    *_, before_last, last = http.replies("PREPARE q FROM SELECT 1")
    again = http.send("GET", before_last.json["nextUri"])
    assert again.headers["X-Trino-Added-Prepare"] == last.headers["X-Trino-Added-Prepare"]


def test_headers_may_hold_megabytes_of_statements(http):
    text = random.Random(0).randbytes(450_000).hex()
    statements = ",".join(f"q{n}=SELECT+length('{text}')+*+{n}" for n in range(4))
    page = http.first_with_rows("EXECUTE q3", USER | {PREPARED: statements})
    assert page["data"] == [[3 * len(text)]]
    more = http.last(f"PREPARE q4 FROM SELECT '{text}'", USER | {PREPARED: statements})
    assert error_name(more) == "QUERY_TEXT_TOO_LARGE"


def test_a_session_holds_a_bounded_number_of_statements(http):
    full = USER | {PREPARED: ",".join(f"q{n}=SELECT+{n}" for n in range(2000))}
    assert http.last("PREPARE q0 FROM SELECT 1", full).json["updateType"] == "PREPARE"
    assert error_name(http.last("PREPARE another FROM SELECT 1", full)) == "QUERY_TEXT_TOO_LARGE"


def test_compressed_statements_are_read_up_to_the_limit(http):
    page = http.first_with_rows("EXECUTE q", USER | {PREPARED: compressed("q", "SELECT 7")})
    assert page["data"] == [[7]]
    reply = http.post("SELECT 1", USER | {PREPARED: compressed("q", " " * 50_000_000)})
    assert (reply.status, b"more than 4000000 bytes" in reply.body) == (400, True)


def test_another_coordinator_goes_on_with_a_transaction(http, start_cluster):
    start = http.last("START TRANSACTION READ ONLY", USER | {TRANSACTION: "NONE"})
    assert start.json["updateType"] == "START TRANSACTION"
    inside = USER | {TRANSACTION: start.headers["X-Trino-Started-Transaction-Id"]}
    other = Http(start_cluster().coordinator.port)
    assert other.first_with_rows("SELECT count(*) FROM tpch.tiny.region", inside)["data"] == [[5]]
    assert error_name(other.last("CREATE SCHEMA memory.s", inside)) == "READ_ONLY_VIOLATION"
    assert other.last("COMMIT", inside).headers["X-Trino-Clear-Transaction-Id"] == "true"


def test_a_client_that_cannot_hold_a_transaction_starts_none(http):
    assert error_name(http.last("START TRANSACTION")) == "INCOMPATIBLE_CLIENT"


def test_the_python_client_reads_in_a_transaction_and_cannot_write(cluster):
    with cluster.connect(isolation_level=IsolationLevel.READ_COMMITTED) as connection:
        cursor = connection.cursor()
        assert cursor.execute(
            "SELECT name FROM tpch.tiny.region WHERE regionkey = ?", [2]
        ).fetchall() == [["ASIA"]]
        connection.commit()
        with pytest.raises(TrinoUserError, match="AUTOCOMMIT_WRITE_CONFLICT"):
            connection.cursor().execute(
                "CREATE TABLE memory.default.uncommitted AS SELECT ? AS x", [1]
            )
        connection.rollback()
    assert cluster.query("SHOW TABLES FROM memory.default LIKE 'uncommitted'") == []


@pytest.mark.parametrize("level", ["REPEATABLE READ", "SERIALIZABLE"])
def test_an_isolation_level_that_a_source_cannot_give_is_refused(http, postgresql, level):
    def read(level):
        start = http.last(
            f"START TRANSACTION ISOLATION LEVEL {level}", USER | {TRANSACTION: "NONE"}
        )
        inside = USER | {TRANSACTION: start.headers["X-Trino-Started-Transaction-Id"]}
        return http.last("SELECT * FROM postgresql.public.isolated", inside)

    postgresql.execute("CREATE TABLE IF NOT EXISTS public.isolated (x integer)")
    try:
        assert read("READ COMMITTED").json["stats"]["state"] == "FINISHED"
        assert error_name(read(level)) == "UNSUPPORTED_ISOLATION_LEVEL"
    finally:
        postgresql.execute("DROP TABLE public.isolated")


def test_set_time_zone_overrides_the_client_until_it_is_set_back(cluster):
    with cluster.connect(timezone="Europe/Paris") as connection:
        cursor = connection.cursor()
        zones = []
        for zone in ("'Asia/Tokyo'", "LOCAL"):
            cursor.execute(f"SET TIME ZONE {zone}").fetchall()
            zones += cursor.execute("SELECT current_timezone()").fetchone()
    assert zones == ["Asia/Tokyo", "Europe/Paris"]


@pytest.mark.parametrize("limit", ["query_max_run_time", "query_max_execution_time"])
def test_a_driver_can_limit_the_time_of_a_query(http, limit):
    session = USER | {"X-Trino-Session": f"{limit}=1s"}
    reply = http.last("SELECT max(comment) FROM tpch.sf1000.lineitem", session)
    assert error_name(reply) == "EXCEEDED_TIME_LIMIT"


def test_kill_query_fails_a_running_query_with_the_message(cluster, http):
    page = http.first_with_rows(ENDLESS)
    kill = f"CALL system.runtime.kill_query(query_id => '{page['id']}', message => 'too slow')"
    assert http.last(kill).json["updateType"] == "CALL"
    error = http.send("GET", page["nextUri"]).json["error"]
    assert (error["errorName"], error["message"]) == (
        "ADMINISTRATIVELY_KILLED",
        "Query killed. Message: too slow",
    )
    with pytest.raises(TrinoUserError, match="not running"):
        cluster.query(kill)


def test_show_functions_lists_each_kind_in_order(cluster):
    with cluster.connect() as connection:
        cursor = connection.cursor()
        rows = cursor.execute("SHOW FUNCTIONS").fetchall()
        labels = [
            "Function",
            "Return Type",
            "Argument Types",
            "Function Type",
            "Deterministic",
            "Description",
        ]
        assert [column.name for column in cursor.description] == labels
        assert cursor.execute("SHOW FUNCTIONS LIKE 'ab_'").fetchall() == [
            row for row in rows if row[0] == "abs"
        ]
    names = [row[0] for row in rows]
    assert names == sorted(names, key=str.lower)
    kinds = {(row[0], row[3], row[4]) for row in rows}
    assert {
        ("abs", "scalar", True),
        ("random", "scalar", False),
        ("sum", "aggregate", True),
        ("rank", "window", True),
    } <= kinds


def shell(binary, script):
    command = [binary, "sql", "--format", "csv", "-e", script]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


def test_the_shell_keeps_the_session(binary):
    done = shell(
        binary,
        "PREPARE q FROM SELECT ? + 1 AS n, current_timezone() AS zone; SET TIME ZONE '+09:00';"
        "BEGIN; EXECUTE q USING 1; CREATE SCHEMA memory.s",
    )
    assert (done.returncode, done.stdout.split()) == (1, ["n,zone", "2,+09:00"])
    assert "AUTOCOMMIT_WRITE_CONFLICT" in done.stderr
