"""Servers with access rules, and their users."""

import json

from trino.exceptions import TrinoQueryError

from bench.cluster import COORDINATOR, Cluster
from bench.process import write_properties

ALL = ["SELECT", "INSERT", "UPDATE", "DELETE", "OWNERSHIP", "GRANT_SELECT"]
DENIED = "PERMISSION_DENIED"


def write_rules(etc, rules, refresh="5s"):
    """The file takes its place at once, since a server may be reading it."""
    keys = {"access-control.name": "file", "security.config-file": etc / "rules.json"}
    write_properties(etc / "access-control.properties", keys | {"security.refresh-period": refresh})
    (etc / "next.json").write_text(rules if isinstance(rules, str) else json.dumps(rules))
    (etc / "next.json").replace(etc / "rules.json")


def guarded(binary, folder, catalogs, rules, refresh="5s", **options):
    write_rules(folder / COORDINATOR, rules, refresh)
    return Cluster(binary, folder, catalogs, trusting=False, **options)


def outcome(connection, sql):
    """The rows in an order of their own, or the name of the error."""
    try:
        return sorted(connection.cursor().execute(sql).fetchall(), key=repr)
    except TrinoQueryError as error:
        return error.error_name
