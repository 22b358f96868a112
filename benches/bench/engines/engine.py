"""What the benchmark needs of an engine."""

from collections.abc import Callable
from dataclasses import dataclass

from bench.rows import Row


@dataclass(frozen=True)
class Engine:
    query: Callable[[str], list[Row]]
    pids: Callable[[], list[int]]
