"""A masked or denied column stays so in the tables that are made from it."""

import json

import pytest
from trino.exceptions import TrinoQueryError

import iceberg_catalog
from access_rules import ALL, DENIED, guarded
from warehouse import User

PEOPLE = """
    SELECT id, CAST(phone AS varchar) AS phone, CAST(town AS varchar) AS town, income
    FROM (VALUES (1, '555-0101', 'Ayr', 10), (2, '555-0202', 'Bath', 20))
        AS t (id, phone, town, income)"""
PLAIN = [(1, "555-0101"), (2, "555-0202")]
MASKED = [(1, "***01"), (2, "***02")]
HIDDEN = [(1, None), (2, None)]


def on_phone(user, **rule):
    columns = [{"name": "phone", **rule}]
    return {"user": user, "table": "people", "privileges": ALL, "columns": columns}


RULES = {
    "tables": [
        on_phone("mia", mask="'***' || substr(phone, -2)"),
        on_phone("max", mask="'none'"),
        on_phone("olga", mask="CASE WHEN id = 1 THEN phone END"),
        on_phone("sue", mask="(SELECT 'x')"),
        on_phone("cole", allow=False),
        on_phone("ayr|bath", mask="CASE WHEN lower(town) = current_user THEN phone END"),
        {
            "user": "mia",
            "table": "contacts",
            "privileges": ALL,
            "columns": [{"name": "x", "mask": "'?'"}],
        },
        {"privileges": ALL},
    ],
    "functions": [{"privileges": ["EXECUTE"]}],
    "system_information": [{"allow": ["read"]}],
}
COPIED = {
    "admin": PLAIN,
    "mia": MASKED,
    "max": [(1, "none"), (2, "none")],
    "olga": HIDDEN,
    "sue": HIDDEN,
    "cole": DENIED,
}


def serve(binary, folder):
    ice = iceberg_catalog.keys(folder) | {"iceberg.jdbc-catalog.catalog-name": "ice"}
    catalogs = {
        "ice": ice,
        "binned": ice | {"iceberg.recycle-bin.schema": "trash"},
        "memory": {"connector.name": "memory"},
        "mart": {"connector.name": "vdm"},
    }
    return guarded(binary, folder / "node", catalogs, RULES)


def with_people(port):
    admin = User(port).in_new_schema()
    admin.rows(f"CREATE TABLE people AS {PEOPLE}")
    return admin


@pytest.fixture(scope="module")
def server(binary, tmp_path_factory):
    with serve(binary, tmp_path_factory.mktemp("masks")) as cluster:
        cluster.query("CREATE SCHEMA mart.s")
        yield cluster


@pytest.fixture
def admin(server):
    return with_people(server.coordinator.port)


def seen(admin, sql="SELECT id, x FROM t", users=COPIED):
    return {user: admin.but(user=user).outcome(sql) for user in users}


EMPTY = "CREATE TABLE t (id integer, x varchar)"
BLANK = "CREATE TABLE t AS SELECT id, town AS x FROM people"
COPY = "CREATE TABLE t AS SELECT id, phone AS x FROM people"
MERGE = "MERGE INTO t USING people p ON t.id = p.id WHEN"
VIEW = "CREATE MATERIALIZED VIEW {} AS SELECT id, phone AS x FROM people"
COPIES = {
    "create": [COPY],
    "create with names": ["CREATE TABLE t (id, x) AS SELECT id, phone FROM people"],
    "insert": [EMPTY, "INSERT INTO t SELECT id, phone FROM people"],
    "insert by name": [EMPTY, "INSERT INTO t (x, id) SELECT phone, id FROM people"],
    "merge that inserts": [EMPTY, f"{MERGE} NOT MATCHED THEN INSERT (x, id) VALUES (phone, p.id)"],
    "merge that updates": [BLANK, f"{MERGE} MATCHED THEN UPDATE SET x = phone"],
    "update": [
        "CREATE TABLE t AS SELECT id, phone, town AS x FROM people",
        "UPDATE t SET x = phone",
    ],
    "materialized view": [VIEW.format("t"), "REFRESH MATERIALIZED VIEW t"],
    "materialized view with no refresh": [VIEW.format("t")],
    "from a materialized view": [
        VIEW.format("v"),
        "REFRESH MATERIALIZED VIEW v",
        "CREATE TABLE t AS TABLE v",
        "DROP MATERIALIZED VIEW v",
    ],
    "subqueries and a join": [
        "CREATE TABLE t AS WITH w (a, b) AS (SELECT id, phone FROM people) "
        "SELECT p.id, q.b AS x FROM people p JOIN (SELECT DISTINCT * FROM w) q ON q.a = p.id"
    ],
    "steps, some of them dropped": [
        "CREATE TABLE a AS TABLE people",
        "CREATE TABLE memory.default.b AS SELECT phone AS y, id FROM a",
        "DROP TABLE a",
        "CREATE TABLE t AS SELECT id, y AS x FROM memory.default.b",
        "DROP TABLE memory.default.b",
    ],
    "a source that is gone": [COPY, "DROP TABLE people"],
    "a view": [
        "CREATE VIEW mart.s.v AS SELECT id, phone AS x FROM {people}",
        "CREATE TABLE t AS TABLE mart.s.v",
        "DROP VIEW mart.s.v",
    ],
    "renames": [
        "CREATE TABLE a AS SELECT id, phone FROM people",
        "ALTER TABLE a RENAME COLUMN phone TO y",
        "ALTER TABLE a RENAME TO t",
        "ALTER TABLE t RENAME COLUMN y TO x",
    ],
    "itself": [COPY, "INSERT INTO t SELECT id + 2, x FROM t", "DELETE FROM t WHERE id > 2"],
    "compaction": [COPY, "DELETE FROM t WHERE id > 2", "ALTER TABLE t EXECUTE optimize"],
    "statements that change nothing": [
        COPY,
        "CREATE TABLE IF NOT EXISTS t AS SELECT 1 AS id, 'a' AS x",
        "ALTER TABLE t ADD COLUMN IF NOT EXISTS x varchar",
    ],
    "a prepared statement": [f"EXECUTE IMMEDIATE '{COPY}'"],
    "explain analyze": [EMPTY, "EXPLAIN ANALYZE INSERT INTO t SELECT id, phone FROM people"],
}


