"""Aggregates whose states go through spill files, with DuckDB as the judge."""

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

GROUPS = 30_000
ROWS = GROUPS * 3
# Each result is checked through one number of each group: ours, and how DuckDB spells the same.
RESULTS = [
    ("max_by(id, s)", "max_by(id, s)"),
    ("array_agg(id ORDER BY s)[2]", "array_agg(id ORDER BY s)[2]"),
    ("sum(DISTINCT id % 7)", "sum(DISTINCT id % 7)"),
    ("map_agg(0, id ORDER BY s DESC)[0]", "max_by(id, s)"),
    ("approx_distinct(s)", "count(DISTINCT s)"),
    ("approx_percentile(id, 0.5)", "quantile_disc(id, 0.5)"),
    ("CAST(round(stddev(id)) AS bigint)", "CAST(round(stddev(id)) AS bigint)"),
]


def totals(results, table):
    sums = ", ".join(f"sum(r{index} * (k % 13))" for index in range(len(results)))
    columns = ", ".join(f"{result} AS r{index}" for index, result in enumerate(results))
    return f"SELECT count(*), {sums} FROM (SELECT k, {columns} FROM {table} GROUP BY k)"


@pytest.mark.parametrize("workers", [0, 2])
def test_states_survive_a_spill(start_cluster, tmp_path, workers):
    file = tmp_path / "s" / "t.parquet"
    file.parent.mkdir()
    rows = f"SELECT i AS id, i * 7919 % {GROUPS} AS k, md5(i::varchar) AS s FROM range({ROWS}) t(i)"
    pq.write_table(pa.table(duckdb.sql(rows)), file, row_group_size=ROWS // 8)
    catalogs = {"data": {"connector.name": "files", "files.root": tmp_path}}
    config = {"query.max-memory-per-node": "24MB", "task.concurrency": 2}
    settings = {"batch_size": "512", "force_distributed": str(workers > 0).lower()}
    ours, theirs = zip(*RESULTS, strict=True)

    with start_cluster(catalogs, workers, config).connect(session_properties=settings) as session:
        cursor = session.cursor()
        [answer] = cursor.execute(totals(ours, "data.s.t")).fetchall()

    assert tuple(answer) == duckdb.sql(totals(theirs, f"'{file}'")).fetchone()
    assert cursor.stats["spilledBytes"] > 0
