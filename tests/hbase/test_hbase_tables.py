"""Catalog keys, schemas and mappings, and what each statement leaves in HBase."""

import pytest
from hbase_catalog import KEY_AND_V

from access_rules import ALL, DENIED, guarded, outcome
from bench import hbase_client
from bench.cluster import Cluster
from bench.process import HOST, free_ports
from test_config import run as run_with_files


@pytest.fixture(scope="module")
def existing(hbase, java):
    stored = hbase.stored("Existing-1.0")
    java.create(stored, ["family", "other"])
    java.put(stored, KEY_AND_V, [("a", "1"), ("b", "2")])
    return stored


@pytest.fixture
def shell(binary, tmp_path):
    """Runs a statement in a process whose catalog `h` has these keys."""

    def run(keys, sql="SHOW SCHEMAS FROM h"):
        files = {"catalog/h.properties": "".join(f"{k}={v}\n" for k, v in keys.items())}
        return run_with_files(binary, tmp_path, files, "sql", "--format", "csv", "-e", sql)

    return run


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("hbase.authentication.type", "KERBEROS"),
        ("hbase.kerberos.keytab", "hbase.keytab"),
        ("hbase.kerberos.principal", "hbase@EXAMPLE.COM"),
        ("hbase.jaas.conf.path", "jaas.conf"),
        ("hbase.krb5.conf.path", "krb5.conf"),
    ],
)
def test_kerberos_is_refused_by_name(shell, zookeeper, key, value):
    result = shell({**hbase_client.catalog(zookeeper), key: value})
    assert result.returncode == 2
    assert "Kerberos" in result.stderr and key in result.stderr


def test_the_quorum_is_required(shell):
    result = shell({"connector.name": "hbase"})
    assert result.returncode == 2
    assert "'hbase.zookeeper.quorum' is required" in result.stderr


def test_every_key_is_taken_and_a_member_of_the_quorum_may_be_down(shell, hbase, zookeeper):
    keys = {
        "connector.name": "hbase",
        "hbase.zookeeper.quorum": f"{HOST}:{free_ports(1)[0]},{HOST}:{zookeeper}",
        "hbase.zookeeper.znode.parent": "/hbase",
        "hbase.client.retries.number": 5,
        "hbase.client.pause.time": 50,
        "hbase.client.side.enable": "true",
    }
    result = shell(keys)
    assert result.returncode == 0, result.stderr
    assert hbase.schema in result.stdout
    assert "hbase.client.side.enable" in result.stderr


def test_a_wrong_address_or_znode_is_named(shell, zookeeper):
    quick = {"hbase.client.retries.number": 1, "hbase.client.pause.time": 1}
    [closed] = free_ports(1)
    result = shell({**hbase_client.catalog(closed), **quick})
    assert (result.returncode, str(closed) in result.stderr) == (1, True), result.stderr
    elsewhere = {"hbase.zookeeper.znode.parent": "/elsewhere"}
    result = shell({**hbase_client.catalog(zookeeper), **quick, **elsewhere})
    assert (result.returncode, "/elsewhere" in result.stderr) == (1, True), result.stderr


def test_schemas_are_namespaces(hbase, java):
    ours = hbase.in_new_schema()
    assert ours.schema in java.call("namespaces")
    assert {("default",), (hbase.schema,), (ours.schema,)} <= set(hbase.rows("SHOW SCHEMAS"))
    hbase.assert_fails(f"CREATE SCHEMA {ours.schema}", "SCHEMA_ALREADY_EXISTS")
    # A table that has no mapping is still not to be lost.
    java.create(ours.stored("unmapped"))
    assert ours.rows("SHOW TABLES") == []
    hbase.refusal(f"DROP SCHEMA {ours.schema}")
    java.call("drop", ours.stored("unmapped"))
    hbase.rows(f"DROP SCHEMA {ours.schema}")
    assert ours.schema not in java.call("namespaces")
    ours.assert_fails("CREATE TABLE t (id varchar, v varchar)", "NOT_FOUND", ours.schema)


def test_dropping_an_external_table_leaves_its_data(hbase, java):
    hbase.script("""CREATE TABLE kept (id varchar, v varchar);
        INSERT INTO kept VALUES ('a', 'x');
        DROP TABLE kept""")
    hbase.assert_fails("SELECT * FROM kept", "TABLE_NOT_FOUND")
    assert java.cells(hbase.stored("kept")) == {b"a": {"family:v": b"x"}}
    hbase.rows("CREATE TABLE kept (key varchar, v varbinary)")
    assert hbase.rows("SELECT * FROM kept") == [("a", b"x")]


