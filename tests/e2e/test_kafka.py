"""The `kafka` connector, against Tansu and against librdkafka's mock cluster."""

import io
import json
import struct
from datetime import UTC, date, datetime, time
from decimal import Decimal
from time import sleep

import fastavro
import pytest

import topics
from topics import describe, spread

NOON = datetime(2024, 2, 29, 12, 30, 5, 123000)


@pytest.fixture(scope="module", params=topics.KINDS)
def served(binary, tmp_path_factory, request):
    with topics.serve(binary, tmp_path_factory.mktemp("kafka"), request.param, workers=1) as both:
        yield both


@pytest.fixture
def topic(served):
    ice, broker = served

    def make(name, records, fields="id bigint", send=None, **description):
        describe(ice.folder, name, fields, **description)
        broker.create(name)
        broker.send(name, records, **(send or {}))
        return f"kafka.default.{name}"

    return make


@pytest.mark.parametrize("codec", ["none", "gzip", "snappy", "lz4", "zstd"])
def test_every_record_is_read_and_so_is_the_last(served, topic, codec):
    send = {"compression_type": codec, "batch_num_messages": 333, "linger_ms": 100}
    table = topic(f"all_{codec}", spread({"id": n} for n in range(6001)), send=send)
    served[0].check(f"SELECT id FROM {table} ORDER BY id", [(n,) for n in range(6001)])


def test_an_empty_topic_has_no_rows_and_a_missing_one_is_named(served, topic):
    ice, _ = served
    assert ice.rows(f"TABLE {topic('empty', [])}") == []
    describe(ice.folder, "absent", "id bigint")
    if not served[1].is_mock:
        ice.assert_fails("TABLE kafka.default.absent", "KAFKA_SPLIT_ERROR", "'absent'")


def test_partitions_offsets_and_times_prune(served, topic):
    ice, broker = served
    # Tansu finds offsets by when records arrived, so they must be about as old as they say.
    records = spread({"id": n} for n in range(4000))
    table = topic("pruned", records[:3600], send={"batch_num_messages": 50})
    sleep(1.1)
    between = f"TIMESTAMP '{datetime.now(UTC):%Y-%m-%d %H:%M:%S}'"
    broker.send("pruned", records[3600:], batch_num_messages=50)
    for condition, ids, most_read in [
        ("_partition_id = 2", range(2, 4000, 4), 1000),
        ("_partition_offset BETWEEN 990 AND 992", range(3960, 3972), 12),
        ("_partition_id IN (0, 9) AND _partition_offset > 997", [3992, 3996], 2),
        (f"_timestamp >= {between}", range(3600, 4000), 4000 if broker.is_mock else 600),
        (f"_timestamp < {between}", range(3600), 4000),
        ("_timestamp > TIMESTAMP '2999-01-01'", [], 4000),
    ]:
        stats = ice.check(
            f"SELECT id FROM {table} WHERE {condition} ORDER BY 1", [(n,) for n in ids]
        )
        assert stats["processedRows"] <= most_read, condition


def test_json_fields(served, topic):
    fields = [
        {"name": "Id", "type": "BIGINT", "mapping": "id"},
        {"name": "city", "type": "varchar(4)", "mapping": "at/city"},
        {"name": "price", "type": "decimal(20, 2)"},
        {"name": "ok", "type": "boolean"},
        {"name": "day", "type": "date", "dataFormat": "iso8601"},
        {"name": "clock", "type": "time"},
        {"name": "ms", "type": "timestamp", "dataFormat": "milliseconds-since-epoch"},
        {"name": "own", "type": "timestamp", "dataFormat": "custom-date-time"}
        | {"formatHint": "dd.MM.yyyy HH:mm"},
        {"name": "zoned", "type": "timestamp with time zone"},
        {"name": "xs", "type": "array(row(a integer, m map(varchar, double)))"},
        {"name": "secret", "type": "varchar", "hidden": True},
    ]
    full = """{"id": "1", "at": {"city": "Z\\u00fcrich"}, "price": 123456789012345678.125,
        "ok": true, "day": "2024-02-29", "clock": "12:30:05.123", "ms": 1709209805123,
        "own": "29.02.2024 12:30", "zoned": "2024-02-29T13:30:05.123+01:00",
        "xs": [{"a": 1, "m": {"k": 0.5}}, null], "secret": 7}"""
    values = [full, '\ufeff{"id": 2, "at": 5, "ok": null}\r\n', "{not json", None]
    table = topic("typed", [{"value": it} for it in values], fields_as=fields)
    first = (1, "Züri", Decimal("123456789012345678.13"), True, NOON.date(), NOON.time(), NOON)
    first += (datetime(2024, 2, 29, 12, 30), NOON.replace(tzinfo=UTC), [(1, {"k": 0.5}), None])
    assert served[0].rows(
        f"SELECT *, secret, _message_corrupt FROM {table} ORDER BY _partition_offset"
    ) == [
        (*first, "7", False),
        (2, *[None] * 10, False),
        (*[None] * 11, True),
        (*[None] * 11, False),
    ]


