"""The `etc` folder of a Trino 434 on the test services, with tables and questions about them."""

import uuid
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from pathlib import Path

from trino.exceptions import TrinoQueryError

from bench import client, services
from bench.process import HOST, Server, free_ports

FILES = {
    "node.properties": """
node.environment=production
node.id=ffffffff-ffff-ffff-ffff-ffffffffffff
node.data-dir={home}/data
node.bind-ip={host}
node.internal-address={host}
plugin.dir={home}/plugin
""",
    "jvm.config": """
-server
-Xmx2G
-XX:InitialRAMPercentage=5
-XX:G1HeapRegionSize=32M
-XX:+ExitOnOutOfMemoryError
-XX:ReservedCodeCacheSize=512M
-Djdk.attach.allowAttachSelf=true
-Dfile.encoding=UTF-8
-Duser.timezone=UTC
""",
    "log.properties": "io.trino=INFO\n",
    "config.properties": """
coordinator=true
node-scheduler.include-coordinator=true
http-server.http.port={port}
http-server.max-request-header-size=64kB
discovery.uri=http://{host}:{port}
catalog.config-dir=etc/catalog
catalog.disabled-catalogs=retired
query.max-memory=4GB
query.max-memory-per-node=1GB
query.max-stage-count=200
query.remote-task.max-error-duration=1m
memory.heap-headroom-per-node=512MB
task.max-writer-count=2
scheduler.http-client.max-connections=1000
spill-enabled=true
spiller-spill-path={home}/spill-1,{home}/spill-2
spill-compression-enabled=true
web-ui.enabled=true
""",
    "catalog/hive.properties": """
connector.name=hive
hive.metastore=file
hive.metastore.catalog.dir=s3://{bucket}/hive
hive.metastore-cache-ttl=0s
hive.metastore-refresh-max-threads=5
hive.security=legacy
hive.allow-drop-table=false
hive.allow-rename-table=true
hive.max-outstanding-splits=500
hive.parquet.time-zone=UTC
hive.s3.endpoint={s3}
hive.s3.aws-access-key={access_key}
hive.s3.aws-secret-key={secret_key}
hive.s3.path-style-access=true
hive.s3.ssl.enabled=false
hive.s3.max-connections=100
parquet.max-read-block-size=16MB
""",
    "catalog/iceberg.properties": """
connector.name=iceberg
iceberg.catalog.type=jdbc
iceberg.jdbc-catalog.catalog-name=lake
iceberg.jdbc-catalog.driver-class=org.postgresql.Driver
iceberg.jdbc-catalog.connection-url=jdbc:postgresql://{host}:{postgresql}/{name}
iceberg.jdbc-catalog.connection-user={user}
iceberg.jdbc-catalog.connection-password={password}
iceberg.jdbc-catalog.default-warehouse-dir=s3://{bucket}/iceberg
iceberg.file-format=PARQUET
iceberg.sorted-writing-enabled=true
fs.native-s3.enabled=true
s3.endpoint={s3}
s3.region={region}
s3.aws-access-key={access_key}
s3.aws-secret-key={secret_key}
s3.path-style-access=true
s3.max-connections=100
s3.sse.type=NONE
""",
    "catalog/mysql.properties": """
connector.name=mysql
connection-url=jdbc:mysql://{host}:{mysql}?allowPublicKeyRetrieval=true&useSSL=false
connection-user={user}
connection-password={password}
credential-provider.type=INLINE
case-insensitive-name-matching=true
mysql.auto-reconnect=true
""",
    "catalog/postgresql.properties": """
connector.name=postgresql
connection-url=jdbc:postgresql://{host}:{postgresql}/{name}
connection-user={user}
connection-password={password}
postgresql.array-mapping=AS_ARRAY
remote-query-async-cancellation.enabled=true
""",
    "catalog/jmx.properties": "connector.name=jmx\n",
    "catalog/retired.properties": "connector.name=tpch\n",
    "catalog/tpch.properties": "connector.name=tpch\ntpch.splits-per-node=4\n",
}

