"""What a filter saves, as the final statistics of a query report it."""

import re

import pytest

from differential import PATIENT
from files_catalog import serve, write_bytes, write_parquet

ROWS = 100_000
IDS = list(range(ROWS))
# With this, a scan produces all the rows of what it does not skip.
EVERY_ROW = {"selective_reading_enabled": False}
COLUMNS = {"id": IDS, "x": [n / 2 for n in IDS], "payload": [f"{n * 7919:020}" for n in IDS]}


@pytest.fixture(scope="module")
def files(binary, tmp_path_factory):
    with serve(binary, tmp_path_factory.mktemp("files"), workers=2) as files:
        folder = files.folder
        write_parquet(folder / "groups.parquet", COLUMNS, row_group_size=5000)
        pages = {"write_page_index": True, "max_rows_per_page": 1000, "use_dictionary": False}
        write_parquet(folder / "pages.parquet", COLUMNS, **pages)
        scattered = {"k": [n * 7919 % ROWS for n in IDS]}
        bloom = {"k": {"ndv": 10_000, "fpp": 0.001}}
        write_parquet(
            folder / "bloom.parquet", scattered, row_group_size=10_000, bloom_filter_options=bloom
        )
        for day in range(1, 9):
            write_parquet(folder / f"days/day=2024-03-0{day}/a.parquet", {"id": IDS[:100]})
        write_parquet(folder / "picked.parquet", {"id": [7, 9], "kind": ["a", "b"]})
        yield files


def pruned_and_whole(files, sql, expected, off="pushdown_enabled", **session):
    (rows, pruned), (same, whole) = (files.run(sql, **session, **{off: on}) for on in (True, False))
    assert rows == same == expected
    return pruned, whole


def test_partitions_are_dropped_before_scheduling(files):
    sql = "SELECT count(*) FROM days WHERE day BETWEEN DATE '2024-03-02' AND DATE '2024-03-03'"
    pruned, whole = pruned_and_whole(files, sql, [(200,)])
    assert (pruned["totalSplits"], whole["totalSplits"]) == (2, 8)
    assert (pruned["processedRows"], whole["processedRows"]) == (200, 800)


def test_a_function_of_a_partition_key_skips_files(files):
    sql = "SELECT sum(id) FROM days WHERE day(day) % 4 = 0"
    pruned, whole = pruned_and_whole(files, sql, [(9900,)])
    assert (pruned["processedRows"], whole["processedRows"]) == (200, 800)


def test_a_dropped_partition_need_not_be_readable(files):
    write_parquet(files.folder / "half/p=2/a.parquet", {"id": [1]})
    write_bytes(files.folder / "half/p=1/a.parquet", "not Parquet at all")
    assert files.rows("SELECT id FROM half WHERE p = 2") == [(1,)]
    files.assert_fails("SELECT id FROM half", "HIVE_BAD_DATA", "p=1/a.parquet")


def test_row_groups_are_dropped_before_scheduling(files):
    sql = "SELECT payload FROM groups WHERE id = 12345"
    pruned, whole = pruned_and_whole(files, sql, [(COLUMNS["payload"][12345],)], **EVERY_ROW)
    assert pruned["totalSplits"] == 1
    assert whole["totalSplits"] >= 8
    assert (pruned["processedRows"], whole["processedRows"]) == (5000, ROWS)
    assert pruned["physicalInputBytes"] < whole["physicalInputBytes"] / 10


def test_a_float_range_skips_row_groups(files):
    sql = "SELECT count(*) FROM groups WHERE x > 49000"
    pruned, _ = pruned_and_whole(files, sql, [(1999,)], **EVERY_ROW)
    assert pruned["processedRows"] == 5000
    [(plan,)] = files.rows(f"EXPLAIN ANALYZE {sql}")
    assert f"row_groups_skipped_by_statistics: {ROWS // 5000 - 1}" in plan


def test_pages_are_skipped(files):
    sql = "SELECT payload FROM pages WHERE id = 12345"
    for session, rows in [({}, 1), (EVERY_ROW, 1000)]:
        pruned, whole = pruned_and_whole(files, sql, [(COLUMNS["payload"][12345],)], **session)
        assert (pruned["processedRows"], whole["processedRows"]) == (rows, ROWS)
        assert pruned["physicalInputBytes"] < whole["physicalInputBytes"] / 10


def test_a_page_index_that_lacks_the_first_rows_fails_the_query(files):
    path = files.folder / "shifted.parquet"
    intact = (files.folder / "pages.parquet").read_bytes()
    # In Thrift: the page at byte 4, its size, and its first row, which becomes 50.
    damaged, count = re.subn(rb"(?s)(\x16\x08\x15.{1,3}\x16)\x00\x00\x16", b"\\1d\x00\x16", intact)
    assert count == 1
    path.write_bytes(damaged)
    sql = "SELECT max(payload) FROM shifted WHERE id > 90000"
    files.assert_fails(sql, "HIVE_BAD_DATA", "shifted.parquet")


def test_bloom_filters_skip_row_groups(files):
    sql = "SELECT k FROM bloom WHERE k = 50000"
    pruned, whole = pruned_and_whole(files, sql, [(50000,)], **EVERY_ROW)
    assert (pruned["processedRows"], whole["processedRows"]) == (10_000, ROWS)


@pytest.mark.parametrize("distributed", [False, True])
def test_a_join_skips_row_groups(files, distributed):
    sql = "SELECT sum(x) FROM groups JOIN picked USING (id)"
    session = {"force_distributed": distributed, **PATIENT}
    pruned, whole = pruned_and_whole(files, sql, [(8.0,)], "enable_dynamic_filtering", **session)
    assert whole["processedRows"] == ROWS + 2
    assert pruned["processedRows"] < ROWS / 2


def test_bytes_are_those_of_the_columns_read(files):
    size = (files.folder / "groups.parquet").stat().st_size
    everything = files.stats("SELECT sum(id), sum(x), max(payload) FROM groups")
    one_column = files.stats("SELECT sum(id) FROM groups")
    assert everything["physicalInputBytes"] == pytest.approx(size, rel=0.02)
    assert 0 < one_column["physicalInputBytes"] < size / 2


def test_a_text_file_is_not_read_past_a_limit(files):
    path = write_bytes(files.folder / "long.csv", "a,b\n" + f"1,{'x' * 100}\n" * 200_000)
    rows, stats = files.run("SELECT a FROM long LIMIT 2")
    assert rows == [(1,), (1,)]
    assert 0 < stats["physicalInputBytes"] < path.stat().st_size / 10


@pytest.mark.parametrize("distributed", [False, True])
def test_a_join_drops_rows_before_another_join(files, distributed):
    write_parquet(files.folder / "sevens.parquet", {"id": IDS[::7000]})
    write_parquet(files.folder / "tens.parquet", {"k": IDS[::10]})
    sql = "SELECT sum(a.k) FROM bloom a JOIN tens b ON a.k = b.k JOIN sevens c ON a.k = c.id"
    session = {"force_distributed": distributed, **PATIENT}
    pruned_and_whole(files, sql, [(sum(IDS[::7000]),)], "enable_dynamic_filtering", **session)
    for on in (True, False):
        [(plan,)] = files.rows(f"EXPLAIN ANALYZE {sql}", enable_dynamic_filtering=on, **session)
        assert ("rows_skipped_by_df" in plan) == on


def test_explain_analyze_tells_what_was_skipped(files):
    [(plan,)] = files.rows("EXPLAIN ANALYZE SELECT payload FROM pages WHERE id = 12345")
    assert f"rows_skipped_by_page_index: {ROWS - 1000}" in plan