@pytest.mark.parametrize("way", COPIES)
def test_a_copy_has_the_readers_own_mask(admin, way):
    for sql in COPIES[way]:
        admin.rows(sql.format(people=admin.full("people")))
    assert seen(admin) == COPIED
    assert admin.but(user="cole").outcome("SELECT id FROM t") == [(1,), (2,)]


def test_what_is_computed_is_null_but_for_a_count(admin):
    computed = {
        "upper": "upper(phone)",
        "mixed": "town || phone",
        "size": "length(phone)",
        "chosen": "CASE WHEN phone LIKE '%01' THEN 'yes' ELSE 'no' END",
        "packed": "ARRAY[phone]",
        "windowed": "first_value(phone) OVER (PARTITION BY id)",
        "fetched": "(SELECT max(phone) FROM people)",
        "tested": "phone IN (SELECT town FROM people)",
    }
    columns = ", ".join(f"{sql} AS {name}" for name, sql in computed.items())
    admin.script(f"""CREATE TABLE a AS SELECT id, {columns} FROM people;
        CREATE TABLE t AS TABLE a;
        CREATE TABLE totals AS SELECT max(phone) AS x, count(phone) AS n FROM people;
        CREATE TABLE unpacked AS SELECT id, x FROM people, UNNEST(split(phone, '-')) AS u (x)""")
    mia, cole = admin.but(user="mia"), admin.but(user="cole")
    assert mia.outcome("TABLE t") == [(n, *[None] * len(computed)) for n in (1, 2)]
    assert admin.rows("TABLE t ORDER BY 1")[0][:5] == (1, "555-0101", "Ayr555-0101", 8, "yes")
    assert {cole.outcome(f"SELECT {name} FROM t") for name in computed} == {DENIED}
    assert (mia.rows("TABLE totals"), admin.rows("TABLE totals")) == (
        [(None, 2)],
        [("555-0202", 2)],
    )
    assert mia.outcome("SELECT DISTINCT * FROM unpacked") == HIDDEN


@pytest.mark.parametrize(
    "statements",
    [
        [BLANK, "UPDATE t SET x = (SELECT max(phone) FROM people p WHERE p.id = t.id)"],
        [BLANK, f"{MERGE} MATCHED THEN UPDATE SET x = lower(phone)"],
        [COPY, "UPDATE t SET x = reverse(x)"],
        [COPY, "INSERT INTO t SELECT id, reverse(phone) FROM people"],
    ],
)
def test_a_column_that_is_also_written_with_something_computed_is_null(admin, statements):
    admin.script(";\n".join(statements))
    assert admin.but(user="mia").outcome("SELECT DISTINCT id, x FROM t") == HIDDEN


