"""Every TPC-H and TPC-DS query gives the right answer, in process or on a cluster."""

from functools import cache

import pytest

import trino_answers
from bench import data, queries
from bench.engines import embedded
from bench.judge import Judge
from differential import dealt

QUERIES = [(suite, n) for suite, count in queries.COUNTS.items() for n in range(1, count + 1)]


def queries_for(place):
    pairs = dealt(QUERIES, ["process", "workers"])
    return pytest.mark.parametrize(("suite", "number"), [it for it, at in pairs if at == place])


@cache
def judge(suite):
    dataset = data.prepare(suite, trino_answers.SCALE)
    return Judge(dataset, queries.load(suite), trino=trino_answers.load(suite))


@queries_for("process")
def test_in_process(binary, suite, number):
    with embedded.tributary(data.prepare(suite, trino_answers.SCALE), binary) as engine:
        answer = engine.query(queries.load(suite)[number])
    assert judge(suite).check(number, answer) is None


@queries_for("workers")
def test_on_two_workers(cluster, suite, number):
    answer = cluster.query(
        queries.load(suite)[number],
        catalog="files",
        schema=data.prepare(suite, trino_answers.SCALE).schema,
        session_properties={"force_distributed": "true"},
    )
    assert judge(suite).check(number, answer) is None
