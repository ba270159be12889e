"""What one run of the benchmarks found."""

import statistics
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Row:
    """One workload on one thread count."""

    title: str
    ingot_ms: float
    peer_ms: dict[str, float]
    error: float  # Relative L2, from the peer whose outputs are furthest from Ingot's.

    def speedup(self, peer: str | None = None) -> float:
        """Ingot's speed as a multiple of a peer's; by default, of the fastest one's."""
        return (self.peer_ms[peer] if peer else min(self.peer_ms.values())) / self.ingot_ms


@dataclass(frozen=True)
class Compilation:
    title: str
    seconds: float
    model_bytes: int
    artifact_bytes: int
    open_ms: dict[str, float]  # An InferenceSession: Ingot's from its cache, and ONNX Runtime's.


@dataclass
class Results:
    cpu: str
    peer_versions: dict[str, str]
    rows_by_threads: dict[int, list[Row]] = field(default_factory=dict)
    compilations: list[Compilation] = field(default_factory=list)


def mean_speedup(rows: list[Row], peer: str | None = None) -> float:
    return statistics.geometric_mean(row.speedup(peer) for row in rows)


def threads_title(threads: int) -> str:
    return "1 thread" if threads == 1 else f"{threads} threads"
