"""Tables, materialized views of them, and queries that each must and must not answer."""

import random
from typing import NamedTuple

from lake_catalog import numbers


def orders(count, start=0):
    """Floats are quarters, so that their sums are exact in any order."""
    return f"""
        SELECT id, CAST(nullif(id % 13, 12) AS integer) AS customer,
            CAST(id % 5 AS integer) AS product, id % 4 + 1 + id / 1000 AS day,
            CAST(CASE id % 3 WHEN 0 THEN '' WHEN 1 THEN 'é' END AS varchar) AS kind,
            CASE WHEN id % 13 <> 3 THEN CAST(id % 17 - 6 AS integer) END AS amount,
            CASE WHEN id % 4 > 0 THEN CAST((id % 199 - 70) * 0.37 AS decimal(7, 2)) END AS price,
            CAST(id % 19 AS double) / 4 AS weight
        FROM (SELECT id + {start} AS id FROM {numbers(count)}) AS n"""


# Customer 2 is there twice, 10 and 11 are missing, and 40 has no orders.
CUSTOMERS = """
    SELECT id, CAST(region AS varchar) AS region, tier FROM (VALUES
        (0, 'north', 0), (1, 'north', 1), (2, 'south', 1), (2, 'north', 2), (3, 'west', 2),
        (4, NULL, 1), (5, 'south', NULL), (6, NULL, 2), (7, 'east', 1), (8, 'east', 3),
        (9, 'south', 3), (40, 'moon', 0), (NULL, 'north', 1)) AS t (id, region, tier)"""
PRODUCTS = """
    SELECT * FROM (VALUES (0, 1), (1, 1), (1, 2), (2, NULL), (3, 2), (9, 3)) AS t (id, shelf)"""
TABLES = [
    f"CREATE TABLE orders AS {orders(900)}",
    f"CREATE TABLE customers AS {CUSTOMERS}",
    f"CREATE TABLE products AS {PRODUCTS}",
]

OC = "orders o JOIN customers c ON o.customer = c.id"
P = "products p ON o.product = p.id"
STORED = """count(*) AS n, count(amount) AS amounts, sum(amount) AS total, min(price) AS low,
    max(weight) AS high, sum(price) AS paid, sum(weight) AS mass, count(weight) AS weights"""


class Case(NamedTuple):
    view: str
    served: list[str]
    missed: list[str]
    # The view may be used for these or not.
    either: tuple[str, ...] = ()


