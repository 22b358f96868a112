"""Decides whether an answer is right: it is DuckDB's, or Trino's where the two differ."""

from collections.abc import Mapping
from itertools import groupby

from bench import ordering, rows
from bench.data import Dataset
from bench.rows import Row

Answers = Mapping[int, list[Row]]


class Judge:
    """Asks DuckDB for whatever answer it is not given. Each check gives a complaint, or None."""

    def __init__(
        self,
        dataset: Dataset,
        texts: Mapping[int, str],
        duckdb: Answers | None = None,
        trino: Answers | None = None,
    ) -> None:
        self._connection = dataset.open_in_duckdb()
        self._texts = texts
        self._duckdb = dict(duckdb or {})
        self._trino = trino or {}
        self._ties: dict[int, list[list[Row]]] = {}

    def check(self, number: int, received: list[Row]) -> str | None:
        if self.peers_differ(number):
            complaint = _difference(received, self._trino[number], "Trino")
            return complaint if complaint and not self._ties_differ(number, received) else None
        return self.check_against_duckdb(number, received)

    def peers_differ(self, number: int) -> bool:
        trino = self._trino.get(number)
        return trino is not None and self.check_against_duckdb(number, trino) is not None

    def check_against_duckdb(
        self, number: int, received: list[Row], truncated: bool = False
    ) -> str | None:
        if number not in self._duckdb:
            self._duckdb[number] = self._run(self._texts[number])
        expected = self._duckdb[number]
        complaint = _difference(received, expected, "DuckDB", truncated)
        if complaint is None or len(received) != len(expected):
            return complaint
        if number not in self._ties:
            width = len(expected[0])
            self._ties[number] = ordering.tie_groups(self._texts[number], width, self._run)
        return None if fits(received, self._ties[number], truncated) else complaint

    def _ties_differ(self, number: int, received: list[Row]) -> bool:
        """Whether these are Trino's rows, with the same sort keys in the same places."""
        sql, expected = self._texts[number], self._trino[number]
        keys = ordering.key_positions(sql, self._connection.sql(sql).columns)
        if keys is None or len(received) != len(expected):
            return False
        groups = groupby(expected, lambda row: [row[position] for position in keys])
        return fits(received, [list(group) for _, group in groups], truncated=False)

    def _run(self, sql: str) -> list[Row]:
        return rows.normalize(self._connection.execute(sql).fetchall())


def _difference(
    received: list[Row], expected: list[Row], peer: str, truncated: bool = False
) -> str | None:
    if len(received) != len(expected):
        return f"{len(received)} rows, but {peer} has {len(expected)}"
    for position, (ours, theirs) in enumerate(zip(received, expected, strict=True), start=1):
        if not rows.same_row(ours, theirs, truncated):
            return f"row {position} is {ours}, but {peer} has {theirs}"
    return None


def fits(received: list[Row], groups: list[list[Row]], truncated: bool) -> bool:
    """Whether the rows use up the groups in turn. A LIMIT may cut the last one short."""
    remaining = iter(groups)
    unused: list[Row] = []
    for row in received:
        unused = unused or list(next(remaining, []))
        matches = (i for i, other in enumerate(unused) if rows.same_row(row, other, truncated))
        match = next(matches, None)
        if match is None:
            return False
        del unused[match]
    return True
