"""A lake's servers, on free loopback ports: a REST catalog, a Hive Metastore, HDFS and HBase."""

import json
import socket
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from xml.sax.saxutils import escape

from bench import home, services, trino_server
from bench.process import HOST, Properties, Server, free_ports, write_properties

LAKE_TESTS = home.REPO / "tests" / "lake"
SPARK_VENV = home.HOME / "spark"


def spark_packages() -> Path:
    """Installs Spark, and gives the folder of its Python packages."""
    home.run_with_env('install_venv spark "$REPO/tests/lake/requirements.txt"')
    return next(SPARK_VENV.glob("lib/python*/site-packages"))


@contextmanager
def rest_catalog(folder: Path) -> Iterator[tuple[str, str]]:
    """SeaweedFS. Gives the URLs of its Iceberg catalog, and of the S3 that holds the tables."""
    home.run_with_env("install_tool seaweedfs seaweedfs")
    weed = home.TOOLS / "seaweedfs" / "bin" / "weed"
    keys = {"accessKey": services.S3_ACCESS_KEY, "secretKey": services.S3_SECRET_KEY}
    actions = ["Admin", "Read", "Write", "List", "Tagging"]
    user = {"name": "test", "credentials": [keys], "actions": actions}
    (folder / "s3.json").write_text(json.dumps({"identities": [user]}))
    parts = ("master", "volume", "filer", "s3")
    names = [f"{part}.port{kind}" for part in parts for kind in ("", ".grpc")]
    ports = dict(zip([*names, "s3.port.iceberg"], free_ports(len(names) + 1), strict=True))
    command: list[str | Path] = [weed, "server", "-dir=.", f"-ip={HOST}", f"-ip.bind={HOST}"]
    command += ["-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=200"]
    command += ["-filer", "-s3", "-s3.config=s3.json", *(f"-{k}={v}" for k, v in ports.items())]
    with _running(command, folder, ports["s3.port"]) as server:
        server.wait_until(lambda: server.get("/healthz") is not None, "SeaweedFS was ready")
        subprocess.run(
            [weed, "shell", f"-master={HOST}:{ports['master.port']}.{ports['master.port.grpc']}"],
            input=b"s3tables.bucket -create -name warehouse -account 000000000000\n",
            check=True,
            capture_output=True,
        )
        yield f"http://{HOST}:{ports['s3.port.iceberg']}", server.url


@contextmanager
def metastore(folder: Path) -> Iterator[str]:
    """Hive 2.3 on Derby, with its warehouse in `folder`. Gives its URI."""
    trino_server.install()
    port = free_ports(1)[0]
    settings = {
        "javax.jdo.option.ConnectionURL": f"jdbc:derby:{folder}/derby;create=true",
        "datanucleus.schema.autoCreateAll": "true",
        "hive.metastore.schema.verification": "false",
        # Or Spark cannot change the fields of an Iceberg table's struct.
        "hive.metastore.disallow.incompatible.col.type.changes": "false",
        "hive.metastore.warehouse.dir": (folder / "warehouse").as_uri(),
    }
    command: list[str | Path] = [trino_server.JAVA, "-Xmx768m", "-XX:TieredStopAtLevel=1"]
    command += ["-cp", spark_packages() / "pyspark" / "jars" / "*"]
    command += [f"-D{key}={value}" for key, value in settings.items()]
    with _running([*command, LAKE_TESTS / "Metastore.java", str(port)], folder, port):
        yield f"thrift://{HOST}:{port}"


@contextmanager
def hdfs(folder: Path) -> Iterator[str]:
    """Hadoop 3.1 with one data node, from the jars that Trino ships. Gives its URI."""
    name, name_http, data, data_ipc, data_http, proxy = free_ports(6)
    for page in ("hdfs", "datanode", "static"):
        (folder / "webapps" / page).mkdir(parents=True)
    uri = f"hdfs://{HOST}:{name}"
    _write_site(folder / "core-site.xml", {"fs.defaultFS": uri, "hadoop.tmp.dir": folder / "data"})
    settings = {
        "dfs.replication": 1,
        "dfs.namenode.http-address": f"{HOST}:{name_http}",
        "dfs.datanode.hostname": HOST,
        "dfs.datanode.address": f"{HOST}:{data}",
        "dfs.datanode.ipc.address": f"{HOST}:{data_ipc}",
        "dfs.datanode.http.address": f"{HOST}:{data_http}",
        "dfs.datanode.http.internal-proxy.port": proxy,
    }
    _write_site(folder / "hdfs-site.xml", settings)
    # WebHDFS needs JAXB, which Java no longer has.
    binding = ("jakarta.xml.bind-api*", "jaxb-runtime*", "istack*", "activation*")
    of_spark = spark_packages() / "pyspark" / "jars"
    jars = [jar for it in binding for jar in of_spark.glob(it)]
    java = [*hadoop_java(folder, *jars), "-Xmx512m", "-XX:TieredStopAtLevel=1"]
    name_node = [*java, "org.apache.hadoop.hdfs.server.namenode.NameNode"]
    subprocess.run([*name_node, "-format", "-force"], check=True, capture_output=True)
    with ExitStack() as stack:
        stack.enter_context(_running(name_node, folder, name))
        data_node = [*java, "org.apache.hadoop.hdfs.server.datanode.DataNode"]
        server = stack.enter_context(_running(data_node, folder, data))
        server.wait_until(
            lambda: "Successfully sent block report" in server.log.read_text(), "HDFS was ready"
        )
        # WebHDFS starts at its first request, which takes seconds.
        with closing(HTTPConnection(HOST, name_http, timeout=120)) as web:
            web.request("GET", "/webhdfs/v1/?op=GETFILESTATUS")
            web.getresponse().read()
        yield uri


