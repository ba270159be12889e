from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True)
class TensorInfo:
    """An input or an output. A string in its shape is a size that is chosen at run time."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str, ...]
    may_share: str | None = field(default=None, compare=False, repr=False)
    """The input whose array this output may be given as, to update it in place."""
