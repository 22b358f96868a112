"""Tributary and Trino as servers, asked through the same client."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from bench import client, home, trino_server
from bench.cluster import FILES_CATALOG, Cluster
from bench.data import Dataset
from bench.engines.engine import Engine


@contextmanager
def tributary(dataset: Dataset, binary: Path, workers: int) -> Iterator[Engine]:
    with (
        Cluster(binary, home.fresh_run_folder("tpc"), {"files": FILES_CATALOG}, workers) as cluster,
        cluster.connect(catalog="files", schema=dataset.schema) as connection,
    ):
        yield Engine(partial(client.query, connection), cluster.pids)


@contextmanager
def trino(dataset: Dataset) -> Iterator[Engine]:
    with trino_server.running() as server:
        trino_server.register(server, dataset)
        with client.connect(server.port, catalog="files", schema=dataset.schema) as connection:
            yield Engine(partial(client.query, connection), lambda: [server.process.pid])
