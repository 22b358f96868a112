"""Access rules hold on every way to a table's rows, and to its name."""

import functools
import json
import uuid
import zlib

import psycopg
import pytest
from adbc_driver_flightsql import dbapi
from trino.exceptions import TrinoQueryError

import iceberg_catalog
import postgres_port
from access_rules import ALL, DENIED, guarded, outcome, write_rules
from bench import services
from bench.client import connect_flight
from bench.cluster import COORDINATOR, Cluster
from bench.process import HOST, write_properties
from database_source import MYSQL, POSTGRESQL, opened
from files_catalog import write_parquet
from lake_catalog import numbers
from raw_http import Http

S = "guarded"
MEMORY, TPCH, VDM = ({"connector.name": name} for name in ("memory", "tpch", "vdm"))
HIVE = {"connector.name": "hive", "hive.storage-format": "PARQUET"}
SOURCES = ["memory", "files", "hive", "ice", MYSQL, POSTGRESQL, "east.memory", "mart"]

# In bob's rows `code` is no number, `id` is even, and two of `income` overflow a sum.
COLUMNS = ("id", "manager", "phone", "code", "income", "day")
PEOPLE = [
    (1, "ann", "555-0101", "1", 10, 1),
    (2, "bob", "555-0202", "SECRET", 2**62, 1),
    (3, "ann", "555-0303", "3", 30, 2),
    (4, "bob", "555-0404", "SECRET", 2**62, 2),
    (5, "ann", "555-0505", "5", 50, 3),
    (6, "bob", "555-0606", "SECRET", 2**62, 1),
]
VALUES = ", ".join(map(repr, PEOPLE))
DEFINITION = (
    "(id bigint, manager varchar(9), phone varchar(9), code varchar(9), income bigint, day bigint)"
)
ANNS, BOBS = [[1], [3], [5]], [[2], [4], [6]]


def on_people(user, **more):
    return {"user": user, "schema": S, "table": "people(_.*)?", "privileges": ALL, **more}


def rules_for(folder):
    """`sue` sees ann's rows through a subquery. `mia` has masks, and `cole` denied columns."""
    masks = [{"name": "phone", "mask": "'***' || substr(phone, -2)"}, {"name": "day", "mask": "0"}]
    return {
        "catalogs": [
            {"user": "admin", "allow": "owner"},
            {"user": "keeper", "catalog": "scratch_.*", "allow": "owner"},
            {"catalog": "closed|east.tpch", "allow": "none"},
            {"allow": "all"},
        ],
        "schemas": [{"user": "admin", "owner": True}, {"schema": "own.*", "owner": True}],
        "tables": [
            {"user": "admin|test", "privileges": ALL},
            {"table": "salaries|grants", "privileges": []},
            {"catalog": "tpch", "schema": "sf1|tiny", "table": "region", "privileges": []},
            on_people("ann|bob", filter="manager = current_user"),
            on_people(
                "sue",
                filter=f"id IN (SELECT id FROM memory.{S}.grants)",
                filter_environment={"user": "admin"},
            ),
            on_people(
                "tom", filter="id IN (SELECT id FROM grants)", filter_environment={"user": "admin"}
            ),
            # So large a table is best joined last.
            on_people("sam", filter=f"id IN (SELECT id FROM memory.{S}.crowd)"),
            on_people(
                "eve", filter=f"EXISTS (SELECT 1 FROM memory.{S}.crowd c WHERE c.id = people.id)"
            ),
            on_people("dan", filter="day = 3"),
            on_people("lou", filter="id IN (SELECT id FROM people)"),
            on_people("ted", filter="id IN (SELECT absent FROM numbers)"),
            on_people("mia", columns=masks),
            on_people("cole", columns=[{"name": n, "allow": False} for n in ("income", "day")]),
            # Who may also write to a table is shown all its columns, as in Trino.
            on_people("cleo", privileges=["SELECT"], columns=[{"name": "income", "allow": False}]),
            {"schema": f"{S}|own.*", "privileges": ALL},
            {"catalog": "system|tpch", "privileges": ["SELECT"]},
        ],
        "procedures": [{"schema": "system", "privileges": ["EXECUTE"]}],
        "functions": [
            {"user": "keeper", "catalog": POSTGRESQL, "privileges": ["EXECUTE"]},
            {"catalog": "ice", "privileges": ["EXECUTE"]},
        ],
        "paths": [{"user": "keeper", "path": f"(file://)?{folder}/open/.*", "allow": True}],
    }


FAR_RULES = {
    "tables": [
        {"user": "west", "table": "numbers", "privileges": ["SELECT"], "filter": "n < 3"},
        {"user": "ann", "table": "numbers", "privileges": ["SELECT"], "filter": "n = 5"},
        {"user": "west", "table": "kept", "privileges": []},
        {"privileges": ALL},
    ]
}


class Users:
    """Runs statements on a cluster, as one user or another."""

    def __init__(self, cluster):
        self.cluster = cluster

    def connect(self, user, catalog="memory", **session):
        return self.cluster.connect(
            user=user, catalog=catalog, schema=S, session_properties=session
        )

    def ask(self, user, sql, catalog="memory", **session):
        with self.connect(user, catalog, **session) as connection:
            return outcome(connection, sql)

    def run(self, user, sql, catalog="memory", **session):
        """The rows in their order, and the final statistics."""
        with self.connect(user, catalog, **session) as connection:
            cursor = connection.cursor()
            return cursor.execute(sql).fetchall(), cursor.stats

    def text(self, user, sql, catalog="memory"):
        return str(self.run(user, sql, catalog)[0])

    def message(self, user, sql, catalog="memory"):
        with pytest.raises(TrinoQueryError) as raised:
            self.run(user, sql, catalog)
        return raised.value.message

    def admin(self, *statements, catalog="memory"):
        for sql in statements:
            self.run("admin", sql, catalog)

    def make_people(self, catalog, name="people"):
        layout = {"hive": "partitioned_by", "ice": "partitioning"}.get(catalog)
        options = f"WITH ({layout} = ARRAY['day'])" if layout else ""
        self.admin(
            f"CREATE SCHEMA IF NOT EXISTS {S}",
            f"CREATE TABLE {name} {DEFINITION} {options}",
            f"INSERT INTO {name} VALUES {VALUES}",
            catalog=catalog,
        )

    def make_numbers(self):
        self.admin("CREATE TABLE numbers AS SELECT n FROM UNNEST(sequence(1, 6)) t (n)")

    def hits(self, cache):
        sql = f"SELECT sum(hits) FROM system.runtime.caches WHERE cache = '{cache}'"
        return self.ask("admin", sql)[0][0]


