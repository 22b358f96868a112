"""The catalogs and tables that the manual's examples take for granted.

Each page has a server and a lake of its own. The databases, the topic and the second data centre
are shared, and only read. To give a new example a table, add it to `TABLES`.
"""

import json
import re
import uuid
from contextlib import ExitStack, contextmanager

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.catalog.sql import SqlCatalog

import iceberg_catalog
from bench import brokers, services
from bench.cluster import Cluster, write_etc
from bench.process import HOST
from database_source import MYSQL, opened
from doc_reader import Reader
from warehouse import eventually

_NUMBERS = "FROM UNNEST(sequence(1, 60)) AS t (n)"
_DAY = "date_add('day', n % 3 * 20, DATE '2024-02-25')"
_EVENTS = f"""WITH ({{}} = ARRAY['day']) AS
    SELECT 4700 + n AS account, n % 10 AS branch, n * 10 AS amount, {_DAY} AS day {_NUMBERS}"""

# Each is made just before the first example that names it, unless that one creates it.
TABLES = {
    "hive.bank.events": _EVENTS.format("partitioned_by"),
    "iceberg.bank.events": _EVENTS.format("partitioning"),
    "lake.sales.orders": f"AS SELECT n % 7 AS custkey, {_DAY} AS orderdate {_NUMBERS}",
    "lake.shop.customers": f"AS SELECT n AS id, 'region ' || chr(65 + n % 3) AS region {_NUMBERS}",
    "lake.shop.orders": f"AS SELECT n % 9 AS customer, {_DAY} AS day, n * 1.5 AS total {_NUMBERS}",
    "events": "AS SELECT now() AS t, zone FROM (VALUES 'Asia/Tokyo', 'Europe/Berlin') AS z (zone)",
    "baskets": "AS SELECT ARRAY[150e0, 250, 50] AS prices, 100 AS threshold",
}
_SCHEMAS = ("hive.bank", "iceberg.bank", "lake.sales", "lake.shop")

_IN_MYSQL = {
    "shop": """
        CREATE TABLE customers (id int PRIMARY KEY, name varchar(20));
        INSERT INTO customers VALUES (1, 'Ann'), (2, 'Bo');
        CREATE TABLE orders (id int PRIMARY KEY, status varchar(10));
        INSERT INTO orders VALUES (1, 'open'), (2, 'paid'), (3, 'paid')""",
    "crm": """
        CREATE TABLE complaints (order_id int, name varchar(20));
        INSERT INTO complaints VALUES (1, 'late'), (2, 'broken'), (3, 'late')""",
}
_IN_POSTGRESQL = """
    CREATE TABLE customers AS SELECT n AS id, 'customer ' || n AS name FROM generate_series(1, 9) n;
    CREATE TABLE item AS SELECT n AS id, n % 2 AS kind, n AS price FROM generate_series(1, 9) n;
    CREATE TABLE sale AS SELECT n % 9 + 1 AS item, n AS amount FROM generate_series(1, 900) n;
    ANALYZE customers, item, sale"""
_FILES = {
    "data/orders.parquet": {"id": [1, 2, 3]},
    "data/orders/part-0.parquet": {"id": [1, 2, 3]},
    "files/shop/sales/part-0.parquet": {"customer_id": [1, 1, 2], "amount": [10, 20, 30]},
}


class World:
    def __init__(self, binary, name, catalogs):
        self._binary, self._name, self._catalogs = binary, name, catalogs

    @contextmanager
    def reader(self, folder):
        lake = f"s3://{self._name}/{folder.name}"
        catalogs = self._catalogs | {
            "files": {"connector.name": "files", "files.root": folder / "files"},
            "hive": {"connector.name": "hive", "hive.metastore.catalog.dir": lake},
            "iceberg": iceberg_catalog.keys(folder),
            "lake": {"connector.name": "iceberg"},
        }
        catalogs["hive"] |= services.S3_KEYS
        write_etc(folder / "etc", catalogs)
        for name, columns in _FILES.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            pq.write_table(pa.table(columns), folder / name)
        with Cluster(self._binary, folder, catalogs) as cluster:
            stage = _Stage(cluster, folder, self._name)
            yield Reader(self._binary, cluster, folder, stage.prepare), cluster


