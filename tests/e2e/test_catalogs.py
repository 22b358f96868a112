"""Catalogs that clients create and drop, by SQL and by openLooKeng's REST calls."""

import json
import subprocess

import pytest
import requests
from trino.exceptions import TrinoQueryError
from trino.transaction import IsolationLevel

from bench import services
from bench.cluster import COORDINATOR, Cluster, write_etc
from group_sql import create_catalog

USER = {"X-Presto-User": "test"}


def rest(server, method, name=None, information=None, headers=USER, **files):
    if information is not None:
        files["catalogInformation"] = (None, json.dumps(information))
    with requests.Session() as session:
        session.trust_env = False
        url = f"{server.url}/v1/catalog" + (f"/{name}" if name else "")
        return session.request(method, url, files=files, headers=headers, allow_redirects=False)


def shell(binary, etc, sql):
    command = [binary, "sql", "--etc", etc, "--format", "csv", "-e", sql]
    return subprocess.run(command, capture_output=True, text=True)


def test_a_catalog_takes_effect_on_every_node_and_outlives_them_all(start_group, shop):
    group = start_group(workers=2)
    count = "SELECT count(*) FROM again.s.sales"
    spread = {"session_properties": {"force_distributed": "true"}}
    group.query("c1", create_catalog("again", shop.catalogs["shop"]))
    for name in group.coordinators:
        assert group.query(name, count, **spread) == [(400_000,)]

    for node in group.nodes.values():
        node.kill()
    for name in group.nodes:
        group.start(name)
    group.wait_until_whole()
    assert group.query("c2", count, **spread) == [(400_000,)]

    group.query("c3", "DROP CATALOG again")
    for name in group.coordinators:
        with pytest.raises(TrinoQueryError, match="CATALOG_NOT_FOUND"):
            group.query(name, count)


def test_other_catalogs_and_running_queries_are_not_disturbed(start_cluster, shop, call):
    cluster = start_cluster({}, workers=2)
    cluster.query("CREATE CATALOG notes USING memory")
    cluster.query("CREATE TABLE notes.default.t AS SELECT 7 AS n")
    cluster.query(create_catalog("shop", shop.catalogs["shop"]))
    caller = call(cluster.coordinator)
    running = caller.advance(caller.submit(shop.sql("rows"), force_distributed="true"))
    while not running.rows:
        caller.advance(running)
    cluster.query("DROP CATALOG shop")
    assert shop.is_right("rows", caller.finish(running).rows)
    assert cluster.query("SELECT n FROM notes.default.t") == [(7,)]
    listed = cluster.query("SELECT catalog_name, connector_name FROM system.metadata.catalogs")
    assert listed == [("notes", "memory"), ("system", "system")]

    cluster.query("DROP CATALOG notes")
    cluster.query("CREATE CATALOG notes USING memory")
    assert cluster.query("SHOW TABLES FROM notes.default") == []


def test_what_cannot_be_done_is_refused_with_its_cause(start_cluster):
    cluster = start_cluster({"fixed": {"connector.name": "tpch"}})
    cluster.query("CREATE CATALOG Mine USING TPCH")
    for sql, cause in [
        ("CREATE CATALOG mine USING memory", "ALREADY_EXISTS"),
        ("CREATE CATALOG fixed USING memory", "ALREADY_EXISTS"),
        ("CREATE CATALOG system USING memory", "ALREADY_EXISTS"),
        ("CREATE CATALOG a USING mysqll", "Did you mean 'mysql'"),
        ("CREATE CATALOG a USING files", "'files.root' is required"),
        ("CREATE CATALOG a USING tpch WITH (color = 'red')", "unknown key 'color'"),
        ("CREATE CATALOG a USING tpch WITH (a = 1)", "must be a string"),
        ("CREATE CATALOG a USING tpch WITH (a = '1', a = '2')", "is set twice"),
        ('CREATE CATALOG "a/b" USING tpch', "letters, digits"),
        (
            create_catalog("a", {"connector.name": "files", "files.root": "/" + "x" * 600_000}),
            "bytes",
        ),
        ("DROP CATALOG mines", "CATALOG_NOT_FOUND.*Did you mean 'mine'"),
        ("DROP CATALOG fixed", "properties file"),
        ("DROP CATALOG system", "built in"),
    ]:
        with pytest.raises(TrinoQueryError, match=cause):
            cluster.query(sql)
    cluster.query("CREATE CATALOG IF NOT EXISTS mine USING memory")
    cluster.query("DROP CATALOG IF EXISTS a")
    in_transaction = cluster.connect(isolation_level=IsolationLevel.READ_COMMITTED)
    with pytest.raises(TrinoQueryError, match="AUTOCOMMIT_WRITE_CONFLICT"):
        in_transaction.cursor().execute("DROP CATALOG mine").fetchall()
    assert cluster.query("SELECT count(*) FROM mine.tiny.region") == [(5,)]
    assert cluster.query("SHOW CATALOGS") == [("fixed",), ("mine",), ("system",)]


