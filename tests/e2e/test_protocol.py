"""Trino's HTTP protocol, through the unmodified `trino` client and as raw HTTP."""

import gzip
import math
import socket
import time
from contextlib import closing
from datetime import UTC, date, datetime, timedelta
from datetime import time as time_of_day
from decimal import Decimal
from http.client import HTTPConnection
from urllib.parse import urlsplit
from uuid import UUID

import pytest
import zstandard
from trino.exceptions import TrinoUserError

from bench.process import HOST
from raw_http import ENDLESS, USER, Http

MODERN = USER | {"X-Trino-Client-Capabilities": "PARAMETRIC_DATETIME"}
SEVERAL_PAGES = "SELECT orderkey, linenumber, partkey, suppkey, shipmode FROM tpch.tiny.lineitem"
TINY_LINEITEMS = 60175

# An expression, with the type and the JSON value that Trino 434 sends for it.
ENCODINGS = [
    ("NULL", "unknown", None),
    ("true", "boolean", True),
    ("TINYINT '-128'", "tinyint", -128),
    ("SMALLINT '32767'", "smallint", 32767),
    ("-7", "integer", -7),
    ("9223372036854775807", "bigint", 9223372036854775807),
    ("REAL '0.1'", "real", 0.1),
    ("CAST(infinity() AS real)", "real", "Infinity"),
    ("1.7976931348623157e308", "double", 1.7976931348623157e308),
    ("nan()", "double", "NaN"),
    ("-infinity()", "double", "-Infinity"),
    ("CAST(-0.5 AS decimal(5, 3))", "decimal(5, 3)", "-0.500"),
    (f"DECIMAL '{'9' * 38}'", "decimal(38, 0)", "9" * 38),
    ("'a\"b\\c\n\x01é😀'", "varchar(9)", 'a"b\\c\n\x01é😀'),
    ("CAST('' AS varchar)", "varchar", ""),
    ("CAST('é' AS char(3))", "char(3)", "é  "),
    ("X'00ff10fb'", "varbinary", "AP8Q+w=="),
    ("""JSON '{"a": [1, "b"]}'""", "json", '{"a":[1,"b"]}'),
    ("UUID '12151FD2-7586-11E9-8F9E-2A86E4085A59'", "uuid", "12151fd2-7586-11e9-8f9e-2a86e4085a59"),
    ("DATE '0001-01-01'", "date", "0001-01-01"),
    ("TIME '01:02:03'", "time(0)", "01:02:03"),
    ("TIME '23:59:59.000001'", "time(6)", "23:59:59.000001"),
    ("TIMESTAMP '1969-12-31 23:59:59.50'", "timestamp(2)", "1969-12-31 23:59:59.50"),
    (
        "TIMESTAMP '2024-02-29 10:15:00.123 UTC'",
        "timestamp(3) with time zone",
        "2024-02-29 10:15:00.123 UTC",
    ),
    ("INTERVAL '-14' MONTH", "INTERVAL YEAR TO MONTH", "-1-2"),
    ("INTERVAL '-25' HOUR", "INTERVAL DAY TO SECOND", "-1 01:00:00.000"),
    ("ARRAY[ARRAY[1, NULL], NULL, ARRAY[]]", "array(array(integer))", [[1, None], None, []]),
    ("ARRAY[CAST('a' AS char(2))]", "array(char(2))", ["a "]),
    (
        "MAP(ARRAY[1, 2], ARRAY[1.5, NULL])",
        "map(integer, decimal(2, 1))",
        {"1": "1.5", "2": None},
    ),
    ("MAP(ARRAY['\"'], ARRAY[true])", "map(varchar(1), boolean)", {'"': True}),
    ("ROW(1, 'a')", "row(integer, varchar(1))", [1, "a"]),
    (
        'CAST(ROW(1, NULL) AS row(x bigint, "y z" date))',
        'row(x bigint, "y z" date)',
        [1, None],
    ),
    ("CAST(NULL AS row(x bigint))", "row(x bigint)", None),
    ("CAST(NULL AS map(varchar, real))", "map(varchar, real)", None),
]


@pytest.fixture
def http(cluster):
    return Http(cluster.coordinator.port)


