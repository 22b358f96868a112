"""A query's next run is tuned by its last, and has the same answer."""

import re
from contextlib import contextmanager

import pytest

import iceberg_catalog
from bench.cluster import COORDINATOR_DEFAULTS, Cluster
from differential import Tables
from files_catalog import write_parquet
from raw_http import Http
from warehouse import User, assert_same, eventually

EAGER = {"history.tuning.min-time": "0s", "task.concurrency": 2}
OFF = {"history_tuning_enabled": False}
MARK = "From history:"
SKEWED = "a = 0 AND b = 0 AND c = 0"


def correlated(aggregate, least=0):
    """`SKEWED` looks as if it kept next to no sales, and keeps nine in ten."""
    return f"""
        SELECT town, {aggregate} FROM sales JOIN buyers USING (buyer)
        WHERE {SKEWED} AND id >= {least} GROUP BY 1"""


@pytest.fixture(scope="module", autouse=True)
def tuning_as_by_default():
    with pytest.MonkeyPatch.context() as patch:
        patch.delitem(COORDINATOR_DEFAULTS, "history.tuning.enabled")
        yield


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    tables = Tables(tmp_path_factory.mktemp("tuning"))
    rare = "CASE WHEN i % 10 = 0 THEN i // 10 % 100 ELSE 0 END"
    sales = f"""
        SELECT i AS id, i % 1000 AS buyer, {rare} AS a, {rare} AS b, {rare} AS c, i % 11 AS amount
        FROM range(20000) t(i)"""
    tables.add("sales", sales, files=4)
    tables.add("buyers", "SELECT i AS buyer, i % 7 AS town FROM range(1000) t(i)")
    return tables


@contextmanager
def serve(binary, folder, tables, config=None, workers=0):
    catalogs = {"files": tables.catalog, "ice": iceberg_catalog.keys(folder)}
    with Cluster(binary, folder, catalogs, workers, EAGER | (config or {})) as cluster:
        user = User(cluster.coordinator.port, name="files")
        user.script("ANALYZE sales;\nANALYZE buyers")
        yield user


@pytest.fixture(scope="module")
def user(binary, tables, tmp_path_factory):
    with serve(binary, tmp_path_factory.mktemp("nodes"), tables, workers=2) as user:
        yield user


def lessons(user, sql, **session):
    lines = user.value(f"EXPLAIN {sql}", **session).splitlines()
    taken = [line for line in lines if line.startswith(MARK)]
    assert lines[: len(taken)] == taken
    return taken


def built(plan):
    """The table on the join's build side, which is the one that no dynamic filter reaches."""
    [table] = re.findall(r"ScanExec: files\.s\.(\w+)(?!.*dynamic_filters=)", plan)
    return table


def row_counts(lines):
    return [line for line in lines if "the rows of" in line]


def teach(user, tables, sql, **session):
    rows, cursor = user.execute(sql, **session)
    assert_same(rows, tables.answer(sql), sql)
    return user.record(cursor.query_id)


@pytest.mark.parametrize("session", [{}, {"force_distributed": True}])
def test_a_join_is_planned_by_the_rows_that_it_had(user, tables, session):
    sql = correlated("count(DISTINCT amount)")
    untuned = user.value(f"EXPLAIN {sql}", **session)
    assert MARK not in untuned and built(untuned) == "sales"
    assert teach(user, tables, sql, **session)["tuning"] == []
    taken = eventually(lambda: lessons(user, sql, **session))
    assert built(user.value(f"EXPLAIN {sql}", **session)) == "buyers"
    assert lessons(user, sql, **session, **OFF) == lessons(user, sql, batch_size=100) == []
    assert user.value(f"EXPLAIN {sql}", **session, **OFF) == untuned

    record = teach(user, tables, sql, **session)
    listed = f"SELECT * FROM system.history.queries WHERE query_id = '{record['queryId']}'"
    [row] = user.dicts(listed)
    assert record["tuning"] == taken and taken[0] in row["tuning"]
    assert built(row["plan"]) == "buyers"
    assert teach(user, tables, sql, **session, **OFF)["tuning"] == []
    for _ in range(4):
        teach(user, tables, sql, **session)


def test_the_same_query_in_other_words_is_tuned_and_another_is_not(user, tables):
    teach(user, tables, correlated("sum(DISTINCT amount)"))
    reworded = """
        SELECT sum(DISTINCT s.amount), b.town FROM buyers b JOIN sales s ON b.buyer = s.buyer
        WHERE id >= 0 AND c = 0 AND 0 = b AND a = 0 GROUP BY 2"""
    assert eventually(lambda: lessons(user, reworded))
    teach(user, tables, reworded)
    assert lessons(user, correlated("sum(DISTINCT id)")) == []


def test_new_literals_start_from_what_two_runs_agreed_on(user, tables):
    first, second, third = (correlated("count(DISTINCT id % 3)", least) for least in (1, 2, 3))
    teach(user, tables, first)
    eventually(lambda: lessons(user, first))
    assert row_counts(lessons(user, second)) == []
    teach(user, tables, second)
    eventually(lambda: row_counts(lessons(user, third)))
    assert user.scans(third) == ["buyers", "sales"]
    teach(user, tables, third)


