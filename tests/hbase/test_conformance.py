"""The HBase connector passes the suite that every connector does."""

import pytest

from conformance import SCHEMA, Can, Entry, Subject, Suite, by_sql

HBASE = Entry(
    "hbase",
    Can.WRITE | Can.DELETE | Can.ALTER | Can.COMMENT,
    by_sql(),
    # Tables are external unless they say otherwise.
    drop_leaves_rows=True,
    failed_insert_leaves_rows=True,
)


@pytest.fixture(scope="module")
def subject(cluster, java):
    yield Subject(cluster.coordinator.port, HBASE)
    # The server deletes what a failed write has made after its client is answered.
    cluster.coordinator.wait_until(
        lambda: not java.call("exists", f"{SCHEMA}:failed"), "the failed table was deleted"
    )
    java.call("drop_namespace", namespace=SCHEMA)


class TestHBase(Suite):
    pass