@pytest.fixture
def cursor(cluster):
    with cluster.connect() as connection:
        yield connection.cursor()


@pytest.mark.parametrize(("expression", "type_name", "value"), ENCODINGS)
def test_a_value_is_encoded_as_trino_encodes_it(http, expression, type_name, value):
    page = http.first_with_rows(f"SELECT {expression}", MODERN)
    assert (page["columns"][0]["type"], page["data"]) == (type_name, [[value]])


def test_an_older_client_gets_times_rounded_to_milliseconds(http):
    page = http.first_with_rows(
        "SELECT TIMESTAMP '2020-01-01 00:00:00.123999', TIME '23:59:59.9999', "
        "ARRAY[TIMESTAMP '2020-01-01 00:00:00 UTC']"
    )
    types = ["timestamp", "time", "array(timestamp with time zone)"]
    assert [column["type"] for column in page["columns"]] == types
    assert page["data"] == [
        ["2020-01-01 00:00:00.124", "00:00:00.000", ["2020-01-01 00:00:00.000 UTC"]]
    ]


def test_the_python_client_reads_each_type(cursor):
    identifier = "12151fd2-7586-11e9-8f9e-2a86e4085a59"
    values = {
        "1.50": Decimal("1.50"),
        "infinity()": math.inf,
        "X'00ff'": b"\x00\xff",
        f"UUID '{identifier}'": UUID(identifier),
        "DATE '2024-02-29'": date(2024, 2, 29),
        "TIME '01:02:03.4'": time_of_day(1, 2, 3, 400000),
        "TIMESTAMP '2024-02-29 01:02:03.000004'": datetime(2024, 2, 29, 1, 2, 3, 4),
        "TIMESTAMP '2024-02-29 01:02:03 UTC'": datetime(2024, 2, 29, 1, 2, 3, tzinfo=UTC),
        "INTERVAL '90' MINUTE": timedelta(minutes=90),
        "MAP(ARRAY[DATE '2024-01-01'], ARRAY[ARRAY[1.5]])": {date(2024, 1, 1): [Decimal("1.5")]},
        "ROW(1, 'a')": (1, "a"),
        "CAST(ROW(2) AS row(x bigint))": (2,),
    }
    [row] = cursor.execute(f"SELECT {', '.join(values)}").fetchall()
    assert row == list(values.values())
    assert row[-1].x == 2
    assert (cursor.description[0].precision, cursor.description[0].scale) == (3, 2)


def test_an_empty_result_has_its_columns(cursor):
    assert cursor.execute("SELECT name FROM tpch.tiny.nation WHERE false").fetchall() == []
    assert [column[:2] for column in cursor.description] == [("name", "varchar(25)")]


def test_every_row_arrives_once_and_the_final_stats_are_true(cursor):
    rows = cursor.execute(SEVERAL_PAGES).fetchall()
    assert len(rows) == len({(row[0], row[1]) for row in rows}) == TINY_LINEITEMS
    stats = cursor.stats
    assert (stats["state"], stats["processedRows"]) == ("FINISHED", TINY_LINEITEMS)
    assert stats["completedSplits"] == stats["totalSplits"] > 0


def test_an_error_has_its_name_and_position(cursor):
    with pytest.raises(TrinoUserError) as raised:
        cursor.execute("SELECT 1,\n  nmae FROM tpch.tiny.nation")
    error = raised.value
    assert (error.error_name, error.error_code) == ("COLUMN_NOT_FOUND", 47)
    assert error.error_location == (2, 3)
    assert error.message.startswith("line 2:3: ")
    assert error.failure_info["type"] == "io.trino.spi.TrinoException"
    assert error.failure_info["stack"] is not None


def test_an_error_while_running_reaches_the_client(cursor):
    with pytest.raises(TrinoUserError, match="DIVISION_BY_ZERO"):
        cursor.execute("SELECT 1 / (orderkey - 60000) FROM tpch.tiny.lineitem").fetchall()


