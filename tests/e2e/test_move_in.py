"""The folders of Trino and openLooKeng start a node unchanged.

`tests/lake/test_same_folder.py` shows that the first is one which Trino takes, with these answers.
"""

import socket

import pytest
from trino.exceptions import TrinoUserError

import trino_folder
from bench.process import HOST
from test_config import run

# Each has its files and its catalogs. `SOURCE` is an address at which nobody listens.
FOLDERS = {
    "Trino's image": (
        {
            "config.properties": "coordinator=true\nnode-scheduler.include-coordinator=true\n"
            "discovery.uri=http://SOURCE\ncatalog.management=${ENV:CATALOG_MANAGEMENT}",
            "node.properties": "node.environment=docker\nnode.data-dir=HOME/data",
            "jvm.config": "-agentpath:/usr/lib/trino/bin/libjvmkill.so\n-XX:MaxRAMPercentage=80",
            "log.properties": "io.trino=INFO",
            "catalog/jmx.properties": "connector.name=jmx",
            "catalog/memory.properties": "connector.name=memory",
            "catalog/tpcds.properties": "connector.name=tpcds\ntpcds.splits-per-node=4",
        },
        ["memory", "tpcds"],
    ),
    "the Helm chart, with a newer Trino": (
        {
            "config.properties": "coordinator=true\nnode-scheduler.include-coordinator=false\n"
            "query.max-memory=4GB\nquery.max-memory-per-node=1GB\ndiscovery.uri=http://SOURCE\n"
            "http-server.process-forwarded=IGNORE\nshutdown.grace-period=120s\n"
            "jmx.rmiregistry.port=9080\nretry-policy=TASK\ntask-retry-attempts-per-task=3\n"
            "fault-tolerant-execution-task-memory=5GB\nweb-ui.preview.enabled=true",
            "node.properties": "node.environment=production\nnode.data-dir=HOME/data\n"
            "plugin.dir=/usr/lib/trino/plugin\nnode.internal-address-source=FQDN",
            "jvm.config": "-server\n-Xmx8G\n# A comment\n-XX:+UseG1GC",
            "exchange-manager.properties": "exchange-manager.name=filesystem",
            "catalog/hive.properties": "connector.name=hive\nhive.metastore.uri=thrift://SOURCE\n"
            "hive.metastore.thrift.client.connect-timeout=10s\nhive.metastore.username=trino\n"
            "fs.hadoop.enabled=true\nhive.config.resources=etc/core-site.xml\n"
            "hive.hdfs.impersonation.enabled=false\nhive.hive-views.enabled=true\n"
            "fs.cache.enabled=true\nfs.cache.directories=/cache\nfs.cache.max-sizes=10GB",
            "core-site.xml": "<configuration/>",
            "catalog/lake.properties": "connector.name=iceberg\niceberg.catalog.type=rest\n"
            "iceberg.rest-catalog.uri=http://SOURCE\n"
            "iceberg.rest-catalog.vended-credentials-enabled=false\n"
            "iceberg.metadata-cache.enabled=true\nfs.native-s3.enabled=true\n"
            "s3.endpoint=http://SOURCE\ns3.max-error-retries=20\ns3.retry-mode=STANDARD",
            "catalog/delta.properties": "connector.name=delta_lake\ndelta.vacuum.min-retention=7d",
        },
        ["hive", "lake"],
    ),
    "openLooKeng": (
        {
            "config.properties": "coordinator=true\ndiscovery-server.enabled=true\n"
            "discovery.uri=http://SOURCE\nquery.max-total-memory-per-node=10GB\n"
            "hetu.multiple-coordinator.enabled=true\nhetu.executionplan.cache.enabled=true\n"
            "enable-dynamic-filtering=true\ndynamic-filtering-wait-time=1s\n"
            "cube.metadata-cache-ttl=1h\nauto-vacuum.enabled=true",
            "node.properties": "node.environment=test\nnode.data-dir=HOME/data\n"
            "catalog.local.config-dir=/etc/hetu/catalog\nnode.server-log-file=/var/log/server.log",
            "hetu-metastore.properties": "hetu.metastore.type=hetufilesystem",
            "state-store.properties": "state-store.type=hazelcast",
            "catalog/hive.properties": "connector.name=hive-hadoop2\n"
            "hive.metastore.uri=thrift://SOURCE\nhive.allow-drop-table=true\n"
            "hive.orc.stripe-footer.cache.enabled=true\nhive.vacuum-delta-num-threshold=10",
            "catalog/memory.properties": "connector.name=memory\nmemory.spill-path=/opt/spill",
            "catalog/mysql.properties": "connector.name=mysql\nconnection-url=jdbc:mysql://SOURCE\n"
            "jdbc.pushdown-module=FULL_PUSHDOWN\nmetadata-cache-ttl=1s",
        },
        ["hive", "memory", "mysql"],
    ),
}
HIVE = "connector.name=hive\n"
MYSQL = "connector.name=mysql\nconnection-url=jdbc:mysql://SOURCE\n"