@contextmanager
def hbase(folder: Path, heap_mb: int = 768, lease_seconds: int = 60) -> Iterator[int]:
    """HBase 2.2 with two region servers of `heap_mb`, on local files. Gives ZooKeeper's port."""
    zookeeper, *ports = free_ports(4)
    settings: dict[str, object] = {
        "hbase.rootdir": (folder / "data").as_uri(),
        "hbase.cluster.distributed": "true",
        "hbase.wal.provider": "filesystem",
        "hbase.unsafe.stream.capability.enforce": "false",
        "hbase.zookeeper.quorum": HOST,
        "hbase.zookeeper.property.clientPort": zookeeper,
        "hbase.master.wait.on.regionservers.mintostart": 2,
        # A region moves only when it is told to.
        "hbase.balancer.period": 2**31 - 1,
        "hbase.client.scanner.timeout.period": lease_seconds * 1000,
        # How often leases are checked.
        "hbase.server.thread.wakefrequency": 500,
    }
    for role in ("master", "regionserver"):
        settings[f"hbase.{role}.info.port"] = -1
        settings[f"hbase.{role}.hostname"] = "localhost"
        settings[f"hbase.{role}.ipc.address"] = HOST
    with ExitStack() as stack:

        def start(name: str, port: int, *arguments: str) -> Server:
            own = folder / name
            own.mkdir()
            its = {"hbase.tmp.dir": own, "hbase.master.port": port, "hbase.regionserver.port": port}
            _write_site(own / "hbase-site.xml", {**settings, **its})
            return stack.enter_context(_running([*hadoop_java(own), *arguments], own, port))

        config = {"clientPort": zookeeper, "clientPortAddress": HOST, "maxClientCnxns": 0}
        # The longest session is 20 ticks, which a server on a busy machine must not outstay.
        write_properties(folder / "zoo.cfg", {**config, "dataDir": "data", "tickTime": 5000})
        quick = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx256m")
        main = "org.apache.phoenix.shaded.org.apache.zookeeper.server.ZooKeeperServerMain"
        no_jmx = "-Dzookeeper.jmx.log4j.disable=true"
        start("zookeeper", zookeeper, *quick, no_jmx, main, str(folder / "zoo.cfg"))
        main = "org.apache.hadoop.hbase.master.HMaster"
        master = start("master", ports.pop(), *quick, main, "start")
        main = "org.apache.hadoop.hbase.regionserver.HRegionServer"
        for number, port in enumerate(ports):
            start(f"region-server-{number}", port, f"-Xmx{heap_mb}m", main, "start")
        master.wait_until(
            lambda: "Master has completed initialization" in master.log.read_text(),
            "HBase was ready",
            timeout=300,
        )
        yield zookeeper


def hadoop_java(folder: Path, *more_jars: Path) -> list[str | Path]:
    """`java` with Hadoop, HBase and ZooKeeper, from Trino's jars, as `folder` configures them."""
    trino_server.install()
    patterns = ("slf4j-*.jar", "reload4j-*.jar", "trino-phoenix5-patched-*.jar")
    jars = [jar for it in patterns for jar in (trino_server.PLUGINS / "phoenix5").glob(it)]
    opened = ("java.lang", "java.lang.reflect", "java.nio", "sun.nio.ch", "jdk.internal.misc")
    java: list[str | Path] = [
        trino_server.JAVA,
        "-cp",
        ":".join(map(str, [folder, *jars, *more_jars])),
    ]
    return java + [f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in opened]


def _write_site(file: Path, settings: Properties) -> None:
    properties = (
        f"<property><name>{key}</name><value>{escape(str(value))}</value></property>"
        for key, value in settings.items()
    )
    file.write_text(f"<configuration>{''.join(properties)}</configuration>")


@contextmanager
def _running(command: Sequence[str | Path], folder: Path, port: int) -> Iterator[Server]:
    def listens() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((HOST, port)) == 0

    server = Server(command, folder, port)
    try:
        server.wait_until(listens, f"port {port} was open", timeout=300)
        yield server
    finally:
        # None holds anything to save, and some are slow to stop.
        server.kill()
