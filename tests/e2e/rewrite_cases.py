"""Queries at the edges of each rewrite, by its session property, and the tables that they read."""

from differential import duckdb_only

_TABLES = {
    # About twenty lines an order. Some orders have one depot, one has none, and one has no number.
    "lines": """
        SELECT i AS id, nullif(i % 100, 99)::integer AS ord, nullif(i % 37, 36)::integer AS item,
               CASE WHEN i % 100 = 7 OR i % 13 = 0 THEN NULL
                    WHEN i % 4 = 0 THEN 1 ELSE i % 3 END::integer AS depot,
               nullif(i * 7 % 11, 10)::integer AS qty, (i % 17 * 1.25)::decimal(9, 2) AS price,
               i % 9 / 4e0 AS weight, ['x', 'y', 'X', NULL][1 + i // 100 % 4] AS tag
        FROM range(2000) t(i)""",
    # Ten orders come twice, and twenty have no lines.
    "orders": """
        SELECT nullif(i % 120, 50)::integer AS ord, nullif(i % 7, 6)::integer AS shop,
               (i % 5)::integer AS rating
        FROM range(130) t(i)""",
    "shops": "SELECT i::integer AS shop, ['n', 's', NULL][1 + i % 3] AS zone FROM range(5) t(i)",
    "items": "SELECT i::integer AS item, (i % 4)::integer AS size FROM range(40) t(i)",
    "nothing": "SELECT 1 AS ord, 1 AS depot, 1 AS qty WHERE false",
    # Rows with `k` 0 make division, casts and sums fail. A join to `safe` removes them.
    "risky": """
        SELECT i AS id, (i % 10)::integer AS k, (i % 10)::integer AS x,
               if(i % 10 = 0, 'none', (i % 10)::varchar) AS digits,
               if(i % 10 = 0, 9223372036854775807, i) AS large,
               if(i % 10 = 0, repeat('9', 38), '1')::decimal(38, 0) AS vast
        FROM range(400) t(i)""",
    # Large and unselective, so that an optimizer would rather join it last.
    "safe": "SELECT (1 + i % 9)::integer AS k, (i % 3)::integer AS y FROM range(180) t(i)",
    "one": "SELECT 5 AS n",
}


def add_tables(tables):
    for name, select in _TABLES.items():
        tables.add(name, select, files=1 if name in ("nothing", "one") else 2)


# DuckDB is free to move a cast that fails, so it is asked for one that cannot.
_NUMBER = f"{duckdb_only('TRY_')}CAST(r.digits AS integer)"
_GUARDED = "risky r JOIN safe s ON r.k = s.k"

_JOIN_ORDER = {
    "a cross product that later conditions link": """
        SELECT count(*), sum(qty) FROM shops s, items i, orders o, lines l
        WHERE s.shop = o.shop AND o.ord = l.ord AND l.item = i.item AND size = 1""",
    "tables that nothing links": """
        SELECT zone, count(*) FROM orders o, items i, shops s
        WHERE o.shop = s.shop AND size = 0 GROUP BY 1""",
    "a condition on three tables": """
        SELECT count(*) FROM lines l JOIN orders o ON l.ord = o.ord
        JOIN items i ON l.qty + o.rating = i.item""",
    "an inner join on a padded column": """
        SELECT count(*), count(l.id) FROM orders o LEFT JOIN lines l ON o.ord = l.ord
        JOIN items i ON coalesce(l.item, 0) = i.item WHERE size = 0""",
    "a full join in the middle": """
        SELECT count(*), count(l.id), count(o.ord) FROM lines l FULL JOIN orders o ON l.ord = o.ord
        JOIN shops s ON coalesce(o.shop, 1) = s.shop""",
    "keys that match NULL beside keys that do not": """
        SELECT count(*) FROM lines l JOIN orders a ON l.ord IS NOT DISTINCT FROM a.ord
        JOIN orders b ON a.ord IS NOT DISTINCT FROM b.ord AND a.shop = b.shop""",
    "an empty table": "SELECT count(*) FROM lines JOIN orders USING (ord) JOIN nothing USING (ord)",
    "a key that can fail": f"SELECT count(*) FROM {_GUARDED} JOIN one ON {_NUMBER} = n",
    "a term that can fail": f"SELECT count(*) FROM {_GUARDED} JOIN one ON 10 / r.x >= n",
}

