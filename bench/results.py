"""What one run of the benchmarks found."""

import statistics
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Row:
    """One workload on one thread count."""

    title: str
    group: str | None
    ingot_ms: float
    peer_ms: dict[str, float]  # Without the peers that can't run the model.
    error: float  # Relative L2, from the furthest peer; for a quantised model, the nearest.
    tolerance: float
    share_of_peak: float | None
    fixed_ms: float | None  # Ingot's, with the model's dynamic sizes fixed when it is compiled.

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


@dataclass(frozen=True)
class Cost:
    title: str
    ingot: float
    onnxruntime: float


@dataclass
class Results:
    cpu: str
    peer_versions: dict[str, str]
    rows_by_threads: dict[int, list[Row]] = field(default_factory=dict)
    compilations: list[Compilation] = field(default_factory=list)
    costs: list[Cost] = field(default_factory=list)


def groups(rows: list[Row]) -> dict[str, list[Row]]:
    """The rows that are in one, by its name."""
    names = dict.fromkeys(row.group for row in rows if row.group)
    return {name: [row for row in rows if row.group == name] for name in names}


def mean_speedup(rows: list[Row]) -> float:
    return statistics.geometric_mean(row.speedup() for row in rows)


def threads_title(threads: int) -> str:
    return "1 thread" if threads == 1 else f"{threads} threads"
