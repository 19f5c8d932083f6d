"""Clocks for both devices, and the machine's limits as they measure them."""

import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

Call = Callable[[], Any]
Clock = Callable[[], float]
"""Runs some calls, and gives the seconds that one took."""

CPU_BURST_SECONDS = 0.03


def cpu_clock(calls: Sequence[Call]) -> Clock:
    def clock() -> float:
        # Lets the other side's spinning threads go to sleep, and wakes this side's.
        time.sleep(0.02)
        calls[0]()
        count, start = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - start) < CPU_BURST_SECONDS:
            calls[count % len(calls)]()
            count += 1
        return elapsed / count

    return clock


def gpu_clock(calls: Sequence[Call]) -> Clock:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
        # Kept, so that no call writes to memory that the one before it left in L2.
        results = [call() for call in calls]
    start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))

    def clock() -> float:
        graph.replay()
        start.record()
        graph.replay()
        stop.record()
        stop.synchronize()
        return start.elapsed_time(stop) * 1e-3 / len(results)

    return clock


def make_clock(device: str, calls: Sequence[Call]) -> Clock:
    calls[0]()
    return cpu_clock(calls) if device == "cpu" else gpu_clock(calls)


def median_seconds(clocks: Sequence[Clock], rounds: int) -> list[float]:
    """Interleaves the clocks, so that a slow spell of the machine hits all alike."""
    times = [[clock() for clock in clocks] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


@dataclass
class Limits:
    bytes_per_second: float
    flops_per_second: float

    def seconds(self, bytes_moved: int, flops: float) -> float:
        return max(bytes_moved / self.bytes_per_second, flops / self.flops_per_second)


def product_rate(device: str, dtype: torch.dtype, side: int) -> float:
    matrix = torch.randn(side, side, device=device, dtype=dtype)
    [seconds] = median_seconds([make_clock(device, [lambda: matrix @ matrix] * 2)], 5)
    return 2 * side**3 / seconds


def measure_limits(device: str, dtype: torch.dtype) -> Limits:
    """The best of a large copy and a large add, and a large matrix product."""
    a, b, c = (torch.ones(1 << 26, device=device) for _ in range(3))
    calls: list[Call] = [lambda: c.copy_(a), lambda: torch.add(a, b, out=c)]
    copy, add = median_seconds([make_clock(device, [call] * 2) for call in calls], 5)
    if device == "cpu":
        # In a dtype that the processor lacks, the large product would take minutes.
        dtype = max({dtype, torch.float32}, key=lambda each: product_rate(device, each, 256))
    rate = product_rate(device, dtype, 2048 if device == "cpu" else 8192)
    return Limits(max(2 * a.nbytes / copy, 3 * a.nbytes / add), rate)
