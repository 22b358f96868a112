"""The queries whose time grows most from scale 1 to scale 10, by saved results."""

import sys

from bench import queries, report, results
from bench.data import Dataset

_SHOWN = 10
_BOUND = 15


def run(suite: str, by_date: bool, engine: str) -> bool:
    datasets = [Dataset(suite, scale, by_date) for scale in (1, 10)]
    small, large = (results.load(dataset, engine) for dataset in datasets)
    schemas = [dataset.schema for dataset in datasets]
    if not (ratios := results.ratios(large, small)):
        sys.exit(f"no query has a saved time of {engine} on both {' and '.join(schemas)}")

    before, after = results.medians(small), results.medians(large)
    steepest = sorted(ratios, key=ratios.__getitem__, reverse=True)[:_SHOWN]
    body = [[f"q{n}", f"{before[n]:.3f}", f"{after[n]:.3f}", f"{ratios[n]:.1f}"] for n in steepest]
    totals = [sum(medians[number] for number in ratios) for medians in (before, after)]
    cells = [f"{totals[0]:.2f}", f"{totals[1]:.2f}", f"{totals[1] / totals[0]:.1f}"]
    body.append([f"**total of {len(ratios)}**", *(f"**{cell}**" for cell in cells)])

    print(f"## Growth of {engine}'s times\n")
    print(report.table(["median seconds", *schemas, "ratio"], body) + "\n")
    past = sum(ratio > _BOUND for ratio in ratios.values())
    print(f"{past} of {len(ratios)} queries take over {_BOUND} times as long.")
    if missing := [f"q{n}" for n in range(1, queries.COUNTS[suite] + 1) if n not in ratios]:
        print(f"Failed or not run at one of the scales: {', '.join(missing)}.")
    return not any(each.error for each in [*small.values(), *large.values()])
