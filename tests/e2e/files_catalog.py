"""A `files` catalog over a test's own folder, queried in process and on a cluster."""

import json
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from trino.exceptions import TrinoQueryError

from bench.cluster import Cluster, write_etc

SCHEMA = "s"


def write_parquet(path: Path, columns, **options) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path, **options)
    return path


def write_bytes(path: Path, content: bytes | str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


class Files:
    """Tables are written to `folder`, which is the schema that queries use."""

    def __init__(self, binary: Path, etc: Path, cluster: Cluster, folder: Path):
        self.folder = folder
        self._binary, self._etc, self._cluster = binary, etc, cluster

    def run(self, sql, catalog="files", **session):
        """The rows and the final statistics of a query on the cluster."""
        properties = {name: str(value).lower() for name, value in session.items()}
        options = {"catalog": catalog, "schema": SCHEMA, "session_properties": properties}
        with self._cluster.connect(**options) as connection:
            cursor = connection.cursor()
            return [tuple(row) for row in cursor.execute(sql).fetchall()], cursor.stats

    def rows(self, sql, **options):
        return self.run(sql, **options)[0]

    def stats(self, sql, **options):
        return self.run(sql, **options)[1]

    def columns(self, table, **options):
        return [(name, ty) for name, ty, *_ in self.rows(f"DESCRIBE {table}", **options)]

    def assert_fails(self, sql, error_name, *words, **options):
        with pytest.raises(TrinoQueryError) as raised:
            self.run(sql, **options)
        error = raised.value
        assert error.error_name == error_name, error.message
        assert all(word in error.message for word in words), error.message
        return error

    def rows_in_process(self, sql, **session):
        command = [self._binary, "sql", "--etc", self._etc, "--catalog=files", f"--schema={SCHEMA}"]
        command += [f"--session={name}={str(value).lower()}" for name, value in session.items()]
        done = subprocess.run(
            [*command, "--format=json", "-e", sql], capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return [tuple(json.loads(line).values()) for line in done.stdout.splitlines()]


@contextmanager
def serve(binary: Path, scratch: Path, workers=0, **catalogs):
    """Starts `files`, and each of `catalogs` on the same root with its further keys."""
    root = scratch / "root"
    (root / SCHEMA).mkdir(parents=True)
    common = {"connector.name": "files", "files.root": root}
    catalogs = {name: common | keys for name, keys in {"files": {}, **catalogs}.items()}
    with Cluster(binary, scratch / "cluster", catalogs, workers) as cluster:
        yield Files(binary, write_etc(scratch / "etc", catalogs), cluster, root / SCHEMA)
