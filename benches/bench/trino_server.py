"""Trino 434 from conda-forge, as one node on loopback."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil
import trino

from bench import client, home
from bench.cluster import Catalogs, write_catalogs
from bench.data import Dataset
from bench.process import HOST, Server, free_ports, write_properties

_PREFIX = home.TOOLS / "trino"
_DISTRIBUTION = _PREFIX / "opt" / "trino-server"
JAVA = _PREFIX / "bin" / "java"
PLUGINS = _DISTRIBUTION / "plugin"
_METASTORE = home.HOME / "trino-metastore"

_CATALOGS: Catalogs = {
    "files": {
        "connector.name": "hive",
        "hive.metastore": "file",
        "hive.metastore.catalog.dir": _METASTORE.as_uri(),
        # Or it reads a file for each partition whenever it plans.
        "hive.metastore-cache-ttl": "1d",
        "hive.metastore-cache-maximum-size": 100_000,
    },
    "memory": {"connector.name": "memory"},
    "tpcds": {"connector.name": "tpcds"},
    "tpch": {"connector.name": "tpch"},
}


def install() -> None:
    home.run_with_env("install_tool trino trino-server=434")


@contextmanager
def running(port: int | None = None, more_catalogs: Catalogs | None = None) -> Iterator[Server]:
    """The heap is `TRIBUTARY_TRINO_HEAP_MB`, or 60% of the machine's memory."""
    install()
    port = port or free_ports(1)[0]
    with tempfile.TemporaryDirectory(prefix="trino-", dir=home.HOME) as scratch:
        folder = Path(scratch)
        heap_mb = int(
            os.environ.get("TRIBUTARY_TRINO_HEAP_MB", psutil.virtual_memory().total * 0.6 / 2**20)
        )
        _configure(folder, port, heap_mb, {**_CATALOGS, **(more_catalogs or {})})
        server = Server(_command(heap_mb), folder, port)
        try:
            server.wait_until(server.is_ready, "Trino was ready", timeout=600)
            server.wait_until(lambda: _can_scan(port), "Trino found itself as a worker")
            yield server
        finally:
            # Its orderly shutdown is slow, and it holds nothing to save.
            server.process.kill()
            server.process.wait()


def register(server: Server, dataset: Dataset) -> None:
    """Declares and analyzes the data set as `files.<schema>`. The metastore is kept on disk."""
    done = _METASTORE / dataset.schema / ".analyzed"
    if done.exists() and done.stat().st_mtime > dataset.path.stat().st_mtime:
        return
    with client.connect(server.port, catalog="files") as hive, dataset.open_in_duckdb() as duckdb:
        client.query(hive, f"CREATE SCHEMA IF NOT EXISTS {dataset.schema}")
        for table in dataset.tables():
            name = f"{dataset.schema}.{table.name}"
            described = duckdb.execute(f"DESCRIBE {table.name}").fetchall()
            columns = ", ".join(f"{column} {kind}" for column, kind, *_ in described)
            options = f"format = 'PARQUET', external_location = '{table.as_uri()}'"
            if key := dataset.partition_key(table.name):
                options += f", partitioned_by = ARRAY['{key}']"
            client.query(hive, f"CREATE TABLE IF NOT EXISTS {name} ({columns}) WITH ({options})")
            if key:
                arguments = f"'{dataset.schema}', '{table.name}', 'ADD'"
                client.query(hive, f"CALL system.sync_partition_metadata({arguments})")
            client.query(hive, f"ANALYZE {name}")
    done.touch()


def _configure(folder: Path, port: int, heap_mb: int, catalogs: Catalogs) -> None:
    config = {
        "coordinator": True,
        "http-server.http.port": port,
        "http-server.log.enabled": False,
        "discovery.uri": f"http://{HOST}:{port}",
        "query.max-memory-per-node": f"{int(heap_mb * 0.65)}MB",
    }
    write_properties(folder / "etc" / "config.properties", config)
    write_catalogs(folder / "etc", catalogs)
    _METASTORE.mkdir(exist_ok=True)
    # Loading only the plugins in use keeps the start short.
    (folder / "plugin").mkdir()
    for plugin in {str(catalog["connector.name"]) for catalog in catalogs.values()}:
        (folder / "plugin" / plugin).symlink_to(PLUGINS / plugin)


def _command(heap_mb: int) -> list[str | Path]:
    return [
        JAVA,
        f"-Xmx{heap_mb}m",
        # The collector and compiler settings that Trino's deployment guide gives.
        "-XX:+UseG1GC",
        "-XX:G1HeapRegionSize=32M",
        "-XX:ReservedCodeCacheSize=512M",
        "-XX:PerMethodRecompilationCutoff=10000",
        "-XX:PerBytecodeRecompilationCutoff=10000",
        "-XX:+ExitOnOutOfMemoryError",
        "-Dconfig=etc/config.properties",
        "-Dplugin.dir=plugin",
        "-Dnode.environment=bench",
        f"-Dnode.internal-address={HOST}",
        f"-Dnode.bind-ip={HOST}",
        "-Djdk.attach.allowAttachSelf=true",
        "-Duser.timezone=UTC",
        "-cp",
        _DISTRIBUTION / "lib" / "*",
        "io.trino.server.TrinoServer",
    ]


def _can_scan(port: int) -> bool:
    try:
        with client.connect(port) as connection:
            client.query(connection, "SELECT count(*) FROM tpch.tiny.region")
    except trino.exceptions.TrinoQueryError:
        return False
    return True
