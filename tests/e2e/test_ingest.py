"""Jobs that fill an Iceberg table from a topic."""

import json
import time

import pytest
from trino.exceptions import TrinoQueryError

import iceberg_catalog
import topics
from access_rules import guarded
from database_source import wait_until
from lake_catalog import Catalog
from topics import await_failure, await_rows, describe, job, spread, stop_job

QUICK = "WITH (interval = '100ms')"


@pytest.fixture(scope="module", params=topics.KINDS)
def served(binary, tmp_path_factory, request):
    with topics.serve(binary, tmp_path_factory.mktemp("ingest"), request.param, workers=1) as both:
        yield both


@pytest.fixture
def made(served, request):
    """The catalog, a way to send to a new topic, and the name of that, a job and a table."""
    (ice, broker), name = served, request.node.originalname[5:30]
    describe(ice.folder, name, "id bigint;n varchar")
    broker.create(name)
    yield ice, lambda records: broker.send(name, records, linger_ms=20), name
    ice.rows(f"DROP JOB IF EXISTS {name}")


def ids(*spans):
    return [(n,) for span in spans for n in span]


def stop(ice, verb, name):
    stop_job(ice, f"{verb} JOB {name}", f"INSERT INTO {{}} SELECT id FROM kafka.default.{name}")


def test_records_land_with_their_offsets_in_one_snapshot(made):
    ice, send, name = made
    send(spread({"id": n, "n": "x"} for n in range(2000)))
    options = "WITH (interval = '100ms', max_records = 777)"
    query = f"SELECT id, upper(n) AS n FROM kafka.default.{name} WHERE id % 100 <> 0"
    ice.rows(f"CREATE JOB {name} {options} AS INSERT INTO {name} {query}")
    expected = [(n, "X") for n in range(2000) if n % 100]
    await_rows(ice, name, f"TABLE {name} ORDER BY id", expected)
    assert ice.peer_rows(name) == expected
    mark = json.loads(ice.load(name).current_snapshot().summary[f"tributary.offsets.{name}"])
    assert mark | {"job_id": ""} == {
        "format": 1,
        "job_id": "",
        "source": f"kafka.default.{name}",
        "position": dict.fromkeys("0123", 500),
    }
    done = {"state": "RUNNING", "lag_records": 0, "written_rows": 1980, "dead_letters": 0}
    wait_until(lambda: job(ice, name) == done | {"last_error": None})
    assert [row[:3] for row in ice.rows("SHOW JOBS")] == [(name, "INGEST", "RUNNING")]


def test_pause_resume_and_a_new_job_of_the_same_name(made):
    ice, send, name = made
    create = f"CREATE JOB {name} {{}} AS INSERT INTO {name} SELECT id FROM kafka.default.{name}"
    rows = f"TABLE {name} ORDER BY 1"
    send(spread({"id": n} for n in range(10)))
    ice.rows(create.format(QUICK))
    ice.assert_fails(create.format(QUICK), "ALREADY_EXISTS")
    await_rows(ice, name, rows, ids(range(10)))
    stop(ice, "PAUSE", name)
    send(spread({"id": n} for n in range(10, 20)))
    time.sleep(0.5)
    assert (job(ice, name)["state"], ice.rows(rows)) == ("PAUSED", ids(range(10)))
    ice.rows(f"RESUME JOB {name}")
    await_rows(ice, name, rows, ids(range(20)))
    for options, sent, landed in [
        (QUICK, range(20, 30), range(30)),
        ("WITH (interval = '100ms', start = 'latest')", range(30, 40), range(30)),
    ]:
        stop(ice, "DROP", name)
        send(spread({"id": n} for n in sent))
        ice.rows(create.format(options))
        await_rows(ice, name, rows, ids(landed))
    send(spread([{"id": 99}]))
    await_rows(ice, name, rows, ids(range(30), [99]))


def test_bad_records_are_set_aside_with_their_reasons(made):
    ice, send, name = made
    values = [json.dumps({"id": n, "n": "5"}).encode() for n in range(40)]
    bad = {3: b"\xff{", 9: b'{"id": "x"}', 17: b'{"id": 17, "n": "five"}', 39: b'{"n": "1"}'}
    send({"value": bad.get(n, it), "key": b"k"} for n, it in enumerate(values))
    ice.rows(f"CREATE TABLE {name} (id bigint NOT NULL, n integer)")
    query = f"SELECT id, CAST(n AS integer) FROM kafka.default.{name}"
    ice.rows(f"CREATE JOB {name} {QUICK} AS INSERT INTO {name} {query}")
    await_rows(ice, name, f"TABLE {name} ORDER BY 1", [(n, 5) for n in range(40) if n not in bad])
    letters = f"FROM {name}_dead_letters ORDER BY partition_offset"
    expected = [(n, b"k", it) for n, it in bad.items()]
    await_rows(ice, name, f"SELECT partition_offset, record_key, message {letters}", expected)
    reasons = ice.rows(f"SELECT reason {letters}")
    for (reason,), word in zip(reasons, ["UTF-8", "no bigint", "five", "NULL"], strict=True):
        assert word in reason


