"""Bad SQL gets a name, a position and a suggestion; oversized SQL is refused at once."""

import subprocess

import pytest
from trino.exceptions import TrinoUserError

from bench import cpu


def run(cluster, sql):
    return cluster.query(sql, catalog="tpch", schema="tiny")


def failure(cluster, sql):
    with pytest.raises(TrinoUserError) as raised:
        run(cluster, sql)
    return raised.value


# Each name and position is the one that Trino 434 gives.
POSITIONS = [
    ("SELECT totalprise FROM orders", "COLUMN_NOT_FOUND", (1, 8)),
    ("SELECT 1,\n  o.nothing\nFROM orders o", "COLUMN_NOT_FOUND", (2, 3)),
    ("SELECT 'é€', nothing", "COLUMN_NOT_FOUND", (1, 14)),
    ("SELECT * FROM (SELECT 1 FROM (SELECT nothing))", "COLUMN_NOT_FOUND", (1, 38)),
    ("SELECT name FROM nation, region", "AMBIGUOUS_NAME", (1, 8)),
    ("SELECT * FROM ordrs", "TABLE_NOT_FOUND", (1, 15)),
    ("SELECT * FROM tini.orders", "SCHEMA_NOT_FOUND", (1, 15)),
    ("SELECT * FROM tcph.tiny.orders", "CATALOG_NOT_FOUND", (1, 15)),
    ("SELECT lenght('a')", "FUNCTION_NOT_FOUND", (1, 8)),
    ("SELECT 1 + 'a'", "TYPE_MISMATCH", (1, 10)),
    ("SELECT (1 + 2) * -(3) = DATE '2024-01-01'", "TYPE_MISMATCH", (1, 23)),
    ("SELECT 1, CAST(true AS date)", "TYPE_MISMATCH", (1, 11)),
    ("SELECT 1 FROM nation WHERE nationkey", "TYPE_MISMATCH", (1, 28)),
    ("SELECT name, count(*) FROM nation", "EXPRESSION_NOT_AGGREGATE", (1, 8)),
    ("SELECT name FROM nation ORDER BY 2", "INVALID_COLUMN_REFERENCE", (1, 34)),
    ("SELECT * FORM nation", "SYNTAX_ERROR", (1, 10)),
    ("SELECT name, FROM nation", "SYNTAX_ERROR", (1, 14)),
    ("SELECT * FROM WHERE a = 1", "SYNTAX_ERROR", (1, 15)),
    ("SELECT 1 +", "SYNTAX_ERROR", (1, 11)),
    ("SELECT * FROM (SELECT 1", "SYNTAX_ERROR", (1, 24)),
    ("SELECT * FROM (\n  SELECT * FROM (SELECT 1 + FROM nation)\n)", "SYNTAX_ERROR", (2, 29)),
    ("SELECT 1 2, (SELECT 3 4)", "SYNTAX_ERROR", (1, 10)),
    ("SELECT 1; SELECT 2", "SYNTAX_ERROR", (1, 9)),
    ("EXECUTE IMMEDIATE 'SELECT nothing'", "COLUMN_NOT_FOUND", (1, 27)),
    ("EXECUTE IMMEDIATE 'SELECT 1 +'", "SYNTAX_ERROR", (1, 30)),
    ("EXECUTE IMMEDIATE\n'SELECT 1,\n  nothing'", "COLUMN_NOT_FOUND", (3, 3)),
    ("EXECUTE IMMEDIATE 'SELECT ?' USING x", "EXPRESSION_NOT_CONSTANT", (1, 36)),
    ("SELECT 'open", "SYNTAX_ERROR", (1, 8)),
]


@pytest.mark.parametrize(("sql", "name", "position"), POSITIONS)
def test_an_error_has_a_name_and_a_position(cluster, sql, name, position):
    error = failure(cluster, sql)
    assert (error.error_name, error.error_location) == (name, position)


@pytest.mark.parametrize(
    ("sql", "suggestion"),
    [
        ("SELECT totalprise FROM orders", "totalprice"),
        ("SELECT o.totalprise FROM orders o", "o.totalprice"),
        ("SELECT * FROM ordrs", "orders"),
        ("DESCRIBE natoin", "nation"),
        ("SELECT * FROM tini.orders", "tiny"),
        ("SHOW SCHEMAS FROM tcph", "tpch"),
        ("SELECT lenght('a')", "length"),
        ("SELECT CAST(1 AS intger)", "integer"),
        ("SELCT 1", "SELECT"),
        ("SELECT name FORM nation", "FROM"),
        ("SELECT * FROM nation WEHRE nationkey = 1", "WHERE"),
    ],
)
def test_a_near_name_is_suggested(cluster, sql, suggestion):
    assert f"Did you mean '{suggestion}'?" in failure(cluster, sql).message