IN_MYSQL = [
    "CREATE TABLE customers (id bigint, name varchar(20))",
    "INSERT INTO customers VALUES (1, 'Ann'), (2, 'Bob'), (3, 'Cy')",
]
IN_POSTGRESQL = [
    "CREATE TABLE products (id bigint, price numeric(6, 2), tags text[])",
    "INSERT INTO products VALUES (10, 2.50, '{new,red}'), (20, 4.00, '{}')",
    # Trino does not create the tables of Iceberg's catalog.
    "CREATE TABLE iceberg_tables (catalog_name text, table_namespace text, table_name text,"
    " metadata_location text, previous_metadata_location text, iceberg_type text,"
    " PRIMARY KEY (catalog_name, table_namespace, table_name))",
    "CREATE TABLE iceberg_namespace_properties (catalog_name text, namespace text,"
    " property_key text, property_value text, PRIMARY KEY (catalog_name, namespace, property_key))",
]
IN_THE_LAKE = [
    "CREATE SCHEMA hive.shop",
    "CREATE TABLE hive.shop.sales WITH (partitioned_by = ARRAY['day']) AS SELECT * FROM (VALUES"
    " (100, 1, 10, 2, DATE '2024-03-01'), (101, 1, 20, 1, DATE '2024-03-02'),"
    " (102, 2, 10, 4, DATE '2024-03-02'), (103, 3, 20, 5, DATE '2024-03-02')"
    ") AS t (id, customer, product, quantity, day)",
    "CREATE SCHEMA iceberg.shop",
    "CREATE TABLE iceberg.shop.refunds AS SELECT * FROM (VALUES 102, 103) AS t (sale)",
    "DELETE FROM iceberg.shop.refunds WHERE sale = 102",
]
ANSWERS = {
    "SELECT day, count(*) FROM hive.shop.sales GROUP BY 1 ORDER BY 1": [
        [date(2024, 3, 1), 1],
        [date(2024, 3, 2), 3],
    ],
    "SELECT sale FROM iceberg.shop.refunds": [[103]],
    "SELECT tags FROM postgresql.public.products ORDER BY id": [[["new", "red"]], [[]]],
    "SELECT c.name, sum(s.quantity * p.price) FROM hive.shop.sales s"
    " JOIN customers c ON c.id = s.customer JOIN postgresql.public.products p ON p.id = s.product"
    " WHERE s.id NOT IN (SELECT sale FROM iceberg.shop.refunds) GROUP BY 1 ORDER BY 1": [
        ["Ann", Decimal("9.00")],
        ["Bob", Decimal("10.00")],
    ],
}
# The folder forbids these.
ERRORS = {
    "DROP TABLE hive.shop.sales": "PERMISSION_DENIED",
    "SELECT * FROM retired.tiny.region": "CATALOG_NOT_FOUND",
}


@dataclass
class Folder:
    home: Path
    port: int
    # Of its databases in MySQL and PostgreSQL.
    name: str

    @property
    def etc(self):
        return self.home / "etc"

    def files(self):
        return {path: path.read_bytes() for path in self.etc.rglob("*") if path.is_file()}

    @contextmanager
    def served_by(self, *command):
        server = Server(command, self.home, self.port)
        try:
            server.wait_until(server.is_ready, "it was ready", timeout=600)
            server.wait_until(
                lambda: self.ask("SELECT count(*) FROM tpch.tiny.region") == [[5]],
                "it had a worker",
            )
            yield server
        finally:
            server.kill()

    def ask(self, sql):
        """The rows, or the name of the error."""
        with client.connect(self.port, catalog="mysql", schema=self.name) as connection:
            try:
                return connection.cursor().execute(sql).fetchall()
            except TrinoQueryError as error:
                return error.error_name

    def fill_the_lake(self):
        with client.connect(self.port) as connection:
            for sql in IN_THE_LAKE:
                client.query(connection, sql)

    def answers(self):
        return {sql: self.ask(sql) for sql in ANSWERS | ERRORS}


@contextmanager
def written(home):
    name = f"move_in_{uuid.uuid4().hex[:8]}"
    bucket = name.replace("_", "-")
    # The folder names no `grpc.port`, which is then the next.
    while (ports := free_ports(2))[1] != ports[0] + 1:
        pass
    values = {
        "home": home,
        "host": HOST,
        "port": ports[0],
        "name": name,
        "bucket": bucket,
        "mysql": services.MYSQL_PORT,
        "postgresql": services.POSTGRESQL_PORT,
        "user": services.USER,
        "password": services.PASSWORD,
        "s3": services.S3_ENDPOINT,
        "region": services.S3_REGION,
        "access_key": services.S3_ACCESS_KEY,
        "secret_key": services.S3_SECRET_KEY,
    }
    (home / "etc" / "catalog").mkdir(parents=True)
    for file, text in FILES.items():
        (home / "etc" / file).write_text(text.lstrip().format(**values))
    with _in_mysql(name), _in_postgresql(name), _bucket(bucket):
        yield Folder(home, ports[0], name)


@contextmanager
def _in_mysql(name):
    with services.connect_mysql() as connection, connection.cursor() as cursor:
        cursor.execute(f"CREATE DATABASE {name}")
        try:
            for sql in [f"USE {name}", *IN_MYSQL]:
                cursor.execute(sql)
            yield
        finally:
            cursor.execute(f"DROP DATABASE {name}")


@contextmanager
def _in_postgresql(name):
    with services.connect_postgresql() as server:
        server.execute(f"CREATE DATABASE {name}")
        try:
            with services.connect_postgresql(name) as own:
                for sql in IN_POSTGRESQL:
                    own.execute(sql)
            yield
        finally:
            server.execute(f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def _bucket(name):
    with closing(services.s3_client()) as s3:
        s3.create_bucket(Bucket=name)
        try:
            yield
        finally:
            for entry in s3.list_objects_v2(Bucket=name).get("Contents", []):
                s3.delete_object(Bucket=name, Key=entry["Key"])
            s3.delete_bucket(Bucket=name)
