from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class TensorInfo:
    """An input or an output. A string in its shape is a size that is chosen at run time."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str, ...]
