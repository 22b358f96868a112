"""Resource groups, queues and time limits, on real coordinators."""

import json
import subprocess

import pytest

from bench.cluster import write_etc
from group_sql import UNREAD
from raw_http import Http

BUSY = (
    "SELECT count(*) FROM shop.s.sales a JOIN shop.s.sales b ON a.id % 2 = b.id % 2 AND a.id < -b.k"
)
PROPERTIES = """
resource-groups.configuration-manager=file
resource-groups.config-file=etc/resource-groups.json
"""
GROUPS = {
    "rootGroups": [
        {
            "name": "global",
            "softMemoryLimit": "80%",
            "hardConcurrencyLimit": 100,
            "maxQueued": 100,
            "schedulingPolicy": "weighted",
            "jmxExport": True,
            "subGroups": [
                {
                    "name": "etl",
                    "hardConcurrencyLimit": 9,
                    "maxQueued": 9,
                    "softMemoryLimit": "1MB",
                },
                {"name": "admin", "hardConcurrencyLimit": 9, "maxQueued": 9},
                {"name": "${USER}", "hardConcurrencyLimit": 1, "maxQueued": 1},
            ],
        }
    ],
    "selectors": [
        {"clientTags": ["etl"], "group": "global.etl"},
        {"user": "test", "group": "global.admin"},
        {"user": "ann|bob", "queryType": "SELECT", "group": "global.${USER}"},
    ],
    "cpuQuotaPeriod": "1h",
}
FILES = {"resource-groups.properties": PROPERTIES, "resource-groups.json": json.dumps(GROUPS)}


def user(name):
    return {"headers": {"X-Trino-User": name}}


def hold_a_place(caller, sql=UNREAD):
    statement = caller.advance(caller.submit(sql))
    while statement.state in ("QUEUED", "PLANNING"):
        caller.advance(statement)
    assert statement.state == "RUNNING", statement.message
    return statement


def wait_in_line(group, caller):
    """Until other coordinators have heard of a running query, they may still start one."""
    statements = []

    def is_queued():
        statements.append(caller.advance(caller.submit("SELECT 7")))
        if statements[-1].state != "QUEUED":
            caller.finish(statements[-1])
        return statements[-1].state == "QUEUED"

    group.nodes["c1"].wait_until(is_queued, "a query was queued")
    return statements[-1]


def kill(group, statement):
    group.query("c3", f"CALL system.runtime.kill_query('{statement.id}')")


def test_a_groups_limits_hold_across_coordinators(start_group, call):
    group = start_group(files=FILES)
    first, second, third = (call(node, **user("ann")) for node in group.nodes.values())
    running = hold_a_place(first)
    waiting = wait_in_line(group, second)
    # A query is also QUEUED before it has joined a queue.
    group.wait_for("c2", 'resource_group_queued{group="global.ann"}', 1)
    # It may not yet have heard of the other two.
    while (refused := third.run("SELECT 8", query_max_run_time="1s")).error != "QUERY_QUEUE_FULL":
        assert second.advance(waiting).state == "QUEUED"
    assert (refused.error, refused.message) == (
        "QUERY_QUEUE_FULL",
        'Too many queued queries for "global.ann"',
    )
    assert call(group.nodes["c2"], **user("bob")).run("SELECT 9").rows == [[9]]
    sql = "SELECT state, resource_group FROM system.runtime.queries WHERE query_id = "
    assert group.query("c3", f"{sql}'{waiting.id}'") == [("QUEUED", "global.ann")]
    assert group.metric("c2", 'resource_group_queued{group="global.ann"}') == 1

    kill(group, running)
    assert second.finish(waiting).rows == [[7]]

    assert first.run("SHOW CATALOGS").error == "QUERY_REJECTED"
    assert call(group.nodes["c1"], **user("annie")).run("SELECT 1").error == "QUERY_REJECTED"


def test_the_places_of_a_dead_coordinator_are_freed(start_group, call):
    group = start_group(files=FILES)
    hold_a_place(call(group.nodes["c1"], **user("ann")))
    second = call(group.nodes["c2"], **user("ann"))
    waiting = wait_in_line(group, second)
    group.nodes["c1"].kill()
    assert second.finish(waiting).rows == [[7]]


def test_a_group_past_its_memory_starts_no_more_queries(start_group, call):
    group = start_group(workers=1, files=FILES)
    tagged = {"headers": {"X-Trino-Client-Tags": "nightly,etl"}}
    large = hold_a_place(call(group.nodes["c1"], **tagged), BUSY)
    second = call(group.nodes["c2"], **tagged)
    waiting = wait_in_line(group, second)
    kill(group, large)
    assert second.finish(waiting).rows == [[7]]


def test_with_no_file_overload_queues_and_then_is_refused(start_group, call):
    config = {"query.max-concurrent-queries": 2, "query.max-queued-queries": 2}
    group = start_group(coordinators=1, config=config)
    node, queued = group.nodes["c1"], 'resource_group_queued{group="global"}'
    caller = call(node)
    running = [hold_a_place(caller) for _ in range(2)]
    cancelled, waiting = (caller.advance(caller.submit("SELECT 7")) for _ in range(2))
    assert (cancelled.state, waiting.state) == ("QUEUED", "QUEUED")
    group.wait_for("c1", queued, 2)
    assert caller.run("SELECT 8").error == "QUERY_QUEUE_FULL"

    Http(node.port).send("DELETE", cancelled.next_uri)
    group.wait_for("c1", queued, 1)
    assert caller.run("SELECT 8", query_max_run_time="1s").error == "EXCEEDED_TIME_LIMIT"
    group.wait_for("c1", queued, 1)
    # Time in the queue does not count against this one.
    patient = caller.submit(UNREAD, query_max_execution_time="400ms", query_priority="2")
    assert caller.advance(caller.advance(patient)).state == "QUEUED"
    Http(node.port).send("DELETE", running[0].next_uri)
    assert caller.finish(patient).error == "EXCEEDED_TIME_LIMIT"
    assert caller.finish(waiting).rows == [[7]]


def test_a_query_waits_no_longer_than_it_may(start_group, call):
    config = {"query.max-concurrent-queries": 1, "query.max-queued-time": "1s"}
    caller = call(start_group(coordinators=1, config=config).nodes["c1"])
    hold_a_place(caller)
    assert "maximum queued time" in caller.run("SELECT 1").message


def test_a_short_query_ends_while_long_ones_take_every_core(start_group, call, shop):
    group = start_group(coordinators=1)
    caller = call(group.nodes["c1"])
    for _ in range(3):
        hold_a_place(caller, BUSY)
    assert shop.is_right("point", caller.run(shop.sql("point")).rows)
    assert group.metric("c1", "queries_running") == 3


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\ufeff" + json.dumps(GROUPS, indent=2).replace("\n", "\r\n"), None),
        (json.dumps(GROUPS).replace("global.etl", "global.elt"), "'elt', which is not there"),
        (json.dumps(GROUPS)[:-1], "line 1 column"),
    ],
    ids=["from Windows", "misspelt", "cut short"],
)
def test_the_file_of_groups_is_checked_at_the_start(binary, tmp_path, text, cause):
    etc = write_etc(tmp_path, {})
    (etc / "resource-groups.properties").write_text(PROPERTIES)
    (etc / "resource-groups.json").write_bytes(text.encode())
    command = [binary, "sql", "--etc", etc, "--user", "ann", "-e", "SELECT 1"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == (2 if cause else 0)
    assert cause is None or ("resource-groups.json: " in done.stderr and cause in done.stderr)
