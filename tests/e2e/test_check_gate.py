"""The pre-check in a server: its route, the gate before every statement, and cost."""

import json
from contextlib import contextmanager

import psycopg
import pytest
from adbc_driver_flightsql import dbapi
from pyarrow import flight
from trino.exceptions import TrinoQueryError

import iceberg_catalog
import postgres_port
from bench.client import connect_flight
from bench.cluster import COORDINATOR, COORDINATOR_DEFAULTS, Cluster
from bench.process import write_properties
from checking import places, post, rules
from files_catalog import write_bytes, write_parquet
from flight_messages import command
from lake_catalog import numbers
from raw_http import Http

HERE = {"catalog": "memory", "schema": "default"}
WARNED = "SELECT name FROM tpch.tiny.nation WHERE name = NULL"
SOUND = "SELECT name FROM tpch.tiny.nation WHERE name IS NULL"
COPY = "INSERT INTO notes SELECT id FROM notes WHERE id = NULL OR true"
POLICY = {
    "levels": [
        {"user": "etl", "level": "off"},
        {"user": "ann", "class": "quality", "level": "block"},
        {"user": "ann", "rule": "no-secrets", "level": "block"},
        {"group": "analysts", "class": "performance", "level": "block"},
    ],
    "bannedStatements": ["DROP TABLE"],
    "maxScanRows": 2500,
    "prices": [
        {"table": r"hive\..*", "perTerabyte": 2**40},
        {"table": r"(ice|hive)\..*", "perMillionRows": 1000},
    ],
    "currency": "EUR",
    "rules": [{"name": "no-secrets", "column": r".*\.vault\.secret", "message": "It is secret"}],
}
# Each has 1,000 rows in each of the parts 0 to 7.
PARTED = ["files.s.parted", "hive.s.parted", "ice.s.parted"]


@contextmanager
def serve(binary, folder, policy, catalogs=None, config=None, access=None):
    """`bob` and `cy` are analysts."""
    etc = folder / COORDINATOR
    write_bytes(etc / "policy.json", json.dumps(policy))
    write_properties(
        etc / "group-provider.properties",
        {
            "group-provider.name": "file",
            "file.group-file": write_bytes(etc / "groups.txt", "analysts:bob,cy\n"),
        },
    )
    if access:
        file = write_bytes(etc / "access.json", json.dumps(access))
        keys = {"access-control.name": "file", "security.config-file": file}
        write_properties(etc / "access-control.properties", keys)
    catalogs = {name: {"connector.name": name} for name in ("memory", "tpch")} | (catalogs or {})
    config = {"check.config-file": "policy.json", "postgres.port": 0, **(config or {})}
    with Cluster(binary, folder, catalogs, config=config) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def server(binary, tmp_path_factory):
    folder = tmp_path_factory.mktemp("gate")
    for part in range(8):
        ids = range(part * 1000, part * 1000 + 1000)
        columns = {"id": ids, "note": [f"{n:040}" for n in ids]}
        write_parquet(folder / f"root/s/parted/part={part}/a.parquet", columns)
    catalogs = {
        "files": {"connector.name": "files", "files.root": folder / "root"},
        "hive": {"connector.name": "hive", "hive.metastore.catalog.dir": folder / "hive"},
        "ice": iceberg_catalog.keys(folder),
    }
    with serve(binary, folder, POLICY, catalogs, {"check.auto-analyze": False}) as cluster:
        for catalog, key in (("hive", "partitioned_by"), ("ice", "partitioning")):
            cluster.query(f"CREATE SCHEMA {catalog}.s")
            cluster.query(
                f"""CREATE TABLE {catalog}.s.parted WITH ({key} = ARRAY['part'])
                AS SELECT id, format('%040d', id) AS note, id / 1000 AS part FROM {numbers(8000)}"""
            )
        cluster.query("CREATE TABLE notes AS SELECT 1 AS id", **HERE)
        cluster.query("CREATE TABLE vault AS SELECT 1 AS id, 'x' AS secret", **HERE)
        cluster.query("CREATE VIEW hive.s.facade AS SELECT id, secret AS pane FROM vault", **HERE)
        yield cluster


