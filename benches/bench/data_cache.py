"""TPC-H from a distant S3, cold and from the data cache, beside the same files on local disk."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from urllib.parse import urlsplit

from bench import home, queries, report, rows, services
from bench.cluster import FILES_CATALOG, Cluster
from bench.data import Dataset
from bench.interleaved import Repeats, time_in_turn
from bench.link import Link
from bench.process import Properties

_BUCKET = "data-cache-benchmark"
_LATENCY = 0.03
_COLD, _WARM, _FROM_DISK, _LOCAL = "cold", "warm", "warm, on disk only", "local files"


def run(binary: Path, dataset: Dataset, numbers: Sequence[int], runs: int) -> bool:
    folder, texts = home.fresh_run_folder("data-cache"), queries.load(dataset.suite)
    options = {"catalog": "files", "schema": dataset.schema}
    with ExitStack() as stack:
        stack.enter_context(services.running())
        stack.enter_context(_uploaded(dataset))
        link = stack.enter_context(
            Link(urlsplit(services.S3_ENDPOINT).port or 0, round_trip=_LATENCY)
        )
        far: Properties = {
            "connector.name": "files",
            "files.root": f"s3://{_BUCKET}",
            **services.S3_KEYS,
            "s3.endpoint": link.url,
            "fs.cache.enabled": True,
            "files.listing-cache-ttl": "1h",
        }
        setups: dict[str, tuple[Properties, Properties]] = {
            _WARM: (far, {}),
            _FROM_DISK: (far, {"data-cache.max-memory": "0B"}),
            _LOCAL: (FILES_CATALOG, {}),
        }
        nodes = {
            name: stack.enter_context(Cluster(binary, folder / name, {"files": keys}, 0, config))
            for name, (keys, config) in setups.items()
        }
        totals, faults = dict.fromkeys([_COLD, *nodes], 0.0), []
        for number in numbers:
            asks = {name: partial(it.query, texts[number], **options) for name, it in nodes.items()}
            outcomes = time_in_turn(asks, Repeats(2, runs), first=number)
            with Cluster(binary, folder / f"q{number}", {"files": far}) as new:
                began = time.perf_counter()
                answers = {_COLD: new.query(texts[number], **options)}
                totals[_COLD] += time.perf_counter() - began
            for name, outcome in outcomes.items():
                totals[name] += median(outcome.seconds or [float("inf")])
                answers[name] = outcome.answer
            wrong = (
                name for name, it in answers.items() if not rows.same_rows(it, answers[_LOCAL])
            )
            faults += [f"- q{number} differs when {name}" for name in wrong]
    body = [
        [name, f"{total:.2f}", f"{totals[_COLD] / total:.1f}", f"{total / totals[_LOCAL]:.2f}"]
        for name, total in totals.items()
    ]
    ratios = ["cold / this (target 10)", "this / local (target 1.2)"]
    print(report.table([f"{len(numbers)} queries", "seconds", *ratios], body) + "\n")
    print("\n".join(faults) or "All answers agree.")
    return not faults


@contextmanager
def _uploaded(dataset: Dataset) -> Iterator[None]:
    keys = {str(file.relative_to(home.DATA)): file for file in dataset.path.rglob("*.parquet")}
    with closing(services.s3_client()) as s3:
        if _BUCKET not in [bucket["Name"] for bucket in s3.list_buckets()["Buckets"]]:
            s3.create_bucket(Bucket=_BUCKET)
        for key, file in keys.items():
            s3.upload_file(str(file), _BUCKET, key)
        yield
        for key in keys:
            s3.delete_object(Bucket=_BUCKET, Key=key)
