"""Two workers of one core each, against one such worker."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from bench import interleaved
from bench.data import Dataset
from bench.engines import servers
from bench.engines.engine import Settings
from bench.interleaved import Repeats


def run(
    binary: Path, dataset: Dataset, numbers: Sequence[int], repeats: Repeats, settings: Settings
) -> bool:
    cores = sorted(os.sched_getaffinity(0))[:2]
    if len(cores) < 2:
        sys.exit("scaling needs two cores")
    one_thread = Settings(settings.session, {"task.concurrency": "1", **settings.config})
    with (
        servers.tributary(dataset, binary, 2, one_thread, cores) as two,
        servers.tributary(dataset, binary, 1, one_thread, cores) as one,
    ):
        engines = {"two workers": two, "one worker": one}
        by_engine = interleaved.time_suite(engines, dataset.suite, numbers, repeats)

    print(f"## Workers of one core on {dataset.schema}\n")
    print("Each worker is pinned to a core. The coordinator and the client are not.\n")
    return interleaved.print_comparison(dataset, by_engine, _speedup)


def _speedup(two: float, one: float) -> str:
    return f"Two workers are {one / two:.2f} times as fast as one."
