"""A long line to a port: a TCP relay that delays, throttles, counts and breaks on request."""

import queue
import socket
import struct
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self

from bench.process import HOST

_CHUNK_BYTES = 32 << 10
# What one connection may have on its way; more than 100 Mbit/s carry in 100 ms.
_CHUNKS_IN_FLIGHT = 64


@dataclass
class _Direction:
    """Shared by all connections, as a line is."""

    carried: int = 0
    free_at: float = 0


@dataclass(eq=False)
class _Connection:
    ends: list[socket.socket]
    is_silent: bool = False
    is_cut: threading.Event = field(default_factory=threading.Event)


class Link:
    """Listens on `port` for the length of a `with` block. Each new connection goes to the next of
    `far_ports`, as through a load balancer."""

    def __init__(
        self, *far_ports: int, megabits: float | None = None, round_trip: float = 0
    ) -> None:
        self.far_ports = list(far_ports)
        self._connections_made = 0
        self._seconds_per_byte = 8e-6 / megabits if megabits else 0
        self._delay = round_trip / 2
        self._listener = socket.create_server((HOST, 0))
        self.port: int = self._listener.getsockname()[1]
        self._out, self._back = _Direction(), _Direction()
        self._connections: set[_Connection] = set()
        self._down_until = 0.0
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.cut()

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}"

    @property
    def carried(self) -> int:
        """Bytes, in both directions."""
        return self._out.carried + self._back.carried

    def cut(self, seconds: float = 0) -> None:
        """Resets every connection, losing what is on its way, and admits none for a while."""
        with self._lock:
            self._down_until = time.monotonic() + seconds
            connections, self._connections = self._connections, set()
        for connection in connections:
            _reset(connection)

    def silence(self) -> None:
        """The connections that are open lose all from now on, and neither end is told."""
        with self._lock:
            for connection in self._connections:
                connection.is_silent = True

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                far_port = self.far_ports[self._connections_made % len(self.far_ports)]
                self._connections_made += 1
                threading.Thread(target=self._serve, args=(near, far_port), daemon=True).start()

    def _serve(self, near: socket.socket, far_port: int) -> None:
        connection = _Connection([near])
        with suppress(OSError):
            # The handshake takes a round trip.
            time.sleep(2 * self._delay)
            far = socket.create_connection((HOST, far_port))
            connection.ends.append(far)
            with self._lock:
                if time.monotonic() < self._down_until:
                    raise ConnectionError
                self._connections.add(connection)
            back = threading.Thread(
                target=self._carry, args=(connection, far, near, self._back), daemon=True
            )
            back.start()
            self._carry(connection, near, far, self._out)
            back.join()
        with self._lock:
            self._connections.discard(connection)
        _reset(connection)
        for end in connection.ends:
            end.close()

    def _carry(
        self,
        connection: _Connection,
        source: socket.socket,
        target: socket.socket,
        direction: _Direction,
    ) -> None:
        chunks: queue.Queue[tuple[float, bytes]] = queue.Queue(_CHUNKS_IN_FLIGHT)
        delivery = threading.Thread(target=_deliver, args=(connection, chunks, target), daemon=True)
        delivery.start()
        with suppress(OSError):
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while (chunk := source.recv(_CHUNK_BYTES)) and not connection.is_cut.is_set():
                with self._lock:
                    begins = max(time.monotonic(), direction.free_at)
                    sent = direction.free_at = begins + len(chunk) * self._seconds_per_byte
                    direction.carried += len(chunk)
                chunks.put((sent + self._delay, chunk))
                # The next chunks queue up while this one is on the line, as in a router.
                time.sleep(max(0, begins - 0.01 - time.monotonic()))
        chunks.put((time.monotonic() + self._delay, b""))
        delivery.join()


def _deliver(
    connection: _Connection, chunks: queue.Queue[tuple[float, bytes]], target: socket.socket
) -> None:
    while True:
        arrives, chunk = chunks.get()
        if (
            not connection.is_cut.wait(max(0, arrives - time.monotonic()))
            and not connection.is_silent
        ):
            with suppress(OSError):
                if chunk:
                    target.sendall(chunk)
                else:
                    target.shutdown(socket.SHUT_WR)
        if not chunk:
            return


def _reset(connection: _Connection) -> None:
    connection.is_cut.set()
    for end in connection.ends:
        with suppress(OSError):
            end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            end.shutdown(socket.SHUT_RDWR)
