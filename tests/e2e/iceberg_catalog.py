"""An Iceberg catalog in SQLite that Tributary and PyIceberg share."""

import uuid
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg import manifest
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.io.pyarrow import schema_to_pyarrow
from pyiceberg.table.snapshots import Operation, Snapshot, Summary
from pyiceberg.table.update import AddSnapshotUpdate, SetSnapshotRefUpdate
from pyiceberg.typedef import Record

from bench.cluster import Cluster
from lake_catalog import SCHEMA, Catalog


def keys(folder):
    return {
        "connector.name": "iceberg",
        "iceberg.jdbc-catalog.connection-url": f"jdbc:sqlite:{folder}/catalog.db",
        "iceberg.jdbc-catalog.default-warehouse-dir": folder / "warehouse",
    }


class Iceberg(Catalog):
    def __init__(self, port, folder):
        super().__init__(port, "ice")
        self.with_schema()
        self.folder = folder
        warehouse = (folder / "warehouse").as_uri()
        # A commit locks the file until it is on disk, which can take longer than the usual 5 s.
        uri = f"sqlite:///{folder}/catalog.db?timeout=60"
        self.peer = SqlCatalog("ice", uri=uri, warehouse=warehouse)

    def load(self, name):
        return self.peer.load_table((SCHEMA, name))

    def create(self, name, schema, **options):
        return self.peer.create_table((SCHEMA, name), schema, **options)

    def peer_rows(self, name, **scan):
        rows = self.load(name).scan(**scan).to_arrow().to_pylist()
        return sorted((tuple(row.values()) for row in rows), key=lambda row: row[0])

    def snapshots(self, name):
        return [entry.snapshot_id for entry in self.load(name).history()]

    def stored_files(self, name):
        folder = self.folder.joinpath(self.load(name).location().removeprefix("file://"))
        return {path for path in folder.rglob("*") if path.is_file()}


@contextmanager
def serve(binary, folder, workers=0, **catalogs):
    with Cluster(binary, folder / "cluster", {"ice": keys(folder), **catalogs}, workers) as cluster:
        yield Iceberg(cluster.coordinator.port, folder)


class _DeleteManifestWriter(manifest.ManifestWriterV2):
    def content(self):
        return manifest.ManifestContent.DELETES

    @property
    def _meta(self):
        return {**super()._meta, "content": "deletes"}


def commit_equality_deletes(table, deleted, added=()):
    """One commit to an unpartitioned table, as Flink makes them. PyIceberg has no call for it."""
    table.refresh()
    parent, new_id = table.current_snapshot(), table.metadata.new_snapshot_id()
    sequence, folder = table.metadata.next_sequence_number(), table.location()
    manifests = list(parent.manifests(table.io))
    kinds = [(deleted, manifest.DataFileContent.EQUALITY_DELETES, _DeleteManifestWriter)]
    kinds += [(added, manifest.DataFileContent.DATA, manifest.ManifestWriterV2)] * bool(added)
    for rows, content, writer_type in kinds:
        schema, path = table.schema().select(*rows[0]), f"{folder}/data/{uuid.uuid4()}.parquet"
        pq.write_table(pa.Table.from_pylist(rows, schema_to_pyarrow(schema)), path)
        file = manifest.DataFile.from_args(
            content=content,
            file_path=path,
            file_format=manifest.FileFormat.PARQUET,
            partition=Record(),
            record_count=len(rows),
            file_size_in_bytes=len(table.io.new_input(path)),
            equality_ids=[field.field_id for field in schema.fields] if rows is deleted else None,
        )
        output = table.io.new_output(f"{folder}/metadata/{uuid.uuid4()}.avro")
        with writer_type(table.spec(), table.schema(), output, new_id, "deflate") as writer:
            status = manifest.ManifestEntryStatus.ADDED
            writer.add(manifest.ManifestEntry.from_args(status=status, data_file=file))
        manifests.append(writer.to_manifest_file())
    listed = table.io.new_output(f"{folder}/metadata/snap-{new_id}.avro")
    arguments = (2, listed, new_id, parent.snapshot_id, sequence, "deflate")
    with manifest.write_manifest_list(*arguments) as writer:
        writer.add_manifests(manifests)
    snapshot = Snapshot(
        snapshot_id=new_id,
        parent_snapshot_id=parent.snapshot_id,
        sequence_number=sequence,
        manifest_list=listed.location,
        summary=Summary(Operation.OVERWRITE),
        schema_id=table.schema().schema_id,
    )
    main = SetSnapshotRefUpdate(ref_name="main", type="branch", snapshot_id=new_id)
    table.catalog.commit_table(table, (), (AddSnapshotUpdate(snapshot=snapshot), main))
