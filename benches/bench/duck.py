"""DuckDB connections that divide as Trino does and download nothing."""

from importlib.metadata import distribution
from pathlib import Path

import duckdb

from bench import home


def connect(*extensions: str, file: Path | None = None) -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(
        file or ":memory:",
        config={
            "autoinstall_known_extensions": False,
            "temp_directory": str(home.HOME / "duckdb-spill"),
        },
    )
    connection.execute("SET integer_division = true; SET enable_progress_bar = false")
    for name in extensions:
        files = distribution(f"duckdb-extension-{name}").files or []
        library = next(file for file in files if file.suffix == ".duckdb_extension")
        connection.load_extension(str(library.locate()))
    return connection