def write_people(table):
    for day in (1, 2, 3):
        rows = [row for row in PEOPLE if row[-1] == day]
        columns = dict(zip(COLUMNS[:-1], zip(*rows, strict=True), strict=False))
        write_parquet(table / f"day={day}" / "a.parquet", columns)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("guarded")


@pytest.fixture(scope="module")
def far(binary, folder):
    with guarded(binary, folder / "far", {"memory": MEMORY, "tpch": TPCH}, FAR_RULES) as cluster:
        users = Users(cluster)
        users.make_people("memory")
        users.make_numbers()
        users.admin("CREATE TABLE kept AS SELECT 1 AS n")
        yield cluster


@pytest.fixture(scope="module")
def databases():
    with opened(S, (MYSQL, POSTGRESQL)) as sources:
        for source in sources.values():
            source.run(f"CREATE TABLE people {DEFINITION}; INSERT INTO people VALUES {VALUES}")
        yield


@pytest.fixture(scope="module")
def users(binary, folder, far, databases):
    write_people(folder / "files" / S / "people")
    for path in (f"files/{S}/salaries.parquet", "open/t/a.parquet", "shut/t/a.parquet"):
        write_parquet(folder / path, {"n": [7]})
    remote = {"connector.name": "dc", "connection-url": far.coordinator.url}
    catalogs = {
        "closed": MEMORY,
        "east": remote | {"connection-user": "west"},
        "files": {"connector.name": "files", "files.root": folder / "files"},
        "hive": HIVE,
        "ice": iceberg_catalog.keys(folder),
        "mart": VDM,
        "memory": MEMORY,
        "north": remote | {"connection-user": "west", "dc.impersonation.enabled": True},
        "tpch": TPCH,
        MYSQL: services.MYSQL_CATALOG,
        POSTGRESQL: services.POSTGRESQL_CATALOG,
    }
    options = {"workers": 2, "config": {"postgres.port": 0}}
    with guarded(binary, folder / "near", catalogs, rules_for(folder), **options) as cluster:
        users = Users(cluster)
        for catalog in ("memory", "hive", "ice"):
            users.make_people(catalog)
        users.make_numbers()
        users.admin(
            "CREATE TABLE grants AS SELECT id FROM people WHERE manager = 'ann'",
            f"CREATE TABLE crowd AS SELECT id * 2 + 1 AS id FROM {numbers(5000)}",
            "ANALYZE crowd",
            "CREATE TABLE shown AS SELECT * FROM people WHERE manager = 'ann'",
            "CREATE TABLE salaries AS SELECT 7 AS bonus",
            *(f"CREATE SCHEMA {name}" for name in (f"mart.{S}", "hive.own", "memory.vault")),
            "CREATE TABLE memory.vault.gold AS SELECT 7 AS carats",
            f"CREATE VIEW mart.{S}.people AS SELECT * FROM hive.{S}.people",
        )
        yield users


@functools.cache
def on_shown_rows(users, sql):
    return users.run("admin", sql.format(t="shown"))[0]


def differences(users, user, source, queries):
    """The queries that answer otherwise than on a table with only the user's rows."""
    found = {}
    for sql in queries:
        expected = sorted(on_shown_rows(users, sql), key=repr)
        if (answer := users.ask(user, sql.format(t=f"{source}.{S}.people"))) != expected:
            found[sql] = answer
    return found


@pytest.mark.parametrize("source", SOURCES)
def test_filters_masks_and_denied_columns_hold_in_every_source(users, source):
    people = f"{source}.{S}.people"
    answers = {
        ("ann", "SELECT id FROM {}"): ANNS,
        ("bob", "SELECT id FROM {}"): BOBS,
        ("ann", "SELECT count(*), max(id), max(income) FROM {}"): [[3, 5, 50]],
        ("sue", "SELECT id FROM {} ORDER BY id DESC LIMIT 1"): [[5]],
        ("mia", "SELECT min(phone), max(day) FROM {}"): [["***01", 0]],
        ("mia", "SELECT id FROM {} WHERE phone = '555-0101' OR day = 1"): [],
        ("mia", "SELECT id FROM {} WHERE phone = '***02' AND day = 0"): [[2]],
        ("mia", "SELECT id FROM {} JOIN numbers ON day = n"): [],
        ("cole", "SELECT count(id) FROM {}"): [[6]],
        ("cole", "SELECT id FROM {} WHERE day = 1"): DENIED,
    }
    assert {(user, sql): users.ask(user, sql.format(people)) for user, sql in answers} == answers


@pytest.mark.parametrize("source", [MYSQL, POSTGRESQL, "east.memory"])
def test_the_filter_is_pushed_down(users, source):
    rows, stats = users.run("ann", f"SELECT sum(id) FROM {source}.{S}.people")
    assert (rows, stats["processedRows"]) == ([[9]], 1)


@pytest.mark.parametrize("source", ["files", "hive", "ice"])
def test_partitions_are_still_pruned(users, source):
    for user, condition in {
        "dan": "true",
        "ann": "day = 3 AND CAST(code AS integer) > 0",
        "sue": "day = 3",
    }.items():
        rows, stats = users.run(user, f"SELECT id FROM people WHERE {condition}", source)
        assert rows == [[5]]
        assert stats["processedRows"] <= 1 + (len(ANNS) if user == "sue" else 0), user