def pages(server, sql, user="test"):
    headers = {f"X-Trino-{name}": value for name, value in {"user": user, **HERE}.items()}
    return [reply.json for reply in Http(server.coordinator.port).replies(sql, headers)]


def warnings(server, sql, user="test"):
    last = pages(server, sql, user)[-1]
    assert "error" not in last, last["error"]
    return [warning["message"] for warning in last.get("warnings", [])]


def assert_blocked(server, sql, user, rule):
    replies = pages(server, sql, user)
    error = replies[-1].get("error", {})
    assert error.get("errorName") == "QUERY_REJECTED", error
    assert f"[{rule}]" in error["message"]
    assert not any("data" in page for page in replies)
    return error


def notes(server):
    return server.query("SELECT id FROM notes", **HERE)


def cost(server, sql, user="test"):
    return post(server, sql, user=user, **HERE).json["statements"][-1]["cost"]


def test_a_script_is_checked_in_the_session_of_its_headers(server):
    script = "DROP TABLE notes;\nSELECT id FROM notes;\nSELECT 'é', nmae FROM vault"
    report = post(server, script, **HERE).json
    assert places(report) == [
        ("banned-statement", 1, 1),
        ("unknown-table", 2, 16),
        ("unknown-column", 3, 13),
    ]
    assert report["blocked"] is True
    assert notes(server) == [(1,)]


def test_files_ddl_and_variables_as_json(server):
    request = {
        "dialect": "hive",
        "ddl": [{"name": "ddl.hql", "sql": "CREATE TABLE small (id smallint) STORED AS ORC"}],
        "files": [{"name": "a.hql", "sql": "INSERT OVERWRITE TABLE small SELECT id FROM `${t}`"}],
        "variables": {"t": "notes"},
    }
    [finding] = post(server, request, **HERE).json["findings"]
    assert (finding["file"], finding["rule"]) == ("a.hql", "implicit-narrowing")


def test_the_dialect_and_the_format_are_parameters(server):
    sql = "SELECT `id` FROM notes WHERE id = NULL"
    assert rules(post(server, sql, **HERE).json) == ["syntax-error"]
    [run] = post(server, sql, "?dialect=spark&format=sarif", **HERE).json["runs"]
    assert [it["ruleId"] for it in run["results"]] == ["null-comparison"]
    text = post(server, sql, "?dialect=spark&format=text", **HERE).body.decode()
    assert text.startswith("warning[null-comparison]") and f"1 | {sql}" in text


@pytest.mark.parametrize(
    ("body", "query"),
    [
        ("SELECT 1", "?dialect=oracle"),
        ("SELECT 1", "?format=xml"),
        (b"SELECT '\xff'", ""),
        ({"files": "SELECT 1"}, ""),
        ({"file": [{"name": "a", "sql": "SELECT 1"}]}, ""),
    ],
    ids=["dialect", "format", "bytes", "shape", "misspelt"],
)
def test_a_bad_request_is_told_why(server, body, query):
    reply = post(server, body, query)
    assert reply.status == 400 and reply.body


def test_the_route_has_the_levels_of_the_user(server):
    found = {user: post(server, WARNED, user=user).json for user in ("test", "ann", "etl")}
    levels = {user: [it["level"] for it in each["findings"]] for user, each in found.items()}
    assert levels == {"test": ["warn"], "ann": ["block"], "etl": []}


def test_a_warning_over_http(server):
    [message] = warnings(server, f"\n{WARNED}")
    assert message.startswith("line 2:41: ") and message.endswith("[null-comparison]")
    assert warnings(server, SOUND) == warnings(server, WARNED, "etl") == []
    assert warnings(server, f"{WARNED} -- tributary: ignore null-comparison") == []


