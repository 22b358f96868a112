"""Result rows in one form for every engine: how they are stored, and when two are the same."""

import math
from collections.abc import Iterable
from decimal import Decimal, InvalidOperation
from typing import Any

Value = int | float | Decimal | str | None
Row = tuple[Value, ...]

# Engines add doubles in different orders.
_RELATIVE_TOLERANCE = 1e-9


def normalize(rows: Iterable[Iterable[object]]) -> list[Row]:
    """Keeps numbers and NULL, and turns the rest, such as dates, into text."""
    return [tuple(v if isinstance(v, Value) else str(v) for v in row) for row in rows]


def to_json(rows: list[Row]) -> list[list[Any]]:
    return [[{"decimal": str(v)} if isinstance(v, Decimal) else v for v in row] for row in rows]


def from_json(rows: list[list[Any]]) -> list[Row]:
    return [tuple(Decimal(v["decimal"]) if isinstance(v, dict) else v for v in row) for row in rows]


def same_rows(received: list[Row], expected: list[Row]) -> bool:
    return len(received) == len(expected) and all(map(same_row, received, expected))


def same_row(received: Row, expected: Row, truncated: bool = False) -> bool:
    """`truncated` says that the received decimals were cut off, not rounded."""
    return len(received) == len(expected) and all(
        _same_value(ours, theirs, truncated)
        for ours, theirs in zip(received, expected, strict=True)
    )


def _same_value(received: Value, expected: Value, truncated: bool) -> bool:
    if received is None or expected is None or isinstance(expected, str):
        return received == expected
    if isinstance(received, str):
        # JSON output may hold a decimal as text.
        try:
            received = Decimal(received)
        except InvalidOperation:
            return False
    if not isinstance(received, float) and not isinstance(expected, float):
        return received == expected
    if math.isnan(received) or math.isnan(expected):
        return math.isnan(received) and math.isnan(expected)
    slack = _RELATIVE_TOLERANCE * abs(float(expected))
    if isinstance(received, Decimal) and received.is_finite():
        # Trino rounds a decimal average or quotient to a small scale; DuckDB gives a double.
        slack += (1 if truncated else 0.5) * 10.0 ** int(received.as_tuple().exponent)
    return received == expected or abs(float(received) - float(expected)) <= slack
