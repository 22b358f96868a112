"""What the tests of PostgreSQL's wire protocol share."""

import re

import psycopg

from bench.process import HOST

# Runs for hours.
ENDLESS = "SELECT count(*) FROM tpch.sf10000.lineitem WHERE comment LIKE '%{}%'"


def port_of(cluster):
    log = cluster.coordinator.log.read_text()
    return int(re.search(r"PostgreSQL's protocol on [\d.]+:(\d+)", log)[1])


def connect(cluster, dbname="tpch.tiny", autocommit=True, **options):
    return psycopg.connect(
        host=HOST,
        port=port_of(cluster),
        user="ann",
        dbname=dbname,
        autocommit=autocommit,
        **options,
    )


def await_query(cluster, marker, state):
    """Waits until the query whose text has `marker` is in `state`, and gives its error's name."""
    sql = (
        f"SELECT error_code FROM system.runtime.queries WHERE state = '{state}' "
        f"AND query LIKE '%{marker}%' AND query NOT LIKE '%runtime.queries%'"
    )
    cluster.coordinator.wait_until(lambda: cluster.query(sql) != [], f"{marker} was {state}")
    return cluster.query(sql)[0][0]