def test_use_and_set_session_hold_for_later_statements(cursor):
    def run_time():
        properties = cursor.execute("SHOW SESSION").fetchall()
        return next(row[1] for row in properties if row[0] == "query_max_run_time")

    cursor.execute("USE tpch.tiny").fetchall()
    assert cursor.execute("SELECT count(*) FROM nation").fetchall() == [[25]]
    default = run_time()
    cursor.execute("SET SESSION query_max_run_time = '7 h'").fetchall()
    assert run_time() == "7 h"
    cursor.execute("RESET SESSION query_max_run_time").fetchall()
    assert run_time() == default


def test_a_write_reports_its_kind_and_count(cursor):
    cursor.execute("CREATE TABLE memory.default.protocol_counts (x bigint)").fetchall()
    assert (cursor.update_type, cursor.description) == ("CREATE TABLE", None)
    rows = cursor.execute("INSERT INTO memory.default.protocol_counts VALUES 1, 2").fetchall()
    assert (cursor.update_type, cursor.rowcount, rows) == ("INSERT", 2, [[2]])
    cursor.execute("DROP TABLE memory.default.protocol_counts").fetchall()


def test_the_python_client_cancels(cursor, http):
    cursor.execute(ENDLESS).fetchone()
    cursor.cancel()
    assert http.info(cursor.query_id)["error"]["errorName"] == "USER_CANCELED"


def test_a_small_query_takes_two_round_trips(cluster, http):
    pages = []

    def took_two():
        pages[:] = [reply.json for reply in http.replies("SELECT 1")]
        return len(pages) == 2

    # A row waits only 50 ms for the end of its query, so one that is held up rightly takes more.
    cluster.coordinator.wait_until(took_two, "a query took two round trips")
    submitted, result = pages
    assert submitted["stats"]["state"] == "QUEUED"
    assert (result["data"], result["stats"]["state"]) == ([[1]], "FINISHED")


def test_a_repeated_get_gives_the_same_page_and_other_tokens_are_refused(http):
    uris, rows = [http.post(SEVERAL_PAGES).json["nextUri"]], 0
    while uris[-1]:
        reply = http.send("GET", uris[-1])
        assert http.send("GET", uris[-1]).body == reply.body
        rows += len(reply.json.get("data", []))
        uris.append(reply.json.get("nextUri"))
    assert rows == TINY_LINEITEMS
    query, slug, token = uris[-2].rsplit("/", 2)
    assert http.send("GET", uris[-3]).status == 410
    assert http.send("GET", f"{query}/{slug}/{int(token) + 1}").status == 404
    assert http.send("GET", f"{query}/wrong/{token}").status == 404
    assert http.send("DELETE", f"{query}/wrong/{token}").status == 404
    assert http.send("GET", uris[-2].replace("/coordinator/", "/other/")).status == 404
    assert http.send("DELETE", uris[-2]).status == 204


def test_a_client_that_hangs_up_on_each_page_loses_no_row(http):
    uri, rows = http.post(SEVERAL_PAGES).json["nextUri"], 0
    while uri:
        with closing(HTTPConnection(HOST, http.port)) as connection:
            connection.request("GET", urlsplit(uri).path)
            time.sleep(0.02)
        page = http.send("GET", uri).json
        rows += len(page.get("data", []))
        uri = page.get("nextUri")
    assert rows == TINY_LINEITEMS


def test_an_unread_result_stops_the_scan(http):
    # Buffers between nodes are a share of the query's memory, and small ones fill sooner.
    page = http.first_with_rows(
        ENDLESS, USER | {"X-Trino-Session": "query_max_memory_per_node=32MB"}
    )
    counts = [-1]
    # Workers report a few times a second, so the count has to stand still for longer than that.
    while counts[-4:] != [counts[-1]] * 4 or not counts[-1]:
        assert len(counts) < 240, f"the scan goes on: {counts}"
        time.sleep(0.5)
        counts.append(http.info(page["id"])["stats"]["processedRows"])
    assert 0 < counts[-1] < 5_000_000
    assert http.send("GET", page["nextUri"]).json["data"]
    assert http.send("DELETE", page["nextUri"]).status == 204


