"""Tributary servers on free loopback ports: a coordinator, and any number of workers."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from bench import client, home
from bench.process import HOST, Properties, Server, free_ports, write_properties
from bench.rows import Row

Catalogs = Mapping[str, Properties]

FILES_CATALOG: Properties = {"connector.name": "files", "files.root": home.DATA}
COORDINATOR = "coordinator"

# Keys for every coordinator that is not given its own. `benches/run` and the tests set some.
COORDINATOR_DEFAULTS: dict[str, object] = {}


def write_catalogs(etc: Path, catalogs: Catalogs) -> None:
    for name, properties in catalogs.items():
        write_properties(etc / "catalog" / f"{name}.properties", properties)


def write_etc(etc: Path, catalogs: Catalogs, config: Properties | None = None) -> Path:
    """A config folder for `tributary sql --etc`."""
    write_properties(etc / "config.properties", config or {})
    write_catalogs(etc, catalogs)
    return etc


class Cluster:
    """Runs for the length of a `with` block. With workers, the coordinator only coordinates.

    `nodes` is keyed by node id: `coordinator`, `worker-1`, `worker-2` and so on. `config` goes
    to every node; catalogs go to the coordinator alone, from which workers fetch them.
    With `worker_cores`, each worker is pinned to the core at its position.
    """

    def __init__(
        self,
        binary: Path,
        folder: Path,
        catalogs: Catalogs,
        workers: int = 0,
        config: Properties | None = None,
        worker_cores: Sequence[int] = (),
        trusting: bool = True,
    ) -> None:
        self.nodes: dict[str, Server] = {}
        self._grpc_ports: dict[str, int] = {}
        self._binary = binary.resolve()
        self._folder = folder.resolve()
        self._catalogs = catalogs
        self._initial_workers = workers
        self._config = config or {}
        self._worker_cores = worker_cores
        # Whether clients have the rights that are off on a server by default.
        self._trusting = trusting

    def __enter__(self) -> Self:
        try:
            write_catalogs(self._folder / COORDINATOR, self._catalogs)
            self._start(COORDINATOR)
            for _ in range(self._initial_workers):
                self.add_worker()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def coordinator(self) -> Server:
        return self.nodes[COORDINATOR]

    @property
    def worker_ids(self) -> list[str]:
        return [node_id for node_id in self.nodes if node_id != COORDINATOR]

    def pids(self) -> list[int]:
        return [node.process.pid for node in self.nodes.values()]

    def connect(self, **options: Any) -> Any:
        return client.connect(self.coordinator.port, **options)

    @property
    def flight_uri(self) -> str:
        return f"grpc://{HOST}:{self._grpc_ports[COORDINATOR]}"

    def query(self, sql: str, **options: Any) -> list[Row]:
        with self.connect(**options) as connection:
            return client.query(connection, sql)

    def add_worker(self, own: Properties | None = None) -> Server:
        """Starts one more worker, with any config of its own, and waits until it is listed."""
        node_id = f"worker-{len(self.nodes)}"
        worker = self._start(node_id, own)
        worker.wait_until(
            lambda: (node_id,) in self.query("SELECT node_id FROM system.runtime.nodes"),
            f"{node_id} joined",
        )
        return worker

    def stop(self) -> None:
        for node in reversed(self.nodes.values()):
            node.stop()

    def _start(self, node_id: str, own: Properties | None = None) -> Server:
        etc = self._folder / node_id
        http_port, grpc_port = free_ports(2)
        self._grpc_ports[node_id] = grpc_port
        coordinates = node_id == COORDINATOR
        config: dict[str, object] = {
            "coordinator": coordinates,
            "http-server.http.port": http_port,
            "grpc.port": grpc_port,
            "discovery.uri": f"http://{HOST}:{http_port}" if coordinates else self.coordinator.url,
            "node.data-dir": "var",
        }
        if coordinates:
            config |= COORDINATOR_DEFAULTS
            config["node-scheduler.include-coordinator"] = self._initial_workers == 0
        if coordinates and self._trusting and not (etc / "access-control.properties").exists():
            config["catalog.management"] = "dynamic"
            rights = {"access-control.name": "allow-all"}
            write_properties(etc / "access-control.properties", rights)
        write_properties(etc / "config.properties", {**config, **self._config, **(own or {})})
        write_properties(etc / "node.properties", {"node.id": node_id})
        command: list[str | Path] = [self._binary, "server", "--etc", etc]
        if self._worker_cores and not coordinates:
            core = self._worker_cores[len(self.worker_ids)]
            command = ["taskset", "--cpu-list", str(core), *command]
        node = self.nodes[node_id] = Server(command, etc, http_port)
        if not own:
            node.wait_until(node.is_ready, f"{node_id} was ready")
        return node
