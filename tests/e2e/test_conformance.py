"""Every connector passes the suite in `conformance.py`, on a coordinator and two workers."""

import json
from contextlib import ExitStack

import pytest

import database_source
import iceberg_catalog
import topics
from bench import brokers, data
from bench.cluster import Cluster
from bench.home import REPO
from conformance import EDGES, SCHEMA, Can, Column, Entry, Sample, Subject, Suite, by_sql
from database_source import MYSQL, PATIENCE, POSTGRESQL
from files_catalog import write_parquet

NAMES = ["files", "hive", "iceberg", "mysql", "postgresql", "kafka", "dc", "memory", "vdm"]
NAMES += ["tpch", "tpcds", "system"]
FOLDERS = {"tpch": "tpc", "tpcds": "tpc"}


def in_files(root):
    def load(_):
        rows = EDGES.arrow().sort_by("id")
        for number, start in enumerate(range(0, len(rows), 8)):
            file = root / SCHEMA / EDGES.table / f"{number}.parquet"
            write_parquet(file, rows.slice(start, 8), row_group_size=3)

    return load


def in_database(source):
    """Through the database's own driver, and with its own default collation."""

    def load(_):
        definitions = EDGES.definitions.replace("varchar", "varchar(20)")
        if source.catalog == MYSQL:
            definitions = definitions.replace("boolean", "bit(1)").replace("timestamp", "datetime")
        else:
            definitions = definitions.replace("double", "double precision")
        source.run(f"CREATE TABLE {EDGES.table} ({definitions}, PRIMARY KEY (id))")
        marks = ", ".join(["%s"] * len(EDGES.columns))
        source.cursor.executemany(f"INSERT INTO {EDGES.table} VALUES ({marks})", EDGES.rows)

    return load


def in_topic(broker, descriptions):
    def load(_):
        fields = ";".join(f"{column.name} {column.type}" for column in EDGES.columns)
        topics.describe(descriptions, EDGES.table, fields, schemaName=SCHEMA)
        broker.create(EDGES.table)
        records = (dict(zip(EDGES.names, row, strict=True)) for row in EDGES.rows)
        as_json = json.dumps(list(records), default=lambda it: str(it).replace(" ", "T"))
        broker.send(EDGES.table, topics.spread(json.loads(as_json)))

    return load


def as_view(subject):
    subject.rows(f"CREATE TABLE memory.default.viewed AS {EDGES.query()}")
    subject.rows(f"CREATE SCHEMA {subject.schema}")
    subject.rows(f"CREATE VIEW {subject.table} AS SELECT * FROM memory.default.viewed")


def generated(suite, table, columns, select):
    """The rows that another program generates for the benchmark."""

    def load(_):
        with data.prepare(suite, 0.01).open_in_duckdb() as duckdb:
            rows = duckdb.execute(f"SELECT {select} FROM {table}").fetchall()
        return Sample("tiny", table, [Column(*column) for column in columns], rows)

    return load


SUPPLIERS = generated(
    "tpch",
    "supplier",
    [
        ("suppkey", "bigint", 50),
        ("acctbal", "double", 4192.4),
        ("phone", "varchar", "27-918-335-1736"),
    ],
    "s_suppkey, s_acctbal, s_phone",
)
SHIP_MODES = generated(
    "tpcds",
    "ship_mode",
    [("sm_ship_mode_sk", "bigint", 9), ("sm_type", "char(30)", "NEXT DAY".ljust(30))],
    "sm_ship_mode_sk, rpad(sm_type, 30, ' ')",
)


def of_catalogs(catalogs):
    columns = [
        Column("catalog_name", "varchar", "kafka"),
        Column("connector_name", "varchar", "dc"),
    ]
    rows = [(name, keys["connector.name"]) for name, keys in catalogs.items()]
    rows += [("system", "system"), ("dc.files", "dc"), ("dc.system", "dc")]
    return lambda _: Sample("metadata", "catalogs", columns, rows)


@pytest.fixture(scope="module")
def world(binary, tmp_path_factory):
    """The cluster's port, and each connector's entry."""
    folder = tmp_path_factory.mktemp("conformance")
    for name in ("near", "far", "topics"):
        (folder / name).mkdir()
    with ExitStack() as stack:
        databases = stack.enter_context(database_source.opened(SCHEMA, (MYSQL, POSTGRESQL)))
        for database in databases.values():
            database.drop(f"{SCHEMA}_new")
        broker = stack.enter_context(brokers.mock())
        far_files = {"files": {"connector.name": "files", "files.root": folder / "far"}}
        far = stack.enter_context(Cluster(binary, folder / "far-cluster", far_files))
        catalogs = {name: {"connector.name": name} for name in ("memory", "vdm", "tpch", "tpcds")}
        catalogs |= {
            "files": {"connector.name": "files", "files.root": folder / "near"},
            "hive": {"connector.name": "hive", "hive.metastore.catalog.dir": folder / "hive"},
            "iceberg": iceberg_catalog.keys(folder),
            "mysql": database_source.CATALOGS[MYSQL],
            "postgresql": database_source.CATALOGS[POSTGRESQL],
            "kafka": broker.catalog(folder / "topics") | {"kafka.connect-timeout": PATIENCE},
            "dc": {
                "connector.name": "dc",
                "connection-url": far.coordinator.url,
                "dc.http-request-connectTimeout": PATIENCE,
            },
        }
        cluster = stack.enter_context(Cluster(binary, folder / "cluster", catalogs, workers=2))

        lake = Can.WRITE | Can.ALTER | Can.COMMENT
        entries = [
            Entry("files", Can.ONLY_READ, in_files(folder / "near")),
            Entry(
                "hive",
                lake | Can.CREATE_VIEW,
                by_sql("WITH (partitioned_by = ARRAY['kind'])"),
                renamed_column_is_null=True,
            ),
            Entry(
                "iceberg",
                lake | Can.CHANGE_ROWS | Can.NOT_NULL,
                by_sql("WITH (partitioning = ARRAY['kind'])"),
            ),
            Entry("mysql", Can.WRITE | Can.NOT_NULL, in_database(databases[MYSQL])),
            Entry("postgresql", Can.WRITE | Can.NOT_NULL, in_database(databases[POSTGRESQL])),
            Entry("kafka", Can.ONLY_READ, in_topic(broker, folder / "topics")),
            Entry("dc.files", Can.ONLY_READ, in_files(folder / "far")),
            Entry("memory", Can.WRITE, by_sql()),
            Entry(
                "vdm",
                Can.CREATE_SCHEMA | Can.CREATE_VIEW | Can.COMMENT,
                as_view,
                sample_is_a_view=True,
            ),
            Entry("tpch", Can.ONLY_READ, SUPPLIERS),
            Entry("tpcds", Can.ONLY_READ, SHIP_MODES),
            Entry("system", Can.ONLY_READ, of_catalogs(catalogs)),
        ]
        yield cluster.coordinator.port, {it.catalog.split(".")[0]: it for it in entries}


@pytest.fixture(scope="module", params=NAMES)
def subject(request, world):
    port, entries = world
    return Subject(port, entries[request.param])


class TestConnector(Suite):
    pass


def test_every_connector_has_an_entry():
    """One whose servers `tests/run` does not start has it in a folder of tests of its own."""
    here = {FOLDERS.get(name, name) for name in NAMES}
    elsewhere = {file.parent.name for file in REPO.glob("tests/*/test_conformance.py")}
    folders = {folder.name for folder in (REPO / "connectors").iterdir() if folder.is_dir()}
    assert folders - here - elsewhere == set()