def test_a_query_can_be_looked_at_and_killed_by_its_id(http):
    page = http.first_with_rows(ENDLESS)
    info = http.send("GET", page["infoUri"]).json
    assert (info["query"], info["state"], info["session"]["user"]) == (ENDLESS, "RUNNING", "test")
    assert http.send("DELETE", page["infoUri"]).status == 204
    last = http.send("GET", page["nextUri"]).json
    assert (last["error"]["errorName"], last.get("nextUri")) == ("USER_CANCELED", None)
    assert http.send("GET", "/v1/query/unknown").status == 410


def test_queries_are_listed_by_their_state(http):
    def listed(path):
        return {query["queryId"]: query for query in http.send("GET", path).json}

    failed, finished = (http.last(sql).json["id"] for sql in ("SELECT 1 / 0", "SELECT 1"))
    assert {failed, finished} <= set(listed("/v1/query"))
    failures = listed("/v1/query?state=failed")
    assert finished not in failures
    query = failures[failed]
    assert query["errorCode"] == {"code": 8, "name": "DIVISION_BY_ZERO", "type": "USER_ERROR"}
    assert (query["query"], query["session"]["user"]) == ("SELECT 1 / 0", "test")
    times = [datetime.fromisoformat(query["queryStats"][key]) for key in ("createTime", "endTime")]
    assert times == sorted(times)
    assert http.send("GET", "/v1/query?state=asleep").status == 400


def test_a_repeated_post_writes_once(http):
    http.last("CREATE TABLE memory.default.posted_twice (x bigint)")
    insert = "INSERT INTO memory.default.posted_twice VALUES 1"
    unanswered = http.post(insert).json
    *_, before_last, last = http.replies(insert)
    assert http.send("GET", before_last.json["nextUri"]).body == last.body
    assert http.first_with_rows("SELECT * FROM memory.default.posted_twice")["data"] == [[1]]
    http.send("DELETE", unanswered["nextUri"])
    http.last("DROP TABLE memory.default.posted_twice")


def test_a_silent_client_loses_its_query_and_one_that_sends_heartbeats_does_not(start_cluster):
    node = start_cluster(config={"query.client.timeout": "3s"}).coordinator
    http = Http(node.port)
    alive, silent = (http.post(sql).json for sql in ("SELECT 1", "SELECT 2"))

    def is_abandoned():
        assert http.send("HEAD", alive["nextUri"]).status == 200
        return http.info(silent["id"])["state"] == "FAILED"

    node.wait_until(is_abandoned, "the silent client's query was abandoned")
    assert http.send("GET", silent["nextUri"]).json["error"]["errorName"] == "ABANDONED_QUERY"
    assert http.info(alive["id"])["state"] == "QUEUED"


@pytest.mark.parametrize(
    ("encoding", "decompress"),
    [
        ("gzip", gzip.decompress),
        ("zstd", lambda body: zstandard.ZstdDecompressor().decompressobj().decompress(body)),
    ],
)
def test_a_large_page_is_compressed_for_a_client_that_asks(http, encoding, decompress):
    asking = USER | {"Accept-Encoding": encoding}
    small = http.post(SEVERAL_PAGES, asking)
    assert small.headers["Content-Encoding"] is None
    uri, rows, compressed = small.json["nextUri"], 0, 0
    while uri:
        reply, plain = http.send("GET", uri, headers=asking), http.send("GET", uri)
        assert plain.headers["Content-Encoding"] is None
        if reply.headers["Content-Encoding"] == encoding:
            assert decompress(reply.body) == plain.body
            assert len(reply.body) < len(plain.body) / 2
            compressed += 1
        rows += len(plain.json.get("data", []))
        uri = plain.json.get("nextUri")
    assert (rows, compressed > 0) == (TINY_LINEITEMS, True)


def test_a_statement_that_is_only_posted_does_not_run(http):
    page = http.post("CREATE TABLE memory.default.never_polled (x bigint)").json
    assert http.last("DESCRIBE memory.default.never_polled").json["error"]["errorCode"] == 46
    assert http.send("DELETE", page["nextUri"]).status == 204


