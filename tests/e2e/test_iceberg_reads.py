"""Iceberg tables that PyIceberg wrote."""

import json
import random
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg import transforms, types

from differential import PATIENT
from iceberg_catalog import commit_equality_deletes, serve

ID_AND_TAG = pa.schema([("id", pa.int64()), ("tag", pa.string())])


@pytest.fixture(scope="module")
def ice(binary, tmp_path_factory):
    with serve(binary, tmp_path_factory.mktemp("iceberg"), workers=2) as ice:
        yield ice


def tagged(*rows):
    return pa.Table.from_pylist([{"id": id, "tag": tag} for id, tag in rows], ID_AND_TAG)


@pytest.mark.parametrize("version", ["1", "2"])
def test_every_type(ice, version):
    columns = {
        "Flag": (pa.bool_(), True),
        "small": (pa.int32(), -7),
        "single": (pa.float32(), 1.5),
        "price": (pa.decimal128(9, 2), Decimal("-1.25")),
        "wide": (pa.decimal128(38, 6), Decimal("12345678901234567890.123456")),
        "day": (pa.date32(), date(1969, 12, 31)),
        "clock": (pa.time64("us"), time(1, 2, 3, 456789)),
        "at": (pa.timestamp("us"), datetime(2024, 2, 29, 1, 2, 3, 456789)),
        "instant": (pa.timestamp("us", "UTC"), datetime(2024, 2, 29, 1, 2, 3, 4, tzinfo=UTC)),
        "key": (pa.uuid(), UUID("f79c3e09-677c-4bbd-a479-3f349cb785e7")),
        "fixed": (pa.binary(2), b"\x00\xff"),
        "xs": (pa.list_(pa.int32()), [1, None]),
        "m": (pa.map_(pa.string(), pa.int64()), {"k": 1}),
    }
    rows = pa.table({name: pa.array([value, None], ty) for name, (ty, value) in columns.items()})
    ice.create(f"Types{version}", rows.schema, properties={"format-version": version}).append(rows)
    first = tuple(value for _, value in columns.values())
    ice.check(f"SELECT * FROM types{version} ORDER BY flag", [first, (None,) * len(columns)])
    assert (f"types{version}",) in ice.rows("SHOW TABLES")


def test_equality_deletes_follow_sequence_numbers_and_match_null(ice):
    table = ice.create("equality", ID_AND_TAG)
    table.append(tagged((1, "old"), (2, None), (3, "keep")))
    commit_equality_deletes(table, [{"tag": "old"}], added=[{"id": 4, "tag": "old"}])
    ice.check("SELECT id FROM equality ORDER BY id", [(2,), (3,), (4,)])
    ice.check("SELECT count(*) FROM equality", [(3,)])
    commit_equality_deletes(table, [{"tag": None}])
    ice.check("SELECT id FROM equality ORDER BY id", [(3,), (4,)])
    ice.check("SELECT id FROM equality WHERE id < 4 LIMIT 1", [(3,)])

    commit_equality_deletes(table, [{"id": 3, "tag": "other"}, {"id": 4, "tag": "old"}])
    table.refresh().update_schema().delete_column("tag").commit()
    ice.check("SELECT * FROM equality", [(3,)])
    ice.rows("ALTER TABLE equality EXECUTE optimize")
    assert ice.peer_rows("equality") == [(3,)]


def test_old_files_are_read_by_field_id(ice):
    before = pa.table({"id": pa.array([1], pa.int32()), "a": ["p"], "b": ["q"]})
    table = ice.create("evolved", before.schema)
    table.append(before)
    table.update_schema().rename_column("a", "c").delete_column("b").commit()
    with table.update_schema() as update:
        update.add_column("b", types.StringType())
        update.add_column("xs", types.ListType(9, types.IntegerType(), element_required=False))
        update.update_column("id", types.LongType())
    xs = pa.array([[1]], pa.list_(pa.int32()))
    table.append(pa.table({"id": [5_000_000_000], "c": ["r"], "b": ["s"], "xs": xs}))
    rows = [(1, "p", None, None), (5_000_000_000, "r", "s", [1])]
    ice.check("SELECT id, c, b, xs FROM evolved ORDER BY id", rows)
    ice.check("SELECT id FROM evolved WHERE b IS NULL", [(1,)])
    ice.check("SELECT id FROM evolved WHERE b = 'q'", [])
    ice.check("SELECT id FROM evolved WHERE id < 5000000000", [(1,)])
    first = ice.snapshots("evolved")[0]
    ice.check(f"SELECT * FROM evolved FOR VERSION AS OF {first}", [(1, "p", "q")])