FAILING = [
    "SELECT id FROM {t} WHERE CAST(code AS integer) > 1",
    "SELECT id FROM {t} WHERE 6 / (id - 2) > 0",
    "SELECT id FROM {t} JOIN numbers ON CAST(code AS bigint) = n",
    "SELECT code FROM {t} GROUP BY code HAVING CAST(code AS integer) > 1",
    "SELECT n FROM numbers WHERE n IN (SELECT CAST(code AS bigint) FROM {t})",
]
FAILING_TOO = [
    "SELECT CAST(code AS integer) FROM {t} ORDER BY 1 LIMIT 2",
    "SELECT id FROM {t} WHERE income * 4 > 50",
    "SELECT id FROM {t} WHERE id = 1 OR CAST(code AS integer) = 3",
    "SELECT id FROM {t} WHERE id = 2 AND CAST(code AS integer) = 3",
    "SELECT id FROM {t} WHERE ARRAY[1, 1][IF(code = 'SECRET', 9, 1)] = 1",
    "SELECT id FROM {t} WHERE CAST(income AS integer) IN (10, 30)",
    "SELECT * FROM (SELECT CAST(code AS integer) AS c FROM {t}) WHERE c > 1 AND c < 9",
    "SELECT n, id FROM numbers LEFT JOIN {t} ON id = n AND CAST(code AS integer) > 1",
    "SELECT id FROM {t} JOIN numbers ON id = n AND CAST(code AS integer) + n > 2",
    "SELECT id FROM {t} JOIN (VALUES 2, 3) v (n) ON id = n WHERE CAST(code AS integer) >= n",
    "SELECT id FROM {t} JOIN (VALUES 3) v (n) ON CAST(code AS integer) = n",
    "SELECT id FROM {t} JOIN (VALUES BIGINT '1', 3) v (n) ON id = n WHERE 6 / (n - 2) > 0",
    "SELECT id FROM {t}, numbers WHERE (6 / (id - 2) = 6 AND n = 1) OR (id = 1 AND n = 2)",
    "SELECT a.id FROM {t} a JOIN {t} b ON CAST(a.code AS integer) = CAST(b.code AS integer)",
    "SELECT id FROM {t} WHERE CAST(code AS bigint) IN (SELECT n FROM numbers WHERE n = 3)",
    "SELECT id FROM {t} WHERE CAST(code AS bigint) NOT IN (SELECT n FROM numbers WHERE n = 3)",
    "SELECT id FROM {t} WHERE EXISTS (SELECT 1 FROM numbers WHERE n = 6 / (id - 2))",
    "SELECT id FROM {t} WHERE CAST(code AS bigint) > (SELECT min(n) FROM numbers)",
    "SELECT n FROM numbers WHERE EXISTS (SELECT 1 FROM {t} WHERE CAST(code AS bigint) = n)",
    "SELECT n, (SELECT id FROM {t} WHERE day = n) FROM numbers",
    "SELECT day, sum(income), sum(CAST(code AS integer)) FROM {t} GROUP BY day",
    "SELECT n, sum(income) FROM {t} JOIN numbers ON day = n GROUP BY n",
    "SELECT * FROM (SELECT code FROM {t} UNION ALL SELECT '7') WHERE CAST(code AS integer) > 1",
    "SELECT * FROM (SELECT DISTINCT code FROM {t}) WHERE CAST(code AS integer) > 1",
    """SELECT r FROM (SELECT code, rank() OVER (PARTITION BY code ORDER BY id) AS r FROM {t})
       WHERE CAST(code AS integer) > 1""",
    "SELECT x FROM {t}, UNNEST(ARRAY[CAST(code AS integer)]) u (x) WHERE 6 / (id - 2) > 0",
]
SHAPES = [
    "SELECT n, (SELECT count(*) FROM {t} WHERE id <= n) FROM numbers",
    "SELECT n FROM numbers WHERE NOT EXISTS (SELECT 1 FROM {t} WHERE id = n)",
    "SELECT n FROM numbers WHERE n >= ALL (SELECT id FROM {t})",
    "SELECT n, id FROM numbers, LATERAL (SELECT id FROM {t} WHERE day = n ORDER BY id LIMIT 1)",
    """WITH RECURSIVE r (n) AS (
           SELECT min(id) FROM {t} UNION ALL SELECT id FROM r JOIN {t} ON id IN (n + 1, n + 2))
       SELECT * FROM r""",
    "WITH p AS (SELECT id FROM {t}) SELECT a.id, b.id FROM p a FULL JOIN p b ON a.id = b.id + 2",
    "SELECT id FROM {t} UNION SELECT day FROM {t}",
    "SELECT n FROM numbers EXCEPT SELECT id FROM {t}",
    "SELECT id FROM {t} ORDER BY id OFFSET 1 LIMIT 1",
    "SELECT id FROM {t} WHERE 6 / (id - 2) > 0 ORDER BY id OFFSET 1",
    "SELECT count(*) FROM (SELECT id FROM {t} WHERE 6 / (id - 2) <> 0 OFFSET 1 LIMIT 9)",
    "SELECT count(*) FROM (SELECT * FROM {t} LIMIT 4)",
    "SELECT id FROM {t} TABLESAMPLE BERNOULLI (100)",
    "SELECT day, count(*) FROM {t} GROUP BY ROLLUP (day)",
    "TABLE {t}",
]


@pytest.mark.parametrize("user", ["ann", "sue"])
@pytest.mark.parametrize("source", SOURCES)
def test_what_can_fail_is_not_computed_on_a_hidden_row(users, user, source):
    assert differences(users, user, source, FAILING) == {}


@pytest.mark.parametrize(
    ("user", "source"),
    [
        ("ann", "ice"),
        ("ann", MYSQL),
        ("sam", "ice"),
        ("eve", "memory"),
    ],
)
def test_nor_is_it_wherever_the_optimizer_may_move_it(users, user, source):
    assert differences(users, user, source, FAILING_TOO) == {}


@pytest.mark.parametrize(("user", "source"), [("ann", POSTGRESQL), ("sue", "hive")])
def test_a_filtered_table_may_stand_anywhere_in_a_query(users, user, source):
    assert differences(users, user, source, SHAPES) == {}


