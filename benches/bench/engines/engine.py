"""What the benchmark needs of an engine."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from bench.rows import Row


@dataclass(frozen=True)
class Engine:
    query: Callable[[str], list[Row]]
    pids: Callable[[], list[int]]


@dataclass(frozen=True)
class Settings:
    """Where Tributary's engines depart from their defaults."""

    session: Mapping[str, str] = field(default_factory=dict)
    config: Mapping[str, str] = field(default_factory=dict)

    def pairs(self) -> list[str]:
        return sorted(f"{key}={value}" for key, value in {**self.session, **self.config}.items())


DEFAULTS = Settings()
