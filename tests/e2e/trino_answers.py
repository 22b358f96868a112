"""Trino 434's answers to the TPC queries on which it and DuckDB differ at the tests' scale.

They are recorded so that the tests need no Java. To record them again:

    benches/run --suite tpch --scale 0.01 --engines trino --warmups 0 --runs 1
    benches/run --suite tpcds --scale 0.01 --engines trino --warmups 0 --runs 1
    source benches/env.sh && use_venv && PYTHONPATH=benches python tests/e2e/trino_answers.py
"""

import json
from pathlib import Path

from bench import data, queries, results, rows
from bench.judge import Judge
from bench.rows import Row

SCALE = 0.01

_FILE = Path(__file__).with_suffix(".jsonl")


def load(suite: str) -> dict[int, list[Row]]:
    recorded = map(json.loads, _FILE.read_text().splitlines())
    return {r["query"]: rows.from_json(r["rows"]) for r in recorded if r["suite"] == suite}


def record() -> None:
    lines = []
    for suite in data.SUITES:
        dataset, texts = data.prepare(suite, SCALE), queries.load(suite)
        answers = results.answers(results.load(dataset, "trino"))
        if answers.keys() != texts.keys():
            raise SystemExit(
                f"first run Trino on all of {dataset.schema}; see the top of this file"
            )
        judge = Judge(dataset, texts, trino=answers)
        lines += [
            json.dumps({"suite": suite, "query": number, "rows": rows.to_json(answer)}) + "\n"
            for number, answer in answers.items()
            if judge.peers_differ(number)
        ]
    _FILE.write_text("".join(lines))


if __name__ == "__main__":
    record()
