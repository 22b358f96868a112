"""Sessions in zones other than UTC, through the `trino` client. The answers are Trino 434's."""

from contextlib import closing
from datetime import UTC, date, datetime, time, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest

NEW_YORK = ZoneInfo("America/New_York")
TOKYO = ZoneInfo("Asia/Tokyo")


def run(connection, sql, parameters=None):
    return connection.cursor().execute(sql, parameters).fetchall()


def shown(value):
    """Aware values are equal if their instants are; this also tells their zones apart."""
    return value.isoformat(), value.tzinfo


@pytest.fixture
def in_new_york(cluster):
    with closing(cluster.connect(timezone="America/New_York")) as connection:
        yield connection


def test_the_clients_zone_is_the_sessions(in_new_york):
    [[name, epoch, now, local_now, today]] = run(
        in_new_york,
        "SELECT current_timezone(), from_unixtime(0), now(), localtimestamp, current_date",
    )
    assert name == "America/New_York"
    assert shown(epoch) == shown(datetime(1969, 12, 31, 19, tzinfo=NEW_YORK))
    assert (now.tzinfo, now.replace(tzinfo=None), now.date()) == (NEW_YORK, local_now, today)


def test_workers_convert_in_the_sessions_zone(cluster):
    """The clocks went forward on 2 April 1995, so that day had 23 hours."""
    sql = """
        SELECT DISTINCT orderdate, to_unixtime(date_add('day', 1, noon)) - to_unixtime(noon), noon
        FROM (
            SELECT orderdate,
                CAST(CAST(orderdate AS timestamp) + INTERVAL '12' HOUR AS timestamp with time zone)
            FROM tpch.tiny.orders
        ) AS t(orderdate, noon)
        WHERE orderdate BETWEEN DATE '1995-04-01' AND DATE '1995-04-02'
        ORDER BY 1
    """
    spread = {"force_distributed": "true"}
    with cluster.connect(timezone="America/New_York", session_properties=spread) as connection:
        rows = run(connection, sql)
    assert [(day, seconds / 3600, noon.isoformat()) for day, seconds, noon in rows] == [
        (date(1995, 4, 1), 23, "1995-04-01T12:00:00-05:00"),
        (date(1995, 4, 2), 24, "1995-04-02T12:00:00-04:00"),
    ]


def test_a_plain_timestamp_is_compared_in_the_sessions_zone(in_new_york):
    sql = "SELECT ? = TIMESTAMP '2024-07-01 16:00:00 UTC', to_unixtime(DATE '1970-01-01')"
    assert run(in_new_york, sql, [datetime(2024, 7, 1, 12)]) == [[True, 18000.0]]


@pytest.mark.parametrize(
    "value",
    [
        datetime(2024, 1, 31, 23, 59, 59, 123456, tzinfo=TOKYO),
        datetime(2024, 1, 31, 1, 2, 3, tzinfo=timezone(timedelta(hours=-3, minutes=-30))),
        time(1, 2, 3, 456789, tzinfo=timezone(timedelta(hours=5, minutes=45))),
    ],
    ids=str,
)
def test_a_parameter_keeps_its_zone(in_new_york, value):
    [[back, hour]] = run(in_new_york, "SELECT v, hour(v) FROM (VALUES ?) AS t(v)", [value])
    assert (shown(back), hour) == (shown(value), value.hour)


def test_zoned_types_are_described_with_their_precision(in_new_york):
    cursor = in_new_york.cursor().execute("SELECT current_time(1), ARRAY[current_timestamp(6)]")
    cursor.fetchall()
    assert [column.type_code for column in cursor.description] == [
        "time(1) with time zone",
        "array(timestamp(6) with time zone)",
    ]


def test_set_time_zone_holds_until_it_is_reset(in_new_york):
    sql = (
        "SELECT current_timezone(), hour(from_unixtime(0)), TIMESTAMP '2024-01-01' AT TIME ZONE 'Z'"
    )
    run(in_new_york, "SET TIME ZONE 'Asia/Tokyo'")
    assert run(in_new_york, sql) == [["Asia/Tokyo", 9, datetime(2023, 12, 31, 15, tzinfo=UTC)]]
    run(in_new_york, "SET TIME ZONE LOCAL")
    assert run(in_new_york, sql) == [["America/New_York", 19, datetime(2024, 1, 1, 5, tzinfo=UTC)]]
