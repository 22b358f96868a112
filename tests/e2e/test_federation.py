"""One query joins Parquet files, MySQL and PostgreSQL."""

import pytest

from bench import data, federated


@pytest.fixture(scope="module")
def dataset():
    dataset = data.prepare("tpch", 0.01)
    federated.load(dataset)
    return dataset


def test_the_answer_is_duckdbs(cluster, dataset):
    joined = federated.join(cluster, dataset)
    assert joined.answer
    assert federated.check(dataset, joined.answer) is None


def test_both_workers_take_part_when_it_is_distributed(cluster, dataset):
    joined = federated.join(cluster, dataset, session_properties={"force_distributed": "true"})
    assert federated.check(dataset, joined.answer) is None
    busy = {node for node, rows in joined.rows_by_node.items() if rows > 0}
    assert busy >= set(cluster.worker_ids)
