"""The CPU time of another process, user and system, over all its threads."""

import ctypes
import os
import time


class Clock:
    """Counts in nanoseconds, where `/proc` has ticks of 10 ms."""

    def __init__(self, pid: int) -> None:
        clock = ctypes.c_int()
        if error := ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
            raise OSError(error, os.strerror(error))
        self._id = clock.value

    def seconds(self) -> float:
        return time.clock_gettime(self._id)
