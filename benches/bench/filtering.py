"""Dynamic filtering on against off, on a coordinator and two workers."""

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
    def session(enabled: str) -> dict[str, str]:
        return {**settings.session, "enable_dynamic_filtering": enabled}

    with (
        servers.files_cluster(binary, 2, settings.config) as cluster,
        servers.connected(cluster, dataset, session("true")) as on,
        servers.connected(cluster, dataset, session("false")) as off,
    ):
        by_engine = interleaved.time_suite({"on": on, "off": off}, dataset.suite, numbers, repeats)

    print(f"## Dynamic filtering on {dataset.schema}, a coordinator and two workers\n")
    return interleaved.print_comparison(dataset, by_engine, _saving)


def _saving(on: float, off: float) -> str:
    return f"Dynamic filtering saves {1 - on / off:.1%} of the total time."
