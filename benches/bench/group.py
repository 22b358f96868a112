"""Coordinators that form a Raft group, with their workers."""

import signal
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from bench import client, nginx
from bench.cluster import COORDINATOR_DEFAULTS, Catalogs, write_catalogs
from bench.process import HOST, Properties, Server, free_ports, write_properties
from bench.rows import Row


@dataclass(frozen=True)
class Place:
    host: str
    http_port: int
    grpc_port: int
    # Goes before the server's command.
    launcher: Sequence[str] = ()


def on_loopback(_name: str) -> Place:
    http_port, grpc_port = free_ports(2)
    return Place(HOST, http_port, grpc_port)


class Group:
    """Runs for the length of a `with` block. Nodes are `c1`, `c2`, … and `w1`, `w2`, ….

    With workers, the coordinators only coordinate. A node keeps its place and folder when it is
    started again.
    """

    def __init__(
        self,
        binary: Path,
        folder: Path,
        catalogs: Catalogs,
        coordinators: int = 3,
        workers: int = 0,
        config: Properties | None = None,
        place: Callable[[str], Place] = on_loopback,
    ) -> None:
        self.folder = folder.resolve()
        self.coordinators = [f"c{number + 1}" for number in range(coordinators)]
        self.workers = [f"w{number + 1}" for number in range(workers)]
        self.nodes: dict[str, Server] = {}
        self._binary = binary.resolve()
        self._catalogs = catalogs
        self._config = config or {}
        self._place = place
        self._places: dict[str, Place] = {}
        self._proxies: dict[str, Server] = {}
        for name in self.coordinators + self.workers:
            self._reserve(name)

    def __enter__(self) -> Self:
        try:
            for name in self.coordinators + self.workers:
                self.start(name)
            self.wait_until_whole()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for server in [*self.nodes.values(), *self._proxies.values()]:
            server.kill()

    @property
    def proxy(self) -> Server:
        """Deals requests to the coordinators in turn."""
        return self._nginx("nginx", by_connection=False)

    @property
    def sticky_proxy(self) -> Server:
        """Sends all requests of one connection to one coordinator, while that lives."""
        return self._nginx("sticky-nginx", by_connection=True)

    def _nginx(self, name: str, by_connection: bool) -> Server:
        if name not in self._proxies:
            coordinators = [self.nodes[each] for each in self.coordinators]
            self._proxies[name] = nginx.start(self.folder / name, coordinators, by_connection)
        return self._proxies[name]

    def start(self, name: str) -> Server:
        """Starts a node, or starts it again. A new name that begins with `c` is a coordinator."""
        place, etc, coordinates = self._reserve(name), self.folder / name, name.startswith("c")
        if coordinates and name not in self.coordinators:
            self.coordinators.append(name)
        listed = (self._places[each] for each in self.coordinators)
        config = {
            **(COORDINATOR_DEFAULTS if coordinates else {}),
            "coordinator": coordinates,
            "node.id": name,
            "catalog.management": "dynamic",
            "node.bind-ip": place.host,
            "node-scheduler.include-coordinator": not self.workers,
            "http-server.http.port": place.http_port,
            "grpc.port": place.grpc_port,
            "discovery.uri": ",".join(f"http://{each.host}:{each.http_port}" for each in listed),
        }
        write_properties(etc / "config.properties", {**config, **self._config})
        write_catalogs(etc, self._catalogs if coordinates else {})
        command: list[str | Path] = [*place.launcher, self._binary, "server", "--etc", etc]
        node = self.nodes[name] = Server(command, etc, place.http_port, place.host)
        node.wait_until(lambda: node.get("/health/live") is not None, f"{name} was live")
        return node

    def pause(self, name: str) -> None:
        self.nodes[name].process.send_signal(signal.SIGSTOP)

    def resume(self, name: str) -> None:
        self.nodes[name].process.send_signal(signal.SIGCONT)

    def metric(self, name: str, metric: str) -> float | None:
        page = self.nodes[name].get("/metrics") or ""
        samples = dict(line.rsplit(" ", 1) for line in page.splitlines() if line[0] != "#")
        value = samples.get(f"tributary_{metric}")
        return None if value is None else float(value)

    def is_active(self, name: str) -> bool:
        return self.nodes[name].get("/health/active", timeout=1) is not None

    def active(self, among: Sequence[str] = (), timeout: float = 60) -> str:
        """Waits until one of these coordinators, or of all, is active."""
        deadline = time.monotonic() + timeout
        while time.monotonic() < deadline:
            if found := next(filter(self.is_active, among or self.coordinators), None):
                return found
            time.sleep(0.02)
        raise TimeoutError(f"no coordinator was active after {timeout} s; see {self.folder}")

    def others(self, name: str) -> list[str]:
        return [other for other in self.coordinators if other != name]

    def wait_until_whole(self) -> None:
        """Until each coordinator has a quorum, and hears all the others and all the workers."""
        expected = {
            "state_quorum": 1,
            "coordinators": len(self.coordinators),
            "state_voters": len(self.coordinators),
            "workers": len(self.workers or self.coordinators),
        }
        for name in self.coordinators:
            for metric, value in expected.items():
                self.wait_for(name, metric, value)
        self.active()

    def wait_for(self, name: str, metric: str, value: float) -> None:
        goal = f"{metric} was {value} on {name}"
        self.nodes[name].wait_until(lambda: self.metric(name, metric) == value, goal)

    def query(self, name: str, sql: str, **options: Any) -> list[Row]:
        with client.connect(self.nodes[name].port, **options) as connection:
            return client.query(connection, sql)

    def _reserve(self, name: str) -> Place:
        while name not in self._places:
            place = self._place(name)
            taken = {(p.host, port) for p in self._places.values() for port in _ports(p)}
            if not taken & {(place.host, port) for port in _ports(place)}:
                self._places[name] = place
        return self._places[name]


def _ports(place: Place) -> tuple[int, int]:
    return place.http_port, place.grpc_port
