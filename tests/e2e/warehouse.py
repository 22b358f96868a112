"""A user of a server, the records that their statements leave, and a twin of a schema in DuckDB."""

import re
import uuid
from collections import Counter

from trino.exceptions import TrinoQueryError

from bench import client, duck
from database_source import wait_until
from lake_catalog import SCHEMA, Catalog
from raw_http import Http

PATIENCE = 60


def eventually(condition):
    return wait_until(condition, PATIENCE)


class User(Catalog):
    def __init__(self, port, user="admin", name="ice", schema=SCHEMA, zone="UTC"):
        super().__init__(port, name)
        self.user, self.schema, self.zone = user, schema, zone

    def but(self, **changes):
        return User(**vars(self) | changes)

    def with_schema(self):
        self.rows(f"CREATE SCHEMA IF NOT EXISTS {self.schema}")
        return self

    def in_new_schema(self):
        return self.but(schema=f"s{uuid.uuid4().hex[:8]}").with_schema()

    def full(self, table):
        return f"{self.name}.{self.schema}.{table}"

    def execute(self, sql, **session):
        """The rows, and the cursor that gave them."""
        properties = {name: str(value).lower() for name, value in session.items()}
        options = {"catalog": self.name, "schema": self.schema, "session_properties": properties}
        with client.connect(self.port, user=self.user, timezone=self.zone, **options) as connection:
            cursor = connection.cursor()
            return [tuple(row) for row in cursor.execute(sql).fetchall()], cursor

    def run(self, sql, **session):
        rows, cursor = self.execute(sql, **session)
        return rows, cursor.stats

    def dicts(self, sql):
        rows, cursor = self.execute(sql)
        names = [column.name for column in cursor.description]
        return [dict(zip(names, row, strict=True)) for row in rows]

    def outcome(self, sql, **session):
        """The rows in an order of their own, or the name of the error."""
        try:
            return sorted(self.rows(sql, **session), key=repr)
        except TrinoQueryError as error:
            return error.error_name

    def scans(self, sql, **session):
        """The tables that its plan reads, in the plan's order and without their schemas."""
        return scans_in(self.value(f"EXPLAIN {sql}", **session))

    def get(self, path):
        return Http(self.port).send("GET", path, headers={"X-Trino-User": self.user})

    def record(self, query_id):
        """Its profile, once it has ended."""

        def ended():
            profile = self.get(f"/v1/query/{query_id}/profile").json
            return profile["state"] in ("FINISHED", "FAILED") and profile

        return eventually(ended)

    def recorded(self, sql, **session):
        return self.record(self.execute(sql, **session)[1].query_id)

    def recorded_failure(self, sql):
        try:
            self.rows(sql)
        except TrinoQueryError as error:
            return self.record(error.query_id)
        raise AssertionError(f"{sql} did not fail")


def scans_in(plan):
    return re.findall(r"ScanExec: \w+\.\w+\.(\w+)", plan)


def assert_same(rows, expected, about):
    ours, theirs = _counted(rows), _counted(expected)
    assert ours == theirs, (
        f"{about}\nonly ours: {list((ours - theirs).items())[:5]}\n"
        f"only expected: {list((theirs - ours).items())[:5]}"
    )


def _counted(rows):
    def plain(value):
        return f"{value + 0:.11g}" if isinstance(value, float) else value

    return Counter(tuple(map(plain, row)) for row in rows)


class Twins:
    """The same tables in a user's schema and in DuckDB."""

    def __init__(self, user):
        self.user, self.duckdb = user, duck.connect()
        self.duckdb.execute("SET threads = 1")
        self.duckdb.execute("CREATE MACRO sequence(low, high) AS generate_series(low, high)")

    def both(self, *statements):
        for sql in statements:
            self.user.rows(sql)
            self.duckdb.execute(sql)

    def answer(self, sql):
        return self.duckdb.execute(sql).fetchall()

    def check(self, sql, same_as=None, **session):
        assert_same(self.user.rows(sql, **session), self.answer(same_as or sql), sql)
