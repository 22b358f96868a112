"""Queries through the unmodified `trino` client."""

from typing import Any

import trino

from bench import rows
from bench.process import HOST
from bench.rows import Row


def connect(port: int, **options: Any) -> Any:
    """Takes the options of `trino.dbapi.connect`, such as `schema` and `session_properties`."""
    defaults = {"user": "test", "timezone": "UTC", "request_timeout": 600, "max_attempts": 1}
    return trino.dbapi.connect(host=HOST, port=port, **(defaults | options))


def query(connection: Any, sql: str) -> list[Row]:
    return rows.normalize(connection.cursor().execute(sql).fetchall())
