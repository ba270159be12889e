"""The method: contestants take turns, and each is judged by the median of its calls."""

import statistics
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

Outputs = Sequence[NDArray[np.generic]]
Call = Callable[[], Outputs]

TOLERANCE = 1e-4
# One rounding that falls the other way moves an int8 value by a whole step, and later layers pass
# that on. The tests check that the integers themselves are exact.
QUANTIZED_TOLERANCE = 5e-2
TURN_SECONDS = 0.25
MIN_CALLS_PER_TURN = 3


def relative_error(actual: Outputs, expected: Outputs) -> float:
    """The largest relative L2 error among the outputs. NaN if any of them holds one."""
    errors = []
    for ours, theirs in zip(actual, expected, strict=True):
        if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
            raise ValueError(f"got {ours.dtype}{ours.shape}, expected {theirs.dtype}{theirs.shape}")
        reference = theirs.astype(np.float64)
        errors.append(
            np.linalg.norm(ours.astype(np.float64) - reference) / np.linalg.norm(reference)
        )
    return float(np.max(errors))


def median_milliseconds(calls: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Times the calls in short turns, so that a drift in the machine's speed hits all alike."""
    samples: dict[str, list[float]] = {name: [] for name in calls}
    order = deque(calls)
    for _ in range(rounds):
        for name in order:
            _wait_until_threads_sleep()
            samples[name] += _take_turn(calls[name])
        order.rotate()
    return {name: 1e3 * statistics.median(seconds) for name, seconds in samples.items()}


def median_opening_milliseconds(
    openers: Mapping[str, Callable[[], object]], rounds: int
) -> dict[str, float]:
    """Times one opening a turn, without the closing. A first round fills the caches."""
    samples: dict[str, list[float]] = {name: [] for name in openers}
    for _ in range(1 + rounds):
        for name, opener in openers.items():
            _wait_until_threads_sleep()
            start = time.perf_counter()
            opened = opener()
            samples[name].append(time.perf_counter() - start)
            del opened
    return {name: 1e3 * statistics.median(seconds[1:]) for name, seconds in samples.items()}


def _take_turn(call: Callable[[], object]) -> list[float]:
    call()  # Wakes its threads and refills the caches.
    seconds: list[float] = []
    deadline = time.perf_counter() + TURN_SECONDS
    while len(seconds) < MIN_CALLS_PER_TURN or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - start)
    return seconds


def _wait_until_threads_sleep() -> None:
    """Idle workers spin for a while, and would take a core from the next contestant."""
    pause = 0.02
    for _ in range(250):
        cpu_before = time.process_time()
        time.sleep(pause)
        if time.process_time() - cpu_before < 0.05 * pause:
            return
    raise RuntimeError("threads are still spinning after 5 s, so timings would be unfair")
