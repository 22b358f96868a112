"""Tributary in process: one `tributary sql` a query, so its times include the start."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory

from bench import home
from bench.cluster import FILES_CATALOG, write_etc
from bench.data import Dataset
from bench.engines.engine import DEFAULTS, Engine, Settings
from bench.rows import Row

_TIMEOUT_SECONDS = 600


@contextmanager
def tributary(dataset: Dataset, binary: Path, settings: Settings = DEFAULTS) -> Iterator[Engine]:
    pids: list[int] = []
    with TemporaryDirectory(dir=home.HOME) as folder:
        etc = write_etc(Path(folder), {"files": FILES_CATALOG}, settings.config)
        command = [str(binary), "sql", "--etc", str(etc), "--format", "json"]
        command += ["--catalog", "files", "--schema", dataset.schema]
        command += [f"--session={key}={value}" for key, value in settings.session.items()]

        def query(sql: str) -> list[Row]:
            pipe = subprocess.PIPE
            with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True) as run:
                pids[:] = [run.pid]
                try:
                    output, errors = run.communicate(sql + "\n;\n", timeout=_TIMEOUT_SECONDS)
                finally:
                    run.kill()
            if run.returncode != 0:
                raise RuntimeError(f"exit status {run.returncode}: {errors.strip()}")
            return [_parse_row(line) for line in output.splitlines()]

        yield Engine(query, pids.copy)


def _parse_row(line: str) -> Row:
    # Read as pairs, since a result may repeat a column name.
    pairs = json.loads(line, object_pairs_hook=list, parse_float=Decimal)
    return tuple(value for _, value in pairs)
