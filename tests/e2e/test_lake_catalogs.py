"""Each kind of catalog and of storage, and a join across them."""

import json
import threading
from contextlib import closing
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, HTTPServer, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit
from uuid import uuid4

import pytest
from pyiceberg.catalog import load_catalog
from trino.exceptions import TrinoQueryError

from bench import lake_servers, services
from bench.cluster import Cluster
from bench.process import HOST
from database_source import MYSQL, await_value, opened
from lake_catalog import Catalog, at_once, numbers
from topics import await_rows

ICEBERG = {"connector.name": "iceberg"}


def peer_keys(endpoint):
    return {
        "s3.endpoint": endpoint,
        "s3.access-key-id": services.S3_ACCESS_KEY,
        "s3.secret-access-key": services.S3_SECRET_KEY,
        "s3.region": services.S3_REGION,
    }


class InTurn(HTTPServer):
    """Passes on one request at a time: SeaweedFS accepts conflicting commits that come at once."""

    request_queue_size = 128


class Relay(BaseHTTPRequestHandler):
    def relay(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        with closing(HTTPConnection(self.server.catalog, timeout=60)) as catalog:
            catalog.request(self.command, self.path, body, {"content-type": "application/json"})
            reply = catalog.getresponse()
            self.send_response(reply.status)
            self.end_headers()
            self.wfile.write(reply.read())

    do_GET = do_HEAD = do_POST = do_DELETE = relay


@pytest.fixture(scope="module")
def rest(tmp_path_factory):
    with (
        lake_servers.rest_catalog(tmp_path_factory.mktemp("rest")) as (catalog, s3),
        InTurn((HOST, 0), Relay) as relay,
    ):
        relay.catalog = urlsplit(catalog).netloc
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        yield f"http://{HOST}:{relay.server_port}", s3
        relay.shutdown()


@pytest.fixture(scope="module")
def bucket():
    return f"lake-{uuid4().hex}"


@pytest.fixture(scope="module")
def catalogs(rest, bucket, tmp_path_factory):
    def jdbc(url):
        return (
            ICEBERG
            | services.S3_KEYS
            | {
                "iceberg.catalog.type": "jdbc",
                "iceberg.jdbc-catalog.catalog-name": bucket,
                "iceberg.jdbc-catalog.connection-url": url,
                "iceberg.jdbc-catalog.connection-user": services.USER,
                "iceberg.jdbc-catalog.connection-password": services.PASSWORD,
                "iceberg.jdbc-catalog.default-warehouse-dir": f"s3://{bucket}/iceberg",
            }
        )

    services.s3_client().create_bucket(Bucket=bucket)
    with services.connect_mysql() as mysql, services.connect_postgresql() as postgresql:
        mysql.cursor().execute("CREATE DATABASE IF NOT EXISTS lake_catalog")
        postgresql.execute("DROP DATABASE IF EXISTS lake_catalog WITH (FORCE)")
        postgresql.execute("CREATE DATABASE lake_catalog")
    in_rest = {"iceberg.catalog.type": "rest", "iceberg.rest-catalog.uri": rest[0]}
    in_rest["iceberg.recycle-bin.location"] = tmp_path_factory.mktemp("bin")
    on_s3 = {"connector.name": "hive-hadoop2", "hive.metastore.catalog.dir": f"s3://{bucket}/hive"}
    return {
        "rest": ICEBERG | services.S3_KEYS | in_rest | {"s3.endpoint": rest[1]},
        "in_postgresql": jdbc(f"jdbc:postgresql://{HOST}:{services.POSTGRESQL_PORT}/lake_catalog"),
        "in_mysql": jdbc(f"jdbc:mysql://{HOST}:{services.MYSQL_PORT}/lake_catalog"),
        "embedded": ICEBERG,
        "hive": services.S3_KEYS | on_s3,
        "mysql": services.MYSQL_CATALOG,
    }


@pytest.fixture(scope="module")
def port(binary, catalogs, tmp_path_factory):
    with Cluster(binary, tmp_path_factory.mktemp("cluster"), catalogs, workers=2) as cluster:
        yield cluster.coordinator.port


@pytest.mark.parametrize("name", ["rest", "in_postgresql", "in_mysql", "embedded"])
def test_the_life_of_an_iceberg_table(port, rest, bucket, name):
    ice = Catalog(port, name).with_schema()
    ice.script(
        f"""CREATE TABLE life WITH (partitioning = ARRAY['k'])
                AS SELECT id, id % 2 AS k FROM {numbers(6)};
            DELETE FROM life WHERE id = 1;
            ALTER TABLE life ADD COLUMN note varchar;
            UPDATE life SET note = 'x' WHERE id > 3;
            ALTER TABLE life ADD COLUMN passing int;
            ALTER TABLE life DROP COLUMN passing;
            ANALYZE life"""
    )
    expected = [(0, None), (2, None), (3, None), (4, "x"), (5, "x")]
    ice.check("SELECT id, note FROM life ORDER BY id", expected)
    database = f"{services.USER}:{services.PASSWORD}@{HOST}:{services.POSTGRESQL_PORT}"
    peers = {
        "rest": {"type": "rest", "uri": rest[0], **peer_keys(rest[1])},
        "in_postgresql": {
            "uri": f"postgresql+psycopg://{database}/lake_catalog",
            **peer_keys(services.S3_ENDPOINT),
        },
    }
    if name in peers:
        table = load_catalog(bucket, **peers[name]).load_table("s.life")
        rows = table.scan().to_arrow()
        assert sorted((row["id"], row["note"]) for row in rows.to_pylist()) == expected
        table.append(rows)
        assert ice.value("SELECT count(*) FROM life") == 10
    ice.assert_fails("CREATE TABLE life (a int)", "TABLE_ALREADY_EXISTS")
    ice.assert_fails("DROP SCHEMA s", "SCHEMA_NOT_EMPTY")
    ice.script("DROP TABLE life;\nDROP SCHEMA s")
    assert ("s",) not in ice.rows("SHOW SCHEMAS")


@pytest.mark.parametrize("name", ["rest", "in_postgresql", "in_mysql", "hive"])
def test_eight_writers_on_two_servers_lose_no_row(port, start_cluster, catalogs, name):
    main = Catalog(port, name).with_schema()
    main.rows("CREATE TABLE shared (writer int)")

    def insert(client, writer):
        for _ in range(3):
            client.rows(f"INSERT INTO shared VALUES {writer}")

    at_once([port, start_cluster(catalogs).coordinator.port], name, insert)
    counts = main.rows("SELECT writer, count(*) FROM shared GROUP BY 1 ORDER BY 1")
    assert counts == [(writer, 3) for writer in range(8)]
    main.rows("DROP TABLE shared")


def test_one_query_joins_hive_iceberg_and_mysql(port, mysql):
    with mysql.cursor() as cursor:
        cursor.execute("CREATE TABLE IF NOT EXISTS lake_catalog.region (id int, name text)")
        cursor.execute("TRUNCATE lake_catalog.region")
        cursor.execute("INSERT INTO lake_catalog.region VALUES (0, 'north'), (1, 'south')")
    Catalog(port, "hive").with_schema().rows(
        f"""CREATE TABLE sale WITH (format = 'ORC', partitioned_by = ARRAY['shop'])
            AS SELECT id AS amount, id % 6 AS shop FROM {numbers(6000)}"""
    )
    ice = Catalog(port, "in_postgresql").with_schema()
    ice.rows(f"CREATE TABLE shop AS SELECT id, id % 3 AS region FROM {numbers(6)}")
    sql = """SELECT name, sum(amount) FROM hive.s.sale JOIN shop ON shop.id = sale.shop
             JOIN mysql.lake_catalog.region ON region.id = shop.region GROUP BY 1 ORDER BY 1"""
    ice.check(sql, [("north", sum(range(0, 6000, 3))), ("south", sum(range(1, 6000, 3)))])


class GuardedCatalog(BaseHTTPRequestHandler):
    """Stands in for a REST catalog that wants OAuth 2. Each token serves two requests."""

    uses = 0

    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["content-length"])).decode())
        known = (form["client_id"], form["client_secret"]) == (["me"], ["sesame"])
        GuardedCatalog.uses = 0
        self.answer(*((200, {"access_token": "t0ken"}) if known else (401, {"error": "no"})))

    def do_GET(self):
        GuardedCatalog.uses += 1
        pages = {
            "/v1/config?warehouse=w": {"overrides": {"prefix": "a/b"}},
            "/v1/a/b/namespaces": {"namespaces": [["One"]], "next-page-token": "2"},
            "/v1/a/b/namespaces?pageToken=2": {"namespaces": [["two"]]},
        }
        allowed = self.headers["authorization"] == "Bearer t0ken" and GuardedCatalog.uses <= 2
        self.answer(*((200, pages[self.path]) if allowed else (401, {})))

    def answer(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


def test_oauth_prefixes_and_pages(start_cluster):
    with ThreadingHTTPServer((HOST, 0), GuardedCatalog) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        keys = ICEBERG | {
            "iceberg.catalog.type": "rest",
            "iceberg.rest-catalog.uri": f"http://{HOST}:{server.server_port}",
            "iceberg.rest-catalog.warehouse": "w",
            "iceberg.rest-catalog.security": "OAUTH2",
        }
        secrets = {"good": "me:sesame", "bad": "me:mistaken"}
        key = "iceberg.rest-catalog.oauth2.credential"
        cluster = start_cluster({name: keys | {key: it} for name, it in secrets.items()})
        schemas = cluster.query("SHOW SCHEMAS FROM good")
        with pytest.raises(TrinoQueryError, match="no token") as raised:
            cluster.query("SHOW SCHEMAS FROM bad")
        server.shutdown()
    assert schemas == [("information_schema",), ("one",), ("two",)]
    assert "mistaken" not in raised.value.message + cluster.coordinator.log.read_text()


@pytest.mark.parametrize("name", ["rest", "in_postgresql", "in_mysql"])
def test_a_partitioned_replica_and_its_upkeep(port, name):
    ice, sql = Catalog(port, name).with_schema(), "TABLE replica ORDER BY id"
    with opened("copied", [MYSQL]) as sources:
        run = sources[MYSQL].run
        run("CREATE TABLE t (id int PRIMARY KEY, p int); INSERT INTO t VALUES (1, 1), (2, 1)")
        ice.rows("CREATE TABLE replica (id int, p int) WITH (partitioning = ARRAY['p'])")
        ice.rows(
            f"CREATE JOB {name} WITH (interval = '200ms') AS REPLICATE mysql.copied.t INTO replica"
        )
        try:
            await_rows(ice, name, sql, [(1, 1), (2, 1)])
            run("UPDATE t SET p = 2 WHERE id = 1")
            await_rows(ice, name, sql, [(1, 2), (2, 1)])
        finally:
            ice.rows(f"DROP JOB {name}")

    def snapshots_after_expiry():
        ice.await_idle()
        ice.rows("ALTER TABLE replica EXECUTE expire_snapshots(max_snapshots => 1)")
        return ice.value('SELECT count(*) FROM "replica$snapshots"')

    ice.await_idle()
    ice.rows("ALTER TABLE replica EXECUTE optimize")
    # Until the scheduler sees the drop, the job may begin a step, whose snapshot is spared.
    await_value(snapshots_after_expiry, 1)
    ice.rows("ALTER TABLE replica EXECUTE empty_recycle_bin('0s')")
    assert ice.rows(sql) == [(1, 2), (2, 1)]