@pytest.mark.parametrize(
    "query",
    [
        "SELECT id, town AS x FROM people UNION ALL SELECT id, phone FROM people",
        "SELECT id, phone AS x FROM people GROUP BY ROLLUP (id, phone)",
        "SELECT 1 AS id, x FROM (SELECT town AS x FROM people) a "
        "FULL JOIN (SELECT phone AS x FROM people) b USING (x)",
        "WITH RECURSIVE r (id, a, x) AS (SELECT 1, phone, town FROM people "
        "UNION ALL SELECT id + 1, x, a FROM r WHERE id < 2) SELECT id, x FROM r",
        "SELECT id, x FROM people, LATERAL (SELECT phone AS x) AS l",
    ],
)
def test_no_shape_of_query_unmasks(admin, query):
    admin.rows(f"CREATE TABLE t AS {query}")
    shown = seen(admin, users=["admin", "mia", "cole"])
    assert "555" in str(shown["admin"]) and "555" not in str(shown["mia"])
    assert len(shown["mia"]) == len(shown["admin"]) and shown["cole"] == DENIED


def test_a_derived_mask_holds_on_every_way_to_the_values(admin):
    admin.rows(COPY)
    snapshot = admin.value('SELECT snapshot_id FROM "t$snapshots"')
    admin.script(f"""CREATE VIEW mart.s.own SECURITY INVOKER AS TABLE {admin.full("t")};
        CREATE MATERIALIZED VIEW v AS SELECT x, count(*) AS n FROM t GROUP BY 1;
        REFRESH MATERIALIZED VIEW v""")
    mia = admin.but(user="mia")
    assert mia.outcome("TABLE mart.s.own") == MASKED
    assert mia.outcome("SELECT id FROM t WHERE x = '555-0101'") == []
    for sql in ["SELECT x, count(*) FROM t GROUP BY 1", "TABLE v"]:
        assert mia.outcome(sql) == [("***01", 1), ("***02", 1)]
    for sql in [
        'TABLE "t$files"',
        'TABLE "v$files"',
        "SHOW STATS FOR t",
        "ALTER TABLE t RENAME TO u",
        "ALTER TABLE t RENAME COLUMN x TO y",
        "DELETE FROM t WHERE x = '555-0101'",
    ]:
        assert mia.outcome(sql) == DENIED, sql
    past = f"SELECT * FROM t FOR VERSION AS OF {snapshot}"
    assert mia.outcome(past) == MASKED
    admin.rows("ALTER TABLE t RENAME COLUMN x TO y")
    assert mia.outcome(past) in (DENIED, MASKED)
    admin.rows("ALTER TABLE t DROP COLUMN y")
    assert mia.outcome(past) in (DENIED, MASKED)


def test_columns_that_change_places_do_not_unmask_the_past(admin):
    admin.rows("CREATE TABLE t AS SELECT phone AS x, town AS y FROM people")
    snapshot = admin.value('SELECT snapshot_id FROM "t$snapshots"')
    for old, new in ["xz", "yx", "zy"]:
        admin.rows(f"ALTER TABLE t RENAME COLUMN {old} TO {new}")
    mia = admin.but(user="mia")
    assert mia.outcome("SELECT y FROM t") == [("***01",), ("***02",)]
    assert "555" not in str(mia.outcome(f"SELECT * FROM t FOR VERSION AS OF {snapshot}"))


def test_a_failed_drop_or_rename_takes_no_mask_away(admin):
    admin.script(f"{COPY};\nCREATE TABLE taken AS SELECT 1 AS id, 'open' AS x")
    for sql in [
        "ALTER TABLE t RENAME TO taken",
        "ALTER TABLE taken RENAME TO t",
        "ALTER TABLE t RENAME COLUMN x TO id",
        "ALTER TABLE t RENAME COLUMN id TO x",
        "CREATE TABLE t AS TABLE taken",
        "DROP VIEW t",
    ]:
        assert isinstance(admin.outcome(sql), str), sql
        assert admin.but(user="mia").outcome("TABLE t") == MASKED, sql


def test_other_columns_and_the_readers_own_copy_are_not_masked(admin):
    admin.rows("CREATE TABLE t AS SELECT id, town AS x FROM people WHERE phone <> ''")
    assert seen(admin) == {user: [(1, "Ayr"), (2, "Bath")] for user in COPIED}
    admin.but(user="mia").rows("CREATE TABLE own AS SELECT id, phone FROM people")
    assert admin.outcome("TABLE own") == MASKED


def test_a_mask_that_depends_on_its_reader_is_not_shared(admin):
    admin.but(user="ayr").rows(COPY)
    assert admin.outcome("TABLE t") == [PLAIN[0], HIDDEN[1]]
    assert admin.but(user="bath").outcome("TABLE t") == HIDDEN


