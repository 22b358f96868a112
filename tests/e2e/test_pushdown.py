"""Whole subqueries at MySQL, MariaDB, PostgreSQL and another cluster, judged by pushdown off."""

import re

import pytest

import generated_queries
from bench.cluster import Cluster
from database_source import CATALOGS, DATABASES, MARIADB, MYSQL, POSTGRESQL, opened
from differential import PATIENT, seeds
from generated_queries import Generator, compare, outcome

SCHEMA = "pushdown"
GRPC, HTTP = CLUSTERS = ("dc.memory", "http.memory")
SOURCES = (*DATABASES, *CLUSTERS)
SHOP = """
    CREATE TABLE item (id int PRIMARY KEY, kind varchar(9), price decimal(9, 2), weight int);
    INSERT INTO item WITH RECURSIVE s (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM s WHERE n < 99)
        SELECT n, CASE n % 3 WHEN 0 THEN 'red' WHEN 1 THEN 'RED' ELSE 'blue' END, n * 0.25, n
        FROM s;
    CREATE TABLE sale (id int PRIMARY KEY, item int, amount int, note text);
    INSERT INTO sale
        SELECT a.id * 100 + b.id, b.id, (a.id * 7 + b.id) % 11, 'x' FROM item a, item b;
    CREATE INDEX by_item ON sale (item);
    CREATE TABLE edge (i int, j int, big bigint, z int, v decimal(38, 0));
    INSERT INTO edge
        VALUES (2147483647, -2147483648, 9223372036854775807, 0, 9e37), (1, 1, 1, 1, 9e37)
"""


@pytest.fixture(scope="module")
def sources():
    with opened(SCHEMA) as sources:
        for source in sources.values():
            generated_queries.fill(source)
            source.run(SHOP)
            for table in ("item", "sale"):
                source.run(f"ANALYZE {'' if source.catalog == POSTGRESQL else 'TABLE'} {table}")
        yield sources


@pytest.fixture(scope="module")
def node(binary, tmp_path_factory, sources):
    """The other cluster has copies of PostgreSQL's tables."""
    folder = tmp_path_factory.mktemp("pushdown")
    far_catalogs = {"memory": {"connector.name": "memory"}, POSTGRESQL: CATALOGS[POSTGRESQL]}
    with Cluster(binary, folder / "far", far_catalogs) as far:
        far.query(f"CREATE SCHEMA memory.{SCHEMA}")
        for table in (*generated_queries.TABLES, "item", "sale", "edge"):
            name = f"{SCHEMA}.{table}"
            far.query(f"CREATE TABLE memory.{name} AS TABLE {POSTGRESQL}.{name}")
            far.query(f"ANALYZE memory.{name}")
        dc = {
            "connector.name": "dc",
            "connection-url": far.coordinator.url,
            "dc.metadata.cache.ttl": "1h",
        }
        catalogs = CATALOGS | {
            "dc": dc,
            "http": dc | {"dc.protocol": "TRINO"},
            "mart": {"connector.name": "vdm"},
            "no_joins": CATALOGS[POSTGRESQL] | {"join-pushdown.enabled": False},
        }
        with Cluster(binary, folder / "near", catalogs) as near:
            yield near


def run(node, catalog, sql, **session):
    with node.connect(catalog=catalog, schema=SCHEMA, session_properties=session) as connection:
        cursor = connection.cursor()
        return cursor.execute(sql).fetchall(), cursor.stats["processedRows"]


def sent(node, catalog, sql, **session):
    """The queries that go to the source, and what `EXPLAIN` says stays here."""
    [[plan]], _ = run(node, catalog, f"EXPLAIN {sql}", **session)
    return re.findall(r"Sent to the source: (.*)", plan), re.findall(r"Not sent: (.*)", plan)


