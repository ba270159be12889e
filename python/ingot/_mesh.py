from typing import NamedTuple

from ingot import _core


class Mesh(NamedTuple):
    """The processes that share a model's work, and which of them the code is for."""

    size: int = 1
    rank: int = 0

    @classmethod
    def world(cls) -> "Mesh":
        """Those that mpirun started, or else this one alone."""
        return cls(*_core.nn.world())