def test_the_mask_of_a_views_column_is_inherited(admin):
    admin.script(f"""
        CREATE VIEW mart.s.contacts AS SELECT id, town AS x FROM {admin.full("people")};
        CREATE TABLE t AS TABLE mart.s.contacts""")
    assert admin.but(user="mia").outcome("TABLE t") in ([(1, "?"), (2, "?")], HIDDEN)


@pytest.mark.parametrize("source", ["cube", "changes"])
def test_a_copy_of_what_shows_a_table_in_another_form_is_masked(admin, source):
    admin.script("""INSERT INTO people TABLE people;
        CREATE CUBE c ON people WITH (AGGREGATIONS = (count(*)), GROUP = (phone)) WHERE true""")
    [(old, new)] = admin.rows(
        'SELECT parent_id, snapshot_id FROM "people$snapshots" WHERE parent_id IS NOT NULL'
    )
    changes = f"TABLE(system.table_changes('{admin.schema}', 'people', {old}, {new}))"
    admin.rows(f"CREATE TABLE t AS SELECT phone FROM {'c' if source == 'cube' else changes}")
    shown = seen(admin, "TABLE t", ["admin", "mia"])
    assert "555" in str(shown["admin"]) and "555" not in str(shown["mia"])


def test_a_table_that_comes_back_from_the_recycle_bin_has_its_mask(admin):
    binned = admin.but(name="binned")
    binned.script(f"{COPY};\nDROP TABLE t")
    [(name,)] = binned.rows("SHOW TABLES FROM trash")
    binned.rows(f"ALTER TABLE trash.{name} RENAME TO {binned.full('t')}")
    assert seen(binned) == COPIED


def test_a_mask_outlasts_a_restart_and_ends_with_its_table(binary, tmp_path):
    with serve(binary, tmp_path) as cluster:
        admin = with_people(cluster.coordinator.port)
        admin.rows(COPY)
    with serve(binary, tmp_path) as cluster:
        admin.port = cluster.coordinator.port
        assert seen(admin) == COPIED
        admin.script(f"DROP TABLE t;\n{EMPTY};\nINSERT INTO t VALUES (1, 'open')")
        assert seen(admin) == {user: [(1, "open")] for user in COPIED}


def test_a_mask_holds_at_once_on_every_coordinator_and_without_a_quorum(start_group, tmp_path):
    rights = "access-control.name=file\nsecurity.config-file=rules.json\n"
    ice = "".join(f"{key}={value}\n" for key, value in iceberg_catalog.keys(tmp_path).items())
    files = {"access-control.properties": rights, "catalog/ice.properties": ice}
    group = start_group(files=files | {"rules.json": json.dumps(RULES)})
    active = group.active()
    admin, late = with_people(group.nodes[active].port), group.others(active)[0]
    group.pause(late)
    admin.rows(COPY)
    group.resume(late)
    for node in [late, *group.others(late)]:
        assert admin.but(user="mia", port=group.nodes[node].port).outcome("TABLE t") == MASKED

    group.nodes[late].kill()
    admin.but(port=group.nodes[group.active()].port).rows("CREATE TABLE unheard_of AS TABLE t")
    for node in group.others(late):
        group.nodes[node].kill()
    group.start(late)
    alone = admin.but(port=group.nodes[late].port)
    assert alone.outcome("TABLE unheard_of") == PLAIN
    for user in ["mia", "cole"]:
        with pytest.raises(TrinoQueryError, match="NO_QUORUM"):
            alone.but(user=user).rows("TABLE unheard_of")


def test_a_table_in_the_recycle_bin_shows_nothing_but_under_its_old_name(admin):
    binned = admin.but(name="binned")
    binned.rows("DROP TABLE people")
    [(name,)] = binned.rows(f"SHOW TABLES FROM trash LIKE '{binned.schema}%'")
    mia = binned.but(user="mia")
    for sql in [
        f"SELECT phone FROM trash.{name}",
        f"SELECT max(phone) FROM trash.{name}",
        f'TABLE trash."{name}$files"',
        f"ALTER TABLE trash.{name} RENAME TO {binned.full('loot')}",
        f"ALTER TABLE trash.{name} RENAME TO trash.loot",
    ]:
        mia.assert_fails(sql, "NOT_SUPPORTED", "recycle bin")
    assert {it["high_value"] for it in mia.dicts(f"SHOW STATS FOR trash.{name}")} == {None}
    binned.rows(f"ALTER TABLE trash.{name} RENAME TO {binned.full('people')}")
    assert mia.outcome("SELECT id, phone FROM people") == MASKED
