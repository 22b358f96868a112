"""A Hive or Iceberg catalog of a running server, with the schema `s`."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from trino.exceptions import TrinoQueryError

from bench import client
from database_source import await_value

SCHEMA = "s"
WRITERS = 8
ALL_OFF = {"pushdown_enabled": False, "enable_dynamic_filtering": False}

# One column of each type that both connectors store, with its extremes, and a row of NULLs.
EVERY_TYPE = """
    SELECT * FROM (VALUES
        (1, true, -2147483648, BIGINT '-9223372036854775807', REAL '-1.5', -2.5e300,
         DECIMAL '-123.45', DECIMAL '-12345678901234567890.123456', VARCHAR 'a/b=c d%é',
         X'00ff', DATE '1969-12-31', TIMESTAMP '1969-12-31 23:59:58.999',
         ARRAY[1, NULL], MAP(ARRAY[VARCHAR 'k'], ARRAY[ARRAY[7]]),
         CAST(ROW(1, 'x') AS ROW(a integer, b varchar))),
        (2, false, 2147483647, 9223372036854775807, REAL '0.25', 1e-300,
         DECIMAL '999.99', DECIMAL '0.000001', 'a text that is longer than its bounds 😀',
         X'', DATE '2024-02-29', TIMESTAMP '2024-02-29 12:00:00.123',
         ARRAY[], MAP(), CAST(ROW(NULL, NULL) AS ROW(a integer, b varchar))),
        (3, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL)
    ) AS t (id, flag, small, big, single, dbl, price, wide, text, bytes, day, at, xs, m, r)"""

# Those of its columns that Hive's formats can be written with.
FLAT = "id, flag, small, big, single, dbl, text, day, at"
WRITABLE = {
    "PARQUET": "*",
    "ORC": f"{FLAT}, bytes",
    "TEXTFILE": "*",
    "JSON": f"{FLAT}, price, wide, xs, m, r",
    "CSV": "text",
}


def numbers(count):
    """A query of `id` from 0, for a count of whole thousands or less than one thousand."""
    thousands, last = max(count // 1000 - 1, 0), min(count, 1000) - 1
    return f"""(SELECT a * 1000 + b AS id
        FROM UNNEST(sequence(0, {thousands})) AS a (a), UNNEST(sequence(0, {last})) AS b (b))"""


class Catalog:
    def __init__(self, port, name):
        self.port, self.name = port, name

    def with_schema(self):
        self.rows(f"CREATE SCHEMA IF NOT EXISTS {SCHEMA}")
        return self

    def run(self, sql, **session):
        """The rows and the final statistics. A catalog's own property is written `_name`."""
        properties = {
            f"{self.name}.{name[1:]}" if name[0] == "_" else name: str(value).lower()
            for name, value in session.items()
        }
        options = {"catalog": self.name, "schema": SCHEMA, "session_properties": properties}
        with client.connect(self.port, **options) as connection:
            cursor = connection.cursor()
            return [tuple(row) for row in cursor.execute(sql).fetchall()], cursor.stats

    def rows(self, sql, **session):
        return self.run(sql, **session)[0]

    def value(self, sql, **session):
        [(value,)] = self.rows(sql, **session)
        return value

    def script(self, statements):
        for statement in statements.split(";\n"):
            self.rows(statement)

    def await_idle(self):
        """Until no other statement runs: upkeep spares whatever one could still need."""
        others = """SELECT query FROM system.runtime.queries
            WHERE state NOT IN ('FINISHED', 'FAILED') AND query NOT LIKE '%runtime.queries%'"""
        await_value(lambda: self.rows(others), [])

    def check(self, sql, expected, **session):
        """Checks the answer with all pruning off and then on, and returns the last statistics."""
        for switches in (ALL_OFF, {}):
            rows, stats = self.run(sql, **switches, **session)
            assert rows == expected, f"{sql} with {switches}\n{rows}\nis not\n{expected}"
        return stats

    def assert_fails(self, sql, error_name, *words, **session):
        with pytest.raises(TrinoQueryError) as raised:
            self.run(sql, **session)
        error = raised.value
        assert error.error_name == error_name, error.message
        assert all(word in error.message for word in words), error.message


def at_once(ports, catalog, work):
    """Calls `work(client, number)` for each writer, spread over the servers."""
    with ThreadPoolExecutor(WRITERS) as pool:
        clients = [Catalog(ports[n % len(ports)], catalog) for n in range(WRITERS)]
        return list(pool.map(work, clients, range(WRITERS)))
