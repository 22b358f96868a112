"""The examples of the connector's page, which `tests/e2e/test_docs.py` has no HBase for."""

import uuid

from doc_reader import Reader

PAGE = "docs/connectors/hbase.md"


def test_the_examples_run(binary, cluster, java, tmp_path):
    # The server may outlive this run, so the page's namespace gets a name of its own.
    namespace = f"crm{uuid.uuid4().hex[:8]}"
    reader = Reader(binary, cluster, tmp_path, lambda text: text.replace("crm", namespace))
    reader.follow(PAGE)
    assert cluster.query(f"SELECT * FROM hbase.{namespace}.names") == [("u1", "Ann")]
    java.call("drop_namespace", namespace=namespace)
