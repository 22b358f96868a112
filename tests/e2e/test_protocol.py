"""Trino's HTTP protocol, through the unmodified `trino` client and as raw HTTP."""

import json
import math
import time
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from datetime import time as time_of_day
from decimal import Decimal
from http.client import HTTPConnection, HTTPMessage
from urllib.parse import urlsplit
from uuid import UUID

import pytest
from trino.exceptions import TrinoUserError

from bench.process import HOST

USER = {"X-Trino-User": "test"}
MODERN = USER | {"X-Trino-Client-Capabilities": "PARAMETRIC_DATETIME"}
ENDLESS = "SELECT orderkey, partkey, suppkey, quantity FROM tpch.sf1000.lineitem"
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


@dataclass
class Reply:
    status: int
    headers: HTTPMessage
    body: bytes

    @property
    def json(self):
        assert self.status == 200, self.body
        return json.loads(self.body)


class Http:
    """Sends every request to one port, whichever host its URI names."""

    def __init__(self, port):
        self.port = port

    def send(self, method, uri, body=None, headers=USER):
        with closing(HTTPConnection(HOST, self.port, timeout=60)) as connection:
            connection.request(method, urlsplit(uri).path, body, headers)
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())

    def post(self, sql, headers=USER):
        return self.send("POST", "/v1/statement", sql.encode(), headers)

    def replies(self, sql, headers=USER):
        reply = self.post(sql, headers)
        yield reply
        while uri := reply.json.get("nextUri"):
            reply = self.send("GET", uri, headers=headers)
            yield reply

    def last(self, sql, headers=USER):
        return list(self.replies(sql, headers))[-1]

    def first_with_rows(self, sql, headers=USER):
        pages = (reply.json for reply in self.replies(sql, headers))
        page = next(page for page in pages if "data" in page or "error" in page)
        assert "error" not in page, page["error"]
        return page

    def info(self, query_id):
        return self.send("GET", f"/v1/query/{query_id}").json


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


def test_a_small_query_takes_two_round_trips(http):
    http.last("SELECT 0")
    submitted, result = (reply.json for reply in http.replies("SELECT 1"))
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
    while counts[-4:] != [counts[-1]] * 4:
        assert len(counts) < 60, f"the scan goes on: {counts}"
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
        (b"SELECT 1", USER | {"Host": "not a host"}, "Host"),
    ],
)
def test_a_malformed_request_is_a_400_that_says_why(http, body, headers, reason):
    reply = http.send("POST", "/v1/statement", body, headers)
    assert reply.status == 400
    assert reason in reply.body.decode()


def test_a_huge_statement_is_refused_by_name(http):
    error = http.last("SELECT 1" + " " * 20_000_000).json["error"]
    assert error["errorName"] == "QUERY_TEXT_TOO_LARGE"


def test_head_validates_a_connection(http):
    assert http.send("HEAD", "/v1/statement").status == 200