def test_style_is_off_in_the_gate(server):
    sql = "WITH idle AS (SELECT 1) SELECT 2"
    assert (rules(post(server, sql).json), warnings(server, sql)) == (["unused-cte"], [])


def test_a_query_carries_twenty_warnings(server):
    columns = ", ".join(["id = NULL, id = id"] * 30)
    assert len(warnings(server, f"SELECT {columns} FROM notes")) == 20


def test_a_warning_and_a_block_over_postgres(server):
    with postgres_port.connect(server) as connection:
        notices = []
        connection.add_notice_handler(lambda it: notices.append((it.severity, it.message_primary)))
        product = "SELECT count(*) FROM nation, region"
        assert connection.execute(product).fetchall() == [(125,)]
        assert connection.execute(f"{product} WHERE 1 = %s", [1]).fetchall() == [(125,)]
        assert [severity for severity, _ in notices] == ["WARNING"] * 2
        assert all("[cartesian-product]" in message for _, message in notices)
        with pytest.raises(psycopg.Error, match=r"\[null-comparison]"):
            connection.execute(WARNED)
        with pytest.raises(psycopg.Error, match=r"\[null-comparison]"):
            connection.execute(COPY.replace("notes", "memory.default.notes"), prepare=True)
        assert connection.execute(SOUND).fetchall() == []
    assert notes(server) == [(1,)]


def test_a_warning_over_flight(server):
    seen = {}

    class Listener(flight.ClientMiddleware):
        def received_headers(self, headers):
            seen.update(headers)

    class Factory(flight.ClientMiddlewareFactory):
        def start_call(self, info):
            return Listener()

    with flight.connect(server.flight_uri, middleware=[Factory()]) as client:
        info = client.get_flight_info(command("CommandStatementQuery", WARNED))
        assert client.do_get(info.endpoints[0].ticket).read_all().num_rows == 0
    assert "[null-comparison]" in str(json.loads(info.app_metadata))
    assert json.loads(seen["x-tributary-warnings-bin"][0]) == json.loads(info.app_metadata)


def test_a_block_over_flight(server):
    with connect_flight(server.flight_uri, user="ann", **HERE) as connection:
        with connection.cursor() as cursor, pytest.raises(dbapi.Error, match="null-comparison"):
            cursor.execute(WARNED)
        with connection.cursor() as cursor, pytest.raises(dbapi.Error, match="null-comparison"):
            cursor.executemany(f"{COPY} OR id = ?", [(1,), (2,)])
    assert notes(server) == [(1,)]


def test_a_block_is_for_its_user_or_group(server):
    error = assert_blocked(server, f"\n{WARNED}", "ann", "null-comparison")
    assert error["errorLocation"] == {"lineNumber": 2, "columnNumber": 41}
    assert len(warnings(server, WARNED, "bob")) == 1
    product = "SELECT count(*) FROM tpch.tiny.nation, tpch.tiny.region"
    for analyst in ("bob", "cy"):
        assert_blocked(server, product, analyst, "cartesian-product")
    for other in ("ann", "analysts"):
        assert len(warnings(server, product, other)) == 1


