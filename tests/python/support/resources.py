"""Telling whether something leaks."""

import ctypes
import gc
import os
from pathlib import Path


class _HeapFacts(ctypes.Structure):
    _fields_ = tuple(
        (name, ctypes.c_size_t)
        for name in ["a", "b", "c", "d", "mapped", "e", "f", "in_use", "g", "h"]
    )


def _usage():
    gc.collect()
    facts = ctypes.CFUNCTYPE(_HeapFacts)(("mallinfo2", ctypes.CDLL(None)))()
    # Threads' stacks and heaps come and go with their timing, and have no name.
    mappings = [line for line in Path("/proc/self/maps").read_text().splitlines() if "/" in line]
    return facts.in_use + facts.mapped, len(mappings), len(os.listdir("/proc/self/fd"))


def assert_no_growth(action, rounds, allowed=32 << 10):
    """By default, less is allowed than the smallest block of the heap in each of 1,000 rounds."""
    for _ in range(min(rounds, 20)):
        action()
    heap, *counts = _usage()
    for _ in range(rounds):
        action()
    heap_after, *counts_after = _usage()
    assert counts_after == counts
    assert heap_after - heap < allowed