@pytest.mark.parametrize("catalog", SOURCES)
def test_generated_queries_give_the_same_answers_pushed_or_not(node, catalog):
    # Each source has queries of its own.
    own = [seed * len(SOURCES) + SOURCES.index(catalog) for seed in seeds(70)]
    differences, counts = compare(node, catalog, SCHEMA, own)
    assert not differences, f"{len(differences)} differ\n" + "\n\n".join(differences[:6])
    assert counts["answered"] > 0.6 * len(own), counts
    assert counts["spared"] < max(4, 0.03 * len(own)), counts

    plans = [
        outcome(node, catalog, SCHEMA, f"EXPLAIN {Generator(seed).query()[0]}", True)
        for seed in own[:100]
    ]
    queries = "".join(
        re.findall(r"Sent to the source: (.*)", "".join(plan[0][0] for plan in plans))
    )
    for words in ("GROUP BY", "JOIN", "EXISTS", "ORDER BY", "OVER (", "UNION ALL", "CASE WHEN"):
        assert words in queries


@pytest.mark.parametrize("catalog", SOURCES)
@pytest.mark.parametrize(
    ("sql", "words"),
    [
        ("SELECT id FROM sale WHERE amount * 2 + item = 119 OR id % 5000 = 7", "WHERE"),
        ("SELECT kind, count(*), avg(price), avg(weight) FROM item GROUP BY kind", "GROUP BY"),
        ("SELECT count(DISTINCT item), sum(amount) FROM sale", "sum("),
        (
            "SELECT kind, sum(amount * price) FROM sale JOIN item ON item.id = item GROUP BY 1",
            "JOIN",
        ),
        (
            """SELECT id FROM item i
            WHERE NOT EXISTS (SELECT 1 FROM sale WHERE item = i.id AND id < 97)""",
            "NOT EXISTS",
        ),
        ("SELECT id, amount FROM sale ORDER BY amount DESC, id LIMIT 3", "LIMIT 3"),
        ("SELECT id, reverse(note) FROM sale ORDER BY amount, id OFFSET 2 LIMIT 3", "LIMIT 5"),
        (
            "SELECT max(n) FROM (SELECT id AS n FROM sale UNION ALL SELECT weight FROM item)",
            "UNION ALL",
        ),
        (
            """SELECT id FROM (
                SELECT id, row_number() OVER (PARTITION BY amount ORDER BY id DESC) AS n FROM sale
            ) WHERE n = 1""",
            "OVER (PARTITION BY",
        ),
    ],
)
def test_only_the_answer_is_fetched(node, catalog, sql, words):
    rows, fetched = run(node, catalog, sql)
    expected, all_fetched = run(node, catalog, sql, pushdown_enabled="false")
    assert sorted(rows) == sorted(expected) != []
    assert fetched <= len(rows) + 2 < all_fetched
    [query], _ = sent(node, catalog, sql)
    assert words in query


@pytest.mark.parametrize("catalog", SOURCES)
@pytest.mark.parametrize(
    ("value", "error"),
    [
        ("max(i + 1)", "NUMERIC_VALUE_OUT_OF_RANGE"),
        ("max(-j)", "NUMERIC_VALUE_OUT_OF_RANGE"),
        ("max(abs(j))", "NUMERIC_VALUE_OUT_OF_RANGE"),
        ("max(big * 2)", "NUMERIC_VALUE_OUT_OF_RANGE"),
        ("max(CAST(i AS smallint))", "NUMERIC_VALUE_OUT_OF_RANGE"),
        ("sum(big)", "NUMERIC_VALUE_OUT_OF_RANGE"),
        ("sum(v)", "NUMERIC_VALUE_OUT_OF_RANGE"),
        ("max(v + v)", "NUMERIC_VALUE_OUT_OF_RANGE"),
        ("max(i / z)", "DIVISION_BY_ZERO"),
        ("max(i % z)", "DIVISION_BY_ZERO"),
        ("max(1.5 / z)", "DIVISION_BY_ZERO"),
    ],
)
def test_what_fails_here_fails_at_the_source(node, catalog, value, error):
    sql = f"SELECT {value} FROM edge"
    [query], _ = sent(node, catalog, sql)
    assert value[:4] in query
    for pushdown in ("true", "false"):
        assert outcome(node, catalog, SCHEMA, sql, pushdown_enabled=pushdown).startswith(error)


