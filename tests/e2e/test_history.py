"""The records that statements leave, and the tables of `system.history`."""

import json
import time
import uuid
from collections import Counter
from contextlib import contextmanager

import pytest

import iceberg_catalog
from access_rules import ALL, guarded
from bench.cluster import COORDINATOR, Cluster
from lake_catalog import numbers
from raw_http import ENDLESS, Http
from warehouse import User, eventually

MEMORY = {"memory": {"connector.name": "memory"}}
PHASES = ["queued", "analysis", "check", "memory", "planning", "execution", "delivery"]
COLUMNS = {
    "queries": "query_id query state user source catalog schema coordinator created elapsed_ms "
    "cpu_ms peak_memory_bytes spilled_bytes input_rows physical_input_bytes output_rows "
    "error_code signature template written_table tuning plan",
    "phases": "query_id phase start_ms duration_ms",
    "operators": "query_id stage position depth operator detail output_rows output_bytes cpu_ms "
    "memory_bytes spilled_bytes skipped_rows skipped_splits",
    "functions": "query_id function cpu_ms",
    "lineage": "query_id target_table target_column source_table source_column is_copy",
    "costs": "dimension name queries time_ms percent",
    "repeats": "kind signature same_literals tables runs queries cpu_ms saving_ms example_query_id",
    "tables": "name layer reads readers writes derived_tables depth last_read last_written "
    "last_writer",
    "health": "finding table_name detail",
    "proposals": "id kind state target owner standard evidence saving_ms statement rollback "
    "outcome approver created apply_after",
}
RULES = {
    "catalogs": [{"user": "admin", "allow": "owner"}, {"allow": "all"}],
    "schemas": [{"user": "admin|etl", "owner": True}],
    "tables": [
        {"user": "admin", "privileges": ALL},
        {"table": "secret.*", "privileges": []},
        {"privileges": ALL},
    ],
    "queries": [{"user": "admin|auditor", "allow": ["execute", "view"]}, {"allow": ["execute"]}],
}
LAYERS = [{"name": name, "tables": rf"ice\.{name}\..*"} for name in ("ods", "dwd", "ads")]
SALES = f"SELECT id, id % 10 AS shop, id % 7 AS amount FROM {numbers(3000)}"
SHOPS = f"SELECT id, id % 3 AS town, 'shop ' || CAST(id AS varchar) AS name FROM {numbers(10)}"
JOINED = "sales s JOIN shops p ON s.shop = p.id"
BY_TOWN = f"SELECT town, sum(amount) AS total FROM {JOINED} GROUP BY 1"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("history")


@pytest.fixture(scope="module")
def server(binary, folder):
    (folder / "policy.json").write_text(json.dumps({"layers": LAYERS}))
    catalogs = {"ice": iceberg_catalog.keys(folder), "tpch": {"connector.name": "tpch"}}
    config = {
        "check.config-file": folder / "policy.json",
        "history.tuning.enabled": False,
        "advisor.interval": "0s",
        "advisor.unused-after": "1s",
    }
    with guarded(binary, folder, catalogs, RULES, workers=2, config=config) as cluster:
        yield User(cluster.coordinator.port)


def with_shops(server):
    admin = server.in_new_schema()
    admin.script(f"CREATE TABLE sales AS {SALES};\nCREATE TABLE shops AS {SHOPS}")
    return admin


@pytest.fixture(scope="module")
def admin(server):
    return with_shops(server)


def rows_of(user, table, record):
    return user.dicts(
        f"SELECT * FROM system.history.{table} WHERE query_id = '{record['queryId']}'"
    )


def history_of(folder):
    return folder / COORDINATOR / "var" / "history"


def stored(folder):
    return "".join(file.read_text() for file in sorted(history_of(folder).glob("*.jsonl")))


@contextmanager
def alone(binary, folder, config=None):
    with Cluster(binary, folder, MEMORY, config=config) as node:
        yield User(node.coordinator.port, name="memory", schema="default")


def texts(user):
    return [text for (text,) in user.rows("SELECT query FROM system.history.queries")]


# Records


def test_the_tables_have_their_columns(admin):
    assert {name for (name,) in admin.rows("SHOW TABLES FROM system.history")} == set(COLUMNS)
    for table, columns in COLUMNS.items():
        _, cursor = admin.execute(f"TABLE system.history.{table}")
        assert [it.name for it in cursor.description] == columns.split()


