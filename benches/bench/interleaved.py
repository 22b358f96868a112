"""Times variants of a query in turn, so that a slow minute of the machine falls on all alike."""

import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import median

from bench import queries, report, results, rows
from bench.data import Dataset
from bench.engines.engine import Engine
from bench.judge import Judge
from bench.results import Outcome, Outcomes
from bench.rows import Row


@dataclass(frozen=True)
class Repeats:
    warmups: int
    runs: int


def time_in_turn(
    variants: Mapping[str, Callable[[], list[Row]]], repeats: Repeats, first: int = 0
) -> dict[str, Outcome]:
    """Each round starts one variant later than the last, since the first finds colder caches."""
    outcomes = {name: Outcome(repeats.warmups) for name in variants}
    names = list(variants)
    for round_number in range(repeats.warmups + repeats.runs):
        start = (first + round_number) % len(names)
        for name in names[start:] + names[:start]:
            outcome = outcomes[name]
            if outcome.error:
                continue
            began = time.perf_counter()
            try:
                outcome.answer = variants[name]()
            except Exception as error:  # The other variants and queries must still run.
                outcome.record_failure(error)
            if round_number >= repeats.warmups:
                outcome.seconds.append(time.perf_counter() - began)
    return outcomes


def time_suite(
    engines: Mapping[str, Engine], suite: str, numbers: Sequence[int], repeats: Repeats
) -> dict[str, Outcomes]:
    texts = queries.load(suite)
    by_engine: dict[str, Outcomes] = {name: {} for name in engines}
    for position, number in enumerate(numbers):
        variants = {name: partial(engine.query, texts[number]) for name, engine in engines.items()}
        for name, outcome in time_in_turn(variants, repeats, first=position).items():
            by_engine[name][number] = outcome
            print(f"{name} q{number}: {outcome.summary()}", file=sys.stderr)
    return by_engine


def print_comparison(
    dataset: Dataset, by_engine: Mapping[str, Outcomes], conclude: Callable[[float, float], str]
) -> bool:
    """Reports on two engines, whose totals go to `conclude`, and tells whether they agree."""
    first, second = by_engine.values()
    print(report.timings(by_engine, list(first), with_memory=False) + "\n")
    if finished := results.ratios(first, second):
        totals = [sum(median(each[n].seconds) for n in finished) for each in (first, second)]
        print(conclude(*totals) + "\n")
    faults = [
        f"- {name} q{number} failed: {outcome.error}"
        for name, outcomes in by_engine.items()
        for number, outcome in outcomes.items()
        if outcome.error
    ]
    differing = [n for n in finished if not rows.same_rows(first[n].answer, second[n].answer)]
    if differing:
        # Rows that tie may come in any order, so two answers can differ and both be right.
        judge = _judge(dataset)
        faults += [
            f"- {name} q{number} is wrong: {complaint}"
            for number in differing
            for name, outcomes in by_engine.items()
            if (complaint := judge.check(number, outcomes[number].answer))
        ]
    print("\n".join(faults) or "All answers agree.")
    return not faults


def _judge(dataset: Dataset) -> Judge:
    return Judge(
        dataset,
        queries.load(dataset.suite),
        duckdb=results.answers(results.load(dataset, "duckdb")),
        trino=results.answers(results.load(dataset, "trino")),
    )