@pytest.mark.parametrize("catalog", SOURCES)
def test_a_guard_stays_ahead_of_what_it_guards(node, catalog):
    for guard in ("z <> 0", "z + 0 <> 0", "sqrt(z) > 0"):
        assert run(node, catalog, f"SELECT i FROM edge WHERE {guard} AND i / z = 1")[0] == [[1]]
    joined = "SELECT e.i FROM edge e JOIN item ON item.id = e.i WHERE item.weight / e.z = 1"
    assert run(node, catalog, joined)[0] == [[1]]


@pytest.mark.parametrize("catalog", SOURCES)
@pytest.mark.parametrize(
    "sql",
    [
        # MariaDB keeps a subquery's answer by its collation's idea of the same argument.
        "SELECT id FROM a WHERE EXISTS (SELECT 1 FROM b WHERE b.s = a.s AND b.id <> a.id + 99)",
        "SELECT id FROM a WHERE NOT EXISTS (SELECT 1 FROM b WHERE b.t = a.s)",
        # MySQL forgets what ties a subquery that it materializes to the query.
        "SELECT id FROM a WHERE EXISTS (SELECT 1 FROM b WHERE b.y = a.y AND b.tz IS NULL)",
        # MySQL copies the filter into each part of the union.
        """SELECT s FROM (SELECT s FROM a UNION SELECT t FROM b UNION SELECT s FROM c)
        WHERE s IN ('á', 'ß', '😀', 'a')""",
        # In ORDER BY, a column of the table and one of the result may have the same name.
        "SELECT c1, c0, id FROM a ORDER BY c0 DESC, c1, id LIMIT 5",
        "SELECT id FROM a ORDER BY c1, c0, id LIMIT 5",
        "SELECT min(big + 0), min(big * 1), min(c1 - 0), min(big / 1), max(big % 2) FROM a",
        "SELECT k > 0 AND c0 > 0, k > 0 OR y, count(*) FROM a GROUP BY 1, 2",
        "SELECT f, count(*) FROM a GROUP BY 1",
        # MariaDB's hash joins lose NULL keys.
        "SELECT a.id, b.id FROM a LEFT JOIN b ON a.ts IS NOT DISTINCT FROM b.ts",
        "SELECT a.id, b.id FROM a JOIN b ON a.y = b.y WHERE b.m IS NULL",
    ],
)
def test_a_source_is_kept_from_its_known_mistakes(node, catalog, sql):
    expected = outcome(node, catalog, SCHEMA, sql, pushdown_enabled="false")
    assert not isinstance(expected, str)
    assert outcome(node, catalog, SCHEMA, sql) == expected


def test_a_filter_that_can_fail_sees_no_row_that_a_view_hides(node, sources):
    sources[POSTGRESQL].run("CREATE VIEW whole AS SELECT i, z FROM edge WHERE sqrt(z) * 2 + 1 > 1")
    assert run(node, POSTGRESQL, "SELECT i FROM whole WHERE i / z = 1")[0] == [[1]]


@pytest.mark.parametrize("catalog", [MYSQL, MARIADB])
def test_no_function_makes_a_date_of_what_is_none(node, sources, catalog):
    sources[catalog].run(
        "CREATE TABLE zero (d date); INSERT INTO zero VALUES ('2023-07-00'), (NULL)"
    )
    sql = "SELECT year(d), count(*) FROM zero GROUP BY 1"
    assert "GROUP BY" in sent(node, catalog, sql)[0][0]
    assert "not a date" in outcome(node, catalog, SCHEMA, sql)


