"""Each `_foreach` operator is another operator, applied to each tensor of its lists."""

import functools
from collections.abc import Callable
from typing import Any

import torch

_PREFIX = "_foreach_"


def _power_sum(x: Any, order: Any = 2, dtype: Any = None) -> Any:
    return (x if dtype is None else x.to(dtype)).abs().pow(order).sum()


def _with_factor(operator: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, a, b, value=1: operator(x, a, b, value=value)


# Those that differ from PyTorch's function of the same name.
_FOR_ONE: dict[str, Callable[..., Any]] = {
    "addcdiv": _with_factor(torch.addcdiv),
    "addcmul": _with_factor(torch.addcmul),
    "copy": torch.ops.aten.copy,
    "maximum": torch.clamp_min,
    "minimum": torch.clamp_max,
    "norm": lambda x, order=2, dtype=None: torch.linalg.vector_norm(x, order, dtype=dtype),
    "powsum": _power_sum,
    "zero": torch.zeros_like,
}


def _for_each(operator: Callable[..., Any], *args: Any, **kwargs: Any) -> list[Any]:
    count = next(len(x) for x in args if isinstance(x, list | tuple))
    return [
        operator(*(x[i] if isinstance(x, list | tuple) else x for x in args), **kwargs)
        for i in range(count)
    ]


def foreach_decomposition(target: Any) -> Callable[..., list[Any]] | None:
    name = target.overloadpacket.__name__
    single = name.removeprefix(_PREFIX)
    # These take a tensor that holds one number for each of the list's.
    takes_factors = single in ("addcdiv", "addcmul") and target._overloadname == "Tensor"
    if single == name or takes_factors:
        return None
    operator = _FOR_ONE.get(single) or getattr(torch, single, None)
    return operator and functools.partial(_for_each, operator)