def test_a_query_leaves_one_record(admin, folder):
    began = time.time()
    record = admin.recorded(BY_TOWN)
    [row] = rows_of(admin, "queries", record)
    expected = {"query": BY_TOWN, "state": "FINISHED", "user": "admin", "catalog": "ice"}
    expected |= {"schema": admin.schema, "coordinator": COORDINATOR, "error_code": None}
    expected |= {"source": "trino-python-client", "written_table": None, "spilled_bytes": 0}
    expected |= {"input_rows": 3010, "output_rows": 3}
    assert {name: row[name] for name in expected} == expected
    assert began - 1 <= row["created"].timestamp() <= time.time()
    assert row["cpu_ms"] > 0 and row["physical_input_bytes"] > 0 and "HashJoinExec" in row["plan"]
    assert row["elapsed_ms"] == pytest.approx(record["elapsedMicros"] / 1000)
    assert sorted(record["reads"]) == [admin.full("sales"), admin.full("shops")]
    assert record["signature"] == {"exact": row["signature"], "template": row["template"]}

    eventually(lambda: record["queryId"] in stored(folder))
    lines = map(json.loads, stored(folder).split("\n")[:-1])
    [line] = [it for it in lines if it["queryId"] == record["queryId"]]
    assert (line["format"], line["query"], line["phases"]) == (1, BY_TOWN, record["phases"])


def test_phases_follow_each_other_within_the_query(admin):
    record = admin.recorded(BY_TOWN)
    phases = sorted(rows_of(admin, "phases", record), key=lambda it: it["start_ms"])
    names = [it["name"] for it in record["phases"]]
    assert names == [it for it in PHASES if it in names]
    assert {"analysis", "planning", "execution"} <= {it["phase"] for it in phases} == set(names)
    total = sum(it["duration_ms"] for it in phases)
    assert phases[0]["start_ms"] >= 0 and 0 < total <= record["elapsedMicros"] / 1000 + 1


@pytest.mark.parametrize("distributed", [False, True])
def test_operators_have_their_figures_wherever_they_ran(admin, distributed):
    sql = f"SELECT town, count(DISTINCT amount) FROM {JOINED} WHERE town = 1 GROUP BY 1"
    session = {"force_distributed": distributed, "join_distribution_type": "PARTITIONED"}
    record = admin.recorded(sql, **session, enable_dynamic_filtering=False)
    operators = rows_of(admin, "operators", record)
    [scan] = [it for it in operators if admin.full("sales") in (it["detail"] or "")]
    [join] = [it for it in operators if it["operator"] == "HashJoinExec"]
    assert (scan["output_rows"], join["output_rows"]) == (3000, 900)
    assert scan["output_bytes"] > 0 and join["memory_bytes"] > 0 and join["cpu_ms"] > 0
    assert len({(it["stage"], it["position"]) for it in operators}) == len(operators)
    if distributed:
        tasks = [task for stage in record["stages"][1:] for task in stage["tasks"]]
        assert {task["node"] for task in tasks} == {"worker-1", "worker-2"}
        for stage in record["stages"][1:]:
            for task in stage["tasks"]:
                # The query does not wait for a task to learn that a join wants no more of its rows.
                is_cut_short = task["endMicros"] is None and stage["number"] == scan["stage"]
                assert is_cut_short or task["startMicros"] <= task["endMicros"]
        assert 0 < join["stage"] != scan["stage"]


@pytest.mark.parametrize("distributed", [False, True])
def test_functions_are_timed(admin, distributed):
    sql = "SELECT count(*) FROM sales WHERE regexp_like(CAST(id + amount AS varchar), '1.*2')"
    record = admin.recorded(sql, force_distributed=distributed)
    times = {it["function"]: it["cpu_ms"] for it in rows_of(admin, "functions", record)}
    assert {"regexp_like", "add"} <= set(times) and times["regexp_like"] > 0


def test_costs_are_shares_of_their_dimension(admin):
    admin.recorded(f"SELECT max(upper(name)), sum(amount) FROM {JOINED}")
    sums = admin.rows("SELECT dimension, sum(percent) FROM system.history.costs GROUP BY 1")
    assert dict(sums) == pytest.approx({"phase": 100, "operator": 100, "function": 100}, abs=0.5)
    named = admin.rows("SELECT name FROM system.history.costs WHERE queries > 0 AND time_ms > 0")
    assert {("execution",), ("HashJoinExec",), ("upper",)} <= set(named)