def test_a_statement_that_no_longer_fits_stops_the_job_until_it_is_resumed(made):
    ice, send, name = made
    ice.rows(
        f"CREATE JOB {name} {QUICK} AS INSERT INTO {name} (id) SELECT id FROM kafka.default.{name}"
    )
    ice.rows(f"ALTER TABLE {name} RENAME COLUMN id TO other")
    send(spread([{"id": 1}]))
    assert "id" in await_failure(ice, name)
    ice.rows(f"ALTER TABLE {name} RENAME COLUMN other TO id")
    ice.rows(f"RESUME JOB {name}")
    await_rows(ice, name, f"TABLE {name}", [(1,)])


def test_joins_and_unnest_go_row_by_row(made):
    ice, send, name = made
    send(spread([{"id": 1, "n": "a b"}, {"id": 2, "n": "c"}]))
    query = f"""SELECT word, label FROM kafka.default.{name}
        CROSS JOIN UNNEST(split(n, ' ')) u (word)
        LEFT JOIN (VALUES (1, 'one')) v (id, label) USING (id)"""
    ice.rows(f"CREATE JOB {name} {QUICK} AS INSERT INTO {name} {query}")
    await_rows(ice, name, f"TABLE {name} ORDER BY 1", [("a", "one"), ("b", "one"), ("c", None)])


def test_what_cannot_be_a_job_is_refused(made):
    ice, _, name = made
    topic = f"kafka.default.{name}"
    for query, word in [
        (f"SELECT count(*) AS n FROM {topic}", "aggregate"),
        (f"SELECT DISTINCT id FROM {topic}", "aggregate"),
        (f"SELECT id FROM {topic} LIMIT 5", "limit"),
        (f"SELECT rank() OVER (ORDER BY id) AS n FROM {topic}", "rank"),
        (f"SELECT id FROM (VALUES 1) v (id) LEFT JOIN {topic} USING (id)", "optional side"),
        (f"SELECT a.id FROM {topic} a, {topic} b", "once"),
        ("SELECT 1 AS n", "one Kafka topic"),
    ]:
        ice.assert_fails(f"CREATE JOB j AS INSERT INTO refused {query}", "NOT_SUPPORTED", word)
    insert = f"AS INSERT INTO refused TABLE {topic}"
    for option in ["intervall = '1s'", "interval = 'soon'", "start = 'x'", "max_records = 0"]:
        ice.assert_fails(f"CREATE JOB j WITH ({option}) {insert}", "INVALID_ARGUMENTS", option[:5])
    ice.assert_fails(f"CREATE JOB j AS INSERT INTO mysql.test.t TABLE {topic}", "NOT_SUPPORTED")
    ice.assert_fails("PAUSE JOB absent", "NOT_FOUND")
    assert ("refused",) not in ice.rows("SHOW TABLES")


def test_a_job_is_for_those_with_rights_on_its_table(binary, tmp_path):
    privileges = {"ann": ["SELECT", "OWNERSHIP"], "bob": ["SELECT"]}
    rules = {"tables": [{"user": who, "privileges": it} for who, it in privileges.items()]}
    with guarded(binary, tmp_path, {"ice": iceberg_catalog.keys(tmp_path)}, rules) as cluster:

        def ask(user, sql):
            return cluster.query(sql, user=user)

        for sql in ["CREATE SCHEMA ice.s", "CREATE TABLE ice.s.t (a int)"]:
            ask("ann", sql)
        ask("ann", "CREATE JOB tidy AS MAINTAIN ice.s.t")
        for sql in ["CREATE JOB mine AS MAINTAIN ice.s.t", "PAUSE JOB tidy", "DROP JOB tidy"]:
            with pytest.raises(TrinoQueryError, match="PERMISSION_DENIED"):
                ask("bob", sql)
        assert [len(ask(user, "SHOW JOBS")) for user in privileges] == [1, 0]


def test_two_coordinators_that_run_one_job_at_once_land_each_record_once(
    served, made, start_cluster
):
    (ice, send, name), broker = made, served[1]
    catalogs = {"ice": iceberg_catalog.keys(ice.folder), "kafka": broker.catalog(ice.folder)}
    rival = Catalog(start_cluster(catalogs).coordinator.port, "ice")
    options, query = "interval = '100ms', max_records = 20", f"TABLE kafka.default.{name}"
    for each in (ice, rival):
        each.rows(f"CREATE JOB {name} WITH ({options}) AS INSERT INTO {name} {query}")
    # One could stand still while the other lands all that there is.
    for sent in range(300, 3001, 300):
        send(spread({"id": n} for n in range(sent - 300, sent)))
        await_rows(ice, name, f"SELECT id FROM {name} ORDER BY 1", ids(range(sent)))
        if any("came first" in (job(it, name)["last_error"] or "") for it in (ice, rival)):
            return
    pytest.fail("their steps never met")


def test_a_table_that_is_filled_anew_gets_its_own_dead_letters(made):
    ice, send, name = made
    send({"value": json.dumps({"id": n})} for n in (1, 2, 3))
    for bad, letters in [(3, [(2,)]), (1, [(0,), (2,)])]:
        query = f"SELECT id, 1 / (id - {bad}) AS x FROM kafka.default.{name}"
        ice.rows(f"CREATE JOB {name} {QUICK} AS INSERT INTO {name} {query}")
        wait_until(lambda: job(ice, name)["dead_letters"] == 1, 60)
        await_rows(ice, name, f"SELECT count(*) FROM {name}", [(2,)])
        offsets = f"SELECT partition_offset FROM {name}_dead_letters ORDER BY 1"
        await_rows(ice, name, offsets, letters)
        stop(ice, "DROP", name)
        ice.rows(f"DROP TABLE {name}")
