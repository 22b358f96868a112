"""Queries through the unmodified `trino` and ADBC clients."""

from typing import Any

import trino
from adbc_driver_flightsql import dbapi

from bench import rows
from bench.process import HOST
from bench.rows import Row


def connect(port: int, **options: Any) -> Any:
    """Takes the options of `trino.dbapi.connect`, such as `schema` and `session_properties`."""
    defaults = {"user": "test", "timezone": "UTC", "request_timeout": 600, "max_attempts": 1}
    return trino.dbapi.connect(host=HOST, port=port, **(defaults | options))


def connect_flight(uri: str, autocommit: bool = True, **headers: str) -> dbapi.Connection:
    """`time_zone="UTC"` sends the header `x-trino-time-zone`, and so on."""
    options = {
        f"adbc.flight.sql.rpc.call_header.x-trino-{name.replace('_', '-')}": value
        for name, value in headers.items()
    }
    return dbapi.connect(uri, db_kwargs=options, autocommit=autocommit)


def query(connection: Any, sql: str) -> list[Row]:
    return rows.normalize(connection.cursor().execute(sql).fetchall())
