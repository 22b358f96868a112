"""The optimizer's rules change no answer, and each obeys its switch."""

import re
from itertools import permutations

import pytest

import join_graphs
import rewrite_cases
from bench.order_queries import joined_in_order
from differential import BROADCAST, NODE, PARTITIONED, Tables, seeds, serve
from rewrite_cases import CASES

ALL_OFF = dict.fromkeys(CASES, False) | {"join_reordering_strategy": "NONE"}
SALES = 20_000


@pytest.fixture(scope="module")
def places(binary, tmp_path_factory):
    scratch = tmp_path_factory.mktemp("optimizer")
    tables = Tables(scratch / "root")
    join_graphs.add_tables(tables)
    rewrite_cases.add_tables(tables)
    sales = f"""
        SELECT i AS id, (i % 2000)::integer AS buyer, (i * 7 % 300)::integer AS product,
               (i % 11)::integer AS amount
        FROM range({SALES}) t(i)"""
    tables.add("sales", sales, files=2)
    buyers = "SELECT i::integer AS buyer, (i % 50)::integer AS town FROM range(2000) t(i)"
    tables.add("buyers", buyers)
    tables.add("products", "SELECT i::integer AS product, i % 9 AS shelf FROM range(300) t(i)")
    tables.add("towns", "SELECT i::integer AS town, i % 25 AS county FROM range(50) t(i)")
    with serve(binary, scratch, tables) as places:
        yield places


@pytest.fixture
def node(places):
    return places[NODE]


def off(rule):
    return {rule: ALL_OFF[rule]}


def on_and_off(place, rule, sql):
    """Checks the answer both ways, and gives both plans."""
    place.check(sql)
    place.check(sql, **off(rule))
    return place.explain(sql), place.explain(sql, **off(rule))


def scans(plan):
    return re.findall(r"ScanExec: files\.s\.(\w+)", plan)


def scan_of(table, plan):
    [line] = re.findall(rf"ScanExec: files\.s\.{table}\b.*", plan)
    return line


# Answers


# One of each size.
@pytest.mark.parametrize("seed", seeds(13))
def test_a_random_join_graph_is_the_same_with_every_rule_on_and_off(places, seed):
    sql = join_graphs.generate(seed)
    places[NODE].check(sql, **ALL_OFF, enable_dynamic_filtering=False)
    places[NODE].check(sql)
    distribution = ("AUTOMATIC", "PARTITIONED", "BROADCAST")[seed % 3]
    places[PARTITIONED].check(sql, join_distribution_type=distribution)


@pytest.mark.parametrize(("rule", "case"), [(rule, case) for rule in CASES for case in CASES[rule]])
def test_an_edge_of_a_rule_is_the_same_on_and_off(places, rule, case):
    sql = CASES[rule][case]
    # A dynamic filter could hide the rows that a wrong rewrite would fail on.
    places[NODE].check(sql, **off(rule), enable_dynamic_filtering=False)
    places[NODE].check(sql, enable_dynamic_filtering=False, batch_size=50)
    places[PARTITIONED].check(sql, join_distribution_type="AUTOMATIC")


@pytest.mark.parametrize("place", [NODE, PARTITIONED])
def test_each_use_of_a_cte_draws_its_own_random_numbers(places, place):
    sql = """
        WITH t AS (SELECT product, max(random()) AS r FROM sales GROUP BY product)
        SELECT count(*), count_if(a.r = b.r) FROM t a JOIN t b USING (product)"""
    assert places[place].run(sql)[0] == [(300, 0)]


def test_a_random_filter_is_not_carried_through_a_key(node):
    # Applied on both sides, it would keep a quarter. The bounds are nine deviations out.
    sql = """
        SELECT count(*) FROM (SELECT * FROM buyers WHERE buyer + random() < buyer + 0.5e0) a
        JOIN buyers b USING (buyer)"""
    [(kept,)], _ = node.run(sql)
    assert 800 < kept < 1200


# Join order

CONDITIONS = {
    ("sales", "buyers"): "sales.buyer = buyers.buyer",
    ("sales", "products"): "sales.product = products.product",
    ("buyers", "towns"): "buyers.town = towns.town",
}