def test_a_plan_shows_no_hidden_value(users):
    for source in ("ice", "files", "memory"):
        sql = "EXPLAIN ANALYZE SELECT a.id FROM people a JOIN people b ON a.phone = b.phone"
        assert "555-0202" not in users.text("sue", sql, source)
        assert "555-0" not in users.text("mia", sql, source)


def test_a_query_cannot_change_what_the_names_in_a_filter_mean(users):
    sql = f"WITH grants AS (SELECT 2 AS id) SELECT id FROM memory.{S}.people"
    assert users.ask("tom", sql) == ANNS
    assert users.ask("tom", f"SELECT id FROM memory.{S}.people", "hive") == ANNS
    outer = "SELECT (SELECT count(*) FROM people) FROM (VALUES 2) t (absent)"
    assert users.ask("ted", outer) == "INVALID_ROW_FILTER"
    assert users.ask("lou", "SELECT id FROM people") == "INVALID_ROW_FILTER"


@pytest.mark.parametrize("catalog", ["mart", "hive"])
def test_a_view_has_its_owners_filter_or_its_readers(users, catalog):
    query = f"AS SELECT id FROM memory.{S}.people"
    users.run("ann", f"CREATE VIEW lent {query}", catalog)
    users.run("ann", f"CREATE VIEW passed SECURITY INVOKER {query}", catalog)
    assert users.ask("bob", "TABLE passed", catalog) == BOBS
    # As in Trino, `current_user` is always the session's.
    assert users.ask("bob", "TABLE lent", catalog) == BOBS
    users.run("dan", f"CREATE OR REPLACE VIEW lent {query}", catalog)
    assert users.ask("admin", "TABLE lent", catalog) == [[5]]
    users.run("admin", "COMMENT ON VIEW lent IS 'still with the rights of dan'", catalog)
    assert users.ask("bob", "TABLE lent", catalog) == [[5]]
    assert users.ask("bob", "SHOW STATS FOR (TABLE lent)", catalog) == DENIED


@pytest.mark.parametrize("cache", ["plans", "partial_aggregates"])
def test_a_cache_gives_nobody_the_answer_of_another(users, cache):
    sql = "SELECT sum(id), max(phone) FROM people"
    session = {"aggregate_cache_enabled": str(cache != "plans").lower()}
    answers = {
        "admin": [[21, "555-0606"]],
        "ann": [[9, "555-0505"]],
        "bob": [[12, "555-0606"]],
        "sue": [[9, "555-0505"]],
        "mia": [[21, "***06"]],
    }
    before = users.hits(cache)
    # A split's share is kept by the worker that read it, and there are two.
    for _ in range(3):
        assert {user: users.ask(user, sql, "files", **session) for user in answers} == answers
    # Workers tell of their hits when they next announce themselves.
    users.cluster.coordinator.wait_until(lambda: users.hits(cache) > before, "a hit was counted")
    assert users.ask("admin", "TABLE salaries", "files", **session) == [[7]]
    assert users.ask("ann", "TABLE salaries", "files", **session) == DENIED


def test_cached_data_is_filtered_too(binary, tmp_path, s3):
    bucket = f"guarded-{uuid.uuid4()}"
    # Only what lies before the footer's first read goes through the cache.
    columns = {"id": range(100_000), "manager": ["ann", "bob"] * 50_000}
    file = write_parquet(tmp_path / "a", columns, compression="none")
    keys = {"connector.name": "files", "files.root": f"s3://{bucket}", **services.S3_KEYS}
    place = {"Bucket": bucket, "Key": f"{S}/people/a"}
    s3.create_bucket(Bucket=bucket)
    try:
        s3.put_object(**place, Body=file.read_bytes())
        with guarded(binary, tmp_path, {"lake": keys}, rules_for(tmp_path)) as cluster:
            users, sql = Users(cluster), "SELECT max(id % 2), max(manager) FROM people"
            users.admin("CACHE TABLE people", sql, catalog="lake")
            rows, stats = users.run("ann", sql, "lake")
            assert (rows, stats["physicalInputBytes"]) == ([[0, "ann"]], 0)
            assert "people" in users.text("admin", "SHOW CACHE", "lake")
            assert users.ask("ann", "SHOW CACHE", "lake") == []
    finally:
        s3.delete_object(**place)
        s3.delete_bucket(Bucket=bucket)


def test_an_index_finds_no_hidden_row_or_masked_value(users):
    users.make_people("hive", "people_indexed")
    users.admin("CREATE INDEX by_phone USING bitmap ON people_indexed (phone)", catalog="hive")
    sql = "SELECT id FROM people_indexed WHERE phone IN ('555-0202', '***03')"
    answers = {"admin": [[2]], "ann": [], "bob": [[2]], "mia": [[3]]}
    assert {user: users.ask(user, sql, "hive") for user in answers} == answers
    assert "by_phone" in users.text("admin", f"EXPLAIN ANALYZE {sql}", "hive")
    assert users.ask("ann", "SHOW INDEX") == []
    assert users.ask("ann", "CREATE INDEX i USING bloom ON salaries (n)", "files") == DENIED
    users.admin("CREATE INDEX by_n USING bloom ON salaries (n)", catalog="files")
    for sql in ("UPDATE INDEX by_n", "DROP INDEX by_n"):
        assert users.ask("ann", sql) == DENIED


@pytest.fixture(scope="module")
def cube(users):
    users.make_people("ice", "people_cubed")
    options = "AGGREGATIONS = (count(*), max(income)), GROUP = (manager, phone)"
    users.admin(f"CREATE CUBE totals ON people_cubed WITH ({options}) WHERE true", catalog="ice")


def test_a_cube_answers_with_the_users_rows_and_values(users, cube):
    sql = "SELECT count(*), max(phone) FROM people_cubed"
    assert ".totals" in users.text("admin", f"EXPLAIN {sql}", "ice")
    answers = {"ann": [[3, "555-0505"]], "dan": [[1, "555-0505"]], "mia": [[6, "***06"]]}
    assert {user: users.ask(user, sql, "ice") for user in answers} == answers
    assert users.ask("cole", "SELECT max(income) FROM people_cubed", "ice") == DENIED
    assert users.ask("keeper", "SELECT count(*) FROM totals", "ice") == [[6]]
    assert users.ask("ann", "SHOW CUBES") == []


