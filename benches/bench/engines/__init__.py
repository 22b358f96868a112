"""Every engine behind one interface, each reading the same Parquet files."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

from bench.data import Dataset
from bench.engines import embedded, libraries, servers
from bench.engines.engine import Engine

# Only Tributary's engines call for the binary, which may have to be built.
Start = Callable[[Dataset, Callable[[], Path]], AbstractContextManager[Engine]]

ENGINES: dict[str, Start] = {
    "tributary": lambda data, binary: servers.tributary(data, binary(), workers=0),
    "tributary-cluster": lambda data, binary: servers.tributary(data, binary(), workers=2),
    "tributary-embedded": lambda data, binary: embedded.tributary(data, binary()),
    "trino": lambda data, _: servers.trino(data),
    "duckdb": lambda data, _: libraries.in_child(libraries.open_duckdb, data),
    "datafusion": lambda data, _: libraries.in_child(libraries.open_datafusion, data),
}
