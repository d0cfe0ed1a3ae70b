"""Keeps the engine's threads to the cores that other programs leave free."""

import time

import psutil
import torch

PERIOD = 0.3  # seconds between looks at the machine


class Threads:
    """A step's threads meet hundreds of times, so one that must share its core holds all the others up each time."""

    def __init__(self) -> None:
        self._count = self._most = torch.get_num_threads()
        self._cores = getattr(psutil.Process(), "cpu_affinity", lambda: range(psutil.cpu_count() or 1))()
        self._last = self._look()

    def fit(self) -> None:
        """Call this between steps, on the thread that takes them."""
        if time.monotonic() - self._last[0] >= PERIOD:
            self._recount()
        _use(self._count)

    def restore(self) -> None:
        """The count is also what the program's other threads start with, so an idle engine gives it back."""
        _use(self._most)

    def _recount(self) -> None:
        before, self._last = self._last, self._look()
        elapsed, ours, busy = (now - then for now, then in zip(self._last, before, strict=True))
        free = len(self._cores) - (busy - ours) / elapsed
        self._count = max(1, min(self._most, int(free + 0.6)))

    def _look(self) -> tuple[float, float, float]:
        """The time, the processor time of this process, and that of all processes on our cores."""
        cores = [times for core, times in enumerate(psutil.cpu_times(percpu=True)) if core in self._cores]
        busy = sum(times.user + times.system + getattr(times, "nice", 0) for times in cores)
        return time.monotonic(), time.process_time(), busy


def _use(count: int) -> None:
    if count != torch.get_num_threads():
        torch.set_num_threads(count)
