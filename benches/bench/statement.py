"""A client of Trino's protocol that repeats requests as Java's does, and shows all that it saw."""

import json
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPException
from typing import Any
from urllib.parse import urlsplit

from bench.process import Server

_REPEATED = (502, 503, 504)
_LONGEST_STATEMENT = 180


@dataclass
class Statement:
    id: str = ""
    state: str = ""
    next_uri: str | None = None
    rows: list[list[Any]] = field(default_factory=list)
    # Trino's name for it, or what went wrong below the protocol.
    error: str | None = None
    message: str = ""
    warnings: set[str] = field(default_factory=set)


class Caller:
    """Sends to the first server, and to the next when one fails. It is for one thread."""

    def __init__(
        self, servers: Sequence[Server], patience: float = 60, headers: Mapping[str, str] = {}
    ) -> None:
        self._connections = [HTTPConnection(s.host, s.port, timeout=30) for s in servers]
        self._patience = patience
        self._headers = {"X-Trino-User": "test", **headers}

    def close(self) -> None:
        for connection in self._connections:
            connection.close()

    def run(self, sql: str, **session: str) -> Statement:
        return self.finish(self.submit(sql, **session))

    def submit(self, sql: str, **session: str) -> Statement:
        properties = {"X-Trino-Session": ",".join(f"{k}={v}" for k, v in session.items())}
        return self._exchange(Statement(), "POST", "/v1/statement", sql.encode(), properties)

    def advance(self, statement: Statement) -> Statement:
        return self._exchange(statement, "GET", urlsplit(statement.next_uri or "").path, None, {})

    def finish(self, statement: Statement) -> Statement:
        deadline = time.monotonic() + _LONGEST_STATEMENT
        while statement.next_uri:
            if time.monotonic() > deadline:
                raise TimeoutError(f"{statement.id} is still {statement.state}")
            self.advance(statement)
        return statement

    def _exchange(
        self,
        statement: Statement,
        method: str,
        path: str,
        body: bytes | None,
        headers: Mapping[str, str],
    ) -> Statement:
        status, reply = self._send(method, path, body, {**self._headers, **headers})
        if status != 200:
            statement.next_uri, statement.error = None, f"HTTP {status}"
            statement.message = reply.decode(errors="replace")
            return statement
        page = json.loads(reply)
        if statement.id and page["id"] != statement.id:
            raise AssertionError(f"{statement.id} became {page['id']}")
        statement.id, statement.state = page["id"], page["stats"]["state"]
        statement.next_uri = page.get("nextUri")
        statement.rows += page.get("data", [])
        statement.warnings |= {each["warningCode"]["name"] for each in page["warnings"]}
        if error := page.get("error"):
            statement.error, statement.message = error["errorName"], error["message"]
        return statement

    def _send(
        self, method: str, path: str, body: bytes | None, headers: Mapping[str, str]
    ) -> tuple[int, bytes]:
        deadline = time.monotonic() + self._patience
        while True:
            connection = self._connections[0]
            try:
                connection.request(method, path, body, headers)
                response = connection.getresponse()
                status, reply = response.status, response.read()
            except (OSError, HTTPException) as failure:
                connection.close()
                status, reply = 502, repr(failure).encode()
            if status not in _REPEATED or time.monotonic() >= deadline:
                return status, reply
            self._connections.append(self._connections.pop(0))
            time.sleep(0.05)