def test_lineage_tells_copies_from_what_is_computed(admin):
    def lineage(sql):
        found = rows_of(admin, "lineage", admin.recorded(sql))
        return {tuple(it[name] for name in COLUMNS["lineage"].split()[1:]) for it in found}

    query = f"SELECT name AS label, amount + town AS mixed, 1 AS one FROM {JOINED} WHERE s.id > 5"
    sources = [
        ("label", admin.full("shops"), "name", True),
        ("mixed", admin.full("sales"), "amount", False),
        ("mixed", admin.full("shops"), "town", False),
    ]
    assert lineage(query) == {(None, *it) for it in sources}
    target = admin.full("traced")
    assert lineage(f"CREATE TABLE traced AS {query}") == {(target, *it) for it in sources}
    assert lineage("INSERT INTO traced (mixed) SELECT town FROM shops") == {
        (target, "mixed", admin.full("shops"), "town", True)
    }
    [row] = rows_of(admin, "queries", admin.recorded("DELETE FROM traced WHERE mixed = 1"))
    assert row["written_table"] == target


@pytest.mark.parametrize(
    ("sql", "error"),
    [
        ("SELEC 1", "SYNTAX_ERROR"),
        ("TABLE absent", "TABLE_NOT_FOUND"),
        ("SELECT 1 / amount FROM sales", "DIVISION_BY_ZERO"),
        ("CREATE TABLE unmade AS SELECT 1 / amount AS x FROM sales", "DIVISION_BY_ZERO"),
    ],
)
def test_a_failure_is_recorded(admin, sql, error):
    [row] = rows_of(admin, "queries", admin.recorded_failure(sql))
    assert (row["query"], row["state"], row["error_code"]) == (sql, "FAILED", error)
    written = "SELECT name FROM system.history.tables WHERE writes > 0"
    assert (admin.full("unmade"),) not in admin.rows(written)


def test_a_query_has_a_live_profile_and_a_record_once_it_is_cancelled(admin):
    http, headers = Http(admin.port), {"X-Trino-User": "admin"}
    query_id = http.first_with_rows(ENDLESS, headers)["id"]
    live = admin.get(f"/v1/query/{query_id}/profile").json
    assert live["state"] == "RUNNING" and live["stages"] and rows_of(admin, "queries", live) == []
    http.send("DELETE", f"/v1/query/{query_id}", headers=headers)
    [row] = rows_of(admin, "queries", admin.record(query_id))
    assert (row["state"], row["error_code"]) == ("FAILED", "USER_CANCELED")


def test_a_long_statement_is_cut(admin):
    sql = f"SELECT 1 /* {'é' * 150_000} */"
    record = admin.recorded(sql)
    [listed] = [it for it in admin.get("/v1/history").json if it["queryId"] == record["queryId"]]
    for text, size in [(record["query"], 100_000), (listed["query"], 1000)]:
        assert text.startswith(sql[: size - 3]) and len(text) <= size + 1
    assert "stages" not in listed


def test_the_list_is_newest_first_and_has_a_limit(admin):
    ids = [admin.recorded(f"SELECT {n}")["queryId"] for n in range(3)]
    assert [it["queryId"] for it in admin.get("/v1/history?limit=3").json] == ids[::-1]
    assert [admin.get(f"/v1/history?limit={it}").status for it in (10001, "x", -1)] == [400] * 3
    assert admin.get("/v1/query/20240101_000000_00000_aaaaa/profile").status == 410


def test_a_catalogs_secrets_are_not_kept(admin, folder):
    create = (
        'CREATE CATALOG own USING iceberg WITH ("iceberg.jdbc-catalog.connection-password" = '
        f"""'hunter2', "iceberg.jdbc-catalog.connection-url" = 'jdbc:sqlite:{folder}/own.db')"""
    )
    records = [
        admin.recorded(create),
        admin.recorded_failure("CREATE CATALOG bad USING tpch WITH (password = 'hunter2')"),
        admin.recorded_failure("CREATE CATALOG typo USING tpch WITH (password 'hunter2')"),
    ]
    admin.rows("DROP CATALOG own")
    eventually(lambda: records[-1]["queryId"] in stored(folder))
    shown = [str(records), stored(folder), admin.get("/v1/history").body.decode()]
    shown.append(str(admin.rows("TABLE system.history.queries")))
    assert all("CREATE CATALOG own" in text for text in shown)
    shown += [str(admin.rows(f"TABLE system.history.{table}")) for table in COLUMNS]
    assert not any("hunter2" in text for text in shown)


