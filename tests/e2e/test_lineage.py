"""Column lineage, against sqlglot's, and as OpenLineage's own client writes it."""

import json

import pytest
import sqlglot
from openlineage.client import event_v2
from openlineage.client.facet_v2 import column_lineage_dataset as facets
from openlineage.client.serde import Serde
from sqlglot import exp
from sqlglot.lineage import lineage as sqlglot_lineage

from bench import precheck, queries
from bench.cluster import Cluster
from check_scripts import JOBS
from checking import CATALOGS, Command, post

TABLES = """
    CREATE TABLE users (id bigint, name varchar, city varchar, tags array(varchar));
    CREATE TABLE orders (id bigint, buyer bigint, total double, tax double, day date);
    CREATE TABLE spending (name varchar, spent double);"""
VIEWS = {
    "gross": "SELECT buyer AS who, total + tax AS amount, day FROM orders",
    "named": "SELECT u.name, g.amount FROM users u JOIN gross g ON g.who = u.id",
}
SCRIPT = """
    CREATE TABLE staged AS SELECT buyer, total + tax AS amount FROM orders WHERE day > current_date;
    INSERT INTO spending
    SELECT name, sum(amount) FROM staged JOIN users ON buyer = id GROUP BY name;
    DROP TABLE staged;
    SELECT spent FROM spending ORDER BY name;"""


@pytest.fixture(scope="module")
def check(binary, tmp_path_factory):
    command = Command(binary, tmp_path_factory.mktemp("lineage"))
    views = "".join(f"CREATE VIEW {name} AS {sql};" for name, sql in VIEWS.items())
    command.write("tables.sql", TABLES + views)
    return command


@pytest.fixture(scope="module")
def server(binary, tmp_path_factory):
    catalogs = CATALOGS | {"hive": {"connector.name": "hive"}}
    with Cluster(binary, tmp_path_factory.mktemp("lineage"), catalogs) as cluster:
        yield cluster


def traced(check, sql, *options):
    report = check.report(sql, *(options or ["--ddl=tables.sql"]))
    assert not report["blocked"], report["findings"]
    return [it["lineage"] for it in report["statements"]]


def names(columns):
    return {f"{it['table'].split('.')[-1]}.{it['column']}" for it in columns}


def by_column(lineage, key="sources"):
    return {column["name"]: names(column[key]) for column in lineage["columns"]}


def schema_of(ddl):
    tables = (create.this for create in sqlglot.parse(ddl, "trino") if create)
    return {it.this.name: {each.name: each.kind for each in it.expressions} for it in tables}


def sqlglot_sources(sql, schema, views=None):
    """For each column of a query, the columns of tables that it is made from."""
    query = sqlglot.parse_one(sql, "trino")
    # It takes the keys of a window for sources. As in OpenLineage, we take them for influences.
    for window in list(query.find_all(exp.Window)):
        window.set("partition_by", None)
        window.set("order", None)
    # It traces by name, and a name may be missing or used twice.
    if isinstance(query, exp.Select) and not query.is_star:
        seen = set()
        for at, column in enumerate(list(query.selects)):
            if column.output_name in seen or not isinstance(column, exp.Alias | exp.Column):
                column.replace(exp.alias_(column.unalias().copy(), f"unnamed_{at}"))
            seen.add(column.output_name)
    nodes = sqlglot_lineage(None, query, schema, views, dialect="trino", trim_selects=False)
    return [
        {
            f"{leaf.source.name}.{exp.to_column(leaf.name).name}".lower()
            for leaf in node.walk()
            if isinstance(leaf.source, exp.Table)
        }
        for node in nodes.values()
    ]


@pytest.mark.parametrize("suite", queries.COUNTS)
def test_tpc_queries_have_sqlglots_lineage(server, suite):
    schema, differences = schema_of(precheck.ddl(server, suite)), {}
    for number, sql in queries.load(suite).items():
        [statement] = post(server, sql, catalog=suite, schema="sf1").json["statements"]
        ours = statement["lineage"]["columns"]
        for column, theirs in zip(ours, sqlglot_sources(sql, schema), strict=True):
            if odd := names(column["sources"]) ^ theirs:
                differences[number, column["name"]] = odd
    assert differences == {}


