"""HBase's own Java client, as one process that `tests/hbase/Client.java` keeps running."""

import json
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import IO, Any

from bench import home, lake_servers
from bench.process import HOST, Properties


@dataclass(frozen=True)
class Column:
    """`type` is one of `Client.Column`'s. A row key needs no qualifier."""

    type: str
    qualifier: str = ""
    family: str = "family"
    text: bool = False


@dataclass(frozen=True)
class Region:
    start: bytes
    # Its server's.
    port: int
    # The rows that it has read since it was opened there.
    reads: int


class Client:
    """Tables are named `namespace:table`."""

    def __init__(self, requests: IO[str], answers: IO[str], log: Path) -> None:
        self._requests, self._answers, self._log = requests, answers, log

    def call(self, action: str, table: str | None = None, **arguments: object) -> Any:
        request = {"action": action, "table": table, **arguments}
        print(json.dumps(request, default=_plain), file=self._requests, flush=True)
        if not (line := self._answers.readline()):
            raise RuntimeError(f"HBase's client has ended:\n{self._log.read_text()[-2000:]}")
        succeeded, answer = json.loads(line)
        if not succeeded:
            raise RuntimeError(f"{action} failed: {answer}")
        return answer

    def create(
        self, table: str, families: Sequence[str] = ("family",), splits: Sequence[bytes] = ()
    ) -> None:
        self.call("create", table, families=families, keys=splits)

    def put(self, table: str, columns: Sequence[Column], rows: Iterable[Sequence[object]]) -> None:
        """The first column is the row key, and `None` writes no cell."""
        self.call("put", table, columns=columns, rows=[_spelled(row) for row in rows])

    def encode(self, column: Column, values: Sequence[object]) -> list[bytes]:
        encoded = self.call("encode", columns=[column], values=_spelled(values))
        return [bytes.fromhex(value) for value in encoded]

    def scan(self, table: str, columns: Sequence[Column]) -> list[tuple[str | None, ...]]:
        return [tuple(row) for row in self.call("scan", table, columns=columns)]

    def cells(self, table: str) -> dict[bytes, dict[str, bytes]]:
        """By row key and `family:qualifier`."""
        rows: dict[bytes, dict[str, bytes]] = {}
        for key, place, value in self.call("cells", table):
            rows.setdefault(bytes.fromhex(key), {})[place] = bytes.fromhex(value)
        return rows

    def regions(self, table: str) -> list[Region]:
        listed = self.call("regions", table)
        return [Region(bytes.fromhex(it["start"]), it["port"], it["reads"]) for it in listed]

    def reads(self, table: str) -> int:
        return sum(region.reads for region in self.regions(table))


def catalog(zookeeper_port: int) -> Properties:
    return {
        "connector.name": "hbase-connector",
        "hbase.zookeeper.quorum": HOST,
        "hbase.zookeeper.property.clientPort": zookeeper_port,
    }


@contextmanager
def connected(zookeeper_port: int, folder: Path) -> Iterator[Client]:
    command = [*lake_servers.hadoop_java(folder), "-Xmx1g", "-Duser.timezone=UTC"]
    command += [home.REPO / "tests" / "hbase" / "Client.java", str(zookeeper_port)]
    log, pipe = folder / "client.log", subprocess.PIPE
    with (
        log.open("wb") as errors,
        subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=errors, encoding="utf-8") as java,
    ):
        assert java.stdin and java.stdout
        try:
            yield Client(java.stdin, java.stdout, log)
        finally:
            java.kill()


def _spelled(values: Sequence[object]) -> list[object]:
    return [value if isinstance(value, bytes | None) else str(value) for value in values]


def _plain(value: bytes | Column) -> object:
    return value.hex() if isinstance(value, bytes) else asdict(value)
