"""A partial aggregation that passes its groups on early gives DuckDB's answers."""

import re

import pytest

from differential import NODE, PARTITIONED, Tables, serve

BOUND = "max_partial_aggregation_memory"
NO_BOUND = "1TB"
MEASURES = "count(*), count(qty), sum(qty), sum(price), min(tag), max(price)"
CASES = {
    "neighbouring keys": f"SELECT ord, {MEASURES} FROM lines GROUP BY ord",
    "keys that come back": f"SELECT tag, qty, {MEASURES} FROM lines GROUP BY tag, qty",
    "sets and lists": """SELECT qty, count(DISTINCT tag), sum(DISTINCT price),
        array_agg(id ORDER BY id DESC)[2] FROM lines GROUP BY qty""",
    "no measures": "SELECT DISTINCT ord, tag FROM lines",
    "a limit on groups": "SELECT count(*) FROM (SELECT DISTINCT ord FROM lines LIMIT 900)",
    "a condition on groups": "SELECT ord FROM lines GROUP BY ord HAVING sum(qty) > 100",
    "no rows": f"SELECT ord, {MEASURES} FROM lines WHERE id % 2 = 2 GROUP BY ord",
}


@pytest.fixture(scope="module")
def places(binary, tmp_path_factory):
    scratch = tmp_path_factory.mktemp("partial_bound")
    tables = Tables(scratch / "root")
    columns = """i AS id, nullif(i // 4, 7) AS ord, nullif(i * 7 % 41, 3) AS qty,
        (i % 1000 * 0.125)::decimal(9, 3) AS price, 'a tag too long for a view ' || i % 13 AS tag"""
    tables.add("lines", f"SELECT {columns} FROM range(6000) t(i)", files=3)
    with serve(binary, scratch, tables) as places:
        yield places


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("bound", [NO_BOUND, "20kB", "0B"])
def test_the_answer_is_the_same_whatever_the_bound(places, case, bound):
    for place in (NODE, PARTITIONED):
        places[place].check(CASES[case], batch_size=97, **{BOUND: bound})


def test_groups_are_passed_on_only_past_the_bound(places):
    def rows_passed_on(bound):
        sql = "EXPLAIN ANALYZE SELECT price, count(*) FROM lines GROUP BY price"
        [(plan,)], _ = places[NODE].run(sql, batch_size=97, **{BOUND: bound})
        return int(re.search(r"mode=Partial.*\n\s*Output: (\d+) rows", plan)[1])

    groups, threads = 1000, 2
    assert rows_passed_on(NO_BOUND) <= groups * threads
    assert rows_passed_on("0B") > 2 * groups * threads