def test_a_table_that_is_not_external_is_created_and_deleted(hbase, java):
    stored = hbase.stored("Owned")
    hbase.rows(f"""CREATE TABLE owned (id varchar, a bigint, b bigint, c bigint) WITH (
        external = false, hbase_table_name = '{stored}', column_mapping = 'a:f:a, b:g:b, c:f:c')""")
    assert java.call("families", stored) == ["f", "g"]
    hbase.rows("DROP TABLE owned")
    assert not java.call("exists", stored)


def test_an_external_table_that_is_named_must_exist(hbase, java):
    stored = hbase.stored("absent")
    sql = f"CREATE TABLE absent (id varchar, v varchar) WITH (hbase_table_name = '{stored}')"
    assert stored in hbase.refusal(sql)
    assert not java.call("exists", stored) and not hbase.exists("absent")


def test_a_mapping_outlives_its_table_and_follows_a_new_one(hbase, java):
    stored = hbase.stored("lost")
    hbase.script("""CREATE TABLE lost (id varchar, v varchar) WITH (external = false);
        INSERT INTO lost VALUES ('a', 'old')""")
    assert hbase.rows("SELECT v FROM lost") == [("old",)]
    java.call("drop", stored)
    assert "lost" in hbase.refusal("SELECT * FROM lost")
    java.create(stored, splits=[b"m"])
    java.put(stored, KEY_AND_V, [("a", "new"), ("z", "new")])
    assert hbase.rows("SELECT v FROM lost") == [("new",), ("new",)]
    java.call("drop", stored)
    hbase.rows("DROP TABLE lost")
    assert not hbase.exists("lost")


@pytest.mark.parametrize(
    ("properties", "word"),
    [
        ("column_mapping = 'first:family:a'", "second"),
        ("column_mapping = 'first:family:a, second:family:a'", "family:a"),
        ("column_mapping = 'first:family:a, second:lacking:b'", "lacking"),
        ("column_mapping = 'first:family:a, second:family:b, third:family:c'", "third"),
        ("column_mapping = 'first:family:a, first:family:c, second:family:b'", "first"),
        ("column_mapping = 'first:family:a, second'", "second"),
        ("column_mapping = 'first:family:a, second:family:b:base64'", "base64"),
        ("row_id = 'third'", "third"),
        ("encoding = 'base64'", "encoding"),
        ("split_by_char = '0-9'", "split_by_char"),
        ("colour = 'red'", "colour"),
    ],
)
def test_a_wrong_property_is_named(hbase, existing, properties, word):
    sql = f"""CREATE TABLE wrong (id varchar, first varchar, second varchar)
        WITH (hbase_table_name = '{existing}', {properties})"""
    try:
        hbase.assert_fails(sql, "INVALID_TABLE_PROPERTY", word)
        assert not hbase.exists("wrong")
    finally:
        hbase.rows("DROP TABLE IF EXISTS wrong")


@pytest.mark.parametrize(
    "sql_type", ["array(bigint)", "uuid", "timestamp(3) with time zone", "timestamp(6)"]
)
def test_other_types_are_refused_before_a_table_is_made(hbase, java, sql_type):
    sql = f"CREATE TABLE odd (id varchar, odd {sql_type}) WITH (encoding = 'binary')"
    hbase.assert_fails(sql, "NOT_SUPPORTED", "odd")
    assert not java.call("exists", hbase.stored("odd"))


def test_a_row_key_cannot_be_a_floating_point_number(hbase):
    hbase.assert_fails("CREATE TABLE odd (id double, v varchar)", "NOT_SUPPORTED", "row key")


def test_a_disabled_table_is_named(hbase, java):
    hbase.rows("CREATE TABLE off AS SELECT 'k' AS id, 'x' AS v")
    java.call("disable", hbase.stored("off"))
    for sql in ("SELECT * FROM off", "INSERT INTO off VALUES ('k', 'y')"):
        assert "disabled" in hbase.refusal(sql)


def test_show_create_table_makes_the_same_mapping(hbase, existing):
    hbase.rows(f"""CREATE TABLE shown (n bigint, id varchar, m integer) WITH (
        row_id = 'id', encoding = 'binary', hbase_table_name = '{existing}',
        column_mapping = 'n:family:v:text, m:other:M')""")
    shown = hbase.value("SHOW CREATE TABLE shown")
    for part in (existing, "n:family:v", "m:other:M", "row_id = 'id'", "binary"):
        assert part in shown
    hbase.rows("DROP TABLE shown")
    hbase.rows(shown)
    assert hbase.value("SHOW CREATE TABLE shown") == shown
    assert hbase.sorted("SELECT * FROM shown") == [(1, "a", None), (2, "b", None)]


