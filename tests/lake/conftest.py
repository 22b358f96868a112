"""Tributary, Spark and Trino on one Hive Metastore, each with the catalogs `hive` and `ice`."""

import os
import subprocess
from contextlib import ExitStack
from multiprocessing import Pipe
from pathlib import Path

import pytest

from bench import lake_servers, trino_server
from bench.cluster import Cluster
from bench.process import HOST
from lake_catalog import Catalog


class Spark:
    def __init__(self, requests):
        self._requests = requests

    def call(self, *request):
        self._requests.send(request)
        succeeded, answer = self._requests.recv()
        assert succeeded, answer
        return answer

    def rows(self, sql):
        return self.call("sql", sql)

    def script(self, statements):
        for statement in statements.split(";\n"):
            self.rows(statement)


@pytest.fixture(scope="session")
def metastore(tmp_path_factory):
    with lake_servers.metastore(tmp_path_factory.mktemp("metastore")) as uri:
        yield uri


@pytest.fixture(scope="session")
def hdfs_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("hdfs")


@pytest.fixture(scope="session")
def hdfs(hdfs_folder):
    with lake_servers.hdfs(hdfs_folder) as uri:
        yield uri


@pytest.fixture(scope="session")
def catalogs(metastore, tmp_path_factory):
    return {
        "hive": {"connector.name": "hive", "hive.metastore.uri": metastore},
        "ice": {"connector.name": "iceberg", "hive.metastore.uri": metastore},
        "in_files": {
            "connector.name": "hive",
            "hive.metastore": "file",
            "hive.metastore.catalog.dir": tmp_path_factory.mktemp("in_files").as_uri(),
            "hive.metastore.version-compatibility": "UNSAFE_ASSUME_COMPATIBILITY",
        },
    }


@pytest.fixture(scope="session")
def port(catalogs, tmp_path_factory):
    binary, folder = Path(os.environ["TRIBUTARY_BIN"]), tmp_path_factory.mktemp("cluster")
    with Cluster(binary, folder, catalogs, workers=2) as cluster:
        Catalog(cluster.coordinator.port, "hive").with_schema()
        yield cluster.coordinator.port


@pytest.fixture(scope="session")
def trino_port(catalogs, port):
    os.environ.setdefault("TRIBUTARY_TRINO_HEAP_MB", "3000")
    with trino_server.running(more_catalogs=catalogs) as server:
        yield server.port


@pytest.fixture(scope="session")
def spark(metastore, port, tmp_path_factory):
    ours, theirs = Pipe()
    folder, python = tmp_path_factory.mktemp("spark"), lake_servers.SPARK_VENV / "bin" / "python"
    settings = {
        "JAVA_HOME": str(trino_server.JAVA.resolve().parents[1]),
        "PYSPARK_PYTHON": str(python),
        "SPARK_LOCAL_IP": HOST,
        "TZ": "UTC",
    }
    command = [python, lake_servers.LAKE_TESTS / "spark_shell.py", str(theirs.fileno()), metastore]
    with ExitStack() as stack:
        log = stack.enter_context((folder / "spark.log").open("wb"))
        options = {"cwd": folder, "env": os.environ | settings, "stdout": log, "stderr": log}
        stack.enter_context(subprocess.Popen(command, pass_fds=[theirs.fileno()], **options))
        theirs.close()
        stack.callback(ours.send, None)
        yield Spark(ours)