CASES = {
    "one table": Case(
        f"SELECT day, kind, customer, {STORED} FROM orders GROUP BY 1, 2, 3",
        served=[
            "SELECT count(*), count(amount), sum(amount), min(price), max(weight) FROM orders",
            "SELECT customer, kind, day, sum(amount), sum(price) FROM orders GROUP BY 1, 2, 3",
            "SELECT customer, avg(amount), avg(weight), count(amount) FROM orders GROUP BY 1",
            "SELECT count(*), count(amount), sum(amount), avg(amount) FROM orders WHERE day > 99",
            "SELECT kind, count(*) FROM orders WHERE day > 99 GROUP BY 1",
            "SELECT sum(amount), avg(amount), count(amount) FROM orders WHERE customer = 3",
            "SELECT day % 2, upper(kind), count(*) FROM orders WHERE kind IS NULL OR day = 2 "
            "GROUP BY 1, 2",
            "SELECT count(DISTINCT customer), min(day), max(kind), count(*) FROM orders",
            "SELECT DISTINCT kind, customer FROM orders",
            "SELECT sum(amount) FILTER (WHERE day = 1), count(*) FILTER (WHERE day > 9) "
            "FROM orders",
            "SELECT day, kind, grouping(day, kind), count(*) FROM orders GROUP BY CUBE (day, kind)",
            "SELECT day, count(*), sum(amount) FROM orders WHERE day > 9 GROUP BY ROLLUP (day)",
            "SELECT customer FROM orders GROUP BY 1 HAVING sum(amount) > 130",
            f"SELECT region, count(*), sum(amount) FROM {OC} GROUP BY 1",
        ],
        missed=[
            "SELECT count(*) FROM orders WHERE amount > 0",
            "SELECT product, count(*) FROM orders GROUP BY 1",
            "SELECT max(price) FROM orders",
            "SELECT sum(DISTINCT amount) FROM orders",
            "SELECT day, kind, customer, count(DISTINCT amount) FROM orders GROUP BY 1, 2, 3",
            "SELECT sum(amount) FILTER (WHERE id > 5) FROM orders",
            "SELECT day, kind, customer FROM orders",
            "SELECT count(*) FROM (SELECT day FROM orders LIMIT 100) AS t",
            "SELECT count(*) FROM orders o JOIN customers c ON o.amount = c.id",
            f"SELECT count(*) FROM {OC} WHERE o.amount > c.tier",
        ],
        either=(
            "SELECT sum(day), avg(day), count(kind), count(customer), count(NULL) FROM orders",
            "SELECT sum(1), sum(amount + 1), sum(coalesce(amount, 5)) FROM orders",
            "SELECT day, count(*) OVER (PARTITION BY kind) FROM orders",
            f"SELECT sum(tier), count(region), max(tier), avg(tier) FROM {OC}",
            f"SELECT max(60 / (customer - 10)) FROM {OC}",
            "SELECT region, count(*), count(amount), sum(amount) FROM customers c "
            "LEFT JOIN orders o ON o.customer = c.id GROUP BY 1",
            "SELECT region, count(*), sum(amount) FROM orders o "
            "LEFT JOIN customers c ON o.customer = c.id AND o.day = 1 GROUP BY 1",
            "SELECT region, count(*), sum(amount) FROM orders o "
            "FULL JOIN customers c ON o.customer = c.id GROUP BY 1",
            "SELECT count(*) FROM customers c LEFT JOIN orders o ON o.customer = c.id "
            "WHERE o.day IS NULL",
            "SELECT count(*) FROM orders WHERE customer NOT IN (SELECT id FROM customers)",
            "SELECT count(*) FROM orders o WHERE NOT EXISTS "
            "(SELECT 1 FROM customers c WHERE c.id = o.customer)",
            "SELECT count(*) FROM customers WHERE id IN (SELECT customer FROM orders)",
            "SELECT id, (SELECT count(*) FROM orders WHERE customer = c.id) FROM customers c",
            "SELECT count(*), sum(a.amount), sum(b.amount) FROM orders a JOIN orders b "
            "ON a.customer = b.customer AND a.day < b.day WHERE a.customer < 2",
            "SELECT day, count(*) FROM (SELECT day FROM orders UNION ALL SELECT day FROM orders) t "
            "GROUP BY 1",
            "SELECT count(*), sum(day) FROM (SELECT DISTINCT day, kind FROM orders) AS t",
        ),
    ),
    "a join": Case(
        f"SELECT day, region, product, {STORED} FROM {OC} GROUP BY 1, 2, 3",
        served=[
            f"SELECT region, sum(amount), count(*) FROM {OC} WHERE day >= 2 GROUP BY 1",
            "SELECT x.region, min(y.price) FROM customers x, orders y WHERE x.id = y.customer "
            "GROUP BY 1",
            f"SELECT count(*), sum(amount), avg(amount) FROM {OC} WHERE region = 'moon'",
            f"SELECT count(*), sum(amount), avg(amount) FROM {OC} WHERE region = 'west'",
            f"SELECT day, count(*) FROM {OC} WHERE region IS NULL GROUP BY 1",
            f"SELECT day, count(*) FROM {OC} WHERE region = 'east' OR day = 1 GROUP BY 1",
            f"SELECT region, day, sum(price) FROM {OC} GROUP BY ROLLUP (region, day)",
            f"SELECT shelf, region, sum(amount), count(*) FROM {OC} JOIN {P} GROUP BY 1, 2",
            f"SELECT shelf, count(*) FROM orders o JOIN {P} JOIN customers c ON c.id = o.customer "
            "WHERE shelf = 2 GROUP BY 1",
            f"SELECT count(DISTINCT region), count(*) FROM {OC}",
            f"WITH t AS (SELECT region AS r, amount AS a FROM {OC}) SELECT r, sum(a) FROM t "
            "GROUP BY 1",
        ],
        missed=[
            "SELECT day, count(*) FROM orders GROUP BY 1",
            "SELECT region, count(*) FROM customers GROUP BY 1",
            f"SELECT tier, count(*) FROM {OC} GROUP BY 1",
            f"SELECT count(*) FROM {OC} WHERE c.id = 2",
            f"SELECT count(*) FROM {OC} AND o.product = c.tier",
            "SELECT region, count(*) FROM orders o JOIN customers c ON o.product = c.id GROUP BY 1",
            "SELECT count(*) FROM orders o JOIN customers c ON o.customer = c.tier",
            "SELECT count(*) FROM orders o JOIN customers c ON o.customer <= c.id",
            "SELECT count(*) FROM orders o JOIN customers c "
            "ON o.customer IS NOT DISTINCT FROM c.id",
            "SELECT count(*) FROM orders o JOIN products c ON o.customer = c.id",
            "SELECT region, count(*) FROM orders, customers GROUP BY 1",
            "SELECT count(*) FROM orders WHERE customer IN (SELECT id FROM customers)",
            *(
                f"SELECT region, count(*) FROM {OC.replace('JOIN', f'{side} JOIN')} GROUP BY 1"
                for side in ("LEFT", "RIGHT", "FULL")
            ),
        ],
        either=(
            f"SELECT shelf, count(*), sum(amount) FROM {OC} LEFT JOIN {P} GROUP BY 1",
            f"SELECT shelf, count(*), count(amount), sum(amount) FROM {OC} RIGHT JOIN {P} "
            "GROUP BY 1",
            f"SELECT shelf, count(*), count(amount) FROM {OC} FULL JOIN {P} GROUP BY 1",
            f"SELECT shelf, count(*), sum(amount) FROM products p LEFT JOIN ({OC}) "
            "ON o.product = p.id AND region = 'east' GROUP BY 1",
            f"SELECT shelf, one, count(*) FROM products p LEFT JOIN (SELECT product, 1 AS one "
            f"FROM {OC}) o ON o.product = p.id GROUP BY 1, 2",
            f"SELECT r, count(*) FROM products p LEFT JOIN (SELECT product, "
            f"coalesce(region, 'none') AS r FROM {OC}) o ON o.product = p.id GROUP BY 1",
            f"SELECT sum(shelf), count(shelf), sum(amount * shelf) FROM {OC} JOIN {P}",
            f"SELECT d.region, count(*) FROM {OC} JOIN customers d ON d.id = o.product GROUP BY 1",
            f"SELECT d.region, count(*) FROM {OC} JOIN customers d ON d.id = c.id GROUP BY 1",
            f"SELECT count(*) FROM {OC} WHERE 60 / (day - 9) < -8",
            f"SELECT count(*) FROM products WHERE id NOT IN (SELECT product FROM {OC})",
            f"SELECT region, count(*) FROM {OC} CROSS JOIN UNNEST(ARRAY[1, 2]) AS u (x) GROUP BY 1",
        ),
    ),
    "filters": Case(
        f"SELECT day, region, {STORED} FROM {OC} WHERE day BETWEEN 2 AND 4 AND amount > 0 "
        "AND region <> 'east' AND product + tier > 1 GROUP BY 1, 2",
        served=[
            f"SELECT count(*), sum(amount) FROM {OC} WHERE product + tier > 1 AND {rest}"
            for rest in [
                "region <> 'east' AND amount > 0 AND day BETWEEN 2 AND 4",
                "'east' <> region AND 0 < amount AND day <= 4 AND day >= 2",
                "region = 'north' AND amount > 0 AND day = 3",
                "region IN ('north', 'south') AND amount > 0 AND day IN (2, 4)",
            ]
        ],
        missed=[
            f"SELECT count(*), sum(amount) FROM {OC} WHERE {condition}"
            for condition in [
                "region = 'north' AND amount > 0 AND day = 3",
                "region = 'north' AND amount > 0 AND day = 3 AND product + tier > 0",
                "region = 'north' AND amount > 0 AND day = 3 AND product - tier > 1",
                "region = 'north' AND amount > 0 AND (day = 3 OR product + tier > 1)",
                *(
                    f"product + tier > 1 AND {rest}"
                    for rest in [
                        "region = 'north' AND amount > 0",
                        "region = 'north' AND amount > 0 AND day BETWEEN 1 AND 4",
                        "region = 'north' AND amount > 0 AND day IN (1, 3)",
                        "region = 'north' AND amount > 0 AND day NOT BETWEEN 2 AND 4",
                        "region = 'north' AND amount >= 0 AND day = 3",
                        "region = 'north' AND amount > 3 AND day = 3",
                        "region = 'north' AND (amount > 0 OR amount IS NULL) AND day = 3",
                        "region IS NULL AND amount > 0 AND day = 3",
                        "region IS DISTINCT FROM 'east' AND amount > 0 AND day = 3",
                        "region <> 'EAST' AND amount > 0 AND day = 3",
                    ]
                ),
            ]
        ],
    ),
    "no groups": Case(
        f"SELECT o.id, day, amount, weight, region FROM {OC} WHERE weight > 1 AND tier = 1",
        served=[
            f"SELECT day, count(*), sum(amount * day) FROM {OC} WHERE tier = 1 AND weight > 1 "
            "GROUP BY 1",
            f"SELECT count(DISTINCT amount), max(o.id) FROM {OC} WHERE tier = 1 AND weight > 1",
            f"SELECT day, region FROM {OC} WHERE tier = 1 AND weight > 1 AND amount > 7",
            f"SELECT count(*) FROM {OC} WHERE tier = 1 AND weight > 1 AND region = 'moon'",
        ],
        missed=[
            f"SELECT day, region FROM {OC} WHERE tier = 1 AND weight >= 1",
            f"SELECT day, price FROM {OC} WHERE tier = 1 AND weight > 1",
            f"SELECT c.id FROM {OC} WHERE tier = 1 AND weight > 1",
            f"SELECT day FROM {OC} WHERE tier = 2 AND weight > 1",
            "SELECT day FROM orders WHERE weight > 1",
        ],
        either=(
            f"SELECT tier, count(*) FROM {OC} WHERE tier = 1 AND weight > 2 GROUP BY 1",
            f"SELECT p.id, t.region FROM products p LEFT JOIN (SELECT day, "
            f"coalesce(region, '?') AS region FROM {OC} WHERE tier = 1 AND weight > 1) t "
            "ON t.day = p.id",
        ),
    ),
    "one group of no rows": Case(
        "SELECT count(*) AS n, sum(amount) AS total FROM orders WHERE id < 0",
        served=["SELECT count(*), sum(amount) FROM orders WHERE id < 0"],
        missed=["SELECT count(*) FROM orders WHERE id <= 0"],
        either=(
            "SELECT count(*) FROM orders WHERE id < 0 GROUP BY 'a'",
            "SELECT DISTINCT 1 FROM orders WHERE id < 0",
            "SELECT max(1), count(DISTINCT 1) FROM orders WHERE id < 0",
            "SELECT shelf, count(*) FROM orders o, products WHERE o.id < 0 GROUP BY 1",
            "SELECT max(shelf), count(*) FROM orders o, products WHERE o.id < 0",
        ),
    ),
    "aggregates that do not roll up": Case(
        "SELECT day, kind, count(DISTINCT customer) AS buyers, avg(amount) AS mean, "
        "sum(DISTINCT amount) AS once, var_pop(weight) AS spread, "
        "sum(amount) FILTER (WHERE product = 1) AS part FROM orders GROUP BY 1, 2",
        served=[
            "SELECT kind, day, count(DISTINCT customer), avg(amount) FROM orders GROUP BY 1, 2",
            "SELECT day, kind, sum(DISTINCT amount), var_pop(weight) FROM orders WHERE day = 2 "
            "GROUP BY 1, 2",
        ],
        missed=[
            "SELECT day, count(DISTINCT customer) FROM orders GROUP BY 1",
            "SELECT day, avg(amount) FROM orders GROUP BY 1",
            "SELECT sum(DISTINCT amount) FROM orders",
            "SELECT day % 2, kind, avg(amount) FROM orders GROUP BY 1, 2",
            "SELECT day, kind, avg(amount) FROM orders GROUP BY ROLLUP (day, kind)",
            "SELECT day, kind, count(customer) FROM orders GROUP BY 1, 2",
            "SELECT day, kind, sum(amount) FROM orders GROUP BY 1, 2",
            "SELECT day, kind, var_samp(weight) FROM orders GROUP BY 1, 2",
            "SELECT day, kind, sum(amount) FILTER (WHERE product = 2) FROM orders GROUP BY 1, 2",
        ],
        either=(
            "SELECT sum(amount) FILTER (WHERE product = 1) FROM orders",
            "SELECT count(DISTINCT customer) FROM orders WHERE day = 9 AND kind = ''",
            "SELECT day, kind, avg(amount) FILTER (WHERE day = 1) FROM orders GROUP BY 1, 2",
            "SELECT day, kind, var_pop(weight), count(DISTINCT customer) FROM orders o "
            "JOIN products p ON o.day = p.id GROUP BY 1, 2",
        ),
    ),
    "computed keys": Case(
        "SELECT day % 2 AS odd, coalesce(kind, '') AS word, sum(amount * 2) AS twice, "
        "count(*) + 1 AS more, max(amount) AS top FROM orders GROUP BY 1, 2",
        served=["SELECT day % 2, sum(amount * 2), max(amount) FROM orders GROUP BY 1"],
        missed=[
            "SELECT day, max(amount) FROM orders GROUP BY 1",
            "SELECT day % 3, max(amount) FROM orders GROUP BY 1",
            "SELECT kind, max(amount) FROM orders GROUP BY 1",
            "SELECT max(amount) FROM orders WHERE day = 1",
            "SELECT sum(amount * 3) FROM orders",
        ],
        either=(
            "SELECT day % 2, count(*) + 1, count(*) FROM orders GROUP BY 1",
            "SELECT coalesce(kind, ''), max(amount) FROM customers c "
            "LEFT JOIN orders o ON o.day % 2 = c.id GROUP BY 1",
            "SELECT c.id, coalesce(kind, ''), max(amount) FROM customers c "
            "LEFT JOIN orders o ON o.day % 2 = c.id GROUP BY 1, 2",
        ),
    ),
    "a key that is not kept": Case(
        "SELECT day, count(*) AS n, avg(amount) AS mean FROM orders GROUP BY day, kind",
        served=[],
        missed=[
            "SELECT day, avg(amount) FROM orders GROUP BY 1",
            "SELECT kind, count(*) FROM orders GROUP BY 1",
        ],
        either=("SELECT day, count(*) FROM orders GROUP BY 1",),
    ),
    "a self-join": Case(
        "SELECT a.region, b.tier, count(*) AS n, sum(a.tier) AS total "
        "FROM customers a JOIN customers b ON a.tier = b.id GROUP BY 1, 2",
        served=[],
        missed=[
            "SELECT b.region, count(*) FROM customers a JOIN customers b ON a.tier = b.id "
            "GROUP BY 1",
            "SELECT a.region, count(*) FROM customers a JOIN customers b ON a.id = b.tier "
            "GROUP BY 1",
            "SELECT sum(b.tier) FROM customers a JOIN customers b ON a.tier = b.id",
            "SELECT count(*) FROM customers WHERE tier = id",
            "SELECT count(*) FROM customers a, customers b WHERE a.tier = a.id",
        ],
        either=(
            "SELECT a.region, sum(a.tier) FROM customers a JOIN customers b ON a.tier = b.id "
            "GROUP BY 1",
            "SELECT b.region, sum(b.tier) FROM customers a JOIN customers b ON a.id = b.tier "
            "GROUP BY 1",
        ),
    ),
    "a join on equal NULLs": Case(
        "SELECT region, count(*) AS n FROM orders o JOIN customers c "
        "ON o.customer IS NOT DISTINCT FROM c.id GROUP BY 1",
        served=[],
        missed=[f"SELECT region, count(*) FROM {OC} GROUP BY 1"],
    ),
    "a cross join": Case(
        "SELECT tier, shelf, count(*) AS n FROM customers, products GROUP BY 1, 2",
        served=[],
        missed=["SELECT count(*) FROM customers c JOIN products p ON c.id = p.id"],
        either=("SELECT tier, count(*) FROM customers JOIN products ON tier = shelf GROUP BY 1",),
    ),
}

