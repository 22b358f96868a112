"""Access rules, judged by what Trino 434 answers under the same rule file."""

import pytest

import access_matrix
import iceberg_catalog
from access_matrix import MERGE, RULES, STATEMENTS, USERS
from access_rules import DENIED, guarded

TRINO = access_matrix.load()

# Each reason has statements, each with the users who get another answer than Trino's.
DIFFERENCES = {
    "A table on which the user has no right is denied whether or not it exists": {
        "SELECT * FROM absent": {"ann mia cole guest nobody": DENIED},
        "CREATE TABLE IF NOT EXISTS secret (id int)": {" ".join(USERS[1:]): DENIED},
    },
    "Statistics tell of hidden rows and values, so they are for who may read all of a table": {
        "SHOW STATS FOR people": {"ann mia": DENIED},
        "ANALYZE lake.shop.people": {"ann mia": DENIED},
    },
    "A user with a filter or a mask on a table cannot write to it": {
        sql: {"ann mia": DENIED}
        for sql in [
            "INSERT INTO people (id) SELECT 0 WHERE false",
            "DELETE FROM lake.shop.people WHERE id = 0",
            "DELETE FROM lake.shop.people WHERE income = 0",
            "UPDATE lake.shop.people SET manager = 'x' WHERE id = 0",
            "UPDATE lake.shop.people SET id = income WHERE id = 0",
            MERGE.format("people") + "MATCHED THEN DELETE",
        ]
    },
    "ALTER TABLE … EXECUTE takes OWNERSHIP, which a read-only catalog leaves nobody": {
        "ALTER TABLE lake.shop.orders EXECUTE optimize": {"reader ann": DENIED},
    },
    "What only the filter of a view's owner reads is not lent, and so needs no GRANT_SELECT": {
        "SELECT * FROM mart.own.by_ann": {"admin reader owner mia cole guest": []},
    },
    "information_schema can be read in each catalog that is open, so it is listed there": {
        sql: {"owner": [["information_schema"], ["own"], ["shop"]]}
        for sql in [
            "SHOW SCHEMAS FROM memory",
            "SELECT schema_name FROM memory.information_schema.schemata",
        ]
    },
    "Both let the user by, and it is the connectors that differ": {
        "SET SESSION lake.compression_codec = 'ZSTD'": {"admin writer": "INVALID_SESSION_PROPERTY"},
        "CALL lake.system.unregister_table('shop', 'absent')": {"admin": "TABLE_NOT_FOUND"},
        "CALL lake.system.rollback_to_snapshot('shop', 'absent', 1)": {
            "admin writer": "TABLE_NOT_FOUND"
        },
    },
}


@pytest.fixture(scope="module")
def port(binary, tmp_path_factory):
    folder = tmp_path_factory.mktemp("rules")
    catalogs = {
        "lake": iceberg_catalog.keys(folder),
        "mart": {"connector.name": "vdm"},
        "memory": {"connector.name": "memory"},
        "tpch": {"connector.name": "tpch"},
    }
    with guarded(binary, folder, catalogs, RULES) as cluster:
        access_matrix.set_up(cluster.coordinator.port)
        yield cluster.coordinator.port


@pytest.mark.parametrize("sql", STATEMENTS)
def test_each_user_gets_trinos_answer(port, sql):
    expected = dict(TRINO[sql])
    for statements in DIFFERENCES.values():
        for users, ours in statements.get(sql, {}).items():
            expected |= dict.fromkeys(users.split(), ours)
    assert {user: access_matrix.answer(port, user, sql) for user in USERS} == expected


def test_each_listed_difference_is_one():
    for statements in DIFFERENCES.values():
        for sql, answers in statements.items():
            for users, ours in answers.items():
                assert all(TRINO[sql][user] != ours for user in users.split()), sql