@pytest.mark.parametrize(
    ("catalog", "sql", "reason"),
    [
        (MYSQL, "SELECT id FROM item WHERE upper(kind) = 'RED'", "a filter, because .* upper"),
        (
            MYSQL,
            "SELECT note, count(*) FROM sale GROUP BY 1",
            "the aggregation, because .* sort or group",
        ),
        (MYSQL, "SELECT * FROM a FULL JOIN b USING (k)", "the join, because .* FULL JOIN"),
        (POSTGRESQL, "SELECT sum(f) FROM a", r"the aggregation, because .* sum of \(double\)"),
        (
            POSTGRESQL,
            "SELECT * FROM sale x JOIN sale y USING (amount)",
            "the join, because it would cost more",
        ),
        (
            MARIADB,
            "SELECT count(*) FROM sale JOIN item ON weight = amount",
            "the join, because it would cost more",
        ),
        (POSTGRESQL, "SELECT id FROM sale ORDER BY amount", "the sort, because without a limit"),
        ("no_joins", "SELECT * FROM a JOIN b USING (k)", "the join, because the catalog's keys"),
        (GRPC, "SELECT id FROM sale WHERE random() < 0.5", ".*, because random gives a new value"),
    ],
)
def test_explain_says_why_something_stays_here(node, catalog, sql, reason):
    _, reasons = sent(node, catalog, sql)
    assert reasons and all(re.match(reason, each) for each in reasons)


def test_the_terms_of_a_filter_are_sent_one_by_one(node):
    sql = "SELECT count(*) FROM sale WHERE item % 50 = 7 AND upper(note) = 'X'"
    assert run(node, POSTGRESQL, sql) == ([[200]], 200)


def test_it_has_a_switch_of_its_own(node):
    sql = "SELECT count(*) FROM sale WHERE item = 7"
    assert run(node, POSTGRESQL, sql) == ([[100]], 1)
    assert run(node, POSTGRESQL, sql, subquery_pushdown_enabled="false") == ([[100]], 100)


def test_tables_of_one_source_are_joined_there_in_whatever_order_they_are_written(node):
    sql = f"""SELECT count(*), sum(price) FROM sale
        JOIN {MYSQL}.{SCHEMA}.sale other ON other.id = sale.id
        JOIN item ON item.id = sale.item AND item.weight % 50 = 7"""
    queries, _ = sent(node, POSTGRESQL, sql)
    assert len(queries) == 2
    assert run(node, POSTGRESQL, sql)[0] == run(node, POSTGRESQL, sql, pushdown_enabled="false")[0]


@pytest.mark.parametrize("catalog", SOURCES)
def test_the_keys_of_a_join_reach_a_subquery_and_leave_its_limit_alone(node, catalog):
    keys = "JOIN (SELECT n * 5 AS id FROM UNNEST(sequence(0, {})) AS t (n)) k USING (id)"
    top = f"SELECT id FROM (SELECT id FROM sale ORDER BY id LIMIT 900) {keys.format(400)}"
    assert len(run(node, catalog, top)[0]) == 180
    # More keys than a filter lists one by one.
    many = f"SELECT count(note) FROM sale {keys.format(1499)}"
    rows, fetched = run(node, catalog, many, **PATIENT)
    assert (rows, fetched) == ([[1500]], 1500)


def test_pushdown_sees_through_views(node):
    node.query("CREATE SCHEMA mart.s")
    tables = f"{MYSQL}.{SCHEMA}.sale s JOIN {MYSQL}.{SCHEMA}.item i ON i.id = s.item"
    node.query(f"CREATE VIEW mart.s.sold AS SELECT kind, amount * price AS worth FROM {tables}")
    node.query(
        "CREATE VIEW mart.s.totals AS SELECT kind, sum(worth) AS worth FROM mart.s.sold GROUP BY 1"
    )
    sql = "SELECT worth FROM mart.s.totals WHERE kind = 'RED'"
    assert run(node, MYSQL, sql) == (run(node, MYSQL, sql, pushdown_enabled="false")[0], 1)


@pytest.mark.parametrize("catalog", SOURCES)
def test_a_query_past_the_limits_of_a_source_is_sent_in_parts(node, catalog):
    union = " UNION ALL ".join(f"SELECT id + {n} AS id FROM c" for n in range(120))
    assert run(node, catalog, f"SELECT count(id) FROM ({union})")[0] == [[720]]
    nested = "c"
    for _ in range(40):
        nested = f"(SELECT id, max(m * 1.) AS m FROM {nested} GROUP BY id)"
    assert run(node, catalog, f"SELECT count(id), max(m) > -100 FROM {nested}")[0] == [[6, True]]
    product = "wide" + " * 1." * 60
    assert run(node, catalog, f"SELECT count({product}) = count(wide) FROM c")[0] == [[True]]