class _Stage:
    """Sets up one page's server, as its examples come."""

    def __init__(self, cluster, folder, name):
        self._cluster, self._folder = cluster, folder
        self._seen = set()
        self._stand_ins = {
            # The servers are shared with other tests, so no database is simply `shop`.
            r"(?<=mysql\.)(shop|crm)\b|(?<=FROM )shop(?=\.customers')": rf"{name}_\g<0>",
            "//db:5432/shop": f"//{HOST}:{services.POSTGRESQL_PORT}/{name}",
        }

    def prepare(self, text):
        for name in (*_SCHEMAS, *TABLES):
            if re.search(rf"(?<![\w.]){re.escape(name)}\b", text) and self._is_new(name):
                self._create(name, text)
        if "FOR VERSION AS OF" in text and self._is_new("the past"):
            self._give_orders_a_past()
        if "system.history" in text and self._is_new("history"):
            self._leave_small_files()
        for theirs, ours in self._stand_ins.items():
            text = re.sub(theirs, ours, text)
        return text

    def _is_new(self, name):
        is_new = name not in self._seen
        self._seen.add(name)
        return is_new

    def _run(self, sql):
        return self._cluster.query(sql, catalog="memory", schema="default")

    def _create(self, name, text):
        if re.search(rf"(CREATE (SCHEMA|TABLE)|REPLICATE \S+ INTO) {re.escape(name)}\b", text):
            return
        table = TABLES.get(name)
        self._run(f"CREATE TABLE {name} {table}" if table else f"CREATE SCHEMA {name}")

    def _give_orders_a_past(self):
        """The table is the page's own, but ids and times are not, and only a peer can tag."""
        peer = SqlCatalog("iceberg", uri=f"sqlite:///{self._folder}/catalog.db")
        table = peer.load_table("shop.orders")
        first, *_, last = (entry.snapshot_id for entry in table.history())
        table.manage_snapshots().create_tag(first, "audit").commit()
        peer.close()
        self._stand_ins |= {
            "2914373047491322710": str(first),
            "8954597067493422955": str(last),
            "(?<=AS OF TIMESTAMP ')2024": "2999",
        }

    def _leave_small_files(self):
        """So there are queries in the history, and the advisor has a compaction to propose."""
        table = "lake.logs.visits"
        self._run("CREATE SCHEMA lake.logs")
        self._run(f"CREATE TABLE {table} (id integer)")
        for number in range(10):
            self._run(f"INSERT INTO {table} VALUES {number}")
        self._run(f"SELECT sum(id) FROM {table}")
        reads = f"SELECT 1 FROM system.history.tables WHERE name = '{table}' AND reads > 0"
        eventually(lambda: self._run(reads))


@contextmanager
def world(binary, folder):
    name = f"docs{uuid.uuid4().hex[:8]}"
    with ExitStack() as stack:
        for schema, script in _IN_MYSQL.items():
            stack.enter_context(opened(f"{name}_{schema}", [MYSQL]))[MYSQL].run(script)
        stack.enter_context(_bucket(name))
        catalogs = {it: {"connector.name": it} for it in ("memory", "tpcds", "tpch")}
        catalogs["mysql"] = services.MYSQL_CATALOG
        catalogs["postgresql"] = stack.enter_context(_postgresql(name))
        catalogs["kafka"] = stack.enter_context(_kafka(folder))
        catalogs["east"] = stack.enter_context(_east(binary, folder))
        yield World(binary, name, catalogs)


@contextmanager
def _bucket(name):
    s3 = services.s3_client()
    s3.create_bucket(Bucket=name)
    try:
        yield
    finally:
        for entry in s3.list_objects_v2(Bucket=name).get("Contents", ()):
            s3.delete_object(Bucket=name, Key=entry["Key"])
        s3.delete_bucket(Bucket=name)
        s3.close()


@contextmanager
def _postgresql(name):
    """A database of our own, since the pages use its schema `public`."""
    with services.connect_postgresql() as server:
        server.execute(f"CREATE DATABASE {name}")
        try:
            parameters = server.info.get_parameters() | {"dbname": name}
            with server.connect(**parameters, password=services.PASSWORD) as database:
                database.execute(_IN_POSTGRESQL)
            url = f"jdbc:postgresql://{HOST}:{services.POSTGRESQL_PORT}/{name}"
            yield {**services.POSTGRESQL_CATALOG, "connection-url": url}
        finally:
            server.execute(f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def _kafka(folder):
    with brokers.mock() as broker:
        broker.create("clicks")
        broker.send("clicks", [{"value": json.dumps({"page": it})} for it in ("/", "/", "/buy")])
        yield {**broker.catalog(folder), "kafka.table-names": "clicks"}


@contextmanager
def _east(binary, folder):
    with Cluster(binary, folder, {"hive": {"connector.name": "hive"}}) as east:
        east.query("CREATE SCHEMA hive.sales")
        east.query(f"CREATE TABLE hive.sales.orders AS SELECT n AS id, n * 10 AS total {_NUMBERS}")
        url = east.coordinator.url
        yield {"connector.name": "dc", "connection-url": url, "connection-user": "west"}