# These are not filters and inner joins under a plain `GROUP BY`, and so answer no other query.
PARTIAL_VIEWS = [
    "SELECT day, count(*) AS n FROM orders GROUP BY 1 HAVING sum(amount) > 410",
    "SELECT day, count(*) AS n FROM orders GROUP BY 1 ORDER BY 1 LIMIT 2",
    "SELECT day, count(*) AS n FROM orders GROUP BY ROLLUP (day)",
    "SELECT day, count(*) AS n FROM (SELECT DISTINCT day, kind FROM orders) AS t GROUP BY 1",
    "SELECT * FROM (SELECT day, count(*) AS n FROM orders GROUP BY 1) AS t WHERE day + n > 227",
    "SELECT day, count(*) AS n FROM orders o LEFT JOIN customers c ON o.customer = c.id GROUP BY 1",
    "SELECT day, count(*) AS n FROM orders WHERE customer IN (SELECT id FROM customers) GROUP BY 1",
    "SELECT day FROM orders UNION ALL SELECT day FROM orders WHERE id = 1",
    "SELECT day, count(*) OVER (PARTITION BY kind) AS n FROM orders WHERE id < 9",
]

# What generated views and queries are made of, by the table that each piece needs.
KEYS = {
    "o": ["o.day", "o.kind", "o.product", "o.customer", "o.day % 2"],
    "c": ["c.region", "c.tier"],
    "p": ["p.shelf"],
}
FILTERS = {
    "o": [
        "o.day >= 2",
        "o.day > 2",
        "o.day IN (2, 3)",
        "o.day = 3",
        "o.kind IS NULL",
        "o.kind <> ''",
        "o.product < 3",
        "o.amount > 0",
        "(o.customer > 4 OR o.customer IS NULL)",
        "o.customer > 4",
    ],
    "c": ["c.region = 'north'", "c.region IS NOT NULL", "c.tier <= 2", "c.tier <> o.product"],
    "p": ["p.shelf = 2", "p.shelf IS NULL"],
}
ADDITIVE = [
    "count(*)",
    "count(o.amount)",
    "sum(o.amount)",
    "sum(o.price)",
    "min(o.price)",
    "max(o.weight)",
]
OTHERS = {
    "o": [
        "avg(o.amount)",
        "count(DISTINCT o.customer)",
        "count(o.kind)",
        "sum(o.day)",
        "max(o.day)",
        "count(*) FILTER (WHERE o.day = 2)",
    ],
    "c": ["sum(c.tier)", "min(c.region)", "count(DISTINCT c.region)"],
    "p": ["sum(p.shelf)", "max(p.shelf)"],
}
JOINS = {"c": "customers c ON o.customer = c.id", "p": P}


