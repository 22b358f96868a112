"""A small table and queries on it, with DuckDB's answers, for the runs on a group."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench import duck
from bench.cluster import Catalogs

_QUERIES = {
    "constant": "SELECT 1",
    "point": "SELECT id, note FROM shop.s.sales WHERE id = 4242",
    "join": """
        SELECT a.id % 7, count(*), sum(b.id) FROM shop.s.sales a JOIN shop.s.sales b ON a.id = b.k
        GROUP BY 1""",
    # Takes several pages.
    "rows": "SELECT id, k, note FROM shop.s.sales",
}


@dataclass(frozen=True)
class Sales:
    catalogs: Catalogs
    answers: dict[str, list[list[Any]]]

    @staticmethod
    def sql(name: str) -> str:
        return _QUERIES[name]

    def is_right(self, name: str, rows: list[list[Any]]) -> bool:
        return sorted(rows) == self.answers[name]


def write(root: Path, rows: int) -> Sales:
    file = root / "s" / "sales.parquet"
    file.parent.mkdir(parents=True)
    select = (
        f"SELECT i AS id, i * 7919 % {rows} AS k, md5(i::varchar) AS note FROM range({rows}) t(i)"
    )
    with duck.connect() as connection:
        connection.sql(select).write_parquet(str(file), row_group_size=rows // 8)
        answers = {
            name: connection.sql(sql.replace("shop.s.sales", f"'{file}'")).fetchall()
            for name, sql in _QUERIES.items()
        }
    return Sales(
        {"shop": {"connector.name": "files", "files.root": root}},
        {name: sorted(map(list, answer)) for name, answer in answers.items()},
    )
