"""Every TPC-H and TPC-DS query gives the right answer, in process and on a cluster."""

from functools import cache

import pytest

import trino_answers
from bench import data, queries
from bench.engines import embedded
from bench.judge import Judge

every_query = pytest.mark.parametrize(
    ("suite", "number"),
    [(suite, n) for suite, count in queries.COUNTS.items() for n in range(1, count + 1)],
)


@cache
def judge(suite):
    dataset = data.prepare(suite, trino_answers.SCALE)
    return Judge(dataset, queries.load(suite), trino=trino_answers.load(suite))


@every_query
def test_in_process(binary, suite, number):
    with embedded.tributary(data.prepare(suite, trino_answers.SCALE), binary) as engine:
        answer = engine.query(queries.load(suite)[number])
    assert judge(suite).check(number, answer) is None


@every_query
def test_on_two_workers(cluster, suite, number):
    answer = cluster.query(
        queries.load(suite)[number],
        catalog="files",
        schema=data.prepare(suite, trino_answers.SCALE).schema,
        session_properties={"force_distributed": "true"},
    )
    assert judge(suite).check(number, answer) is None
