"""The examples of the connector's page, which `tests/e2e/test_docs.py` has no HBase for."""

from doc_reader import Reader

PAGE = "docs/connectors/hbase.md"


def test_the_examples_run(binary, cluster, tmp_path):
    Reader(binary, cluster, tmp_path).follow(PAGE)