_SEMI_JOIN = {
    "repeated and NULL keys on both sides": """
        SELECT ord, shop FROM orders WHERE ord IN (SELECT ord FROM lines WHERE qty = 3)""",
    "a key that two tables share": """
        SELECT l.id FROM lines l JOIN orders o ON l.ord = o.ord
        WHERE o.ord IN (SELECT rating FROM orders WHERE shop = 1)""",
    "two keys": """
        SELECT l.id FROM lines l JOIN orders o ON l.ord = o.ord
        WHERE EXISTS (SELECT 1 FROM orders p WHERE p.rating = l.qty AND p.shop = o.shop)""",
    "a term that is no key": """
        SELECT l.id FROM lines l JOIN items i ON l.item = i.item
        WHERE EXISTS (SELECT 1 FROM orders o WHERE o.shop = l.ord AND o.rating > i.size)""",
    "keys that are equal only once cast": """
        SELECT l.id FROM lines l JOIN items i ON l.item = i.item
        WHERE l.ord IN (SELECT CAST(floor(weight) AS integer) FROM lines)""",
    "under OR": """
        SELECT o.ord FROM orders o JOIN shops s ON o.shop = s.shop
        WHERE zone = 'n' OR o.ord IN (SELECT qty FROM lines)""",
    "an empty subquery": """
        SELECT count(*) FROM lines JOIN items USING (item)
        WHERE ord IN (SELECT ord FROM nothing)""",
    "a key that can fail": f"""
        SELECT count(*) FROM {_GUARDED} WHERE {_NUMBER} IN (SELECT n FROM one)""",
}


def _ranked(window, keep, columns="ord, qty, r", source="lines"):
    return f"SELECT {columns} FROM (SELECT *, {window} AS r FROM {source}) WHERE {keep}"


_BY_ORDER = "OVER (PARTITION BY ord ORDER BY qty)"
_TOP_N = {
    "ties under rank": _ranked(f"rank() {_BY_ORDER}", "r <= 3", "id, r"),
    "ties under row_number": _ranked(f"row_number() {_BY_ORDER}", "r < 4"),
    "dense_rank": _ranked(f"dense_rank() {_BY_ORDER}", "r <= 2", "id, r"),
    "NULLs first and descending": _ranked(
        "rank() OVER (PARTITION BY tag, depot ORDER BY qty DESC NULLS FIRST, price)", "5 >= r"
    ),
    "no partitions": _ranked("rank() OVER (ORDER BY tag, weight DESC)", "r = 1", "id"),
    "no order": _ranked("row_number() OVER (PARTITION BY ord)", "r <= 2", "ord, r"),
    "a lower bound too": _ranked(f"rank() {_BY_ORDER}", "r BETWEEN 3 AND 6 AND tag = 'x'"),
    "a bound under OR": _ranked(f"rank() {_BY_ORDER}", "r <= 1 OR qty = 9"),
    "a bound of zero": _ranked(f"rank() {_BY_ORDER}", "r <= 0"),
    "the greatest bound": _ranked(f"rank() {_BY_ORDER}", "r <= 9223372036854775807", "count(*)"),
    "beside a window that needs every row": _ranked(
        f"count(*) OVER (PARTITION BY ord) AS n, cume_dist() {_BY_ORDER} AS c, rank() {_BY_ORDER}",
        "r <= 2",
        "id, n, c",
    ),
    "an empty table": _ranked(f"rank() {_BY_ORDER}", "r <= 2", source="nothing"),
}


def _differing(test, condition, outer="lines", inner="lines"):
    return (
        f"SELECT a.ord, count(*) FROM {outer} a WHERE {test} "
        f"(SELECT 1 FROM {inner} b WHERE a.ord = b.ord AND {condition}) GROUP BY 1"
    )