@pytest.mark.parametrize(
    "sql",
    [
        "TABLE totals",
        "SELECT * FROM totals FOR TIMESTAMP AS OF TIMESTAMP '2999-01-01 00:00:00 UTC'",
        'SELECT upper_bounds FROM "totals$files"',
        "SHOW STATS FOR totals",
        "CREATE CUBE mine ON people_cubed WITH (AGGREGATIONS = (count(*)), GROUP = (phone))",
        "CREATE CUBE of_cube ON totals WITH (AGGREGATIONS = (count(*)), GROUP = (phone))",
        "RELOAD CUBE totals",
    ],
)
def test_a_cubes_own_table_is_for_who_may_read_all_of_its_source(users, cube, sql):
    assert {users.ask(user, sql, "ice") == DENIED for user in ("ann", "mia", "cole")} == {True}


def snapshots(users, table):
    sql = f'SELECT snapshot_id FROM "{table}$snapshots" ORDER BY committed_at'
    return [snapshot for [snapshot] in users.run("admin", sql, "ice")[0]]


def test_the_past_is_under_the_same_rules(users):
    users.make_people("ice", "people_past")
    users.admin("DELETE FROM people_past WHERE day = 1", catalog="ice")
    past = f"people_past FOR VERSION AS OF {snapshots(users, 'people_past')[-2]}"
    assert users.ask("ann", f"SELECT id FROM {past}", "ice") == ANNS
    assert users.ask("mia", f"SELECT min(phone) FROM {past}", "ice") == [["***01"]]
    assert users.ask("cole", f"SELECT income FROM {past}", "ice") == DENIED


def test_a_columns_former_name_does_not_lead_round_its_rule(users):
    users.admin(
        "CREATE TABLE people_renamed AS SELECT VARCHAR '555-0101' AS tel, 7777 AS pay",
        "ALTER TABLE people_renamed RENAME COLUMN tel TO phone",
        "ALTER TABLE people_renamed RENAME COLUMN pay TO income",
        "INSERT INTO people_renamed VALUES ('555-0202', 1)",
        catalog="ice",
    )
    past = f"people_renamed FOR VERSION AS OF {snapshots(users, 'people_renamed')[0]}"
    assert "555" not in str(users.ask("mia", f"SELECT * FROM {past}", "ice"))
    assert "7777" not in str(users.ask("cole", f"SELECT * FROM {past}", "ice"))


def test_a_tables_changes_show_no_more_than_the_table(users):
    users.make_people("ice", "people_changed")
    users.admin(f"INSERT INTO people_changed VALUES {VALUES}", catalog="ice")
    first, last = snapshots(users, "people_changed")[-2:]
    sql = f"SELECT * FROM TABLE(system.table_changes('{S}', 'people_changed', {first}, {last}))"
    assert len(users.ask("keeper", sql, "ice")) == len(PEOPLE)
    for user, hidden in {"ann": "SECRET", "mia": "555-", "cole": str(2**62)}.items():
        assert hidden not in str(users.ask(user, sql, "ice")), user


@pytest.mark.parametrize(
    ("catalog", "sql"),
    [
        ("ice", 'TABLE "people$files"'),
        ("ice", 'TABLE "PEOPLE$Partitions"'),
        ("ice", 'TABLE "people$manifests"'),
        ("hive", 'TABLE "people$partitions"'),
        ("hive", "SHOW STATS FOR people"),
        ("hive", "SHOW STATS FOR (SELECT id FROM people WHERE id > 1)"),
        ("hive", "ANALYZE people"),
        ("mart", "SHOW STATS FOR (SELECT id FROM people)"),
    ],
)
def test_what_measures_a_table_is_for_who_may_read_all_of_it(users, catalog, sql):
    users.run("keeper", sql, catalog)
    assert [users.ask(user, sql, catalog) for user in ("ann", "mia", "cole")] == [DENIED] * 3


@pytest.mark.parametrize(
    ("catalog", "column"), [("hive", "$path"), ("hive", "$partition"), ("ice", "$path")]
)
def test_a_files_path_does_not_show_a_hidden_partition_key(users, catalog, column):
    sql = f'SELECT "{column}" FROM people'
    assert "day=3" in users.text("ann", sql, catalog)
    for user in ("mia", "cole"):
        assert "day=3" not in str(users.ask(user, sql, catalog)), user


@pytest.mark.parametrize(
    "sql",
    [
        "INSERT INTO people (id) VALUES (9)",
        "INSERT OVERWRITE people SELECT * FROM people",
        "DELETE FROM people",
        "UPDATE people SET code = phone",
        "MERGE INTO people USING (VALUES 9) s (n) ON id = n WHEN MATCHED THEN DELETE",
        "ALTER TABLE people RENAME TO free",
        "ALTER TABLE people RENAME COLUMN phone TO free",
        "ALTER TABLE people DROP COLUMN manager",
    ],
)
def test_a_filtered_or_masked_table_cannot_be_written_to_or_renamed(users, sql):
    catalog = "hive" if "OVERWRITE" in sql else "ice"
    assert [users.ask(user, sql, catalog) for user in ("ann", "mia")] == [DENIED] * 2


def test_a_rewrite_keeps_what_its_user_cannot_see(users):
    users.make_people("ice", "people_kept")
    users.run("cole", "UPDATE people_kept SET code = code WHERE id < 3", "ice")
    merge = "MERGE INTO people_kept USING (VALUES 3) s (n) ON id = n WHEN MATCHED"
    users.run("cole", f"{merge} THEN UPDATE SET code = '3'", "ice")
    for clause in ("AND income > 0 THEN DELETE", "THEN UPDATE SET id = income"):
        assert users.ask("cole", f"{merge} {clause}", "ice") == DENIED
    for user in ("ann", "mia", "cole"):
        users.ask(user, "ALTER TABLE people_kept EXECUTE optimize", "ice")
    assert users.ask("admin", "TABLE people_kept", "ice") == list(map(list, PEOPLE))


