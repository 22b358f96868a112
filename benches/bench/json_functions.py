"""Times the JSON functions of Tributary, Trino and DuckDB on one Parquet file."""

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from bench import report, tpc
from bench.data import Dataset
from bench.engines import ENGINES
from bench.results import Outcome

_WARMUPS = 2

# What DuckDB calls the same things, in the order of their replacement.
_DUCKDB_SPELLINGS = {
    "json_extract_scalar": "json_extract_string",
    "json_format": "",
    "json_parse": "json",
    "json_size": "json_array_length",
    "array(bigint)": "bigint[]",
    "cardinality": "len",
}


@dataclass(frozen=True)
class _Case:
    name: str
    # Gives a whole number for each row, and the query sums them.
    measure: str

    def sql(self, engine: str) -> str:
        measure = self.measure
        if engine == "duckdb":
            for trinos, duckdbs in _DUCKDB_SPELLINGS.items():
                measure = measure.replace(trinos, duckdbs)
        return f"SELECT count(n), sum(n) FROM (SELECT {measure} AS n FROM events) AS t"


def _length_at(path: str) -> str:
    return f"length(json_extract_scalar(body, '{path}'))"


_CASES = [
    _Case("the scan alone", "length(body)"),
    _Case("first key", _length_at("$.type")),
    _Case("early nested key", "CAST(json_extract_scalar(body, '$.user.id') AS bigint)"),
    _Case("key in an array", _length_at("$.items[1].sku")),
    _Case("last key", "CAST(json_extract_scalar(body, '$.millis') AS bigint)"),
    _Case("absent key", _length_at("$.coupon")),
    _Case("three keys", " + ".join(map(_length_at, ["$.type", "$.search", "$.geo.city"]))),
    _Case("json_extract", "length(json_format(json_extract(body, '$.geo')))"),
    _Case("json_size", "json_size(body, '$.items')"),
    _Case("json_array_length", "json_array_length(json_extract(body, '$.scores'))"),
    _Case("cast to an array", "cardinality(CAST(json_extract(body, '$.scores') AS array(bigint)))"),
    _Case("json_parse", "length(json_format(json_parse(body)))"),
]


def run(binary: Callable[[], Path], dataset: Dataset, peers: Sequence[str], runs: int) -> bool:
    """Prints the report, and tells whether Tributary and every peer gave the same answers."""
    plan = tpc.Plan(dataset, [], ["tributary", *peers], [], _WARMUPS, runs)
    by_engine = {name: _measure(plan, name, binary) for name in plan.engines}
    lines = {
        case.name: {name: outcomes[index] for name, outcomes in by_engine.items()}
        for index, case in enumerate(_CASES)
    }

    print(f"## {dataset.schema}, {len(os.sched_getaffinity(0))} cores\n")
    header = ["median seconds", *by_engine, *(f"{peer} / tributary" for peer in peers)]
    print(report.table(header, [[name, *_cells(line)] for name, line in lines.items()]) + "\n")
    faults = [f"- {name}: {fault}" for name, line in lines.items() if (fault := _fault(line))]
    print("\n".join(faults) or "All answers agree.")
    return not faults


def _measure(plan: tpc.Plan, name: str, binary: Callable[[], Path]) -> list[Outcome]:
    print(f"timing {name}", file=sys.stderr)
    with ENGINES[name](plan.dataset, binary, plan.settings) as engine:
        return [tpc.time_query(plan, engine, case.sql(name)) for case in _CASES]


def _cells(line: Mapping[str, Outcome]) -> list[str]:
    times = [None if each.error else median(each.seconds) for each in line.values()]
    ours, *theirs = times
    ratios = [f"{time / ours:.2f}" if ours and time else "" for time in theirs]
    return [*(f"{time:.3f}" if time else "failed" for time in times), *ratios]


def _fault(line: Mapping[str, Outcome]) -> str | None:
    if errors := [f"{name} failed: {each.error}" for name, each in line.items() if each.error]:
        return "; ".join(errors)
    if any(each.answer != line["tributary"].answer for each in line.values()):
        return ", ".join(f"{name} gives {each.answer}" for name, each in line.items())
    return None