def four_tables(order):
    joined = joined_in_order(order, CONDITIONS)
    return f"SELECT sum(amount * shelf + county) FROM {joined} WHERE county = 3"


def test_every_written_order_gets_the_same_plan(node):
    orders = permutations(["sales", "buyers", "products", "towns"])
    plans = {order: node.explain(four_tables(order)) for order in orders}
    assert len({tuple(scans(plan)) for plan in plans.values()}) == 1
    assert all(plan.count("HashJoinExec") == 3 for plan in plans.values())


def test_the_selective_join_comes_first_unless_reordering_is_off(node):
    sql = four_tables(["sales", "products", "buyers", "towns"])
    plans = on_and_off(node, "join_reordering_strategy", sql)
    reordered, written = (re.findall(r"HashJoinExec: .*?on=\[\(([a-z]+)", plan) for plan in plans)
    assert written == ["town", "buyer", "product"]
    assert reordered.index("buyer") < reordered.index("town")


@pytest.mark.parametrize("strategy", ["AUTOMATIC", "NONE"])
@pytest.mark.parametrize("tables", ["sales JOIN products", "products JOIN sales"])
def test_the_smaller_side_is_built(node, strategy, tables):
    sql = f"SELECT sum(amount * shelf) FROM {tables} USING (product)"
    assert scans(node.explain(sql, join_reordering_strategy=strategy)) == ["products", "sales"]


def test_a_build_side_is_broadcast_only_below_the_size_limit(places):
    def mode(distribution, **session):
        sql = "SELECT sum(amount * shelf) FROM sales JOIN products USING (product)"
        plan = places[BROADCAST].explain(sql, join_distribution_type=distribution, **session)
        [found] = re.findall(r"HashJoinExec: mode=(\w+)", plan)
        return found

    assert mode("AUTOMATIC") == "CollectLeft"
    assert mode("AUTOMATIC", join_max_broadcast_table_size="100B") == "Partitioned"
    assert mode("PARTITIONED") == "Partitioned"
    assert mode("BROADCAST") == "CollectLeft"


# Each rule fires when it is on, and only then


def test_a_semi_join_becomes_an_inner_join_that_opens_a_better_order(node):
    # The keys span both tables, so as a semi join it must wait for their large join.
    sql = """
        SELECT sum(a.id * b.amount) FROM sales a JOIN sales b ON a.buyer = b.buyer
        WHERE EXISTS (SELECT 1 FROM towns t WHERE t.county = a.id AND t.town = b.product)"""
    on, without = on_and_off(node, "rewrite_filtering_semi_join_to_inner_join", sql)
    assert "Semi" not in on
    assert "Semi" in without


@pytest.mark.parametrize("function", ["rank", "row_number"])
def test_a_filter_on_a_ranking_becomes_a_top_n(node, function):
    sql = f"""
        SELECT id, r
        FROM (SELECT id, {function}() OVER (PARTITION BY product ORDER BY id) AS r FROM sales)
        WHERE r <= 2"""
    on, without = on_and_off(node, "optimize_top_n_ranking", sql)
    assert "GroupTopExec" in on
    assert "GroupTopExec" not in without


DIFFERING = """
    SELECT count(*) FROM sales a
    WHERE {test} (SELECT 1 FROM sales b WHERE a.{key} = b.{key} AND a.amount <> b.amount)"""


@pytest.mark.parametrize("test", ["EXISTS", "NOT EXISTS"])
def test_a_search_for_a_differing_row_becomes_an_aggregate(node, test):
    sql = DIFFERING.format(test=test, key="buyer")
    on, without = on_and_off(node, "transform_self_join_to_aggregates", sql)
    assert "min(" in on
    assert "max(" in on
    assert "min(" not in without


def test_a_search_by_a_unique_key_stays_a_join(node):
    assert "min(" not in node.explain(DIFFERING.format(test="EXISTS", key="id"))


@pytest.mark.parametrize("place", [NODE, PARTITIONED])
def test_a_repeated_aggregation_is_computed_once(places, place):
    sql = """
        WITH t AS (SELECT product, sum(amount) AS total FROM sales GROUP BY product)
        SELECT a.product, b.total FROM t a JOIN t b ON a.total = b.total + 1"""
    on, without = on_and_off(places[place], "cte_reuse_enabled", sql)
    assert "SharingExec" in on
    assert "SharingExec" not in without
    assert places[place].check(sql)["processedRows"] == SALES
    assert places[place].check(sql, cte_reuse_enabled=False)["processedRows"] == 2 * SALES


