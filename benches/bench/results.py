"""An engine's times and answers on one data set, saved as JSON for later runs to reuse."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from bench import home, rows
from bench.data import Dataset
from bench.rows import Row


@dataclass
class Outcome:
    warmups: int
    seconds: list[float] = field(default_factory=list)
    answer: list[Row] = field(default_factory=list)
    peak_mb: float = 0
    error: str | None = None

    def record_failure(self, error: Exception) -> None:
        self.error = " ".join(str(error).split())[:500] or type(error).__name__

    def summary(self) -> str:
        return self.error or " ".join(f"{each:.3f}" for each in self.seconds)


Outcomes = dict[int, Outcome]


def answers(outcomes: Outcomes) -> dict[int, list[Row]]:
    return {number: each.answer for number, each in outcomes.items() if each.error is None}


def medians(outcomes: Outcomes) -> dict[int, float]:
    return {number: median(each.seconds) for number, each in outcomes.items() if each.error is None}


def ratios(outcomes: Outcomes, baseline: Outcomes) -> dict[int, float]:
    """Time over the baseline's time, for the queries that both finished."""
    ours, theirs = medians(outcomes), medians(baseline)
    return {number: ours[number] / theirs[number] for number in ours if number in theirs}


def load(dataset: Dataset, engine: str) -> Outcomes:
    file = _file(dataset, engine)
    saved = json.loads(file.read_text()) if file.exists() else {}
    return {
        int(number): Outcome(**(each | {"answer": rows.from_json(each["answer"])}))
        for number, each in saved.items()
    }


def save(dataset: Dataset, engine: str, outcomes: Outcomes) -> None:
    """Keeps what was saved for other queries, so that a partial run loses nothing."""
    merged = {
        number: vars(each) | {"answer": rows.to_json(each.answer)}
        for number, each in sorted((load(dataset, engine) | outcomes).items())
    }
    file = _file(dataset, engine)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(merged))


def _file(dataset: Dataset, engine: str) -> Path:
    return home.RESULTS / dataset.schema / f"{engine}.json"