def test_alter_table_changes_only_the_mapping(hbase, java):
    stored = hbase.stored("earlier")
    hbase.script("""CREATE TABLE earlier (id varchar, a bigint, b varchar);
        INSERT INTO earlier VALUES ('k', 1, 'x');
        ALTER TABLE earlier RENAME TO later;
        ALTER TABLE later RENAME COLUMN a TO renamed;
        ALTER TABLE later RENAME COLUMN id TO key;
        ALTER TABLE later DROP COLUMN b""")
    assert hbase.dicts("SELECT * FROM later") == [{"key": "k", "renamed": 1}]
    assert not hbase.exists("earlier")
    assert java.cells(stored) == {b"k": {"family:a": b"1", "family:b": b"x"}}

    add = "ALTER TABLE later ADD COLUMN {} varchar WITH (family = '{}', qualifier = '{}')"
    hbase.rows(add.format("again", "family", "b"))
    hbase.refusal(add.format("twin", "family", "a"))
    hbase.refusal("ALTER TABLE later DROP COLUMN key")
    assert hbase.dicts("SELECT * FROM later") == [{"key": "k", "renamed": 1, "again": "x"}]


def test_a_column_in_a_new_family_adds_that_family(hbase, java):
    hbase.script("""CREATE TABLE grown (id varchar, v varchar);
        ALTER TABLE grown ADD COLUMN n smallint
            WITH (family = 'more', qualifier = 'N', encoding = 'binary');
        INSERT INTO grown VALUES ('k', 'x', 258)""")
    assert java.cells(hbase.stored("grown")) == {b"k": {"family:v": b"x", "more:N": b"\1\2"}}


def test_split_by_char_splits_a_new_table_and_loses_no_row(hbase, java):
    hbase.rows("CREATE TABLE cut (id varchar, v bigint) WITH (split_by_char = '0~9,a~z,A~Z')")
    assert [region.start for region in java.regions(hbase.stored("cut"))] == [b"", b"A", b"a"]
    keys = ["!", "0", "9z", ":", "A", "_", "a", "~", "é"]
    hbase.rows(f"INSERT INTO cut SELECT id, 1 FROM UNNEST(ARRAY{keys}) AS t (id)")
    assert hbase.sorted("SELECT id FROM cut") == [(key,) for key in keys]


def test_create_table_as(hbase, java, existing):
    query = "SELECT 'k' AS id, 'new' AS v"
    assert hbase.value(f"CREATE TABLE made AS {query}") == 1
    assert java.cells(hbase.stored("made")) == {b"k": {"family:v": b"new"}}
    hbase.assert_fails(f"CREATE TABLE made AS {query}", "TABLE_ALREADY_EXISTS")

    before = java.cells(existing)
    for external in ("true", "false"):
        properties = f"hbase_table_name = '{existing}', external = {external}"
        assert existing in hbase.refusal(f"CREATE TABLE onto WITH ({properties}) AS {query}")
    assert java.cells(existing) == before and not hbase.exists("onto")


def test_a_failed_create_table_as_can_be_run_again(hbase, java):
    sql = "CREATE TABLE retried AS SELECT n, 6 / n AS v FROM UNNEST(ARRAY[{}]) AS t (n)"
    hbase.assert_fails(sql.format("1, 0"), "DIVISION_BY_ZERO")
    assert not hbase.exists("retried")
    hbase.rows(sql.format("2"))
    assert hbase.rows("SELECT * FROM retried") == [(2, 3)]


def test_mapping_another_table_and_overwriting_rows_are_rights(
    binary, zookeeper, hbase, existing, tmp_path
):
    rules = {
        "schemas": [{"owner": True}],
        "tables": [{"user": "adder", "privileges": ["INSERT"]}, {"privileges": ALL}],
        "paths": [{"user": "admin", "path": existing, "allow": True}],
    }
    table = hbase.full("guarded")
    create = f"CREATE TABLE {table} (id varchar) WITH (hbase_table_name = '{existing}')"
    with guarded(binary, tmp_path, {"hbase": hbase_client.catalog(zookeeper)}, rules) as server:
        assert outcome(server.connect(user="other"), create) == DENIED
        assert outcome(server.connect(user="admin"), create) == []
        assert outcome(server.connect(user="adder"), f"INSERT INTO {table} VALUES 'a'") == DENIED


def test_mappings_survive_a_restart(binary, zookeeper, hbase, existing, tmp_path):
    catalogs = {"hbase": hbase_client.catalog(zookeeper)}
    table = hbase.full("lasting")
    with Cluster(binary, tmp_path, catalogs) as first:
        first.query(f"""CREATE TABLE {table} (id varchar, n bigint)
            WITH (hbase_table_name = '{existing}', column_mapping = 'n:family:v')""")
    with Cluster(binary, tmp_path, catalogs, workers=1) as second:
        assert second.query(f"SELECT * FROM {table} ORDER BY id") == [("a", 1), ("b", 2)]
