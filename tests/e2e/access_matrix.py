"""One rule file, statements to try under it, and Trino 434's answer to each for each user.

The answers are recorded so that the tests need no Java. To record them again:

    source benches/env.sh && use_venv && PYTHONPATH=benches python tests/e2e/access_matrix.py
"""

import json
import os
import tempfile
from pathlib import Path

from access_rules import ALL, outcome, write_rules
from bench import client, trino_server

_FILE = Path(__file__).with_suffix(".jsonl")

# `reader` may read and `writer` may also change rows. `owner` has a schema. `ann` has filters,
# `mia` masks, and `cole` denied columns. `guest` may read only views, and `nobody` nothing.
USERS = ["admin", "reader", "writer", "owner", "ann", "mia", "cole", "guest", "nobody"]
ROWS = ["SELECT", "INSERT", "UPDATE", "DELETE"]
RULES = {
    "catalogs": [
        {"user": "admin", "allow": "all"},
        {"user": "nobody", "catalog": "lake|mart|memory|tpch", "allow": "none"},
        {"user": "reader", "catalog": "lake|mart|memory|tpch", "allow": "read-only"},
        {"user": "guest", "catalog": "mart", "allow": "read-only"},
        {"user": "writer|owner|ann|mia|cole", "catalog": "lake|mart|memory", "allow": "all"},
        {"user": "ann", "catalog": "tpch", "allow": "read-only"},
    ],
    "schemas": [
        {"user": "admin|reader", "owner": True},
        {"user": "owner", "schema": "own.*", "owner": True},
    ],
    "tables": [
        {"user": "admin", "privileges": ALL},
        {"table": "secret|grants", "privileges": []},
        {"user": "reader", "privileges": ALL},
        {"user": "owner|ann|cole|guest|nobody", "catalog": "system", "privileges": ["SELECT"]},
        {"user": "writer", "table": "orders", "privileges": ["INSERT", "DELETE"]},
        {"user": "writer", "schema": "shop", "privileges": ROWS},
        {"user": "owner", "schema": "own.*", "privileges": ALL},
        {"user": "owner", "schema": "shop", "table": "orders", "privileges": ALL},
        {"user": "owner", "schema": "shop", "privileges": ["SELECT"]},
        {"user": "ann", "table": "people", "privileges": ROWS, "filter": "manager = current_user"},
        {
            "user": "ann",
            "table": "orders",
            "privileges": ["SELECT", "GRANT_SELECT"],
            "filter": "person IN (SELECT id FROM people)",
        },
        {
            "user": "ann",
            "table": "notes",
            "privileges": ["SELECT"],
            "filter": "id IN (SELECT id FROM grants)",
            "filter_environment": {"user": "admin"},
        },
        {"user": "ann", "table": "nation", "privileges": ["SELECT"], "filter": "regionkey = 1"},
        {"user": "ann", "table": "by_admin", "privileges": ["SELECT"], "filter": "id > 2"},
        {"user": "ann", "catalog": "mart", "schema": "own", "privileges": ALL},
        {
            "user": "mia",
            "table": "people|by_admin",
            "privileges": ROWS,
            "columns": [
                {"name": "phone", "mask": "'***' || substr(phone, -2)"},
                {"name": "income", "mask": "IF(phone LIKE '555-01%', income)"},
            ],
        },
        {
            "user": "mia",
            "table": "notes",
            "privileges": ["SELECT"],
            "columns": [
                {
                    "name": "note",
                    "mask": "IF(id IN (SELECT id FROM grants), note, 'hidden')",
                    "mask_environment": {"user": "admin"},
                }
            ],
        },
        {
            "user": "cole",
            "table": "people|by_admin",
            "privileges": ROWS,
            "columns": [{"name": "income", "allow": False}, {"name": "phone", "allow": True}],
        },
        {
            "user": "cole",
            "table": "notes",
            "privileges": ["SELECT"],
            "filter": "id IN (SELECT id FROM grants)",
        },
        {"user": "ann|mia|cole|guest", "catalog": "mart", "privileges": ["SELECT"]},
    ],
    "procedures": [
        {"user": "admin|writer", "catalog": "lake", "schema": "system", "privileges": ["EXECUTE"]}
    ],
    "system_session_properties": [
        {"user": "admin", "allow": True},
        {"user": "ann|reader", "property": "query_max_.*", "allow": True},
    ],
    "catalog_session_properties": [{"user": "admin|writer", "catalog": "lake", "allow": True}],
}