def test_both_data_centres_apply_their_rules(users):
    assert users.ask("admin", f"TABLE east.memory.{S}.numbers") == [[1], [2]]
    assert users.ask("ann", f"TABLE east.memory.{S}.numbers") == [[1], [2]]
    assert users.ask("ann", f"TABLE north.memory.{S}.numbers") == [[5]]
    assert len(users.ask("bob", f"TABLE north.memory.{S}.numbers")) == 6
    joined = f"SELECT id FROM east.memory.{S}.people JOIN east.memory.{S}.numbers ON id = n"
    assert users.ask("ann", joined) == [[1]]
    assert users.ask("admin", f"TABLE east.memory.{S}.kept") in (DENIED, "TABLE_NOT_FOUND")
    assert users.ask("ann", "SELECT name FROM east.tpch.tiny.nation") == DENIED
    assert users.ask("ann", "SHOW CATALOGS LIKE 'east.%ch'") == []
    assert users.ask("admin", "SHOW CATALOGS LIKE 'east.%ch'") == [["east.tpch"]]


def test_a_prepared_statement_has_the_rights_of_whoever_executes_it(users):
    http = Http(users.cluster.coordinator.port)

    def last(user, prepared, sql):
        headers = {"X-Trino-User": user, "X-Trino-Prepared-Statement": f"q={prepared}"}
        pages = [reply.json for reply in http.replies(sql, headers)]
        if error := pages[-1].get("error"):
            return error["errorName"]
        return sorted(row for page in pages for row in page.get("data", []))

    people, salaries = (f"SELECT+{{}}+FROM+memory.{S}.{t}" for t in ("people", "salaries"))
    ids = people.format("id") + "+WHERE+id%3E%3F"
    assert last("ann", ids, "EXECUTE q USING 0") == ANNS
    assert last("bob", ids, "EXECUTE q USING 0") == BOBS
    for sql in ("EXECUTE q", "DESCRIBE OUTPUT q", "DESCRIBE INPUT q", "EXPLAIN EXECUTE q"):
        assert last("ann", salaries.format("*"), sql) == DENIED, sql
        assert last("cole", people.format("income"), sql) == DENIED, sql


HIDDEN = ("salaries", "bonus", "vault", "gold", "carats", "closed", "income")


def assert_hides(look):
    """`look(user)` tells `admin` of something hidden, and `cleo` of nothing."""
    assert [name for name in HIDDEN if name in str(look("admin"))]
    assert [name for name in HIDDEN if name in str(look("cleo"))] == []


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT * FROM system.jdbc.catalogs",
        "SELECT * FROM system.jdbc.schemas WHERE table_catalog IN ('memory', 'closed')",
        "SELECT * FROM system.jdbc.tables WHERE table_cat IN ('memory', 'closed')",
        "SELECT * FROM system.jdbc.columns WHERE table_cat = 'memory' AND table_name <> 'shown'",
        "SELECT * FROM system.metadata.table_comments WHERE catalog_name = 'memory'",
        "SELECT * FROM information_schema.columns WHERE table_name IN ('salaries', 'people')",
        f"SHOW COLUMNS FROM east.memory.{S}.people",
    ],
)
def test_listings_leave_out_what_is_hidden(users, sql):
    assert_hides(lambda user: users.text(user, sql))


@pytest.mark.parametrize(
    "sql",
    [
        "TABLE salariez",
        "TABLE memory.vaulz.t",
        "SHOW TABLES FROM memory.vaulz",
        "TABLE closez.s.t",
        "USE closez.s",
        "SELECT incomz FROM people",
        "SELECT p.incomz FROM people p",
        "INSERT INTO people (incomz) VALUES 1",
    ],
)
def test_did_you_mean_names_nothing_hidden(users, sql):
    assert_hides(lambda user: users.message(user, sql))


def test_a_denial_does_not_tell_whether_a_table_exists(users):
    for sql in ("TABLE {}", "DESCRIBE {}", "DROP TABLE IF EXISTS {}", "INSERT INTO {} VALUES 1"):
        there, absent = (users.message("ann", sql.format(f"vault.{t}")) for t in ("gold", "lead"))
        assert there == absent.replace("lead", "gold")


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT * FROM salariez",
        "SELECT incomz FROM people",
        "CREATE TABLE t AS SELECT * FROM people",
    ],
)
def test_the_pre_check_names_nothing_hidden(users, sql):
    def look(user):
        headers = {"X-Trino-User": user, "X-Trino-Catalog": "memory", "X-Trino-Schema": S}
        http = Http(users.cluster.coordinator.port)
        return http.send("POST", "/v1/check?format=json", sql.encode(), headers).json

    assert_hides(look)


def test_postgresqls_protocol_has_the_same_rules(users):
    def rows(user, sql, *values):
        port = postgres_port.port_of(users.cluster)
        with psycopg.connect(host=HOST, port=port, user=user, dbname=f"memory.{S}") as connection:
            return list(map(list, connection.execute(sql, values or None).fetchall()))

    assert rows("bob", "SELECT id FROM people WHERE id > %s ORDER BY id", 0) == BOBS
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        rows("cole", "SELECT income FROM people")
    for sql in (
        "SELECT datname FROM pg_catalog.pg_database",
        "SELECT nspname FROM pg_catalog.pg_namespace",
        "SELECT relname FROM pg_catalog.pg_class",
        """SELECT attname FROM pg_catalog.pg_attribute a
           JOIN pg_catalog.pg_class c ON c.oid = a.attrelid WHERE relname <> 'shown'""",
    ):
        assert_hides(lambda user, sql=sql: rows(user, sql))


