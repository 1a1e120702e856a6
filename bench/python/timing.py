"""How a case is timed."""

import statistics
import time
from collections.abc import Callable

import torch

Way = Callable[[], object]
Result = tuple[float, dict[str, tuple[str, float]]]
"""Our seconds and, for each group, the name and the seconds of its baseline."""
Cases = dict[str, Callable[[], Result]]


def seconds_of(way: Way) -> float:
    """Until all work on the GPU has finished. What it returns is freed outside that time."""
    wait = torch.cuda.synchronize if torch.cuda.is_initialized() else lambda: None
    wait()
    start = time.perf_counter()
    kept = way()
    wait()
    seconds = time.perf_counter() - start
    del kept
    return seconds


def race(ways: dict[str, Way]) -> dict[str, float]:
    """The ways take two turns each, of 20 ms. Each gets the median of its best turn."""
    best = dict.fromkeys(ways, float("inf"))
    for _ in range(2):
        for name, way in ways.items():
            times = [seconds_of(way)]
            while sum(times) < 0.02 and len(times) < 30:
                times.append(seconds_of(way))
            best[name] = min(best[name], statistics.median(times))
    return best
