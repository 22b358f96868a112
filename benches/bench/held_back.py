"""TPC-DS in Iceberg, with some of its sales and returns held back to be appended later."""

from dataclasses import dataclass

import duckdb

from bench.cluster import Cluster
from bench.data import Dataset

APPENDS = 4
CATALOG = "lake"

# An append is every hundredth order. These lie on all days, so that it changes most reports.
_ORDER_NUMBERS = {
    "catalog_returns": "cr_order_number",
    "catalog_sales": "cs_order_number",
    "store_returns": "sr_ticket_number",
    "store_sales": "ss_ticket_number",
    "web_returns": "wr_order_number",
    "web_sales": "ws_order_number",
}


@dataclass(frozen=True)
class Appended(Dataset):
    """The rows that the tables have after so many appends."""

    appends: int = 0

    def condition(self, table: str) -> str:
        number = _ORDER_NUMBERS.get(table)
        return f"{number} % 100 >= {APPENDS - self.appends}" if number else "true"

    def open_in_duckdb(self) -> duckdb.DuckDBPyConnection:
        connection = super().open_in_duckdb()
        for table in _ORDER_NUMBERS:
            rows = connection.read_parquet(str(self.path / table / "*.parquet"))
            rows.filter(self.condition(table)).create_view(table)
        return connection


def load(node: Cluster, dataset: Dataset) -> None:
    """Copies the tables from the catalog `files`, and analyses them."""
    start = Appended(dataset.suite, dataset.scale)
    node.query(f"CREATE SCHEMA {CATALOG}.{dataset.schema}")
    for table in dataset.tables():
        name = f"{dataset.schema}.{table.name}"
        rows = f"SELECT * FROM files.{name} WHERE {start.condition(table.name)}"
        node.query(f"CREATE TABLE {CATALOG}.{name} AS {rows}")
        node.query(f"ANALYZE {CATALOG}.{name}")


def append(dataset: Dataset, earlier: int) -> list[str]:
    """The statements of the append that follows so many."""
    return [
        f"INSERT INTO {CATALOG}.{dataset.schema}.{table} "
        f"SELECT * FROM files.{dataset.schema}.{table} "
        f"WHERE {number} % 100 = {APPENDS - 1 - earlier}"
        for table, number in _ORDER_NUMBERS.items()
    ]