_SELF_JOIN = {
    "NULL keys and values under EXISTS": _differing("EXISTS", "a.depot <> b.depot"),
    "NULL keys and values under NOT EXISTS": _differing("NOT EXISTS", "b.depot <> a.depot"),
    "text, with two keys": _differing("NOT EXISTS", "a.depot = b.depot AND a.tag <> b.tag"),
    "a filter on the inner side": _differing("EXISTS", "a.depot <> b.depot AND b.qty = 2"),
    "another table and column": _differing("EXISTS", "a.rating <> b.depot", outer="orders"),
    "two differences": _differing("EXISTS", "a.depot <> b.depot AND a.qty <> b.qty AND b.id < 300"),
    "IS DISTINCT FROM": _differing("EXISTS", "a.depot IS DISTINCT FROM b.depot"),
    "an empty inner side": _differing("NOT EXISTS", "a.depot <> b.depot", inner="nothing"),
    "a value that can fail": """
        SELECT count(*) FROM safe s
        WHERE EXISTS (SELECT 1 FROM risky r WHERE r.k = s.k AND 10 / r.x <> s.y)""",
}

_TOTALS = """WITH t AS (
    SELECT ord, sum(qty) AS total, count(*) AS n, max(tag) AS tag FROM lines GROUP BY ord)"""
_REUSE = {
    "other columns in each use": f"{_TOTALS} SELECT a.total, b.tag FROM t a JOIN t b USING (ord)",
    "other filters in each use": f"""{_TOTALS}
        SELECT ord, total FROM t WHERE ord < 5 UNION ALL SELECT ord, n FROM t WHERE tag = 'y'""",
    "a join that narrows only one use": f"""{_TOTALS}
        SELECT sum(total) FROM t JOIN one ON ord = one.n UNION ALL SELECT sum(total) FROM t""",
    "in a scalar subquery": f"{_TOTALS} SELECT ord FROM t WHERE total = (SELECT max(total) FROM t)",
    "a use that stops early": f"""{_TOTALS}
        SELECT count(*) FROM (SELECT * FROM t LIMIT 1) UNION ALL SELECT sum(n) FROM t""",
    "a use that is never read": f"""{_TOTALS}
        SELECT n FROM t JOIN nothing USING (ord) UNION ALL SELECT n FROM t""",
    "one within another": f"""{_TOTALS}, u AS (SELECT total, count(*) AS n FROM t GROUP BY total)
        SELECT t.ord, a.n, b.n FROM t JOIN u a ON t.total = a.total
        LEFT JOIN u b ON t.total = b.total + 1""",
    "a window": """
        WITH w AS (SELECT id, ord, row_number() OVER (PARTITION BY ord ORDER BY id) AS r FROM lines)
        SELECT a.id, b.id FROM w a LEFT JOIN w b ON a.ord = b.ord AND a.r = b.r + 1""",
    "subplans that differ in a constant": """
        SELECT * FROM (SELECT ord, sum(qty + 1) FROM lines WHERE depot = 1 GROUP BY ord) a
        JOIN (SELECT ord, sum(qty + 1) FROM lines WHERE depot = 2 GROUP BY ord) b USING (ord)""",
    "an empty table": """
        WITH t AS (SELECT count(*) AS n, max(qty) AS m FROM nothing)
        SELECT a.n, b.m FROM t a, t b""",
    "rows that fail, and that each use filters out": """
        WITH t AS (SELECT k, sum(10 / x) AS total FROM risky GROUP BY k)
        SELECT total FROM t WHERE k = 1 UNION ALL SELECT total FROM t WHERE k > 4""",
}

