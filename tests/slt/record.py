#!/usr/bin/env python3
"""Rewrites the expected answers of .slt files with those of a real Trino.

Records marked `onlyif tributary` are neither run nor changed. Values are rendered as
tests/integration/slt.rs renders them; README.md in this folder gives the rules.
"""

import argparse
import json
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import requests
from trino.dbapi import Cursor, connect
from trino.exceptions import TrinoQueryError

TYPE_LETTERS = {
    "tinyint": "I",
    "smallint": "I",
    "integer": "I",
    "bigint": "I",
    "real": "R",
    "double": "R",
    "decimal": "D",
    "boolean": "B",
}
NEEDS_QUOTES = re.compile(r"\A | \Z|[\x00-\x1f]|\ANULL\Z")


class TransactionKeeper(requests.Session):
    """Follows START TRANSACTION and its end, which the `trino` client does only for its own."""

    transaction_id = "NONE"

    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        request.headers["X-Trino-Transaction-Id"] = self.transaction_id
        reply = super().send(request, **options)
        self.transaction_id = reply.headers.get(
            "X-Trino-Started-Transaction-Id", self.transaction_id
        )
        if "X-Trino-Clear-Transaction-Id" in reply.headers:
            self.transaction_id = "NONE"
        return reply


def render(value: Any) -> str:
    """One cell of a result."""
    if value is None:
        return "NULL"
    if value == "":
        return "(empty)"
    if isinstance(value, str) and not NEEDS_QUOTES.search(value):
        return value
    return compact_json(value)


def compact_json(value: Any) -> str:
    """JSON with sorted keys, and floats cut to 12 digits, which hides the order of a sum."""
    if isinstance(value, float):
        return re.sub(r"e\+?(-?)0*", r"e\1", repr(float(f"{value:.11e}")))
    if isinstance(value, list):
        return "[" + ",".join(map(compact_json, value)) + "]"
    if isinstance(value, dict):
        entries = (f"{compact_json(key)}:{compact_json(value[key])}" for key in sorted(value))
        return "{" + ",".join(entries) + "}"
    return json.dumps(value, ensure_ascii=False)


def answer(cursor: Cursor, header: list[str], sql: list[str]) -> list[str]:
    """A record's lines from its header on, with Trino's answer as the expected one."""
    kind = header[0]
    try:
        rows = cursor.execute("\n".join(sql)).fetchall()
    except TrinoQueryError as error:
        if header[1:] != ["error", error.error_name]:
            print(f"  now {error.error_name} ({error.message}): {' '.join(sql)}", file=sys.stderr)
        return [f"{kind} error {error.error_name}", *sql]
    if "error" in header:
        print(f"  now succeeds: {' '.join(sql)}", file=sys.stderr)
    if kind == "statement":
        return ["statement ok", *sql]
    letters = "".join(
        TYPE_LETTERS.get(column.type_code.partition("(")[0], "T") for column in cursor.description
    )
    cells = [[render(value) for value in row] for row in rows]
    if "rowsort" in header:
        cells.sort()
        letters += " rowsort"
    return [f"query {letters}", *sql, "----", *map(" ".join, cells)]


def record_block(cursor: Cursor, block: str) -> str:
    """Records what stands between two blank lines: comments, then at most one record."""
    lines = block.split("\n")
    start = next((index for index, line in enumerate(lines) if not line.startswith("#")), None)
    if start is None or lines[start] == "onlyif tributary":
        return block
    header, body = lines[start].split(), lines[start + 1 :]
    if header[0] not in ("statement", "query") or {"count", "valuesort", "retry"} & set(header):
        sys.exit(f"cannot record '{lines[start]}'")
    sql = body[: body.index("----")] if "----" in body else body
    return "\n".join(lines[:start] + answer(cursor, header, sql))


@contextmanager
def fresh_schema(server: str, schema: str) -> Iterator[Cursor]:
    """A session whose default is an empty schema of the memory catalog."""
    with connect(
        server,
        user="slt",
        catalog="memory",
        schema=schema,
        timezone="UTC",
        legacy_primitive_types=True,
        http_session=TransactionKeeper(),
    ) as connection:
        cursor = connection.cursor()
        drop = f'DROP SCHEMA IF EXISTS memory."{schema}" CASCADE'
        cursor.execute(drop).fetchall()
        cursor.execute(f'CREATE SCHEMA memory."{schema}"').fetchall()
        try:
            yield cursor
        finally:
            cursor.execute(drop).fetchall()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--server", default="http://127.0.0.1:8080", metavar="URL")
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE")
    arguments = parser.parse_args()
    for file in arguments.files:
        print(file, file=sys.stderr)
        blocks = re.split(r"\n\s*\n", file.read_text(encoding="utf-8").strip())
        with fresh_schema(arguments.server, file.stem) as cursor:
            recorded = [record_block(cursor, block) for block in blocks]
        file.write_text("\n\n".join(recorded) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