class Shape(NamedTuple):
    joins: dict[str, str]
    filters: list[str]
    keys: list[str]
    aggregates: list[str]
    grouping: str = "{}"

    def sql(self):
        columns = ", ".join(f"{it} AS c{n}" for n, it in enumerate(self.keys + self.aggregates))
        joins = "".join(f" {side} JOIN {JOINS[table]}" for table, side in self.joins.items())
        where = f" WHERE {' AND '.join(self.filters)}" if self.filters else ""
        groups = f" GROUP BY {self.grouping.format(', '.join(self.keys))}" if self.keys else ""
        return f"SELECT {columns} FROM orders o{joins}{where}{groups if self.aggregates else ''}"


def _pieces(pieces, joins):
    return [piece for table in ["o", *joins] for piece in pieces[table]]


def _some(chance, items, least, most):
    return chance.sample(items, min(chance.randint(least, most), len(items)))


def generate_view(chance: random.Random):
    joins = dict.fromkeys(_some(chance, list(JOINS), 0, 2), "INNER")
    filters = _some(chance, _pieces(FILTERS, joins), 0, 2)
    keys = _some(chance, _pieces(KEYS, joins), 2, 5)
    if chance.random() < 0.2:
        return Shape(joins, filters, [*keys, "o.amount", "o.price", "o.weight"], [])
    extra = _some(chance, _pieces(OTHERS, joins), 0, 1)
    return Shape(joins, filters, keys, _some(chance, ADDITIVE, 5, 6) + extra)


def generate_query(chance: random.Random, view: Shape):
    """One that the view would answer, with some changes that may or may not spoil that."""

    def rarely():
        return chance.random() < 0.15

    joins = list(view.joins) + [it for it in JOINS if it not in view.joins and rarely()]
    chance.shuffle(joins)
    sides = {it: chance.choice(["LEFT", "RIGHT", "FULL"]) if rarely() else "INNER" for it in joins}
    filters = [it for it in view.filters if not rarely()]
    on_keys = [it for it in _pieces(FILTERS, joins) if it.strip("(").split()[0] in view.keys]
    filters += _some(chance, _pieces(FILTERS, joins) if rarely() else on_keys, 0, 2)
    chance.shuffle(filters)
    keys = _some(chance, _pieces(KEYS, joins) if rarely() else view.keys, 0, 3)
    aggregates = _some(chance, view.aggregates or ADDITIVE, 1, 3)
    aggregates += _some(chance, _pieces(OTHERS, joins), 0, 1)
    is_plain = not any("%" in key for key in keys)
    grouping = chance.choice(["ROLLUP ({})", "CUBE ({})"]) if is_plain and rarely() else "{}"
    return Shape(sides, filters, keys, aggregates, grouping).sql()
