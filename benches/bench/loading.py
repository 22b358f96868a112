"""Bulk copies of a Parquet table in MySQL and PostgreSQL, in a schema named as its data set."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from bench import home, services
from bench.data import Dataset


def into_mysql(dataset: Dataset, table: str, key: Sequence[str] = ()) -> None:
    name = f"{dataset.schema}.{table}"
    with _as_csv(dataset, table, key) as (columns, file), services.connect_mysql() as connection:
        cursor = connection.cursor()
        cursor.execute(f"CREATE DATABASE IF NOT EXISTS {dataset.schema}")
        cursor.execute(f"DROP TABLE IF EXISTS {name}")
        cursor.execute(f"CREATE TABLE {name} ({columns})")
        cursor.execute(
            f"LOAD DATA LOCAL INFILE %s INTO TABLE {name} "
            """FIELDS TERMINATED BY ',' OPTIONALLY ENCLOSED BY '"' ESCAPED BY ''""",
            [str(file)],
        )
        cursor.execute(f"ANALYZE TABLE {name}")


def into_postgresql(dataset: Dataset, table: str, key: Sequence[str] = ()) -> None:
    name = f"{dataset.schema}.{table}"
    with (
        _as_csv(dataset, table, key) as (columns, file),
        services.connect_postgresql() as connection,
    ):
        cursor = connection.cursor()
        cursor.execute(f"CREATE SCHEMA IF NOT EXISTS {dataset.schema}")
        cursor.execute(f"DROP TABLE IF EXISTS {name}")
        cursor.execute(f"CREATE TABLE {name} ({columns})")
        with cursor.copy(f"COPY {name} FROM STDIN (FORMAT csv)") as copy, file.open("rb") as csv:
            while block := csv.read(1 << 20):
                copy.write(block)
        cursor.execute(f"VACUUM ANALYZE {name}")


@contextmanager
def _as_csv(dataset: Dataset, table: str, key: Sequence[str]) -> Iterator[tuple[str, Path]]:
    """The column definitions, keyed by `key` or the first column, and a file of the rows."""
    with dataset.open_in_duckdb() as duckdb, TemporaryDirectory(dir=home.HOME) as folder:
        described = duckdb.execute(f"DESCRIBE {table}").fetchall()
        columns = [f"{c} {kind.replace('VARCHAR', 'VARCHAR(128)')}" for c, kind, *_ in described]
        columns.append(f"PRIMARY KEY ({', '.join(key) or described[0][0]})")
        file = Path(folder, f"{table}.csv")
        duckdb.view(table).write_csv(str(file), header=False)
        yield ", ".join(columns), file