def test_views_and_subqueries_have_sqlglots_lineage(check):
    statements = [
        "SELECT * FROM named",
        "SELECT upper(name) AS who, sum(amount) AS spent FROM named GROUP BY 1",
        "WITH a (x, y) AS (SELECT who, amount FROM gross), b AS (SELECT x * y AS z FROM a) "
        "SELECT z FROM b",
        "WITH users AS (SELECT total AS name FROM orders) SELECT name FROM users",
        "SELECT name, id FROM users UNION ALL SELECT name, spent FROM spending",
        "SELECT a.name AS x, b.city AS y FROM users a JOIN users b ON a.id = b.id",
        "SELECT name, spent FROM users FULL JOIN spending USING (name)",
        "SELECT (SELECT max(total) FROM orders WHERE buyer = u.id) AS most FROM users u",
        "SELECT CASE WHEN tax > 0 THEN total END AS taxed, 1 AS one FROM orders",
        "SELECT tag FROM users CROSS JOIN UNNEST(tags) AS t (tag)",
    ]
    for sql, lineage in zip(statements, traced(check, ";".join(statements)), strict=True):
        ours = [names(column["sources"]) for column in lineage["columns"]]
        assert ours == sqlglot_sources(sql, schema_of(TABLES), VIEWS), sql


def test_how_a_column_is_made_and_what_decides_the_rows(check):
    sql = """SELECT name, upper(city) AS place, sum(amount) AS spent
        FROM users JOIN gross ON who = id WHERE day > current_date
        GROUP BY name, city ORDER BY name"""
    [lineage] = traced(check, sql)
    kinds = [{it["transformation"] for it in column["sources"]} for column in lineage["columns"]]
    assert kinds == [{"IDENTITY"}, {"TRANSFORMATION"}, {"AGGREGATION"}]
    assert {(it["role"], it["table"], it["column"]) for it in lineage["influences"]} == {
        ("JOIN", "users", "id"),
        ("JOIN", "orders", "buyer"),
        ("FILTER", "orders", "day"),
        ("GROUP_BY", "users", "name"),
        ("GROUP_BY", "users", "city"),
        ("SORT", "users", "name"),
    }
    assert (lineage["inputs"], lineage["output"]) == (["orders", "users"], None)


def test_roots_lead_back_through_a_script(check):
    staged, filled, dropped, read = traced(check, SCRIPT)
    assert (staged["output"], filled["output"], dropped) == ("staged", "spending", None)
    assert by_column(filled) == {"name": {"users.name"}, "spent": {"staged.amount"}}
    assert by_column(read) == {"spent": {"spending.spent"}}
    assert by_column(read, "roots") == {"spent": {"orders.total", "orders.tax"}}


@pytest.mark.parametrize(
    ("then", "roots"),
    [
        ("INSERT INTO t SELECT tax FROM orders; TABLE t", {"orders.total", "orders.tax"}),
        ("DROP TABLE t; CREATE TABLE t AS SELECT tax AS a FROM orders; TABLE t", {"orders.tax"}),
        ("DROP TABLE t; CREATE TABLE t (a double); TABLE t", {"t.a"}),
        ("ALTER TABLE t RENAME TO u; TABLE u", {"orders.total"}),
        ("ALTER TABLE t RENAME COLUMN a TO b; TABLE t", {"orders.total"}),
    ],
)
def test_roots_follow_what_becomes_of_a_table(check, then, roots):
    last = traced(check, f"CREATE TABLE t AS SELECT total AS a FROM orders; {then}")[-1]
    assert list(by_column(last, "roots").values()) == [roots]


def test_a_table_that_is_not_known_leaves_it_incomplete(check):
    [lineage] = traced(check, "SELECT * FROM somewhere.far", "--dialect=trino")
    assert (lineage["inputs"], lineage["isComplete"]) == (["somewhere.far"], False)


@pytest.mark.parametrize(
    ("dialect", "table", "roots"),
    [
        (
            "hive",
            "dwd.tag_plays",
            {"tag": {"plays.tags"}, "os": {"plays.device"}, "played_ms": {"plays.played_ms"}},
        ),
        ("hive", "dwd.viewers", {"user_id": {"plays.user_id"}, "plays": set()}),
        ("hive", "dwd.titles", {"title": {"videos.title"}}),
        ("spark", "shop.spending", {"buyer": {"orders.buyer"}, "spent": {"orders.items"}}),
        ("flink", "totals", {"since": {"bids.made"}, "total": {"bids.price"}}),
        ("flink", "named", {"bidder": {"bids.user"}, "name": {"items.name"}}),
    ],
)
def test_the_jobs_of_other_engines(check, dialect, table, roots):
    lineages = traced(check, JOBS[dialect], f"--dialect={dialect}", "--var=day=2024-01-31")
    [written] = [it for it in lineages if it and it["output"] == table]
    found = by_column(written, "roots")
    assert {name: found[name] for name in roots} == roots