@pytest.mark.parametrize(
    ("sql", "rule"),
    [
        (COPY, "null-comparison"),
        (f"-- tributary: ignore\n{COPY}", "null-comparison"),
        (f"{COPY} /* tributary: ignore null-comparison */", "null-comparison"),
        (f"EXECUTE IMMEDIATE '{COPY}'", "null-comparison"),
        (f"EXECUTE IMMEDIATE '{COPY} OR id = ?' USING 1", "null-comparison"),
        (f"EXPLAIN ANALYZE {COPY}", "null-comparison"),
        (f"explain /* a */ analyze {COPY}", "null-comparison"),
        (f"EXECUTE IMMEDIATE 'EXPLAIN ANALYZE {COPY}'", "null-comparison"),
        (f"EXPLAIN (TYPE VALIDATE) {COPY}", "null-comparison"),
        (f"CREATE TABLE made AS {WARNED}", "null-comparison"),
        (f"CREATE VIEW hive.s.made AS {WARNED}", "null-comparison"),
        ("DELETE FROM ice.s.parted", "missing-where"),
        ("/* a */ drop\ntable notes", "banned-statement"),
    ],
)
def test_a_blocked_write_changes_nothing(server, sql, rule):
    assert_blocked(server, sql, "ann", rule)
    assert notes(server) == [(1,)]
    assert server.query("SELECT count(*) FROM ice.s.parted") == [(8000,)]
    assert ("made",) not in server.query("SHOW TABLES", **HERE) + server.query(
        "SHOW TABLES IN hive.s"
    )


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT * FROM vault",
        "TABLE vault",
        'SELECT "SECRET" FROM memory."DEFAULT".vault',
        "SELECT b FROM vault AS v (a, b)",
        "SELECT pane FROM hive.s.facade",
        "SELECT id FROM vault WHERE secret = 'x'",
        "SELECT (SELECT max(secret) FROM vault)",
        "SELECT transform(ARRAY[1], n -> secret) FROM vault",
        "SELECT s FROM vault, UNNEST(ARRAY[secret]) AS u (s)",
        "SELECT json_object('a': secret) FROM vault",
    ],
)
def test_an_own_rule_holds_however_a_column_is_reached(server, sql):
    assert_blocked(server, sql, "ann", "no-secrets")


def test_an_own_rule_lets_other_columns_pass(server):
    assert warnings(server, "SELECT id FROM vault", "ann") == []


@pytest.mark.parametrize("execute", ["EXECUTE", "EXPLAIN ANALYZE EXECUTE"])
def test_a_prepared_statement_is_checked_with_its_values(server, execute):
    with server.connect(user="bob") as connection:
        cursor = connection.cursor()
        cursor.execute("PREPARE p FROM SELECT max(id) FROM hive.s.parted WHERE part < ?")
        assert cursor.execute(f"{execute} p USING 1 + 1").fetchall()
        with pytest.raises(TrinoQueryError, match=r"QUERY_REJECTED.*\[scan-limit]"):
            cursor.execute(f"{execute} p USING 3").fetchall()


def test_bound_parameters_prune_on_every_protocol(server):
    sql = "SELECT max(id) FROM hive.s.parted WHERE part < ?"
    port = postgres_port.port_of(server)
    clients = [
        (server.connect(user="bob"), sql, TrinoQueryError),
        (connect_flight(server.flight_uri, user="bob"), sql, dbapi.Error),
        (
            psycopg.connect(host=server.coordinator.host, port=port, user="bob", dbname="hive"),
            sql.replace("?", "%s"),
            psycopg.Error,
        ),
    ]
    for connection, text, error in clients:
        with connection:
            cursor = connection.cursor()
            cursor.execute(text, (2,))
            assert cursor.fetchall()[0][0] == 1999
            with pytest.raises(error, match="scan-limit"):
                cursor.execute(text, (3,))
                cursor.fetchall()
            cursor.close()


def test_validation_warns_and_runs_nothing(server):
    sql = f"EXPLAIN (TYPE VALIDATE) {COPY}"
    assert server.query(sql, **HERE) == [(True,)]
    [message] = warnings(server, sql)
    assert message.startswith(f"line 1:{sql.index('id = NULL') + 1}: ")
    assert notes(server) == [(1,)]


def test_a_plain_explain_is_not_checked(server):
    assert warnings(server, f"EXPLAIN {WARNED}", "ann") == []


