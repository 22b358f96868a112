"""`RollupExec` and `RankExec` give DuckDB's answers, as do the operators whose place they take."""

import pytest

import rewrite_cases
from differential import NODE, PARTITIONED, Tables, serve

ROLLUP, RANK = "stepwise_rollup_enabled", "streaming_rank_enabled"
OPERATORS = {ROLLUP: "RollupExec", RANK: "RankExec"}
# With this the grouping sets see the table's own rows.
DIRECT = {"push_aggregation_through_join": False}
MEASURES = "count(*), count(qty), sum(qty), sum(price), avg(weight), min(tag), max(depot)"
NUMBERS = "row_number() OVER w, rank() OVER w, dense_rank() OVER w"


def grouped(sets, keys="tag, depot, qty", measures=MEASURES, source="lines"):
    return f"SELECT {keys}, grouping({keys}), {measures} FROM {source} GROUP BY {sets}"


def ranked(window, keys, source="lines"):
    return f"SELECT {keys}, {NUMBERS} FROM {source} WINDOW w AS ({window})"


# Each with whether the shortcut fits it.
CASES = {
    ROLLUP: {
        "keys with NULLs of their own": (grouped("ROLLUP (tag, depot, qty)"), True),
        "a key of every set": (grouped("tag, ROLLUP (depot, qty)"), True),
        "two keys a step": (grouped("GROUPING SETS ((tag, depot, qty), (qty))"), True),
        "a set twice": (grouped("GROUPING SETS ((tag), (tag), (), ())", "tag"), True),
        "keys of other types": (grouped("ROLLUP (weight, price)", "weight, price"), True),
        "no measure": ("SELECT tag, depot FROM lines GROUP BY ROLLUP (tag, depot)", True),
        "an empty table": (grouped("ROLLUP (ord)", "ord", "count(*), sum(qty)", "nothing"), True),
        "no row passes": (grouped("ROLLUP (tag)", "tag", source="lines WHERE id % 2 = 5"), True),
        "a cube": (grouped("CUBE (tag, depot, qty)"), False),
        "sets that widen": (grouped("GROUPING SETS ((tag), (tag, qty))", "tag, qty"), False),
        "DISTINCT": (grouped("ROLLUP (tag)", "tag", "count(DISTINCT qty), sum(id)"), False),
        "FILTER": (grouped("ROLLUP (tag)", "tag", "sum(qty) FILTER (WHERE id > 9)"), False),
    },
    RANK: {
        "ties and NULLs": (ranked("PARTITION BY tag, depot ORDER BY qty", "tag, depot, qty"), True),
        "NULLs first": (
            ranked("PARTITION BY ord ORDER BY tag DESC NULLS FIRST, price", "ord, tag, price"),
            True,
        ),
        "equal values in neighbouring groups": (
            ranked("PARTITION BY ord ORDER BY ord / 10", "ord"),
            True,
        ),
        "one group": (ranked("ORDER BY qty", "qty"), True),
        "groups of one": (ranked("PARTITION BY id ORDER BY qty", "id"), True),
        "no order": ("SELECT ord, row_number() OVER (PARTITION BY ord) FROM lines", True),
        "no keys": ("SELECT row_number() OVER () FROM lines", True),
        "an empty table": (ranked("PARTITION BY ord ORDER BY qty", "ord", "nothing"), True),
        "floats": (ranked("PARTITION BY tag ORDER BY weight", "tag, weight"), False),
        "beside another function": (
            "SELECT id, rank() OVER w, sum(qty) OVER w FROM lines WINDOW w AS (ORDER BY id)",
            False,
        ),
    },
}


@pytest.fixture(scope="module")
def places(binary, tmp_path_factory):
    scratch = tmp_path_factory.mktemp("shortcuts")
    tables = Tables(scratch / "root")
    rewrite_cases.add_tables(tables)
    tables.add("many", "SELECT i AS id, i // 3 AS third, i % 7 AS day FROM range(130000) t(i)")
    with serve(binary, scratch, tables, session=DIRECT) as places:
        yield places


@pytest.mark.parametrize(("rule", "case"), [(rule, case) for rule in CASES for case in CASES[rule]])
def test_the_answer_is_the_same_on_and_off(places, rule, case):
    sql, fits = CASES[rule][case]
    assert (OPERATORS[rule] in places[NODE].explain(sql)) == fits
    places[NODE].check(sql, **{rule: False})
    places[NODE].check(sql, batch_size=23)
    places[PARTITIONED].check(sql)


@pytest.mark.parametrize("rule", CASES)
def test_workers_take_the_shortcut_unless_it_is_off(places, rule):
    (sql, _), *_ = CASES[rule].values()
    [(plan,)], _ = places[PARTITIONED].run(f"EXPLAIN ANALYZE {sql}")
    figures = plan.split(OPERATORS[rule])[1].splitlines()[1]
    assert "Output:" in figures and "Output: 0 rows" not in figures
    assert OPERATORS[rule] not in places[PARTITIONED].explain(sql, **{rule: False})


@pytest.mark.parametrize("session", [{}, {"query_max_memory_per_node": "16MB"}])
def test_a_rollup_of_too_many_groups_to_keep(places, session):
    """The first set does not shrink its rows, and the limit leaves no room to keep it."""
    sets = grouped(
        "ROLLUP (day, third, id)", "day, third, id", "count(*) AS n, sum(id) AS s", "many"
    )
    totals = "count(*), sum(n), sum(s), sum(n * day), sum(third), sum(id)"
    places[NODE].check(
        f"SELECT g, {totals} FROM ({sets}) t (day, third, id, g, n, s) GROUP BY g", **session
    )