def nest(before, core, after, depth):
    return before * depth + core + after * depth


def chain(term, separator, count):
    return separator.join(term.format(n=n, next=n + 1) for n in range(count))


def with_queries(body, count):
    definitions = chain("t{next} AS (" + body + ")", ", ", count)
    return f"WITH t0 AS (SELECT 1 AS x), {definitions} SELECT * FROM t{count}"


TOO_LARGE = {
    "text": ("SELECT '" + "a" * 1_000_000 + "'", "maximum length"),
    "parentheses": ("SELECT " + nest("(", "1", ")", 101), "levels of nesting"),
    "unclosed": ("SELECT " + "(" * 500_000, "levels of nesting"),
    "subqueries": (nest("SELECT * FROM (", "SELECT 1", ")", 20_000), "levels of nesting"),
    "case": ("SELECT " + nest("CASE WHEN true THEN ", "1", " END", 101), "levels of nesting"),
    "sum": ("SELECT " + chain("1", "+", 400_000), "chained operators"),
    "not": ("SELECT " + "NOT " * 100_000 + "true", "chained operators"),
    "between": ("SELECT 1" + " BETWEEN 1 AND 1" * 50_000, "chained operators"),
    "subscripts": ("SELECT a" + "[1]" * 100_000, "chained operators"),
    "union": (chain("SELECT 1", " UNION ", 50_000), "set operations"),
    "joins": ("SELECT 1 FROM " + chain("region r{n}", " CROSS JOIN ", 20_000), "joins"),
    "columns": ("SELECT " + chain("1", ",", 100_000), "columns in a row"),
    "with count": (with_queries("SELECT 1", 20_000), "WITH queries"),
    "with depth": (with_queries("SELECT * FROM t{n}", 500), "levels of queries"),
    "with doubling": (
        with_queries("SELECT * FROM t{n} UNION ALL SELECT * FROM t{n}", 60),
        "in its plan",
    ),
    "operand doubling": (
        "SELECT " + nest("(", "a", " BETWEEN a AND a)", 60) + " FROM (VALUES true) t(a)",
        "in its plan",
    ),
}


@pytest.mark.parametrize(("sql", "limit"), TOO_LARGE.values(), ids=TOO_LARGE)
def test_a_statement_past_a_limit_is_refused(cluster, sql, limit):
    clock = cpu.Clock(cluster.coordinator.process.pid)
    start = clock.seconds()
    error = failure(cluster, sql)
    assert clock.seconds() - start < 20
    assert error.error_name == "QUERY_TEXT_TOO_LARGE"
    assert limit in error.message


COUNT_NATIONS = "SELECT count(*) FROM nation WHERE "
LARGE = {
    "parentheses": ("SELECT " + nest("(", "1", ")", 100), 1),
    "subqueries": (nest("SELECT * FROM (", "SELECT 1", ")", 100), 1),
    "joined subqueries": (
        nest("SELECT x FROM ((", "SELECT 1 AS x", ") a CROSS JOIN (VALUES 1) b)", 30),
        1,
    ),
    "in subqueries": (nest("SELECT 1 WHERE 1 IN (", "SELECT 1", ")", 30), 1),
    "case": (
        "SELECT " + nest("CASE WHEN x = 1 THEN ", "x", " END", 99) + " FROM (VALUES 1) t(x)",
        1,
    ),
    "sum": ("SELECT " + chain("x", "+", 200) + " FROM (VALUES 1) t(x)", 200),
    "or": (COUNT_NATIONS + chain("nationkey + regionkey = {n}", " OR ", 2_000), 25),
    "in list": (COUNT_NATIONS + "nationkey IN (" + chain("{next}", ",", 50_000) + ")", 24),
    "values": ("SELECT count(x) FROM (VALUES " + chain("{n}", ",", 50_000) + ") t(x)", 50_000),
    "union": ("SELECT max(x) FROM (" + chain("SELECT {n} x", " UNION ALL ", 2_000) + ")", 1_999),
    "with": (with_queries("SELECT x + 1 AS x FROM t{n}", 150), 151),
}


@pytest.mark.parametrize(("sql", "answer"), LARGE.values(), ids=LARGE)
def test_a_large_statement_within_the_limits_is_answered(binary, sql, answer):
    command = [binary, "sql", "--catalog", "tpch", "--schema", "tiny", "--format", "csv"]
    done = subprocess.run(command, input=sql, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr[:500]
    assert done.stdout.split()[1:] == [str(answer)]


def test_an_error_deep_inside_takes_no_exponential_time(cluster):
    sql = nest("SELECT * FROM ((", "SELECT " + nest("CAST(", "1 +", " AS int)", 30), "))", 30)
    assert failure(cluster, sql).error_name == "SYNTAX_ERROR"
