"""A real Trino as the other data centre."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest
from trino.exceptions import TrinoQueryError

from bench import client
from bench.cluster import Cluster
from bench.link import Link
from database_source import wait_until
from differential import seeds
from generated_queries import COLUMNS, compare, contents
from remote_values import check_every_type

UNPUSHED = {"subquery_pushdown_enabled": "false"}
OF_OURS = "FROM system.runtime.queries WHERE source = 'tributary-dc'"
# Where Trino does not know PostgreSQL's name for the type.
TYPES = {"u": "bigint", "n": "decimal(20, 0)", "s": "varchar(6)", "t": "varchar", "e": "varchar"}
TYPES |= {"tz": "timestamp(0) with time zone", "f": "double", "r": "real"}


@pytest.fixture(scope="module")
def trino(trino_port):
    with client.connect(trino_port) as connection:
        yield partial(client.query, connection)


@pytest.fixture(scope="module")
def link(trino_port):
    with Link(trino_port, megabits=40) as link:
        yield link


@pytest.fixture(scope="module")
def near(link, tmp_path_factory):
    dc = {"connector.name": "dc", "connection-url": link.url, "dc.metadata.cache.ttl": "1h"}
    catalogs = {"dc": dc, "tpch": {"connector.name": "tpch"}}
    binary = Path(os.environ["TRIBUTARY_BIN"])
    with Cluster(binary, tmp_path_factory.mktemp("near"), catalogs, workers=1) as cluster:
        yield cluster


def run(near, sql, session=None):
    with near.connect(session_properties=session) as connection:
        cursor = connection.cursor()
        return cursor.execute(sql).fetchall(), cursor.stats["processedRows"]


def test_its_catalogs_are_browsed_with_their_statistics(near, trino):
    assert ("dc.tpcds",) in near.query("SHOW CATALOGS")
    for show in ("SHOW SCHEMAS FROM {}tpch", "SHOW TABLES FROM {}tpch.tiny"):
        assert near.query(show.format("dc.")) == trino(show.format(""))
    assert near.query("DESCRIBE dc.tpch.tiny.orders") == trino("DESCRIBE tpch.tiny.orders")
    assert near.query("SHOW STATS FOR dc.tpch.tiny.orders")[-1][4] == 15_000


def test_every_type_arrives_as_it_is(near, trino_port):
    check_every_type(near.connect, partial(client.connect, trino_port), "dc")


def test_its_error_arrives_with_its_own_name_and_message(near):
    with pytest.raises(
        TrinoQueryError, match=r"remote cluster failed: Cannot cast '\w+'"
    ) as raised:
        near.query("SELECT max(CAST(name AS integer)) FROM dc.tpch.tiny.region")
    assert raised.value.error_name == "INVALID_CAST_ARGUMENT"


def test_generated_queries_give_the_same_answers_pushed_or_not(near, trino):
    names = ["id", *(name for name, *_ in COLUMNS)]
    types = [
        "int",
        *(TYPES.get(name, ty.replace("numeric", "decimal")) for name, *_, ty, _ in COLUMNS),
    ]

    def typed(literal, ty):
        text = literal if literal == "NULL" or literal.startswith("'") else f"'{literal}'"
        return f"CAST({text} AS {ty})"

    for table, literals in contents(has_nan=True).items():
        rows = ", ".join(f"({', '.join(map(typed, row, types))})" for row in literals)
        trino(f"CREATE TABLE memory.default.{table} ({', '.join(names)}) AS VALUES {rows}")
    own = seeds(300)
    differences, counts = compare(near, "dc.memory", "default", own)
    assert not differences, f"{len(differences)} differ\n" + "\n\n".join(differences[:6])
    assert counts["answered"] > 0.6 * len(own), counts


def test_a_subquery_runs_there(near, trino):
    sql = """SELECT orderpriority, count(*), sum(linenumber) FROM {0}tpch.tiny.lineitem
        JOIN {0}tpch.tiny.orders USING (orderkey) WHERE orderdate < shipdate
        GROUP BY 1 ORDER BY 1"""
    rows, fetched = run(near, sql.format("dc."))
    assert ([tuple(row) for row in rows], fetched) == (trino(sql.format("")), 5)


def test_the_keys_of_a_join_go_as_a_list(near, trino):
    sql = """SELECT count(*), max(l.comment || o.clerk) FROM {}tpch.tiny.lineitem l
        JOIN tpch.tiny.orders o USING (orderkey) WHERE o.custkey < 150"""
    [answer], read = run(near, sql.format("dc."))
    assert [tuple(answer)] == trino(sql.format(""))
    assert read <= 15_000 + answer[0]


def test_ten_cuts_lose_and_repeat_no_row(near, trino, link):
    sql = "SELECT count(*), count(DISTINCT orderkey), max(comment) FROM {}tpch.sf1.orders"
    with ThreadPoolExecutor() as threads:
        query = threads.submit(near.query, sql.format("dc."), session_properties=UNPUSHED)
        for _ in range(10):
            wait_until(
                lambda mark=link.carried + 1_000_000: link.carried > mark or query.done(), 60
            )
            assert not query.done(), query.result()
            link.cut(0.1)
        assert query.result() == trino(sql.format(""))


def test_a_limit_here_ends_its_query(near, trino):
    sql = "SELECT orderkey FROM dc.tpch.sf1000.orders WHERE random() < 2 LIMIT 3"
    assert len(near.query(sql)) == 3
    wait_until(lambda: not trino(f"SELECT 1 {OF_OURS} AND state NOT IN ('FINISHED', 'FAILED')"))
