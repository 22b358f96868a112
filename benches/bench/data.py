"""The data sets as Snappy Parquet files, in `<root>/<schema>/<table>/`."""

import subprocess
import sys
import sysconfig
import tempfile
from dataclasses import dataclass
from pathlib import Path

import duckdb

from bench import duck, home, json_events, market

SUITES = ("tpch", "tpcds")

# The fact tables of TPC-DS, and the column that gives each a folder a day.
_DATE_KEYS = {
    "catalog_returns": "cr_returned_date_sk",
    "catalog_sales": "cs_sold_date_sk",
    "inventory": "inv_date_sk",
    "store_returns": "sr_returned_date_sk",
    "store_sales": "ss_sold_date_sk",
    "web_returns": "wr_returned_date_sk",
    "web_sales": "ws_sold_date_sk",
}


@dataclass(frozen=True)
class Dataset:
    suite: str
    scale: float
    by_date: bool = False

    @property
    def schema(self) -> str:
        layout = "_by_date" if self.by_date else ""
        return f"{self.suite}{layout}_sf{self.scale:g}".replace(".", "_")

    def partition_key(self, table: str) -> str | None:
        return _DATE_KEYS.get(table) if self.by_date else None

    @property
    def path(self) -> Path:
        return home.DATA / self.schema

    def tables(self) -> list[Path]:
        return sorted(self.path.iterdir())

    def open_in_duckdb(self) -> duckdb.DuckDBPyConnection:
        connection = duck.connect()
        for table in self.tables():
            partitioned = self.partition_key(table.name) is not None
            files = table / ("*/*.parquet" if partitioned else "*.parquet")
            connection.read_parquet(str(files), hive_partitioning=partitioned).create_view(
                table.name
            )
        return connection


def prepare(suite: str, scale: float, by_date: bool = False) -> Dataset:
    """Generates the files unless they are there."""
    dataset = Dataset(suite, scale, by_date)
    with home.locked(dataset.schema):
        if dataset.path.exists():
            return dataset
        print(f"generating {dataset.schema}", file=sys.stderr)
        home.DATA.mkdir(parents=True, exist_ok=True)
        # Renamed into place, so that an interrupted run leaves no half of a data set.
        with tempfile.TemporaryDirectory(dir=home.HOME) as scratch:
            staged = Path(scratch, dataset.schema)
            staged.mkdir()
            _GENERATORS[suite](scale, staged)
            for file in list(staged.glob("*.parquet")):
                (staged / file.stem).mkdir()
                if key := dataset.partition_key(file.stem):
                    _partition(file, key, staged / file.stem)
                else:
                    file.rename(staged / file.stem / "part-0.parquet")
            staged.rename(dataset.path)
    return dataset


def _partition(file: Path, key: str, folder: Path) -> None:
    """One file for each value of the key, in folders named as Hive names them."""
    with duck.connect() as connection:
        rows = connection.read_parquet(str(file)).order(key)
        connection.execute("CREATE TABLE sorted AS FROM rows")
        for (value,) in rows.select(key).distinct().fetchall():
            partition = folder / f"{key}={'__HIVE_DEFAULT_PARTITION__' if value is None else value}"
            partition.mkdir()
            test = "IS NULL" if value is None else f"= {value}"
            day = connection.sql(f"SELECT * EXCLUDE ({key}) FROM sorted WHERE {key} {test}")
            day.write_parquet(str(partition / "part-0.parquet"), compression="snappy")
    file.unlink()


def _generate_tpch(scale: float, folder: Path) -> None:
    generator = Path(sysconfig.get_path("scripts"), "tpchgen-cli")
    options = [f"--scale-factor={scale}", f"--output-dir={folder}", "--compression=SNAPPY"]
    subprocess.run([generator, "parquet", "--quiet", *options], check=True)


def _generate_tpcds(scale: float, folder: Path) -> None:
    # Beside the folder, so that it is no part of the data set.
    with duck.connect("tpcds", file=folder.with_suffix(".duckdb")) as connection:
        # Or it keeps the file's pages until most of the machine's memory is used.
        connection.execute("SET memory_limit = '4GB'")
        connection.execute(f"CALL dsdgen(sf = {scale})")
        for (table,) in connection.execute("SHOW TABLES").fetchall():
            file = folder / f"{table}.parquet"
            connection.table(table).write_parquet(str(file), compression="snappy")


def _generate_drain(millions: float, folder: Path) -> None:
    """One table of the types that results mostly have, with values that do not repeat in runs."""
    sql = f"""
        SELECT i AS id,
               (hash(i, 1) % 1000000)::integer AS customer,
               ((hash(i, 2) % 10000000)::bigint * 0.01)::decimal(12, 2) AS amount,
               (hash(i, 3) % 1000000)::double / 997 AS weight,
               DATE '2020-01-01' + (hash(i, 4) % 2000)::integer AS placed,
               ['open', 'packed', 'shipped', 'returned'][1 + (hash(i, 5) % 4)::integer] AS status,
               'left with neighbour ' || hash(i, 6) % 10000 AS note
        FROM range({round(millions * 1_000_000)}) AS t(i)
    """
    with duck.connect() as connection:
        connection.sql(sql).write_parquet(str(folder / "sales.parquet"), compression="snappy")


_GENERATORS = {
    "tpch": _generate_tpch,
    "tpcds": _generate_tpcds,
    "drain": _generate_drain,
    "json": json_events.generate,
    "market": market.generate,
}
