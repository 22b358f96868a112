"""One join of Parquet, MySQL and PostgreSQL, answered by a coordinator and two workers."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench import home, loading, report, rows, services
from bench.cluster import FILES_CATALOG, Catalogs, Cluster
from bench.data import Dataset
from bench.judge import Judge
from bench.rows import Row

CATALOGS: Catalogs = {
    "files": FILES_CATALOG,
    "mysql": services.MYSQL_CATALOG,
    "postgresql": services.POSTGRESQL_CATALOG,
}

_JOIN = """\
SELECT c_mktsegment, o_orderpriority, count(*) AS items, max(c_name) AS last_customer,
       min(o_orderdate) AS first_order, sum(l_extendedprice * (1 - l_discount)) AS revenue
FROM {lineitem}
JOIN {orders} ON l_orderkey = o_orderkey
JOIN {customer} ON o_custkey = c_custkey
WHERE o_orderdate >= DATE '1995-01-01' AND c_acctbal > 0 AND l_quantity < 40
GROUP BY c_mktsegment, o_orderpriority
ORDER BY c_mktsegment, o_orderpriority"""

_ROWS_BY_NODE = """\
SELECT node_id, sum(processed_input_rows) FROM system.runtime.tasks
WHERE query_id = '{query_id}' GROUP BY 1"""


@dataclass(frozen=True)
class Joined:
    answer: list[Row]
    seconds: float
    rows_by_node: dict[str, int]


def load(dataset: Dataset) -> None:
    loading.into_mysql(dataset, "orders")
    loading.into_postgresql(dataset, "customer")


def sql(dataset: Dataset) -> str:
    return _JOIN.format(
        lineitem=f"files.{dataset.schema}.lineitem",
        orders=f"mysql.{dataset.schema}.orders",
        customer=f"postgresql.{dataset.schema}.customer",
    )


def join(cluster: Cluster, dataset: Dataset, **options: Any) -> Joined:
    with cluster.connect(**options) as connection:
        cursor = connection.cursor()
        began = time.perf_counter()
        answer = rows.normalize(cursor.execute(sql(dataset)).fetchall())
        seconds = time.perf_counter() - began
        query_id = cursor.query_id
    tasks = cluster.query(_ROWS_BY_NODE.format(query_id=query_id))
    return Joined(answer, seconds, {str(node): int(count or 0) for node, count in tasks})


def check(dataset: Dataset, answer: list[Row]) -> str | None:
    """A complaint, unless DuckDB gives the same from the files that were loaded."""
    text = _JOIN.format(lineitem="lineitem", orders="orders", customer="customer")
    return Judge(dataset, {1: text}).check(1, answer)


def run(binary: Path, dataset: Dataset) -> bool:
    with services.running():
        load(dataset)
        with Cluster(binary, home.fresh_run_folder("federated"), CATALOGS, workers=2) as cluster:
            joined = join(cluster, dataset)

    print(f"```sql\n{sql(dataset)}\n```\n\n{len(joined.answer)} rows in {joined.seconds:.2f} s.\n")
    print(report.table(["node", "input rows"], sorted(joined.rows_by_node.items())) + "\n")
    faults = [f"- {w} did no work" for w in cluster.worker_ids if not joined.rows_by_node.get(w)]
    if complaint := check(dataset, joined.answer):
        faults.append(f"- the answer is wrong: {complaint}")
    print("\n".join(faults) or "The answer is DuckDB's, and both workers did part of it.")
    return not faults
