"""The TPC query texts, read from DuckDB's extensions and mended so that Trino 434 takes them."""

import re
from functools import cache
from pathlib import Path

from bench import duck, home

COUNTS = {"tpch": 22, "tpcds": 99}

_BARE_DATE = (r"'\d{4}-\d\d-\d\d'(?! AS date)", r"DATE \g<0>")
_GROUPING_IN_ORDER_BY = (r"WHEN grouping\(\w+\)\+grouping\(\w+\) = 0", "WHEN lochierarchy = 0")

# A pattern and its replacement, by suite and query number.
_MENDS = {
    ("tpch", 15): (r"(GROUP BY\s+)supplier_no", r"\1l_suppkey"),
    **{("tpcds", number): _BARE_DATE for number in (16, 32, 58, 83, 92, 94, 95)},
    ("tpcds", 70): _GROUPING_IN_ORDER_BY,
    ("tpcds", 72): (r"(d1\.d_date \+) 5.*", r"\1 INTERVAL '5' DAY"),
    ("tpcds", 86): _GROUPING_IN_ORDER_BY,
}


@cache
def load(suite: str) -> dict[int, str]:
    with duck.connect(suite) as connection:
        originals = connection.execute(f"FROM {suite}_queries()").fetchall()
    return {number: _mend(suite, number, text) for number, text in originals}


def dump(suite: str) -> Path:
    """Writes a file a query, for running one by hand."""
    folder = home.QUERIES / suite
    folder.mkdir(parents=True, exist_ok=True)
    for number, text in load(suite).items():
        (folder / f"q{number}.sql").write_text(text + "\n")
    return folder


def _mend(suite: str, number: int, text: str) -> str:
    if mend := _MENDS.get((suite, number)):
        text, count = re.subn(*mend, text)
        if count == 0:
            raise RuntimeError(f"the mend of {suite} q{number} no longer fits its text")
    return text.strip().removesuffix(";").rstrip()
