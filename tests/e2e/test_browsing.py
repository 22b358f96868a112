"""What tools see of the catalogs: SQLAlchemy's reflection, and a source that is down."""

import socket
import uuid
from datetime import date
from decimal import Decimal

import pytest
import sqlalchemy as sa
from trino.exceptions import TrinoExternalError

from bench.client import connect_flight
from bench.process import HOST


@pytest.fixture(scope="module")
def schema(cluster):
    name = f"browsing_{uuid.uuid4().hex}"
    cluster.query(f"CREATE SCHEMA memory.{name}")
    cluster.query(
        f"""CREATE TABLE memory.{name}.pets (
            id bigint COMMENT 'the key', name varchar(20), weight decimal(4,1), born date,
            seen timestamp(3) with time zone, tags array(varchar))"""
    )
    cluster.query(f'CREATE TABLE memory.{name}."it\'s" (a integer)')
    return name


@pytest.fixture
def engine(cluster, schema):
    engine = sa.create_engine(f"trino://ann@{HOST}:{cluster.coordinator.port}/memory/{schema}")
    yield engine
    engine.dispose()


def test_sqlalchemy_lists_catalogs_schemas_and_tables(engine, schema):
    inspector = sa.inspect(engine)
    with engine.connect() as connection:
        assert {"memory", "system", "tpch"} <= set(engine.dialect.get_catalog_names(connection))
        assert engine.dialect.has_schema(connection, schema)
        assert not engine.dialect.has_schema(connection, "missing")
        assert engine.dialect.server_version_info[0]
    assert {"default", "information_schema", schema} <= set(inspector.get_schema_names())
    assert sorted(inspector.get_table_names()) == ["it's", "pets"]
    assert inspector.get_view_names() == []
    assert inspector.has_table("it's") and not inspector.has_table("missing")
    assert inspector.get_table_comment("pets") == {"text": None}
    assert inspector.get_indexes("pets") == []


def test_sqlalchemy_reflects_a_table_and_then_writes_and_reads_it(engine):
    pets = sa.Table("pets", sa.MetaData(), autoload_with=engine)
    assert [(c.name, c.type.compile(engine.dialect), c.comment) for c in pets.columns] == [
        ("id", "BIGINT", "the key"),
        ("name", "VARCHAR(20)", None),
        ("weight", "DECIMAL(4, 1)", None),
        ("born", "DATE", None),
        ("seen", "TIMESTAMP(3) WITH TIME ZONE", None),
        ("tags", "ARRAY(VARCHAR)", None),
    ]
    rex = {"id": 1, "name": "Rex's", "weight": Decimal("12.5"), "born": date(2020, 2, 29)}
    with engine.begin() as connection:
        connection.execute(pets.insert(), [rex, rex | {"id": 2}])
        query = (
            sa.select(*pets.columns[:4]).where(pets.c.name == "Rex's").order_by(pets.c.id.desc())
        )
        assert connection.execute(query.offset(1).limit(1)).mappings().all() == [rex]


def test_sqlalchemy_knows_a_table_that_is_missing_and_one_with_no_nulls(cluster, engine):
    with pytest.raises(sa.exc.NoSuchTableError):
        sa.Table("missing", sa.MetaData(), autoload_with=engine)
    tpch = sa.create_engine(f"trino://ann@{HOST}:{cluster.coordinator.port}/tpch")
    tables = sa.MetaData()
    tables.reflect(tpch, schema="tiny", only=["region"])
    assert [column.nullable for column in tables.tables["tiny.region"].columns] == [False] * 3
    tpch.dispose()


@pytest.fixture
def beside_a_silent_source(start_cluster):
    """A cluster whose catalog `silent` is a socket that never answers, and that socket."""
    with socket.create_server((HOST, 0)) as source:
        source.setblocking(False)
        silent = {
            "connector.name": "postgresql",
            "connection-url": f"jdbc:postgresql://{HOST}:{source.getsockname()[1]}/db",
            "connection-user": "test",
            "postgresql.connection-timeout": "200ms",
        }
        yield start_cluster({"silent": silent, "tpch": {"connector.name": "tpch"}}), source


def test_a_source_that_the_filters_rule_out_is_not_asked(beside_a_silent_source):
    cluster, source = beside_a_silent_source
    for sql, count in [
        ("system.jdbc.catalogs", 3),
        ("system.metadata.catalogs", 3),
        ("system.metadata.materialized_views", 0),
        ("system.jdbc.schemas WHERE table_catalog = 'tpch' AND table_schem = 'tiny'", 1),
        ("system.jdbc.tables WHERE table_cat IN ('tpch', 'other') AND table_schem = 'tiny'", 8),
        ("system.jdbc.columns WHERE table_cat LIKE '%p_h' AND table_schem LIKE 't%'", 61),
        ("system.metadata.table_comments WHERE upper(catalog_name) = 'TPCH'", 80),
        ("silent.information_schema.tables WHERE table_schema = 'information_schema'", 8),
    ]:
        assert cluster.query(f"SELECT count(*) FROM {sql}") == [(count,)]
    with connect_flight(cluster.flight_uri) as connection:
        assert len(connection.adbc_get_table_schema("region", catalog_filter="tpch")) == 3
    with pytest.raises(BlockingIOError):
        source.accept()


def test_a_source_that_fails_is_left_out_unless_it_alone_is_asked(beside_a_silent_source):
    cluster, _ = beside_a_silent_source
    listed = cluster.query("SELECT DISTINCT table_cat FROM system.jdbc.tables ORDER BY 1")
    assert listed == [("system",), ("tpch",)]
    assert "a catalog is left out" in cluster.coordinator.log.read_text()
    with connect_flight(cluster.flight_uri) as connection:
        objects = connection.adbc_get_objects(depth="db_schemas", db_schema_filter="tiny")
        catalogs = objects.read_all().to_pylist()
    assert [each["catalog_name"] for each in catalogs if each["catalog_db_schemas"]] == ["tpch"]
    with pytest.raises(TrinoExternalError, match="Catalog 'silent'"):
        cluster.query("SELECT * FROM system.jdbc.tables WHERE table_cat = 'silent'")
