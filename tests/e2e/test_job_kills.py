"""Both kinds of ingest, and compaction, while nodes are killed."""

import json
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import iceberg_catalog
from bench import brokers, services
from bench.group import Group
from database_source import MYSQL, await_value, opened, wait_until
from lake_catalog import Catalog
from topics import describe, job

KILLS = 50
KEYS = 500
JOBS = """
    CREATE TABLE accounts (id integer, part integer, v bigint) WITH (partitioning = ARRAY['part']);
    CREATE JOB copy WITH (interval = '300ms') AS REPLICATE mysql.kills.accounts INTO accounts;
    CREATE JOB feed WITH (interval = '300ms')
        AS INSERT INTO events SELECT id FROM kafka.default.events;
    CREATE JOB tidy_a WITH (interval = '1s', min_files = 3, max_snapshots = 100000)
        AS MAINTAIN accounts;
    CREATE JOB tidy_e WITH (interval = '1s', min_files = 3, max_snapshots = 100000)
        AS MAINTAIN events"""


def change_rows(mysql, done):
    chance = random.Random(1)
    while not done.wait(0.02):
        key, part, value = chance.randrange(KEYS), chance.randrange(3), chance.getrandbits(60)
        mysql.run(
            chance.choice(
                [
                    f"REPLACE INTO accounts VALUES ({key}, {part}, {value})",
                    f"REPLACE INTO accounts VALUES ({key + 1}, {part}, {value})",
                    f"UPDATE accounts SET part = {part}, v = v + 1 WHERE id DIV 10 = {key // 10}",
                    f"DELETE FROM accounts WHERE id = {key}",
                ]
            )
        )


def is_bad(n):
    return n % 997 == 500


def send_records(broker, done):
    producer, sent = broker.producer(linger_ms=5), 0
    while not done.wait(0.2):
        values = {
            n: f"bad {n}" if is_bad(n) else json.dumps({"id": n}) for n in range(sent, sent + 41)
        }
        records = [{"value": it, "partition": n % brokers.PARTITIONS} for n, it in values.items()]
        brokers.send(producer, "events", records)
        sent += len(records)
    return sent


def await_work(ice, table, kills):
    """Until it has its share of the 10 commits and 3 compactions that are due by the last kill."""
    commits, compactions = 10 * kills // KILLS, 3 * kills // KILLS

    def done():
        kinds = [it.summary.operation.value for it in ice.load(table).snapshots()]
        replaced = kinds.count("replace")
        return min(len(kinds) - replaced, commits), min(replaced, compactions)

    await_value(done, (commits, compactions), 90)


def test_tables_equal_their_sources_after_fifty_kills(binary, tmp_path, memory_path):
    with brokers.mock() as broker, opened("kills", [MYSQL]) as sources:
        mysql, chance, done = sources[MYSQL], random.Random(50), threading.Event()
        mysql.run("CREATE TABLE accounts (id int PRIMARY KEY, part int, v bigint)")
        mysql.run("INSERT INTO accounts VALUES " + ", ".join(f"({n}, 0, 0)" for n in range(KEYS)))
        describe(tmp_path, "events", "id bigint")
        broker.create("events")
        catalogs = {
            "ice": iceberg_catalog.keys(tmp_path),
            "kafka": broker.catalog(tmp_path),
            "mysql": services.MYSQL_CATALOG,
        }
        with Group(binary, memory_path, catalogs, workers=2) as group, ThreadPoolExecutor() as pool:
            ice = iceberg_catalog.Iceberg(group.nodes["c1"].port, tmp_path)
            changing, sending = (
                pool.submit(change_rows, mysql, done),
                pool.submit(send_records, broker, done),
            )
            try:
                ice.script(JOBS)
                for kills in range(1, KILLS + 1):
                    time.sleep(chance.uniform(0, 1.5))
                    # On a busy machine a step outlasts that pause, and none would ever land.
                    if kills % 5 == 0:
                        for table in ("accounts", "events"):
                            await_work(ice, table, kills)
                    # Only the active coordinator runs jobs, so the others are killed less often.
                    victim = chance.choice(
                        [group.active(), "w1", "w2", chance.choice(list(group.nodes))]
                    )
                    group.nodes[victim].kill()
                    group.start(victim)
            finally:
                done.set()
            changing.result()
            sent = range(sending.result())
            group.wait_until_whole()
            expected = {
                "accounts": [
                    tuple(row) for row in mysql.rows("SELECT * FROM accounts ORDER BY id")
                ],
                "events": [(n,) for n in sent if not is_bad(n)],
            }
            for name, rows in expected.items():
                wait_until(
                    lambda name=name, rows=rows: ice.rows(f"TABLE {name} ORDER BY 1") == rows, 90
                )
            letters = "SELECT from_utf8(message) FROM events_dead_letters"
            bad = sorted((f"bad {n}",) for n in sent if is_bad(n))
            await_value(lambda: sorted(ice.rows(letters)), bad)
            for name in ["copy", "feed", "tidy_a", "tidy_e"]:
                assert job(ice, name)["state"] != "FAILED", job(ice, name)
                ice.rows(f"DROP JOB {name}")
            # The scheduler stops the jobs at its next look, and a commit under way still ends.
            time.sleep(1)
            # Another coordinator takes the statements of one that answers late for failed.
            Catalog(group.nodes[group.active()].port, "ice").await_idle()
            # PyIceberg reads no equality deletes.
            ice.rows("ALTER TABLE accounts EXECUTE optimize")
            assert {name: ice.peer_rows(name) for name in expected} == expected