def test_flight_sql_has_the_same_rules(users):
    def connect(user):
        return connect_flight(users.cluster.flight_uri, user=user, catalog="memory", schema=S)

    def objects(user, **filters):
        with connect(user) as connection:
            return connection.adbc_get_objects(**filters).read_all().to_pylist()

    with connect("bob") as connection, connection.cursor() as cursor:
        cursor.execute("SELECT id FROM people WHERE id > ? ORDER BY id", [0])
        assert list(map(list, cursor.fetchall())) == BOBS
        with pytest.raises(dbapi.Error, match="Access Denied"):
            cursor.execute("TABLE salaries")
    assert_hides(lambda user: objects(user, depth="catalogs"))
    # The driver filters catalogs itself, so with no schema it asks for the tables of every source.
    for filters in (
        {"depth": "db_schemas"},
        {"depth": "tables", "db_schema_filter": S},
        {"depth": "tables", "db_schema_filter": "vault"},
        {"db_schema_filter": S, "table_name_filter": "people"},
    ):
        assert_hides(functools.partial(objects, catalog_filter="memory", **filters))


@pytest.mark.parametrize(
    "name",
    [
        f'MEMORY.{S.upper()}."Salaries"',
        "tpch.SF1.Region",
        "tpch.sf01.region",
        'tpch."sf1.0".region',
        'tpch."sf1e0".region',
        'tpch."sf0.01".region',
        f'files.{S}."salaries.parquet"',
        f'files.{S}."SALARIES"',
        f'files.{S}."./salaries"',
        f'files.{S}."people/day=1"',
        f'files.{S}."people/"',
        f'files.own."../{S}/salaries"',
        f'hive.{S}."people "',
        f'ice.{S}."people$data"',
        f'ice.{S}."people$files$files"',
        f'{MYSQL}.{S}."people "',
        f'{MYSQL}.{S}."péople"',
        f'{POSTGRESQL}.{S}."people "',
        'east."tpch".tiny.nation',
        '"east.tpch".tiny.nation',
    ],
)
def test_another_spelling_does_not_lead_round_a_rule(users, name):
    answer = users.ask("ann", f"SELECT count(*) FROM {name}")
    assert answer in (DENIED, "TABLE_NOT_FOUND", "SCHEMA_NOT_FOUND")


def test_a_path_is_read_only_under_a_rule(users, folder):
    assert users.ask("keeper", f"SELECT * FROM '{folder}/open/t'") == [[7]]
    for user, path in [
        ("admin", "open/t"),
        ("keeper", "shut/t"),
        ("keeper", "shut/absent"),
        ("keeper", "open/../shut/t"),
        ("keeper", "open/%2e%2e/shut/t"),
    ]:
        assert users.ask(user, f"SELECT * FROM '{folder}/{path}'") == DENIED, path


@pytest.mark.parametrize("up", [".\t.", ".\r.", "%\t2e%\t2e"])
def test_what_a_url_ignores_does_not_lead_out_of_a_folder(users, folder, up):
    url = f"file://{folder}/open/{up}/shut/t"
    assert users.ask("keeper", f"SELECT * FROM '{url}'") != [[7]]
    table = f"hive.own.t{uuid.uuid4().hex}"
    users.ask("keeper", f"CREATE TABLE {table} (n bigint) WITH (external_location = '{url}')")
    assert users.ask("keeper", f"TABLE {table}") != [[7]]


@pytest.mark.parametrize("name", [f'own."../{S}/people"', f'"own/../{S}".people'])
def test_a_new_tables_name_does_not_lay_it_over_another(users, name):
    users.ask("ann", f'CREATE SCHEMA hive."own/../{S}"')
    users.ask("ann", f"CREATE TABLE hive.{name} {DEFINITION} WITH (partitioned_by = ARRAY['day'])")
    assert "SECRET" not in str(users.ask("ann", f"TABLE hive.{name}"))


@pytest.mark.parametrize(
    ("kind", "catalog"),
    [("TABLE", "memory"), ("TABLE", "hive"), ("TABLE", "ice"), ("VIEW", "mart"), ("VIEW", "hive")],
)
def test_a_columns_rule_holds_in_any_letter_case(users, kind, catalog):
    name = f"people_{kind}"
    query = "SELECT VARCHAR '555-0101' AS \"Phone\", 7 AS INCOME"
    users.admin(f"CREATE {kind} {name} AS {query}", catalog=catalog)
    assert users.ask("mia", f"SELECT phone FROM {name}", catalog) == [["***01"]]
    assert users.ask("cole", f"SELECT income FROM {name}", catalog) == DENIED


@pytest.mark.parametrize(
    "sql",
    [
        "CREATE TABLE hive.own.laid (n bigint) WITH (external_location = '{}/t')",
        "CREATE TABLE hive.own.laid_too (n bigint) WITH (\"EXTERNAL_LOCATION\" = '{}' || '/t')",
        f"CREATE TABLE ice.{S}.placed WITH (location = '{{}}/placed') AS SELECT 1 AS n",
        "CREATE SCHEMA ice.own_placed WITH (location = '{}/schema')",
        "CALL hive.system.register_partition('own', 'parts', ARRAY['k'], ARRAY['1'], '{}/t')",
    ],
)
def test_a_location_is_named_only_under_a_rule(users, folder, sql):
    parts = "hive.own.parts (n bigint, k bigint) WITH (partitioned_by = ARRAY['k'])"
    users.admin(f"CREATE TABLE IF NOT EXISTS {parts}")
    assert users.ask("ann", sql.format(folder / "open")) == DENIED
    assert users.ask("keeper", sql.format(folder / "shut")) == DENIED
    users.run("keeper", sql.format(folder / "open"))


@pytest.mark.parametrize(
    ("catalog", "call"),
    [
        ("ice", "unregister_table('{}', '{}')"),
        ("hive", "unregister_partition('{}', '{}', ARRAY['day'], ARRAY['1'])"),
        ("hive", "create_empty_partition('{}', '{}', ARRAY['day'], ARRAY['9'])"),
    ],
)
def test_a_procedure_needs_rights_on_the_table_that_it_changes(users, catalog, call):
    table = f"people_{call.partition('(')[0]}"
    users.make_people(catalog, table)
    sql = f"CALL system.{call.format(S, table)}"
    assert users.ask("cleo", sql, catalog) == DENIED
    users.run("keeper", sql, catalog)


