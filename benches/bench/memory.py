"""Resident memory of a set of processes."""

import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Self

import psutil

_SAMPLE_SECONDS = 0.02


def resident_mb(pids: Iterable[int]) -> float:
    total = 0
    for pid in pids:
        with suppress(psutil.NoSuchProcess):
            total += psutil.Process(pid).memory_info().rss
    return total / 1e6


class Peak:
    """Samples the processes' summed RSS for the length of a `with` block."""

    def __init__(self, pids: Callable[[], Iterable[int]]) -> None:
        self.mb = 0.0
        self._pids = pids
        self._done = threading.Event()
        self._sampler = threading.Thread(target=self._sample, daemon=True)

    def __enter__(self) -> Self:
        self._sampler.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._sampler.join()

    def _sample(self) -> None:
        while True:
            self.mb = max(self.mb, resident_mb(self._pids()))
            if self._done.wait(_SAMPLE_SECONDS):
                return