# Rights


def test_a_user_sees_the_queries_that_they_may_view(admin):
    ann, bob, auditor = (admin.but(user=name) for name in ("ann", "bob", "auditor"))
    for _ in range(2):
        record = ann.recorded(
            f"SELECT town, max(lower(name)), sum(amount) FROM {JOINED} GROUP BY 1"
        )
    for table in ["queries", "phases", "operators", "functions", "lineage"]:
        assert rows_of(ann, table, record) == rows_of(auditor, table, record) != [], table
        assert rows_of(bob, table, record) == [], table
    for table, condition in [("costs", "name = 'lower'"), ("repeats", "true")]:
        sql = f"SELECT count(*) > 0 FROM system.history.{table} WHERE {condition}"
        assert (ann.value(sql), bob.value(sql)) == (True, False), table
    assert bob.get(f"/v1/query/{record['queryId']}/profile").status == 403
    assert {it["user"] for it in bob.get("/v1/history").json} == {"bob"}


def test_a_hidden_table_is_not_named(server):
    admin = with_shops(server)
    admin.script("CREATE TABLE secret AS TABLE shops;\nCREATE TABLE secret_too AS TABLE shops")
    admin.recorded("CREATE TABLE made AS SELECT id, town FROM secret")
    for _ in range(2):
        admin.recorded("SELECT town, count(*) FROM secret GROUP BY 1")

    def shown(user):
        tables = ["tables", "health", "lineage", "repeats"]
        found = {it: str(user.rows(f"TABLE system.history.{it}")) for it in tables}
        found["route"] = user.get("/v1/lineage").body.decode()
        return {name for name, text in found.items() if admin.full("secret") in text}

    assert shown(admin) == {"tables", "health", "lineage", "repeats", "route"}
    assert shown(admin.but(user="bob")) == shown(admin.but(user="auditor")) == set()


# Signatures


def signature(user, sql):
    return user.recorded(sql)["signature"]


BASE = f"SELECT town, sum(amount) FROM {JOINED} WHERE s.id > 5 AND name <> 'x' GROUP BY town"


def test_a_signature_ignores_aliases_and_order_and_a_template_also_literals(admin):
    base = signature(admin, BASE)
    for sql in [
        f"/* again */ {BASE.replace('sum(amount)', 'SUM(amount) AS total')}",
        "SELECT sum(a.amount), b.town FROM shops b JOIN sales a ON b.id = a.shop "
        "WHERE b.name <> 'x' AND a.id > 5 GROUP BY 2",
        f"SELECT town, sum(amount) FROM {admin.full('sales')}, shops "
        "WHERE name <> 'x' AND shops.id = shop AND sales.id > 5 GROUP BY 1",
    ]:
        assert signature(admin, sql) == base, sql
    for sql in [BASE.replace("5", "6"), BASE.replace("'x'", "'y'")]:
        other = signature(admin, sql)
        assert other["template"] == base["template"] and other["exact"] != base["exact"], sql


def test_different_queries_have_different_signatures(admin):
    admin.rows("CREATE TABLE stores AS TABLE shops")
    pair = "SELECT max({}.name) FROM shops a JOIN shops b ON a.town = b.id"
    changes = [
        ("sum", "max"),
        ("sum(", "sum(DISTINCT "),
        ("sum(amount)", "sum(amount) FILTER (WHERE shop = 1)"),
        ("(amount)", "(s.id)"),
        ("(amount)", "(s.id - amount)"),
        ("(amount)", "(amount - s.id)"),
        ("s.id >", "p.id >"),
        ("s.id >", "s.id <"),
        (" AND ", " OR "),
        ("s.shop =", "s.amount ="),
        ("shops", "stores"),
        ("BY town", "BY ROLLUP (town)"),
        ("BY town", "BY town LIMIT 1"),
        ("BY town", "BY town ORDER BY 1"),
        ("BY town", "BY town ORDER BY 1 DESC"),
    ]
    queries = [BASE, pair.format("a"), pair.format("b")]
    queries += [BASE.replace(old, new) for old, new in changes]
    queries += [BY_TOWN.replace("JOIN", f"{it} JOIN") for it in ("INNER", "LEFT", "RIGHT", "FULL")]
    templates = {sql: signature(admin, sql)["template"] for sql in queries}
    counts = Counter(templates.values())
    assert [sql for sql, template in templates.items() if counts[template] > 1] == []


# Repeated work and health