def test_catalogs_are_made_only_by_their_owners(users):
    assert users.ask("ann", "CREATE CATALOG scratch_a USING tpch") == DENIED
    assert users.ask("keeper", "CREATE CATALOG other USING tpch") == DENIED
    users.run("keeper", "CREATE CATALOG scratch_a USING tpch")
    assert users.ask("ann", "DROP CATALOG scratch_a") == DENIED
    users.run("keeper", "DROP CATALOG scratch_a")


def test_a_query_is_passed_through_only_under_a_rule(users):
    sql = f"SELECT * FROM TABLE({{}}.system.query(query => 'SELECT count(*) FROM {S}.people'))"
    assert users.ask("keeper", sql.format(POSTGRESQL)) == [[6]]
    for user, catalog in [("ann", POSTGRESQL), ("keeper", MYSQL), ("keeper", "east")]:
        for statement in ("", "EXPLAIN "):
            assert users.ask(user, statement + sql.format(catalog)) == DENIED


def test_with_no_rules_the_three_rights_are_off(start_cluster, folder, databases):
    users = Users(start_cluster({POSTGRESQL: services.POSTGRESQL_CATALOG}, trusting=False))
    assert users.ask("ann", f"SELECT * FROM '{folder}/open/t'") == DENIED
    assert users.ask("ann", "CREATE CATALOG t USING tpch") in (DENIED, "NOT_SUPPORTED")
    sql = f"SELECT * FROM TABLE({POSTGRESQL}.system.query(query => 'SELECT 1'))"
    assert users.ask("ann", sql) == DENIED


def test_a_catalogs_own_file_and_the_nodes_must_both_allow(binary, tmp_path):
    def rules(condition, **more):
        own = {"user": "ann", "table": "people", "privileges": ["SELECT"], "filter": condition}
        return {"tables": [own, {"privileges": ALL, **more}]}

    (tmp_path / "hive.json").write_text(json.dumps(rules("day < 3", user="admin")))
    keys = HIVE | {"hive.security": "file", "security.config-file": tmp_path / "hive.json"}
    catalogs = {"hive": keys, "memory": MEMORY}
    with guarded(binary, tmp_path, catalogs, rules("manager = 'ann'")) as cluster:
        users = Users(cluster)
        for catalog in catalogs:
            users.make_people(catalog)
        assert users.ask("ann", "SELECT id FROM people", "hive") == [[1], [3]]
        assert users.ask("ann", "SELECT id FROM people") == ANNS
        assert users.ask("bob", "SELECT count(*) FROM people", "hive") == DENIED
        assert users.ask("bob", "SELECT count(*) FROM people") == [[6]]


def test_new_rules_hold_with_no_restart_and_bad_ones_do_not(binary, tmp_path):
    def rules(condition):
        return {"tables": [{"privileges": ["SELECT"], "filter": condition}]}

    def regions():
        return Users(cluster).ask("ann", "SELECT regionkey FROM tpch.tiny.region")

    with guarded(binary, tmp_path, {"tpch": TPCH}, rules("regionkey = 1"), "20ms") as cluster:
        node, etc = cluster.coordinator, tmp_path / COORDINATOR
        assert regions() == regions() == [[1]]
        write_rules(etc, rules("regionkey = 2"))
        node.wait_until(lambda: regions() == [[2]], "the new filter held")
        write_rules(etc, '{"tables": [{"privilegez": []}]}')
        node.wait_until(
            lambda: regions() == [[2]] and "privilegez" in node.log.read_text(), "it was logged"
        )
        assert regions() == [[2]]
        write_rules(etc, {"tables": []})
        node.wait_until(lambda: regions() == DENIED, "the table was denied")


def test_rules_and_resource_groups_can_name_a_group(binary, tmp_path):
    etc = tmp_path / COORDINATOR
    provider = {"group-provider.name": "file", "file.group-file": etc / "groups.txt"}
    write_properties(etc / "group-provider.properties", provider)
    (etc / "groups.txt").write_text("staff:ann,bob,cole\nsales:bob\n")
    manager = {
        "resource-groups.configuration-manager": "file",
        "resource-groups.config-file": etc / "admission.json",
    }
    write_properties(etc / "resource-groups.properties", manager)
    admission = {
        "rootGroups": [{"name": "all", "hardConcurrencyLimit": 9, "maxQueued": 9}],
        "selectors": [{"userGroup": "sta.*", "group": "all"}],
    }
    (etc / "admission.json").write_text(json.dumps(admission))
    rules = {
        "tables": [
            {"group": "sales", "privileges": ["SELECT"], "filter": "regionkey = 1"},
            {"group": "staff", "user": "ann|dan", "privileges": ["SELECT"]},
        ]
    }
    with guarded(binary, tmp_path, {"tpch": TPCH}, rules) as cluster:
        answers = {"ann": [[5]], "bob": [[1]], "cole": DENIED, "dan": "QUERY_REJECTED"}
        sql = "SELECT count(*) FROM tpch.tiny.region"
        assert {user: Users(cluster).ask(user, sql) for user in answers} == answers


def test_a_view_stored_with_no_definer_runs_as_its_reader(binary, tmp_path):
    catalogs = {"mart": VDM, "tpch": TPCH}
    with Cluster(binary, tmp_path, catalogs, trusting=False) as cluster:
        Users(cluster).admin(
            f"CREATE SCHEMA mart.{S}",
            f"CREATE VIEW mart.{S}.v AS SELECT count(*) AS n FROM tpch.tiny.region",
        )
    name = f"{COORDINATOR}/var/raft/snapshot.json"
    snapshot = json.loads((tmp_path / name).read_text())
    [record] = (each for each in snapshot["body"]["records"] if each[0] == "view")
    stored = json.loads(record[2])
    assert stored["view"].pop("definer") == "admin"
    record[2] = json.dumps(stored)
    snapshot["crc32"] = zlib.crc32(json.dumps(snapshot["body"]).encode())
    (tmp_path / name).write_text(json.dumps(snapshot))

    with guarded(binary, tmp_path, catalogs, rules_for(tmp_path)) as cluster:
        assert Users(cluster).ask("admin", "TABLE v", "mart") == [[5]]
        assert Users(cluster).ask("ann", "TABLE v", "mart") == DENIED