def test_static_management_refuses_every_change(start_cluster):
    cluster = start_cluster({}, config={"catalog.management": "static"})
    with pytest.raises(TrinoQueryError, match=r"catalog\.management=dynamic"):
        cluster.query("CREATE CATALOG a USING tpch")
    information = {"catalogName": "a", "connectorName": "tpch"}
    assert rest(cluster.coordinator, "POST", information=information).status_code == 404


def test_a_password_is_shown_nowhere(start_cluster, monkeypatch):
    monkeypatch.setenv("SHOP_PASSWORD", str(services.POSTGRESQL_CATALOG["connection-password"]))
    monkeypatch.setenv("OTHER_SECRET", "hunter2")
    cluster = start_cluster({}, workers=1)
    with_password = lambda text: {**services.POSTGRESQL_CATALOG, "connection-password": text}  # noqa: E731
    cluster.query(create_catalog("good", with_password("${ENV:SHOP_PASSWORD}")))
    assert ("public",) in cluster.query("SHOW SCHEMAS FROM good")

    cluster.query(create_catalog("bad", with_password("hunter2")))
    memory = {"connector.name": "memory", "memory.max-data-per-node": "${ENV:OTHER_SECRET}"}
    for sql in ["SHOW SCHEMAS FROM bad", create_catalog("other", memory)]:
        with pytest.raises(TrinoQueryError) as failure:
            cluster.query(sql)
        assert "hunter2" not in str(failure.value)
    with pytest.raises(TrinoQueryError, match="SYNTAX_ERROR"):
        cluster.query("CREATE CATALOG typo USING x WITH (password 'hunter2')")

    shown = [str(cluster.query("SELECT * FROM system.runtime.queries"))]
    shown += [cluster.coordinator.get("/v1/query")]
    assert all("CREATE CATALOG bad USING postgresql" in text for text in shown)
    shown += [node.log.read_text() for node in cluster.nodes.values()]
    assert not [text for text in shown if "hunter2" in text]
    assert (cluster.coordinator.log.parent / "var" / "raft").stat().st_mode & 0o077 == 0


def test_openlookengs_calls_add_replace_list_and_remove(start_group):
    group = start_group()
    one, two, three = (group.nodes[name] for name in group.coordinators)
    tpch = {"catalogName": "Bench", "connectorName": "tpch", "properties": {}}
    tpcds = {**tpch, "connectorName": "tpcds"}
    assert rest(one, "PUT", information=tpch).status_code == 404
    assert rest(one, "POST", information=tpch).status_code == 201
    assert rest(two, "POST", information=tpcds).status_code == 302
    assert group.query("c3", "SELECT count(*) FROM bench.tiny.region") == [(5,)]
    assert rest(two, "PUT", information=tpcds).status_code == 201
    assert ("store_sales",) in group.query("c1", "SHOW TABLES FROM bench.tiny")
    assert rest(three, "GET").json() == ["bench", "memory", "shop"]

    other = {**tpch, "catalogName": "other"}
    for refused, cause in [
        (rest(one, "POST", information=other, headers={}), "User"),
        (rest(one, "POST", information={"catalogName": "other"}), "connectorName"),
        (rest(one, "POST", information={**other, "connectorName": "x"}), "must be one of"),
        (rest(one, "POST", information=other, catalogConfigurationFiles=b"x"), "takes files"),
        (rest(one, "POST"), "multipart"),
        (rest(one, "DELETE", "shop"), "properties file"),
    ]:
        assert (refused.status_code, cause in refused.text) == (400, True), refused.text

    assert rest(three, "DELETE", "bench").status_code == 204
    assert rest(one, "DELETE", "bench").status_code == 404
    assert rest(two, "GET").json() == ["memory", "shop"]


def test_a_shell_and_a_server_share_the_catalogs_of_their_folder(binary, tmp_path):
    etc = write_etc(tmp_path / COORDINATOR, {})
    assert shell(binary, etc, "CREATE CATALOG early USING tpch").returncode == 0
    with Cluster(binary, tmp_path, {}) as cluster:
        assert cluster.query("SELECT count(*) FROM early.tiny.region") == [(5,)]
        cluster.query("CREATE CATALOG late USING tpch")
    assert shell(binary, etc, "SHOW CATALOGS").stdout.split()[1:] == ["early", "late", "system"]
    assert "belongs to a server" in shell(binary, etc, "DROP CATALOG late").stderr
