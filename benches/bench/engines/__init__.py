"""Every engine behind one interface, each reading the same Parquet files."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

from bench.data import Dataset
from bench.engines import embedded, libraries, servers
from bench.engines.engine import Engine, Settings

# Only Tributary's engines take the settings and call for the binary, which may have to be built.
Start = Callable[[Dataset, Callable[[], Path], Settings], AbstractContextManager[Engine]]

_UNTUNED = {"history_tuning_enabled": "false"}

OURS: dict[str, Start] = {
    "tributary": lambda data, binary, settings: servers.tributary(data, binary(), 0, settings),
    "tributary-cluster": lambda data, binary, settings: servers.tributary(
        data, binary(), 2, settings
    ),
    "tributary-embedded": lambda data, binary, settings: embedded.tributary(
        data, binary(), Settings(_UNTUNED | dict(settings.session), settings.config)
    ),
}
PEERS: dict[str, Start] = {
    "trino": lambda data, *_: servers.trino(data),
    "duckdb": lambda data, *_: libraries.in_child(libraries.open_duckdb, data),
    "datafusion": lambda data, *_: libraries.in_child(libraries.open_datafusion, data),
}
ENGINES = OURS | PEERS