def test_a_failed_query_teaches_nothing(user):
    sql = correlated("count(DISTINCT 1 / (id - 19999))")
    assert user.recorded_failure(sql)["errorCode"] == "DIVISION_BY_ZERO"
    assert lessons(user, sql) == []


def test_what_was_learnt_outlasts_a_restart_and_obeys_the_keys(binary, tables, tmp_path):
    sql, quick = correlated("count(DISTINCT amount)"), correlated("count(DISTINCT id)")
    with serve(binary, tmp_path, tables) as user:
        teach(user, tables, sql)
        taken = eventually(lambda: lessons(user, sql))
    with serve(binary, tmp_path, tables) as user:
        assert eventually(lambda: lessons(user, sql)) == taken
        assert user.scans(sql) == ["buyers", "sales"]
    for config in [{"history.tuning.enabled": False}, {"history.tuning.min-time": "1h"}]:
        with serve(binary, tmp_path, tables, config) as user:
            teach(user, tables, quick)
            assert teach(user, tables, quick)["tuning"] == lessons(user, quick) == []


def test_a_small_scan_that_takes_much_cpu_is_spread_over_the_workers(user):
    sql = "SELECT sum(array_max(transform(sequence(0, 400 + amount), x -> x * id))) FROM sales"
    expected = [(sum((400 + i % 11) * i for i in range(20000)),)]
    assert "[2 tasks]" not in user.value(f"EXPLAIN {sql}")
    rows, cursor = user.execute(sql)
    user.record(cursor.query_id)
    eventually(lambda: f"{MARK} the largest scan has 2 tasks" in lessons(user, sql))
    tuned, stats = user.run(sql)
    assert (rows, tuned) == (expected, expected)
    assert stats["nodes"] == 3


def test_a_small_write_gets_one_writer(user, tables):
    ice = user.but(name="ice").with_schema()
    ice.rows("CREATE TABLE copy (id bigint, amount bigint)")
    insert, files = "INSERT INTO copy SELECT id, amount FROM files.s.sales", [0]
    for _ in range(2):
        record = ice.recorded(insert, force_distributed=True)
        files.append(ice.value('SELECT count(*) FROM "copy$files"') - sum(files))
    assert files[1] > 1 and files[2] == 1
    assert any("writer" in line for line in record["tuning"])
    expected = tables.answer("SELECT 2 * count(*), 2 * sum(amount) FROM sales")
    assert ice.rows("SELECT count(id), sum(amount) FROM copy") == expected


def test_a_slower_trial_is_taken_back(binary, tables, tmp_path):
    def fill(rows):
        rare = [n if n % 10 == 0 else 0 for n in range(rows)]
        columns = {"buyer": [n % 1000 for n in range(rows)], "a": rare, "b": rare, "c": rare}
        write_parquet(tables.catalog["files.root"] / "s" / "growing" / "0.parquet", columns)

    slow = "length(sha512(to_utf8(rpad('', 1000, CAST(a + town AS varchar)))))"
    sql = f"SELECT max({slow}) FROM growing JOIN buyers USING (buyer) WHERE {SKEWED}"
    fill(1500)
    with serve(binary, tmp_path, tables) as user:
        user.rows("ANALYZE growing")
        assert user.value(sql, **OFF) == 64
        # Each session learns for itself. The trial must be slower than a run that no stall has hit.
        sessions = [{"batch_size": 8000}, {"batch_size": 8001}]
        session = min(sessions, key=lambda it: user.recorded(sql, **it)["elapsedMicros"])
        eventually(lambda: row_counts(lessons(user, sql, **session)))
        fill(20_000)
        assert row_counts(user.recorded(sql, **session)["tuning"])
        eventually(lambda: not row_counts(lessons(user, sql, **session)))
        assert user.scans(sql, **session) == user.scans(sql, **session, **OFF)
        fill(1500)
        for _ in range(3):
            assert row_counts(user.recorded(sql, **session)["tuning"]) == []


def test_a_query_waits_for_the_memory_that_it_took(binary, tables, tmp_path):
    # Its rows are too many for the buffers, so it runs for as long as its client does not read.
    sql = """
        SELECT a.id, b.text FROM files.s.sales a
        JOIN (SELECT id, rpad('', 1000, CAST(id AS varchar)) AS text FROM files.s.sales) b
        ON a.id = b.id ORDER BY 2"""
    headers = {"X-Trino-User": "admin"}
    with serve(binary, tmp_path, tables) as user:
        peak = user.record(Http(user.port).last(sql, headers).json["id"])["peakMemoryBytes"]
    with serve(binary, tmp_path, tables, {"node.max-memory": f"{peak * 5 // 2}B"}) as user:
        eventually(lambda: lessons(user, sql))
        http = Http(user.port)
        first = http.first_with_rows(sql, headers)["id"]
        assert any("memory" in it for it in user.get(f"/v1/query/{first}/profile").json["tuning"])
        waiting = http.post(sql, headers).json
        http.send("GET", waiting["nextUri"], headers=headers)

        def phase():
            return user.get(f"/v1/query/{waiting['id']}/profile").json["phases"][-1]["name"]

        eventually(lambda: phase() == "memory")
        assert user.value("SELECT count(id) FROM sales") == 20_000 and phase() == "memory"
        http.send("DELETE", f"/v1/query/{first}", headers=headers)
        eventually(lambda: phase() in ("execution", "delivery"))