PEOPLE = """SELECT * FROM (VALUES
    (1, VARCHAR 'ann', VARCHAR '555-0101', 10), (2, 'bob', '555-0202', 20),
    (3, 'ann', '555-0303', 30), (4, NULL, NULL, 40)) t (id, manager, phone, income)"""
SETUP = {
    "admin": [
        *(f"CREATE SCHEMA {c}.{s}" for c in ("memory", "mart", "lake") for s in ("shop", "own")),
        "CREATE SCHEMA memory.vault",
        f"CREATE TABLE people AS {PEOPLE}",
        f"CREATE TABLE lake.shop.people AS {PEOPLE}",
        "CREATE TABLE orders AS SELECT id * 10 AS id, id AS person FROM people",
        "CREATE TABLE lake.shop.orders AS SELECT * FROM orders",
        "CREATE TABLE notes AS SELECT id, CAST(id * 11 AS varchar) AS note FROM people",
        "CREATE TABLE grants AS SELECT 2 AS id",
        "CREATE TABLE secret AS SELECT 7 AS id",
        "CREATE TABLE memory.vault.gold AS SELECT 8 AS id",
        "CREATE TABLE memory.own.things AS SELECT 9 AS id",
        "CREATE VIEW mart.shop.by_admin AS SELECT * FROM people",
        "CREATE VIEW mart.shop.by_invoker SECURITY INVOKER AS SELECT id, phone FROM people",
        "CREATE VIEW mart.shop.incomes SECURITY INVOKER AS SELECT id, income FROM people",
        "CREATE VIEW mart.shop.lent SECURITY DEFINER AS SELECT * FROM mart.shop.by_invoker",
        "CREATE VIEW mart.shop.passed SECURITY INVOKER AS SELECT id FROM mart.shop.by_admin",
        "CREATE VIEW mart.shop.who AS SELECT CAST(current_user AS varchar) AS name",
    ],
    "owner": [
        "CREATE VIEW mart.own.granted AS SELECT * FROM orders",
        "CREATE VIEW mart.own.not_granted AS SELECT id FROM people",
    ],
    "ann": ["CREATE VIEW mart.own.by_ann AS SELECT * FROM orders"],
}