def test_a_stored_view_is_looked_through_in_its_own_schema(server):
    server.query("CREATE SCHEMA hive.s")
    view = "CREATE VIEW hive.s.loud AS SELECT upper(n_name) AS name FROM nation"
    server.query(view, catalog="tpch", schema="tiny")
    report = post(server, "SELECT name FROM hive.s.loud", catalog="tpch", schema="sf1").json
    [column] = report["statements"][0]["lineage"]["columns"]
    assert column["roots"] == [{"table": "tpch.tiny.nation", "column": "n_name"}]


def rebuilt(event):
    """Made of OpenLineage's classes, which refuse a missing or unknown field, or a bad value."""

    def field(transformations, **name):
        kinds = [facets.Transformation(**it) for it in transformations]
        return facets.InputField(**name, transformations=kinds)

    def output(dataset):
        given = dataset["facets"]["columnLineage"]
        fields = {
            name: facets.Fields([field(**it) for it in column["inputFields"]])
            for name, column in given["fields"].items()
        }
        influences = [field(**it) for it in given["dataset"]]
        facet = facets.ColumnLineageDatasetFacet(fields, influences, producer=given["_producer"])
        return event_v2.OutputDataset(**dataset | {"facets": {"columnLineage": facet}})

    return event_v2.RunEvent(
        eventType=event_v2.RunState(event["eventType"]),
        eventTime=event["eventTime"],
        producer=event["producer"],
        run=event_v2.Run(**event["run"]),
        job=event_v2.Job(**event["job"]),
        inputs=[event_v2.InputDataset(**it) for it in event["inputs"]],
        outputs=[output(it) for it in event["outputs"]],
    )


def without_empties(value):
    if isinstance(value, list):
        return [without_empties(it) for it in value]
    if isinstance(value, dict):
        return {key: without_empties(it) for key, it in value.items() if it not in ({}, [], None)}
    return value


def validated(events):
    for event in events:
        assert without_empties(Serde.to_dict(rebuilt(event))) == without_empties(event)
    return events


def test_openlineage_events(check):
    options = ("--ddl=tables.sql", "--format=openlineage", "--namespace=trino://lake:8080")
    lines = check.run(*options, check.write("job.sql", SCRIPT)).out.splitlines()
    events = validated([json.loads(line) for line in lines])
    assert [it["job"]["name"] for it in events] == ["job.sql.1", "job.sql.2", "job.sql.3"]
    assert len({it["run"]["runId"] for it in events}) == 3
    assert {it["eventType"] for it in events} == {"COMPLETE"}
    filled = rebuilt(events[1])
    assert [it.name for it in filled.inputs + filled.outputs] == ["staged", "users", "spending"]
    facet = filled.outputs[0].facets["columnLineage"]
    summed = [facets.Transformation("DIRECT", "AGGREGATION")]
    assert facet.fields["spent"].inputFields == [
        facets.InputField("trino://lake:8080", "staged", "amount", summed)
    ]
    kinds = {
        (it.field, each.type, each.subtype) for it in facet.dataset for each in it.transformations
    }
    assert kinds == {
        ("buyer", "INDIRECT", "JOIN"),
        ("id", "INDIRECT", "JOIN"),
        ("name", "INDIRECT", "GROUP_BY"),
    }


def test_openlineage_events_from_a_server(server):
    texts = queries.load("tpch").items()
    script = ";\n".join(f"CREATE TABLE memory.default.q{n} AS {sql}" for n, sql in texts)
    reply = post(server, script, "?format=openlineage&namespace=n", catalog="tpch", schema="sf1")
    events = validated(reply.json)
    written = [(it["namespace"], it["name"]) for event in events for it in event["outputs"]]
    assert written == [("n", f"memory.default.q{n}") for n, _ in texts]
