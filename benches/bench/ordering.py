"""The freedom that a query's ORDER BY and LIMIT leave to an engine."""

import re
from collections import Counter
from collections.abc import Callable, Sequence

from bench.rows import Row

_FINAL_LIMIT = re.compile(r"\s+LIMIT\s+\d+\s*$", re.IGNORECASE)
_DIRECTION = re.compile(r"\s(ASC|DESC|NULLS\s+(FIRST|LAST))\b", re.IGNORECASE)


def tie_groups(sql: str, width: int, run: Callable[[str], list[Row]]) -> list[list[Row]]:
    """All rows before the LIMIT, in order, in groups within which any order is right.

    The sort keys need not be in the output, so ties are found by breaking them both ways:
    a group ends wherever the two results have so far given the same rows.
    """
    unlimited = _FINAL_LIMIT.sub("", sql)
    if _order_by(unlimited) is None:
        return [run(unlimited)]
    forward, backward = (
        run(unlimited + "\n" + "".join(f", {column + 1} {way}" for column in range(width)))
        for way in ("ASC NULLS FIRST", "DESC NULLS LAST")
    )
    groups: list[list[Row]] = []
    balance: Counter[Row] = Counter()
    for ahead, behind in zip(forward, backward, strict=True):
        if not balance:
            groups.append([])
        groups[-1].append(ahead)
        for row, step in ((_steady(ahead), 1), (_steady(behind), -1)):
            balance[row] += step
            if balance[row] == 0:
                del balance[row]
    return groups


def key_positions(sql: str, columns: Sequence[str]) -> list[int] | None:
    """Where the sort keys are in the output, if each is the plain name of one of its columns."""
    names = [column.lower() for column in columns]
    keys = [_DIRECTION.sub("", key).strip().lower() for key in (_order_by(sql) or "").split(",")]
    # A name with its table is an output only if it is selected as it stands.
    selected = re.split(r"[\s,]+", re.split(r"\bfrom\b", sql.lower())[0])
    keys = [key.rpartition(".")[2] if key in selected else key for key in keys]
    if any(names.count(key) != 1 for key in keys):
        return None
    return [names.index(key) for key in keys]


def _order_by(sql: str) -> str | None:
    outermost, found = re.sub(r"--.*|'[^']*'", "", _FINAL_LIMIT.sub("", sql)), 1
    while found:
        outermost, found = re.subn(r"\([^()]*\)", " ? ", outermost)
    clause = re.search(r"\bORDER\s+BY\b(.*)", outermost, re.IGNORECASE | re.DOTALL)
    return clause[1] if clause else None


def _steady(row: Row) -> Row:
    """Drops the last digits of doubles, which differ from run to run."""
    return tuple(f"{v:.9g}" if isinstance(v, float) else v for v in row)
