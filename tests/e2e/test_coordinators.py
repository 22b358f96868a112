"""Several coordinators as one: any of them serves any request, and operators change the group."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from trino.exceptions import TrinoQueryError

from bench import client, rows
from database_source import await_value
from group_sql import UNREAD
from raw_http import Http


def operate(binary, group, *words, via="c1"):
    command = [binary, "cluster", *words, "--etc", group.folder / via]
    return subprocess.run(command, capture_output=True, text=True)


def roles(binary, group, via="c1"):
    lines = operate(binary, group, "status", via=via).stdout.splitlines()[1:]
    return {name: role for name, _, role, *_ in map(str.split, lines)}


def shown(group, via, query_id, columns="state, error_code"):
    sql = f"SELECT {columns} FROM system.runtime.queries WHERE query_id = '{query_id}'"
    return group.query(via, sql)


def test_the_real_client_works_through_nginx_with_no_sticky_sessions(start_group, shop):
    group = start_group(workers=2)
    owners = set()
    with client.connect(group.proxy.port) as connection:
        cursor = connection.cursor()
        cursor.execute("SET SESSION force_distributed = true").fetchall()
        for turn, name in enumerate(["rows", "join", *["point"] * 12]):
            # Or queries of three requests each would all begin at the same coordinator.
            if turn % 2:
                group.proxy.get("/v1/info")
            assert shop.is_right(name, cursor.execute(shop.sql(name)).fetchall())
            owners |= set(shown(group, "c1", cursor.query_id, "coordinator"))
    assert len(owners) > 1
    listing = "SELECT node_id, coordinator FROM system.runtime.nodes"
    expected = [(each, each in group.coordinators) for each in group.nodes]
    for name in group.coordinators:
        await_value(lambda name=name: sorted(group.query(name, listing)), expected)


def test_each_page_can_come_from_another_coordinator_and_twice(start_group, shop):
    group = start_group()
    servers = [Http(node.port) for node in group.nodes.values()]
    page, received, turn = servers[0].post(shop.sql("rows")).json, [], 0
    while uri := page.get("nextUri"):
        turn += 1
        assert servers[turn % 3].send("HEAD", uri).status == 200
        page = servers[turn % 3].send("GET", uri).json
        assert servers[(turn + 1) % 3].send("GET", uri).json == page
        assert page["infoUri"].startswith(f"http://127.0.0.1:{servers[turn % 3].port}/")
        received += page.get("data", [])
    assert shop.is_right("rows", received)

    *start, _, token = servers[0].post("SELECT 1").json["nextUri"].split("/")
    assert servers[1].send("GET", "/".join([*start, "guess", token])).status == 404


def test_any_coordinator_shows_and_stops_any_query(start_group):
    group = start_group()
    owner, other = (Http(group.nodes[name].port) for name in ["c1", "c2"])
    cancelled, deleted, killed = (owner.first_with_rows(UNREAD) for _ in range(3))
    await_value(lambda: shown(group, "c3", killed["id"], "state, coordinator"), [("RUNNING", "c1")])
    tasks = f"SELECT count(*) > 0 FROM system.runtime.tasks WHERE query_id = '{killed['id']}'"
    await_value(lambda: group.query("c3", tasks), [(True,)])
    assert other.info(killed["id"])["query"] == UNREAD
    await_value(lambda: len(other.send("GET", "/v1/query?state=running").json), 3)

    assert other.send("DELETE", cancelled["nextUri"]).status == 204
    assert other.send("DELETE", f"/v1/query/{deleted['id']}").status == 204
    group.query("c3", f"CALL system.runtime.kill_query('{killed['id']}', 'enough')")
    await_value(
        lambda: [shown(group, "c2", each["id"]) for each in (cancelled, deleted, killed)],
        [
            [("FAILED", "USER_CANCELED")],
            [("FAILED", "USER_CANCELED")],
            [("FAILED", "ADMINISTRATIVELY_KILLED")],
        ],
    )
    assert other.send("DELETE", "/v1/query/unknown").status == 410


def test_the_queries_of_a_dead_coordinator_stay_listed(start_group):
    group = start_group()
    query_id = Http(group.nodes["c1"].port).first_with_rows(UNREAD)["id"]
    stored = group.folder / "c2" / "var" / "raft" / "snapshot.json"
    group.nodes["c2"].wait_until(stored.exists, "it had a snapshot")
    group.nodes["c2"].wait_until(lambda: query_id in stored.read_text(), "its state was stored")
    group.nodes["c1"].kill()
    await_value(lambda: shown(group, "c2", query_id), [("FAILED", "REMOTE_HOST_GONE")])


def test_statistics_are_shared(start_group):
    group = start_group()
    sql = "SHOW STATS FOR shop.s.sales"
    before = group.query("c2", sql)
    group.query("c1", "ANALYZE shop.s.sales")
    assert before != group.query("c2", sql) == group.query("c1", sql)


def test_with_no_quorum_reads_go_on_and_changes_are_refused(start_group, call):
    group = start_group()
    group.query("c1", "CREATE CATALOG kept USING tpch")
    survivor = group.active()
    for name in group.others(survivor):
        group.nodes[name].kill()
    for restarts in (False, True):
        if restarts:
            group.nodes[survivor].kill()
            group.start(survivor)
        node = group.nodes[survivor]
        read = call(node).run("SELECT count(*) FROM kept.tiny.region")
        assert (read.rows, read.warnings) == ([[5]], {"STALE_STATE"})
        for change in ["DROP CATALOG kept", "CREATE CATALOG more USING tpch"]:
            with pytest.raises(TrinoQueryError, match=r"NO_QUORUM.*Nothing was changed"):
                group.query(survivor, change)
        assert node.get("/health/live") and not node.get("/health/ready")
        assert not group.is_active(survivor)

    returned = group.others(survivor)[0]
    group.start(returned)
    group.wait_for(returned, "state_quorum", 1)
    assert group.query(returned, "SHOW CATALOGS") == [
        ("kept",),
        ("memory",),
        ("shop",),
        ("system",),
    ]


def test_one_coordinator_grows_into_three_and_workers_follow(binary, start_group, shop):
    group = start_group(coordinators=1, workers=1)
    group.query("c1", "CREATE CATALOG early USING tpch")
    group.start("c2")
    group.start("c3")
    group.wait_until_whole()
    await_value(lambda: sorted(roles(binary, group).values()), ["active", "follower", "follower"])
    group.nodes["c1"].kill()
    group.active(["c2", "c3"])
    assert group.query("c3", "SELECT count(*) FROM early.tiny.region") == [(5,)]
    await_value(lambda: roles(binary, group, via="c3").get("c1"), "unreachable")


def test_coordinators_are_removed_added_and_replaced(binary, start_group):
    group = start_group(config={"internal-communication.shared-secret": "hunter2"})
    group.query("c1", "CREATE CATALOG kept USING tpch")
    stranger = subprocess.run(
        [binary, "cluster", "--server", group.nodes["c1"].url, "remove", "c2"],
        capture_output=True,
        text=True,
    )
    assert (stranger.returncode, "shared-secret" in stranger.stderr) == (1, True)
    assert "no coordinator 'c9'" in operate(binary, group, "remove", "c9").stderr

    assert operate(binary, group, "remove", "c2").returncode == 0
    group.active(["c1", "c3"])
    await_value(lambda: sorted(roles(binary, group)), ["c1", "c3"])
    group.wait_for("c2", "state_quorum", 0)
    assert operate(binary, group, "add", group.nodes["c2"].url).returncode == 0
    group.wait_until_whole()

    # One that has lost its disk takes its own place again.
    group.nodes["c3"].kill()
    shutil.rmtree(group.folder / "c3" / "var")
    group.start("c3")
    group.wait_until_whole()

    group.nodes["c2"].kill()
    successor = group.start("c4")
    group.active(["c1", "c3"])
    assert operate(binary, group, "replace", "c2", successor.url).returncode == 0
    group.coordinators.remove("c2")
    group.wait_until_whole()
    await_value(lambda: sorted(roles(binary, group)), ["c1", "c3", "c4"])
    group.nodes["c1"].kill()
    group.active(["c3", "c4"])
    group.query("c4", "CREATE CATALOG later USING tpch")
    assert group.query("c3", "SHOW CATALOGS LIKE '%t%'") == [("kept",), ("later",), ("system",)]


def test_a_backup_restores_a_cluster_that_has_lost_every_disk(binary, start_group, tmp_path):
    lost, backup = start_group(), tmp_path / "state.json"
    lost.query("c1", "CREATE CATALOG kept USING tpch")
    lost.query("c1", "ANALYZE shop.s.sales")
    statistics = lost.query("c1", "SHOW STATS FOR shop.s.sales")
    assert operate(binary, lost, "backup", backup).returncode == 0
    assert backup.stat().st_mode & 0o077 == 0

    fresh = start_group(coordinators=1)
    fresh.query("c1", "CREATE CATALOG surplus USING tpch")
    damaged = tmp_path / "damaged.json"
    damaged.write_text(backup.read_text().replace("kept", "kepT"))
    assert "damaged.json is damaged" in operate(binary, fresh, "restore", damaged).stderr
    assert operate(binary, fresh, "restore", backup).returncode == 0
    assert fresh.query("c1", "SHOW CATALOGS") == [("kept",), ("memory",), ("shop",), ("system",)]
    assert rows.same_rows(fresh.query("c1", "SHOW STATS FOR shop.s.sales"), statistics)


def test_nodes_tell_their_health_and_figures_and_log_json(start_group):
    group = start_group(workers=1, config={"log.format": "json"})
    group.query("c1", "SELECT 1")
    with pytest.raises(TrinoQueryError):
        group.query("c1", "SELECT 1 / 0")
    figures = {
        "queries_finished_total": 1,
        'queries_failed_total{type="USER_ERROR"}': 1,
        'query_duration_seconds_bucket{le="+Inf"}': 2,
        "query_duration_seconds_count": 2,
        "queries_running": 0,
    }
    assert {name: group.metric("c1", name) for name in figures} == figures
    assert sum(group.metric(name, "state_active") for name in group.coordinators) <= 1
    assert group.metric("w1", "memory_limit_bytes") > 0
    for node in group.nodes.values():
        await_value(lambda node=node: node.get("/health/ready"), "ready\n")
        assert node.get("/v1/info/state") == '"ACTIVE"'
    events = [json.loads(line) for line in group.nodes["c1"].log.read_text().splitlines()]
    [failed] = [event for event in events if event["message"] == "query failed"]
    assert (failed["user"], failed["error"]) == ("test", "DIVISION_BY_ZERO")


def test_the_threads_that_answer_peers_go_before_those_of_clients_and_queries(start_group):
    [node] = start_group(coordinators=1).nodes.values()
    niceness = {}
    for name in Path(f"/proc/{node.process.pid}/task").glob("*/comm"):
        value = os.getpriority(os.PRIO_PROCESS, int(name.parent.name))
        niceness.setdefault(name.read_text().strip(), []).append(value)
    # The kernel keeps 15 characters of a name.
    assert min(niceness["tributary-query"] + niceness["tributary-clien"]) >= 10
    assert os.getpriority(os.PRIO_PROCESS, 0) in niceness["tributary-io"]
