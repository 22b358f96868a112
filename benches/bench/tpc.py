"""Times engines on a TPC suite, one at a time, and checks their answers."""

import os
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from urllib.parse import quote

from bench import chart, memory, queries, report, results
from bench.data import Dataset
from bench.engines import ENGINES, OURS, PEERS
from bench.engines.engine import DEFAULTS, Engine, Settings
from bench.judge import Judge
from bench.results import Outcome, Outcomes

# Wrong answers of peers that are understood: they are reported, and do not fail the run.
_KNOWN_DEVIATIONS = {
    ("datafusion", "tpcds", 66): "it cuts each quotient to six places before summing them",
}


@dataclass(frozen=True)
class Plan:
    dataset: Dataset
    numbers: Sequence[int]
    engines: Sequence[str]
    reused: Sequence[str]
    warmups: int
    runs: int
    settings: Settings = DEFAULTS
    # Run once before all others, which warms a JVM sooner than running every query twice.
    warm_with: Sequence[int] = ()

    def saved_name(self, engine: str) -> str:
        """A run with other settings is saved apart, so that it never passes for the defaults."""
        pairs = self.settings.pairs() if engine in OURS else []
        return "+".join([engine, *(quote(pair, safe="=") for pair in pairs)])


def run(plan: Plan, binary: Callable[[], Path], chart_file: Path | None = None) -> bool:
    """Prints the report, and tells whether all went well."""
    queries.dump(plan.dataset.suite)
    reused = {name: _reuse(plan, name) for name in plan.reused}
    by_engine = {
        name: reused[name] if name in reused else _measure(plan, name, binary)
        for name in plan.engines
    } | reused

    print(f"## {plan.dataset.schema}, {len(os.sched_getaffinity(0))} cores\n")
    print(report.timings(by_engine, plan.numbers) + "\n")
    if pairs := plan.settings.pairs():
        print(f"Tributary ran with {', '.join(pairs)}.\n")
    if reused:
        print(f"Taken from an earlier run: {', '.join(reused)}.\n")
    if chart_file:
        chart_file.write_text(chart.draw(plan.dataset.schema, by_engine, plan.numbers))
    all_right = _print_verdicts(plan, by_engine)
    ours = {name: outcomes for name, outcomes in by_engine.items() if name in OURS}
    peers = {name: outcomes for name, outcomes in by_engine.items() if name in PEERS}
    if worst := report.worst_ratios(ours, peers):
        print("\n" + worst)
    return all_right


def _reuse(plan: Plan, name: str) -> Outcomes:
    saved_name = plan.saved_name(name)
    saved = results.load(plan.dataset, saved_name)
    if missing := [number for number in plan.numbers if number not in saved]:
        sys.exit(f"no saved run of {saved_name} on {plan.dataset.schema} for queries {missing}")
    return {number: saved[number] for number in plan.numbers}


def _measure(plan: Plan, name: str, binary: Callable[[], Path]) -> Outcomes:
    texts = queries.load(plan.dataset.suite)
    outcomes: Outcomes = {}
    try:
        with ENGINES[name](plan.dataset, binary, plan.settings) as engine:
            for number in plan.warm_with:
                engine.query(texts[number])
            for number in plan.numbers:
                outcome = outcomes[number] = time_query(plan, engine, texts[number])
                print(f"{name} q{number}: {outcome.summary()}", file=sys.stderr)
    finally:
        results.save(plan.dataset, plan.saved_name(name), outcomes)
    return outcomes


def time_query(plan: Plan, engine: Engine, sql: str) -> Outcome:
    outcome = Outcome(plan.warmups)
    with memory.Peak(engine.pids) as peak:
        try:
            for _ in range(plan.warmups):
                engine.query(sql)
            for _ in range(plan.runs):
                began = time.perf_counter()
                outcome.answer = engine.query(sql)
                outcome.seconds.append(time.perf_counter() - began)
        except Exception as error:  # Each engine has its own kinds, and the rest must still run.
            outcome.record_failure(error)
    outcome.peak_mb = peak.mb
    return outcome


def _print_verdicts(plan: Plan, by_engine: Mapping[str, Outcomes]) -> bool:
    judge = Judge(
        plan.dataset,
        queries.load(plan.dataset.suite),
        duckdb=results.answers(by_engine.get("duckdb", {})),
        trino=results.answers(by_engine.get("trino", {})),
    )
    if differing := [f"q{number}" for number in plan.numbers if judge.peers_differ(number)]:
        print(f"Trino's answer counts where it differs from DuckDB's: {', '.join(differing)}.\n")

    faults, excused = [], False
    for name, number in product(by_engine, plan.numbers):
        outcome = by_engine[name][number]
        if fault := _fault(judge, name, number, outcome):
            reason = _KNOWN_DEVIATIONS.get((name, plan.dataset.suite, number))
            if reason and not outcome.error:
                print(f"{name} q{number} deviates: {reason}.\n")
                excused = True
            else:
                faults.append(f"- {name} q{number} {fault}")
    print("\n".join(faults) or f"All {'other ' if excused else ''}answers are right.")
    return not faults


def _fault(judge: Judge, name: str, number: int, outcome: Outcome) -> str | None:
    if outcome.error:
        return f"failed: {outcome.error}"
    complaint = judge.check(number, outcome.answer)
    # These two do not claim Trino's arithmetic, and DataFusion cuts decimal quotients off.
    if complaint and name in ("duckdb", "datafusion"):
        complaint = judge.check_against_duckdb(number, outcome.answer, name == "datafusion")
    return complaint and f"is wrong: {complaint}"