def test_repeated_work_is_found(server):
    admin = with_shops(server)

    def repeats(kind):
        listed = admin.dicts(f"SELECT * FROM system.history.repeats WHERE kind = '{kind}'")
        return [it for it in listed if admin.full("sales") in str(it["tables"])]

    def counts(kind):
        return {(it["same_literals"], it["runs"], it["queries"]) for it in repeats(kind)}

    query = f"SELECT town, count(DISTINCT amount) FROM {JOINED} WHERE s.id > {{}} GROUP BY 1"
    ids = [admin.recorded(query.format(1))["queryId"]]
    assert repeats("scan") == repeats("join") == repeats("aggregate") == []
    ids.append(admin.recorded(query.format(1))["queryId"])
    assert counts("aggregate") == counts("join") == {(True, 2, 1)}
    ids.append(admin.recorded(query.format(1).replace("count", "sum"))["queryId"])
    assert counts("join") == counts("scan") == {(True, 3, 2)}
    ids.append(admin.recorded(query.format(2))["queryId"])
    assert counts("join") == {(True, 3, 2), (False, 4, 3)}
    for it in repeats("join"):
        assert 0 < it["saving_ms"] < it["cpu_ms"] and it["example_query_id"] in ids
        assert admin.full("shops") in str(it["tables"])
    admin.rows("CREATE TABLE totals (town bigint, total bigint)")
    for _ in range(2):
        admin.recorded(f"INSERT INTO totals {BY_TOWN}")
    assert counts("insert") == {(True, 2, 1)}
    savings = [it for (it,) in admin.rows("SELECT saving_ms FROM system.history.repeats")]
    assert savings == sorted(savings, reverse=True)


def test_the_health_of_a_warehouse(server):
    etl, ann = server.but(user="etl"), server.but(user="ann")
    etl.script(f"""CREATE SCHEMA ods;\nCREATE SCHEMA dwd;\nCREATE SCHEMA ads;
        CREATE TABLE ods.clicks AS {SALES};
        CREATE TABLE dwd.clicks AS SELECT id, shop FROM ods.clicks;
        CREATE TABLE dwd.kept AS SELECT * FROM dwd.clicks WHERE id > 1;
        CREATE TABLE ads.one AS SELECT shop, count(*) AS n FROM dwd.kept GROUP BY 1;
        CREATE TABLE ads.two AS SELECT k.shop, count(*) AS n FROM dwd.kept k GROUP BY 1;
        CREATE TABLE ads.hasty AS SELECT max(id) AS id FROM ods.clicks;
        INSERT INTO dwd.kept SELECT * FROM dwd.kept WHERE id = 2""")
    ann.recorded("TABLE ads.one")
    figures = "layer, reads, readers, writes, derived_tables, last_writer, last_read IS NOT NULL"
    listed = server.rows(f"SELECT name, depth, {figures} FROM system.history.tables")
    depths, tables = {it[0]: it[1] for it in listed}, {it[0]: it[2:] for it in listed}
    assert tables["ice.ods.clicks"] == ("ods", 2, 1, 1, 2, "etl", True)
    assert tables["ice.dwd.kept"] == ("dwd", 3, 1, 2, 2, "etl", True)
    assert tables["ice.ads.two"] == ("ads", 0, 0, 1, 0, "etl", False)
    chain = ["ice.ods.clicks", "ice.dwd.clicks", "ice.dwd.kept", "ice.ads.one"]
    assert [depths[it] - depths[chain[0]] for it in chain] == [0, 1, 2, 3]

    def findings(kind):
        found = server.rows(f"SELECT * FROM system.history.health WHERE finding = '{kind}'")
        return [f"{table} {detail}" for _, table, detail in found if f"{table}".count(".s") == 0]

    [skip], [longest] = findings("layer_skip"), findings("longest_chain")
    assert "ice.ods.clicks" in skip and "ice.ads.hasty" in skip
    assert all(table in longest for table in chain[:3])
    assert all("ads.one" in it and "ads.two" in it for it in findings("duplicate"))
    assert findings("duplicate")
    eventually(lambda: any("ice.ads.two" in it for it in findings("unused")))
    edges = {(it["from"], it["to"]): it["columns"] for it in etl.get("/v1/lineage").json["edges"]}
    assert {"from": "shop", "to": "shop", "isCopy": True} in edges[chain[0], chain[1]]
    etl.recorded("DROP TABLE ads.two")
    assert not any("ads.two" in it for it in findings("unused") + findings("duplicate"))