MERGE = "MERGE INTO lake.shop.{} t USING (VALUES 0) s (id) ON t.id = s.id WHEN "
SCHEMAS = "IN ('shop', 'own', 'vault')"
READS = [
    "SELECT * FROM people",
    "SELECT id, phone FROM people",
    "SELECT count(*) FROM people",
    "SELECT id FROM people WHERE income > 15",
    "SELECT id FROM people ORDER BY income DESC, id LIMIT 1",
    "SELECT id FROM people WHERE phone = '555-0101'",
    "SELECT id FROM people WHERE phone = '***01'",
    "SELECT max(phone), count(DISTINCT manager) FROM people",
    "SELECT id FROM (SELECT * FROM people)",
    "SELECT a.id FROM people a JOIN people b USING (income)",
    "SELECT a FROM people p (a, b, c, d)",
    "SELECT d FROM people p (a, b, c, d)",
    "SELECT id, rank() OVER (ORDER BY income, id) FROM people",
    "SELECT x FROM (VALUES 10, 20) t (x) WHERE EXISTS (SELECT 1 FROM people WHERE income = x)",
    "SELECT x, p.id FROM (VALUES 1, 2) t (x) LEFT JOIN people p ON p.id = x",
    "WITH secret AS (SELECT 1 AS id) SELECT * FROM secret",
    'SELECT id FROM MEMORY."Shop".PEOPLE',
    "SELECT * FROM orders",
    "SELECT p.id, o.id FROM people p FULL JOIN orders o ON o.person = p.id",
    "SELECT * FROM notes",
    "SELECT * FROM secret",
    "SELECT count(*) FROM secret",
    "SELECT * FROM absent",
    "SELECT * FROM memory.vault.gold",
    "SELECT * FROM memory.own.things",
    "SELECT id, phone FROM lake.shop.people",
    'SELECT record_count FROM lake.shop."people$files"',
    "SELECT name FROM tpch.tiny.nation WHERE nationkey < 4",
    "SELECT count(*) FROM tpch.tiny.region",
    "SELECT 1",
    "SELECT count(*) FROM system.runtime.nodes",
    "SELECT * FROM mart.shop.by_admin",
    "SELECT id, phone FROM mart.shop.by_admin",
    "SELECT * FROM mart.shop.by_invoker",
    "SELECT id FROM mart.shop.incomes",
    "SELECT * FROM mart.shop.lent",
    "SELECT * FROM mart.shop.passed",
    "SELECT * FROM mart.shop.who",
    "SELECT * FROM mart.own.granted",
    "SELECT * FROM mart.own.not_granted",
    "SELECT * FROM mart.own.by_ann",
    "EXECUTE IMMEDIATE 'SELECT phone FROM people WHERE id = ?' USING 2",
    "SHOW CATALOGS LIKE '%m%'",
    "SHOW SCHEMAS FROM memory",
    "SHOW TABLES FROM memory.shop",
    "SHOW TABLES FROM memory.vault",
    "SHOW TABLES FROM mart.shop",
    "SHOW COLUMNS FROM people",
    "DESCRIBE secret",
    "DESCRIBE orders",
    "SELECT schema_name FROM memory.information_schema.schemata",
    f"SELECT table_name FROM memory.information_schema.tables WHERE table_schema {SCHEMAS}",
    "SELECT table_name, column_name FROM information_schema.columns WHERE table_schema = 'shop'",
    "SELECT table_name FROM mart.information_schema.views",
    f"SELECT table_catalog, table_schem FROM system.jdbc.schemas WHERE table_schem {SCHEMAS}",
    "SELECT table_name FROM system.jdbc.tables WHERE table_cat = 'memory' AND table_schem = 'shop'",
    "SELECT column_name FROM system.jdbc.columns WHERE table_cat = 'mart' AND table_schem = 'shop'",
    "SELECT catalog_name FROM system.metadata.catalogs WHERE catalog_name LIKE '%m%'",
]
# Only whether these are allowed is compared. Each has what undoes it, which `admin` runs.
ACTIONS = {
    "EXPLAIN SELECT income FROM people": None,
    "EXPLAIN INSERT INTO orders VALUES (1, 1)": None,
    "SHOW STATS FOR people": None,
    "SHOW CREATE TABLE orders": None,
    "SHOW CREATE VIEW mart.own.granted": None,
    "SHOW CREATE SCHEMA memory.own": None,
    "USE memory.vault": None,
    "SET SESSION query_max_run_time = '1h'": None,
    "SET SESSION join_distribution_type = 'BROADCAST'": None,
    "RESET SESSION join_distribution_type": None,
    "SET SESSION lake.compression_codec = 'ZSTD'": None,
    "CREATE SCHEMA memory.own_too": "DROP SCHEMA memory.own_too",
    "CREATE SCHEMA memory.other": "DROP SCHEMA memory.other",
    "DROP SCHEMA lake.own": "CREATE SCHEMA lake.own",
    "CREATE TABLE made (x int)": "DROP TABLE made",
    "CREATE TABLE memory.own.made (x int)": "DROP TABLE memory.own.made",
    "CREATE TABLE memory.own.made AS SELECT * FROM people": "DROP TABLE memory.own.made",
    "CREATE TABLE memory.own.made AS SELECT * FROM secret": "DROP TABLE memory.own.made",
    "CREATE TABLE IF NOT EXISTS secret (id int)": None,
    "DROP TABLE memory.own.things": "CREATE TABLE memory.own.things AS SELECT 9 AS id",
    "DROP TABLE secret": "CREATE TABLE secret AS SELECT 7 AS id",
    "CREATE VIEW mart.own.made AS SELECT id FROM people": "DROP VIEW mart.own.made",
    "CREATE VIEW mart.own.made AS SELECT id FROM secret": "DROP VIEW mart.own.made",
    "CREATE VIEW mart.shop.made AS SELECT 1 AS id": "DROP VIEW mart.shop.made",
    "COMMENT ON VIEW mart.own.granted IS 'x'": None,
    "COMMENT ON TABLE lake.shop.orders IS 'x'": None,
    "COMMENT ON COLUMN lake.shop.people.id IS 'x'": None,
    "ALTER TABLE lake.shop.orders ADD COLUMN x int": "ALTER TABLE lake.shop.orders DROP COLUMN x",
    "ALTER TABLE lake.shop.orders RENAME TO lake.shop.moved": (
        "ALTER TABLE lake.shop.moved RENAME TO lake.shop.orders"
    ),
    "ALTER TABLE lake.shop.orders EXECUTE optimize": None,
    "ANALYZE lake.shop.people": None,
    "INSERT INTO people (id) SELECT 0 WHERE false": None,
    "INSERT INTO orders SELECT 0, 0 WHERE false": None,
    "INSERT INTO orders SELECT id, id FROM secret WHERE false": None,
    "DELETE FROM lake.shop.people WHERE id = 0": None,
    "DELETE FROM lake.shop.people WHERE income = 0": None,
    "DELETE FROM lake.shop.orders WHERE id = 0": None,
    "UPDATE lake.shop.people SET manager = 'x' WHERE id = 0": None,
    "UPDATE lake.shop.people SET id = income WHERE id = 0": None,
    "UPDATE lake.shop.orders SET person = 0 WHERE id = 0": None,
    MERGE.format("people") + "MATCHED THEN DELETE": None,
    MERGE.format("orders") + "MATCHED THEN UPDATE SET person = 0": None,
    "CALL lake.system.unregister_table('shop', 'absent')": None,
    "CALL lake.system.rollback_to_snapshot('shop', 'absent', 1)": None,
    "CALL system.runtime.kill_query('20240101_000000_00000_aaaaa', 'x')": None,
}
STATEMENTS = [*READS, *ACTIONS]


