"""Recording what goes into and comes out of each layer of a PyTorch model."""

import contextlib
import functools
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ingot.nn._trees import leaves_of
from ingot.testing._files import replacing


def capture_activations(model: Any, inputs: Any, path: str | os.PathLike[str]) -> None:
    """Calls the model once, and saves NAME.in.0… and NAME.out.0… for each module as safetensors.

    `inputs` are a tensor, a tuple of arguments or a dict of keywords. The model's own are in.0
    and out.0. A module that runs several times is recorded the first time.
    """
    import torch
    from safetensors.torch import save_file

    saved: dict[str, torch.Tensor] = {}
    seen: set[str] = set()

    def record(name: str, *values: Any) -> None:
        if name in seen:
            return
        seen.add(name)
        tensors = [x for x in leaves_of(values) if isinstance(x, torch.Tensor)]
        for i, tensor in enumerate(tensors):
            # A copy, since a later layer may work in place.
            saved[f"{name}.{i}"] = tensor.cpu().clone(memory_format=torch.contiguous_format)

    def before(name: str, _module: Any, args: Any, keywords: Any) -> None:
        record(name, args, keywords)

    def after(name: str, _module: Any, _args: Any, outputs: Any) -> None:
        record(name, outputs)

    with contextlib.ExitStack() as hooks, torch.no_grad():
        for name, module in model.named_modules():
            prefix = f"{name}." if name else ""
            start, end = (
                functools.partial(before, f"{prefix}in"),
                functools.partial(after, f"{prefix}out"),
            )
            hooks.enter_context(module.register_forward_pre_hook(start, with_kwargs=True))
            hooks.enter_context(module.register_forward_hook(end))
        if isinstance(inputs, Mapping):
            model(**inputs)
        else:
            model(*(inputs if isinstance(inputs, tuple | list) else [inputs]))
    with replacing(Path(path)) as draft:
        save_file(saved, draft)