def test_a_value_of_another_type_fails_only_the_queries_that_read_it(served, topic):
    ice, _ = served
    table = topic("mistyped", [{"value": '{"id": 1, "n": 300}'}], "id bigint;n tinyint")
    assert ice.rows(f"SELECT id FROM {table}") == [(1,)]
    ice.assert_fails(f"TABLE {table}", "KAFKA_BAD_RECORD", "offset 0 of partition 0", "300 for 'n'")


def test_csv_fields_a_raw_key_and_headers(served, topic):
    names = {"id": "integer", "note": "varchar", "day": "date"}
    fields = [{"name": it, "type": names[it], "mapping": str(at)} for at, it in enumerate(names)]
    key = {"dataFormat": "raw", "fields": [{"name": "k", "type": "bigint", "dataFormat": "LONG"}]}
    headers = [("h", b"1"), ("h", None), ("other", b"")]
    records = [
        {"value": '1,"a,""b""",2024-02-29\r\n', "key": struct.pack(">q", -5), "headers": headers},
        {"value": "2,,"},
        {"value": "3"},
    ]
    table = topic("lines", records, kind="csv", fields_as=fields, key=key)
    assert served[0].rows(f"SELECT *, _headers, _key_length FROM {table} ORDER BY id") == [
        (-5, 1, 'a,"b"', date(2024, 2, 29), {"h": [b"1", None], "other": [b""]}, 8),
        (None, 2, None, None, {}, 0),
        (None, 3, None, None, {}, 0),
    ]


def test_avro_records_of_an_older_schema(served, topic):
    ice, _ = served
    price = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 3}
    members = {
        "id": "long",
        "tags": {"type": "array", "items": ["null", "string"]},
        "price": ["null", price],
        "at": {"type": "long", "logicalType": "timestamp-millis"},
        "clock": {"type": "int", "logicalType": "time-millis"},
    }
    old = {
        "type": "record",
        "name": "r",
        "fields": [{"name": n, "type": t} for n, t in members.items()],
    }
    added = {"name": "added", "type": "string", "default": "none"}
    (ice.folder / "new.avsc").write_text(json.dumps(old | {"fields": [*old["fields"], added]}))
    file = io.BytesIO()
    values = [7, ["a", None], Decimal("-1.250"), NOON.replace(tzinfo=UTC), time(1, 2, 3)]
    fastavro.writer(file, old, [dict(zip(members, values, strict=True))])
    fields = (
        "id bigint;tags array(varchar);price decimal(9, 2);at timestamp;clock time;added varchar"
    )
    schema = {"dataSchema": str(ice.folder / "new.avsc")}
    records = [{"value": file.getvalue()}, {"value": b"\0\0\0\0\1"}]
    table = topic("avro", records, fields, kind="avro", message=schema)
    assert ice.rows(f"SELECT *, _message_corrupt FROM {table} ORDER BY id") == [
        (7, ["a", None], Decimal("-1.25"), NOON, time(1, 2, 3), "none", False),
        (*[None] * 6, True),
    ]


@pytest.mark.parametrize(
    ("fields", "kind", "word"),
    [("id bigin", "json", "bigin"), ("id bigint", "xml", "xml"), ("id bigint", "csv", "mapping")],
)
def test_a_mistake_in_a_description_is_named(served, fields, kind, word):
    ice, _ = served
    describe(ice.folder, "mistaken", fields, kind)
    ice.assert_fails("TABLE kafka.default.mistaken", "CONFIGURATION_INVALID", "mistaken", word)