_MEASURES = "count(*), count(qty), sum(qty), sum(price), sum(weight), min(tag), max(depot)"
_AGGREGATION = {
    "keys that repeat on both sides": f"""
        SELECT shop, {_MEASURES} FROM lines JOIN orders USING (ord) GROUP BY shop""",
    "the padded side of a left join": f"""
        SELECT o.ord, {_MEASURES} FROM orders o LEFT JOIN lines l ON o.ord = l.ord GROUP BY 1""",
    "the kept side of a left join": f"""
        SELECT shop, {_MEASURES} FROM lines l LEFT JOIN orders o ON o.ord = l.ord GROUP BY 1""",
    "a padded value that is not NULL": """
        SELECT o.ord, sum(coalesce(qty, 5)), count(1)
        FROM orders o LEFT JOIN lines l ON o.ord = l.ord GROUP BY 1""",
    "measures of both sides": """
        SELECT depot, sum(qty), sum(rating), count(shop) FROM lines JOIN orders USING (ord)
        GROUP BY 1""",
    "a term that is no key": """
        SELECT shop, sum(qty) FROM lines l JOIN orders o ON l.ord = o.ord AND depot < rating
        GROUP BY 1""",
    "DISTINCT and FILTER": """
        SELECT shop, count(DISTINCT qty), sum(qty) FILTER (WHERE rating > 1)
        FROM lines JOIN orders USING (ord) GROUP BY 1""",
    "a rollup": """
        SELECT shop, depot, count(*), sum(qty) FROM lines JOIN orders USING (ord)
        GROUP BY ROLLUP (shop, depot)""",
    "no groups and no match": f"""
        SELECT {_MEASURES} FROM lines l JOIN orders o ON l.ord = o.ord + 1000""",
    "a measure that can fail": f"SELECT y, sum(10 / x), max({_NUMBER}) FROM {_GUARDED} GROUP BY y",
    "a bigint sum that can overflow": f"SELECT y, sum(large) FROM {_GUARDED} GROUP BY y",
    "a decimal sum that can overflow": f"SELECT y, sum(vast) FROM {_GUARDED} GROUP BY y",
}


def _counted(kind, on="true", where="true"):
    return (
        "SELECT count(*), count(l.id), count(o.rating), sum(l.id) "
        f"FROM lines l {kind} JOIN orders o ON l.ord = o.ord AND ({on}) WHERE {where}"
    )


_EITHER = "qty = 1 AND shop = 2 OR qty = 3 AND shop = 4"
_PREDICATES = {
    "an OR across tables": _counted("INNER", where=_EITHER),
    "a branch that leaves a table free": _counted("INNER", where=f"{_EITHER} OR rating = 0"),
    "a negated OR": _counted("INNER", where=f"NOT ({_EITHER})"),
    "an OR in a left join's condition": _counted("LEFT", on=_EITHER),
    "an OR that padded rows pass": _counted(
        "LEFT", where="qty = 1 AND shop IS NULL OR qty = 3 AND shop = 4"
    ),
    "a bound in a full join's condition": _counted("FULL", on="l.ord < 9"),
    "a bound on the padded side's key": _counted("LEFT", on="o.ord < 9"),
    "a NULL test of a key": _counted("LEFT", where="o.ord IS NULL OR o.ord = 3"),
    "a bound beside NOT IN": """
        SELECT ord FROM orders WHERE ord > 90 AND ord NOT IN (SELECT ord FROM lines)""",
    "a bound beside NOT EXISTS": """
        SELECT ord FROM orders o
        WHERE NOT EXISTS (SELECT 1 FROM lines l WHERE l.ord = o.ord AND l.ord < 20)""",
    "a branch that can fail": f"""
        SELECT count(*) FROM {_GUARDED} WHERE y = 1 AND 10 / x > 2 OR y = 2 AND {_NUMBER} = 7""",
}

CASES = {
    "join_reordering_strategy": _JOIN_ORDER,
    "rewrite_filtering_semi_join_to_inner_join": _SEMI_JOIN,
    "optimize_top_n_ranking": _TOP_N,
    "transform_self_join_to_aggregates": _SELF_JOIN,
    "cte_reuse_enabled": _REUSE,
    "push_aggregation_through_join": _AGGREGATION,
    "derive_predicates": _PREDICATES,
}