@pytest.mark.parametrize("kind", ["INNER", "LEFT"])
def test_an_aggregation_goes_below_a_join(node, kind):
    sql = f"""
        SELECT shelf, sum(amount), count(*), max(buyer)
        FROM sales s {kind} JOIN products p ON s.product = p.product GROUP BY shelf"""
    on, without = on_and_off(node, "push_aggregation_through_join", sql)
    assert on.count("AggregateExec") > without.count("AggregateExec")


def test_an_aggregation_that_would_not_shrink_its_input_stays_above(node):
    sql = "SELECT shelf, sum(amount) FROM sales s JOIN products p ON s.id = p.product GROUP BY 1"
    on, without = on_and_off(node, "push_aggregation_through_join", sql)
    assert on.count("AggregateExec") == without.count("AggregateExec")


def test_an_or_across_tables_filters_each_of_them(node):
    sql = """
        SELECT count(*) FROM sales JOIN buyers USING (buyer) JOIN towns USING (town)
        WHERE amount = 7 AND county = 3 OR amount = 8 AND county = 4"""
    on, without = on_and_off(node, "derive_predicates", sql)
    assert re.search(r"amount@\d+ (=|IN)", scan_of("sales", on))
    assert re.search(r"county@\d+ (=|IN)", scan_of("towns", on))
    assert "amount@" not in scan_of("sales", without)
    assert "county@" not in scan_of("towns", without)


def test_a_filter_is_carried_through_join_keys(node):
    sql = """
        SELECT sum(amount * town)
        FROM sales JOIN (SELECT * FROM buyers WHERE buyer < 17) b USING (buyer)"""
    on, without = on_and_off(node, "derive_predicates", sql)
    assert "< 17" in scan_of("sales", on)
    assert "< 17" not in scan_of("sales", without)


@pytest.mark.parametrize(
    "select", ["DISTINCT product", "row_number() OVER () AS product"], ids=["distinct", "window"]
)
def test_what_a_limit_would_stop_is_not_shared(node, select):
    sql = f"""
        WITH t AS (SELECT {select} FROM sales)
        (SELECT product FROM t LIMIT 1) UNION ALL (SELECT product FROM t LIMIT 1)"""
    assert "SharingExec" not in node.explain(sql)


def test_an_aggregate_of_many_nested_steps_is_planned(node):
    steps = [
        f"t{n + 1} AS (SELECT CASE WHEN x > {n} THEN x - 1 ELSE x END AS x FROM t{n})"
        for n in range(20)
    ]
    first = "t0 AS (SELECT CAST(town AS double) AS x FROM towns)"
    node.check(f"WITH {first}, {', '.join(steps)} SELECT sum(x) FROM t20")


def test_a_constant_key_does_not_pass_for_an_order(node):
    sql = "SELECT amount, id, sum(buyer) FROM sales WHERE amount = 7 GROUP BY amount, id"
    node.check(sql)
    assert "PartiallySorted" not in node.explain(sql)


@pytest.mark.parametrize(
    ("condition", "has_a_key"),
    [
        ("(s.buyer = b.buyer AND amount = 3) OR (product < 9 AND s.buyer = b.buyer)", True),
        ("(s.buyer = b.buyer AND amount = 3) OR s.buyer = b.buyer", True),
        ("(nullif(s.buyer, 7) = b.buyer AND amount = 3) OR nullif(s.buyer, 7) = b.buyer", True),
        ("(s.buyer = b.buyer AND amount = 3) OR (s.buyer = b.town AND amount = 4)", False),
    ],
)
def test_a_correlation_that_every_alternative_repeats_is_a_key(node, condition, has_a_key):
    count = f"SELECT count(*) FROM sales s WHERE {condition}"
    sql = f"SELECT buyer, ({count}) FROM buyers b WHERE buyer < 60"
    node.check(sql)
    assert ("WindowAggExec" not in node.explain(sql)) == has_a_key