@pytest.fixture
def start(binary, tmp_path):
    with socket.socket() as deaf:
        deaf.bind((HOST, 0))
        source = f"{HOST}:{deaf.getsockname()[1]}"

        def start(files, sql="SHOW CATALOGS"):
            files = {
                name: text.replace("SOURCE", source).replace("HOME", str(tmp_path))
                for name, text in files.items()
            }
            command = ["sql", "--format", "csv", "-e", sql]
            environment = {"CATALOG_MANAGEMENT": "static"}
            return run(binary, tmp_path / "etc", files, *command, env=environment)

        yield start


def test_a_trinos_folder_serves_its_four_sources(binary, tmp_path):
    with trino_folder.written(tmp_path) as folder:
        files = folder.files()
        with folder.served_by(binary, "server", "--etc", folder.etc) as server:
            folder.fill_the_lake()
            assert folder.answers() == trino_folder.ANSWERS | trino_folder.ERRORS
        assert folder.files() == files
    log = server.log.read_text()
    assert "'query.max-stage-count' has no effect" in log
    assert "log.properties has no effect" in log
    assert "Tributary has no connector 'jmx'" in log
    assert not list(tmp_path.glob("spill-1,*"))


@pytest.mark.parametrize("origin", FOLDERS)
def test_other_folders_load(start, origin):
    files, catalogs = FOLDERS[origin]
    result = start(files)
    assert result.stdout.split() == ["Catalog", *sorted([*catalogs, "system"])], result.stderr


@pytest.mark.parametrize(
    ("file", "text", "expected"),
    [
        # A family of keys that have no effect hides no slip in one of ours.
        ("config.properties", "task.concurency=4", "Did you mean 'task.concurrency'?"),
        ("config.properties", "web-ui.enabled=false", "'web-ui.enabled' can only be true"),
        ("config.properties", "experimental.spill-encryption-enabled=true", "can only be false"),
        ("config.properties", "sql.path=a.b", "does not have"),
        ("config.properties", "access-control.config-files=a,b", "can only name one file"),
        ("jvm.config", "-Xmx16GB", "'-Xmx' must have a size"),
        ("catalog/a.properties", HIVE + "hive.parquet.time-zone=CET", "can only be UTC"),
        ("catalog/a.properties", HIVE + "hive.s3.sse.enabled=true", "can only be false"),
        ("catalog/a.properties", HIVE + "s3.sse.customer-key=hush", "does not have"),
        ("catalog/a.properties", HIVE + "hive.hdfs.impersonation.enabled=true", "only be false"),
        ("catalog/a.properties", HIVE + "hive.security=sql-standard", "'hive.security' must be"),
        ("catalog/a.properties", MYSQL + "user-credential-name=hush", "does not have"),
    ],
)
def test_what_cannot_be_neglected_stops_the_start(start, file, text, expected):
    result = start({file: text})
    assert result.returncode == 2
    assert file in result.stderr
    assert expected in result.stderr
    assert "hush" not in result.stderr


@pytest.mark.parametrize(
    ("file", "text", "expected"),
    [
        ("session-property-config.properties", "", "clients must set"),
        ("jvm.config", "-Duser.timezone=Asia/Shanghai", "whose zone is UTC"),
        ("jvm.config", "-Dhttp-server.authentication.type=PASSWORD", "in config.properties"),
    ],
)
def test_a_file_that_is_not_heeded_gets_a_warning(start, file, text, expected):
    result = start({file: text})
    assert result.returncode == 0
    assert expected in result.stderr


def test_access_rules_hold_under_another_files_name(start):
    files = {
        "config.properties": "access-control.config-files=etc/strict.properties",
        "strict.properties": "access-control.name=read-only",
        "catalog/memory.properties": "connector.name=memory",
    }
    assert "Access Denied" in start(files, "CREATE TABLE memory.default.t AS SELECT 1 AS a").stderr


def test_the_heap_bounds_a_querys_memory(start):
    files = {
        "config.properties": "spill-enabled=false",
        "catalog/tpch.properties": "connector.name=tpch",
    }
    sql = "SELECT count(*) FROM (SELECT DISTINCT orderkey, linenumber FROM tpch.tiny.lineitem)"
    small = start(files | {"jvm.config": "-Xmx1G\n-Xmx1M"}, sql)
    assert "EXCEEDED_LOCAL_MEMORY_LIMIT" in small.stderr
    assert "listens on loopback alone" in small.stderr
    assert start(files | {"jvm.config": "-Xmx1G"}, sql).stdout.split()[-1] == "60175"


def test_a_servers_refusals_say_what_is_missing(binary, start_cluster, tmp_path):
    server = start_cluster({}, config={"internal-communication.shared-secret": "one"})
    url = f"http://{HOST}:{server.coordinator.port}"
    files = {"config.properties": "internal-communication.shared-secret=another"}
    status = run(binary, tmp_path, files, "cluster", "status", "--server", url)
    assert "--etc must name a folder with its internal-communication" in status.stderr
    with pytest.raises(TrinoUserError, match=r"paths.+ rule in the access rules"):
        server.query(f"SELECT * FROM '{tmp_path}/a.csv'")