def _connect(port, user):
    return client.connect(port, user=user, catalog="memory", schema="shop")


def set_up(port):
    for user, statements in SETUP.items():
        with _connect(port, user) as connection:
            for sql in statements:
                client.query(connection, sql)


def answer(port, user, sql):
    with _connect(port, user) as connection:
        found = outcome(connection, sql)
    if sql not in ACTIONS or isinstance(found, str):
        return found
    if undo := ACTIONS[sql]:
        with _connect(port, "admin") as connection:
            client.query(connection, undo)
    return "OK"


def load():
    """Trino's answers, by statement and user."""
    return {line.pop("sql"): line for line in map(json.loads, _FILE.read_text().splitlines())}


def record():
    with tempfile.TemporaryDirectory() as scratch:
        etc = Path(scratch)
        # The helper's own probe runs as `test`.
        probe = {"user": "test"}
        catalogs = [probe | {"allow": "read-only"}, *RULES["catalogs"]]
        tables = [probe | {"privileges": ["SELECT"]}, *RULES["tables"]]
        write_rules(etc, RULES | {"catalogs": catalogs, "tables": tables}, refresh="1h")
        # Trino takes any key of its config as a system property.
        key = f"-Daccess-control.config-files={etc}/access-control.properties"
        os.environ["JAVA_TOOL_OPTIONS"] = key
        lake = {
            "connector.name": "iceberg",
            "iceberg.catalog.type": "TESTING_FILE_METASTORE",
            "hive.metastore.catalog.dir": (etc / "lake").as_uri(),
        }
        more = {"lake": lake, "mart": {"connector.name": "memory"}}
        with trino_server.running(more_catalogs=more) as server:
            set_up(server.port)
            lines = [
                {"sql": sql} | {user: answer(server.port, user, sql) for user in USERS}
                for sql in STATEMENTS
            ]
    _FILE.write_text("".join(json.dumps(line) + "\n" for line in lines))


if __name__ == "__main__":
    record()