def test_files_without_ids_are_read_through_the_name_mapping(ice, tmp_path):
    pq.write_table(pa.table({"tag": ["x"], "id": [1]}), tmp_path / "plain.parquet")
    table = ice.create("adopted", ID_AND_TAG)
    table.add_files([(tmp_path / "plain.parquet").as_uri()])
    ice.rows("ALTER TABLE adopted RENAME COLUMN tag TO label")
    ice.check("SELECT id, label FROM adopted WHERE label = 'x'", [(1, "x")])
    table.refresh().transaction().remove_properties(
        "schema.name-mapping.default"
    ).commit_transaction()
    ice.assert_fails("SELECT id FROM adopted", "ICEBERG_BAD_DATA", "plain.parquet", "no field ids")


def sample():
    chance, start = random.Random(6), datetime(1968, 11, 30)
    instants = [start + timedelta(hours=chance.randrange(12) * 2011) for _ in range(60)]
    columns = {
        "n": pa.array([chance.randrange(-25, 25) for _ in instants], pa.int32()),
        "text": [chance.choice(["", "a", "ab", "abc", "b\U0010ffff", "é", "zz"]) for _ in instants],
        "price": pa.array([Decimal(chance.randrange(-300, 300)) / 100 for _ in instants]),
        "day": [instant.date() for instant in instants],
        "ts": instants,
    }
    rows = pa.table(columns)
    rows = pa.concat_tables([rows, pa.Table.from_pylist([{}], rows.schema)])
    return rows.append_column("id", pa.array(range(len(rows))))


@pytest.mark.parametrize(
    ("column", "transform"),
    [
        *((column, "bucket[4]") for column in ("n", "text", "price", "day", "ts")),
        *((column, "identity") for column in ("text", "day", "ts")),
        ("n", "truncate[10]"),
        ("text", "truncate[2]"),
        ("price", "truncate[100]"),
        ("day", "year"),
        ("day", "month"),
        ("ts", "month"),
        ("ts", "day"),
        ("ts", "hour"),
    ],
)
def test_partitions_are_pruned_and_written_as_the_peer_does(ice, column, transform):
    rows, name = sample(), f"by_{column}_{transform.split('[')[0]}"
    # With no bounds, only the partitions can rule a file out.
    properties = {"write.metadata.metrics.default": "none"}
    table = ice.create(name, rows.schema, properties=properties)
    table.update_spec().add_field(column, transforms.parse_transform(transform), "part").commit()
    table.append(rows)
    prefix = {"day": "DATE ", "ts": "TIMESTAMP ", "price": "DECIMAL ", "n": "INTEGER "}
    values = sorted(set(rows[column].drop_null().to_pylist()))
    low, high = (f"{prefix.get(column, '')}'{values[at]}'" for at in (1, -2))
    filters = [f"= {low}", f"IN ({low}, {high})", f"<= {low}", f"> {high}", "IS NULL"]
    for condition in filters:
        sql = f"SELECT id FROM {{}} WHERE {column} {condition} ORDER BY id"
        expected = duckdb.connect().execute(sql.format("rows").replace("DECIMAL ", "")).fetchall()
        stats = ice.check(sql.format(name), expected)
        if condition.startswith(("=", "IS")):
            # Values before 1970 may be in the next period, and any text starts with the empty one.
            assert stats["totalSplits"] <= 2

    def partitions():
        listed = ice.load(name).inspect.partitions().to_pylist()
        return {row["partition"]["part"]: row["record_count"] for row in listed}

    written_by_peer = partitions()
    ice.rows(f"INSERT INTO {name} SELECT * FROM {name}")
    assert partitions() == {key: count * 2 for key, count in written_by_peer.items()}


def test_partition_evolution_and_dynamic_filters(ice):
    table = ice.create("moving", ID_AND_TAG)
    table.append(tagged((1, "a"), (2, "b")))
    table.update_spec().add_identity("tag").commit()
    table.append(tagged((3, "a"), (4, "b")))
    with table.update_spec() as update:
        update.remove_field("tag").add_field("id", transforms.BucketTransform(8))
    table.append(tagged(*((id, "ab"[id % 2]) for id in range(5, 200))))
    ice.check("SELECT id FROM moving WHERE tag = 'a' AND id < 8 ORDER BY id", [(1,), (3,), (6,)])
    ice.rows("CREATE TABLE picked AS SELECT BIGINT '100' AS id")
    stats = ice.check("SELECT tag FROM moving JOIN picked USING (id)", [("a",)], **PATIENT)
    assert stats["totalSplits"] == 2


