from typing import Any

import numpy as np


def as_dtype(name: Any) -> np.dtype[Any]:
    """It also knows the names of ml_dtypes, whose import is too slow to do for every program."""
    try:
        dtype: np.dtype[Any] = np.dtype(name)
    except TypeError:
        import ml_dtypes  # noqa: F401

        dtype = np.dtype(name)
    return dtype
