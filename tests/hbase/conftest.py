"""Tributary and the Java client on one HBase, with a namespace for each test file.

`TRIBUTARY_TEST_HBASE` may give ZooKeeper's port of a `lake_servers.hbase` that already runs, with
the lease below.
"""

import os
import uuid
from pathlib import Path

import pytest
from hbase_catalog import HBase

import iceberg_catalog
from bench import hbase_client, lake_servers, services
from bench.cluster import COORDINATOR_DEFAULTS, Cluster

LEASE_SECONDS = 10

# Tests count the rows that HBase reads, and the plan must not depend on earlier tests.
COORDINATOR_DEFAULTS["check.auto-analyze"] = False
COORDINATOR_DEFAULTS["history.tuning.enabled"] = False


@pytest.fixture(scope="session")
def binary():
    return Path(os.environ["TRIBUTARY_BIN"]).resolve()


@pytest.fixture(scope="session")
def zookeeper(tmp_path_factory):
    if running := os.environ.get("TRIBUTARY_TEST_HBASE"):
        yield int(running)
        return
    with lake_servers.hbase(tmp_path_factory.mktemp("hbase"), lease_seconds=LEASE_SECONDS) as port:
        yield port


@pytest.fixture(scope="session")
def java(zookeeper, tmp_path_factory):
    with hbase_client.connected(zookeeper, tmp_path_factory.mktemp("java")) as client:
        yield client


@pytest.fixture(scope="session")
def cluster(binary, zookeeper, tmp_path_factory):
    keys = hbase_client.catalog(zookeeper)
    catalogs = {
        "hbase": keys,
        "with_default": {**keys, "hbase.default.value": "NULL"},
        "ice": iceberg_catalog.keys(tmp_path_factory.mktemp("iceberg")),
        "memory": {"connector.name": "memory"},
        "mysql": services.MYSQL_CATALOG,
    }
    with Cluster(binary, tmp_path_factory.mktemp("cluster"), catalogs, workers=2) as running:
        yield running


@pytest.fixture(scope="module")
def hbase(cluster, java):
    namespace = f"n{uuid.uuid4().hex[:8]}"
    java.call("create_namespace", namespace=namespace)
    yield HBase(cluster.coordinator.port, name="hbase", schema=namespace)
    java.call("drop_namespace", namespace=namespace)