@pytest.mark.parametrize(("used", "other"), [("Trino", "Presto"), ("Presto", "Trino")])
def test_the_reply_uses_the_header_family_of_the_request(http, used, other):
    headers = {f"X-{used}-User": "test", f"X-{used}-Catalog": "tpch", f"X-{used}-Session": ""}
    use = http.last("USE tiny", headers)
    assert (use.json["updateType"], use.json["columns"]) == ("USE", [])
    assert (use.headers[f"X-{used}-Set-Schema"], use.headers[f"X-{other}-Set-Schema"]) == (
        "tiny",
        None,
    )
    change = http.last("SET SESSION query_max_run_time = '1 h'", headers)
    assert change.headers[f"X-{used}-Set-Session"] == "query_max_run_time=1+h"


@pytest.mark.parametrize(
    ("headers", "base"),
    [
        ({"Host": "sql.example:81"}, "http://sql.example:81"),
        ({"X-Forwarded-Host": "a.example, b", "X-Forwarded-Proto": "https"}, "https://a.example"),
        ({"Forwarded": 'for=x;proto=https;host="a.example:444", for=y'}, "https://a.example:444"),
    ],
)
def test_the_next_uri_names_the_address_the_client_used_and_the_coordinator(http, headers, base):
    uri = http.post("SELECT 1", USER | headers).json["nextUri"]
    assert uri.startswith(f"{base}/v1/statement/coordinator/")
    assert http.send("DELETE", uri).status == 204


@pytest.mark.parametrize(
    ("body", "headers", "reason"),
    [
        (b"SELECT 1", {}, "X-Trino-User"),
        (b"SELECT 1", {"X-Trino-User": b"zo\xeb"}, "x-trino-user"),
        (b" \n", USER, "empty"),
        (b"SELECT '\xff'", USER, "UTF-8"),
        (b"SELECT 1", USER | {"X-Trino-Schema": "tiny"}, "catalog"),
        (b"SELECT 1", USER | {"X-Trino-Session": "no_value"}, "X-Trino-Session"),
        (b"SELECT 1", USER | {"X-Trino-Session": "a=%ff"}, "X-Trino-Session"),
        (b"SELECT 1", USER | {"X-Trino-Prepared-Statement": "q"}, "X-Trino-Prepared-Statement"),
        (b"SELECT 1", USER | {"X-Trino-Prepared-Statement": "q=$zstd:AAAA"}, "decompressed"),
        (b"SELECT 1", USER | {"X-Trino-Transaction-Id": "made-up"}, "X-Trino-Transaction-Id"),
        (b"SELECT 1", USER | {"Host": "not a host"}, "Host"),
    ],
)
def test_a_malformed_request_is_a_400_that_says_why(http, body, headers, reason):
    reply = http.send("POST", "/v1/statement", body, headers)
    assert reply.status == 400
    assert reason in reply.body.decode()


@pytest.mark.parametrize(
    ("request_bytes", "status"),
    [
        (b"\x16\x03\x01 not HTTP at all\r\n\r\n", 400),
        (b"POST /v1/statement HTTP/1.1\r\nHost: a\r\nContent-Length: -1\r\n\r\n", 400),
        (b"POST /v1/statement HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n", 400),
        (b"GET /v1/statement/coordinator/a/b/c HTTP/1.1\r\nHost: a\r\n\r\n", 400),
        (b"PUT /v1/statement HTTP/1.1\r\nHost: a\r\n\r\n", 405),
        (b"GET /v1/info HTTP/1.1\r\n" + b"a:\r\n" * 2300 + b"\r\n", 431),
    ],
    ids=["garbage", "length", "chunk", "token", "method", "header lines"],
)
def test_a_broken_request_harms_no_other_connection(http, cursor, request_bytes, status):
    cursor.execute(SEVERAL_PAGES)
    with socket.create_connection((HOST, http.port), timeout=60) as connection:
        connection.sendall(request_bytes)
        assert connection.makefile("rb").readline().split()[1] == b"%d" % status
    assert len(cursor.fetchall()) == TINY_LINEITEMS


def test_a_huge_statement_is_refused_by_name(http):
    error = http.last("SELECT 1" + " " * 20_000_000).json["error"]
    assert error["errorName"] == "QUERY_TEXT_TOO_LARGE"


def test_head_validates_a_connection(http):
    assert http.send("HEAD", "/v1/statement").status == 200
