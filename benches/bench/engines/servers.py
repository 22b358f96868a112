"""Tributary and Trino as servers, asked through the same client."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from bench import client, home, trino_server
from bench.cluster import FILES_CATALOG, Cluster
from bench.data import Dataset
from bench.engines.engine import DEFAULTS, Engine, Settings


@contextmanager
def tributary(
    dataset: Dataset,
    binary: Path,
    workers: int,
    settings: Settings = DEFAULTS,
    worker_cores: Sequence[int] = (),
) -> Iterator[Engine]:
    with (
        files_cluster(binary, workers, settings.config, worker_cores) as cluster,
        connected(cluster, dataset, settings.session) as engine,
    ):
        yield engine


def files_cluster(
    binary: Path, workers: int, config: Mapping[str, str], worker_cores: Sequence[int] = ()
) -> Cluster:
    folder = home.fresh_run_folder("tpc")
    return Cluster(binary, folder, {"files": FILES_CATALOG}, workers, config, worker_cores)


@contextmanager
def connected(cluster: Cluster, dataset: Dataset, session: Mapping[str, str]) -> Iterator[Engine]:
    with cluster.connect(
        catalog="files", schema=dataset.schema, session_properties=dict(session)
    ) as connection:
        yield Engine(partial(client.query, connection), cluster.pids)


@contextmanager
def trino(dataset: Dataset) -> Iterator[Engine]:
    with trino_server.running() as server:
        trino_server.register(server, dataset)
        with client.connect(server.port, catalog="files", schema=dataset.schema) as connection:
            yield Engine(partial(client.query, connection), lambda: [server.process.pid])
