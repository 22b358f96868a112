"""Iceberg tables whose manifests list files that do not exist. Each file makes one split."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import fastavro
import pyarrow as pa
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.table.update import AddSnapshotUpdate, SetSnapshotRefUpdate

from bench.process import Properties

# A split names its file several times, but only once as a location.
FILE_NUMBER = re.compile(rb'"Local[^/]*[^"]*/absent/(\d+)/')

_CATALOG = "lake"
_FILES_PER_MANIFEST = 10_000
# So small that no footer is read to cut it, and with so many rows that it wants a task of its own.
_FILE_BYTES, _FILE_ROWS = 1 << 20, 10_000_000
_SNAPSHOT = 1


def _record(name: str, *fields: tuple[int, str, object]) -> dict[str, Any]:
    listed = [{"field-id": number, "name": key, "type": kind} for number, key, kind in fields]
    return {"type": "record", "name": name, "fields": listed}


_FILE = _record(
    "r2",
    (134, "content", "int"),
    (100, "file_path", "string"),
    (101, "file_format", "string"),
    (102, "partition", _record("r102")),
    (103, "record_count", "long"),
    (104, "file_size_in_bytes", "long"),
)
_ENTRY = _record("manifest_entry", (0, "status", "int"), (2, "data_file", _FILE))
_MANIFEST = _record(
    "manifest_file",
    (500, "manifest_path", "string"),
    (501, "manifest_length", "long"),
    (502, "partition_spec_id", "int"),
    (503, "added_snapshot_id", "long"),
)


def table_name(files: int) -> str:
    return f"s.files_{files}"


def write(folder: Path, sizes: Iterable[int]) -> Properties:
    """A table of each number of files, in the catalog that is returned. Their first files agree."""
    folder.mkdir(parents=True)
    database = folder / "catalog.db"
    catalog = SqlCatalog(_CATALOG, uri=f"sqlite:///{database}", warehouse=folder.as_uri())
    catalog.create_namespace("s")
    for files in sizes:
        snapshot = {
            "snapshot-id": _SNAPSHOT,
            "sequence-number": 1,
            "manifest-list": _write_manifests(folder, files).as_uri(),
            "summary": {"operation": "append"},
        }
        branch = {"ref-name": "main", "type": "branch", "snapshot-id": _SNAPSHOT}
        updates = (
            AddSnapshotUpdate.model_validate({"snapshot": snapshot}),
            SetSnapshotRefUpdate.model_validate(branch),
        )
        table = catalog.create_table(table_name(files), pa.schema([("k", pa.int64())]))
        catalog.commit_table(table, (), updates)
    catalog.close()
    return {
        "connector.name": "iceberg",
        "iceberg.jdbc-catalog.connection-url": f"jdbc:sqlite:{database}",
        "iceberg.jdbc-catalog.catalog-name": _CATALOG,
    }


def _write_manifests(folder: Path, files: int) -> Path:
    """Returns their list."""
    manifests, root = [], folder.as_uri()
    for first in range(0, files, _FILES_PER_MANIFEST):
        path = folder / f"manifest-{files}-{first}.avro"
        numbers = range(first, min(files, first + _FILES_PER_MANIFEST))
        _write_avro(path, _ENTRY, (_entry(root, number) for number in numbers))
        manifests.append(
            {
                "manifest_path": path.as_uri(),
                "manifest_length": path.stat().st_size,
                "partition_spec_id": 0,
                "added_snapshot_id": _SNAPSHOT,
            }
        )
    listing = folder / f"list-{files}.avro"
    _write_avro(listing, _MANIFEST, manifests)
    return listing


def _entry(root: str, number: int) -> dict[str, object]:
    file = {
        "content": 0,
        # Small files of one folder would share a split.
        "file_path": f"{root}/absent/{number}/data.parquet",
        "file_format": "PARQUET",
        "partition": {},
        "record_count": _FILE_ROWS,
        "file_size_in_bytes": _FILE_BYTES,
    }
    return {"status": 1, "data_file": file}


def _write_avro(
    path: Path, schema: dict[str, Any], records: Iterable[Mapping[str, object]]
) -> None:
    with path.open("wb") as file:
        fastavro.writer(file, schema, records, codec="deflate")
