"""The freedom that a query's ORDER BY and LIMIT leave to an engine."""

import re
from collections import Counter
from collections.abc import Callable

from bench.rows import Row

_FINAL_LIMIT = re.compile(r"\s+LIMIT\s+\d+\s*$", re.IGNORECASE)


def tie_groups(sql: str, width: int, run: Callable[[str], list[Row]]) -> list[list[Row]]:
    """All rows before the LIMIT, in order, in groups within which any order is right.

    The sort keys need not be in the output, so ties are found by breaking them both ways:
    a group ends wherever the two results have so far given the same rows.
    """
    unlimited = _FINAL_LIMIT.sub("", sql)
    if not _is_ordered(unlimited):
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


def _is_ordered(sql: str) -> bool:
    outermost, found = re.sub(r"--.*|'[^']*'", "", sql), 1
    while found:
        outermost, found = re.subn(r"\([^()]*\)", " ", outermost)
    return re.search(r"\bORDER\s+BY\b", outermost, re.IGNORECASE) is not None


def _steady(row: Row) -> Row:
    """Drops the last digits of doubles, which differ from run to run."""
    return tuple(f"{v:.9g}" if isinstance(v, float) else v for v in row)