def test_bounds_rule_out_files_that_need_not_be_readable(ice):
    table = ice.create("bounded", ID_AND_TAG)
    long = "a prefix that is longer than sixteen letters "
    table.append(tagged((1, long + "1")))
    table.append(tagged((2, long + "2")))
    table.append(tagged((3, "z")))
    lost = Path(ice.value('SELECT "$path" FROM bounded WHERE id = 3').removeprefix("file://"))
    ice.check(f"SELECT id FROM bounded WHERE tag = '{long}2'", [(2,)])
    content = lost.read_bytes()
    lost.write_bytes(content[:-1])
    ice.assert_fails("SELECT tag FROM bounded", "HIVE_BAD_DATA", lost.name)
    lost.unlink()
    assert ice.rows("SELECT id FROM bounded WHERE tag < 'b' ORDER BY id") == [(1,), (2,)]
    ice.assert_fails("SELECT tag FROM bounded", "HIVE_CANNOT_OPEN_SPLIT", lost.name)
    assert ice.value("SELECT count(*) FROM bounded") == 3
    sql = "SELECT count(*) FROM bounded"
    ice.assert_fails(sql, "HIVE_CANNOT_OPEN_SPLIT", lost.name, _count_from_metadata=False)


@pytest.mark.parametrize("harm", ["missing", "cut", "scrambled"])
@pytest.mark.parametrize("pattern", ["00001-*.json", "snap-*.avro", "*-m0.avro"])
def test_a_damaged_metadata_file_is_named(ice, pattern, harm):
    name = f"harmed_{harm}_{len(pattern)}"
    table = ice.create(name, ID_AND_TAG)
    table.append(tagged((1, "a")))
    [file] = (path for path in ice.stored_files(name) if path.match(pattern))
    content = file.read_bytes()
    file.unlink()
    if harm != "missing":
        file.write_bytes(content[:-30] + b"\xff" * (30 if harm == "scrambled" else 0))
    ice.assert_fails(f"SELECT * FROM {name}", "ICEBERG_INVALID_METADATA", file.name)
    ice.rows(f"CALL system.unregister_table('s', '{name}')")
    assert not ice.peer.table_exists(("s", name))


def test_a_later_format_is_refused_by_name(ice):
    file = Path(ice.create("third", ID_AND_TAG).metadata_location.removeprefix("file://"))
    later = json.loads(file.read_text()) | {"format-version": 3, "next-row-id": 0}
    file.write_text(json.dumps(later))
    ice.assert_fails("SELECT * FROM third", "NOT_SUPPORTED", "format version 3")


def test_time_travel_and_the_tables_about_a_table(ice):
    table = ice.create("past", ID_AND_TAG)
    table.update_spec().add_identity("tag").commit()
    table.append(tagged((1, "a"), (2, "a"), (3, None)))
    first = table.current_snapshot()
    with table.manage_snapshots() as manage:
        manage.create_tag(first.snapshot_id, "v1").create_branch(first.snapshot_id, "side")
    table.append(tagged((9, "b")), branch="side")
    table.append(tagged((4, "b")))
    then = datetime.fromtimestamp(first.timestamp_ms / 1000, UTC).strftime("%F %T.%f")[:-3]
    sums = {
        f"VERSION AS OF {first.snapshot_id}": 6,
        "VERSION AS OF 'v1'": 6,
        "VERSION AS OF 'side'": 15,
        f"TIMESTAMP AS OF TIMESTAMP '{then} UTC'": 6,
        "TIMESTAMP AS OF current_timestamp": 10,
    }
    for version, expected in sums.items():
        assert ice.value(f"SELECT sum(id) FROM past FOR {version}") == expected, version
    ice.assert_fails("SELECT * FROM past FOR VERSION AS OF 5", "ICEBERG_INVALID_SNAPSHOT_ID")
    ice.assert_fails("SELECT * FROM past FOR VERSION AS OF 'no'", "INVALID_ARGUMENTS", "no")
    ice.assert_fails(
        "SELECT * FROM past FOR TIMESTAMP AS OF DATE '2001-01-01'", "INVALID_ARGUMENTS"
    )

    inspected = {
        "snapshots": ["snapshot_id", "parent_id", "operation", "manifest_list"],
        "history": ["snapshot_id", "parent_id", "is_current_ancestor"],
        "refs": ["name", "type", "snapshot_id"],
        "manifests": ["path", "length", "added_snapshot_id", "added_data_files_count"],
        "files": ["file_path", "content", "record_count", "file_size_in_bytes", "split_offsets"],
    }
    for kind, columns in inspected.items():
        expected = getattr(table.inspect, kind)().select(columns).to_pylist()
        rows = ice.rows(f'SELECT {", ".join(columns)} FROM "past${kind}"')
        assert sorted(rows) == sorted(tuple(row.values()) for row in expected), kind
        assert len(ice.rows(f'SELECT * FROM "past${kind}"')) == len(rows)
    assert ice.rows(
        """SELECT partition.tag, record_count, file_count, data.id.min, data.id.max
           FROM "past$partitions" ORDER BY 1"""
    ) == [("a", 2, 1, 1, 2), ("b", 1, 1, 4, 4), (None, 1, 1, 3, 3)]
