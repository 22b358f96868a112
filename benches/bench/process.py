"""Server processes on loopback: their config files, ports, start and end."""

import http.client
import json
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path

from bench import home

HOST = "127.0.0.1"
# Above the services' own, and below those that the kernel gives to outgoing connections.
_PORTS = range(22000, 32000)

Properties = Mapping[str, object]


def write_properties(file: Path, properties: Properties) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    lines = (f"{k}={str(v).lower() if isinstance(v, bool) else v}\n" for k, v in properties.items())
    file.write_text("".join(lines))


def free_ports(count: int) -> list[int]:
    """All runs on this machine take them in turn, so that no two are given the same."""
    ports: list[int] = []
    with home.locked("last-port") as file:
        port = int(file.read_text() or _PORTS.start)
        while len(ports) < count:
            port = port + 1 if port + 1 in _PORTS else _PORTS.start
            with suppress(OSError), socket.create_server((HOST, port)):
                ports.append(port)
        file.write_text(str(port))
    return ports


class Server:
    """A running process that serves Trino's HTTP protocol, with its output in `server.log`."""

    def __init__(
        self, command: Sequence[str | Path], folder: Path, port: int, host: str = HOST
    ) -> None:
        self.host = host
        self.port = port
        self.log = folder / "server.log"
        with self.log.open("ab") as log:
            self.started_at = time.perf_counter()
            self.process = subprocess.Popen(
                command, cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    @property
    def url(self) -> str:
        return f"http://{self.host}:{self.port}"

    def is_ready(self) -> bool:
        info = self.get("/v1/info")
        return info is not None and json.loads(info)["starting"] is False

    def get(self, path: str, timeout: float = 30) -> str | None:
        """The body of a 200, if that comes in time."""
        connection = http.client.HTTPConnection(self.host, self.port, timeout=timeout)
        try:
            with closing(connection):
                connection.request("GET", path)
                response = connection.getresponse()
                return response.read().decode() if response.status == 200 else None
        except (OSError, http.client.HTTPException):
            return None

    def wait_until(self, condition: Callable[[], bool], goal: str, timeout: float = 60) -> None:
        began = time.monotonic()
        while not condition():
            waited = time.monotonic() - began
            if (status := self.process.poll()) is not None:
                raise RuntimeError(f"exit status {status} before {goal}\n{self._log_tail()}")
            if waited > timeout:
                raise TimeoutError(f"{timeout} s passed before {goal}\n{self._log_tail()}")
            # A quick start is timed finely, and a slow one is not made slower.
            time.sleep(max(0.002, waited / 50))

    def stop(self) -> None:
        # After a second signal Tributary no longer waits for queries that a test has left open.
        for patience in (0.5, 10):
            self.process.terminate()
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(timeout=patience)
                return
        self.kill()

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def _log_tail(self) -> str:
        return f"{self.log} ends:\n{self.log.read_text(errors='replace')[-2000:]}"
