"""The judge of the TPC answers accepts what SQL leaves open, and nothing else."""

from decimal import Decimal

import pytest

from bench import data
from bench.judge import Judge

TIED = "SELECT v FROM (VALUES (1, 'a'), (1, 'b'), (2, 'c'), (2, 'd'), (3, 'e')) t(k, v)"


def accepts(sql, values, trino=None):
    judge = Judge(data.prepare("tpch", 0.01), {1: sql}, trino=trino)
    return judge.check(1, [(value,) for value in values]) is None


@pytest.mark.parametrize(
    ("tail", "values", "right"),
    [
        ("", "edcba", True),
        ("", "abcdd", False),
        ("ORDER BY k", "badce", True),
        ("ORDER BY k", "acbde", False),
        ("ORDER BY k LIMIT 3", "bac", True),
        ("ORDER BY k LIMIT 3", "abd", True),
        ("ORDER BY k LIMIT 3", "abe", False),
        ("ORDER BY k LIMIT 3", "aac", False),
        ("ORDER BY k LIMIT 3", "ab", False),
    ],
)
def test_order_is_free_only_among_ties(tail, values, right):
    assert accepts(f"{TIED} {tail}", values) == right


@pytest.mark.parametrize(
    ("expression", "value", "right"),
    [
        ("2e0 / 3", 0.6666666666666667, True),
        ("2e0 / 3", 0.666667, False),
        ("2e0 / 3", Decimal("0.67"), True),
        ("2e0 / 3", "0.67", True),
        ("2e0 / 3", Decimal("0.66"), False),
        ("12345678901.23", Decimal("12345678901.24"), False),
        ("0", None, False),
    ],
)
def test_numbers_match_at_the_scale_received(expression, value, right):
    assert accepts(f"SELECT {expression}", [value]) == right


def test_trino_overrules_duckdb():
    assert accepts("SELECT 1", [2], trino={1: [(2,)]})
    assert not accepts("SELECT 1", [1], trino={1: [(2,)]})


@pytest.mark.parametrize(
    ("values", "right"), [("xyz", True), ("yxz", True), ("xzy", False), ("xxz", False)]
)
def test_trinos_rows_that_tie_may_come_in_any_order(values, right):
    keys = {"x": 1, "y": 1, "z": 2}
    trino = {1: [(key, value) for value, key in keys.items()]}
    sql = f"{TIED.replace('SELECT v', 'SELECT k, v')} ORDER BY K ASC LIMIT 3"
    judge = Judge(data.prepare("tpch", 0.01), {1: sql}, trino=trino)
    assert (judge.check(1, [(keys[value], value) for value in values]) is None) == right
