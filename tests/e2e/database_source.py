"""A real database through its own Python driver, and Tributary's catalogs of them."""

import time
from contextlib import ExitStack, contextmanager

from bench import services

MYSQL, MARIADB, POSTGRESQL = DATABASES = ("mysql", "mariadb", "postgresql")
# A query of many scans opens as many connections at once, which a busy machine is slow to accept.
PATIENCE = "60s"
CATALOGS = {
    MYSQL: services.MYSQL_CATALOG | {"mysql.connection-timeout": PATIENCE},
    MARIADB: services.MARIADB_CATALOG | {"mysql.connection-timeout": PATIENCE},
    POSTGRESQL: services.POSTGRESQL_CATALOG | {"postgresql.connection-timeout": PATIENCE},
}
_CONNECT = {
    MYSQL: services.connect_mysql,
    MARIADB: lambda: services.connect_mysql(services.MARIADB_PORT),
    POSTGRESQL: services.connect_postgresql,
}


class Source:
    """A database, through its own Python driver, in a schema that starts empty."""

    def __init__(self, catalog, connection, schema):
        self.catalog = catalog
        self.schema = schema
        self.cursor = connection.cursor()
        self.drop(schema)
        self.run(f"CREATE SCHEMA {schema}")
        if catalog != POSTGRESQL:
            self.run(f"USE {schema}; SET time_zone = '+00:00', sql_mode = 'ALLOW_INVALID_DATES'")
        else:
            self.run(f"SET search_path = {schema}")

    def run(self, script):
        for statement in script.split(";"):
            self.cursor.execute(statement)

    def rows(self, sql):
        self.cursor.execute(sql)
        return [list(row) for row in self.cursor.fetchall()]

    def quote(self, name):
        return quoted(name, '"' if self.catalog == POSTGRESQL else "`")

    def drop(self, schema):
        cascade = "CASCADE" if self.catalog == POSTGRESQL else ""
        self.cursor.execute(f"DROP SCHEMA IF EXISTS {self.quote(schema)} {cascade}")

    def running(self, view):
        """The ids of the connections that are reading the view."""
        sessions = "SELECT id, info FROM information_schema.processlist"
        if self.catalog == POSTGRESQL:
            sessions = "SELECT pid, query FROM pg_stat_activity WHERE state = 'active'"
        return [
            session
            for session, sql in self.rows(sessions)
            if sql and sql.startswith("SELECT") and self.quote(view) in sql
        ]

    def kill(self, session):
        mysql = self.catalog != POSTGRESQL
        self.run(f"KILL {session}" if mysql else f"SELECT pg_terminate_backend({session}, 5000)")


def quoted(text, mark):
    return mark + text.replace(mark, mark * 2) + mark


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def await_value(read, expected, seconds=60):
    deadline = time.monotonic() + seconds
    while (found := read()) != expected:
        assert time.monotonic() < deadline, f"{found} is not {expected}"
        time.sleep(0.05)


@contextmanager
def opened(schema, catalogs=DATABASES):
    """Each database by its catalog's name, with this schema for as long as the block lasts."""
    with ExitStack() as stack:
        sources = {}
        for catalog in catalogs:
            sources[catalog] = Source(catalog, stack.enter_context(_CONNECT[catalog]()), schema)
            stack.callback(sources[catalog].drop, schema)
        yield sources
