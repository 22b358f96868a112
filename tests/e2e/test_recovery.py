"""Queries that outlive a worker or a coordinator, and nodes that stop without failing any."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from bench import client, home, services
from database_source import await_value
from group_sql import UNREAD, create_catalog
from raw_http import Http

SPREAD = {"force_distributed": "true"}
ONE_AT_A_TIME = {"query.max-concurrent-queries": 1}
# The usual attempts are over in 8 s, and a slow machine may need longer to start a worker.
UNTIL_A_WORKER_IS_BACK = {"query-retry-attempts": 10}
ROWS = 400_000


@pytest.fixture
def gate(postgresql):
    """Holds up the scans of `pg.gate.numbers` for the length of a `with` block."""
    cursor = postgresql.cursor()
    cursor.execute("DROP SCHEMA IF EXISTS gate CASCADE; CREATE SCHEMA gate")
    cursor.execute("""
        CREATE VIEW gate.numbers AS SELECT n::bigint FROM generate_series(1, 3) n
        WHERE (SELECT pg_advisory_xact_lock_shared(5)) IS NOT NULL""")

    def has_a_visitor():
        sql = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"
        return cursor.execute(sql).fetchone()[0] > 0

    @contextmanager
    def closed():
        cursor.execute("SELECT pg_advisory_lock(5)")
        yield has_a_visitor
        cursor.execute("SELECT pg_advisory_unlock(5)")

    return closed


def add_postgresql(group):
    group.query("c1", create_catalog("pg", services.POSTGRESQL_CATALOG))


def advance_until(caller, statement, condition):
    while not condition():
        assert statement.next_uri, statement.message
        caller.advance(statement)


GATED = "SELECT count(*), sum(id) FROM shop.s.sales JOIN pg.gate.numbers ON id % 4 = n"
GATED_ANSWER = [[ROWS // 4 * 3, sum(id for id in range(ROWS) if id % 4)]]
# The rows of the file are ready long before those of the view.
ROWS_THEN_GATE = "SELECT id FROM shop.s.sales UNION ALL SELECT -n FROM pg.gate.numbers"


@pytest.mark.parametrize("harm", ["kill", "pause"])
def test_a_query_is_run_again_when_a_worker_dies_or_hangs(start_group, call, gate, harm):
    group = start_group(coordinators=1, workers=2)
    add_postgresql(group)
    caller = call(group.nodes["c1"])
    with gate() as has_a_visitor:
        statement = caller.submit(GATED, **SPREAD)
        advance_until(caller, statement, lambda: has_a_visitor() and group.metric("w1", "tasks"))
        group.nodes["w1"].kill() if harm == "kill" else group.pause("w1")
    assert (caller.finish(statement).error, statement.rows) == (None, GATED_ANSWER)
    assert group.metric("c1", "query_retries_total") >= 1
    group.wait_for("w2", "tasks", 0)


def test_a_write_that_has_not_committed_is_run_again_and_commits_once(start_group, call, gate):
    group = start_group(coordinators=1, workers=2, config=UNTIL_A_WORKER_IS_BACK)
    add_postgresql(group)
    group.query("c1", "CREATE TABLE memory.default.t (id bigint)")
    caller = call(group.nodes["c1"])
    with gate() as has_a_visitor:
        statement = caller.submit(f"INSERT INTO memory.default.t {ROWS_THEN_GATE}", **SPREAD)
        advance_until(caller, statement, has_a_visitor)
        for name in group.workers:
            group.nodes[name].kill()
    group.start("w1")
    assert caller.finish(statement).rows == [[ROWS + 3]]
    counted = group.query("c1", "SELECT count(*), count(DISTINCT id) FROM memory.default.t")
    assert counted == [(ROWS + 3, ROWS + 3)]


def test_once_rows_have_gone_out_the_client_gets_an_error_and_no_row_twice(start_group, call):
    group = start_group(coordinators=1, workers=2)
    caller = call(group.nodes["c1"])
    # Far more than buffers hold, so every worker still owes rows.
    sql = "SELECT id * 50 + n, note FROM shop.s.sales, UNNEST(sequence(0, 49)) t(n)"
    statement = caller.submit(sql, **SPREAD)
    advance_until(caller, statement, lambda: statement.rows)
    group.nodes["w1"].kill()
    assert caller.finish(statement).error == "REMOTE_TASK_ERROR"
    assert len({row[0] for row in statement.rows}) == len(statement.rows) < 50 * ROWS


def test_held_results_survive_the_loss_of_any_worker_at_any_time(start_group, call, gate):
    group = start_group(coordinators=1, workers=2, config=UNTIL_A_WORKER_IS_BACK)
    add_postgresql(group)
    caller, owner = call(group.nodes["c1"]), group.nodes["c1"]
    sql = "SELECT id, note FROM shop.s.sales UNION ALL SELECT -n, '' FROM pg.gate.numbers"
    with gate() as has_a_visitor:
        statement = caller.submit(sql, retry_policy="QUERY", **SPREAD)
        advance_until(caller, statement, has_a_visitor)
        assert caller.advance(statement).rows == []
        for name in group.workers:
            group.nodes[name].kill()
    group.start("w1")
    advance_until(caller, statement, lambda: statement.rows)
    group.nodes["w1"].kill()
    assert group.metric("c1", "spill_bytes") > 0
    assert caller.finish(statement).error is None
    assert sorted(row[0] for row in statement.rows) == list(range(-3, ROWS))
    owner.wait_until(lambda: group.metric("c1", "spill_bytes") == 0, "the held rows were removed")


@pytest.mark.parametrize("harm", ["kill", "pause", "restart"])
def test_another_coordinator_takes_over_under_the_same_id(start_group, call, gate, harm):
    group = start_group(workers=2, config=ONE_AT_A_TIME)
    add_postgresql(group)
    owner = call(group.nodes["c1"])
    with gate() as has_a_visitor:
        running = owner.submit(GATED, **SPREAD)
        advance_until(owner, running, has_a_visitor)
        waiting = owner.advance(owner.submit("CREATE CATALOG once USING tpch"))
        assert waiting.state == "QUEUED"
        group.pause("c1") if harm == "pause" else group.nodes["c1"].kill()
        if harm == "restart":
            group.start("c1")
    # A `Caller` fails if a page has another id.
    other = call(group.nodes["c1" if harm == "restart" else "c2"])
    assert (other.finish(running).error, running.rows) == (None, GATED_ANSWER)
    group.active(group.coordinators if harm == "restart" else ["c2", "c3"])
    assert other.finish(waiting).error is None
    sql = "SELECT state, coordinator > 'c1' FROM system.runtime.queries WHERE query_id = "
    await_value(lambda: group.query("c3", f"{sql}'{running.id}'"), [("FINISHED", True)])
    for name in group.workers:
        group.wait_for(name, "tasks", 0)

    # The former owner finds the write at the head of its queue, and must not do it again.
    group.query("c3", "DROP CATALOG once")
    if harm == "pause":
        group.resume("c1")
        group.wait_for("c1", "queries_queued", 0)
        group.wait_for("c1", "queries_running", 0)
    assert group.query("c3", "SHOW CATALOGS LIKE 'once'") == []


def test_a_write_that_failed_after_a_takeover_is_not_committed_by_its_former_owner(
    start_group, call
):
    group = start_group(config=ONE_AT_A_TIME)
    blocker = Http(group.nodes["c2"].port).first_with_rows(UNREAD)
    owner, other = call(group.nodes["c1"]), call(group.nodes["c2"])
    while (probe := owner.advance(owner.submit("SELECT 1"))).state != "QUEUED":
        owner.finish(probe)
    write = owner.advance(owner.submit("CREATE CATALOG never USING tpch"))
    group.pause("c1")
    assert other.advance(write).state == "QUEUED"
    # With no quorum to record its failure, its outcome would be unknown.
    group.active(["c2", "c3"])
    Http(group.nodes["c2"].port).send("DELETE", f"/v1/query/{write.id}")
    assert other.finish(write).error == "USER_CANCELED"
    Http(group.nodes["c2"].port).send("DELETE", blocker["nextUri"])
    group.resume("c1")
    owner.finish(probe)
    group.wait_for("c1", "queries_queued", 0)
    group.wait_for("c1", "queries_running", 0)
    assert group.query("c3", "SHOW CATALOGS LIKE 'never'") == []


def test_the_real_client_notices_no_takeover(start_group, gate):
    group = start_group(workers=1)
    add_postgresql(group)
    with (
        client.connect(group.proxy.port, max_attempts=3) as connection,
        ThreadPoolExecutor(1) as thread,
    ):
        with gate() as has_a_visitor:
            answer = thread.submit(client.query, connection, GATED)
            group.proxy.wait_until(has_a_visitor, "the query was running")
            [owner] = (it for it in group.coordinators if group.metric(it, "queries_running"))
            group.nodes[owner].kill()
        assert answer.result() == [tuple(GATED_ANSWER[0])]


def test_a_proxy_that_keeps_a_connection_on_one_coordinator_follows_a_takeover(
    start_group, call, gate
):
    group = start_group()
    add_postgresql(group)
    caller = call(group.sticky_proxy)
    ids = ", ".join(f"'{caller.run('SELECT 1').id}'" for _ in range(6))
    owners = f"""SELECT count(*), count(DISTINCT coordinator) FROM system.runtime.queries
        WHERE query_id IN ({ids})"""
    await_value(lambda: caller.run(owners).rows, [[6, 1]])
    with gate() as has_a_visitor:
        statement = caller.submit(GATED)
        advance_until(caller, statement, has_a_visitor)
        [owner] = (it for it in group.coordinators if group.metric(it, "queries_running"))
        group.nodes[owner].kill()
    assert (caller.finish(statement).error, statement.rows) == (None, GATED_ANSWER)


def test_a_query_that_has_sent_rows_ends_with_its_coordinator(start_group, call):
    group = start_group(workers=1)
    caller = call(group.nodes["c1"], group.nodes["c2"])
    statement = caller.submit(UNREAD)
    advance_until(caller, statement, lambda: statement.rows)
    group.nodes["c1"].kill()
    assert caller.finish(statement).error == "REMOTE_HOST_GONE"
    group.wait_for("w1", "tasks", 0)
    worker = group.nodes["w1"]
    worker.wait_until(lambda: "dropping orphaned" in worker.log.read_text(), "it let go")


def test_a_write_whose_answer_was_lost_is_not_run_again(start_group, call):
    group = start_group()
    statement = call(group.nodes["c1"]).submit("CREATE CATALOG once USING tpch")
    Http(group.nodes["c1"].port).send("GET", statement.next_uri)
    node = group.nodes["c2"]
    node.wait_until(lambda: "once" in (node.get("/v1/catalog") or ""), "it had committed")
    group.nodes["c1"].kill()
    group.active(["c2", "c3"])
    group.query("c2", "DROP CATALOG once")
    assert call(node).finish(statement).error in ("OUTCOME_UNKNOWN", "REMOTE_HOST_GONE")
    assert group.query("c2", "SHOW CATALOGS LIKE 'once'") == []


@pytest.mark.parametrize("workers", [0, 1])
def test_sigterm_drains_a_coordinator_without_failing_a_query(start_group, call, shop, workers):
    group = start_group(workers=workers)
    leaving, proxy = group.nodes["c1"], group.proxy
    direct, via_other = call(leaving), call(group.nodes["c2"])
    own, theirs = direct.submit(shop.sql("rows")), via_other.submit(shop.sql("rows"), **SPREAD)
    advance_until(direct, own, lambda: own.rows)
    advance_until(via_other, theirs, lambda: theirs.rows)
    leaving.process.terminate()
    leaving.wait_until(lambda: leaving.get("/v1/info/state") == '"SHUTTING_DOWN"', "it drained")
    assert not leaving.get("/health/ready")
    assert direct.run("SELECT 7").error == "SERVER_SHUTTING_DOWN"
    assert [call(proxy).run("SELECT 7").rows for _ in range(4)] == [[[7]]] * 4
    for statement in (own, theirs):
        assert shop.is_right("rows", via_other.finish(statement).rows), statement.message
    assert leaving.process.wait(timeout=60) == 0


def test_a_lone_coordinator_refuses_new_queries_while_it_drains_and_gives_up_in_time(
    start_group, call
):
    node = start_group(coordinators=1, config={"shutdown.grace-period": "5s"}).nodes["c1"]
    Http(node.port).first_with_rows(UNREAD)
    node.process.terminate()
    node.wait_until(lambda: node.get("/v1/info/state") == '"SHUTTING_DOWN"', "it drained")
    assert call(node).run("SELECT 7").error == "SERVER_SHUTTING_DOWN"
    assert node.process.wait(timeout=60) == 0


@pytest.fixture
def checker(binary):
    return binary.parent / "examples" / "check_history"


def test_the_checker_finds_a_lost_change_and_allows_a_late_one(checker):
    def timed(began, ended, **operation):
        return {"began": began, "ended": ended, "operation": operation}

    histories = {
        "lost": [timed(0, 1, create=[7, True]), timed(2, 3, read=None)],
        "twice": [timed(0, 1, create=[7, False])],
        "late": [timed(0, None, create=[7, None]), timed(2, 3, read=None), timed(4, 5, read=7)],
    }
    done = subprocess.run([checker], input=json.dumps(histories), text=True, capture_output=True)
    assert done.stdout.split() == ["lost", "twice"]


def test_a_short_run_of_the_fault_harness_breaks_no_promise(binary, checker):
    # One of each kind. How soon a failover ends is for a benchmark to say.
    options = ["--faults=20", "--failover-limit=60", "--binary", binary, "--checker", checker]
    command = [sys.executable, "-m", "bench", "faults", *options]
    done = subprocess.run(command, cwd=home.REPO / "benches", capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Every promise was kept" in done.stdout