def test_hits_are_counted_by_rule(server):
    def hits():
        sql = "SELECT rule, blocked, warned, suppressed FROM system.runtime.check_rules"
        return {rule: counts for rule, *counts in server.query(sql)}

    before = hits()
    assert len(before) > 25 and "no-secrets" in before
    for sql, user, times in [
        (WARNED, "ann", 1),
        (WARNED, "test", 2),
        (f"{WARNED} -- tributary: ignore", "test", 3),
        (WARNED, "etl", 1),
    ]:
        for _ in range(times):
            pages(server, sql, user)
    blocked, warned, suppressed = before["null-comparison"]
    assert hits() == before | {"null-comparison": [blocked + 1, warned + 2, suppressed + 3]}


@pytest.mark.parametrize("table", PARTED)
@pytest.mark.parametrize(
    ("query", "rows"),
    [
        ("SELECT sum(id) FROM {}", 8000),
        ("SELECT sum(id) FROM {} WHERE part = 3", 1000),
        ("SELECT sum(id) FROM {} WHERE part BETWEEN 2 AND 4", 3000),
        ("SELECT sum(id) FROM {} WHERE part IN (1, 7, 99) OR part < 1", 3000),
        ("SELECT sum(id) FROM {} WHERE 6 <= part", 2000),
        ("SELECT sum(id) FROM {} WHERE part = 99", 0),
        ("WITH w AS (SELECT id, part AS p FROM {}) SELECT sum(id) FROM w WHERE p = 3", 1000),
        ("SELECT sum(a.id + b.id) FROM {0} a JOIN {0} b USING (part, note) WHERE part = 1", 2000),
        (
            "SELECT sum(id) FROM (SELECT id FROM {0} WHERE part = 1 UNION ALL "
            "SELECT id FROM {0} WHERE part > 5)",
            3000,
        ),
    ],
)
def test_the_cost_is_what_is_then_scanned(server, table, query, rows):
    sql = query.format(table)
    assert cost(server, sql)["rows"] == rows
    assert pages(server, sql)[-1]["stats"]["processedRows"] == rows


@pytest.mark.parametrize("table", PARTED)
def test_bytes_are_of_the_columns_and_partitions_that_are_read(server, table):
    narrow, wide, one = (
        cost(server, sql.format(table))["bytes"]
        for sql in ("SELECT id FROM {}", "TABLE {}", "SELECT id FROM {} WHERE part = 1")
    )
    assert (narrow, one) == (8 * 8000, (8 + 8) * 1000)
    assert wide > 2 * narrow


def test_a_filter_passes_through_a_view(server):
    server.query(
        "CREATE VIEW hive.s.late AS SELECT id, part FROM hive.s.parted WHERE part > 3", **HERE
    )
    [scan] = cost(server, "SELECT id FROM hive.s.late WHERE part < 6")["scans"]
    assert (scan["table"], scan["rows"]) == ("hive.s.parted", 2000)


def test_each_scan_has_the_first_price_that_matches(server):
    total = cost(server, " UNION ALL ".join(f"SELECT id FROM {it} WHERE part = 1" for it in PARTED))
    scans = {scan["table"]: scan for scan in total["scans"]}
    assert total["bytes"] == sum(scan["bytes"] for scan in scans.values())
    assert total["price"] == pytest.approx(scans["hive.s.parted"]["bytes"] + 1)
    assert (total["rows"], total["currency"]) == (3000, "EUR")
    assert cost(server, "SELECT 1") is None


@pytest.mark.parametrize("table", PARTED)
def test_the_scan_limit_holds_after_pruning(server, table):
    two, one = (f"SELECT id FROM {table} WHERE part {test}" for test in ("< 2", "= 7"))
    assert warnings(server, f"SELECT max(id) FROM ({two})", "bob") == []
    assert warnings(server, f"SELECT id FROM {table} LIMIT 5", "bob") == []
    assert_blocked(server, f"{two} UNION ALL {one}", "bob", "scan-limit")
    assert_blocked(server, f"SELECT id FROM {table} ORDER BY note LIMIT 5", "bob", "scan-limit")
    assert_blocked(server, f"SELECT max(id) FROM {table}", "bob", "no-partition-filter")