# Files


def test_history_outlasts_a_restart_and_damaged_lines(binary, tmp_path):
    with alone(binary, tmp_path) as user:
        records = [user.recorded(f"SELECT {n} + 1") for n in range(3)]
    [file] = history_of(tmp_path).glob("*.jsonl")
    first, second, third = file.read_bytes().splitlines()
    later = json.dumps(json.loads(second) | {"format": 2}).encode()
    file.write_bytes(b"\n".join([first, second[:40], b"\xff\x00", b"[]", later, third, third[:40]]))
    with alone(binary, tmp_path) as user:
        assert sorted(texts(user)) == ["SELECT 0 + 1", "SELECT 2 + 1"]
        assert user.record(records[0]["queryId"]) == records[0]
        user.recorded("SELECT 'after'")
    with alone(binary, tmp_path) as user:
        assert {"SELECT 'after'", "SELECT 2 + 1"} < set(texts(user))
        assert user.value("SELECT count(*) FROM system.history.queries WHERE state = 'FAILED'") == 0


def test_the_oldest_records_go_and_the_use_of_tables_stays(binary, tmp_path):
    config = {"history.max-size": "1MB"}
    with alone(binary, tmp_path, config) as user:
        user.script("CREATE TABLE early AS SELECT 1 AS x;\nTABLE early")
        for number in range(60):
            user.recorded(f"SELECT {number} /* {uuid.uuid4().hex * 1000} */")
        user.recorded("SELECT 'last'")
    size = sum(file.stat().st_size for file in history_of(tmp_path).glob("*.jsonl"))
    assert 2**19 < size <= 2**20 * 17 / 16
    assert json.loads((history_of(tmp_path) / "usage.json").read_text())["format"] == 1
    with alone(binary, tmp_path, config) as user:
        kept = sorted(int(text.split()[1]) for text in texts(user) if "/*" in text)
        assert kept[0] > 0 and kept == list(range(kept[0], 60)) and "TABLE early" not in texts(user)
        [table] = user.dicts("SELECT * FROM system.history.tables WHERE name LIKE '%.early'")
        assert table["last_written"] <= table["last_read"] and table["last_writer"] == "admin"


def test_queries_run_though_the_folder_cannot_be_written(binary, tmp_path):
    history_of(tmp_path).parent.mkdir(parents=True)
    history_of(tmp_path).write_text("in the way")
    with alone(binary, tmp_path) as user:
        assert [user.value(f"SELECT {n}") for n in range(3)] == [0, 1, 2]
        log = tmp_path / COORDINATOR / "server.log"

        def complaints():
            lines = log.read_text().replace(str(tmp_path), "").splitlines()
            return [it for it in lines if "history" in it and ("WARN" in it or "ERROR" in it)]

        eventually(complaints)
    assert history_of(tmp_path).read_text() == "in the way"


def test_history_can_be_off(binary, tmp_path):
    with alone(binary, tmp_path, {"history.enabled": False}) as user:
        user.script("CREATE TABLE t AS SELECT 1 AS x;\nTABLE t;\nTABLE t")
        assert all(user.rows(f"TABLE system.history.{table}") == [] for table in COLUMNS)
        assert user.get("/v1/history").json == []
    assert stored(tmp_path) == ""


def test_every_coordinator_shows_the_records_of_all_that_answer(start_group):
    group = start_group()
    users = {name: User(node.port, name="shop") for name, node in group.nodes.items()}
    sql = "SELECT max(id) FROM sales WHERE id < 10"
    records = {name: user.recorded(sql) for name, user in users.items()}
    where = f"SELECT coordinator FROM system.history.queries WHERE query = '{sql}'"
    reads = "SELECT reads FROM system.history.tables WHERE name LIKE '%.sales'"
    profile = f"/v1/query/{records['c2']['queryId']}/profile"

    # One that has stalled is not asked until it is heard from again.
    def shows_all(user):
        eventually(lambda: user.outcome(where) == [("c1",), ("c2",), ("c3",)])
        shown = eventually(lambda: (reply := user.get(profile)).status == 200 and reply.json)
        assert shown == records["c2"]
        eventually(lambda: user.value(reads) == 3)

    for user in users.values():
        shows_all(user)
    eventually(lambda: users["c1"].rows("SELECT 1 FROM system.history.repeats WHERE runs >= 3"))
    group.nodes["c3"].kill()
    eventually(lambda: users["c1"].outcome(where) == [("c1",), ("c2",)])
