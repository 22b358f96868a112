"""Splits go to the worker on the host of their block, as a real name node tells it."""

import os
import re
from pathlib import Path

from bench.cluster import Cluster
from lake_catalog import Catalog, numbers

FILES = 12


def test_the_worker_beside_the_data_node_reads(hdfs, hdfs_folder, tmp_path):
    sites = ",".join(str(hdfs_folder / f"{name}-site.xml") for name in ("core", "hdfs"))
    keys = {"hive.config.resources": sites, "hive.metastore.catalog.dir": f"{hdfs}/local"}
    catalogs = {"hive": {"connector.name": "hive", **keys}}
    with Cluster(Path(os.environ["TRIBUTARY_BIN"]), tmp_path, catalogs, workers=1) as nodes:
        nodes.add_worker({"node.bind-ip": "127.0.0.2"})
        hive = Catalog(nodes.coordinator.port, "hive")
        hive.script(
            f"""CREATE SCHEMA s;
            CREATE TABLE t WITH (partitioned_by = ARRAY['k'])
                AS SELECT id, id AS k FROM {numbers(FILES)}"""
        )

        def read_by_the_other(**session):
            sql = "EXPLAIN ANALYZE SELECT sum(id) FROM t"
            plan = hive.value(sql, force_distributed=True, **session)
            return sum(map(int, re.findall(r"on worker-2: .* in (\d+) splits", plan)))

        assert read_by_the_other(split_affinity_enabled=False) > 0
        # It takes some whenever the first falls behind.
        assert min(read_by_the_other() for _ in range(5)) == 0
        assert hive.value("SELECT sum(id) FROM t") == sum(range(FILES))