def analyses(server):
    sql = "SELECT query, user, state FROM system.runtime.queries WHERE source = 'tributary-check'"
    return server.query(sql)


def test_no_table_is_analysed_if_that_is_off(server):
    cost(server, "TABLE files.s.parted")
    assert analyses(server) == []


def test_a_guess_starts_one_analysis(binary, tmp_path, monkeypatch):
    monkeypatch.delitem(COORDINATOR_DEFAULTS, "check.auto-analyze")
    lines = "".join(f"{n},{'x' * (n // 100)}\n" for n in range(20_000))
    for table in ("guessed", "last"):
        write_bytes(tmp_path / f"root/s/{table}.csv", f"id,pad\n{lines}")
    catalogs = {"files": {"connector.name": "files", "files.root": tmp_path / "root"}}
    with serve(binary, tmp_path, {}, catalogs) as server:
        # With no scan limit the gate asks for no estimate, and a generated table knows its size.
        server.query("SELECT count(*) FROM files.s.guessed")
        cost(server, "TABLE tpch.tiny.nation")
        for table in ("guessed", "guessed", "last"):
            assert cost(server, f"TABLE files.s.{table}", "cy")["rows"] > 0
        expected = {(f"ANALYZE files.s.{it}", "cy", "FINISHED") for it in ("guessed", "last")}
        server.coordinator.wait_until(lambda: expected <= set(analyses(server)), "both had run")
        assert len(analyses(server)) == 2
        assert cost(server, "TABLE files.s.guessed")["rows"] == 20_000


def test_the_policy_is_read_again_and_a_bad_one_is_passed_over(binary, tmp_path):
    def replace(text):
        write_bytes(tmp_path / "new.json", text).replace(tmp_path / COORDINATOR / "policy.json")

    def is_blocked():
        return "error" in pages(server, WARNED)[-1]

    with serve(binary, tmp_path, {}, config={"check.refresh-period": "50ms"}) as server:
        node = server.coordinator
        assert not is_blocked()
        replace(json.dumps({"levels": [{"rule": "null-comparison", "level": "block"}]}))
        node.wait_until(is_blocked, "the block held")
        replace('{"levles": []}')
        node.wait_until(lambda: is_blocked() and "levles" in node.log.read_text(), "it was logged")
        assert_blocked(server, WARNED, "test", "null-comparison")
        replace("{}")
        node.wait_until(lambda: not is_blocked(), "the block was lifted")


def test_a_bad_policy_stops_the_start(binary, tmp_path):
    with pytest.raises(RuntimeError, match="levles"), serve(binary, tmp_path, {"levles": []}):
        pass


def test_with_the_gate_off_a_check_is_still_given_to_who_asks(binary, tmp_path):
    with serve(binary, tmp_path, POLICY, config={"check.enabled": False}) as server:
        assert warnings(server, WARNED, "ann") == []
        assert_blocked(server, f"EXPLAIN (TYPE VALIDATE) {WARNED}", "ann", "null-comparison")
        assert post(server, WARNED, user="ann").json["blocked"] is True


def test_a_check_tells_of_nothing_that_the_user_may_not_see(binary, tmp_path):
    read = {"privileges": ["SELECT"]}
    tables = [
        {"table": "nation", "columns": [{"name": "comment", "allow": False}], **read},
        {"table": "orders", "filter": "custkey = 1", **read},
    ]
    with serve(binary, tmp_path, {}, access={"schemas": [], "tables": tables}) as server:

        def reply(sql):
            return post(server, sql, catalog="tpch", schema="tiny").json

        assert rules(reply("TABLE region")) == ["unknown-table"]
        assert "region" not in str(reply("TABLE regoin"))
        assert "comment" not in str(reply("SELECT coment FROM nation; TABLE nation"))
        whole, filtered = reply("SELECT name FROM nation; TABLE orders")["statements"]
        assert (whole["cost"]["rows"], filtered["cost"]["rows"]) == (25, None)
